//! What moves and timeouts tell a rollout, and when that pauses it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_api::rollout::{Pause, PauseReason, Rollout, UNPROVEN};

use crate::objects::ObjectExt;
use crate::state::cluster_state::State;
use crate::state::rollout_memory::{Failure, FailureKind};

/// One node in some hundreds fails to start whatever it is made from, so it takes this many in a row to pause a rollout
/// that has proven nodes.
const FAILED_STARTS: usize = 3;
/// Of one pool. A pause is decided long before.
const MOST_KEPT: usize = 1_000;

impl State {
    /// For a drift move of this pool that has failed. `claim` is that of the node on which it did.
    pub(crate) fn note_failed_move(&mut self, pool: &str, claim: Option<&str>, kind: FailureKind, cause: String) {
        // A node that was launched for an earlier target says nothing of the present one.
        let own = claim.and_then(|name| self.claims.get(name)).filter(|claim| claim.pool() == pool);
        let marked = own.and_then(|claim| claim.annotation(UNPROVEN)).map(str::to_owned);
        let target = marked.or_else(|| Some(self.rollout_of(pool)?.target.id));
        if let Some(target) = target {
            self.note_failure(pool, Failure { target, kind, claim: claim.map(Into::into), cause });
        }
    }

    /// For a claim that has run out of time to start.
    pub(crate) fn note_failed_start(&mut self, claim: &NodeClaim, kind: FailureKind, message: &str) {
        if let Some(target) = claim.annotation(UNPROVEN) {
            let cause = format!("the new NodeClaim {} has timed out: {message}", claim.name());
            self.note_failure(
                claim.pool(),
                Failure { target: target.into(), kind, claim: Some(claim.name().into()), cause },
            );
        }
    }

    fn note_failure(&mut self, pool: &str, failure: Failure) {
        let failures = &mut self.rollouts.memories.entry(pool.into()).or_default().failures;
        failures.extend((failures.len() < MOST_KEPT).then_some(failure));
        self.changes.pools.insert(pool.into());
    }

    /// The rollout that is recorded on a pool, if that can be read.
    pub(crate) fn rollout_of(&self, pool: &str) -> Option<Rollout> {
        Rollout::of(self.pools.get(pool)?).ok()?
    }

    /// Whether pods have failed to become Ready on this new node.
    pub(crate) fn has_failed_rollout(&self, claim: &NodeClaim) -> bool {
        let mut failures = self.rollouts.memories.get(claim.pool()).into_iter().flat_map(|memory| &memory.failures);
        let is_named = |name: &Option<String>| name.as_deref() == Some(claim.name());
        claim.annotation(UNPROVEN).is_some()
            && (failures.any(|it| it.kind == FailureKind::PodsNotReady && is_named(&it.claim))
                || self.rollout_of(claim.pool()).and_then(|it| it.pause).is_some_and(|it| is_named(&it.node_claim)))
    }
}

/// The pause that these failures call for.
pub(super) fn pause_for(failures: &[Failure], rollout: &Rollout, now: Timestamp) -> Option<Pause> {
    let failures = || failures.iter().filter(|failure| failure.target == rollout.target.id);
    let pause = |reason, cause, node_claim| Pause { reason, cause, since: now, node_claim };
    if let Some(failure) = failures().rfind(|it| it.kind == FailureKind::PodsNotReady) {
        return Some(pause(PauseReason::PodsNotReady, failure.cause.clone(), failure.claim.clone()));
    }
    if let Some(canary) = failures().find(|it| it.kind == FailureKind::NotStarted && rollout.awaits_canary()) {
        return Some(pause(PauseReason::NodesNotStarted, canary.cause.clone(), None));
    }
    // A timeout and the move that it fails tell of the same claim.
    let count = failures().map(|it| &it.claim).collect::<BTreeSet<_>>().len();
    let last = failures().next_back().filter(|_| count >= FAILED_STARTS)?;
    Some(pause(
        PauseReason::NodesNotStarted,
        format!("{count} new nodes in a row did not start, and {}", last.cause),
        None,
    ))
}

#[cfg(test)]
mod tests {
    use FailureKind::{Lost, NotStarted, PodsNotReady};
    use tenon_api::rollout::Target;

    use super::*;

    #[test]
    fn one_failed_start_pauses_only_a_canary_and_a_lost_instance_pauses_nothing() {
        let target = Target { id: "now".into(), node_class: String::new(), images: Vec::new() };
        type Row = (u32, &'static [(&'static str, FailureKind, &'static str)], Option<PauseReason>);
        let rules: [Row; 7] = [
            (0, &[("now", NotStarted, "a")], Some(PauseReason::NodesNotStarted)),
            (0, &[("earlier", PodsNotReady, "a")], None),
            (0, &[("now", Lost, "a"), ("now", Lost, "b")], None),
            (5, &[("now", PodsNotReady, "a")], Some(PauseReason::PodsNotReady)),
            (5, &[("now", NotStarted, "a")], None),
            (5, &[("now", NotStarted, "a"), ("now", Lost, "a"), ("now", Lost, "b")], None),
            (
                5,
                &[("now", NotStarted, "a"), ("now", Lost, "b"), ("now", Lost, "c")],
                Some(PauseReason::NodesNotStarted),
            ),
        ];
        for (row, (proven, failures, expected)) in rules.into_iter().enumerate() {
            let failure = |&(target, kind, claim): &(&str, _, &str)| Failure {
                target: target.into(),
                kind,
                claim: Some(claim.into()),
                cause: String::new(),
            };
            let rollout = Rollout { proven, ..Rollout::new(target.clone(), Default::default(), Timestamp::UNIX_EPOCH) };
            let pause = pause_for(&Vec::from_iter(failures.iter().map(failure)), &rollout, Timestamp::UNIX_EPOCH);
            assert_eq!(pause.map(|it| it.reason), expected, "row {row}");
        }
    }
}
