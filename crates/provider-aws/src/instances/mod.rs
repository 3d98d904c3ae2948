//! The fourth layer: instances that exist.

mod drift;
mod ec2_instance;
mod lookup;

pub(crate) use drift::{find_drift, image_variant};
pub(crate) use ec2_instance::{Ec2Instance, InstanceState};
pub(crate) use lookup::Instances;
