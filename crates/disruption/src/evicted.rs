//! What a replay says of the pods that a move evicts.

use std::ops::Range;

use tenon_model::disruption::{Destination, Target};
use tenon_model::{DemandKind, Pod, without_number};

use crate::blocker::Blocker;
use crate::candidates::Candidates;

/// How a pod came to be on a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It runs on the node with this index.
    Bound(usize),
    /// It needed a node before any move was made.
    Pending,
    /// A move that was made here put it there.
    Moved,
    /// It is the placeholder with this number, and has lost its room on this node.
    Placeholder { kind: DemandKind, number: usize, from: usize },
}

/// An evicted pod.
pub(crate) struct Evicted {
    pub(crate) pod: Pod,
    pub(crate) origin: Origin,
    /// Its move, among those that are played together.
    pub(crate) of: usize,
    /// Where its successor would go.
    pub(crate) target: Option<usize>,
}

impl Evicted {
    /// What keeps its move if it has no place.
    pub(crate) fn blocker(&self) -> Blocker {
        match self.origin {
            Origin::Pending => Blocker::PodsExpected,
            Origin::Bound(_) | Origin::Moved => Blocker::PendingInReplay(self.pod.to_string().into()),
            Origin::Placeholder { kind, .. } => {
                Blocker::TakesRoom(format!("{kind} {}", without_number(&self.pod.to_string())).into())
            }
        }
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        matches!(self.origin, Origin::Placeholder { .. })
    }

    /// Whether it is a request's placeholder, whose room no new node can make up for.
    pub(crate) fn is_booked(&self) -> bool {
        matches!(self.origin, Origin::Placeholder { kind: DemandKind::Request, .. })
    }

    /// `None` for a pod that is on a source only in the what-if. `added` has the nodes that its move launches.
    pub(crate) fn to_target(&self, candidates: &Candidates, added: &Range<usize>) -> Option<Target> {
        let Origin::Bound(source) = self.origin else { return None };
        // `self.pod` may have had its preferences pinned, which the real successor will not.
        let is_same = |pod: &Pod| pod.name == self.pod.name && pod.profile.namespace == self.pod.profile.namespace;
        let (listed, pod) =
            candidates.input.nodes[source].pods(&candidates.snapshot.nodes[source]).find(|(_, pod)| is_same(pod))?;
        let destination = |node| {
            if added.contains(&node) { Destination::Launch(node - added.start) } else { Destination::Node(node) }
        };
        Some(Target { source, pod: listed.successor_of(pod), to: self.target.map(destination) })
    }
}

/// A move that has been made in a what-if.
pub(crate) struct Made {
    /// The nodes that it launched.
    pub(crate) added: Range<usize>,
    pub(crate) evicted: Vec<Evicted>,
}
