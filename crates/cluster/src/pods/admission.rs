//! What the API server adds to a pod from its RuntimeClass, its PriorityClass and its namespace's LimitRanges. Pods
//! from a watch have it already.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::node::v1::{Overhead, RuntimeClass, Scheduling};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use tenon_model::{PodShape, Requirements, Resources, Toleration};

use super::limit_range::{self, LimitRangeRecord, RefusedPod};
use crate::convert::{self, FieldErrors, items, stated};
use crate::table::Table;

/// The priority classes that every cluster has.
const CRITICAL: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

#[derive(Debug, Default)]
pub(crate) struct Admission {
    pub(crate) runtimes: Table<Runtime>,
    pub(crate) priorities: Table<Priority>,
    pub(crate) limit_ranges: Table<LimitRangeRecord>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Runtime {
    overhead: Resources,
    node_selector: Requirements,
    tolerations: Vec<Toleration>,
    /// The same as it was written.
    written: (Option<Overhead>, Scheduling),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Priority {
    value: i32,
    is_default: bool,
}

impl Admission {
    pub(crate) fn read_runtime(class: &RuntimeClass, errors: &mut FieldErrors) -> Runtime {
        let overhead = convert::resources(class.overhead.as_ref().and_then(|overhead| overhead.pod_fixed.as_ref()));
        let scheduling = class.scheduling.as_ref();
        let tolerations = convert::tolerations(scheduling.map_or(&[], |scheduling| items(&scheduling.tolerations)));
        Runtime {
            overhead: errors.salvage("overhead.podFixed", overhead),
            node_selector: convert::node_selector(scheduling.and_then(|scheduling| scheduling.node_selector.as_ref())),
            tolerations: errors.salvage("scheduling.tolerations", tolerations),
            written: (class.overhead.clone(), class.scheduling.clone().unwrap_or_default()),
        }
    }

    pub(crate) fn read_priority(class: &PriorityClass) -> Priority {
        Priority { value: class.value.unwrap_or(0), is_default: class.global_default == Some(true) }
    }

    /// The spec has its defaults even if it is refused.
    pub(crate) fn apply_limit_ranges(&self, namespace: &str, spec: &mut PodSpec) -> Result<(), RefusedPod> {
        limit_range::admit(&self.limit_ranges.within(namespace).collect::<Vec<_>>(), spec)
    }

    /// A class that is not known adds nothing: files often leave out what their cluster has.
    pub(super) fn admit(&self, spec: &PodSpec, shape: &mut PodShape) {
        if let Some(runtime) = stated(&spec.runtime_class_name).and_then(|name| self.runtimes.named(name)) {
            if spec.overhead.is_none() {
                shape.requests.add(&runtime.overhead);
            }
            shape.node_selector = shape.node_selector.intersect(&runtime.node_selector);
            tolerate(shape, runtime.tolerations.iter().cloned());
        }
        shape.priority = spec.priority.or_else(|| self.priority(spec)).unwrap_or(0);
    }

    /// The same, on the spec itself.
    pub(crate) fn apply_classes(&self, spec: &mut PodSpec) {
        spec.priority = spec.priority.or_else(|| self.priority(spec));
        let Some(runtime) = stated(&spec.runtime_class_name).and_then(|name| self.runtimes.named(name)) else { return };
        let (overhead, Scheduling { node_selector, tolerations }) = runtime.written.clone();
        spec.overhead = spec.overhead.take().or(overhead.and_then(|overhead| overhead.pod_fixed));
        spec.node_selector.get_or_insert_default().extend(node_selector.into_iter().flatten());
        spec.tolerations.get_or_insert_default().extend(tolerations.into_iter().flatten());
    }

    /// The class that a pod gets if it names none.
    pub(crate) fn default_priority_class(&self) -> Option<String> {
        let defaults = self.priorities.iter().filter(|(_, class)| class.is_default);
        defaults.min_by_key(|(_, class)| class.value).map(|(name, _)| name.to_string())
    }

    /// The class that the spec names, if it does not exist. Files that have no class at all say nothing about that.
    pub(crate) fn missing_priority_class<'s>(&self, spec: &'s PodSpec) -> Option<&'s str> {
        let is_missing = self.priorities.iter().next().is_some() && self.priority(spec).is_none();
        stated(&spec.priority_class_name).filter(|_| is_missing)
    }

    fn priority(&self, spec: &PodSpec) -> Option<i32> {
        match stated(&spec.priority_class_name) {
            Some(name) => critical_priority(spec).or_else(|| Some(self.priorities.named(name)?.value)),
            None => self.priorities.iter().filter(|(_, class)| class.is_default).map(|(_, class)| class.value).min(),
        }
    }
}

pub(super) fn critical_priority(spec: &PodSpec) -> Option<i32> {
    let name = stated(&spec.priority_class_name)?;
    CRITICAL.into_iter().find(|(known, _)| *known == name).map(|(_, value)| value)
}

pub(super) fn tolerate(shape: &mut PodShape, more: impl IntoIterator<Item = Toleration>) {
    for toleration in more {
        if !shape.tolerations.contains(&toleration) {
            shape.tolerations.push(toleration);
        }
    }
}
