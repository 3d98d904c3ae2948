//! Which pods are replicas of one another. A profile does not name its owner, so labels decide.

use std::hash::{Hash, Hasher};

use crate::keys;
use crate::pod::PodProfile;

/// Labels in which the replicas of one Deployment or StatefulSet differ.
const PER_REPLICA_LABELS: [&str; 6] = [
    keys::POD_TEMPLATE_HASH,
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    keys::ZONE,
    keys::REGION,
];

const JOB_LABEL: &str = "batch.kubernetes.io/job-name";

/// Equal for the replicas of one workload, whatever their revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKey(u64);

impl PodProfile {
    /// `None` for a pod that no other stands in for: one of a Job or a DaemonSet, or one without labels.
    pub fn workload(&self) -> Option<WorkloadKey> {
        if self.daemon_set.is_some() || self.labels.get(JOB_LABEL).is_some() {
            return None;
        }
        let mut shared = self.labels.iter().filter(|(key, _)| !PER_REPLICA_LABELS.contains(&&***key)).peekable();
        shared.peek()?;
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.namespace.hash(&mut hasher);
        shared.for_each(|label| label.hash(&mut hasher));
        Some(WorkloadKey(hasher.finish()))
    }
}
