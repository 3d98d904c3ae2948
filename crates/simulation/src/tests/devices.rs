//! Pods that claim devices. The fake cloud's `gpu-8` has one GPU, `gpu-16` two and `gpu-32` four.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tenon_api::RequestClass;
use tenon_api::names::annotation::CONSUME_REQUEST;
use tenon_model::{Attribute, HoldMode, keys};

use crate::engine::injector::Interception;
use crate::engine::object::{Object, text};
use crate::engine::replicas::Deployment;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::seeds::demand::{buffer, request, template};
use crate::story::{Story, merged, pool};

const GPU: &str = "nvidia.com/gpu";

fn sell_gpus(story: &Story) {
    story.change(|world| world.cloud.sell(tenon_provider_fake::built_in_catalog()));
}

fn with_devices(types: &[&str], hold: HoldMode) -> Story {
    let story = Story::with_pool_and(pool(types), |deployment| {
        *deployment = Deployment::new(hold);
        deployment.settings.plans_devices = true;
    });
    sell_gpus(&story);
    let selectors = json!([{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]);
    story.create(Kind::DeviceClass, json!({"metadata": {"name": "gpu"}, "spec": {"selectors": selectors}}));
    story
}

/// A workload each of whose pods makes this request of the class.
fn claiming(story: &Story, name: &str, replicas: usize, request: Value) -> Workload {
    let requests = json!([{"name": "gpu", "exactly": merged(json!({"deviceClassName": "gpu"}), request)}]);
    let spec = json!({"spec": {"devices": {"requests": requests}}});
    story.create(Kind::ClaimTemplate, json!({"metadata": {"name": name, "namespace": name}, "spec": spec}));
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": name}]);
    Workload::new(name, replicas, 500).spec(json!({"resourceClaims": claims}))
}

fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

fn types(story: &Story) -> Vec<String> {
    story.all(Kind::Node).iter().map(|node| node.label(keys::INSTANCE_TYPE).into()).collect()
}

#[test]
fn nodes_are_waited_for_until_their_slices_appear() {
    for hold in [HoldMode::Off, HoldMode::Auto] {
        let story = with_devices(&["general-4", "gpu-16"], hold);
        story.change(|world| world.control_plane.device_driver_delay = Some(Duration::from_mins(4)));
        story.deploy(claiming(&story, "train", 3, json!({})));
        story.pass(100);
        story.kill_controller();
        story.pass(100);
        assert_eq!(text(&story.claim_of("i-1").condition("Initialized")["reason"]), "DRADriverPoolsNotPublished");
        story.within(120, "the pods run", || story.running("train") == 3);
        story.settle();
        assert_eq!((types(&story), story.counters().launches), (vec!["gpu-16".to_owned(); 2], 2));
        assert_eq!(story.metric("tenon_devices", &[("nodepool", "main")]), 4.0);
    }
}

#[test]
fn held_nodes_get_the_pods_that_were_planned_for_them() {
    let story = with_devices(&["gpu-32"], HoldMode::Auto);
    story.deploy(claiming(&story, "small", 4, json!({})));
    story.deploy(claiming(&story, "large", 4, json!({"count": 3})));
    story.within(120, "the pods run", || story.running("small") + story.running("large") == 8);
    assert_eq!(story.counters().launches, 4);
}

#[test]
fn nodes_with_claimed_devices_are_consolidated_and_drifted() {
    let story = with_devices(&["gpu-32"], HoldMode::Off);
    story.run(claiming(&story, "train", 4, json!({})));
    story.scale("train", 2);
    story.allow_types(&["general-4", "gpu-8", "gpu-16", "gpu-32"]);
    story.consolidate();
    story.within(4 * 3600, "the node is replaced", || !story.has_instance("i-1") && story.running("train") == 2);
    story.settle();
    assert_eq!(story.metric("tenon_devices", &[]), 2.0);

    let before = story.instances();
    story.drift();
    story.until("all have drifted", || !before.iter().any(|it| story.has_instance(it)) && story.running("train") == 2);
    story.settle();
    assert_eq!(story.metric("tenon_devices", &[]), 2.0);
}

#[test]
fn a_wrong_prediction_costs_one_node() {
    let story = with_devices(&["gpu-8"], HoldMode::Off);
    story.consolidate();
    let request = selecting("device.attributes['gpu.nvidia.com'].productName == 'Fake GPU'");
    story.deploy(claiming(&story, "train", 1, request));
    story.until("a node is launched", || story.has_instance("i-1"));
    story.change(|world| {
        let device = &mut world.cloud.machines.get_mut("i-1").unwrap().unpublished[0];
        Arc::make_mut(device).attributes.insert("productName".into(), Attribute::String("Other".into()));
    });
    story.pass(3 * 3600);
    assert_eq!((story.counters().launches, story.instances().len()), (1, 0));
    assert!(story.has_event("FailedScheduling", "add gpu-16 to the values"));
}

#[test]
fn a_driver_that_never_publishes_costs_one_node() {
    let story = with_devices(&["gpu-8", "gpu-16"], HoldMode::Auto);
    story.change(|world| world.control_plane.device_driver_delay = None);
    story.deploy(claiming(&story, "train", 1, json!({})));
    story.pass(3 * 3600);
    assert_eq!((story.counters().launches, story.instances().len()), (1, 0));
    assert!(story.has_event("FailedScheduling", "gpu.nvidia.com"));
}

#[test]
fn a_claim_that_cannot_be_planned_gets_an_event_and_harms_nothing_else() {
    let story = with_devices(&["general-4", "gpu-8"], HoldMode::Off);
    let list = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = "abcdefgh".chars().fold("true".to_owned(), |inner, name| format!("{list}.all({name}, {inner})"));
    let requests = [
        ("admin", json!({"adminAccess": true})),
        ("huge", json!({"count": 2_000_000_000})),
        ("failing", selecting("device.attributes['gpu.nvidia.com'].nothing == 1")),
        ("costly", selecting(&costly)),
    ];
    requests.iter().for_each(|(name, request)| story.deploy(claiming(&story, name, 1, request.clone())));
    story.run(claiming(&story, "train", 1, json!({})));
    for (name, _) in requests {
        assert!(story.has_event("FailedScheduling", &format!("ResourceClaimTemplate {name} ")), "{name}");
    }
    story.settle();
    assert_eq!(story.counters().launches, 1);
}

#[test]
fn without_the_api_or_the_right_to_list_one_of_its_kinds_only_pods_with_claims_wait() {
    let kinds = ["/deviceclasses", "/resourceclaims", "/resourceclaimtemplates", "/resourceslices"];
    let forbidden = kinds.map(|kind| (kind, StatusCode::FORBIDDEN));
    for (path, status) in [("resource.k8s.io", StatusCode::NOT_FOUND)].into_iter().chain(forbidden) {
        let story = with_devices(&["general-4", "gpu-8"], HoldMode::Off);
        story.intercept(move |call, _| call.uri.path().contains(path).then_some(Interception::Refused(status)));
        story.deploy(claiming(&story, "train", 1, json!({})));
        story.run(Workload::new("web", 1, 500));
        story.pass(120);
        assert_eq!(types(&story), ["general-4"], "{path}");
        assert!(story.has_event("FailedScheduling", "lets it list resource.k8s.io/v1"), "{path}");
        story.intercept(|_, _| None);
        story.until_running("train", 1);
    }
}

/// A workload in the namespace `default` whose pods claim a GPU each, and the PodTemplate `spare` for such pods.
fn with_template(story: &Story, replicas: usize) -> Workload {
    let workload = claiming(story, "default", replicas, json!({}));
    story.create(
        Kind::Template,
        merged(template("spare", 500), json!({"template": {"spec": workload.template["spec"]}})),
    );
    workload
}

#[test]
fn a_request_is_provisioned_once_its_devices_are_published_and_its_pods_need_no_further_launch() {
    let story = with_devices(&["general-4", "gpu-16"], HoldMode::Auto);
    story.consolidate();
    story.change(|world| world.control_plane.device_driver_delay = Some(Duration::from_mins(3)));
    let mut job = with_template(&story, 3);
    story.create(Kind::Request, request("train", RequestClass::AtomicScaleUp, &[("spare", 3)]));
    let is = |condition| story.get(Kind::Request, "train").is(condition);
    story.holds_for(90, "it waits for the driver", || !is("Provisioned"));
    story.restart_controller(|_| {});
    story.within(240, "it is provisioned", || is("Provisioned"));
    story.holds_for(120, "its nodes stay", || types(&story) == ["gpu-16"; 2]);

    job.template["metadata"]["annotations"] = json!({CONSUME_REQUEST: "train"});
    story.deploy(job);
    story.within(5, "its pods run", || story.running("default") == 3);
    story.within(15, "the booking ends", || is("BookingExpired"));
    assert_eq!(story.counters().launches, 2);
}

#[test]
fn a_buffer_keeps_devices_free_and_buys_them_again_once_they_are_claimed() {
    let story = with_devices(&["general-4", "gpu-16"], HoldMode::Auto);
    story.pass(10);
    story.restart_controller(|deployment| deployment.settings.serves_buffers = true);
    story.consolidate();
    let burst = with_template(&story, 2);
    story.create(Kind::Buffer, buffer("spare", 2));
    story.pass(900);
    assert_eq!((types(&story), story.counters().launches), (vec!["gpu-16".to_owned()], 1));
    story.deploy(burst);
    story.within(5, "the burst runs", || story.running("default") == 2);
    story.pass(900);
    assert_eq!((types(&story), story.counters().launches), (vec!["gpu-16".to_owned(); 2], 2));
}

/// From Kubernetes 1.36, a DeviceClass can serve a plain request that the Node's allocatable does not list.
#[test]
fn a_node_that_serves_a_resource_without_listing_it_is_initialized_and_stays() {
    let story = Story::with_pool(pool(&["gpu-8"]));
    sell_gpus(&story);
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi", GPU: "1"}});
    story
        .deploy(Workload::new("train", 1, 500).spec(json!({"containers": [{"name": "main", "resources": resources}]})));
    story.until("a node is launched", || story.has_instance("i-1"));
    story.change(|world| {
        world.cloud.machines.get_mut("i-1").unwrap().instance.allocatable.set(GPU, tenon_model::Quantity::ZERO);
    });
    story.pass(60);
    story.patch(Kind::Pod, &story.pods("train")[0], json!({"spec": {"nodeName": "i-1"}}));
    story.holds_for(40 * 60, "the node stays", || story.has_instance("i-1"));
    assert!(story.claim_of("i-1").is("Initialized"));
}
