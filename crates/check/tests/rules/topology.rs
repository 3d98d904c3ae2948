use tenon_model::{InstanceType, Node, NodeStage, Pod, PodAffinityTerm, Pool, Selector, Snapshot, Spread};
use tenon_testkit::{
    NodeExt, claim, instance_type, labels, node, offering, pool, requirements, snapshot, spread, taint, term, workload,
};

use crate::{assigning, broken, launching, one_each, usual_pool};

/// The faults of a plan with a new node for each pod.
fn placed(nodes: &[Node], pods: &[Pod], zones: &[&str]) -> String {
    let cluster = snapshot([usual_pool()], nodes.to_vec(), pods.to_vec());
    broken(&cluster, &one_each(&cluster, zones))
}

fn together(cluster: &Snapshot) -> String {
    broken(cluster, &launching([claim(&cluster.pools[0], "small", "a b", 0..cluster.pending.len())]))
}

fn web(constraint: Spread, count: usize) -> Vec<Pod> {
    workload("web", "").spreads(constraint).times(count)
}

fn hosting(name: &str, zone: &str, count: usize) -> Node {
    node(&format!("{name}-in-{zone}"), zone, "").running(workload(name, "").times(count))
}

#[test]
fn a_spread_counts_zones_that_have_no_node_yet_and_needs_its_zones_fixed() {
    let pods = web(spread("zone", "web"), 3);
    assert_eq!(placed(&[], &pods, &["a", "b", "c"]), "");
    assert_eq!(placed(&[], &pods, &["a", "a", "b"]), "Skew Skew");
    assert_eq!(placed(&[], &pods, &["a", "b", "c a"]), "NoDomain");
    assert_eq!(placed(&[], &web(Spread { required: false, ..spread("zone", "web") }, 2), &["a", "a"]), "");
}

#[test]
fn skew_that_was_there_is_no_fault_but_adding_to_it_is() {
    let (nodes, pods) = ([hosting("web", "a", 5)], web(spread("zone", "web"), 1));
    assert_eq!(placed(&nodes, &pods, &["b"]), "");
    assert_eq!(placed(&nodes, &pods, &["a"]), "Skew");
}

#[test]
fn a_spread_counts_the_pods_that_stay_on_a_leaving_node_and_none_of_another_namespace() {
    let leaving = Node { stage: NodeStage::Leaving, ..hosting("web", "a", 2) };
    assert_eq!(placed(&[leaving], &web(spread("zone", "web"), 1), &["a"]), "Skew");
    let foreign = node("n", "a", "").running(workload("web", "").in_namespace("other").times(2));
    assert_eq!(placed(&[foreign], &web(spread("zone", "web"), 1), &["a"]), "");
}

#[test]
fn a_spread_with_an_empty_selector_counts_nothing() {
    let everything = Spread { selector: Selector::Matching(requirements("")), ..spread("zone", "web") };
    assert_eq!(placed(&[], &web(everything, 2), &["a", "a"]), "");
}

#[test]
fn the_node_affinity_policy_and_min_domains_decide_what_is_emptiest() {
    let judge = |constraint| {
        let pods = workload("web", "").requires("zone In a b").spreads(constraint).times(3);
        placed(&[], &pods, &["a", "a", "b"])
    };
    assert_eq!(judge(spread("zone", "web")), "");
    assert_eq!(judge(Spread { honors_node_affinity: false, ..spread("zone", "web") }), "Skew Skew");
    assert_eq!(judge(Spread { min_domains: 3, ..spread("zone", "web") }), "Skew Skew");
}

#[test]
fn a_tainted_node_makes_a_domain_by_policy_and_a_tainted_pool_never_does() {
    let judge = |honors_taints, nodes: &[Node]| {
        let open = Pool { requirements: requirements("zone In a"), ..usual_pool() };
        let closed = Pool { name: "closed".into(), taints: vec![taint("own:NoSchedule")], ..usual_pool() };
        let cluster =
            snapshot([open, closed], nodes.to_vec(), web(Spread { honors_taints, ..spread("zone", "web") }, 2));
        broken(&cluster, &one_each(&cluster, &["a", "a"]))
    };
    let tainted = [node("n", "b", "").tainted("own:NoSchedule")];
    assert_eq!(judge(false, &[]), "");
    assert_eq!(judge(true, &tainted), "");
    assert_eq!(judge(false, &tainted), "Skew Skew");
}

#[test]
fn a_host_spread_on_a_new_node_is_measured_from_the_emptiest_other_host() {
    let pods = |count| web(Spread { max_skew: 2, ..spread("host", "web") }, count);
    let beside = |running, count| together(&snapshot([usual_pool()], [hosting("web", "a", running)], pods(count)));
    assert_eq!([beside(0, 2), beside(0, 3), beside(1, 3), beside(1, 4)], ["", "Skew", "", "Skew"]);

    let with_one_apart = |count| {
        let cluster = snapshot([usual_pool()], [], pods(count));
        let claims = [0..1, 1..count].map(|pods| claim(&cluster.pools[0], "small", "a", pods));
        broken(&cluster, &launching(claims))
    };
    assert_eq!([with_one_apart(4), with_one_apart(5)], ["", "Skew"]);
}

#[test]
fn an_earlier_plan_vouches_for_spread() {
    let pods = web(spread("zone", "web"), 2);
    let booting = Node { stage: NodeStage::Booting, ..node("n", "a", "") };
    let judge = |node| broken(&snapshot([usual_pool()], [node], pods.clone()), &assigning(&[0, 0]));
    assert_eq!(judge(booting.clone().expecting(&pods)), "");
    assert_eq!(judge(booting), "Skew");
}

#[test]
fn a_host_spread_on_existing_nodes_is_measured_from_the_emptiest_of_them() {
    let judge = |others: &[Node], constraint| {
        let nodes = [&[hosting("web", "a", 1), hosting("web", "b", 1)], others].concat();
        broken(&snapshot([usual_pool()], nodes, web(constraint, 2)), &assigning(&[0, 1]))
    };
    let (hosts, leaving) = (spread("host", "web"), [Node { stage: NodeStage::Leaving, ..hosting("web", "c", 1) }]);
    assert_eq!(judge(&[], hosts.clone()), "");
    assert_eq!(judge(&[node("empty", "a", "")], hosts.clone()), "Skew Skew");
    assert_eq!(judge(&[], Spread { min_domains: 3, ..hosts.clone() }), "Skew Skew");
    assert_eq!(judge(&leaving, hosts.clone()), "Skew Skew");
    assert_eq!(judge(&leaving, Spread { honors_taints: true, ..hosts }), "");
}

#[test]
fn a_terminating_pod_counts_for_ports_and_anti_affinity_but_not_for_spread() {
    let judge = |web: tenon_testkit::Workload| {
        let nodes = [Node { terminating: web.times(2), ..node("n", "a", "") }];
        broken(&snapshot([usual_pool()], nodes, web.times(1)), &assigning(&[0]))
    };
    assert_eq!(judge(workload("web", "").listens(80)), "HostPort");
    assert_eq!(judge(workload("web", "").avoids("host", "web")), "AntiAffinity");
    assert_eq!(judge(workload("web", "").spreads(spread("zone", "web"))), "");
}

#[test]
fn affinity_needs_a_partner_that_runs_or_is_planned() {
    let follower = workload("web", "").joins("zone", "db").times(1);
    assert_eq!(placed(&[hosting("db", "b", 1)], &follower, &["b"]), "");
    assert_eq!(placed(&[hosting("db", "b", 1)], &follower, &["a"]), "Affinity");
    let both = [follower, workload("db", "").times(1)].concat();
    assert_eq!(placed(&[], &both, &["b", "b"]), "");
    assert_eq!(placed(&[], &both, &["b", "b a"]), "NoDomain Affinity");
}

#[test]
fn only_the_first_pod_of_its_kind_may_go_without_a_partner() {
    let pods = workload("web", "").joins("zone", "web").times(2);
    assert_eq!(placed(&[], &pods, &["a", "a"]), "");
    assert_eq!(placed(&[], &pods, &["a", "b"]), "Affinity");
    assert_eq!(placed(&[hosting("web", "b", 1)], &pods, &["a", "a"]), "Affinity Affinity");
}

#[test]
fn pods_that_only_wait_for_each_other_are_never_bound() {
    let pods = [("hen", "egg"), ("egg", "hen")].map(|(name, other)| workload(name, "").joins("zone", other).times(1));
    assert_eq!(placed(&[], &pods.concat(), &["a", "a"]), "Affinity Affinity");
}

#[test]
fn a_daemon_is_a_partner_if_sure_to_come_and_an_opponent_if_it_may() {
    let judge = |pods, zones| {
        let daemons = vec![workload("log", "").requires(zones).daemon()];
        together(&Snapshot { daemons, ..snapshot([usual_pool()], [], pods) })
    };
    let (friend, foe) = (workload("web", "").joins("host", "log"), workload("web", "").avoids("host", "log"));
    assert_eq!(judge(friend.times(1), "zone In a b"), "");
    assert_eq!(judge(friend.times(1), "zone In a"), "Affinity");
    assert_eq!(judge(foe.times(1), "zone In c"), "");
    assert_eq!(judge(foe.times(1), "zone In a"), "AntiAffinity");
}

#[test]
fn anti_affinity_keeps_planned_pods_apart() {
    let pods = workload("web", "").avoids("zone", "web").times(2);
    assert_eq!(placed(&[], &pods, &["a", "b"]), "");
    assert_eq!(placed(&[], &pods, &["a", "a"]), "AntiAffinity AntiAffinity");
    assert_eq!(placed(&[], &pods, &["a", "b c"]), "NoDomain");
    assert_eq!(
        together(&snapshot([usual_pool()], [], workload("web", "").avoids("host", "web").times(2))),
        "AntiAffinity"
    );
}

#[test]
fn a_running_pod_keeps_others_out_of_every_zone_that_a_claim_allows() {
    let nodes = [node("n", "b", "").running(workload("db", "").avoids("zone", "web").times(1))];
    assert_eq!(placed(&nodes, &workload("web", "").times(1), &["a c"]), "");
    assert_eq!(placed(&nodes, &workload("web", "").times(1), &["a b"]), "AntiAffinity");
}

#[test]
fn a_term_looks_only_in_the_namespaces_that_it_names_or_selects() {
    let judge = |selector| {
        let mut term = term("zone", "db");
        term.namespaces.selector = selector;
        let pods = workload("web", "").with(|shape| shape.anti_affinities.push(term)).times(1);
        let there = node("n", "a", "").running(workload("db", "").in_namespace("other").times(1));
        let mut cluster = snapshot([usual_pool()], [there], pods);
        cluster.namespaces.insert("other".into(), labels("stage=test"));
        broken(&cluster, &one_each(&cluster, &["a"]))
    };
    assert_eq!(judge(Selector::Nothing), "");
    assert_eq!(judge(Selector::Matching(requirements("stage In live"))), "");
    assert_eq!(judge(Selector::Matching(requirements("stage In test"))), "AntiAffinity");
}

#[test]
fn a_zone_that_sells_only_accelerators_counts_only_for_a_pod_that_asks_for_a_device() {
    let offerings = vec![offering("a", 10), offering("b", 10)];
    let plain = InstanceType { offerings, ..instance_type("small", "cpu=2", 0) };
    let main = pool("main", [plain, instance_type("card", "cpu=2 example.com/gpu=1", 50)]);
    let without_zone_c = |requests: &str| {
        let cluster = snapshot([main.clone()], [], workload("web", requests).spreads(spread("zone", "web")).times(4));
        let claims =
            ["a", "a", "b", "b"].into_iter().zip(0..).map(|(zone, pod)| claim(&cluster.pools[0], "card", zone, [pod]));
        broken(&cluster, &launching(claims))
    };
    assert_eq!(without_zone_c("cpu=1"), "");
    assert_eq!(without_zone_c("example.com/gpu=1"), "Skew Skew Skew Skew");
}

#[test]
fn two_of_many_tenants_on_one_node_are_found() {
    let tenant = |index: usize| {
        let selector = Selector::Matching(requirements(&format!("app NotIn t{index}")));
        let others = PodAffinityTerm { selector, ..term("host", "any") };
        workload(&format!("t{index}"), "").with(|shape| shape.anti_affinities.push(others)).times(1)
    };
    let cluster = snapshot([usual_pool()], [], (0..100).flat_map(tenant));
    let alone = |pod: usize| claim(&cluster.pools[0], "small", "a", [pod]);
    assert_eq!(broken(&cluster, &launching((0..100).map(alone))), "");
    let shared = claim(&cluster.pools[0], "small", "a", [98, 99]);
    assert_eq!(broken(&cluster, &launching((0..98).map(alone).chain([shared]))), "AntiAffinity");
}
