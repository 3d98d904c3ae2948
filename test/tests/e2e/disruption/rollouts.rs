//! A bad image and then a good one, over twenty nodes.

use std::process::Stdio;

use serde_json::Value;
use tenon_api::NodePool;
use tenon_api::rollout::{CONDITION, TAINT};
use tenon_e2e::{Cluster, condition, deployment, is_true, tenon_binary};

use super::*;

/// Each pod takes a node.
const APPS: [(&str, usize); 3] = [("web", 12), ("api", 6), ("pair", 2)];

/// The exit code and the output.
fn tenon(cluster: &Cluster, arguments: &str) -> (i32, String) {
    let mut command = cluster.command(tenon_binary());
    let output = command.args(arguments.split_whitespace()).stderr(Stdio::inherit()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn on_image(cluster: &Cluster, image: &str) -> usize {
    let has_it =
        |claim: &&tenon_api::NodeClaim| claim.status.as_ref().is_some_and(|it| it.image_id.as_deref() == Some(image));
    cluster.claims().iter().filter(has_it).count()
}

/// As `wait_until`, and no Deployment may be without a Ready pod meanwhile.
#[track_caller]
fn serve_until(cluster: &Cluster, what: &str, mut condition: impl FnMut() -> bool) {
    cluster.wait_until(what, || {
        for (app, _) in APPS {
            assert!(cluster.pods(app).iter().any(|pod| is_true(pod, "Ready")), "{app} has no Ready pod");
        }
        condition()
    });
}

#[test]
fn a_bad_image_reaches_one_node_of_twenty_and_a_good_one_all() {
    let cluster = Cluster::start();
    let start = |timeout| cluster.tenon().flag("move-timeout", timeout).start();
    let first = start("15s");
    cluster.apply(pool_of("compute-2").spec("disruption: {budgets: [{nodes: 100%}]}"));
    cluster.apply(APPS.map(|(app, replicas)| deployment(app, replicas).requests("cpu: 1200m").to_string()).concat());
    APPS.iter().for_each(|(app, replicas)| drop(cluster.wait_for_running(app, *replicas)));
    assert_eq!(cluster.wait_for_ready_claims().len(), 20);
    let pool = || cluster.get::<NodePool>("default").unwrap();

    // On a busy machine the canary may be late instead, which pauses too. An operator would try again.
    cluster.change_faults(&first, "image=bad unready-pods-on-image=bad");
    serve_until(&cluster, "pods have failed on the canary", || {
        let reason = condition(&pool(), CONDITION).map(|it| it.reason).unwrap_or_default();
        if reason == "NodesNotStarted" {
            tenon(&cluster, "rollout resume nodepool/default");
        }
        reason == "PodsNotReady"
    });
    wait_for_event(&cluster, "RolloutPaused", "Other launches use fake-image-1");
    APPS.iter().for_each(|(app, replicas)| drop(cluster.wait_for_running(app, *replicas)));
    assert!(is_true(&pool(), "Ready"));

    // The pause outlasts the controller, and a scale-up gets the good image.
    first.kill();
    let second = start("10m");
    cluster.kubectl("scale deployment web --replicas 14");
    cluster.wait_for_running("web", 14);
    assert_eq!(["fake-image-1", "bad"].map(|image| on_image(&cluster, image)), [22, 1]);
    assert_eq!(cluster.nodes().iter().filter(|node| has_taint(node, TAINT)).count(), 1);
    assert_eq!(second.metric("tenon_rollout_paused"), Some(1.0));
    let (code, status) = tenon(&cluster, "rollout status nodepool/default --from-cluster -o json");
    let status = serde_json::from_str::<Value>(&status).unwrap()["rollouts"][0].take();
    assert!(code == 1 && status["pauseReason"] == "PodsNotReady" && status["images"][0] == "bad", "{status}");
    assert_eq!(tenon(&cluster, "rollout resume nodepool/other").0, 2);

    // Another image needs no resume. Its pods take a moment, so that a move which did not wait for them would show.
    cluster.change_faults(&second, "image=good pod-start-time=2s");
    serve_until(&cluster, "the canary is proven", || !cluster.events("CanaryProven").is_empty());
    assert_eq!(tenon(&cluster, "rollout pause nodepool/default").0, 0);
    serve_until(&cluster, "it is paused", || is_true(&pool(), CONDITION));
    assert_eq!(tenon(&cluster, "rollout resume nodepool/default").0, 0);
    serve_until(&cluster, "half are replaced", || on_image(&cluster, "fake-image-1") <= 11);
    serve_until(&cluster, "all are replaced", || on_image(&cluster, "good") == cluster.claims().len());
    serve_until(&cluster, "the rollout is over", || condition(&pool(), CONDITION).is_none());
    let (code, status) = tenon(&cluster, "rollout status --from-cluster");
    assert!(code == 0 && status.ends_with("No rollout is under way.\n"), "{status}");
}
