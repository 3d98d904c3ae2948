//! Drift takes one node with pods until a new node has started, and none while its rollout is paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tenon_api::rollout::CONDITION;
use tenon_model::{LabelSource, keys};
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::record::MoveRecord;
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::{LabelsOf, Object, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// From a look at the cluster until the move that follows is recorded.
const DECISION_TAKES: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Rollouts {
    /// The pool, the edition and the image of each node that has initialized.
    started: BTreeSet<[String; 3]>,
    /// Since when each pool has been paused.
    paused: BTreeMap<String, Instant>,
    /// The claims that had pods when their drift moves began.
    sources: BTreeSet<String>,
}

impl Rollouts {
    pub(super) fn judge(
        &mut self,
        world: &World,
        step: Step<'_>,
        disturbances: &Disturbances,
    ) -> Result<(), Violation> {
        match step {
            Step::Patch(Kind::Pool, _, pool) if pool.is(CONDITION) => {
                self.paused.entry(pool.name().into()).or_insert_with(Instant::now);
            }
            Step::Patch(Kind::Pool, _, pool) => _ = self.paused.remove(pool.name()),
            Step::Patch(Kind::Claim, before, claim) => {
                let made_from =
                    [claim.label(keys::NODE_POOL), claim.label("edition"), text(&claim["status"]["imageID"])];
                self.started.extend(claim.is("Initialized").then(|| made_from.map(Into::into)));
                if is_in_drift_move(claim) && !is_in_drift_move(before) {
                    let verdict = self.begin_move(world, claim);
                    return verdict
                        .or_else(|it| if disturbances.is_in_view_since(Instant::now()) { Err(it) } else { Ok(()) });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_move(&mut self, world: &World, claim: &Value) -> Result<(), Violation> {
        let Some(pool) = world.store.get(Kind::Pool, claim.label(keys::NODE_POOL)) else { return Ok(()) };
        if self.paused.get(pool.name()).is_some_and(|since| since.elapsed() > DECISION_TAKES) {
            return Err(Violation::MovedInPause(claim.name().into()));
        }
        if world.store.pods_on(claim.provider_id()).all(|pod| pod.is_daemon || pod.is_deleting) {
            return Ok(());
        }
        let source = |name: &String| world.store.get(Kind::Claim, name).filter(|it| is_in_drift_move(it));
        self.sources.retain(|name| source(name).is_some());
        let has_company = self.sources.iter().filter_map(source).any(|it| it.label(keys::NODE_POOL) == pool.name());
        self.sources.insert(claim.name().into());
        let template = LabelsOf(&pool["spec"]["template"]);
        let target =
            [pool.name(), template.label("edition").unwrap_or_default(), &world.cloud.image_id()].map(Into::into);
        let is_tried = self.started.contains(&target);
        if has_company && !is_tried { Err(Violation::NoCanary(pool.name().into())) } else { Ok(()) }
    }
}

fn is_in_drift_move(claim: &Value) -> bool {
    !claim.is_deleting() && MoveRecord::of(claim).is_some_and(|record| record.reason == "Drifted")
}
