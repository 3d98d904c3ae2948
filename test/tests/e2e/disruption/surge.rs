//! The surge of a sole replica, against the real controllers of Deployments and budgets, with the chart's rights.

use k8s_openapi::api::apps::v1::Deployment;
use tenon_e2e::{Cluster, Tenon, deployment, is_true, node_name, tenon_binary};

use super::*;

const VALUES: &str = "settings: {surge: true, consolidationPatience: 0s, clusterName: test}";
const AS_TENON: &str = "--as system:serviceaccount:tenon:tenon";

fn replicas(cluster: &Cluster) -> i32 {
    cluster.get::<Deployment>("web").unwrap().spec.unwrap().replicas.unwrap()
}

fn start(cluster: &Cluster) -> Tenon {
    let tenon = cluster.tenon_as_deployed().flag("cloud-provider", "fake").flag("fake-boot-time", "1s");
    // Nodes count as another controller's after a handback.
    tenon.flag("disable-leader-election", true).flag("replace-inherited-nodes", true).start()
}

/// Waits, and fails if `web` has no Ready pod at any look.
#[track_caller]
fn stays_up_until(cluster: &Cluster, what: &str, mut has_happened: impl FnMut() -> bool) {
    cluster.wait_until(what, || {
        let pods = cluster.pods("web");
        assert!(pods.iter().any(|pod| is_true(pod, "Ready")), "{pods:?}");
        has_happened()
    });
}

#[test]
fn a_sole_replica_under_min_available_1_is_moved_with_no_downtime_across_kills_and_a_handback() {
    let cluster = Cluster::start();
    cluster.deploy(VALUES);
    for request in ["get deployments", "patch deployments --subresource scale", "list horizontalpodautoscalers"] {
        cluster.kubectl(&format!("auth can-i {request} {AS_TENON}"));
    }
    // The fake cloud needs more rights than the chart gives. The chart's policy holds all the same.
    cluster.kubectl("create clusterrolebinding lent --clusterrole cluster-admin --serviceaccount tenon:tenon");
    cluster.set_faults("pod-start-time=8s");
    let mut tenon = start(&cluster);
    cluster.apply(pool_of("compute-2, compute-16"));
    cluster.apply(deployment("filler", 1).requests("cpu: 12"));
    let source = node_name(&cluster.wait_for_running("filler", 1)[0]).unwrap().to_owned();
    cluster.apply(deployment("web", 1).template_metadata("annotations: {tenon.sh/surge: 'true'}"));
    cluster.kubectl("create poddisruptionbudget web --selector app=web --min-available 1");
    cluster.wait_until("web is Ready", || cluster.pods("web").iter().any(|pod| is_true(pod, "Ready")));
    cluster.delete("deployment/filler");
    consolidate(&cluster, "");

    // A controller that is gone for good leaves the count to `handback`.
    stays_up_until(&cluster, "it is scaled up", || replicas(&cluster) == 2);
    drop(tenon);
    let handback = cluster.command(tenon_binary()).arg("handback").output().unwrap();
    assert!(String::from_utf8_lossy(&handback.stdout).contains("Deployment default/web: scaled back"), "{handback:?}");
    stays_up_until(&cluster, "the second pod has gone", || names(&cluster.pods("web")).len() == 1);

    tenon = start(&cluster);
    let steps: [(&str, &dyn Fn() -> bool); 3] = [
        ("it is scaled up", &|| replicas(&cluster) == 2),
        ("the old pod is evicted", &|| !evicted(&cluster).is_empty()),
        ("it is scaled back", &|| replicas(&cluster) == 1),
    ];
    for (what, has_happened) in steps {
        stays_up_until(&cluster, what, has_happened);
        drop(tenon);
        tenon = start(&cluster);
    }
    stays_up_until(&cluster, "the source has gone", || !names(&cluster.nodes()).contains(&source));
    assert_eq!((replicas(&cluster), cluster.pods("web").len(), evicted(&cluster).len()), (1, 1, 1));

    // The drain of a deleted node surges too.
    let second = node_name(&cluster.pods("web")[0]).unwrap().to_owned();
    cluster.kubectl(&format!("delete node {second} --wait=false"));
    stays_up_until(&cluster, "it is scaled up again", || replicas(&cluster) == 2);
    drop(tenon);
    let _tenon = start(&cluster);
    stays_up_until(&cluster, "that node has gone too", || !names(&cluster.nodes()).contains(&second));
    assert_eq!(replicas(&cluster), 1);
    stays_up_until(&cluster, "one pod is left", || cluster.pods("web").len() == 1);

    let scale = cluster.try_kubectl(&format!("scale deployment web --replicas 0 {AS_TENON}"));
    assert!(scale.unwrap_err().contains("only from 1 replica to 2"));
}
