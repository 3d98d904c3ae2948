//! A packing problem as plain data, which any thread can work on.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::best_single_node::Tier;
use crate::collections::{FxIndexMap, FxIndexSet};
use crate::offerings::{Launchable, NodeOption, OfferingBits, OfferingSet, TemplateOfferings};
use crate::quotas::{Charge, Quotas};
use crate::topology::{CounterUpdate, NO_CAP};
use crate::vector::Vector;

/// Items that only a limit ties together are packed as one problem if they are no more than this. That finds the best
/// use of the limit, but takes time with the square of their number.
const FEW_ITEMS: usize = 64;

/// A node to buy.
#[derive(Debug)]
pub(crate) struct PackedNode {
    /// Offerings that suit all of its items, the chosen one among them.
    pub(crate) part: TemplateOfferings,
    pub(crate) option: NodeOption,
    pub(crate) charges: Vec<Charge>,
    /// Indexes of specs, and how many units of each.
    pub(crate) contents: Vec<(usize, u32)>,
    /// The only offerings that its claim may allow, if it is bought to draw on a commitment.
    pub(crate) covered: Option<OfferingBits>,
}

/// Units that are alike to the packer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ItemSpec {
    pub(crate) offerings: OfferingSet,
    pub(crate) size: Vector,
    pub(crate) updates: Arc<[CounterUpdate]>,
    pub(crate) priority: i32,
    pub(crate) is_counted_on: bool,
    /// Whether it is served before others of its priority when a quota is short, however large it is.
    pub(crate) goes_first: bool,
    pub(crate) pods_each: u32,
}

/// The units of one spec within one problem.
#[derive(Clone, Debug)]
pub(super) struct Item {
    /// An index into the specs of the whole pass.
    pub(super) source: usize,
    pub(super) spec: ItemSpec,
    /// Its offering set, by its index among the problem's.
    pub(super) set_id: usize,
    pub(super) count: u32,
}

impl Item {
    /// The counters that limit how many of it a node takes, and the share of a node that one uses up.
    pub(super) fn capped_groups(&self) -> impl Iterator<Item = (usize, f64)> {
        let capped = self.spec.updates.iter().filter(|update| update.adds > 0 && update.cap != NO_CAP);
        capped.map(|update| (update.counter, f64::from(update.adds) / f64::from(update.cap.max(update.adds))))
    }
}

/// Offerings that the same items can use.
#[derive(Debug)]
pub(super) struct OfferingGroup {
    pub(super) part: TemplateOfferings,
    pub(super) set_ids: FixedBitSet,
}

/// A node that can be bought.
#[derive(Clone, Debug)]
pub(super) struct BuyableNode {
    pub(super) group: usize,
    pub(super) option: NodeOption,
    pub(super) tier: Tier,
    pub(super) charges: Vec<Charge>,
    /// The quota of its reservation.
    pub(super) slot: Option<usize>,
    /// The one of its charges that is on a stock of commitments. Its cost is then nearly nothing.
    pub(super) stock: Option<Charge>,
}

/// Items and the nodes for them. No two problems share a template or a reservation.
#[derive(Debug, Default)]
pub(super) struct PackProblem {
    pub(super) items: Vec<Item>,
    pub(super) set_count: usize,
    pub(super) groups: Vec<OfferingGroup>,
    pub(super) buyables: Vec<BuyableNode>,
}

impl PackProblem {
    pub(super) fn takes(&self, buyable: &BuyableNode, item: &Item) -> bool {
        self.groups[buyable.group].set_ids.contains(item.set_id) && item.spec.size.fits(&buyable.option.room)
    }
}

/// Splits the specs into problems, and lists together those that share a limit.
pub(super) fn problems(
    specs: &[(ItemSpec, u32)],
    launchable: &mut Launchable,
    quotas: &Quotas,
) -> Vec<Vec<PackProblem>> {
    // Items are in one problem if they could share a node or a reservation.
    let sets: FxIndexSet<OfferingSet> = specs.iter().map(|(spec, _)| spec.offerings).collect();
    let first_quota = launchable.templates.len();
    let (mut linked, mut templates) = (DisjointSets((0..first_quota + quotas.initial.0.len()).collect()), Vec::new());
    for &offerings in &sets {
        let parts = launchable.sets.parts(offerings).to_vec();
        for &part in &parts {
            templates.push(part.template);
            linked.join(parts[0].template, part.template);
            for option in launchable.node_options(part).iter().filter(|option| option.is_reserved) {
                let slot = quotas.slot_quota(launchable, part.template, option.offering_id);
                slot.into_iter().for_each(|quota| linked.join(part.template, first_quota + quota));
            }
        }
    }
    let mut limited = linked.clone();
    for template in templates {
        let limits = quotas.limit_quotas(launchable, template);
        limits.for_each(|quota| limited.join(template, first_quota + quota));
    }

    let all: Vec<usize> = (0..specs.len()).collect();
    let first_template = |spec: usize| launchable.sets.parts(specs[spec].0.offerings).first().map(|it| it.template);
    let families = limited.split(&all, first_template).into_iter();
    let families: Vec<Vec<Vec<usize>>> = families
        .map(|family| if family.len() <= FEW_ITEMS { vec![family] } else { linked.split(&family, first_template) })
        .collect();
    let mut problem_of = |sources: &Vec<usize>| {
        let mut sets = FxIndexSet::default();
        let item = |&source: &usize| {
            let (spec, count) = specs[source].clone();
            Item { source, set_id: sets.insert_full(spec.offerings).0, spec, count }
        };
        let items = sources.iter().map(item).collect();
        problem(&sets, items, launchable, quotas)
    };
    families.iter().map(|family| family.iter().map(&mut problem_of).collect()).collect()
}

fn problem(
    sets: &FxIndexSet<OfferingSet>,
    items: Vec<Item>,
    launchable: &mut Launchable,
    quotas: &Quotas,
) -> PackProblem {
    // For each template, the distinct subsets of its offerings and the offering sets that have each.
    let mut uses: FxIndexMap<usize, FxIndexMap<OfferingBits, Vec<usize>>> = FxIndexMap::default();
    for (set_id, &offerings) in sets.iter().enumerate() {
        for part in launchable.sets.parts(offerings) {
            uses.entry(part.template).or_default().entry(part.bits).or_default().push(set_id);
        }
    }
    uses.sort_keys();
    let mut problem = PackProblem { items, set_count: sets.len(), ..PackProblem::default() };
    for (template, by_bits) in uses {
        // Cut the offerings into pieces that every item may use either wholly or not at all.
        let mut pieces: FxIndexSet<OfferingBits> = launchable
            .sets
            .partition(launchable.templates[template].bits, by_bits.keys().copied())
            .into_iter()
            .collect();
        if launchable.has_min_values(template) {
            // The choice that `minValues` asks for may span several pieces.
            pieces.extend(by_bits.keys().copied());
        }

        // A piece that no item may use needs no nodes.
        for bits in pieces {
            let mut set_ids = FixedBitSet::with_capacity(sets.len());
            set_ids.extend(
                by_bits.iter().filter(|(outer, _)| launchable.is_within(bits, **outer)).flat_map(|(_, of)| of.clone()),
            );
            if !set_ids.is_clear() {
                let own = by_bits.get(&bits).map_or(&[][..], Vec::as_slice);
                problem.add_group(
                    OfferingGroup { part: TemplateOfferings { template, bits }, set_ids },
                    own,
                    launchable,
                    quotas,
                );
            }
        }
    }
    problem
}

impl PackProblem {
    /// `own` are the offering sets that have exactly this group's offerings.
    fn add_group(&mut self, group: OfferingGroup, own: &[usize], launchable: &mut Launchable, quotas: &Quotas) {
        let (part, mut node_options) = (group.part, launchable.node_options(group.part).to_vec());
        if launchable.has_min_values(part.template) {
            for item in self.items.iter().filter(|item| own.contains(&item.set_id)) {
                let sized_option = launchable.sized_option(part, &item.spec.size);
                node_options.extend(
                    sized_option.filter(|new| {
                        node_options.iter().all(|known| known.room != new.room || !known.meets_min_values)
                    }),
                );
            }
        }
        for option in node_options {
            let (tier, charges) =
                (Tier::of(launchable, part.template, &option), quotas.charges(launchable, part.template, &option));
            if quotas.initial.allows(&charges) {
                let slot = quotas.slot_quota(launchable, part.template, option.offering_id);
                self.buyables.push(BuyableNode { group: self.groups.len(), option, tier, charges, slot, stock: None });
            }
        }
        self.groups.push(group);
    }
}

/// Union-find over templates and quotas.
#[derive(Clone)]
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn root(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }

    /// The specs whose templates are in one set, for each set.
    fn split(&mut self, specs: &[usize], template_of: impl Fn(usize) -> Option<usize>) -> Vec<Vec<usize>> {
        let mut by_root: FxIndexMap<Option<usize>, Vec<usize>> = FxIndexMap::default();
        for &spec in specs {
            by_root.entry(template_of(spec).map(|template| self.root(template))).or_default().push(spec);
        }
        by_root.into_values().collect()
    }
}
