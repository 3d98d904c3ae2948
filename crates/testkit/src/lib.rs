//! Small clusters for tests, written tersely or drawn at random. Text that cannot be read makes a panic.
//!
//! Wherever a label key is given as text, `zone`, `host`, `type`, `capacity` and `pool` stand for the well-known keys.

mod cluster;
mod commitments;
mod demand;
mod describe;
mod nodes;
mod property;
mod random;
mod text;
mod volumes;
mod workload;

pub use cluster::Cluster;
pub use commitments::{random_commitments, random_families, reserved_instances, savings_plan, with_spot};
pub use demand::demand;
pub use describe::{describe, describe_plan};
pub use nodes::{NodeExt, claim, in_flight, instance_type, node, offering, pool, reserved, snapshot};
pub use property::{for_all, seeds};
pub use random::{random_cluster, random_empty_nodes};
pub use text::{labels, requirements, resources, taint};
pub use volumes::{free_volumes, sharing, taking_one_of};
pub use workload::{DRIVER, Workload, spread, term, workload};
