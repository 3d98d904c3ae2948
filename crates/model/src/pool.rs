//! NodePools, cut down to what decides which nodes they may launch.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::labels::Labels;
use crate::limit::{Limit, Measure, Scope};
use crate::quantity::Quantity;
use crate::requirement::Requirements;
use crate::resources::Resources;
use crate::taint::Taint;
use crate::text::Text;

/// A NodePool that is ready to launch nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    /// The name.
    pub name: Text,
    /// Heavier pools are used first.
    pub weight: i32,
    /// The labels of every node: the template's, and the NodeClass label. The pool's own label is implied.
    pub labels: Labels,
    /// What its nodes' labels must meet. On a key that the catalog does not decide, this defines a label.
    pub requirements: Requirements,
    /// How much choice each claim must leave.
    pub min_values: Vec<MinValues>,
    /// The lasting taints. Startup taints do not affect a plan.
    pub taints: Vec<Taint>,
    /// The most that its nodes may add up to.
    pub limits: Limits,
    /// What it can launch, with all that its running nodes have shown.
    pub catalog: Arc<Catalog>,
    /// The catalog as the provider has it, if the running nodes have shown something else.
    pub provider_catalog: Option<Arc<Catalog>>,
}

impl Pool {
    /// Each of its `spec.limits`.
    pub fn own_limits(&self) -> impl Iterator<Item = Arc<Limit>> {
        self.limits.of_pool(&self.name)
    }
}

/// The fewest distinct values of a label among a claim's options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MinValues {
    /// The label.
    pub key: Text,
    /// The fewest values.
    pub count: usize,
}

/// A pool's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Caps on summed capacity. Here a resource that is absent has no cap.
    pub resources: Resources,
    /// A cap on the number of nodes.
    pub nodes: Option<u64>,
}

impl Limits {
    /// Each of them, as a limit of this pool.
    pub fn of_pool(&self, pool: &Text) -> impl Iterator<Item = Arc<Limit>> {
        let resources = self.resources.iter().map(|(name, most)| (Measure::Resource(name.clone()), most));
        let nodes = self.nodes.map(|most| (Measure::Nodes, Quantity::from_units(most.try_into().unwrap_or(i64::MAX))));
        resources.chain(nodes).map(|(measure, most)| Arc::new(Limit::new(Scope::Pool(pool.clone()), measure, most)))
    }
}
