//! Why a pod gets no node, and that each suggested fix is one.

use serde_json::{Value, json};

use crate::objects::{self, merge};
use crate::{assert_pinned, cases, json, run, text};

fn last_pod(case: &Value) -> String {
    format!("default/web-{}", case["replicas"].as_u64().unwrap_or(1) - 1)
}

fn at(value: &mut Value, path: &[&str], change: &dyn Fn(&mut Value)) {
    match path.split_first() {
        None => change(value),
        Some((step, rest)) => match step.strip_suffix("[*]") {
            Some(list) => value[list].as_array_mut().unwrap().iter_mut().for_each(|item| at(item, rest, change)),
            None => at(&mut value[*step], rest, change),
        },
    }
}

/// Makes the edit just as it is printed. One of a pod goes to its Deployment's template.
fn apply(edit: &Value, objects: &mut [Value]) {
    let (name, field) = (edit["object"]["name"].as_str().unwrap(), edit["field"].as_str().unwrap());
    let (kind, name, field) = match edit["object"]["kind"].as_str().unwrap() {
        "Pod" => ("Deployment", name.rsplit_once('-').unwrap().0, format!("spec.template.{field}")),
        kind => (kind, name, field.to_owned()),
    };
    let object =
        objects.iter_mut().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap();
    let matches = |item: &Value| edit["matching"].as_object().unwrap().iter().all(|(key, value)| item[key] == *value);
    at(object, &field.split('.').collect::<Vec<_>>(), &|target| match edit["op"].as_str().unwrap() {
        "merge" => merge(target, &edit["value"]),
        "add" => *target = target.as_array().into_iter().flatten().chain([&edit["value"]]).cloned().collect(),
        "remove" => target.as_array_mut().unwrap().retain(|item| !matches(item)),
        "update" => {
            let items = target.as_array_mut().unwrap().iter_mut();
            items.filter(|item| matches(item)).for_each(|item| merge(item, &edit["value"]));
        }
        other => panic!("{other} is no known edit"),
    });
}

fn reason(pod: &str, objects: &[Value]) -> Option<Value> {
    let plan = json("plan", objects);
    plan["unschedulable"].as_array().unwrap().iter().find(|left| left["pod"] == pod).map(|left| left["reason"].clone())
}

#[test]
fn each_unschedulable_pod_has_its_explanation() {
    assert_pinned("pods.txt", &cases("pods.yaml"), |case| {
        text(&format!("explain pod/{}", last_pod(case)), &objects::of(case))
    });
}

#[test]
fn every_suggested_fix_places_the_pod() {
    for case in cases("pods.yaml") {
        let (name, pod, objects) = (&case["name"], last_pod(&case), objects::of(&case));
        let told = json(&format!("explain pod/{pod}"), &objects);
        assert_eq!(reason(&pod, &objects).as_ref(), Some(&told["reason"]), "{name}");
        let edited = told["fixes"].as_array().unwrap().iter().map(|edits| {
            let mut objects = objects.clone();
            edits.as_array().unwrap().iter().for_each(|edit| apply(edit, &mut objects));
            objects
        });
        let added = case["then"].as_array().map(|more| [&objects[..], more].concat());
        let reasons: Vec<_> = edited.chain(added).map(|objects| reason(&pod, &objects)).collect();
        assert!(!reasons.is_empty() && reasons.iter().all(Option::is_none), "{name}: {reasons:?}");
    }
}

#[test]
fn the_event_has_the_reason_the_first_fix_and_the_clash() {
    let objects = objects::of(&cases("pods.yaml")[1]);
    let expected = "NodePool default cannot launch a node with kubernetes.io/arch In [arm64], which the pod requires. \
        To fix it: in NodePool default, add arm64 to the values of kubernetes.io/arch in spec.template.spec.requirements. \
        In the way: spec.template.spec.requirements of NodePool default (kubernetes.io/arch In [amd64]); \
        spec.nodeSelector of the pod (kubernetes.io/arch In [arm64])";
    assert_eq!(json("explain pod/web-0", &objects)["event"], expected);
}

#[test]
fn a_pod_that_is_not_stuck_is_told_where_it_goes() {
    let told = text("explain pod/web-0 -n shop", &objects::of(&json!({})));
    assert!(told.starts_with("Pod shop/web-0 is not stuck: NodePool default would launch a node"), "{told}");
    assert_eq!(json("explain pod/web-0", &objects::running(&json!({})))["reason"], "it is bound to node node-1");
}

#[test]
fn a_name_that_is_not_there_gets_names_that_are() {
    let output = run("explain pod/web", &objects::of(&json!({})));
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("try pod/default/web-0"));
}
