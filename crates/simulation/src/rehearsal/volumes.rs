//! Storage in a rehearsal: each claim gets its volume at once, where its first pod goes.

use serde_json::{Value, json};

use crate::engine::kubernetes::CSI_DRIVER;
use crate::engine::object::{Object, entries, text};
use crate::engine::store::{Kind, Store};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// Makes an object of the input behave so.
pub(super) fn prepare(kind: Kind, object: &mut Value) {
    match kind {
        Kind::StorageClass => object["volumeBindingMode"] = "WaitForFirstConsumer".into(),
        Kind::CsiDriver => object["spec"]["storageCapacity"] = false.into(),
        Kind::Pvc => {
            let is_bound = !text(&object["spec"]["volumeName"]).is_empty();
            let annotations = json!({
                "pv.kubernetes.io/bind-completed": is_bound.then_some("yes"), "volume.kubernetes.io/selected-node": null,
            });
            json_patch::merge(&mut object["metadata"]["annotations"], &annotations);
        }
        _ => {}
    }
}

/// A class for EBS stands in for the one that a claim asks for, if that is missing.
pub(super) fn supply_class(store: &mut Store, claim: &Value) {
    let is_default = |class: &Value| {
        entries(&class["metadata"]["annotations"]).any(|(key, it)| key.ends_with("/is-default-class") && it == "true")
    };
    let named = claim["spec"]["storageClassName"].as_str();
    if named == Some("")
        || (named.is_none() && store.all(Kind::StorageClass).any(is_default))
        || !claim["spec"]["volumeName"].is_null()
    {
        return;
    }
    let mut class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": named.unwrap_or("assumed"), "annotations": {IS_DEFAULT: named.is_none().to_string()}},
        "provisioner": CSI_DRIVER,
    });
    prepare(Kind::StorageClass, &mut class);
    if store.get(Kind::StorageClass, class.name()).is_none() {
        store.create(Kind::StorageClass, class);
    }
}
