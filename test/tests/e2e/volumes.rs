//! Pods get nodes on which their volumes can be made and attached.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use tenon_e2e::{Cluster, Manifest, deployment, label, pool, stateful_set};
use tenon_model::keys::ZONE;

const STORAGE_CLASS: &str = "
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: disk.fake.tenon.sh
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [fake-1c]}]}]
";
const CLAIM_SPEC: &str =
    "{storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn volume_for(claim: &str, zone: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: PersistentVolume
metadata: {{name: {claim}}}
spec:
  storageClassName: disk
  accessModes: [ReadWriteOnce]
  capacity: {{storage: 1Gi}}
  csi: {{driver: disk.fake.tenon.sh, volumeHandle: {claim}}}
  claimRef: {{namespace: default, name: {claim}}}
  nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {ZONE}, operator: In, values: [{zone}]}}]}}]}}}}
"
    )
}

fn mounting(workload: Manifest, claim: &str) -> Manifest {
    workload.template(&format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]"))
}

/// Plays the CSI driver, which makes a volume once kube-scheduler has chosen a node, until so many claims are bound.
fn provision(cluster: &Cluster, count: usize) {
    cluster.wait_until("every volume is made", || {
        let claims = cluster.list::<PersistentVolumeClaim>().into_iter();
        let (bound, unbound): (Vec<_>, Vec<_>) =
            claims.partition(|claim| claim.spec.as_ref().unwrap().volume_name.is_some());
        let placed =
            unbound.iter().filter(|claim| claim.annotations().contains_key("volume.kubernetes.io/selected-node"));
        let volumes: String = placed.map(|claim| volume_for(&claim.name_any(), "fake-1c")).collect();
        if !volumes.is_empty() {
            cluster.apply(volumes);
        }
        bound.len() == count
    });
}

#[test]
fn nodes_follow_volume_topology_and_attach_limits_and_a_missing_claim_holds_nobody_up() {
    let cluster = Cluster::start();
    cluster.apply(STORAGE_CLASS);
    cluster.apply(volume_for("old", "fake-1b"));
    cluster.apply(format!("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: old}}\nspec: {CLAIM_SPEC}"));
    provision(&cluster, 1);

    // One node of this type has room for all ten pods, but attaches only eight volumes.
    let small = "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [general-2]}]";
    let templates = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {CLAIM_SPEC}}}]");
    let ephemeral = format!("volumes: [{{name: data, ephemeral: {{volumeClaimTemplate: {{spec: {CLAIM_SPEC}}}}}}}]");
    cluster.apply(pool("default").template(small));
    cluster.apply(mounting(deployment("bound", 1), "old"));
    cluster.apply(mounting(deployment("broken", 1), "missing"));
    cluster.apply(stateful_set("db", 9).requests("cpu: 100m").spec(&templates));
    cluster.apply(deployment("scratch", 1).requests("cpu: 100m").template(&ephemeral));
    for (app, count) in [("bound", 1), ("broken", 1), ("db", 9), ("scratch", 1)] {
        cluster.wait_for_unschedulable(app, count);
    }

    let tenon = cluster.tenon().start();
    provision(&cluster, 11);
    for (app, count, zone) in [("bound", 1, "fake-1b"), ("db", 9, "fake-1c"), ("scratch", 1, "fake-1c")] {
        for pod in cluster.wait_for_running(app, count) {
            assert_eq!(label(&cluster.node_of(&pod), ZONE), zone, "{app}");
        }
    }
    assert_eq!(cluster.claims().len(), 3);
    let ignored = || tenon.metric("karpenter_scheduler_ignored_pods_count");
    cluster.wait_until("the broken pod counts as ignored", || ignored() == Some(1.0));
}
