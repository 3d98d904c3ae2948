//! From the store to an index.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenon_cluster::{Cluster, Indexed};

/// Puts an object of the store into an index, or takes it out.
pub(super) fn feed<K: Indexed + DeserializeOwned>(index: &mut Cluster, key: &str, object: Option<&Value>) {
    let (name, namespace) = key.split_once(' ').map_or((key, None), |(name, namespace)| (name, Some(namespace.into())));
    match object.and_then(|object| K::deserialize(object).ok()) {
        Some(object) => _ = index.apply(&object),
        None => index.delete::<K>(&ObjectMeta { name: Some(name.into()), namespace, ..Default::default() }),
    }
}
