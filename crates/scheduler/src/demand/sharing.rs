//! Plans new nodes for a request or for buffers, and lets them share the nodes of earlier passes where that is cheaper.
//!
//! The pending pods' nodes are planned anew with the first demand that needs any. From then on nodes are only joined, two
//! at a time. So no request is spread over more nodes for another's sake, and each costs a few passes however many there are.

use std::collections::HashSet;
use std::sync::Arc;

use tenon_model::{Access, PlannedClaim, Price, Quantity, Reason, Resources, Snapshot, Unplaced, VolumeNeed};

use super::draft::{NewNode, count};
use super::limits::limit_of;
use super::passes::Passes;

/// The pending pods' nodes are planned anew only for this many pods. With more, the last node of each pass, which is all
/// that can be saved, is little beside the time.
const MOST_REPACKED_PODS: usize = 2_000;
/// A node to join is looked for among so many of the latest, and so many of those are tried.
const CANDIDATES: usize = 256;
const TRIES: usize = 4;

/// What the rules between the pods of a snapshot allow.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    /// Not if a pod's place rests on another's, or if a real pod's spread would count placeholders.
    is_allowed: bool,
    /// A spread may count on the zone of any real pod.
    has_real_spreads: bool,
}

impl Sharing {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let placeholders = || snapshot.demand.iter().flat_map(|demand| &demand.sets).map(|set| &set.pod.profile);
        let mut seen = HashSet::new();
        let kinds: Vec<_> =
            snapshot.pending.iter().map(|pod| &pod.profile).filter(|it| seen.insert(Arc::as_ptr(it))).collect();
        let is_allowed = placeholders().all(|profile| profile.shape.affinities.is_empty())
            && kinds.iter().all(|real| {
                let mut near = placeholders().filter(|other| other.namespace == real.namespace);
                real.shape.affinities.is_empty()
                    && !near.any(|other| real.shape.spreads.iter().any(|it| it.selector.matches(&other.labels)))
            });
        Self { is_allowed, has_real_spreads: kinds.iter().flat_map(|it| &it.shape.spreads).any(|it| it.required) }
    }

    /// Plans new nodes for as many of the pods as can have one, and returns the others.
    pub(super) fn launch_for(self, passes: &mut Passes<'_>, pods: &[usize]) -> Vec<Unplaced> {
        if pods.is_empty() {
            return Vec::new();
        }
        let earlier = passes.draft.claims.clone();
        let apart = passes.plan(pods, &earlier);
        let may_gain = !apart.claims.is_empty() || apart.unplaced.iter().any(may_fit_beside);
        if !self.is_allowed || earlier.is_empty() || !may_gain {
            return passes.adopt(apart);
        }
        if let Some(mut all) = repacked_pods(passes, pods.len()) {
            let real = all.len();
            all.extend(pods);
            all.sort_unstable();
            let together = passes.plan(&all, &[]);
            let on_claims = together.claims.iter().flat_map(|claim| &claim.pods);
            let keeps_all = on_claims.filter(|&&pod| !passes.pods.is_of_demand(pod)).count() == real;
            let before = (count(&apart.unplaced), passes.price_of(claims_of(&earlier).chain(&apart.claims)));
            if keeps_all && (count(&together.unplaced), passes.price_of(together.claims.iter())) < before {
                passes.draft.claims.clear();
                return passes.adopt(together);
            }
            return passes.adopt(apart);
        }

        let mut unplaced = passes.adopt(apart);
        let left: Vec<usize> = unplaced.iter().flat_map(|group| &group.pods).copied().collect();
        if !left.is_empty() && unplaced.iter().all(may_fit_beside) && self.join(passes, earlier.len(), &left, None) {
            unplaced.clear();
        }
        // A pass leaves room on few of its nodes, so the first that can join no other ends the search.
        while let Some(own) = emptiest(&passes.draft.claims, earlier.len()) {
            let pods = passes.draft.claims[own].claim.pods.clone();
            if !self.join(passes, earlier.len(), &pods, Some(own)) {
                break;
            }
        }
        unplaced
    }

    /// Puts all the pods on one node with those of one of the first `earlier` claims, and says whether it has. If they
    /// have the claim `own`, that must lower the price.
    fn join(self, passes: &mut Passes<'_>, earlier: usize, pods: &[usize], own: Option<usize>) -> bool {
        if !self.may_move(passes, pods) {
            return false;
        }
        for partner in self.partners(passes, earlier, pods, own) {
            let mut all = [&passes.draft.claims[partner].claim.pods[..], pods].concat();
            all.sort_unstable();
            let mut others = passes.draft.claims.clone();
            own.into_iter().chain([partner]).for_each(|index| _ = others.remove(index));
            let plan = passes.plan_apart(&all, &others);
            let (Ok([joined]), true) = (<[_; 1]>::try_from(plan.claims), plan.unplaced.is_empty()) else { continue };
            let after = passes.price_of(claims_of(&others).chain([&joined]));
            if own.is_none() || after < passes.price_of(claims_of(&passes.draft.claims)) {
                others.insert(partner, NewNode::of(joined, &passes.snapshot.caps, passes.pods));
                passes.draft.claims = others;
                return true;
            }
        }
        false
    }

    /// The claims that are worth a try: those of the same pool first, and then those that need the least larger type.
    fn partners(self, passes: &Passes<'_>, earlier: usize, pods: &[usize], own: Option<usize>) -> Vec<usize> {
        let claims = &passes.draft.claims;
        let (own, added) = (own.map(|own| &claims[own].claim), passes.pods.requests(pods));
        let rank = |index: usize| {
            let NewNode { claim, node } = &claims[index];
            // Under commitments, prices do not tell what a node adds to the bill.
            let apart = own.filter(|_| passes.snapshot.commitments.is_empty());
            let ceiling = apart.map(|own| own.offering.price + claim.offering.price + passes.node_fee());
            let of_own = own.and_then(|own| first_holding(own, &node.requested, ceiling));
            let option = first_holding(claim, &added, ceiling).into_iter().chain(of_own).min()?;
            Some(((own.is_some_and(|own| own.pool.name != claim.pool.name), option), index))
        };
        let mut ranked: Vec<_> = (0..earlier).rev().take(CANDIDATES).filter_map(rank).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let movable = ranked.into_iter().map(|(_, it)| it).filter(|&it| self.may_move(passes, &claims[it].claim.pods));
        movable.take(TRIES).collect()
    }

    /// Not a pod that a spread may count on where it is. Nor one that takes a free volume, since a later pass does not
    /// know which an earlier one has handed out.
    fn may_move(self, passes: &Passes<'_>, pods: &[usize]) -> bool {
        pods.iter().all(|&pod| {
            let sample = passes.pods.sample(pod);
            (passes.pods.is_placeholder(pod) || !self.has_real_spreads)
                && sample.profile.shape.spreads.iter().all(|spread| !spread.required)
                && sample.volume_needs().iter().all(|need| need.free_volumes.is_none())
        })
    }
}

/// The pods of the draft's claims, if those can be planned anew with so many more.
fn repacked_pods(passes: &Passes<'_>, more: usize) -> Option<Vec<usize>> {
    let is_free = |need: &VolumeNeed| need.free_volumes.is_none() && need.access == Access::ManyNodes;
    let all = claims_of(&passes.draft.claims).flat_map(|claim| &claim.pods).enumerate().map(|(before, &pod)| {
        let is_plain = !passes.pods.is_of_demand(pod) && passes.pods.sample(pod).volume_needs().iter().all(is_free);
        (is_plain && before + more < MOST_REPACKED_PODS).then_some(pod)
    });
    all.collect()
}

/// Whether pods that can have no node of their own might have a place on an earlier one.
fn may_fit_beside(group: &Unplaced) -> bool {
    limit_of(&group.reason).is_some() || matches!(group.reason, Reason::SharedVolume { .. })
}

fn claims_of(nodes: &[NewNode]) -> impl Iterator<Item = &PlannedClaim> + Clone {
    nodes.iter().map(|new| &*new.claim)
}

/// The first of the claim's types that has the resources for more, unless it costs `ceiling` or more.
fn first_holding(claim: &PlannedClaim, more: &Resources, ceiling: Option<Price>) -> Option<usize> {
    let fits = |room: &Resources| more.iter().all(|(name, amount)| claim.requests.get(name) + amount <= room.get(name));
    let index = claim.instance_types.iter().position(|option| fits(&option.allocatable))?;
    let mut offerings = claim.instance_types[index].offerings.iter();
    let is_cheaper =
        |ceiling| offerings.any(|it| it.price < ceiling && claim.capacity_types.contains(&it.capacity_type));
    ceiling.is_none_or(is_cheaper).then_some(index)
}

/// Of the claims from `first` on, the one that uses least of its fullest resource.
fn emptiest(claims: &[NewNode], first: usize) -> Option<usize> {
    let fill = |index: usize| {
        let claim = &claims[index].claim;
        let room = claim.instance_types.iter().take(1).flat_map(|first| first.allocatable.iter());
        let shares = room.filter(|(_, most)| *most > Quantity::ZERO);
        shares.map(|(name, most)| claim.requests.get(name).as_f64() / most.as_f64()).fold(0.0, f64::max)
    };
    (first..claims.len()).min_by(|&a, &b| fill(a).total_cmp(&fill(b)))
}
