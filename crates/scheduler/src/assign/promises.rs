//! Puts pods back where an earlier plan put them. A second search would not find the same tight packing on nodes that
//! are still on their way, and would launch more.

use rustc_hash::FxHashMap;
use tenon_model::{NodeStage, ProfileKey};

use super::Round;
use super::bundles::Member;
use super::sites::{Stage, reaches_volumes, suits};
use crate::topology::{ALWAYS, Demand, Domain, Rule};

impl Round<'_, '_> {
    pub(super) fn keep_promises(&mut self) {
        let nodes = &self.pass.snapshot.nodes;
        let mut promised: FxHashMap<ProfileKey, Vec<(usize, u32)>> = FxHashMap::default();
        for (index, node) in nodes.iter().enumerate().rev().filter(|(_, node)| node.stage != NodeStage::Leaving) {
            for promise in node.promises.iter().filter(|promise| promise.count > 0) {
                promised.entry(promise.profile).or_default().push((index, promise.count));
            }
        }
        if promised.is_empty() || self.pass.fleet.is_empty() {
            return;
        }
        let mut due = Vec::new();
        for &class in &self.pass.order {
            let key = self.pass.classes[class].sample.profile.key();
            for &pod in &self.pass.classes[class].pods {
                let Some(places) = promised.get_mut(&key.with_volumes(&self.pass.snapshot.pending[pod])) else {
                    continue;
                };
                let Some((node, count)) = places.pop() else { continue };
                places.extend((count > 1).then_some((node, count - 1)));
                due.push((Member { class, pod }, node));
            }
        }
        // Those that cannot be judged go first, so that the others are judged with them in place.
        due.sort_by_key(|(_, node)| nodes[*node].stage != NodeStage::Unlaunched);
        let mut stages: FxHashMap<usize, Stage> = FxHashMap::default();
        let mut kept = Vec::new();
        loop {
            let before = due.len();
            due.retain(|&(member, node)| {
                let plain = stages.entry(member.class).or_insert_with(|| Stage::bare(self.pass, member.class, ALWAYS));
                let is_kept = nodes[node].stage == NodeStage::Unlaunched || self.still_suits(member, plain, node);
                if is_kept {
                    self.seat(plain, member, node);
                    kept.push((member.class, node));
                }
                !is_kept
            });
            if due.len() == before {
                break;
            }
        }
        // Their preferences bind the pods that come after, but not each other: the earlier plan may have dropped them.
        for (class, node) in kept {
            let role = &self.pass.topology.roles[class];
            self.ground.hosts[node].occupancy.add(&role.wishful_touches(), 1);
        }
    }

    /// Spread is not judged again: the earlier plan counted on pods that may be further down the list.
    fn still_suits(&self, Member { class, .. }: Member, stage: &Stage, index: usize) -> bool {
        let (pass, host) = (&*self.pass, &self.ground.hosts[index]);
        let (node, topology) = (&pass.snapshot.nodes[index], &pass.topology);
        let domains: Vec<Option<Domain>> =
            stage.tallies.iter().map(|&tally| topology.domain_of_node(tally, index)).collect();
        let holds = |(place, rule): &(usize, Rule)| {
            matches!(rule.demand, Demand::Spread { .. })
                || domains[*place].map_or(!rule.needs_a_domain(), |domain| {
                    self.window(stage, rule).contains(&self.ground.tallies[rule.tally].counts[domain])
                })
        };
        pass.ladders[class].last().is_some_and(|rung| suits(&pass.classes[class], rung, node))
            && reaches_volumes(&pass.classes[class], node)
            && !topology.is_shunned(&topology.roles[class], index)
            && stage.rules.iter().all(holds)
            && self.takes(stage, class, host)
    }
}
