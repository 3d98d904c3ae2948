//! Pods, cut down to what decides where they may run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use crate::keys;
use crate::labels::Labels;
use crate::requirement::Requirements;
use crate::resources::Resources;
use crate::selector::Selector;
use crate::taint::Toleration;
use crate::text::Text;
use crate::volume::{VolumeNeed, VolumeNeeds, without_number};

/// One pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    /// Its name within the profile's namespace.
    pub name: Text,
    /// What it shares with its replicas.
    pub profile: Arc<PodProfile>,
    /// What its persistent volumes and its resource claims ask of a node, if it has any.
    pub volumes: Option<Arc<VolumeNeeds>>,
}

impl Pod {
    /// What each of its claims asks of a node.
    pub fn volume_needs(&self) -> &[VolumeNeed] {
        self.volumes.as_ref().map_or(&[], |needs| &needs.volumes)
    }
}

/// Prints `namespace/name`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.profile.namespace, self.name)
    }
}

/// What replicas have in common. Equal profiles should share one allocation: the scheduler works once for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodProfile {
    /// The namespace.
    pub namespace: Text,
    /// The pod's labels.
    pub labels: Labels,
    /// What the pod asks of a node.
    pub shape: Arc<PodShape>,
    /// The name of the [`Daemon`] that the pod belongs to: its DaemonSet, or the static pod that it mirrors.
    pub daemon_set: Option<Text>,
}

impl PodProfile {
    /// A digest that is the same in every process of one build. It leaves out the zone and region labels, which
    /// binding copies from the node to the pod since Kubernetes 1.35. It also leaves out claimed devices, whose number
    /// may depend on the node.
    pub fn key(&self) -> ProfileKey {
        if self.shape.requests.iter().any(|(name, _)| keys::counts_claimed_devices(name)) {
            let stated = self.shape.requests.iter().filter(|(name, _)| !keys::counts_claimed_devices(name));
            let requests = stated.map(|(name, amount)| (name.clone(), amount)).collect();
            return Self { shape: Arc::new(PodShape { requests, ..PodShape::clone(&self.shape) }), ..self.clone() }
                .key();
        }
        let is_copied = |key: &str| key == keys::ZONE || key == keys::REGION;
        if self.labels.iter().any(|(key, _)| is_copied(key)) {
            let own = self.labels.iter().filter(|(key, _)| !is_copied(key));
            return Self { labels: own.map(|(key, value)| (key.clone(), value.clone())).collect(), ..self.clone() }
                .key();
        }
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.hash(&mut hasher);
        ProfileKey(hasher.finish())
    }
}

/// Names a [`PodProfile`] on a claim. A key that no longer matches costs only the memory of a packing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProfileKey(pub u64);

impl ProfileKey {
    /// The key of a pod that has this profile. Replicas with volumes of their own cannot take each other's places,
    /// but the placeholders of a set can.
    pub fn with_volumes(self, pod: &Pod) -> Self {
        let claims = pod.volume_needs().iter().map(|volume| without_number(&volume.claim).as_bytes());
        Self(claims.fold(self.0, |key, claim| xxhash_rust::xxh3::xxh3_64_with_seed(claim, key)))
    }
}

/// What a pod asks of a node. Node label keys are canonical (see [`crate::keys::canonical`]).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodShape {
    /// Requests as kube-scheduler counts them, one `pods` included.
    pub requests: Resources,
    /// The pod's priority.
    pub priority: i32,
    /// `spec.nodeSelector`.
    pub node_selector: Requirements,
    /// The terms of the required node affinity, one of which must hold; none means no constraint.
    pub node_terms: Vec<Requirements>,
    /// The terms of the preferred node affinity.
    pub preferred_node_terms: Vec<Preferred<Requirements>>,
    /// The tolerations.
    pub tolerations: Vec<Toleration>,
    /// The host ports.
    pub host_ports: Vec<HostPort>,
    /// The topology spread constraints, hard and soft.
    pub spreads: Vec<Spread>,
    /// Required pod affinity.
    pub affinities: Vec<PodAffinityTerm>,
    /// Required pod anti-affinity.
    pub anti_affinities: Vec<PodAffinityTerm>,
    /// Preferred pod affinity.
    pub preferred_affinities: Vec<Preferred<PodAffinityTerm>>,
    /// Preferred pod anti-affinity.
    pub preferred_anti_affinities: Vec<Preferred<PodAffinityTerm>>,
}

impl PodShape {
    /// Whether it asks for an extended resource, such as a GPU, or claims a device.
    pub fn wants_device(&self) -> bool {
        self.requests.iter().any(|(name, _)| name.contains('/'))
    }
}

/// A wish and its weight.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Preferred<T> {
    /// From 1 to 100.
    pub weight: i32,
    /// What is wished for.
    pub term: T,
}

/// A topology spread constraint. It counts pods of its own pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// The node label whose values are the domains.
    pub topology_key: Text,
    /// The pods that count, with `matchLabelKeys` merged in.
    pub selector: Selector,
    /// How far a domain may be ahead of the emptiest; at least 1.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as zero; at least 1.
    pub min_domains: u32,
    /// `DoNotSchedule`, as opposed to `ScheduleAnyway`.
    pub required: bool,
    /// Whether only nodes that match the pod's node selector and required affinity count.
    pub honors_node_affinity: bool,
    /// Whether only nodes whose taints the pod tolerates count.
    pub honors_taints: bool,
}

/// A term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    /// The node label whose values are the domains.
    pub topology_key: Text,
    /// The pods meant, with `matchLabelKeys` and `mismatchLabelKeys` merged in.
    pub selector: Selector,
    /// Where to look for them.
    pub namespaces: Namespaces,
}

/// The namespaces that are named, and those that are selected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Namespaces {
    /// Holds the pod's own namespace when the term gives neither names nor a selector.
    pub names: BTreeSet<Text>,
    /// Picks namespaces by their labels.
    pub selector: Selector,
}

impl Namespaces {
    /// Whether `namespace` is among them, given every namespace's labels.
    pub fn contains(&self, namespace: &str, labels: &BTreeMap<Text, Labels>) -> bool {
        self.names.contains(namespace)
            || match labels.get(namespace) {
                Some(labels) => self.selector.matches(labels),
                // The API server gives every namespace this label, so files need not list them.
                None => {
                    self.selector != Selector::Nothing
                        && self.selector.matches(&[("kubernetes.io/metadata.name", namespace)].into_iter().collect())
                }
            }
    }
}

/// A transport protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
    /// SCTP.
    Sctp,
}

/// A port that a pod opens on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// The protocol.
    pub protocol: Protocol,
    /// The port.
    pub port: u16,
    /// The address, or `None` for all of them.
    pub ip: Option<IpAddr>,
}

impl HostPort {
    /// Whether one node cannot have both.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.protocol, self.port) == (other.protocol, other.port) && self.ip.zip(other.ip).is_none_or(|(a, b)| a == b)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        };
        write!(f, "{}/{protocol}", self.port)
    }
}

/// A DaemonSet or a static pod, as the pod that it would put on a new node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Daemon {
    /// Its name, in the profile's namespace.
    pub name: Text,
    /// Its pod, with the tolerations that the DaemonSet controller adds.
    pub profile: Arc<PodProfile>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quantity::Quantity;

    fn profile(labels: &[(&str, &str)]) -> PodProfile {
        let requests = [("cpu", Quantity::from_units(2))].into_iter().collect();
        let shape = Arc::new(PodShape { requests, priority: 7, ..PodShape::default() });
        PodProfile { namespace: "shop".into(), labels: labels.iter().copied().collect(), shape, daemon_set: None }
    }

    #[test]
    fn a_key_stays_what_claims_have_stored() {
        assert_eq!(profile(&[("app", "web")]).key(), ProfileKey(13_509_373_142_862_809_416));
    }

    #[test]
    fn a_key_is_the_same_once_binding_has_copied_the_nodes_zone_and_region_to_the_pod() {
        let (app, zone) = (("app", "web"), ("topology.kubernetes.io/zone", "a"));
        let bound = profile(&[app, zone, ("topology.kubernetes.io/region", "r")]);
        assert_eq!(bound.key(), profile(&[app]).key());
        assert_ne!(bound.key(), profile(&[("app", "api"), zone]).key());
    }
}
