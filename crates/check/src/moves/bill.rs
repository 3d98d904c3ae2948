//! What moves take off the bill under commitments. It is worked out here anew, one commitment at a time.

use std::collections::BTreeMap;

use tenon_model::disruption::Move;
use tenon_model::{CapacityType, Commitment, Coverage, Instance, NodeStage, PlanRates, Snapshot};

use crate::placements::NewNode;

/// How many there are of each instance.
type Counts = BTreeMap<Instance, i64>;

/// The fleet as the moves so far leave it.
pub(super) struct Bill<'a> {
    snapshot: &'a Snapshot,
    /// For each of the snapshot's nodes, until it goes.
    nodes: Vec<Option<Instance>>,
    counts: Counts,
}

/// How a commitment covers an instance.
struct Cover {
    /// The lowest is applied first: AWS's step, then the rate's share of the price, then the size or the rate.
    turn: [f64; 3],
    /// The share of the commitment that one instance takes.
    share: f64,
}

impl<'a> Bill<'a> {
    /// `None` if there are no commitments, since prices then add up.
    pub(super) fn new(snapshot: &'a Snapshot) -> Option<Self> {
        snapshot.commitments.first()?;
        let nodes = snapshot.nodes.iter().map(|node| {
            Instance::of_node(node, &snapshot.pools).filter(|_| node.stage != NodeStage::Leaving && !node.in_move)
        });
        let (nodes, mut counts): (Vec<_>, _) = (nodes.collect(), Counts::new());
        nodes.iter().flatten().for_each(|instance| *counts.entry(instance.clone()).or_default() += 1);
        Some(Self { snapshot, nodes, counts })
    }

    /// Makes the move, and returns the least that it saves in dollars an hour, whichever options are launched.
    pub(super) fn make(&mut self, planned: &Move, new_nodes: &[NewNode]) -> f64 {
        let before = self.dollars(&[]);
        for instance in planned.remove.iter().filter_map(|&node| self.nodes[node].take()) {
            *self.counts.entry(instance).or_default() -= 1;
        }

        // Each claim in turn gets each of its worst options, while the others get their dearest.
        let worst: Vec<Vec<Instance>> = new_nodes.iter().map(|new| self.worst_options(new)).collect();
        let dearest = worst.iter().filter_map(|options| options.iter().max_by_key(|it| it.effective_price()));
        let (dearest, mut after): (Vec<&Instance>, _) = (dearest.collect(), self.dollars(&[]));
        for (index, options) in worst.iter().filter(|options| !options.is_empty()).enumerate() {
            for option in options {
                let mut launched = dearest.clone();
                launched[index] = option;
                after = after.max(self.dollars(&launched));
            }
        }
        planned.launch.iter().filter_map(Instance::of_claim).for_each(|it| *self.counts.entry(it).or_default() += 1);
        before - after
    }

    /// Of the options that the same commitments cover, the dearest.
    fn worst_options(&self, new: &NewNode) -> Vec<Instance> {
        let mut by_cover = BTreeMap::<Vec<bool>, Instance>::new();
        for option in &new.types {
            for offering in option.offerings.iter().filter(|offering| offering.available) {
                let instance = Instance::of_offering(option.instance_type, offering);
                let cover = self.snapshot.commitments.iter().map(|it| self.cover(it, &instance).is_some()).collect();
                let known = by_cover.entry(cover).or_insert_with(|| instance.clone());
                *known = std::cmp::max_by_key(known.clone(), instance, Instance::effective_price);
            }
        }
        by_cover.into_values().collect()
    }

    /// What the fleet and `more` cost beyond the commitments.
    fn dollars(&self, more: &[&Instance]) -> f64 {
        let counted = self.counts.iter().map(|(instance, count)| (instance, *count as f64));
        let mut uncovered: Vec<(&Instance, f64)> =
            counted.chain(more.iter().map(|&instance| (instance, 1.0))).collect();
        let extras: f64 = uncovered.iter().map(|(instance, count)| instance.extras.dollars() * count).sum();
        let mut covers = Vec::new();
        for (kind, &(instance, _)) in uncovered.iter().enumerate() {
            for (index, commitment) in self.snapshot.commitments.iter().enumerate() {
                covers.extend(self.cover(commitment, instance).map(|cover| (cover, instance, kind, index)));
            }
        }
        covers.sort_by(|a, b| {
            let by_turn = a.0.turn.iter().zip(&b.0.turn).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne());
            by_turn.unwrap_or_else(|| (b.1.price, a.1).cmp(&(a.1.price, b.1)))
        });
        let mut unused = vec![1.0_f64; self.snapshot.commitments.len()];
        for (Cover { share, .. }, _, kind, commitment) in covers {
            let covered = uncovered[kind].1.min(unused[commitment] / share);
            uncovered[kind].1 -= covered;
            unused[commitment] -= covered * share;
        }
        extras + uncovered.iter().map(|(instance, count)| instance.price.dollars() * count).sum::<f64>()
    }

    fn cover(&self, commitment: &Commitment, instance: &Instance) -> Option<Cover> {
        let price = instance.price.dollars();
        let cover = match &commitment.coverage {
            _ if instance.capacity_type != CapacityType::OnDemand => return None,
            Coverage::ReservedInstances { .. } if !instance.is_shared_linux => return None,
            Coverage::ReservedInstances { instance_type, count, zone: Some(zone) } => {
                let is_same = (instance_type, zone) == (&instance.instance_type, &instance.zone);
                is_same.then(|| Cover { turn: [1.0, 0.0, 0.0], share: 1.0 / f64::from(*count) })?
            }
            Coverage::ReservedInstances { instance_type, count, zone: None } => {
                let listed = self.snapshot.pools.iter().find_map(|pool| pool.catalog.get(instance_type));
                let is_of_family = match listed {
                    Some(listed) => Instance::family_of(listed) == instance.family,
                    None => instance_type.split('.').next() == Some(&instance.family),
                };
                let bought = listed.map_or_else(|| Instance::size_by_name(instance_type), |it| Instance::size_of(it));
                let [size, bought] = match bought {
                    Some(bought) => [instance.size.filter(|_| is_of_family)?, bought].map(f64::from),
                    None => (*instance_type == instance.instance_type).then_some([1.0, 1.0])?,
                };
                Cover { turn: [2.0, 0.0, size], share: size / bought / f64::from(*count) }
            }
            Coverage::SavingsPlan { family: Some(family), .. } if *family != instance.family => return None,
            Coverage::SavingsPlan { family, rates } => {
                let paid = match rates.exact.get(&instance.instance_type) {
                    Some(rate) => rate.nanos() as f64 / instance.price.nanos() as f64,
                    None => f64::from(PlanRates::WHOLE.saturating_sub(rates.discount?)) / f64::from(PlanRates::WHOLE),
                };
                let step = if family.is_some() { 3.0 } else { 4.0 };
                Cover { turn: [step, paid, paid * price], share: paid * price / commitment.cost.dollars() }
            }
        };
        (cover.share.is_finite() && cover.share > 0.0).then_some(cover)
    }
}
