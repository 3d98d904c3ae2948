//! Seeded devices, selectors and constraints. A pod must find a node in a plan and in the replay just if it is bound.

use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use k8s_openapi::jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tenon_cluster::{Indexed, Source};
use tenon_e2e::{Cluster, condition, node_name};
use tenon_model::{Settings, keys};
use tenon_replay::Replay;
use tenon_scheduler::{Progress, Scheduler};

use super::api::{ApiServer, Kind};

const NODES: usize = 6;
const PODS: usize = 36;
const DRIVERS: [&str; 2] = ["gpu", "nic"];
/// `@` stands for a device's own attributes, and `#` for its capacities.
const SELECTORS: [&str; 16] = [
    "@.model == 'small'",
    "@.model in ['large', 'huge']",
    "@.model.startsWith('s') || @.cores > 4",
    "@.model.matches('^(la|hu).*e$')",
    "@.model.upperAscii().contains('G')",
    "@.cores % 4 == 0",
    "[2, 8].exists(n, n == @.cores)",
    "has(@.fast) && @.fast",
    "!('fast' in @)",
    "@.?fast.orValue(true)",
    "@.firmware.isGreaterThan(semver('1.9.0'))",
    "@.firmware.compareTo(semver('2.0.0')) < 0 && @.firmware.major() >= 1",
    "#.memory.compareTo(quantity('16Gi')) >= 0",
    "#.memory.isLessThan(quantity('17G'))",
    "cel.bind(own, @, own.cores >= 4 ? own.model != 'small' : true)",
    "device.attributes['shared.example.com'].root != 'a' && !has(device.attributes['other.example.com'].root)",
];
/// Each fails for every device.
const FAILING: [&str; 2] = ["@.nothing == 1", "@.cores / 0 == 1"];

/// Whether each pod was bound.
pub(super) fn compare(cluster: &Cluster, server: &mut ApiServer, seed: u64) -> Vec<bool> {
    let mut run = Run { cluster, server, name: format!("devices-{seed}"), random: SmallRng::seed_from_u64(seed) };
    run.create_nodes();
    let compare_one = |index| {
        let devices = run.draw_requests();
        let node = run.random.random_bool(0.6).then(|| run.random.random_range(0..NODES));
        let pod = run.pod(&format!("pod-{index}"), &devices, node);
        let (expected, real) = (run.expected(&pod), run.schedule(&pod, false));
        assert_eq!(expected, [real.is_ok(); 2], "seed {seed}: kube-scheduler said {real:?} of {devices} on {node:?}");
        real.is_ok()
    };
    (0..PODS).map(compare_one).collect()
}

struct Run<'a, 'c> {
    cluster: &'a Cluster,
    server: &'a mut ApiServer<'c>,
    /// Of its namespace, and the start of every name outside that.
    name: String,
    random: SmallRng,
}

impl Run<'_, '_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn named(&self, part: impl std::fmt::Display) -> String {
        format!("{}-{part}", self.name)
    }

    fn create<K: Kind>(&self, name: &str, mut object: Value) {
        object["metadata"]["name"] = name.into();
        object["metadata"]["labels"]["run"] = self.name.as_str().into();
        self.server.create(self.server.all::<K>(), object);
    }

    fn create_nodes(&mut self) {
        self.create::<Namespace>(&self.name, json!({}));
        for index in 0..NODES {
            let (name, room) = (self.named(index), json!({"cpu": "64", "memory": "64Gi", "pods": "100"}));
            let status =
                json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
            self.create::<Node>(&name, json!({"metadata": {"labels": {keys::HOSTNAME: name}}, "status": status}));
            self.server.set_taints(&name, &[]);
            for driver in DRIVERS {
                let devices = (0..self.pick(&[0, 2, 4, 6, 8])).map(|number| self.draw_device(number)).collect();
                self.create_slice(&name, driver, devices);
            }
        }
        // kube-scheduler reads each kind in order, so it has seen them all once it has bound a pod by the last.
        self.create_slice(&self.named(0), "last", vec![json!({"name": "only"})]);
        for driver in DRIVERS.into_iter().chain(["last"]) {
            let selectors = json!([{"cel": {"expression": format!("device.driver == '{driver}.example.com'")}}]);
            self.create::<DeviceClass>(&self.named(driver), json!({"spec": {"selectors": selectors}}));
        }
        self.server.sync();
        let requests = json!({"requests": [{"name": "only", "exactly": {"deviceClassName": self.named("last")}}]});
        self.schedule(&self.pod("first", &requests, None), true).unwrap();
    }

    fn create_slice(&self, node: &str, driver: &str, devices: Vec<Value>) {
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec =
            json!({"driver": format!("{driver}.example.com"), "nodeName": node, "pool": pool, "devices": devices});
        self.create::<ResourceSlice>(&format!("{node}-{driver}"), json!({"spec": spec}));
    }

    fn draw_device(&mut self, number: usize) -> Value {
        let mut attributes = json!({
            "model": {"string": self.pick(&["small", "large", "huge"])},
            "cores": {"int": self.pick(&[2, 4, 8])},
            "firmware": {"version": self.pick(&["0.9.1", "1.10.0", "2.0.0-rc.1", "2.0.0"])},
            "shared.example.com/root": {"string": self.pick(&["a", "b", "c"])},
        });
        if let Some(is_fast) = self.pick(&[None, Some(false), Some(true)]) {
            attributes["fast"] = json!({"bool": is_fast});
        }
        let capacity = json!({"memory": {"value": self.pick(&["16G", "16Gi", "40960Mi"])}});
        json!({"name": format!("device-{number}"), "attributes": attributes, "capacity": capacity})
    }

    fn draw_request(&mut self, selectors: &[&str]) -> Value {
        let driver = self.pick(&["gpu", "gpu", "nic"]);
        let own = |field| format!("device.{field}['{driver}.example.com']");
        let expression = self.pick(selectors).replace('@', &own("attributes")).replace('#', &own("capacity"));
        let selectors = json!([{"cel": {"expression": expression}}]);
        json!({"deviceClassName": self.named(driver), "selectors": selectors, "count": self.pick(&[1, 1, 1, 2, 3])})
    }

    fn draw_requests(&mut self) -> Value {
        let form = self.pick(&["failing", "all", "one", "one", "one", "two", "first", "first", "matched", "matched"]);
        let mut request = self.draw_request(if form == "failing" { &FAILING } else { &SELECTORS });
        if form == "all" {
            (request["allocationMode"], request["count"]) = ("All".into(), Value::Null);
        }
        let (mut other, anything) = (self.draw_request(&SELECTORS), self.draw_request(&["true"]));
        let root = json!([{"matchAttribute": self.pick(&["shared.example.com/root", "shared.example.com/root", "gpu.example.com/cores"])}]);
        match form {
            "two" => json!({"requests": [{"name": "a", "exactly": anything}, {"name": "b", "exactly": request}]}),
            "matched" => {
                json!({"requests": [{"name": "a", "exactly": anything}, {"name": "b", "exactly": request}], "constraints": root})
            }
            "first" => {
                (request["name"], other["name"]) = ("best".into(), "next".into());
                json!({"requests": [{"name": "a", "firstAvailable": [request, other]}]})
            }
            _ => json!({"requests": [{"name": "a", "exactly": request}]}),
        }
    }

    /// Creates its claim.
    fn pod(&self, name: &str, devices: &Value, node: Option<usize>) -> Value {
        let metadata = json!({"name": name, "namespace": self.name, "labels": {"run": self.name}});
        let claim = json!({"metadata": metadata, "spec": {"devices": devices}});
        self.server.create(self.server.within::<ResourceClaim>(&self.name), claim);
        let spec = json!({
            "containers": [{"name": "main", "image": "example.invalid/app"}],
            "nodeSelector": node.map_or(json!({"run": self.name}), |node| json!({keys::HOSTNAME: self.named(node)})),
            "resourceClaims": [{"name": "devices", "resourceClaimName": name}],
        });
        json!({"metadata": metadata, "spec": spec})
    }

    fn read<K: Indexed + Kind>(&self, index: &mut tenon_cluster::Cluster) {
        self.cluster.select::<K>(&format!("run={}", self.name)).iter().for_each(|object| index.apply(object).unwrap());
    }

    /// Whether the planner finds it a node, and whether the replay does.
    fn expected(&self, pod: &Value) -> [bool; 2] {
        let mut index = tenon_cluster::Cluster::new(Source::Live);
        index.enable_devices();
        self.read::<Node>(&mut index);
        self.read::<Pod>(&mut index);
        self.read::<DeviceClass>(&mut index);
        self.read::<ResourceClaim>(&mut index);
        self.read::<ResourceSlice>(&mut index);
        index.set_source(Source::Files);
        index.apply(&serde_json::from_value::<Pod>(pod.clone()).unwrap()).unwrap();
        let snapshot = index.snapshot(Timestamp::now(), |_| None);
        let Some(pod) = snapshot.pending.first() else { return [false; 2] };
        let plan = Scheduler::new(Settings::default()).plan(&snapshot, &Progress::default());
        [plan.unplaced.is_empty(), !Replay::new(&snapshot).best_nodes(pod).is_empty()]
    }

    /// A pod that is refused is removed.
    fn schedule(&self, pod: &Value, must_be_bound: bool) -> Result<String, String> {
        let (name, pods) = (pod["metadata"]["name"].as_str().unwrap(), self.server.within::<Pod>(&self.name));
        self.server.create(pods.clone(), pod.clone());
        let outcome = self.cluster.wait_for("kube-scheduler decides", || {
            let seen = self.cluster.runtime().block_on(pods.get(name)).unwrap();
            let refusal = condition(&seen, "PodScheduled").filter(|it| it.status == "False" && !must_be_bound);
            node_name(&seen).map(|node| Ok(node.to_owned())).or(refusal.map(|it| Err(it.message)))
        });
        outcome.inspect_err(|_| self.server.delete(pods, name))
    }
}
