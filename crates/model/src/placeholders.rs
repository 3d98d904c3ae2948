//! Placeholders as they stand in a whole snapshot and its plan.

use std::collections::HashMap;
use std::sync::Arc;

use crate::demand::{Demand, Host, PlaceholderSet};
use crate::node::{Expected, PodSource};
use crate::plan::{Assignment, Plan};
use crate::snapshot::Snapshot;

/// Placeholders that were last put on one of a snapshot's nodes.
#[derive(Clone, Copy, Debug)]
pub struct KeptPlace<'a> {
    /// Their object.
    pub demand: &'a Demand,
    /// Their set.
    pub set: &'a PlaceholderSet,
    /// An index into the snapshot's nodes.
    pub node: usize,
    /// How many. Real pods may have taken their room since.
    pub count: u32,
}

impl Snapshot {
    /// Where the placeholders were last put, in the order of `demand`. Nodes that have gone are left out.
    pub fn kept_places(&self) -> Vec<KeptPlace<'_>> {
        if self.demand.is_empty() {
            return Vec::new();
        }
        let nodes: HashMap<_, _> =
            self.nodes.iter().zip(0..).map(|(node, index)| (node.stable_name(), index)).collect();
        let mut kept = Vec::new();
        for (demand, set) in self.demand.iter().flat_map(|demand| demand.sets.iter().map(move |set| (demand, set))) {
            let places = set.places.iter().filter_map(|(name, count)| Some((*nodes.get(name)?, *count)));
            kept.extend(places.map(|(node, count)| KeptPlace { demand, set, node, count }));
        }
        kept
    }

    /// This snapshot and its plan as they would be if each placeholder that has a place were a pending pod. A place
    /// that names no set or no claim is passed over.
    pub fn with_placeholders(&self, plan: &Plan) -> (Self, Plan) {
        let mut snapshot = Self { demand: Vec::new(), ..self.clone() };
        let mut whole = Plan { rooms: Vec::new(), ..plan.clone() };
        for KeptPlace { set, node, count, .. } in self.kept_places() {
            let expected = Expected { profile: set.key(), count, source: PodSource::Plan };
            Arc::make_mut(&mut snapshot.nodes[node]).expected.push(expected);
        }
        for (demand, room) in self.demand.iter().zip(&plan.rooms) {
            for (place, set) in room.places.iter().filter_map(|place| Some((place, demand.sets.get(place.set)?))) {
                let count = place.count.min(set.count) as usize;
                let pods = snapshot.pending.len()..snapshot.pending.len() + count;
                match place.host {
                    Host::Node(node) => whole.assignments.push(Assignment { node, pods: pods.clone().collect() }),
                    Host::Claim(claim) if claim < whole.claims.len() => whole.claims[claim].pods.extend(pods.clone()),
                    Host::Claim(_) => continue,
                }
                snapshot.pending.extend(pods.map(|number| set.placeholder(number)));
            }
        }
        (snapshot, whole)
    }
}
