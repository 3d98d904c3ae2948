//! What is printed of a simulation.

use serde::Serialize;
use tenon_manifests::{Events, Printable};
use tenon_simulation::rehearsal::{Outcome, Unplaced};

use crate::words::{HOURS_PER_MONTH, counted, grouped, money, span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    /// Of one round.
    pub(super) seconds: u64,
    #[serde(flatten)]
    base: Option<Named>,
    variants: Vec<Named>,
}

#[derive(Serialize)]
pub(super) struct Named {
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) outcome: Outcome,
}

type Cell = fn(&Outcome) -> String;

/// The title of a row that is shown only if it differs from the list prices.
const EFFECTIVE: &str = "  at effective prices";
/// What is compared.
const ROWS: [(&str, Cell); 14] = [
    ("Mean bill, $/hour", |it| money(it.total.mean_cost_per_hour, 4)),
    ("  while booting", |it| money(it.total.booting_cost_per_hour, 4)),
    (EFFECTIVE, |it| money(it.total.mean_effective_cost_per_hour, 4)),
    ("Lower bound, $/hour", |it| money(it.lower_bound_per_hour, 4)),
    ("Mean nodes", |it| money(it.total.mean_nodes, 1)),
    ("Launches", |it| grouped(it.total.launched)),
    ("Evictions", |it| grouped(it.total.evictions)),
    ("  of a sole replica", |it| grouped(it.total.sole_evictions)),
    ("Pods made", |it| grouped(it.total.waits.pods)),
    ("Total wait, s", |it| grouped(it.total.waits.total)),
    ("  95th percentile", |it| money(it.total.waits.p95, 1)),
    ("  longest", |it| money(it.total.waits.max, 1)),
    ("Pending at the end", |it| grouped(it.total.pending)),
    ("First pods bound, s", |it| it.scale_up.seconds_to_all_bound.map_or("never".into(), |seconds| money(seconds, 1))),
];

/// What is compared too, if a run has commitments.
const COMMITMENT_ROWS: [(&str, Cell); 2] = [
    ("With commitments, $/hour", |it| money(it.total.mean_bill_per_hour, 4)),
    ("  of that, unused", |it| money(it.total.commitments.iter().fold(0.0, |sum, it| sum + it.unused_per_hour), 4)),
];

impl Report {
    pub(super) fn new(events: &Events, outcomes: Vec<(String, Outcome)>) -> Self {
        let mut named = outcomes.into_iter().map(|(name, outcome)| Named { name, outcome });
        Self { seconds: events.length.as_secs(), base: named.next(), variants: named.collect() }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Named> + Clone {
        self.base.iter().chain(&self.variants)
    }

    fn has_commitments(&self) -> bool {
        self.all().any(|it| !it.outcome.total.commitments.is_empty())
    }

    /// What a run would be charged, in dollars an hour.
    fn cost(&self, Outcome { total, .. }: &Outcome) -> f64 {
        if self.has_commitments() { total.mean_bill_per_hour } else { total.mean_cost_per_hour }
    }

    /// Each with its title, and a cell for each run.
    pub(super) fn rows(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let differs = |it: &Named| it.outcome.total.mean_effective_cost_per_hour != it.outcome.total.mean_cost_per_hour;
        let has_effective = self.all().any(differs);
        let rows = ROWS.into_iter().filter(move |(title, _)| has_effective || *title != EFFECTIVE);
        let rows = rows.chain(COMMITMENT_ROWS.into_iter().filter(|_| self.has_commitments()));
        rows.map(|(title, cell)| (title, self.all().map(|it| cell(&it.outcome)).collect()))
    }

    /// The workloads that have no place, each with the reason.
    pub(super) fn unschedulable(&self) -> Vec<(String, String)> {
        let entry = |run: &Named, it: &Unplaced| {
            let of_run = if self.variants.is_empty() { String::new() } else { format!(" under {}", run.name) };
            (Printable(&format!("{}: {}{of_run}", it.workload, counted(it.pods, "pod"))).to_string(), it.reason.clone())
        };
        self.all().flat_map(|run| run.outcome.unschedulable.iter().map(move |it| entry(run, it))).collect()
    }

    /// The sentences that sum it up.
    pub(super) fn conclusions(&self) -> Vec<String> {
        let Some(Named { name: base_name, outcome: base }) = &self.base else { return Vec::new() };
        let (rounds, cost) = (base.rounds.len(), self.cost(base));
        let hours = (self.seconds * rounds as u64) as f64 / 3_600.0;
        let first = format!(
            "{} of {} cost ${} under {base_name}, which is ${} a month.",
            counted(rounds, "round"),
            span(self.seconds),
            money(cost * hours, 2),
            money(cost * HOURS_PER_MONTH, 2),
        );
        let compared = self.variants.iter().map(|Named { name, outcome }| {
            let change = |own: f64, other: f64| match own - other {
                difference if other > 0.0 => format!("{:+.1}%", difference / other * 100.0),
                difference => format!("{difference:+.0}"),
            };
            let (own, other) = (&outcome.total, &base.total);
            format!(
                "With {name}: bill {}, evictions {}, total wait {}.",
                change(self.cost(outcome), cost),
                change(own.evictions as f64, other.evictions as f64),
                change(own.waits.total as f64, other.waits.total as f64),
            )
        });
        let used = base.total.commitments.iter().map(|it| {
            let [used, declared] = [it.used_per_hour, it.declared_per_hour].map(|dollars| money(dollars, 4));
            format!("Of Commitment {}, ${used} of ${declared} an hour is used on average.", it.name)
        });
        let rollouts = self.all().flat_map(|run| run.outcome.rollouts.iter().map(move |it| (&run.name, it)));
        let rollouts = rollouts.map(|(run, it)| {
            let state = it.cause.as_ref().map_or("is not over".into(), |cause| format!("is paused, because {cause}"));
            let (pool, replaced, all) = (&it.node_pool, it.replaced, it.replaced.saturating_add(it.remaining));
            format!("Under {run}, the rollout of NodePool {pool} has replaced {replaced} of {all} nodes and {state}.")
        });
        [first].into_iter().chain(rollouts).chain(used).chain(compared).collect()
    }
}
