//! The labels that a pool puts on its nodes. A requirement on a key that the cloud does not decide defines a label, and
//! the pool is free to pick its value to suit the pods.

use tenon_model::{LabelSource, Labels, PodShape, Pool, Requirement, Requirements, Text, keys};

use crate::FxIndexSet;
use crate::class::Class;

/// The most sets of labels for one pool in one pass. Pods that need another wait for a later pass.
const MOST_LABEL_SETS: usize = 2048;

/// A label that the cloud does not decide, as it will be once a node with these labels takes pods.
pub(super) fn own_label<'a>(labels: &'a Labels, key: &str) -> Option<&'a str> {
    keys::implied(key).or_else(|| labels.label(key))
}

fn fixed_labels(pool: &Pool) -> Labels {
    pool.labels.with([(keys::NODE_POOL, pool.name.clone())])
}

/// The key of a requirement that the pool's own labels do not meet, or that no value meets.
pub(crate) fn contradiction(pool: &Pool) -> Option<&Text> {
    let fixed = fixed_labels(pool);
    let is_unmet = |key: &Text, wanted: &Requirement| match fixed.label(key) {
        None => !wanted.allows(None) && wanted.example().is_none(),
        value => !wanted.allows(value),
    };
    let mut own = pool.requirements.iter().filter(|(key, _)| !pool.catalog.decides(key));
    own.find(|(key, wanted)| is_unmet(key, wanted)).map(|(key, _)| key)
}

/// The sets of labels that suit these pods, the pool's first choice first.
pub(super) fn label_sets(pool: &Pool, classes: &[Class]) -> Vec<Labels> {
    if contradiction(pool).is_some() {
        return Vec::new();
    }
    let fixed = fixed_labels(pool);
    let open: Requirements = (pool.requirements.iter())
        .filter(|(key, _)| !pool.catalog.decides(key) && fixed.get(key).is_none())
        .map(|(key, wanted)| (key.clone(), wanted.clone()))
        .collect();
    if open.is_empty() {
        return vec![fixed];
    }
    let mut asks: FxIndexSet<Requirements> = [open.clone()].into_iter().collect();
    asks.extend(classes.iter().flat_map(|class| asks_of(class, &open)));
    for (key, wanted) in open.iter().filter(|(key, _)| classes.iter().any(|class| is_topology_key(class.shape(), key)))
    {
        let values = wanted.listed().into_iter().flatten();
        let pins: Vec<Requirements> =
            values.map(|value| [(key.clone(), Requirement::one_of([value.clone()]))].into_iter().collect()).collect();
        let pinned = asks.iter().flat_map(|ask| pins.iter().map(|pin| ask.intersect(pin)));
        let pinned: Vec<_> = pinned.filter(|ask| labels_for(&fixed, ask).is_some()).take(MOST_LABEL_SETS).collect();
        asks.extend(pinned);
    }
    let sets: FxIndexSet<Labels> = asks.iter().filter_map(|ask| labels_for(&fixed, ask)).collect();
    sets.into_iter().take(MOST_LABEL_SETS).collect()
}

/// `open`, narrowed in each way that the pod and its volumes may ask for.
fn asks_of(class: &Class, open: &Requirements) -> Vec<Requirements> {
    let shape = class.shape();
    let narrow = |base: &Requirements, by: &Requirements| {
        let mut narrowed = base.clone();
        for (key, wanted) in by.iter().filter(|(key, _)| open.get(key).is_some()) {
            narrowed.add(key.clone(), wanted.clone());
        }
        narrowed
    };
    let selected = narrow(open, &shape.node_selector);
    let mut asks: Vec<_> = shape.node_terms.iter().map(|term| narrow(&selected, term)).collect();
    if asks.is_empty() {
        asks.push(selected);
    }
    for volume in class.volumes().filter(|volume| !volume.terms.is_empty()) {
        let narrowed = asks.iter().flat_map(|ask| volume.terms.iter().map(|term| narrow(ask, term)));
        asks = narrowed.collect::<FxIndexSet<_>>().into_iter().take(MOST_LABEL_SETS).collect();
    }
    let wishes = || shape.preferred_node_terms.iter().map(|wish| &wish.term);
    let wished: Vec<_> = asks.iter().flat_map(|ask| wishes().map(|wish| narrow(ask, wish))).collect();
    asks.extend(wished);
    asks
}

fn is_topology_key(shape: &PodShape, key: &Text) -> bool {
    let wishes = shape.preferred_affinities.iter().chain(&shape.preferred_anti_affinities).map(|wish| &wish.term);
    let mut terms = shape.affinities.iter().chain(&shape.anti_affinities).chain(wishes);
    shape.spreads.iter().any(|spread| spread.topology_key == *key) || terms.any(|term| term.topology_key == *key)
}

fn labels_for(fixed: &Labels, ask: &Requirements) -> Option<Labels> {
    let mut picked = Vec::new();
    for (key, wanted) in ask.iter() {
        match wanted.example() {
            Some(value) => picked.push((key.clone(), value)),
            None if wanted.allows(None) => {}
            None => return None,
        }
    }
    Some(fixed.with(picked))
}
