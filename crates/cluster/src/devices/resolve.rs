//! From a pod's list of resource claims, through claims, templates and classes, to what it asks for.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_api::toolkit::quoted;
use tenon_devices::{Alternative, Count, DeviceRequests, MOST_IN_A_CLAIM};
use tenon_model::{
    Device, Labels, Pod, Reason, Requirement, Requirements, Resources, Text, VolumeNeed, VolumeNeeds, keys,
};

use super::claims::ResourceClaimRecord;
use super::index::Devices;
use super::inventory::Inventory;
use super::need::units;
use super::specs::{ClaimSpec, digest};
use crate::nodes::Nodes;
use crate::pods::{PodClaim, PodRecord, Pods, Stall};
use crate::table::Key;

const MOST_CLAIMS: usize = 32;

/// The records that a pod's claims are looked up in.
#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub(crate) devices: &'a Devices,
    pub(crate) pods: &'a Pods,
    pub(crate) nodes: &'a Nodes,
}

/// What one pod's claims come to.
#[derive(Default)]
pub(super) struct Claims<'a> {
    /// The claims that are yet to get devices.
    pub(super) open: Vec<(&'a PodClaim, &'a ClaimSpec)>,
    /// The others, each with the terms of the nodes on which its devices can be used.
    pub(super) allocated: Vec<(&'a PodClaim, Vec<Requirements>)>,
}

impl Claims<'_> {
    /// Equal for pods whose open claims ask for the same. `None` if there is no such claim.
    pub(super) fn digest(&self) -> Option<u64> {
        self.open.iter().map(|(_, spec)| spec.digest).reduce(|before, own| digest((before, own)))
    }
}

pub(super) fn refusal(claim: &PodClaim, cause: impl Into<Text>) -> Box<Reason> {
    Box::new(Reason::Devices { claim: claim.title.clone(), cause: cause.into() })
}

/// The pod with a need for each of its resource claims, which has the terms that are given for that claim.
pub(crate) fn with_needs(mut pod: Pod, record: &PodRecord, terms: &[(&PodClaim, Vec<Requirements>)]) -> Pod {
    if record.resource_claims.is_empty() {
        return pod;
    }
    let mut volumes = pod.volume_needs().to_vec();
    for claim in &record.resource_claims {
        let terms = terms.iter().find(|(other, _)| other.title == claim.title).map(|(_, terms)| terms.clone());
        if volumes.iter().all(|known| known.claim != claim.title) {
            volumes.push(VolumeNeed { terms: terms.unwrap_or_default(), ..claim.need() });
        }
    }
    pod.volumes = Some(Arc::new(VolumeNeeds { volumes }));
    pod
}

impl<'a> Resolver<'a> {
    /// A pod that is bound stands for its successor, whose claims are all open.
    pub(super) fn claims(self, pod: &'a PodRecord) -> Result<Claims<'a>, Box<Reason>> {
        let mut claims = Claims::default();
        for (index, claim) in pod.resource_claims.iter().enumerate() {
            if !self.devices.is_on() {
                return Err(Reason::ResourceClaim(claim.name.clone()).into());
            } else if index == MOST_CLAIMS {
                return Err(refusal(claim, format!("is past Tenon's limit of {MOST_CLAIMS} claims in one pod")));
            }
            let is_listed = |other: &PodClaim| other.shareable().is_some() && other.title == claim.title;
            if pod.resource_claims[..index].iter().any(is_listed) {
                continue;
            }
            match self.terms_of_allocation(pod, claim) {
                Some(terms) => claims.allocated.push((claim, terms)),
                None => claims.open.push((claim, self.usable_spec(pod, claim).map_err(|cause| refusal(claim, cause))?)),
            }
        }
        claims.open.retain(|(_, spec)| !spec.requests.is_empty());
        Ok(claims)
    }

    /// Why no node can be planned for the pod or, if it is bound, for its successor.
    pub(crate) fn defect(self, pod: &PodRecord) -> Option<Reason> {
        self.claims(pod).err().map(|reason| *reason)
    }

    /// What to tell a pod that kube-scheduler has neither bound nor found unschedulable, if anything is wrong.
    pub(crate) fn reason_for_stall(self, pod: &PodRecord) -> Option<Reason> {
        self.defect(pod).or_else(|| match (pod.stall.as_deref()?, pod.resource_claims.first()?) {
            (Stall::Failed(message), claim) => {
                Some(*refusal(claim, format!("is not allocated, since kube-scheduler has met an error: {message}")))
            }
            (Stall::Untried, _) => None,
        })
    }

    fn object(self, pod: &PodRecord, claim: &PodClaim) -> Option<&'a ResourceClaimRecord> {
        self.devices.claims.get(&pod.info.namespace, claim.claim.as_ref()?).map(Arc::as_ref)
    }

    fn template(self, pod: &PodRecord, claim: &PodClaim) -> Option<&'a ClaimSpec> {
        self.devices.templates.get(&pod.info.namespace, claim.template.as_ref()?).map(Arc::as_ref)
    }

    fn holders(self, pod: &PodRecord, claim: &PodClaim) -> Vec<&'a PodRecord> {
        let key = claim.shareable().map(|name| Key { namespace: pod.info.namespace.clone(), name: name.clone() });
        key.iter().flat_map(|key| self.pods.holding(key)).collect()
    }

    /// `None` if the claim has no devices, or is about to lose them with its last pods.
    fn terms_of_allocation(self, pod: &PodRecord, claim: &PodClaim) -> Option<Vec<Requirements>> {
        let object = self.object(pod, claim).filter(|object| pod.info.node.is_none() && !object.is_deleting)?;
        let holders = self.holders(pod, claim);
        let mut hosts = holders.iter().filter(|it| it.info.is_active()).filter_map(|it| it.info.node.as_ref());
        match (hosts.find(|node| !self.nodes.leaving().contains(*node)), &object.allocation) {
            (host, Some(allocation)) if host.is_some() || holders.is_empty() => Some(allocation.terms.clone()),
            // A file may leave the status out.
            (Some(host), None) if !object.spec.requests.is_empty() => {
                Some(vec![[(keys::NODE_NAME_FIELD, Requirement::one_of([host.clone()]))].into_iter().collect()])
            }
            _ => None,
        }
    }

    /// An error reads after the claim's title.
    fn usable_spec(self, pod: &PodRecord, claim: &PodClaim) -> Result<&'a ClaimSpec, Text> {
        let is_bound = pod.info.node.is_some();
        let object = self.object(pod, claim).filter(|_| !is_bound || claim.template.is_none());
        if object.is_some_and(|object| object.is_deleting) {
            return Err("is being deleted".into());
        }
        let spec = object.map(|object| &*object.spec).or_else(|| self.template(pod, claim)).ok_or("does not exist")?;
        spec.defect.clone().map_or(Ok(()), Err)?;
        // Its devices are released only once all of those pods have gone, and a move evicts a few at a time.
        let is_other = |other: &&PodRecord| other.info.is_active() && other.age != pod.age;
        if is_bound && !spec.requests.is_empty() && self.holders(pod, claim).iter().any(is_other) {
            return Err("is shared with another pod, and so keeps its pods on their node".into());
        }
        for class in spec.requests.iter().flatten().map(|alternative| &alternative.class) {
            let cause = match self.devices.classes.named(class).map(|record| &record.selectors) {
                Some(Ok(_)) => continue,
                Some(Err(cause)) => cause,
                None => "does not exist",
            };
            return Err(format!("asks for DeviceClass {}, which {cause}", quoted(class)).into());
        }
        Ok(spec)
    }

    /// What the claims that are made for the pod count in a ResourceQuota. Kubernetes counts the most that a request
    /// could get of each class.
    pub(crate) fn quota_usage(self, pod: &PodRecord) -> Resources {
        let (mut usage, one) =
            (Resources::default(), |name: String, count| Resources::from_iter([(name, units(count))]));
        for spec in pod.resource_claims.iter().filter_map(|claim| self.template(pod, claim)) {
            usage.add(&one("count/resourceclaims.resource.k8s.io".into(), 1));
            for alternatives in &spec.requests {
                let mut most = Resources::default();
                for alternative in alternatives {
                    let count = if let Count::Exactly(count) = alternative.count { count } else { MOST_IN_A_CLAIM };
                    most.raise_to(&one(format!("{}.deviceclass.resource.k8s.io/devices", alternative.class), count));
                }
                usage.add(&most);
            }
        }
        usage
    }

    /// What these claims of one pod ask for together.
    pub(super) fn requests<'s>(self, specs: impl Iterator<Item = &'s ClaimSpec>) -> DeviceRequests {
        let mut all = DeviceRequests::default();
        for (claim, spec) in specs.enumerate() {
            let earlier = all.matched_attributes.len();
            all.matched_attributes.extend(spec.matched_attributes.iter().cloned());
            for (request, alternatives) in spec.requests.iter().enumerate() {
                all.alternatives.extend(alternatives.iter().map(|it| {
                    let of_class = self.devices.classes.named(&it.class).into_iter().flat_map(|it| &it.selectors);
                    let selectors = of_class.flatten().chain(&it.selectors).cloned().collect();
                    let constraints = it.constraints.iter().map(|index| earlier + index).collect();
                    Alternative { claim, request, selectors, count: it.count, constraints }
                }));
            }
        }
        all
    }

    /// A node's devices: those that it has published, and the `predicted` ones of the drivers that have yet to.
    pub(super) fn inventory(self, node: &str, predicted: &[Arc<Device>]) -> Inventory {
        let mut inventory = self.devices.published_on(node);
        let awaited = predicted.iter().filter(|device| !self.devices.slices.has_driver(node, &device.driver));
        inventory.devices.extend(awaited.cloned());
        inventory.taken.resize(inventory.devices.len(), false);

        // A bound pod has its devices, even if a file leaves its claims out or their watch is behind.
        let mut seen = BTreeSet::new();
        for pod in self.pods.on(node).filter(|pod| !pod.info.finished && !pod.resource_claims.is_empty()) {
            let claims = pod.resource_claims.iter().take(MOST_CLAIMS);
            let first = claims.filter(|it| it.shareable().is_none_or(|name| seen.insert((&pod.info.namespace, name))));
            let unallocated = first.filter_map(|claim| match self.object(pod, claim) {
                Some(object) => object.allocation.is_none().then_some(&*object.spec),
                None => self.template(pod, claim),
            });
            if let Ok(Some(picks)) = inventory.allocate(&self.requests(unallocated)) {
                inventory.take(&picks);
            }
        }
        inventory
    }

    /// Those of the nodes on which kube-scheduler would find the pod's devices now.
    pub(crate) fn nodes_with_devices<'n>(self, pod: &PodRecord, mut nodes: Vec<&'n str>) -> Vec<&'n str> {
        let Ok(claims) = self.claims(pod) else { return Vec::new() };
        let requests = self.requests(claims.open.iter().map(|(_, spec)| *spec));
        nodes.retain(|node| {
            let name: Labels = [(keys::NODE_NAME_FIELD, *node)].into_iter().collect();
            claims.allocated.iter().all(|(_, terms)| terms.is_empty() || terms.iter().any(|term| term.allow(&name)))
                && matches!(self.inventory(node, &[]).allocate(&requests), Ok(Some(_)))
        });
        nodes
    }
}
