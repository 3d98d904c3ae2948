//! Takes the input's Nodes and NodeClaims into the engine, as a fleet at rest.
//!
//! Files leave out much that a controller writes, so each claim is completed. Moves, holds and launches that were under
//! way are left behind, and the controller begins them anew if it wants to.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_api::names::annotation::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use tenon_api::names::{TERMINATION_FINALIZER, condition, drift};
use tenon_api::{HASH_VERSION, NodeClassRef, NodePool};
use tenon_cloudprovider::Instance;
use tenon_cluster::{CORDON_TAINT, HOLD_CORDON, MOVE, REPLACES};
use tenon_model::{Resources, keys};

use crate::engine::cloud::{Machine, offering_in};
use crate::engine::object::{Object, entries, stamp, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// A claim that does not say how old it is has been there for this long.
const USUAL_AGE: Duration = Duration::from_mins(30);

/// `shift` is added to the claims' times. The pools must be there, as the fleet was launched from them.
pub(super) fn install(world: &mut World, nodes: &[&Value], claims: &[&Value], shift: SignedDuration) {
    let by_instance = claims.iter().filter(|it| !it.provider_id().is_empty()).map(|it| (it.provider_id(), *it));
    let by_instance: BTreeMap<_, _> = by_instance.collect();
    let pools = world.store.all(Kind::Pool).filter_map(|pool| NodePool::deserialize(pool).ok());
    let pools: BTreeMap<_, _> = pools.filter_map(|pool| Some((pool.metadata.name.clone()?, pool))).collect();
    for written in nodes {
        let (mut node, known) = (at_rest(written), by_instance.get(written.provider_id()).copied());
        let pool = [known, Some(*written)].into_iter().flatten().find_map(|it| pools.get(it.label(keys::NODE_POOL)));
        let claim = pool.map(|pool| claim(world, (known, &node), pool, shift));
        let claim = claim.and_then(|claim| {
            let name = claim.name().to_owned();
            world.store.restore(Kind::Claim, claim)?;
            world.store.get(Kind::Claim, &name).cloned()
        });
        if let Some(claim) = &claim {
            known.into_iter().for_each(|known| note_gained_labels(world, &node, known, claim));
            let owned = [
                (keys::NODE_POOL, claim.label(keys::NODE_POOL)),
                (keys::REGISTERED, "true"),
                (keys::INITIALIZED, "true"),
            ];
            owned.into_iter().for_each(|(key, value)| node["metadata"]["labels"][key] = value.into());
            (node["metadata"]["finalizers"], node["metadata"]["ownerReferences"]) =
                (json!([TERMINATION_FINALIZER]), owned_by(claim));
        }
        let machine = machine(world, &node, claim.as_ref());
        world.cloud.add(machine);
        world.store.create(Kind::Node, node);
        if let Some(claim) = claim.filter(|_| written.is_deleting() || known.is_some_and(Object::is_deleting)) {
            world.store.delete(Kind::Claim, claim.name(), None);
        }
    }
}

fn owned_by(owner: &Value) -> Value {
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid()}])
}

/// The Node under its canonical labels, without an autoscaler's marks, and with its name as its provider ID.
fn at_rest(written: &Value) -> Value {
    let labels =
        entries(&written["metadata"]["labels"]).map(|(key, value)| (keys::canonical(key).to_owned(), value.clone()));
    let mut labels: Map<_, _> = labels.collect();
    labels.entry(keys::HOSTNAME).or_insert_with(|| written.name().into());
    let has_holds_cordon = !written.annotation(HOLD_CORDON).is_empty();
    let is_mark = |key: &str| {
        key.starts_with("tenon.sh/")
            || [keys::DISRUPTED_TAINT, keys::UNREGISTERED_TAINT].contains(&key)
            || (has_holds_cordon && key == CORDON_TAINT)
    };
    let unschedulable = if has_holds_cordon { &Value::Null } else { &written["spec"]["unschedulable"] };
    let taints: Vec<_> = written.taints().iter().filter(|taint| !is_mark(text(&taint["key"]))).collect();
    let annotations = entries(&written["metadata"]["annotations"]).filter(|(key, _)| !is_mark(key));
    let annotations: BTreeMap<_, _> = annotations.collect();
    let status = &written["status"];
    let either = |first: &str, second: &str| if status[first].is_null() { &status[second] } else { &status[first] };
    let mut node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": written.name(), "labels": labels, "annotations": annotations},
        "spec": {"providerID": written.name(), "taints": taints, "unschedulable": unschedulable},
        "status": {
            "capacity": either("capacity", "allocatable"),
            "allocatable": either("allocatable", "capacity"),
            "conditions": status["conditions"],
        },
    });
    if node.condition("Ready").is_null() {
        node.set_condition(json!({"type": "Ready", "status": "True"}));
    }
    node
}

/// The Node's own claim, or one for a Node that has only its pool's label.
fn claim(world: &World, (known, node): (Option<&Value>, &Value), pool: &NodePool, shift: SignedDuration) -> Value {
    let template = &pool.spec.template.spec;
    let made_up = || json!({"metadata": {"name": node.name(), "labels": node["metadata"]["labels"]}, "spec": template.claim_spec(Vec::new(), BTreeMap::new())});
    let mut claim = known.cloned().unwrap_or_else(made_up);
    let created = text(&claim["metadata"]["creationTimestamp"]).parse::<Timestamp>().ok();
    let now = world.clock.now();
    let created =
        stamp(created.and_then(|time| time.checked_add(shift).ok()).map_or(now - USUAL_AGE, |time| time.min(now)));
    let class = NodeClassRef::deserialize(&claim["spec"]["nodeClassRef"]).unwrap_or_default();

    // A claim that had drifted stays so: by its hash if its pool was edited, and otherwise by its image.
    let drifted = claim.is(condition::DRIFTED).then(|| text(&claim.condition(condition::DRIFTED)["reason"]));
    let hash = if drifted == Some(drift::NODE_POOL) { "earlier".into() } else { pool.template_hash() };
    let has_old_image = drifted.is_some_and(|reason| ![drift::NODE_POOL, drift::REQUIREMENTS].contains(&reason));
    let image = if has_old_image { "earlier".into() } else { world.cloud.image_id_of(&class) };
    let met =
        |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": created});
    let conditions = [condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED, condition::READY].map(met);

    // The pool's requirements are held against the claim's labels, of which a file may give only a few.
    let sold_as = offering_in(world.cloud.listed_for(&class), node).map(|(kind, offering)| kind.node_labels(offering));
    let implied = sold_as.iter().flat_map(|labels| labels.iter()).map(|(key, value)| (key.to_string(), json!(**value)));
    let mut labels: Value = implied.collect::<Map<_, _>>().into();
    json_patch::merge(&mut labels, &json!({keys::NODE_POOL: pool.metadata.name}));
    entries(&claim["metadata"]["labels"]).for_each(|(key, value)| labels[key] = value.clone());
    let owner = world.store.get(Kind::Pool, text(&labels[keys::NODE_POOL])).map(owned_by);
    let patch = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {
            "uid": format!("uid-of-{}", claim.name()), "generation": 1, "creationTimestamp": created, "labels": labels,
            "deletionTimestamp": null, "deletionGracePeriodSeconds": null, "managedFields": null,
            "finalizers": [TERMINATION_FINALIZER], "ownerReferences": owner,
            "annotations": {NODE_POOL_HASH: hash, NODE_POOL_HASH_VERSION: HASH_VERSION, MOVE: null, REPLACES: null},
        },
    });
    json_patch::merge(&mut claim, &patch);
    claim["status"] = json!({
        "providerID": node.name(), "nodeName": node.name(), "imageID": image, "conditions": conditions,
        "capacity": node["status"]["capacity"], "allocatable": node["status"]["allocatable"],
    });
    claim
}

/// New nodes of a pool get the labels that all of its Nodes have beyond their claims', as its daemons would add them.
fn note_gained_labels(world: &mut World, node: &Value, written: &Value, claim: &Value) {
    let class = NodeClassRef::deserialize(&claim["spec"]["nodeClassRef"]).unwrap_or_default();
    let Some(class) = world.cloud.classes.get_mut(&class) else { return };
    let is_gained = |key: &str| {
        let is_kubernetes_own =
            key.split('/').next().is_some_and(|domain| domain.ends_with("kubernetes.io") || domain == "karpenter.sh");
        written.label(key).is_empty()
            && !class.listed.decides(key)
            && (!is_kubernetes_own || key.starts_with("feature."))
    };
    let own = entries(&node["metadata"]["labels"]).filter(|(key, _)| is_gained(key));
    let own: Map<_, _> = own.map(|(key, value)| (key.into(), value.clone())).collect();
    let shared = class.gained_labels.entry(claim.label(keys::NODE_POOL).into()).or_insert_with(|| own.clone().into());
    shared.as_object_mut().into_iter().for_each(|shared| shared.retain(|key, value| own.get(key) == Some(value)));
}

fn machine(world: &World, node: &Value, claim: Option<&Value>) -> Machine {
    let resources = |list: &Value| {
        entries(list).filter_map(|(name, it)| Some((name, text(it).parse().ok()?))).collect::<Resources>()
    };
    let instance = Instance {
        provider_id: node.name().into(),
        claim: claim.map(|claim| claim.name().into()),
        token: None,
        image_id: claim.map_or("", |claim| text(&claim["status"]["imageID"])).into(),
        labels: entries(&node["metadata"]["labels"]).map(|(key, value)| (key, text(value))).collect(),
        annotations: BTreeMap::new(),
        capacity: resources(&node["status"]["capacity"]),
        allocatable: resources(&node["status"]["allocatable"]),
        launched_at: world.clock.now() - USUAL_AGE,
        terminating: false,
    };
    let class = claim.and_then(|claim| NodeClassRef::deserialize(&claim["spec"]["nodeClassRef"]).ok());
    let sold_as = class.and_then(|class| offering_in(world.cloud.listed_for(&class), node));
    let machine = Machine::running(instance, claim.map_or("", Object::uid), sold_as);
    // Its devices are those of the input's ResourceSlices.
    Machine { ready_at: machine.ready_at.filter(|_| node.is("Ready")), unpublished: Vec::new(), ..machine }
}
