//! Runs the loops, and holds the one table of which change wakes which of them.

use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Client;
use tenon_api::{CapacityBuffer, NodeOverlay, OptionalKind, ProvisioningRequest};
use tenon_model::{Text, keys};
use tokio_util::sync::CancellationToken;

use crate::loops::caps::Caps;
use crate::loops::commitments::Commitments;
use crate::loops::deletion_costs::DeletionCosts;
use crate::loops::demand::DemandStatus;
use crate::loops::disruption::Disruption;
use crate::loops::drift::DriftDetection;
use crate::loops::expiry::Expiry;
use crate::loops::history::History;
use crate::loops::hold::Hold;
use crate::loops::launch::Launch;
use crate::loops::lifecycle::Lifecycle;
use crate::loops::moves::Moves;
use crate::loops::overlays::Overlays;
use crate::loops::pools::Pools;
use crate::loops::provisioning::Provisioning;
use crate::loops::rollouts::Rollouts;
use crate::loops::spending::Spending;
use crate::loops::static_pools::StaticPools;
use crate::loops::termination::{Target, Termination};
use crate::loops::{orphans, retired_series};
use crate::objects::{ClaimExt, NodeExt, ObjectExt};
use crate::services::Services;
use crate::state::{Changes, State};

const NOW: Duration = Duration::ZERO;
/// Changes gather for this long before a loop that is in no hurry looks at them.
const GATHERING: Duration = Duration::from_millis(500);
/// A pool's status follows its nodes this far behind, so that a burst of launches costs few writes.
const STATUS_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Loops<'a> {
    services: &'a Services,
    provisioning: Provisioning<'a>,
    launch: Launch<'a>,
    lifecycle: Lifecycle<'a>,
    hold: Hold<'a>,
    commitments: Commitments<'a>,
    drift: DriftDetection<'a>,
    disruption: Disruption<'a>,
    deletion_costs: DeletionCosts<'a>,
    moves: Moves<'a>,
    rollouts: Rollouts<'a>,
    expiry: Expiry<'a>,
    static_pools: StaticPools<'a>,
    termination: Termination<'a>,
    pools: Pools<'a>,
    overlays: Overlays<'a>,
    caps: Caps<'a>,
    spending: Spending<'a>,
    demand: DemandStatus<'a>,
    history: History<'a>,
}

impl<'a> Loops<'a> {
    pub(super) fn new(services: &'a Services, steering_client: Client) -> Self {
        Self {
            services,
            provisioning: Provisioning::new(services),
            launch: Launch::new(services),
            lifecycle: Lifecycle::new(services),
            hold: Hold::new(services, steering_client.clone()),
            commitments: Commitments::new(services),
            drift: DriftDetection::new(services),
            disruption: Disruption::new(services),
            deletion_costs: DeletionCosts::new(services, steering_client),
            moves: Moves::new(services),
            rollouts: Rollouts::new(services),
            expiry: Expiry::new(services),
            static_pools: StaticPools::new(services),
            termination: Termination::new(services),
            pools: Pools::new(services),
            overlays: Overlays::new(services),
            caps: Caps::new(services),
            spending: Spending::new(services),
            demand: DemandStatus::new(services),
            history: History::new(services),
        }
    }

    /// Reconciles until `stop`, and then finishes the steps that have begun.
    pub(super) async fn run(&self, stop: &CancellationToken) {
        let services = self.services;
        self.take_over();
        let wake = async {
            loop {
                let changes = services.state.next_changes().await;
                self.wake(&services.state.lock(), &changes);
            }
        };
        // Registration places holds, so the last of them is lifted only once that has ended.
        let holds = async {
            tokio::join!(self.hold.run(stop), self.lifecycle.run(stop));
            self.hold.lift_all().await;
        };
        let loops = FuturesUnordered::from_iter([
            stop.run_until_cancelled(wake).map(drop).boxed_local(),
            self.provisioning.run(stop).boxed_local(),
            self.launch.run(stop).boxed_local(),
            holds.boxed_local(),
            self.termination.run(stop).boxed_local(),
            self.moves.run(stop).boxed_local(),
            self.disruption.run(stop).boxed_local(),
            self.deletion_costs.run(stop).boxed_local(),
            self.rollouts.run(stop).boxed_local(),
            self.expiry.run(stop).boxed_local(),
            self.static_pools.run(stop).boxed_local(),
            self.commitments.run(stop).boxed_local(),
            self.drift.run(stop).boxed_local(),
            self.pools.run(stop).boxed_local(),
            self.overlays.run(stop).boxed_local(),
            self.caps.run(stop).boxed_local(),
            self.spending.run(stop).boxed_local(),
            self.demand.run(stop).boxed_local(),
            orphans::run(services, stop).boxed_local(),
            stop.run_until_cancelled(retired_series::sweep(services)).map(drop).boxed_local(),
        ]);
        // The history goes on until the last step of the others is in it.
        let ended = CancellationToken::new();
        tokio::join!(biased; self.history.run(&ended), loops.collect::<()>().map(|()| ended.cancel()));
    }

    /// A new leader cannot know what the last one left undone, so everything counts as changed.
    fn take_over(&self) {
        let state = &mut *self.services.state.lock();
        state.leading = true;
        // Before any loop runs, or the marks of these moves would be cleared as strays.
        state.resume_moves(|claim| self.services.cloud.serves(&claim.spec.node_class_ref));
        state.changes.pools.extend(state.pools.iter().map(|pool| pool.name().to_owned()));
        state.changes.claims.extend(state.claims.iter().map(|claim| claim.name().to_owned()));
        state.changes.nodes.extend(state.nodes.iter().map(|node| node.name().to_owned()));
        self.provisioning.pod_arrived();
        self.commitments.wake(state);
        self.wake_caps(state);
        self.demand.wake();
    }

    fn wake(&self, state: &State, changes: &Changes) {
        self.wake_for_objects(state, changes);
        self.wake_for_pools(state, changes);
        self.wake_for_demand(state, changes);
        self.history.wake(state, changes);
        self.wake_rollouts(state, changes);
        let index = &changes.index;
        let has_moved = index.capacity || !index.nodes.is_empty();
        self.services.metrics.lifecycle.pods_started(&index.startups);

        if index.capacity || changes.catalog || !index.optional_kinds.is_empty() {
            self.wake_caps(state);
        }

        // Pods that have waited out one batch do not wait for another, and other changes matter only to pending pods.
        if changes.sold_out {
            self.provisioning.hurry();
        } else if index.new_pending {
            self.provisioning.pod_arrived();
        } else if (has_moved || changes.catalog) && (state.index.has_pending() || state.index.has_demand()) {
            self.provisioning.cluster_changed();
        }
        let may_steer = || index.less_pending || ((index.new_pending || has_moved) && state.index.has_pending());
        if changes.holds || (state.holds.is_on && may_steer()) {
            self.hold.wake();
        }

        // A move looks at every change, but a decision waits until the cluster is still.
        let has_changed = has_moved || index.rules || changes.watch_established;
        if has_changed || index.new_pending || changes.nominations || !changes.claims.is_empty() {
            self.moves.wake_all();
        }
        if has_changed || changes.catalog || !changes.claims.is_empty() || !index.optional_kinds.is_empty() {
            self.commitments.wake(state);
        }
        if index.departure {
            self.disruption.pod_left();
        }
        let has_new_rules = changes.backoffs || !changes.pools.is_empty() || !changes.templates.is_empty();
        if has_changed || has_new_rules || index.less_pending {
            self.disruption.cluster_changed();
        }
        if changes.move_ended {
            self.disruption.move_ended(state);
        }
        let has_new_prices = changes.catalog || !index.optional_kinds.is_empty() || !changes.pools.is_empty();
        if has_new_prices || !changes.claims.is_empty() || !changes.nodes.is_empty() {
            self.spending.wake();
        }
        // Each claim records its last pod event.
        if index.departure || index.binding {
            let claims = index.nodes.iter().filter_map(|node| state.index.claim_of_node(node));
            claims.for_each(|claim| self.expiry.wake_after(&claim, GATHERING));
        }
    }

    fn wake_for_demand(&self, state: &State, changes: &Changes) {
        let index = &changes.index;
        let has_objects =
            [CapacityBuffer::KIND, ProvisioningRequest::KIND].iter().any(|it| index.optional_kinds.contains(it));
        // A status that says nothing new about the room that is wanted changes no rule.
        if (has_objects && index.rules) || (index.demand && state.index.has_demand()) {
            self.provisioning.pod_arrived();
        }
        if has_objects || changes.outcomes || changes.watch_established {
            self.demand.wake();
        }
        changes.claims.iter().filter_map(|name| state.claims.get(name)).for_each(|claim| self.demand.wake_claim(claim));
    }

    fn wake_rollouts(&self, state: &State, changes: &Changes) {
        let changed = changes.pools.iter().chain(&changes.templates).chain(&changes.pools_of_claims);
        changed.for_each(|pool| self.rollouts.wake(pool));
        // A move that ends leaves its replacements to be judged.
        if changes.move_ended {
            let rolling = state.pools.iter().filter(|pool| pool.annotation(tenon_api::rollout::STATE).is_some());
            rolling.for_each(|pool| self.rollouts.wake(pool.name()));
        }
    }

    fn wake_caps(&self, state: &State) {
        if state.index.has_caps() || !state.cap_usage.is_empty() {
            self.caps.wake_after(STATUS_DELAY);
        }
    }

    fn wake_for_objects(&self, state: &State, changes: &Changes) {
        for name in &changes.claims {
            let Some(claim) = state.not_deleting(name) else {
                self.termination.wake(Target::Claim(name.clone()));
                continue;
            };
            if claim.provider_id().is_none() {
                self.launch.wake(&claim);
            }
            self.drift.wake(name);
        }
        for claim in changes.claims.union(&changes.claims_of_nodes) {
            self.lifecycle.wake(claim);
            self.expiry.wake(claim);
            self.moves.wake_claim(claim);
        }
        // A ResourceSlice, or a pod that starts, may be the last thing that a Node's initialization waits for.
        let is_starting = |name: &&Text| {
            state.nodes.get(name).is_some_and(|node| node.is_registered() && node.label(keys::INITIALIZED) != "true")
        };
        let starting = changes.index.nodes.iter().filter(is_starting);
        starting.filter_map(|node| state.index.claim_of_node(node)).for_each(|claim| self.lifecycle.wake(&claim));
        for name in changes.nodes.iter().filter(|name| state.nodes.get(name).is_some_and(|node| node.is_deleting())) {
            self.termination.wake(Target::Node(name.clone()));
        }
        changes.nodes.iter().for_each(|node| self.deletion_costs.wake(node));
        changes.index.nodes.iter().for_each(|node| self.deletion_costs.wake(node));
        changes.tokens.iter().for_each(|token| self.launch.wake_token(token));
    }

    fn wake_for_pools(&self, state: &State, changes: &Changes) {
        changes.pools.iter().for_each(|pool| self.pools.wake_after(pool, NOW));
        changes.index.pools.iter().for_each(|pool| self.pools.wake_after(pool, STATUS_DELAY));
        changes.registrations.union(&changes.halts).for_each(|pool| self.pools.wake_after(pool, GATHERING));

        let is_static = |pool: &&String| state.pools.get(pool).is_some_and(|pool| pool.spec.replicas.is_some());
        changes
            .pools
            .iter()
            .filter(is_static)
            .chain(&changes.templates)
            .for_each(|it| self.static_pools.wake_after(it, NOW));
        changes.pools_of_claims.iter().filter(is_static).for_each(|pool| self.static_pools.wake_after(pool, GATHERING));

        // Whether two overlays conflict depends on the pools and on their catalogs.
        let has_overlays = changes.index.optional_kinds.contains(NodeOverlay::KIND);
        if has_overlays || !changes.pools.is_empty() || !changes.templates.is_empty() {
            self.overlays.wake(state);
        }
        if !changes.templates.is_empty() {
            let claims = state.claims.iter().filter(|claim| changes.templates.contains(claim.pool()));
            claims.for_each(|claim| self.drift.wake(claim.name()));
        }
    }
}
