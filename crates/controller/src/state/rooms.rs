//! Takes note of the room that a plan has found for each buffer and request.

use tenon_model::{Demand, Host, NodeStage, Room, Snapshot};

use super::cluster_state::State;
use super::demand::{Outcome, Outcomes};

impl State {
    /// `rooms` are those of a plan for the snapshot.
    pub(crate) fn note_rooms(&mut self, snapshot: &Snapshot, rooms: &[Room]) {
        let node_of = |host| if let Host::Node(node) = host { snapshot.nodes.get(node) } else { None };
        let is_ready =
            |host| node_of(host).is_some_and(|it| it.stage == NodeStage::Initialized && !self.is_held(&it.name));
        let outcome = |(demand, room): (&Demand, &Room)| {
            let outcome = Outcome {
                demand: demand.clone(),
                placed: room.count(),
                ready: room.places.iter().filter(|place| is_ready(place.host)).map(|place| place.count).sum(),
                nodes: room.places.iter().filter_map(|it| Some(node_of(it.host)?.stable_name().clone())).collect(),
                launches: room.places.iter().any(|place| matches!(place.host, Host::Claim(_))),
                shortfall: room.shortfall.clone(),
            };
            (demand.id.clone(), outcome)
        };
        let outcomes = Outcomes(snapshot.demand.iter().zip(rooms).map(outcome).collect());
        self.changes.outcomes |= self.outcomes != outcomes;
        self.outcomes = outcomes;
    }
}
