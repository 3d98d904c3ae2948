//! Leaves each pod one workload to stand for it, so that a dump of a cluster counts nothing twice.

use std::collections::{HashMap, HashSet};

use crate::kinds::{Kind, OperatorKind};
use crate::object::{Identity, Object};
use crate::tree::Value;

/// The kinds that start runs of their own accord. A run that is under way stands for the next one.
const SCHEDULES: [Kind; 3] =
    [Kind::CronJob, Kind::Operator(OperatorKind::ScaledJob), Kind::Operator(OperatorKind::ScheduledSparkApplication)];

/// The workloads and autoscalers of the input. Of several with one name, the last counts.
pub(super) struct Workloads<'t> {
    objects: Vec<Object<'t>>,
    first: HashMap<Identity, usize>,
    last: HashMap<Identity, usize>,
}

impl<'t> Workloads<'t> {
    pub(super) fn new(objects: Vec<Object<'t>>) -> Self {
        let places = || objects.iter().enumerate().map(|(place, object)| (object.identity.clone(), place));
        Self { first: places().rev().collect(), last: places().collect(), objects }
    }

    /// The first version of one that is given more than once.
    pub(super) fn earlier(&self, object: &Object<'_>) -> Option<&Object<'t>> {
        let first = self.first.get(&object.identity);
        self.objects.get(*first.filter(|_| first != self.last.get(&object.identity))?)
    }

    pub(super) fn get(&self, identity: &Identity) -> Option<&Object<'t>> {
        self.objects.get(*self.last.get(identity)?)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Object<'t>> {
        let all = self.objects.iter().enumerate();
        all.filter(|(index, object)| self.last.get(&object.identity) == Some(index)).map(|(_, object)| object)
    }

    /// Whether another object of the input made this one and speaks for it, as a Deployment does for a ReplicaSet.
    pub(super) fn has_owner(&self, object: &Object<'_>) -> bool {
        owners(object)
            .any(|owner| !SCHEDULES.contains(&owner.kind) && owner != object.identity && self.last.contains_key(&owner))
    }

    /// The workloads that stand for pods. StatefulSets come first, since their pods' names are fixed.
    pub(super) fn in_force(&self) -> Vec<&Object<'t>> {
        let running = self.iter().filter(|object| !is_finished(&object.value));
        let started: HashSet<_> = running.flat_map(owners).filter(|owner| SCHEDULES.contains(&owner.kind)).collect();
        let counts = |object: &&Object<'t>| {
            object.identity.kind.makes_pods() && !started.contains(&object.identity) && !self.has_owner(object)
        };
        let mut kept: Vec<_> = self.iter().filter(counts).collect();
        kept.sort_by_key(|object| object.identity.kind != Kind::StatefulSet);
        kept
    }
}

fn owners<'a>(object: &'a Object<'_>) -> impl Iterator<Item = Identity> + 'a {
    let references = object.value.get("metadata").and_then(|metadata| metadata.get("ownerReferences"));
    references.map(Value::items).unwrap_or_default().iter().filter_map(|owner| {
        let (kind, name) = (Kind::named(owner.get("kind")?.text()?)?, owner.get("name")?.text()?);
        Some(Identity { kind, namespace: object.identity.namespace.clone(), name: name.into() })
    })
}

/// Whether a Job or a SparkApplication has ended.
pub(super) fn is_finished(run: &Value<'_>) -> bool {
    let Some(status) = run.get("status") else { return false };
    let has_ended = |condition: &Value<'_>| {
        let text = |field| condition.get(field).and_then(Value::text);
        matches!((text("type"), text("status")), (Some("Complete" | "Failed"), Some("True")))
    };
    let state = status.get("applicationState").and_then(|state| state.get("state")?.text());
    matches!(state, Some("COMPLETED" | "FAILED"))
        || status.get("conditions").map(Value::items).unwrap_or_default().iter().any(has_ended)
}
