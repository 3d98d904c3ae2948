//! A checked plan, and the NodeClaims that it calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use tenon_api::names::annotation::{PLACEHOLDERS, REQUESTS};
use tenon_api::{NodeClaim, NodePool};
use tenon_cluster::planned_pods;
use tenon_history::workload_name;
use tenon_model::{Demand, Host, Plan, PlannedClaim, Snapshot, Text};
use tenon_runtime::Random;

use super::passed_over::pod_name;
use crate::drafts::purpose::{PENDING_PODS, Purpose};
use crate::objects::{ObjectExt, workload_of};
use crate::services::Services;
use crate::state::State;
use crate::{drafts, request_marks};

/// The NodePools as they were when a snapshot was taken.
pub(super) type Pools = BTreeMap<String, Arc<NodePool>>;

/// A snapshot, its plan, and the places in that plan of the claims that break a rule.
pub(super) struct Solved {
    pub(super) snapshot: Snapshot,
    pub(super) plan: Plan,
    pub(super) faulty: BTreeSet<usize>,
}

/// Pods of the snapshot, and where they are expected to go.
pub(super) struct Placement<'a> {
    pub(super) claim: Option<Text>,
    pub(super) node: Option<&'a Text>,
    pub(super) pods: &'a [usize],
}

/// A NodeClaim for each of the plan's sound claims, and the pods that each is for. With them, the name that each
/// has been given, by its place in the plan.
pub(super) fn drafts<'a>(
    services: &Services,
    solved: &'a Solved,
    pools: &Pools,
    random: &Random,
) -> (Vec<NodeClaim>, Vec<Placement<'a>>, BTreeMap<usize, Text>) {
    let (mut planned, mut drafts, mut names) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for (index, claim) in solved.plan.claims.iter().enumerate().filter(|(index, _)| !solved.faulty.contains(index)) {
        // A pool that has been edited during the solve gets its turn in the pass that the edit calls for.
        let is_current = |pool: &&Arc<NodePool>| {
            services.state.lock().pools.get(pool.name()).is_some_and(|now| now.spec == pool.spec)
        };
        let Some(pool) = pools.get(&*claim.pool.name).filter(is_current) else { continue };
        let name = drafts::name(&services.state, pool, random, |name| planned.contains_key(name));
        let mut draft = drafts::from_plan(name.clone(), pool, claim, &solved.snapshot);
        mark_placeholders(&mut draft, index, solved);
        purpose(&services.state.lock(), index, solved).write_on(&mut draft);
        drafts.push(draft);
        names.insert(index, name.as_str().into());
        planned.insert(name, claim);
    }
    if !drafts.is_empty() {
        let pods: usize = planned.values().map(|claim| claim.pods.len()).sum();
        let price: tenon_model::PriceParts = planned.values().map(|claim| claim.offering.parts()).sum();
        let effective_dollars_an_hour = (price.effective() != price.list).then(|| price.effective().dollars());
        let dollars_an_hour = price.list.dollars();
        tracing::info!(claims = drafts.len(), pods, dollars_an_hour, effective_dollars_an_hour, "planned new nodes");
    }
    let place = |(name, claim): (String, &'a PlannedClaim)| Placement {
        pods: &claim.pods,
        claim: Some(name.into()),
        node: None,
    };
    (drafts, planned.into_iter().map(place).collect(), names)
}

/// Whose pods and placeholders the plan's claim with this index is for. Real pods give the cause, if it has any.
fn purpose(state: &State, index: usize, Solved { snapshot, plan, .. }: &Solved) -> Purpose {
    let mut purpose = Purpose { cause: PENDING_PODS.into(), ..Purpose::default() };
    let pods = plan.claims[index].pods.iter().filter_map(|pod| snapshot.pending.get(*pod));
    for pod in pods.filter_map(|pod| state.index.pod(&pod.profile.namespace, &pod.name)) {
        *purpose.workloads.entry(workload_of(&pod)).or_default() += 1;
    }
    for (Demand { id, .. }, room) in snapshot.demand.iter().zip(&plan.rooms) {
        for place in room.places.iter().filter(|place| place.host == Host::Claim(index)) {
            if purpose.workloads.is_empty() {
                purpose.cause = id.kind.to_string();
            }
            let name = workload_name(&id.kind.to_string(), &id.namespace, &id.name);
            *purpose.workloads.entry(name).or_default() += place.count;
        }
    }
    purpose
}

/// Says on the plan's claim with this index which placeholders and which requests it is for. One that other pods need
/// too is never given back, and so names no request.
fn mark_placeholders(draft: &mut NodeClaim, index: usize, Solved { snapshot, plan, .. }: &Solved) {
    let (mut placeholders, mut requests, mut consumers) = (Vec::new(), Vec::new(), 0);
    let pods = || plan.claims[index].pods.iter().filter_map(|pod| snapshot.pending.get(*pod));
    for (demand, room) in snapshot.demand.iter().zip(&plan.rooms) {
        let before = placeholders.len() + consumers;
        for place in room.places.iter().filter(|place| place.host == Host::Claim(index)) {
            placeholders.extend(std::iter::repeat_n(&demand.sets[place.set].pod, place.count as usize));
        }
        if demand.is_all_or_none() {
            consumers += pods()
                .filter(|it| it.profile.namespace == demand.id.namespace && demand.consumers.contains(&it.name))
                .count();
            requests.extend((placeholders.len() + consumers > before).then_some(&demand.id));
        }
    }
    if !placeholders.is_empty() {
        draft.annotations_mut().insert(PLACEHOLDERS.into(), planned_pods(placeholders));
    }
    if !requests.is_empty() && consumers == pods().count() {
        draft.annotations_mut().insert(REQUESTS.into(), request_marks::value(requests));
    }
}

/// Leaves in the state which pods each new claim is for, and forgets the claims that came to no launch.
pub(super) fn note_planned_pods(state: &mut State, snapshot: &Snapshot, placements: &[Placement<'_>]) {
    state.launches.planned_pods.retain(|claim, _| state.index.has_claim(claim));
    state.launches.planned_pods.extend(placements.iter().filter_map(|placement| {
        let pods = placement.pods.iter().filter_map(|pod| snapshot.pending.get(*pod));
        Some((placement.claim.clone()?, pods.map(pod_name).collect()))
    }));
}
