//! The fake provider and its kubelets on a real API server, with no controller.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::CSINode;
use serde_json::json;
use tenon_api::NodeClaim;
use tenon_api::aws_labels::RESERVATION_ID;
use tenon_cloudprovider::{CloudError, CloudProvider, Instance, LaunchError, LaunchToken, Termination};
use tenon_e2e::{Cluster, Crds, deployment, is_true, label};
use tenon_model::{CapacityType, Catalog, Offering, Price, Reservation, keys};
use tenon_provider_fake::{FakeProvider, FakeSettings, built_in_catalog};
use tokio::task::JoinHandle;

/// A fake cloud that sells `general-2` in one zone, on demand and from a reservation of two.
struct Cloud<'a> {
    cluster: &'a Cluster,
    provider: Arc<FakeProvider>,
    running: JoinHandle<String>,
}

impl<'a> Cloud<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        let mut only_type = (**built_in_catalog().get("general-2").unwrap()).clone();
        let on_demand = only_type.offerings[0].clone();
        let reservation =
            Some(Reservation { id: "cr-1".into(), label_key: RESERVATION_ID.into(), free: 2, is_usable: true });
        let reserved =
            Offering { capacity_type: CapacityType::Reserved, price: Price::ZERO, reservation, ..on_demand.clone() };
        only_type.offerings = vec![on_demand, reserved];
        let settings = FakeSettings { catalog: Catalog::new([only_type]), boot_time: Duration::from_secs(1) };
        let provider = Arc::new(cluster.runtime().block_on(FakeProvider::start(cluster.config(), settings)).unwrap());
        let shared = provider.clone();
        Self { cluster, provider, running: cluster.runtime().spawn(async move { shared.run().await.to_string() }) }
    }

    fn launch(&self, token: &str, names: &[&str]) -> Vec<Result<Instance, LaunchError>> {
        let claim = |name: &&str| {
            let class = json!({"group": "fake.tenon.sh", "kind": "FakeNodeClass", "name": "default"});
            let metadata = json!({"name": name, "labels": {"team": "blue"}});
            let claim = json!({"metadata": metadata, "spec": {"nodeClassRef": class, "requirements": []}});
            Arc::new(serde_json::from_value::<NodeClaim>(claim).unwrap())
        };
        let token = LaunchToken { id: token.into(), size: names.len(), places: (0..names.len()).collect() };
        let claims: Vec<_> = names.iter().map(claim).collect();
        self.cluster.runtime().block_on(self.provider.launch(&token, &claims, &Default::default()))
    }

    fn launched(&self, token: &str, names: &[&str]) -> Vec<Instance> {
        self.launch(token, names).into_iter().map(Result::unwrap).collect()
    }

    fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        self.cluster.runtime().block_on(self.provider.terminate(provider_id))
    }
}

impl Drop for Cloud<'_> {
    fn drop(&mut self) {
        self.running.abort();
    }
}

fn is_reserved(instance: &Instance) -> bool {
    instance.labels.get(RESERVATION_ID).is_some()
}

#[test]
fn instances_and_reservation_slots_outlive_the_provider_and_a_repeated_launch_adds_none() {
    let cluster = Cluster::start_with(Crds::None);
    cluster.set_faults("lost-replies=1");
    let cloud = Cloud::start(&cluster);
    assert_eq!(cloud.launch("one", &["a", "b", "c"]).iter().filter(|answer| answer.is_err()).count(), 1);
    let first = cloud.launched("one", &["a", "b", "c"]);
    assert_eq!(first.iter().filter(|instance| is_reserved(instance)).count(), 2);

    drop(cloud);
    cluster.set_faults("");
    let cloud = Cloud::start(&cluster);
    assert_eq!(cloud.launched("one", &["a", "b", "c"]), first);
    assert_eq!(cluster.runtime().block_on(cloud.provider.instances()).unwrap().len(), 3);
    assert!(!is_reserved(&cloud.launched("two", &["d"])[0]));

    cluster.wait_until("every instance has a Node", || cluster.nodes().len() == 4);
    let ended = &first.iter().find(|instance| is_reserved(instance)).unwrap().provider_id;
    assert_eq!(cloud.terminate(ended), Ok(Termination::Gone));
    assert_eq!(cluster.runtime().block_on(cloud.provider.instance(ended)), Ok(None));
    cluster.wait_until("its Node is gone", || cluster.nodes().len() == 3);
    assert!(is_reserved(&cloud.launched("three", &["e"])[0]));

    let foreign = "aws:///us-east-1a/i-1";
    assert_eq!(cloud.terminate(foreign), Err(CloudError::ForeignProviderId(foreign.into())));
}

#[test]
fn kubelets_register_nodes_and_start_and_finish_pods_across_a_restart_of_the_api_server() {
    let cluster = Cluster::start_with(Crds::None);
    let cloud = Cloud::start(&cluster);
    cloud.launched("one", &["a"]);
    let node = cluster.wait_for("a Node is Ready", || cluster.nodes().pop().filter(|node| is_true(node, "Ready")));
    let labels = ["team", keys::INSTANCE_TYPE, "failure-domain.beta.kubernetes.io/zone", keys::HOSTNAME];
    let name = node.metadata.name.as_deref().unwrap();
    assert_eq!(labels.map(|key| label(&node, key)), ["blue", "general-2", "fake-1a", name]);
    assert!(node.spec.as_ref().unwrap().taints.iter().flatten().any(|taint| taint.key == keys::UNREGISTERED_TAINT));
    assert!(cluster.get::<CSINode>(name).is_some());

    cluster.apply(deployment("web", 2).template("tolerations: [{key: karpenter.sh/unregistered, operator: Exists}]"));
    cluster.wait_for_running("web", 2);
    cluster.restart_api_server();
    cluster.delete("deployment/web");
    cluster.kubectl("delete pods --all --wait=false");
    cluster.wait_until("the pods are gone", || cluster.list::<Pod>().is_empty());

    cluster.patch(&format!("node/{name}"), "metadata: {finalizers: [example.com/hold]}");
    cluster.kill_instance(name);
    cluster.wait_until("the Node is not Ready", || !is_true(&cluster.get::<Node>(name).unwrap(), "Ready"));
    assert_eq!(cluster.controller_writes(), []);
    assert!(cluster.requests().iter().any(|request| request.agent == "tenon-fake" && request.resource == "leases"));
}
