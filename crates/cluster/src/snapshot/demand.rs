//! Works out the placeholders of each request and each buffer.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{self as core, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{CapacityBuffer, OptionalKind, ProvisioningRequest, RequestClass, RequestPhase};
use tenon_model::{
    Demand, DemandFault, DemandId, DemandKind, DemandRule, Labels, PlaceholderSet, Pod, Resources, Text,
};

use crate::cluster::Cluster;
use crate::convert::FieldErrors;
use crate::demand::{PodUsage, QuotaRecord, buffer_size};
use crate::pods::PodRecord;
use crate::source::Source;
use crate::storage::Purpose;
use crate::table::Key;

/// Gives each set a profile of its own, by which its places are remembered.
const SET_LABEL: &str = "tenon.sh/placeholder";
/// What admission reads. Without the right to list one of these, placeholders lack what it would add.
const ADMISSION_KINDS: [&str; 3] = ["LimitRange", "PriorityClass", "RuntimeClass"];

/// By namespace and name, what is used of the quotas that buffers have drawn on so far.
type QuotaUse = BTreeMap<(Text, Text), Resources>;

impl Cluster {
    /// Granted requests come first, then those that have room, and then the others by age. Buffers follow by age.
    pub(super) fn demand(&mut self) -> Vec<Demand> {
        if !self.has_demand() {
            return Vec::new();
        }
        let mut requests: Vec<_> = self.served_requests().cloned().collect();
        let mut buffers: Vec<_> = self.served_buffers().cloned().collect();
        requests.sort_by_key(|it| it.metadata.creation_timestamp.clone());
        buffers.sort_by_key(|it| it.metadata.creation_timestamp.clone());

        let mut consumers = HashMap::<_, Vec<Text>>::new();
        for namespace in self.demand.consumers.namespaces().filter(|_| !requests.is_empty()) {
            for (pod, request) in self.demand.consumers.within(namespace) {
                consumers.entry((namespace.clone(), request.clone())).or_default().push(pod.clone());
            }
        }
        let mut all: Vec<_> = requests.iter().map(|request| self.of_request(request, &consumers)).collect();
        all.sort_by_key(|it| (it.rule != DemandRule::Booked, it.sets.iter().all(|set| set.places.is_empty())));
        let mut quota_use = QuotaUse::new();
        all.extend(buffers.iter().map(|buffer| self.of_buffer(buffer, &mut quota_use)));

        let mut left = Demand::MOST_PODS_IN_ALL;
        for demand in &mut all {
            match left.checked_sub(demand.count().into()) {
                Some(rest) => left = rest,
                None => (demand.sets, demand.fault) = (Vec::new(), Some(DemandFault::NoneLeft)),
            }
        }
        self.interner.note_change();
        all
    }

    fn of_request(&mut self, request: &ProvisioningRequest, consumers: &HashMap<(Text, Text), Vec<Text>>) -> Demand {
        let rule = match (request.phase(), request.class()) {
            (RequestPhase::Booked, _) => DemandRule::Booked,
            (_, Some(RequestClass::CheckCapacity)) => DemandRule::AllOnReadyNodes,
            _ => DemandRule::AllOrNone,
        };
        let mut demand = blank(DemandKind::Request, &request.metadata, rule);
        match self.sets_of_request(request, &demand.id) {
            Ok(sets) => demand.sets = sets,
            Err(fault) => demand.fault = Some(fault),
        }

        // A pod that kube-scheduler has not tried yet is in no plan, so its placeholder stays until then.
        let names = consumers.get(&(demand.id.namespace.clone(), demand.id.name.clone())).into_iter().flatten();
        let pods = names.filter_map(|name| self.pods.table.get(&demand.id.namespace, name));
        for pod in pods.filter(|pod| pod.info.node.is_some() || pod.nominated_node.is_some() || pod.is_waiting) {
            let requests = &pod.info.profile.shape.requests;
            let open = demand.sets.iter_mut().filter(|set| set.count > 0);
            open.min_by_key(|set| set.pod.profile.shape.requests != *requests)
                .into_iter()
                .for_each(|set| set.count -= 1);
            demand.consumers.extend(pod.is_waiting.then(|| pod.info.name.clone()));
        }
        demand
    }

    fn sets_of_request(
        &mut self,
        request: &ProvisioningRequest,
        id: &DemandId,
    ) -> Result<Vec<PlaceholderSet>, DemandFault> {
        request.validate().map_err(invalid)?;
        let counts = request.spec.pod_sets.iter().map(|set| u64::from(set.count.unsigned_abs()));
        bounded(counts.sum())?;
        let mut sets = Vec::new();
        for (index, pods) in request.spec.pod_sets.iter().enumerate() {
            let (template, template_generation) = self.template(id, &pods.pod_template_ref.name)?;
            let (pod, _) = self.placeholder(id, index, template)?;
            sets.push(PlaceholderSet { template_generation, ..self.set_of(pod, pods.count.unsigned_abs()) });
        }
        Ok(sets)
    }

    fn of_buffer(&mut self, buffer: &CapacityBuffer, quota_use: &mut QuotaUse) -> Demand {
        let mut demand = blank(DemandKind::Buffer, &buffer.metadata, DemandRule::AsManyAsFit);
        match self.set_of_buffer(buffer, &demand.id, quota_use) {
            Ok((set, quota)) => (demand.sets, demand.limited_by) = (vec![set], quota),
            Err(fault) => demand.fault = Some(fault),
        }
        demand
    }

    /// With the quota that makes it smaller, if one does.
    fn set_of_buffer(
        &mut self,
        buffer: &CapacityBuffer,
        id: &DemandId,
        quota_use: &mut QuotaUse,
    ) -> Result<(PlaceholderSet, Option<Text>), DemandFault> {
        buffer.validate().map_err(invalid)?;
        let ((mut template, template_generation), followed) =
            match (&buffer.spec.pod_template_ref, &buffer.spec.scalable_ref) {
                (Some(reference), _) => (self.template(id, &reference.name)?, None),
                (None, Some(reference)) => {
                    let kind = reference.known_kind().ok_or_else(|| {
                        invalid(
                            "spec.scalableRef must be a Deployment, a StatefulSet or a ReplicaSet of the group apps",
                        )
                    })?;
                    self.demand.require(kind)?;
                    let found = self.demand.workloads.get(kind).and_then(|all| all.get(&id.namespace, &reference.name));
                    let workload =
                        found.ok_or_else(|| DemandFault::NoWorkload(kind, reference.name.as_str().into()))?;
                    ((workload.template.template(), None), Some(workload.replicas))
                }
                (None, None) => return Err(invalid("its spec has neither podTemplateRef nor scalableRef")),
            };
        // The pods of a burst will have volumes of their own.
        template.spec.iter_mut().for_each(|spec| spec.volumes = None);
        let (pod, spec) = self.placeholder(id, 0, template)?;
        let wanted = buffer_size(&buffer.spec, followed, &pod.profile.shape.requests)?;

        self.demand.require("ResourceQuota")?;
        let limits = self.limits_of(&id.namespace, &spec);
        let usage = PodUsage { requests: &pod.profile.shape.requests, limits: &limits };
        let quotas = || self.demand.quotas.within(&id.namespace).filter(|(_, quota)| quota.counts(&spec, &usage));
        let rooms = quotas().map(|(name, quota)| {
            let key = (id.namespace.clone(), name.clone());
            (
                quota.room_for(
                    quota_use.entry(key).or_insert_with(|| self.used_of(&id.namespace, quota)),
                    &spec,
                    &usage,
                ),
                name,
            )
        });
        let tightest = rooms.min().filter(|(room, _)| *room < wanted);
        let count = bounded(tightest.map_or(wanted, |(room, _)| room))?;
        for (name, quota) in quotas() {
            quota.charge(quota_use.entry((id.namespace.clone(), name.clone())).or_default(), &usage, count);
        }
        let set = PlaceholderSet { template_generation, ..self.set_of(pod.clone(), count) };
        Ok((set, tightest.map(|(_, name)| name.clone())))
    }

    /// A status lacks the pods that a file's workloads are yet to make. Without one, every pod of the namespace counts.
    fn used_of(&self, namespace: &str, quota: &QuotaRecord) -> Resources {
        let mut used = quota.used.clone().unwrap_or_default();
        if quota.used.is_none() || self.source == Source::Files {
            let is_uncounted = |pod: &&PodRecord| !pod.info.finished && (quota.used.is_none() || pod.is_replica);
            for pod in self.pods.table.within(namespace).map(|(_, pod)| &**pod).filter(is_uncounted) {
                let requests = &pod.info.profile.shape.requests;
                let limits = pod.metrics.owner_metrics.as_ref().map_or(requests, |metrics| &metrics.limits);
                quota.charge(&mut used, &PodUsage { requests, limits }, 1);
            }
        }
        used
    }

    /// Limits add up as requests do, and stand in for those that are left out.
    fn limits_of(&mut self, namespace: &Text, spec: &PodSpec) -> Resources {
        let mut spec = spec.clone();
        let containers = spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten());
        containers.flat_map(|it| &mut it.resources).chain(&mut spec.resources).for_each(|it| it.requests = None);
        self.pod_reader(&mut FieldErrors::default()).shape((namespace, &Labels::default()), Some(&spec), None).requests
    }

    fn template(&self, id: &DemandId, name: &str) -> Result<(PodTemplateSpec, Option<i64>), DemandFault> {
        self.demand.require("PodTemplate")?;
        let record =
            self.demand.templates.get(&id.namespace, name).ok_or_else(|| DemandFault::NoTemplate(name.into()))?;
        Ok((record.template(), record.generation))
    }

    /// The placeholder of an object's set, and the spec that the API server would give a pod of the template.
    fn placeholder(
        &mut self,
        id: &DemandId,
        set: usize,
        template: PodTemplateSpec,
    ) -> Result<(Pod, PodSpec), DemandFault> {
        let mut missing = ADMISSION_KINDS.iter().filter_map(|kind| self.demand.require(kind).err());
        missing.find(|fault| matches!(fault, DemandFault::Unlisted(_))).map_or(Ok(()), Err)?;
        let spec = template.spec.filter(|spec| !spec.containers.is_empty());
        let mut spec = spec.ok_or_else(|| invalid("its pod template has no container"))?;
        if spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) {
            return Err(invalid("its pod template has resource claims, for which Tenon keeps no room"));
        }
        // The API server would refuse such a pod, and no quota that is scoped by class would count it.
        if let Some(class) = self.admission.missing_priority_class(&spec) {
            return Err(invalid(format!("PriorityClass {class} does not exist")));
        }
        self.apply_limit_ranges(&id.namespace, &mut spec).map_err(invalid)?;
        spec.priority_class_name = spec.priority_class_name.take().or_else(|| self.admission.default_priority_class());

        let mut labels = template.metadata.and_then(|metadata| metadata.labels).unwrap_or_default();
        labels.insert(SET_LABEL.into(), format!("{}/{}/{set}", id.kind, id.name));
        let metadata = ObjectMeta { labels: Some(labels), ..ObjectMeta::default() };
        let pod = core::Pod { metadata, spec: Some(only_room(spec.clone())), status: None };
        let key = Key { namespace: id.namespace.clone(), name: id.name.clone() };
        let record = self.pod_reader(&mut FieldErrors::default()).pod(&key, &pod);
        let resolved = record.volumes(&self.storage, Purpose::Itself(self.source));
        match record.ignored_reason.as_deref().cloned().or(resolved.ignored_reason) {
            Some(reason) => Err(invalid(reason)),
            None => Ok((Pod { name: key.name, profile: record.info.profile, volumes: resolved.needs }, spec)),
        }
    }

    /// A new leader has no plan yet, and starts from what the claims say that they were launched for.
    fn set_of(&self, pod: Pod, count: u32) -> PlaceholderSet {
        let mut set = PlaceholderSet { pod, count, template_generation: None, places: Vec::new(), is_planned: false };
        let key = set.key();
        let launched_for = || {
            let entries =
                self.nodes.claims.iter().flat_map(|(name, it)| it.placeholders.iter().map(move |it| (name, it)));
            entries.filter(|(_, entry)| entry.profile == key).map(|(name, entry)| (name.clone(), entry.count)).collect()
        };
        let known = self.demand.places.get(&key);
        (set.places, set.is_planned) = (known.cloned().unwrap_or_else(launched_for), known.is_some());
        set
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

fn blank(kind: DemandKind, metadata: &ObjectMeta, rule: DemandRule) -> Demand {
    let [namespace, name, uid] = [&metadata.namespace, &metadata.name, &metadata.uid]
        .map(|text| Text::from(text.as_deref().unwrap_or_default()));
    Demand {
        id: DemandId { kind, namespace: if namespace.is_empty() { "default".into() } else { namespace }, name, uid },
        generation: metadata.generation,
        rule,
        sets: Vec::new(),
        consumers: Vec::new(),
        fault: None,
        back_off: None,
        limited_by: None,
    }
}

fn bounded(count: u64) -> Result<u32, DemandFault> {
    u32::try_from(count).ok().filter(|_| count <= Demand::MOST_PODS).ok_or(DemandFault::TooMany(count))
}

fn invalid(cause: impl ToString) -> DemandFault {
    DemandFault::Invalid(cause.to_string().into())
}
