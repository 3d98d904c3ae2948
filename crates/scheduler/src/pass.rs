//! One pass over a snapshot: settle domains, pack, and go round again if the budget fell short of what was counted on.

use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::{Assignment, Effect, Plan, PodShape, Settings, Snapshot, Taint, Unplaced, keys};

use crate::assign::{Caps, Fleet, Seat, Seating, assign};
use crate::budget::{Budget, Funds};
use crate::cargo::{Cargo, Loaded};
use crate::class::{Class, classify};
use crate::ladder::{Rung, ladder};
use crate::losses::Losses;
use crate::quote::Quotes;
use crate::shop::{Shop, Source};
use crate::topology::Topology;
use crate::vector::{Lane, Lanes, Vector};
use crate::{FxIndexMap, Progress, claims, diagnose, pack};

/// All that is worked out once for a snapshot.
pub(crate) struct Pass<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) settings: &'a Settings,
    pub(crate) progress: &'a Progress,
    pub(crate) shop: Shop,
    pub(crate) budget: Budget,
    pub(crate) quotes: Quotes,
    pub(crate) topology: Topology,
    pub(crate) fleet: Fleet<'a>,
    pub(crate) classes: Vec<Class<'a>>,
    /// For each class.
    pub(crate) sizes: Vec<Vector>,
    pub(crate) ladders: Vec<Vec<Rung<'a>>>,
    /// The classes in the order in which they are placed.
    pub(crate) order: Vec<usize>,
}

/// Where the pods have ended up.
struct Outcome {
    seating: Seating,
    loaded: Vec<Loaded>,
    /// The pods of each class that have no place.
    left: Vec<Vec<usize>>,
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        settings: &'a Settings,
        source: Source,
        fleet: Fleet<'a>,
        progress: &'a Progress,
    ) -> Self {
        let classes = classify(&snapshot.pending);
        let is_stated = |lane: &Lane| {
            source.stocks.iter().any(|stock| stock.states(lane))
                || snapshot.nodes.iter().any(|node| match lane {
                    Lane::Resource(name) => node.allocatable.stated(name).is_some(),
                    Lane::Attachments(driver) => node.volume_limits.contains_key(driver),
                })
        };
        let lanes = Lanes::new(classes.iter().map(|class| class.sample), is_stated);
        let sizes = classes.iter().map(|class| lanes.size(class.sample)).collect();
        let shapes: Vec<&PodShape> = classes.iter().map(Class::shape).collect();
        let budget = Budget::new(snapshot, source.stocks);
        let mut shop = source.shop(snapshot, settings, &classes, lanes);
        let mut taints =
            snapshot.pools.iter().map(|pool| &pool.taints).chain(snapshot.nodes.iter().map(|node| &node.taints));
        let has_soft_taints =
            taints.any(|taints| taints.iter().any(|taint: &Taint| taint.effect == Effect::PreferNoSchedule));
        let mut pass = Self {
            snapshot,
            settings,
            progress,
            budget,
            quotes: Quotes::default(),
            topology: Topology::new(snapshot, &classes, &mut shop, settings.preferences),
            fleet,
            ladders: shapes.iter().map(|shape| ladder(shape, settings.preferences, has_soft_taints)).collect(),
            order: Vec::new(),
            shop,
            classes,
            sizes,
        };
        pass.order = pass.ordered();
        pass
    }

    /// By priority. Then pods that follow others come after them, and pods with few places to go before those with many.
    fn ordered(&mut self) -> Vec<usize> {
        let zones = self.shop.domains(&keys::ZONE.into());
        let mut order: Vec<usize> = (0..self.classes.len()).collect();
        order.sort_by_cached_key(|&index| {
            let (class, shop) = (&self.classes[index], &mut self.shop);
            let region = self.ladders[index].last().map(|rung| rung.region(class, shop));
            let is_open = |zone| region.is_some_and(|region| !shop.regions.and(region, zone).is_empty());
            let breadth = zones.iter().map(|(_, zone)| *zone).map(is_open).filter(|is_open| *is_open).count();
            let shape = class.shape();
            let follows = !(shape.affinities.is_empty() && shape.preferred_affinities.is_empty());
            (
                Reverse(shape.priority),
                follows,
                breadth,
                Reverse(self.sizes[index].0[0]),
                Reverse(self.sizes[index].0[1]),
            )
        });
        order
    }

    /// Goes round until all that was counted on has its node.
    fn settle(&mut self, mut caps: Caps) -> Outcome {
        let (seating, loaded) = loop {
            let mut seating = assign(self, &caps);
            let cargo = Cargo::new(std::mem::take(&mut seating.lots));
            self.progress.set_queue_depth(cargo.pods());
            let crates = pack::pack(&cargo.goods, &mut self.shop, &self.budget, self.settings, self.progress);
            let loaded = cargo.load(crates);
            if loaded.iter().map(|node| node.pods.len()).sum::<usize>() == cargo.pods() {
                break (seating, loaded);
            }
            let mut is_packed = packed(&loaded, seating.seats.len());
            // A pod that others joined might have had a node without them, so only they are held to blame.
            cargo.anchors().for_each(|pod| is_packed[pod] = true);
            let tickets = seating.seats.iter().zip(is_packed).filter_map(|(seat, is_packed)| match seat {
                Seat::New(ticket) => Some((*ticket, is_packed)),
                Seat::None | Seat::Host(_) => None,
            });
            if !caps.tighten(self, tickets) {
                break (seating, loaded);
            }
        };
        let is_packed = packed(&loaded, seating.seats.len());
        let is_left = |&pod: &usize| !is_packed[pod] && !matches!(seating.seats[pod], Seat::Host(_));
        let left = self.classes.iter().map(|class| class.pods.iter().copied().filter(is_left).collect()).collect();
        Outcome { seating, loaded, left }
    }

    fn losses(&self, outcome: &Outcome) -> Losses {
        self.classes.iter().zip(&outcome.left).map(|(class, left)| (class.shape().priority, left.len())).collect()
    }

    /// The classes whose preferences may have used up the limits or slots that other pods were left without.
    fn spendthrifts(&mut self, outcome: &Outcome) -> Vec<usize> {
        let mut is_short = vec![false; self.shop.pools.len()];
        for class in (0..self.classes.len()).filter(|&class| !outcome.left[class].is_empty()) {
            let Some(rung) = self.ladders[class].last() else { continue };
            let region = rung.region(&self.classes[class], &mut self.shop);
            if self.quotes.get(&mut self.shop, &self.budget, region, &self.sizes[class]).is_some() {
                let parts = self.shop.regions.parts(region);
                parts.iter().for_each(|part| is_short[self.shop.templates[part.template].pool] = true);
            }
        }
        let mut has_drawn = vec![false; self.snapshot.pending.len()];
        for Loaded { bought, pods, .. } in &outcome.loaded {
            if !bought.draws.is_empty() && is_short[self.shop.templates[bought.part.template].pool] {
                pods.iter().for_each(|&pod| has_drawn[pod] = true);
            }
        }
        let is_spendthrift = |&class: &usize| {
            self.ladders[class].last().is_some_and(|rung| rung.dropped > 0)
                && self.classes[class].pods.iter().any(|&pod| has_drawn[pod])
        };
        (0..self.classes.len()).filter(is_spendthrift).collect()
    }

    /// Preferences are kept unless more pods get a place without them.
    fn best_outcome(&mut self) -> Outcome {
        let wishful = self.settle(Caps::default());
        let spendthrifts = self.spendthrifts(&wishful);
        if spendthrifts.is_empty() || self.progress.is_stopped() {
            return wishful;
        }
        let thrifty = self.settle(Caps::without_wishes(self, &spendthrifts));
        if self.losses(&thrifty) < self.losses(&wishful) { thrifty } else { wishful }
    }

    pub(crate) fn plan(&mut self) -> Plan {
        let Outcome { seating, loaded, left } = self.best_outcome();
        let unplaced = self.unplaced(&seating, &loaded, left);
        let mut assigned: Vec<(usize, usize)> = Vec::new();
        for (pod, seat) in seating.seats.iter().enumerate() {
            assigned.extend(if let Seat::Host(node) = seat { Some((*node, pod)) } else { None });
        }
        assigned.sort_unstable();
        let assignment =
            |pods: &[(usize, usize)]| Assignment { node: pods[0].0, pods: pods.iter().map(|at| at.1).collect() };
        let pools = self.snapshot.pools.iter().enumerate();
        let empty = pools.filter(|(pool, _)| self.shop.templates.iter().all(|template| template.pool != *pool));
        Plan {
            empty_pools: empty.map(|(_, pool)| pool.name.clone()).collect(),
            assignments: assigned.chunk_by(|a, b| a.0 == b.0).map(assignment).collect(),
            claims: claims::write(self, loaded),
            unplaced,
        }
    }

    /// What the plan would leave in each account.
    pub(crate) fn funds_left(&mut self) -> Funds {
        let loaded = self.best_outcome().loaded;
        self.funds_after(&loaded)
    }

    fn funds_after(&self, loaded: &[Loaded]) -> Funds {
        let mut funds = self.budget.funds.clone();
        loaded.iter().for_each(|node| funds.pay(&node.bought.draws));
        funds
    }

    fn unplaced(&mut self, seating: &Seating, loaded: &[Loaded], left: Vec<Vec<usize>>) -> Vec<Unplaced> {
        let funds = self.funds_after(loaded);
        // Replicas that differ only in their labels are refused alike.
        let mut reasons = FxIndexMap::default();
        let mut unplaced = Vec::new();
        for (class, pods) in left.into_iter().enumerate() {
            let Some(&last) = pods.last() else { continue };
            let sample = self.classes[class].sample;
            let obstacle = seating.obstacles[class].clone().filter(|_| seating.seats[last] == Seat::None);
            let reason = diagnose::partner_at_limit(self, class, loaded, &funds).or(obstacle).unwrap_or_else(|| {
                let role = &self.topology.roles[class];
                let kind =
                    (Arc::as_ptr(&sample.profile.shape), &sample.volumes, role.touches(usize::MAX), role.shuns.clone());
                reasons.entry(kind).or_insert_with(|| diagnose::reason(self, class, &funds)).clone()
            });
            unplaced.push(Unplaced { pods, reason });
        }
        unplaced
    }
}

fn packed(loaded: &[Loaded], pods: usize) -> Vec<bool> {
    let mut is_packed = vec![false; pods];
    loaded.iter().flat_map(|node| &node.pods).for_each(|&pod| is_packed[pod] = true);
    is_packed
}
