//! Buffers and requests on a real control plane, with the chart's CRDs.

use std::time::Instant;

use serde_json::{Value, json};
use tenon_api::{CapacityBuffer, NodeClaim, ProvisioningRequest};
use tenon_e2e::{Cluster, condition, deployment, is_true, label, names, node_name, pool};

const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

/// For a pod that fills a node of this type, in the pool of this name.
fn template(name: &str, pool: &str, instance_type: &str) -> Value {
    let container = json!({"name": "main", "image": "example.invalid/app", "resources": {"requests": {"cpu": "3"}}});
    let selector = json!({"karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": instance_type});
    let spec = json!({"containers": [container], "nodeSelector": selector, "restartPolicy": "Never"});
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": {"spec": spec}})
}

fn buffer(spec: Value) -> Value {
    json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "spare"}, "spec": spec})
}

fn request(name: &str, sets: &[(&str, u32)]) -> Value {
    let sets = sets.iter().map(|(template, count)| json!({"podTemplateRef": {"name": template}, "count": count}));
    let spec = json!({"provisioningClassName": CLASS, "podSets": Vec::from_iter(sets)});
    json!({"apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequest", "metadata": {"name": name}, "spec": spec})
}

fn claims_of(cluster: &Cluster, pool: &str) -> Vec<NodeClaim> {
    cluster.select(&format!("karpenter.sh/nodepool={pool}"))
}

fn reason(cluster: &Cluster, request: &str, kind: &str) -> String {
    condition(&cluster.get::<ProvisioningRequest>(request), kind).map(|it| it.reason).unwrap_or_default()
}

/// The three cases have a pool each, and boot side by side.
#[test]
fn a_buffer_binds_a_burst_before_any_boot_and_a_request_gets_all_its_nodes_or_none() {
    let cluster = Cluster::start();
    for (bad, field) in
        [(buffer(json!({"podTemplateRef": {"name": "a"}})), "replicas or limits"), (request("a", &[("a", 0)]), "count")]
    {
        let refusal =
            cluster.try_kubectl(&format!("apply -f {}", cluster.file("bad.json", bad).display())).unwrap_err();
        assert!(refusal.contains(field), "{refusal}");
    }
    cluster.set_faults("sold-out=memory-4/*/*");
    let tenon = cluster.tenon().flag("fake-boot-time", "40s").flag("feature-gates", "CapacityBuffer=true").start();
    cluster.apply(
        ["web", "kueue", "short"]
            .map(|name| pool(name).spec("disruption: {consolidateAfter: Never}").to_string())
            .concat(),
    );
    let web = |replicas| {
        deployment("web", replicas).requests("cpu: 1").template("nodeSelector: {karpenter.sh/nodepool: web}")
    };
    cluster.apply(web(0));
    cluster.apply(buffer(json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": 6})));

    // Kueue makes the templates first, and names the request after its Workload, its check and the attempt.
    cluster.apply(template("ppt-job-train-1-main", "kueue", "general-4"));
    cluster.apply(request("job-train-capacity-1", &[("ppt-job-train-1-main", 2)]));

    cluster.apply(template("worker", "short", "general-4"));
    cluster.apply(template("head", "short", "memory-4"));
    cluster.apply(request("short", &[("worker", 2), ("head", 1)]));
    cluster.wait_until("the partial launch is given back", || {
        reason(&cluster, "short", "Provisioned") == "CapacityIsNotFound" && claims_of(&cluster, "short").is_empty()
    });
    cluster.wait_until("both claims that were launched say so", || cluster.events("GivenBack").len() == 2);
    cluster.delete("provisioningrequest/short");

    a_request_admits_its_pods(&cluster);

    let ready = r#"tenon_capacity_buffer_pods{namespace="default",name="spare",state="ready"}"#;
    cluster.wait_until("the buffer is ready", || tenon.metric(ready) == Some(6.0));
    assert!(is_true(&cluster.get::<CapacityBuffer>("spare"), "Provisioning"));
    let (nodes, claims) = (names(&cluster.nodes()), claims_of(&cluster, "web").len());
    assert_eq!(cluster.instances().len(), nodes.len(), "an instance of the refused request is left");
    let began = Instant::now();
    cluster.apply(web(6));
    cluster.wait_until("the burst is bound", || cluster.pods("web").iter().filter_map(node_name).count() == 6);
    println!("the burst was bound after {:?}", began.elapsed());
    assert_eq!(names(&cluster.nodes()), nodes);
    cluster.wait_until("the buffer has refilled", || {
        claims_of(&cluster, "web").len() > claims && is_true(&cluster.get::<CapacityBuffer>("spare"), "Provisioning")
    });
}

/// Kueue lets the Job's pods be created, with these annotations, once the request is provisioned.
fn a_request_admits_its_pods(cluster: &Cluster) {
    let name = "job-train-capacity-1";
    cluster
        .wait_until("the request is provisioned", || is_true(&cluster.get::<ProvisioningRequest>(name), "Provisioned"));
    let claims = claims_of(cluster, "kueue");
    assert!(claims.len() == 2 && claims.iter().all(|claim| is_true(claim, "Initialized")));
    assert!(is_true(&cluster.get::<ProvisioningRequest>(name), "Accepted"));

    let mut pod = template("", "kueue", "general-4")["template"].take();
    let annotations = json!({
        "autoscaling.x-k8s.io/consume-provisioning-request": name,
        "autoscaling.x-k8s.io/provisioning-class-name": CLASS,
    });
    pod["metadata"] = json!({"labels": {"app": "train"}, "annotations": annotations});
    let spec = json!({"parallelism": 2, "completions": 2, "template": pod});
    cluster.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}));
    let pods = cluster.wait_for_running("train", 2);
    assert!(pods.iter().all(|pod| label(&cluster.node_of(pod), "karpenter.sh/nodepool") == "kueue"));
    cluster.wait_until("the booking is used", || reason(cluster, name, "BookingExpired") == "CapacityBookingConsumed");
    assert_eq!(names(&claims_of(cluster, "kueue")), names(&claims));
}

/// Has the controller read every kind that buffers and requests need, and write both statuses, for no node.
pub(crate) fn use_every_right(cluster: &Cluster) {
    cluster.apply(buffer(json!({"scalableRef": {"kind": "Deployment", "name": "missing"}, "replicas": 1})));
    cluster.apply(request("lost", &[("missing", 1)]));
    cluster.wait_until("both have a status", || {
        condition(&cluster.get::<CapacityBuffer>("spare"), "Provisioning").is_some()
            && reason(cluster, "lost", "Provisioned") == "FailedToCheckCapacity"
    });
    ["capacitybuffer/spare", "provisioningrequest/lost"].into_iter().for_each(|object| cluster.delete(object));
}
