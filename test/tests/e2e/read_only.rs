//! The commands that look at a cluster and change nothing.

use serde_json::Value;
use tenon_e2e::{Cluster, Request, daemon_set, deployment, names, pool, tenon_binary};

const CATALOG: &str = "\
instanceTypes:
- name: small
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.1}, {zone: zone-b, capacityType: on-demand, price: 0.1}]
- name: large
  allocatable: {cpu: 16, memory: 64Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.5}]
";

#[track_caller]
fn tenon(cluster: &Cluster, arguments: &str) -> String {
    let output = cluster.command(tenon_binary()).args(arguments.split_whitespace()).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(cluster: &Cluster, arguments: &str) -> Value {
    let mut value: Value = serde_json::from_str(&tenon(cluster, &format!("{arguments} -o json"))).unwrap();
    value.as_object_mut().unwrap().remove("solveSeconds");
    value
}

#[test]
fn plan_explain_and_snapshot_agree_with_the_controller_and_write_nothing() {
    let cluster = Cluster::start();
    let catalog = cluster.file("catalog.yaml", CATALOG);
    let controller = cluster.tenon().flag("catalog", catalog.display()).start();
    cluster.apply(pool("default"));
    cluster.apply(daemon_set("agent"));
    cluster.apply(deployment("web", 2).container("env: [{name: TOKEN, value: hunter2}]").one_per_node());
    cluster.apply(deployment("huge", 1).requests("cpu: 64"));
    cluster.wait_for_running("web", 2);
    cluster.wait_for_running("agent", 2);
    let event = cluster.wait_for("the pod is told why it waits", || cluster.events("FailedScheduling").pop());
    cluster.wait_for_ready_claims();
    cluster.wait_for_rest();
    drop(controller);
    cluster.apply(deployment("late", 3).requests("cpu: 3"));
    cluster.wait_for_unschedulable("late", 3);
    let start = cluster.requests().len();

    let live = format!("--from-cluster --catalog {}", catalog.display());
    let huge = names(&cluster.pods("huge")).pop_first().unwrap();
    let told = json(&cluster, &format!("explain pod/{huge} {live}"));
    assert_eq!(told["event"].as_str(), event.message.as_deref());
    assert!(event.message.unwrap().contains("To fix it: in the pod, lower its containers' requests of cpu"));
    let node = names(&cluster.nodes()).pop_first().unwrap();
    let told = json(&cluster, &format!("explain node/{node} {live}"));
    assert!(told["reason"].as_str().unwrap().contains("consolidateAfter: Never"), "{told}");

    let snapshot = tenon(&cluster, &format!("snapshot --catalog {}", catalog.display()));
    assert!(!snapshot.contains("hunter2"));
    let saved = format!("-f {}", cluster.file("snapshot.json", snapshot).display());
    let plan = json(&cluster, &format!("plan --consolidate {live}"));
    assert_eq!(plan["nodeClaims"][0]["pods"].as_array().unwrap().len(), 3);
    assert_eq!(json(&cluster, &format!("plan --consolidate {saved}")), plan);

    let edit = cluster.file("edit.yaml", pool("default").template("expireAfter: 1h"));
    let more = cluster.file("more.yaml", deployment("web", 3).one_per_node());
    let overlay = format!("-f {} -f {}", edit.display(), more.display());
    let rehearsal = json(&cluster, &format!("plan {live} {overlay}"));
    assert_eq!(rehearsal["drifted"].as_array().unwrap().len(), 2);
    assert_eq!(rehearsal["nodeClaims"].to_string().matches("default/web-").count(), 1);
    assert_eq!(json(&cluster, &format!("plan {saved} {overlay}")), rehearsal);

    // The pods of `huge` have no place, and the Deployment that a snapshot lacks is known from its pods.
    assert_eq!(rehearsal["edit"]["removedNodes"].as_array().unwrap().len(), 2);
    let events = cluster.file("events.yaml", "{seconds: 120, events: [{at: 5, scale: web, replicas: 4}]}");
    let day = json(&cluster, &format!("simulate {live} --events {}", events.display()));
    assert_eq!((day["total"]["waits"]["pods"].as_u64(), day["total"]["pending"].as_u64()), (Some(2), Some(1)));
    assert_eq!(day["unschedulable"][0]["workload"], "Deployment default/huge");

    let built_in = format!("-f {}", cluster.file("built-in.json", tenon(&cluster, "snapshot")).display());
    assert_eq!(json(&cluster, &format!("plan {built_in}")), json(&cluster, "plan --from-cluster"));

    let mut requests = cluster.requests().split_off(start);
    requests.retain(|request| request.agent == "tenon" && request.verb != "watch");
    assert!(requests.iter().any(|request| request.resource == "pods"));
    assert!(requests.iter().all(|request| request.verb == "list" && request.resource != "secrets"), "{requests:#?}");
}

#[test]
fn shadow_mode_reports_what_it_would_do_and_writes_nothing() {
    let cluster = Cluster::start();
    let spot = |cents: u32| {
        let offering = format!("{{zone: zone-c, capacityType: spot, price: 0.{cents}}}");
        format!("- {{name: spot-{cents}, allocatable: {{cpu: 2, memory: 8Gi, pods: 20}}, offerings: [{offering}]}}\n")
    };
    let catalog = cluster.file("catalog.yaml", [CATALOG, &spot(90)].concat());
    let controller = cluster.tenon().flag("catalog", catalog.display()).start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 1).requests("cpu: 8"));
    cluster.apply(deployment("batch", 1).template("nodeSelector: {topology.kubernetes.io/zone: zone-c}"));
    cluster.wait_for_running("web", 1);
    cluster.wait_for_running("batch", 1);
    cluster.wait_for_ready_claims();
    cluster.kubectl("scale deployment web --replicas 0");
    cluster.wait_until("the node is empty", || cluster.pods("web").is_empty());
    drop(controller);
    cluster.patch("nodepool/default", "spec: {disruption: {consolidateAfter: 0s}}");
    cluster.apply(deployment("late", 2).template("nodeSelector: {topology.kubernetes.io/zone: zone-b}"));
    cluster.wait_for_unschedulable("late", 2);
    let start = cluster.requests().len();

    // Cheaper spot types have come on sale since.
    let catalog = cluster.file("later.yaml", CATALOG.to_owned() + &(15..30).chain([90]).map(spot).collect::<String>());
    let shadow = cluster.tenon().without("disable-leader-election").flag("catalog", catalog.display());
    let shadow = shadow.flag("shadow", true).flag("batch-max-duration", "1s").start();
    let names = ["launch", "saving", "empty", "gated_saving"];
    let figures = || names.map(|name| shadow.metric(&format!("tenon_shadow_{name}_dollars_per_hour")));
    cluster.wait_until("the search has ended", || shadow.log().contains("would save"));
    assert_eq!(figures(), [0.1, 0.0, 0.5, 0.75].map(Some));
    assert!(shadow.metrics().contains("{gate=\"SpotToSpotConsolidation\"} 0.75"));
    cluster.holds_for(5, "the fleet stays as it is", || cluster.claims().len() == 2);

    let mut requests = cluster.requests().split_off(start);
    requests.retain(|request| request.agent.starts_with("tenon"));
    assert!(!requests.is_empty() && !requests.iter().any(Request::is_write), "{requests:#?}");
}
