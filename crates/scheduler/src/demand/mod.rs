//! Finds room for requests and buffers, in passes that follow the one for the pods.
//!
//! ```text
//! pending pods ─▶ each request in turn ─▶ all buffers
//! ```
//!
//! A later pass never takes a place from an earlier one, so real pods come first. One that fails can be taken back.

mod draft;
mod limits;
mod passes;
mod sharing;
mod together;

use tenon_model::{
    AwaitedNode, Demand, DemandKind, DemandRule, Node, NodeStage, Plan, Reason, Snapshot, Text, Unplaced,
    without_number,
};

use self::draft::{Pods, count};
use self::passes::Passes;
use self::sharing::Sharing;
use crate::{Progress, Scheduler};

const NO_READY_ROOM: &str = "the nodes that are ready have too little room";
const ROOM_TAKEN: &str = "other pods have taken some of its room";

impl Scheduler {
    /// As [`Self::plan`], and with [`Plan::rooms`] unless the pass is stopped.
    pub fn plan_with_demand(&mut self, snapshot: &Snapshot, progress: &Progress) -> Plan {
        if snapshot.demand.is_empty() {
            return self.plan(snapshot, progress);
        }
        // The pods that consume a request share its fate, so they are planned with it.
        let pods = Pods::of(snapshot);
        let (consumers, others): (Vec<usize>, Vec<_>) =
            (0..snapshot.pending.len()).partition(|&pod| pods.is_of_demand(pod));
        let passes = Passes::after_pods(self, snapshot, &pods, &others, progress);
        let without_demand = passes.draft.clone();

        let (shortfalls, allowance) = (vec![None; snapshot.demand.len()], Demand::MOST_PODS_IN_ALL as usize);
        let mut serving = Serving { passes, sharing: Sharing::of(snapshot), shortfalls, allowance };
        let (requests, buffers): (Vec<usize>, Vec<_>) =
            (0..snapshot.demand.len()).partition(|&index| snapshot.demand[index].id.kind == DemandKind::Request);
        for index in requests.into_iter().take_while(|_| !progress.is_stopped()) {
            serving.shortfalls[index] = serving.serve_request(index);
        }
        let awaited = serving.serve_buffers(buffers, progress);

        // A pass that was cut short would read as a lack of room, and have nodes given back.
        if progress.is_stopped() {
            let mut plan = Plan { rooms: Vec::new(), ..without_demand.into_plan(&pods, serving.shortfalls) };
            let waiting = (!consumers.is_empty()).then_some(Unplaced { pods: consumers, reason: Reason::OutOfTime });
            plan.unplaced.extend(waiting);
            return plan;
        }
        Plan { awaited, ..serving.passes.draft.into_plan(&pods, serving.shortfalls) }
    }
}

struct Serving<'a> {
    passes: Passes<'a>,
    sharing: Sharing,
    /// For each demand, why it lacks room.
    shortfalls: Vec<Option<Text>>,
    /// How many more placeholders may get room. Those that find none use none of it up.
    allowance: usize,
}

impl Serving<'_> {
    /// Returns why it lacks room, if it does.
    fn serve_request(&mut self, index: usize) -> Option<Text> {
        let (demand, pods) = (&self.passes.snapshot.demand[index], self.passes.pods);
        let (consumers, placeholders) = (pods.consumers(index), pods.placeholders(index));
        let all = || Vec::from_iter(consumers.iter().copied().chain(placeholders.clone()));
        if demand.rule == DemandRule::Booked {
            let lacking = self.passes.place_on_nodes(&all(), |_| true).len();
            self.allowance = self.allowance.saturating_sub(placeholders.len() - lacking);
            return (lacking > 0).then(|| ROOM_TAKEN.into());
        }
        let refusal = demand.fault.as_ref().map(|fault| fault.to_string().into()).or(demand.back_off.clone());
        let refusal = refusal.or_else(|| (placeholders.len() > self.allowance).then(none_left));
        let Some(cause) = refusal.or_else(|| self.place_all(&all(), demand)) else {
            self.allowance -= placeholders.len();
            return None;
        };
        if !consumers.is_empty() {
            let reason = Reason::Request { request: demand.id.to_string().into(), cause: cause.clone() };
            self.passes.draft.unplaced.push(Unplaced { pods: consumers.to_vec(), reason });
        }
        Some(cause)
    }

    /// Returns why some have no place. None has one then.
    fn place_all(&mut self, all: &[usize], demand: &Demand) -> Option<Text> {
        let (before, are_bound) = (self.passes.draft.clone(), together::binds(demand));
        let cause = if demand.rule == DemandRule::AllOnReadyNodes {
            let left = self.take_free_room(all, are_bound, |node| node.stage == NodeStage::Initialized);
            (!left.is_empty()).then(|| NO_READY_ROOM.into())
        } else {
            let (_, unplaced) = self.place(all, are_bound);
            unplaced.into_iter().next().map(|group| describe(group.reason))
        }?;
        self.passes.draft = before;
        Some(cause)
    }

    /// Buffers are planned together, so that they share nodes at the lowest price. Only one whose pods must be together
    /// has passes of its own. Returns the nodes that they have made room for.
    fn serve_buffers(&mut self, mut buffers: Vec<usize>, progress: &Progress) -> Vec<AwaitedNode> {
        let (snapshot, pods) = (self.passes.snapshot, self.passes.pods);
        buffers.retain(|&index| !pods.placeholders(index).is_empty());
        if buffers.is_empty() || progress.is_stopped() {
            return Vec::new();
        }
        let awaited = limits::give_way(&mut self.passes);
        let (alone, others): (Vec<usize>, Vec<_>) =
            buffers.into_iter().partition(|&index| together::binds(&snapshot.demand[index]));
        for (group, are_bound) in alone.chunks(1).map(|one| (one, true)).chain([(&others[..], false)]) {
            // Each batch uses up the allowance, or finds a buffer short. The rest of that one is then passed over.
            let mut rest = group.iter().flat_map(|&index| pods.placeholders(index));
            while !progress.is_stopped() {
                let open = rest.by_ref().filter(|&pod| self.shortfalls[pods.demand_of(pod)].is_none());
                let batch: Vec<usize> = open.take(self.allowance).collect();
                if batch.is_empty() {
                    break;
                }
                let placed = self.serve_batch(&batch, are_bound);
                self.allowance -= placed;
            }
            rest.for_each(|pod| _ = self.shortfalls[pods.demand_of(pod)].get_or_insert_with(none_left));
        }
        awaited
    }

    /// Returns how many get room.
    fn serve_batch(&mut self, batch: &[usize], are_bound: bool) -> usize {
        let (snapshot, pods) = (self.passes.snapshot, self.passes.pods);
        let (backing_off, unplaced) = self.place(batch, are_bound);
        let placed = batch.len() - backing_off.len() - count(&unplaced);
        for index in backing_off.into_iter().map(|pod| pods.demand_of(pod)) {
            self.shortfalls[index].clone_from(&snapshot.demand[index].back_off);
        }
        for Unplaced { pods: left, reason } in unplaced {
            let cause = limits::cause_of_giving_way(&self.passes, &reason).unwrap_or_else(|| describe(reason));
            left.into_iter().for_each(|pod| _ = self.shortfalls[pods.demand_of(pod)].get_or_insert(cause.clone()));
        }
        placed
    }

    /// Gives pods free room, and then new nodes. Returns those that get neither: because their launches are backing off,
    /// and for other reasons.
    fn place(&mut self, all: &[usize], are_bound: bool) -> (Vec<usize>, Vec<Unplaced>) {
        let (snapshot, pods) = (self.passes.snapshot, self.passes.pods);
        let before = are_bound.then(|| self.passes.draft.clone());
        let left = self.take_free_room(all, are_bound, |_| true);
        let is_backing_off =
            |&pod: &usize| pods.is_placeholder(pod) && snapshot.demand[pods.demand_of(pod)].back_off.is_some();
        let (backing_off, wanted): (Vec<usize>, Vec<_>) = left.into_iter().partition(is_backing_off);
        let unplaced = self.sharing.launch_for(&mut self.passes, &wanted);
        match before.filter(|_| wanted.len() < all.len()) {
            Some(before) => (backing_off, together::launch(&mut self.passes, before, all, unplaced)),
            None => (backing_off, unplaced),
        }
    }

    fn take_free_room(&mut self, all: &[usize], are_bound: bool, may_use: impl Fn(&Node) -> bool) -> Vec<usize> {
        if are_bound {
            together::place_on_nodes(&mut self.passes, all, may_use)
        } else {
            self.passes.place_on_nodes(all, may_use)
        }
    }
}

fn none_left() -> Text {
    format!("older buffers and requests leave it too few of the {} pods that may have room", Demand::MOST_PODS_IN_ALL)
        .into()
}

/// The number of a placeholder changes with the pending pods, and a status must not.
fn describe(mut reason: Reason) -> Text {
    reason.claim_mut().into_iter().for_each(|claim| *claim = without_number(claim).into());
    reason.to_string().into()
}
