//! The history has each launch and each removal once, with its reason, whatever becomes of the controller.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tenon_history::{Action, Page, Record, Size, merge};

use crate::engine::injector::{Fault, Interception};
use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::story::{Story, merged, pool};

fn pages(story: &Story) -> Vec<String> {
    story.read(|world| world.config_maps.values().map(|map| text(&map["data"]["records"]).into()).collect())
}

fn records(story: &Story) -> Vec<Record> {
    merge(pages(story).into_iter().flat_map(|text| Page { text, ..Page::default() }.read().0))
}

fn records_of(story: &Story, node: &str) -> Vec<Record> {
    records(story).into_iter().filter(|record| record.instance.node.as_deref() == Some(node)).collect()
}

#[track_caller]
fn until_recorded(story: &Story, action: Action, cause: &str) -> Record {
    let find = || records(story).into_iter().find(|record| record.action == action && record.cause == cause);
    story.until(&format!("the history has {action} for {cause}"), || find().is_some());
    find().unwrap()
}

/// Each instance that there has been has one launch, and one removal if it has ended.
#[track_caller]
fn assert_complete(story: &Story) {
    let (records, running) = (records(story), story.instances());
    for id in (1..=story.counters().launches).map(|number| format!("i-{number}")) {
        let own = records
            .iter()
            .filter(|it| it.instance.provider_id.as_ref() == Some(&id) && it.action != Action::MoveUndone);
        let own: Vec<_> = own.map(|it| (it.action.clone(), it.cause == "Orphaned")).collect();
        let (launched, removed) = ((Action::Launched, false), (Action::Removed, false));
        let is_right = match running.contains(&id) {
            true => own == [launched],
            false => own == [launched, removed] || own == [(Action::Removed, true)],
        };
        assert!(is_right, "{id} has {own:?}: {records:#?}");
    }
}

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 300).owned_by(Owner::Deployment)
}

fn with_web(pool: Value) -> Story {
    let story = Story::with_pool(pool);
    story.run(web(2));
    story
}

#[test]
fn a_consolidation_is_told_from_the_launch_to_where_the_pods_went() {
    let story = Story::oversized(web(2));
    let (claim, pods) = (story.claim_of("i-1").name().to_owned(), story.pods("web"));
    story.consolidate();
    story.settle();

    let [launched, evicted, removed] = &records_of(&story, "i-1")[..] else { panic!("{:#?}", records(&story)) };
    assert!(launched.reason.starts_with("launched for replicaset/filler/filler"), "{}", launched.reason);
    assert!(launched.reason.contains("(1 pod): general-4 on-demand in fake-1a, at $0."), "{}", launched.reason);
    assert!(launched.instance.price_per_hour.unwrap() > 0.0 && story.has_event("Launched", &launched.reason));

    let mut gone: Vec<_> = evicted.pods.iter().map(|pod| pod.name.clone()).collect();
    let mut successors: Vec<_> = evicted.pods.iter().filter_map(|pod| pod.successor.clone()).collect();
    [&mut gone, &mut successors].into_iter().for_each(|names| names.sort());
    assert_eq!((gone, successors), (pods, story.pods("web")));
    assert!(evicted.reason.starts_with("evicted 2 pods: 2 to i-2; Ready within"), "{}", evicted.reason);
    assert_eq!(evicted.workloads, [("deployment/web/web".into(), 2)].into());

    let [replacement] = &records_of(&story, "i-2")[..] else { panic!("{:#?}", records(&story)) };
    let (id, new_claim) = (removed.move_id.clone().unwrap(), replacement.instance.node_claim.clone().unwrap());
    assert!(replacement.reason.starts_with(&format!("launched to replace {claim} as Underutilized in move {id}")));
    assert_eq!(replacement.workloads, evicted.workloads);
    let why = format!("removed as Underutilized in move {id}, with {new_claim} in its place");
    assert!(removed.action == Action::Removed && removed.reason.starts_with(&why), "{removed:?}");
    assert!(story.has_event("DisruptionTerminating", &why));
    assert!(story.has_event("Evicted", &format!("evicted from node i-1, which is being {why}")));
}

/// What makes `i-1` go, and the cause that its removal must have.
type Removal = (fn(&Story), &'static str);

const REMOVALS: [Removal; 7] = [
    (|story| story.delete(Kind::Node, "i-1"), "NodeDeleted"),
    (|story| story.delete(Kind::Claim, story.claim_of("i-1").name()), "NodeClaimDeleted"),
    (|story| story.delete(Kind::Pool, "main"), "NodePoolDeleted"),
    (Story::drift, "Drifted"),
    (|story| story.change(|world| world.cloud.shut_down("i-1", Duration::ZERO)), "GarbageCollected"),
    (
        |story| {
            story.scale("web", 0);
            story.consolidate();
        },
        "Empty",
    ),
    (
        |story| {
            let claim = story.claim_of("i-1");
            story.annotate(Kind::Claim, claim.name(), "tenon.sh/drain-now", "true");
            story.delete(Kind::Claim, claim.name());
        },
        "Interrupted",
    ),
];

#[test]
fn each_way_of_going_is_recorded_with_its_cause() {
    for (remove, cause) in REMOVALS {
        let story = with_web(pool(&["compute-2"]));
        remove(&story);
        story.until("the claim has gone", || story.claim_of("i-1").is_null());
        let last = records_of(&story, "i-1").pop().unwrap();
        // Kubernetes may delete the Node of an instance that has ended before Tenon finds it gone.
        let is_right = last.cause == cause || (cause, &*last.cause) == ("GarbageCollected", "NodeDeleted");
        assert!(last.action == Action::Removed && is_right, "{cause}: {last:?}");
    }
}

#[test]
fn a_crash_after_any_write_loses_no_launch_no_removal_and_no_reason() {
    let expiring = || merged(pool(&["compute-2"]), json!({"spec": {"template": {"spec": {"expireAfter": "90s"}}}}));
    let run = |writes| {
        let story = Story::with_pool(expiring());
        story.pass(5);
        let before = story.counters().writes;
        story.kill_controller_after(writes);
        story.run(web(1));
        story.edit_pool(
            json!({"template": {"spec": {"expireAfter": "Never"}}, "disruption": {"budgets": [{"nodes": "0"}]}}),
        );
        story.until("the claim has gone", || story.claim_of("i-1").is_null());
        let writes = story.counters().writes - before;
        story.pass(70);
        assert_complete(&story);
        let own = records_of(&story, "i-1");
        assert!(own[0].reason.starts_with("launched for deployment/web/web (1 pod)"), "{own:#?}");
        assert!(own.last().unwrap().reason.starts_with("removed as it has reached its expireAfter of 90s"), "{own:#?}");
        writes
    };
    (1..=run(usize::MAX)).for_each(|writes| _ = run(writes));
}

#[test]
fn lost_and_repeated_requests_and_crashes_make_no_second_record() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.consolidate();
    [Fault::LostReply, Fault::RepeatedRequest, Fault::DroppedRequest]
        .into_iter()
        .for_each(|it| story.set_odds(it, 0.03));
    story.set_odds(Fault::Crash, 0.02);
    story.deploy(web(0).one_per_node());
    for replicas in [4, 1, 5, 0, 3] {
        story.scale("web", replicas);
        story.pass(240);
    }
    story.settle();
    assert!(story.counters().restarts > 1 && story.counters().launches > 6, "{:?}", story.counters());
    assert_complete(&story);
}

#[test]
fn a_new_leader_goes_on_following_the_successors() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.run(Workload::new("db", 1, 300).owned_by(Owner::StatefulSet));
    story.change(|world| world.cloud.boot_millis = 90_000..=90_000);
    story.delete(Kind::Node, "i-1");
    assert_eq!(
        until_recorded(&story, Action::Evicted, "NodeDeleted").reason,
        "evicted 1 pod: 1 with no successor seen"
    );
    story.kill_controller();
    story.settle();
    let pod = until_recorded(&story, Action::Evicted, "NodeDeleted").pods.remove(0);
    assert_eq!((pod.successor, pod.to.as_deref()), (Some(pod.name), Some("i-2")));
    assert!((80..150).contains(&pod.ready_seconds.unwrap()), "{:?}", pod.ready_seconds);
}

#[test]
fn a_failed_move_is_recorded_and_its_halt_is_on_the_pool_while_it_lasts() {
    let story = with_web(pool(&["compute-2"]));
    story.set_odds(Fault::FailedBoot, 1.0);
    story.drift();
    assert!(until_recorded(&story, Action::MoveUndone, "Drifted").reason.contains("undone because replacement"));
    let halt = || story.get(Kind::Pool, "main").condition("DriftedMovesHalted").clone();
    story.within(20, "the pool says why it is halted", || text(&halt()["message"]).contains(": replacement main-"));
    story.set_odds(Fault::FailedBoot, 0.0);
    story.settle();
    assert_eq!(halt(), Value::Null);
    until_recorded(&story, Action::Removed, "MoveUndone");
    assert_complete(&story);
}

#[test]
fn a_launch_that_is_sold_out_and_the_nodes_of_a_static_pool_are_recorded() {
    let story = Story::empty();
    story.change(|world| world.cloud.sold_out.push("compute-2".into()));
    story.create(Kind::Pool, merged(pool(&["compute-2"]), json!({"spec": {"replicas": 1}})));
    story.start_controller(|_| {});
    let failure = until_recorded(&story, Action::NotLaunched, "InsufficientCapacity").reason;
    assert!(
        failure.starts_with("not launched for the replicas of static NodePool main, as the cloud refused"),
        "{failure}"
    );
    story.change(|world| world.cloud.restock());
    until_recorded(&story, Action::Launched, "StaticPool");
    story.edit_pool(json!({"replicas": 0}));
    until_recorded(&story, Action::Removed, "ScaledDown");
}

#[test]
fn without_the_right_nodes_come_and_go_as_usual_and_the_history_catches_up_once_it_is_granted() {
    let story = Story::empty();
    story.intercept(|call, _| {
        (call.target()[0] == "configmaps").then_some(Interception::Refused(StatusCode::FORBIDDEN))
    });
    story.create(Kind::Pool, pool(&["compute-2"]));
    story.start_controller(|_| {});
    story.run(web(1));
    story.delete(Kind::Node, "i-1");
    story.within(25, "the claim has gone", || story.claim_of("i-1").is_null());
    story.until_running("web", 1);
    assert_eq!((story.metric("tenon_history_failing", &[]), pages(&story)), (1.0, vec![]));
    story.settle();
    assert_eq!((story.metric("tenon_history_failing", &[]), records_of(&story, "i-2").len()), (0.0, 1));
}

#[test]
fn pages_that_are_damaged_immutable_or_of_a_later_release_are_kept() {
    let story = Story::empty();
    let page = |version: &str, text: &str| json!({"metadata": {"resourceVersion": "1"}, "data": {"version": version, "records": text}});
    let later = page("2", "a format to come");
    let immutable = merged(
        page("1", r#"{"id":"a","serial":9,"time":"2020-01-01T00:00:00Z","action":"New","reason":""}"#),
        json!({"immutable": true}),
    );
    let names = ["tenon-history-0", "tenon-history-1"];
    story.change(|world| {
        world.config_maps.extend(names.map(String::from).into_iter().zip([later.clone(), immutable.clone()]))
    });
    story.create(Kind::Pool, pool(&["compute-2"]));
    story.start_controller(|_| {});
    story.run(web(1));
    story.change(|world| {
        let lines = &mut world.config_maps.get_mut("tenon-history-2").unwrap()["data"]["records"];
        *lines = format!("{}a note without an end", text(lines)).into();
    });
    story.restart_controller(|_| {});
    story.delete(Kind::Node, "i-1");
    story.settle();
    assert_complete(&story);
    assert_eq!(story.read(|world| names.map(|name| world.config_maps[name].clone())), [later, immutable]);
    assert!(pages(&story)[2].contains("a note without an end\n"));
}

#[test]
fn a_node_that_went_while_no_history_was_kept_is_closed() {
    let story = with_web(pool(&["compute-2"]));
    story.pass(10);
    let store = std::cell::Cell::new(None);
    story.restart_controller(|deployment| store.set(deployment.settings.history.take()));
    story.delete(Kind::Node, "i-1");
    story.until("the claim has gone", || story.claim_of("i-1").is_null());
    story.restart_controller(|deployment| deployment.settings.history = store.take());
    story.settle();
    assert_eq!(until_recorded(&story, Action::Removed, "Unknown").instance.node.as_deref(), Some("i-1"));
    assert_complete(&story);
}

/// `tenon-simulation churn 720` runs a month at the real size.
#[test]
fn churn_keeps_the_history_within_its_size_and_a_launch_that_has_left_it_does_not_come_back() {
    const SIZE: Size = Size { pages: 3, page_bytes: 4_000 };
    let story = Story::with_pool_and(pool(&["compute-2"]), |it| it.settings.history.as_mut().unwrap().size = SIZE);
    story.run(Workload::new("lasting", 1, 1_200).do_not_disrupt("true"));
    story.consolidate();
    story.deploy(Workload::new("web", 0, 1_200));
    for replicas in [3, 0].repeat(10) {
        story.scale("web", replicas);
        story.until("the nodes follow", || {
            (story.names(Kind::Claim).len(), story.running("web")) == (replicas + 1, replicas)
        });
        assert!(pages(&story).len() <= SIZE.pages && pages(&story).iter().all(|page| page.len() <= SIZE.page_bytes));
    }
    story.settle();
    let before = records(&story);
    assert_eq!((records_of(&story, "i-1").len(), records_of(&story, "i-31").len()), (0, 2));
    story.restart_controller(|_| {});
    story.pass(60);
    assert_eq!(records(&story), before);
}

#[test]
fn a_burst_of_launches_takes_few_writes() {
    let story =
        Story::with_pool_and(pool(&["compute-2"]), |it| it.settings.history.as_mut().unwrap().size = Size::STANDARD);
    story.run(Workload::new("web", 60, 1_200));
    story.pass(10);
    assert_complete(&story);
    assert!(story.requests("PATCH configmaps").len() <= 8, "{}", story.requests("PATCH configmaps").len());
}

#[test]
fn a_successor_that_a_surge_started_first_was_ready_at_the_eviction() {
    let story = Story::oversized(Workload::new("web", 1, 500).surging().starting_in(20));
    story.consolidate();
    story.settle();
    let pod = until_recorded(&story, Action::Evicted, "Underutilized").pods.remove(0);
    assert_eq!((pod.successor, pod.ready_seconds), (story.pods("web").pop(), Some(0)));
}
