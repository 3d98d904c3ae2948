//! Pods that claim devices get nodes on which kube-scheduler allocates them.

use k8s_openapi::api::resource::v1::ResourceClaim;
use serde_json::Value;
use tenon_e2e::{Cluster, Manifest, deployment, label, pool, tenon_binary};
use tenon_model::keys::INSTANCE_TYPE;

const CLASS: &str = r#"
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}
"#;

/// Creates the template too. Its parameters must not reach a snapshot.
fn claiming(cluster: &Cluster, name: &str, replicas: usize, request: &str) -> Manifest {
    cluster.apply(format!(
        "apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {{name: {name}}}
spec:
  spec:
    devices:
      requests: [{{name: gpu, exactly: {{deviceClassName: gpu, {request}}}}}]
      config: [{{opaque: {{driver: gpu.nvidia.com, parameters: {{token: hunter2}}}}}}]"
    ));
    deployment(name, replicas).template(&format!("resourceClaims: [{{name: gpu, resourceClaimTemplateName: {name}}}]"))
}

fn tenon(cluster: &Cluster, arguments: &str) -> String {
    let output = cluster.command(tenon_binary()).args(arguments.split_whitespace()).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn devices_are_allocated_on_the_nodes_that_were_made_for_them() {
    let cluster = Cluster::start();
    let controller = cluster.tenon().env("IGNORE_DRA_REQUESTS", "false").flag("hold", "auto").start();
    cluster.apply(CLASS);
    let failing = r#"selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].nothing == 1"}}]"#;
    cluster.apply(claiming(&cluster, "failing", 1, failing));
    cluster.apply(claiming(&cluster, "small", 2, "count: 1"));
    cluster.apply(claiming(&cluster, "large", 2, "count: 3"));
    cluster.wait_for_unschedulable("small", 2);
    cluster.wait_for_unschedulable("large", 2);
    cluster.apply(
        pool("default")
            .template(&format!("requirements: [{{key: {INSTANCE_TYPE}, operator: In, values: [general-4, gpu-32]}}]")),
    );

    cluster.wait_for_running("small", 2);
    cluster.wait_for_running("large", 2);
    let claims = cluster.wait_for_ready_claims();
    assert_eq!(claims.iter().map(|claim| label(claim, INSTANCE_TYPE)).collect::<Vec<_>>(), ["gpu-32"; 2]);
    let allocations =
        cluster.list::<ResourceClaim>().into_iter().filter_map(|claim| claim.status?.allocation?.devices?.results);
    assert_eq!(allocations.flatten().count(), 8);
    let taken = r#"tenon_devices{nodepool="default",driver="gpu.nvidia.com",state="taken"}"#;
    cluster.wait_until("the devices are counted", || controller.metric(taken) == Some(8.0));
    let is_told = |message: &str| message.contains("ResourceClaimTemplate failing") && message.contains("nothing");
    cluster.wait_until("the pod is told", || {
        cluster.events("FailedScheduling").iter().flat_map(|it| &it.message).any(|it| is_told(it))
    });
    drop(controller);

    // A snapshot knows that every device is taken.
    cluster.kubectl("scale deployment small --replicas 3");
    cluster.wait_until("the pod is refused", || {
        cluster
            .pods("small")
            .iter()
            .filter_map(|it| tenon_e2e::condition(it, "PodScheduled"))
            .any(|it| it.reason == "Unschedulable")
    });
    let catalog = serde_json::json!(tenon_manifests::catalog_file(&tenon_provider_fake::built_in_catalog()));
    let snapshot = tenon(&cluster, &format!("snapshot --catalog {}", cluster.file("catalog.json", catalog).display()));
    assert!(!snapshot.contains("hunter2"));
    let file = cluster.file("snapshot.json", snapshot);
    let plan = tenon(&cluster, &format!("plan --ignore-dra-requests=false -o json -f {}", file.display()));
    let plan: Value = serde_json::from_str(&plan).unwrap();
    assert_eq!(
        (plan["nodeClaims"].as_array().unwrap().len(), &plan["nodeClaims"][0]["instanceType"]),
        (1, &"gpu-32".into())
    );
}
