//! The least that the bill could be for the pods that run.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tenon_model::{CapacityType, HoldMode, LabelSource, Node, PreferencePolicy, Price, Settings, Snapshot, keys};
use tenon_scheduler::{Progress, Scheduler};

/// The pods of the pools' nodes are planned afresh. The nodes that no plan could remove or launch again stay as they
/// are: those of static pools or of none, and those that fill a reservation.
pub(super) fn of(snapshot: Snapshot, settings: &Settings) -> Price {
    let stays = |node: &Arc<Node>| {
        snapshot.pools.iter().all(|pool| node.pool.as_ref() != Some(&pool.name))
            || node.label(keys::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
    };
    let (staying, others): (Vec<_>, Vec<_>) = snapshot.nodes.iter().cloned().partition(stays);
    let pods = others.iter().flat_map(|node| &node.pods).filter(|pod| pod.profile.daemon_set.is_none());
    let afresh = Snapshot { pending: pods.cloned().collect(), ..snapshot }.with_nodes(staying);

    // The plan only tells which pods some pool can take, so it need not be a good one.
    let (hold, preferences, threads) = (HoldMode::Auto, PreferencePolicy::Ignore, Some(NonZeroUsize::MIN));
    let mut scheduler = Scheduler::new(Settings { effort: 0, hold, preferences, threads, ..settings.clone() });
    let plan = scheduler.plan(&afresh, &Progress::default());
    scheduler.lower_bound_of_bill(&afresh, &plan)
}
