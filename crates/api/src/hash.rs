//! The hash that tells whether a claim was made from its pool's present template.

use k8s_openapi::api::core::v1::Taint;
use xxhash_rust::xxh3::xxh3_64;

use crate::{DurationText, NodePool, Template};

/// Names the way that [`NodePool::template_hash`] is computed; any change to that needs a new one. Karpenter counts
/// `v1`, `v2` and so on, so each of the two re-stamps the other's claims and neither replaces a node for it.
pub const HASH_VERSION: &str = "tenon-v1";

impl NodePool {
    /// The hash of the template apart from its requirements, as an unsigned decimal. The order of lists, empty against
    /// absent, and the spelling of durations make no difference.
    pub fn template_hash(&self) -> String {
        let Template { metadata, spec } = &self.spec.template;
        let class = &spec.node_class_ref;
        let mut facts = vec![fact(&["nodeClassRef", &class.group, &class.kind, &class.name])];
        facts.extend(metadata.labels.iter().map(|(key, value)| fact(&["label", key, value])));
        facts.extend(metadata.annotations.iter().map(|(key, value)| fact(&["annotation", key, value])));
        facts.extend(spec.taints.iter().flatten().map(|taint| taint_fact("taint", taint)));
        facts.extend(spec.startup_taints.iter().flatten().map(|taint| taint_fact("startupTaint", taint)));
        facts.push(duration_fact("expireAfter", &spec.expire_after));
        facts.extend(spec.termination_grace_period.iter().map(|text| duration_fact("terminationGracePeriod", text)));
        facts.sort();
        xxh3_64(facts.concat().as_bytes()).to_string()
    }
}

/// Each part follows its length, so that no two lists of parts give the same text.
fn fact(parts: &[&str]) -> String {
    parts.iter().map(|part| format!("{}:{part}", part.len())).chain([";".into()]).collect()
}

fn taint_fact(list: &str, taint: &Taint) -> String {
    fact(&[list, &taint.key, taint.value.as_deref().unwrap_or(""), &taint.effect])
}

fn duration_fact(field: &str, text: &DurationText) -> String {
    match text.duration() {
        Ok(Some(duration)) => fact(&[field, &duration.as_secs().to_string()]),
        Ok(None) | Err(_) => fact(&[field, text.as_str()]),
    }
}
