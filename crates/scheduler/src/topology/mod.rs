//! The rules between pods: spread, affinity, anti-affinity, host ports and shared volumes.
//!
//! Rules over host names become counters on each node, which the packer keeps. Rules over any other key become counts
//! for each domain, which are settled before packing. A *partner* is a pod that satisfies another's pod affinity.

mod builder;
mod domain_counts;
mod occupancy;
mod pod_topology;
mod selectors;
mod tenants;
mod volumes;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Daemon, LabelPrefilter, Node, Pod, PodProfile, PreferencePolicy, Snapshot};

pub(crate) use domain_counts::{ALWAYS, CountScope, Domain, DomainCounts, Key, Rule, RuleKind};
pub(crate) use occupancy::{CounterUpdate, NO_CAP, Occupancy};
pub(crate) use pod_topology::{HostAffinity, HostSpread, PodTopology, SharedAttachments};

use crate::class::Class;
use crate::node_match::{SoftTaints, first_untolerated, selects};
use crate::offerings::{Launchable, OfferingSet};
use crate::progress::Progress;
use crate::vector::{Dimensions, Vector};
use builder::{BoundPod, PodState, TopologyBuilder};
use domain_counts::{Filter, is_staying};
use volumes::SharedClaims;

/// One of the snapshot's nodes, with the daemons that are yet to come. A leaving node has no room.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExistingNode {
    pub(crate) free: Vector,
    pub(crate) occupancy: Occupancy,
}

/// All that changes as pods are placed.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopologyState {
    pub(crate) nodes: Vec<ExistingNode>,
    pub(crate) domain_counts: Vec<DomainCounts>,
    /// Each counter's sum over all nodes.
    pub(crate) totals: Vec<u32>,
}

impl TopologyState {
    pub(crate) fn count(&mut self, updates: &[CounterUpdate]) {
        updates.iter().for_each(|update| self.totals[update.counter] += update.adds);
    }
}

#[derive(Debug)]
pub(crate) struct Topology {
    /// One for each class.
    pub(crate) of_class: Vec<PodTopology>,
    /// The cluster before any pod is placed.
    pub(crate) state: TopologyState,
    scopes: Vec<CountScope>,
    keys: Vec<Key>,
    filters: Vec<Filter>,
    /// For each counter, the daemons that add to it or cap it.
    daemon_updates: FxHashMap<usize, Vec<(usize, CounterUpdate)>>,
}

/// The distinct profiles of daemons, and of the running pods that may matter to the pending ones.
struct BoundPods<'a> {
    profiles: Vec<(&'a PodProfile, BoundPod)>,
    /// Indexes into `profiles`, for the daemons in their order.
    daemons: Vec<usize>,
    /// The index of each pod's node, and that of its profile; in the order of the nodes.
    pods: Vec<(usize, usize)>,
    shared_claims: SharedClaims<'a>,
}

impl<'a> BoundPods<'a> {
    fn read(
        snapshot: &'a Snapshot,
        classes: &[Class],
        shared_claims: SharedClaims<'a>,
        builder: &mut TopologyBuilder<'a, '_>,
        progress: &Progress,
    ) -> Self {
        let prefilter = LazyCell::new(|| LabelPrefilter::new(classes.iter().map(|class| &*class.sample.profile)));
        let (mut profiles, mut states, mut pods) = (Vec::new(), Vec::new(), Vec::new());
        let mut add = |profile: &'a PodProfile, state| {
            profiles.push((profile, builder.read_bound(profile)));
            states.push(state);
            profiles.len() - 1
        };
        let daemons = snapshot.daemons.iter().map(|daemon| add(&daemon.profile, PodState::Active)).collect();
        let mut known = [FxHashMap::default(), FxHashMap::default()];
        for (index, node) in snapshot.nodes.iter().enumerate() {
            let active = node.counted_pods().map(|pod| (PodState::Active, pod));
            let terminating = node.terminating.iter().filter(|_| is_staying(node));
            for (state, Pod { profile, .. }) in active.chain(terminating.map(|pod| (PodState::Terminating, pod))) {
                // A terminating daemon's successor is among the daemons that are yet to come.
                let matters = || match profile.daemon_set {
                    Some(_) => state == PodState::Active,
                    None => prefilter.may_matter(profile),
                };
                let entry = known[state as usize].entry(Arc::as_ptr(profile));
                let position = entry.or_insert_with(|| matters().then(|| add(profile, state)));
                pods.extend(position.map(|position| (index, position)));
            }
        }
        for ((profile, bound_pod), state) in profiles.iter_mut().zip(states).take_while(|_| !progress.gives_up()) {
            builder.finish_bound(bound_pod, profile, state);
        }
        Self { profiles, daemons, pods, shared_claims }
    }
}

impl Topology {
    /// It is left unfinished if the pass is given up.
    pub(crate) fn new<'a>(
        snapshot: &'a Snapshot,
        classes: &[Class<'a>],
        launchable: &mut Launchable,
        policy: PreferencePolicy,
        progress: &Progress,
    ) -> Self {
        let dimensions = launchable.dimensions.clone();
        let mut builder = TopologyBuilder::new(snapshot, launchable);

        // Every rule must be read before any pod can know which selectors match it.
        let profiles = || classes.iter().map(|class| &*class.sample.profile);
        let mut of_class: Vec<PodTopology> = profiles().map(|profile| builder.read_pending(profile, policy)).collect();
        let shared_claims = SharedClaims::read(&mut builder, classes, &mut of_class);
        let bound_pods = BoundPods::read(snapshot, classes, shared_claims, &mut builder, progress);
        of_class
            .iter_mut()
            .zip(profiles())
            .take_while(|_| !progress.gives_up())
            .for_each(|(pod_topology, profile)| builder.finish_pending(pod_topology, profile));

        // The set of counters and domains is now final, so each can start at zero.
        let scopes: Vec<CountScope> = builder.domain_counts.keys().map(|(_, scope)| *scope).collect();
        let empty = |scope: &CountScope| DomainCounts { counts: vec![0; builder.keys[scope.key].domains], total: 0 };
        let domain_counts = scopes.iter().map(empty).collect();
        let mut topology = Self {
            of_class,
            state: TopologyState { nodes: Vec::new(), domain_counts, totals: vec![0; builder.counter_count()] },
            scopes,
            keys: builder.keys.into_values().collect(),
            filters: builder.filters.into_values().collect(),
            daemon_updates: FxHashMap::default(),
        };

        // Daemons are kept by counter, since each new node will have them too.
        for (daemon, &index) in bound_pods.daemons.iter().enumerate() {
            for update in &bound_pods.profiles[index].1.updates {
                topology.daemon_updates.entry(update.counter).or_default().push((daemon, *update));
            }
        }
        topology.count_bound_pods(snapshot, &bound_pods, &dimensions);
        topology
    }

    fn count_bound_pods<'a>(&mut self, snapshot: &'a Snapshot, bound_pods: &BoundPods<'a>, dimensions: &Dimensions) {
        let daemons = &snapshot.daemons;

        // A daemon whose pod is on a node already must not be counted there twice. Static pods of several pools may
        // have one name.
        let owners = |(profile, _): &(&PodProfile, BoundPod)| {
            let Some(name) = &profile.daemon_set else { return Vec::new() };
            let owns = |daemon: &Daemon| daemon.name == *name && daemon.profile.namespace == profile.namespace;
            (0..daemons.len()).filter(|&daemon| owns(&daemons[daemon])).collect()
        };
        let owners: Vec<Vec<usize>> = bound_pods.profiles.iter().map(owners).collect();
        let mut listed = bound_pods.pods.iter().peekable();
        let mut is_there = vec![false; daemons.len()];
        for (index, node) in snapshot.nodes.iter().enumerate() {
            // Start from what the node's pods take, and add them to every count that matches them.
            let (mut taken, mut occupancy) = (dimensions.load(&node.requested, &node.attached), Occupancy::default());
            is_there.fill(false);
            while let Some(&(_, profile)) = listed.next_if(|(node, _)| *node == index) {
                self.count_bound_pod(&bound_pods.profiles[profile].1, index, &mut occupancy);
                owners[profile].iter().for_each(|&daemon| is_there[daemon] = true);
            }
            if !is_staying(node) {
                self.state.nodes.push(ExistingNode::default());
                continue;
            }
            bound_pods.shared_claims.used_on(node).for_each(|user| self.count_bound_pod(user, index, &mut occupancy));
            bound_pods.shared_claims.attachments_of(node).for_each(|update| occupancy.add(&[update], 1));
            // Leave room for the daemons that are yet to come.
            for daemon in (0..daemons.len()).filter(|&daemon| !is_there[daemon] && runs_on(&daemons[daemon], node)) {
                let (profile, bound_pod) = &bound_pods.profiles[bound_pods.daemons[daemon]];
                taken = taken.plus(&dimensions.load(&profile.shape.requests, &BTreeMap::new()));
                occupancy.add(&bound_pod.updates, 1);
            }
            let free = dimensions.room(&node.allocatable, &node.volume_limits).minus(&taken);
            self.state.nodes.push(ExistingNode { free, occupancy });
        }
    }

    fn count_bound_pod(&mut self, bound_pod: &BoundPod, node: usize, occupancy: &mut Occupancy) {
        occupancy.add(&bound_pod.updates, 1);
        self.state.count(&bound_pod.updates);
        for &counts_id in &bound_pod.counted_in {
            if let Some(domain) = self.domain_of_node(counts_id, node) {
                self.state.domain_counts[counts_id].add(domain);
            }
        }
    }

    /// The snapshot's nodes that are domains of the spread. A leaving node is one, and an empty one, until it has gone,
    /// unless the spread heeds its taint.
    pub(crate) fn hosts(&self, spread: &HostSpread, nodes: &[Arc<Node>]) -> impl DoubleEndedIterator<Item = usize> {
        (0..nodes.len()).filter(move |&node| {
            spread.filter.is_none_or(|filter| self.filters[filter].of_node[node])
                && (!spread.honors_taints || is_staying(&nodes[node]))
        })
    }

    pub(crate) fn key(&self, counts_id: usize) -> &Key {
        &self.keys[self.scopes[counts_id].key]
    }

    /// The domain in which a pod on this node counts, if it does.
    pub(crate) fn domain_of_node(&self, counts_id: usize, node: usize) -> Option<Domain> {
        let counts = self.scopes[counts_id].filter.is_none_or(|filter| self.filters[filter].of_node[node]);
        self.key(counts_id).of_node[node].filter(|_| counts)
    }

    /// The offerings in pieces, in each of which a pod counts in one domain or in none.
    pub(crate) fn split(
        &self,
        counts_id: usize,
        offerings: OfferingSet,
        launchable: &mut Launchable,
    ) -> Vec<(Option<Domain>, OfferingSet)> {
        let filter = self.scopes[counts_id].filter.map(|filter| self.filters[filter].offerings);
        let inside = filter.map_or(offerings, |filter| launchable.sets.and(offerings, filter));
        let mut pieces: Vec<_> = self
            .key(counts_id)
            .of_offerings
            .iter()
            .map(|&(domain, at)| (domain, launchable.sets.and(inside, at)))
            .collect();
        pieces.extend(filter.map(|filter| (None, launchable.sets.minus(offerings, filter))));
        pieces.retain(|(_, piece)| !piece.is_empty());
        pieces
    }

    /// Whether running pods close the node's domain to this one.
    pub(crate) fn is_repelled(&self, pod_topology: &PodTopology, node: usize) -> bool {
        let is_closed = |&counts_id: &usize| {
            self.domain_of_node(counts_id, node)
                .is_some_and(|domain| self.state.domain_counts[counts_id].counts[domain] > 0)
        };
        pod_topology.repelled_by.iter().any(is_closed)
    }

    /// The offerings outside the domains that running pods close to this one.
    pub(crate) fn without_repelled(
        &self,
        pod_topology: &PodTopology,
        mut offerings: OfferingSet,
        launchable: &mut Launchable,
    ) -> OfferingSet {
        for &counts_id in &pod_topology.repelled_by {
            let is_closed = |domain: Domain| self.state.domain_counts[counts_id].counts[domain] > 0;
            for (_, closed) in
                self.key(counts_id).of_offerings.iter().filter(|(domain, _)| domain.is_some_and(is_closed))
            {
                offerings = launchable.sets.minus(offerings, *closed);
            }
        }
        offerings
    }

    /// Lowers the caps by what daemons add on new nodes, and returns the daemons that the pod cannot live with.
    pub(crate) fn allow_for_daemons(
        &self,
        updates: &mut [CounterUpdate],
        offerings: OfferingSet,
        launchable: &mut Launchable,
    ) -> Vec<usize> {
        let mut clashes = Vec::new();
        for update in updates {
            let Some(daemons) = self.daemon_updates.get(&update.counter) else { continue };
            let is_met = |(daemon, _): &&(usize, CounterUpdate)| {
                !launchable.sets.and(offerings, launchable.daemon_offerings[*daemon]).is_empty()
            };
            let met: Vec<_> = daemons.iter().filter(is_met).collect();
            let added: u32 = met.iter().map(|(_, theirs)| theirs.adds).sum();
            let is_crowded = update.adds + added > update.cap;
            let repels =
                |theirs: &CounterUpdate| (theirs.cap == 0 && update.adds > 0) || (is_crowded && theirs.adds > 0);
            clashes.extend(met.iter().filter(|(_, theirs)| repels(theirs)).map(|(daemon, _)| *daemon));
            if !is_crowded && update.cap != NO_CAP {
                update.cap -= added;
            }
        }
        clashes
    }

    /// What a pod does to a new node if its required spreads over host names may exceed their skew by so much. One that
    /// counts daemons or needs several domains may not.
    pub(crate) fn updates_on_new_node(&self, class: usize, dropped: usize, excess: u32) -> Vec<CounterUpdate> {
        let pod_topology = &self.of_class[class];
        pod_topology.updates_with(dropped, |spread| {
            let may_exceed = spread.min_domains <= 1
                && !self.daemon_updates.contains_key(&spread.counter)
                && pod_topology.host_spreads(ALWAYS).any(|required| required == *spread);
            spread.max_skew.saturating_add(if may_exceed { excess } else { 0 })
        })
    }

    /// The new nodes on which a daemon adds to the counter.
    pub(crate) fn served_by_daemons(&self, counter: usize, launchable: &mut Launchable) -> OfferingSet {
        let partners = self.daemon_updates.get(&counter).into_iter().flatten().filter(|(_, update)| update.adds > 0);
        partners.fold(OfferingSet::EMPTY, |offerings, (daemon, _)| {
            launchable.sets.or(offerings, launchable.daemon_offerings[*daemon])
        })
    }
}

fn runs_on(daemon: &Daemon, node: &Node) -> bool {
    let shape = &daemon.profile.shape;
    first_untolerated(&node.taints, &shape.tolerations, SoftTaints::Ignore).is_none()
        && selects(shape, node)
        && !node.lacks_device_of(shape)
}
