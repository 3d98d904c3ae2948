//! Closes the loop for buffers and requests: when the nodes made for one do not give it room, its launches back off.
//! Nor does a buffer take back the room that it has made for a pod, while that pod waits.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::{AwaitedNode, Demand, DemandId, DemandRule, Host, Node, NodeStage, Plan, Room, Snapshot, Text};
use tenon_runtime::{Backoff, between};
use tokio::time::Instant;

use super::passed_over::pod_name;
use crate::objects::ObjectExt;
use crate::request_marks;
use crate::state::State;

/// After nodes have been launched in vain.
const AFTER_LAUNCH: Backoff = Backoff { first: Duration::from_mins(1), most: Duration::from_mins(10) };
/// After a plan that has found no room for a request. That costs only time to plan.
const AFTER_PLAN: Backoff = Backoff { first: Duration::from_secs(10), most: Duration::from_mins(1) };
/// Failures are counted anew after this long without one.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(20);

#[derive(Default)]
pub(super) struct DemandBackoff {
    /// The claims that were created for each object, until they have settled or gone.
    made_for: BTreeMap<DemandId, BTreeSet<Text>>,
    records: BTreeMap<DemandId, Record>,
    /// Those of the last plan.
    awaited: Vec<AwaitedNode>,
}

struct Record {
    failures: u32,
    until: Instant,
    cause: Text,
}

impl DemandBackoff {
    /// Marks the objects that are backing off.
    pub(super) fn apply(&mut self, snapshot: &mut Snapshot) {
        let (now, known) = (Instant::now(), BTreeSet::from_iter(snapshot.demand.iter().map(|it| &it.id)));
        self.records.retain(|id, record| known.contains(id) && now < record.until + FORGOTTEN_AFTER);
        self.made_for.retain(|id, _| known.contains(id));
        for demand in snapshot.demand.iter_mut().filter(|demand| demand.rule != DemandRule::Booked) {
            let record = self.records.get(&demand.id).filter(|it| now < it.until);
            demand.back_off = demand.back_off.take().or(record.map(|it| it.cause.clone()));
        }
    }

    /// Gives the snapshot the nodes that its pods still wait for. No pod may have been withheld from it yet.
    pub(super) fn recall_awaited(&self, snapshot: &mut Snapshot) {
        let pending = snapshot.pending.iter().filter(|_| !self.awaited.is_empty());
        let waiting: HashSet<_> = pending.map(pod_name).collect();
        snapshot.awaited.clone_from(&self.awaited);
        snapshot.awaited.retain_mut(|awaited| {
            Arc::make_mut(&mut awaited.node).pods.retain(|pod| waiting.contains(&pod_name(pod)));
            !awaited.node.pods.is_empty()
        });
    }

    /// Ends the attempt of each request whose first claim is older than `longest`, so that its other nodes do not idle for
    /// ever. The age is on the claim, so a restart does not prolong it.
    pub(super) fn end_slow_attempts(&mut self, state: &State, now: Timestamp, longest: Duration) {
        let old =
            state.claims.iter().filter(|claim| !claim.is_deleting() && between(claim.created_at(), now) > longest);
        for id in old.flat_map(|claim| request_marks::read(claim)) {
            let is_starting = state.outcomes.0.get(&id).is_some_and(|it| it.ready < it.placed);
            if is_starting && self.records.get(&id).is_none_or(|record| record.until <= Instant::now()) {
                self.fail(&id, AFTER_LAUNCH, format!("its nodes were not all ready within {longest:?}").into());
            }
        }
    }

    /// Looks at the objects that the plan would launch for once more, and says whether any must now back off.
    pub(super) fn judge(
        &mut self,
        snapshot: &Snapshot,
        plan: &Plan,
        failed_launches: &BTreeMap<String, String>,
    ) -> bool {
        if self.made_for.is_empty() || plan.claims.is_empty() {
            return false;
        }
        let places = plan.rooms.iter().flat_map(|room| &room.places).map(|place| place.host);
        let used: BTreeSet<_> = places.chain(plan.assignments.iter().map(|it| Host::Node(it.node))).collect();
        let is_useless = |&(index, node): &(usize, &Node)| {
            node.stage == NodeStage::Initialized
                && !node.in_move
                && !used.contains(&Host::Node(index))
                && node.pods.iter().chain(&node.terminating).all(|pod| pod.profile.daemon_set.is_some())
        };
        let useless = snapshot.nodes.iter().map(|node| &**node).enumerate().filter(is_useless);
        let useless: HashMap<_, _> = useless.map(|(_, node)| (node.stable_name(), &node.name)).collect();

        let mut any = false;
        for (demand, _) in snapshot.demand.iter().zip(&plan.rooms).filter(|(_, room)| launches(room)) {
            let failure = |claim: &Text| {
                let unfit = || {
                    useless.get(claim).map(|node| format!("node {node}, which was made for it, cannot take its pods"))
                };
                failed_launches.get(&**claim).map(|cause| format!("a launch for it has failed: {cause}")).or_else(unfit)
            };
            if let Some(cause) = self.made_for.get(&demand.id).and_then(|claims| claims.iter().find_map(failure)) {
                self.fail(&demand.id, AFTER_LAUNCH, cause.into());
                any = true;
            }
        }
        any
    }

    /// Notes the claims that have been made for each object, and the requests that have found no room.
    pub(super) fn record(&mut self, snapshot: &Snapshot, plan: &Plan, claims: &BTreeMap<usize, Text>) {
        let new: BTreeSet<_> =
            snapshot.nodes.iter().filter(|node| node.is_new).map(|node| node.stable_name()).collect();
        self.made_for.values_mut().for_each(|made| made.retain(|claim| new.contains(claim)));
        for (demand, room) in snapshot.demand.iter().zip(&plan.rooms) {
            let made = room.places.iter().filter_map(|place| match place.host {
                Host::Claim(claim) => claims.get(&claim).cloned(),
                Host::Node(_) => None,
            });
            self.made_for.entry(demand.id.clone()).or_default().extend(made);
            if let Some(cause) = room.shortfall.clone().filter(|_| was_tried(demand)) {
                let had_room = demand.sets.iter().any(|set| !set.places.is_empty());
                self.fail(&demand.id, if had_room { AFTER_LAUNCH } else { AFTER_PLAN }, cause);
            }
        }
        self.made_for.retain(|_, made| !made.is_empty());
        self.awaited.clone_from(&plan.awaited);
    }

    fn fail(&mut self, id: &DemandId, backoff: Backoff, cause: Text) {
        let failures = self.records.get(id).map_or(0, |record| record.failures).saturating_add(1);
        self.records.insert(id.clone(), Record { failures, until: Instant::now() + backoff.after(failures), cause });
        self.made_for.remove(id);
    }
}

fn launches(room: &Room) -> bool {
    room.places.iter().any(|place| matches!(place.host, Host::Claim(_)))
}

/// Whether it is a request for which the plan has looked for new nodes.
fn was_tried(demand: &Demand) -> bool {
    demand.rule == DemandRule::AllOrNone && demand.back_off.is_none() && demand.fault.is_none()
}
