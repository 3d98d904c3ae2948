//! What the index has noticed.

use std::collections::BTreeSet;
use std::time::Duration;

use tenon_model::Text;

/// What has happened since the changes were last taken. An update that leaves a record as it was, such as a heartbeat or
/// a relist, is no change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// A pod has begun to need a node or now needs a different one, or a node has begun to leave.
    pub new_pending: bool,
    /// A pod that was waiting for a node has been bound, or needs none any more.
    pub less_pending: bool,
    /// A pool, node, claim, DaemonSet, namespace, volume or move has changed, or room has been freed.
    pub capacity: bool,
    /// The Nodes whose pods or attachments have changed.
    pub nodes: BTreeSet<Text>,
    /// The pools whose usage may have changed.
    pub pools: BTreeSet<Text>,
    /// A PodDisruptionBudget, a pool's rules for disruption, or the meaning of an optional kind's object has changed.
    pub rules: bool,
    /// A PodTemplate has changed, or what is known of a kind that buffers and requests depend on.
    pub demand: bool,
    /// The optional kinds of which an object has changed, if only in its status.
    pub optional_kinds: BTreeSet<&'static str>,
    /// A pod has left a node of its own accord, as opposed to one that is being drained.
    pub departure: bool,
    /// A pod other than a daemon has been bound. Files report none.
    pub binding: bool,
    /// For each pod that has become ready for the first time, how long that took from its creation.
    pub startups: Vec<Duration>,
}
