//! Sees each move through, from its taints to its last deletion, or undoes it.
//!
//! ```text
//! state, memory, replays ─▶ observe ─▶ step ─▶ write the next state on the claims ─▶ perform
//! ```
//!
//! Only `step` decides, and it is pure. This loop also takes off claims and Nodes what a move of any controller has left.

mod action;
mod memory;
mod observe;
mod observed;
mod outcome;
mod perform;
mod readiness;
mod replays;
mod rollout;
mod sources;
mod step;
mod surges;
mod undo_reason;
mod workloads;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_runtime::{Queue, Requeue, between, error_chain, lock};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::Error;
use crate::services::Services;
use crate::state::backoffs::NODE_BACKOFF;
use crate::state::move_state::{MovePhase, MoveState};
use crate::writer::surge::REFUSAL_RECHECK;
use action::MoveStep;
use memory::{BatchMemory, Memory};
use perform::Performer;
use replays::Replays;

/// Changes gather for this long before the moves are looked at.
const GATHERING: Duration = Duration::from_millis(100);
/// A workload that a move has left short of pods is asked this often whether it still wants them.
const SHORTFALL_RECHECK: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The move with this ID.
    Move(String),
    /// All of them, since the cluster has changed.
    AllMoves,
    /// A claim that may have a move's marks though it is in none.
    Claim(String),
    /// The workloads that undone moves have left short of pods.
    Shortfalls,
    /// The Deployments that could not be surged.
    RefusedSurges,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move(id) => write!(f, "move {id}"),
            Self::AllMoves => f.write_str("all moves"),
            Self::Claim(name) => write!(f, "nodeclaim/{name}"),
            Self::Shortfalls => f.write_str("workloads that lack successors"),
            Self::RefusedSurges => f.write_str("Deployments that could not be surged"),
        }
    }
}

pub(crate) struct Moves<'a> {
    services: &'a Services,
    queue: Queue<Key>,
    replays: Replays,
    memories: Mutex<BTreeMap<String, Memory>>,
}

impl<'a> Moves<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self {
            services,
            queue: queue(services, "move", 64, RETRY),
            replays: Replays::default(),
            memories: Mutex::default(),
        }
    }

    /// The cluster has changed.
    pub(crate) fn wake_all(&self) {
        self.queue.add_after(Key::AllMoves, GATHERING);
    }

    /// A claim or its Node has changed.
    pub(crate) fn wake_claim(&self, claim: &str) {
        self.queue.add_unless_failing(Key::Claim(claim.into()));
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let (services, queue) = (self.services, &self.queue);
        let replays = self.replays.run(services, |id| queue.add_unless_failing(Key::Move(id)));
        tokio::join!(queue.run(stop, |key| self.reconcile(key)), stop.run_until_cancelled(replays));

        // The next leader would only undo these, and there may be no next leader.
        let mut moves: Vec<_> = services.state.lock().moves.values().map(|live| live.state.clone()).collect();
        moves.retain(|moved| moved.is_beginning() || moved.phase == MovePhase::Undoing);
        for moved in moves {
            if let Err(error) = perform::undo(services, &moved).await {
                tracing::error!(
                    id = moved.id,
                    error = error_chain(&error),
                    "a move is left for the next leader to undo"
                );
            }
        }
    }

    async fn reconcile(&self, key: Key) -> Result<Requeue, Error> {
        let services = self.services;
        match key {
            Key::Move(id) => return self.reconcile_move(id).await,
            Key::Shortfalls => return Ok(self.recheck_shortfalls().await),
            Key::RefusedSurges => return surges::recheck_refusals(services).await,
            Key::AllMoves => {
                services.state.lock().moves.keys().for_each(|id| self.queue.add_unless_failing(Key::Move(id.clone())));
            }
            Key::Claim(name) => {
                let is_free = !services.state.lock().index.is_move_source(&name);
                let claim = services.state.lock().not_deleting(&name);
                if let Some(claim) = claim.filter(|claim| is_free && services.cloud.serves(&claim.spec.node_class_ref))
                {
                    sources::untaint(services, &claim).await?;
                }
            }
        }
        Ok(Requeue::Never)
    }

    async fn reconcile_move(&self, id: String) -> Result<Requeue, Error> {
        let moved = self.services.state.lock().moves.get(&id).map(|live| live.state.clone());
        let Some(moved) = moved else { return Ok(Requeue::Never) };
        let mut memory = lock(&self.memories).remove(&id).unwrap_or_default();
        let outcome = self.advance(moved, &mut memory).await;
        let has_ended = !self.services.state.lock().moves.contains_key(&id);
        // What was seen before a failure is old by the time of the retry.
        if outcome.is_err() || has_ended {
            self.forget_readings(&id, &mut memory);
        }
        if has_ended {
            self.queue.add_after(Key::Shortfalls, SHORTFALL_RECHECK);
            if memory.surge_refusal.is_some() {
                self.queue.add_after(Key::RefusedSurges, REFUSAL_RECHECK);
            }
        } else {
            lock(&self.memories).insert(id, memory);
        }
        outcome
    }

    async fn advance(&self, mut moved: Arc<MoveState>, memory: &mut Memory) -> Result<Requeue, Error> {
        let services = self.services;
        let mut seen = observe::observe(services, &moved, memory);
        seen.replay = self.replays.verdict(&moved.id);
        let MoveStep { next, actions, requeue } = step::step(&moved, &seen, services.clock.now());
        if next.is_some() || seen.current_since.is_none() {
            self.forget_readings(&moved.id, memory);
        }
        if let Some(next) = next.map(Arc::new) {
            services.state.lock().set_next_state(&next.id, Some(next.clone()));
            let recorded = sources::record(services, &next).await;
            services.state.lock().set_next_state(&next.id, None);
            // Undoing is safe whatever the claims say, and may be needed just because they cannot be written.
            match recorded {
                Err(error) if next.phase != MovePhase::Undoing => return Err(error),
                _ => {}
            }
            if next.batch().is_empty() {
                memory.batch = BatchMemory::default();
            }
            moved = next;
            services.state.lock().update_move(moved.clone());
        }
        let mut performer = Performer { services, replays: &self.replays, moved: &moved, memory };
        for action in actions {
            performer.perform(action).await?;
        }
        Ok(requeue.map_or(Requeue::Never, Requeue::After))
    }

    fn forget_readings(&self, id: &str, memory: &mut Memory) {
        self.replays.forget(id);
        (memory.inspection, memory.counts) = (None, None);
        memory.eligibility.clear();
    }

    /// Forgets the workloads that have their pods again, or no longer want them.
    async fn recheck_shortfalls(&self) -> Requeue {
        let services = self.services;
        let short: Vec<_> = services.state.lock().backoffs.shortfalls.keys().cloned().collect();
        for workload in short {
            let wanted = workloads::wanted_pods(&services.writer.client(), &workload).await;
            let (state, now) = (&mut *services.state.lock(), services.clock.now());
            let Some(shortfall) = state.backoffs.shortfalls.get(&workload) else { continue };
            // A workload that cannot be asked would otherwise keep its nodes for ever after a scale-down.
            let is_forgotten = wanted.is_none() && between(shortfall.since, now) >= NODE_BACKOFF.most;
            let is_bound = state.index.bound_pods(&workload) >= shortfall.bound.min(wanted.unwrap_or(u32::MAX));
            if is_forgotten || (is_bound && !state.index.ready_count(&workload).is_short_of(shortfall.ready)) {
                state.backoffs.shortfalls.remove(&workload);
                state.changes.backoffs = true;
            }
        }
        if services.state.lock().backoffs.shortfalls.is_empty() {
            Requeue::Never
        } else {
            Requeue::After(SHORTFALL_RECHECK)
        }
    }
}
