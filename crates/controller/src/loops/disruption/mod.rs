//! Decides which nodes to remove or replace by choice, and begins their moves.
//!
//! ```text
//! state ─▶ input ─▶ decide ─▶ check ─▶ last-resort taints ─▶ begin the moves
//! ```
//!
//! One wave is prepared at a time, and its moves then run side by side. Nothing runs while nothing changes.

mod begin;
mod deferral;
mod pace;
mod report;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::Replaying;
use tenon_disruption::{Decision, Scope};
use tenon_model::Text;
use tenon_model::disruption::{DisruptionInput, DisruptionReason};
use tenon_runtime::{after, between, error_chain, lock};
use tokio::task::JoinError;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::batcher::Batcher;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::settings::NodeRepair;
use crate::state::State;
use crate::state::decision_input::DecisionInput;
use crate::state::move_state::MovePhase;
use crate::state::rollouts;
use crate::writer::last_resort;
use deferral::Deferrals;
use pace::Pace;
use report::Reporter;

/// A decision waits until the cluster has been still for this long, so that a scale-down is over before it is judged.
const STILLNESS: Duration = Duration::from_secs(3);
/// A cluster that is never still gets a decision this often.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_SLEEP: Duration = Duration::from_hours(24);

pub(crate) struct Disruption<'a> {
    services: &'a Services,
    /// When to look for moves.
    decisions: Batcher,
    /// When a pod last left a node of its own accord.
    last_departure: Mutex<Option<Instant>>,
}

impl<'a> Disruption<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, decisions: Batcher::new(STILLNESS, LONGEST_WAIT), last_departure: Mutex::default() }
    }

    pub(crate) fn cluster_changed(&self) {
        self.decisions.cluster_changed();
    }

    pub(crate) fn pod_left(&self) {
        *lock(&self.last_departure) = Some(Instant::now());
    }

    /// The next decision comes at once, unless other drains or a scale-down would make it a poor one.
    pub(crate) fn move_ended(&self, state: &State) {
        let is_draining = state.moves.values().any(|live| live.state.phase != MovePhase::Launching);
        if !is_draining && lock(&self.last_departure).is_none_or(|at| at.elapsed() >= STILLNESS) {
            self.decisions.hurry();
        }
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let (deferrals, reporter) = Default::default();
        let mut decider = Decider {
            services: self.services,
            decisions: &self.decisions,
            last_departure: &self.last_departure,
            deferrals,
            reporter,
            idle: None,
            surplus: BTreeSet::new(),
            pace: Pace::default(),
        };
        stop.run_until_cancelled(decider.run()).await;
        decider.taint_next(&BTreeSet::new()).await;
    }
}

/// What one decision leaves to the next.
struct Decider<'a> {
    services: &'a Services,
    decisions: &'a Batcher,
    last_departure: &'a Mutex<Option<Instant>>,
    deferrals: Deferrals,
    reporter: Reporter,
    /// The last input, if a search found no move to start in it. An equal one has none either until a move is due.
    idle: Option<Arc<DecisionInput>>,
    /// The Nodes that new pods should avoid.
    surplus: BTreeSet<Text>,
    pace: Pace,
}

impl Decider<'_> {
    async fn run(&mut self) {
        let services = self.services;
        self.taint_next(&BTreeSet::new()).await;
        // A new leader cannot know how still the cluster has been.
        lock(self.last_departure).get_or_insert_with(Instant::now);
        self.decisions.cluster_changed();
        loop {
            self.decisions.next().await;
            // Either of these ends with a change that calls for another pass.
            let is_beginning = services.state.lock().moves.values().any(|live| live.state.is_beginning());
            if is_beginning || !services.state.is_current() {
                continue;
            }
            if let Err(error) = services.metrics.loops.step("disruption", self.pass()).await {
                tracing::error!(%error, "deciding on moves failed");
                self.decisions.again_after(LONGEST_WAIT);
            }
        }
    }

    async fn pass(&mut self) -> Result<(), JoinError> {
        let (services, now) = (self.services, self.services.clock.now());
        // While moves use up every budget, there is nothing to decide.
        let budgets = services.state.lock().index.pool_budgets(now);
        report::budgets(services, &budgets);
        let is_moving = !services.state.lock().moves.is_empty();
        let repairs = services.settings.node_repair == NodeRepair::Budgeted;
        let mut reasons = DisruptionReason::ALL.into_iter().filter(|it| repairs || *it != DisruptionReason::Unhealthy);
        let is_spent = reasons.all(|reason| budgets.values().all(|budget| budget.allowed.free(reason) == 0));
        if is_moving && is_spent {
            self.wake_at(services.state.lock().index.next_budget_change(now));
            return Ok(());
        }

        let input = Arc::new(self.input(is_moving, now));
        report::eligible_nodes(services, &input);
        if !is_moving
            && self.pace.due_in() != Some(Duration::ZERO)
            && self.idle.as_ref().is_some_and(|it| it.is_like(&input))
        {
            self.sleep(&input, self.pace.due_in());
            self.taint_next(&self.surplus).await;
            return Ok(());
        }

        let pause = self.pace.search_in(self.longest_wait(&input));
        let scope = if pause.is_zero() { Scope::Everything } else { Scope::WithoutSearch };
        let (Decision { moves, next, due_in, .. }, faulty) = self.decide(&input, scope).await?;
        let begun = begin::prepare(services, &input, moves, &faulty);
        self.idle = (pause.is_zero() && begun.is_empty()).then(|| input.clone());
        if pause.is_zero() {
            self.pace.searched(due_in, !begun.is_empty());
        }
        self.sleep(&input, if pause.is_zero() { due_in } else { Some(pause) });

        // The taints go first, since the moves' replays count on them.
        self.surplus = next.iter().map(|&node| input.snapshot.nodes[node].name.clone()).collect();
        self.taint_next(&self.surplus).await;
        if self.idle.is_some() && !is_moving {
            return self.reporter.publish_why_nodes_stay(services, &input, &self.surplus).await;
        }
        begun.into_iter().for_each(|prepared| prepared.begin(services, &input));
        Ok(())
    }

    /// Asks for a pass after `wait`, or sooner if the input changes with time.
    fn sleep(&self, input: &DecisionInput, wait: Option<Duration>) {
        let then = wait.map(|wait| after(self.services.clock.now(), wait));
        self.wake_at(input.next_change.into_iter().chain(then).min());
    }

    /// The longest that any move could wait now.
    fn longest_wait(&self, input: &DecisionInput) -> Duration {
        let share = input.disruption.still_in.div_duration_f64(DisruptionInput::STILL_AFTER);
        self.services.settings.disruption.longest_wait().mul_f64(share)
    }

    fn input(&mut self, is_moving: bool, now: Timestamp) -> DecisionInput {
        let mut input = self.services.decision_input(Replaying::Nothing);
        report::halts(self.services, &input);
        report::stopped_repairs(self.services, &input);
        let Services { state, cloud, settings, .. } = self.services;
        rollouts::limit_moves(&mut input, &state.lock(), cloud, &settings.disruption, now);
        let since_departure = lock(self.last_departure).map_or(Duration::MAX, |at| at.elapsed());
        input.disruption.still_in = DisruptionInput::STILL_AFTER.saturating_sub(since_departure);
        // Moves that wait anyway need no deferral, and it would keep surplus nodes from being found.
        let longest = deferral::LONGEST.saturating_sub(self.longest_wait(&input));
        self.deferrals.apply(&mut input, now, longest);
        // With no move under way no budget is about to be freed, so there is no need to look ahead.
        for pool in input.disruption.pools.values_mut().filter(|_| !is_moving) {
            for reason in DisruptionReason::ALL {
                if pool.allowed_disruptions.free(reason) == 0 {
                    pool.allowed_disruptions = pool.allowed_disruptions.capped(reason, 0);
                }
            }
        }
        input
    }

    fn wake_at(&self, time: Option<Timestamp>) {
        if let Some(time) = time {
            self.decisions.again_after(between(self.services.clock.now(), time).min(LONGEST_SLEEP));
        }
    }

    /// The moves to start, and the places among them of those that the checker faults. It runs on a thread of its own,
    /// so that watches, probes and the Lease carry on.
    async fn decide(&self, input: &Arc<DecisionInput>, scope: Scope) -> Result<(Decision, BTreeSet<usize>), JoinError> {
        let (services, began) = (self.services, Instant::now());
        let (input, settings) = (input.clone(), services.settings.disruption.clone());
        let decided = services.blocking_pool.run(move || {
            let decision = tenon_disruption::decide(scope, &input.snapshot, &input.disruption, &settings);
            let faults = tenon_check::check_moves(&input.snapshot, &input.disruption, &settings, &decision.moves);
            (decision, faults)
        });
        let (decision, faults) = decided.await?;
        let seconds = began.elapsed().as_secs_f64();
        services.metrics.scheduling_duration.with_label_values(&["disruption"]).observe(seconds);
        services.metrics.disruption.count_search(&decision, seconds);
        tracing::debug!(moves = decision.moves.len(), next = decision.next.len(), seconds, "looked for moves");

        let described = faults.iter().map(ToString::to_string).chain(decision.faults.iter().map(ToString::to_string));
        let described: Vec<_> = described.collect();
        services.metrics.plan_faults.inc_by(described.len() as u64);
        if let Some(first) = described.first() {
            tracing::error!(faults = described.len(), first, "a move breaks a rule, and is dropped");
        }
        Ok((decision, faults.iter().filter_map(tenon_check::Fault::move_index).collect()))
    }

    /// Gives these Nodes the last-resort taint, and takes it off all others but the replacements of moves under way.
    /// The taint only saves evictions and money, so a failure stops nothing.
    async fn taint_next(&self, next: &BTreeSet<Text>) {
        let nodes = {
            let state = self.services.state.lock();
            let is_replacement =
                |node: &str| state.index.claim_of_node(node).is_some_and(|it| state.index.is_move_replacement(&it));
            state.nodes.iter().filter(|node| !is_replacement(node.name())).cloned().collect()
        };
        if let Err(error) = last_resort::set(&self.services.writer, nodes, Some(self.services.clock.now()), |node| {
            next.contains(node.name())
        })
        .await
        {
            tracing::error!(error = error_chain(&error), "cannot taint the nodes that evicted pods should avoid");
            self.decisions.again_after(LONGEST_WAIT);
        }
    }
}
