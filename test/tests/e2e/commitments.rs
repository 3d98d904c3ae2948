//! Commitments on a real control plane: what their CRD refuses, and what the controller makes of one.

use tenon_api::Commitment;
use tenon_e2e::{Cluster, deployment, label, pool};
use tenon_model::keys;

const PLAN: &str = "type: ComputeSavingsPlan, dollarsPerHour: '1'";
const RESERVED: &str = "type: ReservedInstances, dollarsPerHour: '0.3', instanceType: general-4";

fn manifest(spec: &str) -> String {
    format!("{{apiVersion: tenon.sh/v1alpha1, kind: Commitment, metadata: {{name: prepaid}}, spec: {{{spec}}}}}")
}

#[test]
fn the_crd_refuses_what_it_can_and_a_valid_commitment_is_used_and_says_so() {
    let cluster = Cluster::start();
    let rules = [
        (format!("{PLAN}, discount: 12.5%, rates: {{general-4: '0.10'}}, end: '2999-01-01T00:00:00Z'"), ""),
        (format!("{PLAN}, rates: {{general-4: '1'}}"), ""),
        (format!("{RESERVED}, count: 1, zone: fake-1a"), ""),
        (format!("{PLAN}, discount: 100%"), "spec.discount"),
        (format!("{PLAN}, rates: {{general-4: '0.0'}}"), "spec.rates"),
        (format!("{PLAN}, discount: 5%, family: general"), "family is only for EC2InstanceSavingsPlan"),
        (format!("{PLAN}, discount: 5%, end: soon"), "spec.end"),
        (PLAN.into(), "needs discount, rates or both"),
        (RESERVED.into(), "ReservedInstances needs count"),
        (format!("{RESERVED}, count: 0"), "spec.count"),
        (format!("{RESERVED}, count: 1, discount: 5%"), "discount is only for"),
        ("type: ComputeSavingsPlan, dollarsPerHour: '100001', discount: 5%".into(), "from 0 to 100000"),
        ("type: SageMaker, dollarsPerHour: '1', discount: 5%".into(), "spec.type"),
    ];
    for (spec, refusal) in rules {
        let file = cluster.file("commitment.yaml", format!("---\n{}", manifest(&spec)));
        let error =
            cluster.try_kubectl(&format!("apply --dry-run=server -f {}", file.display())).err().unwrap_or_default();
        assert!(error.contains(refusal) && error.is_empty() == refusal.is_empty(), "{spec}: {error}");
    }

    cluster.apply(pool("default"));
    cluster.apply(format!("---\n{}", manifest(&format!("{RESERVED}, count: 1, zone: fake-1b"))));
    let _tenon = cluster.tenon().start();
    cluster.apply(deployment("web", 1));
    let node = cluster.node_of(&cluster.wait_for_running("web", 1)[0]);
    let sold_as = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| label(&node, key));
    assert_eq!(sold_as, ["general-4", "fake-1b", "on-demand"]);

    // An edit is looked at without the usual delay.
    cluster.patch("commitment/prepaid", "spec: {count: 3}");
    cluster.wait_until("the status shows its use", || {
        let status = cluster.get::<Commitment>("prepaid").and_then(|it| it.status).unwrap_or_default();
        [status.used_dollars_per_hour, status.unused_dollars_per_hour] == ["0.1000", "0.2000"].map(|it| Some(it.into()))
            && status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True")
    });
}
