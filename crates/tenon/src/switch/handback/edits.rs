//! The patches that take Tenon's marks off a fleet.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};
use tenon_api::names::annotation::NODE_POOL_HASH_VERSION;
use tenon_api::names::condition::DRIFTED;
use tenon_api::rollout;
use tenon_cluster::{CORDON_TAINT, HOLD_CORDON, MOVE};
use tenon_controller::halt_condition;
use tenon_ec2::names::annotation::HASH_VERSION as CLASS_HASH_VERSION;
use tenon_model::disruption::DisruptionReason;
use tenon_model::keys;

use crate::switch::{CLASS, Kind, NODE, POOL};

/// Every label, annotation and taint of Tenon's own has this prefix.
const PREFIX: &str = "tenon.sh/";
/// The label that a drain sets, and its value.
const OUT_OF_LOAD_BALANCERS: (&str, &str) = ("node.kubernetes.io/exclude-from-external-load-balancers", "karpenter");

/// A change to one object.
#[derive(Debug, PartialEq)]
pub(super) struct Edit {
    /// It is for the status if it has one.
    pub(super) patch: Value,
    /// What it does, as in `removed tenon.sh/hold`.
    pub(super) summary: String,
}

/// What the claims say about the other objects.
#[derive(Default)]
pub(super) struct Claims {
    /// The provider IDs of the nodes that a move has closed and not yet deleted.
    in_moves: BTreeSet<String>,
    /// The names of the pools, and of the classes, that have a claim with Tenon's hash.
    restamped_pools: BTreeSet<String>,
    restamped_classes: BTreeSet<String>,
}

impl Claims {
    pub(super) fn of(claims: &[DynamicObject]) -> Self {
        let mut found = Self::default();
        for claim in claims {
            let text = |pointer| claim.data.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
            if claim.annotations().contains_key(MOVE) && claim.metadata.deletion_timestamp.is_none() {
                found.in_moves.extend(text("/status/providerID"));
            }
            if has(claim, NODE_POOL_HASH_VERSION, tenon_api::HASH_VERSION) {
                found.restamped_pools.extend(claim.labels().get(keys::NODE_POOL).cloned());
            }
            if has(claim, CLASS_HASH_VERSION, tenon_ec2::HASH_VERSION) {
                found.restamped_classes.extend(text("/spec/nodeClassRef/name"));
            }
        }
        found
    }

    /// Whether a move has closed this Node, and would have opened it again if it had been undone.
    fn has_closed(&self, node: &DynamicObject) -> bool {
        let is_in_move = node.data["spec"]["providerID"].as_str().is_some_and(|id| self.in_moves.contains(id));
        is_in_move && node.metadata.deletion_timestamp.is_none()
    }

    /// Karpenter re-stamps claims only when their pool or class has a version other than its own. After a take-over
    /// that was cut short, some claims have Tenon's and their owner does not, and those would never drift again.
    fn missing_version(&self, kind: Kind, object: &DynamicObject) -> Option<(&'static str, &'static str)> {
        let (owners, key, version) = match kind {
            POOL => (&self.restamped_pools, NODE_POOL_HASH_VERSION, tenon_api::HASH_VERSION),
            CLASS => (&self.restamped_classes, CLASS_HASH_VERSION, tenon_ec2::HASH_VERSION),
            _ => return None,
        };
        (owners.contains(&object.name_any()) && !has(object, key, version)).then_some((key, version))
    }
}

fn has(object: &DynamicObject, annotation: &str, value: &str) -> bool {
    object.annotations().get(annotation).is_some_and(|found| found == value)
}

/// The merge patch for an object that needs one. It holds only for this version, since it may replace all the taints.
pub(super) fn edit(kind: Kind, object: &DynamicObject, claims: &Claims) -> Option<Edit> {
    let mut done = Vec::new();
    let mut metadata = Map::new();
    // Tenon's own labels and annotations mean nothing to Karpenter.
    for (field, marks) in [("labels", object.labels()), ("annotations", object.annotations())] {
        for key in marks.keys().filter(|key| key.starts_with(PREFIX)) {
            metadata.entry(field).or_insert(json!({}))[key] = Value::Null;
            done.push(format!("removed {key}"));
        }
    }
    if let Some((key, version)) = claims.missing_version(kind, object) {
        metadata.entry("annotations").or_insert(json!({}))[key] = version.into();
        done.push(format!("set {key}, so that Karpenter re-stamps the claims"));
    }
    // A Node that a move had tainted would otherwise stay without pods and traffic.
    let reopens = kind == NODE && claims.has_closed(object);
    let (label, value) = OUT_OF_LOAD_BALANCERS;
    if reopens && object.labels().get(label).is_some_and(|found| found == value) {
        metadata.entry("labels").or_insert(json!({}))[label] = Value::Null;
        done.push(format!("removed {label}"));
    }
    // A patch replaces the whole list of taints, so it must fail if the object has changed.
    metadata.insert("resourceVersion".into(), object.resource_version().into());
    let mut patch = json!({"metadata": metadata});

    if kind == NODE {
        let spec = &object.data["spec"];
        let key = |taint: &Value| taint["key"].as_str().unwrap_or_default().to_owned();
        // A cordon is lifted only if it is a hold's.
        let uncordons = object.annotations().contains_key(HOLD_CORDON);
        let goes = |taint: &&Value| match key(taint).as_str() {
            keys::DISRUPTED_TAINT => reopens,
            CORDON_TAINT => uncordons,
            key => key.starts_with(PREFIX),
        };
        let (gone, kept): (Vec<_>, Vec<_>) = spec["taints"].as_array().into_iter().flatten().partition(goes);
        if !gone.is_empty() {
            patch["spec"] = json!({"taints": kept});
            done.extend(gone.into_iter().map(|taint| format!("removed the taint {}", key(taint))));
        }
        if uncordons && spec["unschedulable"] == true {
            patch["spec"]["unschedulable"] = Value::Null;
            done.push("lifted the hold's cordon".into());
        }
    }
    (!done.is_empty()).then(|| Edit { patch, summary: done.join(", ") })
}

/// Karpenter never takes `Drifted` off a claim that had it at a re-stamp, even once the cause has gone. It finds every
/// cause again by itself but a hash that differs.
pub(super) fn clear_drifted(_: Kind, claim: &DynamicObject, _: &Claims) -> Option<Edit> {
    let goes =
        |it: &&Value| it["type"] == DRIFTED && it["reason"] != "NodePoolDrifted" && it["reason"] != "NodeClassDrift";
    let (gone, kept): (Vec<_>, Vec<_>) = claim.data["status"]["conditions"].as_array()?.iter().partition(goes);
    let patch = json!({"metadata": {"resourceVersion": claim.resource_version()}, "status": {"conditions": kept}});
    (!gone.is_empty()).then(|| Edit { patch, summary: format!("removed {DRIFTED}, for Karpenter to judge again") })
}

/// Karpenter would leave Tenon's own on the pool for ever.
pub(super) fn clear_conditions(_: Kind, pool: &DynamicObject, _: &Claims) -> Option<Edit> {
    let conditions = pool.data["status"]["conditions"].as_array()?.iter();
    let own: Vec<_> =
        DisruptionReason::ALL.map(halt_condition).into_iter().chain([rollout::CONDITION.into()]).collect();
    let (gone, kept): (Vec<_>, Vec<_>) = conditions.partition(|it| own.iter().any(|kind| it["type"] == **kind));
    let gone: Vec<_> = gone.iter().filter_map(|it| it["type"].as_str()).collect();
    let patch = json!({"metadata": {"resourceVersion": pool.resource_version()}, "status": {"conditions": kept}});
    (!gone.is_empty()).then(|| Edit { patch, summary: format!("removed {}", gone.join(", ")) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::switch::CLAIM;

    fn object(yaml: &str) -> DynamicObject {
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn drift_stays_only_if_karpenter_could_not_find_it_again() {
        for (reason, expected) in
            [("InstanceTypeNotFound", json!([{"type": "Ready"}])), ("NodePoolDrifted", Value::Null)]
        {
            let claim = object(&format!(
                "{{metadata: {{}}, status: {{conditions: [{{type: Ready}}, {{type: Drifted, reason: {reason}}}]}}}}"
            ));
            let patch = clear_drifted(CLAIM, &claim, &Claims::default()).map(|edit| edit.patch).unwrap_or_default();
            assert_eq!(patch["status"]["conditions"], expected);
        }
    }

    #[test]
    fn a_pool_loses_its_rollouts_record_and_tenons_conditions() {
        let pool = object(
            "{metadata: {annotations: {tenon.sh/rollout: x}}, status: {conditions: [{type: Ready}, {type: RolloutPaused}, {type: DriftedMovesHalted}]}}",
        );
        let [record, condition] =
            [edit, clear_conditions].map(|pass| pass(POOL, &pool, &Claims::default()).unwrap().patch);
        assert_eq!(record["metadata"]["annotations"], json!({rollout::STATE: null}));
        assert_eq!(condition["status"]["conditions"], json!([{"type": "Ready"}]));
    }

    #[test]
    fn only_tenons_marks_go() {
        let node = object(
            "{metadata: {resourceVersion: '7', labels: {fake.tenon.sh/cpu: '2'}, annotations: {tenon.sh/a: b, c: d}},
              spec: {taints: [{key: tenon.sh/hold}, {key: own}, {key: karpenter.sh/disrupted}]}}",
        );
        let expected = json!({
            "metadata": {"resourceVersion": "7", "annotations": {"tenon.sh/a": null}},
            "spec": {"taints": [{"key": "own"}, {"key": "karpenter.sh/disrupted"}]},
        });
        assert_eq!(edit(NODE, &node, &Claims::default()).unwrap().patch, expected);
        assert_eq!(edit(CLAIM, &object("{metadata: {annotations: {c: d}}}"), &Claims::default()), None);
    }

    #[test]
    fn a_holds_cordon_is_lifted_and_no_other() {
        let spec = |annotation: &str| {
            let spec = format!("{{unschedulable: true, taints: [{{key: {CORDON_TAINT}}}]}}");
            let node = object(&format!("{{metadata: {{annotations: {{{annotation}: x}}}}, spec: {spec}}}"));
            edit(NODE, &node, &Claims::default()).unwrap().patch["spec"].take()
        };
        assert_eq!(spec(HOLD_CORDON), json!({"unschedulable": null, "taints": []}));
        assert_eq!(spec("tenon.sh/hold-deadline"), Value::Null);
    }

    #[test]
    fn a_node_that_a_move_has_closed_is_opened_unless_its_drain_has_begun() {
        let node = object("{metadata: {}, spec: {providerID: id, taints: [{key: karpenter.sh/disrupted}]}}");
        for (deletion, is_opened) in [("null", true), ("'2020-01-01T00:00:00Z'", false)] {
            let metadata = format!("{{annotations: {{{MOVE}: x}}, deletionTimestamp: {deletion}}}");
            let claims = Claims::of(&[object(&format!("{{metadata: {metadata}, status: {{providerID: id}}}}"))]);
            assert_eq!(edit(NODE, &node, &claims).is_some(), is_opened);
        }
    }

    #[test]
    fn a_take_over_that_was_cut_short_leaves_the_owner_marked_for_restamping() {
        for (kind, key, ours) in [
            (POOL, NODE_POOL_HASH_VERSION, tenon_api::HASH_VERSION),
            (CLASS, CLASS_HASH_VERSION, tenon_ec2::HASH_VERSION),
        ] {
            let stamped = |version: &str| {
                let metadata =
                    format!("{{name: p, labels: {{karpenter.sh/nodepool: p}}, annotations: {{{key}: {version}}}}}");
                object(&format!("{{metadata: {metadata}, spec: {{nodeClassRef: {{name: p}}}}}}"))
            };
            let patched = |claim, owner| edit(kind, &stamped(owner), &Claims::of(&[stamped(claim)]));
            assert_eq!(patched(ours, "v3").unwrap().patch["metadata"]["annotations"], json!({key: ours}));
            assert_eq!((patched(ours, ours), patched("v3", "v3")), (None, None));
        }
    }
}
