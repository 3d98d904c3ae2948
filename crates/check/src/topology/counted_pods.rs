//! The pods that topology rules count: those that the plan places, those that run, and daemons yet to start.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ptr;

use rustc_hash::FxHashMap;
use tenon_model::{LabelPrefilter, Node, NodeStage, Pod, PodProfile, Text, VolumeNeed};

use super::domains::{DomainCache, NodeRef};
use super::pod_index::{OnNode, PodIndex};
use crate::placements::{Placements, PriorPlacement};

/// A pod that the plan places, and where.
#[derive(Clone, Copy)]
pub(super) struct NewPod<'a> {
    pub(super) node_ref: NodeRef,
    pub(super) pod: &'a Pod,
    pub(super) prior: PriorPlacement,
}

/// A daemon's pod that is yet to start on a node that the plan gives pods to.
#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub(super) node_ref: NodeRef,
    /// Whether it runs whichever offering is launched.
    pub(super) is_certain: bool,
}

impl OnNode for NewPod<'_> {
    fn node_ref(&self) -> NodeRef {
        self.node_ref
    }
}

impl OnNode for Awaited {
    fn node_ref(&self) -> NodeRef {
        self.node_ref
    }
}

/// A PersistentVolumeClaim, and the pods with it that the plan places.
pub(super) struct Claimants<'a> {
    pub(super) need: &'a VolumeNeed,
    pub(super) pods: Vec<NewPod<'a>>,
}

/// Every pod that counts, and every domain.
pub(super) struct CountedPods<'l, 'a> {
    pub(super) placements: &'l Placements<'a>,
    pub(super) domain_cache: DomainCache<'l, 'a>,
    pub(super) new_pods: PodIndex<'a, NewPod<'a>>,
    pub(super) running: PodIndex<'a, NodeRef>,
    pub(super) terminating: PodIndex<'a, NodeRef>,
    pub(super) daemons: PodIndex<'a, Awaited>,
}

impl<'l, 'a> CountedPods<'l, 'a> {
    pub(super) fn new(placements: &'l Placements<'a>) -> Self {
        let new_pods = new_pods(placements);
        Self {
            placements,
            domain_cache: DomainCache::new(placements),
            running: bound(placements, &new_pods, Node::counted_pods),
            // A terminating daemon's successor is among the daemons that are yet to start.
            terminating: bound(placements, &new_pods, |node| {
                node.terminating
                    .iter()
                    .filter(|pod| pod.profile.daemon_set.is_none() && node.stage != NodeStage::Leaving)
            }),
            new_pods,
            daemons: daemons(placements),
        }
    }

    /// The running pods, and the terminating ones.
    pub(super) fn bound(&self) -> [&PodIndex<'a, NodeRef>; 2] {
        [&self.running, &self.terminating]
    }

    /// The pods that the plan places with each claim that `is_picked`.
    pub(super) fn by_claim(&self, is_picked: fn(&VolumeNeed) -> bool) -> BTreeMap<(&'a Text, &'a Text), Claimants<'a>> {
        let mut claims = BTreeMap::new();
        for new_pod in self.new_pods.groups.iter().flat_map(|group| &group.members) {
            for need in new_pod.pod.volume_needs().iter().filter(|need| is_picked(need)) {
                let entry = claims.entry((&new_pod.pod.profile.namespace, &need.claim));
                entry.or_insert(Claimants { need, pods: Vec::new() }).pods.push(*new_pod);
            }
        }
        claims
    }
}

fn new_pods<'a>(placements: &Placements<'a>) -> PodIndex<'a, NewPod<'a>> {
    let on_nodes = placements.used.iter().map(|used| (NodeRef::Node(used.index), &used.pods));
    let on_claims = placements.claims.iter().enumerate().map(|(index, new)| (NodeRef::Claim(index), &new.pods));
    let members = on_nodes.chain(on_claims).flat_map(|(node_ref, pods)| {
        pods.iter().map(move |placed| (&*placed.pod.profile, NewPod { node_ref, pod: placed.pod, prior: placed.prior }))
    });
    PodIndex::new(placements.snapshot, members)
}

fn bound<'a, P: Iterator<Item = &'a Pod>>(
    placements: &Placements<'a>,
    new_pods: &PodIndex<'a, NewPod<'a>>,
    pods_of: impl Fn(&'a Node) -> P,
) -> PodIndex<'a, NodeRef> {
    let nodes = placements.snapshot.nodes.iter().enumerate();
    let members = nodes.flat_map(|(index, node)| pods_of(node).map(move |pod| (&*pod.profile, NodeRef::Node(index))));
    let prefilter = LazyCell::new(|| LabelPrefilter::new(new_pods.groups.iter().map(|group| group.profile)));
    let mut known = FxHashMap::default();
    let may_matter = |(profile, _): &(&PodProfile, NodeRef)| {
        *known.entry(ptr::from_ref(*profile)).or_insert_with(|| prefilter.may_matter(profile))
    };
    PodIndex::new(placements.snapshot, members.filter(may_matter))
}

fn daemons<'a>(placements: &Placements<'a>) -> PodIndex<'a, Awaited> {
    let mut members = Vec::new();
    let mut add = |node_ref, sets: &[&[usize]]| {
        let mut all = sets.concat();
        all.sort_unstable();
        for runs in all.chunk_by(|a, b| a == b) {
            let daemon = runs.first().and_then(|&index| placements.snapshot.daemons.get(index));
            members.extend(daemon.map(|it| (&*it.profile, Awaited { node_ref, is_certain: runs.len() == sets.len() })));
        }
    };
    placements.used.iter().for_each(|used| add(NodeRef::Node(used.index), &[&used.awaited]));
    placements.claims.iter().enumerate().for_each(|(index, new)| add(NodeRef::Claim(index), &new.daemon_sets()));
    PodIndex::new(placements.snapshot, members)
}
