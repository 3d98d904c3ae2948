//! Objects as large as an API server sends them.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::typed;
use crate::Error;
use crate::scenario::fleet::node_name;
use crate::scenario::objects::{CATEGORIES, pool};
use crate::scenario::workloads::Workload;

/// All of a real pod that a scenario leaves out.
pub(super) struct Padding(Value);

impl Padding {
    pub(super) fn new() -> Result<Self, Error> {
        serde_saphyr::from_str(include_str!("pod.yaml")).map(Self).map_err(Error::generated)
    }

    pub(super) fn running(
        &self,
        workload: &Workload,
        hosts: Vec<usize>,
    ) -> impl Iterator<Item = Result<Pod, Error>> + use<> {
        let (name, template) = (workload.name.clone(), typed::<Pod>(self.pod(workload)));
        hosts.into_iter().map(move |host| {
            let mut pod = named(template.as_ref().map_err(Error::generated)?, &name, host);
            pod.spec.get_or_insert_default().node_name = Some(node_name(host));
            Ok(pod)
        })
    }

    pub(super) fn pending(&self, workload: &Workload) -> Result<Vec<Pod>, Error> {
        let mut template = self.pod(workload);
        let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        template["status"] = json!({"phase": "Pending", "conditions": [refused]});
        let (name, template) = (format!("{}-new", workload.name), typed(template)?);
        Ok((0..workload.replicas).map(|index| named(&template, &name, index)).collect())
    }

    fn pod(&self, workload: &Workload) -> Value {
        let mut pod = self.0.clone();
        overlay(&mut pod, &workload.pod());
        let entry =
            |manager: &str, fields: Value| json!({"manager": manager, "fieldsType": "FieldsV1", "fieldsV1": fields});
        let written = json!({"f:metadata": field_set(&pod["metadata"]), "f:spec": field_set(&pod["spec"])});
        pod["metadata"]["managedFields"] =
            json!([entry("kube-controller-manager", written), entry("kubelet", field_set(&pod["status"]))]);
        pod
    }
}

/// A copy with the names that no other pod shares, so that the index cannot share them either.
fn named(template: &Pod, workload: &str, number: usize) -> Pod {
    let mut pod = template.clone();
    let name = format!("{workload}-6d9f7c58b4-{number:05}");
    pod.metadata.uid = Some(format!("{name:0>36}"));
    pod.metadata.name = Some(name);
    if let Some(token) = pod.spec.as_mut().and_then(|spec| spec.volumes.as_mut()?.last_mut()) {
        token.name = format!("{}-{workload}-{number}", token.name);
    }
    pod
}

/// Lists of named entries are overlaid entry by entry, and other lists are joined.
fn overlay(under: &mut Value, over: &Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| overlay(under.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(under), Value::Array(over)) if over.first().is_some_and(|one| one["name"].is_string()) => {
            under.iter_mut().zip(over).for_each(|(under, over)| overlay(under, over));
        }
        (Value::Array(under), Value::Array(over)) => under.extend(over.iter().cloned()),
        (under, over) => *under = over.clone(),
    }
}

/// The fields of a value, in the form of `managedFields`.
fn field_set(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), field_set(item)))
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (format!("f:{key}"), field_set(value))).collect(),
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => json!({}),
    }
}

/// The initialized claim that a Node was launched for.
pub(super) fn claim(node: Value) -> Value {
    let conditions = ["Launched", "Registered", "Initialized", "Ready"].map(|name| {
        json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    });
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": node["metadata"],
        "spec": pool(&CATEGORIES)["spec"]["template"]["spec"],
        "status": {
            "nodeName": node["metadata"]["name"],
            "providerID": node["spec"]["providerID"],
            "capacity": node["status"]["capacity"],
            "allocatable": node["status"]["allocatable"],
            "conditions": conditions,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_over_10_kb_and_keeps_its_workloads_requests() {
        let workload = Workload::new("web".into(), 1, (250, 512));
        let pod = Padding::new().unwrap().running(&workload, vec![7]).next().unwrap().unwrap();
        let pod = serde_json::to_value(pod).unwrap();
        assert!(pod.to_string().len() > 10_000, "{}", pod.to_string().len());
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "250m", "memory": "512Mi"}));
        assert_eq!(pod["spec"]["nodeName"], "node-7");
    }
}
