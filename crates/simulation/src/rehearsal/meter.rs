//! Counts what a user would ask about: the bill, the waits, the evictions and the launches.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tenon_api::names::condition::DISRUPTION_REASON;
use tenon_model::{Price, Text};
use tenon_pricing::bill::Bill;
use tokio::time::Instant;

use super::effective::EffectivePrices;
use crate::engine::billing::Billing;
use crate::engine::history::Step;
use crate::engine::object::{Object, items, key, text};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::workload::Workload;
use crate::engine::world::{Observer, World};

/// What happened over some time. Prices are dollars an hour.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// An instance counts from its launch.
    pub mean_cost_per_hour: f64,
    /// The part of that for instances that had no Node yet.
    pub booting_cost_per_hour: f64,
    /// The mean of the effective prices: after overlays, and with disks and surcharges.
    pub mean_effective_cost_per_hour: f64,
    /// The mean bill over the `meanBound` of the events, if they have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_bound: Option<f64>,
    /// What all nodes cost, with the commitments applied.
    pub mean_bill_per_hour: f64,
    /// Those that were in force at some time.
    pub commitments: Vec<CommitmentFigures>,
    /// The instances of pools.
    pub mean_nodes: f64,
    /// The Nodes that registered.
    pub launched: usize,
    /// Daemons are left out.
    pub evictions: usize,
    /// Those that took a workload's only pod.
    pub sole_evictions: usize,
    /// The pods that had no node at the end.
    pub pending: usize,
    /// Of the pods that were made meanwhile.
    pub waits: Waits,
}

/// The means for one commitment. It counts as 0 while it is not in force.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentFigures {
    /// Its name.
    pub name: String,
    /// What it costs.
    pub declared_per_hour: f64,
    /// The part that covers nodes.
    pub used_per_hour: f64,
    /// The rest.
    pub unused_per_hour: f64,
}

/// The seconds from a pod's creation until it was bound or deleted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Waits {
    /// How many pods.
    pub pods: usize,
    /// The sum.
    pub total: u64,
    /// The median.
    pub p50: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The 99th.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

/// The cluster at one moment, or its mean over a short time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// From the start of the first round.
    pub second: u64,
    /// An instance counts from its launch.
    pub cost_per_hour: f64,
    /// The instances of pools.
    pub nodes: f64,
    /// The most pods that had no node at once.
    pub pending: usize,
}

/// The pods of one workload that have no place.
#[derive(Clone, Debug, Serialize)]
pub struct Unplaced {
    /// Its kind and name.
    pub workload: String,
    /// How many.
    pub pods: usize,
    /// One sentence.
    pub reason: String,
    /// The workload's key, or that of a pod that has none.
    #[serde(skip)]
    pub(super) key: String,
}

/// Sums from which [`Figures`] follow.
#[derive(Default)]
pub(super) struct Tally {
    seconds: u64,
    cost: f64,
    booting_cost: f64,
    effective_cost: f64,
    bill: f64,
    /// What is used and what is unused of each, by name.
    commitments: BTreeMap<Text, [f64; 2]>,
    nodes: u64,
    launched: usize,
    evictions: usize,
    sole_evictions: usize,
    /// The number of pods with each wait, in tenths of a second.
    waits: BTreeMap<u64, usize>,
    waited: Duration,
}

pub(super) fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}

impl Tally {
    fn add_wait(&mut self, wait: Duration) {
        *self.waits.entry((wait.as_secs_f64() * 10.0).round() as u64).or_default() += 1;
        self.waited += wait;
    }

    fn add_use(&mut self, commitment: &Text, [used, unused]: [f64; 2]) {
        let sums = self.commitments.entry(commitment.clone()).or_default();
        *sums = [sums[0] + used, sums[1] + unused];
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.bill += other.bill;
        other.commitments.iter().for_each(|(name, sums)| self.add_use(name, *sums));
        (self.seconds, self.nodes, self.waited) =
            (self.seconds + other.seconds, self.nodes + other.nodes, self.waited + other.waited);
        (self.cost, self.booting_cost) = (self.cost + other.cost, self.booting_cost + other.booting_cost);
        (self.launched, self.evictions) = (self.launched + other.launched, self.evictions + other.evictions);
        self.effective_cost += other.effective_cost;
        self.sole_evictions += other.sole_evictions;
        other.waits.iter().for_each(|(wait, pods)| *self.waits.entry(*wait).or_default() += pods);
    }

    pub(super) fn figures(&self, pending: usize) -> Figures {
        let (pods, mean) = (self.waits.values().sum::<usize>(), |sum: f64| rounded(sum / self.seconds.max(1) as f64));
        let at = |share: f64| {
            let (rank, mut shorter) = (((share * pods as f64) as usize).min(pods.saturating_sub(1)), 0);
            let found = self.waits.iter().find(|(_, count)| {
                shorter += **count;
                shorter > rank
            });
            found.map_or(0.0, |(tenths, _)| *tenths as f64 / 10.0)
        };
        let total = self.waited.as_secs_f64().round() as u64;
        let commitment = |(name, [used, unused]): (&Text, &[f64; 2])| CommitmentFigures {
            name: name.to_string(),
            declared_per_hour: mean(used + unused),
            used_per_hour: mean(*used),
            unused_per_hour: mean(*unused),
        };
        Figures {
            mean_bill_per_hour: mean(self.bill),
            commitments: self.commitments.iter().map(commitment).collect(),
            mean_cost_per_hour: mean(self.cost),
            booting_cost_per_hour: mean(self.booting_cost),
            mean_effective_cost_per_hour: mean(self.effective_cost),
            over_bound: None,
            mean_nodes: mean(self.nodes as f64),
            launched: self.launched,
            evictions: self.evictions,
            sole_evictions: self.sole_evictions,
            pending,
            waits: Waits { pods, total, p50: at(0.5), p95: at(0.95), p99: at(0.99), max: at(1.0) },
        }
    }
}

#[derive(Default)]
pub(super) struct Meter {
    tally: Tally,
    prices: EffectivePrices,
    billing: Billing,
    /// When each pod was made that is of this tally and still waits, by its key.
    waiting: HashMap<String, Instant>,
    /// The controller's latest word on each pod that waits, and on each Node that stays, by key.
    pub(super) told: HashMap<String, String>,
    /// Why each of the input's Nodes went, if a move took it.
    pub(super) removals: BTreeMap<String, Option<String>>,
    /// When a pod was last made, bound or deleted, or an instance launched or terminated.
    pub(super) last_change: Option<Instant>,
}

/// What the pools' instances cost now at list prices.
pub(super) fn list_cost(world: &World) -> Price {
    world.cloud.running().map(|machine| machine.price).sum()
}

pub(super) fn count_pending(world: &World) -> usize {
    world.store.unbound_pods().filter(|pod| pod.is_pending()).count()
}

impl Meter {
    /// What all nodes cost now, with the commitments applied.
    pub(super) fn bill(&mut self, world: &World) -> &Bill {
        self.prices.follow_overlays(world);
        self.billing.bill(world, |machine| self.prices.of(world, machine))
    }

    /// Counts one second.
    pub(super) fn sample(&mut self, world: &World) -> Point {
        let bill = self.bill(world);
        let (total, commitments) = (bill.total, bill.commitments.clone());
        self.tally.bill += total.dollars();
        commitments.iter().for_each(|it| self.tally.add_use(&it.name, [it.used.dollars(), it.unused.dollars()]));
        let booting: Price = world.cloud.running().filter(|it| it.registers_at.is_some()).map(|it| it.price).sum();
        let (cost, nodes, tally) = (list_cost(world).dollars(), world.cloud.running().count(), &mut self.tally);
        (tally.seconds, tally.nodes) = (tally.seconds + 1, tally.nodes + nodes as u64);
        (tally.cost, tally.booting_cost) = (tally.cost + cost, tally.booting_cost + booting.dollars());
        tally.effective_cost += self.prices.sum(world).effective().dollars();
        Point { second: 0, cost_per_hour: cost, nodes: nodes as f64, pending: count_pending(world) }
    }

    /// Ends a tally, and begins the next. A pod that still waits counts with its wait so far.
    pub(super) fn take(&mut self) -> Tally {
        self.waiting.drain().for_each(|(_, since)| self.tally.add_wait(since.elapsed()));
        std::mem::take(&mut self.tally)
    }

    /// The pods that are not bound, daemons' included, by workload. A pod behind a gate wants no place yet.
    pub(super) fn unplaced(&self, world: &World) -> Vec<Unplaced> {
        let is_gated = |pod: &Value| !items(&pod["spec"]["schedulingGates"]).is_empty();
        let mut all = BTreeMap::new();
        for pod in world.store.unbound_pods() {
            let Some(object) = world.store.get(Kind::Pod, &pod.key).filter(|it| !is_gated(it)) else { continue };
            let owner = world.workloads.top_of(pod);
            let [kind, name] = owner.map_or(["Pod", &pod.name], |it| [it.kind(), &it.name]);
            let reason = match self.told.get(&pod.key) {
                _ if pod.is_daemon => format!("no room is left for it on node {}", pod.wanted_node),
                Some(told) => told.clone(),
                None => text(&object.condition("PodScheduled")["message"]).into(),
            };
            let (workload, key) =
                (format!("{kind} {}/{name}", object.namespace()), owner.map_or(pod.key.clone(), Workload::key));
            all.entry(key.clone()).or_insert(Unplaced { workload, pods: 0, reason, key }).pods += 1;
        }
        all.into_values().collect()
    }

    fn note_pod(&mut self, before: Option<&PodSummary>, after: Option<&PodSummary>) {
        let Some(pod) = after.or(before) else { return };
        if before.map(PodSummary::is_bound) != after.map(PodSummary::is_bound) {
            self.last_change = Some(Instant::now());
        }
        if before.is_none() && pod.is_pending() {
            self.waiting.insert(pod.key.clone(), pod.created_at);
        } else if before.is_some_and(PodSummary::is_pending) && !after.is_some_and(PodSummary::is_pending) {
            self.told.remove(&pod.key);
            let end = pod.bound_at.unwrap_or_else(Instant::now);
            self.waiting.remove(&pod.key).into_iter().for_each(|since| self.tally.add_wait(end - since));
        }
    }

    fn note_eviction(&mut self, world: &World, pod: &Value) {
        let Some(pod) = world.store.pod(&pod.key()).filter(|pod| !pod.is_daemon) else { return };
        let is_sole = world.workloads.top_of(pod).is_some_and(|workload| {
            let sets = workload.status.children.iter().chain([&pod.owner]);
            let mut pods = sets.flat_map(|set| world.store.pods_of(set));
            workload.replicas == 1 && !pods.any(|other| other.key != pod.key && other.is_bound() && !other.is_deleting)
        });
        self.tally.evictions += 1;
        self.tally.sole_evictions += usize::from(is_sole);
    }

    fn note_event(&mut self, world: &World, event: &Value) {
        let subject = &event["involvedObject"];
        let namespace = if subject["kind"] == "Pod" { text(&subject["namespace"]) } else { "" };
        let key = key(namespace, text(&subject["name"]));
        let is_wanted = match text(&event["reason"]) {
            "FailedScheduling" => world.store.pod(&key).is_some_and(|pod| pod.is_pending()),
            "DisruptionBlocked" => self.removals.contains_key(&key),
            _ => false,
        };
        self.told.extend(is_wanted.then(|| (key, text(&event["message"]).into())));
    }
}

impl Observer for Meter {
    fn observe(&mut self, world: &World, step: Step<'_>) {
        match step {
            Step::Pod(before, after) => self.note_pod(before, after),
            Step::Evict(pod) => self.note_eviction(world, pod),
            Step::Event(event) => self.note_event(world, event),
            Step::Registered => self.tally.launched += 1,
            Step::Launch(..) | Step::Terminate(_) => self.last_change = Some(Instant::now()),
            Step::Delete(Kind::Claim, claim) => {
                let reason = claim.condition(DISRUPTION_REASON)["reason"].as_str().map(Into::into);
                self.removals.get_mut(claim.provider_id()).into_iter().for_each(|known| known.clone_from(&reason));
            }
            _ => {}
        }
    }
}
