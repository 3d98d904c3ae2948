//! A user's own cluster in the engine, with no faults: for `tenon simulate`, and for the edits of `tenon plan`.
//!
//! ```text
//! rounds, edits ─▶ cluster ─▶ apply ─▶ running ─▶ fleet
//!    ├─▶ script, bound, meter
//! ```

mod apply;
mod bound;
mod cluster;
mod edits;
mod effective;
mod fleet;
mod input;
mod meter;
mod rounds;
mod running;
mod script;
mod templates;
mod volumes;

pub use edits::{Effect, NodeFate, play_edits};
pub use input::{Applied, Edit, Error, Setup, Timing};
pub use meter::{CommitmentFigures, Figures, Point, Unplaced, Waits};
pub use rounds::{OpenRollout, Outcome, Rounds, ScaleUp, play_rounds};
