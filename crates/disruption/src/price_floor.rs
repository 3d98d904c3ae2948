//! The least that new nodes for some pods could cost.
//!
//! Most moves that are thought of would not pay, and this tells so in a hundredth of the time of a plan. It looks only
//! at the sum of the pods' cores, memory and number, so it never asks for more than a plan would.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tenon_model::{Daemon, Effect, Pod, PodShape, Pool, Price, Resources, Snapshot, keys};

use crate::bill::RunningBill;

/// A search for the cheapest cover settles for the price of fractions of nodes after this many steps.
const MOST_STEPS: usize = 500;
/// Sums of floats may be off by this much.
const ROUNDING: f64 = 1e-9;

/// Cores, bytes and pods.
type Load = [f64; 3];

fn load(resources: &Resources) -> Load {
    [keys::CPU, keys::MEMORY, keys::PODS].map(|name| resources.get(name).as_f64())
}

fn less(a: Load, b: Load) -> Load {
    [0, 1, 2].map(|dimension| (a[dimension] - b[dimension]).max(0.0))
}

fn fits(load: Load, room: Load) -> bool {
    (0..3).all(|dimension| load[dimension] <= room[dimension] + ROUNDING)
}

fn tolerates(shape: &PodShape, pool: &Pool) -> bool {
    pool.taints
        .iter()
        .all(|taint| taint.effect == Effect::PreferNoSchedule || taint.is_tolerated_by(&shape.tolerations))
}

#[derive(Clone, Copy)]
struct Size {
    dollars: f64,
    room: Load,
}

/// What some pools sell.
struct TypesOnSale {
    /// Cheapest first, each with more of something than any before it.
    sizes: Vec<Size>,
    /// Prices for a core and a byte at which no size is worth more than it costs.
    rates: Vec<[f64; 2]>,
}

pub(crate) struct PriceFloor<'a> {
    snapshot: &'a Snapshot,
    /// By the indexes of their pools.
    by_pools: FxHashMap<Vec<usize>, Rc<TypesOnSale>>,
}

impl<'a> PriceFloor<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, by_pools: FxHashMap::default() }
    }

    /// No new nodes that hold these pods in the sources' place add less to the bill. The answer is rough beyond `most`.
    pub(crate) fn least_on(&mut self, bill: &RunningBill, sources: &[usize], pods: &[&Pod], most: Price) -> Price {
        let discount = bill.most_discount(sources, &self.snapshot.pools);
        self.least(pods, most + discount).saturating_sub(discount)
    }

    /// The same at their prices.
    fn least(&mut self, pods: &[&Pod], most: Price) -> Price {
        let pools = &self.snapshot.pools;
        let is_open = |&pool: &usize| pods.iter().any(|pod| tolerates(&pod.profile.shape, &pools[pool]));
        let on_sale = self.on_sale((0..pools.len()).filter(is_open).collect());
        let loads = || pods.iter().map(|pod| load(&pod.profile.shape.requests));
        let sum = loads().fold([0.0; 3], |sum, load| [0, 1, 2].map(|dimension| sum[dimension] + load[dimension]));
        let alone = |load| on_sale.sizes.iter().find(|size| fits(load, size.room)).map_or(0.0, |size| size.dollars);
        let mut steps = MOST_STEPS;
        let cover = on_sale.cover(sum, on_sale.sizes.len(), most.dollars() * (1.0 + 1e-6) + 1e-6, &mut steps);
        let least = loads().map(alone).fold(if steps == 0 { on_sale.fractions(sum) } else { cover }, f64::max);
        Price::from_nanos(((least - ROUNDING) * 1e9) as u64)
    }

    fn on_sale(&mut self, pools: Vec<usize>) -> Rc<TypesOnSale> {
        if let Some(known) = self.by_pools.get(&pools) {
            return known.clone();
        }
        let sizes = match pools[..] {
            [only] => sizes(&self.snapshot.pools[only], &self.snapshot.daemons),
            _ => pools.iter().flat_map(|&pool| self.on_sale(vec![pool]).sizes.clone()).collect(),
        };
        self.by_pools.entry(pools).or_insert(Rc::new(TypesOnSale::new(sizes))).clone()
    }
}

/// Each type at its lowest price, less the daemons that are sure to run on it.
fn sizes(pool: &Pool, daemons: &[Daemon]) -> Vec<Size> {
    let is_sure = |shape: &&PodShape| {
        let wants_device = shape.wants_device();
        shape.node_selector.is_empty() && shape.node_terms.is_empty() && tolerates(shape, pool) && !wants_device
    };
    let mut overhead = Resources::default();
    daemons.iter().map(|daemon| &*daemon.profile.shape).filter(is_sure).for_each(|shape| overhead.add(&shape.requests));
    let asked = pool.catalog.decided(&pool.requirements);
    let priced = pool.catalog.instance_types().iter().filter_map(|kind| {
        let sold = kind.offerings.iter().filter(|offering| offering.available && asked.allow(&(offering, &**kind)));
        let free = sold.filter(|offering| offering.reservation.as_ref().is_none_or(|slots| slots.free > 0));
        let dollars = free.map(|offering| offering.price).min()?.dollars();
        Some(Size { dollars, room: less(load(&kind.allocatable), load(&overhead)) })
    });
    priced.collect()
}

impl TypesOnSale {
    fn new(mut all: Vec<Size>) -> Self {
        all.sort_by(|a, b| a.dollars.total_cmp(&b.dollars));
        let mut sizes: Vec<Size> = Vec::new();
        for size in all {
            if !sizes.iter().rev().any(|cheaper| fits(size.room, cheaper.room)) {
                sizes.push(size);
            }
        }
        Self { rates: rates(&sizes), sizes }
    }

    /// The price of a load if fractions of nodes could be bought.
    fn fractions(&self, load: Load) -> f64 {
        self.rates.iter().map(|rate| rate[0] * load[0] + rate[1] * load[1]).fold(0.0, f64::max)
    }

    /// The cheapest nodes among the first `sizes` that add up to the load, or `best` if none are cheaper.
    fn cover(&self, load: Load, sizes: usize, mut best: f64, steps: &mut usize) -> f64 {
        if fits(load, [0.0; 3]) {
            return 0.0;
        }
        if self.fractions(load) >= best || *steps == 0 {
            return best;
        }
        *steps -= 1;
        for (index, size) in self.sizes[..sizes].iter().enumerate().rev() {
            if size.dollars < best {
                best = size.dollars + self.cover(less(load, size.room), index + 1, best - size.dollars, steps);
            }
        }
        best
    }
}

/// The edges of the hull around what a dollar buys, from the most cores to the most memory. None if a size is free.
fn rates(sizes: &[Size]) -> Vec<[f64; 2]> {
    if sizes.iter().any(|size| size.dollars <= 0.0) {
        return Vec::new();
    }
    let buys: Vec<[f64; 2]> =
        sizes.iter().map(|size| [0, 1].map(|dimension| size.room[dimension] / size.dollars)).collect();
    let mut directions = vec![[1.0, 0.0], [0.0, 1.0]];
    let mut corner = buys.iter().max_by(|a, b| a[0].total_cmp(&b[0]));
    while let Some(from) = corner {
        let loss = |to: &[f64; 2]| (from[0] - to[0]) / (to[1] - from[1]);
        corner = buys.iter().filter(|to| to[1] > from[1]).min_by(|a, b| loss(a).total_cmp(&loss(b)));
        directions.extend(corner.map(|to| [1.0, loss(to).max(0.0)]));
    }
    let scaled = |direction: [f64; 2]| {
        let most = buys.iter().map(|buy| direction[0] * buy[0] + direction[1] * buy[1]).fold(0.0, f64::max);
        (most > 0.0).then(|| direction.map(|weight| weight / most))
    };
    directions.into_iter().filter_map(scaled).collect()
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};
    use tenon_scheduler::{Progress, Scheduler};
    use tenon_testkit::{instance_type, pool, snapshot, workload};

    use super::*;

    #[test]
    fn it_never_asks_for_more_than_a_plan_and_seldom_for_much_less() {
        let (mut random, mut close) = (SmallRng::seed_from_u64(0), 0);
        for _ in 0..100 {
            let kind = |index: u32| {
                let (cores, ratio) = (2 << (index % 4), 2 << (index / 4));
                let cents = cores * (6 + ratio) + random.random_range(0..8);
                instance_type(&format!("t{index}"), &format!("cpu={cores} memory={}Gi", cores * ratio), cents)
            };
            let kinds: Vec<_> = (0..12).map(kind).collect();
            let service = |name| {
                let size = format!("cpu={}m memory={}Mi", random.random_range(50..2000), random.random_range(50..8000));
                workload(name, &size).times(random.random_range(1..8))
            };
            let mut cluster = snapshot([pool("main", kinds)], [], []);
            cluster.pending = ["a", "b", "c"].map(service).concat();
            let planned = Scheduler::new(Default::default()).plan(&cluster, &Progress::default()).cost();
            let least = PriceFloor::new(&cluster).least(&cluster.pending.iter().collect::<Vec<_>>(), planned + planned);
            assert!(least <= planned, "{least:?} for a plan of {planned:?}");
            close += usize::from(least.dollars() > 0.9 * planned.dollars());
        }
        assert!(close > 80, "{close}");
    }
}
