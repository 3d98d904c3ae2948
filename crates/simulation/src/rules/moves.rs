//! In a calm cluster a move is not regretted: it is not undone after an eviction, and no node is bought back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tenon_cluster::{PLANNED_PODS, REPLACES};
use tenon_model::{LabelSource, keys};
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::limits::is_limited;
use super::record::{self, MoveRecord};
use super::room::{Footprint, Room};
use super::safety::{is_protected, pdb_refuses};
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::{LabelsOf, Object};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::world::World;

/// The longest that a pod which counts on a node may wait for another move's replacement.
const REGRET_WITHIN: Duration = Duration::from_secs(4 * 60);

#[derive(Default)]
pub(super) struct Moves {
    /// By the ID of the move.
    first_evictions: BTreeMap<String, Instant>,
    /// By Node, the pods that it had when it was tainted.
    pods_at_taint: BTreeMap<String, Vec<Footprint>>,
    deletions: Vec<Deletion>,
}

/// A Node that a consolidation deleted with no replacement.
struct Deletion {
    at: Instant,
    node: Value,
    /// Those that it had when the move began.
    pods: Vec<Footprint>,
    /// The pods that were in need of a place then.
    waiting: BTreeSet<String>,
}

impl Moves {
    pub(super) fn judge(
        &mut self,
        world: &World,
        step: Step<'_>,
        disturbances: &Disturbances,
    ) -> Result<(), Violation> {
        match (step, record::disrupted(world, step).and_then(MoveRecord::of)) {
            (Step::Evict(_), Some(record)) => _ = self.first_evictions.entry(record.id).or_insert_with(Instant::now),
            (Step::Delete(_, claim), Some(record)) if !record.has_replacements && record.is_consolidation() => {
                self.note_deletion(world, claim)
            }
            (Step::Patch(Kind::Node, before, after), _) => {
                if !before.has_taint(keys::DISRUPTED_TAINT) && after.has_taint(keys::DISRUPTED_TAINT) {
                    let pods = Footprint::of_stored(&world.store, world.store.pods_on(after.name()));
                    self.pods_at_taint.insert(after.name().into(), pods);
                }
                self.pods_at_taint.retain(|node, _| world.store.get(Kind::Node, node).is_some());
                return self.undone(world, (before, after), disturbances);
            }
            (Step::Patch(Kind::Claim, _, after), _) => return not_for_inherited_image(world, after),
            (Step::Create(Kind::Claim, claim), _) => return self.bought_back(world, claim, disturbances),
            _ => {}
        }
        Ok(())
    }

    fn undone(
        &self,
        world: &World,
        (before, after): (&Value, &Value),
        disturbances: &Disturbances,
    ) -> Result<(), Violation> {
        let is_undone = before.has_taint(keys::DISRUPTED_TAINT) && !after.has_taint(keys::DISRUPTED_TAINT);
        let Some(record) = is_undone.then(|| MoveRecord::of(record::source(world, after.name())?)).flatten() else {
            return Ok(());
        };
        // No replay can foresee that a budget or a protection stops the drain.
        let is_in_move = |pod: &&Value| {
            record::source(world, pod.node_name()).and_then(MoveRecord::of).is_some_and(|it| it.id == record.id)
        };
        let is_stopped = || {
            world.store.all(Kind::Pod).filter(is_in_move).any(|pod| is_protected(world, pod) || pdb_refuses(world, pod))
        };
        // Drift goes ahead if one order of arrival has room, and counts on launching more, which a limit may forbid.
        let is_limited_drift = record.reason == "Drifted"
            && world.store.get(Kind::Pool, after.label(keys::NODE_POOL)).is_some_and(is_limited);
        // A spread leaves a successor so few nodes that it can lose them all in an order that no replay has tried.
        let is_spread = |pod: &Value| pod.node_name().is_empty() && !pod["spec"]["topologySpreadConstraints"].is_null();
        let is_excused = || is_stopped() || is_limited_drift || world.store.all(Kind::Pod).any(is_spread);
        match self.first_evictions.get(&record.id) {
            Some(at) if disturbances.is_calm_since(*at) && !is_excused() => {
                Err(Violation::UndoneAfterEviction(after.name().into()))
            }
            _ => Ok(()),
        }
    }

    fn note_deletion(&mut self, world: &World, claim: &Value) {
        let is_free =
            |pod: &PodSummary| world.store.get(Kind::Pod, &pod.name).is_some_and(|it| !is_protected(world, it));
        let waiting =
            world.store.pods().filter(|pod| pod.node != claim.provider_id() && needs_place(world, pod) && is_free(pod));
        let waiting = waiting.map(|pod| pod.name.clone()).collect();
        let node = world.store.get(Kind::Node, claim.provider_id()).cloned().unwrap_or_default();
        let pods = self.pods_at_taint.remove(claim.provider_id()).unwrap_or_default();
        self.deletions.push(Deletion { at: Instant::now(), node, pods, waiting });
    }

    fn bought_back(&mut self, world: &World, claim: &Value, disturbances: &Disturbances) -> Result<(), Violation> {
        self.deletions.retain(|it| it.at.elapsed() < REGRET_WITHIN && disturbances.is_calm_since(it.at));
        let is_static = world
            .store
            .get(Kind::Pool, claim.label(keys::NODE_POOL))
            .is_some_and(|it| !it["spec"]["replicas"].is_null());
        for Deletion { node, pods, waiting, .. } in
            self.deletions.iter().filter(|_| !is_static && claim.annotation(REPLACES).is_empty())
        {
            let as_it_was = Room::on(node, pods);
            // A spread may rule the node out, and only kube-scheduler could say so.
            let fitted = |summary: &&PodSummary| {
                let pod = world.store.get(Kind::Pod, &summary.name).unwrap_or(&Value::Null);
                waiting.contains(&summary.name)
                    && pod["spec"]["topologySpreadConstraints"].is_null()
                    && as_it_was.fits(pod)
            };
            // The claim does not name its pods, so it counts only if it can be for no other.
            let needy: Vec<_> = world.store.pods().filter(|pod| needs_place(world, pod)).collect();
            if let Some(pod) = needy.first().filter(|_| needy.iter().all(fitted)) {
                return Err(Violation::BoughtBack { node: node.name().into(), pod: pod.name.clone() });
            }
        }
        Ok(())
    }
}

/// Whether it is pending, or on a node that is about to go.
fn needs_place(world: &World, pod: &PodSummary) -> bool {
    let is_leaving =
        || world.store.get(Kind::Node, &pod.node).is_some_and(|node| node.has_taint(keys::DISRUPTED_TAINT));
    !pod.is_daemon && !pod.is_deleting && (pod.is_pending() || is_leaving())
}

/// Only an edit of its pool lets a move replace an inherited node for drift.
fn not_for_inherited_image(world: &World, claim: &Value) -> Result<(), Violation> {
    let template =
        world.store.get(Kind::Pool, claim.label(keys::NODE_POOL)).map(|pool| LabelsOf(&pool["spec"]["template"]));
    let is_unedited = template.is_some_and(|it| it.label("edition") == Some(claim.label("edition")));
    let is_inherited = claim.annotation(PLANNED_PODS).is_empty();
    if is_inherited && is_unedited && MoveRecord::of(claim).is_some_and(|record| record.reason == "Drifted") {
        return Err(Violation::InheritedReplaced(claim.name().into()));
    }
    Ok(())
}
