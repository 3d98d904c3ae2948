//! The rules of disruption.

#![cfg(test)]

mod checked;
mod disks;
mod commitments;
mod drains;
mod moves;
mod patience;
mod pending;
mod repair;
mod targets;
mod week;
mod world;
