//! The pods that workloads stand for.
//!
//! Each kind has a function from its object to [`PodSet`]s. The rest is the same for all: an autoscaler bounds the
//! count, the pods that are in the input are taken off it, and the others go through admission.

mod autoscalers;
mod built_in;
mod in_force;
mod keda;
mod pod_set;
mod prometheus;
mod ray;
mod replica_labels;
mod rollout;
mod spark;
mod waiting;

use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{FieldError, Invalid};
use tenon_cluster::{Cluster, OwnerKind, Replicas};

use self::autoscalers::Autoscalers;
use self::in_force::Workloads;
use self::pod_set::{PodSet, UNBOUNDED};
use self::prometheus::Reloader;
pub(crate) use self::replica_labels::ReplicaLabels;
use crate::edits::Edits;
use crate::error::Error;
use crate::kinds::{Kind, OperatorKind};
use crate::manifests::{Manifests, WantedPods};
use crate::not_counted::{Autoscaled, NotCounted};
use crate::object::{Identity, Object};
use crate::objects::{WorkloadManifest, template_digest};
use crate::options::Options;
use crate::tree::Strictness;
use crate::{admission, limits};

/// `objects` are the workloads and the autoscalers, in the order of the input.
pub(crate) fn expand(
    objects: Vec<Object<'_>>,
    replica_labels: ReplicaLabels,
    edits: &Edits,
    manifests: &mut Manifests,
    options: &Options<'_>,
) -> Result<(), Error> {
    let workloads = Workloads::new(objects);
    let mut autoscalers = Autoscalers::read(&workloads, &mut manifests.warnings)?;
    let reloader = Reloader::of_operator(workloads.iter());
    let scaled_down = rollout::scaled_down(&workloads)?;
    let mut expansion = Expansion { manifests, options, edits, replica_labels, pods: 0, volumes: 0 };
    for object in workloads.in_force() {
        let mut sets = expansion.pod_sets(object, &workloads, &reloader)?;
        autoscalers.scale(&object.identity, &mut sets);
        if scaled_down.contains(&object.identity) {
            sets.iter_mut().for_each(PodSet::stop);
        }
        let (Identity { kind, namespace, name }, cluster) = (&object.identity, &mut expansion.manifests.cluster);
        if let Some(set) = sets.first().filter(|_| cluster.is_followed(kind.name(), namespace, name)) {
            cluster.set_followed(kind.name(), [namespace, name], set.wanted, (&set.template, &set.claim_templates));
        }
        expansion.add_workload(object, sets, &workloads)?;
    }
    manifests.not_counted.extend(autoscalers.unused());
    Ok(())
}

struct Expansion<'a> {
    manifests: &'a mut Manifests,
    options: &'a Options<'a>,
    edits: &'a Edits,
    replica_labels: ReplicaLabels,
    /// What has been used of the limits.
    pods: u64,
    volumes: u64,
}

impl Expansion<'_> {
    fn pod_sets(
        &mut self,
        object: &Object<'_>,
        all: &Workloads<'_>,
        reloader: &Reloader,
    ) -> Result<Vec<PodSet>, Error> {
        use OperatorKind::*;
        let Manifests { warnings, not_counted, .. } = self.manifests;
        let Identity { kind, name, .. } = &object.identity;
        let mut borrowed = None;
        if let Some(reference) = rollout::reference(object)? {
            let Some(workload) = reference.identity.as_ref().and_then(|identity| all.get(identity)) else {
                let reason =
                    format_args!("its pod template is in {}, which is not a workload of the input", reference.title);
                not_counted.insert(NotCounted::new(&object.identity, reason));
                return Ok(Vec::new());
            };
            borrowed = Some(rollout::borrow(workload)?);
        }
        object.read(Strictness::Open, warnings, |root| match *kind {
            Kind::Operator(Alertmanager) => prometheus::alertmanager(name, root, reloader),
            Kind::Operator(Prometheus) => prometheus::server(name, root, reloader),
            Kind::Operator(PrometheusAgent) => prometheus::agent(name, root, reloader),
            Kind::Operator(ThanosRuler) => prometheus::thanos_ruler(name, root, reloader),
            Kind::Operator(RayCluster) => ray::cluster(name, root),
            Kind::Operator(RayJob) => ray::job(name, root),
            Kind::Operator(RayService) => ray::service(name, root),
            Kind::Operator(Rollout) => Ok(vec![rollout::pods(name, root, borrowed)?]),
            Kind::Operator(ScaledJob) => Ok(vec![keda::scaled_job(name, root)?]),
            Kind::Operator(ScheduledSparkApplication) => spark::scheduled(name, root),
            Kind::Operator(SparkApplication) => spark::application(name, root),
            _ => Ok(vec![built_in::pods(object, root)?]),
        })
    }

    fn add_workload(&mut self, object: &Object<'_>, sets: Vec<PodSet>, all: &Workloads<'_>) -> Result<(), Error> {
        let Identity { kind, namespace, name } = &object.identity;
        let (mut pods, mut most) = (0_u64, 0_u64);
        let mut wanted = WantedPods::default();
        for mut set in sets {
            wanted.count = wanted.count.saturating_add(set.wanted);
            let (present, owners) = set.present(namespace, &self.manifests.cluster);
            let may_be_edit = self.edits.may_be_edit(&object.identity, object.file);
            self.manifests.may_have_edits |= may_be_edit && present > 0;
            let missing = set.wanted.saturating_sub(present);
            let spec = set.template.spec.get_or_insert_default();
            if let Some(reason) = waiting::of_pods(spec, &self.manifests.cluster).filter(|_| missing > 0) {
                self.manifests.not_counted.insert(NotCounted::new(&object.identity, reason));
            }
            match admission::admit(namespace, spec, self.manifests, self.options) {
                Err(refusal) if missing > 0 => {
                    _ = self.manifests.not_counted.insert(NotCounted::new(&object.identity, refusal))
                }
                admitted if self.options.keeps_objects => {
                    self.take_from_limits(object, &set, missing)?;
                    add(namespace, &set, &[], false, &mut self.manifests.cluster)
                        .map_err(|it| error(object, &set, &it))?;
                    let manifest = set.manifest(object, &mut self.manifests.warnings)?;
                    let earlier_digest = all.earlier(object).and_then(|it| template_digest(&it.value));
                    let is_refused = admitted.is_err();
                    let manifest = WorkloadManifest { owners, may_be_edit, earlier_digest, is_refused, ..manifest };
                    self.manifests.objects.workloads.push(manifest);
                    pods = pods.saturating_add(present + missing);
                }
                _ => {
                    self.take_from_limits(object, &set, missing)?;
                    let has_own_labels = set.owner.kind() == OwnerKind::StatefulSet
                        && self.replica_labels.take(missing, object, &mut self.manifests.warnings);
                    let names = free_names(namespace, &set, missing, &self.manifests.cluster);
                    add(namespace, &set, &names, has_own_labels, &mut self.manifests.cluster)
                        .map_err(|it| error(object, &set, &it))?;
                    wanted.made.extend(names);
                    pods = pods.saturating_add(present + missing);
                    most = most.saturating_add(set.most.max(present + missing));
                }
            }
        }
        self.manifests.wanted.insert((kind.name(), namespace.clone(), name.clone()), wanted);
        if pods == 0 && !in_force::is_finished(&object.value) {
            let held = object
                .read(Strictness::Open, &mut self.manifests.warnings, |root| waiting::of_workload(*kind, root))?;
            let reason = held.or((most > 0).then_some("it has no pods until its autoscaler sees work"));
            self.manifests.not_counted.extend(reason.map(|reason| NotCounted::new(&object.identity, reason)));
        }
        if most > pods {
            let (namespace, name, max_pods) = (namespace.clone(), name.clone(), (most < UNBOUNDED).then_some(most));
            self.manifests.autoscaled.push(Autoscaled { kind: kind.name(), namespace, name, pods, max_pods });
        }
        Ok(())
    }

    fn take_from_limits(&mut self, object: &Object<'_>, set: &PodSet, pods: u64) -> Result<(), Error> {
        let volumes = set.template.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let each = set.claim_templates.len() + volumes.filter(|volume| volume.ephemeral.is_some()).count();
        self.pods = self.pods.saturating_add(pods);
        self.volumes = self.volumes.saturating_add(pods.saturating_mul(each as u64));
        for (total, limit, what) in [(self.pods, limits::PODS, "pods"), (self.volumes, limits::VOLUMES, "volumes")] {
            if total > limit {
                let cause = format_args!("brings the input to {total} {what}, past the limit of {limit}");
                return Err(object.error(object.value.problem(&set.count_field, cause)));
            }
        }
        Ok(())
    }
}

fn free_names(namespace: &str, set: &PodSet, count: u64, cluster: &Cluster) -> Vec<String> {
    let names = (set.first_ordinal..).map(|ordinal| format!("{}-{ordinal}", set.stem));
    names.filter(|name| !cluster.has_pod(namespace, name)).take(count as usize).collect()
}

fn add(
    namespace: &str,
    set: &PodSet,
    names: &[String],
    has_own_labels: bool,
    cluster: &mut Cluster,
) -> Result<(), Invalid> {
    let PodSet { stem, template, claim_templates, .. } = set;
    let owner = set.owner.kind();
    if owner == OwnerKind::DaemonSet {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(stem.clone()), ..Default::default() };
        let spec = DaemonSetSpec { template: template.clone(), ..Default::default() };
        return cluster.apply(&DaemonSet { metadata, spec: Some(spec), status: None });
    }
    let mut names = names.iter().map(String::as_str);
    if !has_own_labels || names.len() == 0 {
        return cluster.add_replicas(Replicas { namespace, owner, template, claim_templates }, names);
    }
    let mut template = template.clone();
    names.try_for_each(|name| {
        template.metadata.get_or_insert_default().labels.get_or_insert_default().extend(replica_labels::of(name));
        cluster.add_replicas(Replicas { namespace, owner, template: &template, claim_templates }, [name])
    })
}

/// Names the field as the workload spells it.
fn error(object: &Object<'_>, set: &PodSet, invalid: &Invalid) -> Error {
    let Some(FieldError { field, cause }) = invalid.errors().first() else { return object.invalid(invalid) };
    let in_pod = field.strip_prefix("spec.template.").unwrap_or(field);
    let field = format!("{}{}", set.spec_field, in_pod.strip_prefix("spec").unwrap_or_default());
    object.field_error(&FieldError { field, cause: cause.clone() })
}
