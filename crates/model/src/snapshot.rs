//! Everything that a decision is made from.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::commitment::Commitment;
use crate::demand::{AwaitedNode, Demand};
use crate::keys;
use crate::labels::Labels;
use crate::limit::Limit;
use crate::node::Node;
use crate::pod::{Daemon, Pod};
use crate::pool::Pool;
use crate::price::Price;
use crate::reason::Reason;
use crate::text::Text;
use crate::usage::Usage;

/// A cluster at one moment. Equal snapshots give equal plans, so each list should be in a fixed order.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The pools that may launch nodes.
    pub pools: Vec<Arc<Pool>>,
    /// The limits of CapacityQuotas, and the caps in dollars on those and on any pool.
    pub caps: Vec<Arc<Limit>>,
    /// Every node, owned or not, present or on its way.
    pub nodes: Vec<Arc<Node>>,
    /// The pods that need a node, oldest first. A pod that must move off a leaving node is here, and not on that node.
    pub pending: Vec<Pod>,
    /// Pending pods that no node can help.
    pub ignored: Vec<Ignored>,
    /// The room that requests and buffers ask for, in the order in which they get it. Buffers are last.
    pub demand: Vec<Demand>,
    /// Those of the last plan that any pod still waits for, even one that is left out of `pending` for now.
    pub awaited: Vec<AwaitedNode>,
    /// Indexes into `nodes`, in order: those that consolidation leaves even if they are empty. Only buffers ask.
    pub never_consolidated: Vec<usize>,
    /// The DaemonSets.
    pub daemons: Vec<Daemon>,
    /// Each namespace's labels.
    pub namespaces: BTreeMap<Text, Labels>,
    /// The commitments that are in force, by name.
    pub commitments: Vec<Arc<Commitment>>,
    /// The sums over `nodes`, from which the planners read what is left of limits and reservations. Whoever adds or
    /// removes a node, or changes its stage, must keep this in step, as [`Self::with_nodes`] does.
    pub usage: Usage,
}

impl Snapshot {
    /// Whether a cap may count a new node of this pool.
    pub fn may_cap(&self, pool: &Pool) -> bool {
        let labels = || pool.labels.with([(keys::NODE_POOL, pool.name.clone())]);
        self.caps.iter().any(|cap| cap.may_select(Some(&pool.name), &labels()))
    }

    /// The same with other nodes.
    pub fn with_nodes(self, nodes: Vec<Arc<Node>>) -> Self {
        Self { usage: Usage::of(&nodes), nodes, ..self }
    }
}

/// A pending pod that is left out of planning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    /// Its namespace.
    pub namespace: Text,
    /// Its name.
    pub name: Text,
    /// Why.
    pub reason: Reason,
}

/// What to do when a claim cannot leave as much choice as `minValues` asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MinValuesPolicy {
    /// The pool launches nothing for the pod.
    #[default]
    Strict,
    /// The claim leaves as much as it can, and says so.
    BestEffort,
}

/// Whether preferred terms and `ScheduleAnyway` spreads shape a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PreferencePolicy {
    /// They hold unless they would leave the pod pending.
    #[default]
    Respect,
    /// They are left out.
    Ignore,
}

/// How capacity reservations are used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReservationMode {
    /// Nothing is bought while a usable slot is free.
    #[default]
    Strict,
    /// A slot is one more offering, used where it lowers the price.
    Fallback,
    /// Reservations are not used.
    Off,
}

/// Whether new nodes are held for the pods that they were planned for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HoldMode {
    /// kube-scheduler scatters the pods, so a plan must survive that.
    #[default]
    Off,
    /// Pods are steered to their nodes, so a plan may be tight.
    Auto,
}

/// The operator's choices that shape a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most instance types on one claim.
    pub max_instance_types: usize,
    /// See [`MinValuesPolicy`].
    pub min_values: MinValuesPolicy,
    /// See [`PreferencePolicy`].
    pub preferences: PreferencePolicy,
    /// See [`ReservationMode`].
    pub reservations: ReservationMode,
    /// See [`HoldMode`].
    pub hold: HoldMode,
    /// What each node costs beyond its instance, such as its disk. It steers the packing and is not in a plan's cost.
    pub node_fee: Price,
    /// What to pay for nodes of moderate size, in hundredths of a percent.
    pub shape_tolerance: u32,
    /// How long to search for a cheaper packing, as a percentage of the usual number of steps.
    pub effort: u32,
    /// The most threads to use; all cores if `None`. It never changes a plan.
    pub threads: Option<NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_instance_types: 60,
            min_values: MinValuesPolicy::default(),
            preferences: PreferencePolicy::default(),
            reservations: ReservationMode::default(),
            hold: HoldMode::default(),
            node_fee: Price::ZERO,
            shape_tolerance: 100,
            effort: 100,
            threads: None,
        }
    }
}
