//! What a kubelet is to do about one of its pods. It is pure.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_runtime::after;

use crate::api_client::FIELD_MANAGER;
use crate::faults::PodFaults;
use crate::partial_object::{PartialObject, Phase};

/// It marks the pods of a silent Node as not Ready, and leaves it to their kubelet to take that back.
const NODE_CONTROLLER: &str = "kube-controller-manager";

/// The node that a pod is bound to.
#[derive(Clone, Copy)]
pub(super) struct Host {
    pub(super) is_ready: bool,
    pub(super) pods_become_ready: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Write(Write),
    /// Its containers may become ready with no change to the pod, so it must be looked at again.
    Probe,
    Nothing,
}

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    /// A strategic merge patch of its status.
    Status(Value),
    Finish,
}

pub(super) fn next_step(pod: &PartialObject<Pod>, host: Host, faults: &PodFaults, now: Timestamp) -> Next {
    if pod.metadata.deletion_timestamp.is_some() {
        // With no grace period left, only finalizers hold the pod.
        let is_finished = pod.metadata.deletion_grace_period_seconds == Some(0);
        return if is_finished { Next::Nothing } else { Next::Write(Write::Finish) };
    }
    if !host.is_ready || pod.status.phase == Phase::Finished {
        return Next::Nothing;
    }
    // Containers that have been ready stay so, whatever faults are set later.
    let started = pod.status.start_time.as_ref().map_or(now, |time| time.0);
    let has_started = faults.start_time.is_zero() || after(started, faults.start_time) <= now;
    let containers_are_ready = pod.condition("ContainersReady") == Some(true)
        || (has_started && host.pods_become_ready && !faults.keeps_unready(pod.labels()));
    let gates_are_open = pod.spec.readiness_gates.iter().all(|gate| pod.condition(&gate.condition_type) == Some(true));

    // Another client's `Ready=False` stays until that client changes it.
    let is_others = |manager: &str| ![FIELD_MANAGER, NODE_CONTROLLER].contains(&manager);
    let is_overruled = pod.ready() == Some(false) && pod.ready_managers().any(is_others);
    let is_ready = containers_are_ready && gates_are_open && !is_overruled;

    let wanted = [("Initialized", true), ("ContainersReady", containers_are_ready), ("Ready", is_ready)];
    let changed = wanted.into_iter().filter(|(name, is_true)| pod.condition(name) != Some(*is_true));
    let condition = |(name, is_true)| json!({"type": name, "status": if is_true { "True" } else { "False" }, "lastTransitionTime": Time(now)});
    let conditions: Vec<_> = changed.map(condition).collect();
    let status = match pod.status.phase {
        Phase::Pending => json!({"phase": "Running", "startTime": Time(now), "conditions": conditions}),
        _ if !conditions.is_empty() => json!({"conditions": conditions}),
        _ if containers_are_ready || !host.pods_become_ready => return Next::Nothing,
        _ => return Next::Probe,
    };
    Next::Write(Write::Status(status))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faults::Faults;

    const GOOD: Host = Host { is_ready: true, pods_become_ready: true };

    /// The step at second 20, with a write as the conditions that it sets.
    fn step(pod: &Value, host: Host, faults: &str) -> String {
        let (pod, faults) = (serde_json::from_value(pod.clone()).unwrap(), faults.parse::<Faults>().unwrap());
        match next_step(&pod, host, &faults.pods, Timestamp::from_second(20).unwrap()) {
            Next::Write(Write::Status(status)) => {
                let text = |it: &Value| format!("{}={}", it["type"], it["status"]).replace('"', "");
                status["conditions"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ")
            }
            other => format!("{other:?}"),
        }
    }

    fn pending() -> Value {
        json!({"metadata": {"labels": {"app": "web"}}, "status": {"phase": "Pending"}})
    }

    /// It started at second 0.
    fn running(conditions: &[(&str, &str)]) -> Value {
        let conditions = [("Initialized", "True")].iter().chain(conditions);
        let conditions: Vec<_> = conditions.map(|(name, status)| json!({"type": name, "status": status})).collect();
        let status = json!({"phase": "Running", "startTime": "1970-01-01T00:00:00Z", "conditions": conditions});
        json!({"metadata": {"labels": {"app": "web"}}, "status": status})
    }

    #[test]
    fn a_pod_starts_in_one_write_on_a_ready_node_and_is_finished_on_any() {
        let deleted = |grace| json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace}});
        let unready = Host { is_ready: false, ..GOOD };
        for (pod, host, expected) in [
            (pending(), GOOD, "Initialized=True ContainersReady=True Ready=True"),
            (pending(), unready, "Nothing"),
            (running(&[("ContainersReady", "True"), ("Ready", "True")]), GOOD, "Nothing"),
            (json!({"metadata": {}, "status": {"phase": "Succeeded"}}), GOOD, "Nothing"),
            (deleted(30), unready, "Write(Finish)"),
            (deleted(0), GOOD, "Nothing"),
        ] {
            assert_eq!(step(&pod, host, ""), expected, "{pod}");
        }
    }

    #[test]
    fn faults_hold_back_only_pods_whose_containers_have_not_been_ready() {
        let [starting, ready] = ["False", "True"].map(|it| running(&[("ContainersReady", it), ("Ready", it)]));
        for (pod, faults, expected) in [
            (&pending(), "pod-start-time=1s", "Initialized=True ContainersReady=False Ready=False"),
            (&starting, "pod-start-time=21s", "Probe"),
            (&starting, "pod-start-time=20s", "ContainersReady=True Ready=True"),
            (&starting, "unready-pods=app=web", "Probe"),
            (&starting, "unready-pods=app=api", "ContainersReady=True Ready=True"),
            (&ready, "pod-start-time=1m unready-pods=app", "Nothing"),
        ] {
            assert_eq!(step(pod, GOOD, faults), expected, "{faults}: {pod}");
        }
        assert_eq!(step(&starting, Host { pods_become_ready: false, ..GOOD }, ""), "Nothing");
    }

    #[test]
    fn ready_follows_the_readiness_gates_both_ways() {
        for (gate, ready, expected) in [
            (("other", "True"), "False", "Nothing"),
            (("example.com/gate", "True"), "False", "Ready=True"),
            (("example.com/gate", "False"), "True", "Ready=False"),
        ] {
            let mut pod = running(&[("ContainersReady", "True"), ("Ready", ready), gate]);
            pod["spec"] = json!({"readinessGates": [{"conditionType": "example.com/gate"}]});
            assert_eq!(step(&pod, GOOD, ""), expected, "{pod}");
        }
    }

    #[test]
    fn of_others_only_the_node_controller_has_its_ready_false_undone() {
        for (manager, expected) in [("kubectl-patch", "Nothing"), (NODE_CONTROLLER, "Ready=True")] {
            let mut pod = running(&[("ContainersReady", "True"), ("Ready", "False")]);
            let fields = json!({"f:status": {"f:conditions": {r#"k:{"type":"Ready"}"#: {"f:status": {}}}}});
            pod["metadata"]["managedFields"] = json!([{"manager": "other"}, {"manager": manager, "fieldsV1": fields}]);
            assert_eq!(step(&pod, GOOD, ""), expected, "{manager}");
        }
    }
}
