//! The shorthand of a case, and the manifests and catalog that it stands for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_api::devices::{self, DeviceGroup};
use tenon_model::keys;

/// The usual types, with their cores and prices. One node is always cheaper than two of half its size.
const TYPES: [(&str, u32, f64); 4] = [("small", 2, 0.2), ("medium", 4, 0.3), ("large", 8, 0.5), ("huge", 16, 0.9)];

/// The usual zones, and what each multiplies a price by.
const ZONES: [(&str, f64); 3] = [("east", 1.0), ("north", 1.1), ("west", 1.2)];

const DRIVER: &str = "disk.example.com";

/// Each without `.example.com`.
const DEVICE_DRIVERS: [&str; 2] = ["gpu", "nic"];

type Named<T> = BTreeMap<String, T>;

/// Expressions that must all hold, as in `$zone In east west; team Exists`.
type Term = String;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Input {
    /// The catalog; [`TYPES`] unless given.
    types: Option<Named<Type>>,
    /// One pool named `main` unless given.
    pools: Option<Named<Pool>>,
    quotas: Named<Quota>,
    pending: Named<Workload>,
    daemons: Named<Workload>,
    nodes: Named<Node>,
    /// PersistentVolumeClaims that are bound, each with the terms of its volume's node affinity.
    volumes: Named<Vec<Term>>,
    /// Other PersistentVolumeClaims.
    claims: Named<Claim>,
    /// PersistentVolumes of the class `static` that no claim has, each with its size and the term of its node affinity.
    free_volumes: Named<(String, Term)>,
    /// StorageClasses that wait for a pod, each with a list of zones for each of its topology terms.
    storage_classes: Named<Vec<Vec<String>>>,
    /// ResourceClaimTemplates, each with its `devices`. With any, each of [`DEVICE_DRIVERS`] has a class of its name.
    templates: Named<Value>,
    /// Any other manifests, in full.
    objects: Vec<Value>,
}

/// An instance type with 4Gi for each core and the label `cores`, sold on demand in [`ZONES`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Type {
    cpu: u32,
    price: f64,
    /// Laid over the type's entry in the catalog file.
    with: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Pool {
    requires: Term,
    /// For keys that `requires` has.
    min_values: Named<u32>,
    labels: Named<String>,
    /// Each as `key=value:Effect`.
    taints: Vec<String>,
    startup_taints: Vec<String>,
    /// Its cap in dollars.
    dollars: Option<String>,
    /// Laid over the NodePool's spec.
    with: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Quota {
    selects: Term,
    limits: Named<Value>,
    /// Its cap in dollars.
    dollars: Option<String>,
}

/// Pods with the label `app` set to their name. Pending ones are a Deployment, or with `disk` a StatefulSet.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Workload {
    replicas: Option<usize>,
    namespace: Option<String>,
    labels: Named<String>,
    cpu: Option<f64>,
    /// Laid over its one container.
    container: Value,
    /// The terms of the required node affinity.
    requires: Vec<Term>,
    /// Preferred terms of node affinity, with their weights.
    prefers: Vec<(u32, Term)>,
    /// Laid over a required spread of its own pods with a skew of 1.
    spreads: Vec<Value>,
    joins: Vec<Relation>,
    avoids: Vec<Relation>,
    /// The names of PersistentVolumeClaims.
    mounts: Vec<String>,
    /// The names of ResourceClaimTemplates.
    uses: Vec<String>,
    /// The StorageClass of a claim template.
    disk: Option<String>,
    /// Laid over the metadata of a pod that runs.
    metadata: Value,
    /// Laid over the pod's spec.
    with: Value,
}

/// A PersistentVolumeClaim, which is bound to a volume of its own name unless it has a class.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Claim {
    mode: Option<String>,
    class: Option<String>,
    size: Option<String>,
    /// Laid over the claim.
    with: Value,
}

/// A term of pod affinity or anti-affinity, which is preferred if it has a weight.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Relation {
    app: String,
    over: String,
    weight: Option<u32>,
    /// Laid over the term.
    #[serde(default)]
    with: Value,
}

/// A Node that is ready, with 4Gi for each core.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Node {
    zone: String,
    cpu: u32,
    pool: Option<String>,
    labels: Named<String>,
    taints: Vec<String>,
    runs: Named<Workload>,
    /// The attach limit in its CSINode.
    attaches: Option<u32>,
    /// The groups of devices that it has published, as in a catalog.
    devices: Vec<DeviceGroup>,
    /// Laid over the Node.
    with: Value,
}

/// Merges maps key by key. A null changes nothing, and anything else replaces what is below.
fn overlaid(below: Value, above: &Value) -> Value {
    match (below, above) {
        (below, Value::Null) => below,
        (Value::Object(mut below), Value::Object(above)) => {
            for (key, value) in above.iter().filter(|(_, value)| !value.is_null()) {
                let merged = overlaid(below.remove(key).unwrap_or_default(), value);
                below.insert(key.clone(), merged);
            }
            below.into()
        }
        (_, above) => above.clone(),
    }
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    overlaid(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), &rest)
}

fn expressions(term: &str) -> Vec<Value> {
    let expression = |text| match str::split_whitespace(text).collect::<Vec<_>>()[..] {
        [] => None,
        [key, operator] => Some(json!({"key": key, "operator": operator})),
        [key, operator, ref values @ ..] => Some(json!({"key": key, "operator": operator, "values": values})),
        _ => panic!("{text:?} lacks an operator"),
    };
    term.split(';').filter_map(expression).collect()
}

fn node_selector(terms: &[Term]) -> Value {
    let terms: Vec<_> = terms.iter().map(|term| json!({"matchExpressions": expressions(term)})).collect();
    if terms.is_empty() { Value::Null } else { json!({"nodeSelectorTerms": terms}) }
}

fn taints(texts: &[String]) -> Vec<Value> {
    let taint = |text: &String| {
        let (key, (value, effect)) =
            text.split_once('=').map(|(key, rest)| (key, rest.split_once(':').unwrap())).unwrap();
        json!({"key": key, "value": value, "effect": effect})
    };
    texts.iter().map(taint).collect()
}

fn room(cpu: u32) -> Value {
    json!({"cpu": cpu.to_string(), "memory": format!("{}Gi", 4 * cpu), "pods": "30"})
}

impl Input {
    pub(crate) fn catalog(&self) -> Value {
        let usual = TYPES.map(|(name, cpu, price)| (name.into(), Type { cpu, price, with: Value::Null })).into();
        let types = self.types.as_ref().unwrap_or(&usual);
        json!({"instanceTypes": types.iter().map(|(name, kind)| kind.entry(name)).collect::<Vec<_>>()})
    }

    pub(crate) fn manifests(&self) -> Vec<Value> {
        let usual = [("main".into(), Pool::default())].into();
        (self.pools.as_ref().unwrap_or(&usual).iter().map(|(name, pool)| pool.manifest(name)))
            .chain(self.quotas.iter().map(|(name, quota)| quota.manifest(name)))
            .chain(self.pending.iter().map(|(name, workload)| workload.replicated(name)))
            .chain(self.daemons.iter().map(|(name, workload)| workload.controller("DaemonSet", name)))
            .chain(self.nodes.iter().flat_map(|(name, node)| node.manifests(name)))
            .chain(self.volumes.iter().flat_map(|(name, terms)| bound_volume(name, terms)))
            .chain(self.claims.iter().flat_map(|(name, claim)| claim.manifests(name)))
            .chain(self.free_volumes.iter().map(|(name, (size, term))| free_volume(name, size, term)))
            .chain(self.storage_classes.iter().map(|(name, zones)| storage_class(name, zones)))
            .chain(DEVICE_DRIVERS.into_iter().filter(|_| !self.templates.is_empty()).map(device_class))
            .chain(self.templates.iter().map(|(name, devices)| claim_template(name, devices)))
            .chain(self.objects.iter().cloned())
            .collect()
    }
}

impl Type {
    fn entry(&self, name: &str) -> Value {
        let offering =
            |(zone, factor)| json!({"zone": zone, "capacityType": "on-demand", "price": self.price * factor});
        let labels =
            json!({keys::INSTANCE_TYPE: name, keys::ARCH: "amd64", keys::OS: "linux", "cores": self.cpu.to_string()});
        let offerings = ZONES.map::<_, Value>(offering);
        overlaid(
            json!({"name": name, "labels": labels, "allocatable": room(self.cpu), "offerings": offerings}),
            &self.with,
        )
    }
}

impl Pool {
    fn manifest(&self, name: &str) -> Value {
        let with_floor = |expression: Value| {
            let floor = self.min_values.get(expression["key"].as_str().unwrap());
            overlaid(expression, &json!({"minValues": floor}))
        };
        let template = json!({
            "metadata": {"labels": self.labels},
            "spec": {
                "nodeClassRef": {"group": "example.com", "kind": "NodeClass", "name": "any"},
                "requirements": expressions(&self.requires).into_iter().map(with_floor).collect::<Vec<_>>(),
                "taints": taints(&self.taints),
                "startupTaints": taints(&self.startup_taints),
            },
        });
        object(
            "karpenter.sh/v1",
            "NodePool",
            name,
            json!({"metadata": capped(&self.dollars), "spec": overlaid(json!({"template": template}), &self.with)}),
        )
    }
}

impl Quota {
    fn manifest(&self, name: &str) -> Value {
        let spec =
            json!({"selector": {"matchExpressions": expressions(&self.selects)}, "limits": {"resources": self.limits}});
        object(
            "autoscaling.x-k8s.io/v1beta1",
            "CapacityQuota",
            name,
            json!({"metadata": capped(&self.dollars), "spec": spec}),
        )
    }
}

fn capped(dollars: &Option<String>) -> Value {
    json!(dollars.as_ref().map(|dollars| json!({"annotations": {keys::MAX_DOLLARS_PER_HOUR: dollars}})))
}

fn relations(relations: &[Relation]) -> Value {
    let (mut required, mut preferred) = (Vec::new(), Vec::new());
    for Relation { app, over, weight, with } in relations {
        let term = overlaid(json!({"topologyKey": over, "labelSelector": {"matchLabels": {"app": app}}}), with);
        match weight {
            None => required.push(term),
            Some(weight) => preferred.push(json!({"weight": weight, "podAffinityTerm": term})),
        }
    }
    affinity(required.into(), preferred)
}

fn affinity(required: Value, preferred: Vec<Value>) -> Value {
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred});
    overlaid(preferred, &json!({"requiredDuringSchedulingIgnoredDuringExecution": required}))
}

impl Workload {
    fn template(&self, name: &str) -> Value {
        let requests = self.cpu.map_or(json!({}), |cpu| json!({"cpu": cpu.to_string()}));
        let container = json!({"name": "main", "image": "app", "resources": {"requests": requests}});
        let spread = json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": name}}});
        let wish = |(weight, term): &(u32, Term)| json!({"weight": weight, "preference": {"matchExpressions": expressions(term)}});
        let mount = |claim: &String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
        let claim = |template: &String| json!({"name": template, "resourceClaimTemplateName": template});
        let spec = json!({
            "resourceClaims": self.uses.iter().map(claim).collect::<Vec<_>>(),
            "containers": [overlaid(container, &self.container)],
            "topologySpreadConstraints": self.spreads.iter().map(|own| overlaid(spread.clone(), own)).collect::<Vec<_>>(),
            "volumes": self.mounts.iter().map(mount).collect::<Vec<_>>(),
            "affinity": {
                "nodeAffinity": affinity(node_selector(&self.requires), self.prefers.iter().map(wish).collect()),
                "podAffinity": relations(&self.joins),
                "podAntiAffinity": relations(&self.avoids),
            },
        });
        let labels = overlaid(json!({"app": name}), &json!(self.labels));
        json!({"metadata": {"labels": labels}, "spec": overlaid(spec, &self.with)})
    }

    fn controller(&self, kind: &str, name: &str) -> Value {
        // The name is in the selector so that pods that run already are not taken for these replicas.
        let own = json!({"workload": name});
        let template = overlaid(self.template(name), &json!({"metadata": {"labels": own}}));
        let spec = json!({"selector": {"matchLabels": own}, "template": template});
        object("apps/v1", kind, name, json!({"metadata": {"namespace": self.namespace}, "spec": spec}))
    }

    fn replicated(&self, name: &str) -> Value {
        let claims = self
            .disk
            .as_ref()
            .map(|class| json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": class}}]));
        let kind = if claims.is_some() { "StatefulSet" } else { "Deployment" };
        let more = json!({"spec": {"replicas": self.replicas.unwrap_or(1), "volumeClaimTemplates": claims}});
        overlaid(self.controller(kind, name), &more)
    }

    fn running_on(&self, name: &str, node: &str) -> impl Iterator<Item = Value> {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-on-{node}"), "uid": name, "controller": true});
        let metadata = overlaid(json!({"namespace": self.namespace, "ownerReferences": [owner]}), &self.metadata);
        let place = json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}});
        let pod = overlaid(self.template(name), &place);
        (0..self.replicas.unwrap_or(1))
            .map(move |index| object("v1", "Pod", &format!("{name}-on-{node}-{index}"), pod.clone()))
    }
}

impl Node {
    fn manifests(&self, name: &str) -> Vec<Value> {
        let owned = self.pool.as_ref().map(|pool| {
            json!({keys::NODE_POOL: pool, keys::CAPACITY_TYPE: "on-demand", keys::REGISTERED: "true", keys::INITIALIZED: "true"})
        });
        let labels = overlaid(json!({keys::HOSTNAME: name, keys::ZONE: self.zone}), &json!(owned));
        let node = json!({
            "metadata": {"labels": overlaid(labels, &json!(self.labels))},
            "spec": {"providerID": format!("case://{name}"), "taints": taints(&self.taints)},
            "status": {
                "capacity": room(self.cpu),
                "allocatable": room(self.cpu),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        let storage = self.attaches.map(|count| {
            let driver = json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": count}});
            object("storage.k8s.io/v1", "CSINode", name, json!({"spec": {"drivers": [driver]}}))
        });
        let pods = self.runs.iter().flat_map(|(workload, pods)| pods.running_on(workload, name));
        let slices = devices::slices(name, &devices::of_groups(&self.devices).unwrap());
        pods.chain(storage)
            .chain(slices.iter().map(|slice| json!(slice)))
            .chain([object("v1", "Node", name, overlaid(node, &self.with))])
            .collect()
    }
}

fn bound_volume(name: &str, terms: &[Term]) -> [Value; 2] {
    let place = (!terms.is_empty()).then(|| json!({"required": node_selector(terms)}));
    let spec = overlaid(json!({"csi": {"driver": DRIVER, "volumeHandle": name}}), &json!({"nodeAffinity": place}));
    let claim = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": name},
        "status": {"phase": "Bound"},
    });
    [object("v1", "PersistentVolume", name, json!({"spec": spec})), object("v1", "PersistentVolumeClaim", name, claim)]
}

impl Claim {
    fn manifests(&self, name: &str) -> Vec<Value> {
        let modes = json!({"spec": {"accessModes": [self.mode.as_deref().unwrap_or("ReadWriteOnce")]}});
        let [volume, bound] = bound_volume(name, &[]).map(|object| overlaid(object, &modes));
        let Some(class) = &self.class else { return vec![volume, overlaid(bound, &self.with)] };
        let size = json!({"requests": {"storage": self.size.as_deref().unwrap_or("1Gi")}});
        let spec = json!({"spec": {"storageClassName": class, "resources": size}});
        vec![overlaid(object("v1", "PersistentVolumeClaim", name, overlaid(spec, &modes)), &self.with)]
    }
}

fn free_volume(name: &str, size: &str, term: &Term) -> Value {
    let place = json!({"required": node_selector(std::slice::from_ref(term))});
    let modes = ["ReadWriteOnce", "ReadWriteMany"];
    let spec = json!({"storageClassName": "static", "accessModes": modes, "capacity": {"storage": size}, "nodeAffinity": place});
    object("v1", "PersistentVolume", name, json!({"spec": spec}))
}

fn storage_class(name: &str, terms: &[Vec<String>]) -> Value {
    let term = |zones| json!({"matchLabelExpressions": [{"key": keys::ZONE, "values": zones}]});
    let terms: Vec<_> = terms.iter().map(term).collect();
    let rest = json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": terms});
    object("storage.k8s.io/v1", "StorageClass", name, rest)
}

fn device_class(name: &str) -> Value {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{name}.example.com'")}}]);
    object("resource.k8s.io/v1", "DeviceClass", name, json!({"spec": {"selectors": selectors}}))
}

fn claim_template(name: &str, devices: &Value) -> Value {
    object("resource.k8s.io/v1", "ResourceClaimTemplate", name, json!({"spec": {"spec": {"devices": devices}}}))
}
