//! Files laid over a cluster, and the page that draws the outcome.

use serde_json::{Value, json};

use crate::{json, objects, run, text};

fn drifted(edit: &Value) -> Value {
    let mut objects = objects::running(&json!({}));
    objects.push(objects::pool("default", edit));
    json("plan", &objects)["drifted"].clone()
}

#[test]
fn an_edit_drifts_the_nodes_that_no_longer_match() {
    let zone = |zone| json!({"template": {"requirements": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}});
    assert_eq!(drifted(&zone("zone-b"))[0]["reason"], "RequirementsDrifted");
    assert_eq!(
        drifted(&json!({"template": {"expireAfter": "24h"}}))[0]["cause"],
        "the template changes in expireAfter"
    );
    for harmless in [zone("zone-a"), json!({"pool": {"weight": 5}}), json!({"template": {"expireAfter": "43200m"}})] {
        assert_eq!(drifted(&harmless), json!([]), "{harmless}");
    }
}

#[test]
fn adopted_nodes_are_consolidated_like_any_other() {
    let labels =
        json!({"karpenter.sh/nodepool": null, "karpenter.sh/capacity-type": null, "karpenter.sh/initialized": null});
    let mut objects = objects::running(&json!({"node": {"metadata": {"labels": labels}}}));
    objects.pop();
    assert_eq!(json("plan --consolidate", &objects)["moves"], json!([]));
    assert_eq!(json("plan --consolidate --adopt default", &objects)["moves"][0]["savingPerHour"], 0.7);
    assert_eq!(run("plan --adopt other", &objects).status.code(), Some(2));
}

#[test]
fn the_page_draws_both_sides_and_keeps_users_text_as_text() {
    let mut objects = objects::running(&json!({}));
    objects.push(objects::workload("Deployment", "api", &json!({"requests": {"cpu": 16}})));
    objects.last_mut().unwrap()["metadata"]["name"] = "<b>\"x".into();
    let page = text("plan --consolidate -o html", &objects);
    let (before, after) = page.split_once("<h2>After").unwrap();
    assert!(before.contains("1 pod without a node") && before.contains("node-1"));
    assert!(after.contains("<article class=\"launched\">") && after.contains("default/web-0: 1 of cpu"));
    assert!(after.contains("default/&#60;b&#62;&#34;x-0") && !page.contains("<b>\"x"));
    assert!(!["<script", "src=", "href=", "url("].iter().any(|fetch| page.contains(fetch)));
}
