//! The `karpenter.k8s.aws/v1` EC2NodeClass, and all that follows from one without a call to AWS: what each instance type
//! offers to pods, where the images are published, and the user data that joins a node to its cluster.
//!
//! Everything is a pure function, shared by the AWS provider and by `tenon plan`, which has the [`built_in`] catalog in
//! place of an account.

mod ami;
mod built_in;
mod choices;
mod class;
mod images;
mod kubelet;
pub mod names;
mod policy;
mod shape;
mod spec;
mod unusable;
mod user_data;
mod validation;

pub use ami::{Alias, AmiParameter, Architecture, KubernetesVersion, UnsupportedAlias, Variant};
pub use built_in::{BuiltIn, Tenancies, built_in};
pub use choices::{
    AmiFamily, HttpTokens, InstanceStorePolicy, InterfaceType, MatchCriteria, ReservationState, ReservationType,
    Toggle, VolumeType,
};
pub use class::{
    Ami, AmiTerm, BlockDeviceMapping, CapacityReservation, ConnectionTracking, CpuOptions, DISK_PRICES, EC2NodeClass,
    EC2NodeClassSpec, EC2NodeClassStatus, Ebs, EnclaveOptions, HASH_VERSION, MetadataOptions, NetworkInterface,
    PlacementGroupSelector, ReservationTerm, SecurityGroup, SecurityGroupTerm, StoredClass, Subnet, SubnetTerm, crd,
    serves,
};
pub use images::{image_for, image_variant};
pub use kubelet::{ComputedReservations, Kubelet};
pub use policy::{METRIC_LABEL_KEYS, REPAIR_POLICIES, drift_kind};
pub use shape::{ShapeSettings, Shaper, with_surcharge};
pub use spec::{Device, InstanceSpec};
pub use unusable::{FeatureGates, Unusable};
pub use user_data::{Bootstrap, Cluster, UserDataError, user_data};
