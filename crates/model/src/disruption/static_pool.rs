//! A pool that has a fixed number of nodes.

use std::collections::BTreeMap;

use crate::catalog::{Offering, Reservation};
use crate::labels::LabelSource;
use crate::node::Node;
use crate::pool::Pool;
use crate::requirement::Requirements;
use crate::text::Text;

/// A pool with `replicas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticPool {
    /// What it launches.
    pub pool: Pool,
    /// How many.
    pub replicas: usize,
}

impl StaticPool {
    /// The most nodes that it may have.
    pub fn limit(&self) -> usize {
        self.pool.limits.nodes.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX)
    }

    /// The slots that it could launch into now, by reservation. `None` unless all that it allows is reserved.
    pub fn reserved_slots(&self) -> Option<BTreeMap<Text, usize>> {
        let mut slots = BTreeMap::new();
        for offering in self.offerings() {
            let reservation = offering.reservation.as_ref()?;
            slots.insert(reservation.id.clone(), if offering.available { reservation.free as usize } else { 0 });
        }
        (!slots.is_empty()).then_some(slots)
    }

    /// Whether anything that it allows would be on offer once this node had gone. Its limit is not looked at.
    pub fn has_offering_without(&self, node: &Node) -> bool {
        let own = self.pool.catalog.reservation_key().and_then(|key| node.label(key));
        let is_freed = |reservation: &Reservation| reservation.is_only_full() && own == Some(&reservation.id);
        self.offerings().iter().any(|it| it.available || it.reservation.as_ref().is_some_and(is_freed))
    }

    /// Those that it allows, whether or not they are available.
    fn offerings(&self) -> Vec<&Offering> {
        let Pool { requirements, labels, catalog, .. } = &self.pool;
        let all = requirements.intersect(&Requirements::from_labels(labels));
        let decided = catalog.decided(&all);
        let all = catalog.instance_types().iter().flat_map(|kind| kind.offerings.iter().map(move |it| (it, &**kind)));
        all.filter(|offered| decided.allow(offered)).map(|(offering, _)| offering).collect()
    }
}
