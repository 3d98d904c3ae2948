//! Snapshot files: a `List` of a header, a cluster's objects cut down to what decides a plan, and catalogs.
//!
//! A plan from a cluster reads such a file too, in memory, so the two cannot differ.

use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tenon_model::Catalog;

use crate::error::{Error, Place, Problem, quoted};
use crate::kinds::Header;
use crate::manifests::Manifests;
use crate::source::File;
use crate::tree::Value;
use crate::{catalog, limits, trim};

const GROUP: &str = "tenon.sh/";
const API_VERSION: &str = "tenon.sh/v1";
const HEADER: &str = "Snapshot";
const CATALOG: &str = "Catalog";
const END: &str = "\n]}\n";

/// A kind of object that a snapshot holds.
#[derive(Clone, Copy, Debug)]
pub struct Listing {
    /// Its group and version.
    pub api_version: &'static str,
    /// What to list instead where that version is not served. It has the same fields.
    pub older_api_version: Option<&'static str>,
    /// Its name.
    pub kind: &'static str,
    /// Its name in URLs.
    pub plural: &'static str,
    /// Whether a plan can do without it, if the cluster lacks the kind or the user may not list it.
    pub is_optional: bool,
    mask: fn() -> Json,
}

const fn listing(api_version: &'static str, kind: &'static str, plural: &'static str, mask: fn() -> Json) -> Listing {
    Listing { api_version, older_api_version: None, kind, plural, is_optional: false, mask }
}

impl Listing {
    /// The pages of the history, which a label picks. No plan needs them.
    pub const HISTORY: Self = listing("v1", "ConfigMap", "configmaps", trim::history_page).optional();

    const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    const fn or_older(self, api_version: &'static str) -> Self {
        Self { older_api_version: Some(api_version), ..self }
    }

    pub(crate) const fn of_node_class<C: tenon_api::NodeClass>() -> Self {
        listing(C::API_VERSION, C::KIND, C::PLURAL, trim::node_class::<C>)
    }
}

/// What to list, in order, before the NodeClasses. Pods come before what they refer to, so that a pod made in between
/// refers to nothing missing.
pub const LISTINGS: &[Listing] = &[
    listing("v1", "Pod", "pods", trim::pod),
    listing("v1", "Node", "nodes", trim::node),
    listing("v1", "Namespace", "namespaces", trim::nothing),
    listing("v1", "LimitRange", "limitranges", trim::limit_range).optional(),
    listing("v1", "PersistentVolumeClaim", "persistentvolumeclaims", trim::volume_claim),
    listing("v1", "PersistentVolume", "persistentvolumes", trim::volume),
    listing("apps/v1", "DaemonSet", "daemonsets", trim::daemon_set),
    listing("apps/v1", "ReplicaSet", "replicasets", trim::controller).optional(),
    listing("apps/v1", "StatefulSet", "statefulsets", trim::controller).optional(),
    listing("v1", "Service", "services", trim::service).optional(),
    listing("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", trim::budget),
    listing("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", trim::runtime_class),
    listing("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", trim::priority_class),
    listing("storage.k8s.io/v1", "StorageClass", "storageclasses", trim::storage_class),
    listing("storage.k8s.io/v1", "CSINode", "csinodes", trim::csi_node),
    listing("storage.k8s.io/v1", "CSIDriver", "csidrivers", trim::csi_driver).optional(),
    listing("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", trim::storage_capacity).optional(),
    listing("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", trim::attachment).optional(),
    listing("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", trim::resource_claim).optional(),
    listing("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", trim::claim_template).optional(),
    listing("resource.k8s.io/v1", "DeviceClass", "deviceclasses", trim::device_class).optional(),
    listing("resource.k8s.io/v1", "ResourceSlice", "resourceslices", trim::spec).optional(),
    listing("karpenter.sh/v1", "NodeClaim", "nodeclaims", trim::node_claim),
    listing("karpenter.sh/v1", "NodePool", "nodepools", trim::node_pool),
    listing("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays", trim::spec).optional(),
    listing("tenon.sh/v1alpha1", "Commitment", "commitments", trim::spec).optional(),
    listing("autoscaling.x-k8s.io/v1beta1", "CapacityQuota", "capacityquotas", trim::spec)
        .or_older("autoscaling.x-k8s.io/v1alpha1")
        .optional(),
    listing("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "capacitybuffers", trim::spec).optional(),
    listing("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests", trim::request)
        .or_older("autoscaling.x-k8s.io/v1beta1")
        .optional(),
    listing("v1", "PodTemplate", "podtemplates", trim::pod_template).optional(),
    listing("v1", "ResourceQuota", "resourcequotas", trim::resource_quota).optional(),
    listing("apps/v1", "Deployment", "deployments", trim::controller).optional(),
];

/// A snapshot that is being put together. Each item has a line of its own.
pub struct SnapshotFile {
    text: String,
}

impl SnapshotFile {
    /// One with no objects.
    pub fn new(taken_at: Timestamp) -> Self {
        let header = json!({"apiVersion": API_VERSION, "kind": HEADER, "takenAt": taken_at});
        Self { text: format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{header}") }
    }

    /// Adds what the planner needs of some objects of one kind.
    pub fn add(&mut self, listing: &Listing, objects: Vec<Json>) {
        let mut mask = (listing.mask)();
        mask["metadata"] = trim::metadata();
        for mut object in objects.into_iter().filter(Json::is_object) {
            trim::apply(&mask, &mut object);
            (object["apiVersion"], object["kind"]) = (listing.api_version.into(), listing.kind.into());
            self.push(&object);
        }
    }

    /// Adds the catalog of a NodeClass, or of all.
    pub fn add_catalog(&mut self, node_class: Option<&str>, catalog: &Catalog) {
        let catalog = catalog::exact_file(catalog);
        self.push(&json!({"apiVersion": API_VERSION, "kind": CATALOG, "nodeClass": node_class, "catalog": catalog}));
    }

    /// Its size so far.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Writes the file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{}{END}", self.text)
    }

    fn push(&mut self, item: &Json) {
        self.text += ",\n";
        self.text += &item.to_string();
    }

    pub(crate) fn as_file(&self) -> Result<File, Error> {
        const NAME: &str = "the cluster";
        if self.text.len() as u64 > limits::FILE_BYTES {
            let cause = format_args!("has objects past the limit of {} GiB", limits::FILE_BYTES >> 30);
            return Err(Place::file(NAME).error(Problem::new(cause)));
        }
        Ok(File::new(NAME, [self.text.as_bytes(), END.as_bytes()].concat())?.without_lines())
    }
}

pub(crate) fn is_part(api_version: &str, kind: &str) -> bool {
    api_version.starts_with(GROUP) && [HEADER, CATALOG].contains(&kind)
}

pub(crate) fn read_part(header: Header<'_>, value: &Value<'_>, manifests: &mut Manifests) -> Result<(), Problem> {
    if header.api_version != API_VERSION {
        let cause = format_args!("this release of Tenon reads only {API_VERSION}, not {}", quoted(header.api_version));
        return Err(value.problem("apiVersion", cause).hint("use the release that took the snapshot".to_owned()));
    }
    let text = |field| value.get(field).and_then(Value::text);
    if header.kind == HEADER {
        let time = text("takenAt").and_then(|text| text.parse().ok());
        let time = time.ok_or_else(|| value.problem("takenAt", "must be a time such as 2026-01-31T09:00:00Z"))?;
        manifests.taken_at = Some(time);
    } else {
        let catalog = catalog::convert(value.get("catalog").ok_or_else(|| value.problem("catalog", "is missing"))?)?;
        manifests.catalogs.insert(text("nodeClass").map(Into::into), Arc::new(catalog));
    }
    Ok(())
}
