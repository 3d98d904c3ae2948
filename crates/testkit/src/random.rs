//! Random clusters. All draw on a few labels, ports and names, so that their rules often meet.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use tenon_model::{
    CapacityType, Catalog, Daemon, Effect, InstanceType, Labels, MinValues, MinValuesPolicy, Namespaces, Node,
    NodeStage, Offering, Pod, PodAffinityTerm, PodProfile, PodShape, Pool, PreferencePolicy, Preferred, Protocol,
    Quantity, ReservationMode, Selector, Settings, Snapshot, Spread, Text, Toleration, Usage, keys,
};

use crate::cluster::Cluster;
use crate::nodes::{NodeExt, claim, in_flight, instance_type, node, offering, reserved, snapshot};
use crate::text::{labels, long_key, requirements, resources, taint};
use crate::volumes::FinerRules;
use crate::workload::{DRIVER, Workload, spread, term, workload};

const ZONES: [&str; 3] = ["a", "b", "c"];
const APPS: [&str; 4] = ["web", "api", "db", "log"];
const TAINTS: [&str; 3] = ["own:NoSchedule", "own:NoExecute", "soft:PreferNoSchedule"];
const TOPOLOGY_KEYS: [&str; 9] = ["zone", "zone", "zone", "host", "host", "host", "capacity", "arch", "team"];

const CLOUD_REQUIREMENTS: [&str; 14] = [
    "zone In a",
    "zone In b c",
    "zone NotIn a",
    "zone In c d",
    "capacity In spot",
    "capacity In on-demand reserved",
    "capacity NotIn reserved",
    "arch In arm",
    "family NotIn f0",
    "cores Gt 2",
    "cores Lt 16",
    "cores Gte 4; cores Lte 8",
    "card DoesNotExist",
    "type NotIn t0 t1",
];
const POOL_REQUIREMENTS: [&str; 4] = ["team In red blue", "team Exists", "team NotIn red", "rank Gt 3"];
const POD_REQUIREMENTS: [&str; 10] = [
    "team In red",
    "team In blue green",
    "team NotIn red",
    "team Exists",
    "team DoesNotExist",
    "rank Lt 6",
    "card Exists",
    "pool In p0",
    "host In n0",
    "host NotIn n0",
];

/// A few types, pools, nodes, daemons and workloads, with every kind of constraint, and settings to plan them with.
pub fn random_cluster(seed: u64) -> Cluster {
    let mut generator = Generator { random: SmallRng::seed_from_u64(seed), intensity: 1.0 };
    generator.intensity = generator.pick(&[0.3, 0.6, 1.0, 1.0, 1.6]);
    let catalogs = [generator.catalog("t"), generator.catalog("u")];
    let pools = generator.some(1..=3, |generator, index| {
        let catalog = catalogs[usize::from(generator.chance(0.15))].clone();
        Arc::new(generator.pool(index, catalog))
    });
    let daemons = generator.some(0..=2, Generator::daemon);
    let mut workloads = generator.some(1..=6, Generator::pods);
    let mut finer_rules = FinerRules::new(seed);
    finer_rules.add_claims(&mut workloads);
    let nodes = generator.some(0..=4, |generator, index| {
        Arc::new(finer_rules.terminate_some(generator.node(index, &pools, &daemons, &mut workloads)))
    });
    let snapshot = Snapshot {
        demand: Vec::new(),
        awaited: Vec::new(),
        never_consolidated: Vec::new(),
        commitments: Vec::new(),
        pools,
        caps: Vec::new(),
        usage: Usage::of(&nodes),
        nodes,
        daemons,
        pending: workloads.concat(),
        ignored: Vec::new(),
        namespaces: namespaces(),
    };
    Cluster { snapshot, settings: generator.settings() }
}

/// Up to 30 initialized nodes with no pods, and about a hundred pending pods of many workloads in a random order.
pub fn random_empty_nodes(seed: u64) -> Cluster {
    let mut generator = Generator { random: SmallRng::seed_from_u64(seed), intensity: 1.0 };
    generator.intensity = generator.pick(&[0.4, 0.7, 1.0]);
    let catalog = generator.catalog("t");
    let pools = generator.some(2..=4, |this, index| Arc::new(this.pool(index, catalog.clone())));
    let nodes = generator.some(8..=30, |this, index| Node {
        stage: NodeStage::Initialized,
        ..this.empty_node(&format!("n{index}"), &pools)
    });
    let mut pending = generator.some(15..=30, Generator::varied_pods).concat();
    pending.shuffle(&mut generator.random);
    let daemons = generator.some(0..=2, Generator::daemon);
    let snapshot = Snapshot { pools, daemons, namespaces: namespaces(), ..snapshot([], nodes, pending) };
    Cluster { snapshot, settings: generator.settings() }
}

fn namespaces() -> BTreeMap<Text, Labels> {
    [("default", "stage=live"), ("other", "stage=test")].map(|(name, text)| (name.into(), labels(text))).into()
}

struct Generator {
    random: SmallRng,
    /// Scales every chance, so that some clusters are plain and others have many rules.
    intensity: f64,
}

impl Generator {
    fn chance(&mut self, usual: f64) -> bool {
        self.random.random_bool((usual * self.intensity).min(1.0))
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("a choice").clone()
    }

    fn some<T>(&mut self, count: RangeInclusive<usize>, mut make: impl FnMut(&mut Self, usize) -> T) -> Vec<T> {
        (0..self.random.random_range(count)).map(|index| make(self, index)).collect()
    }

    /// Often nothing, sometimes one, and seldom two.
    fn maybe<T>(&mut self, usual: f64, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let count = if self.chance(usual) { 1 + usize::from(self.chance(0.25)) } else { 0 };
        (0..count).map(|_| make(self)).collect()
    }

    fn settings(&mut self) -> Settings {
        use ReservationMode::{Fallback, Off, Strict};
        let mut settings = Settings { max_instance_types: self.pick(&[60, 60, 3, 2, 1]), ..Settings::default() };
        settings.min_values = self.pick(&[MinValuesPolicy::Strict, MinValuesPolicy::BestEffort]);
        settings.preferences = if self.chance(0.2) { PreferencePolicy::Ignore } else { PreferencePolicy::Respect };
        settings.reservations = self.pick(&[Strict, Strict, Fallback, Off]);
        settings
    }

    fn catalog(&mut self, prefix: &str) -> Arc<Catalog> {
        Arc::new(Catalog::new(self.some(2..=7, |this, index| this.instance_type(&format!("{prefix}{index}")))))
    }

    fn instance_type(&mut self, name: &str) -> InstanceType {
        let cores = self.pick(&[2, 2, 4, 4, 8, 16]);
        let (memory, pods) = (cores * self.pick(&[2, 4, 8]), self.pick(&[4, 10, 110]));
        let (gpus, card) = if self.chance(0.15) { (" gpu=2", "card=big") } else { ("", "") };
        let cents = cores * 3 + memory / 2 + gpus.len() as u64 * 10 + self.random.random_range(0..4);
        let mut kind = instance_type(name, &format!("cpu={cores} memory={memory}Gi pods={pods}{gpus}"), cents);
        kind.allocatable.set(keys::CPU, Quantity::from_millis(cores as i64 * 1000 - self.pick(&[0, 100])));
        let (arch, family) = (self.pick(&["x86", "x86", "arm"]), self.pick(&["f0", "f1", "f2"]));
        kind.labels = labels(&format!("cores={cores} arch={arch} family={family} {card}"));
        kind.memory_is_estimated = self.chance(0.1);
        if self.chance(0.5) {
            kind.volume_limits.insert(DRIVER.into(), self.pick(&[1, 2, 4]));
        }
        kind.offerings = ZONES.iter().flat_map(|zone| self.offerings(name, zone, cents)).collect();
        if kind.offerings.is_empty() {
            kind.offerings.push(offering("a", cents));
        }
        kind
    }

    fn offerings(&mut self, name: &str, zone: &str, cents: u64) -> Vec<Offering> {
        let mut offerings = Vec::new();
        if !self.chance(0.12) {
            offerings.push(offering(zone, cents + self.pick(&[0, 0, 1])));
        }
        if self.chance(0.4) {
            let cents = self.random.random_range(1..=cents + 1);
            offerings.push(Offering { capacity_type: CapacityType::Spot, ..offering(zone, cents) });
        }
        if self.chance(0.1) {
            offerings.push(reserved(zone, &format!("cr-{name}-{zone}"), self.pick(&[0, 1, 1, 2])));
        }
        offerings.iter_mut().for_each(|offering| offering.available = !self.chance(0.08));
        offerings
    }

    fn pool(&mut self, index: usize, catalog: Arc<Catalog>) -> Pool {
        let mut pool = Pool { name: format!("p{index}").into(), catalog, ..Pool::default() };
        pool.weight = self.pick(&[0, 0, 10, 50]);
        let mut asked = self.maybe(0.4, |this| this.pick(&CLOUD_REQUIREMENTS));
        if self.chance(0.25) {
            asked.push(self.pick(&POOL_REQUIREMENTS));
        } else if self.chance(0.3) {
            pool.labels = labels(self.pick(&["team=red", "team=blue"]));
        }
        pool.requirements = requirements(&asked.join(";"));
        pool.taints = self.maybe(0.2, |this| taint(this.pick(&TAINTS)));
        pool.taints.dedup();
        let mut min_value_keys = self.maybe(0.15, |this| this.pick(&["type", "family", "zone", "cores"]));
        min_value_keys.dedup();
        for key in min_value_keys {
            pool.requirements = pool.requirements.intersect(&requirements(&format!("{key} Exists")));
            pool.min_values.push(MinValues { key: long_key(key).into(), count: self.pick(&[2, 2, 3]) });
        }
        if self.chance(0.2) {
            pool.limits.resources = resources(self.pick(&["cpu=4", "cpu=12", "cpu=30", "memory=40Gi", "gpu=2"]));
        }
        pool.limits.nodes = self.chance(0.1).then(|| self.pick(&[0, 1, 3]));
        pool
    }

    fn node_term(&mut self) -> String {
        let mut asked = self.maybe(0.15, |this| this.pick(&CLOUD_REQUIREMENTS));
        let choices: &[&str] = if self.random.random_bool(0.65) { &CLOUD_REQUIREMENTS } else { &POD_REQUIREMENTS };
        asked.push(self.pick(choices));
        asked.join(";")
    }

    /// A workload's own pods are what its rules most often mean.
    fn target(&mut self, own: &'static str) -> &'static str {
        if self.random.random_bool(0.6) { own } else { self.pick(&APPS) }
    }

    fn pod_term(&mut self, own: &'static str) -> PodAffinityTerm {
        let mut term = term(self.pick(&TOPOLOGY_KEYS), self.target(own));
        if self.chance(0.2) {
            let selector = Selector::Matching(requirements(self.pick(&["", "stage In test"])));
            term.namespaces = Namespaces { names: Default::default(), selector };
        }
        if self.chance(0.1) {
            term.selector = Selector::Matching(requirements(self.pick(&["app NotIn web", "app In api db", ""])));
        }
        term
    }

    fn spread(&mut self, own: &'static str) -> Spread {
        let required = !self.chance(0.25);
        Spread {
            max_skew: self.pick(&[1, 1, 2]),
            min_domains: if required && self.chance(0.15) { self.pick(&[2, 3, 4]) } else { 1 },
            required,
            honors_node_affinity: !self.chance(0.2),
            honors_taints: self.chance(0.2),
            ..spread(self.pick(&TOPOLOGY_KEYS), self.target(own))
        }
    }

    fn weighted<T>(&mut self, term: T) -> Preferred<T> {
        Preferred { weight: self.pick(&[1, 50, 100]), term }
    }

    fn choose_nodes(&mut self, shape: &mut PodShape) {
        if self.chance(0.15) {
            shape.node_selector = requirements(self.pick(&["zone In b", "arch In x86", "team In red"]));
        }
        shape.node_terms = self.maybe(0.3, |this| requirements(&this.node_term()));
    }

    fn relate(&mut self, shape: &mut PodShape, own: &'static str) {
        shape.spreads = self.maybe(0.3, |this| this.spread(own));
        // The API server refuses two constraints of one kind on one key.
        shape.spreads.dedup_by_key(|spread| (spread.topology_key.clone(), spread.required));
        shape.affinities = self.maybe(0.15, |this| this.pod_term(own));
        shape.anti_affinities = self.maybe(0.2, |this| this.pod_term(own));
        for preferences in [&mut shape.preferred_affinities, &mut shape.preferred_anti_affinities] {
            *preferences =
                self.maybe(0.1, |this| this.pod_term(own)).into_iter().map(|term| self.weighted(term)).collect();
        }
        let preferred = self.maybe(0.15, |this| requirements(&this.node_term()));
        shape.preferred_node_terms = preferred.into_iter().map(|term| self.weighted(term)).collect();
    }

    fn template(&mut self, name: &str, requests: &str) -> Workload {
        let mut template = workload(name, requests).with(|shape| self.choose_nodes(shape));
        for key in ["own", "soft"] {
            if self.random.random_bool(0.4) {
                template = template.tolerates(key);
            }
        }
        if self.chance(0.12) { template.listens(self.pick(&[80, 443])) } else { template }
    }

    fn daemon(&mut self, index: usize) -> Daemon {
        let requests = self.pick(&["cpu=100m", "cpu=500m memory=1Gi", "cpu=1"]);
        let template = self.template(&format!("d{index}"), requests).labelled(self.pick(&["app=log", "app=agent"]));
        if self.chance(0.05) { template.avoids("host", self.pick(&APPS)) } else { template }.daemon()
    }

    fn pods(&mut self, index: usize) -> Vec<Pod> {
        let cpu = self.pick(&["", "cpu=100m", "cpu=500m", "cpu=1", "cpu=1", "cpu=1500m", "cpu=3", "cpu=7"]);
        let memory = self.pick(&["", "memory=256Mi", "memory=1Gi", "memory=3Gi", "memory=10Gi"]);
        let gpu = if self.chance(0.06) { "gpu=1" } else { "" };
        let app = self.pick(&APPS);
        let template = (self.template(&format!("w{index}"), &format!("{cpu} {memory} {gpu}")))
            .labelled(&format!("app={app}"))
            .in_namespace(if self.chance(0.15) { "other" } else { "default" })
            .with(|shape| self.relate(shape, app))
            .with(|shape| shape.priority = self.pick(&[0, 0, 0, 100]));
        let mut pods = template.times(self.pick(&[1, 1, 2, 3, 4, 5, 7, 12]));
        if self.chance(0.2) {
            let places: [&[&str]; 5] = [&[], &[], &["zone In a"], &["zone In c"], &["zone In a", "zone In b"]];
            for (index, pod) in pods.iter_mut().enumerate() {
                let disks = self.some(1..=2, |this, _| this.pick(&places));
                let mounted = disks.into_iter().fold(template.clone(), Workload::mounts);
                pod.volumes = mounted.times(index + 1).remove(index).volumes;
            }
        }
        pods
    }

    /// As [`Self::pods`], with more kinds of host port and toleration. Drawing those there would change the clusters of
    /// the seeds that have shown faults.
    fn varied_pods(&mut self, index: usize) -> Vec<Pod> {
        let pods = self.pods(index);
        let mut profile = PodProfile::clone(&pods[0].profile);
        let shape = Arc::make_mut(&mut profile.shape);
        for port in &mut shape.host_ports {
            port.protocol = self.pick(&[Protocol::Tcp, Protocol::Tcp, Protocol::Udp]);
            port.ip = self.pick(&[None, None, Some(1), Some(2)]).map(|last| [127, 0, 0, last].into());
        }
        let any_soft_taint = Toleration { effect: Some(Effect::PreferNoSchedule), ..Toleration::default() };
        shape.tolerations.extend(self.chance(0.15).then_some(any_soft_taint));
        let profile = Arc::new(profile);
        pods.into_iter().map(|pod| Pod { profile: profile.clone(), ..pod }).collect()
    }

    /// Takes a few pods out of `workloads` to run. No rule but room is kept, as rules do not bind pods that run.
    fn node(&mut self, index: usize, pools: &[Arc<Pool>], daemons: &[Daemon], workloads: &mut [Vec<Pod>]) -> Node {
        let mut node = self.empty_node(&format!("n{index}"), pools);
        if matches!(node.stage, NodeStage::Booting | NodeStage::Unlaunched) {
            return node;
        }
        for Daemon { name, profile } in daemons {
            if self.random.random_bool(0.6) {
                let name = format!("{name}-{index}").into();
                node = node.running([Pod { name, profile: profile.clone(), volumes: None }]);
            }
        }
        for pods in workloads.iter_mut().filter(|pods| pods.len() > 1) {
            let mut after = node.requested.clone();
            after.add(&pods[0].profile.shape.requests);
            if self.random.random_bool(0.4) && after.first_beyond(&node.allocatable).is_none() {
                node = node.running(pods.pop());
            }
        }
        node
    }

    fn empty_node(&mut self, name: &str, pools: &[Arc<Pool>]) -> Node {
        use NodeStage::{Booting, Initialized, Leaving, Unlaunched};
        if self.chance(0.25) {
            let mut unowned = node(name, self.pick(&["a", "b", "d"]), self.pick(&["cpu=2", "cpu=8"]));
            if self.chance(0.2) {
                unowned.labels = labels(&format!("host={name}"));
            }
            return if self.chance(0.3) { unowned.tainted(self.pick(&TAINTS)) } else { unowned };
        }
        let pool = self.pick(pools);
        let kind = self.pick(pool.catalog.instance_types());
        let offering = self.pick(&kind.offerings);
        let mut claim = claim(&pool, &kind.name, &offering.zone, []);
        claim.capacity_types = vec![offering.capacity_type];
        claim.offering = offering;
        let custom = pool.requirements.iter().filter(|(key, _)| ["team", "rank"].contains(&&***key));
        claim.labels = claim.labels.with(custom.filter_map(|(key, wanted)| Some((key.clone(), wanted.example()?))));
        in_flight(&claim, name, self.pick(&[Initialized, Initialized, Initialized, Booting, Unlaunched, Leaving]))
    }
}
