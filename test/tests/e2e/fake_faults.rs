//! The faults with which the fake provider lets a team rehearse: slow and broken pods, and interruptions.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, Tenon, condition, deployment, is_true, label, pool};
use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};

const GATE: &str = "example.com/registered";

/// Waits until the kubelet has started the app's only pod.
#[track_caller]
fn started(cluster: &Cluster, app: &str) -> Pod {
    cluster
        .wait_for(&format!("{app} has started"), || cluster.pods(app).pop().filter(|pod| is_true(pod, "Initialized")))
}

fn set_condition(cluster: &Cluster, pod: &Pod, name: &str, status: &str) {
    let patch = json!({"status": {"conditions": [{"type": name, "status": status}]}});
    cluster.kubectl(&format!("patch pod {} --subresource status --patch {patch}", pod.name_any()));
}

#[test]
fn pods_start_slowly_or_never_and_an_interrupted_instance_is_drained_and_ends() {
    let cluster = Cluster::start();
    cluster.set_faults("pod-start-time=3s unready-pods=app=broken");
    let tenon = cluster.tenon().start();
    let gated = deployment("gated", 1).template(&format!("readinessGates: [{{conditionType: {GATE}}}]"));
    cluster.apply(format!("{}{}{}{gated}", pool("default"), deployment("web", 1), deployment("broken", 1)));

    let web = cluster.wait_for_running("web", 1).remove(0);
    let [start, ready] = ["Initialized", "Ready"].map(|name| condition(&web, name).unwrap().last_transition_time.0);
    assert!(ready.duration_since(start).as_secs() >= 3, "started at {start}, Ready at {ready}");

    cluster.wait_until("only its gate is missing", || is_true(&started(&cluster, "gated"), "ContainersReady"));
    set_condition(&cluster, &web, "Ready", "False");
    let is_ready = |app: &&str| is_true(&started(&cluster, app), "Ready");
    cluster.holds_for(2, "no pod is Ready", || !["web", "broken", "gated"].iter().any(is_ready));

    set_condition(&cluster, &started(&cluster, "gated"), GATE, "True");
    cluster.change_faults(&tenon, "unready-pods-on-new-nodes=all");
    cluster.wait_until("the pods are Ready", || ["broken", "gated"].iter().all(is_ready));
    interrupt_the_node(&cluster, &tenon);
}

fn interrupt_the_node(cluster: &Cluster, tenon: &Tenon) {
    // This pod blocks the drain, so only the cloud can end the instance.
    let kept = started(cluster, "gated");
    cluster.kubectl(&format!("annotate pod {} karpenter.sh/do-not-disrupt=true", kept.name_any()));
    let node = cluster.node_of(&kept);
    let claim = node.owner_references()[0].name.clone();
    let is_running = || cluster.instances().iter().any(|instance| instance.claim == claim);
    cluster.change_faults(tenon, &format!("unready-pods-on-new-nodes=all interrupt={claim}/10s"));

    cluster.wait_until("the claim is deleted and in a hurry", || {
        let found = cluster.get::<NodeClaim>(&claim).unwrap();
        found.metadata.deletion_timestamp.is_some() && found.annotations().contains_key("tenon.sh/drain-now")
    });
    cluster.holds_for(2, "the instance is running", is_running);
    cluster.wait_until("the instance has ended", || !is_running());
    assert_eq!(cluster.events("SpotInterrupted").len(), 1);
    assert!(tenon.metrics().lines().any(|line| {
        line.starts_with("karpenter_nodeclaims_disrupted_total")
            && line.contains("spot_interrupted")
            && line.ends_with(" 1")
    }));

    // The successor's node is of other capacity, and has the fault of new nodes.
    let is_moved =
        |pod: &Pod| is_true(pod, "Initialized") && pod.spec.as_ref().unwrap().node_name != node.metadata.name;
    let successor = cluster.wait_for("web has moved", || cluster.pods("web").into_iter().find(is_moved));
    let offering = |node| [INSTANCE_TYPE, ZONE, CAPACITY_TYPE].map(|key| label(node, key));
    let new_node = cluster.node_of(&successor);
    assert_eq!(label(&node, CAPACITY_TYPE), "spot");
    assert_ne!(offering(&new_node), offering(&node));
    assert!(!is_true(&successor, "ContainersReady"));
}
