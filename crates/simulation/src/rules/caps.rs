//! No launch takes the nodes that a CapacityQuota or a cap in dollars counts past it, however briefly.

use serde_json::Value;
use tenon_model::{Price, keys};

use super::violation::Violation;
use crate::engine::cloud::Machine;
use crate::engine::history::Step;
use crate::engine::object::{Object, entries, millis, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

#[derive(Default)]
pub(super) struct Caps {
    /// The UIDs of the claims whose launches have yet to be judged.
    launched: Vec<String>,
}

impl Caps {
    pub(super) fn judge(&mut self, world: &World, step: Step<'_>) -> Result<(), Violation> {
        match step {
            Step::Launch(_, uid) => self.launched.push(uid.into()),
            Step::Wrote | Step::Tick => {
                let launched = std::mem::take(&mut self.launched);
                let mut new = world.cloud.running().filter(|machine| launched.contains(&machine.claim_uid));
                if let Some(object) = new.find_map(|machine| passed_by(world, machine)) {
                    return Err(Violation::OverCap(object));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// A pool or a quota that counts the machine, and has too much.
fn passed_by(world: &World, new: &Machine) -> Option<String> {
    let all = world.store.all(Kind::Pool).chain(world.store.all(Kind::Quota));
    let mut passed = all.filter(|object| selects(object, new) && is_over(world, object));
    passed.next().map(|object| format!("{} {}", text(&object["kind"]), object.name()))
}

/// Only `matchLabels` is read.
fn selects(object: &Value, machine: &Machine) -> bool {
    let label = |key: &str| machine.instance.labels.get(key).map_or(text(&machine.user_data["labels"][key]), |it| it);
    match text(&object["kind"]) {
        "NodePool" => label(keys::NODE_POOL) == object.name(),
        _ => entries(&object["spec"]["selector"]["matchLabels"]).all(|(key, value)| label(key) == text(value)),
    }
}

/// Every machine that runs counts, unless it is an orphan of which the cluster has no trace.
fn is_over(world: &World, object: &Value) -> bool {
    let is_known = |machine: &Machine| {
        world.store.get(Kind::Node, &machine.instance.provider_id).is_some()
            || world.store.all(Kind::Claim).any(|claim| claim.uid() == machine.claim_uid)
    };
    let counted = || world.cloud.running().filter(|machine| selects(object, machine) && is_known(machine));
    let amount = |it: &Machine, name| if name == keys::NODES { 1000 } else { it.instance.capacity.get(name).millis() };
    let dollars = object.annotation(keys::MAX_DOLLARS_PER_HOUR).parse().ok().and_then(Price::from_dollars);
    dollars.is_some_and(|most| counted().map(|machine| machine.price).sum::<Price>() > most)
        || entries(&object["spec"]["limits"]["resources"])
            .any(|(name, most)| counted().map(|machine| amount(machine, name)).sum::<i64>() > millis(most))
}
