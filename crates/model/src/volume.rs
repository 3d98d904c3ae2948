//! What a pod's persistent volumes ask of a node. A resource claim asks the same things: a node that meets some terms,
//! and one node for all the pods that share it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::keys;
use crate::labels::LabelSource;
use crate::requirement::Requirements;
use crate::text::Text;

/// Comes before the number in the name of a placeholder, or of a claim of its own. No object's name can have it.
pub(crate) const NUMBER_MARK: char = '#';

/// The name of a pod or a claim, less the number that tells placeholders apart.
pub fn without_number(name: &str) -> &str {
    name.split_once(NUMBER_MARK).map_or(name, |(stem, _)| stem)
}

/// What a pod's persistent volumes ask of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VolumeNeeds {
    /// One entry for each distinct PersistentVolumeClaim, and then one for each resource claim.
    pub volumes: Vec<VolumeNeed>,
}

/// What one claim asks of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VolumeNeed {
    /// The claim's name, in the pod's namespace. That of a resource claim follows its kind, as [`ClaimTitle`] has it.
    pub claim: Text,
    /// The CSI driver whose attach limit the volume counts against.
    pub driver: Option<Text>,
    /// Where the volume is or can be had. One term must hold; none means anywhere.
    pub terms: Vec<Requirements>,
    /// What it means for several pods to use the claim.
    pub access: Access,
    /// Set if no volume is made for the claim, so that it must be bound to one of these.
    pub free_volumes: Option<Arc<FreeVolumes>>,
}

/// Prints a [`VolumeNeed::claim`] with its kind.
#[derive(Clone, Copy, Debug)]
pub struct ClaimTitle<'a>(pub &'a str);

impl<'a> ClaimTitle<'a> {
    /// The kind and the name, if it is a ResourceClaim or a ResourceClaimTemplate.
    pub fn of_devices(self) -> Option<(&'static str, &'a str)> {
        let (kind, name) = self.0.split_once(' ')?;
        Some((["ResourceClaim", "ResourceClaimTemplate"].into_iter().find(|known| *known == kind)?, name))
    }
}

impl fmt::Display for ClaimTitle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.of_devices().unwrap_or(("PersistentVolumeClaim", self.0));
        write!(f, "{kind} {name}")
    }
}

/// Where the pods that share a claim can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Access {
    /// Wherever its terms hold.
    #[default]
    ManyNodes,
    /// In one zone: the volume is yet to be made, in the zone of the first pod.
    OneZone,
    /// On one node. kube-scheduler would bind a pod elsewhere, but the volume could not be attached there.
    OneNode,
    /// Only one of them can: the claim is `ReadWriteOncePod`.
    OnePod,
}

/// A PersistentVolume that no claim has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FreeVolume {
    /// Its name.
    pub name: Text,
    /// Where it is. One term must hold; none means anywhere.
    pub terms: Vec<Requirements>,
}

impl FreeVolume {
    /// The host names that can reach it, if it is local to some.
    fn hosts(&self) -> Option<Vec<&Text>> {
        let listed = self.terms.iter().map(|term| term.get(keys::HOSTNAME)?.listed());
        let hosts: Vec<_> = listed.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
        (!hosts.is_empty()).then_some(hosts)
    }
}

/// The PersistentVolumes that suit a claim. Each can be bound to only one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FreeVolumes {
    /// Whether a new node brings more, as it does where a DaemonSet publishes local disks.
    pub come_with_new_nodes: bool,
    local: BTreeMap<Text, Vec<FreeVolume>>,
    not_local: Vec<FreeVolume>,
    count: usize,
}

impl FreeVolumes {
    /// `volumes` come in the order in which Kubernetes picks them, the smallest first.
    pub fn new(volumes: Vec<FreeVolume>, come_with_new_nodes: bool) -> Self {
        let mut all = Self { come_with_new_nodes, local: BTreeMap::new(), not_local: Vec::new(), count: volumes.len() };
        for volume in volumes {
            match volume.hosts() {
                Some(hosts) => {
                    hosts.into_iter().for_each(|host| all.local.entry(host.clone()).or_default().push(volume.clone()))
                }
                None => all.not_local.push(volume),
            }
        }
        all
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Those that name no host, and so may be within reach of a node that is yet to be launched.
    pub fn not_local(&self) -> &[FreeVolume] {
        &self.not_local
    }

    /// Those that a node with these labels can reach.
    pub fn within_reach<'a>(&'a self, node: &impl LabelSource) -> impl Iterator<Item = &'a FreeVolume> {
        let local = node.label(keys::HOSTNAME).and_then(|host| self.local.get(host));
        let all = local.into_iter().flatten().chain(&self.not_local);
        all.filter(move |volume| volume.terms.is_empty() || volume.terms.iter().any(|term| term.allow(node)))
    }
}
