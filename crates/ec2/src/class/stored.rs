//! A class as the API server has it, which under a newer CRD may hold more than this release can read.

use kube::Resource;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_ignored::Path;
use serde_json::{Map, Value, json};
use tenon_api::FieldError;

use super::{EC2NodeClass, EC2NodeClassSpec, EC2NodeClassStatus};

/// Any object of the kind. It becomes an [`EC2NodeClass`] whose spec lists what could not be read.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = EC2NodeClass)]
pub struct StoredClass {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Option<Map<String, Value>>,
}

impl From<StoredClass> for EC2NodeClass {
    fn from(StoredClass { metadata, spec, status }: StoredClass) -> Self {
        Self { metadata, spec: read_spec(spec), status: status.map(read_status) }
    }
}

fn read_spec(stored: Value) -> EC2NodeClassSpec {
    let mut unread = Vec::new();
    let cause = "is not known to this release of Tenon, so nodes would lack it";
    let mut note = |path: Path<'_>| unread.push(FieldError { field: field(&path), cause: cause.into() });
    let spec = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(stored, &mut note));
    let spec = spec.unwrap_or_else(|error| {
        let field = format!("spec.{}", error.path()).trim_end_matches('.').to_owned();
        unread.push(FieldError { field, cause: format!("cannot be read: {}", error.inner()) });
        EC2NodeClassSpec::default()
    });
    EC2NodeClassSpec { unread, ..spec }
}

fn field(path: &Path<'_>) -> String {
    match path {
        Path::Root => "spec".into(),
        Path::Seq { parent, index } => format!("{}[{index}]", field(parent)),
        Path::Map { parent, key } => format!("{}.{key}", field(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field(parent),
    }
}

/// A part that cannot be read is left out, and is found and written anew.
fn read_status(mut stored: Map<String, Value>) -> EC2NodeClassStatus {
    stored.retain(|name, part| EC2NodeClassStatus::deserialize(json!({name: part})).is_ok());
    EC2NodeClassStatus::deserialize(stored).unwrap_or_default()
}
