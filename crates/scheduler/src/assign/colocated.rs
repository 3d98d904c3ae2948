//! Pods that must share a new node, because one has affinity to another over host names or because they share a volume
//! that attaches to one node. They are packed as one.

use rustc_hash::FxHashMap;

use super::attempt::{ClassAttempt, DomainChoice};
use super::placement::PodBatch;
use crate::offerings::OfferingSet;
use crate::pack::ItemSpec;
use crate::pass::Pass;
use crate::topology::{ALWAYS, Occupancy};
use crate::vector::Vector;

/// What a shared node may cost beyond a node for each of its pods if they only prefer to share, in millionths of a
/// dollar an hour. Without it, replicas that prefer each other would fill the largest type at any price.
const PREFERENCE_PREMIUM: u64 = 1_000_000;

#[derive(Debug)]
struct ColocatedGroup {
    offerings: OfferingSet,
    size: Vector,
    occupancy: Occupancy,
    priority: i32,
    /// What its pods would cost with a node each.
    apart: u64,
    pods: Vec<usize>,
}

#[derive(Debug, Default)]
pub(super) struct ColocatedPods {
    all: Vec<ColocatedGroup>,
    /// The groups that add to each counter.
    by_counter: FxHashMap<usize, Vec<usize>>,
}

/// A pod and its class.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClassMember {
    pub(super) class: usize,
    pub(super) pod: usize,
}

/// What a pod would cost with a node of its own from this choice.
fn alone(choice: &DomainChoice) -> u64 {
    choice.best_node.map_or(0, |best_node| best_node.micro_dollars)
}

impl ColocatedPods {
    pub(super) fn start(&mut self, pass: &Pass, attempt: &ClassAttempt, choice: &DomainChoice, member: ClassMember) {
        let (size, occupancy) = Default::default();
        self.all.push(ColocatedGroup {
            offerings: choice.offerings,
            size,
            occupancy,
            priority: i32::MIN,
            apart: 0,
            pods: Vec::new(),
        });
        self.add(pass, attempt, choice, self.all.len() - 1, member);
    }

    /// Puts the pod with a partner, taking the partners in turn. Returns which it was, to go on from. `totals` has each
    /// counter's sum over all nodes.
    pub(super) fn join(
        &mut self,
        pass: &mut Pass,
        (attempt, choice): (&ClassAttempt, &DomainChoice),
        totals: &[u32],
        member: ClassMember,
    ) -> Option<usize> {
        let binding = || attempt.host_affinities.iter().filter(|it| !it.is_volume || totals[it.counter] > 0);
        let partners = self.by_counter.get(&binding().next()?.counter)?;
        let is_preferred = attempt.host_affinities.iter().any(|affinity| affinity.until != ALWAYS);

        // Start after the group that was joined last, so that groups grow evenly.
        let from = choice.cursor.map_or(0, |last| last + 1);
        let (turn, offerings) = (from..from + partners.len()).map(|turn| turn % partners.len()).find_map(|turn| {
            let ColocatedGroup { offerings, size, occupancy, apart, .. } = &self.all[partners[turn]];
            let may_join = occupancy.room_for(&attempt.updates_on_new_node) > 0
                && binding().all(|affinity| occupancy.count(affinity.counter) > 0);
            let offerings = may_join.then(|| pass.launchable.sets.and(*offerings, choice.offerings))?;
            // Some one node must still hold the whole group.
            let best_node = pass.best_nodes.get(
                &mut pass.launchable,
                &pass.quotas,
                offerings,
                &size.plus(&pass.sizes[member.class]),
            )?;
            let premium = best_node.micro_dollars.saturating_sub(apart.saturating_add(alone(choice)));
            (!is_preferred || premium <= PREFERENCE_PREMIUM).then_some((turn, offerings))
        })?;
        let group = partners[turn];
        self.all[group].offerings = offerings;
        self.add(pass, attempt, choice, group, member);
        Some(turn)
    }

    fn add(
        &mut self,
        pass: &Pass,
        attempt: &ClassAttempt,
        choice: &DomainChoice,
        index: usize,
        ClassMember { class, pod }: ClassMember,
    ) {
        let group = &mut self.all[index];
        for update in attempt.updates_on_new_node.iter().filter(|update| update.adds > 0) {
            if group.occupancy.count(update.counter) == 0 {
                self.by_counter.entry(update.counter).or_default().push(index);
            }
        }
        group.occupancy.add(&attempt.updates_on_new_node, 1);
        group.size = group.size.plus(&pass.sizes[class]);
        group.priority = group.priority.max(pass.classes[class].shape().priority);
        group.apart = group.apart.saturating_add(alone(choice));
        group.pods.push(pod);
    }

    pub(super) fn into_batches(self) -> impl Iterator<Item = PodBatch> {
        self.all.into_iter().map(|ColocatedGroup { offerings, size, occupancy, priority, pods, .. }| {
            let (updates, pods_each) = (occupancy.as_updates().into(), pods.len() as u32);
            PodBatch {
                spec: ItemSpec { offerings, size, updates, priority, is_counted_on: true, goes_first: true, pods_each },
                pods,
            }
        })
    }
}
