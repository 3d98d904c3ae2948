//! Moves that save money.

use std::time::{SystemTime, UNIX_EPOCH};

use kube::ResourceExt;
use serde_json::json;
use tenon_e2e::{Cluster, condition, deployment, is_true, label, names, node_name};
use tenon_model::keys::{DISRUPTED_TAINT, INSTANCE_TYPE};

use super::*;

const MARK: &str = "tenon.sh/last-resort";

#[test]
fn half_empty_nodes_merge_once_a_pod_budget_allows_and_no_pod_moves_twice() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-4"));
    vacate(&cluster, (3, 3), deployment("web", 7), 7);
    let pods = names(&cluster.pods("web"));
    cluster.kubectl("create poddisruptionbudget web --selector app=web --max-unavailable 0");
    consolidate(&cluster, "");
    wait_for_event(&cluster, "DisruptionBlocked", "PodDisruptionBudget default/web");
    assert!(!is_any_closed(&cluster) && evicted(&cluster).is_empty());

    cluster.patch("poddisruptionbudget/web", "spec: {maxUnavailable: 1}");
    cluster.wait_until("one node is left", || {
        let nodes = cluster.nodes();
        assert!(nodes.iter().filter(|node| has_taint(node, DISRUPTED_TAINT)).count() <= 1, "the budget is one node");
        nodes.len() == 1
    });
    cluster.wait_for_running("web", 7);
    assert!(evicted(&cluster).iter().all(|pod| pods.contains(pod)));

    let writes = cluster.wait_for_rest();
    cluster.holds_for(5, "nothing is written", || cluster.controller_writes().len() == writes);
    assert!(!has_taint(&cluster.nodes()[0], MARK));
    assert_eq!(tenon.metric("karpenter_nodeclaims_created_total"), Some(3.0));
    assert_eq!(tenon.metric("tenon_pods_evicted_total"), Some(evicted(&cluster).len() as f64));
    assert!((tenon.metric("tenon_saved_dollars_per_hour_total").unwrap() - 2.0 * 4.0 * 0.038).abs() < 1e-6);
}

#[test]
fn an_empty_node_goes_when_a_budget_window_closes_and_when_empty_moves_no_pod() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-4"));
    vacate(&cluster, (3, 3), deployment("web", 2).one_per_node(), 2);
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let (minute, end) = (now() / 60, (now() + 15) / 60 + 1);
    let window = format!("schedule: '{} * * * *', duration: {}m", minute % 60, end - minute);
    consolidate(&cluster, &format!("consolidationPolicy: WhenEmpty, budgets: [{{nodes: '0', {window}}}]"));

    cluster.wait_until("a node is closed", || is_any_closed(&cluster) || cluster.nodes().len() < 3);
    assert!(now() >= end * 60);
    cluster.wait_until("the empty node is gone", || cluster.claims().len() == 2);
    cluster.wait_for_rest();
    assert_eq!((cluster.claims().len(), evicted(&cluster)), (2, Vec::new()));
}

#[test]
fn consolidate_after_counts_from_the_last_pod_event_across_a_restart() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-4").spec("disruption: {consolidateAfter: 20s}"));
    cluster.apply(deployment("web", 1));
    cluster.wait_for_running("web", 1);
    cluster.holds_for(8, "the node stays", || cluster.claims().len() == 1);
    let emptied = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
    cluster.delete("deployment/web");
    cluster.wait_until("the departure is recorded", || {
        cluster.claims().remove(0).status.unwrap().last_pod_event_time.is_some_and(|at| at.0.as_second() >= emptied)
    });
    tenon.kill();
    let _tenon = cluster.tenon().start();
    let chosen = cluster.wait_for("the node is chosen", || condition(&cluster.claims().pop(), "DisruptionReason"));
    assert_eq!(chosen.reason, "Empty");
    assert!(chosen.last_transition_time.0.as_second() >= emptied + 20);
}

#[test]
fn an_inherited_node_is_replaced_only_by_leave_and_the_move_outlives_a_restart() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-2, compute-16"));
    vacate(&cluster, (1, 12), deployment("web", 2), 2);
    let old = claim_names(&cluster);
    cluster.kubectl("annotate nodeclaims --all tenon.sh/planned-pods-");
    consolidate(&cluster, "");
    wait_for_event(&cluster, "Unconsolidatable", "another controller launched it");
    tenon.kill();

    let start = || cluster.tenon().flag("replace-inherited-nodes", true).flag("fake-boot-time", "15s").start();
    let tenon = start();
    cluster.wait_until("the replacement is launched", || cluster.instances().len() == 2);
    tenon.kill();
    let replacement = &claim_names(&cluster) - &old;
    assert!(is_any_closed(&cluster) && evicted(&cluster).is_empty());

    let tenon = start();
    wait_for_others(&cluster, &old, 1);
    assert_eq!(claim_names(&cluster), replacement);
    assert_eq!(label(&cluster.node_of(&cluster.wait_for_running("web", 2)[0]), INSTANCE_TYPE), "compute-2");
    assert_eq!(tenon.metric("karpenter_nodeclaims_created_total"), None);
}

/// Returns the old claims once a smaller replacement for them has been created.
fn begin_to_shrink(cluster: &Cluster) -> BTreeSet<String> {
    cluster.apply(pool_of("compute-2, compute-16"));
    vacate(cluster, (1, 12), deployment("web", 2), 2);
    let old = claim_names(cluster);
    consolidate(cluster, "");
    cluster.wait_until("the replacement is created", || cluster.claims().len() == 2);
    old
}

#[test]
fn a_replacement_is_the_last_resort_of_evicted_pods_until_its_move_ends() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().flag("fake-boot-time", "10s").start();
    let old = begin_to_shrink(&cluster);
    // This holds the drain up.
    cluster.kubectl("create poddisruptionbudget web --selector app=web --max-unavailable 0");
    let is_marked = || cluster.nodes().iter().any(|node| has_taint(node, MARK) && !has_taint(node, DISRUPTED_TAINT));
    cluster.wait_until("the replacement is marked", is_marked);

    cluster.delete("poddisruptionbudget/web");
    wait_for_others(&cluster, &old, 1);
    assert!(!is_marked());
}

#[test]
fn a_pod_that_becomes_protected_while_the_replacement_boots_cancels_the_move() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().flag("fake-boot-time", "10s").start();
    let old = begin_to_shrink(&cluster);
    let pod = cluster.pods("web")[0].name_any();
    cluster.kubectl(&format!("annotate pod {pod} karpenter.sh/do-not-disrupt=true"));

    wait_for_event(&cluster, "ConsolidationRejected", &pod);
    cluster.wait_until("the move is undone", || claim_names(&cluster) == old && !is_any_closed(&cluster));
    assert_eq!((evicted(&cluster), condition(&cluster.claims()[0], "DisruptionReason")), (Vec::new(), None));
}

#[test]
fn a_protected_pod_that_lands_on_a_closed_node_cancels_the_move_and_a_protected_node_is_not_chosen() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().flag("fake-boot-time", "8s").start();
    let old = begin_to_shrink(&cluster);
    let source = cluster.node_of(&cluster.pods("web")[0]).name_any();
    let protected = deployment("job", 1).template_metadata("annotations: {karpenter.sh/do-not-disrupt: 'true'}");
    cluster.apply(protected.requests("cpu: 100m").template(&format!("nodeName: {source}")));
    wait_for_event(&cluster, "ConsolidationRejected", "default/job-");
    cluster.wait_until("the move is undone", || claim_names(&cluster) == old && !is_any_closed(&cluster));

    cluster.kubectl(&format!("annotate node {source} karpenter.sh/do-not-disrupt=true"));
    cluster.delete("deployment/job");
    wait_for_event(&cluster, "DisruptionBlocked", "it has the annotation karpenter.sh/do-not-disrupt");
    assert_eq!((claim_names(&cluster), evicted(&cluster)), (old, Vec::new()));
}

#[test]
fn a_move_stops_and_is_undone_when_a_successor_stays_pending() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-2, compute-16"));
    cluster.apply(deployment("filler", 1).requests("cpu: 12"));
    let source = node_name(&cluster.wait_for_running("filler", 1)[0]).unwrap().to_owned();
    cluster.apply(deployment("web", 8).requests("cpu: 100m").at("", "kind: ReplicaSet"));
    cluster.wait_for_running("web", 8);
    cluster.delete("deployment/filler");
    // The running pods do not show what their successors will ask for.
    cluster.kubectl(&format!("label node {source} only=here"));
    cluster.patch("replicaset/web", "spec: {template: {spec: {nodeSelector: {only: here}}}}");
    consolidate(&cluster, "");

    wait_for_event(&cluster, "DisruptionFailed", "stays pending");
    cluster.wait_for_running("web", 8);
    assert!((1..8).contains(&evicted(&cluster).len()));
    cluster.wait_until("only the source is left", || names(&cluster.nodes()) == [source.clone()].into());
    assert_eq!(tenon.metric("karpenter_voluntary_disruption_queue_failures_total"), Some(1.0));
    assert!(!cluster.nodes()[0].labels().contains_key("node.kubernetes.io/exclude-from-external-load-balancers"));
}

#[test]
fn a_new_leader_undoes_a_move_that_had_launched_nothing_and_clears_marks() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-4"));
    vacate(&cluster, (2, 3), deployment("web", 4), 4);
    consolidate(&cluster, "");
    cluster.wait_until("a node is closed", || is_any_closed(&cluster));
    tenon.kill();
    cluster.patch("nodepool/default", "spec: {disruption: {consolidateAfter: Never}}");
    cluster.kubectl(&format!("taint nodes --all --overwrite {MARK}:PreferNoSchedule"));

    let _tenon = cluster.tenon().start();
    cluster.wait_until("no trace of the move is left", || {
        let is_clean = |claim: &tenon_api::NodeClaim| {
            !claim.annotations().contains_key("tenon.sh/move") && condition(claim, "DisruptionReason").is_none()
        };
        !is_any_closed(&cluster)
            && cluster.claims().iter().all(is_clean)
            && !cluster.nodes().iter().any(|node| has_taint(node, MARK))
    });
    cluster.wait_for_running("web", 4);
}

#[test]
fn a_move_is_undone_before_any_eviction_if_its_replacement_turns_out_dearer() {
    let cluster = Cluster::start();
    let start = |small_price: f64, boot_time: &str| {
        let types = [("small", 2, small_price), ("large", 16, 0.5)].map(|(name, cpu, price)| {
            let offerings = json!([{"zone": "fake-1a", "capacityType": "on-demand", "price": price}]);
            json!({"name": name, "allocatable": {"cpu": cpu, "memory": "8Gi", "pods": 20}, "offerings": offerings})
        });
        let catalog = cluster.file("catalog.json", json!({"instanceTypes": types}));
        cluster.tenon().flag("catalog", catalog.display()).flag("fake-boot-time", boot_time).start()
    };
    let tenon = start(0.1, "1s");
    cluster.apply(pool_of("small, large"));
    vacate(&cluster, (1, 12), deployment("web", 2), 2);
    let old = claim_names(&cluster);
    tenon.kill();
    let tenon = start(0.1, "30s");
    consolidate(&cluster, "");
    cluster.wait_until("the replacement has its instance", || {
        cluster.claims().iter().filter(|claim| is_true(*claim, "Launched")).count() == 2
    });

    tenon.kill();
    let tenon = start(0.6, "1s");
    wait_for_event(&cluster, "DisruptionFailed", "cost $0.6000 an hour, which is no less than the $0.5000");
    cluster.wait_until("the move is undone", || claim_names(&cluster) == old && !is_any_closed(&cluster));
    assert_eq!((evicted(&cluster), tenon.metric("tenon_saved_dollars_per_hour_total")), (Vec::new(), None));
}

#[test]
fn balanced_refuses_a_small_saving_and_approves_a_large_one() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-16"));
    cluster.apply(deployment("web", 3).requests("cpu: 3"));
    cluster.wait_for_running("web", 3);
    let old = claim_names(&cluster);
    let moves = |decision: &str| {
        let labels = format!(r#"{{decision="{decision}",nodepool="default",policy="Balanced"}}"#);
        let count = tenon.metric(&format!("karpenter_consolidation_moves_total{labels}"));
        count.filter(|_| tenon.metric(&format!("karpenter_consolidation_score_sum{labels}")).is_some())
    };
    let balanced = "disruption: {consolidateAfter: 0s, consolidationPolicy: Balanced}";
    cluster.apply(pool_of("compute-4, compute-16").spec(balanced));
    wait_for_event(&cluster, "Unconsolidatable", "scores 0.25 in NodePool default");
    assert!(moves("rejected").is_some() && moves("approved").is_none() && claim_names(&cluster) == old);

    cluster.apply(deployment("web", 1).requests("cpu: 3"));
    wait_for_event(&cluster, "ConsolidationApproved", "scores 0.75 in NodePool default");
    wait_for_others(&cluster, &old, 1);
    assert_eq!(moves("approved"), Some(1.0));
    assert_eq!(tenon.metric("karpenter_voluntary_disruption_consolidation_timeouts_total"), Some(0.0));
}
