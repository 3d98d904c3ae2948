//! ResourceQuotas, as the API server would hold a new pod to them.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceQuota, ScopedResourceSelectorRequirement};
use tenon_model::{Quantity, Resources, keys};

use crate::convert::{self, FieldErrors, items};

#[derive(Debug, PartialEq)]
pub(crate) struct QuotaRecord {
    pub(crate) hard: Resources,
    /// `None` until the quota controller has counted.
    pub(crate) used: Option<Resources>,
    scopes: Vec<ScopedResourceSelectorRequirement>,
}

/// What one pod counts for.
pub(crate) struct PodUsage<'a> {
    pub(crate) requests: &'a Resources,
    pub(crate) limits: &'a Resources,
    /// The resource claims that are made for it and their devices, under the names that a quota has for them.
    pub(crate) claims: &'a Resources,
}

impl PodUsage<'_> {
    /// `name` is as a quota spells it.
    fn of(&self, name: &str) -> Quantity {
        match name.split_once('.') {
            _ if name == keys::PODS || name == "count/pods" => Quantity::from_units(1),
            Some(("requests", resource)) => self.requests.get(resource),
            Some(("limits", resource)) => self.limits.get(resource),
            // An extended resource counts only under `requests.`.
            _ if name.contains('/') => self.claims.get(name),
            _ => self.requests.get(name),
        }
    }
}

impl QuotaRecord {
    pub(crate) fn read(quota: &ResourceQuota, errors: &mut FieldErrors) -> Self {
        let spec = quota.spec.clone().unwrap_or_default();
        let exists =
            |scope_name| ScopedResourceSelectorRequirement { scope_name, operator: "Exists".into(), values: None };
        let selected = spec.scope_selector.and_then(|selector| selector.match_expressions).into_iter().flatten();
        let used = quota.status.as_ref().and_then(|status| status.used.as_ref());
        // Bounds that cannot be read allow no pod.
        let hard = errors.salvage("spec.hard", convert::resources(spec.hard.as_ref()).map(Some));
        Self {
            hard: hard.unwrap_or_else(|| [(keys::PODS, Quantity::ZERO)].into_iter().collect()),
            used: used.and_then(|used| convert::resources(Some(used)).ok()),
            scopes: spec.scopes.into_iter().flatten().map(exists).chain(selected).collect(),
        }
    }

    /// Adds so many pods to `used`.
    pub(crate) fn charge(&self, used: &mut Resources, pod: &PodUsage<'_>, count: u32) {
        self.hard.iter().for_each(|(name, _)| used.set(name.clone(), used.get(name) + pod.of(name) * count));
    }

    /// How many more such pods the API server would create. It refuses one that leaves out a bounded amount of CPU or
    /// memory.
    pub(crate) fn room_for(&self, used: &Resources, spec: &PodSpec, pod: &PodUsage<'_>) -> u64 {
        if self.hard.iter().any(|(name, _)| leaves_out(spec, name)) {
            return 0;
        }
        let each = self.hard.iter().filter_map(|(name, most)| (most - used.get(name)).times_holding(pod.of(name)));
        each.min().unwrap_or(u64::MAX)
    }

    /// Whether its scopes take the pod in.
    pub(crate) fn counts(&self, spec: &PodSpec, pod: &PodUsage<'_>) -> bool {
        let asks = |amounts: &Resources| [keys::CPU, keys::MEMORY].iter().any(|it| amounts.get(it) > Quantity::ZERO);
        let (is_best_effort, class) =
            (!asks(pod.requests) && !asks(pod.limits), convert::stated(&spec.priority_class_name));
        self.scopes.iter().all(|scope| {
            let is_listed = class.is_some_and(|class| items(&scope.values).iter().any(|value| value == class));
            match (&*scope.scope_name, &*scope.operator) {
                ("Terminating", _) => spec.active_deadline_seconds.is_some(),
                ("NotTerminating", _) => spec.active_deadline_seconds.is_none(),
                ("BestEffort", _) => is_best_effort,
                ("NotBestEffort", _) => !is_best_effort,
                ("CrossNamespacePodAffinity", _) => looks_beyond(spec),
                ("PriorityClass", "In") => is_listed,
                ("PriorityClass", "NotIn") => !is_listed,
                ("PriorityClass", "DoesNotExist") => class.is_none(),
                ("PriorityClass", _) => class.is_some(),
                // A scope that Tenon does not know may take it in.
                _ => true,
            }
        })
    }
}

/// A limit stands in for a request, and the pod's own amounts for those of its containers.
fn leaves_out(spec: &PodSpec, name: &str) -> bool {
    let (kind, resource) = name.split_once('.').unwrap_or(("requests", name));
    let states = |container: &Container| {
        let lists = container
            .resources
            .iter()
            .flat_map(|it| [it.limits.as_ref(), it.requests.as_ref().filter(|_| kind == "requests")]);
        lists.flatten().any(|list| list.contains_key(resource))
    };
    [keys::CPU, keys::MEMORY].contains(&resource)
        && spec.resources.iter().flat_map(|it| [&it.requests, &it.limits]).flatten().all(|list| list.is_empty())
        && !spec.containers.iter().chain(items(&spec.init_containers)).all(states)
}

/// Whether any term of its pod affinity or anti-affinity names or selects namespaces.
fn looks_beyond(spec: &PodSpec) -> bool {
    let Some(affinity) = &spec.affinity else { return false };
    let near = affinity.pod_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let apart = affinity.pod_anti_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let mut terms = near.chain(apart).flat_map(|(required, preferred)| {
        items(required).iter().chain(items(preferred).iter().map(|it| &it.pod_affinity_term))
    });
    terms.any(|term| term.namespace_selector.is_some() || !items(&term.namespaces).is_empty())
}
