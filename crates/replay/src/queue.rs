//! The order in which pods are tried, and the choice of a node for each.

use std::cmp::Reverse;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;
use tenon_model::{Plan, Pod, Snapshot};

use crate::class::Class;
use crate::filter::{ClassView, Filter};
use crate::score;
use crate::state::{Checkpoint, Replay};

/// When added nodes start to take pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeArrival {
    /// All are there before the first pod is placed.
    Together,
    /// Each takes all the pods that it can before the next one is there.
    OneByOne,
}

impl Replay {
    /// Where kube-scheduler would put each pending pod if the plan's claims were launched at their cheapest offerings.
    /// The claim with index `i` is node `snapshot.nodes.len() + i`.
    pub fn of_plan(snapshot: &Snapshot, plan: &Plan, arrival: NodeArrival, seed: u64) -> Vec<Option<usize>> {
        let mut replay = Self::new(snapshot);
        let added: Vec<usize> = plan.claims.iter().map(|claim| replay.add(claim)).collect();
        let late = if arrival == NodeArrival::OneByOne { &added[..] } else { &[] };
        replay.place_while_nodes_arrive(&snapshot.pending, late, seed)
    }

    /// Places the pods, and returns the node of each, or `None` for one that stays pending.
    ///
    /// Higher priorities go first. The seed decides the order otherwise, the nodes that are scored, and ties. A pod
    /// that finds no node is tried again while others make progress.
    pub fn place(&mut self, pods: &[Pod], seed: u64) -> Vec<Option<usize>> {
        self.place_while_nodes_arrive(pods, &[], seed)
    }

    /// As [`Self::place`], but the `late` nodes are missing at first and come in the order given, each once no more
    /// pods can be placed without it.
    pub fn place_while_nodes_arrive(&mut self, pods: &[Pod], late: &[usize], seed: u64) -> Vec<Option<usize>> {
        let late: Vec<usize> = late.iter().copied().filter(|&node| self.mark_gone(node)).collect();
        run(self, pods, PodArrival::Together, &late, seed)
    }

    /// As [`Self::place`], but the pods come one after another in the order given.
    pub fn place_in_order(&mut self, pods: &[Pod], seed: u64) -> Vec<Option<usize>> {
        run(self, pods, PodArrival::InOrder, &[], seed)
    }

    /// Whether the node passes every filter for this pod now. The pod is not bound.
    pub fn admits(&mut self, pod: &Pod, node: usize) -> bool {
        let profile_id = self.profiles.intern(&pod.profile);
        let class = self.take_class(profile_id);
        let view = ClassView::new(self, &class);
        let passes = self.nodes.is_present(node) && view.quick_filter()(node) && Filter::new(view, pod).passes(node);
        self.give_back(class);
        passes
    }

    /// The nodes among which kube-scheduler would pick at random for this pod now, if it scored every node. The pod is
    /// not bound.
    pub fn best_nodes(&mut self, pod: &Pod) -> Vec<usize> {
        let profile_id = self.profiles.intern(&pod.profile);
        let class = self.take_class(profile_id);
        let view = ClassView::new(self, &class);
        let (passes_quick, filter) = (view.quick_filter(), Filter::new(view, pod));
        let mut feasible = view.nodes.search_order.clone();
        feasible.retain(move |&node| passes_quick(node) && filter.passes(node));
        score::keep_best(view, &mut feasible);
        self.give_back(class);
        feasible
    }
}

/// How many feasible nodes kube-scheduler looks for in a cluster of this size.
fn nodes_to_score(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100)
}

/// A class, and what its failures have shown.
struct ClassQueue {
    class: Class,
    /// After a failure: the nodes that may still admit it, and how many late nodes had arrived by then.
    shortlist: Option<(Vec<usize>, usize)>,
    /// When a pod without volumes last failed. Until something changes, all the others would fail too.
    stalled_at: Option<Checkpoint>,
}

struct Run<'a> {
    replay: &'a mut Replay,
    random: SmallRng,
    /// Where in the search order the next search starts.
    cursor: usize,
    /// The late nodes that have arrived.
    arrived: &'a [usize],
}

/// The order in which pods come to the scheduler.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PodArrival {
    /// All at once, so that priority and then chance decide.
    Together,
    InOrder,
}

fn run(replay: &mut Replay, pods: &[Pod], arrival: PodArrival, late: &[usize], seed: u64) -> Vec<Option<usize>> {
    let (mut queues, queue_of) = queues_by_profile(replay, pods);
    let mut random = SmallRng::seed_from_u64(seed);

    // kube-scheduler takes the highest priority first. Among equals the order cannot be foreseen, and nor can the node
    // at which its last search stopped.
    let mut waiting: Vec<usize> = (0..pods.len()).collect();
    if arrival == PodArrival::Together {
        waiting.shuffle(&mut random);
        waiting.sort_by_key(|&pod| Reverse(pods[pod].profile.shape.priority));
    }
    let cursor = random.random_range(0..replay.nodes.search_order.len().max(1));
    let mut run = Run { replay, random, cursor, arrived: &[] };
    let mut targets = vec![None; pods.len()];

    // Each late node comes once the others have taken all that they can. Pods are tried again only while a binding
    // may have opened a domain to one of them.
    for arrived in 0..=late.len() {
        run.arrived = &late[..arrived];
        if let Some(&node) = run.arrived.last() {
            run.replay.mark_present(node);
        }
        loop {
            let (before, mut may_unblock) = (waiting.len(), false);
            waiting.retain(|&pod| {
                let queue = &mut queues[queue_of[pod]];
                targets[pod] = run.attempt(&pods[pod], queue);
                may_unblock |= targets[pod].is_none() && queue.class.waits_on_pods();
                targets[pod].is_none()
            });
            if waiting.len() == before || !may_unblock {
                break;
            }
        }
    }
    queues.into_iter().for_each(|queue| run.replay.give_back(queue.class));
    targets
}

/// A queue for each profile, and the index of each pod's.
fn queues_by_profile(replay: &mut Replay, pods: &[Pod]) -> (Vec<ClassQueue>, Vec<usize>) {
    let profile_ids: Vec<_> = pods.iter().map(|pod| replay.profiles.intern(&pod.profile)).collect();
    let (mut queues, mut numbers) = (Vec::new(), FxHashMap::default());
    let number = |profile_id| {
        *numbers.entry(profile_id).or_insert_with(|| {
            queues.push(ClassQueue { class: replay.take_class(profile_id), shortlist: None, stalled_at: None });
            queues.len() - 1
        })
    };
    let queue_of = profile_ids.into_iter().map(number).collect();
    (queues, queue_of)
}

impl Run<'_> {
    fn attempt(&mut self, pod: &Pod, queue: &mut ClassQueue) -> Option<usize> {
        let now = self.replay.checkpoint();
        if queue.stalled_at == Some(now) {
            return None;
        }
        let feasible = self.feasible(pod, queue);
        let Some(node) = self.best(&queue.class, feasible) else {
            queue.stalled_at = pod.volumes.is_none().then_some(now);
            return None;
        };
        self.replay.volumes.can_start(&self.replay.nodes, pod, node).then(|| {
            self.replay.bind_interned(pod, queue.class.profile_id, node);
            node
        })
    }

    /// The nodes that kube-scheduler would score.
    fn feasible(&mut self, pod: &Pod, queue: &mut ClassQueue) -> Vec<usize> {
        let view = ClassView::new(self.replay, &queue.class);
        let (wanted, passes_quick) =
            (nodes_to_score(view.nodes.present_count.min(view.nodes.search_order.len())), view.quick_filter());

        // After one failure only the shortlist is looked at, since room never comes back during a run.
        if let Some((nodes, known)) = &mut queue.shortlist {
            nodes.extend(&self.arrived[*known..]);
            *known = self.arrived.len();
            nodes.retain(|&node| passes_quick(node));
            if nodes.is_empty() {
                return Vec::new();
            }
        }

        // As kube-scheduler does, go on from where the last search stopped, until enough nodes have passed.
        let filter = Filter::new(view, pod);
        let candidates = queue.shortlist.as_ref().map_or(&view.nodes.search_order, |(nodes, _)| nodes);
        let (tail, head) = candidates.split_at(self.cursor % candidates.len().max(1));
        let (mut feasible, mut filtered_out) = (Vec::with_capacity(wanted.min(candidates.len())), Vec::new());
        for part in [head, tail] {
            let mut nodes = part.iter();
            while feasible.len() < wanted
                && let Some(&node) = nodes.find(|&&node| passes_quick(node))
            {
                if filter.passes(node) {
                    feasible.push(node);
                } else if feasible.is_empty() {
                    filtered_out.push(node);
                }
            }
            self.cursor += part.len() - nodes.len();
        }

        // A search that found nothing has seen every node, so it knows all that a later binding could open.
        if feasible.is_empty() && queue.shortlist.is_none() {
            queue.shortlist = Some((filtered_out, self.arrived.len()));
        }
        feasible
    }

    fn best(&mut self, class: &Class, mut feasible: Vec<usize>) -> Option<usize> {
        if feasible.len() <= 1 {
            return feasible.pop();
        }
        score::keep_best(ClassView::new(self.replay, class), &mut feasible);
        Some(feasible[self.random.random_range(0..feasible.len())])
    }
}

#[cfg(test)]
mod tests {
    use super::nodes_to_score;

    #[test]
    fn the_share_of_nodes_scored_shrinks_as_the_cluster_grows() {
        assert_eq!([50, 200, 1000, 5000, 10_000].map(nodes_to_score), [100, 100, 420, 500, 500]);
    }
}
