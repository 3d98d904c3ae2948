//! What a NodePool has, what it costs, and what holds it up.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_api::NodePool;
use tenon_api::names::condition::{NODE_REGISTRATION_HEALTHY, READY};
use tenon_controller::halt_condition;
use tenon_model::disruption::DisruptionReason;
use tenon_model::{Limit, NodeStage, Quantity, Text};

use super::standing::{self, LEAVING, NodeStanding, STARTING};
use super::text::{TextExplanation, not_found};
use super::verdict;
use super::waiting::{self, UNSCHEDULABLE, Waiting};
use crate::input::Input;
use crate::output::Failure;
use crate::prices::Cost;
use crate::scheduling::SchedulingArgs;
use crate::words::{HOURS_PER_MONTH, counted, money};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    node_pool: String,
    /// The first line of the text, less the name.
    reason: String,
    /// Of a static pool.
    replicas: Option<i64>,
    /// Of the nodes that have a price.
    cost_per_hour: f64,
    effective_cost_per_hour: f64,
    cost_is_guessed: bool,
    /// For each reason for which no move starts now, why.
    halted: BTreeMap<&'static str, Text>,
    /// Those of its conditions that have something to say.
    conditions: Vec<Condition>,
    limits: Vec<LimitUse>,
    /// For each reason, how many more nodes may go now. `None` is no limit.
    budgets: BTreeMap<&'static str, Option<usize>>,
    /// The pods that would get one of its nodes, and those that get no node at all.
    waiting: Vec<Waiting>,
    nodes: Vec<NodeStanding>,
}

#[derive(Serialize)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Serialize)]
struct LimitUse {
    /// The pool, or a CapacityQuota, as `Kind name`.
    of: String,
    measure: String,
    used: f64,
    most: f64,
    #[serde(skip)]
    text: String,
}

pub(super) fn explain(input: &Input, scheduling: &SchedulingArgs, name: &str) -> Result<Explanation, Failure> {
    let pools = &input.manifests.pools;
    let pool = pools.get(name).ok_or_else(|| not_found("nodepool", name, pools.keys().cloned()))?;
    let all = input.snapshot.nodes.iter().enumerate();
    let own: Vec<_> = all.filter(|(_, node)| node.pool.as_deref() == Some(name) && input.has_node(node)).collect();
    let cost: Cost = own.iter().filter_map(|(_, node)| Cost::of_node(input, node)).sum();
    let nodes: Vec<_> = own.iter().map(|(place, node)| (*place, node.pods.len())).collect();
    let fates = waiting::fates(input, &scheduling.settings()).into_iter();
    let fates = fates.filter(|(_, fate)| fate.state == UNSCHEDULABLE || fate.node_pool.as_deref() == Some(name));
    let mut explanation = Explanation {
        node_pool: name.into(),
        reason: String::new(),
        replicas: pool.spec.replicas,
        cost_per_hour: cost.parts.list.dollars(),
        effective_cost_per_hour: cost.total().dollars(),
        cost_is_guessed: cost.is_guessed,
        halted: verdict::halts(input, name).into_iter().map(|(reason, cause)| (reason.as_str(), cause)).collect(),
        conditions: conditions(pool),
        limits: limits(input, pool, name),
        budgets: budgets(input, name),
        waiting: waiting::grouped(fates),
        nodes: standing::of_each(input, &scheduling.disruption(), &nodes),
    };
    explanation.reason = explanation.summary(cost);
    Ok(explanation)
}

/// One that holds as it should has no message. `Ready` only sums others up, and halts have a section of their own.
fn conditions(pool: &NodePool) -> Vec<Condition> {
    let halts = DisruptionReason::ALL.map(halt_condition);
    let telling = pool.status.iter().flat_map(|status| &status.conditions).filter(|it| {
        let is_untried = it.type_ == NODE_REGISTRATION_HEALTHY && it.status == "Unknown";
        !it.message.is_empty() && it.type_ != READY && !is_untried && !halts.contains(&it.type_)
    });
    let own = telling.cloned();
    own.map(|it| Condition { r#type: it.type_, status: it.status, reason: it.reason, message: it.message }).collect()
}

/// Its own, and the caps that may count its nodes.
fn limits(input: &Input, pool: &NodePool, name: &str) -> Vec<LimitUse> {
    let mut all = input.snapshot.pools.iter().chain(&input.static_pools.pools);
    let labels = all.find(|it| &*it.name == name).map(|it| it.labels.clone()).unwrap_or_default();
    let labels = labels.with([(tenon_model::keys::NODE_POOL, name)]);
    let caps = input.snapshot.caps.iter().filter(|cap| cap.may_select(Some(name), &labels)).cloned();
    let own: Vec<_> = pool.limits().unwrap_or_default().of_pool(&name.into()).collect();
    let describe = |Limit { id, most, fault, .. }: &Limit| {
        // A node that is leaving counts only against caps.
        let nodes = input
            .snapshot
            .nodes
            .iter()
            .filter(|it| input.has_node(it) && (id.is_cap() || it.stage != NodeStage::Leaving));
        let used = nodes.fold(Quantity::ZERO, |sum, node| sum + node.charge(id));
        let ((kind, owner), measure) = (id.scope.object(), &id.measure);
        let text = match fault {
            Some(fault) => format!("{kind} {owner} allows no launch: {fault}"),
            None => format!("{kind} {owner}, {}: {} of {}", measure.name(), measure.text(used), measure.text(*most)),
        };
        let (used, most) = (measure.number(used), measure.number(*most));
        LimitUse { of: format!("{kind} {owner}"), measure: measure.name().into(), used, most, text }
    };
    own.into_iter().chain(caps).map(|limit| describe(&limit)).collect()
}

fn budgets(input: &Input, name: &str) -> BTreeMap<&'static str, Option<usize>> {
    let Some(budget) = input.manifests.cluster.pool_budgets(input.now).remove(name) else { return BTreeMap::new() };
    let free = |reason| (budget.allowed.size(reason) < usize::MAX).then(|| budget.allowed.free(reason));
    DisruptionReason::ALL.into_iter().map(|reason| (reason.as_str(), free(reason))).collect()
}

impl Explanation {
    fn summary(&self, cost: Cost) -> String {
        let wanted = self.replicas.map(|replicas| format!(" of its {replicas} replicas")).unwrap_or_default();
        let (mark, monthly) = (cost.mark(), money(self.cost_per_hour * HOURS_PER_MONTH, 2));
        let hourly = money(self.cost_per_hour, 4);
        let price = format!(", at {mark}${hourly} an hour, {mark}${monthly} a month{}", cost.effective_clause());
        let price = if self.nodes.iter().any(|node| node.price_per_hour.is_some()) { &price } else { "" };
        let count = |heading: &str, is_counted: &dyn Fn(&NodeStanding) -> bool| match self
            .nodes
            .iter()
            .filter(|node| is_counted(node))
            .count()
        {
            0 => String::new(),
            nodes => format!(" {heading}: {}.", counted(nodes, "node")),
        };
        let halted = self.halted.keys().copied().collect::<Vec<_>>().join(", ");
        let sentences = [
            count("Without a price", &|node| node.price_per_hour.is_none()),
            count(STARTING, &|node| node.state == STARTING),
            count(LEAVING, &|node| node.state == LEAVING),
            waiting::sentence(&self.waiting),
            standing::drift_sentence(&self.nodes),
            if halted.is_empty() { halted } else { format!(" Halted: {halted}.") },
        ];
        format!("has {}{wanted}{price}.{}", counted(self.nodes.len(), "node"), sentences.concat())
    }
}

impl TextExplanation for Explanation {
    fn headline(&self) -> String {
        format!("NodePool {} {}", self.node_pool, self.reason)
    }

    fn sections(&self) -> Vec<(String, Vec<String>)> {
        let conditions = self.conditions.iter().map(|it| format!("{} is {}: {}", it.r#type, it.status, it.message));
        let free = |free: &Option<usize>| free.map_or("any number".into(), |count| count.to_string());
        let budgets: Vec<_> = self.budgets.iter().map(|(reason, count)| format!("{reason} {}", free(count))).collect();
        let budgets = (!self.nodes.is_empty() && !budgets.is_empty())
            .then(|| format!("Nodes that may go now: {}.", budgets.join(", ")));
        let first = [
            ("Halted".into(), self.halted.iter().map(|(reason, cause)| format!("{reason}: {cause}")).collect()),
            ("Conditions".into(), conditions.collect()),
            waiting::section(&self.waiting),
            ("Nodes".into(), standing::kinds(&self.nodes)),
            ("Limits".into(), self.limits.iter().map(|limit| limit.text.clone()).collect()),
            ("Budgets".into(), budgets.into_iter().collect()),
        ];
        first.into_iter().chain(standing::sections(&self.nodes)).collect()
    }
}
