//! What `plan`, `report` and `explain` say of buffers and requests.

use serde_json::{Value, json};

use crate::{assert_has, deployment, node, pool, tenon};

const CATALOG: &str = "instanceTypes: [{name: m, allocatable: {cpu: 4, memory: 32Gi, pods: 50}, \
    offerings: [{zone: a, capacityType: on-demand, price: 0.4}]}]";
const GATE: &str = "--feature-gates CapacityBuffer=true";

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn template(pod: Value) -> Value {
    let mut spec =
        json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": 3}, "limits": {"cpu": 4}}}]});
    spec.as_object_mut().unwrap().extend(pod.as_object().cloned().unwrap());
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "shape"}, "template": {"spec": spec}})
}

fn buffer(name: &str, spec: Value) -> Value {
    object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, spec)
}

fn spare(replicas: i64) -> Value {
    buffer("spare", json!({"podTemplateRef": {"name": "shape"}, "replicas": replicas}))
}

fn request(name: &str, template: &str, count: i64) -> Value {
    let sets = json!([{"podTemplateRef": {"name": template}, "count": count}]);
    let spec = json!({"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "podSets": sets});
    object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name, spec)
}

fn plan(objects: &[Value]) -> Value {
    let run = tenon(&format!("plan -o json {GATE}"), &[&[pool("default", &[])], objects].concat(), CATALOG);
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.json()
}

#[test]
fn a_plan_and_a_report_say_what_headroom_costs_and_a_node_says_that_it_keeps_it() {
    let objects = [pool("default", &[]), template(json!({})), spare(2), node("idle", ["m", "on-demand", "a"], 4)];
    let table = tenon(&format!("plan {GATE}"), &objects, CATALOG).stdout;
    let line = "CapacityBuffer default/spare\n    room for 2 pods on 2 nodes (1 new), $0.8000 an hour";
    assert_has(&table, &[line, "Headroom: 6 cores in default, $584.00 a month."]);
    assert_has(
        &tenon(&format!("report {GATE}"), &objects, CATALOG).stdout,
        &["Headroom: 3 cores in default, $292.00 a month."],
    );
    let report = tenon(&format!("report -o json {GATE}"), &objects, CATALOG).json();
    assert_eq!((&report["buffers"][0]["costPerHour"], &report["savingPerHour"]), (&json!(0.4), &json!(0.0)));
    let why = tenon(&format!("explain node/idle {GATE}"), &objects, CATALOG).stdout;
    assert_has(&why, &["stays because CapacityBuffer default/spare would lose some of its room if the node went."]);
}

#[test]
fn a_buffer_has_the_larger_of_its_numbers_within_its_limits() {
    let web = json!({"kind": "Deployment", "name": "web"});
    for (replicas, spec, pods) in [
        (10, json!({"scalableRef": web, "percentage": 25}), 3),
        (10, json!({"scalableRef": web, "percentage": 25, "replicas": 5}), 5),
        (10, json!({"scalableRef": web, "percentage": 200, "limits": {"cpu": "7500m", "example.com/x": 0}}), 7),
        (10, json!({"scalableRef": web, "limits": {"cpu": 4}}), 4),
        (0, json!({"scalableRef": web, "percentage": 25, "limits": {"cpu": 40}}), 0),
    ] {
        let plan = plan(&[buffer("spare", spec.clone()), deployment("web", replicas, "1")]);
        assert_eq!(
            (&plan["buffers"][0]["pods"], &plan["buffers"][0]["placed"]),
            (&json!(pods), &json!(pods)),
            "{spec}"
        );
    }
}

#[test]
fn a_buffer_gets_no_more_than_its_quotas_would_let_run() {
    let high = json!([{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]);
    let for_high = json!({"hard": {"pods": 3}, "scopeSelector": {"matchExpressions": high}});
    for (quota, pod, pods) in [
        (json!({"hard": {"requests.cpu": 10}}), json!({}), 3),
        (json!({"hard": {"limits.cpu": 10}}), json!({}), 2),
        (json!({"hard": {"count/pods": 2, "services": 0}}), json!({}), 1),
        (json!({"hard": {"memory": "1Ti"}}), json!({}), 0),
        (json!({"hard": {"memory": "1Ti"}}), json!({"resources": {}}), 0),
        (json!({"hard": {"pods": 0}, "scopes": ["BestEffort"]}), json!({}), 5),
        (json!({"hard": {"pods": 0}, "scopes": ["NotTerminating"]}), json!({}), 0),
        (for_high.clone(), json!({}), 5),
        (for_high, json!({"priorityClassName": "high"}), 2),
    ] {
        let quota = object("v1", "ResourceQuota", "team", quota);
        let second = buffer("then", spare(1)["spec"].clone());
        let plan = plan(&[quota.clone(), template(pod), spare(5), second, deployment("web", 1, "1")]);
        let [first, second] = [0, 1].map(|index| &plan["buffers"][index]);
        assert_eq!((&first["pods"], &second["pods"]), (&json!(pods), &json!(u8::from(pods == 5))), "{quota}");
        assert_eq!(first["limitedByQuota"].is_null(), pods == 5, "{quota}");
    }
}

#[test]
fn a_missing_template_or_a_huge_count_gets_a_message_and_harms_nothing_else() {
    let lost = buffer("lost", json!({"scalableRef": {"kind": "Deployment", "name": "gone"}, "replicas": 1}));
    let requests = [request("a", "gone", 1), request("b", "shape", 2_000_000_000), request("c", "shape", 1)];
    let plan =
        plan(&[&[template(json!({})), spare(2_000_000_000), lost, deployment("web", 1, "3")], &requests[..]].concat());
    let reasons = |list: &str| Vec::from_iter(plan[list].as_array().unwrap().iter().map(|it| it["reason"].as_str()));
    let too_many = Some("it asks for 2000000000 pods, and the limit is 10000");
    assert_eq!(reasons("buffers"), [Some("Deployment gone does not exist"), too_many]);
    assert_eq!(reasons("provisioningRequests"), [Some("PodTemplate gone does not exist"), too_many, None]);
    assert_eq!(plan["nodeClaims"].as_array().unwrap().len(), 2);
}

#[test]
fn a_template_whose_devices_cannot_be_had_gets_a_reason_and_no_node() {
    let shape = template(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]}));
    let devices = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    let class = object("resource.k8s.io/v1", "DeviceClass", "gpu", json!({}));
    let claims = object("resource.k8s.io/v1", "ResourceClaimTemplate", "one-gpu", json!({"spec": devices}));
    let objects = [pool("default", &[]), shape, spare(2), request("a", "shape", 1), class, claims];
    for (flag, count, reason) in [
        ("true", 6, "only with --ignore-dra-requests=false"),
        ("false", 5, "ResourceClaimTemplate one-gpu does not exist"),
        ("false", 6, "asks for devices that no node has free"),
    ] {
        let plan =
            tenon(&format!("plan -o json {GATE} --ignore-dra-requests={flag}"), &objects[..count], CATALOG).json();
        for list in ["buffers", "provisioningRequests"] {
            assert_has(plan[list][0]["reason"].as_str().unwrap(), &[reason]);
        }
        assert_eq!(plan["nodeClaims"], json!([]));
    }
}

#[test]
fn objects_that_get_no_room_use_up_none_of_the_pods_that_may_have_room() {
    let mut giant = template(json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": 99}}}]}));
    giant["metadata"]["name"] = "giant".into();
    let mut objects = vec![giant, template(json!({})), spare(1), request("last", "shape", 1)];
    for name in ["a", "b", "c", "d", "e"] {
        let spec = json!({"podTemplateRef": {"name": "giant"}, "replicas": 10_000});
        objects.extend([request(name, "giant", 10_000), buffer(name, spec)]);
    }
    let plan = plan(&objects);
    assert_eq!([&plan["provisioningRequests"][5]["placed"], &plan["buffers"][5]["placed"]], [1, 1]);
}

#[test]
fn no_more_than_fifty_thousand_placeholders_get_room() {
    let mut roomy = node("roomy", ["m", "on-demand", "a"], 1_000_000);
    roomy["status"]["allocatable"]["pods"] = 100_000.into();
    let mut objects =
        vec![roomy, template(json!({})), spare(2), request("y", "shape", 9_999), request("z", "shape", 2)];
    objects.extend(["a", "b", "c", "d"].map(|name| request(name, "shape", 10_000)));
    let plan = plan(&objects);
    for (entry, placed) in [(&plan["provisioningRequests"][5], 0), (&plan["buffers"][0], 1)] {
        assert_eq!(entry["placed"], placed);
        assert_has(entry["reason"].as_str().unwrap(), &["too few of the 50000 pods"]);
    }
}

#[test]
fn requests_share_a_node_where_that_is_cheaper_and_spreads_none_over_more_nodes() {
    let catalog = CATALOG.replace("cpu: 4", "cpu: 15");
    for (pods, nodes_each, nodes) in [(1, 1, 1), (2, 1, 2), (7, 2, 6), (8, 2, 8)] {
        let mut objects = vec![pool("default", &[]), template(json!({}))];
        objects.extend(["a", "b", "c", "d"].map(|name| request(name, "shape", pods)));
        let plan = tenon("plan -o json", &objects, &catalog).json();
        let each = plan["provisioningRequests"].as_array().unwrap().iter().map(|it| it["nodes"].as_u64().unwrap());
        assert_eq!((Vec::from_iter(each), plan["nodeClaims"].as_array().unwrap().len()), (vec![nodes_each; 4], nodes));
    }
}

#[test]
fn a_buffer_of_a_workload_that_states_no_size_is_told_what_it_needs() {
    let spec = json!({"scalableRef": {"kind": "Deployment", "name": "web"}});
    let plan = plan(&[buffer("spare", spec), deployment("web", 1, "1")]);
    assert_has(plan["buffers"][0]["reason"].as_str().unwrap(), &["needs replicas, percentage or limits"]);
}

#[test]
fn what_the_crds_would_refuse_is_an_error_that_names_its_field() {
    let unsized_buffer = buffer("spare", json!({"podTemplateRef": {"name": "shape"}}));
    let bad_limit = buffer("spare", json!({"limits": {"cpu": "lots"}}));
    let cases = [(spare(-1), "spec.replicas"), (unsized_buffer, "spec.podTemplateRef"), (bad_limit, "spec.limits")];
    for (object, field) in cases.into_iter().chain([(request("a", "shape", 0), "spec.podSets[0].count")]) {
        let run = tenon(&format!("plan {GATE}"), &[pool("default", &[]), object], CATALOG);
        assert_eq!(run.code, 2, "{field}");
        assert_has(&run.stderr, &["in.json", field]);
    }
}

#[test]
fn a_template_with_a_priority_class_that_does_not_exist_gets_no_room() {
    let class =
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": 1});
    let plan = plan(&[class, template(json!({"priorityClassName": "high"})), spare(2)]);
    assert_has(plan["buffers"][0]["reason"].as_str().unwrap(), &["PriorityClass high does not exist"]);
    assert_eq!(plan["nodeClaims"], json!([]));
}

#[test]
fn devices_of_an_older_api_version_are_passed_over() {
    let old = json!({"apiVersion": "resource.k8s.io/v1beta1", "kind": "DeviceClass", "metadata": {"name": "gpu"}});
    assert_eq!(plan(&[old, deployment("web", 1, "1")])["nodeClaims"].as_array().unwrap().len(), 1);
}
