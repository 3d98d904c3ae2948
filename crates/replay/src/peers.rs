//! The running pods that bear on where some pods could go even if each had a new node to itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Node, Pod};

use crate::class::{Class, SpreadRule};
use crate::profiles::ProfileId;
use crate::state::Replay;

impl Replay {
    /// A few nodes with no room that stand for the cluster in the rules between `pods` and the pods that run. Nodes
    /// that those rules cannot tell apart are one, and pods that they do not count are left out. Of a very large
    /// spread, only so many pods are kept as give the same verdicts.
    pub fn peers(&mut self, pods: &[Pod]) -> Vec<Node> {
        // Only the profiles that these pods' rules count can matter.
        let own = distinct(pods.iter().map(|pod| self.profiles.intern(&pod.profile)).collect());
        let mut classes: Vec<Class> = own.into_iter().map(|profile_id| self.take_class(profile_id)).collect();
        let (skews, profile_ids) = self.counted_by(&classes);

        // Two nodes are alike if they share every domain, and each class selects and tolerates both or neither.
        classes.sort_by_key(|class| class.matches);
        let matches: Vec<_> =
            classes.chunk_by(|a, b| a.matches == b.matches).map(|alike| self.matches.of(alike[0].matches)).collect();
        let wide: Vec<_> = self.nodes.domains.iter().filter(|domains| !domains.are_nodes()).collect();

        // The first node of each signature stands for all of them, and takes their pods.
        let (mut peers, mut numbers, mut signature) = (Vec::<Node>::new(), FxHashMap::default(), Vec::new());
        for profile_id in profile_ids {
            let group = [profile_id];
            let running = self.profiles.nodes_of(&group).map(|node| (node, false));
            let all = running.chain(self.profiles.nodes_of_terminating(&group).map(|node| (node, true)));
            for (node, is_terminating) in all.filter(|&(node, _)| self.nodes.present[node]) {
                signature.clear();
                signature.extend(wide.iter().map(|domains| domains.of_node[node]));
                signature
                    .extend(matches.iter().flat_map(|of| [of[node].selected, of[node].tolerated].map(usize::from)));
                let number = numbers.get(&signature).copied().unwrap_or_else(|| {
                    peers.push(without_room(&self.nodes.infos[node].node));
                    *numbers.entry(signature.clone()).or_insert(peers.len() - 1)
                });
                let (name, profile) = (peers[number].name.clone(), Arc::clone(self.profiles.profile(profile_id)));
                let pods = if is_terminating { &mut peers[number].terminating } else { &mut peers[number].pods };
                pods.push(Pod { name, profile, volumes: None });
            }
        }
        for (tally, max_skew) in skews {
            peers.extend(self.abridged(tally, max_skew.saturating_add(pods.len())));
        }
        classes.into_iter().for_each(|class| self.give_back(class));
        peers
    }

    /// What the classes' stated rules count beyond one node: the tallies that can stand for their pods, each with its
    /// largest skew, and the other profiles.
    fn counted_by(&self, classes: &[Class]) -> (BTreeMap<usize, usize>, Vec<ProfileId>) {
        let (mut skews, mut profile_ids) = (BTreeMap::new(), Vec::new());
        for class in classes {
            for rule in self.wide_spreads(class) {
                match rule.tally.map(|tally| skews.entry(tally).or_insert(0)) {
                    Some(most) => *most = (rule.max_skew as usize).max(*most),
                    None => profile_ids.extend(rule.group.iter()),
                }
            }
            // An affinity asks whether any pod matches at all.
            let forbidding = class.forbidding.iter().filter(|affinity| self.is_wide(affinity.topology));
            let scoring = class.scoring.iter().filter(|(it, weight)| *weight > 0 || self.is_wide(it.topology));
            let relations = class.affinities.iter().chain(forbidding).chain(scoring.map(|(affinity, _)| affinity));
            profile_ids.extend(relations.flat_map(|affinity| affinity.group(&self.profiles)));
        }

        // Pods that two rules count must all be shown, since leaving some out would suit only one of those.
        let is_tallied = |&profile_id: &ProfileId| self.tallies.of(profile_id).iter().any(|it| skews.contains_key(it));
        let overlaps = |&own: &usize| skews.keys().any(|&other| self.tallies.overlap(own, other));
        if profile_ids.iter().any(is_tallied) || skews.keys().any(overlaps) {
            let tallies = std::mem::take(&mut skews).into_keys();
            profile_ids.extend(tallies.flat_map(|tally| self.tallies.all[tally].rule.group.iter()));
        }
        (skews, distinct(profile_ids))
    }

    fn is_wide(&self, topology: usize) -> bool {
        !self.nodes.domains[topology].are_nodes()
    }

    fn wide_spreads<'c>(&self, class: &'c Class) -> impl Iterator<Item = &'c SpreadRule> {
        let spreads = class.hard_spreads.iter().chain(class.soft_spreads.iter().filter(|_| !class.spreads_by_default));
        spreads.filter(|rule| self.is_wide(rule.topology))
    }

    /// A node for each domain in which the tally has pods. A spread reads only the differences between domains, and
    /// any that is beyond `reach` stays too large wherever the new pods go. So those are cut down.
    fn abridged(&self, tally: usize, reach: usize) -> Vec<Node> {
        let tally = &self.tallies.all[tally];
        let mut occupied: Vec<(u32, usize)> = tally.counts.iter().copied().zip(0..).filter(|it| it.0 > 0).collect();
        occupied.sort_unstable();
        let (profile, mut previous, mut kept) = (self.profiles.profile(tally.rule.group[0]), 0, 0);
        let peer = |(count, domain): (u32, usize)| {
            kept += ((count - std::mem::replace(&mut previous, count)) as usize).min(reach.saturating_add(1));
            let node = without_room(&tally.samples[&domain]);
            Node { pods: vec![Pod { name: node.name.clone(), profile: profile.clone(), volumes: None }; kept], ..node }
        };
        occupied.into_iter().map(peer).collect()
    }
}

fn without_room(Node { name, labels, taints, .. }: &Node) -> Node {
    Node { name: name.clone(), labels: labels.clone(), taints: taints.clone(), ..Node::default() }
}

fn distinct(mut profile_ids: Vec<ProfileId>) -> Vec<ProfileId> {
    profile_ids.sort_unstable();
    profile_ids.dedup();
    profile_ids
}
