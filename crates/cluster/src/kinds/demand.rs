//! The kinds that only buffers and requests need, and the ways to feed their part of the index.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplate, PodTemplateSpec, ResourceQuota};
use tenon_api::{CapacityBuffer, ProvisioningRequest, RequestPhase};
use tenon_model::{DemandFault, Host, Plan, Snapshot, Text};

use super::kind::Kind;
use crate::Cluster;
use crate::convert::FieldErrors;
use crate::demand::{QuotaRecord, Scalable, TemplateRecord, with_claim_templates};
use crate::table::{Key, Listing};

impl Kind for PodTemplate {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.demand.templates
    }

    /// A template's faults are told of what refers to it.
    fn put(cluster: &mut Cluster, key: &Key, template: Option<&Self>, _: &mut FieldErrors) {
        let record = template.map(|it| TemplateRecord::read(it.template.as_ref(), it.metadata.generation));
        cluster.changes.demand |= cluster.demand.templates.put(key, record).is_some();
    }
}

impl Kind for ResourceQuota {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.demand.quotas
    }

    fn put(cluster: &mut Cluster, key: &Key, quota: Option<&Self>, errors: &mut FieldErrors) {
        let has_changed = cluster.demand.quotas.put(key, quota.map(|it| QuotaRecord::read(it, errors))).is_some();
        cluster.changes.capacity |= has_changed && cluster.buffers().table.within(&key.namespace).next().is_some();
    }
}

impl Kind for Deployment {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        cluster.demand.workloads.entry("Deployment").or_default()
    }

    fn put(cluster: &mut Cluster, key: &Key, deployment: Option<&Self>, _: &mut FieldErrors) {
        let spec = deployment.and_then(|deployment| deployment.spec.as_ref());
        cluster.put_scalable("Deployment", key, spec.map(|spec| (spec.replicas, &spec.template)));
    }
}

impl Cluster {
    /// Says that the feature gate `CapacityBuffer` is on. A controller must do so before any workload is applied.
    pub fn enable_buffers(&mut self) {
        self.demand.serves_buffers = true;
        self.keep_workloads();
    }

    /// Says that all requests are left to another controller.
    pub fn ignore_requests(&mut self) {
        self.demand.ignores_requests = true;
    }

    /// Says that a buffer may come for any of the workloads that are applied from now on.
    pub fn keep_workloads(&mut self) {
        self.demand.keeps_workloads = true;
    }

    /// Whether a buffer or a request asks for room.
    pub fn has_demand(&self) -> bool {
        self.served_buffers().next().is_some() || self.served_requests().next().is_some()
    }

    pub(crate) fn served_buffers(&self) -> impl Iterator<Item = &Arc<CapacityBuffer>> {
        self.buffers().iter().filter(|it| self.demand.serves_buffers && it.metadata.deletion_timestamp.is_none())
    }

    pub(crate) fn served_requests(&self) -> impl Iterator<Item = &Arc<ProvisioningRequest>> {
        let all = self.requests().iter().filter(|_| !self.demand.ignores_requests);
        all.filter(|it| it.class().is_some() && it.phase() != RequestPhase::Over)
    }

    /// Says why the objects of a kind that buffers and requests depend on are not all known, or that they are.
    pub fn set_missing(&mut self, kind: &'static str, why: Option<DemandFault>) {
        let before = match why.clone() {
            Some(why) => self.demand.missing.insert(kind, why),
            None => self.demand.missing.remove(kind),
        };
        self.changes.demand |= before != why;
    }

    /// Whether a buffer follows this workload, whatever the gate says.
    pub fn is_followed(&self, kind: &str, namespace: &str, name: &str) -> bool {
        let buffers = self.buffers().table.within(namespace).filter_map(|(_, buffer)| buffer.as_ref().ok());
        buffers
            .filter_map(|it| it.spec.scalable_ref.as_ref())
            .any(|it| it.known_kind() == Some(kind) && it.name == name)
    }

    /// Gives a workload of a file to the buffers that follow it.
    pub fn set_followed(
        &mut self,
        kind: &'static str,
        [namespace, name]: [&str; 2],
        replicas: u64,
        (template, claim_templates): (&PodTemplateSpec, &[PersistentVolumeClaim]),
    ) {
        let template = &*with_claim_templates(template, claim_templates);
        let key = Key { namespace: namespace.into(), name: name.into() };
        self.put_scalable(kind, &key, Some((Some(replicas.try_into().unwrap_or(i32::MAX)), template)));
    }

    pub(super) fn put_scalable(
        &mut self,
        kind: &'static str,
        key: &Key,
        spec: Option<(Option<i32>, &PodTemplateSpec)>,
    ) {
        let is_followed = self.is_followed(kind, &key.namespace, &key.name);
        if is_followed || self.demand.keeps_workloads {
            let record = spec.map(|(replicas, template)| Scalable {
                replicas: replicas.unwrap_or(1).try_into().unwrap_or(0),
                template: TemplateRecord::read(Some(template), None),
            });
            let has_changed = self.demand.workloads.entry(kind).or_default().put(key, record).is_some();
            self.changes.capacity |= has_changed && is_followed;
        }
    }

    /// Remembers where a plan has put the placeholders, for later plans and for moves. `claims` has the names of those
    /// of its claims that are created.
    pub fn keep_places(&mut self, snapshot: &Snapshot, plan: &Plan, claims: &BTreeMap<usize, Text>) {
        let mut places = HashMap::new();
        for (demand, room) in snapshot.demand.iter().zip(&plan.rooms) {
            for (index, set) in demand.sets.iter().enumerate() {
                let named = room.places.iter().filter(|place| place.set == index).filter_map(|place| {
                    let name = match place.host {
                        Host::Node(node) => snapshot.nodes.get(node)?.stable_name(),
                        Host::Claim(claim) => claims.get(&claim)?,
                    };
                    Some((name.clone(), place.count))
                });
                places.insert(set.key(), named.collect());
            }
        }
        self.changes.rules |= self.demand.places != places;
        self.demand.places = places;
    }
}
