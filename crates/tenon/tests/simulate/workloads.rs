//! The simulated cluster behaves as a real one.

use serde_json::{Value, json};

use crate::{assert_within, deployment, merged, pool, simulate, simulate_with, template, workload};

#[test]
fn an_instance_is_billed_from_its_launch_and_its_pod_waits_for_the_boot() {
    let report =
        simulate(&[pool(), deployment("web", 1, 3.0)], 400, json!([{"at": 200, "scale": "web", "replicas": 2}]));
    let round = &report["rounds"][0];
    assert_eq!((&round["launched"], &round["waits"]["pods"], &round["pending"]), (&json!(1), &json!(1), &json!(0)));
    assert_within(&round["meanCostPerHour"], 0.297, 0.3);
    assert_within(&round["bootingCostPerHour"], 0.019, 0.021);
    assert_within(&round["waits"]["max"], 41.0, 43.0);
    assert_within(&report["lowerBoundPerHour"], 0.22, 0.3);
    assert_within(&report["scaleUp"]["secondsToAllBound"], 41.0, 44.0);
}

#[test]
fn a_rollout_needs_a_node_for_its_surge_and_none_without_one() {
    let strategies = [
        (json!({}), 1),
        (json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}), 0),
        (json!({"type": "Recreate"}), 0),
    ];
    for (strategy, launches) in strategies {
        let web = merged(deployment("web", 2, 2.0), json!({"spec": {"strategy": strategy}}));
        let round = &simulate(&[pool(), web], 300, json!([{"at": 10, "restart": "web"}]))["rounds"][0];
        let rolled = round["waits"]["pods"].as_u64().unwrap() - round["evictions"].as_u64().unwrap();
        assert_eq!((&round["launched"], rolled), (&json!(launches), 2), "{strategy}");
    }
}

#[test]
fn a_rollout_goes_no_faster_than_its_pods_become_available() {
    let probed = json!([{"name": "main", "readinessProbe": {"initialDelaySeconds": 30}}]);
    let slow = [json!({"minReadySeconds": 30}), json!({"template": {"spec": {"containers": probed}}})];
    for spec in slow {
        let web = merged(deployment("web", 3, 0.1), json!({"spec": spec}));
        let made = |seconds| {
            simulate(&[pool(), web.clone()], seconds, json!([{"at": 60, "restart": "web"}]))["total"]["waits"]["pods"]
                .clone()
        };
        assert_eq!([made(80), made(110), made(200)], [1, 2, 3], "{spec}");
    }
}

#[test]
fn a_rollout_whose_pods_never_become_ready_stops_at_its_surge() {
    let events = json!([{"at": 0, "pods": "web", "ready": false}, {"at": 1, "restart": "web"}]);
    assert_eq!(simulate(&[pool(), deployment("web", 3, 0.1)], 300, events)["total"]["waits"]["pods"], 1);
}

fn job(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": "report"}, "spec": spec})
}

#[test]
fn a_job_runs_until_it_has_its_completions_and_its_node_goes() {
    let report = job("Job", json!({"parallelism": 2, "completions": 6, "template": template("report", 2.0)}));
    let run = simulate_with("-o json --job-run-time 100s", &[pool(), report], &json!({"seconds": 600}), &[]).json();
    assert_eq!((&run["total"]["waits"]["pods"], &run["lastCostPerHour"]), (&json!(4), &json!(0.0)));
    assert_within(&run["total"]["meanCostPerHour"], 0.1, 0.11);
}

#[test]
fn a_cron_job_runs_on_its_schedule_and_on_an_event() {
    let spec = json!({"schedule": "30 * * * *", "jobTemplate": {"spec": {"template": template("report", 3.0)}}});
    let events = json!([{"at": 60, "job": "report", "replicas": 3, "seconds": 60}]);
    let total = &simulate(&[pool(), job("CronJob", spec)], 7_200, events)["total"];
    assert_eq!((&total["waits"]["pods"], &total["launched"]), (&json!(3 + 2), &json!(3 + 2)));
}

#[test]
fn a_budget_holds_evictions() {
    let events = json!([{"at": 10, "scale": "filler", "replicas": 0}]);
    let one_per_node =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "filler"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [one_per_node]}});
    let filler = merged(deployment("filler", 2, 2.5), json!({"spec": {"template": {"spec": {"affinity": affinity}}}}));
    for (least, evictions) in [("50%", 1), ("100%", 0)] {
        let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
        let spec = json!({"minAvailable": least, "selector": selector});
        let pdb = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec});
        let report = simulate(&[pool(), filler.clone(), deployment("web", 2, 1.5), pdb], 900, events.clone());
        assert_eq!(report["total"]["evictions"], evictions, "{least}");
    }
}

#[test]
fn a_stateful_sets_pod_keeps_its_volume_and_so_its_zone() {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}});
    let db = merged(workload("StatefulSet", "db", Some(1), 1.0), json!({"spec": {"volumeClaimTemplates": [claim]}}));
    let waited = |other: Value| {
        simulate(&[pool(), other], 900, json!([{"at": 10, "loseZone": "a", "seconds": 600}]))["total"]["waits"]["max"]
            .clone()
    };
    assert_within(&waited(db), 500.0, 800.0);
    assert_within(&waited(deployment("web", 1, 1.0)), 0.0, 60.0);
}

#[test]
fn a_pod_preempts_one_of_a_lower_priority_and_does_not_wait_for_a_node() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": -1});
    let spare =
        merged(deployment("spare", 1, 3.0), json!({"spec": {"template": {"spec": {"priorityClassName": "low"}}}}));
    let report = simulate(
        &[pool(), class, spare, deployment("web", 0, 3.0)],
        200,
        json!([{"at": 10, "scale": "web", "replicas": 1}]),
    );
    // The spare pod is made again, and it alone waits.
    assert_eq!(report["total"]["waits"]["pods"], 2);
    assert_within(&report["total"]["waits"]["total"], 40.0, 46.0);
}

#[test]
fn workloads_of_one_name_in_two_namespaces_are_two() {
    let web = |namespace: &str| merged(deployment("web", 1, 3.0), json!({"metadata": {"namespace": namespace}}));
    let report =
        simulate(&[pool(), web("shop"), web("blog")], 100, json!([{"at": 0, "scale": "blog/web", "replicas": 2}]));
    assert_eq!((&report["scaleUp"]["nodes"], &report["lastCostPerHour"]), (&json!(2), &json!(0.6)));
}

#[test]
fn a_pod_that_no_pool_can_take_is_named_with_its_cause_and_fails_the_run() {
    let run = simulate_with(
        "",
        &[pool(), deployment("web", 1, 1.0), deployment("huge", 2, 64.0)],
        &json!({"seconds": 60}),
        &[],
    );
    assert_eq!(run.code, 1);
    crate::assert_has(&run.stdout, &["Deployment default/huge: 2 pods", "cpu", "never"]);
}

#[test]
fn the_first_round_waits_for_the_last_pod_of_a_stateful_set() {
    let objects = [pool(), crate::workload("StatefulSet", "db", Some(3), 3.0)];
    let events = json!({"seconds": 60, "events": [{"at": 1, "scale": "sts/db", "replicas": 3}]});
    let report = crate::simulate_with("-o json --pod-start-time 30s", &objects, &events, &[]).json();
    assert_eq!([&report["scaleUp"]["nodes"], &report["total"]["launched"]], [3, 0]);
}
