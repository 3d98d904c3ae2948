//! From a pod template to the placeholder that stands for its pods.

use k8s_openapi::api::core::v1::{self as core, PodSpec, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_model::{DemandFault, DemandId, DemandKind, PlaceholderSet, Pod};

use crate::cluster::Cluster;
use crate::convert::FieldErrors;
use crate::pods::PodRecord;
use crate::storage::{Mounts, Purpose};
use crate::table::Key;

/// Gives each set a profile of its own, by which its places are remembered.
const SET_LABEL: &str = "tenon.sh/placeholder";
/// What admission reads. Without the right to list one of these, placeholders lack what it would add.
const ADMISSION_KINDS: [&str; 3] = ["LimitRange", "PriorityClass", "RuntimeClass"];

pub(super) struct Placeholder {
    /// With no pods, no places and no devices yet.
    pub(super) set: PlaceholderSet,
    pub(super) record: PodRecord,
    /// What the API server would give a pod of the template.
    pub(super) spec: PodSpec,
}

impl Cluster {
    /// For the object's set with this index.
    pub(super) fn placeholder(
        &mut self,
        id: &DemandId,
        set: usize,
        (template, template_generation): (PodTemplateSpec, Option<i64>),
    ) -> Result<Placeholder, DemandFault> {
        let mut missing = ADMISSION_KINDS.iter().filter_map(|kind| self.demand.require(kind).err());
        missing.find(|fault| matches!(fault, DemandFault::Unlisted(_))).map_or(Ok(()), Err)?;
        let spec = template.spec.filter(|spec| !spec.containers.is_empty());
        let mut spec = spec.ok_or_else(|| invalid("its pod template has no container"))?;
        // The API server would refuse such a pod, and no quota that is scoped by class would count it.
        if let Some(class) = self.admission.missing_priority_class(&spec) {
            return Err(invalid(format!("PriorityClass {class} does not exist")));
        }
        self.apply_limit_ranges(&id.namespace, &mut spec).map_err(invalid)?;
        spec.priority_class_name = spec.priority_class_name.take().or_else(|| self.admission.default_priority_class());
        spec.volumes.iter_mut().for_each(|volumes| volumes.retain(|volume| self.heeds(id, volume)));

        let mut labels = template.metadata.and_then(|metadata| metadata.labels).unwrap_or_default();
        labels.insert(SET_LABEL.into(), format!("{}/{}/{set}", id.kind, id.name));
        let metadata = ObjectMeta { labels: Some(labels), ..ObjectMeta::default() };
        let pod = core::Pod { metadata, spec: Some(only_room(spec.clone())), status: None };
        let key = Key { namespace: id.namespace.clone(), name: id.name.clone() };
        let record = self.pod_reader(&mut FieldErrors::default()).pod(&key, &pod);
        // Like a successor, it has yet to get its ephemeral volumes.
        let resolved = record.volumes(&self.storage, Purpose::Successor);
        let reason = record.ignored_reason.as_deref().cloned().or(resolved.ignored_reason);
        reason.or_else(|| self.resolver().defect(&record)).map_or(Ok(()), |reason| Err(invalid(reason)))?;
        let set = PlaceholderSet {
            own_claims: record.mounts.ephemeral_claims(&key.name).collect(),
            pod: Pod { name: key.name, profile: record.info.profile.clone(), volumes: resolved.needs },
            count: 0,
            template_generation,
            places: Vec::new(),
            is_planned: false,
        };
        Ok(Placeholder { set, record, spec })
    }

    /// A volume that cannot be had now stops a request, unless its pod would get it all the same. A buffer does without.
    fn heeds(&mut self, id: &DemandId, volume: &Volume) -> bool {
        let mounts = Mounts::read(std::slice::from_ref(volume), &[], &mut self.interner);
        self.storage.resolve((&id.namespace, &id.name), &mounts, Purpose::Successor).ignored_reason.is_none()
            || (id.kind == DemandKind::Request && !self.storage.is_made_anywhere(&mounts))
    }
}

/// A placeholder yields to every pod. It has no wish about other pods, since the pod that it stands for is bound at once
/// wherever there is room.
fn only_room(mut spec: PodSpec) -> PodSpec {
    (spec.node_name, spec.scheduling_gates, spec.priority) = (None, None, Some(i32::MIN));
    spec.topology_spread_constraints
        .iter_mut()
        .for_each(|all| all.retain(|it| it.when_unsatisfiable != "ScheduleAnyway"));
    if let Some(affinity) = &mut spec.affinity {
        affinity.pod_affinity.iter_mut().for_each(|it| it.preferred_during_scheduling_ignored_during_execution = None);
        affinity
            .pod_anti_affinity
            .iter_mut()
            .for_each(|it| it.preferred_during_scheduling_ignored_during_execution = None);
    }
    spec
}

pub(super) fn invalid(cause: impl ToString) -> DemandFault {
    DemandFault::Invalid(cause.to_string().into())
}
