//! `tenon rollout status`, and what `explain` says of a rollout.

use serde_json::{Value, json};

use crate::{json, objects, run, text};

/// A drifted node, in a pool with this record.
fn cluster(state: &str) -> Vec<Value> {
    let drifted = json!({"type": "Drifted", "status": "True", "reason": "AMIDrift", "message": "",
        "lastTransitionTime": "2026-01-05T11:00:00Z"});
    let mut all = objects::running(&json!({"claim": {"status": {"conditions": [drifted]}}}));
    all[0]["metadata"]["annotations"] = json!({"tenon.sh/rollout": state});
    [vec![objects::header()], all, vec![objects::pool("idle", &Value::Null)]].concat()
}

fn state(patch: Value) -> String {
    let mut state = json!({
        "version": 1, "target": {"id": "1", "nodeClass": "default", "images": ["ami-b"]}, "since": "2026-01-05T11:00:00Z",
        "reason": "AMIDrift", "goodImages": {"AL2023/amd64": "ami-a"}, "replaced": 1, "remaining": 39, "proven": 0, "inFlight": 1,
    });
    objects::merge(&mut state, &patch);
    state.to_string()
}

fn paused() -> String {
    state(
        json!({"inFlight": 0, "pause": {"reason": "PodsNotReady", "cause": "it \u{1b}broke", "since": "2026-01-05T11:06:00Z"}}),
    )
}

#[test]
fn status_shows_the_progress_and_the_cause_of_a_pause() {
    let expected = r"POOL     PHASE   DRIFT     REPLACED  PROVEN  IN FLIGHT  IMAGES
default  Paused  AMIDrift   1 of 40       0          0  ami-a -> ami-b
idle     None

Paused
  default, since 2026-01-05T11:06:00Z
    The rollout is paused with 1 of 40 nodes replaced, because it \u{1b}broke. Other launches use ami-a. To go on, run: tenon rollout resume nodepool/default

1 paused, 0 under way.
";
    assert_eq!(text("rollout status", &cluster(&paused())), expected);
    let report = json("rollout status nodepool/default", &cluster(&state(json!({"proven": 3}))));
    let [status] = &report["rollouts"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&status["phase"], &status["remaining"]), (&json!("Progressing"), &json!(39)));
}

#[test]
fn status_exits_with_1_for_a_pause_and_with_2_for_a_pool_that_is_not_there() {
    for (subject, state, code) in [
        ("", paused(), 1),
        ("", "{".into(), 1),
        ("", state(json!({})), 0),
        ("nodepool/idle", paused(), 0),
        ("nodepool/other", paused(), 2),
    ] {
        assert_eq!(
            run(&format!("rollout status {subject}"), &cluster(&state)).status.code(),
            Some(code),
            "{subject} {state}"
        );
    }
}

#[test]
fn a_drifted_node_is_said_to_wait_for_the_canary_or_the_end_of_a_pause() {
    for (state, words) in [
        (state(json!({})), "stays because the rollout of NodePool default is waiting for its canary"),
        (paused(), "run `tenon rollout resume nodepool/default`"),
        ("[]".into(), "annotation tenon.sh/rollout cannot be read"),
        (state(json!({"proven": 1})), "can go: it is drifted"),
    ] {
        let explanation = text("explain node/node-1", &cluster(&state));
        assert!(explanation.contains(words), "{explanation}");
    }
}
