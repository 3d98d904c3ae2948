//! The Deployment controller, which moves replicas from one ReplicaSet to the next.

use tenon_model::keys::POD_TEMPLATE_HASH;

use super::alarm::{Alarms, Subject};
use crate::engine::object::count_of;
use crate::engine::store::PodSummary;
use crate::engine::workload::{Owner, Update, Workload};
use crate::engine::world::World;

/// One ReplicaSet.
struct Revision {
    key: String,
    replicas: usize,
    available: usize,
    /// With those that are stopping.
    pods: usize,
}

/// Whether a pod has been ready for as long as its workload asks. If it will have been, the workload is looked at then.
pub(super) fn is_available(pod: &PodSummary, workload: &Workload, alarms: &mut Alarms) -> bool {
    let time = pod.ready_at.filter(|_| pod.is_healthy()).map(|since| since + workload.strategy.min_ready);
    alarms.has_come(time, || Subject::Workload(workload.key()))
}

pub(super) fn sync(world: &mut World, key: &str, alarms: &mut Alarms) {
    let World { store, workloads, .. } = world;
    let Some(deployment) = workloads.by_key.get_mut(key) else { return };
    if deployment.revision.is_empty() {
        deployment.restart();
        workloads.edited.insert(key.into());
    }
    let was_scaled = std::mem::replace(&mut deployment.status.scaled_to, deployment.replicas) != deployment.replicas;
    let newest = workloads.by_key[key].status.children.last().and_then(|child| workloads.by_key.get(child));
    if newest.is_none_or(|set| set.revision != workloads.by_key[key].revision) {
        let Workload { name, revision, .. } = &workloads.by_key[key];
        let set = workloads.by_key[key].child(
            Owner::ReplicaSet,
            &format!("{name}-{revision}"),
            &[(POD_TEMPLATE_HASH, revision)],
        );
        workloads.push(set);
    }

    // Only a rollout needs to know which pods are available.
    let deployment = &workloads.by_key[key];
    let is_rolling = deployment.status.children.len() > 1;
    let revision = |key: &String| {
        let pods = store.pods_of(key).filter(|_| is_rolling);
        let available = pods.clone().filter(|pod| is_available(pod, deployment, alarms)).count();
        let replicas = workloads.by_key.get(key).map_or(0, |set| set.replicas);
        Revision { key: key.clone(), replicas, available: available.min(replicas), pods: pods.count() }
    };
    let mut revisions: Vec<_> = deployment.status.children.iter().map(revision).collect();
    scale(deployment, &mut revisions, was_scaled);

    let newest = revisions.len().saturating_sub(1);
    for (index, Revision { key, replicas, pods, .. }) in revisions.into_iter().enumerate() {
        if workloads.by_key.get(&key).is_some_and(|set| set.replicas != replicas) {
            workloads.edit(&key).into_iter().for_each(|set| set.replicas = replicas);
        }
        if index < newest && replicas + pods == 0 {
            workloads.remove(&key);
        }
    }
}

/// Sets the replicas of each revision. The newest is the last.
fn scale(deployment: &Workload, revisions: &mut [Revision], was_scaled: bool) {
    let (wanted, strategy) = (deployment.replicas, &deployment.strategy);
    let surge = count_of(&strategy.max_surge, wanted, true).unwrap_or(wanted.div_ceil(4));
    let unavailable = count_of(&strategy.max_unavailable, wanted, false).unwrap_or(wanted / 4);
    let least_available = wanted.saturating_sub(if surge == 0 { unavailable.max(1) } else { unavailable });
    if was_scaled && strategy.update == Update::Rolling {
        scale_in_proportion(revisions, wanted, surge);
    }
    let Some((new, old)) = revisions.split_last_mut() else { return };
    if strategy.update == Update::Recreate {
        old.iter_mut().for_each(|set| set.replicas = 0);
        new.replicas = if old.iter().all(|set| set.pods == 0) { wanted } else { 0 };
        return;
    }
    let old_replicas: usize = old.iter().map(|set| set.replicas).sum();
    new.replicas = wanted.saturating_add(surge).saturating_sub(old_replicas).max(new.replicas).min(wanted);

    // Old pods that are not available go first, as far as the new ones that are not yet available leave a margin.
    let mut margin = (old_replicas + new.available.min(new.replicas)).saturating_sub(least_available);
    for set in old.iter_mut() {
        let taken = margin.min(set.replicas.saturating_sub(set.available));
        (set.replicas, margin) = (set.replicas - taken, margin - taken);
    }
    let available = old.iter().map(|set| set.available.min(set.replicas)).sum::<usize>() + new.available;
    let mut spare = available.saturating_sub(least_available).min(margin);
    for set in old {
        let taken = spare.min(set.replicas);
        (set.replicas, spare) = (set.replicas - taken, spare - taken);
    }
}

/// A change of replicas in the middle of a rollout is shared among the revisions by their sizes.
fn scale_in_proportion(revisions: &mut [Revision], wanted: usize, surge: usize) {
    let mut active: Vec<_> = revisions.iter_mut().filter(|set| set.replicas > 0).collect();
    let mut left = if active.len() > 1 && wanted > 0 { wanted.saturating_add(surge.min(wanted)) } else { wanted };
    let mut before: usize = active.iter().map(|set| set.replicas).sum();
    active.sort_by_key(|set| set.replicas);
    for set in active {
        let share = (left * set.replicas + before / 2) / before;
        (before, left, set.replicas) = (before - set.replicas, left - share, share);
    }
}
