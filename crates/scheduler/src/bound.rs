//! The least that any plan could pay for the pods that a plan puts on new nodes.

use tenon_model::{Plan, Price};

use crate::assign::Lot;
use crate::cargo::Cargo;
use crate::pack::{self, Goods};
use crate::pass::Pass;
use crate::topology::ALWAYS;

/// Pods are cut up at will and keep only what they require of labels, taints, volumes and their own node's other pods.
pub(crate) fn of(mut pass: Pass, plan: &Plan) -> Price {
    let mut is_launched_for = vec![false; pass.snapshot.pending.len()];
    for &pod in plan.claims.iter().flat_map(|claim| &claim.pods) {
        is_launched_for.get_mut(pod).into_iter().for_each(|known| *known = true);
    }
    let mut lots = Vec::new();
    for (index, class) in pass.classes.iter().enumerate() {
        let pods: Vec<usize> = class.pods.iter().copied().filter(|&pod| is_launched_for[pod]).collect();
        let Some(rung) = pass.ladders[index].last().filter(|_| !pods.is_empty()) else { continue };
        let mut touches = pass.topology.roles[index].touches(ALWAYS);
        // Pods that cap one counter differently can share a node beyond the lower cap, so only the plainest caps count.
        touches.retain(|touch| touch.adds == 1 && touch.cap == 1);
        let goods = Goods {
            region: rung.region(class, &mut pass.shop),
            size: pass.sizes[index],
            touches: touches.into(),
            priority: 0,
            is_counted_on: false,
            pods_each: 1,
        };
        lots.push(Lot { goods, pods });
    }
    let dollars = pack::lower_bound(&Cargo::new(lots).goods, &mut pass.shop, &pass.budget);
    Price::from_nanos((dollars * 1e9) as u64)
}
