//! Whether new nodes may hold more pods of a spread over host names than its `maxSkew`.
//!
//! A new node starts empty, so as a rule it gets `maxSkew` pods. It can hold more if every other host, the other new
//! nodes included, holds nearly as many. That is known only after packing.

use rustc_hash::FxHashMap;

use crate::assign::{Placement, Placements};
use crate::collections::FxIndexMap;
use crate::pack_input::PackedNodeWithPods;
use crate::pass::Pass;
use crate::topology::{ALWAYS, HostSpread};

/// What a plan leaves on the hosts of one spread.
pub(crate) struct HostCounts {
    max_skew: u32,
    /// The least count among the snapshot's nodes, if any is a host.
    least_on_existing: Option<u32>,
    least_on_new: u32,
    most_on_new: u32,
    is_short: bool,
}

impl HostCounts {
    /// For each required spread over host names. `left` has the pods of each class that have no place.
    pub(crate) fn of(
        pass: &Pass,
        placements: &Placements,
        new_nodes: &[PackedNodeWithPods],
        left: &[Vec<usize>],
    ) -> impl Iterator<Item = Self> {
        let mut spreads = FxIndexMap::<HostSpread, Vec<usize>>::default();
        for (class, pod_topology) in pass.topology.of_class.iter().enumerate() {
            pod_topology.host_spreads(ALWAYS).for_each(|spread| spreads.entry(spread).or_default().push(class));
        }

        // For each of their counters, the node and the class of each pod that adds to it.
        let mut added: FxHashMap<usize, Vec<(usize, usize)>> =
            spreads.keys().map(|spread| (spread.counter, Vec::new())).collect();
        for (index, node) in new_nodes.iter().enumerate().filter(|_| !spreads.is_empty()) {
            for &pod in &node.pods {
                let Placement::New(placement) = placements.of_pod[pod] else { continue };
                for counter in pass.topology.of_class[placement.class].added_counters() {
                    added.get_mut(counter).into_iter().for_each(|pods| pods.push((index, placement.class)));
                }
            }
        }
        spreads.into_iter().map(move |(spread, owners)| {
            let by_node = || added[&spread.counter].chunk_by(|a, b| a.0 == b.0);
            // Only the spread's own pods are sure to be on nodes that it counts.
            let owned =
                |pods: &[(usize, usize)]| pods.iter().filter(|pod| owners.binary_search(&pod.1).is_ok()).count();
            let least_on_new = by_node().map(owned).min().filter(|_| by_node().count() == new_nodes.len());
            let hosts = pass.topology.hosts(&spread, &pass.snapshot.nodes);
            Self {
                max_skew: spread.max_skew,
                least_on_existing: hosts.map(|node| placements.nodes[node].occupancy.count(spread.counter)).min(),
                least_on_new: least_on_new.unwrap_or(0) as u32,
                most_on_new: by_node().map(<[_]>::len).max().unwrap_or(0) as u32,
                is_short: owners.iter().any(|&class| !left[class].is_empty()),
            }
        })
    }

    /// Whether fuller nodes may place more pods, or need fewer nodes. In a cluster with no host yet, the author of a
    /// spread wants several, so there only a shortage counts.
    pub(crate) fn invite_fuller_nodes(&self) -> bool {
        self.most_on_new >= self.max_skew && self.least_on_existing.map_or(self.is_short, |least| least > 0)
    }

    /// How far the fullest new node is above `maxSkew`.
    pub(crate) fn excess(&self) -> u32 {
        self.most_on_new.saturating_sub(self.max_skew)
    }

    /// Whether a still fuller node would be too far ahead of a node that exists.
    pub(crate) fn is_beyond_existing_hosts(&self) -> bool {
        self.least_on_existing.is_some_and(|least| self.excess() >= least)
    }

    pub(crate) fn are_within_skew(&self) -> bool {
        self.excess() <= self.least_on_new.min(self.least_on_existing.unwrap_or(u32::MAX))
    }
}
