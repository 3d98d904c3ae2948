//! What has been recorded of each claim, and so which records a claim now calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_history::{Action, Instance, Record, Workloads};
use tenon_runtime::after;

use crate::objects::{ClaimExt, ObjectExt};
use crate::records::{self, Key};
use crate::services::Services;
use crate::state::State;
use crate::state::history::ClaimEnd;
use crate::state::removal::Removal;

/// A pool that is sold out may lose thousands of claims, which must not push all else out of the history. So only this
/// many in [`FAILURE_WINDOW`] get a record each.
const MOST_FAILURES: usize = 20;
const FAILURE_WINDOW: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(super) struct Ledger {
    entries: BTreeMap<Key, Entry>,
    /// Launches from before this have left the history, if they are not in it.
    horizon: Option<Timestamp>,
    /// By pool.
    failures: BTreeMap<String, Failures>,
}

#[derive(Default)]
struct Entry {
    has_launch: bool,
    /// The record of its launch, while that lacks the Node's name.
    unnamed: Option<Box<Record>>,
    /// The last version of the record of its removal.
    removal: Option<Box<Record>>,
}

/// The claims of one pool that got no instance.
struct Failures {
    since: Timestamp,
    count: usize,
}

impl Ledger {
    /// From the stored records. Each reason that they give for a deletion goes into the state.
    pub(super) fn resume(state: &mut State, stored: &[Record], horizon: Option<Timestamp>) -> Self {
        let mut ledger = Self { horizon, ..Self::default() };
        for (key, record) in stored.iter().filter_map(|record| Some((Key::of_record(record)?, record))) {
            match record.action {
                Action::Launched => {
                    let entry = ledger.entries.entry(key).or_default();
                    (entry.has_launch, entry.unnamed) =
                        (true, record.instance.node.is_none().then(|| record.clone().into()));
                }
                Action::Removing | Action::Removed => {
                    ledger.entries.entry(key).or_default().removal = Some(record.clone().into());
                }
                _ => {}
            }
            let claim = record.instance.node_claim.as_ref().and_then(|name| state.claims.get(name));
            if let Some((claim, removal)) = claim.filter(|it| Key::of_claim(it) == key).zip(records::removal_in(record))
            {
                state.removals.entry(claim.name().into()).or_insert(removal);
            }
        }
        ledger
    }

    /// Records the end of the nodes that went while no leader was recording, and forgets all claims that are gone.
    pub(super) fn close_vanished(&mut self, state: &State, stored: Vec<Record>, now: Timestamp) -> Vec<Record> {
        let present: BTreeSet<_> = state.claims.iter().map(|claim| Key::of_claim(claim)).collect();
        let mut closed = Vec::new();
        for record in stored {
            let Some(key) = Key::of_record(&record).filter(|key| !present.contains(key)) else { continue };
            let Some(entry) = self.entries.remove(&key) else { continue };
            let unknown = Removal::new("unknown", "before this time, while no history was being kept", now);
            let begun = entry.removal.map_or_else(
                || Record { deleted_at: None, ..records::removing(key, record.instance, &unknown, Workloads::new()) },
                |begun| *begun,
            );
            closed.extend((begun.action == Action::Removing).then(|| records::removed(begun, now)));
        }
        closed
    }

    /// The records that a claim lacks, as it is now.
    pub(super) fn observe(&mut self, services: &Services, state: &State, claim: &NodeClaim) -> Vec<Record> {
        let is_recorded = |entry: &Entry| entry.has_launch && entry.unnamed.is_none() && !claim.is_deleting();
        if claim.provider_id().is_none() || self.entries.get(&Key::of_claim(claim)).is_some_and(is_recorded) {
            return Vec::new();
        }
        let instance = records::instance(services, state, claim);
        let launch = self.launch(claim, &instance);
        let removal = claim.is_deleting().then(|| self.begin_removal(state, claim, instance, state.removal_of(claim)));
        launch.into_iter().chain(removal.flatten()).collect()
    }

    /// The same for one whose instance has ended, or that never had one.
    pub(super) fn end(
        &mut self,
        services: &Services,
        state: &State,
        (claim, node): (&NodeClaim, Option<String>),
        removal: Removal,
        end: ClaimEnd,
    ) -> Vec<Record> {
        let (key, now) = (Key::of_claim(claim), services.clock.now());
        let instance = Instance { node, ..records::instance(services, state, claim) };
        if claim.provider_id().is_none() {
            return vec![self.count_failure(records::not_launched(claim, instance, &removal, now))];
        }
        let launch = self.launch(claim, &instance);
        // The reason that was found first stands: by now the claim may show less of it.
        if self.entries.get(&key).is_none_or(|entry| entry.removal.is_none())
            || state.removals.contains_key(claim.name())
        {
            self.begin_removal(state, claim, instance, removal);
        }
        let entry = self.entries.entry(key).or_default();
        let removed = entry.removal.take_if(|it| it.action == Action::Removing).map(|it| records::removed(*it, now));
        entry.removal = entry.removal.take().or(removed.clone().map(Box::new));
        if end == ClaimEnd::Gone {
            self.entries.remove(&key);
        }
        launch.into_iter().chain(removed).collect()
    }

    /// The record of a launch is written once more when its Node has a name.
    fn launch(&mut self, claim: &NodeClaim, instance: &Instance) -> Option<Record> {
        let entry = self.entries.entry(Key::of_claim(claim)).or_default();
        if !std::mem::replace(&mut entry.has_launch, true) {
            let launch = Some(records::launch(claim, instance.clone())).filter(|it| Some(it.time) >= self.horizon)?;
            entry.unnamed = instance.node.is_none().then(|| launch.clone().into());
            return Some(launch);
        }
        let mut launch = *entry.unnamed.take_if(|_| instance.node.is_some())?;
        launch.instance.node.clone_from(&instance.node);
        Some(launch)
    }

    /// `None` if that is recorded already. Only a reason that the controller knows for certain replaces an earlier one.
    fn begin_removal(
        &mut self,
        state: &State,
        claim: &NodeClaim,
        instance: Instance,
        removal: Removal,
    ) -> Option<Record> {
        let key = Key::of_claim(claim);
        let entry = self.entries.entry(key).or_default();
        let is_corrected = |known: &Record| {
            known.action == Action::Removing
                && known.cause != removal.cause
                && state.removals.contains_key(claim.name())
        };
        let workloads = match entry.removal.as_deref() {
            Some(known) if is_corrected(known) => known.workloads.clone(),
            Some(_) => return None,
            None => state.workloads_on([claim.name()]),
        };
        let at = claim.metadata.deletion_timestamp.as_ref().map_or(removal.at, |time| time.0);
        let begun = records::removing(key, instance, &Removal { at, ..removal }, workloads);
        entry.removal = Some(begun.clone().into());
        Some(begun)
    }

    /// The record itself, or the one that stands for all its pool's further failures.
    fn count_failure(&mut self, failure: Record) -> Record {
        self.failures.retain(|_, failures| failure.time < after(failures.since, FAILURE_WINDOW));
        let pool = failure.instance.node_pool.clone().unwrap_or_default();
        let failures = self.failures.entry(pool.clone()).or_insert(Failures { since: failure.time, count: 0 });
        failures.count += 1;
        if failures.count <= MOST_FAILURES {
            return failure;
        }
        let (more, since) = (failures.count - MOST_FAILURES, failures.since);
        let reason = format!("{more} more got no instance since {since}; the last was {}", failure.reason);
        Record { id: Key::new(&format!("{pool}/{since}")).id("failures"), reason, ..failure }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_failed_launches_takes_few_records() {
        let mut ledger = Ledger::default();
        let failure = |second: i64| {
            let time = Timestamp::from_second(second).unwrap();
            ledger.count_failure(Record { id: second.to_string(), time, ..Record::default() })
        };
        let records = tenon_history::merge((0..=3_600).map(failure));
        assert_eq!(records.len(), MOST_FAILURES + 2);
        assert!(records[MOST_FAILURES].reason.starts_with("3580 more got no instance"), "{records:#?}");
    }
}
