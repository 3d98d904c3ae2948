//! The hold: which nodes are held, which pods are steered, and what ends a hold.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_cluster::HOLD_CORDON;
use tenon_controller::HoldOwner;
use tenon_model::{HoldMode, keys};

use crate::engine::object::{Object, items, text};
use crate::engine::replicas::Deployment;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::story::{Story, merged, pool};

const HOLD: &str = "tenon.sh/hold";
const DEADLINE: &str = "tenon.sh/hold-deadline";
/// Nothing lifts this startup taint but the story.
const NETWORK: &str = "example.com/network";

fn with_hold(mode: HoldMode) -> impl FnOnce(&mut Deployment) {
    move |deployment| *deployment = Deployment::new(mode)
}

fn holding() -> Story {
    Story::with_pool_and(pool(&["general-4"]), with_hold(HoldMode::Auto))
}

/// Its nodes take no pods, and so keep their holds, until the story lifts `NETWORK`.
fn holding_slow_nodes() -> Story {
    let spec = json!({"template": {"spec": {"startupTaints": [{"key": NETWORK, "effect": "NoSchedule"}]}}});
    Story::with_pool_and(merged(pool(&["general-4"]), json!({"spec": spec})), with_hold(HoldMode::Auto))
}

fn holds_among(list: &[Value]) -> Vec<String> {
    list.iter().filter(|it| it["key"] == HOLD).map(|it| text(&it["value"]).into()).collect()
}

fn cordoned(story: &Story) -> Vec<String> {
    story.names_where(Kind::Node, |node| node["spec"]["unschedulable"] == true)
}

fn has_ever_cordoned(story: &Story) -> bool {
    story.requests("PATCH nodes").iter().any(|patch| patch.body["spec"]["unschedulable"] == true)
}

/// A DaemonSet with no toleration of its own.
fn intolerant(name: &str, millicores: i64) -> Workload {
    Workload::new(name, 0, millicores).owned_by(Owner::DaemonSet)
}

#[track_caller]
fn until_ready(story: &Story, nodes: usize) {
    let is_ready = |node: &Value| node.is("Ready") && node.label(keys::REGISTERED) == "true";
    story.within(60, "the nodes are Ready", || story.names_where(Kind::Node, is_ready).len() == nodes);
}

fn holds(story: &Story) -> Vec<String> {
    story.all(Kind::Node).iter().flat_map(|node| holds_among(node.taints())).collect()
}

/// For each of a workload's pods.
fn tolerated(story: &Story, workload: &str) -> Vec<Vec<String>> {
    story
        .pods(workload)
        .iter()
        .map(|pod| holds_among(items(&story.get(Kind::Pod, pod)["spec"]["tolerations"])))
        .collect()
}

fn counted(story: &Story, what: &str, reason: &str) -> f64 {
    story.metric(&format!("tenon_holds_{what}_total"), &[("reason", reason)])
}

#[track_caller]
fn deploy_until_held(story: &Story, workload: Workload, nodes: usize) {
    let name = workload.name.clone();
    story.deploy(workload);
    story.within(60, "the nodes are held and Ready, and the pods steered", || {
        holds(story).len() == nodes
            && story.all(Kind::Node).iter().all(|node| node.is("Ready"))
            && tolerated(story, &name).iter().all(|holds| !holds.is_empty())
    });
}

#[test]
fn a_daemon_with_no_toleration_keeps_its_room_on_nodes_that_open_one_by_one() {
    let story = holding_slow_nodes();
    // A node fits the daemon and three pods, or else four pods.
    let secrets = json!({"volumes": [{"name": "secrets", "csi": {"driver": "secrets.example.com"}}]});
    story.deploy(intolerant("logs", 900));
    story.deploy(Workload::new("web", 12, 900).spec(secrets));
    until_ready(&story, 4);
    assert_eq!((cordoned(&story).len(), holds(&story).len()), (4, 0));

    for (index, node) in story.names(Kind::Node).iter().enumerate() {
        story.change(|world| world.store.update(Kind::Node, node, |node| node.remove_taint(NETWORK)).is_some());
        story.within(4, "the node has its pods", || story.running("web") >= 3 * (index + 1));
        story.pass(2);
        assert_eq!((story.running("logs"), story.running("web")), (index + 1, 3 * (index + 1)));
    }
    assert_eq!((counted(&story, "lifted", "no_pods"), story.counters().launches), (4.0, 4));
    story.settle();
}

#[test]
fn a_node_is_not_cordoned_for_daemons_that_tolerate_the_hold_or_belong_elsewhere() {
    let story = holding();
    story.deploy(Workload::daemon_set("network"));
    story.deploy(intolerant("windows", 100).selecting(keys::OS, "windows"));
    story.run(Workload::new("web", 2, 3_000));
    story.pass(2);
    assert_eq!((has_ever_cordoned(&story), counted(&story, "lifted", "no_pods")), (false, 2.0));
}

/// The only node has its three pods, and room for a fourth or for a daemon whose pod is refused at admission.
fn awaiting_a_tolerant_daemon() -> Story {
    let story = holding();
    story.deploy(Workload { is_refused: true, ..intolerant("logs", 900).tolerating("") });
    story.deploy(Workload::new("web", 3, 900));
    story.within(60, "the pods run", || story.running("web") == 3);
    story.scale("web", 4);
    story
}

#[test]
fn a_daemon_that_tolerates_the_hold_keeps_its_room_if_its_pod_comes_last() {
    let story = awaiting_a_tolerant_daemon();
    story.pass(1);
    story.edit_workload("logs", |logs| Workload { is_refused: false, ..logs });
    story
        .within(3, "the daemon runs and the hold has ended", || story.running("logs") == 1 && holds(&story).is_empty());
    story.settle();
}

#[test]
fn a_daemon_that_tolerates_the_hold_and_gets_no_pod_prolongs_it_by_seconds() {
    let story = awaiting_a_tolerant_daemon();
    story.within(7, "the fourth pod runs", || story.running("web") == 4);
    assert_eq!(counted(&story, "lifted", "no_pods"), 1.0);
}

#[test]
fn a_node_that_is_not_open_is_not_held_for_daemons_alone() {
    let story = holding_slow_nodes();
    story.deploy(Workload { is_refused: true, ..Workload::daemon_set("logs") });
    deploy_until_held(&story, Workload::new("web", 1, 500), 1);
    story.scale("web", 0);
    story.within(3, "the hold has ended", || holds(&story).is_empty());
}

#[test]
fn a_daemon_that_gets_no_pod_costs_a_few_seconds_and_is_named() {
    let story = holding();
    story.deploy(Workload { is_refused: true, ..intolerant("broken", 100) });
    story.deploy(Workload::new("web", 1, 500));
    until_ready(&story, 1);
    story.holds_for(3, "the node is cordoned", || cordoned(&story).len() == 1);
    story.within(5, "the pod runs", || story.running("web") == 1);
    story.until_event("DaemonLate", "broken/broken");
}

#[test]
fn a_gpu_node_stays_held_until_its_device_is_there_and_lets_in_a_daemon_that_selects_a_late_label() {
    const GPU: &str = "nvidia.com/gpu";
    let story = holding_slow_nodes();
    story.change(|world| world.cloud.sell(tenon_provider_fake::built_in_catalog()));
    story.allow_types(&["gpu-8"]);
    let mut train = Workload::new("train", 1, 500);
    train.template["spec"]["containers"][0]["resources"]["requests"][GPU] = "1".into();
    story.deploy(intolerant("plugin", 100).selecting("example.com/gpu", "present"));
    deploy_until_held(&story, train, 1);
    let set_gpus = |count| story.patch(Kind::Node, "i-1", json!({"status": {"allocatable": {GPU: count}}}));
    set_gpus("0");
    story.untaint_nodes(NETWORK);
    story.holds_for(60, "the node is held", || holds(&story).len() == 1);

    story.patch(Kind::Node, "i-1", json!({"metadata": {"labels": {"example.com/gpu": "present"}}}));
    story.within(4, "the daemon runs under the hold", || story.running("plugin") == 1 && holds(&story).len() == 1);
    story.holds_for(60, "the node is held", || holds(&story).len() == 1);
    set_gpus("1");
    story.within(4, "the pod runs", || story.running("train") == 1 && holds(&story).is_empty());
    assert_eq!((counted(&story, "lifted", "no_pods"), story.counters().launches), (1.0, 1));
}

/// The only node is open, and held for the pod of `db`, whose CSI driver registers there after two minutes. kube-scheduler
/// is paused, since the simulated one would bind that pod without the label that the driver brings.
fn awaiting_a_driver(later: Option<Workload>) -> Story {
    let story = holding_slow_nodes();
    story.change(|world| world.control_plane.csi_driver_delay = Some(Duration::from_secs(120)));
    story.create_volume("db", "data");
    deploy_until_held(&story, Workload::new("db", 1, 500).mounting("data"), 1);
    later.into_iter().for_each(|workload| story.deploy(workload));
    story.pass(5);
    story.change(|world| world.control_plane.is_scheduler_paused = true);
    story.untaint_nodes(NETWORK);
    story
}

#[test]
fn a_hold_does_not_stall_until_the_driver_of_its_pods_volume_is_there() {
    let story = awaiting_a_driver(None);
    story.holds_for(120, "the node is held", || holds(&story).len() == 1);
    story.within(15, "the hold has stalled", || counted(&story, "lifted", "stalled") == 1.0);
}

#[test]
fn a_later_pod_is_not_kept_long_from_the_room_that_is_left_on_a_held_node() {
    let story = awaiting_a_driver(Some(Workload::new("late", 1, 500)));
    story.within(7, "the hold is lifted", || holds(&story).is_empty());
    story.change(|world| world.control_plane.is_scheduler_paused = false);
    story.until_running("late", 1);
    assert_eq!((counted(&story, "lifted", "other_pods"), story.counters().launches), (1.0, 1));
}

#[test]
fn holds_last_for_as_long_as_a_slow_kube_scheduler_keeps_binding_their_batch() {
    let story = holding_slow_nodes();
    deploy_until_held(&story, Workload::new("web", 18, 400), 2);
    story.change(|world| world.control_plane.is_scheduler_paused = true);
    story.untaint_nodes(NETWORK);

    // One pod every 10 s, and none to the second node for the first minute and a half.
    for node in story.names(Kind::Node) {
        let hold = vec![story.claim_of(&node).uid().to_owned()];
        let pods = story.pods("web").into_iter().zip(tolerated(&story, "web"));
        for (pod, _) in pods.filter(|(_, tolerated)| *tolerated == hold) {
            story.pass(10);
            assert!(holds(&story).contains(&hold[0]), "{node} is held");
            story.patch(Kind::Pod, &pod, json!({"spec": {"nodeName": node}}));
        }
    }
    story.pass(2);
    assert_eq!((story.running("web"), counted(&story, "lifted", "no_pods")), (18, 2.0));
}

#[test]
fn a_sweep_lifts_the_holds_cordon_and_no_other() {
    for end in [Story::kill_controller, Story::stop_controller] {
        let story = holding_slow_nodes();
        deploy_until_held(&story, Workload::new("web", 2, 3_000), 2);
        story.patch(Kind::Node, "i-1", json!({"spec": {"unschedulable": true}}));
        story.deploy(intolerant("logs", 100));
        let marked = || story.names_where(Kind::Node, |node| !node.annotation(HOLD_CORDON).is_empty());
        story.within(3, "only the other node gets the hold's cordon", || {
            marked() == ["i-2"] && holds(&story).is_empty()
        });
        assert_eq!(counted(&story, "lifted", "cordon"), 1.0);

        end(&story);
        story.within(30, "the hold is swept", || !marked().contains(&"i-2".into()));
        assert!(cordoned(&story).contains(&"i-1".into()) && !cordoned(&story).contains(&"i-2".into()));
    }
}

#[test]
fn without_the_right_to_patch_pods_the_controller_runs_as_with_the_hold_off() {
    for is_forbidden in [true, false] {
        let story = Story::empty();
        story.change(|world| world.control_plane.forbids_pod_patches = is_forbidden);
        story.create(Kind::Pool, pool(&["general-4"]));
        story.start_controller(with_hold(HoldMode::Auto));
        story.deploy(intolerant("logs", 100));
        story.run(Workload::new("web", 1, 500));
        let is_on = [story.metric("tenon_hold_enabled", &[]) == 1.0, !story.requests("PATCH pods").is_empty()];
        assert_eq!((is_on, has_ever_cordoned(&story)), ([!is_forbidden; 2], !is_forbidden));
    }
}

#[test]
fn a_node_that_starts_without_the_unregistered_taint_is_not_held() {
    let story = holding_slow_nodes();
    story.deploy(Workload::new("web", 1, 500));
    story.until("the instance is launched", || story.instances().len() == 1);
    story.change(|world| world.cloud.machines.get_mut("i-1").unwrap().user_data["taints"] = json!([]));
    until_ready(&story, 1);
    assert_eq!((holds(&story).len(), counted(&story, "skipped", "started_open")), (0, 1.0));
}

#[test]
fn a_pod_with_no_owner_is_steered_if_it_has_no_toleration_of_its_own_or_the_operator_allows_it() {
    for (owners, expected) in [(vec![], [1, 0]), (vec![HoldOwner::None], [1, 1])] {
        let story = Story::with_pool_and(pool(&["general-4"]), |deployment| {
            *deployment = Deployment::new(HoldMode::Auto);
            deployment.settings.hold_owners = owners;
        });
        let bare = |name| Workload::new(name, 1, 3_000).owned_by(Owner::None);
        story.run(bare("plain"));
        story.run(bare("tolerant").tolerating("own"));
        assert_eq!(["plain", "tolerant"].map(|name| tolerated(&story, name)[0].len()), expected);
    }
}

#[test]
fn a_pending_pod_of_higher_priority_lifts_a_hold_on_a_node_that_it_fits() {
    let story = holding_slow_nodes();
    deploy_until_held(&story, Workload::new("web", 1, 500), 1);
    let urgent = |name, millicores| Workload::new(name, 1, millicores).spec(json!({"priority": 1000}));
    story.deploy(Workload::new("equal", 1, 500));
    story.deploy(urgent("huge", 100_000));
    story.holds_for(30, "the node is held", || holds(&story).len() == 1);

    story.deploy(urgent("urgent", 500));
    story.within(5, "the hold is lifted", || holds(&story).is_empty());
    story.untaint_nodes(NETWORK);
    ["urgent", "web", "equal"].iter().for_each(|workload| story.until_running(workload, 1));
    assert_eq!(counted(&story, "lifted", "priority"), 1.0);
}

#[test]
fn a_deleted_pods_place_goes_to_its_replacement_and_a_hold_ends_with_its_last_pod() {
    let story = holding_slow_nodes();
    deploy_until_held(&story, Workload::new("kept", 2, 1_500), 1);
    let first_hold = holds(&story);
    deploy_until_held(&story, Workload::new("dropped", 1, 3_000), 2);

    story.delete(Kind::Pod, &story.pods("kept")[0]);
    story.pass(10);
    assert_eq!(tolerated(&story, "kept"), [first_hold.clone(), first_hold.clone()]);

    story.scale("dropped", 0);
    story.pass(5);
    assert_eq!((holds(&story), counted(&story, "lifted", "no_pods")), (first_hold, 1.0));
    story.untaint_nodes(NETWORK);
    story.settle();
    assert_eq!((story.running("kept"), story.counters().launches), (2, 2));
}

#[test]
fn holds_are_swept_after_a_kill_in_both_modes() {
    for mode in [HoldMode::Off, HoldMode::Auto] {
        let story = holding_slow_nodes();
        deploy_until_held(&story, Workload::new("web", 2, 3_000), 2);
        story.restart_controller(with_hold(mode));
        story.pass(5);
        assert_eq!((holds(&story), counted(&story, "lifted", "swept")), (vec![], 2.0), "{mode:?}");
        story.untaint_nodes(NETWORK);
        story.settle();
        assert_eq!((story.running("web"), story.counters().launches), (2, 2), "{mode:?}");
    }
}

#[test]
fn holds_are_swept_at_shutdown() {
    let story = holding_slow_nodes();
    deploy_until_held(&story, Workload::new("web", 2, 3_000), 2);
    story.stop_controller();
    story.until("the process has ended", || story.counters().restarts == 1);
    assert_eq!(holds(&story), [""; 0]);
}

#[test]
fn a_hold_has_its_deadline_once_the_node_is_ready_and_ends_if_nothing_is_bound() {
    let story = holding_slow_nodes();
    deploy_until_held(&story, Workload::new("web", 1, 500), 1);
    let has_deadline = || !story.get(Kind::Node, "i-1").annotation(DEADLINE).is_empty();
    story.holds_for(60, "the clock has not started", || !has_deadline());

    story.change(|world| world.control_plane.is_scheduler_paused = true);
    story.untaint_nodes(NETWORK);
    story.within(2, "the deadline is on the Node", has_deadline);
    story.holds_for(13, "the node is held", || holds(&story).len() == 1);
    story.pass(5);
    assert_eq!((holds(&story), has_deadline(), counted(&story, "lifted", "stalled")), (vec![], false, 1.0));
}

#[test]
fn pods_that_may_not_be_steered_are_never_patched_and_still_run() {
    let story = holding();
    let spread = json!({
        "maxSkew": 1, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "honoring"}},
    });
    let mut queued = Workload::new("queued", 1, 500);
    queued.template["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "main".into();
    let honoring = Workload::new("honoring", 1, 500).spec(json!({"topologySpreadConstraints": [spread]}));
    let workloads = [honoring, queued, Workload::new("web", 1, 500)];
    workloads.iter().for_each(|workload| story.deploy(workload.clone()));
    workloads.iter().for_each(|workload| story.until_running(&workload.name, 1));

    assert_eq!(tolerated(&story, "web"), [[story.claim_of("i-1").uid()]]);
    let patched: Vec<_> = story.requests("PATCH pods").into_iter().map(|request| request.name).collect();
    assert_eq!(patched, story.pods("web"));
}
