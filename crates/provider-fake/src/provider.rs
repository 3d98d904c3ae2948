//! The fake cloud's answers to the controller.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, future};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use tenon_api::{NodeClaim, NodeClassRef, rollout};
use tenon_cloudprovider::{
    CloudError, CloudProvider, CountDisruption, Drift, DriftKind, Instance, LaunchError, LaunchToken, NodeClassState,
    PoolOverlays, RepairPolicy, Termination,
};
use tenon_model::{Catalog, keys};
use tenon_runtime::{Recorder, after, error_chain, lock};

use crate::api_client::ApiClient;
use crate::faults::{Faults, Times};
use crate::instance::{BootOutcome, InstanceId, Record};
use crate::interruption::Drainer;
use crate::market::{ClaimRequest, Market};
use crate::store::{self, Store};
use crate::{FakeError, Kubelets, guard};

/// The time between looks for an instance to warn or to end. A look reads only memory.
const INTERRUPTION_POLL: Duration = Duration::from_millis(500);
/// One image serves every type.
const IMAGE_VARIANT: &str = "any";

/// What the fake cloud is like.
#[derive(Debug)]
pub struct FakeSettings {
    /// What it sells, to every pool.
    pub catalog: Catalog,
    /// The time from an instance's launch to its Node.
    pub boot_time: Duration,
}

/// A cloud whose instances are objects in the API server, with a simulated kubelet on each.
pub struct FakeProvider {
    client: ApiClient,
    store: Store,
    kubelets: Kubelets,
    boot_time: Duration,
    state: Mutex<State>,
    /// Set once the cluster has turned out to be a real one.
    refusal: OnceLock<String>,
}

struct State {
    market: Market,
    /// The instances that the store's watch has shown.
    running: HashMap<InstanceId, RunningInstance>,
    faults: Faults,
    /// What `faults` was read from, so that seeing it again does not start its counts afresh.
    faults_text: String,
}

struct RunningInstance {
    claim: String,
    ends_at: Option<Timestamp>,
}

/// What an interruption is due to do to an instance.
enum InterruptionStep {
    /// It ends this long after.
    Warn(Duration),
    End,
}

impl FakeProvider {
    /// A cloud that knows its catalog and no instance. Until it is used for more than that, it makes no request.
    pub fn idle(config: kube::Config, settings: FakeSettings) -> Result<Self, FakeError> {
        let client = ApiClient::new(config)?;
        Ok(Self {
            store: Store::new(client.clone()),
            kubelets: Kubelets::on(client.clone()),
            client,
            boot_time: settings.boot_time,
            state: Mutex::new(State {
                market: Market::new(settings.catalog),
                running: HashMap::new(),
                faults: Faults::default(),
                faults_text: String::new(),
            }),
            refusal: OnceLock::new(),
        })
    }

    /// Checks that the cluster has no real machines, and takes up the instances that it already holds.
    pub async fn start(config: kube::Config, settings: FakeSettings) -> Result<Self, FakeError> {
        let provider = Self::idle(config, settings)?;
        // Before the instances are listed, so that a Node with no instance has really lost it.
        let with_nodes = guard::check_all::<Node>(&provider.client).await?;
        guard::check_all::<NodeClaim>(&provider.client).await?;
        provider.set_faults(provider.store.faults().await?.unwrap_or_default());
        for (id, record) in provider.store.list().await? {
            provider.switch_on(id, &record);
        }
        let running = lock(&provider.state).running_ids();
        with_nodes.into_iter().filter(|id| !running.contains(id)).for_each(|id| provider.switch_off(id));
        Ok(provider)
    }

    /// Boots instances and runs their kubelets. It returns only if the cluster gains a real machine or a kubelet
    /// panics, and from then on every call to this cloud fails.
    pub async fn run(&self) -> FakeError {
        let simulate = async {
            tokio::join!(self.follow_instances(), self.follow_faults());
            future::pending().await
        };
        let error = tokio::select! {
            error = guard::keep_checking::<Node>(&self.client) => error,
            error = guard::keep_checking::<NodeClaim>(&self.client) => error,
            error = self.kubelets.run() => error.into(),
            never = simulate => never,
        };
        self.refusal.get_or_init(|| error.to_string());
        error
    }

    /// Carries out the interruptions among the faults. Only the leader may call it, and it never returns.
    pub async fn lead(&self, events: &Recorder, disrupted: CountDisruption) {
        let drainer = Drainer { client: &self.client, events, disrupted };
        loop {
            let due = lock(&self.state).due_interruptions(Timestamp::now());
            let steps = due.into_iter().map(async |(id, step)| match step {
                InterruptionStep::Warn(notice) => self.warn(id, notice, &drainer).await,
                InterruptionStep::End => self.store.delete(id).await,
            });
            for error in future::join_all(steps).await.into_iter().filter_map(Result::err) {
                tracing::warn!(error = error_chain(&error), "a step of an interruption will be tried again");
            }
            tokio::time::sleep(INTERRUPTION_POLL).await;
        }
    }

    async fn warn(&self, id: InstanceId, notice: Duration, drainer: &Drainer<'_>) -> Result<(), FakeError> {
        // The watch may not have shown an earlier warning yet.
        let Some(record) = self.store.get(id).await?.filter(|record| record.ends_at.is_none()) else { return Ok(()) };
        let ends_at = after(Timestamp::now(), notice);
        if let Some((name, zone)) = record.labels.get(keys::INSTANCE_TYPE).zip(record.labels.get(keys::ZONE)) {
            lock(&self.state).market.note_interruption(name, zone, Instant::now());
        }
        drainer.drain(&record.claim).await?;
        // The end is stored last, since it stops the repeating.
        self.store.set_end(id, ends_at).await
    }

    /// Only the store switches machines on and off, so a standby follows the leader, and a deleted ConfigMap is a
    /// machine that died.
    async fn follow_instances(&self) {
        let (mut events, mut unlisted) = (self.store.watch_instances(), HashSet::new());
        while let Some(event) = events.next().await {
            match event {
                Event::Init => unlisted = lock(&self.state).running_ids(),
                Event::Apply(stored) | Event::InitApply(stored) => match store::decode(&stored) {
                    Ok((id, record)) => {
                        unlisted.remove(&id);
                        self.switch_on(id, &record);
                    }
                    Err(error) => tracing::warn!(%error, "a fake instance cannot boot"),
                },
                Event::Delete(stored) => {
                    InstanceId::from_name(&stored.name_any()).into_iter().for_each(|id| self.switch_off(id));
                }
                Event::InitDone => unlisted.drain().for_each(|id| self.switch_off(id)),
            }
        }
    }

    async fn follow_faults(&self) {
        let (mut events, mut listed) = (self.store.watch_faults(), None);
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listed = None,
                Event::InitApply(stored) => listed = Some(store::faults_text(stored)),
                Event::InitDone => self.set_faults(listed.take().unwrap_or_default()),
                Event::Apply(stored) => self.set_faults(store::faults_text(stored)),
                Event::Delete(_) => self.set_faults(String::new()),
            }
        }
    }

    fn set_faults(&self, text: String) {
        let mut state = lock(&self.state);
        if text == state.faults_text {
            return;
        }
        match text.parse::<Faults>() {
            Ok(faults) => {
                self.kubelets.set_pod_faults(faults.pods.clone());
                state.faults = faults;
                tracing::info!(faults = text, "the fake cloud's faults are set");
            }
            Err(error) => tracing::error!(%error, "ConfigMap kube-system/tenon-fake-faults is ignored"),
        }
        state.faults_text = text;
    }

    fn switch_on(&self, id: InstanceId, record: &Record) {
        let mut state = lock(&self.state);
        state.running.insert(id, RunningInstance { claim: record.claim.clone(), ends_at: record.ends_at });
        state.account_for(id, record);
        if let Some(machine) = record.machine(id) {
            self.kubelets.power_on(machine);
        }
    }

    fn switch_off(&self, id: InstanceId) {
        let mut state = lock(&self.state);
        state.running.remove(&id);
        state.market.vacate(id);
        self.kubelets.power_off(&id.to_string());
    }

    async fn launch_one(
        &self,
        token: &str,
        claim: &NodeClaim,
        overlays: &PoolOverlays,
    ) -> Result<Instance, LaunchError> {
        let id = InstanceId::for_launch(token, &claim.name_any());
        if let Some(record) = self.store.get(id).await? {
            return Ok(record.instance(id));
        }
        let record = self.buy(id, token, claim, overlays)?;
        let created = self.store.create(id, &record).await;
        if let Ok(true) = created {
            return Ok(record.instance(id));
        }
        {
            // If the instance exists after all, the watch takes its slot again, or already has.
            let mut state = lock(&self.state);
            if !state.running.contains_key(&id) {
                state.market.vacate(id);
            }
        }
        created?;
        let record = self.store.get(id).await?.ok_or_else(|| failed("InstanceGone", "the instance ended at once"))?;
        lock(&self.state).account_for(id, &record);
        Ok(record.instance(id))
    }

    /// Chooses and takes an offering in one step, so that two launches never share a reservation's last slot.
    fn buy(
        &self,
        id: InstanceId,
        token: &str,
        claim: &NodeClaim,
        overlays: &PoolOverlays,
    ) -> Result<Record, LaunchError> {
        let request = ClaimRequest::of(claim, overlays).map_err(|error| failed("InvalidNodeClaim", error))?;
        // As a real kubelet would be told to, it keeps pods off until the controller has seen the Node.
        let unregistered =
            Taint { key: keys::UNREGISTERED_TAINT.into(), effect: "NoExecute".into(), ..Taint::default() };
        let taints = [&claim.spec.taints, &claim.spec.startup_taints].into_iter().flatten().flatten();
        let taints = taints.filter(|taint| taint.key != unregistered.key).chain([&unregistered]).cloned().collect();

        let now = Timestamp::now();
        // The lock is held until the slot is accounted for.
        let mut guard = lock(&self.state);
        let State { market, faults, .. } = &mut *guard;
        let (instance_type, offering) =
            market.buy(&request, faults, Instant::now()).map_err(LaunchError::InsufficientCapacity)?;
        let image = rollout::images_of(claim).remove(IMAGE_VARIANT).unwrap_or_else(|| faults.image().into());
        let record = Record {
            claim: claim.name_any(),
            token: token.to_owned(),
            launched_at: now,
            boots_at: now.checked_add(self.boot_time).unwrap_or(Timestamp::MAX),
            boot_outcome: BootOutcome::drawn_from(faults, &image),
            image,
            price_per_hour: offering.list_price().dollars(),
            labels: instance_type
                .node_labels(&offering)
                .iter()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            claim_labels: claim.labels().clone(),
            taints,
            capacity: instance_type.capacity.clone(),
            allocatable: instance_type.allocatable.clone(),
            volume_limits: instance_type.volume_limits.clone(),
            devices: tenon_api::devices::groups(&instance_type.devices),
            ends_at: None,
        };
        guard.account_for(id, &record);
        Ok(record)
    }

    fn own(&self, provider_id: &str) -> Result<InstanceId, CloudError> {
        let id = InstanceId::from_provider_id(provider_id);
        let id = id.ok_or_else(|| CloudError::ForeignProviderId(provider_id.to_owned()))?;
        self.open().map(|()| id)
    }

    fn open(&self) -> Result<(), CloudError> {
        self.refusal.get().map_or(Ok(()), |refusal| Err(failed("RealCluster", refusal)))
    }

    fn inject(&self, call: &str, fault: fn(&mut Faults) -> &mut Times) -> Result<(), CloudError> {
        if fault(&mut lock(&self.state).faults).happens() {
            return Err(failed("InjectedFault", format_args!("the fake cloud failed {call} on purpose")));
        }
        Ok(())
    }
}

impl State {
    fn running_ids(&self) -> HashSet<InstanceId> {
        self.running.keys().copied().collect()
    }

    fn due_interruptions(&self, now: Timestamp) -> Vec<(InstanceId, InterruptionStep)> {
        let step = |instance: &RunningInstance| match instance.ends_at {
            Some(end) => (end <= now).then_some(InterruptionStep::End),
            None => self.faults.interrupted.get(&instance.claim).copied().map(InterruptionStep::Warn),
        };
        self.running.iter().filter_map(|(id, instance)| Some((*id, step(instance)?))).collect()
    }

    fn account_for(&mut self, id: InstanceId, record: &Record) {
        match record.reservation(self.market.listed()) {
            Some(reservation) => self.market.occupy(id, reservation.clone()),
            None => self.market.vacate(id),
        }
    }
}

#[async_trait]
impl CloudProvider for FakeProvider {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn serves(&self, _: &NodeClassRef) -> bool {
        true
    }

    fn node_class(&self, _: &NodeClassRef) -> NodeClassState {
        NodeClassState::Ready { catalog: lock(&self.state).market.catalog(Instant::now()), generation: None }
    }

    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        let launch = async |claim: &NodeClaim| {
            self.open()?;
            self.inject("a launch", |faults| &mut faults.failed_launches)?;
            let instance = self.launch_one(&token.id, claim, overlays).await?;
            self.inject("to reply to a launch", |faults| &mut faults.lost_replies)?;
            Ok(instance)
        };
        let delay = lock(&self.state).faults.launch_delay;
        let answers = future::join_all(claims.iter().map(|claim| launch(claim))).await;
        tokio::time::sleep(delay).await;
        answers
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        let id = self.own(provider_id)?;
        Ok(self.store.get(id).await?.map(|record| record.instance(id)))
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        self.open()?;
        self.inject("a listing", |faults| &mut faults.failed_listings)?;
        Ok(self.store.list().await?.iter().map(|(id, record)| record.instance(*id)).collect())
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        let id = self.own(provider_id)?;
        self.inject("a termination", |faults| &mut faults.failed_terminations)?;
        self.store.delete(id).await?;
        lock(&self.state).market.vacate(id);
        Ok(Termination::Gone)
    }

    async fn drift(&self, claim: &NodeClaim) -> Result<Option<Drift>, CloudError> {
        let faults = &lock(&self.state).faults;
        let booted = claim.status.as_ref().and_then(|status| status.image_id.as_deref());
        let old_image = booted.filter(|image| *image != faults.image()).map(|_| tenon_ec2::names::drift::AMI.into());
        let reason = faults.drifted.get(&claim.name_any()).cloned().or(old_image);
        Ok(reason.map(|reason| Drift { kind: self.drift_kind(&reason), reason }))
    }

    fn drift_kind(&self, reason: &str) -> DriftKind {
        tenon_ec2::drift_kind(reason)
    }

    fn images(&self, _: &NodeClassRef) -> Vec<String> {
        vec![lock(&self.state).faults.image().into()]
    }

    fn image_variant(&self, _: &NodeClaim) -> Option<String> {
        Some(IMAGE_VARIANT.into())
    }

    fn repair_policies(&self) -> &'static [RepairPolicy] {
        &tenon_ec2::REPAIR_POLICIES
    }

    fn metric_label_keys(&self) -> &'static [&'static str] {
        &tenon_ec2::METRIC_LABEL_KEYS
    }
}

fn failed(reason: &str, message: impl std::fmt::Display) -> CloudError {
    CloudError::Failed { reason: reason.to_owned(), message: message.to_string() }
}

impl From<FakeError> for CloudError {
    fn from(error: FakeError) -> Self {
        match error.source() {
            Some(cause) => failed("FakeCloudFailed", format_args!("{error}: {cause}")),
            None => failed("FakeCloudFailed", &error),
        }
    }
}

impl From<FakeError> for LaunchError {
    fn from(error: FakeError) -> Self {
        Self::Cloud(error.into())
    }
}
