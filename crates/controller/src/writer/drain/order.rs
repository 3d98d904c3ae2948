//! Decides what a drain does next with each pod. It is pure.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tenon_cluster::{OwnerKind, PodInfo};
use tenon_disruption::{EVICTION_BATCH, eviction_order};
use tenon_model::Resources;
use tenon_runtime::{after, between};

/// Zero would take the pod out of the API server without waiting for its kubelet.
const LEAST_GRACE: Duration = Duration::from_secs(1);
/// Creation times are whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// How a Node is drained.
#[derive(Clone, Copy)]
pub(crate) enum Policy<'a> {
    /// By a move, which can still be undone: a few pods at a time, the hardest to place first. Daemons stay.
    InBatches {
        allocatable: &'a Resources,
        /// When the drain began, if it has.
        began: Option<Timestamp>,
    },
    /// By termination: ordinary pods all at once, then the daemons that serve them, then the critical ones of each sort.
    InWaves {
        /// When the Node was closed.
        began: Timestamp,
        /// When every pod must have stopped.
        deadline: Option<Timestamp>,
        /// Whether a pod with no owner counts as protected.
        keeps_unowned: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Ask the Eviction API.
    Evict,
    /// Delete it outright with this grace, to meet the deadline.
    Delete { grace: Duration, deadline: Timestamp },
    /// It is annotated do-not-disrupt, or has no owner.
    Protected,
    /// It is on its way out.
    Stopping,
    /// Others go first.
    Later,
    /// It was put on the Node in spite of the taint, and its successor would be too.
    CameBack,
}

/// A step for each pod that the drain has to do with.
pub(crate) fn next_steps<'a>(pods: &'a [PodInfo], policy: Policy<'_>, now: Timestamp) -> Vec<(&'a PodInfo, Step)> {
    match policy {
        Policy::InBatches { allocatable, began } => in_batches(pods, allocatable, began),
        Policy::InWaves { began, deadline, keeps_unowned } => {
            let has_come_back = |pod: &PodInfo| pod.tolerates_disruption() && pod.is_active() && pod.created_at > began;
            let drained = pods.iter().filter(|pod| pod.is_drained() && !pod.is_stuck(now));
            let (back, awaited): (Vec<_>, Vec<_>) =
                drained.partition(|pod| has_come_back(pod) && !pod.is_protected(now));
            let mut steps = in_waves(&awaited, deadline, keeps_unowned, now);
            steps.extend(back.into_iter().map(|pod| (pod, Step::CameBack)));
            steps
        }
    }
}

fn in_batches<'a>(pods: &'a [PodInfo], allocatable: &Resources, began: Option<Timestamp>) -> Vec<(&'a PodInfo, Step)> {
    let is_new = |pod: &&PodInfo| began.is_some_and(|began| began.duration_since(pod.created_at) < ROUNDING);
    let moved = pods.iter().filter(|pod| pod.is_reschedulable() && pod.is_active());
    let (back, mut line): (Vec<_>, Vec<_>) = moved.partition(is_new);
    line.sort_by_cached_key(|pod| eviction_order(&pod.profile.shape, allocatable));
    let steps = line
        .into_iter()
        .enumerate()
        .map(|(place, pod)| (pod, if place < EVICTION_BATCH { Step::Evict } else { Step::Later }));
    steps.chain(back.into_iter().map(|pod| (pod, Step::CameBack))).collect()
}

fn in_waves<'a>(
    pods: &[&'a PodInfo],
    deadline: Option<Timestamp>,
    keeps_unowned: bool,
    now: Timestamp,
) -> Vec<(&'a PodInfo, Step)> {
    let wave = |pod: &PodInfo| (pod.critical, pod.owner == OwnerKind::DaemonSet);
    let first_wave = pods.iter().map(|pod| wave(pod)).min();
    let step = |pod: &PodInfo| {
        let would_end = pod.deleted_at.unwrap_or_else(|| after(now, pod.grace_period));
        let is_late =
            |deadline: &Timestamp| would_end > *deadline || (would_end == *deadline && pod.deleted_at.is_none());
        match deadline.filter(is_late) {
            Some(deadline) => Step::Delete { grace: between(now, deadline).max(LEAST_GRACE), deadline },
            None if pod.deleted_at.is_some() => Step::Stopping,
            None if Some(wave(pod)) != first_wave => Step::Later,
            None if pod.is_protected(now) || (keeps_unowned && pod.is_unowned) => Step::Protected,
            None => Step::Evict,
        }
    };
    pods.iter().map(|pod| (*pod, step(pod))).collect()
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
                ("created", second) => pod["metadata"]["creationTimestamp"] = json!(at(second.parse().unwrap())),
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
        let policy = Policy::InWaves { began: at(90), deadline: deadline.map(at), keeps_unowned: false };
        let found: Vec<_> = next_steps(&infos, policy, at(100)).into_iter().map(|(_, step)| step).collect();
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
        check(&["finished", "static", "tolerant daemon", "ends=39", "daemon"], None, &[Evict]);
    }

    #[test]
    fn a_pod_that_tolerates_the_taint_is_evicted_and_its_successor_is_not_chased() {
        check(&["tolerant created=90", "created=95", "tolerant created=95"], None, &[Evict, Evict, CameBack]);
        check(&["tolerant created=95 protected=true"], None, &[Protected]);
    }

    #[test]
    fn a_move_evicts_five_pods_at_a_time_and_no_daemon() {
        let mut pods = ["daemon", "ends=110", "created=95"].map(pod).to_vec();
        pods.extend(std::iter::repeat_with(|| pod("created=94")).take(6));
        let policy = Policy::InBatches { allocatable: &Resources::default(), began: Some(at(95)) };
        let found: Vec<_> = next_steps(&pods, policy, at(100)).into_iter().map(|(_, step)| step).collect();
        assert_eq!(found, [Evict, Evict, Evict, Evict, Evict, Later, CameBack]);
    }

    #[test]
    fn a_protected_pod_holds_later_waves_back_for_as_long_as_it_asks() {
        check(&["protected=true", "", "daemon"], None, &[Protected, Evict, Later]);
        check(&["protected=2m", "protected=1m", "protected=false"], None, &[Protected, Evict, Evict]);
    }

    #[test]
    fn a_deadline_overrides_waves_and_protection_at_the_last_moment() {
        let delete = |grace, deadline| Delete { grace: Duration::from_secs(grace), deadline: at(deadline) };
        check(&["protected=true", "critical"], Some(131), &[Protected, Later]);
        check(&["protected=true", "critical"], Some(130), &[delete(30, 130), delete(30, 130)]);
        check(&["ends=110", "ends=111"], Some(110), &[Stopping, delete(10, 110)]);
        check(&[""], Some(50), &[delete(1, 50)]);
    }
}
