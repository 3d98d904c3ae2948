//! What a pod makes of each node's labels and taints, worked out once for all pods that choose nodes alike.

use rustc_hash::FxHashMap;
use tenon_model::{Effect, Node, PodShape};

use crate::nodes::Nodes;
use crate::predicates::{first_untolerated, selects};

/// What a pod makes of one node's labels and taints.
#[derive(Clone, Copy)]
pub(crate) struct NodeMatch {
    pub(crate) selected: bool,
    pub(crate) tolerated: bool,
    /// The `PreferNoSchedule` taints that it does not tolerate.
    pub(crate) untolerated_soft_taints: u16,
    /// The weights of the preferred terms that hold.
    pub(crate) preferred_weight: u16,
}

impl NodeMatch {
    pub(crate) fn of(shape: &PodShape, node: &Node) -> Self {
        let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
        let untolerated_soft_taints = soft.filter(|taint| !taint.is_tolerated_by(&shape.tolerations)).count();
        let met = shape
            .preferred_node_terms
            .iter()
            .filter(|preferred| !preferred.term.is_empty() && preferred.term.allow(node));
        Self {
            selected: selects(shape, node),
            tolerated: first_untolerated(shape, &node.taints).is_none(),
            untolerated_soft_taints: u16::try_from(untolerated_soft_taints).unwrap_or(u16::MAX),
            preferred_weight: met
                .map(|preferred| u16::try_from(preferred.weight).unwrap_or(0))
                .fold(0, u16::saturating_add),
        }
    }
}

/// A match for each node, kept for each way of choosing nodes.
#[derive(Clone, Default)]
pub(crate) struct NodeMatches {
    numbers: FxHashMap<PodShape, usize>,
    /// Each with the serial that the next node would have had when it was brought up to date.
    lists: Vec<(Vec<NodeMatch>, u64)>,
}

impl NodeMatches {
    pub(crate) fn number(&mut self, shape: &PodShape) -> usize {
        let constraints = PodShape {
            node_selector: shape.node_selector.clone(),
            node_terms: shape.node_terms.clone(),
            preferred_node_terms: shape.preferred_node_terms.clone(),
            tolerations: shape.tolerations.clone(),
            ..PodShape::default()
        };
        let next = self.lists.len();
        let number = *self.numbers.entry(constraints).or_insert(next);
        if number == next {
            self.lists.push((Vec::new(), 0));
        }
        number
    }

    /// Takes in the nodes that have been added or taken back.
    pub(crate) fn refresh(&mut self, number: usize, shape: &PodShape, nodes: &Nodes) {
        let (list, known_below) = &mut self.lists[number];
        list.truncate(nodes.infos.partition_point(|info| info.serial < *known_below));
        list.extend(nodes.infos[list.len()..].iter().map(|info| NodeMatch::of(shape, &info.node)));
        *known_below = nodes.next_serial;
    }

    pub(crate) fn of(&self, number: usize) -> &[NodeMatch] {
        &self.lists[number].0
    }
}
