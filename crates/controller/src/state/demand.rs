//! What the last plan has made of each buffer and request, for their statuses and metrics.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ObjectMeta;
use tenon_model::{Demand, DemandId, DemandKind, Text};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outcome {
    /// As it was planned for.
    pub(crate) demand: Demand,
    /// The placeholders that have room on nodes that exist or are on their way.
    pub(crate) placed: u32,
    /// Those of them that a pod could take now.
    pub(crate) ready: u32,
    /// The nodes that those are on, by their stable names, less those that the plan launches.
    pub(crate) nodes: BTreeSet<Text>,
    /// Whether the plan has launched nodes for it.
    pub(crate) launches: bool,
    pub(crate) shortfall: Option<Text>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outcomes(pub(crate) BTreeMap<DemandId, Outcome>);

impl Outcomes {
    /// `None` unless this version of the object has been planned for.
    pub(crate) fn of(&self, kind: DemandKind, metadata: &ObjectMeta) -> Option<&Outcome> {
        let [namespace, name, uid] =
            [&metadata.namespace, &metadata.name, &metadata.uid].map(|it| it.as_deref().unwrap_or_default().into());
        self.0.get(&DemandId { kind, namespace, name, uid }).filter(|it| it.demand.generation == metadata.generation)
    }
}
