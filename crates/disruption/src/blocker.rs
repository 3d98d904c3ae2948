//! Why a node stays.

use tenon_model::disruption::{DisruptionReason, Score};
use tenon_model::{Price, Reason, Text};

/// Why a node stays. Each prints as a clause that follows "it stays because".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Blocker {
    /// No pool that can launch nodes owns it.
    #[error("no NodePool that is ready to launch nodes owns it")]
    Unowned,
    /// It is not ready for pods yet.
    #[error("it has not finished starting")]
    Starting,
    /// It is going already.
    #[error("it is already on its way out")]
    Leaving,
    /// The Node is annotated.
    #[error("it has the annotation karpenter.sh/do-not-disrupt")]
    Protected,
    /// A pod is annotated.
    #[error("pod {0} has the annotation karpenter.sh/do-not-disrupt")]
    ProtectedPod(Text),
    /// The node is unhealthy, and annotated.
    #[error("it is unhealthy, but has the annotation karpenter.sh/do-not-repair")]
    DoNotRepair,
    /// The Node is annotated for Cluster Autoscaler.
    #[error("it has the annotation cluster-autoscaler.kubernetes.io/scale-down-disabled")]
    ScaleDownDisabled,
    /// A pod is annotated for Cluster Autoscaler.
    #[error("pod {pod} has the annotation cluster-autoscaler.kubernetes.io/safe-to-evict: {value}")]
    UnsafeToEvict {
        /// The pod, as `namespace/name`.
        pod: Text,
        /// The annotation's value.
        value: &'static str,
    },
    /// A pod has no controller.
    #[error("pod {0} has no owner, so nothing would make it again")]
    UnownedPod(Text),
    /// A move of the node has failed lately.
    #[error("{0}")]
    BackOff(Text),
    /// The pool starts no moves for this reason now.
    #[error("{0}")]
    PoolHalted(Text),
    /// A PodDisruptionBudget is used up.
    #[error("PodDisruptionBudget {pdb} allows no eviction of pod {pod} now")]
    Pdb {
        /// The budget, as `namespace/name`.
        pdb: Text,
        /// The pod, as `namespace/name`.
        pod: Text,
    },
    /// The Eviction API refuses a pod under several budgets.
    #[error("pod {0} is under more than one PodDisruptionBudget, so it cannot be evicted")]
    SeveralPdbs(Text),
    /// A pod's Deployment must not go down, and cannot be scaled up just now.
    #[error("pod {0} has consented to a surge, and is the last Ready one while its Deployment rolls or scales")]
    LastReadyPod(Text),
    /// Deleting it first would take down a Deployment that must not go down.
    #[error("it must go before its replacement, and pod {0} has consented only to a surge")]
    SurgeNeedsReplacement(Text),
    /// Pods are on their way to it.
    #[error("pending pods are expected on it")]
    PodsExpected,
    /// A request has room on it.
    #[error("{0} has booked room on it")]
    Booked(Text),
    /// A buffer or a request would lose room, on this node or where its pods go.
    #[error("{0} would lose some of its room if the node went")]
    TakesRoom(Text),
    /// Consolidation is off.
    #[error("NodePool {0} has consolidateAfter: Never")]
    Never(Text),
    /// `consolidateAfter` has not passed.
    #[error("a pod came or went less than its NodePool's consolidateAfter ago")]
    ConsolidateAfter,
    /// Only empty nodes go.
    #[error("it has pods, and NodePool {0} consolidates only WhenEmpty")]
    NotEmpty(Text),
    /// The pool's budgets are used up or closed.
    #[error("the disruption budgets of NodePool {pool} allow no more {} nodes to go now", reason.as_str())]
    Budget {
        /// The pool.
        pool: Text,
        /// Why it would go.
        reason: DisruptionReason,
    },
    /// It cannot be compared with anything.
    #[error("its instance type has no price in the catalog")]
    Unpriced,
    /// It may only be deleted.
    #[error("another controller launched it, and Tenon has not been told to replace such nodes")]
    Inherited,
    /// A pod has nowhere to go.
    #[error("pod {pod} would have nowhere to go: {reason}")]
    Unschedulable {
        /// The pod, as `namespace/name`.
        pod: Text,
        /// Why.
        reason: Box<Reason>,
    },
    /// kube-scheduler would not find the places that there are.
    #[error("kube-scheduler would be likely to leave pod {0} pending")]
    PendingInReplay(Text),
    /// It is as cheap as can be.
    #[error("its pods fit nowhere cheaper: new nodes for them would cost ${:.4} an hour", .0.dollars())]
    NoCheaperFit(Price),
    /// The move is not worth it.
    #[error("moving its pods would save ${:.4} an hour, and their evictions call for ${:.4}", saving.dollars(), needed.dollars())]
    SmallSaving {
        /// What the move would save.
        saving: Price,
        /// What it would have to.
        needed: Price,
    },
    /// It is paid for already.
    #[error("Commitment {commitment} pays for it, so moving its pods would take {} off the bill", little(*saving))]
    Committed {
        /// The commitment that would lie unused.
        commitment: Text,
        /// What the move would save.
        saving: Price,
    },
    /// The move would pay only for a short while.
    #[error("its pods would cost less only under Commitment {0}, which ends within an hour")]
    CommitmentEnds(Text),
    /// `Balanced` refuses the move.
    #[error("its move {0}")]
    Unbalanced(Score),
    /// Spot stays spot.
    #[error("it would be swapped for other spot nodes, and the SpotToSpotConsolidation feature gate is off")]
    SpotGate,
    /// The replacement would have too few options.
    #[error("too few instance types are cheaper to leave its replacement enough choice")]
    TooFewInstanceTypes,
    /// Its pool is static, and may have no more nodes than its replicas.
    #[error("limits.nodes leaves no room for a replacement in NodePool {0}")]
    StaticAtLimit(Text),
    /// Its static pool's reservations are full, or other launches have taken the room that the replacement was planned in.
    #[error("the limits or reservations of NodePool {0} leave no room for its replacement")]
    Limit(Text),
    /// A cap has no room for its replacement beside it, or its static pool can launch nothing that is within the caps.
    #[error("it can get no replacement while it runs: {0}")]
    NoReplacement(Box<Reason>),
    /// Its turn comes once other nodes have started or ended.
    #[error("it must wait for other nodes of NodePool {0} that are coming or going")]
    PoolChanging(Text),
    /// The same, if one node is the cause. That may last, as when a drain is held.
    #[error("it must wait for node {node}, which is {}", if *is_starting { "still starting" } else { "on its way out" })]
    WaitsForNode {
        /// Another node of its pool.
        node: Text,
        /// If not, it is going.
        is_starting: bool,
    },
    /// Nothing that its static pool allows is on offer.
    #[error("NodePool {0} could launch nothing in its place, as no instance type that it allows is available")]
    NoOffering(Text),
    /// Deleting it first would give its slot away.
    #[error("pending pods would take the reserved slot that its own pods need")]
    SlotWanted,
    /// Its replacement would have the room that it lends, and be deleted again when the move is undone.
    #[error("pods that the limits of NodePool {0} keep pending would take the room on its replacement")]
    RoomWanted(Text),
    /// Deleting it first would start a drain that cannot end.
    #[error("it must go before its replacement, and PodDisruptionBudget {0} cannot spare its pods meanwhile")]
    PdbNeedsReplacement(Text),
    /// The planner and the checker disagree, which is a fault in Tenon.
    #[error("its move failed Tenon's own check: {0}")]
    CheckFailed(Text),
}

fn little(saving: Price) -> String {
    if saving == Price::ZERO { "nothing".into() } else { format!("only ${:.4} an hour", saving.dollars()) }
}
