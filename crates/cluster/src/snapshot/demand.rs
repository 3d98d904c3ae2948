//! Works out the placeholders of each request and each buffer.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{CapacityBuffer, OptionalKind, ProvisioningRequest, RequestClass, RequestPhase};
use tenon_model::{Demand, DemandFault, DemandId, DemandKind, DemandRule, Labels, PlaceholderSet, Resources, Text};

use super::placeholder::{Placeholder, invalid};
use crate::cluster::Cluster;
use crate::convert::FieldErrors;
use crate::demand::{PodUsage, QuotaRecord, buffer_size};
use crate::devices::Chooser;
use crate::pods::PodRecord;
use crate::source::Source;

/// By namespace and name, what is used of the quotas that buffers have drawn on so far.
type QuotaUse = BTreeMap<(Text, Text), Resources>;

/// What an object asks for, before the nodes are known. Its resource claims decide how those are counted.
pub(super) struct Wanted {
    demand: Demand,
    /// One for each set.
    pub(super) records: Vec<PodRecord>,
}

impl Wanted {
    fn add(&mut self, Placeholder { set, record, .. }: Placeholder, count: u32) {
        self.demand.sets.push(PlaceholderSet { count, ..set });
        self.records.push(record);
    }

    /// A set is split if its pods would not all get the same devices.
    pub(super) fn with_devices<'a>(&'a self, chooser: &mut Chooser<'a>) -> Demand {
        let mut demand = Demand { sets: Vec::new(), ..self.demand.clone() };
        for (set, record) in self.demand.sets.iter().zip(&self.records) {
            let (parts, lack) = chooser.placeholders(record, &set.pod, set.count);
            demand.sets.extend(parts.into_iter().map(|(pod, count)| PlaceholderSet { pod, count, ..set.clone() }));
            demand.back_off = demand.back_off.or(lack.map(|reason| reason.to_string().into()));
        }
        demand
    }
}

impl Cluster {
    /// Granted requests come first, and then the others by age. Buffers follow by age.
    pub(super) fn wanted(&mut self) -> Vec<Wanted> {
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
        all.sort_by_key(|it| it.demand.rule != DemandRule::Booked);
        let mut quota_use = QuotaUse::new();
        all.extend(buffers.iter().map(|buffer| self.of_buffer(buffer, &mut quota_use)));
        self.interner.note_change();
        all
    }

    fn of_request(&mut self, request: &ProvisioningRequest, consumers: &HashMap<(Text, Text), Vec<Text>>) -> Wanted {
        let rule = match (request.phase(), request.class()) {
            (RequestPhase::Booked, _) => DemandRule::Booked,
            (_, Some(RequestClass::CheckCapacity)) => DemandRule::AllOnReadyNodes,
            _ => DemandRule::AllOrNone,
        };
        let mut wanted = blank(DemandKind::Request, &request.metadata, rule);
        match self.sets_of_request(request, &wanted.demand.id) {
            Ok(sets) => sets.into_iter().for_each(|(placeholder, count)| wanted.add(placeholder, count)),
            Err(fault) => wanted.demand.fault = Some(fault),
        }
        let demand = &mut wanted.demand;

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
        wanted
    }

    fn sets_of_request(
        &mut self,
        request: &ProvisioningRequest,
        id: &DemandId,
    ) -> Result<Vec<(Placeholder, u32)>, DemandFault> {
        request.validate().map_err(invalid)?;
        let counts = request.spec.pod_sets.iter().map(|set| u64::from(set.count.unsigned_abs()));
        bounded(counts.sum())?;
        let mut sets = Vec::new();
        for (index, pods) in request.spec.pod_sets.iter().enumerate() {
            let template = self.template(id, &pods.pod_template_ref.name)?;
            sets.push((self.placeholder(id, index, template)?, pods.count.unsigned_abs()));
        }
        Ok(sets)
    }

    fn of_buffer(&mut self, buffer: &CapacityBuffer, quota_use: &mut QuotaUse) -> Wanted {
        let mut wanted = blank(DemandKind::Buffer, &buffer.metadata, DemandRule::AsManyAsFit);
        wanted.demand.fault = self.add_set_of_buffer(buffer, &mut wanted, quota_use).err();
        wanted
    }

    /// With the replicas of its workload, if it follows one.
    fn placeholder_of_buffer(
        &mut self,
        buffer: &CapacityBuffer,
        id: &DemandId,
    ) -> Result<(Placeholder, Option<u64>), DemandFault> {
        buffer.validate().map_err(invalid)?;
        match (&buffer.spec.pod_template_ref, &buffer.spec.scalable_ref) {
            (Some(reference), _) => {
                // Such a template only gives the size of pods, which will name claims of their own.
                let (mut template, generation) = self.template(id, &reference.name)?;
                let volumes = template.spec.iter_mut().flat_map(|spec| &mut spec.volumes);
                volumes.for_each(|list| list.retain(|volume| volume.persistent_volume_claim.is_none()));
                Ok((self.placeholder(id, 0, (template, generation))?, None))
            }
            (None, Some(reference)) => {
                let kind = reference.known_kind().ok_or_else(|| {
                    invalid("spec.scalableRef must be a Deployment, a StatefulSet or a ReplicaSet of the group apps")
                })?;
                self.demand.require(kind)?;
                let found = self.demand.workloads.get(kind).and_then(|all| all.get(&id.namespace, &reference.name));
                let workload = found.ok_or_else(|| DemandFault::NoWorkload(kind, reference.name.as_str().into()))?;
                let (template, replicas) = (workload.template.template(), workload.replicas);
                Ok((self.placeholder(id, 0, (template, None))?, Some(replicas)))
            }
            (None, None) => Err(invalid("its spec has neither podTemplateRef nor scalableRef")),
        }
    }

    fn add_set_of_buffer(
        &mut self,
        buffer: &CapacityBuffer,
        into: &mut Wanted,
        quota_use: &mut QuotaUse,
    ) -> Result<(), DemandFault> {
        let id = &into.demand.id;
        let (placeholder, followed) = self.placeholder_of_buffer(buffer, id)?;
        let (spec, requests) = (&placeholder.spec, &placeholder.set.pod.profile.shape.requests);
        let wanted = buffer_size(&buffer.spec, followed, requests)?;

        self.demand.require("ResourceQuota")?;
        let (limits, claims) = (self.limits_of(&id.namespace, spec), self.resolver().quota_usage(&placeholder.record));
        let usage = PodUsage { requests, limits: &limits, claims: &claims };
        let quotas = || self.demand.quotas.within(&id.namespace).filter(|(_, quota)| quota.counts(spec, &usage));
        let rooms = quotas().map(|(name, quota)| {
            let key = (id.namespace.clone(), name.clone());
            let used = quota_use.entry(key).or_insert_with(|| self.used_of(&id.namespace, quota));
            (quota.room_for(used, spec, &usage), name)
        });
        let tightest = rooms.min().filter(|(room, _)| *room < wanted);
        let count = bounded(tightest.map_or(wanted, |(room, _)| room))?;
        for (name, quota) in quotas() {
            quota.charge(quota_use.entry((id.namespace.clone(), name.clone())).or_default(), &usage, count);
        }
        into.demand.limited_by = tightest.map(|(_, name)| name.clone());
        into.add(placeholder, count);
        Ok(())
    }

    /// A status lacks the pods that a file's workloads are yet to make. Without one, every pod of the namespace counts.
    fn used_of(&self, namespace: &str, quota: &QuotaRecord) -> Resources {
        let mut used = quota.used.clone().unwrap_or_default();
        if quota.used.is_none() || self.source == Source::Files {
            let is_uncounted = |pod: &&PodRecord| !pod.info.finished && (quota.used.is_none() || pod.is_replica);
            for pod in self.pods.table.within(namespace).map(|(_, pod)| &**pod).filter(is_uncounted) {
                let requests = &pod.info.profile.shape.requests;
                let limits = pod.metrics.owner_metrics.as_ref().map_or(requests, |metrics| &metrics.limits);
                quota.charge(&mut used, &PodUsage { requests, limits, claims: &self.resolver().quota_usage(pod) }, 1);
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

    /// Adds where each set was last put. Of the requests that have not been granted, those that have room then go first.
    pub(super) fn with_places(&self, mut all: Vec<Demand>) -> Vec<Demand> {
        // A new leader has no plan yet, and starts from what the claims say that they were launched for.
        let mut launched_for = HashMap::<_, Vec<_>>::new();
        for (name, claim) in self.nodes.claims.iter().filter(|_| !all.is_empty()) {
            for entry in &*claim.placeholders {
                launched_for.entry(entry.profile).or_default().push((name.clone(), entry.count));
            }
        }
        for set in all.iter_mut().flat_map(|demand| &mut demand.sets) {
            let key = set.key();
            let known = self.demand.places.get(&key);
            set.places = known.or(launched_for.get(&key)).cloned().unwrap_or_default();
            set.is_planned = known.is_some();
        }
        let requests = all.partition_point(|demand| demand.id.kind == DemandKind::Request);
        all[..requests]
            .sort_by_key(|it| (it.rule != DemandRule::Booked, it.sets.iter().all(|it| it.places.is_empty())));
        all
    }
}

fn blank(kind: DemandKind, metadata: &ObjectMeta, rule: DemandRule) -> Wanted {
    let [namespace, name, uid] = [&metadata.namespace, &metadata.name, &metadata.uid]
        .map(|text| Text::from(text.as_deref().unwrap_or_default()));
    let demand = Demand {
        id: DemandId { kind, namespace: if namespace.is_empty() { "default".into() } else { namespace }, name, uid },
        generation: metadata.generation,
        rule,
        sets: Vec::new(),
        consumers: Vec::new(),
        fault: None,
        back_off: None,
        limited_by: None,
    };
    Wanted { demand, records: Vec::new() }
}

fn bounded(count: u64) -> Result<u32, DemandFault> {
    u32::try_from(count).ok().filter(|_| count <= Demand::MOST_PODS).ok_or(DemandFault::TooMany(count))
}
