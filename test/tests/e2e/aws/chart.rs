//! The AWS provider with no right but those of the chart's ServiceAccount.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_e2e::{RELEASE, deployment, is_true, names};
use tenon_ec2_standin::{CLUSTER, QUEUE};

use super::{Aws, boot, class, ec2_pool, kubelets, machine};

#[test]
fn the_chart_allows_a_scale_up_and_a_scale_down_in_both_hold_modes_and_its_removal_leaves_every_node() {
    let aws = Aws::start();
    let (cluster, kubelets, mut booted) = (&aws.cluster, kubelets(&aws.cluster), BTreeSet::new());
    let mut run_web = |replicas: usize| {
        cluster.wait_until(&format!("{replicas} pods run on as many nodes"), || {
            let claims = cluster.claims();
            for claim in claims.iter().filter(|claim| is_true(claim, "Launched") && booted.insert(claim.name_any())) {
                boot(cluster, &kubelets, machine(claim));
            }
            let running = cluster.pods("web").iter().filter(|pod| is_true(pod, "Ready")).count();
            running == replicas && claims.iter().all(|claim| is_true(claim, "Ready")) && claims.len() == replicas
        });
    };
    for (hold, replicas) in [("off", 1), ("auto", 2)] {
        cluster.deploy(&format!("settings: {{clusterName: {CLUSTER}, interruptionQueue: {QUEUE}, hold: '{hold}'}}"));
        let environment = aws.stand_in.environment().into_iter();
        let tenon = environment.fold(cluster.tenon_as_deployed(), |tenon, (name, value)| tenon.env(name, value));
        // With the hold off the chart withholds the right, and a controller that is told to hold must do without it.
        let tenon = tenon.env("HOLD", "auto").start();
        cluster.apply(format!("{}{}", class("default"), ec2_pool("default")));
        cluster.apply(deployment("web", replicas + 1).one_per_node());
        run_web(replicas + 1);

        // The pod that goes is evicted, and the Deployment shrinks only when its node is on its way out.
        let drained = names(&cluster.claims()).pop_first().unwrap();
        cluster.patch("nodepool/default", "spec: {limits: {cpu: 0}}");
        cluster.delete(&format!("nodeclaim/{drained}"));
        cluster.wait_until("the drained node is gone", || cluster.claims().len() == replicas);
        cluster.apply(deployment("web", replicas).one_per_node());
        run_web(replicas);
        cluster.patch("nodepool/default", "spec: {limits: null}");
        assert_eq!(
            cluster.controller_writes().iter().any(|it| it.verb == "patch" && it.resource == "pods"),
            hold == "auto"
        );
        assert_eq!(tenon.metric("tenon_hold_enabled"), Some(f64::from(hold == "auto")));
        assert_eq!(tenon.log().contains("may not patch pods"), hold == "off");
        tenon.signal("TERM");
        assert!(tenon.wait_for_exit().success());
    }
    let own: Vec<_> = cluster.requests().into_iter().filter(|it| it.agent == "tenon").collect();
    let account = format!("system:serviceaccount:{RELEASE}:{RELEASE}");
    assert_eq!(own.iter().find(|it| it.code == 403 || it.user != account), None);
    assert!(own.iter().any(|it| it.resource == "pods/eviction"));
    aws.assert_within_policy();

    cluster.helm(&format!("uninstall {RELEASE} --namespace {RELEASE}"));
    cluster.holds_for(3, "every node is there", || {
        cluster.wait_for_ready_claims().len() == 2 && cluster.nodes().len() == 2
    });
    assert_eq!(aws.world().live().len(), 2);
}
