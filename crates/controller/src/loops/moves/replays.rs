//! Replays the moves that ask for it. Those that ask together share one snapshot, and one replay runs at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tenon_api::names::condition::INITIALIZED;
use tenon_cluster::Replaying;
use tenon_disruption::{Blocker, Drain};
use tenon_model::Snapshot;
use tenon_model::disruption::{Move, Target};
use tenon_runtime::lock;
use tokio::sync::Notify;
use tokio::task::JoinError;
use tokio::time::sleep;

use super::undo_reason::UndoReason;
use crate::objects::{ClaimExt, ObjectExt};
use crate::services::Services;
use crate::state::decision_input::DecisionInput;
use crate::state::live_move::PlannedMove;
use crate::state::move_state::{MovePhase, MoveState};

/// The moves of one decision ask within this time of each other.
const GATHERING: Duration = Duration::from_millis(50);

type Verdict = Result<(), UndoReason>;

enum Request {
    Waiting,
    Running,
    Done(Timestamp, Verdict),
}

/// By the ID of the move.
#[derive(Default)]
pub(super) struct Replays {
    requests: Mutex<BTreeMap<String, Request>>,
    requested: Notify,
}

impl Replays {
    pub(super) fn request(&self, id: &str) {
        lock(&self.requests).entry(id.into()).or_insert(Request::Waiting);
        self.requested.notify_one();
    }

    pub(super) fn verdict(&self, id: &str) -> Option<(Timestamp, Verdict)> {
        match lock(&self.requests).get(id)? {
            Request::Done(at, verdict) => Some((*at, verdict.clone())),
            Request::Waiting | Request::Running => None,
        }
    }

    /// Drops a move's verdict, or the one that is being worked out, as the cluster has moved on since.
    pub(super) fn forget(&self, id: &str) {
        lock(&self.requests).remove(id);
    }

    /// Never returns. `wake` is told of each move that has its verdict.
    pub(super) async fn run(&self, services: &Services, wake: impl Fn(String)) {
        loop {
            self.requested.notified().await;
            sleep(GATHERING).await;
            let asking = self.start();
            let asks = |phase: fn(&MovePhase) -> bool| {
                asking.iter().any(|id| services.state.lock().moves.get(id).is_some_and(|live| phase(&live.state.phase)))
            };
            let mut verdicts = Ok(Vec::new());
            if asks(|phase| *phase == MovePhase::Validating) {
                verdicts = validations(services).await;
            }
            if let Some(known) = verdicts.as_mut().ok().filter(|_| asks(is_draining)) {
                verdicts = drains(services).await.map(|more| [std::mem::take(known), more].concat());
            }
            let mut verdicts: BTreeMap<_, _> = verdicts.map(BTreeMap::from_iter).unwrap_or_else(|error| {
                tracing::error!(%error, "replaying moves failed");
                services.metrics.plan_faults.inc();
                BTreeMap::new()
            });
            for id in asking {
                if let Some(request @ Request::Running) = lock(&self.requests).get_mut(&id) {
                    let verdict = verdicts.remove(&id).unwrap_or(Err(UndoReason::CheckFailed));
                    *request = Request::Done(services.clock.now(), verdict);
                }
                wake(id);
            }
        }
    }

    fn start(&self) -> Vec<String> {
        let mut requests = lock(&self.requests);
        let waiting = requests.iter_mut().filter(|(_, request)| matches!(request, Request::Waiting));
        waiting.map(|(id, request)| (id.clone(), std::mem::replace(request, Request::Running)).0).collect()
    }
}

fn is_draining(phase: &MovePhase) -> bool {
    matches!(phase, MovePhase::Draining { .. })
}

/// Where each claim's node is in a snapshot.
fn places(snapshot: &Snapshot) -> HashMap<&str, usize> {
    snapshot.nodes.iter().enumerate().filter_map(|(index, node)| Some((node.claim.as_deref()?, index))).collect()
}

/// A move that has gone on meanwhile keeps the targets that it has.
fn set_targets(services: &Services, replayed: &MoveState, snapshot: &Snapshot, targets: Vec<Target>) {
    let mut state = services.state.lock();
    if state.moves.get(&replayed.id).is_some_and(|live| live.state.phase == replayed.phase) {
        state.set_targets(replayed, snapshot, targets);
    }
}

/// Judges all the moves that are waiting for their validation, side by side.
async fn validations(services: &Services) -> Result<Vec<(String, Verdict)>, JoinError> {
    let moves: Vec<(Arc<MoveState>, Arc<PlannedMove>)> = (services.state.lock().moves.values())
        .filter(|live| live.state.phase == MovePhase::Validating)
        .filter_map(|live| Some((live.state.clone(), live.plan.clone()?)))
        .collect();
    let ids: Vec<_> = moves.iter().map(|(state, _)| state.id()).collect();
    let input = Arc::new(services.decision_input(Replaying::FromTheStart(&ids)));

    // A move whose premises have changed needs no replay.
    let (places, mut verdicts, mut replayed) = (places(&input.snapshot), Vec::new(), Vec::new());
    for (state, plan) in moves {
        match as_of(&input, &places, &state, &plan) {
            Ok(planned) => replayed.push((state, planned)),
            Err(reason) => verdicts.push((state.id.clone(), Err(reason))),
        }
    }
    let (states, planned): (Vec<_>, Vec<_>) = replayed.into_iter().unzip();
    let (shared, settings) = (input.clone(), services.settings.disruption.clone());
    let validate = move || tenon_disruption::validate(&shared.snapshot, &shared.disruption, &settings, &planned);
    let mut passed = Vec::new();
    for (state, outcome) in states.into_iter().zip(services.blocking_pool.run(validate).await?) {
        match outcome {
            Ok(targets) => {
                set_targets(services, &state, &input.snapshot, targets);
                passed.push(state);
            }
            Err(blocker) => verdicts.push((state.id.clone(), Err(UndoReason::Blocked(blocker)))),
        }
    }
    verdicts.extend(recount_budgets(services, &passed));
    Ok(verdicts)
}

/// The move, with its sources' places in a newer snapshot.
fn as_of(
    input: &DecisionInput,
    places: &HashMap<&str, usize>,
    state: &MoveState,
    plan: &PlannedMove,
) -> Result<Move, UndoReason> {
    if let Some(pool) = plan.pools.iter().find(|it| input.pools.get(it.name()).is_none_or(|now| now.spec != it.spec)) {
        return Err(UndoReason::Outdated(format!("NodePool {}", pool.name())));
    }
    let place = |claim: &String| places.get(&**claim).copied().ok_or(UndoReason::Blocked(Blocker::Leaving));
    let remove = state.sources.iter().map(place).collect::<Result<_, _>>()?;
    Ok(Move { remove, targets: Vec::new(), ..plan.planned.clone() })
}

/// A window may have opened since the decision, or other nodes have begun to go. The last moves give way first.
fn recount_budgets(services: &Services, moves: &[Arc<MoveState>]) -> Vec<(String, Verdict)> {
    let state = services.state.lock();
    let (budgets, mut given_back) = (state.index.pool_budgets(services.clock.now()), BTreeMap::<String, usize>::new());
    let judge = |moved: &Arc<MoveState>| {
        let mut sources = state.present_sources_of(moved);
        sources.retain(|claim| claim.is(INITIALIZED) || moved.repair.is_none());
        let is_over = |pool: &&str| {
            let (allowed, freed) = (budgets.get(*pool).map(|it| it.allowed), given_back.get(*pool).unwrap_or(&0));
            allowed.is_some_and(|allowed| allowed.excess(moved.reason) > *freed)
        };
        let Some(pool) = sources.iter().map(|claim| claim.pool()).find(is_over) else {
            return (moved.id.clone(), Ok(()));
        };
        sources.iter().for_each(|claim| *given_back.entry(claim.pool().into()).or_default() += 1);
        (moved.id.clone(), Err(UndoReason::of_budgets(pool)))
    };
    moves.iter().rev().map(judge).collect()
}

/// Replays the rest of all the drains side by side, with the nodes that there really are.
async fn drains(services: &Services) -> Result<Vec<(String, Verdict)>, JoinError> {
    let mut moves: Vec<_> = services.state.lock().moves.values().map(|live| live.state.clone()).collect();
    // A drain that is between two batches goes on too, and its pods will take any room that kube-scheduler sees.
    moves.retain(|state| state.drain.is_some() && state.phase != MovePhase::Undoing);
    let ids: Vec<_> = moves.iter().map(|state| state.id()).collect();
    let input = Arc::new(services.decision_input(Replaying::Drains(&ids)));
    let places = places(&input.snapshot);
    let drain = |state: &Arc<MoveState>| {
        let sources = state.sources.iter().filter_map(|claim| places.get(&**claim).copied());
        // Until its first eviction a consolidation can be undone at no cost, so it must pass every order of arrival.
        let is_unstarted = state.drain.as_ref().is_none_or(|drain| drain.moved == 0 && drain.batch.is_empty());
        Drain {
            sources: sources.filter(|&node| input.snapshot.nodes[node].in_move).collect(),
            is_strict: is_unstarted && state.reason.is_consolidation(),
        }
    };
    let (drains, shared): (Vec<_>, _) = (moves.iter().map(drain).collect(), input.clone());
    let replay = move || tenon_disruption::replay_drains(&shared.snapshot, &shared.disruption, &drains);
    let verdicts = moves.iter().zip(services.blocking_pool.run(replay).await?).map(|(state, targets)| {
        let unplaced = targets.iter().find(|target| target.to.is_none()).map(|target| target.pod.to_string());
        set_targets(services, state, &input.snapshot, targets);
        (state.id.clone(), unplaced.map_or(Ok(()), |pod| Err(UndoReason::NoRoom(pod))))
    });
    Ok(verdicts.collect())
}
