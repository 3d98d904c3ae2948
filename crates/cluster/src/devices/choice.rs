//! Gives each pending pod one variant of its need, since the planners take a pod to have one size on every node.
//!
//! A pod takes the variant of a node that has room for it. Otherwise it takes the first that a pool can launch now, in
//! the order of `firstAvailable` and then by price.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tenon_model::{
    ClaimTitle, Effect, LabelSource, Labels, Node, NodeStage, Offering, Pod, PodProfile, PodShape, Pool, Price, Reason,
    Requirement, Requirements, Resources, Taint, Text, Usage, UsageKind, keys,
};

use super::counting::Counting;
use super::need::{FAILS, Need, Offer, Variant};
use super::resolve::{Resolver, refusal, with_needs};
use super::specs::digest;
use crate::pods::PodRecord;

/// Tells apart the placeholders of one template that get different devices, so that each kind keeps its own places.
const PART_LABEL: &str = "tenon.sh/placeholder-devices";

/// Makes the choices of one snapshot.
pub(crate) struct Chooser<'a> {
    counting: &'a Counting,
    resolver: Resolver<'a>,
    pools: &'a [Arc<Pool>],
    nodes: &'a [Arc<Node>],
    usage: OnceCell<Usage>,
    /// By profile and need. The profile is held so that its address is not used again.
    options: HashMap<(*const PodProfile, u64), (Arc<PodProfile>, Options)>,
    /// By the index of a node, what the pods that were given its variant take.
    given: HashMap<usize, Resources>,
    /// How many pods those are.
    on_nodes: usize,
    /// By namespace and name, the claims whose devices an earlier pod counts, with its need and its variant.
    counted: BTreeMap<(&'a Text, &'a Text), (u64, Variant)>,
}

/// What is open to the pods of one profile and one need.
struct Options {
    /// The nodes that may still have room, the one with the preferred variant last.
    nodes: Vec<(usize, Variant)>,
    otherwise: Option<Variant>,
    /// A node that would suit the pods, and on which a selector fails.
    failing_node: Option<Text>,
}

impl<'a> Chooser<'a> {
    pub(crate) fn new(
        counting: &'a Counting,
        resolver: Resolver<'a>,
        pools: &'a [Arc<Pool>],
        nodes: &'a [Arc<Node>],
    ) -> Self {
        let (usage, options, given, counted) = Default::default();
        Self { counting, resolver, pools, nodes, usage, options, given, on_nodes: 0, counted }
    }

    /// A pending pod, or the successor of a bound one, with its devices.
    pub(crate) fn pending(&mut self, record: &'a PodRecord, pod: Pod) -> Result<Pod, Box<Reason>> {
        let (counting, mut claims) = (self.counting, self.resolver.claims(record)?);
        let mut amounts = Resources::default();
        if let Some((digest, need)) = claims.digest().and_then(|digest| Some((digest, counting.needs.get(&digest)?))) {
            let keys: Vec<_> = claims.open.iter().map(|it| Some((&record.info.namespace, it.0.shareable()?))).collect();
            let earlier: Vec<_> = keys.iter().map(|key| self.counted.get(key.as_ref()?).cloned()).collect();
            let first = claims.open[0].0;
            let variant = match earlier.iter().flatten().find(|(other, _)| *other == digest) {
                Some((_, variant)) => variant.clone(),
                None => self.choose(record, &pod, (digest, need)).map_err(|cause| refusal(first, cause))?,
            };
            // Pods that share a claim go to one node, where the first of them takes the devices for all.
            amounts = need.amounts(&variant, |claim| earlier[claim].is_none());
            keys.into_iter().flatten().for_each(|key| _ = self.counted.insert(key, (digest, variant.clone())));
            claims.allocated.push((first, vec![need.term(Some(&variant))]));
        }
        Ok(with_needs(counting.with_amounts(pod, amounts), record, &claims.allocated))
    }

    /// So many placeholders with the devices that pods would get one after another: each kind, and how many are of it.
    /// If they can get none, no node suits them, and the reason says why.
    pub(crate) fn placeholders(
        &mut self,
        record: &'a PodRecord,
        pod: &Pod,
        count: u32,
    ) -> (Vec<(Pod, u32)>, Option<Reason>) {
        let Some(first) = record.resource_claims.first().filter(|_| count > 0) else {
            return (vec![(self.counting.with_amounts(pod.clone(), Resources::default()), count)], None);
        };
        let (mut parts, mut left) = (Vec::<(Pod, u32)>::new(), count);
        while left > 0 {
            let on_nodes = self.on_nodes;
            let next = match self.pending(record, pod.clone()) {
                Ok(next) => next,
                Err(reason) => {
                    let unmet = [(keys::DEVICES_FIELD, Requirement::one_of(None::<Text>))].into_iter().collect();
                    return (vec![(with_needs(pod.clone(), record, &[(first, vec![unmet])]), count)], Some(*reason));
                }
            };
            let Some((_, alike)) = parts.iter_mut().find(|(known, _)| *known == next) else {
                parts.push((next, 1));
                left -= 1;
                continue;
            };
            // Once no node has room, all the rest get the same.
            let more = if self.on_nodes == on_nodes { left } else { 1 };
            (*alike, left) = (*alike + more, left - more);
        }
        parts.iter_mut().for_each(|(pod, _)| label_by_devices(pod));
        (parts, None)
    }

    /// An error reads after the title of a claim.
    fn choose(&mut self, record: &PodRecord, pod: &Pod, (digest, need): (u64, &Need)) -> Result<Variant, String> {
        let (key, shape) = ((Arc::as_ptr(&pod.profile), digest), &pod.profile.shape);
        let known = self.options.remove(&key).unwrap_or_else(|| (pod.profile.clone(), self.find_options(shape, need)));
        let (_, options) = self.options.entry(key).or_insert(known);

        // Of a pod that kube-scheduler has refused, it is known that no selector has failed.
        let is_untried = record.info.node.is_none() && record.refusal.is_none();
        if let Some(node) = options.failing_node.as_ref().filter(|_| is_untried)
            && let Err(error) = need.variant_on(&self.resolver.inventory(node, &[]))
        {
            return Err(format!("cannot be allocated: on node {node} it {error}"));
        }
        while let Some((index, variant)) = options.nodes.last() {
            let (mut taken, given) = (need.amounts(variant, |_| true), self.given.entry(*index).or_default());
            taken.add(&shape.requests);
            if has_room(&self.nodes[*index], given, &taken) {
                given.add(&taken);
                self.on_nodes += 1;
                return Ok(variant.clone());
            }
            options.nodes.pop();
        }
        options.otherwise.clone().ok_or_else(|| {
            let obstacle = need.obstacle.as_ref().map(|obstacle| format!("; {obstacle}")).unwrap_or_default();
            format!("asks for devices that no node has free, and that no NodePool's instance types have{obstacle}")
        })
    }

    fn find_options(&self, shape: &PodShape, need: &Need) -> Options {
        let (mut nodes, mut failing_node) = (Vec::new(), None);
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.stage != NodeStage::Leaving) {
            let suits = || tolerates(shape, &node.taints) && selects(shape, |term| term.allow(&**node));
            match node.labels.label(&need.label).filter(|_| suits()) {
                Some(FAILS) if has_room(node, &Resources::default(), &shape.requests) => {
                    failing_node.get_or_insert_with(|| node.name.clone());
                }
                value => nodes.extend(value.and_then(Variant::parse).map(|variant| (index, variant))),
            }
        }
        nodes.sort_by(|(_, a), (_, b)| b.cmp(a));
        // If nothing can be launched, the planner is still given a variant, and says why that gets no node.
        let rank = |offer: &&Offer| {
            let price = self.price(offer, shape);
            (price.is_none(), !offer.is_allowed, offer.variant.rank(), price)
        };
        let offer = match &need.offers[..] {
            [first, rest @ ..] if rest.iter().all(|offer| offer.variant == first.variant) => Some(first),
            offers => offers.iter().min_by_key(rank),
        };
        let otherwise = offer.map(|offer| &offer.variant).or(nodes.last().map(|(_, variant)| variant)).cloned();
        Options { nodes, otherwise, failing_node }
    }

    /// The lowest at which the type could be launched for such a pod now.
    fn price(&self, Offer { pool, instance_type, .. }: &Offer, shape: &PodShape) -> Option<Price> {
        let pool = self.pools.iter().find(|it| it.name == *pool).filter(|pool| tolerates(shape, &pool.taints))?;
        let counted = [UsageKind::Staying, UsageKind::Launching];
        let mut used = self.usage.get_or_init(|| Usage::of(self.nodes)).total(&pool.name, &counted);
        used.capacity.add(&instance_type.capacity);
        let is_possible = shape.requests.first_beyond(&instance_type.allocatable).is_none()
            && pool.limits.nodes.is_none_or(|most| (used.nodes as u64) < most)
            && pool.limits.resources.iter().all(|(name, most)| used.capacity.get(name) <= most);
        let own: Labels = pool.labels.with([(keys::NODE_POOL, pool.name.clone())]);
        let suits = |offering: &&Offering| {
            let labels = (&own, (*offering, &**instance_type));
            // A requirement of the pool's on a key that the cloud does not decide gives the node that label.
            let is_open = |key: &str| !pool.catalog.decides(key) && pool.requirements.get(key).is_some();
            let meets = |term: &Requirements| term.iter().all(|(key, it)| is_open(key) || it.allows(labels.label(key)));
            offering.available && meets(&pool.requirements) && selects(shape, meets)
        };
        instance_type.offerings.iter().filter(|_| is_possible).filter(suits).map(|offering| offering.price).min()
    }
}

fn label_by_devices(pod: &mut Pod) {
    let needs = pod.volume_needs().iter().filter(|need| ClaimTitle(&need.claim).of_devices().is_some());
    let amounts = pod.profile.shape.requests.iter().filter(|(name, _)| keys::driver_counted_by(name).is_some());
    let value = format!("{:016x}", digest((Vec::from_iter(needs), Vec::from_iter(amounts))));
    let profile = Arc::make_mut(&mut pod.profile);
    profile.labels = profile.labels.with([(PART_LABEL, value)]);
}

fn has_room(node: &Node, given: &Resources, more: &Resources) -> bool {
    more.iter().all(|(name, amount)| node.requested.get(name) + given.get(name) + amount <= node.allocatable.get(name))
}

fn tolerates(shape: &PodShape, taints: &[Taint]) -> bool {
    taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule || taint.is_tolerated_by(&shape.tolerations))
}

fn selects(shape: &PodShape, meets: impl Fn(&Requirements) -> bool) -> bool {
    meets(&shape.node_selector) && (shape.node_terms.is_empty() || shape.node_terms.iter().any(meets))
}
