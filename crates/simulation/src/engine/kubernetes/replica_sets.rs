//! The controllers that keep a number of like pods: those of ReplicaSets, Jobs and operators.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tokio::time::Instant;

use super::alarm::{Alarms, Subject};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::workload::Owner;
use crate::engine::world::World;

pub(super) fn sync(world: &mut World, key: &str, alarms: &mut Alarms) {
    let live = world.store.pods_of(key).filter(|pod| !pod.is_deleting).count();
    let wanted = world.workloads.by_key.get(key).map_or(0, |workload| workload.wanted());
    for pod in surplus(world, key, live.saturating_sub(wanted)) {
        world.store.delete(Kind::Pod, &pod, None);
    }
    let World { store, workloads, rng, .. } = world;
    let Some(workload) = workloads.by_key.get_mut(key).filter(|workload| !workload.is_refused) else { return };

    // A scale-up has its pods at once, while a lost pod may have to wait for its successor.
    let filled = workload.status.filled.max(live).min(wanted);
    let lost = filled.saturating_sub(live);
    let short_since = (lost > 0).then(|| workload.status.short_since.unwrap_or_else(Instant::now));
    let due = short_since.map(|since| since + workload.replacement_delay).filter(|_| workload.owner != Owner::None);
    let is_due = alarms.has_come(due, || Subject::Workload(key.into()));
    for _ in 0..wanted - filled + if is_due { lost } else { 0 } {
        store.create(Kind::Pod, workload.pod(format_args!("{:08x}", rng.seed() >> 32)));
    }
    (workload.status.filled, workload.status.short_since) = (wanted, short_since.filter(|_| !is_due));

    // A run that has finished is not kept.
    if workload.owner == Owner::Job && workload.parent.is_some() && wanted == 0 {
        workloads.remove(key);
    }
}

/// The pods that a scale-down takes, in Kubernetes' order: those that have come least far, those with the lowest deletion
/// cost, those on a node with most of their like, and those that are younger by a power of two. Chance settles the rest.
fn surplus(world: &World, key: &str, count: usize) -> Vec<String> {
    if count == 0 {
        return Vec::new();
    }
    let live = |key| world.store.pods_of(key).filter(|pod| !pod.is_deleting);
    let parent = world.workloads.by_key.get(key).and_then(|own| world.workloads.by_key.get(own.parent.as_ref()?));
    let related = parent.map_or(vec![key], |parent| parent.status.children.iter().map(String::as_str).collect());
    let mut on_node = BTreeMap::<&str, usize>::new();
    related.into_iter().flat_map(live).for_each(|pod| *on_node.entry(&pod.node).or_default() += 1);
    let age = |pod: &PodSummary| pod.ready_at.unwrap_or(pod.created_at).elapsed().as_nanos().checked_ilog2();
    let mut pods: Vec<_> = live(key).collect();
    pods.sort_by_cached_key(|pod| {
        let progress = (pod.is_bound(), pod.has_started, pod.is_ready);
        (progress, pod.deletion_cost, Reverse(on_node.get(&*pod.node).copied()), age(pod), Reverse(&pod.name))
    });
    pods.iter().take(count).map(|pod| pod.key.clone()).collect()
}
