//! What is reported of pods and Nodes.

use std::time::Duration;

use tenon_cluster::Sum;

use super::*;

fn started(phase: &str, ready: &str) -> Pod {
    let condition = format!("{{type: Ready, status: '{ready}', lastTransitionTime: '1970-01-01T00:00:42Z'}}");
    let created = "metadata: {creationTimestamp: '1970-01-01T00:00:02Z'}";
    bound("p", &format!("{created}, status: {{phase: {phase}, conditions: [{condition}]}}"))
}

#[test]
fn a_start_up_is_reported_once_and_only_for_a_pod_that_was_seen_pending() {
    let later = [("Running", "False"), ("Running", "True"), ("Running", "False"), ("Running", "True")];
    for (first, expected) in [("Pending", vec![Duration::from_secs(40)]), ("Running", vec![])] {
        let mut world = World::live();
        for (phase, ready) in [(first, "False")].into_iter().chain(later) {
            world.add(started(phase, ready));
        }
        assert_eq!(world.0.take_changes().startups, expected);
    }
}

#[test]
fn a_nodes_sums_take_in_daemons_and_sidecars_and_leave_out_finished_pods() {
    let limited = |cpu: u8| format!("resources: {{requests: {{cpu: '1'}}, limits: {{cpu: '{cpu}'}}}}");
    let sidecar = format!("initContainers: [{{name: side, restartPolicy: Always, {}}}]", limited(3));
    let mut world = World::live();
    world.add(node("")).add(bound("done", "status: {phase: Succeeded}"));
    world.add(bound("app", &format!("spec: {{containers: [{{name: main, {}}}], {sidecar}}}", limited(2))));
    world.add(bound("daemon", &format!("metadata: {{{}}}", owned_by("DaemonSet"))));
    let sum = |limits, daemons_only| world.0.sum_on("node", Sum { limits, daemons_only });
    assert_eq!(sum(false, false), amounts("cpu=3 pods=2"));
    assert_eq!(sum(true, false), amounts("cpu=5 pods=2"));
    assert_eq!(sum(false, true), amounts("cpu=1 pods=1"));
}

#[test]
fn a_listing_resumes_after_a_pod_whether_or_not_that_is_still_there() {
    let mut world = World::live();
    for (namespace, name) in [("a", "x"), ("a", "z"), ("c", "w"), ("c", "x")] {
        world.add(pod(name, &format!("metadata: {{namespace: {namespace}}}")));
    }
    let after = |namespace, name| {
        world.0.pods_after(namespace, name).map(|pod| pod.info.to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(after("", ""), "a/x a/z c/w c/x");
    assert_eq!(after("a", "x"), "a/z c/w c/x");
    assert_eq!(after("b", "y"), "c/w c/x");
    assert_eq!(after("c", "x"), "");
}
