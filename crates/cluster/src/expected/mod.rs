//! The one account of the pods that are expected on nodes, which provisioning and moves share.
//!
//! | Expected because | Until | Kept in |
//! |---|---|---|
//! | A plan made the node for the pod | kube-scheduler is done with the node | The claim's `tenon.sh/planned-pods` |
//! | The latest plan put a pending pod there | The next plans have not said so again | Memory |
//! | kube-scheduler has nominated the node | It binds the pod or changes its mind | The pod's status |
//! | A move will evict the pod, or has | Its successor is bound, or the move ends or gives up on it | Memory |

mod moves;
mod nominations;
mod scheduler_progress;

pub use moves::{AwaitedSuccessor, MoveRoom, TargetNode};
pub(crate) use moves::{MoveEntry, MovedPod, Moves};
pub(crate) use nominations::Nominations;
pub(crate) use scheduler_progress::{SchedulerProgress, runs_planned_pods};
