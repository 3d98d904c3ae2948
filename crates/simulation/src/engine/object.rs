//! Short ways to read and change an object as JSON.

use std::collections::BTreeMap;
use std::ops::Bound;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenon_model::{LabelSource, Quantity};

/// What an object is filed under: its name, and after a space any namespace.
pub fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { [name, " ", namespace].concat() }
}

/// The same for a workload, whose kind comes last.
pub(crate) fn owner_key(kind: &str, namespace: &str, name: &str) -> String {
    [name, " ", namespace, " ", kind].concat()
}

/// The entry with this key, or the first whose key begins with these words.
pub(crate) fn find<'a, T>(entries: &'a BTreeMap<String, T>, key: &str) -> Option<(&'a String, &'a T)> {
    let first = entries.range::<str, _>((Bound::Included(key), Bound::Unbounded)).next();
    first.filter(|(found, _)| found.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')))
}

/// Whether a PodDisruptionBudget selects a pod.
pub(crate) fn covers(pdb: &Value, pod: &Value) -> bool {
    let (selector, labels) = (&pdb["spec"]["selector"], &pod["metadata"]["labels"]);
    let holds = |rule: &Value| {
        let value = &labels[text(&rule["key"])];
        match text(&rule["operator"]) {
            "In" => items(&rule["values"]).contains(value),
            "NotIn" => !items(&rule["values"]).contains(value),
            operator => value.is_null() != (operator == "Exists"),
        }
    };
    entries(&selector["matchLabels"]).all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
        && !selector.is_null()
        && pdb.namespace() == pod.namespace()
}

/// A count, or a percentage of `total` that is rounded up or down.
pub(crate) fn count_of(amount: &Value, total: usize, rounds_up: bool) -> Option<usize> {
    let percent = || text(amount).strip_suffix('%')?.parse::<usize>().ok().map(|it| it.saturating_mul(total));
    let share = percent().map(|hundredths| if rounds_up { hundredths.div_ceil(100) } else { hundredths / 100 });
    share.or(amount.as_u64().map(|count| count as usize))
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (&**key, value))
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn millis(quantity: &Value) -> i64 {
    text(quantity).parse().map_or(0, Quantity::millis)
}

/// The CPU and the memory in a list of resources, in thousandths.
pub(crate) fn amounts(list: &Value) -> [i64; 2] {
    [millis(&list["cpu"]), millis(&list["memory"])]
}

/// Whether a taint lets a pod with these tolerations in.
pub(crate) fn tolerates(tolerations: &Value, taint: &Value) -> bool {
    items(tolerations).iter().any(|it| {
        let matches = |field: &str| text(&it[field]).is_empty() || it[field] == taint[field];
        matches("key")
            && matches("effect")
            && (it["operator"] == "Exists" || text(&it["value"]) == text(&taint["value"]))
    })
}

/// Kubernetes keeps whole seconds.
pub(crate) fn stamp(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

pub(crate) struct LabelsOf<'a>(pub(crate) &'a Value);

impl LabelSource for LabelsOf<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }
}

pub(crate) trait Object {
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    fn is_deleting(&self) -> bool;
    fn finalizers(&self) -> &[Value];
    fn taints(&self) -> &[Value];
    /// A pod's.
    fn node_name(&self) -> &str;
    /// A Node's or a claim's.
    fn provider_id(&self) -> &str;
    /// Null if it has none of that type.
    fn condition(&self, kind: &str) -> &Value;
    fn set_condition(&mut self, condition: Value);
    fn add_taint(&mut self, key: &str, effect: &str);
    fn remove_taint(&mut self, key: &str);

    fn key(&self) -> String {
        key(self.namespace(), self.name())
    }

    fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint["key"] == key)
    }
}

impl Object for Value {
    fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    fn namespace(&self) -> &str {
        text(&self["metadata"]["namespace"])
    }

    fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    fn label(&self, key: &str) -> &str {
        text(&self["metadata"]["labels"][key])
    }

    fn annotation(&self, key: &str) -> &str {
        text(&self["metadata"]["annotations"][key])
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn finalizers(&self) -> &[Value] {
        items(&self["metadata"]["finalizers"])
    }

    fn taints(&self) -> &[Value] {
        items(&self["spec"]["taints"])
    }

    fn node_name(&self) -> &str {
        text(&self["spec"]["nodeName"])
    }

    fn provider_id(&self) -> &str {
        self["spec"]["providerID"].as_str().unwrap_or_else(|| text(&self["status"]["providerID"]))
    }

    fn condition(&self, kind: &str) -> &Value {
        items(&self["status"]["conditions"]).iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }

    fn set_condition(&mut self, condition: Value) {
        match &mut self["status"]["conditions"] {
            Value::Array(conditions) => {
                conditions.retain(|it| it["type"] != condition["type"]);
                conditions.push(condition);
            }
            absent => *absent = vec![condition].into(),
        }
    }

    fn add_taint(&mut self, key: &str, effect: &str) {
        self["spec"]["taints"] = self.taints().iter().cloned().chain([json!({"key": key, "effect": effect})]).collect();
    }

    fn remove_taint(&mut self, key: &str) {
        if let Some(taints) = self["spec"]["taints"].as_array_mut() {
            taints.retain(|taint| taint["key"] != key);
        }
    }
}
