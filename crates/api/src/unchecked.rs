//! Objects that a newer CRD has admitted. A type would drop a field that it lacks in silence, so a spec is first held
//! to Tenon's own schema.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::core::ObjectMeta;
use kube::{CustomResourceExt, Resource};
use serde::Deserialize;
use serde_json::Value;

use crate::error::quoted;
use crate::{FieldError, Invalid, NodeClassRef, NodePool, NodePoolSpec, NodePoolStatus};

static POOL_CRD: LazyLock<CustomResourceDefinition> = LazyLock::new(NodePool::crd);

/// A NodePool whose spec may hold anything.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NodePool)]
pub struct UncheckedNodePool {
    /// Its metadata.
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    /// Its status.
    pub status: Option<NodePoolStatus>,
}

impl UncheckedNodePool {
    /// The pool, if Tenon knows all of its fields and values. It may still fail [`NodePool::validate`].
    pub fn check(&self) -> Result<NodePool, Invalid> {
        check_known(&POOL_CRD, &self.spec)?;
        let spec = NodePoolSpec::deserialize(&self.spec).map_err(|cause| FieldError::new("spec", cause))?;
        Ok(NodePool { metadata: self.metadata.clone(), spec, status: self.status.clone() })
    }

    /// Its NodeClass, if that much can be read.
    pub fn node_class_ref(&self) -> Option<NodeClassRef> {
        NodeClassRef::deserialize(self.spec.pointer("/template/spec/nodeClassRef")?).ok()
    }
}

/// Names each field of a spec that `crd` would prune, and each value that is not among those that it lists.
pub fn check_known(crd: &CustomResourceDefinition, spec: &Value) -> Result<(), Invalid> {
    let schemas =
        crd.spec.versions.iter().filter_map(|version| {
            version.schema.as_ref()?.open_api_v3_schema.as_ref()?.properties.as_ref()?.get("spec")
        });
    let errors: Vec<_> = schemas.flat_map(|schema| unknown(schema, spec, "spec")).collect();
    if errors.is_empty() { Ok(()) } else { Err(Invalid(errors)) }
}

/// It goes no deeper than the schema does.
fn unknown(schema: &JSONSchemaProps, value: &Value, path: &str) -> Vec<FieldError> {
    match (value, &schema.items, &schema.enum_) {
        (Value::Object(fields), ..) => fields.iter().flat_map(|field| unknown_in_field(schema, field, path)).collect(),
        (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(schema)), _) => {
            let each = items.iter().enumerate().map(|(index, item)| unknown(schema, item, &format!("{path}[{index}]")));
            each.flatten().collect()
        }
        (Value::String(text), _, Some(known)) if known.iter().all(|known| known.0 != *value) => {
            vec![FieldError::new(path, format_args!("this release of Tenon does not know the value {}", quoted(text)))]
        }
        _ => Vec::new(),
    }
}

fn unknown_in_field(parent: &JSONSchemaProps, (name, value): (&String, &Value), path: &str) -> Vec<FieldError> {
    let path = format!("{path}.{name}");
    match (parent.properties.as_ref().and_then(|known| known.get(name)), &parent.additional_properties) {
        (Some(schema), _) => unknown(schema, value, &path),
        (None, Some(JSONSchemaPropsOrBool::Schema(schema))) => unknown(schema, value, &path),
        (None, Some(JSONSchemaPropsOrBool::Bool(true))) => Vec::new(),
        _ if parent.x_kubernetes_preserve_unknown_fields == Some(true) => Vec::new(),
        _ => vec![FieldError::new(path, "this release of Tenon does not know the field")],
    }
}
