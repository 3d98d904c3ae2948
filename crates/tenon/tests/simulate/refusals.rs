//! Bad input gets the file, the entry and the cause.

use serde_json::{Value, json};

use crate::events::history;
use crate::{assert_has, deployment, merged, pool, simulate_with, workload};

#[track_caller]
fn assert_refused(flags: &str, events: &Value, parts: &[&str]) {
    let twin = |namespace: &str| merged(deployment("twin", 1, 0.1), json!({"metadata": {"namespace": namespace}}));
    let objects = [pool(), deployment("web", 1, 0.1), twin("a"), twin("b"), workload("DaemonSet", "agent", None, 0.1)];
    let run = simulate_with(flags, &objects, events, &[]);
    assert_eq!((run.code, &*run.stdout), (2, ""), "{events}");
    assert_has(&run.stderr, parts);
}

#[test]
fn a_bad_event_is_refused() {
    let cases = [
        (json!({"at": 1, "scale": "wep", "replicas": 1}), "no workload \"wep\"\n  hint: did you mean web?"),
        (json!({"at": 1, "restart": "twin"}), "could be deployment/a/twin or deployment/b/twin"),
        (json!({"at": 1, "scale": "agent", "replicas": 1}), "is a daemonset"),
        (json!({"at": 60, "restart": "web"}), ".at: 60 is not within the round"),
        (json!({"at": -1, "restart": "web"}), ".at: -1 is not within the round"),
        (json!({"restart": "web"}), ".at: is missing"),
        (json!({"at": 1, "scale": "web"}), ".replicas: is missing"),
        (json!({"at": 1, "scale": "web", "replicas": -1}), ".replicas: must not be negative"),
        (json!({"at": 1, "scale": "web", "replicas": 2_000_000_000}), "past the limit of 50000 pods"),
        (json!({"at": 1, "scale": "web", "replicas": 50_000}), "brings the cluster to 50002 pods"),
        (json!({"at": 1, "scael": "web"}), "did you mean scale?"),
        (json!({"at": 1, "restart": "web", "replicas": 2}), "\"replicas\" is not a field of an event that has restart"),
        (json!({"at": 1, "interrupt": "some"}), "neither a count of instances nor a percentage"),
        (json!({"at": 1, "soldOut": "tiny"}), "names no offering"),
        (json!({"at": 1, "loseZone": "c"}), "no zone \"c\", only a, b"),
        (json!({"at": 1, "loseZone": "a", "seconds": 1e300}), ".seconds: must be from 0 to"),
        (json!({"at": 1, "apply": "absent.yaml"}), "there is no file absent.yaml"),
        (json!({"at": 1, "delete": "nodepool/other"}), "no object \"nodepool/other\""),
    ];
    for (event, cause) in cases {
        let events = json!({"seconds": 60, "events": [{"at": 0, "restart": "web"}, event]});
        assert_refused("", &events, &["events.json:", "events[1]", cause]);
    }
}

#[test]
fn a_file_that_holds_no_events_is_refused() {
    let cases = [
        (json!([]), "must be a mapping with seconds and events"),
        (json!({"events": []}), "seconds"),
        (json!({"seconds": 1e9}), "seconds: must be from 1 to"),
        (pool(), "is a Kubernetes object"),
        (history(&[]), "data.result: is empty: the query has matched no series"),
        (history(&[("web", &[Some(1)])]), "covers no time"),
        (
            history(&[("gone", &[Some(1), Some(2)])]),
            "data.result[0]: the input has no workload \"deployment/default/gone\"",
        ),
        (
            history(&[("gone", &[Some(1), Some(2)]), ("web", &[Some(1), Some(2)]), ("old", &[Some(1), Some(2)])]),
            "lacks 2 of the history's workloads, such as \"deployment/default/gone\", \"deployment/default/old\"",
        ),
        (json!({"status": "error", "error": "parse error"}), "Prometheus has refused the query: \"parse error\""),
        (json!({"status": "success", "data": {"resultType": "vector", "result": []}}), "query_range"),
    ];
    cases.iter().for_each(|(events, cause)| assert_refused("", events, &["events.json:", cause]));
}

#[test]
fn jobs_that_run_together_count_against_the_limit_on_pods() {
    let job =
        merged(workload("Job", "batch", None, 0.1), json!({"apiVersion": "batch/v1", "spec": {"selector": null}}));
    let run = |at: u64| json!({"at": at, "job": "batch", "replicas": 30_000, "seconds": 20});
    let run = simulate_with("", &[pool(), job], &json!({"seconds": 60, "events": [run(0), run(30), run(40)]}), &[]);
    assert_has(&run.stderr, &["events[2]", "past the limit of 50000"]);
}

#[test]
fn a_no_break_space_is_named() {
    let more = [("pasted.yaml", "seconds:\u{a0}60\nevents:\n- {at: 1, restart: web}\n".to_owned())];
    let run = simulate_with("--events pasted.yaml", &[pool()], &json!({"seconds": 60}), &more);
    assert_has(&run.stderr, &["pasted.yaml:", "no-break space"]);
}

#[test]
fn bad_flags_are_refused() {
    let cases = [
        ("--rounds 4000000000", "past the limit of 62d"),
        ("--start 9999-12-30T21:59:30Z", "not from 1970 to 2999"),
        ("--variant slow", "write NAME=FLAGS"),
        ("--variant 'slow=--no-such-flag'", "--no-such-flag"),
        ("--variant 'slow=--rounds 2'", "--rounds is the same for all runs"),
        ("--variant 'base=--hold off'", "another run has that name"),
        ("--variant 'other=-f absent.yaml'", "absent.yaml: cannot be read"),
    ];
    cases.iter().for_each(|(flags, cause)| assert_refused(flags, &json!({"seconds": 60}), &[cause]));
}
