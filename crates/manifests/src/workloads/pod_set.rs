//! Pods that one template makes, and how to tell those that exist already.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, PodSpec, PodTemplateSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use tenon_cluster::{Cluster, OwnerKind, PodInfo};
use tenon_model::{Labels, Requirements, Selector, keys};

use crate::error::{Error, Problem, Warnings};
use crate::kinds::Kind;
use crate::object::Object;
use crate::objects::WorkloadManifest;
use crate::tree::{Field, Strictness};

/// For [`PodSet::most`].
pub(super) const UNBOUNDED: u64 = u64::MAX;

pub(super) struct PodSet {
    /// The pods are named `STEM-0`, `STEM-1` and so on.
    pub(super) stem: String,
    pub(super) first_ordinal: u64,
    pub(super) owner: Owner,
    pub(super) wanted: u64,
    /// The most pods that an autoscaler may ask for, or 0 without one.
    pub(super) most: u64,
    pub(super) selector: Selector,
    pub(super) template: PodTemplateSpec,
    pub(super) claim_templates: Vec<PersistentVolumeClaim>,
    /// For messages: the field that gives `wanted`, and the one that holds the pod's spec.
    pub(super) count_field: String,
    pub(super) spec_field: String,
}

/// What controls the pods of a set. Labels do not tell: a chart gives its tests and Jobs those of its Deployment.
#[derive(Clone)]
pub(super) enum Owner {
    /// The ReplicaSets of the workload with this name, which puts their suffix in the label.
    Revisions { name: String, hash_label: &'static str },
    /// The object of this kind and name.
    Named { kind: &'static str, name: String },
    /// Objects of this kind whose names are this one and a random suffix.
    Generated { kind: &'static str, name: String },
    /// An operator whose labels leave no doubt.
    Operator,
}

impl Owner {
    pub(super) fn named(kind: &'static str, name: &str) -> Self {
        Self::Named { kind, name: name.into() }
    }

    pub(super) fn kind(&self) -> OwnerKind {
        match self {
            Self::Revisions { .. } => OwnerKind::ReplicaSet,
            Self::Named { kind, .. } | Self::Generated { kind, .. } => match *kind {
                "DaemonSet" => OwnerKind::DaemonSet,
                "Job" => OwnerKind::Job,
                "ReplicaSet" => OwnerKind::ReplicaSet,
                "StatefulSet" => OwnerKind::StatefulSet,
                _ => OwnerKind::Other,
            },
            Self::Operator => OwnerKind::Other,
        }
    }

    fn owns(&self, pod: &PodInfo) -> bool {
        let Some(owner) = &pod.workload else {
            // A ReplicaSet adopts such a pod. That of a Deployment selects by its hash too, and so does not.
            return pod.owner == OwnerKind::None
                && matches!(self, Self::Named { kind: "ReplicaSet" | "ReplicationController", .. } | Self::Operator);
        };
        match self {
            Self::Revisions { name, hash_label } => {
                // Without a hash, as in a file that somebody wrote, any ReplicaSet will do.
                let is_anothers = |label: &&str| {
                    let stem = pod.profile.labels.get(label).and_then(|hash| owner.name.strip_suffix(&**hash));
                    stem.and_then(|stem| stem.strip_suffix('-')).is_some_and(|stem| (stem, label) != (name, hash_label))
                };
                &*owner.kind == "ReplicaSet"
                    && ![keys::POD_TEMPLATE_HASH, keys::ROLLOUT_TEMPLATE_HASH].iter().any(is_anothers)
            }
            Self::Named { kind, name } => (&*owner.kind, &*owner.name) == (kind, name),
            Self::Generated { kind, name } => {
                let stem = owner.name.rsplit_once('-').map_or("", |(stem, _)| stem);
                // Older releases of KubeRay put the kind in the name too.
                &*owner.kind == *kind && stem.strip_suffix("-raycluster").unwrap_or(stem) == name
            }
            Self::Operator => true,
        }
    }
}

impl PodSet {
    /// One pod, that no selector picks yet. `written` is where the template is.
    pub(super) fn new(
        stem: &str,
        owner: Owner,
        template: PodTemplateSpec,
        written: &Field<'_>,
    ) -> Result<Self, Problem> {
        if template.spec.as_ref().is_none_or(|spec| spec.containers.is_empty()) {
            let cause = "is missing; if this is a patch, give kustomize's output instead";
            return Err(written.at("spec.containers").problem(cause));
        }
        Ok(Self { spec_field: format!("{}.spec", written.path), ..Self::assembled(stem, owner, template, written) })
    }

    /// The same for a template that an operator puts together from the fields of `written`.
    pub(super) fn assembled(stem: &str, owner: Owner, template: PodTemplateSpec, written: &Field<'_>) -> Self {
        Self {
            stem: stem.into(),
            first_ordinal: 0,
            owner,
            wanted: 1,
            most: 0,
            selector: Selector::Nothing,
            template,
            claim_templates: Vec::new(),
            count_field: written.path.clone(),
            spec_field: written.path.clone(),
        }
    }

    pub(super) fn times(self, wanted: u64, written: &Field<'_>) -> Self {
        Self { wanted, count_field: written.path.clone(), ..self }
    }

    pub(super) fn stop(&mut self) {
        (self.wanted, self.most) = (0, 0);
    }

    /// Takes the workload's own selector. An empty one would pick every pod of the namespace, so it counts as none.
    pub(super) fn selected(self, selector: Option<LabelSelector>, written: &Field<'_>) -> Result<Self, Problem> {
        let Some(selector) = selector.filter(|selector| *selector != LabelSelector::default()) else { return Ok(self) };
        let selector = tenon_cluster::selector(Some(&selector)).map_err(|error| written.problem(&error.cause))?;
        let labels = self.template.metadata.iter().flat_map(|metadata| metadata.labels.iter().flatten());
        if !selector.matches(&labels.map(|(key, value)| (key.as_str(), value.as_str())).collect()) {
            return Err(written.problem("does not match the labels of the template"));
        }
        Ok(Self { selector, ..self })
    }

    /// Gives the pods these labels, and selects by them.
    pub(super) fn labelled(mut self, labels: &[(&str, &str)]) -> Self {
        self.labels().extend(labels.iter().map(|(key, value)| ((*key).into(), (*value).into())));
        let labels: Labels = labels.iter().copied().collect();
        Self { selector: Selector::Matching(Requirements::from_labels(&labels)), ..self }
    }

    pub(super) fn labels(&mut self) -> &mut BTreeMap<String, String> {
        self.template.metadata.get_or_insert_default().labels.get_or_insert_default()
    }

    pub(super) fn spec(&mut self) -> &mut PodSpec {
        self.template.spec.get_or_insert_default()
    }

    /// How many of its pods are in the input themselves, and the kinds and names of their owners.
    pub(super) fn present(&self, namespace: &str, cluster: &Cluster) -> (u64, BTreeSet<[String; 2]>) {
        let owners = RefCell::new(BTreeSet::new());
        let note = |pod: &PodInfo| {
            let owner = pod.workload.as_ref().map(|it| [it.kind.to_string(), it.name.to_string()]);
            owners.borrow_mut().insert(owner.unwrap_or_default());
        };
        let count = |is_own: &dyn Fn(&PodInfo) -> bool| {
            cluster.count_pods(namespace, &self.selector, |pod| is_own(pod).then(|| note(pod)).is_some())
        };
        // A StatefulSet adopts a pod without an owner only if it has the name of a replica.
        let is_replica = |name: &str| {
            let ordinal = name.strip_prefix(&self.stem).and_then(|rest| rest.strip_prefix('-')?.parse::<u64>().ok());
            ordinal.is_some() && self.owner.kind() == OwnerKind::StatefulSet
        };
        let pods =
            count(&|pod| self.owner.owns(pod)) + count(&|pod| pod.owner == OwnerKind::None && is_replica(&pod.name));
        (pods as u64, owners.into_inner())
    }

    /// The set, for a simulation. `object` is its workload.
    pub(super) fn manifest(&self, object: &Object<'_>, warnings: &mut Warnings) -> Result<WorkloadManifest, Error> {
        let common =
            object.read(Strictness::Open, warnings, |root| WorkloadManifest::read(object, root, &self.template))?;
        let states_replicas = object.value.get("spec").is_some_and(|spec| spec.get("replicas").is_some());
        Ok(WorkloadManifest {
            kind: match &self.owner {
                Owner::Revisions { .. } => "Deployment",
                Owner::Named { kind, .. } | Owner::Generated { kind, .. } if object.identity.kind != Kind::CronJob => {
                    kind
                }
                _ => common.kind,
            },
            name: self.stem.clone(),
            replicas: self.wanted,
            has_fixed_replicas: states_replicas && self.most == 0,
            first_ordinal: self.first_ordinal,
            claim_templates: self.claim_templates.iter().filter_map(|claim| serde_json::to_value(claim).ok()).collect(),
            selector: Some(self.selector.clone()),
            ..common
        })
    }
}

pub(super) fn container(name: &str, resources: Option<ResourceRequirements>) -> Container {
    Container { name: name.into(), resources, ..Container::default() }
}

/// Each list is an amount of CPU and one of memory.
pub(super) fn resources(requests: [&str; 2], limits: [&str; 2]) -> ResourceRequirements {
    let list = |[cpu, memory]: [&str; 2]| {
        Some([(keys::CPU.into(), Quantity(cpu.into())), (keys::MEMORY.into(), Quantity(memory.into()))].into())
    };
    ResourceRequirements { requests: list(requests), limits: list(limits), claims: None }
}
