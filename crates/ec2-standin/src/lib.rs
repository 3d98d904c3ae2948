//! AWS for tests, on loopback: a stateful [`StandIn`] of our own, and [`Moto`], which nobody here wrote.
//!
//! The stand-in has what moto lacks: client tokens, fleet errors, throttling, lost replies, small pages, late
//! visibility, reservations, placement groups, prices and image aliases. It serves only the calls that Karpenter's
//! stock IAM policy allows, under that policy's tag conditions, and those that a test allows for its [`Purchases`].
//! It does not use the AWS SDK.

mod ec2;
mod iam;
mod moto;
mod purchases;
mod server;
mod services;
mod tls;
mod wire;
mod world;

pub use moto::Moto;
pub use purchases::Purchases;
pub use server::StandIn;
pub use wire::{Params, Tags};
pub use world::{
    Call, Fault, Image, Instance, PlacementGroup, Profile, Reservation, SecurityGroup, Shortage, Subnet, Template,
    World,
};

/// The stand-in's cluster. Its subnets and security group have the tag `karpenter.sh/discovery` with this value.
pub const CLUSTER: &str = "tenon";
/// The stand-in's region.
pub const REGION: &str = "us-east-1";
/// The stand-in's interruption queue.
pub const QUEUE: &str = "interruptions";
/// The one IAM role that exists at first.
pub const NODE_ROLE: &str = "node";
