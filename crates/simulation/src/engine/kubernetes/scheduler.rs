//! kube-scheduler's queue. It tries pods by priority and then in turn, and the replay picks each one's node.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tenon_model::{Pod, PodProfile, keys};
use tokio::time::Instant;

use super::alarm::{Alarms, Subject};
use super::view::{KnownPod, View};
use super::{preemption, volumes};
use crate::engine::object::{Object, items, text};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::world::World;

/// Each binding and each refusal is a request to the API server, and these limit the pace.
const WRITES_A_SECOND: u32 = 150;
const BURST: u32 = 100;

/// A pod's priority, when it was last queued, and its key.
type Entry = (Reverse<i32>, u64, String);

#[derive(Default)]
pub(super) struct Scheduler {
    /// The keys of pods that are new or edited.
    arrived: Vec<String>,
    active: BTreeSet<Entry>,
    /// Those that wait for a change that may help them.
    refused: BTreeSet<Entry>,
    /// Where each pod is in those two.
    entries: HashMap<String, Entry>,
    /// The pods that this scheduler has nominated, as opposed to a story.
    preemptors: BTreeSet<String>,
    is_retry_due: bool,
    serial: u64,
    /// When the writes so far will have been paid for.
    busy_until: Option<Instant>,
}

/// What one turn has found out about the pods of a profile that have no volumes. The profile is held so that its
/// address is not used again.
type Refusals = HashMap<*const PodProfile, (Arc<PodProfile>, String)>;

enum Outcome {
    Bound,
    /// With the reason and the message of the pod's condition.
    Refused(&'static str, String),
}

impl Scheduler {
    pub(super) fn retry_all(&mut self) {
        self.is_retry_due = true;
    }

    pub(super) fn note_pod(&mut self, before: Option<&PodSummary>, after: Option<&PodSummary>) {
        // A pod that leaves frees its room, and one that is bound may even out a spread or meet an affinity.
        let place = |pod: Option<&PodSummary>| pod.filter(|pod| pod.is_bound()).map(|pod| pod.is_deleting);
        self.is_retry_due |= place(before) != place(after);
        match (before, after.filter(|pod| !pod.is_bound())) {
            (Some(old), Some(new)) if (old.generation, &old.wanted_node) == (new.generation, &new.wanted_node) => {}
            (_, Some(new)) => self.arrived.push(new.key.clone()),
            (Some(old), None) if !old.is_bound() => {
                self.is_retry_due |= self.preemptors.remove(&old.key);
                self.forget(&old.key);
            }
            _ => {}
        }
    }

    fn forget(&mut self, key: &str) -> Option<Entry> {
        self.entries.remove(key).inspect(|entry| _ = self.active.remove(entry) || self.refused.remove(entry))
    }

    pub(super) fn work(&mut self, world: &mut World, view: &mut View, alarms: &mut Alarms) {
        for key in std::mem::take(&mut self.arrived) {
            let summary = world.store.pod(&key).filter(|pod| !pod.is_bound());
            let Some(known) = summary.and_then(|pod| view.pod(&world.store, pod)) else { continue };
            self.serial += 1;
            let entry = self.forget(&key).unwrap_or((Reverse(known.pod.profile.shape.priority), self.serial, key));
            self.entries.insert(entry.2.clone(), entry.clone());
            self.active.insert(entry);
        }
        if std::mem::take(&mut self.is_retry_due) {
            self.active.append(&mut self.refused);
        }
        let (mut refusals, interval) = (Refusals::new(), Duration::from_secs(1) / WRITES_A_SECOND);
        while !self.active.is_empty() {
            let next_write = self.busy_until.and_then(|until| until.checked_sub(interval * BURST));
            if next_write.is_some() && !alarms.has_come(next_write, || Subject::Anything) {
                return;
            }
            let Some((priority, _, key)) = self.active.pop_first() else { return };
            let Some(pod) = world.store.pod(&key).cloned() else { continue };
            let version = world.store.version;
            if let Outcome::Refused(reason, message) = self.attempt(world, view, &pod, &mut refusals) {
                refuse(world, &key, reason, &message);
                self.serial += 1;
                self.refused.insert((priority, self.serial, key.clone()));
                self.entries.insert(key.clone(), (priority, self.serial, key));
            }
            if world.store.version != version {
                self.busy_until =
                    Some(self.busy_until.max(Some(Instant::now())).unwrap_or_else(Instant::now) + interval);
            }
        }
    }

    fn attempt(
        &mut self,
        world: &mut World,
        view: &mut View,
        summary: &PodSummary,
        refusals: &mut Refusals,
    ) -> Outcome {
        let known = view.pod(&world.store, summary);
        let Some((KnownPod { pod, lacks_volume }, object)) = known.zip(world.store.get(Kind::Pod, &summary.key)) else {
            return Outcome::Refused("SchedulerError", "the pod cannot be read".into());
        };
        let is_anothers = !["", "default-scheduler"].contains(&text(&object["spec"]["schedulerName"]));
        let may_preempt = object["spec"]["preemptionPolicy"] != "Never";
        if !items(&object["spec"]["schedulingGates"]).is_empty() {
            return Outcome::Refused("SchedulingGated", "the pod has a gate".into());
        } else if is_anothers && !world.control_plane.has_other_schedulers {
            // Any other scheduler has reasons of its own, as one that waits for a whole gang does.
            return Outcome::Refused("Unschedulable", "the queue is full".into());
        } else if lacks_volume {
            return Outcome::Refused("Unschedulable", "a volume of the pod cannot be had".into());
        }
        let confined =
            if summary.has_resource_claim { view.devices.confine(&world.store, summary, pod) } else { Some(pod) };
        let Some(pod) = confined else { return Outcome::Refused("Unschedulable", "cannot allocate all claims".into()) };
        let is_like_others = pod.volumes.is_none() && summary.wanted_node.is_empty();
        if let Some((_, message)) = refusals.get(&Arc::as_ptr(&pod.profile)).filter(|_| is_like_others) {
            return Outcome::Refused("Unschedulable", message.clone());
        }

        let is_nominated = summary.is_pending() && !summary.wanted_node.is_empty();
        if is_nominated {
            view.release_room(summary);
        }
        if let Some(node) = choose(world, view, summary, &pod) {
            view.note_binding(&summary.key);
            bind(world, &summary.key, &node);
            if summary.has_resource_claim {
                view.devices.note_pod(&world.store, &summary.key, &node);
            }
            volumes::provision(world, &pod, &node);
            return Outcome::Bound;
        }

        // A pod keeps its nomination while its victims stop. After that it looks for others.
        let waits_for_victims = is_nominated && world.store.pods_on(&summary.wanted_node).any(|it| it.is_deleting);
        if waits_for_victims || (is_nominated && !self.preemptors.contains(&summary.key)) {
            view.keep_room(&summary.wanted_node, &summary.key);
        } else if may_preempt && preemption::preempt(world, view, summary, &pod) {
            self.preemptors.insert(summary.key.clone());
            return Outcome::Refused("Unschedulable", "pods of a lower priority are stopping".into());
        } else if is_nominated {
            world.store.change_pod(&summary.key, |it| it["status"]["nominatedNodeName"] = "".into());
        }
        let (nodes, tainted) = (view.node_names().len(), view.count_tainted(&pod.profile.shape));
        let message = format!("0/{nodes} nodes are available, of which {tainted} have an untolerated taint");
        if is_like_others {
            refusals.insert(Arc::as_ptr(&pod.profile), (pod.profile, message.clone()));
        }
        Outcome::Refused("Unschedulable", message)
    }
}

/// Binds the pod in the replay, and returns its node. One that names a node is tried there first.
fn choose(world: &mut World, view: &mut View, summary: &PodSummary, pod: &Pod) -> Option<String> {
    view.refresh(&world.store);
    if let Some(number) = view.number(&summary.wanted_node).filter(|number| view.replay.admits(pod, *number)) {
        view.replay.bind(pod, number);
        return Some(summary.wanted_node.clone());
    }
    let pods = if summary.is_daemon { &[] } else { std::slice::from_ref(pod) };
    let number = view.replay.place_in_order(pods, world.rng.seed()).pop()??;
    view.name(number).map(Into::into)
}

/// Only a new cause is written.
fn refuse(world: &mut World, key: &str, reason: &str, message: &str) {
    if world.store.get(Kind::Pod, key).is_some_and(|pod| pod.condition("PodScheduled")["message"] != message) {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
        world.store.change_pod(key, |pod| pod.set_condition(refusal));
    }
}

fn bind(world: &mut World, key: &str, node: &str) {
    world.note(format_args!("scheduler: {key} is bound to {node}"));
    let source = world.store.get(Kind::Node, node).filter(|_| world.control_plane.copies_topology_labels);
    let labels = source.map(|node| [keys::ZONE, keys::REGION].map(|key| (key, node.label(key).to_owned())));
    world.store.change_pod(key, |pod| {
        labels.into_iter().flatten().for_each(|(key, value)| pod["metadata"]["labels"][key] = value.into());
        pod["spec"]["nodeName"] = node.into();
        pod["status"].as_object_mut().into_iter().for_each(|status| _ = status.remove("nominatedNodeName"));
        pod.set_condition(json!({"type": "PodScheduled", "status": "True"}));
    });
}
