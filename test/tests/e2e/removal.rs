//! Nodes that are deleted are drained, and nothing is left over on either side.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, FakeInstance, daemon_set, deployment, names, pool};
use tenon_model::keys::DISRUPTED_TAINT;

fn bring_up(cluster: &Cluster, nodes: usize) -> Vec<FakeInstance> {
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", nodes).one_per_node());
    cluster.wait_for_running("web", nodes);
    cluster.wait_for_ready_claims();
    cluster.instances()
}

#[track_caller]
fn wait_until_gone(cluster: &Cluster, instance: &FakeInstance) {
    cluster.wait_until(&format!("{instance:?} is gone with its Node and claim"), || {
        cluster.get::<NodeClaim>(&instance.claim).is_none()
            && cluster.get::<Node>(&instance.name).is_none()
            && !cluster.instances().contains(instance)
    });
}

fn evicted(cluster: &Cluster) -> BTreeSet<String> {
    let writes = cluster.controller_writes().into_iter();
    writes.filter(|write| write.resource == "pods/eviction" && write.code == 201).map(|write| write.name).collect()
}

#[test]
fn deleting_a_claim_a_node_or_their_pool_drains_the_node_and_ends_its_instance() {
    let cluster = Cluster::start();
    cluster.set_faults("failed-terminations=1");
    let _tenon = cluster.tenon().start();
    cluster.apply(daemon_set("agent").template("tolerations: [{operator: Exists}]"));
    let instances = bring_up(&cluster, 2);
    let first_pods = names(&cluster.pods("web"));

    cluster.delete(&format!("nodeclaim/{}", instances[0].claim));
    cluster.delete(&format!("node/{}", instances[1].name));
    instances.iter().for_each(|instance| wait_until_gone(&cluster, instance));
    assert_eq!(first_pods, evicted(&cluster));
    cluster.wait_for_running("web", 2);
    assert_eq!(cluster.wait_for_ready_claims().len(), 2);

    let replacements = cluster.instances();
    cluster.delete("nodepool/default");
    replacements.iter().for_each(|instance| wait_until_gone(&cluster, instance));
    assert_eq!(cluster.instances(), []);
}

#[test]
fn a_drain_waits_for_a_disruption_budget_and_goes_on_after_a_restart() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    let instance = bring_up(&cluster, 1).remove(0);
    let pods = names(&cluster.pods("web"));
    cluster.kubectl("create poddisruptionbudget web --selector app=web --min-available 1");

    cluster.delete(&format!("node/{}", instance.name));
    cluster.wait_until("the Node is tainted", || {
        let taints = cluster.get::<Node>(&instance.name).unwrap().spec.unwrap().taints;
        taints.iter().flatten().any(|taint| taint.key == DISRUPTED_TAINT)
    });
    cluster.holds_for(8, "the pod and its instance stay", || {
        names(&cluster.pods("web")) == pods && cluster.instances().contains(&instance)
    });

    tenon.kill();
    cluster.delete("poddisruptionbudget/web");
    let _tenon = cluster.tenon().start();
    wait_until_gone(&cluster, &instance);
    assert_eq!(pods, evicted(&cluster));
    cluster.wait_for_running("web", 1);
}

#[test]
fn orphans_on_either_side_are_collected_and_nothing_else_is() {
    let cluster = Cluster::start();
    let start = || cluster.tenon().flag("orphan-interval", "1s").flag("orphan-grace-period", "2s").start();
    let tenon = start();
    let instances = bring_up(&cluster, 4);
    let [died, unclaimed, healthy @ ..] = &instances[..] else { panic!("{instances:?}") };

    cluster.kill_instance(&died.name);
    wait_until_gone(&cluster, died);
    cluster.wait_for_running("web", 4);

    // With its owner reference gone too, only the cloud's listing can lead to this instance.
    tenon.kill();
    cluster.patch(&format!("node/{}", unclaimed.name), "metadata: {ownerReferences: null, finalizers: null}");
    cluster.patch(&format!("nodeclaim/{}", unclaimed.claim), "metadata: {finalizers: null}");
    cluster.delete(&format!("nodeclaim/{}", unclaimed.claim));
    cluster.set_faults("failed-listings=all");
    let tenon = start();
    let kept = cluster.instances();
    cluster.holds_for(5, "a failed listing ends nothing", || cluster.instances() == kept);

    cluster.change_faults(&tenon, "");
    wait_until_gone(&cluster, unclaimed);
    assert!(healthy.iter().all(|instance| cluster.instances().contains(instance)));
}
