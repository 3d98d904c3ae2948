//! The whole life of a node, against an AWS that nobody here wrote.

use std::path::PathBuf;

use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, deployment, is_true, label, node_name, program, repository, tenon_binary};
use tenon_ec2_standin::{CLUSTER, Moto, NODE_ROLE, QUEUE, StandIn};
use tenon_model::keys::{CAPACITY_TYPE, INITIALIZED, INSTANCE_TYPE, ZONE};

use super::{boot, class, ec2_pool, instance_id, kubelets, machine, tenon_on, wait_for_class};

const ALIVE: [(&str, &str); 2] = [("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")];

/// What an operator would have made before installing. Gives the URL of the queue and the ID of an image.
fn set_up(moto: &Moto) -> (Value, String) {
    let ec2 = |action, params: &[(&str, &str)], name| Moto::texts(&moto.query("ec2", action, params).unwrap(), name);
    let subnets = ec2("DescribeSubnets", &[], "subnetId");
    let group = ec2("CreateSecurityGroup", &[("GroupName", "nodes"), ("GroupDescription", "nodes")], "groupId");
    for id in subnets.iter().take(3).chain(&group) {
        ec2(
            "CreateTags",
            &[("ResourceId.1", id), ("Tag.1.Key", "karpenter.sh/discovery"), ("Tag.1.Value", CLUSTER)],
            "return",
        );
    }
    moto.query("iam", "CreateRole", &[("RoleName", NODE_ROLE), ("AssumeRolePolicyDocument", "{}")]).unwrap();
    moto.create_cluster(
        &json!({"name": CLUSTER, "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}}),
    )
    .unwrap();
    let queue = moto.sqs("CreateQueue", &json!({"QueueName": QUEUE})).unwrap()["QueueUrl"].clone();
    let filter = [("Owner.1", "amazon"), ("Filter.1.Name", "architecture"), ("Filter.1.Value.1", "x86_64")];
    (queue, ec2("DescribeImages", &filter, "imageId").remove(0))
}

fn start_moto() -> Moto {
    Moto::start(&std::env::var_os("TENON_TOOLS").map_or_else(|| repository().join(".tools"), PathBuf::from)).unwrap()
}

#[test]
fn a_pod_gets_a_spot_node_and_another_when_that_is_interrupted() {
    let (moto, cluster) = (start_moto(), Cluster::start());
    let ((queue, image), kubelets) = (set_up(&moto), kubelets(&cluster));
    let running = |name| Moto::texts(&moto.query("ec2", "DescribeInstances", &ALIVE).unwrap(), name);
    let _tenon = tenon_on(&cluster, moto.environment()).start();
    cluster.apply(class("default").spec(&format!("{{amiFamily: AL2023, amiSelectorTerms: [{{id: {image}}}]}}")));
    wait_for_class(&cluster, "default", "Ready", "Ready");
    cluster.apply(
        ec2_pool("default").template("requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]"),
    );
    cluster.apply(deployment("web", 1));

    let run_on_a_node_other_than = |old: &str| {
        let is_new = |claim: &NodeClaim| is_true(claim, "Launched") && instance_id(claim) != old;
        let claim = cluster.wait_for("an instance is launched", || cluster.claims().into_iter().find(is_new));
        boot(&cluster, &kubelets, machine(&claim));
        let id = instance_id(&claim).to_owned();
        cluster.wait_until("the pod is bound", || cluster.pods("web").iter().any(|pod| node_name(pod) == Some(&id)));
        assert_eq!(cluster.wait_for_ready_claims().len(), 1);
        let node = cluster.node_of(&cluster.wait_for_running("web", 1)[0]);
        assert_eq!([INITIALIZED, CAPACITY_TYPE].map(|key| label(&node, key)), ["true", "spot"]);
        let described = ["instanceId", "instanceType", "availabilityZone", "instanceLifecycle"].map(running);
        assert_eq!(described, [[&*id], [label(&node, INSTANCE_TYPE)], [label(&node, ZONE)], ["spot"]]);
        cluster.wait_until("the instance is named after its Node", || running("value").contains(&id));
        id
    };
    let first = run_on_a_node_other_than("");
    let detail = json!({"instance-id": first, "instance-action": "terminate"});
    let kind = "EC2 Spot Instance Interruption Warning";
    let event = json!({"version": "0", "source": "aws.ec2", "detail-type": kind, "detail": detail});
    moto.sqs("SendMessage", &json!({"QueueUrl": queue, "MessageBody": event.to_string()})).unwrap();
    run_on_a_node_other_than(&first);
    assert_eq!(cluster.events("SpotInterrupted").len(), 1);

    cluster.kubectl("delete deployment/web nodepool/default ec2nodeclass/default --wait=false");
    cluster.wait_until("the class is gone", || cluster.list::<tenon_ec2::EC2NodeClass>().is_empty());
    assert_eq!((running("instanceId").len(), cluster.nodes().len(), cluster.claims().len()), (0, 0, 0));
    assert!(!moto.query("ec2", "DescribeLaunchTemplates", &[]).unwrap().contains("<launchTemplateName>"));
    assert!(!moto.query("iam", "ListInstanceProfiles", &[]).unwrap().contains("<InstanceProfileName>"));
}

/// The built-in catalog is read from moto's files by a script, and this one from its answers by the SDK. moto has no
/// price list, so the stand-in gives that.
#[test]
fn types_read_through_the_sdk_have_the_shapes_of_the_built_in_ones() {
    let (moto, runtime) = (start_moto(), tokio::runtime::Runtime::new().unwrap());
    let pricing = runtime.block_on(StandIn::start()).unwrap();
    let shapes = |flags: &[&str]| {
        let mut command = program(tenon_binary());
        command
            .envs(moto.environment())
            .env("AWS_ENDPOINT_URL_PRICING", pricing.url())
            .args(["catalog", "-o", "json"])
            .args(flags);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut types = serde_json::from_slice::<Value>(&output.stdout).unwrap()["instanceTypes"].take();
        types.as_array_mut().unwrap().iter_mut().for_each(|known| known["offerings"] = Value::Null);
        serde_json::from_value::<Vec<Value>>(types).unwrap()
    };
    let (live, built_in) = (shapes(&[]), shapes(&["--built-in"]));
    let pairs: Vec<_> =
        live.iter().filter_map(|one| built_in.iter().find(|it| it["name"] == one["name"]).zip(Some(one))).collect();
    pairs.iter().for_each(|(expected, read)| assert_eq!(read, expected));
    println!("{} types are in both", pairs.len());
    assert!(pairs.len() > 1000);
}
