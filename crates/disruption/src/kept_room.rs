//! The room of buffers and requests, as moves would leave it.
//!
//! kube-scheduler sees no placeholder, and prefers the emptiest node. So the replay places evicted pods without them, and
//! only then asks which placeholders have lost their room. A buffer's may go elsewhere, and a request's may not.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::disruption::DisruptionReason;
use tenon_model::{Demand, DemandKind, KeptPlace, NodeStage, Pod, PodProfile, Resources, Snapshot};
use tenon_replay::Replay;

use crate::evicted::{Evicted, Origin};
use crate::order::hardest_first;

struct Placeholder {
    kind: DemandKind,
    pod: Pod,
    /// The same without spread and affinity, which are not judged again for one that has its place.
    settled: Pod,
}

#[derive(Clone, Default)]
pub(crate) struct KeptRoom {
    /// By their numbers.
    all: Arc<Vec<Placeholder>>,
    /// By node, the placeholders there.
    places: BTreeMap<usize, Vec<usize>>,
    /// The kinds whose room the moves that are played must leave.
    heeded: &'static [DemandKind],
    /// Any node's size, to rank placeholders by.
    typical: Resources,
}

impl KeptRoom {
    /// The room that there is in the replay, which is left as it was. What has none now holds no move up.
    pub(crate) fn new(snapshot: &Snapshot, replay: &mut Replay) -> Self {
        let (kept, checkpoint) = (snapshot.kept_places(), replay.checkpoint());
        let mut kept = kept.iter().peekable();
        let (mut all, mut places, mut lost) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (demand, set) in snapshot.demand.iter().flat_map(|demand| demand.sets.iter().map(move |set| (demand, set)))
        {
            let settled = settled(&set.pod);
            let numbered = |number: usize| {
                let pod = set.placeholder(number);
                Placeholder { kind: demand.id.kind, settled: Pod { profile: settled.clone(), ..pod.clone() }, pod }
            };
            let (mut known, mut placed) = (0, 0);
            while let Some(&KeptPlace { node, count, .. }) = kept.next_if(|place| std::ptr::eq(place.set, set)) {
                // The labels of a node that is not launched are not final.
                let is_trusted = snapshot.nodes[node].stage == NodeStage::Unlaunched;
                for _ in 0..count.min(set.count - placed) {
                    let placeholder = numbered(all.len());
                    if is_trusted || replay.admits(&placeholder.settled, node) {
                        replay.bind(&placeholder.pod, node);
                        places.entry(node).or_default().push(all.len());
                        all.push(placeholder);
                        placed += 1;
                    }
                }
                known = count.saturating_add(known);
            }
            // One that the last plan left out was left out for a reason.
            let wanted = if set.is_planned { known.min(set.count) } else { set.count };
            let allowance = (Demand::MOST_PODS_IN_ALL as usize).saturating_sub(lost.len());
            let numbers = all.len()..all.len() + allowance.min((wanted - placed) as usize);
            lost.extend(numbers.clone());
            all.extend(numbers.map(numbered));
        }
        let pods: Vec<Pod> = lost.iter().map(|&number| all[number].pod.clone()).collect();
        for (number, node) in lost.into_iter().zip(replay.place_in_order(&pods, 0)) {
            node.into_iter().for_each(|node| places.entry(node).or_default().push(number));
        }
        replay.undo(checkpoint);
        let typical = snapshot.nodes.first().map(|node| node.allocatable.clone()).unwrap_or_default();
        Self { all: all.into(), places, heeded: &[], typical }
    }

    /// Drift may take a buffer's room, which is then bought again. A repair waits for nothing.
    pub(crate) fn heed_for(&mut self, reason: DisruptionReason) {
        self.heeded = match reason {
            DisruptionReason::Empty | DisruptionReason::Underutilized => &[DemandKind::Request, DemandKind::Buffer],
            DisruptionReason::Drifted => &[DemandKind::Request],
            DisruptionReason::Unhealthy => &[],
        };
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The nodes that have any placeholder.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = usize> {
        self.places.iter().filter(|(_, numbers)| !numbers.is_empty()).map(|(node, _)| *node)
    }

    /// The placeholders that have lost their room in the replay, each with its next place, and how many were looked at.
    /// `touched` has the nodes that moves have removed or given pods, each with its move. The replay is left as it was.
    pub(crate) fn displaced(
        &self,
        replay: &mut Replay,
        touched: &BTreeMap<usize, usize>,
        order: u64,
    ) -> (Vec<Evicted>, usize) {
        let is_heeded = |number: &&usize| self.heeded.contains(&self.all[**number].kind);
        if !touched.keys().filter_map(|node| self.places.get(node)).flatten().any(|number| is_heeded(&number)) {
            return (Vec::new(), 0);
        }
        let (checkpoint, mut displaced, mut work) = (replay.checkpoint(), Vec::new(), 0);
        for (&from, numbers) in &self.places {
            for &number in numbers.iter().filter(is_heeded) {
                let Placeholder { kind, pod, settled } = &self.all[number];
                match touched.get(&from).filter(|_| !replay.admits(settled, from)) {
                    None => replay.bind(pod, from),
                    Some(&of) => {
                        let origin = Origin::Placeholder { kind: *kind, number, from };
                        displaced.push(Evicted { pod: pod.clone(), origin, of, target: None });
                    }
                }
                work += 1;
            }
        }
        displaced.sort_by_cached_key(|it| hardest_first(&it.pod.profile.shape, &self.typical));
        let pods: Vec<Pod> = displaced.iter().filter(|it| !it.is_booked()).map(|it| it.pod.clone()).collect();
        let targets = replay.place_in_order(&pods, order);
        displaced.iter_mut().filter(|it| !it.is_booked()).zip(targets).for_each(|(it, target)| it.target = target);
        replay.undo(checkpoint);
        (displaced, work)
    }

    /// Notes a move that has been made.
    pub(crate) fn record(&mut self, sources: &[usize], evicted: &[Evicted]) {
        for it in evicted {
            let Origin::Placeholder { number, from, .. } = it.origin else { continue };
            let left = self.places.entry(from).or_default();
            left.iter().rposition(|other| *other == number).into_iter().for_each(|place| _ = left.remove(place));
            it.target.into_iter().for_each(|node| self.places.entry(node).or_default().push(number));
        }
        sources.iter().for_each(|node| _ = self.places.remove(node));
    }
}

fn settled(pod: &Pod) -> Arc<PodProfile> {
    let mut profile = pod.profile.clone();
    let shape = Arc::make_mut(&mut Arc::make_mut(&mut profile).shape);
    (shape.spreads, shape.affinities) = (Vec::new(), Vec::new());
    profile
}
