//! What the drain of a deleted node waits for.

use kube::ResourceExt;
use tenon_e2e::{Cluster, condition, daemon_set, deployment, node_name};

use super::*;

#[track_caller]
fn wait_for_blocker(cluster: &Cluster, kind: &str, words: &str) {
    cluster.wait_until(&format!("{kind} names {words}"), || {
        cluster.claims().iter().any(|claim| condition(claim, kind).is_some_and(|found| found.message.contains(words)))
    });
}

#[test]
fn a_drain_waits_out_a_timed_protection_then_evicts_daemons_then_waits_for_volumes() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-2"));
    cluster.apply(daemon_set("agent"));
    cluster.apply(deployment("web", 1).template_metadata("annotations: {karpenter.sh/do-not-disrupt: 20s}"));
    let (web, agent) = (cluster.wait_for_running("web", 1).remove(0), cluster.wait_for_running("agent", 1).remove(0));
    let (node, old) = (node_name(&web).unwrap(), claim_names(&cluster));
    let spec = format!("{{attacher: disk.fake.tenon.sh, nodeName: {node}, source: {{persistentVolumeName: data}}}}");
    cluster.apply(format!("{{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {{name: data, finalizers: [test.tenon.sh/attached]}}, spec: {spec}}}"));

    cluster.delete(&format!("node/{node}"));
    wait_for_blocker(&cluster, "Drained", "do-not-disrupt until");
    wait_for_blocker(&cluster, "VolumesDetached", "VolumeAttachment data");
    assert_eq!(evicted(&cluster), [web.name_any(), agent.name_any()]);
    assert!(cluster.instances().iter().any(|instance| instance.name == node));

    cluster.delete("volumeattachment/data");
    cluster.patch("volumeattachment/data", "metadata: {finalizers: null}");
    wait_for_others(&cluster, &old, 1);
}
