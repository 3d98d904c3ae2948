//! What a plan leaves of each limit. It is shared among the claims, each of which counts at its largest option.

use crate::limits::PassedCaps;
use crate::offerings::TemplateLimit;
use crate::pack::PackedNode;
use crate::pass::Pass;

/// A limit, for one claim.
pub(crate) struct Allowance {
    pub(crate) limit: TemplateLimit,
    /// What the packed node counts against it.
    pub(crate) own: i64,
    /// The most that any option may.
    pub(crate) most: i64,
}

/// By limit.
pub(crate) struct Spare {
    room: Vec<i64>,
    /// The claims that have yet to take their share.
    to_come: Vec<i64>,
}

impl Spare {
    /// What these nodes leave.
    pub(crate) fn after<'n>(pass: &Pass, nodes: impl Iterator<Item = &'n PackedNode>) -> Result<Self, PassedCaps> {
        let mut spare = Self { room: pass.limits.room.clone(), to_come: vec![0; pass.limits.room.len()] };
        for (limit, own) in nodes.flat_map(|node| usages(pass, node)) {
            spare.room[limit.index] = spare.room[limit.index].saturating_sub(own);
            spare.to_come[limit.index] += 1;
        }
        let is_passed = |&index: &usize| spare.room[index] < 0 && !pass.limits.all[index].1;
        let passed: Vec<usize> = (0..spare.room.len()).filter(is_passed).collect();
        if passed.is_empty() { Ok(spare) } else { Err(PassedCaps(passed)) }
    }

    /// An option may exceed the packed node by its claim's share of each limit.
    pub(crate) fn allowances(&self, pass: &Pass, node: &PackedNode) -> Vec<Allowance> {
        let allowance = |(limit, own): (&TemplateLimit, i64)| {
            let share = self.room[limit.index] / self.to_come[limit.index];
            Allowance { limit: limit.clone(), own, most: own.saturating_add(share) }
        };
        usages(pass, node).into_iter().map(allowance).collect()
    }

    /// What a claim's largest option takes beyond the packed node is no longer spare for the others.
    pub(crate) fn take(&mut self, Allowance { limit, own, .. }: &Allowance, largest: i64) {
        self.room[limit.index] -= largest - own;
        self.to_come[limit.index] -= 1;
    }
}

/// Each limit that may select the node, and what the packer has counted or would have.
fn usages<'p>(pass: &'p Pass, node: &PackedNode) -> Vec<(&'p TemplateLimit, i64)> {
    let (template, option) = (node.part.template, &node.option);
    let usage = |(place, limit): (usize, &'p TemplateLimit)| {
        let counted = option.limit_usage.get(place).copied();
        (limit, counted.unwrap_or_else(|| pass.launchable.usage(template, limit, option.offering_id)))
    };
    pass.launchable.templates[template].limits.iter().enumerate().map(usage).collect()
}
