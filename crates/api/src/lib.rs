//! The custom resources: their wire types, their CRDs, their validation, and their meaning in the model.
//!
//! Reading is as lenient as the CRDs, so that one odd object cannot stop a watch: durations and quantities stay text
//! until they are used. The doc comments of the wire types are also the descriptions in the CRDs.

mod amount;
pub mod aws_devices;
pub mod aws_labels;
mod budget;
mod capacity_buffer;
mod capacity_quota;
mod caps;
mod commitment;
mod crd;
pub mod devices;
mod disruption;
mod duration;
mod error;
mod hash;
pub mod names;
mod node_claim;
mod node_class;
mod node_overlay;
mod node_pool;
mod optional;
mod provisioning_request;
mod requirement;
pub mod rollout;
mod schedule;
mod schema;
mod syntax;
mod taint;
mod template_changes;
mod unchecked;
mod validation;

pub use amount::{Amount, ResourceList, resource_list, resources};
pub use budget::{BudgetError, ParsedBudget, allowed_disruptions};
pub use capacity_buffer::{CapacityBuffer, CapacityBufferSpec, CapacityBufferStatus, ScalableRef, TemplateRef};
pub use capacity_quota::{CapacityQuota, CapacityQuotaSpec, CapacityQuotaStatus, QuotaLimits, QuotaUsage};
pub use commitment::{Commitment, CommitmentSpec, CommitmentStatus};
pub use crd::crds;
pub use disruption::{Budget, ConsolidationPolicy, Disruption, DisruptionReason};
pub use duration::{DurationError, DurationText, parse_go_duration};
pub use error::{FieldError, Invalid};
pub use hash::HASH_VERSION;
pub use node_claim::{ClaimResources, NodeClaim, NodeClaimSpec, NodeClaimStatus};
pub use node_class::{NodeClass, NodeClassRef};
pub use node_overlay::{NodeOverlay, NodeOverlaySpec, NodeOverlayStatus};
pub use node_pool::{NodePool, NodePoolSpec, NodePoolStatus, Template, TemplateMetadata, TemplateSpec};
pub use optional::OptionalKind;
pub use provisioning_request::{
    ProvisioningRequest, ProvisioningRequestSpec, ProvisioningRequestStatus, RequestClass, RequestPhase, RequestedPods,
};
pub use requirement::{NodeRequirement, claim_requirements, min_values, requirements};
pub use schedule::Schedule;
pub use syntax::{check_label_key, check_label_value, check_object_name, is_restricted};
pub use taint::taints;
pub use unchecked::{UncheckedNodePool, check_known};

/// What a cloud's NodeClass builds its own CRD and validation from.
pub mod toolkit {
    pub use crate::crd::{AGE, Column, READY, finish as finish_crd};
    pub use crate::error::quoted;
    pub use crate::schema::{QUANTITY, pool_conditions};
    pub use crate::validation::Findings;
}
