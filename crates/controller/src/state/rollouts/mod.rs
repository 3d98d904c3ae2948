//! Where each pool's rollout stands.
//!
//! ```text
//! the pool's record, its claims, their pods, the memory ─▶ Assessment ─┬─▶ how many moves may begin
//!                                                                      ├─▶ the image of each new claim
//!                                                                      └─▶ the next record, which a loop writes
//! ```
//!
//! Each user makes an assessment of its own, so none acts on a record that is a moment behind.

mod assessment;
mod drafts;
mod failures;
mod limits;
mod old_nodes;
mod verdict;

pub(crate) use assessment::Assessment;
pub(crate) use drafts::mark_drafts;
pub(crate) use limits::limit_moves;
