//! The rules of disruption.

#![cfg(test)]

mod budgets;
mod moves;
mod week;
mod world;
