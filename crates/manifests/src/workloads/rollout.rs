//! The pods of an Argo Rollout, at rest. The extra pods of a canary or a preview last only for an update.

use std::collections::HashSet;

use tenon_model::keys;

use super::built_in;
use super::in_force::Workloads;
use super::pod_set::{Owner, PodSet};
use crate::error::{Error, Problem, Warnings, shortened};
use crate::kinds::{Kind, OperatorKind};
use crate::object::{Identity, Object};
use crate::tree::{Field, Strictness};

/// A Rollout's `workloadRef`.
pub(super) struct Reference {
    /// `None` unless it is a Deployment or a ReplicaSet.
    pub(super) identity: Option<Identity>,
    /// The kind and name, for messages.
    pub(super) title: String,
    scales_down: bool,
}

/// `None` unless the object is a Rollout that takes its template from another.
pub(super) fn reference(object: &Object<'_>) -> Result<Option<Reference>, Error> {
    if object.identity.kind != Kind::Operator(OperatorKind::Rollout) {
        return Ok(None);
    }
    object.read(Strictness::Open, &mut Warnings::default(), |root| {
        let written = root.at("spec.workloadRef");
        if !written.is_present() {
            return Ok(None);
        }
        let (kind, name): (String, String) = (written.at("kind").decode()?, written.at("name").decode()?);
        let known = Kind::named(&kind).filter(|kind| matches!(kind, Kind::Deployment | Kind::ReplicaSet));
        Ok(Some(Reference {
            title: format!("{} {}", shortened(&kind), shortened(&name)),
            identity: known.map(|kind| Identity { kind, namespace: object.identity.namespace.clone(), name }),
            scales_down: matches!(&*written.at("scaleDown").or_default::<String>()?, "onsuccess" | "progressively"),
        }))
    })
}

/// The workloads that a Rollout takes the place of. Any other keeps its own replicas beside the Rollout's.
pub(super) fn scaled_down(workloads: &Workloads<'_>) -> Result<HashSet<Identity>, Error> {
    let references = workloads.iter().map(reference).collect::<Result<Vec<_>, _>>()?;
    Ok(references.into_iter().flatten().filter(|it| it.scales_down).filter_map(|it| it.identity).collect())
}

/// The pods of the workload that a Rollout refers to. Its warnings come when it is read for itself.
pub(super) fn borrow(workload: &Object<'_>) -> Result<PodSet, Error> {
    workload.read(Strictness::Open, &mut Warnings::default(), |root| built_in::pods(workload, root))
}

pub(super) fn pods(name: &str, root: &Field<'_>, borrowed: Option<PodSet>) -> Result<PodSet, Problem> {
    let owner = Owner::Revisions { name: name.into(), hash_label: keys::ROLLOUT_TEMPLATE_HASH };
    let (template, count, selector) = (root.at("spec.template"), root.at("spec.replicas"), root.at("spec.selector"));
    let set = match borrowed {
        Some(set) => PodSet { stem: name.into(), owner, spec_field: "spec.workloadRef".into(), ..set },
        None => PodSet::new(name, owner, template.or_default()?, &template)?,
    };
    set.times(count.count()?.unwrap_or(1), &count).selected(selector.get()?, &selector)
}
