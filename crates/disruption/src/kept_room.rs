//! The room of buffers and requests, as moves would leave it.
//!
//! kube-scheduler sees no placeholder, and prefers the emptiest node. So the replay places evicted pods without them, and
//! only then asks which placeholders have lost their room. A buffer's may go elsewhere, and a request's may not.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::disruption::DisruptionReason;
use tenon_model::{DemandKind, KeptPlace, NodeStage, Pod, Resources, Snapshot};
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
    /// One for each set.
    sets: Arc<Vec<Placeholder>>,
    /// By node, the set of each placeholder there.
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
        let (mut sets, mut places, mut lost) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (demand, set) in snapshot.demand.iter().flat_map(|demand| demand.sets.iter().map(move |set| (demand, set)))
        {
            let placeholder = Placeholder { kind: demand.id.kind, pod: set.pod.clone(), settled: settled(&set.pod) };
            let (mut known, mut placed) = (0, 0);
            while let Some(&KeptPlace { node, count, .. }) = kept.next_if(|place| std::ptr::eq(place.set, set)) {
                // The labels of a node that is not launched are not final.
                let is_trusted = snapshot.nodes[node].stage == NodeStage::Unlaunched;
                for _ in 0..count.min(set.count - placed) {
                    if is_trusted || replay.admits(&placeholder.settled, node) {
                        replay.bind(&set.pod, node);
                        places.entry(node).or_default().push(sets.len());
                        placed += 1;
                    }
                }
                known = count.saturating_add(known);
            }
            // One that the last plan left out was left out for a reason.
            let wanted = if set.is_planned { known.min(set.count) } else { set.count };
            lost.extend(std::iter::repeat_n(sets.len(), (wanted - placed) as usize));
            sets.push(placeholder);
        }
        let pods: Vec<Pod> = lost.iter().map(|&set| sets[set].pod.clone()).collect();
        for (set, node) in lost.into_iter().zip(replay.place_in_order(&pods, 0)) {
            node.into_iter().for_each(|node| places.entry(node).or_default().push(set));
        }
        replay.undo(checkpoint);
        let typical = snapshot.nodes.first().map(|node| node.allocatable.clone()).unwrap_or_default();
        Self { sets: sets.into(), places, heeded: &[], typical }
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
        self.places.iter().filter(|(_, sets)| !sets.is_empty()).map(|(node, _)| *node)
    }

    /// The placeholders that have lost their room in the replay, each with its next place, and how many were looked at.
    /// `touched` has the nodes that moves have removed or given pods, each with its move. The replay is left as it was.
    pub(crate) fn displaced(
        &self,
        replay: &mut Replay,
        touched: &BTreeMap<usize, usize>,
        order: u64,
    ) -> (Vec<Evicted>, usize) {
        let is_heeded = |set: &&usize| self.heeded.contains(&self.sets[**set].kind);
        if !touched.keys().filter_map(|node| self.places.get(node)).flatten().any(|set| is_heeded(&set)) {
            return (Vec::new(), 0);
        }
        let (checkpoint, mut displaced, mut work) = (replay.checkpoint(), Vec::new(), 0);
        for (&from, sets) in &self.places {
            for &set in sets.iter().filter(is_heeded) {
                let Placeholder { kind, pod, settled } = &self.sets[set];
                match touched.get(&from).filter(|_| !replay.admits(settled, from)) {
                    None => replay.bind(pod, from),
                    Some(&of) => {
                        let origin = Origin::Placeholder { kind: *kind, set, from };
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
            let Origin::Placeholder { set, from, .. } = it.origin else { continue };
            let left = self.places.entry(from).or_default();
            left.iter().rposition(|other| *other == set).into_iter().for_each(|place| _ = left.remove(place));
            it.target.into_iter().for_each(|node| self.places.entry(node).or_default().push(set));
        }
        sources.iter().for_each(|node| _ = self.places.remove(node));
    }
}

fn settled(pod: &Pod) -> Pod {
    let mut pod = pod.clone();
    let shape = Arc::make_mut(&mut Arc::make_mut(&mut pod.profile).shape);
    (shape.spreads, shape.affinities) = (Vec::new(), Vec::new());
    pod
}
