//! Between pods and their templates.

use serde_json::{Value, json};
use tenon_cluster::HOLD_TAINT;
use tenon_model::{Quantity, keys};

use crate::engine::object::{Object, entries, items, text};
use crate::engine::store::REVISION;

const DEFAULT_GRACE_SECONDS: u64 = 30;
const CONTAINERS: [&str; 2] = ["containers", "initContainers"];
/// What a controller or a binding adds to the labels of a template.
const ADDED_LABELS: [&str; 6] = [
    "apps.kubernetes.io/pod-index",
    "statefulset.kubernetes.io/pod-name",
    "batch.kubernetes.io/job-completion-index",
    REVISION,
    keys::ZONE,
    keys::REGION,
];

/// Makes a pod or a template one that the engine can run. It makes no claim for an ephemeral volume, and holds of an
/// earlier controller mean nothing.
pub(super) fn prepare(pod: &mut Value, namespace: &str) {
    pod["metadata"]["namespace"] = namespace.into();
    if pod["metadata"]["labels"].is_null() {
        pod["metadata"]["labels"] = json!({});
    }
    let spec = &mut pod["spec"];
    if !spec["terminationGracePeriodSeconds"].is_u64() {
        spec["terminationGracePeriodSeconds"] = DEFAULT_GRACE_SECONDS.into();
    }
    let mut retain = |list: &str, keeps: fn(&Value) -> bool| {
        spec.get_mut(list).and_then(Value::as_array_mut).into_iter().for_each(|items| items.retain(keeps));
    };
    retain("volumes", |volume| !volume["persistentVolumeClaim"].is_null());
    retain("tolerations", |toleration| toleration["key"] != HOLD_TAINT || toleration["operator"] == "Exists");
}

/// The template that a pod was made from, with all that admission added.
pub(super) fn of(pod: &Value) -> Value {
    let metadata = &pod["metadata"];
    let metadata =
        json!({"namespace": pod.namespace(), "labels": metadata["labels"], "annotations": metadata["annotations"]});
    let mut template = json!({"metadata": metadata, "spec": pod["spec"]});
    json_patch::merge(&mut template["spec"], &json!({"nodeName": null}));
    ADDED_LABELS
        .into_iter()
        .for_each(|key| json_patch::merge(&mut template["metadata"]["labels"], &json!({key: null})));
    template
}

/// Whether pods like `running` could have been made from `written`, as far as a snapshot can tell. `declared` is their
/// controller's template, which neither a webhook nor a resize has changed.
pub(super) fn could_have_made(written: &Value, running: &Value, declared: Option<&Value>) -> bool {
    let has_containers = |other: &Value| {
        CONTAINERS.iter().all(|list| {
            let has = |own| items(&other["spec"][list]).iter().any(|it| is_same_container(own, it));
            items(&written["spec"][list]).iter().all(has)
        })
    };
    let has_lost_one =
        |it: &Value| items(&it["spec"]["containers"]).len() > items(&written["spec"]["containers"]).len();
    let (own, other) = (&written["spec"], &running["spec"]);
    let is_added = |toleration: &Value| text(&toleration["key"]).contains('/') && toleration["operator"] == "Exists";
    let has = |spec: &Value, it: &Value| items(&spec["tolerations"]).iter().any(|own| is_same_toleration(own, it));
    (has_containers(running) || declared.is_some_and(has_containers))
        && !declared.is_some_and(has_lost_one)
        && entries(&written["metadata"]["labels"]).all(|(key, value)| running["metadata"]["labels"][key] == *value)
        && ["nodeSelector", "affinity", "topologySpreadConstraints"]
            .iter()
            .all(|it| as_written(&own[it]) == as_written(&other[it]))
        && items(&own["tolerations"]).iter().all(|it| has(other, it))
        && items(&other["tolerations"]).iter().all(|it| has(own, it) || is_added(it))
}

/// Adds to a new template the containers that a webhook has been adding to the pods of the old one.
pub(super) fn add_injected(template: &mut Value, running: &Value, declared: &Value) {
    for list in CONTAINERS {
        let names = |pod: &Value, it: &Value| items(&pod["spec"][list]).iter().any(|own| own["name"] == it["name"]);
        let injected = items(&running["spec"][list]).iter().filter(|it| !names(declared, it) && !names(template, it));
        template["spec"][list] = items(&template["spec"][list]).iter().chain(injected).cloned().collect();
    }
}

fn is_same_container(a: &Value, b: &Value) -> bool {
    // A limit stands in for a request that is missing.
    let request = |container: &Value, name: &str| {
        ["requests", "limits"]
            .iter()
            .find_map(|list| text(&container["resources"][list][name]).parse::<Quantity>().ok())
    };
    let lists = [a, b].into_iter().flat_map(|it| ["requests", "limits"].map(|list| &it["resources"][list]));
    a["name"] == b["name"]
        && (a["image"] == b["image"] || a["image"].is_null() || b["image"].is_null())
        && lists.flat_map(entries).all(|(name, _)| request(a, name) == request(b, name))
}

fn is_same_toleration(a: &Value, b: &Value) -> bool {
    ["key", "value", "effect"].iter().all(|field| text(&a[field]) == text(&b[field]))
}

/// Without what is empty, and without the selectors that the API server rewrites from `matchLabelKeys`.
fn as_written(value: &Value) -> Value {
    let is_rewritten = !value["matchLabelKeys"].is_null() || !value["mismatchLabelKeys"].is_null();
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().map(as_written).collect(),
        Value::Array(_) => Value::Null,
        Value::Object(_) => {
            let kept = entries(value).filter(|(key, _)| !is_rewritten || *key != "labelSelector");
            let kept: Vec<_> = kept.map(|(key, it)| (key, as_written(it))).filter(|(_, it)| !it.is_null()).collect();
            if kept.is_empty() { Value::Null } else { kept.into_iter().collect() }
        }
        other => other.clone(),
    }
}
