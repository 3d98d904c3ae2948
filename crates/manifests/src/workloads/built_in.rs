//! The pods of a Deployment, ReplicaSet, ReplicationController, StatefulSet, Job or CronJob.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job, JobSpec};
use k8s_openapi::api::core::v1::ReplicationController;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use tenon_model::keys;

use super::in_force::is_finished;
use super::pod_set::{Owner, PodSet};
use crate::error::Problem;
use crate::kinds::Kind;
use crate::object::Object;
use crate::tree::Field;

/// The labels that the API server puts on a Job's pods.
const JOB_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

pub(super) fn pods(object: &Object<'_>, root: &Field<'_>) -> Result<PodSet, Problem> {
    let (name, written) = (&object.identity.name, root.at("spec"));
    let replicated = |owner, replicas: Option<i32>, selector, template| {
        let count = written.at("replicas");
        let wanted = count.not_negative(replicas.unwrap_or(1))?;
        let set = PodSet::new(name, owner, template, &written.at("template"))?;
        set.times(wanted, &count).selected(Some(selector), &written.at("selector"))
    };
    match object.identity.kind {
        Kind::ReplicaSet => {
            let spec = root.decode::<ReplicaSet>()?.spec.unwrap_or_default();
            replicated(
                Owner::named("ReplicaSet", name),
                spec.replicas,
                spec.selector,
                spec.template.unwrap_or_default(),
            )
        }
        // Without a selector, it selects by the labels of its template.
        Kind::ReplicationController => {
            let spec = root.decode::<ReplicationController>()?.spec.unwrap_or_default();
            let template = spec.template.unwrap_or_default();
            let stated = spec.selector.filter(|labels| !labels.is_empty());
            let match_labels =
                stated.or_else(|| template.metadata.as_ref()?.labels.clone()).filter(|it| !it.is_empty());
            let selector = LabelSelector { match_labels, match_expressions: None };
            replicated(Owner::named("ReplicationController", name), spec.replicas, selector, template)
        }
        Kind::StatefulSet => {
            let spec = root.decode::<StatefulSet>()?.spec.unwrap_or_default();
            Ok(PodSet {
                first_ordinal: spec.ordinals.and_then(|ordinals| u64::try_from(ordinals.start?).ok()).unwrap_or(0),
                claim_templates: spec.volume_claim_templates.unwrap_or_default(),
                ..replicated(Owner::named("StatefulSet", name), spec.replicas, spec.selector, spec.template)?
            })
        }
        // A Job wants pods only for the work that it has left.
        Kind::Job => {
            let Job { spec, status, .. } = root.decode()?;
            let succeeded = status.and_then(|status| status.succeeded).unwrap_or(0);
            let set = job(name, spec.unwrap_or_default(), succeeded, &written)?;
            Ok(PodSet { wanted: if is_finished(&object.value) { 0 } else { set.wanted }, ..set })
        }
        // A CronJob is planned as one run of its Job.
        Kind::CronJob => {
            let spec = root.decode::<CronJob>()?.spec;
            let set = job(name, spec.job_template.spec.unwrap_or_default(), 0, &written.at("jobTemplate.spec"))?;
            Ok(PodSet { wanted: if spec.suspend == Some(true) { 0 } else { set.wanted }, ..set })
        }
        _ => {
            let spec = root.decode::<Deployment>()?.spec.unwrap_or_default();
            let owner = Owner::Revisions { name: name.clone(), hash_label: keys::POD_TEMPLATE_HASH };
            replicated(owner, spec.replicas, spec.selector, spec.template)
        }
    }
}

/// `written` is where `spec` is.
pub(super) fn job(name: &str, spec: JobSpec, succeeded: i32, written: &Field<'_>) -> Result<PodSet, Problem> {
    let left = match spec.completions {
        _ if spec.suspend == Some(true) => 0,
        Some(completions) => completions.saturating_sub(succeeded).max(0),
        // A work queue starts no more pods once one has succeeded.
        None if succeeded > 0 => 0,
        None => i32::MAX,
    };
    let count = written.at("parallelism");
    let wanted = count.not_negative(spec.parallelism.unwrap_or(1).min(left))?;
    let mut set = PodSet::new(name, Owner::named("Job", name), spec.template, &written.at("template"))?;
    if spec.manual_selector != Some(true) {
        set = with_job_labels(set, name);
    }
    set.times(wanted, &count).selected(spec.selector, &written.at("selector"))
}

pub(super) fn with_job_labels(mut set: PodSet, job: &str) -> PodSet {
    for key in JOB_LABELS {
        set.labels().entry(key.into()).or_insert_with(|| job.into());
    }
    let value = set.labels().get(JOB_LABELS[0]).cloned().unwrap_or_default();
    set.labelled(&[(JOB_LABELS[0], &value)])
}
