//! From a pod's mounts, through claims, volumes and classes, to what they ask of a node.

use std::sync::Arc;

use tenon_model::{Reason, Requirement, Text, VolumeNeed, VolumeNeeds, keys};

use super::claims::{ClaimRequest, PvcRecord};
use super::index::Storage;
use super::mounts::{Mount, Mounts};
use super::supply::Supply;
use crate::Source;

/// Whose volumes are meant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The pod's own.
    Itself(Source),
    /// Those of the pod that will replace it, which gets ephemeral volumes of its own.
    Successor,
}

#[derive(Default)]
pub(crate) struct Resolved {
    /// As much as is known, even of broken volumes: one that is being deleted is still attached.
    pub(crate) needs: Option<Arc<VolumeNeeds>>,
    /// Why the pod can be placed nowhere.
    pub(crate) ignored_reason: Option<Reason>,
    /// The PersistentVolumes that the claims are bound to.
    pub(crate) volumes: Vec<Text>,
}

impl Resolved {
    /// The names of the PersistentVolumes and of their claims.
    pub(crate) fn names(&self) -> impl Iterator<Item = Text> {
        let claims = self.needs.iter().flat_map(|needs| &needs.volumes).map(|need| &need.claim);
        self.volumes.iter().chain(claims).cloned()
    }
}

impl Storage {
    /// A claim or a disk that two replicas on different nodes could not both mount.
    pub(crate) fn single_writer_volume<'m>(&self, namespace: &str, mounts: &'m Mounts) -> Option<&'m Text> {
        mounts.as_slice().iter().find_map(|mount| match mount {
            Mount::Claim(name) => {
                self.claims.get(namespace, name).is_none_or(|it| it.request.modes.is_one_node()).then_some(name)
            }
            Mount::Disk { id, .. } => Some(id),
            Mount::Ephemeral { .. } | Mount::PerReplica { .. } => None,
        })
    }

    /// For the pod with this namespace and name.
    pub(crate) fn resolve(&self, (namespace, pod): (&Text, &Text), mounts: &Mounts, purpose: Purpose) -> Resolved {
        let mut resolved = Resolved::default();
        let mut needs = Vec::new();
        for mount in mounts.as_slice() {
            let mut need = VolumeNeed { claim: mount.claim_name(pod), ..VolumeNeed::default() };
            // A claim that is yet to be made, by a controller or for a successor, goes by its class.
            let outcome = match (mount, self.claims.get(namespace, &need.claim)) {
                (Mount::Disk { driver, .. }, _) => {
                    need.driver = Some(driver.clone());
                    Ok(())
                }
                (Mount::Ephemeral { request, .. }, _) if purpose == Purpose::Successor => {
                    self.unbound(namespace, request, &mut need)
                }
                (_, Some(claim)) => {
                    resolved.volumes.extend(claim.volume.clone());
                    self.claimed(namespace, claim, &mut need)
                }
                (Mount::Ephemeral { request, .. }, None) if purpose == Purpose::Itself(Source::Files) => {
                    self.unbound(namespace, request, &mut need)
                }
                (Mount::PerReplica { request, .. }, None) => self.unbound(namespace, request, &mut need),
                (Mount::Claim(_) | Mount::Ephemeral { .. }, None) => Err("does not exist".into()),
            };
            if let Err(cause) = outcome {
                resolved
                    .ignored_reason
                    .get_or_insert(Reason::BrokenVolume { claim: need.claim.clone(), cause: cause.into() });
            }
            needs.push(need);
        }
        // A claim that is mounted twice is one volume.
        needs.sort_by(|a, b| a.claim.cmp(&b.claim));
        needs.dedup_by(|a, b| a.claim == b.claim);
        resolved.needs = (!needs.is_empty()).then(|| Arc::new(VolumeNeeds { volumes: needs }));
        resolved
    }

    fn claimed(&self, namespace: &Text, claim: &PvcRecord, need: &mut VolumeNeed) -> Result<(), String> {
        let mut outcome = match &claim.volume {
            Some(volume) => self.bound(volume, &claim.request, need),
            None => self.unbound(namespace, &claim.request, need),
        };
        // The choice has been made, and the room that it takes may be missing from what the driver publishes.
        if let Some(node) = &claim.selected_node {
            need.terms = vec![[(keys::NODE_NAME_FIELD, Requirement::one_of([node.clone()]))].into_iter().collect()];
            (need.free_volumes, outcome) = (None, Ok(()));
        }
        claim.defect.map_or(outcome, |defect| Err(defect.into()))
    }

    fn bound(&self, name: &str, request: &ClaimRequest, need: &mut VolumeNeed) -> Result<(), String> {
        let refusal = |defect| format!("is bound to PersistentVolume {name}, which {defect}");
        let volume = self.volumes.named(name).ok_or_else(|| refusal("does not exist"))?;
        (need.driver, need.terms) = (volume.driver.clone(), volume.terms.clone());
        need.access = self.access(volume.driver.as_deref(), [request.modes, volume.modes]);
        volume.defect.map_or(Ok(()), |defect| Err(refusal(defect)))
    }

    fn unbound(&self, namespace: &Text, request: &ClaimRequest, need: &mut VolumeNeed) -> Result<(), String> {
        if let Some(volume) = self.volume_reserved_for(namespace, &need.claim) {
            return self.bound(volume, request, need);
        }
        let Supply { driver, terms, access, free_volumes, defect } = self.supply(request);
        *need = VolumeNeed { claim: need.claim.clone(), driver, terms, access, free_volumes };
        defect.map_or(Ok(()), Err)
    }
}
