//! The least that any plan could pay for the pods that a plan puts on new nodes.

use rustc_hash::FxHashSet;
use tenon_model::{Plan, Price};
use tenon_pricing::bill::Fleet;

use crate::assign::PodBatch;
use crate::pack::{self, ItemSpec};
use crate::pack_input::PackInput;
use crate::pass::Pass;
use crate::topology::ALWAYS;

/// For the new nodes at their prices.
pub(crate) fn of(mut pass: Pass, plan: &Plan) -> Price {
    let dollars = pack::lower_bound(&relaxed(&mut pass, plan).specs, &mut pass.launchable, &pass.quotas);
    Price::from_nanos((dollars * 1e9) as u64)
}

/// For the bill of the fleet with them.
pub(crate) fn of_bill(mut pass: Pass, plan: &Plan) -> Price {
    let Some(fleet) = pass.fleet.take() else { return Fleet::staying(pass.snapshot).settle().total() + of(pass, plan) };
    let dollars =
        pack::lower_bound_of_bill(&relaxed(&mut pass, plan).specs, &mut pass.launchable, &pass.quotas, &fleet);
    Price::from_nanos((dollars * 1e9).round() as u64)
}

/// Pods may be split at will. Only their labels, taints, volumes and one-to-a-node rules are kept.
fn relaxed(pass: &mut Pass, plan: &Plan) -> PackInput {
    let mut is_launched_for = vec![false; pass.snapshot.pending.len()];
    for &pod in plan.claims.iter().flat_map(|claim| &claim.pods) {
        is_launched_for.get_mut(pod).into_iter().for_each(|known| *known = true);
    }
    let (shared, mut batches) = (spreads_that_share_a_node(pass, plan), Vec::new());
    for (index, class) in pass.classes.iter().enumerate() {
        let pods: Vec<usize> = class.pods.iter().copied().filter(|&pod| is_launched_for[pod]).collect();
        let Some(step) = pass.relaxations[index].last().filter(|_| !pods.is_empty()) else { continue };
        let mut updates = pass.topology.of_class[index].updates(ALWAYS);
        // Pods that cap one counter differently can share a node beyond the lower cap, so only the plainest caps count.
        updates.retain(|update| update.adds == 1 && update.cap == 1 && !shared.contains(&update.counter));
        let spec = ItemSpec {
            offerings: step.offerings(class, &mut pass.launchable),
            size: pass.sizes[index],
            updates: updates.into(),
            priority: 0,
            is_counted_on: false,
            goes_first: false,
            pods_each: 1,
        };
        batches.push(PodBatch { spec, pods });
    }
    PackInput::new(batches)
}

/// The counters of the spreads over host names of which some claim has two pods. Those are no one-to-a-node rules here.
fn spreads_that_share_a_node(pass: &Pass, plan: &Plan) -> FxHashSet<usize> {
    let mut class_of = vec![0; pass.snapshot.pending.len()];
    pass.classes.iter().enumerate().for_each(|(index, class)| class.pods.iter().for_each(|&pod| class_of[pod] = index));
    let mut shared = FxHashSet::default();
    for claim in &plan.claims {
        let topologies = || claim.pods.iter().filter_map(|&pod| Some(&pass.topology.of_class[*class_of.get(pod)?]));
        let counters: FxHashSet<_> = topologies().flat_map(|it| it.host_spreads(ALWAYS)).map(|it| it.counter).collect();
        shared
            .extend(counters.into_iter().filter(|&counter| topologies().filter(|it| it.adds_to(counter)).count() > 1));
    }
    shared
}
