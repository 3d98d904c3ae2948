//! The rules of disruption.

#![cfg(test)]

mod checked;
mod commitments;
mod demand;
mod disks;
mod drains;
mod moves;
mod patience;
mod pending;
mod repair;
mod targets;
mod week;
mod world;
