//! The disruption planner's input: what the index knows, and the back-offs and breakers on top. Building it changes
//! nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_api::names::condition::DRIFTED;
use tenon_api::{NodeClaim, NodePool};
use tenon_cloudprovider::{DriftKind, NodeClassState};
use tenon_cluster::{Cluster, Replaying, Timers};
use tenon_model::disruption::{Candidate, DisruptionInput, DisruptionReason, StaticPool};
use tenon_model::{Snapshot, Text};
use tenon_runtime::{after, conditions};

use super::backoffs::{Generations, POOL_BACKOFF};
use super::cluster_state::State;
use crate::cloud::Cloud;
use crate::objects::{ClaimExt, ObjectExt};
use crate::settings::Settings;

/// On a NodePool: when `true`, its nodes are replaced however many have drifted.
pub(crate) const ALLOW_MASS_DRIFT: &str = "tenon.sh/allow-mass-drift";
/// So few drifted nodes never trip the breaker.
const FEW: usize = 3;

pub(crate) struct DecisionInput {
    pub(crate) snapshot: Snapshot,
    pub(crate) disruption: DisruptionInput,
    pub(crate) pools: BTreeMap<String, Arc<NodePool>>,
    /// The claims that the moves under way launch.
    pub(crate) replacements: BTreeSet<Text>,
    /// When it will be different though nothing happens.
    pub(crate) next_change: Option<Timestamp>,
    /// The pools whose breaker has tripped, each with how many of its nodes have drifted and how many it has.
    pub(crate) mass_drift: BTreeMap<String, (usize, usize)>,
    /// The inherited claims that are not replaced for their drift, each with its reason.
    pub(crate) inherited_drift: Vec<(Arc<NodeClaim>, String)>,
}

impl DecisionInput {
    pub(crate) fn take(
        state: &mut State,
        cloud: &Cloud,
        settings: &Settings,
        replaying: Replaying<'_>,
        now: Timestamp,
    ) -> Self {
        let mut snapshot = state.index.snapshot_replaying(replaying, now, |class| cloud.catalog(class));
        let (disruption, next_change) = state.index.disruption_input(&snapshot, now, Timers::Heeded);
        // A pod that its scheduler will not place keeps no node.
        if !state.passed_over.is_empty() {
            snapshot
                .pending
                .retain(|pod| !state.passed_over.contains(&(pod.profile.namespace.clone(), pod.name.clone())));
        }
        let pools = state.pools.iter().map(|pool| (pool.name().to_owned(), pool.clone())).collect();
        let replacements =
            state.moves.values().flat_map(|live| &live.state.replacements).map(|it| (**it).into()).collect();
        let (mass_drift, inherited_drift) = Default::default();
        let mut input = Self { snapshot, disruption, pools, replacements, next_change, mass_drift, inherited_drift };
        for (name, rules) in &mut input.disruption.pools {
            rules.static_pool =
                state.pools.get(name).and_then(|pool| static_pool(&mut state.index, cloud, settings, pool));
        }
        input.add_inheritance(state, cloud, settings);
        input.add_breakers(state, cloud, settings);
        input.add_backoffs(state, cloud, now);
        input.add_shortfalls(state, now);
        input
    }

    /// Whether the two differ in nothing but which nodes are surplus, and since when.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let unmarked =
            |it: &Candidate| Candidate { has_last_resort_taint: false, surplus_for: Duration::ZERO, ..it.clone() };
        let ((a, m), (b, n)) = ((&self.snapshot, &self.disruption), (&other.snapshot, &other.disruption));
        (&a.pools, &a.caps, &a.nodes, &a.pending, &a.daemons, &a.namespaces)
            == (&b.pools, &b.caps, &b.nodes, &b.pending, &b.daemons, &b.namespaces)
            && (&a.commitments, &a.demand) == (&b.commitments, &b.demand)
            && (&m.pdbs, &m.pools) == (&n.pdbs, &n.pools)
            && m.nodes.iter().map(unmarked).eq(n.nodes.iter().map(unmarked))
    }

    pub(crate) fn changes_at(&mut self, time: Timestamp) {
        self.next_change = Some(self.next_change.map_or(time, |known| known.min(time)));
    }

    /// Stops a pool's moves for one reason. `cause` follows "it stays because".
    pub(crate) fn halt(&mut self, pool: &str, reason: DisruptionReason, cause: String) {
        if let Some(pool) = self.disruption.pools.get_mut(pool) {
            pool.halted.entry(reason).or_insert(cause.into());
        }
    }

    /// An inherited node may differ from what Tenon would launch though nobody has changed anything, as when the last
    /// controller had not seen the newest image. So only an edit or the operator's word replaces it.
    fn add_inheritance(&mut self, state: &State, cloud: &Cloud, settings: &Settings) {
        for (node, candidate) in self.snapshot.nodes.iter().zip(&mut self.disruption.nodes) {
            candidate.is_inherited &= !settings.replace_inherited;
            let claim = node.claim.as_ref().filter(|_| candidate.is_inherited).and_then(|name| state.claims.get(name));
            if let Some((claim, drifted)) = claim.and_then(|it| Some((it, conditions::find(it.conditions(), DRIFTED)?)))
                && cloud.drift_kind(&drifted.reason) != DriftKind::Edit
            {
                candidate.drifted_since = None;
                self.inherited_drift.push((claim.clone(), drifted.reason.clone()));
            }
        }
    }

    fn add_breakers(&mut self, state: &State, cloud: &Cloud, settings: &Settings) {
        let mut drifts = BTreeMap::<&str, Vec<_>>::new();
        for claim in state.claims.iter().filter(|claim| !claim.is_deleting()) {
            let kind = conditions::find(claim.conditions(), DRIFTED).map(|it| cloud.drift_kind(&it.reason));
            drifts.entry(claim.pool()).or_default().push(kind);
        }
        for (name, kinds) in drifts {
            let is_guarded = state.pools.get(name).is_some_and(|it| it.annotation(ALLOW_MASS_DRIFT) != Some("true"));
            if let Some(drifted) = mass_drift(&kinds, settings.drift_limit_percent).filter(|_| is_guarded) {
                self.mass_drift.insert(name.into(), (drifted, kinds.len()));
                self.halt(name, DisruptionReason::Drifted, format!("too many nodes of NodePool {name} have drifted"));
            }
        }
    }

    fn add_backoffs(&mut self, state: &State, cloud: &Cloud, now: Timestamp) {
        for index in 0..self.snapshot.nodes.len() {
            let claim = self.snapshot.nodes[index].claim.as_ref();
            let [of_repair, of_others] = [DisruptionReason::Unhealthy, DisruptionReason::Drifted]
                .map(|reason| state.backoffs.backs_off_until(claim?, reason, now));
            let cause =
                |until: Timestamp| format!("its last move was undone, and it is left alone until {until:.0}").into();
            let candidate = &mut self.disruption.nodes[index];
            candidate.back_off = of_others.map(cause);
            candidate.repair.iter_mut().for_each(|repair| repair.back_off = of_repair.map(cause));
            of_repair.into_iter().chain(of_others).for_each(|until| self.changes_at(until));
        }
        for pool in state.pools.iter() {
            let (name, generations) = (pool.name(), generations(cloud, pool));
            for reason in DisruptionReason::ALL {
                if let Some(until) = state.backoffs.halted_until(name, reason, generations, now) {
                    let cause = state.backoffs.causes.get(&(name.into(), reason));
                    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                    let halt = format!("a move has failed, and NodePool {name} makes none until {until:.0}{cause}");
                    self.halt(name, reason, halt);
                    self.changes_at(until);
                }
            }
        }
    }

    /// No more pods of a workload are evicted while it lacks those that a move has evicted.
    fn add_shortfalls(&mut self, state: &State, now: Timestamp) {
        let shortfalls = state.backoffs.shortfalls.iter();
        for (workload, shortfall) in shortfalls.filter(|(workload, it)| it.lasts(workload, &state.index)) {
            let cause = format!("{workload} still lacks the pods that an earlier move evicted");
            for (node, candidate) in self.snapshot.nodes.iter().zip(&mut self.disruption.nodes) {
                if state.index.runs_workload(&node.name, workload) {
                    candidate.back_off = Some(Text::from(&*cause));
                }
            }
            // The cause may be a scheduler or a webhook that is down, which other workloads would meet too. Empty
            // nodes stay as well, since the missing pods will need their room. Only repairs go on.
            let until = after(shortfall.since, POOL_BACKOFF.most);
            for pool in shortfall.halted_pools.iter().filter(|_| now < until) {
                let halted = DisruptionReason::ALL.into_iter().filter(|it| *it != DisruptionReason::Unhealthy);
                halted.for_each(|reason| self.halt(pool, reason, cause.clone()));
                self.changes_at(until);
            }
        }
    }
}

/// `None` unless the pool is static and can launch.
pub(crate) fn static_pool(
    index: &mut Cluster,
    cloud: &Cloud,
    settings: &Settings,
    pool: &NodePool,
) -> Option<StaticPool> {
    let replicas = pool.spec.replicas.filter(|_| settings.static_capacity && !pool.is_deleting())?;
    let listed = cloud.catalog(&pool.spec.template.spec.node_class_ref)?;
    let catalog = index.update_overlays(|class| cloud.catalog(class)).catalog(pool.name(), listed);
    Some(StaticPool { pool: pool.to_pool(catalog).ok()?, replicas: usize::try_from(replicas).ok()? })
}

pub(crate) fn generations(cloud: &Cloud, pool: &NodePool) -> Generations {
    let class = &pool.spec.template.spec.node_class_ref;
    match cloud.serves(class).then(|| cloud.node_class(class)) {
        Some(NodeClassState::Ready { generation, .. }) => [pool.metadata.generation, generation],
        _ => [pool.metadata.generation, None],
    }
}

/// How many of a pool's claims have drifted for no known intent, if so many that a fault is likelier: a catalog or a
/// listing that came back incomplete. `drifts` has one entry for each claim.
fn mass_drift(drifts: &[Option<DriftKind>], limit_percent: u8) -> Option<usize> {
    let odd = drifts.iter().filter(|kind| **kind == Some(DriftKind::Other)).count();
    (odd > FEW && odd * 100 > drifts.len() * usize::from(limit_percent)).then_some(odd)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_nodes_drifting_for_no_known_intent_trip_the_breaker() {
        let pool = |kind, drifted, healthy| [vec![Some(kind); drifted], vec![None; healthy]].concat();
        assert_eq!(mass_drift(&pool(DriftKind::Other, 4, 3), 50), Some(4));
        assert_eq!(mass_drift(&pool(DriftKind::Other, 4, 4), 50), None);
        assert_eq!(mass_drift(&pool(DriftKind::Other, 3, 0), 50), None);
        assert_eq!(mass_drift(&pool(DriftKind::Other, 9, 0), 100), None);
        assert_eq!(mass_drift(&pool(DriftKind::Edit, 9, 0), 50), None);
        assert_eq!(mass_drift(&pool(DriftKind::Image, 9, 0), 50), None);
    }
}
