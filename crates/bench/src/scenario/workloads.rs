//! Draws Deployments.

use rand::Rng;
use rand::rngs::SmallRng;
use serde_json::{Value, json};
use tenon_model::keys;

use super::labels::{TEAM, ZONES, team_name};

/// Where a workload's pods may run, relative to the pods of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    ZoneSpread,
    HostSpread,
    OnePerHost,
    SameZone,
    InZone(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) replicas: usize,
    pub(crate) millicores: i64,
    pub(crate) mib: i64,
    pub(crate) gpus: i64,
    /// Whether it asks for them by a ResourceClaimTemplate.
    pub(crate) claims_gpus: bool,
    /// The value of the label that its rules select by.
    pub(crate) group: String,
    pub(crate) rules: Vec<Rule>,
    pub(crate) team: Option<usize>,
    pub(crate) is_daemon: bool,
}

impl Workload {
    pub(crate) fn new(name: String, replicas: usize, (millicores, mib): (i64, i64)) -> Self {
        let group = name.clone();
        Self {
            name,
            replicas,
            millicores,
            mib,
            gpus: 0,
            claims_gpus: false,
            group,
            rules: Vec::new(),
            team: None,
            is_daemon: false,
        }
    }

    pub(crate) fn deployment(&self) -> Value {
        let mut deployment = self.controller("Deployment");
        deployment["spec"]["replicas"] = json!(self.replicas);
        deployment
    }

    pub(super) fn controller(&self, kind: &str) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": self.name, "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": self.name}}, "template": self.template()},
        })
    }

    /// One of its pods, with no name and no node.
    pub(crate) fn pod(&self) -> Value {
        let kind = if self.is_daemon { "DaemonSet" } else { "ReplicaSet" };
        let mut pod = self.template();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["namespace"] = json!("default");
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": self.name, "uid": self.name, "controller": true}]);
        pod
    }

    fn template(&self) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.mib)});
        let mut spec = json!({"containers": [{"name": "app", "image": "pause", "resources": {"requests": requests}}]});
        if self.gpus > 0 && self.claims_gpus {
            spec["resourceClaims"] =
                json!([{"name": "gpu", "resourceClaimTemplateName": format!("gpus-{}", self.gpus)}]);
            spec["containers"][0]["resources"]["claims"] = json!([{"name": "gpu"}]);
        }
        for list in ["requests", "limits"].into_iter().filter(|_| self.gpus > 0 && !self.claims_gpus) {
            spec["containers"][0]["resources"][list]["nvidia.com/gpu"] = json!(self.gpus);
        }
        let term = |key| json!([{"topologyKey": key, "labelSelector": {"matchLabels": {"group": self.group}}}]);
        let required = |key| json!({"requiredDuringSchedulingIgnoredDuringExecution": term(key)});
        let spread = |key, skew: u32| {
            let mut terms = term(key);
            (terms[0]["maxSkew"], terms[0]["whenUnsatisfiable"]) = (json!(skew), json!("DoNotSchedule"));
            terms
        };
        for rule in &self.rules {
            match rule {
                Rule::ZoneSpread => spec["topologySpreadConstraints"] = spread(keys::ZONE, 1),
                Rule::HostSpread => spec["topologySpreadConstraints"] = spread(keys::HOSTNAME, 2),
                Rule::OnePerHost => spec["affinity"]["podAntiAffinity"] = required(keys::HOSTNAME),
                Rule::SameZone => spec["affinity"]["podAffinity"] = required(keys::ZONE),
                Rule::InZone(zone) => spec["nodeSelector"][keys::ZONE] = json!(zone),
            }
        }
        if let Some(team) = self.team.map(team_name) {
            spec["nodeSelector"][TEAM] = json!(team);
            spec["tolerations"] = json!([{"key": TEAM, "value": team, "effect": "NoSchedule"}]);
        } else if self.is_daemon {
            spec["tolerations"] = json!([{"operator": "Exists"}]);
        }
        json!({"metadata": {"labels": {"app": self.name, "group": self.group}}, "spec": spec})
    }
}

/// An entry that is listed twice is twice as likely.
fn pick<T: Copy, const N: usize>(random: &mut SmallRng, choices: [T; N]) -> T {
    choices[random.random_range(0..N)]
}

/// Round figures, as people write them: millicores and MiB.
fn requests(random: &mut SmallRng) -> (i64, i64) {
    let millicores = pick(random, [50, 100, 100, 200, 250, 250, 500, 500, 500, 1000, 1000, 1500, 2000, 4000]);
    (millicores, millicores * pick(random, [1, 2, 2, 3, 4, 4, 8]) * 1024 / 1000)
}

/// A Pareto distribution, cut off: most workloads are near the least size, and a few are very large.
fn heavy_tail(random: &mut SmallRng, least: usize, most: usize) -> usize {
    most.min((least as f64 / (1.0 - random.random::<f64>()).powf(0.8)) as usize)
}

/// Draws workloads, by their number, until they have exactly so many pods.
fn fill(mut pods: usize, mut draw: impl FnMut(usize) -> Workload) -> Vec<Workload> {
    let mut workloads = Vec::new();
    while pods > 0 {
        let mut workload = draw(workloads.len());
        workload.replicas = workload.replicas.min(pods);
        pods -= workload.replicas;
        workloads.push(workload);
    }
    workloads
}

pub(super) fn uniform(random: &mut SmallRng, pods: usize) -> Vec<Workload> {
    vec![Workload::new("worker".into(), pods, requests(random))]
}

pub(super) fn unique(random: &mut SmallRng, pods: usize) -> Vec<Workload> {
    fill(pods, |number| {
        let millicores = random.random_range(50..4000);
        Workload::new(format!("job-{number}"), 1, (millicores, random.random_range(millicores / 2..millicores * 8)))
    })
}

pub(crate) fn service(random: &mut SmallRng, name: String, most_replicas: usize) -> Workload {
    let mut service = Workload::new(name, heavy_tail(random, 3, most_replicas), requests(random));
    service.rules = match random.random_range(0..100) {
        0..30 => vec![Rule::ZoneSpread],
        30..40 => vec![Rule::OnePerHost],
        40..46 => vec![Rule::ZoneSpread, Rule::OnePerHost],
        46..51 => vec![Rule::InZone(pick(random, ZONES))],
        _ => Vec::new(),
    };
    if service.rules.contains(&Rule::OnePerHost) {
        // Otherwise the largest such service alone would decide the number of nodes.
        service.replicas = service.replicas.min(12);
    }
    service
}

/// Larger clusters have larger services, as well as more of them.
pub(crate) fn services(random: &mut SmallRng, pods: usize) -> Vec<Workload> {
    fill(pods, |number| service(random, format!("service-{number}"), (pods / 20).max(10)))
}

/// A fifth of the services belong to no team, and use the default pool.
pub(super) fn tenants(random: &mut SmallRng, pods: usize, teams: usize) -> Vec<Workload> {
    let mut services = services(random, pods);
    services.iter_mut().for_each(|one| one.team = random.random_bool(0.8).then(|| random.random_range(0..teams)));
    services
}

/// Each rule ties together groups of about 300 pods, of many sizes and Deployments.
pub(super) fn diverse(random: &mut SmallRng, pods: usize) -> Vec<Workload> {
    let rules = [None, Some(Rule::ZoneSpread), Some(Rule::HostSpread), Some(Rule::SameZone), Some(Rule::OnePerHost)];
    fill(pods, |number| Workload {
        group: format!("group-{}-{}", number % rules.len(), random.random_range(0..pods.div_ceil(1500))),
        rules: rules[number % rules.len()].into_iter().collect(),
        ..Workload::new(format!("mixed-{number}"), heavy_tail(random, 2, 60), requests(random))
    })
}

pub(super) fn gpu(random: &mut SmallRng, pods: usize) -> Vec<Workload> {
    fill(pods, |number| {
        let gpus = pick(random, [0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 4, 8]);
        let millicores = gpus.max(1) * pick(random, [2000, 3000, 4000, 6000, 8000, 11_000]);
        let requests = (millicores, millicores * pick(random, [2, 3, 4, 6]));
        let replicas = heavy_tail(random, 16 / gpus.max(1) as usize, (pods / 10).max(10));
        Workload { gpus, ..Workload::new(format!("task-{number}"), replicas, requests) }
    })
}
