//! What buffers and requests get, and what that room costs. Scripts rely on these fields.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use tenon_manifests::Printable;
use tenon_model::{Demand, DemandKind, Host, Node, Plan, Pod, Price, Quantity, Resources, Snapshot, Text, keys};

use crate::prices::dollars;
use crate::split::Split;
use crate::words::{HOURS_PER_MONTH, counted, grouped, money};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Headroom {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    buffers: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    provisioning_requests: Vec<Entry>,
    /// The room of all buffers and its price, by pool.
    #[serde(skip)]
    by_pool: BTreeMap<Option<Text>, (Resources, Price)>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    namespace: String,
    name: String,
    /// The pods that it wants room for, and those that get it.
    pods: u32,
    placed: u32,
    /// The nodes that those are on, and how many of them are new.
    nodes: usize,
    new_nodes: usize,
    #[serde(serialize_with = "dollars")]
    cost_per_hour: Price,
    #[serde(skip_serializing_if = "Option::is_none")]
    limited_by_quota: Option<String>,
    /// Why it lacks room, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip)]
    title: String,
}

impl Headroom {
    /// Room on a node for which `price_of` has no answer is left out.
    pub(crate) fn of(snapshot: &Snapshot, plan: &Plan, price_of: impl Fn(Host) -> Option<Price>) -> Self {
        let mut entries: Vec<_> =
            snapshot.demand.iter().zip(&plan.rooms).map(|(it, room)| Entry::of(it, &room.shortfall)).collect();
        let mut headroom = Self::default();
        for (host, mut node, placeholders) in hosts(snapshot, plan) {
            let Some(price) = price_of(host) else { continue };
            for (&(demand, pod), price) in placeholders.iter().zip(shares(&mut node, &placeholders, price)) {
                entries[demand].placed += 1;
                entries[demand].cost_per_hour = entries[demand].cost_per_hour + price;
                if snapshot.demand[demand].id.kind == DemandKind::Buffer {
                    let (room, total) = headroom.by_pool.entry(node.pool.clone()).or_default();
                    room.add(&pod.profile.shape.requests);
                    *total = *total + price;
                }
            }
            for demand in BTreeSet::from_iter(placeholders.iter().map(|it| it.0)) {
                entries[demand].nodes += 1;
                entries[demand].new_nodes += usize::from(matches!(host, Host::Claim(_)));
            }
        }
        for (demand, entry) in snapshot.demand.iter().zip(entries) {
            match demand.id.kind {
                DemandKind::Buffer => headroom.buffers.push(entry),
                DemandKind::Request => headroom.provisioning_requests.push(entry),
            }
        }
        headroom
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.provisioning_requests.iter().chain(&self.buffers)
    }

    pub(crate) fn has_new_nodes(&self) -> bool {
        self.entries().any(|entry| entry.new_nodes > 0)
    }

    /// Each object, and a line on it.
    pub(crate) fn lines(&self) -> Vec<(String, String)> {
        self.entries().map(|entry| (Printable(&entry.title).to_string(), entry.line())).collect()
    }

    /// The same for those that lack room.
    pub(crate) fn shortfalls(&self) -> Vec<(String, String)> {
        let short = self.entries().filter(|entry| entry.reason.is_some());
        short.map(|entry| (Printable(&entry.title).to_string(), entry.line())).collect()
    }

    /// One for each pool in which buffers have room.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = String> {
        self.by_pool.iter().map(|(pool, (room, price))| {
            let cores = room.get(keys::CPU);
            let cores = format!("{} core{}", cores.as_f64(), if cores == Quantity::from_units(1) { "" } else { "s" });
            let devices = room.iter().filter_map(|(name, amount)| Some((device_name(name)?, amount)));
            let devices: String = devices.map(|(name, amount)| format!(" and {amount} {name}")).collect();
            let place = pool.as_ref().map_or("on nodes of no pool".into(), |pool| format!("in {pool}"));
            format!("Headroom: {cores}{devices} {place}, ${} a month.", money(price.dollars() * HOURS_PER_MONTH, 2))
        })
    }
}

/// An extended resource, or the driver of claimed devices. The other counts of those are only for the planners.
fn device_name(resource: &str) -> Option<&str> {
    let is_extended = resource.contains('/') && !keys::counts_claimed_devices(resource);
    keys::driver_counted_by(resource).or(is_extended.then_some(resource))
}

impl Entry {
    fn of(demand: &Demand, shortfall: &Option<Text>) -> Self {
        Self {
            namespace: demand.id.namespace.to_string(),
            name: demand.id.name.to_string(),
            pods: demand.count(),
            limited_by_quota: demand.limited_by.as_deref().map(String::from),
            reason: demand.fault.as_ref().map(ToString::to_string).or(shortfall.as_deref().map(String::from)),
            title: demand.id.to_string(),
            ..Self::default()
        }
    }

    fn line(&self) -> String {
        let pods = counted(self.pods as usize, "pod");
        let mut line = match self.placed {
            0 if self.reason.is_some() => "no room".to_owned(),
            0 if self.pods == 0 => "it asks for no pods".to_owned(),
            0 => format!("no room is kept for its {pods}"),
            placed => {
                let some = if placed < self.pods { format!("{} of ", grouped(placed)) } else { String::new() };
                let new =
                    if self.new_nodes > 0 { format!(" ({} new)", grouped(self.new_nodes)) } else { String::new() };
                let (nodes, hourly) = (counted(self.nodes, "node"), money(self.cost_per_hour.dollars(), 4));
                format!("room for {some}{pods} on {nodes}{new}, ${hourly} an hour")
            }
        };
        line.extend(self.limited_by_quota.iter().map(|quota| format!(", as ResourceQuota {quota} allows no more")));
        line.extend(self.reason.iter().map(|reason| format!(": {reason}")));
        line
    }
}

/// Placeholders, each with the index of its demand.
type Placeholders<'s> = Vec<(usize, &'s Pod)>;

/// The nodes that have placeholders, with the real pods that the plan adds.
fn hosts<'s>(snapshot: &'s Snapshot, plan: &Plan) -> Vec<(Host, Node, Placeholders<'s>)> {
    let mut hosts = BTreeMap::<Host, Placeholders<'s>>::new();
    for (index, (demand, room)) in snapshot.demand.iter().zip(&plan.rooms).enumerate() {
        for place in &room.places {
            let placeholders = std::iter::repeat_n((index, &demand.sets[place.set].pod), place.count as usize);
            hosts.entry(place.host).or_default().extend(placeholders);
        }
    }
    let assigned: HashMap<_, _> = plan.assignments.iter().map(|it| (it.node, &it.pods)).collect();
    let with_pods = |(host, placeholders)| {
        let (mut node, added) = match host {
            Host::Node(node) => (Node::clone(&snapshot.nodes[node]), assigned.get(&node).copied()),
            Host::Claim(claim) => (plan.claims[claim].launched(), Some(&plan.claims[claim].pods)),
        };
        node.pods.extend(added.into_iter().flatten().map(|&pod| snapshot.pending[pod].clone()));
        (host, node, placeholders)
    };
    hosts.into_iter().map(with_pods).collect()
}

/// A placeholder pays what a pod would. A node that runs only daemons is there for its placeholders, so they pay for all
/// of it.
fn shares(node: &mut Node, placeholders: &Placeholders<'_>, price: Price) -> Vec<Price> {
    let is_theirs = node.pods.iter().all(|pod| pod.profile.daemon_set.is_some());
    node.pods.splice(..0, placeholders.iter().map(|(_, pod)| (*pod).clone()));
    let own: Vec<Price> = Split::of(node).of_pods(price).map(|(_, share)| share).take(placeholders.len()).collect();
    if !is_theirs {
        return own;
    }
    let weights: Vec<u128> = own.iter().map(|share| u128::from(share.nanos().max(1))).collect();
    let (whole, mut sum, mut paid) = (weights.iter().sum::<u128>(), 0, 0);
    let scaled = |weight: &u128| {
        sum += weight;
        let end = (u128::from(price.nanos()) * sum / whole) as u64;
        Price::from_nanos(end - std::mem::replace(&mut paid, end))
    };
    weights.iter().map(scaled).collect()
}
