//! With no faults, a new pod soon has a place or a claim.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tenon_model::keys;
use tokio::time::Instant;

use super::bounds::{LONGEST_WAIT_FOR_A_PLACE, Peaks};
use super::disturbances::Disturbances;
use super::launchable::could_launch;
use super::limits::is_limited;
use super::record;
use super::room::{Footprint, Room};
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::store::{Kind, PodSummary};
use crate::engine::world::World;

/// The longest that a move keeps a successor from provisioning, with the time that the evicted pod takes to stop.
const SUCCESSOR_AWAITED: Duration = Duration::from_secs(100);

#[derive(Default)]
pub(super) struct Waits {
    /// By workload, for those that have pending pods.
    pending: BTreeMap<String, Pending>,
    /// The workload and the time of each eviction by a move, while its successor may be awaited.
    evictions: Vec<(String, Instant)>,
}

#[derive(Clone, Copy, Default)]
struct Pending {
    pods: usize,
    /// Since when there have been more pods than places.
    short_since: Option<Instant>,
}

impl Waits {
    pub(super) fn judge(
        &mut self,
        world: &World,
        step: Step<'_>,
        disturbances: &Disturbances,
        peaks: &mut Peaks,
    ) -> Result<(), Violation> {
        match step {
            Step::Evict(pod) if record::source(world, pod.node_name()).is_some() => {
                self.evictions.push((pod.label("app").into(), Instant::now()));
                return Ok(());
            }
            Step::Tick => self.evictions.retain(|(_, at)| at.elapsed() < SUCCESSOR_AWAITED),
            _ => return Ok(()),
        }
        let mut pending = BTreeMap::<&str, (&PodSummary, usize)>::new();
        for pod in world.store.pods().filter(|pod| pod.is_pending()) {
            pending.entry(&pod.app).or_insert((pod, 0)).1 += 1;
        }
        let last = std::mem::take(&mut self.pending);
        for (app, (summary, pods)) in pending {
            let (last, Some(pod)) =
                (last.get(app).copied().unwrap_or_default(), world.store.get(Kind::Pod, &summary.name))
            else {
                continue;
            };
            // Only an arrival starts the clock. A pod that kube-scheduler strands waits for a follow-up round.
            let since = last.short_since.or((pods > last.pods).then(Instant::now));
            let awaited = self.evictions.iter().filter(|(own, _)| own == app).count();
            let has_pool =
                || world.store.all(Kind::Pool).any(|pool| !is_limited(pool) && could_launch(world, pool, pod));
            let since = since.filter(|_| !disturbances.has_fault_since(Instant::now()));
            let short_since = since.filter(|_| pods > awaited + places(world, pod) && has_pool());
            self.pending.insert(app.into(), Pending { pods, short_since });

            let wait = short_since.map_or(Duration::ZERO, |since| since.elapsed());
            peaks.wait_for_a_place = peaks.wait_for_a_place.max(wait);
            if wait > LONGEST_WAIT_FOR_A_PLACE {
                return Err(Violation::Slow(app.into()));
            }
        }
        Ok(())
    }
}

/// How many such pods the nodes that have yet to open could take, if no other pod wanted them.
fn places(world: &World, pod: &Value) -> usize {
    let is_open = |node: &Value| {
        node.taints().iter().all(|it| it["effect"] == "PreferNoSchedule" || it["key"] == keys::DISRUPTED_TAINT)
    };
    let is_opening =
        |claim: &&Value| !claim.is_deleting() && !world.store.get(Kind::Node, claim.provider_id()).is_some_and(is_open);
    let room = |claim: &Value| {
        // A claim has a size only once it is launched.
        if !claim.is("Launched") {
            return world.store.pods().count();
        }
        Room::on(claim, &[]).places(pod)
    };
    // A spread keeps a pod from an open node until its replicas have been bound in the other zones.
    let is_spread = !pod["spec"]["topologySpreadConstraints"].is_null();
    let open = world.store.all(Kind::Node).filter(|node| is_spread && node.taints().is_empty());
    let fill = |node: &Value| {
        Room::on(node, &Footprint::of_stored(&world.store, world.store.pods_on(node.name()))).places(pod)
    };
    world.store.all(Kind::Claim).filter(is_opening).map(room).sum::<usize>() + open.map(fill).sum::<usize>()
}
