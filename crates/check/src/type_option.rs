//! The nodes that a claim may turn into.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    Daemon, Effect, InstanceType, LabelSource, Labels, Node, Offering, PlannedClaim, PodShape, Pool, Price,
    Requirements, Taint, keys,
};

/// Whether one of `terms` holds, or there are none.
pub(crate) fn meets_any(terms: &[Requirements], labels: &impl LabelSource) -> bool {
    terms.is_empty() || terms.iter().any(|term| term.allow(labels))
}

/// Whether a node with these labels meets the pod's node selector and required affinity.
pub(crate) fn selects(shape: &PodShape, labels: &impl LabelSource) -> bool {
    shape.node_selector.allow(labels) && meets_any(&shape.node_terms, labels)
}

/// The first of `taints` that keeps the pod off.
pub(crate) fn barring_taint<'a>(shape: &PodShape, taints: &'a [Taint]) -> Option<&'a Taint> {
    taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !taint.is_tolerated_by(&shape.tolerations))
}

/// Those of some daemons, by their indexes, that belong on such a node.
fn daemons_on(
    daemons: &[Daemon],
    among: impl Iterator<Item = usize>,
    labels: &impl LabelSource,
    taints: &[Taint],
) -> Vec<usize> {
    let belongs = |shape: &PodShape| barring_taint(shape, taints).is_none() && selects(shape, labels);
    among.filter(|&index| daemons.get(index).is_some_and(|daemon| belongs(&daemon.profile.shape))).collect()
}

/// The indexes of the daemons that the claim's own labels do not rule out. Only those need trying on each offering.
fn possible_daemons(claim: &PlannedClaim, daemons: &[Daemon]) -> Vec<usize> {
    let may_hold = |term: &Requirements| {
        term.iter().all(|(key, wanted)| {
            wanted.allows(keys::implied(key).or_else(|| claim.labels.label(key))) || claim.pool.catalog.decides(key)
        })
    };
    let may_run = |PodShape { node_selector, node_terms, .. }: &PodShape| {
        may_hold(node_selector) && (node_terms.is_empty() || node_terms.iter().any(may_hold))
    };
    daemons.iter().enumerate().filter(|(_, daemon)| may_run(&daemon.profile.shape)).map(|(index, _)| index).collect()
}

/// The indexes of the daemons that belong on the node and have no pod there yet.
pub(crate) fn awaited_daemons(daemons: &[Daemon], node: &Node) -> Vec<usize> {
    let present: Vec<_> =
        node.pods.iter().filter_map(|pod| Some((&pod.profile.namespace, pod.profile.daemon_set.as_ref()?))).collect();
    let mut awaited = daemons_on(daemons, 0..daemons.len(), node, &node.taints);
    awaited.retain(|&index| {
        daemons.get(index).is_some_and(|Daemon { name, profile }| {
            !present.contains(&(&profile.namespace, name)) && !node.lacks_device_of(&profile.shape)
        })
    });
    awaited
}

/// One node that a claim may turn into.
#[derive(Clone, Copy)]
pub(crate) struct PossibleNode<'a> {
    claim_labels: &'a Labels,
    instance_type: &'a InstanceType,
    offering: &'a Offering,
}

impl<'a> PossibleNode<'a> {
    pub(crate) fn value(self, key: &str) -> Option<&'a str> {
        keys::implied(key)
            .or_else(|| self.offering.label(key))
            .or_else(|| self.instance_type.label(key))
            .or_else(|| self.claim_labels.label(key))
    }
}

impl LabelSource for PossibleNode<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.value(key)
    }
}

/// One of a claim's instance types, with the offerings that the claim allows, available or not.
pub(crate) struct TypeOption<'a> {
    claim_labels: &'a Labels,
    pub(crate) instance_type: &'a InstanceType,
    pub(crate) offerings: Vec<&'a Offering>,
    /// The price of the cheapest offering that is available.
    pub(crate) price: Option<Price>,
    /// Each distinct set of daemons that one of the offerings would run, as indexes into `Snapshot::daemons`.
    pub(crate) daemon_sets: Vec<Rc<[usize]>>,
}

impl<'a> TypeOption<'a> {
    pub(crate) fn possible_nodes(&self) -> impl Iterator<Item = PossibleNode<'a>> {
        let (claim_labels, instance_type) = (self.claim_labels, self.instance_type);
        self.offerings.iter().map(move |offering| PossibleNode { claim_labels, instance_type, offering })
    }
}

/// All that decides a [`TypeOption`] besides its type: the pool, the claim's labels and what it asks of the cloud.
type Template<'a> = (*const Pool, &'a Labels, Requirements);

/// Works each [`TypeOption`] out once, since a large plan repeats a few kinds of claim.
#[derive(Default)]
pub(crate) struct TypeOptions<'a> {
    known: FxHashMap<Template<'a>, KnownOptions<'a>>,
}

struct KnownOptions<'a> {
    possible_daemons: Vec<usize>,
    by_type: FxHashMap<*const InstanceType, Rc<TypeOption<'a>>>,
}

impl<'a> TypeOptions<'a> {
    /// An option for each of the claim's types, in its order.
    pub(crate) fn of(&mut self, claim: &'a PlannedClaim, daemons: &[Daemon]) -> Vec<Rc<TypeOption<'a>>> {
        let pool = &claim.pool;
        let asked: Requirements = (claim.requirements().iter())
            .filter(|(key, _)| &***key != keys::INSTANCE_TYPE && pool.catalog.decides(key))
            .map(|(key, requirement)| (key.clone(), requirement.clone()))
            .collect();
        let fresh = || KnownOptions { possible_daemons: possible_daemons(claim, daemons), by_type: Default::default() };
        let KnownOptions { possible_daemons, by_type } =
            self.known.entry((Arc::as_ptr(pool), &claim.labels, asked.clone())).or_insert_with(fresh);
        let option = |instance_type: &'a Arc<InstanceType>| {
            let entry = by_type.entry(Arc::as_ptr(instance_type));
            entry.or_insert_with(|| Rc::new(work_out(claim, &asked, instance_type, daemons, possible_daemons))).clone()
        };
        claim.instance_types.iter().map(option).collect()
    }
}

fn work_out<'a>(
    claim: &'a PlannedClaim,
    asked: &Requirements,
    instance_type: &'a Arc<InstanceType>,
    daemons: &[Daemon],
    possible_daemons: &[usize],
) -> TypeOption<'a> {
    let (pool, name) = (&claim.pool, &*instance_type.name);
    let is_sold = pool.catalog.get(name) == Some(instance_type)
        && pool.requirements.get(keys::INSTANCE_TYPE).is_none_or(|requirement| requirement.allows(Some(name)))
        && claim.labels.label(keys::INSTANCE_TYPE).is_none_or(|label| label == name);
    let offerings: Vec<_> = instance_type
        .offerings
        .iter()
        .filter(|offering| is_sold && asked.allow(&(offering, &**instance_type)))
        .collect();
    let price = offerings.iter().filter(|offering| offering.available).map(|offering| offering.price).min();
    let option = TypeOption { claim_labels: &claim.labels, instance_type, offerings, price, daemon_sets: Vec::new() };
    let running = |node| daemons_on(daemons, possible_daemons.iter().copied(), &node, &pool.taints);
    let mut sets: Vec<_> = option.possible_nodes().map(running).collect();
    sets.sort_unstable();
    sets.dedup();
    TypeOption { daemon_sets: sets.into_iter().map(Rc::from).collect(), ..option }
}

#[cfg(test)]
mod tests {
    use tenon_testkit::{claim, instance_type, labels, pool, workload};

    use super::*;

    #[test]
    fn only_the_daemons_that_a_claims_labels_allow_are_tried_on_its_offerings() {
        let pool = Arc::new(pool("main", [instance_type("small", "cpu=2", 10)]));
        let claim = PlannedClaim { labels: labels("team=red"), ..claim(&pool, "small", "a", []) };
        let terms = ["team In red", "team In blue", "zone In b", "team In blue; zone In a"];
        assert_eq!(possible_daemons(&claim, &terms.map(|term| workload("logs", "").requires(term).daemon())), [0, 2]);
    }
}
