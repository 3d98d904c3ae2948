//! Places pods one at a time, as the default profile of kube-scheduler 1.34 would.
//!
//! The filters are those for room, node affinity, taints, host ports, volumes, spread and pod affinity. The scores and
//! their weights are the default ones, and as many nodes are scored as kube-scheduler would score.
//!
//! A snapshot does not hold everything that kube-scheduler sees, so there are differences:
//! - nothing is preempted, and images count for nothing;
//! - pods with equal labels are taken to be replicas for the default spread, unless they belong to a Job;
//! - the default for a missing CPU or memory request is counted for each pod, and not for each container;
//! - nodes that are still starting count as ready, with their daemons.
//!
//! One rule is added. kube-scheduler binds a pod whose volume is attached to another node, but that pod never starts,
//! so here it has no place.
//!
//! `test/tests/e2e/replay` compares the rest with the real kube-scheduler.

mod class;
mod filter;
mod node_match;
mod nodes;
mod peers;
mod predicates;
mod profiles;
mod queue;
mod score;
mod state;
mod tallies;
mod volumes;

pub use nodes::Schedulability;
pub use queue::NodeArrival;
pub use state::{Checkpoint, Replay};
