//! Stand-ins for the rest of Kubernetes. They see the truth and meet no faults, but take their time.
//!
//! Each looks only at what has changed, so a turn costs nothing for the parts of a cluster that are at rest.

mod alarm;
mod daemon_sets;
mod deployments;
mod devices;
mod feed;
mod garbage;
mod kubelets;
mod pdbs;
mod preemption;
mod replica_sets;
mod scheduler;
mod stateful_sets;
mod turns;
mod view;
mod volumes;
mod workloads;

pub use kubelets::STARTUP_TAINT;
pub(crate) use turns::run;
pub use volumes::{CSI_DRIVER, CSI_ZONE};
