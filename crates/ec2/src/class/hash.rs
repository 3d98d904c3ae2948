//! The hash that tells whether a claim was launched from its class's present settings.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{EC2NodeClass, EC2NodeClassSpec};

/// Names the way that [`EC2NodeClass::drift_hash`] is computed; any change to that needs a new one. Karpenter counts
/// `v1`, `v2` and so on, so each of the two re-stamps the other's claims and neither replaces a node for it.
pub const HASH_VERSION: &str = "tenon-v1";

impl EC2NodeClass {
    /// The hash of what a running node cannot take on, as an unsigned decimal.
    ///
    /// Selector terms are left out, since a node drifts only if they come to select something else. The order of lists,
    /// empty against absent, and stating a default make no difference.
    pub fn drift_hash(&self, ca_bundle: &str) -> String {
        let mut spec = EC2NodeClassSpec {
            ami_family: Some(self.spec.family()),
            ami_selector_terms: Vec::new(),
            capacity_reservation_selector_terms: Vec::new(),
            security_group_selector_terms: Vec::new(),
            subnet_selector_terms: Vec::new(),
            ip_prefix_count: None,
            detailed_monitoring: self.spec.detailed_monitoring.filter(|on| *on),
            ..self.spec.clone()
        };
        for mapping in &mut spec.block_device_mappings {
            mapping.root_volume = mapping.root_volume.filter(|is_root| *is_root);
        }
        // A tag counts even with an empty value.
        let tags: Vec<String> = std::mem::take(&mut spec.tags).into_iter().map(|tag| json!(tag).to_string()).collect();
        let facts = json!({"spec": spec, "tags": tags, "caBundle": ca_bundle});
        xxh3_64(canonical(&facts).unwrap_or_default().as_bytes()).to_string()
    }
}

/// The value with its members sorted and without those that are empty; `None` if nothing is left.
fn canonical(value: &Value) -> Option<String> {
    let mut members: Vec<String> = match value {
        Value::Null => return None,
        Value::String(text) if text.is_empty() => return None,
        Value::Array(items) => items.iter().filter_map(canonical).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(name, field)| Some(format!("{}:{}", json!(name), canonical(field)?))).collect()
        }
        scalar => return Some(scalar.to_string()),
    };
    members.sort();
    (!members.is_empty()).then(|| format!("({})", members.join(",")))
}
