//! Parts the replicas of a workload where that costs nothing.
//!
//! A new node is *crowded* if it holds several of a workload's replicas, and more than half of them all. One of those
//! then goes to spare room on another new node, or changes places with a pod there. Failing that, the node is split in
//! two if they cost no more than it does.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::assign::{Placement, Placements};
use crate::offerings::{NodeOption, OfferingSet, TemplateOfferings};
use crate::pack::PackedNode;
use crate::pack_input::PackedNodeWithPods;
use crate::pass::Pass;
use crate::quotas::Charge;
use crate::replicas::Replicas;
use crate::vector::Vector;

/// A pod is offered to this many nodes on each side of its own. The packer lists like nodes together.
const NEIGHBOURS: usize = 8;
/// A plan with this many nodes gets no more by splitting, since each node costs time and load.
const MOST_NODES: usize = 10;
/// Covers the rounding of a sum of costs.
const LEEWAY: f64 = 1e-9;

/// Whether a plan stays valid with one more node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Splits {
    Allowed,
    Barred,
}

pub(crate) fn part(
    pass: &mut Pass,
    placements: &Placements,
    replicas: &Replicas,
    nodes: &mut Vec<PackedNodeWithPods>,
    splits: Splits,
) {
    let mut counts = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        let workloads = node.pods.iter().filter_map(|&pod| replicas.of_pod[pod]);
        workloads.for_each(|workload| *counts.entry((index, workload)).or_default() += 1);
    }
    let mut parting = Parting { pass, placements, replicas, nodes, counts };
    let mut node = 0;
    while node < parting.nodes.len() {
        let is_crowded = !parting.nodes[node].packed.option.is_special && parting.thin_out(node);
        // Each half gets a turn of its own.
        if !(is_crowded && splits == Splits::Allowed && parting.nodes.len() < MOST_NODES && parting.split(node)) {
            node += 1;
        }
    }
    nodes.iter_mut().for_each(|node| node.pods.sort_unstable());
}

/// A pod that needs nothing of its node but room and labels.
#[derive(Clone, Copy)]
struct MovablePod {
    pod: usize,
    class: usize,
    offerings: OfferingSet,
}

struct Parting<'p, 'a> {
    pass: &'p mut Pass<'a>,
    placements: &'p Placements,
    replicas: &'p Replicas,
    nodes: &'p mut Vec<PackedNodeWithPods>,
    /// By node and workload.
    counts: FxHashMap<(usize, usize), u32>,
}

impl Parting<'_, '_> {
    /// The replicas of the pod's workload on a node.
    fn peers_on(&self, node: usize, pod: usize) -> u32 {
        self.replicas.of_pod[pod].and_then(|workload| self.counts.get(&(node, workload))).copied().unwrap_or(0)
    }

    /// Whether so many replicas of the pod's workload crowd a node.
    fn are_too_many(&self, count: u32, pod: usize) -> bool {
        count > 1 && self.replicas.of_pod[pod].is_some_and(|it| 2 * count > self.replicas.totals[it])
    }

    fn movable(&self, pod: usize) -> Option<MovablePod> {
        let Placement::New(placement) = self.placements.of_pod[pod] else { return None };
        let movable = MovablePod { pod, class: placement.class, offerings: placement.offerings };
        (!self.pass.topology.of_class[placement.class].has_host_rules()).then_some(movable)
    }

    fn spare(&self, node: usize) -> Vector {
        self.nodes[node].packed.option.room.minus(&self.nodes[node].load)
    }

    fn suits(&mut self, node: usize, pod: MovablePod) -> bool {
        let (TemplateOfferings { template, bits }, launchable) =
            (self.nodes[node].packed.part, &mut self.pass.launchable);
        launchable.is_within(bits, launchable.sets.bits_of(pod.offerings, template))
    }

    /// Moves replicas away for as long as they crowd the node. Returns whether some still do.
    fn thin_out(&mut self, node: usize) -> bool {
        let mut stuck = Vec::new();
        for pod in self.nodes[node].pods.clone() {
            let workload = self.replicas.of_pod[pod];
            if self.are_too_many(self.peers_on(node, pod), pod)
                && !stuck.contains(&workload)
                && self.movable(pod).is_some_and(|pod| !self.move_away(pod, node))
            {
                stuck.push(workload);
            }
        }
        !stuck.is_empty()
    }

    fn move_away(&mut self, pod: MovablePod, from: usize) -> bool {
        // Within one template, no pod loses a pool of greater weight.
        let (size, template) = (self.pass.sizes[pod.class], self.nodes[from].packed.part.template);
        let mut targets: Vec<usize> =
            (from.saturating_sub(NEIGHBOURS)..self.nodes.len().min(from + NEIGHBOURS + 1)).collect();
        targets.retain(|&to| {
            let PackedNode { part, option, .. } = &self.nodes[to].packed;
            part.template == template
                && !option.is_special
                && self.peers_on(to, pod.pod) + 1 < self.peers_on(from, pod.pod)
                && self.suits(to, pod)
        });
        targets.sort_by_key(|&to| (self.peers_on(to, pod.pod), to.abs_diff(from)));

        if let Some(&to) = targets.iter().find(|&&to| size.fits(&self.spare(to))) {
            self.carry(pod, from, to);
            return true;
        }
        let exchange = targets.into_iter().find_map(|to| Some((to, self.exchange_for(pod, from, to)?)));
        let Some((to, other)) = exchange else { return false };
        self.carry(pod, from, to);
        self.carry(other, to, from);
        true
    }

    /// A pod on `to` that can change places with this one, and crowds nothing by it.
    fn exchange_for(&mut self, pod: MovablePod, from: usize, to: usize) -> Option<MovablePod> {
        let size = self.pass.sizes[pod.class];
        let (least, most) = (size.minus(&self.spare(to)), size.plus(&self.spare(from)));
        (0..self.nodes[to].pods.len()).find_map(|index| {
            let other = self.movable(self.nodes[to].pods[index])?;
            let size = &self.pass.sizes[other.class];
            let will_do = least.fits(size)
                && size.fits(&most)
                && !self.are_too_many(self.peers_on(from, other.pod) + 1, other.pod)
                && self.suits(from, other);
            will_do.then_some(other)
        })
    }

    fn carry(&mut self, pod: MovablePod, from: usize, to: usize) {
        let (source, size) = (&mut self.nodes[from], self.pass.sizes[pod.class]);
        source.pods.retain(|&other| other != pod.pod);
        source.load = source.load.minus(&size);
        let target = &mut self.nodes[to];
        target.pods.push(pod.pod);
        target.load = target.load.plus(&size);
        if !target.offering_sets.contains(&pod.offerings) {
            target.offering_sets.push(pod.offerings);
        }
        if let Some(workload) = self.replicas.of_pod[pod.pod] {
            *self.counts.entry((from, workload)).or_default() -= 1;
            *self.counts.entry((to, workload)).or_default() += 1;
        }
    }

    /// Replaces the node by two that cost no more and take no more of any quota, if there are such.
    fn split(&mut self, node: usize) -> bool {
        let (leaving, load) = self.second_half(node);
        let PackedNodeWithPods { packed: PackedNode { part, option, .. }, load: whole, pods, .. } = &self.nodes[node];
        if option.is_reserved || leaving.is_empty() || leaving.len() == pods.len() {
            return false;
        }
        let (part, meets_min_values, rest) = (*part, option.meets_min_values, whole.minus(&load));
        let (options, covered) = (self.pass.launchable.node_options(part), self.nodes[node].packed.covered);
        let cheapest = |load: &Vector| {
            let is_plain =
                |it: &&NodeOption| !it.is_special && !it.is_reserved && it.meets_min_values >= meets_min_values;
            let option = options.iter().filter(is_plain).find(|option| load.fits(&option.room))?.clone();
            let charges = self.pass.quotas.charges(&self.pass.launchable, part.template, &option);
            Some(PackedNode { part, option, charges, contents: Vec::new(), covered })
        };
        let halves = cheapest(&rest).zip(cheapest(&load));
        let Some((first, second)) = halves.filter(|(first, second)| self.are_no_dearer([first, second], node)) else {
            return false;
        };
        self.nodes[node].packed = first;
        let (offering_sets, load, pods) = Default::default();
        self.nodes.push(PackedNodeWithPods { packed: second, offering_sets, load, pods });
        leaving.into_iter().for_each(|pod| self.carry(pod, node, self.nodes.len() - 1));
        true
    }

    /// Every other replica of each workload, chosen so that the halves get about the same cores; and their load.
    fn second_half(&self, node: usize) -> (Vec<MovablePod>, Vector) {
        let mut pods: Vec<MovablePod> = self.nodes[node].pods.iter().filter_map(|&pod| self.movable(pod)).collect();
        pods.sort_by_key(|pod| (Reverse(self.pass.sizes[pod.class]), pod.class));
        let fixed = pods.iter().fold(self.nodes[node].load, |load, pod| load.minus(&self.pass.sizes[pod.class]));
        let (mut loads, mut dealt) = ([fixed, Vector::default()], FxHashMap::<Option<usize>, [u32; 2]>::default());
        pods.retain(|pod| {
            let counts = dealt.entry(self.replicas.of_pod[pod.pod]).or_default();
            let half = usize::from((counts[1], loads[1]) < (counts[0], loads[0]));
            counts[half] += 1;
            loads[half] = loads[half].plus(&self.pass.sizes[pod.class]);
            half == 1
        });
        (pods, loads[1])
    }

    fn are_no_dearer(&self, halves: [&PackedNode; 2], node: usize) -> bool {
        let whole = &self.nodes[node].packed;
        let catalog_index = self.pass.launchable.catalog_index(whole.part.template);
        let price = |node: &PackedNode| catalog_index.offering(node.option.offering_id).price;
        let taken = |node: &PackedNode, quota: usize| -> i64 {
            node.charges.iter().filter(|charge| charge.0 == quota).map(|charge| charge.1).sum()
        };
        let is_within = |&(quota, _): &Charge| taken(halves[0], quota) + taken(halves[1], quota) <= taken(whole, quota);
        halves[0].option.cost + halves[1].option.cost <= whole.option.cost + LEEWAY
            && price(halves[0]) + price(halves[1]) <= price(whole)
            && halves.iter().flat_map(|half| &half.charges).all(is_within)
    }
}
