//! The fake provider stays out of clusters that have real machines.

use std::fs;

use tenon_e2e::{Cluster, Tenon};

const PROVIDER_ID: &str = "aws:///us-east-1a/i-0123456789abcdef0";
const CLAIM: &str = "
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: real, finalizers: [karpenter.sh/termination]}
spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: []}
";

#[track_caller]
fn assert_refuses(tenon: &Tenon, naming: &str) {
    assert!(!tenon.wait_for_exit().success());
    assert!(tenon.log().contains(naming), "{}", tenon.log());
}

#[test]
fn a_foreign_provider_id_stops_the_fake_provider_at_start_and_afterwards() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster
        .apply(format!("apiVersion: v1\nkind: Node\nmetadata: {{name: real}}\nspec: {{providerID: '{PROVIDER_ID}'}}"));
    assert_refuses(&tenon, PROVIDER_ID);
    assert_refuses(&cluster.tenon().spawn(), PROVIDER_ID);

    cluster.delete("node/real");
    cluster.apply(CLAIM);
    cluster.patch("nodeclaim/real --subresource status", &format!("status: {{providerID: '{PROVIDER_ID}'}}"));
    assert_refuses(&cluster.tenon().spawn(), PROVIDER_ID);
    assert!(!cluster.requests().iter().any(|request| request.agent.starts_with("tenon") && request.is_write()));
}

#[test]
fn the_fake_provider_never_falls_back_to_the_kubeconfig_in_the_home_directory() {
    let cluster = Cluster::start();
    let home = cluster.directory().join("home");
    fs::create_dir_all(home.join(".kube")).unwrap();
    fs::write(home.join(".kube/config"), cluster.kubectl("config view --raw --flatten")).unwrap();

    assert_refuses(&cluster.tenon().env("HOME", &home).without_env("KUBECONFIG").spawn(), "KUBECONFIG");
    assert_refuses(&cluster.tenon().env("HOME", &home).env("KUBECONFIG", "").spawn(), "KUBECONFIG");
    assert!(!cluster.requests().iter().any(|request| request.agent.starts_with("tenon")));
}
