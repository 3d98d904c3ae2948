//! Catalogs, pools, nodes and claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    CapacityType, Catalog, Expected, InstanceType, Labels, Node, NodeStage, Offering, PlannedClaim, Pod, PodSource,
    Pool, Price, Reservation, Resources, Snapshot, keys,
};

use crate::text::{labels, resources, taint};

/// Room for 110 pods and 64Gi, unless the text says otherwise.
fn room(text: &str) -> Resources {
    resources(&format!("pods=110 memory=64Gi {text}"))
}

/// An on-demand offering, priced in cents an hour.
pub fn offering(zone: &str, cents: u64) -> Offering {
    Offering {
        zone: zone.into(),
        capacity_type: CapacityType::OnDemand,
        price: Price::from_nanos(cents * 10_000_000),
        adjustments: Default::default(),
        available: true,
        reservation: None,
        labels: Labels::default(),
    }
}

/// A reservation with this many free slots, at no price.
pub fn reserved(zone: &str, id: &str, free: u32) -> Offering {
    let reservation =
        Some(Reservation { id: id.into(), label_key: "example.com/reservation".into(), free, is_usable: true });
    Offering { capacity_type: CapacityType::Reserved, reservation, ..offering(zone, 0) }
}

/// A type that is sold on demand at one price in the zones `a`, `b` and `c`. A resource with `gpu` in its name makes it
/// accelerated, and `.metal` in its own name makes it bare metal.
pub fn instance_type(name: &str, allocatable: &str, cents: u64) -> InstanceType {
    InstanceType {
        name: name.into(),
        labels: Labels::default(),
        capacity: room(allocatable),
        allocatable: room(allocatable),
        volume_limits: BTreeMap::new(),
        devices: Vec::new(),
        memory_is_estimated: false,
        is_accelerated: room(allocatable).iter().any(|(name, amount)| name.contains("gpu") && amount.millis() > 0),
        is_metal: name.contains(".metal"),
        overlaid: Default::default(),
        offerings: ["a", "b", "c"].map(|zone| offering(zone, cents)).into(),
    }
}

/// A pool that may launch any of these types.
pub fn pool(name: &str, types: impl IntoIterator<Item = InstanceType>) -> Pool {
    Pool { name: name.into(), catalog: Arc::new(Catalog::new(types)), ..Pool::default() }
}

/// An empty, initialized node that no pool owns.
pub fn node(name: &str, zone: &str, allocatable: &str) -> Node {
    Node {
        name: name.into(),
        labels: labels(&format!("host={name} zone={zone}")),
        capacity: room(allocatable),
        allocatable: room(allocatable),
        ..Node::default()
    }
}

/// Ways to add to a node.
pub trait NodeExt {
    /// With these pods bound to it.
    fn running(self, pods: impl IntoIterator<Item = Pod>) -> Self;
    /// With one more taint, as [`taint`] reads it.
    fn tainted(self, text: &str) -> Self;
    /// With more labels.
    fn labelled(self, text: &str) -> Self;
    /// With these pods expected on it, as after a plan.
    fn expecting<'a>(self, pods: impl IntoIterator<Item = &'a Pod>) -> Self;
}

impl NodeExt for Node {
    fn running(mut self, pods: impl IntoIterator<Item = Pod>) -> Self {
        for pod in pods {
            self.requested.add(&pod.profile.shape.requests);
            let attached: Vec<_> = self.pods.iter().flat_map(Pod::volume_needs).map(|it| it.claim.clone()).collect();
            let volumes = pod.volume_needs().iter().filter(|volume| !attached.contains(&volume.claim));
            for driver in volumes.filter_map(|volume| volume.driver.clone()) {
                *self.attached.entry(driver).or_default() += 1;
            }
            self.pods.push(pod);
        }
        self
    }

    fn tainted(mut self, text: &str) -> Self {
        self.taints.push(taint(text));
        self
    }

    fn labelled(self, text: &str) -> Self {
        Self { labels: overlaid(&self.labels, &labels(text)), ..self }
    }

    fn expecting<'a>(mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        for profile in pods.into_iter().map(|pod| pod.profile.key().with_volumes(pod)) {
            match self.expected.iter_mut().find(|entry| entry.profile == profile) {
                Some(entry) => entry.count += 1,
                None => self.expected.push(Expected { profile, count: 1, source: PodSource::Plan }),
            }
        }
        self
    }
}

fn overlaid(below: &Labels, above: &Labels) -> Labels {
    below.with(above.iter().map(|(key, value)| (key.clone(), value.clone())))
}

/// A snapshot without daemons.
pub fn snapshot(
    pools: impl IntoIterator<Item = Pool>,
    nodes: impl IntoIterator<Item = Node>,
    pending: impl IntoIterator<Item = Pod>,
) -> Snapshot {
    Snapshot {
        pools: pools.into_iter().map(Arc::new).collect(),
        pending: pending.into_iter().collect(),
        ..Snapshot::default()
    }
    .with_nodes(nodes.into_iter().map(Arc::new).collect())
}

/// An on-demand claim for the types and zones named, with spaces between them. The first of each give its offering.
pub fn claim(pool: &Arc<Pool>, types: &str, zones: &str, pods: impl IntoIterator<Item = usize>) -> PlannedClaim {
    let instance_types: Vec<_> =
        types.split_whitespace().map(|name| pool.catalog.get(name).expect("a type of the pool").clone()).collect();
    let zones: Vec<Arc<str>> = zones.split_whitespace().map(Into::into).collect();
    let offering = instance_types[0].offerings.iter().find(|offering| offering.zone == zones[0]);
    PlannedClaim {
        pool: pool.clone(),
        labels: pool.labels.with([(keys::NODE_POOL, pool.name.clone())]),
        offering: offering.expect("an offering in the first zone").clone(),
        instance_types,
        zones,
        capacity_types: vec![CapacityType::OnDemand],
        requests: Resources::default(),
        min_values_relaxed: false,
        pods: pods.into_iter().collect(),
    }
}

/// What a snapshot shows of a claim, without promises: while unlaunched, only what holds for all of its options, and at
/// any other stage its cheapest offering.
pub fn in_flight(claim: &PlannedClaim, name: &str, stage: NodeStage) -> Node {
    // Start from the cheapest offering, which is all that a launched claim shows.
    let (first, allowed) = (&*claim.instance_types[0], claim.requirements());
    let whole = |kind: &InstanceType, offering| overlaid(&claim.labels, &kind.node_labels(offering));
    let mut node = Node {
        name: name.into(),
        claim: Some(name.into()),
        pool: Some(claim.pool.name.clone()),
        stage,
        is_new: matches!(stage, NodeStage::Booting | NodeStage::Unlaunched),
        labels: whole(first, &claim.offering),
        taints: claim.pool.taints.clone(),
        capacity: first.capacity.clone(),
        allocatable: first.allocatable.clone(),
        volume_limits: first.volume_limits.clone(),
        ..Node::default()
    };

    // Any option may yet be launched, so keep the labels that all share, the least room and the most capacity.
    if stage == NodeStage::Unlaunched {
        node.likely_labels = Some(first.node_labels(&claim.offering));
        node.pending_reservation = claim.offering.reservation.as_ref().map(|reservation| reservation.id.clone());
        for kind in &claim.instance_types {
            for other in kind.offerings.iter().map(|offering| whole(kind, offering)).filter(|l| allowed.allow(l)) {
                let shared = node.labels.iter().filter(|(key, value)| other.get(key) == Some(value));
                node.labels = shared.map(|(key, value)| (key.clone(), value.clone())).collect();
                node.capacity.raise_to(&kind.capacity);
                node.allocatable.lower_to(&kind.allocatable);
                for (driver, &limit) in &kind.volume_limits {
                    let least = node.volume_limits.entry(driver.clone()).or_insert(limit);
                    *least = limit.min(*least);
                }
            }
        }
    }
    node.labelled(&format!("host={name} {}=true {}=true", keys::REGISTERED, keys::INITIALIZED))
}
