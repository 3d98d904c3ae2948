//! The CustomResourceDefinitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use crate::{
    CapacityBuffer, CapacityQuota, Commitment, NodeClaim, NodeOverlay, NodePool, OptionalKind, ProvisioningRequest,
};

/// A column of `kubectl get`: its heading, type and JSON path.
pub type Column = (&'static str, &'static str, &'static str);

/// The Ready condition.
pub const READY: Column = ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#);
/// The object's age.
pub const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");

/// The definitions of every kind but the NodeClasses.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // The columns are Karpenter's, since scripts read them. The second list shows with `-o wide`.
    let claims = finish(
        NodeClaim::crd(),
        &[
            ("Type", "string", r".metadata.labels.node\.kubernetes\.io/instance-type"),
            ("Capacity", "string", r".metadata.labels.karpenter\.sh/capacity-type"),
            ("Zone", "string", r".metadata.labels.topology\.kubernetes\.io/zone"),
            ("Node", "string", ".status.nodeName"),
            READY,
            AGE,
        ],
        &[
            ("ImageID", "string", ".status.imageID"),
            ("ID", "string", ".status.providerID"),
            ("NodePool", "string", r".metadata.labels.karpenter\.sh/nodepool"),
            ("NodeClass", "string", ".spec.nodeClassRef.name"),
            ("Drifted", "string", r#".status.conditions[?(@.type=="Drifted")].status"#),
        ],
    );
    let pools = finish(
        NodePool::crd(),
        &[
            ("NodeClass", "string", ".spec.template.spec.nodeClassRef.name"),
            ("Nodes", "string", ".status.nodes"),
            READY,
            AGE,
        ],
        &[
            ("Weight", "integer", ".spec.weight"),
            ("CPU", "string", ".status.resources.cpu"),
            ("Memory", "string", ".status.resources.memory"),
        ],
    );
    vec![claims, pools, overlays(), commitments(), quotas(), buffers(), requests()]
}

fn overlays() -> CustomResourceDefinition {
    finish(NodeOverlay::crd(), &[READY, AGE], &[("Weight", "integer", ".spec.weight")])
}

fn commitments() -> CustomResourceDefinition {
    let columns = [
        ("Type", "string", ".spec.type"),
        ("Dollars", "string", ".spec.dollarsPerHour"),
        ("Unused", "string", ".status.unusedDollarsPerHour"),
        READY,
        AGE,
    ];
    finish(Commitment::crd(), &columns, &[("End", "string", ".spec.end")])
}

fn quotas() -> CustomResourceDefinition {
    let columns = [
        ("Nodes", "string", ".status.used.resources.nodes"),
        ("CPU", "string", ".status.used.resources.cpu"),
        ("Reconciled", "string", r#".status.conditions[?(@.type=="Reconciled")].status"#),
        AGE,
    ];
    with_older_versions::<CapacityQuota>(finish(
        CapacityQuota::crd(),
        &columns,
        &[("Memory", "string", ".status.used.resources.memory")],
    ))
}

fn buffers() -> CustomResourceDefinition {
    let columns = [
        ("Replicas", "integer", ".status.replicas"),
        ("Resolved", "string", r#".status.conditions[?(@.type=="ReadyForProvisioning")].status"#),
        ("Room", "string", r#".status.conditions[?(@.type=="Provisioning")].reason"#),
        AGE,
    ];
    finish(CapacityBuffer::crd(), &columns, &[("PodTemplate", "string", ".status.podTemplateRef.name")])
}

fn requests() -> CustomResourceDefinition {
    let columns = [
        ("Provisioned", "string", r#".status.conditions[?(@.type=="Provisioned")].status"#),
        ("Reason", "string", r#".status.conditions[?(@.type=="Provisioned")].reason"#),
        ("Failed", "string", r#".status.conditions[?(@.type=="Failed")].status"#),
        AGE,
    ];
    let wide = [("Class", "string", ".spec.provisioningClassName")];
    with_older_versions::<ProvisioningRequest>(finish(ProvisioningRequest::crd(), &columns, &wide))
}

/// A cluster may hold objects that Cluster Autoscaler's CRD has stored in an older version, so those are served too.
fn with_older_versions<K: OptionalKind>(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let stored = crd.spec.versions.first().cloned().unwrap_or_default();
    for name in K::VERSIONS.iter().filter(|name| **name != stored.name) {
        let mut older = stored.clone();
        (older.name, older.storage, older.deprecated) = ((*name).into(), false, Some(true));
        crd.spec.versions.push(older);
    }
    crd
}

/// Gives a derived definition its columns, and removes what the derive adds too much.
pub fn finish(mut crd: CustomResourceDefinition, columns: &[Column], wide: &[Column]) -> CustomResourceDefinition {
    let column = |(name, kind, path): &Column, priority| CustomResourceColumnDefinition {
        name: (*name).into(),
        type_: (*kind).into(),
        json_path: (*path).into(),
        priority,
        ..Default::default()
    };
    let names = &mut crd.spec.names;
    names.list_kind = Some(format!("{}List", names.kind));
    names.short_names.take_if(|names| names.is_empty());
    for version in &mut crd.spec.versions {
        let all = columns.iter().map(|one| column(one, None)).chain(wide.iter().map(|one| column(one, Some(1))));
        version.additional_printer_columns = Some(all.collect());
        if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            tidy(root);
            let of_type = |kind: &str| JSONSchemaProps { type_: Some(kind.into()), ..Default::default() };
            let header = [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")];
            root.properties.get_or_insert_default().extend(header.map(|(name, kind)| (name.into(), of_type(kind))));
        }
    }
    crd
}

/// The derive makes every `Option` nullable, so that the API server would store a null where it should drop it. It also
/// keeps the line breaks of doc comments.
fn tidy(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema.title = None;
    schema.description = schema.description.take().map(|text| text.replace('\n', " "));
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).for_each(tidy);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        tidy(items);
    }
}
