//! Large inputs get plans as good as small ones do, for work in proportion. Work is measured in bytes allocated.

#![cfg(test)]

use std::num::NonZeroUsize;

use tenon_check::check;
use tenon_model::{
    Labels, Limits, Namespaces, Plan, Pod, PodAffinityTerm, Pool, Reason, Selector, Settings, Snapshot, Unplaced,
};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{
    NodeExt, Workload, instance_type, labels, node, pool, requirements, resources, snapshot, spread, term, workload,
};

fn settings() -> Settings {
    // Allocations are counted on one thread. The search has a budget of its own, which would hide the rest.
    Settings { threads: NonZeroUsize::new(1), effort: 0, ..Settings::default() }
}

fn family(name: &str) -> Pool {
    let kind =
        |cores: u64| instance_type(&format!("t{cores}"), &format!("cpu={cores} memory={}Gi", 4 * cores), 5 * cores);
    pool(name, [2, 4, 8, 16].map(kind))
}

fn limited(pool: Pool, cores: usize) -> Pool {
    Pool { limits: Limits { resources: resources(&format!("cpu={cores}")), nodes: None }, ..pool }
}

fn sized(name: &str, index: usize) -> Workload {
    workload(name, &format!("cpu={}m", [100, 250, 500, 1000, 2000][index % 5]))
}

fn valid_plan(cluster: &Snapshot, progress: &Progress) -> Plan {
    let plan = Scheduler::new(settings()).plan(cluster, progress);
    assert_eq!(check(cluster, &settings(), &plan), []);
    plan
}

fn placed(plan: &Plan) -> usize {
    plan.claims.iter().map(|claim| claim.pods.len()).sum()
}

/// Plans, checks and bounds the cluster of a size and that of ten times the size.
#[track_caller]
fn assert_grows_in_proportion(size: usize, cluster_of: impl Fn(usize) -> Snapshot) {
    let [small, large] = [size, 10 * size].map(|size| {
        let (cluster, mut share) = (cluster_of(size), 0.0);
        let heap = allocation_counter::measure(|| {
            let plan = valid_plan(&cluster, &Progress::default());
            Scheduler::new(settings()).lower_bound(&cluster, &plan);
            share = placed(&plan) as f64 / cluster.pending.len() as f64;
        });
        (heap.bytes_total, share)
    });
    assert!(large.0 <= 15 * small.0, "{} bytes against {}", large.0, small.0);
    assert!(large.1 >= small.1 - 0.03, "{} of the pods are placed against {}", large.1, small.1);
}

fn against_other_apps(name: &str, index: usize) -> Workload {
    let selector = Selector::Matching(requirements(&format!("app Exists; app NotIn {name}")));
    sized(name, index).with(|shape| shape.anti_affinities.push(PodAffinityTerm { selector, ..term("host", name) }))
}

fn against_other_namespaces(name: &str, index: usize) -> Workload {
    let selector = Selector::Matching(requirements(&format!("kubernetes.io/metadata.name NotIn {name}")));
    let others = PodAffinityTerm { namespaces: Namespaces { names: [].into(), selector }, ..term("host", "web") };
    sized(name, index).labelled("app=web").in_namespace(name).with(|shape| shape.anti_affinities.push(others))
}

fn tenants(count: usize, tenant: fn(&str, usize) -> Workload) -> Vec<Pod> {
    (0..count).flat_map(|index| tenant(&format!("tenant-{index}"), index).times(2)).collect()
}

#[test]
fn tenants_that_keep_apart_take_work_in_proportion() {
    for tenant in [against_other_apps, against_other_namespaces] {
        assert_grows_in_proportion(100, |count| snapshot([family("main")], [], tenants(count, tenant)));
    }
}

#[test]
fn each_of_many_tenants_shares_a_node_with_its_own_pods_and_with_pods_of_no_tenant() {
    let kinds = [instance_type("only", "cpu=8", 10)];
    for tenant in [against_other_apps, against_other_namespaces] {
        // The last tenant runs already. One pod is of a tenant that states no rule, and one is of none.
        let running = node("own", "a", "cpu=8").running(tenant("tenant-39", 39).times(1));
        let silent = workload("web", "cpu=1").in_namespace("default").times(1);
        let neutral = workload("agent", "cpu=1").labelled("role=agent").times(1);
        let mut cluster =
            snapshot([pool("main", kinds.clone())], [running], [tenants(40, tenant), silent, neutral].concat());
        let named = |name: &str| -> Labels { labels(&format!("kubernetes.io/metadata.name={name}")) };
        cluster.namespaces.insert("tenant-20".into(), named("tenant-20"));
        let plan = valid_plan(&cluster, &Progress::default());
        assert_eq!((plan.claims.len(), &plan.assignments[0].pods[..]), (40, &[78, 79, 81][..]));
    }
}

#[test]
fn teams_under_one_limit_get_the_same_share_for_work_in_proportion() {
    assert_grows_in_proportion(30, |teams| {
        let pods = (0..4 * teams).flat_map(|index| {
            let name = format!("app-{index}");
            let app = sized(&name, index).requires(&format!("team In t{}", index / 4));
            if index % 2 == 0 { app } else { app.spreads(spread("zone", &name)) }.times(5)
        });
        snapshot([limited(Pool { requirements: requirements("team Exists"), ..family("main") }, 8 * teams)], [], pods)
    });
}

#[test]
fn pods_that_all_differ_get_the_same_share_under_a_limit() {
    let share = |pods: usize| {
        let pod = |index: usize| workload("app", &format!("cpu={}m memory={}Mi", 50 + index * 7919 % 3950, 64 + index));
        let cluster = snapshot([limited(family("main"), pods)], [], (0..pods).flat_map(|index| pod(index).times(1)));
        placed(&valid_plan(&cluster, &Progress::default())) * 100 / pods
    };
    // The smallest 70% ask for the whole limit.
    let shares = [300, 3000].map(share);
    assert!(shares.iter().all(|share| *share >= 66), "{shares:?}");
}

#[test]
fn pools_that_some_pods_may_all_use_take_work_in_proportion() {
    assert_grows_in_proportion(30, |teams| {
        let pools = (0..teams).map(|team| limited(family(&format!("p{team}")), 1000));
        let own = |team: usize| sized("own", team).requires(&format!("pool In p{team}")).times(10);
        snapshot(pools, [], (0..teams).flat_map(|team| [own(team), sized("any", team).times(10)].concat()))
    });
}

#[test]
fn a_large_pass_that_is_stopped_before_it_has_a_plan_plans_its_first_pods() {
    let urgent = workload("urgent", "cpu=1").with(|shape| shape.priority = 10).times(10);
    let web = workload("web", "cpu=1").spreads(spread("zone", "web")).times(1500);
    let (cluster, progress) = (snapshot([family("main")], [], [web, urgent].concat()), Progress::default());
    progress.stop();
    let plan = valid_plan(&cluster, &progress);
    assert_eq!(plan.unplaced, [Unplaced { pods: (990..1500).collect(), reason: Reason::OutOfTime }]);
}
