//! What this leader has seen of each pool's rollout, beyond what the pool records.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::PodInfo;
use tenon_model::Text;

use super::slow_start;

#[derive(Default)]
pub(crate) struct Rollouts {
    /// How long the pods of a new node have to become Ready, where no move watches them.
    pub(crate) patience: Duration,
    /// Whether inherited nodes are replaced for any drift.
    pub(crate) replaces_inherited: bool,
    /// By pool.
    pub(crate) memories: BTreeMap<String, RolloutMemory>,
}

#[derive(Default)]
pub(crate) struct RolloutMemory {
    /// Those since a node was last proven, or the rollout was resumed.
    pub(crate) failures: Vec<Failure>,
    pub(crate) before: ReadyBefore,
    /// Since when there has been nothing left to replace or to wait for.
    pub(crate) idle_since: Option<Timestamp>,
}

/// Something that speaks against a target.
pub(crate) struct Failure {
    /// Its ID.
    pub(crate) target: String,
    pub(crate) kind: FailureKind,
    /// The claim of the node that has failed.
    pub(crate) claim: Option<String>,
    /// A clause that follows "because".
    pub(crate) cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    PodsNotReady,
    /// An instance ran, and gave no working Node in time.
    NotStarted,
    /// A claim got no instance, or lost it. The cloud is as likely a cause as the target.
    Lost,
}

/// How pods have fared on the old nodes.
#[derive(Default)]
pub(crate) struct ReadyBefore {
    /// When all of those were first and last looked at.
    pub(crate) looks: Option<(Timestamp, Timestamp)>,
    /// By the namespace, kind and name of an owner, whether all of its pods were Ready, and the time that the slowest is allowed.
    owners: BTreeMap<[Text; 3], (bool, Duration)>,
}

impl ReadyBefore {
    pub(crate) fn note(&mut self, pod: &PodInfo, start_time: Duration) {
        let Some(owner) = owner(pod) else { return };
        let (were_ready, allowed) = self.owners.entry(owner).or_insert((true, Duration::ZERO));
        *were_ready &= pod.ready;
        *allowed = slow_start::allowance(start_time).max(*allowed);
    }

    /// Whether the pods of this pod's owner were all Ready. `None` if none has been seen.
    pub(crate) fn of(&self, pod: &PodInfo) -> Option<bool> {
        self.owners.get(&owner(pod)?).map(|(were_ready, _)| *were_ready)
    }

    /// The least time that this pod is given to become Ready.
    pub(crate) fn allowance(&self, pod: &PodInfo) -> Option<Duration> {
        self.owners.get(&owner(pod)?).map(|(_, allowed)| *allowed)
    }
}

fn owner(pod: &PodInfo) -> Option<[Text; 3]> {
    let workload = pod.workload.as_ref().map(|it| (it.kind.clone(), it.name.clone()));
    let (kind, name) = workload.or_else(|| Some(("DaemonSet".into(), pod.profile.daemon_set.clone()?)))?;
    Some([pod.namespace.clone(), kind, name])
}
