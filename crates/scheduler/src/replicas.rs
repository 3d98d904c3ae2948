//! Where each workload has its replicas, and the zone that each new node should take where prices leave a choice.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Node, NodeStage, PlannedClaim, Text, WorkloadKey, keys};

use crate::assign::{Placement, Placements};
use crate::collections::FxIndexSet;
use crate::pass::Pass;

/// The workloads of the pending pods. Each goes by its index.
#[derive(Debug, Default)]
pub(crate) struct Replicas {
    /// The workload of each pending pod.
    pub(crate) of_pod: Vec<Option<usize>>,
    /// For each workload, the replicas that run or that the plan places.
    pub(crate) totals: Vec<u32>,
    zones: FxHashMap<Text, ZoneCounts>,
}

#[derive(Debug, Default)]
struct ZoneCounts {
    nodes: u32,
    /// For each workload.
    replicas: Vec<u32>,
}

impl Replicas {
    /// The pods on new nodes count in the totals, but in no zone yet.
    pub(crate) fn count(pass: &Pass, placements: &Placements) -> Self {
        let (mut workloads, mut of_pod) = (FxIndexSet::<WorkloadKey>::default(), vec![None; placements.of_pod.len()]);
        for class in &pass.classes {
            let workload = class.sample.profile.workload().map(|key| workloads.insert_full(key).0);
            class.pods.iter().for_each(|&pod| of_pod[pod] = workload);
        }
        let mut replicas = Self { totals: vec![0; workloads.len()], of_pod, zones: FxHashMap::default() };

        let mut known = FxHashMap::default();
        for node in pass.snapshot.nodes.iter().filter(|node| node.stage != NodeStage::Leaving) {
            let running = node.pods.iter().filter_map(|pod| {
                let entry = known.entry(Arc::as_ptr(&pod.profile));
                *entry.or_insert_with(|| workloads.get_index_of(&pod.profile.workload()?))
            });
            replicas.add(Some(node), running);
            node.labels.get(keys::ZONE).into_iter().for_each(|zone| replicas.zone(zone).nodes += 1);
        }
        for (pod, placement) in placements.of_pod.iter().enumerate() {
            match *placement {
                Placement::Existing(node) => replicas.add(Some(&pass.snapshot.nodes[node]), replicas.of_pod[pod]),
                Placement::New(_) => replicas.add(None, replicas.of_pod[pod]),
                Placement::None => {}
            }
        }
        replicas
    }

    fn zone(&mut self, zone: &Text) -> &mut ZoneCounts {
        self.zones.entry(zone.clone()).or_insert_with(|| ZoneCounts { nodes: 0, replicas: vec![0; self.totals.len()] })
    }

    fn add(&mut self, node: Option<&Node>, workloads: impl IntoIterator<Item = usize>) {
        for workload in workloads {
            self.totals[workload] += 1;
            if let Some(zone) = node.and_then(|node| node.labels.get(keys::ZONE)) {
                self.zone(zone).replicas[workload] += 1;
            }
        }
    }

    /// Of the zones with one price, each claim takes the one that has the least of its pods' workloads, and then the
    /// one with the fewest nodes. It still allows the others.
    pub(crate) fn take_zones_in_turn(mut self, claims: &mut [PlannedClaim]) {
        // Claims with no choice go first, so that the others make up for them.
        let (open, fixed): (Vec<_>, Vec<_>) = claims.iter_mut().partition(|claim| claim.preferred_zone().is_some());
        for claim in fixed.into_iter().chain(open) {
            let workloads: Vec<usize> = claim.pods.iter().filter_map(|&pod| self.of_pod[pod]).collect();
            let crowding = |zone: &Text| {
                let Some(counts) = self.zones.get(zone) else { return (0, 0) };
                let millionths = |&at: &usize| u64::from(counts.replicas[at]) * 1_000_000 / u64::from(self.totals[at]);
                (workloads.iter().map(millionths).sum::<u64>(), counts.nodes)
            };
            if let Some(offering) = claim.tied_offerings().min_by_key(|offering| crowding(&offering.zone)).cloned() {
                claim.offering = offering;
            }
            let counts = self.zone(&claim.offering.zone);
            counts.nodes += 1;
            workloads.into_iter().for_each(|workload| counts.replicas[workload] += 1);
        }
    }
}
