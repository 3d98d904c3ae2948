//! Applies objects to the engine, as `kubectl apply` does.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_api::names::annotation::MAX_DOLLARS_PER_HOUR;
use tenon_api::rollout;
use tenon_manifests::WorkloadManifest;

use super::input::{Applied, Edit, Timing};
use super::running::Declared;
use super::{templates, volumes};
use crate::engine::cloud::NodeClass;
use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, PodTimes, Runs, Strategy, Update, Workload};
use crate::engine::world::World;

/// The kinds that are stored as they are written.
pub(super) const PLAIN_KINDS: [(&str, Kind); 23] = [
    ("NodePool", Kind::Pool),
    ("NodeOverlay", Kind::Overlay),
    ("Commitment", Kind::Commitment),
    ("CapacityQuota", Kind::Quota),
    ("CapacityBuffer", Kind::Buffer),
    ("ProvisioningRequest", Kind::Request),
    ("PodTemplate", Kind::Template),
    ("ResourceQuota", Kind::ResourceQuota),
    ("LimitRange", Kind::LimitRange),
    ("PriorityClass", Kind::PriorityClass),
    ("RuntimeClass", Kind::RuntimeClass),
    ("Namespace", Kind::Namespace),
    ("Service", Kind::Service),
    ("PodDisruptionBudget", Kind::Pdb),
    ("HorizontalPodAutoscaler", Kind::Hpa),
    ("StorageClass", Kind::StorageClass),
    ("CSIDriver", Kind::CsiDriver),
    ("PersistentVolume", Kind::Volume),
    ("PersistentVolumeClaim", Kind::Pvc),
    ("DeviceClass", Kind::DeviceClass),
    ("ResourceClaim", Kind::ResourceClaim),
    ("ResourceClaimTemplate", Kind::ClaimTemplate),
    ("ResourceSlice", Kind::Slice),
];

/// What tells whether a later manifest is an edit.
pub(super) struct Applier {
    pub(super) timing: Timing,
    pub(super) declared: Declared,
    /// Of each workload's template as it was last written, by the workload's key.
    pub(super) digests: BTreeMap<String, u64>,
}

/// Stores an object of a plain kind, and says how that changes one that was there and steers the controller.
pub(super) fn store(world: &mut World, written: &Value) -> Option<&'static str> {
    let (_, kind) = PLAIN_KINDS.into_iter().find(|(name, _)| written["kind"] == *name)?;
    let mut object = written.clone();
    let bookkeeping =
        json!({"finalizers": null, "ownerReferences": null, "managedFields": null, "deletionTimestamp": null});
    json_patch::merge(&mut object["metadata"], &bookkeeping);
    // A rollout's record names the real cloud's images. The controller begins another if nodes have drifted.
    if let Some(annotations) = object["metadata"].get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| key != rollout::STATE && key != rollout::REQUEST);
    }
    if kind.steers_controller() || matches!(kind, Kind::Pdb | Kind::ResourceClaim) {
        json_patch::merge(&mut object, &json!({"status": null}));
    }
    volumes::prepare(kind, &mut object);
    let Some(known) = world.store.get(kind, &object.key()).filter(|known| known.namespace() == object.namespace())
    else {
        world.store.create(kind, object);
        return None;
    };
    // A claim keeps the volume that it has been given.
    let is_edit =
        known["spec"] != object["spec"] && (kind.steers_controller() || matches!(kind, Kind::Pdb | Kind::Service));
    let cap = |object: &Value| object["metadata"]["annotations"][MAX_DOLLARS_PER_HOUR].clone();
    let new_cap = (cap(known) != cap(&object)).then(|| cap(&object));
    world.store.update(kind, &object.key(), |known| {
        if is_edit {
            known["spec"] = object["spec"].take();
        }
        if kind == Kind::Template {
            known["template"] = object["template"].take();
        }
        let mut metadata =
            json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
        json_patch::merge(&mut known["metadata"], &metadata);
        // Other annotations may be the controller's, and stay. A cap that the manifest lacks is lifted, as in a plan.
        if let Some(cap) = &new_cap {
            json_patch::merge(&mut known["metadata"], &json!({"annotations": {MAX_DOLLARS_PER_HOUR: cap}}));
        }
    });
    let change = if is_edit { Some("its spec changes") } else { new_cap.map(|_| "its cap in dollars changes") };
    change.filter(|_| kind.steers_controller())
}

/// The cloud sells these catalogs from now on.
pub(super) fn set_catalogs(world: &mut World, applied: &Applied) {
    for (reference, catalog) in &applied.catalogs {
        let new =
            NodeClass { listed: catalog.clone(), edition: 0, drift_reason: "AMIDrift", gained_labels: BTreeMap::new() };
        world.cloud.classes.entry(reference.clone()).or_insert(new).listed = catalog.clone();
    }
}

impl Applier {
    /// Returns what differs from what the cluster ran with, and may replace a node or a pod. Pods and Nodes are left out.
    pub(super) fn apply(&mut self, world: &mut World, applied: &Applied) -> Vec<Edit> {
        let mut edits = Vec::new();
        set_catalogs(world, applied);
        for (name, reason) in &applied.drifted_classes {
            for (reference, class) in world.cloud.classes.iter_mut().filter(|(reference, _)| reference.name == *name) {
                (class.edition, class.drift_reason) = (class.edition + 1, reason);
                edits.push(Edit { object: format!("{} {name}", reference.kind), change: "its nodes drift".into() });
            }
        }
        for object in applied.objects.stored.iter().map(|it| &it.object) {
            if let Some(change) = store(world, object) {
                let object = format!("{} {}", text(&object["kind"]), object.name());
                edits.push(Edit { object, change: change.into() });
            }
        }
        let claims =
            applied.objects.stored.iter().map(|it| &it.object).filter(|it| it["kind"] == "PersistentVolumeClaim");
        let templates = applied.objects.workloads.iter().flat_map(|it| &it.claim_templates);
        claims.chain(templates).for_each(|claim| volumes::supply_class(&mut world.store, claim));
        for manifest in &applied.objects.workloads {
            let object = format!("{} {}/{}", manifest.kind, manifest.namespace, manifest.name);
            edits.extend(self.apply_workload(world, manifest).map(|change| Edit { object, change }));
        }
        edits
    }

    fn apply_workload(&mut self, world: &mut World, manifest: &WorkloadManifest) -> Option<String> {
        let mut new = workload(manifest, self.timing);
        let key = new.key();
        let earlier =
            manifest.digest.and_then(|digest| self.digests.insert(key.clone(), digest)).or(manifest.earlier_digest);
        let is_rewritten = earlier.zip(manifest.digest).map(|(before, after)| before != after);
        let is_daemon = new.owner == Owner::DaemonSet;
        let earlier_template = manifest.earlier_template.clone().map(|mut template| {
            templates::prepare(&mut template, &manifest.namespace);
            template
        });
        let Some(old) = world.workloads.edit(&key) else {
            // Any other workload that is new has only pods to add, which a plan shows.
            let is_known =
                earlier_template.map_or(manifest.is_created, |it| templates::could_have_made(&new.template, &it, None));
            world.workloads.push(new);
            return (is_daemon && manifest.may_be_edit && !is_known).then(|| "it is new".into());
        };

        // Without an earlier manifest, only the pods can tell whether the template is another.
        let declared = self.declared.get(&key).or(earlier_template.as_ref());
        let differs = || {
            let mut running = earlier_template.clone().unwrap_or_else(|| old.template.clone());
            if is_daemon && earlier_template.is_none() {
                running["spec"]["affinity"] = new.template["spec"]["affinity"].clone();
            }
            manifest.may_be_edit
                && manifest.digest.is_some()
                && !templates::could_have_made(&new.template, &running, declared)
        };
        let has_new_template = is_rewritten.unwrap_or_else(differs);
        if has_new_template || is_daemon {
            declared
                .into_iter()
                .for_each(|declared| templates::add_injected(&mut new.template, &old.template, declared));
            old.template = new.template;
        }
        if has_new_template {
            old.restart();
        }
        let before = old.replicas;
        old.replicas = if manifest.has_fixed_replicas { new.replicas } else { new.replicas.max(before) };
        (old.times, old.strategy, old.completions, old.runs) = (new.times, new.strategy, new.completions, new.runs);
        (old.claim_templates, old.is_refused) = (new.claim_templates, new.is_refused && has_new_template);
        let shrinks = manifest.may_be_edit && old.replicas < before;
        let scaled = shrinks.then(|| format!("it goes from {before} to {} replicas", old.replicas));
        has_new_template.then(|| "its pod template changes".into()).or(scaled)
    }
}

fn workload(manifest: &WorkloadManifest, timing: Timing) -> Workload {
    let (settings, owner, mut template) = (&manifest.settings, Owner::named(manifest.kind), manifest.template.clone());
    templates::prepare(&mut template, &manifest.namespace);
    let update = match &*settings.update {
        "Recreate" => Update::Recreate,
        "OnDelete" => Update::OnDelete,
        _ => Update::Rolling,
    };
    let run = timing.job_run.filter(|_| matches!(owner, Owner::Job | Owner::CronJob));
    let schedule = settings.schedule.clone().filter(|_| run.is_some() && manifest.replicas > 0);
    let amount = |written: &Value| text(written).parse::<u64>().map_or_else(|_| written.clone(), Value::from);
    Workload {
        replicas: manifest.replicas as usize,
        is_refused: manifest.is_refused,
        times: PodTimes {
            start: timing.pod_start + settings.probe_delay,
            stop: Some(timing.pod_stop + settings.pre_stop),
            run,
        },
        strategy: Strategy {
            update,
            max_surge: amount(&settings.max_surge),
            max_unavailable: amount(&settings.max_unavailable),
            min_ready: settings.min_ready,
            is_parallel: settings.is_parallel,
            first_ordinal: manifest.first_ordinal,
        },
        completions: settings.completions.map(|count| count as usize),
        runs: schedule.map(|schedule| Runs { schedule, may_overlap: settings.may_overlap }),
        claim_templates: manifest.claim_templates.clone(),
        custom_kind: (owner == Owner::Other).then(|| ["v1".into(), manifest.kind.into()]),
        ..Workload::of(owner, &manifest.name, template)
    }
}
