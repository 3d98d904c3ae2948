//! kube-scheduler makes room for a pod by deleting pods of a lower priority. Here it pays no heed to their budgets.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::Pod;

use super::view::View;
use crate::engine::store::{Kind, PodSummary, Store};
use crate::engine::world::World;

/// It chooses among this many nodes on which it would help.
const CANDIDATES: usize = 100;

/// Deletes the victims on the node where they matter least, and nominates the pod to it. Says whether there was one.
pub(super) fn preempt(world: &mut World, view: &mut View, summary: &PodSummary, pod: &Pod) -> bool {
    if view.lowest_priority >= pod.profile.shape.priority {
        return false;
    }
    let is_allowed = |name: &&String| !summary.is_daemon || **name == summary.wanted_node;
    let nodes: Vec<String> = view.node_names().filter(is_allowed).cloned().collect();
    let found = nodes.into_iter().filter_map(|node| Some((victims(&world.store, view, pod, &node)?, node)));
    let harm =
        |(victims, _): &(Vec<(i32, String)>, String)| (victims.first().map(|(priority, _)| *priority), victims.len());
    let Some((victims, node)) = found.take(CANDIDATES).min_by_key(harm) else { return false };
    for (_, victim) in victims {
        world.note(format_args!("scheduler: {} preempts {victim}", summary.key));
        world.store.delete(Kind::Pod, &victim, None);
    }
    if !summary.is_daemon {
        view.keep_room(&node, &summary.key);
        world.store.change_pod(&summary.key, |pod| pod["status"]["nominatedNodeName"] = node.into());
    }
    true
}

/// The priorities and keys of the pods that must go, the highest first. As many as can stay do, the highest first.
fn victims(store: &Store, view: &mut View, pod: &Pod, node: &str) -> Option<Vec<(i32, String)>> {
    let priorities = store.pods_on(node).filter_map(|it| Some((view.pod(store, it)?.pod.profile.shape.priority, it)));
    let mut lower: Vec<_> = priorities.filter(|(priority, _)| *priority < pod.profile.shape.priority).collect();
    lower.sort_by_key(|(priority, it)| (it.is_deleting, Reverse(*priority), it.created_at));
    let mut going: BTreeSet<&str> = lower.iter().map(|(_, it)| &*it.key).collect();
    let mut fits_without = |going: &BTreeSet<&str>| {
        let emptier = view.with_pods(store, node, |it| !going.contains(&*it.key));
        let Some((emptier, number)) = emptier.zip(view.number(node)) else { return false };
        let checkpoint = view.replay.checkpoint();
        view.replay.remove(number);
        let number = view.replay.add_node(Arc::new(emptier));
        let fits = view.replay.admits(pod, number);
        view.replay.undo(checkpoint);
        fits
    };
    if going.is_empty() || !fits_without(&going) {
        return None;
    }
    lower.retain(|(_, it)| {
        going.remove(&*it.key);
        !fits_without(&going) && going.insert(&it.key)
    });
    Some(lower.into_iter().map(|(priority, it)| (priority, it.key.clone())).collect())
}
