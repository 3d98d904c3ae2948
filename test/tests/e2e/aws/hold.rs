//! The hold on nodes that register as their real user data tells them to.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::Value;
use tenon_api::NodeClaim;
use tenon_api::names::DO_NOT_SYNC_TAINTS_LABEL;
use tenon_e2e::{daemon_set, deployment, is_true, label};
use tenon_model::keys::INSTANCE_TYPE;
use tenon_provider_fake::Machine;

use super::{Aws, boot, class, ec2_pool, kubelets, machine};
use crate::hold::{STARTUP, assert_steered_home, finish_starting, wait_for_held, wait_for_no_hold};

/// The claim's machine, with the labels and the taints that the NodeConfig in its user data gives the kubelet.
fn as_its_user_data_says(aws: &Aws, claim: &NodeClaim) -> Machine {
    let user_data = aws.instance_of(&claim.name_any()).1.template.user_data.replace('\r', "");
    let (_, part) = user_data.rsplit_once("application/node.eks.aws").unwrap();
    let body = part.split_once("\n\n").unwrap().1.split("\n--").next().unwrap();
    let kubelet = serde_saphyr::from_str::<Value>(body).unwrap()["spec"]["kubelet"].take();
    let flag = kubelet["flags"][0].as_str().unwrap().strip_prefix("--node-labels=").unwrap();
    let labels = flag.trim_matches('"').split(',').map(|label| label.split_once('=').unwrap());
    let machine = machine(claim);
    let taints = serde_json::from_value(kubelet["config"]["registerWithTaints"].clone()).unwrap();
    Machine { labels: machine.labels.with(labels), taints, ..machine }
}

#[test]
fn nodes_that_were_launched_with_real_user_data_are_held_by_default() {
    let aws = Aws::start();
    let (cluster, kubelets) = (&aws.cluster, kubelets(&aws.cluster));
    // Each node fits the daemon, one large pod and three small ones.
    cluster.apply(daemon_set("logs").requests("cpu: 200m"));
    let apps = [("small", 6, "cpu: 400m"), ("large", 2, "cpu: 2400m")];
    for (app, count, requests) in apps {
        cluster.apply(deployment(app, count).requests(requests));
        cluster.wait_for_unschedulable(app, count);
    }
    let _tenon = aws.tenon().start();
    let pool = ec2_pool("default")
        .template(&format!("requirements: [{{key: {INSTANCE_TYPE}, operator: In, values: [m5.xlarge]}}]"))
        .template(&format!("startupTaints: [{{key: {STARTUP}, effect: NoSchedule}}]"));
    cluster.apply(format!("{}{pool}", class("default")));

    let claims = cluster.wait_for("two claims are launched", || {
        Some(cluster.claims()).filter(|claims| claims.iter().filter(|claim| is_true(claim, "Launched")).count() == 2)
    });
    claims.iter().for_each(|claim| boot(cluster, &kubelets, as_its_user_data_says(&aws, claim)));
    let is_registered = |node: &&Node| label(*node, "karpenter.sh/registered") == "true";
    cluster.wait_until("both Nodes are registered", || cluster.nodes().iter().filter(is_registered).count() == 2);
    for node in cluster.nodes() {
        assert_eq!(label(&node, DO_NOT_SYNC_TAINTS_LABEL), "true");
        assert!(crate::hold::hold_of(&node).is_some(), "{} is not held", node.name_any());
    }

    apps.iter().for_each(|(app, ..)| wait_for_held(cluster, 2, app));
    finish_starting(cluster);
    cluster.wait_for_running("logs", 2);
    cluster.wait_for_running("small", 6);
    assert_steered_home(cluster, "large", 2);
    wait_for_no_hold(cluster);
    assert_eq!(aws.world().instances.len(), 2);
}
