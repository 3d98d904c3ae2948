//! The places that a class can go to at one rung of its ladder. Within a site, all nodes are alike to its rules.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Node, NodeStage, Requirements, Toleration};

use super::Caps;
use crate::FxIndexMap;
use crate::class::Class;
use crate::ladder::Rung;
use crate::pass::Pass;
use crate::quote::Quote;
use crate::shop::{Region, SoftTaints, barring};
use crate::topology::{Domain, Ground, Rule, Touch, Want, meets_any, selects};

/// A pod without a wish for them is tried with this many of a pool's label sets. More would only tie all the pool's
/// pods into one large packing.
const LABEL_SETS_TRIED: usize = 4;

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Nodes of the snapshot.
    Hosts,
    /// A new node that a partner is going to.
    Join,
    New,
    /// A new node for the first pod of a group that gathers on one.
    Found,
}

#[derive(Debug)]
pub(super) struct Site {
    pub(super) kind: Kind,
    /// Its domain in each of the stage's `tallies`.
    pub(super) domains: Vec<Option<Domain>>,
    /// The nodes that are still worth a try, the best last.
    pub(super) hosts: Vec<usize>,
    pub(super) region: Region,
    pub(super) quote: Option<Quote>,
    /// How many more pods it may take.
    pub(super) allowance: u32,
    /// The lot that holds its pods; or for a join, the partner to try next.
    pub(super) cursor: Option<usize>,
}

/// One class at one rung.
#[derive(Debug)]
pub(super) struct Stage {
    /// The tallies that the pod reads or feeds.
    pub(super) tallies: Vec<usize>,
    /// Each with the place of its tally in `tallies`.
    pub(super) rules: Vec<(usize, Rule)>,
    /// Places in `tallies`.
    pub(super) feeds: Vec<usize>,
    pub(super) wants: Vec<Want>,
    pub(super) touches: Vec<Touch>,
    /// The same with room left for daemons.
    pub(super) touches_when_new: Arc<[Touch]>,
    pub(super) sites: Vec<Site>,
    /// How many more pods may go to new nodes.
    pub(super) allowance: u32,
    /// Whether an earlier round ran out of limits or reservations here.
    pub(super) is_capped: bool,
}

type Choosiness<'a> = (&'a Requirements, &'a [Requirements], &'a [Toleration], Option<&'a Requirements>, SoftTaints);

/// The snapshot's nodes in the order in which they are filled, and which of them suit each kind of pod.
pub(crate) struct Fleet<'a> {
    nodes: &'a [Arc<Node>],
    order: Vec<usize>,
    suits: FxHashMap<Choosiness<'a>, Vec<Option<bool>>>,
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(nodes: &'a [Arc<Node>]) -> Self {
        let mut order: Vec<usize> = (0..nodes.len()).filter(|&node| nodes[node].stage != NodeStage::Leaving).collect();
        order.sort_by_key(|&node| nodes[node].stage);
        Self { nodes, order, suits: FxHashMap::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}

/// Whether the node's labels and taints suit the pod, its volumes apart.
pub(super) fn suits(class: &Class, rung: &Rung, node: &Node) -> bool {
    barring(&node.taints, &class.shape().tolerations, rung.soft_taints).is_none()
        && selects(class.shape(), node)
        && rung.wished.is_none_or(|term| term.allow(node))
}

pub(super) fn reaches_volumes(class: &Class, node: &Node) -> bool {
    class.volumes().all(|volume| meets_any(&volume.terms, node))
}

impl Stage {
    /// The rules at a rung, with no sites yet.
    pub(super) fn bare(pass: &Pass, class: usize, dropped: usize) -> Self {
        let role = &pass.topology.roles[class];
        let mut tallies = role.feeds.clone();
        let mut place = |tally: usize| {
            tallies.iter().position(|&known| known == tally).unwrap_or_else(|| {
                tallies.push(tally);
                tallies.len() - 1
            })
        };
        let kept = role.rules.iter().filter(|rule| dropped <= rule.until);
        let rules = kept.map(|rule| (place(rule.tally), rule.clone())).collect();
        Self {
            rules,
            feeds: (0..role.feeds.len()).collect(),
            tallies,
            wants: role.wants.iter().copied().filter(|want| dropped <= want.until).collect(),
            touches: role.touches(dropped),
            touches_when_new: Arc::default(),
            sites: Vec::new(),
            allowance: u32::MAX,
            is_capped: false,
        }
    }

    pub(super) fn new(pass: &mut Pass, ground: &Ground, caps: &Caps, (class, rung): (usize, usize)) -> Self {
        let mut stage = Self::bare(pass, class, pass.ladders[class][rung].dropped);
        stage.add_hosts(pass, ground, class, rung);
        stage.add_new_nodes(pass, class, rung);
        if let Some(allowance) = caps.of_stage(class, rung) {
            (stage.allowance, stage.is_capped) = (allowance, true);
        }
        for site in stage.sites.iter_mut().filter(|site| site.kind != Kind::Hosts) {
            if let Some(allowance) = caps.of_site(class, rung, site.region) {
                (site.allowance, stage.is_capped) = (allowance, true);
            }
        }
        stage
    }

    /// Whether the pod has a domain wherever it needs one.
    pub(super) fn can_count(&self, domains: &[Option<Domain>]) -> bool {
        self.rules.iter().all(|(place, rule)| domains[*place].is_some() || !rule.needs_a_domain())
    }

    fn add_hosts<'a>(&mut self, pass: &mut Pass<'a>, ground: &Ground, index: usize, rung: usize) {
        let Pass { fleet, topology, classes, .. } = pass;
        let (class, size, rung) = (&classes[index], &pass.sizes[index], &pass.ladders[index][rung]);
        let mut roomy = fleet.order.iter().copied().filter(|&node| size.fits(&ground.hosts[node].free)).peekable();
        if roomy.peek().is_none() {
            return;
        }
        let shape = class.shape();
        let kind = (&shape.node_selector, &shape.node_terms[..], &shape.tolerations[..], rung.wished, rung.soft_taints);
        let known = fleet.suits.entry(kind).or_insert_with(|| vec![None; fleet.nodes.len()]);
        let open = roomy.filter(|&node| {
            *known[node].get_or_insert_with(|| suits(class, rung, &fleet.nodes[node]))
                && reaches_volumes(class, &fleet.nodes[node])
                && ground.hosts[node].occupancy.room_for(&self.touches) > 0
                && !topology.is_shunned(&topology.roles[index], node)
        });
        // A class that no rule can interrupt takes its hosts in one go, and each has room for a pod.
        let enough = if self.tallies.is_empty() && self.wants.is_empty() { class.pods.len() } else { usize::MAX };
        let mut by_domains: FxIndexMap<Vec<Option<Domain>>, Vec<usize>> = FxIndexMap::default();
        let mut domains = Vec::new();
        for node in open.take(enough) {
            domains.clear();
            domains.extend(self.tallies.iter().map(|&tally| topology.domain_of_node(tally, node)));
            match by_domains.get_mut(&domains) {
                Some(hosts) => hosts.push(node),
                None => drop(by_domains.insert(domains.clone(), vec![node])),
            }
        }
        for (domains, mut hosts) in by_domains {
            hosts.reverse();
            if self.can_count(&domains) {
                self.sites.push(Site { hosts, ..Site::new(Kind::Hosts, domains, Region::EMPTY) });
            }
        }
    }

    fn add_new_nodes(&mut self, pass: &mut Pass, class: usize, rung: usize) {
        let Pass { shop, topology, .. } = pass;
        let region = pass.ladders[class][rung].region(&pass.classes[class], shop);
        let mut region = topology.unshunned(&topology.roles[class], region, shop);
        let mut touches = self.touches.clone();
        for daemon in topology.allow_for_daemons(&mut touches, region, shop) {
            region = shop.regions.minus(region, shop.daemon_regions[daemon]);
        }
        self.touches_when_new = touches.into();
        let served = self.wants.iter().fold(region, |served, want| {
            let by_daemons = topology.served_by_daemons(want.counter, shop);
            shop.regions.and(served, by_daemons)
        });
        self.add_pieces(pass, class, Kind::New, served);
        if !self.wants.is_empty() {
            self.add_pieces(pass, class, Kind::Join, region);
            self.add_pieces(pass, class, Kind::Found, region);
        }
    }

    fn add_pieces(&mut self, pass: &mut Pass, class: usize, kind: Kind, region: Region) {
        let mut pieces = vec![(Vec::new(), region)];
        for &tally in &self.tallies {
            let cut = |(domains, piece): (Vec<Option<Domain>>, Region)| {
                let halves = pass.topology.split(tally, piece, &mut pass.shop).into_iter();
                halves.map(move |(domain, half)| ([&domains[..], &[domain]].concat(), half))
            };
            pieces = pieces.into_iter().flat_map(cut).collect();
        }
        for (domains, region) in pieces {
            let is_free = kind == Kind::New && !pass.topology.roles[class].is_wanted;
            let region = if is_free { pass.shop.with_few_label_sets(region, LABEL_SETS_TRIED) } else { region };
            let quote = pass.quotes.get(&mut pass.shop, &pass.budget, region, &pass.sizes[class]);
            if quote.is_some() && self.can_count(&domains) {
                self.sites.push(Site { quote, ..Site::new(kind, domains, region) });
            }
        }
    }
}

impl Site {
    fn new(kind: Kind, domains: Vec<Option<Domain>>, region: Region) -> Self {
        Self { kind, domains, hosts: Vec::new(), region, quote: None, allowance: u32::MAX, cursor: None }
    }
}
