//! Turns a snapshot of a cluster into a plan.
