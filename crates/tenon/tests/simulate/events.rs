//! Each kind of event, and rounds.

use serde_json::{Value, json};

use crate::{assert_within, deployment, merged, pool, pool_of, simulate, simulate_with};

#[test]
fn a_later_round_starts_from_the_first_replicas() {
    let events = json!({"seconds": 300, "meanBound": 0.2, "events": [{"at": 150, "scale": "web", "replicas": 2}]});
    let report = simulate_with("-o json --rounds 3", &[pool(), deployment("web", 1, 3.0)], &events, &[]).json();
    for round in report["rounds"].as_array().unwrap() {
        assert_eq!((&round["launched"], &round["waits"]["pods"]), (&json!(1), &json!(1)));
        assert_within(&round["overBound"], 1.45, 1.55);
    }
    assert_eq!(report["total"]["launched"], 3);
}

#[test]
fn an_interrupted_spot_node_is_drained_and_replaced() {
    for (how_many, replaced) in [(json!(1), 1), (json!("100%"), 4), (json!("0%"), 0)] {
        let total = &simulate(
            &[pool_of("spot"), deployment("web", 4, 3.0)],
            400,
            json!([{"at": 10, "interrupt": how_many}]),
        )["total"];
        assert_eq!([&total["launched"], &total["evictions"], &total["pending"]], [replaced, replaced, 0], "{how_many}");
    }
    let on_demand = simulate(&[pool(), deployment("web", 4, 3.0)], 400, json!([{"at": 10, "interrupt": 4}]));
    assert_eq!(on_demand["total"]["launched"], 0);
}

#[test]
fn a_launch_passes_over_what_is_sold_out_and_waits_if_all_is() {
    let after = |shortage: &str, seconds: Option<u64>| {
        let events =
            json!([{"at": 0, "soldOut": shortage, "seconds": seconds}, {"at": 1, "scale": "web", "replicas": 1}]);
        simulate(&[pool(), deployment("web", 0, 3.0)], 500, events)
    };
    let (one_zone, all) = (after("small/a/*", None), after("on-demand", Some(200)));
    assert_eq!(one_zone["lastCostPerHour"], 0.21);
    assert_within(&one_zone["total"]["waits"]["max"], 40.0, 45.0);
    assert_within(&all["total"]["waits"]["max"], 240.0, 400.0);
}

#[test]
fn the_pods_of_a_lost_zone_come_back_in_another() {
    let report = simulate(&[pool(), deployment("web", 2, 3.0)], 600, json!([{"at": 10, "loseZone": "a"}]));
    assert_eq!((&report["lastCostPerHour"], &report["total"]["pending"]), (&json!(0.42), &json!(0)));
}

fn after_applying(object: Value) -> Value {
    let events = json!({"seconds": 900, "events": [{"at": 10, "apply": "edit.json"}]});
    simulate_with("-o json", &[pool(), deployment("web", 2, 3.0)], &events, &[("edit.json", object.to_string())]).json()
}

#[test]
fn an_applied_pool_drifts_its_nodes_and_an_applied_template_rolls_its_pods() {
    let spot = after_applying(pool_of("spot"));
    assert_eq!((&spot["total"]["evictions"], &spot["lastCostPerHour"]), (&json!(2), &json!(0.2)));
    let annotated = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
    let made = |object| after_applying(object)["total"]["waits"]["pods"].clone();
    assert_eq!([made(deployment("web", 2, 3.0)), made(merged(deployment("web", 2, 3.0), annotated))], [0, 2]);
    assert_eq!(made(deployment("new", 3, 0.1)), 3);
}

#[test]
fn a_deleted_workload_takes_its_pods_and_its_nodes_with_it() {
    let report = simulate(&[pool(), deployment("web", 1, 3.0)], 300, json!([{"at": 10, "delete": "deployment/web"}]));
    assert_eq!(report["lastCostPerHour"], 0.0);
}

/// Prometheus's answer, with a sample every 100 s. `None` is a sample that is missing.
pub(crate) fn history(series: &[(&str, &[Option<u32>])]) -> Value {
    let series = series.iter().map(|(name, counts)| {
        let values = counts.iter().zip(0..).filter_map(|(count, step)| {
            Some(json!([1_767_225_600.5 + 100.0 * f64::from(step), (*count)?.to_string()]))
        });
        json!({"metric": {"namespace": "default", "deployment": name}, "values": Vec::from_iter(values)})
    });
    json!({"status": "success", "data": {"resultType": "matrix", "result": Vec::from_iter(series)}})
}

#[test]
fn a_history_sets_the_first_replicas_and_a_workload_has_none_outside_its_series() {
    let web: &[_] = &[Some(2), None, Some(2), Some(3), Some(3), Some(3)];
    let events = history(&[("web", web), ("late", &[None, Some(1), Some(1), None, None, None])]);
    let report =
        simulate_with("-o json", &[pool(), deployment("web", 9, 3.0), deployment("late", 9, 0.5)], &events, &[]).json();
    assert_eq!((&report["seconds"], &report["scaleUp"]["waits"]["pods"]), (&json!(600), &json!(2)));
    assert_eq!((&report["total"]["waits"]["pods"], &report["lastCostPerHour"]), (&json!(2), &json!(0.6)));
}

#[test]
fn two_histories_are_aligned_by_their_times_and_their_warnings_are_shown() {
    let (early, mut late) = (history(&[("web", &[Some(1); 4])]), history(&[("late", &[None, None, Some(1), Some(1)])]));
    late["warnings"] = json!(["partial response"]);
    let objects = [pool(), deployment("web", 9, 3.0), deployment("late", 9, 3.0)];
    let run = simulate_with("--events late.json -o json", &objects, &early, &[("late.json", late.to_string())]);
    assert_within(&run.json()["total"]["meanCostPerHour"], 0.29, 0.31);
    assert!(run.stderr.contains("Prometheus says: partial response"), "{}", run.stderr);
}

#[test]
fn a_bad_image_pauses_its_rollout_and_a_good_one_replaces_every_node() {
    let objects = [pool(), deployment("web", 4, 3.0)];
    let after = |image: &str| simulate(&objects, 900, json!([{"at": 60, "newImage": image}]));
    let good = after("good");
    assert_eq!((&good["total"]["launched"], &good["rollouts"]), (&json!(4), &json!([])));
    for flaw in ["podsNeverReady", "nodesNeverReady"] {
        let bad = after(flaw);
        assert_eq!(
            (&bad["rollouts"][0]["phase"], &bad["rollouts"][0]["replaced"]),
            (&json!("Paused"), &json!(0)),
            "{bad}"
        );
    }
    let unknown = simulate_with("", &objects, &json!({"seconds": 9, "events": [{"at": 0, "newImage": "bad"}]}), &[]);
    assert!(unknown.code == 2 && unknown.stderr.contains("is none of good"), "{}", unknown.stderr);
}
