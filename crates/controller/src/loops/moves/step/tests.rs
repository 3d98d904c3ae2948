use DisruptionReason::{Drifted, Empty, Underutilized, Unhealthy};
use MovePhase::{Deleting, Draining, Launching, Tainting, Undoing, Validating};

use super::super::observed::{Refusal, Replacement};
use super::*;

const TIMEOUT: i64 = 600;
const DRAINING: MovePhase = Draining { source: 0 };
const DELETING: MovePhase = Deleting { source: 0 };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A move of one node that entered its phase at second 0, and what is seen of it.
struct Case(MoveState, Observed);

fn case(reason: DisruptionReason, phase: MovePhase) -> Case {
    let drain = DrainState::default();
    let state = MoveState {
        id: "id".into(),
        reason,
        sources: vec!["old".into()],
        replacements: if phase == Launching { vec!["new".into()] } else { Vec::new() },
        price: 1.0,
        began: at(0),
        phase,
        since: at(0),
        drain: matches!(phase, Draining { .. }).then_some(drain),
        terminates_first: false,
        takes_turns: false,
        repair: None,
    };
    let pod = BatchPod { namespace: "shop".into(), name: "web-1".into(), uid: "1".into(), ..BatchPod::default() };
    let next_batch = if reason == Empty || phase == DELETING { Vec::new() } else { vec![pod] };
    let (is_tainted, is_empty) = (phase != Tainting, next_batch.is_empty());
    let remaining = if is_empty { 0 } else { 9 };
    let source = Source { is_tainted, is_empty, is_drifted: true, remaining, next_batch, ..Source::default() };
    let seen = Observed {
        current_since: Some(at(-100)),
        timeout: Duration::from_secs(TIMEOUT.unsigned_abs()),
        has_plan: true,
        may_surge: Some(Ok(())),
        sources: vec![Some(source)],
        ..Observed::default()
    };
    Case(state, seen).replacement(ReplacementStatus::Draft, None)
}

impl Case {
    fn seen(mut self, change: impl FnOnce(&mut Observed)) -> Self {
        change(&mut self.1);
        self
    }

    fn source(self, change: impl FnOnce(&mut Source)) -> Self {
        self.seen(|seen| change(seen.sources[0].as_mut().unwrap()))
    }

    fn replacement(self, status: ReplacementStatus, price: Option<f64>) -> Self {
        self.seen(|seen| seen.replacements = vec![Replacement { claim: "new".into(), status, price }])
    }

    fn inspected(self, inspection: Inspection, second: i64) -> Self {
        self.seen(|seen| seen.inspection = Some((at(second), inspection)))
    }

    fn replayed(self, verdict: Result<(), UndoReason>, second: i64) -> Self {
        self.inspected(Inspection::Agrees, second).seen(|seen| seen.replay = Some((at(second), verdict)))
    }

    /// Five pods were evicted at second 0 and were gone at second 10. Their workload has just been asked.
    fn lacking(self, now: i64, change: impl FnOnce(&mut MissingSuccessor)) -> Self {
        let mut missing = MissingSuccessor { asked_at: Some(at(now)), ..MissingSuccessor::default() };
        change(&mut missing);
        let (stopped_at, missing) = ((now >= 10).then(|| at(10)), Some(missing));
        self.seen(|seen| {
            seen.evicted = Some(Evicted { count: 5, at: at(0), stopped_at, missing, ..Evicted::default() })
        })
    }

    fn pending(self, now: i64) -> Self {
        self.lacking(now, |missing| missing.pending = Some(("shop/web-2".into(), at(0))))
    }

    fn step(&self, second: i64) -> MoveStep {
        step(&self.0, &self.1, at(second))
    }

    /// The next phase, if the state changes, and the names of the actions and of any reason to undo.
    fn at(&self, second: i64) -> String {
        let name = |text: String| text.split(|c: char| !c.is_alphabetic()).next().unwrap().to_owned();
        let MoveStep { next, actions, .. } = self.step(second);
        let actions = actions.iter().map(|action| match action {
            MoveAction::Abandon(reason) => name(format!("{reason:?}")),
            other => name(format!("{other:?}")),
        });
        let words: Vec<_> = next.iter().map(|next| name(format!("{:?}", next.phase))).chain(actions).collect();
        words.join(" ")
    }
}

#[track_caller]
fn check(rows: impl IntoIterator<Item = (Case, i64, &'static str)>) {
    for (row, (case, second, expected)) in rows.into_iter().enumerate() {
        assert_eq!(case.at(second), expected, "row {row}");
    }
}

#[test]
fn a_move_goes_through_its_phases_in_order() {
    let ready = || case(Underutilized, Launching).replacement(ReplacementStatus::Ready, Some(0.5));
    let deleted = || case(Underutilized, DELETING).seen(|seen| (seen.sources, seen.uses_budget) = (vec![None], true));
    check([
        (case(Underutilized, Tainting), 0, "Taint"),
        (case(Underutilized, Tainting).source(|it| it.is_tainted = true), 0, "Validating"),
        (case(Underutilized, Validating), 1, ""),
        (case(Underutilized, Validating), 2, "Validate"),
        (case(Underutilized, Validating).replayed(Ok(()), 2), 2, "Draining Announce"),
        (case(Empty, Validating).replayed(Ok(()), 2), 2, "Deleting Announce"),
        (case(Underutilized, Launching), 0, "Create"),
        (ready(), 40, "Draining TaintReplacements"),
        (case(Underutilized, DRAINING), 0, "Inspect"),
        (case(Underutilized, DRAINING).inspected(Inspection::Agrees, 0), 0, "Validate"),
        (case(Underutilized, DRAINING).replayed(Ok(()), 0), 0, "Draining Evict"),
        (case(Underutilized, DRAINING).source(|it| it.remaining = 0), 0, "Deleting"),
        (case(Underutilized, DELETING), 0, "Inspect"),
        (case(Underutilized, DELETING).inspected(Inspection::Agrees, 0), 0, "Delete"),
        (deleted(), 0, "Finish"),
        (deleted().seen(|seen| seen.is_finished = true), 44, ""),
        (deleted().seen(|seen| seen.is_finished = true), 45, "End"),
        (case(Underutilized, Undoing), 0, "Untaint End"),
    ]);
}

#[test]
fn a_new_leader_undoes_a_move_that_has_done_nothing_and_looks_afresh_before_it_goes_on_with_any_other() {
    let found = |phase| case(Underutilized, phase).seen(|seen| seen.has_plan = false);
    let starting = ReplacementStatus::Starting("initialized".into());
    check([
        (found(Tainting), 0, "Undoing Interrupted"),
        (found(Validating), 0, "Undoing Interrupted"),
        (found(Launching), 0, "Undoing Interrupted"),
        (found(Launching).replacement(starting, None), 0, "AwaitReplacement TaintReplacements"),
        (found(DRAINING), 0, "Inspect"),
        (found(DRAINING).lacking(0, |_| {}), 0, ""),
        (found(DELETING), 0, "Inspect"),
        (found(Undoing), 0, "Untaint End"),
    ]);
}

#[test]
fn nothing_is_done_while_a_watch_is_failing_and_that_time_does_not_count() {
    for phase in [Tainting, Validating, Launching, DRAINING, DELETING, Undoing] {
        let blind = case(Underutilized, phase).replayed(Ok(()), 0).seen(|seen| seen.current_since = None);
        assert_eq!(blind.step(TIMEOUT * 2), MoveStep::default());
    }
    let back = |now| case(Underutilized, DRAINING).lacking(now, |_| {}).seen(|it| it.current_since = Some(at(900)));
    check([(back(959), 959, ""), (back(960), 960, "Undoing SuccessorMissing")]);
}

#[test]
fn a_protection_undoes_a_move_in_any_phase() {
    for phase in [Tainting, Validating, Launching, DRAINING, DELETING] {
        let protected = case(Drifted, phase).source(|it| it.protection = Some(Blocker::Protected));
        assert_eq!(protected.at(0), "Undoing Blocked");
    }
}

#[test]
fn a_pending_pod_gets_a_node_back_only_while_that_costs_nothing() {
    let wanted = |reason, phase| case(reason, phase).source(|it| it.is_wanted = true);
    check([
        (wanted(Empty, DELETING), 0, "Undoing Blocked"),
        (wanted(Underutilized, Validating), 0, "Undoing Blocked"),
        (wanted(Underutilized, DRAINING), 0, "Inspect"),
        (wanted(Drifted, Validating), 2, "Validate"),
    ]);
}

#[test]
fn a_replacement_that_is_late_dear_or_gone_undoes_the_move() {
    let launching = |status, price| case(Underutilized, Launching).replacement(status, price);
    let starting = || ReplacementStatus::Starting("initialized".into());
    check([
        (launching(starting(), Some(0.9)), TIMEOUT, "Undoing ReplacementLate"),
        (launching(starting(), Some(1.0)), 0, "Undoing TooExpensive"),
        (case(Drifted, Launching).replacement(ReplacementStatus::Ready, Some(2.0)), 0, "Draining"),
        (launching(ReplacementStatus::Gone(String::new()), None), 0, "Undoing ReplacementGone"),
        (launching(ReplacementStatus::SoldOut(String::new()), None), 0, "Undoing SoldOut"),
    ]);
}

#[test]
fn nothing_is_evicted_into_room_that_has_been_given_away() {
    let full = |reason, now| case(reason, DRAINING).replayed(Err(UndoReason::NoRoom("shop/web-1".into())), now);
    let midway = |now| {
        let mut midway = full(Underutilized, now);
        midway.0.drain.as_mut().unwrap().moved = 5;
        midway
    };
    check([
        (full(Underutilized, 0), 1, "ReportBlocker"),
        (full(Underutilized, 0), 2, "Inspect"),
        (full(Underutilized, 10), 10, "Undoing NoRoom"),
        (midway(59), 59, "ReportBlocker"),
        (midway(60), 60, "Undoing NoRoom"),
        (full(Drifted, 599), 599, "ReportBlocker"),
        (full(Drifted, TIMEOUT), TIMEOUT, "Undoing Stalled"),
    ]);
}

#[test]
fn silence_is_never_success() {
    let lacking = |now| case(Underutilized, DRAINING).replayed(Ok(()), now).lacking(now, |_| {});
    let of_job = |now| case(Underutilized, DRAINING).lacking(now, |missing| missing.is_slow = true);
    let whole = || lacking(0).seen(|seen| seen.evicted.as_mut().unwrap().missing = None);
    check([
        (lacking(69), 69, ""),
        (lacking(69), 71, "AskWorkloads"),
        (lacking(70), 70, "Undoing SuccessorMissing"),
        (of_job(TIMEOUT + 9), TIMEOUT + 9, ""),
        (of_job(TIMEOUT + 10), TIMEOUT + 10, "Undoing SuccessorMissing"),
        (whole().seen(|seen| seen.evicted.as_mut().unwrap().unconfirmed = Some(String::new())), 5, ""),
        (whole(), 5, "Draining"),
    ]);
    assert_eq!(whole().step(5).next.unwrap().drain.unwrap().moved, 5);
}

#[test]
fn a_pending_successor_undoes_a_consolidation_and_gets_a_drift_more_nodes() {
    let with_drain = |mut case: Case, change: fn(&mut DrainState)| {
        case.0.drain.as_mut().map(change);
        case
    };
    let overdue = |now| with_drain(case(Drifted, DRAINING).pending(now), |drain| drain.is_overdue = true);
    check([
        (case(Underutilized, DRAINING).pending(14), 14, ""),
        (case(Underutilized, DRAINING).pending(15), 15, "Undoing SuccessorPending"),
        (with_drain(case(Underutilized, DRAINING).pending(15), |drain| drain.moved = 15), 15, "Undoing PartlyDrained"),
        (case(Drifted, DRAINING).pending(15), 15, "Draining ReportBlocker"),
        (overdue(599), 599, ""),
        (overdue(TIMEOUT), TIMEOUT, "Undoing SuccessorPending"),
    ]);
}

#[test]
fn a_refused_eviction_is_retried_until_the_timeout_unless_termination_can_force_it() {
    let refusal = Refusal { cause: "no".into(), count: 2, retry_at: at(5) };
    let refused = || case(Drifted, DRAINING).seen(|seen| seen.refusal = Some(refusal.clone()));
    check([
        (refused(), 4, "ReportBlocker"),
        (refused(), 5, "Inspect"),
        (refused(), TIMEOUT, "Undoing Stalled"),
        (refused().source(|it| it.can_be_forced = true), 0, "Deleting"),
    ]);
}

#[test]
fn no_node_is_deleted_under_a_pod_that_the_drain_has_not_moved() {
    let behind = || case(Empty, DELETING).inspected(Inspection::WatchBehind("shop/new".into()), 0);
    let unmoved = case(Underutilized, DRAINING).1.sources;
    check([
        (behind(), 1, ""),
        (behind(), 2, "Inspect"),
        (behind(), TIMEOUT, "Undoing Stalled"),
        (case(Empty, DELETING).source(|it| it.is_empty = false), 0, "Undoing Blocked"),
        (case(Empty, DELETING).inspected(Inspection::CrdLost("crd"), 0), 0, "Undoing CrdLost"),
        (case(Underutilized, DELETING).seen(|seen| seen.sources = unmoved), 0, "Draining"),
        (case(Underutilized, DELETING).source(|it| it.came_back = Some(String::new())), 0, "Undoing CameBack"),
    ]);
}

#[test]
fn a_repair_and_a_move_that_terminates_first_leave_their_pods_to_termination() {
    let unmoved = || case(Drifted, DRAINING).1.sources;
    let terminating_first = |phase| {
        let Case(state, seen) = case(Drifted, phase).seen(|seen| seen.sources = unmoved());
        Case(MoveState { terminates_first: true, ..state }, seen)
    };
    let ready = || case(Unhealthy, Launching).replacement(ReplacementStatus::Ready, Some(2.0));
    check([
        (ready(), 0, "Deleting"),
        (ready().source(|it| it.is_wanted = true), 0, "Deleting"),
        (ready().source(|it| it.is_healthy = true), 0, "Undoing Outdated"),
        (case(Unhealthy, DELETING).seen(|it| it.sources = unmoved()).inspected(Inspection::Agrees, 0), 0, "Delete"),
        (terminating_first(Validating).replayed(Ok(()), 2), 2, "Deleting Announce"),
        (terminating_first(DELETING).inspected(Inspection::Agrees, 0), 0, "Delete"),
    ]);
}

#[test]
fn a_source_stays_until_its_pods_are_ready_which_may_take_5_minutes_longer_than_it_took_before() {
    let unready = |seconds, remaining| {
        let unready = Unready { start_time: Duration::from_secs(seconds), ..Unready::default() };
        let held = |it: &mut Source| (it.remaining, it.next_batch, it.held) = (remaining, vec![], Some(String::new()));
        case(Drifted, DRAINING).seen(|seen| seen.unready = vec![unready]).source(held)
    };
    for remaining in [0, 3] {
        check([
            (unready(0, remaining), 29, ""),
            (unready(0, remaining), 299, "ReportBlocker"),
            (unready(0, remaining), 300, "Undoing NotReady"),
            (unready(200, remaining), 499, "ReportBlocker"),
            (unready(200, remaining), 500, "Undoing NotReady"),
            (unready(9_000, remaining), TIMEOUT, "Undoing NotReady"),
        ]);
    }
}
