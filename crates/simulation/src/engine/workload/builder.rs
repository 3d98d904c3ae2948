//! The workloads of seeds and stories, each in a namespace of its own.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tenon_cluster::SURGE;
use tenon_model::keys;

use super::definition::{Owner, Workload};

impl Workload {
    /// A ReplicaSet of pods that request 256 MiB, and stop at once. Its name is also its namespace and its label `app`.
    pub fn new(name: &str, replicas: usize, millicores: i64) -> Self {
        let requests = json!({"cpu": format!("{millicores}m"), "memory": "256Mi"});
        let template = json!({
            "metadata": {"namespace": name, "labels": {"app": name}},
            "spec": {
                "containers": [{"name": "main", "resources": {"requests": requests}}],
                "terminationGracePeriodSeconds": 0,
            },
        });
        Self { replicas, ..Self::of(Owner::ReplicaSet, name, template) }
    }

    /// A DaemonSet that requests a tenth of a core, and tolerates every taint.
    pub fn daemon_set(name: &str) -> Self {
        Self::new(name, 0, 100).mebibytes(0).owned_by(Owner::DaemonSet).tolerating("")
    }

    /// With another kind of controller.
    pub fn owned_by(self, owner: Owner) -> Self {
        Self { owner, replacement_delay: owner.replacement_delay(), ..self }
    }

    /// With a merge patch on its pods' spec.
    pub fn spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.template["spec"], &patch);
        self
    }

    /// With another request for memory.
    pub fn mebibytes(mut self, amount: i64) -> Self {
        self.template["spec"]["containers"][0]["resources"]["requests"]["memory"] = format!("{amount}Mi").into();
        self
    }

    /// With pods that take this many seconds to stop.
    pub fn grace(self, seconds: u64) -> Self {
        self.spec(json!({"terminationGracePeriodSeconds": seconds}))
    }

    /// With a node selector.
    pub fn selecting(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeSelector": {key: value}}))
    }

    /// With a toleration of one key, or of all if it is empty.
    pub fn tolerating(self, key: &str) -> Self {
        let toleration =
            if key.is_empty() { json!({"operator": "Exists"}) } else { json!({"key": key, "operator": "Exists"}) };
        self.spec(json!({"tolerations": [toleration]}))
    }

    /// With anti-affinity to its own pods.
    pub fn one_per_node(self) -> Self {
        let term = json!({"topologyKey": keys::HOSTNAME, "labelSelector": self.selector()});
        self.spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
    }

    /// With a hard spread over zones, of skew 1.
    pub fn spread_over_zones(self) -> Self {
        let rule = json!({
            "maxSkew": 1, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector(),
        });
        self.spec(json!({"topologySpreadConstraints": [rule]}))
    }

    /// With the PersistentVolumeClaim of this name.
    pub fn mounting(self, claim: &str) -> Self {
        self.spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
    }

    /// With `karpenter.sh/do-not-disrupt` on its pods: `true`, or a duration.
    pub fn do_not_disrupt(mut self, value: &str) -> Self {
        self.template["metadata"]["annotations"][DO_NOT_DISRUPT] = value.into();
        self
    }

    /// A Deployment that consents to a surge.
    pub fn surging(mut self) -> Self {
        self.template["metadata"]["annotations"][SURGE] = "true".into();
        self.owned_by(Owner::Deployment)
    }

    /// With pods that take this many seconds to become Ready.
    pub fn starting_in(mut self, seconds: u64) -> Self {
        self.times.start = Duration::from_secs(seconds);
        self
    }

    /// With a PodDisruptionBudget that needs so many.
    pub fn min_available(self, pods: usize) -> Self {
        Self { pdb: Some(json!({"minAvailable": pods})), ..self }
    }

    /// With a PodDisruptionBudget that can spare so many.
    pub fn max_unavailable(self, pods: usize) -> Self {
        Self { pdb: Some(json!({"maxUnavailable": pods})), ..self }
    }
}
