//! Decides what a drain does next with each pod.

use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::{OwnerKind, PodInfo};
use tenon_runtime::{after, between};

/// A pod that is this far past its deletion time is stuck, and is no longer waited for.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Zero would take the pod out of the API server without waiting for its kubelet.
const LEAST_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Ask the Eviction API.
    Evict,
    /// Delete it outright with this grace, to meet the deadline.
    Delete(Duration),
    /// It is annotated do-not-disrupt.
    Protected,
    /// It is on its way out.
    Stopping,
    /// An earlier wave is still there.
    Later,
}

/// A step for each pod that the drain waits for. Ordinary pods go first, then the daemons that serve them, and then the
/// critical ones of each sort.
pub(super) fn steps(pods: &[PodInfo], deadline: Option<Timestamp>, now: Timestamp) -> Vec<(&PodInfo, Step)> {
    let is_stuck = |pod: &PodInfo| pod.deleted_at.is_some_and(|at| now > after(at, STUCK_AFTER));
    let awaited = || pods.iter().filter(|pod| pod.is_drained() && !is_stuck(pod));
    let wave = |pod: &PodInfo| (pod.critical, pod.owner == OwnerKind::DaemonSet);
    let first_wave = awaited().map(wave).min();
    let step = |pod: &PodInfo| {
        let would_end = pod.deleted_at.unwrap_or_else(|| after(now, pod.grace_period));
        let is_late =
            |deadline: &Timestamp| would_end > *deadline || (would_end == *deadline && pod.deleted_at.is_none());
        match deadline.filter(is_late) {
            Some(deadline) => Step::Delete(between(now, deadline).max(LEAST_GRACE)),
            None if pod.deleted_at.is_some() => Step::Stopping,
            None if Some(wave(pod)) != first_wave => Step::Later,
            None if pod.is_protected(now) => Step::Protected,
            None => Step::Evict,
        }
    };
    awaited().map(|pod| (pod, step(pod))).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, json};
    use tenon_cluster::{Cluster, Source};

    use super::Step::*;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A pod that started at second 0 and takes 30 s to stop, with the traits that `words` name.
    fn pod(words: &str) -> PodInfo {
        let mut pod: Value = json!({
            "metadata": {"name": "p", "namespace": "ns"},
            "spec": {"nodeName": "n", "containers": [], "terminationGracePeriodSeconds": 30},
            "status": {"phase": "Running", "startTime": at(0)},
        });
        let owner = |kind| json!([{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "u", "controller": true}]);
        for word in words.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("daemon", _) => pod["metadata"]["ownerReferences"] = owner("DaemonSet"),
                ("static", _) => pod["metadata"]["ownerReferences"] = owner("Node"),
                ("critical", _) => pod["spec"]["priorityClassName"] = "system-node-critical".into(),
                ("finished", _) => pod["status"]["phase"] = "Succeeded".into(),
                ("tolerant", _) => pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]),
                ("protected", value) => pod["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": value}),
                ("ends", second) => pod["metadata"]["deletionTimestamp"] = json!(at(second.parse().unwrap())),
                _ => panic!("{word}"),
            }
        }
        let mut cluster = Cluster::new(Source::Live);
        cluster.apply(&serde_json::from_value::<Pod>(pod).unwrap()).unwrap();
        cluster.pod("ns", "p").unwrap()
    }

    /// The steps at second 100.
    fn check(pods: &[&str], deadline: Option<i64>, expected: &[Step]) {
        let infos: Vec<_> = pods.iter().map(|words| pod(words)).collect();
        let found: Vec<_> = steps(&infos, deadline.map(at), at(100)).into_iter().map(|(_, step)| step).collect();
        assert_eq!(found, expected, "{pods:?}");
    }

    #[test]
    fn a_wave_starts_only_when_the_earlier_ones_are_gone() {
        check(&["", "", "daemon", "critical"], None, &[Evict, Evict, Later, Later]);
        check(&["ends=110", "daemon"], None, &[Stopping, Later]);
        check(&["daemon", "critical"], None, &[Evict, Later]);
        check(&["critical daemon", "critical"], None, &[Later, Evict]);
    }

    #[test]
    fn some_pods_are_never_waited_for() {
        check(&["finished", "static", "tolerant", "ends=39", "daemon"], None, &[Evict]);
    }

    #[test]
    fn a_protected_pod_holds_later_waves_back_for_as_long_as_it_asks() {
        check(&["protected=true", "", "daemon"], None, &[Protected, Evict, Later]);
        check(&["protected=2m", "protected=1m", "protected=false"], None, &[Protected, Evict, Evict]);
    }

    #[test]
    fn a_deadline_overrides_waves_and_protection_at_the_last_moment() {
        let seconds = |count| Delete(Duration::from_secs(count));
        check(&["protected=true", "critical"], Some(131), &[Protected, Later]);
        check(&["protected=true", "critical"], Some(130), &[seconds(30), seconds(30)]);
        check(&["ends=110", "ends=111"], Some(110), &[Stopping, seconds(10)]);
        check(&[""], Some(50), &[seconds(1)]);
    }
}
