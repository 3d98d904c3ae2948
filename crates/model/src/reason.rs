//! Why a pod gets no node. Each reason prints as one sentence that names the object or label at fault.

use std::fmt;
use std::sync::Arc;

use crate::keys;
use crate::limit::Limit;
use crate::pod::HostPort;
use crate::quantity::Quantity;
use crate::requirement::Requirement;
use crate::taint::Taint;
use crate::text::Text;
use crate::volume::{Access, ClaimTitle};

/// Why a pod gets no node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The pod cannot be read.
    #[error("the pod's {field} is not valid: {cause}")]
    Invalid {
        /// The path of the field.
        field: Text,
        /// What is wrong with it.
        cause: Text,
    },
    /// A volume can never be attached as things stand.
    #[error("PersistentVolumeClaim {claim} {cause}")]
    BrokenVolume {
        /// The claim's name.
        claim: Text,
        /// What is wrong with it, as in "does not exist".
        cause: Text,
    },
    /// A volume is on nodes that cannot take the pod, or is being made for one.
    #[error("{} ties the pod to certain nodes, and none of them can take it", ClaimTitle(claim))]
    VolumeOnNode {
        /// The claim's name.
        claim: Text,
    },
    /// Other claims have taken the volumes that would do.
    #[error("PersistentVolumeClaim {claim} needs a free PersistentVolume, and none is left where the pod could run")]
    NoFreeVolume {
        /// The claim's name.
        claim: Text,
    },
    /// Another pod uses the claim.
    #[error("another pod uses {}, which {}", ClaimTitle(claim), what_sharing_means(*access))]
    SharedVolume {
        /// The claim's name.
        claim: Text,
        /// What it allows.
        access: Access,
    },
    /// The pod uses dynamic resource allocation, which is not planned for in this cluster.
    #[error(
        "the pod uses resource claim {0}, and Tenon plans for those only with --ignore-dra-requests=false, in a \
         cluster that lets it list resource.k8s.io/v1"
    )]
    ResourceClaim(Text),
    /// A resource claim can get no devices as things stand.
    #[error("{claim} {cause}")]
    Devices {
        /// The claim or its template, with its kind.
        claim: Text,
        /// What is wrong with it, as in "does not exist".
        cause: Text,
    },
    /// The pod consumes a request that has no room.
    #[error("the pod waits for {request}: {cause}")]
    Request {
        /// The request, as `Kind namespace/name`.
        request: Text,
        /// Why it has none.
        cause: Text,
    },
    /// The pod asks to stay off every pool's nodes.
    #[error("the pod asks for a node without the karpenter.sh/nodepool label")]
    OptedOut,
    /// There is nothing to launch from.
    #[error("no existing node has room for the pod, and no NodePool is ready to launch one")]
    NoPools,
    /// The pod names the nodes that it wants.
    #[error("the pod requires {key} {requirement}, which no new node can meet, and no such node can take it")]
    NamedHost {
        /// The label or field.
        key: Text,
        /// What is required of it.
        requirement: Requirement,
    },
    /// Every pool refuses.
    #[error("{nearest}{}", OtherPools(*others))]
    Refused {
        /// The pool that comes closest.
        nearest: PoolRefusal,
        /// How many more refuse.
        others: usize,
    },
    /// A spread constraint leaves no domain.
    #[error("the pod's spread over {key} allows no more pods in any domain where it could get a node")]
    Spread {
        /// The topology key.
        key: Text,
    },
    /// A spread constraint has too few domains.
    #[error("the pod's spread over {key} has minDomains {wanted} but reaches only {found}, and those are at maxSkew")]
    MinDomains {
        /// The topology key.
        key: Text,
        /// `minDomains`.
        wanted: u32,
        /// The domains there are.
        found: u32,
    },
    /// Pod affinity leaves no domain.
    #[error("the pod's affinity over {key} finds no matching pod in any domain where it could get room")]
    Affinity {
        /// The topology key.
        key: Text,
    },
    /// The pod must join another on a new node, which a limit keeps too small.
    #[error("the pod's affinity needs room beside pod {partner}, and for a node that large {refusal}")]
    PartnerAtLimit {
        /// The other pod, as `namespace/name`.
        partner: Text,
        /// The limit.
        refusal: PoolRefusal,
    },
    /// Pod anti-affinity, the pod's own or another's, leaves no domain.
    #[error("pod anti-affinity over {key} rules out every domain where the pod could get a node")]
    AntiAffinity {
        /// The topology key.
        key: Text,
    },
    /// The batch is more varied than one pass can hold.
    #[error("the pending pods request more than {limit} kinds of resource, so those that need {resource} must wait")]
    TooManyResources {
        /// A resource that was left out.
        resource: Text,
        /// The most kinds in one pass.
        limit: usize,
    },
    /// The pass was stopped before it got to the pod.
    #[error("planning for all the pending pods ran out of time, so the pod waits for a later pass")]
    OutOfTime,
}

impl Reason {
    /// The name of the PersistentVolumeClaim at fault, if one is.
    pub fn claim_mut(&mut self) -> Option<&mut Text> {
        match self {
            Self::BrokenVolume { claim, .. }
            | Self::VolumeOnNode { claim }
            | Self::NoFreeVolume { claim }
            | Self::SharedVolume { claim, .. }
            | Self::Refused { nearest: PoolRefusal { refusal: Refusal::Volume { claim, .. }, .. }, .. } => Some(claim),
            _ => None,
        }
    }
}

fn what_is_needed<'a>(claim: &str, key: &'a str) -> &'a str {
    if ClaimTitle(claim).of_devices().is_some() && key.starts_with(keys::DEVICES_FIELD) { "devices" } else { key }
}

fn what_sharing_means(access: Access) -> &'static str {
    match access {
        Access::OnePod => "is ReadWriteOncePod",
        Access::OneNode => "attaches to one node, and that node cannot take this pod too",
        Access::OneZone | Access::ManyNodes => "is made in one zone, and this pod can get no node there",
    }
}

struct OtherPools(usize);

impl fmt::Display for OtherPools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => Ok(()),
            1 => f.write_str(", and the other NodePool cannot take the pod either"),
            others => write!(f, ", and none of the {others} other NodePools can take the pod either"),
        }
    }
}

/// One pool's refusal of a pod.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("NodePool {pool} {refusal}")]
pub struct PoolRefusal {
    /// The pool's name.
    pub pool: Text,
    /// Why it refuses.
    pub refusal: Refusal,
}

/// Why a pool cannot launch a node for a pod. It reads after the pool's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The pool's requirements match nothing.
    #[error("has no instance type that meets its own requirement on {key}")]
    Empty {
        /// The requirement that removed the last types.
        key: Text,
    },
    /// A taint is not tolerated.
    #[error("has the taint {0}, which the pod does not tolerate")]
    Taint(Taint),
    /// A node selector or affinity cannot be met.
    #[error("cannot launch a node with {key} {requirement}, which the pod requires")]
    Label {
        /// The label.
        key: Text,
        /// What the pod requires of it.
        requirement: Box<Requirement>,
    },
    /// A volume is out of reach, or the nodes lack the devices of a resource claim.
    #[error("cannot launch a node with the {} that {} needs", what_is_needed(claim, key), ClaimTitle(claim))]
    Volume {
        /// The claim's name.
        claim: Text,
        /// The label.
        key: Text,
    },
    /// The pod spreads or gathers over a label that the nodes would lack.
    #[error("launches no node with the label {key}, which is one of the pod's topology keys")]
    TopologyKey {
        /// The label.
        key: Text,
    },
    /// A daemon has the port.
    #[error("runs DaemonSet {daemon} on its nodes, which takes host port {port}")]
    DaemonPort {
        /// The DaemonSet, as `namespace/name`.
        daemon: Text,
        /// The port.
        port: HostPort,
    },
    /// Anti-affinity or spread keeps the pod and a daemon apart.
    #[error("runs DaemonSet {daemon} on its nodes, and the pod may not share a kubernetes.io/hostname with it")]
    DaemonConflict {
        /// The DaemonSet, as `namespace/name`.
        daemon: Text,
    },
    /// No type is large enough.
    #[error(
        "has no instance type with room for the pod's {requested} of {resource} (the most that the pod could get is {most})"
    )]
    TooLarge {
        /// The resource.
        resource: Text,
        /// The pod's request.
        requested: Quantity,
        /// The most that is left beside the daemons, on types that suit the pod otherwise.
        most: Quantity,
    },
    /// No type is large enough for the daemons alone.
    #[error("has no instance type with room for its DaemonSets, of which {daemon} requests {taken} of {resource}")]
    DaemonsTooLarge {
        /// The DaemonSet that requests most, as `namespace/name`.
        daemon: Text,
        /// The resource.
        resource: Text,
        /// Its request.
        taken: Quantity,
    },
    /// A type would be large enough but for the daemons.
    #[error("has at most {most} of {resource} for the pod's {requested} beside DaemonSets such as {daemon}")]
    Crowded {
        /// The DaemonSet that requests most, as `namespace/name`.
        daemon: Text,
        /// The resource.
        resource: Text,
        /// The pod's request.
        requested: Quantity,
        /// The most that is left beside the daemons.
        most: Quantity,
    },
    /// What would do is sold out.
    #[error("has instance types that suit the pod, but none is available now")]
    Unavailable,
    /// What would do is reserved, and taken.
    #[error("has no free slot left in the capacity reservations that suit the pod")]
    ReservationsFull,
    /// Too little choice would be left.
    #[error("has minValues {wanted} on {key}, and a node for the pod would leave only {found}")]
    MinValues {
        /// The label.
        key: Text,
        /// `minValues`.
        wanted: usize,
        /// The values left.
        found: usize,
    },
    /// A limit would be passed.
    #[error("{}", .0.refusal())]
    Limit(Arc<Limit>),
    /// A small node is within the limit, but a claim must also allow larger ones.
    #[error("has minValues {wanted} on {key}, and so much choice includes nodes past {limit}")]
    LimitByMinValues {
        /// The label.
        key: Text,
        /// `minValues`.
        wanted: usize,
        /// The limit.
        limit: Arc<Limit>,
    },
}
