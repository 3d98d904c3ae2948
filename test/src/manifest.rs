//! Plain objects, to which a test adds in YAML only what it is about.

use std::fmt;

use serde_json::{Value, json};

/// An object for [`Cluster::apply`](crate::Cluster::apply).
#[derive(Clone, Debug)]
pub struct Manifest(Value);

/// A NodePool that allows every offering and never consolidates.
pub fn pool(name: &str) -> Manifest {
    let class = json!({"group": "fake.tenon.sh", "kind": "FakeNodeClass", "name": "default"});
    let template = json!({"spec": {"nodeClassRef": class, "requirements": []}});
    let spec = json!({"template": template, "disruption": {"consolidateAfter": "Never"}});
    Manifest(json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}))
}

/// A Deployment whose pods have the label `app=NAME` and ask for half a core and 256 MiB.
pub fn deployment(name: &str, replicas: usize) -> Manifest {
    workload("Deployment", name).spec(&format!("replicas: {replicas}"))
}

/// A StatefulSet with pods like those of [`deployment`], which all start at once.
pub fn stateful_set(name: &str, replicas: usize) -> Manifest {
    workload("StatefulSet", name).spec(&format!("{{replicas: {replicas}, podManagementPolicy: Parallel}}"))
}

/// A DaemonSet with pods like those of [`deployment`].
pub fn daemon_set(name: &str) -> Manifest {
    workload("DaemonSet", name)
}

fn workload(kind: &str, name: &str) -> Manifest {
    let requests = json!({"cpu": "500m", "memory": "256Mi"});
    let container = json!({"name": "main", "image": "example.invalid/app", "resources": {"requests": requests}});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    Manifest(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))
}

/// Each method merges YAML into one part of the object: maps key by key, and anything else by replacing it.
impl Manifest {
    /// Merges into `spec`.
    pub fn spec(self, yaml: &str) -> Self {
        self.at("/spec", yaml)
    }

    /// Merges into the template's `spec`: that of a workload's pods, or of a pool's claims.
    pub fn template(self, yaml: &str) -> Self {
        self.at("/spec/template/spec", yaml)
    }

    /// Merges into the template's `metadata`.
    pub fn template_metadata(self, yaml: &str) -> Self {
        self.at("/spec/template", "metadata: {}").at("/spec/template/metadata", yaml)
    }

    /// Merges into a workload's container.
    pub fn container(self, yaml: &str) -> Self {
        self.at("/spec/template/spec/containers/0", yaml)
    }

    /// Merges into the requests of a workload's container.
    pub fn requests(self, yaml: &str) -> Self {
        self.at("/spec/template/spec/containers/0/resources/requests", yaml)
    }

    /// Gives each of a workload's pods a node without any of the others.
    pub fn one_per_node(self) -> Self {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": self.0["spec"]["selector"]});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        self.template(&json!({"affinity": affinity}).to_string())
    }

    /// Merges into what a JSON pointer names.
    pub fn at(mut self, pointer: &str, yaml: &str) -> Self {
        let addition = serde_saphyr::from_str(yaml).unwrap_or_else(|error| panic!("bad YAML {yaml:?}: {error}"));
        merge(self.0.pointer_mut(pointer).unwrap_or_else(|| panic!("the object has no {pointer}")), addition);
        self
    }
}

impl From<Value> for Manifest {
    fn from(object: Value) -> Self {
        Self(object)
    }
}

fn merge(base: &mut Value, addition: Value) {
    match (base, addition) {
        (Value::Object(base), Value::Object(addition)) => {
            addition.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, addition) => *base = addition,
    }
}

/// One YAML document, so that several can be joined.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "---\n{}", self.0)
    }
}
