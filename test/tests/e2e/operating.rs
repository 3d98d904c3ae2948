//! The controller as a process: its probes, its log, its Lease, and the deadlines and brakes that need no pod.

use serde_json::Value;
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, Crds, Tenon, condition, is_true, repository};

fn claim(name: &str) -> String {
    let class = "{group: fake.tenon.sh, kind: FakeNodeClass, name: default}";
    let spec = format!("{{nodeClassRef: {class}, requirements: []}}");
    format!("---\n{{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {{name: {name}}}, spec: {spec}}}\n")
}

#[track_caller]
fn bring_up(cluster: &Cluster, name: &str) {
    cluster.apply(claim(name));
    cluster.wait_until("the claim is Ready", || is_true(&cluster.get::<NodeClaim>(name), "Ready"));
}

#[test]
fn the_controller_is_healthy_at_once_and_ready_when_it_has_its_crds_and_logs_only_json() {
    let cluster = Cluster::start_with(Crds::None);
    let tenon = cluster.tenon().spawn();
    cluster.wait_until("the controller is healthy", || tenon.probe("/healthz"));
    cluster.holds_for(2, "it is not ready", || !tenon.probe("/readyz"));

    for file in std::fs::read_dir(repository().join("charts/tenon/crds")).unwrap() {
        cluster.apply(std::fs::read_to_string(file.unwrap().path()).unwrap());
    }
    cluster.wait_until("it is ready", || tenon.probe("/readyz"));
    bring_up(&cluster, "first");
    cluster.restart_api_server();
    bring_up(&cluster, "second");

    tenon.signal("TERM");
    assert!(tenon.wait_for_exit().success());
    assert!(tenon.log().contains("launched an instance"));
    for line in tenon.log().lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert!(["level", "time", "logger", "message"].iter().all(|field| entry[field].is_string()), "{line}");
    }
}

#[test]
fn only_the_leader_launches_and_a_standby_takes_over_when_it_stops_or_dies() {
    let cluster = Cluster::start();
    let start = || cluster.tenon().without("disable-leader-election").start();
    let leads = |tenon: &Tenon| tenon.metric("tenon_leader") == Some(1.0);
    let mut leader = start();
    cluster.wait_until("the first replica leads", || leads(&leader));

    for (name, stop) in [("a", (|tenon| tenon.signal("TERM")) as fn(&Tenon)), ("b", |tenon| tenon.kill())] {
        let standby = start();
        bring_up(&cluster, name);
        assert!(!leads(&standby) && !standby.log().contains("launched an instance"));
        stop(&leader);
        leader.wait_for_exit();
        cluster.wait_until("the standby leads", || leads(&standby));
        leader = standby;
    }
    bring_up(&cluster, "c");
    assert_eq!((cluster.instances().len(), cluster.nodes().len()), (3, 3));
}

#[test]
fn a_claim_that_cannot_be_launched_says_why_and_is_deleted_at_its_deadline() {
    let cluster = Cluster::start();
    cluster.set_faults("failed-launches=all");
    let _tenon = cluster.tenon().flag("launch-timeout", "15s").start();
    cluster.apply(claim("stuck"));

    let launched = cluster.wait_for("the claim says why", || condition(&cluster.claims().pop(), "Launched"));
    assert_eq!(launched.status, "Unknown");
    let event = cluster.wait_for("the claim times out", || cluster.events("TimedOut").pop());
    assert!(event.message.as_ref().unwrap().contains(&launched.message), "{event:?}");
    cluster.wait_until("the claim is gone", || cluster.claims().is_empty());
    assert_eq!(cluster.instances(), []);
}

#[test]
fn deleting_a_crd_drains_and_ends_nothing() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    bring_up(&cluster, "kept");
    let fleet = || (cluster.instances(), cluster.nodes().pop().map(|node| node.spec));
    let before = fleet();

    cluster.delete("crd/nodeclaims.karpenter.sh");
    cluster.wait_until("the alarm is raised", || tenon.metric("tenon_termination_halted") == Some(1.0));
    cluster.holds_for(8, "the instance runs and its Node is untainted", || fleet() == before);
    assert!(!cluster.events("TerminationHalted").is_empty());
}
