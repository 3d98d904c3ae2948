//! The AWS provider, through the real SDK, against the stand-in and against moto.

mod account;
mod after_launch;
mod cases;
mod chart;
mod class_checks;
mod classes;
mod commitments;
mod conformance;
mod fleets;
mod good_images;
mod hold;
mod launching;
mod moto;
mod overlays;
mod switching;

use std::sync::{Arc, MutexGuard};

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, Manifest, TenonCommand, condition, is_true, pool};
use tenon_ec2::EC2NodeClass;
use tenon_ec2_standin::{CLUSTER, Instance, NODE_ROLE, QUEUE, StandIn, World};
use tenon_model::keys;
use tenon_provider_fake::{Kubelets, Machine};

/// A control plane, and the stand-in as its account.
struct Aws {
    stand_in: StandIn,
    cluster: Cluster,
}

impl Aws {
    fn start() -> Self {
        let cluster = Cluster::start();
        Self { stand_in: cluster.runtime().block_on(StandIn::start()).unwrap(), cluster }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.stand_in.world()
    }

    fn tenon(&self) -> TenonCommand<'_> {
        tenon_on(&self.cluster, self.stand_in.environment())
    }

    /// The instance of a claim, once it has one.
    #[track_caller]
    fn instance_of(&self, claim: &str) -> (NodeClaim, Instance) {
        let launched = || self.cluster.get::<NodeClaim>(claim).filter(|claim| is_true(claim, "Launched"));
        let claim = self.cluster.wait_for(&format!("{claim} is launched"), launched);
        let instance = self.world().instances[instance_id(&claim)].clone();
        (claim, instance)
    }

    /// Whatever else happened, nothing was asked that the stock IAM policy forbids.
    #[track_caller]
    fn assert_within_policy(&self) {
        let is_denial = |code: &str| code == "UnauthorizedOperation" || code.starts_with("AccessDenied");
        let denied = self.world().calls.iter().find(|call| call.refused.as_deref().is_some_and(is_denial)).cloned();
        assert!(denied.is_none(), "{denied:?}");
    }
}

fn tenon_on<'a>(cluster: &'a Cluster, environment: Vec<(&'static str, String)>) -> TenonCommand<'a> {
    let tenon = cluster.tenon().without("fake-boot-time").flag("cloud-provider", "aws");
    let tenon = tenon.flag("cluster-name", CLUSTER).flag("interruption-queue", QUEUE);
    environment.into_iter().fold(tenon, |tenon, (name, value)| tenon.env(name, value))
}

/// An AL2023 class for the cluster's subnets and security group.
fn class(name: &str) -> Manifest {
    let terms = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
    let spec = json!({
        "role": NODE_ROLE,
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms,
        "securityGroupSelectorTerms": terms,
    });
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": spec})
        .into()
}

/// A pool of the class with the same name. It replaces no node by choice: moto loses an instance's security groups,
/// which is drift.
fn ec2_pool(name: &str) -> Manifest {
    pool(name)
        .spec("disruption: {budgets: [{nodes: '0'}]}")
        .template(&format!("nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: {name}}}"))
}

/// A claim as the pool of `class` would make it, with one allowed value for each of some labels.
fn claim(name: &str, class: &str, required: &[(&str, &str)]) -> Manifest {
    let requirements: Vec<_> =
        required.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})).collect();
    let reference = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class});
    let metadata = json!({"name": name, "labels": {keys::NODE_POOL: class}});
    let spec = json!({"nodeClassRef": reference, "requirements": requirements});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}).into()
}

/// Waits until a condition of the class's present generation has a reason. That of a true one is its type.
#[track_caller]
fn wait_for_class(cluster: &Cluster, name: &str, kind: &str, reason: &str) -> EC2NodeClass {
    cluster.wait_for(&format!("{kind} of class {name} has the reason {reason}"), || {
        cluster.get::<EC2NodeClass>(name).filter(|class| {
            condition(class, kind)
                .is_some_and(|it| it.reason == reason && it.observed_generation == class.metadata.generation)
        })
    })
}

fn provider_id(claim: &NodeClaim) -> &str {
    claim.status.as_ref().and_then(|status| status.provider_id.as_deref()).unwrap_or_default()
}

fn instance_id(claim: &NodeClaim) -> &str {
    provider_id(claim).rsplit('/').next().unwrap_or_default()
}

fn kubelets(cluster: &Cluster) -> Arc<Kubelets> {
    let _inside = cluster.runtime().enter();
    let kubelets = Arc::new(Kubelets::new(cluster.config()).unwrap());
    let running = kubelets.clone();
    cluster.runtime().spawn(async move { running.run().await });
    kubelets
}

/// The machine that a launched claim expects, named after its instance, as its user data has it register.
fn machine(claim: &NodeClaim) -> Machine {
    let status = claim.status.clone().unwrap();
    let of_kubelet = claim.labels().iter().filter(|(key, _)| key.contains("kubernetes.io/"));
    Machine {
        name: instance_id(claim).into(),
        provider_id: provider_id(claim).into(),
        labels: of_kubelet.map(|(key, value)| (&**key, &**value)).collect(),
        taints: vec![Taint { key: keys::UNREGISTERED_TAINT.into(), effect: "NoExecute".into(), ..Taint::default() }],
        capacity: tenon_api::resources(&status.capacity).unwrap(),
        allocatable: tenon_api::resources(&status.allocatable).unwrap(),
        volume_limits: Default::default(),
        devices: Vec::new(),
        boots_at: Default::default(),
        becomes_ready: true,
        pods_become_ready: true,
    }
}

fn boot(cluster: &Cluster, kubelets: &Kubelets, machine: Machine) {
    let _inside = cluster.runtime().enter();
    kubelets.power_on(machine);
}
