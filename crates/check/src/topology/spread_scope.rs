//! The nodes and domains that a spread constraint counts.

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{
    LabelSource, Node, NodeStage, PodShape, Pool, Requirement, Requirements, Spread, Taint, Text, Toleration, keys,
};

use super::domains::{Domain, Domains, NodeRef};
use crate::placements::Placements;
use crate::type_option::{barring_taint, selects};

/// A spread constraint together with the pod that its inclusion policies look at.
#[derive(Clone, Copy)]
pub(super) struct SpreadScope<'a> {
    pub(super) spread: &'a Spread,
    pub(super) shape: &'a PodShape,
}

/// All that decides which domains a constraint has.
pub(super) type ScopeKey<'a> = (&'a Text, Option<(&'a Requirements, &'a [Requirements])>, &'a [Toleration], bool);

impl<'a> SpreadScope<'a> {
    pub(super) fn key(self) -> ScopeKey<'a> {
        let Self { spread, shape } = self;
        let affinity = spread.honors_node_affinity.then_some((&shape.node_selector, &shape.node_terms[..]));
        (&spread.topology_key, affinity, &shape.tolerations, spread.honors_taints)
    }

    /// Whether pods at this node count. Those on a claim do if any of its offerings would let them.
    pub(super) fn includes(self, placements: &Placements, node_ref: NodeRef) -> bool {
        match node_ref {
            NodeRef::Node(index) => placements.snapshot.nodes.get(index).is_some_and(|it| self.admits(it)),
            NodeRef::Claim(index) => placements.claims.get(index).is_some_and(|new| {
                self.admits_taints(&new.claim.pool.taints)
                    && (self.admits_any_labels() || new.possible_nodes().any(|node| selects(self.shape, &node)))
            }),
        }
    }

    /// Whether the node passes the inclusion policies.
    pub(super) fn admits(self, node: &Node) -> bool {
        self.admits_taints(&node.taints) && (self.admits_any_labels() || selects(self.shape, node))
    }

    fn admits_taints(self, taints: &[Taint]) -> bool {
        !self.spread.honors_taints || barring_taint(self.shape, taints).is_none()
    }

    fn admits_any_labels(self) -> bool {
        !self.spread.honors_node_affinity || (self.shape.node_selector.is_empty() && self.shape.node_terms.is_empty())
    }

    /// The ways in which a node can pass the node affinity policy.
    fn alternatives(self) -> Vec<Requirements> {
        match (self.spread.honors_node_affinity, &self.shape.node_terms[..]) {
            (false, _) => vec![Requirements::default()],
            (true, []) => vec![self.shape.node_selector.clone()],
            (true, terms) => terms.iter().map(|term| term.intersect(&self.shape.node_selector)).collect(),
        }
    }
}

/// The instance types whose offerings make domains.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Hardware {
    Any,
    /// Neither metal nor accelerated.
    Plain,
}

/// Works each set of domains out once.
#[derive(Default)]
pub(super) struct EligibleDomains<'a> {
    by_scope: FxHashMap<(ScopeKey<'a>, Hardware), FxHashSet<Domain<'a>>>,
    sold: Sold<'a>,
}

/// For a pool, a key and requirements on the cloud's labels: the key's values among the offerings that meet them.
type Sold<'a> = FxHashMap<(*const Pool, &'a Text, Requirements, Hardware), FxHashSet<Option<&'a str>>>;

impl<'a> EligibleDomains<'a> {
    /// The domains of the nodes that count, and those in which a pool that the pod tolerates could launch one.
    pub(super) fn domains(
        &mut self,
        (scope, hardware): (SpreadScope<'a>, Hardware),
        placements: &Placements<'a>,
        domains: &Domains<'a>,
    ) -> &FxHashSet<Domain<'a>> {
        self.by_scope.entry((scope.key(), hardware)).or_insert_with(|| {
            let mut found = FxHashSet::default();
            let nodes = &placements.snapshot.nodes;
            for node_ref in (0..nodes.len()).filter(|&it| nodes[it].stage != NodeStage::Leaving).map(NodeRef::Node) {
                found.extend(
                    domains.certain(node_ref).filter(|d| !found.contains(d) && scope.includes(placements, node_ref)),
                );
            }
            let pools =
                || placements.snapshot.pools.iter().filter(|pool| barring_taint(scope.shape, &pool.taints).is_none());
            for wanted in scope.alternatives() {
                for pool in pools().filter(|pool| can_label(pool, &wanted)) {
                    found.extend(
                        offered((pool, hardware), domains.key, &wanted, &mut self.sold).into_iter().map(Domain::Value),
                    );
                }
            }
            found
        })
    }
}

/// The value of a label that is the same on all of a pool's nodes.
fn fixed_label<'a>(pool: &'a Pool, key: &str) -> Option<&'a str> {
    if key == keys::NODE_POOL { Some(&pool.name) } else { keys::implied(key).or(pool.labels.label(key)) }
}

/// Whether the pool can give a node the labels that are `wanted` of it and that the cloud does not decide.
fn can_label(pool: &Pool, wanted: &Requirements) -> bool {
    let can_meet = |key: &Text, wanted: &Requirement| match (fixed_label(pool, key), pool.requirements.get(key)) {
        (None, Some(defined)) => {
            let both = defined.intersect(wanted);
            both.allows(None) || both.example().is_some()
        }
        (value, defined) => wanted.allows(value) && defined.is_none_or(|defined| defined.allows(value)),
    };
    let mut asked = wanted.iter().chain(pool.requirements.iter());
    asked.all(|(key, requirement)| pool.catalog.decides(key) || can_meet(key, requirement))
}

/// The values of `key` on the nodes that the pool could launch with the `wanted` labels, sold out or not.
fn offered<'a>(
    (pool, hardware): (&'a Pool, Hardware),
    key: &'a Text,
    wanted: &Requirements,
    sold: &mut Sold<'a>,
) -> Vec<&'a str> {
    let of_the_cloud = |requirements: &Requirements| -> Requirements {
        let decided = requirements.iter().filter(|(key, _)| pool.catalog.decides(key));
        decided.map(|(key, requirement)| (key.clone(), requirement.clone())).collect()
    };
    let values = sold.entry((pool, key, of_the_cloud(wanted), hardware)).or_insert_with(|| {
        let all = wanted.intersect(&pool.requirements).intersect(&Requirements::from_labels(&pool.labels));
        values_sold((pool, hardware), key, &of_the_cloud(&all))
    });
    if pool.catalog.decides(key) || values.is_empty() {
        return values.iter().flatten().copied().collect();
    }
    if let Some(value) = fixed_label(pool, key) {
        return vec![value];
    }
    // A label that may have any value makes no domain until a node has one.
    let listed = pool.requirements.get(key).and_then(Requirement::listed).into_iter().flatten().map(|value| &**value);
    listed.filter(|value| wanted.get(key).is_none_or(|wanted| wanted.allows(Some(value)))).collect()
}

fn values_sold<'a>(
    (pool, hardware): (&'a Pool, Hardware),
    key: &str,
    asked: &Requirements,
) -> FxHashSet<Option<&'a str>> {
    let mut values = FxHashSet::default();
    let types = pool.catalog.instance_types().iter();
    for instance_type in types.filter(|it| hardware == Hardware::Any || !(it.is_metal || it.is_accelerated)) {
        for offering in &instance_type.offerings {
            let value = offering.label(key).or_else(|| instance_type.label(key));
            if !values.contains(&value) && asked.allow(&(offering, &**instance_type)) {
                values.insert(value);
            }
        }
    }
    values
}
