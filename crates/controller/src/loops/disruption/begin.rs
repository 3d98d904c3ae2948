//! Turns the planner's moves into moves under way.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_cluster::REPLACES;
use tenon_model::disruption::{DisruptionReason, Move, Strategy, price_of};
use tenon_model::{Price, Text};

use crate::drafts::purpose::Purpose;
use crate::drafts::{self, StaticPool};
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::decision_input::DecisionInput;
use crate::state::live_move::PlannedMove;
use crate::state::move_state::{MovePhase, MoveState, RepairState};

const ID_LENGTH: usize = 8;

pub(super) struct Prepared {
    state: MoveState,
    plan: PlannedMove,
}

/// The moves at the places in `faulty` are left out, and their nodes back off so that the next decision is another.
pub(super) fn prepare(
    services: &Services,
    input: &DecisionInput,
    moves: Vec<Move>,
    faulty: &BTreeSet<usize>,
) -> Vec<Prepared> {
    let (mut prepared, mut names) = (Vec::new(), BTreeSet::new());
    let static_moves = moves.iter().filter(|planned| planned.strategy == Strategy::Static).count();
    for (index, planned) in moves.into_iter().enumerate() {
        if faulty.contains(&index) {
            let (state, now) = (&mut *services.state.lock(), services.clock.now());
            let claims = planned.remove.iter().filter_map(|&node| input.snapshot.nodes.get(node)?.claim.as_ref());
            claims.for_each(|claim| state.backoffs.back_off(claim, planned.reason, 1, now));
            state.changes.backoffs = true;
        } else if let Some(drafts) = replacements(services, input, &planned, static_moves, &mut names) {
            prepared.extend(Prepared::new(services, input, planned, drafts));
        }
    }
    prepared
}

/// `None` if a pool can no longer launch. `names` has those of the decision's other replacements, and
/// `static_moves` of its moves share what is left of the caps.
fn replacements(
    services: &Services,
    input: &DecisionInput,
    planned: &Move,
    static_moves: usize,
    names: &mut BTreeSet<String>,
) -> Option<Vec<NodeClaim>> {
    let mut drafts = Vec::new();
    for &node in planned.remove.iter().filter(|_| planned.strategy == Strategy::Static) {
        let pool = StaticPool::of(services, input.pools.get(input.snapshot.nodes[node].pool.as_deref()?)?)?;
        let plan = pool.plan_within_caps(static_moves, &input.snapshot);
        let within_caps = if let Some(plan) = &plan { Some(plan.claims.first()?) } else { None };
        let draft = pool.draft(within_caps, &services.random, |name| names.contains(name));
        names.insert(draft.name_any());
        drafts.push(draft);
    }
    for claim in &planned.launch {
        let pool = input.pools.get(&*claim.pool.name)?;
        let name = drafts::name(&services.state, pool, &services.random, |name| names.contains(name));
        names.insert(name.clone());
        drafts.push(drafts::from_plan(name, pool, claim, &input.snapshot));
    }
    Some(drafts)
}

/// What the replacements would have to cost for the move to save nothing. Without commitments, that is the sources' price.
fn break_even(planned: &Move, sources: Price) -> Price {
    let launched: Price = planned.launch.iter().map(|claim| claim.offering.price).sum();
    if planned.saving > Price::ZERO { launched + planned.saving } else { launched.min(sources) }
}

impl Prepared {
    /// `None` if the move names what the input does not have.
    fn new(services: &Services, input: &DecisionInput, planned: Move, mut drafts: Vec<NodeClaim>) -> Option<Self> {
        let nodes = || planned.remove.iter().map(|&node| &input.snapshot.nodes[node]);
        let pool = |name: &Text| input.snapshot.pools.iter().find(|pool| pool.name == *name);
        let repair = planned.remove.first().and_then(|&node| input.disruption.nodes[node].repair.as_ref());
        let policy = repair.filter(|_| planned.reason == DisruptionReason::Unhealthy).map(|repair| repair.policy);
        let state = MoveState {
            id: services.random.letters(ID_LENGTH),
            reason: planned.reason,
            sources: nodes().map(|node| Some(node.claim.as_ref()?.to_string())).collect::<Option<_>>()?,
            replacements: drafts.iter().map(ResourceExt::name_any).collect(),
            price: break_even(&planned, nodes().filter_map(|node| price_of(node, pool(node.pool.as_ref()?)?)).sum())
                .dollars(),
            began: services.clock.now(),
            phase: MovePhase::Tainting,
            since: services.clock.now(),
            drain: None,
            terminates_first: matches!(planned.strategy, Strategy::TerminateFirst(_)),
            takes_turns: planned.strategy == Strategy::InTurn,
            repair: policy.map(|policy| RepairState {
                fault: policy.to_string(),
                condition: policy.metric_label.into(),
                drain_seconds: policy.longest_drain.as_secs(),
            }),
        };
        for draft in &mut drafts {
            draft.annotations_mut().insert(REPLACES.into(), state.replaced());
            let workloads = services.state.lock().workloads_on(state.sources.iter().map(String::as_str));
            Purpose { cause: state.reason.as_str().into(), move_id: Some(state.id.clone()), workloads }.write_on(draft);
        }
        let names = nodes().filter_map(|node| node.pool.as_deref()).chain(drafts.iter().map(ObjectExt::pool));
        let pools = names.map(|name| input.pools.get(name).cloned()).collect::<Option<_>>()?;
        Some(Self { state, plan: PlannedMove { planned, drafts, pools } })
    }

    /// From here on, provisioning and later decisions leave room for the move's pods.
    pub(super) fn begin(self, services: &Services, input: &DecisionInput) {
        let Self { state: moved, mut plan } = self;
        let targets = std::mem::take(&mut plan.planned.targets);
        let mut state = services.state.lock();
        state.begin_move(moved.clone(), Some(plan));
        state.set_targets(&moved, &input.snapshot, targets);
    }
}
