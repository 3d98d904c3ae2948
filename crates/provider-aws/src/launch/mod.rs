//! Launches an instance for each claim of a batch, and never a second one.
//!
//! A launch goes in rounds of one fleet each, from reserved to spot to on-demand as capacity runs out. Round `n` has
//! the client token `TOKEN-n`, and starts only once EC2 has answered round `n - 1`. So a process that knows nothing of
//! a launch starts at round 0, and one of three things happens:
//!
//! - Nobody has used the client token, nor any later one. The fleet is launched.
//! - It was used with the same request. EC2 repeats its answer. If that lacks some instances, the next case holds.
//! - It was used with another, as prices or the claims have changed. EC2 refuses, and the round's instances are found
//!   by their [`LaunchTag`](crate::launch_tag::LaunchTag), once all of them show or there has been time for that.

mod addresses;
mod describe;
mod good_images;
mod launcher;
mod options;
mod request;
mod round;
mod state;
mod template_spec;
mod templates;

pub(crate) use launcher::Launcher;
pub(crate) use options::{FleetOptions, TypeInZone, is_special};
pub(crate) use request::{FleetRequest, Override, RequestBuilder, tag_specifications};
pub(crate) use templates::Templates;
