//! What can be wrong with a plan or a move.

use std::fmt::{self, Write};
use std::sync::Arc;

use tenon_model::{HostPort, Limit, Taint, Text};

/// One broken rule. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The part of the plan that breaks the rule.
    pub subject: Subject,
    /// The rule.
    pub violation: Violation,
}

impl Fault {
    /// The index in `Plan::claims` of the claim at fault, if it is a claim.
    pub fn claim(&self) -> Option<usize> {
        match self.subject {
            Subject::Claim(index) => Some(index),
            Subject::Plan | Subject::Node(_) | Subject::Move(_) => None,
        }
    }

    /// The index of the move at fault, if it is a move.
    pub fn move_index(&self) -> Option<usize> {
        match self.subject {
            Subject::Move(index) => Some(index),
            Subject::Plan | Subject::Node(_) | Subject::Claim(_) => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match &self.subject {
            Subject::Plan => self.violation.to_string(),
            Subject::Claim(index) => format!("claim {index}: {}", self.violation),
            Subject::Move(index) => format!("move {index}: {}", self.violation),
            Subject::Node(name) => format!("node {name}: {}", self.violation),
        };
        line.chars().try_for_each(|c| if c.is_control() { write!(f, "{}", c.escape_debug()) } else { f.write_char(c) })
    }
}

impl std::error::Error for Fault {}

/// A part of a plan, or a move.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The plan as a whole.
    Plan,
    /// The claim with this index.
    Claim(usize),
    /// The pods given to the node with this name.
    Node(Text),
    /// The move with this index.
    Move(usize),
}

/// A rule, as it reads when broken. Pods are named `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// A pod index is out of range.
    #[error("there is no pending pod number {0}")]
    UnknownPod(usize),
    /// A node index is out of range.
    #[error("there is no node number {0}")]
    UnknownNode(usize),
    /// A pod is left out of the plan.
    #[error("pod {0} has neither a place nor a reason")]
    ForgottenPod(String),
    /// A pod is in the plan twice.
    #[error("pod {0} is in the plan more than once")]
    RepeatedPod(String),
    /// A claim would launch a node for nothing.
    #[error("it has no pods")]
    NoPods,
    /// A claim's pool is not one of the snapshot's.
    #[error("NodePool {0} is not in the snapshot")]
    UnknownPool(Text),
    /// A claim's own labels are not those of its pool.
    #[error("its label {0} is not as its NodePool defines it")]
    PoolLabel(Text),
    /// A claim lists a type that its pool cannot launch, or lists one twice.
    #[error("instance type {0} is repeated, or has no offering that the claim and its NodePool allow")]
    StrayType(Text),
    /// A claim's offering is not what the cloud would launch.
    #[error("its offering is not the cheapest available one that it allows")]
    NotCheapest,
    /// A claim's types are out of order.
    #[error("instance type {0} is listed after a dearer one")]
    TypeOrder(Text),
    /// A claim lists too many types.
    #[error("it lists {listed} instance types, and {most} is the most")]
    TooManyTypes {
        /// The number listed.
        listed: usize,
        /// The cap, or what `minValues` could need.
        most: usize,
    },
    /// A claim leaves too little choice.
    #[error("it leaves {found} values of {key}, and minValues is {wanted}")]
    MinValues {
        /// The label.
        key: Text,
        /// `minValues`.
        wanted: usize,
        /// The values left.
        found: usize,
    },
    /// A claim is marked as relaxed under the strict policy.
    #[error("it relaxes minValues, and the policy is Strict")]
    MinValuesRelaxed,
    /// A claim takes its pool past a limit.
    #[error("its NodePool {}", .0.refusal())]
    Limit(Arc<Limit>),
    /// A claim takes a slot that is not there to take.
    #[error("capacity reservation {0} has no slot for it")]
    Overdrawn(Text),
    /// A claim could take a slot that the plan does not count.
    #[error("it allows a capacity reservation without being pinned to it")]
    LooseReservation,
    /// Pods are given to a node that is on its way out.
    #[error("it is leaving, and takes no pods")]
    Leaving,
    /// A node selector or required node affinity does not hold.
    #[error("it may not meet the node selector and affinity of pod {0}")]
    NodeAffinity(String),
    /// A volume is out of reach.
    #[error("it may be out of reach of {} of pod {pod}", tenon_model::ClaimTitle(claim))]
    Volume {
        /// The pod.
        pod: String,
        /// The PersistentVolumeClaim.
        claim: Text,
    },
    /// Pods share a claim in a way that it does not allow.
    #[error("pod {pod} cannot share {} from there", tenon_model::ClaimTitle(claim))]
    SharedVolume {
        /// The pod.
        pod: String,
        /// The PersistentVolumeClaim.
        claim: Text,
    },
    /// There are not enough PersistentVolumes for the claims that must take one that exists.
    #[error("no free PersistentVolume is left there for PersistentVolumeClaim {claim} of pod {pod}")]
    NoFreeVolume {
        /// The pod.
        pod: String,
        /// The PersistentVolumeClaim.
        claim: Text,
    },
    /// A taint is not tolerated.
    #[error("pod {pod} does not tolerate its taint {taint}")]
    Taint {
        /// The pod.
        pod: String,
        /// The taint.
        taint: Taint,
    },
    /// The pods do not fit.
    #[error("{node} has too little {resource} for the pods and daemons")]
    Room {
        /// The instance type, or the node.
        node: Text,
        /// The resource.
        resource: Text,
    },
    /// A host port is taken twice.
    #[error("host port {port} of pod {pod} is taken")]
    HostPort {
        /// The pod.
        pod: String,
        /// The port.
        port: HostPort,
    },
    /// There are too many volumes.
    #[error("{node} cannot attach that many volumes of {driver}")]
    AttachLimit {
        /// The instance type, or the node.
        node: Text,
        /// The CSI driver.
        driver: Text,
    },
    /// The domain that a topology rule depends on is left open, or is missing.
    #[error("it has no single value of {key}, which a topology rule needs for pod {pod}")]
    NoDomain {
        /// The pod.
        pod: String,
        /// The topology key.
        key: Text,
    },
    /// A spread constraint does not hold.
    #[error("pod {pod} makes a skew of {skew} over {key}, which is above its maxSkew")]
    Skew {
        /// The pod.
        pod: String,
        /// The topology key.
        key: Text,
        /// The least skew in any order of placing.
        skew: usize,
    },
    /// Pod affinity does not hold.
    #[error("pod {pod} shares no {key} with a pod that its affinity asks for")]
    Affinity {
        /// The pod.
        pod: String,
        /// The topology key.
        key: Text,
    },
    /// Pod anti-affinity, the pod's own or another's, does not hold.
    #[error("pod {pod} may share a {key} with a pod that anti-affinity keeps it from")]
    AntiAffinity {
        /// The pod.
        pod: String,
        /// The topology key.
        key: Text,
    },
    /// A buffer or a request is served wrongly.
    #[error("{object} {rule}")]
    Demand {
        /// The object, as `Kind namespace/name`.
        object: String,
        /// What is wrong.
        rule: RoomRule,
    },
    /// A consolidating move takes room from a buffer.
    #[error("it leaves too little room for {0}")]
    RoomLost(String),
    /// A move removes no node.
    #[error("it removes no node")]
    NoSources,
    /// A move removes a node that must stay.
    #[error("node {node} {rule}")]
    Source {
        /// The node.
        node: Text,
        /// What keeps it.
        rule: SourceRule,
    },
    /// The moves together take more nodes than a pool's budgets allow.
    #[error("it goes beyond the disruption budgets of NodePool {0}")]
    Budget(Text),
    /// A move for an empty node launches one.
    #[error("it launches a node in place of an empty one")]
    NeedlessLaunch,
    /// A move may not pay.
    #[error("at its dearest options it does not save what its evictions cost")]
    Saving,
    /// A consolidating move has no place for a pod.
    #[error("pod {0} has no target")]
    NoTarget(String),
    /// A target is for a pod that the move does not evict, or differs from that pod's successor.
    #[error("it has a target for pod {0}, which is not the successor of a pod that it evicts")]
    StrayTarget(String),
    /// A target is on a node that does not exist, is not ready for the pod, or is going.
    #[error("the target of pod {0} is no node that takes pods")]
    ClosedTarget(String),
}

/// A rule about the node that a move removes, as it reads when broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SourceRule {
    /// No node is removed twice.
    #[error("is removed more than once")]
    Repeated,
    /// A pool must own it, and only a drift or a repair that launches nothing needs no pool that can launch.
    #[error("belongs to no NodePool that may remove it")]
    Unowned,
    /// It must be in no other move and, unless it is repaired, be initialized.
    #[error("is starting, or is going already")]
    Stage,
    /// The move's reason must be true of it.
    #[error("is not what the move's reason says")]
    Reason,
    /// `consolidationPolicy` and `consolidateAfter` must allow the move.
    #[error("is kept by its NodePool's consolidationPolicy or consolidateAfter")]
    Policy,
    /// Annotations and pods without an owner keep it.
    #[error("is protected, or has a pod that is")]
    Protected,
    /// No pod may be on its way there.
    #[error("has pods expected on it")]
    PodsExpected,
    /// No request may have room there.
    #[error("has room that a ProvisioningRequest has booked")]
    Booked,
    /// Each pod must be one that a node can be planned for.
    #[error("has a pod that no node can be planned for")]
    ImmovablePod,
    /// Each pod's PodDisruptionBudget must have an eviction left after the moves before.
    #[error("has a pod whose eviction a PodDisruptionBudget refuses")]
    Pdb,
    /// Neither it nor its pool may be waiting after a failure.
    #[error("is in back-off, or its NodePool is halted")]
    Halted,
    /// Only a static pool launches with no plan, and a node goes before its replacement only if the operator allows it
    /// and that frees room for one.
    #[error("may not be replaced in this way")]
    Strategy,
    /// Consolidation launches nothing for an inherited node.
    #[error("is inherited, and may only be deleted")]
    Inherited,
}

/// A rule about the room of a buffer or a request, as it reads when broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RoomRule {
    /// It gets what it asks for, or less and a reason.
    #[error("gets more room than it asks for, or less without a reason")]
    Count,
    /// A request gets room for all its pods or for none.
    #[error("gets room for only some of its pods")]
    Partial,
    /// Its room is on no node of a move, and on a new or a starting node only if its rule allows that.
    #[error("gets room on a node that it may not use")]
    Host,
}
