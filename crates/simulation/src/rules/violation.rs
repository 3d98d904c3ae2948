//! The ways to break a rule.

use tenon_model::Price;

use crate::engine::history::Failure;

/// A rule that was broken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// A claim got a second instance.
    #[error("NodeClaim {claim} got a second instance after {first}")]
    Doubled {
        /// The claim.
        claim: String,
        /// Its first instance.
        first: String,
    },
    /// A pool had more than its limits allow.
    #[error("NodePool {0} is over its limits")]
    OverLimit(String),
    /// A launch passed the cap of this pool or quota.
    #[error("a launch took {0} past its cap")]
    OverCap(String),
    /// More nodes were in moves than a budget allows.
    #[error("NodePool {0} has more nodes in moves than its budget allows")]
    OverBudget(String),
    /// Drift did not start with one node.
    #[error("NodePool {0} has two drift moves with pods before any new node has started")]
    NoCanary(String),
    /// Drift went on in a pause.
    #[error("a drift move of NodeClaim {0} began while its pool's rollout was paused")]
    MovedInPause(String),
    /// A pod was evicted in spite of `do-not-disrupt`.
    #[error("pod {0} was evicted while it was protected")]
    Unprotected(String),
    /// A move evicted the last Ready pod of a Deployment that had consented to a surge.
    #[error("pod {0} was evicted with no other replica Ready, though it had consented to a surge")]
    TakenDown(String),
    /// An instance was terminated under a pod.
    #[error("pod {0} was running when its instance was terminated")]
    Undrained(String),
    /// A move went on while a watch was failing.
    #[error("NodeClaim {0} was drained or deleted by choice while a watch was failing")]
    DisruptedInOutage(String),
    /// A move evicted pods for nothing.
    #[error("the move of Node {0} was undone after an eviction, though nothing had happened since")]
    UndoneAfterEviction(String),
    /// A move deleted a node that was needed.
    #[error("Node {node} was deleted by choice, and then a node was launched while pod {pod}, which fitted it, waited")]
    BoughtBack {
        /// The Node.
        node: String,
        /// The pod.
        pod: String,
    },
    /// An inherited node was replaced without leave.
    #[error("inherited NodeClaim {0} is replaced for drift, though its pool was not edited")]
    InheritedReplaced(String),
    /// New pods waited too long.
    #[error("new pods of {0} got neither a place nor a claim in time")]
    Slow(String),
    /// A workload was evicted again and again.
    #[error("moves evicted {1} pods of {0} between two user actions")]
    Churn(String, usize),
    /// Savings were left untaken.
    #[error("the bill at rest is {0}% of that of a fresh plan")]
    Costly(u32),
    /// Moves made the fleet dearer under its commitments.
    #[error("consolidation took the bill from ${:.4} to ${:.4} an hour", .0.dollars(), .1.dollars())]
    BillRaised(Price, Price),
    /// An instance has no claim.
    #[error("instance {0} is running and has no NodeClaim")]
    Leaked(String),
    /// An object is being deleted, is on its way, or has a mark that should pass.
    #[error("{0} is stuck: it {1}")]
    Stuck(String, &'static str),
    /// A pod is pending although a node could be launched for it.
    #[error("pod {0} is pending, and a pool could launch a node for it")]
    Pending(String),
    /// The controller goes on writing.
    #[error("the cluster does not come to rest")]
    NeverQuiet,
    /// Simulated time has stopped.
    #[error("a loop spins without waiting")]
    Spinning,
    /// The simulation could not go on.
    #[error(transparent)]
    Failed(#[from] Failure),
}
