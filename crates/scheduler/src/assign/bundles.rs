//! Pods that must share a new node, because one has affinity to another over host names. They are packed as one.

use rustc_hash::FxHashMap;

use super::Lot;
use super::sites::{Site, Stage};
use crate::pack::Goods;
use crate::pass::Pass;
use crate::shop::Region;
use crate::topology::{ALWAYS, Occupancy};
use crate::vector::Vector;

/// What a node may cost for the sake of a preference beyond a node for each of its pods, in millionths of a dollar an
/// hour. Without it, replicas that prefer each other would fill the largest machine on offer at any price.
const WISH_PREMIUM: u64 = 1_000_000;

#[derive(Debug)]
struct Bundle {
    region: Region,
    size: Vector,
    occupancy: Occupancy,
    priority: i32,
    /// What its pods would cost with a node each.
    apart: u64,
    pods: Vec<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Bundles {
    all: Vec<Bundle>,
    /// The bundles that add to each counter.
    by_counter: FxHashMap<usize, Vec<usize>>,
}

/// A pod and its class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub(super) class: usize,
    pub(super) pod: usize,
}

/// What a pod of the site would cost with a node of its own.
fn alone(site: &Site) -> u64 {
    site.quote.map_or(0, |quote| quote.micro_dollars)
}

impl Bundles {
    pub(super) fn start(&mut self, pass: &Pass, stage: &Stage, site: &Site, member: Member) {
        let (size, occupancy) = Default::default();
        self.all.push(Bundle { region: site.region, size, occupancy, priority: i32::MIN, apart: 0, pods: Vec::new() });
        self.add(pass, stage, site, self.all.len() - 1, member);
    }

    /// Puts the pod with a partner, taking the partners in turn. Returns which it was, to go on from.
    pub(super) fn join(&mut self, pass: &mut Pass, stage: &Stage, site: &Site, member: Member) -> Option<usize> {
        let partners = self.by_counter.get(&stage.wants.first()?.counter)?;
        let is_wish = stage.wants.iter().any(|want| want.until != ALWAYS);
        let from = site.cursor.map_or(0, |last| last + 1);
        let (turn, region) = (from..from + partners.len()).map(|turn| turn % partners.len()).find_map(|turn| {
            let Bundle { region, size, occupancy, apart, .. } = &self.all[partners[turn]];
            let is_welcome = occupancy.room_for(&stage.touches_when_new) > 0
                && stage.wants.iter().all(|want| occupancy.count(want.counter) > 0);
            let region = is_welcome.then(|| pass.shop.regions.and(*region, site.region))?;
            let quote = pass.quotes.get(&mut pass.shop, &pass.budget, region, &size.plus(&pass.sizes[member.class]))?;
            let premium = quote.micro_dollars.saturating_sub(apart.saturating_add(alone(site)));
            (!is_wish || premium <= WISH_PREMIUM).then_some((turn, region))
        })?;
        let bundle = partners[turn];
        self.all[bundle].region = region;
        self.add(pass, stage, site, bundle, member);
        Some(turn)
    }

    fn add(&mut self, pass: &Pass, stage: &Stage, site: &Site, index: usize, Member { class, pod }: Member) {
        let bundle = &mut self.all[index];
        for touch in stage.touches_when_new.iter().filter(|touch| touch.adds > 0) {
            if bundle.occupancy.count(touch.counter) == 0 {
                self.by_counter.entry(touch.counter).or_default().push(index);
            }
        }
        bundle.occupancy.add(&stage.touches_when_new, 1);
        bundle.size = bundle.size.plus(&pass.sizes[class]);
        bundle.priority = bundle.priority.max(pass.classes[class].shape().priority);
        bundle.apart = bundle.apart.saturating_add(alone(site));
        bundle.pods.push(pod);
    }

    pub(super) fn into_lots(self) -> impl Iterator<Item = Lot> {
        self.all.into_iter().map(|Bundle { region, size, occupancy, priority, pods, .. }| {
            let (touches, pods_each) = (occupancy.as_touches().into(), pods.len() as u32);
            Lot { goods: Goods { region, size, touches, priority, is_counted_on: true, pods_each }, pods }
        })
    }
}
