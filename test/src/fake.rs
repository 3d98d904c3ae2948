//! The fake cloud, seen and steered from outside the controller.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{Cluster, Tenon};

/// An instance of the fake cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FakeInstance {
    /// The name of its ConfigMap and of its Node.
    pub name: String,
    /// The claim that it was launched for.
    pub claim: String,
}

impl Cluster {
    /// The fake cloud's instances, in name order.
    pub fn instances(&self) -> Vec<FakeInstance> {
        let read = |stored: ConfigMap| {
            let record: Value = serde_json::from_str(&stored.data.as_ref().unwrap()["v1.json"]).unwrap();
            FakeInstance { name: stored.name_any(), claim: record["claim"].as_str().unwrap().to_owned() }
        };
        self.select("fake.tenon.sh/instance").into_iter().map(read).collect()
    }

    /// Ends an instance behind the controller's back.
    pub fn kill_instance(&self, name: &str) {
        self.delete(&format!("configmap/{name} --namespace kube-system"));
    }

    /// Sets the faults of `docs/fake-provider.md` for controllers that start later.
    pub fn set_faults(&self, faults: &str) {
        let metadata = json!({"name": "tenon-fake-faults", "namespace": "kube-system"});
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"faults": faults}}));
    }

    /// Sets other faults, and waits until this running controller has them.
    pub fn change_faults(&self, tenon: &Tenon, faults: &str) {
        let changes = || tenon.log().matches("the fake cloud's faults are set").count();
        let before = changes();
        self.set_faults(faults);
        self.wait_until("the fake cloud has the new faults", || changes() > before);
    }
}
