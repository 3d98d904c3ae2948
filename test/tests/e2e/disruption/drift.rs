//! Nodes that no longer match their pool are replaced before they are drained.

use tenon_e2e::{Cluster, Tenon, condition, deployment, is_true, label, names};
use tenon_model::keys::INSTANCE_TYPE;

use super::*;

#[test]
fn a_replacement_that_never_becomes_ready_halts_the_pool_until_it_is_mended() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().flag("move-timeout", "20s").start();
    cluster.apply(pool_of("compute-2"));
    cluster.apply(deployment("web", 2).one_per_node());
    let (pods, old) = (names(&cluster.wait_for_running("web", 2)), claim_names(&cluster));
    cluster.change_faults(&tenon, "unready-nodes=all");
    cluster.apply(pool_of("compute-2").template_metadata("labels: {release: broken}"));

    let drifted = cluster.wait_for("a claim drifts", || condition(&cluster.claims()[0], "Drifted"));
    assert_eq!(drifted.reason, "NodePoolDrifted");
    assert!(drifted.message.contains("spec.template.metadata.labels[release]"), "{drifted:?}");
    wait_for_event(&cluster, "DisruptionHalted", "was not initialized");
    cluster.wait_until("the move is undone", || claim_names(&cluster) == old && !is_any_closed(&cluster));
    assert_eq!(names(&cluster.pods("web")), pods);
    assert_eq!(tenon.metric(r#"tenon_disruption_halted{nodepool="default",reason="Drifted"}"#), Some(1.0));

    cluster.change_faults(&tenon, "");
    cluster.apply(pool_of("compute-2").template_metadata("labels: {release: mended}"));
    wait_for_others(&cluster, &old, 2);
    assert!(cluster.wait_for_running("web", 2).iter().all(|pod| label(&cluster.node_of(pod), "release") == "mended"));
    assert_eq!(
        tenon.metric(
            r#"karpenter_nodeclaims_created_total{min_values_relaxed="false",nodepool="default",reason="provisioned"}"#
        ),
        Some(2.0)
    );
}

#[test]
fn drift_by_requirements_can_be_taken_back_and_a_grace_period_lets_it_past_a_protected_pod() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    let pool = |types, nodes| {
        let budgets = format!("disruption: {{budgets: [{{nodes: '{nodes}', reasons: [Drifted]}}]}}");
        pool_of(types).spec(&budgets).template("terminationGracePeriod: 5s")
    };
    cluster.apply(pool("compute-2", 0));
    cluster.apply(deployment("web", 1).template_metadata("annotations: {karpenter.sh/do-not-disrupt: 'true'}"));
    cluster.wait_for_running("web", 1);
    let old = claim_names(&cluster);

    cluster.apply(pool("general-2", 0));
    let drifted = cluster.wait_for("the claim drifts", || condition(&cluster.claims()[0], "Drifted"));
    assert!(drifted.reason == "RequirementsDrifted" && drifted.message.contains(INSTANCE_TYPE), "{drifted:?}");
    wait_for_event(&cluster, "DisruptionBlocked", "allow no more Drifted nodes");
    cluster.apply(pool("general-2, compute-2", 0));
    cluster.wait_until("the claim matches again", || !is_true(&cluster.claims()[0], "Drifted"));

    cluster.apply(pool("general-2", 1));
    wait_for_others(&cluster, &old, 1);
    assert_eq!(label(&cluster.node_of(&cluster.wait_for_running("web", 1)[0]), INSTANCE_TYPE), "general-2");
}

#[test]
fn a_static_pool_follows_its_scale_subresource_and_replaces_what_drifts() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().flag("feature-gates", "StaticCapacity=true").start();
    cluster.apply(pool_of("compute-2").spec("{replicas: 2, limits: {nodes: 3}, disruption: {consolidateAfter: 0s}}"));
    let has = |count: usize| {
        let size = || cluster.kubectl("get nodepool default --subresource scale -o jsonpath={.status.replicas}");
        cluster.wait_until(&format!("the pool has {count} nodes"), || {
            cluster.wait_for_ready_claims().len() == count && size() == count.to_string()
        });
    };
    has(2);
    cluster.kubectl("scale nodepool default --replicas 5");
    has(3);
    cluster.apply(deployment("web", 1));
    let pods = names(&cluster.wait_for_running("web", 1));
    cluster.kubectl("scale nodepool default --replicas 1");
    has(1);
    assert_eq!(names(&cluster.pods("web")), pods);

    let old = claim_names(&cluster);
    cluster.patch("nodepool/default", "spec: {limits: {nodes: 1}, template: {metadata: {labels: {release: next}}}}");
    wait_for_event(&cluster, "DisruptionBlocked", "limits.nodes leaves no room");
    cluster.patch("nodepool/default", "spec: {limits: {nodes: 2}}");
    wait_for_others(&cluster, &old, 1);
    assert_eq!(label(&cluster.node_of(&cluster.wait_for_running("web", 1)[0]), "release"), "next");
    assert_eq!(tenon.metric("karpenter_nodeclaims_created_total"), Some(4.0));
}

#[test]
fn the_providers_drift_replaces_a_node_but_not_most_of_a_pool_until_that_is_allowed() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    let pool = pool_of("compute-2").spec("disruption: {consolidateAfter: Never, budgets: [{nodes: '100%'}]}");
    cluster.apply(pool);
    cluster.apply(deployment("web", 4).one_per_node());
    cluster.wait_for_running("web", 4);
    // A controller that starts checks every claim at once.
    let restart = |tenon: Tenon, claims: &BTreeSet<String>, reason: &str| {
        tenon.kill();
        cluster.set_faults(&claims.iter().map(|claim| format!("drifted={claim}/{reason} ")).collect::<String>());
        cluster.tenon().start()
    };

    let one: BTreeSet<_> = claim_names(&cluster).into_iter().take(1).collect();
    let tenon = restart(tenon, &one, "AMIDrift");
    let drifted =
        cluster.wait_for("the claim drifts", || cluster.claims().iter().find_map(|it| condition(it, "Drifted")));
    assert!(drifted.reason == "AMIDrift" && drifted.message.contains("no longer matches"), "{drifted:?}");
    wait_for_others(&cluster, &one, 4);
    assert_eq!(evicted(&cluster).len(), 1);

    let inherited: BTreeSet<_> = claim_names(&cluster).into_iter().take(1).collect();
    cluster.kubectl(&format!("annotate nodeclaim {} tenon.sh/planned-pods-", inherited.first().unwrap()));
    let tenon = restart(tenon, &inherited, "AMIDrift");
    wait_for_event(&cluster, "DisruptionBlocked", "replaced for AMIDrift only with --replace-inherited-nodes");
    cluster.holds_for(3, "the inherited node stays", || !is_any_closed(&cluster));
    tenon.kill();
    let tenon = cluster.tenon().flag("replace-inherited-nodes", true).start();
    wait_for_others(&cluster, &inherited, 4);

    let all = claim_names(&cluster);
    let tenon = restart(tenon, &all, "SubnetDrift");
    wait_for_event(&cluster, "MassDrift", "4 of 4 nodes");
    cluster.holds_for(5, "no node is replaced", || claim_names(&cluster) == all && !is_any_closed(&cluster));
    assert_eq!(tenon.metric(r#"tenon_disruption_halted{nodepool="default",reason="Drifted"}"#), Some(1.0));
    cluster.kubectl("annotate nodepool default tenon.sh/allow-mass-drift=true");
    wait_for_others(&cluster, &all, 4);
    cluster.wait_for_running("web", 4);
}
