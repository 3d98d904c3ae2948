//! One pass: take a snapshot, plan, check the plan, create its claims, and tell the pods.

mod demand_backoff;
mod explainer;
mod launch_backoff;
mod passed_over;
mod report;
mod solved;
mod successor_room;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_model::{Demand, HoldMode, Node, Plan, Pod, Snapshot, Text};
use tenon_runtime::{Random, after, lock};
use tenon_scheduler::{Progress, Scheduler};
use tokio::task::JoinError;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::batcher::{Batcher, PassReason};
use crate::metrics::{PROVISIONER, Solve};
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::State;
use crate::state::successor_room::SuccessorRooms;
use crate::writer::claims;
use demand_backoff::DemandBackoff;
use launch_backoff::LaunchBackoff;
use passed_over::PassedOver;
use report::Reporter;
use solved::{Placement, Pools, Solved};

/// Pods that stay pending are planned again this often, though nothing is seen to change.
const RECHECK: Duration = Duration::from_secs(10);
/// While kube-scheduler is filling new nodes, it is asked this often whether it is done.
const SETTLING_POLL: Duration = Duration::from_millis(500);
/// A pass is put off for that no longer than this, however many nodes open in a row.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(120);
/// A solve is cut short here, and what it has found is launched.
const SOLVE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Provisioning<'a> {
    services: &'a Services,
    batcher: Batcher,
    reporter: Reporter,
}

/// What one pass leaves to the next.
struct Provisioner<'a> {
    services: &'a Services,
    batcher: &'a Batcher,
    stop: &'a CancellationToken,
    /// It keeps catalog work between passes.
    scheduler: Arc<Mutex<Scheduler>>,
    solves: u64,
    random: Random,
    launch_backoff: LaunchBackoff,
    demand_backoff: DemandBackoff,
    passed_over: PassedOver,
    /// Takes the claims of each pass, so that the next pass need not wait until they exist.
    creations: UnboundedSender<Vec<NodeClaim>>,
    reporter: &'a Reporter,
    deferred_since: Option<Instant>,
}

impl<'a> Provisioning<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        let batcher = Batcher::new(services.settings.batch_idle, services.settings.batch_max);
        Self { services, batcher, reporter: Reporter::new() }
    }

    /// A pod has begun to need a node.
    pub(crate) fn pod_arrived(&self) {
        self.batcher.pod_arrived();
    }

    /// The pods that are pending may need something else than was last planned.
    pub(crate) fn cluster_changed(&self) {
        self.batcher.cluster_changed();
    }

    /// Pods that have had their wait are without a node again.
    pub(crate) fn hurry(&self) {
        self.batcher.hurry();
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let (services, (creations, drafts), random) = (self.services, unbounded(), self.services.random.split());
        let create = async |drafts| _ = claims::submit(&services.writer, drafts, &random, "provisioned").await;
        let explanations = stop.run_until_cancelled(self.reporter.explain(services));
        tokio::join!(self.plan(stop, creations), drafts.for_each_concurrent(None, create), explanations);
    }

    async fn plan(&self, stop: &CancellationToken, creations: UnboundedSender<Vec<NodeClaim>>) {
        let Self { services, batcher, reporter } = self;
        let mut provisioner = Provisioner {
            services,
            batcher,
            reporter,
            stop,
            creations,
            scheduler: new_scheduler(services),
            solves: 0,
            random: services.random.split(),
            launch_backoff: LaunchBackoff::default(),
            demand_backoff: DemandBackoff::default(),
            passed_over: PassedOver::default(),
            deferred_since: None,
        };
        while let Some(reason) = stop.run_until_cancelled(batcher.next()).await {
            // A routine pass waits while kube-scheduler is filling new nodes.
            let is_settled = services.state.lock().index.update_scheduler_progress(services.clock.now());
            if is_settled || !provisioner.defer(reason) {
                provisioner.deferred_since = None;
                if let Err(error) = services.metrics.loops.step(PROVISIONER, provisioner.pass()).await {
                    // A panic may have left the scheduler's caches half updated.
                    tracing::error!(%error, "planning failed");
                    provisioner.scheduler = new_scheduler(services);
                }
            }
            if !is_settled {
                batcher.again_after(SETTLING_POLL);
            }
        }
    }
}

fn new_scheduler(services: &Services) -> Arc<Mutex<Scheduler>> {
    Arc::new(Scheduler::new(services.settings.scheduling.clone()).into())
}

impl Provisioner<'_> {
    /// Puts the pass off if it can wait for kube-scheduler. Which pods that strands is known only once it is done, and
    /// one round of launches for all of them is cheaper than several.
    fn defer(&mut self, reason: PassReason) -> bool {
        let now = Instant::now();
        let can_wait =
            reason == PassReason::Routine && now < *self.deferred_since.get_or_insert(now) + LONGEST_DEFERRAL;
        if can_wait {
            self.renew_nominations();
        }
        can_wait
    }

    async fn pass(&mut self) -> Result<(), JoinError> {
        let (services, as_of) = (self.services, self.services.clock.now());
        let failed_launches = std::mem::take(&mut services.state.lock().launches.failed);
        let Some((mut snapshot, pools)) = self.snapshot() else {
            self.launch_backoff.forget_pods();
            self.keep_rooms(&Snapshot::default(), &Plan::default(), &BTreeMap::new());
            self.passed_over = PassedOver::default();
            self.share(SuccessorRooms { as_of, ..SuccessorRooms::default() });
            report::measure(services, 0, 0, 0);
            return Ok(());
        };
        self.batcher.again_after(RECHECK);
        if !services.state.is_synced() {
            return Ok(());
        }

        // Pods that earlier launches have not helped are left out. The plan may show that there are more of them.
        if snapshot.pending.is_empty() {
            self.launch_backoff.forget_pods();
        }
        self.back_off_demand(&mut snapshot);
        let mut withheld = self.passed_over.withhold(&mut snapshot);
        withheld.extend(self.launch_backoff.withhold(&mut snapshot));
        let mut solved = self.solve(snapshot).await?;
        let has_failed_demand = self.demand_backoff.judge(&solved.snapshot, &solved.plan, &failed_launches);
        if self.launch_backoff.judge(&solved.snapshot, &solved.plan, &failed_launches) || has_failed_demand {
            self.demand_backoff.apply(&mut solved.snapshot);
            withheld.extend(self.launch_backoff.withhold(&mut solved.snapshot));
            solved = self.solve(solved.snapshot).await?;
        }
        if self.stop.is_cancelled() {
            return Ok(());
        }

        // The claims count from here on, so the next pass can start while they are being created.
        let Solved { snapshot, plan, .. } = &solved;
        let (drafts, mut placements, names) = solved::drafts(services, &solved, &pools, &self.random);
        self.launch_backoff.record(snapshot, &placements);
        solved::note_planned_pods(&mut services.state.lock(), snapshot, &placements);
        placements.extend(plan.assignments.iter().filter_map(|assignment| {
            let node = snapshot.nodes.get(assignment.node)?;
            let name = Some(&node.name).filter(|name| node.claim.as_ref() != Some(name));
            Some(Placement { claim: node.claim.clone(), node: name, pods: &assignment.pods })
        }));
        let (now, until) = self.nomination_span();
        drafts.iter().for_each(|draft| services.state.lock().add_draft(draft));
        self.keep_rooms(snapshot, plan, &names);
        services.state.lock().index.nominate(
            placements.iter().filter(|it| !it.pods.is_empty()).filter_map(|placement| placement.claim.clone()),
            now,
            until,
        );
        services.state.lock().changes.nominations = true;
        services.state.lock().note_plan_for_holds(snapshot, plan);
        _ = self.creations.unbounded_send(drafts);

        let late = self.late_pods(snapshot, plan);
        let by_node = successor_room::of(&services.state.lock(), snapshot, plan, &withheld);
        self.share(SuccessorRooms { as_of, by_node });
        self.reporter.publish(services, &solved, &placements, withheld.iter().chain(&late));
        let unplaced = plan.unplaced.iter().map(|unplaced| unplaced.pods.len()).sum();
        report::measure(services, unplaced, snapshot.ignored.len(), withheld.len());
        Ok(())
    }

    fn back_off_demand(&mut self, snapshot: &mut Snapshot) {
        let Services { state, clock, settings, .. } = self.services;
        if snapshot.demand.iter().any(Demand::is_all_or_none) {
            let longest = settings.registration_timeout.saturating_add(settings.initialization_timeout);
            self.demand_backoff.end_slow_attempts(&state.lock(), clock.now(), longest);
        }
        self.demand_backoff.apply(snapshot);
        self.demand_backoff.recall_awaited(snapshot);
    }

    /// Leaves in the state what the plan gives to buffers and requests. One for pods alone leaves all that as it was.
    fn keep_rooms(&mut self, snapshot: &Snapshot, plan: &Plan, claims: &BTreeMap<usize, Text>) {
        if plan.rooms.len() == snapshot.demand.len() {
            self.demand_backoff.record(snapshot, plan, claims);
            let state = &mut *self.services.state.lock();
            state.index.keep_places(snapshot, plan, claims);
            state.note_rooms(snapshot, &plan.rooms);
        }
    }

    /// The pods whose new node has been ready for a while, each with what to tell it.
    fn late_pods(&mut self, snapshot: &Snapshot, plan: &Plan) -> Vec<(Pod, String)> {
        let state = self.services.state.lock();
        // A pod may have yet to be evicted, and a kube-scheduler that is down will want the node when it is back.
        let could_be_bound = |pod: &Pod, node: &Node| {
            let is_stopped = node.claim.as_ref().is_some_and(|claim| state.index.is_scheduler_stopped_for(claim));
            let info = state.index.pod(&pod.profile.namespace, &pod.name);
            !state.is_held(&node.name)
                && info.is_some_and(|it| it.node.is_none() && !(is_stopped && it.uses_default_scheduler))
        };
        let late = self.passed_over.note(snapshot, plan, could_be_bound).into_iter();
        let describe = |(pod, node): (&Pod, &Text)| {
            let cause =
                format!("node {node} is ready and has room for it, but the pod's scheduler has not placed it there");
            (pod.clone(), format!("no more nodes are launched for this pod: {cause}"))
        };
        late.filter(|(pod, _)| self.launch_backoff.has_launched_for(pod)).map(describe).collect()
    }

    /// Leaves in the state what other loops need to know of a pass.
    fn share(&self, successor_room: SuccessorRooms) {
        let state = &mut *self.services.state.lock();
        (state.successor_room, state.passed_over) = (successor_room, self.passed_over.backing_off());
    }

    /// `None` if no pod is waiting, and nothing asks for room.
    fn snapshot(&self) -> Option<(Snapshot, Pools)> {
        let Services { clock, cloud, .. } = self.services;
        let State { index, pools, .. } = &mut *self.services.state.lock();
        let snapshot = (index.has_pending() || index.has_demand())
            .then(|| index.snapshot(clock.now(), |class| cloud.catalog(class)))?;
        let pools = pools.iter().map(|pool| (pool.name().to_owned(), pool.clone())).collect();
        (!snapshot.pending.is_empty() || !snapshot.ignored.is_empty() || !snapshot.demand.is_empty())
            .then_some((snapshot, pools))
    }

    /// Plans and checks on a thread of its own, so that watches, probes and the Lease carry on.
    async fn solve(&mut self, snapshot: Snapshot) -> Result<Solved, JoinError> {
        let (metrics, progress) = (&self.services.metrics, Arc::<Progress>::default());
        self.solves += 1;
        metrics.begin(Solve { id: self.solves, began: Instant::now(), progress: progress.clone() });
        let (scheduler, settings, watched) =
            (self.scheduler.clone(), self.services.settings.scheduling.clone(), progress.clone());
        let will_steer = self.services.state.lock().will_steer(&snapshot);
        lock(&scheduler).set_hold(if will_steer { HoldMode::Auto } else { HoldMode::Off });
        let duration = metrics.scheduling_duration.with_label_values(&[PROVISIONER]);
        let mut work = self.services.blocking_pool.run(move || {
            let plan = duration.observe_closure_duration(|| lock(&scheduler).plan_with_demand(&snapshot, &watched));
            let faults = tenon_check::check(&snapshot, &settings, &plan);
            if faults.is_empty() || plan.rooms.is_empty() {
                return (snapshot, plan, faults.clone(), faults);
            }
            // Dropping claims could leave a request with some of its nodes, or a pod without the one that it shares.
            let plan = lock(&scheduler).plan(&snapshot, &watched);
            let own = tenon_check::check(&snapshot, &settings, &plan);
            (snapshot, plan, faults, own)
        });
        // A solve that is told to stop returns what it has found, so it is still awaited.
        let outcome = tokio::select! {
            biased;
            outcome = &mut work => outcome,
            _ = self.stop.run_until_cancelled(sleep(SOLVE_TIMEOUT)) => {
                progress.stop();
                work.await
            }
        };
        metrics.end_solve();
        let (snapshot, plan, faults, of_plan) = outcome?;
        metrics.plan_faults.inc_by(faults.len() as u64);
        if let Some(first) = faults.first() {
            tracing::error!(faults = faults.len(), %first, "the plan breaks a rule; the claims at fault are dropped");
        }
        Ok(Solved { snapshot, plan, faulty: of_plan.iter().filter_map(tenon_check::Fault::claim).collect() })
    }

    /// A nomination must outlast the wait for the next pass, which renews it.
    fn nomination_span(&self) -> (Timestamp, Timestamp) {
        let now = self.services.clock.now();
        (now, after(now, self.services.settings.batch_max.max(RECHECK) * 2))
    }

    fn renew_nominations(&self) {
        let (now, until) = self.nomination_span();
        self.services.state.lock().index.renew_nominations(now, until);
    }
}
