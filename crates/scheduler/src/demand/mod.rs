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

use std::collections::HashSet;

use tenon_model::{Demand, DemandKind, DemandRule, NodeStage, Plan, Reason, Snapshot, Text, Unplaced};

use self::draft::Pods;
use self::passes::Passes;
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
        let requests =
            || snapshot.demand.iter().enumerate().filter(|(_, demand)| demand.id.kind == DemandKind::Request);
        let consumers: HashSet<usize> = requests().flat_map(|(index, _)| pods.consumers(index)).collect();
        let others: Vec<usize> = (0..snapshot.pending.len()).filter(|pod| !consumers.contains(pod)).collect();
        let mut passes = Passes::after_pods(self, snapshot, &pods, &others, progress);
        let without_demand = passes.draft.clone();

        let mut shortfalls = vec![None; snapshot.demand.len()];
        for (index, demand) in requests().take_while(|_| !progress.is_stopped()) {
            shortfalls[index] = serve_request(&mut passes, index, demand);
        }
        if !progress.is_stopped() {
            serve_buffers(&mut passes, &mut shortfalls);
        }

        // A pass that was cut short would read as a lack of room, and have nodes given back.
        if progress.is_stopped() {
            let mut plan = Plan { rooms: Vec::new(), ..without_demand.into_plan(&pods, shortfalls) };
            let waiting: Vec<usize> = (0..snapshot.pending.len()).filter(|pod| consumers.contains(pod)).collect();
            plan.unplaced
                .extend((!waiting.is_empty()).then_some(Unplaced { pods: waiting, reason: Reason::OutOfTime }));
            return plan;
        }
        passes.draft.into_plan(&pods, shortfalls)
    }
}

/// Returns why it lacks room, if it does.
fn serve_request(passes: &mut Passes<'_>, index: usize, demand: &Demand) -> Option<Text> {
    let consumers: Vec<usize> = passes.pods.consumers(index).collect();
    let all: Vec<usize> = consumers.iter().copied().chain(passes.pods.placeholders(index)).collect();
    if demand.rule == DemandRule::Booked {
        return (!passes.place_on_nodes(&all, |_, _| true).is_empty()).then(|| ROOM_TAKEN.into());
    }
    let refusal = demand.fault.as_ref().map(|fault| fault.to_string().into()).or(demand.back_off.clone());
    let cause = refusal.or_else(|| {
        let before = passes.draft.clone();
        let cause = place_all(passes, &all, demand.rule)?;
        passes.draft = before;
        Some(cause)
    })?;
    if !consumers.is_empty() {
        let reason = Reason::Request { request: demand.id.to_string().into(), cause: cause.clone() };
        passes.draft.unplaced.push(Unplaced { pods: consumers, reason });
    }
    Some(cause)
}

/// Returns why some have no place. The others are then still in the draft.
fn place_all(passes: &mut Passes<'_>, all: &[usize], rule: DemandRule) -> Option<Text> {
    if rule == DemandRule::AllOnReadyNodes {
        let left = passes.place_on_nodes(all, |_, node| node.stage == NodeStage::Initialized);
        return (!left.is_empty()).then(|| NO_READY_ROOM.into());
    }
    let before = passes.draft.clone();
    let left = passes.place_on_nodes(all, |_, _| true);
    let mut unplaced = passes.launch_for(&left);

    // Pods that must be together may have begun in a place that cannot hold them all.
    let has_affinity = all.iter().any(|&pod| !passes.pods.all[pod].profile.shape.affinities.is_empty());
    if !unplaced.is_empty() && left.len() < all.len() && has_affinity {
        passes.draft = before;
        unplaced = passes.launch_apart_for(all);
    }
    unplaced.first().map(|group| group.reason.to_string().into())
}

/// All buffers are planned together, so that they share nodes at the lowest price.
fn serve_buffers(passes: &mut Passes<'_>, shortfalls: &mut [Option<Text>]) {
    let (snapshot, pods) = (passes.snapshot, passes.pods);
    let buffers = snapshot.demand.iter().enumerate().filter(|(_, demand)| demand.id.kind == DemandKind::Buffer);
    let all: Vec<usize> = buffers.flat_map(|(index, _)| pods.placeholders(index)).collect();
    if all.is_empty() {
        return;
    }
    let given_up = limits::given_up_to_pods(passes);
    let left = passes.place_on_nodes(&all, |index, _| given_up.as_ref().is_none_or(|it| !it.nodes.contains(&index)));

    let mut wanted = Vec::new();
    for pod in left {
        let index = pods.demand_of(pod);
        match given_up.as_ref().map(|it| &it.cause).or(snapshot.demand[index].back_off.as_ref()) {
            Some(cause) => shortfalls[index] = Some(cause.clone()),
            None => wanted.push(pod),
        }
    }
    for Unplaced { pods: left, reason } in passes.launch_for(&wanted) {
        for pod in left {
            shortfalls[pods.demand_of(pod)].get_or_insert_with(|| reason.to_string().into());
        }
    }
}
