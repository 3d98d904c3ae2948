//! Tells operators where a rollout stands.

use std::time::Duration;

use tenon_api::NodePool;
use tenon_api::rollout::{CONDITION, PauseReason, REQUEST, Request, Rollout};
use tenon_runtime::EventType;
use tenon_runtime::conditions::{self, ConditionEditor, ConditionStatus};

use crate::error::Error;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::Subresource;

const REPEAT_AFTER: Duration = Duration::from_mins(15);

/// The pool's `Ready` does not depend on it, since a paused pool still launches nodes.
pub(super) async fn set_condition(
    services: &Services,
    pool: &NodePool,
    rollout: Option<&Rollout>,
) -> Result<(), Error> {
    let change = |pool: &mut NodePool| {
        let Some(rollout) = rollout else {
            return pool.status.iter_mut().for_each(|status| status.conditions.retain(|it| it.type_ != CONDITION));
        };
        let (message, generation) = (rollout.summary(pool.name()), pool.metadata.generation);
        let conditions = &mut pool.status.get_or_insert_default().conditions;
        let mut editor = ConditionEditor { conditions, generation, now: services.clock.now() };
        match &rollout.pause {
            Some(pause) => editor.set_true(CONDITION, pause.reason.as_str(), &message),
            None => editor.set(CONDITION, ConditionStatus::no(rollout.phase(), message)),
        }
    };
    services.writer.edit(pool, Subresource::Status, change).await?;

    // An unreadable record is never written, so only the condition shows that it is news.
    let unreadable = PauseReason::StateUnreadable;
    let known = pool.status.as_ref().and_then(|status| conditions::find(&status.conditions, CONDITION));
    let rollout = rollout.filter(|it| it.pause.as_ref().is_some_and(|pause| pause.reason == unreadable));
    if let Some(rollout) = rollout.filter(|_| known.is_none_or(|known| known.reason != unreadable.as_str())) {
        tell(services, pool, EventType::Warning, "RolloutPaused", rollout.summary(pool.name()));
    }
    Ok(())
}

/// For a record that has been written. `pool` is as it was before that.
pub(super) fn publish(services: &Services, pool: &NodePool, before: Option<&Rollout>, after: Option<&Rollout>) {
    let ignored = match Request::of(pool) {
        None => pool.annotation(REQUEST).map(|_| "it must be pause or resume"),
        Some(_) => before.or(after).is_none().then_some("the pool has no rollout"),
    };
    if let Some(why) = ignored {
        let message = format!("the annotation {REQUEST} is ignored, as {why}");
        services
            .events
            .publish(pool.event(EventType::Warning, "RolloutRequestIgnored", message).dedupe_for(REPEAT_AFTER));
    }
    let normal = |reason, message| tell(services, pool, EventType::Normal, reason, message);
    let Some(after) = after else {
        let ended = |it: &Rollout| match it.pause {
            Some(_) => "The paused rollout is over, since the pool's nodes match it again.".into(),
            None => "The rollout is over, and no drifted node is left to replace.".into(),
        };
        return before.into_iter().for_each(|before| normal("RolloutCompleted", ended(before)));
    };
    let (same, message) = (before.filter(|before| before.target == after.target), after.summary(pool.name()));
    match (same, &after.pause) {
        (Some(before), Some(_)) if before.pause == after.pause => {}
        (_, Some(_)) => tell(services, pool, EventType::Warning, "RolloutPaused", message),
        (None, None) => normal("RolloutStarted", message),
        (Some(Rollout { pause: Some(_), .. }), None) => normal("RolloutResumed", message),
        (Some(before), None) if before.awaits_canary() && !after.awaits_canary() => normal("CanaryProven", message),
        (Some(_), None) => {}
    }
}

fn tell(services: &Services, pool: &NodePool, kind: EventType, reason: &'static str, summary: String) {
    match kind {
        EventType::Warning => tracing::warn!(pool = pool.name(), summary, "a rollout is paused"),
        EventType::Normal => tracing::info!(pool = pool.name(), reason, summary, "a rollout has changed"),
    }
    services.events.publish(pool.event(kind, reason, summary));
}
