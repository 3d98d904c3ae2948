//! What stands between a pod and a node, one field at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use tenon_model::{
    Catalog, ClaimTitle, Effect, HostPort, InstanceType, Limit, LimitId, Operator, Pod, PodAffinityTerm, Pool, Reason,
    Refusal, Requirement, Requirements, Selector, Spread, Taint, Text, keys,
};

use crate::limit;
use crate::trial_cluster::{TrialCluster, reshaped};

pub(crate) const NODE_AFFINITY: &str = "spec.affinity.nodeAffinity";
pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(crate) const POOL_REQUIREMENTS: &str = "spec.template.spec.requirements";
pub(crate) const POOL_LABELS: &str = "spec.template.metadata.labels";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constraint {
    /// What the pool says of a label, or fails to say.
    PoolLabel(Text),
    Taint(Taint),
    MinValues(Text),
    Limit(Arc<Limit>),
    Selector(Text),
    /// What the terms of the required node affinity say of a label.
    NodeTerms(Text),
    Spread(Spread),
    Affinity(PodAffinityTerm),
    AntiAffinity(PodAffinityTerm),
    Port(HostPort),
    Request(Text),
    Volume(Text),
    /// The anti-affinity of other pods, and one of those.
    OthersAntiAffinity(PodAffinityTerm, Pod),
    /// By namespace and name.
    Daemon((Text, Text)),
    /// Some offerings cannot be had now. This is the catalog in which all can.
    Availability(Arc<Catalog>),
}

/// An object of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Object {
    /// Its kind, such as `NodePool`.
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<Text>,
    name: Text,
}

impl Object {
    /// An object in a namespace.
    pub fn namespaced(kind: &'static str, namespace: &Text, name: &Text) -> Self {
        Self { kind, namespace: Some(namespace.clone()), name: name.clone() }
    }

    pub(crate) fn pod(pod: &Pod) -> Self {
        Self::namespaced("Pod", &pod.profile.namespace, &pod.name)
    }

    pub(crate) fn pool(pool: &Pool) -> Self {
        Self { kind: "NodePool", namespace: None, name: pool.name.clone() }
    }

    pub(crate) fn stating(limit: &LimitId) -> Self {
        let (kind, name) = limit.scope.object();
        Self { kind, namespace: None, name: name.clone() }
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.name)
    }
}

/// Where a constraint is written, and what it says.
#[derive(Debug, Serialize)]
pub struct Origin {
    /// The object that has it.
    pub object: Object,
    /// Its path there.
    pub field: String,
    /// In words.
    pub says: String,
}

impl Constraint {
    /// All of them, in the order in which it is best to give them up.
    pub(crate) fn all(cluster: &TrialCluster, reason: &Reason) -> Vec<Self> {
        let (pool, shape) = (cluster.pool(), cluster.shape());
        let mut all: Vec<_> = pool_keys(cluster).into_iter().map(Self::PoolLabel).collect();
        all.extend(
            pool.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule).cloned().map(Self::Taint),
        );
        all.extend(limit::all(cluster).map(Self::Limit));
        all.extend(pool.min_values.iter().map(|minimum| Self::MinValues(minimum.key.clone())));
        all.extend(keys_of([&shape.node_selector]).into_iter().map(Self::Selector));
        all.extend(keys_of(&shape.node_terms).into_iter().map(Self::NodeTerms));
        all.extend(shape.spreads.iter().filter(|spread| spread.required).cloned().map(Self::Spread));
        all.extend(shape.affinities.iter().cloned().map(Self::Affinity));
        all.extend(shape.anti_affinities.iter().cloned().map(Self::AntiAffinity));
        all.extend(shape.host_ports.iter().copied().map(Self::Port));
        let requested = shape.requests.iter().filter(|(name, _)| &***name != keys::PODS);
        all.extend(requested.map(|(name, _)| Self::Request(name.clone())));
        let volumes = cluster.pod().volumes.iter().flat_map(|needs| &needs.volumes);
        all.extend(volumes.map(|volume| Self::Volume(volume.claim.clone())));
        all.extend(anti_affinities_of_others(cluster));
        let daemons = cluster.snapshot.daemons.iter();
        all.extend(daemons.map(|daemon| Self::Daemon((daemon.profile.namespace.clone(), daemon.name.clone()))));
        if matches!(refusal(reason), Some(Refusal::Unavailable | Refusal::ReservationsFull)) {
            all.push(Self::Availability(Arc::new(all_available(&pool.catalog))));
        }
        all
    }

    /// Whether the reason speaks of it. Of several clashes, the one that the reason gives is shown.
    pub(crate) fn is_named_by(&self, reason: &Reason) -> bool {
        use {Constraint as C, Refusal as R};
        match (self, reason) {
            (C::Spread(_), Reason::Spread { .. } | Reason::MinDomains { .. })
            | (C::Affinity(_), Reason::Affinity { .. } | Reason::PartnerAtLimit { .. })
            | (C::AntiAffinity(_) | C::OthersAntiAffinity(..), Reason::AntiAffinity { .. }) => return true,
            (C::Selector(own) | C::NodeTerms(own), Reason::NamedHost { key, .. }) => return own == key,
            _ => {}
        }
        refusal(reason).is_some_and(|refusal| match (self, refusal) {
            (C::PoolLabel(_), R::Empty { .. } | R::Label { .. } | R::Volume { .. } | R::TopologyKey { .. })
            | (C::Selector(_) | C::NodeTerms(_), R::Label { .. })
            | (C::Spread(_) | C::Affinity(_), R::TopologyKey { .. })
            | (C::Taint(_), R::Taint(_))
            | (C::Volume(_), R::Volume { .. })
            | (C::Port(_) | C::Daemon(_), R::DaemonPort { .. })
            | (C::AntiAffinity(_) | C::Daemon(_), R::DaemonConflict { .. })
            | (C::Daemon(_), R::DaemonsTooLarge { .. } | R::Crowded { .. })
            | (C::MinValues(_), R::MinValues { .. } | R::LimitByMinValues { .. })
            | (C::Availability(_), _) => true,
            (C::Request(own), R::TooLarge { resource, .. } | R::Crowded { resource, .. }) => own == resource,
            (C::Limit(own), R::Limit(limit) | R::LimitByMinValues { limit, .. }) => own.id == limit.id,
            _ => false,
        })
    }

    /// Takes it out of the cluster.
    pub(crate) fn remove_from(&self, cluster: &mut TrialCluster) {
        match self {
            Self::PoolLabel(key) => {
                // A label of the pool's own exists only if the pool requires it, so allow any value instead.
                let anything = Requirement::new::<Text>(Operator::NotIn, []).ok();
                let anything = anything.filter(|_| !cluster.pool().catalog.decides(key));
                set_pool_label(cluster.pool_mut(), key, anything, None);
            }
            Self::Taint(taint) => cluster.pool_mut().taints.retain(|other| other != taint),
            Self::MinValues(key) => cluster.pool_mut().min_values.retain(|minimum| minimum.key != *key),
            Self::Limit(own) => limit::set(cluster, &own.id, None),
            Self::Selector(key) => cluster.reshape(|shape| shape.node_selector = without(&shape.node_selector, key)),
            Self::NodeTerms(key) => cluster.reshape(|shape| {
                shape.node_terms = shape.node_terms.iter().map(|term| without(term, key)).collect();
                // An empty term would now hold on every node, which is the same as having no terms.
                if shape.node_terms.iter().any(Requirements::is_empty) {
                    shape.node_terms.clear();
                }
            }),
            Self::Spread(spread) => cluster.reshape(|shape| shape.spreads.retain(|other| other != spread)),
            Self::Affinity(term) => cluster.reshape(|shape| shape.affinities.retain(|other| other != term)),
            Self::AntiAffinity(term) => cluster.reshape(|shape| shape.anti_affinities.retain(|other| other != term)),
            Self::Port(port) => cluster.reshape(|shape| shape.host_ports.retain(|other| other != port)),
            Self::Request(name) => cluster.reshape(|shape| {
                let others = shape.requests.iter().filter(|(other, _)| *other != name);
                shape.requests = others.map(|(other, amount)| (other.clone(), amount)).collect();
            }),
            Self::Volume(claim) => {
                if let Some(needs) = &mut cluster.snapshot.pending[cluster.pod].volumes {
                    Arc::make_mut(needs).volumes.retain(|volume| volume.claim != *claim);
                }
            }
            Self::OthersAntiAffinity(term, _) => drop_anti_affinity_of_others(cluster, term),
            Self::Daemon(name) => cluster.snapshot.daemons.retain(|daemon| !TrialCluster::is_daemon(daemon, name)),
            Self::Availability(catalog) => cluster.pool_mut().catalog = catalog.clone(),
        }
    }

    /// The field that states it. The daemons, volumes and pods of others are named as objects of their own.
    pub(crate) fn origin(&self, cluster: &TrialCluster) -> Origin {
        let (pool, pod, shape) = (cluster.pool(), cluster.pod(), cluster.shape());
        let at = |object, field: &str, says| Origin { object, field: field.into(), says };
        let (of_pool, of_pod) = (Object::pool(pool), Object::pod(pod));
        match self {
            Self::PoolLabel(key) => match (pool.labels.get(key), pool.requirements.get(key)) {
                (Some(value), _) => at(of_pool, POOL_LABELS, format!("{key} is {value}")),
                (None, Some(wanted)) => at(of_pool, POOL_REQUIREMENTS, format!("{key} {wanted}")),
                (None, None) => at(of_pool, POOL_LABELS, format!("has no {key}")),
            },
            Self::Taint(taint) => {
                at(of_pool, "spec.template.spec.taints", format!("{taint}, which the pod does not tolerate"))
            }
            Self::MinValues(key) => {
                at(of_pool, POOL_REQUIREMENTS, format!("minValues {} on {key}", min_values(pool, key)))
            }
            Self::Limit(own) => origin_of_limit(own, cluster),
            Self::Selector(key) => at(of_pod, "spec.nodeSelector", wanted([&shape.node_selector], key)),
            Self::NodeTerms(key) => at(of_pod, NODE_AFFINITY, wanted(&shape.node_terms, key)),
            Self::Spread(Spread { topology_key, max_skew, min_domains, .. }) => {
                let domains = if *min_domains > 1 { format!(" and minDomains {min_domains}") } else { String::new() };
                at(of_pod, "spec.topologySpreadConstraints", format!("maxSkew {max_skew}{domains} over {topology_key}"))
            }
            Self::Affinity(term) => at(of_pod, "spec.affinity.podAffinity", describe_term("the same", term)),
            Self::AntiAffinity(term) => {
                at(of_pod, "spec.affinity.podAntiAffinity", describe_term("not the same", term))
            }
            // This term is on another pod, so that pod is the one to edit.
            Self::OthersAntiAffinity(term, by) => {
                at(Object::pod(by), "spec.affinity.podAntiAffinity", describe_term("not the same", term))
            }
            Self::Port(port) => at(of_pod, "spec.containers[*].ports", format!("hostPort {port}")),
            Self::Request(name) if keys::counts_claimed_devices(name) => {
                at(of_pod, "spec.resourceClaims", format!("claims {} of {name}", shape.requests.get(name)))
            }
            Self::Request(name) => {
                at(of_pod, "spec.containers[*].resources", format!("requests {} of {name}", shape.requests.get(name)))
            }
            // A volume without terms can only be in the way by the attach limit.
            Self::Volume(claim) => {
                let needs = pod.volumes.iter().flat_map(|needs| &needs.volumes).filter(|need| need.claim == *claim);
                let terms: Vec<_> = needs.flat_map(|need| &need.terms).map(describe_requirements).collect();
                if let Some((kind, name)) = ClaimTitle(claim).of_devices() {
                    let object = Object::namespaced(kind, &pod.profile.namespace, &name.into());
                    return at(object, "its device requests", "needs a node with such devices".into());
                }
                let says = if terms.is_empty() { "one more attachment".into() } else { terms.join(", or ") };
                let object = Object::namespaced("PersistentVolumeClaim", &pod.profile.namespace, claim);
                at(object, "its volume's nodeAffinity or class's allowedTopologies", says)
            }
            Self::Daemon(name) => {
                at(Object::namespaced("DaemonSet", &name.0, &name.1), "spec.template.spec", daemon_takes(cluster, name))
            }
            Self::Availability(_) => {
                at(of_pool, "its catalog", "some offerings are sold out, or reserved and taken".into())
            }
        }
    }
}

fn refusal(reason: &Reason) -> Option<&Refusal> {
    match reason {
        Reason::Refused { nearest: found, .. } | Reason::PartnerAtLimit { refusal: found, .. } => Some(&found.refusal),
        _ => None,
    }
}

fn keys_of<'a>(terms: impl IntoIterator<Item = &'a Requirements>) -> BTreeSet<Text> {
    terms.into_iter().flat_map(Requirements::iter).map(|(key, _)| key.clone()).collect()
}

/// The labels that the pool constrains, and those that the pod needs and a pool could define.
fn pool_keys(cluster: &TrialCluster) -> BTreeSet<Text> {
    let (pool, shape) = (cluster.pool(), cluster.shape());
    let of_volumes = cluster.pod().volumes.iter().flat_map(|needs| &needs.volumes).flat_map(|volume| &volume.terms);
    let mut asked = keys_of(shape.node_terms.iter().chain([&shape.node_selector]).chain(of_volumes));
    asked.extend(shape.spreads.iter().filter(|spread| spread.required).map(|spread| spread.topology_key.clone()));
    asked.extend(shape.affinities.iter().map(|term| term.topology_key.clone()));
    let is_open = |key: &Text| {
        let is_given = [keys::NODE_NAME_FIELD, keys::NODE_POOL].contains(&&**key) || pool.catalog.is_providers(key);
        !is_given && !pool.catalog.decides(key) && !tenon_api::is_restricted(key)
    };
    let pinned = pool.labels.iter().map(|(key, _)| key.clone()).filter(|key| pool.catalog.decides(key));
    asked.into_iter().filter(is_open).chain(pinned).chain(keys_of([&pool.requirements])).collect()
}

fn anti_affinities_of_others(cluster: &TrialCluster) -> Vec<Constraint> {
    let (snapshot, own) = (&cluster.snapshot, &cluster.pod().profile);
    let pending = snapshot.pending.iter().filter(|pod| pod.profile != *own);
    let mut found: Vec<(&PodAffinityTerm, &Pod)> = Vec::new();
    for pod in snapshot.nodes.iter().flat_map(|node| &node.pods).chain(pending) {
        for term in pod.profile.shape.anti_affinities.iter().filter(|term| term.selector.matches(&own.labels)) {
            if term.namespaces.contains(&own.namespace, &snapshot.namespaces) && found.iter().all(|at| at.0 != term) {
                found.push((term, pod));
            }
        }
    }
    found.into_iter().map(|(term, pod)| Constraint::OthersAntiAffinity(term.clone(), pod.clone())).collect()
}

fn drop_anti_affinity_of_others(cluster: &mut TrialCluster, term: &PodAffinityTerm) {
    let (own, mut changed) = (cluster.pod().profile.clone(), HashMap::new());
    let has_it = |pod: &Pod| pod.profile.shape.anti_affinities.contains(term);
    let nodes = cluster.snapshot.nodes.iter_mut().filter(|node| node.pods.iter().any(has_it));
    let running = nodes.flat_map(|node| &mut Arc::make_mut(node).pods);
    for pod in
        running.chain(cluster.snapshot.pending.iter_mut().filter(|pod| pod.profile != own)).filter(|pod| has_it(pod))
    {
        let without_term = || reshaped(&pod.profile, |shape| shape.anti_affinities.retain(|other| other != term));
        pod.profile = changed.entry(pod.profile.clone()).or_insert_with(without_term).clone();
    }
}

fn all_available(catalog: &Catalog) -> Catalog {
    catalog.with_types(catalog.instance_types().iter().map(|listed| {
        let mut listed = InstanceType::clone(listed);
        for offering in &mut listed.offerings {
            offering.available = true;
            offering.reservation.iter_mut().for_each(|reservation| reservation.free = u16::MAX.into());
        }
        listed
    }))
}

fn without(requirements: &Requirements, key: &Text) -> Requirements {
    requirements.iter().filter(|(other, _)| *other != key).map(|(key, wanted)| (key.clone(), wanted.clone())).collect()
}

/// Replaces all that the pool says of a label.
pub(crate) fn set_pool_label(pool: &mut Pool, key: &Text, wanted: Option<Requirement>, value: Option<Text>) {
    pool.requirements = without(&pool.requirements, key);
    wanted.into_iter().for_each(|wanted| pool.requirements.add(key.clone(), wanted));
    let others = pool.labels.iter().filter(|(other, _)| *other != key).map(|(a, b)| (a.clone(), b.clone()));
    pool.labels = others.chain(value.map(|value| (key.clone(), value))).collect();
}

pub(crate) fn min_values(pool: &Pool, key: &Text) -> usize {
    pool.min_values.iter().find(|minimum| minimum.key == *key).map_or(0, |minimum| minimum.count)
}

/// What is used is shown too, since a limit alone seldom looks too low.
fn origin_of_limit(own: &Limit, cluster: &TrialCluster) -> Origin {
    let (measure, used) = (&own.id.measure, limit::used(cluster, &own.id));
    let (name, most, used) = (measure.name(), measure.text(own.most), measure.text(used));
    let (field, says) = match own.fault {
        Some(_) => ("spec", "it is not known, and so allows no node until it is mended".into()),
        None => (limit::field(&own.id), format!("{name} {most}, of which {used} is used before this plan")),
    };
    Origin { object: Object::stating(&own.id), field: field.into(), says }
}

fn wanted<'a>(terms: impl IntoIterator<Item = &'a Requirements>, key: &str) -> String {
    let each: Vec<_> = terms.into_iter().filter_map(|term| Some(term.get(key)?.to_string())).collect();
    format!("{key} {}", each.join(" or "))
}

fn describe_requirements(requirements: &Requirements) -> String {
    requirements.iter().map(|(key, wanted)| format!("{key} {wanted}")).collect::<Vec<_>>().join(" and ")
}

fn describe_term(relation: &str, term: &PodAffinityTerm) -> String {
    let pods = match &term.selector {
        Selector::Nothing => "no pod, since it has no labelSelector".into(),
        Selector::Matching(wanted) if wanted.is_empty() => "any pod".into(),
        Selector::Matching(wanted) => format!("a pod with {}", describe_requirements(wanted)),
    };
    format!("{relation} {} as {pods}", term.topology_key)
}

fn daemon_takes(cluster: &TrialCluster, name: &(Text, Text)) -> String {
    let shapes =
        cluster.snapshot.daemons.iter().filter(|it| TrialCluster::is_daemon(it, name)).map(|it| &it.profile.shape);
    let takes = shapes.flat_map(|shape| {
        let requests = shape.requests.iter().filter(|(name, _)| &***name != keys::PODS);
        let requests = requests.map(|(name, amount)| format!(", {amount} of {name}"));
        requests.chain(shape.host_ports.iter().map(|port| format!(", hostPort {port}")))
    });
    format!("a pod on each node{}", takes.collect::<String>())
}
