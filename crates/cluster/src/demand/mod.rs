//! What CapacityBuffers and ProvisioningRequests refer to, and where their placeholders were last put.

mod quota;
mod size;
mod template;

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::names::annotation::{CONSUME_REQUEST, OLD_CONSUME_REQUEST};
use tenon_model::{DemandFault, ProfileKey, Text};

pub(crate) use self::quota::{PodUsage, QuotaRecord};
pub(crate) use self::size::buffer_size;
pub(crate) use self::template::{Scalable, TemplateRecord, with_claim_templates};
use crate::convert::annotation;
use crate::table::Table;

#[derive(Debug, Default)]
pub(crate) struct DemandIndex {
    /// Whether the feature gate `CapacityBuffer` is on.
    pub(crate) serves_buffers: bool,
    /// Whether requests are left to another controller.
    pub(crate) ignores_requests: bool,
    /// Whether workloads are kept that no buffer follows yet.
    pub(crate) keeps_workloads: bool,
    pub(crate) templates: Table<TemplateRecord>,
    /// By kind.
    pub(crate) workloads: BTreeMap<&'static str, Table<Scalable>>,
    pub(crate) quotas: Table<QuotaRecord>,
    /// The request that each pod consumes, for the pods that name one.
    pub(crate) consumers: Table<Text>,
    /// The kinds that are not known whole, each with the fault of an object that depends on it.
    pub(crate) missing: BTreeMap<&'static str, DemandFault>,
    /// Where the last plan has put each set.
    pub(crate) places: HashMap<ProfileKey, Vec<(Text, u32)>>,
}

impl DemandIndex {
    /// Fails unless all objects of the kind are known.
    pub(crate) fn require(&self, kind: &str) -> Result<(), DemandFault> {
        self.missing.get(kind).cloned().map_or(Ok(()), Err)
    }
}

/// The name of the request that a pod with this metadata consumes.
pub(crate) fn consumed_request(metadata: &ObjectMeta) -> Option<&str> {
    annotation(metadata, CONSUME_REQUEST).or_else(|| annotation(metadata, OLD_CONSUME_REQUEST))
}
