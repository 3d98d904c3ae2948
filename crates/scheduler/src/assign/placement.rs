//! What assigning gives: a node for each pod, or the offerings among which to buy one.

use tenon_model::Reason;

use crate::offerings::OfferingSet;
use crate::pack::ItemSpec;
use crate::topology::ExistingNode;

/// Where and how a pod was sent to a new node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NewNodePlacement {
    pub(crate) class: usize,
    pub(super) step: usize,
    pub(crate) offerings: OfferingSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    None,
    Existing(usize),
    New(NewNodePlacement),
}

/// Units with one spec. A unit is one pod, or several that must stay together.
#[derive(Debug)]
pub(crate) struct PodBatch {
    pub(crate) spec: ItemSpec,
    pub(crate) pods: Vec<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Placements {
    /// One for each pending pod.
    pub(crate) of_pod: Vec<Placement>,
    pub(crate) batches: Vec<PodBatch>,
    /// The snapshot's nodes with the pods that they have been given.
    pub(crate) nodes: Vec<ExistingNode>,
    /// For each class, the rule that held its last pod back, if that is what did.
    pub(crate) obstacles: Vec<Option<Reason>>,
}
