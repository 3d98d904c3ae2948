//! Keeps the history of launches, removals and evictions.
//!
//! ```text
//! claims, notes ─▶ ledger, evictions ─▶ unsaved records ─▶ the ring of ConfigMaps
//! ```
//!
//! Records are worked out from the claims, and a new leader compares those with what is stored. So a crash loses no
//! launch and no removal, though writes are batched.

mod evictions;
mod ledger;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tenon_history::{Record, Ring, merge};
use tenon_runtime::{Backoff, error_chain, lock};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::objects::ObjectExt;
use crate::services::Services;
use crate::settings::HistoryStore;
use crate::state::history::{Note, Ticket};
use crate::state::{Changes, State};
use crate::writer::history::{HistoryError, Pages};
use evictions::Evictions;
use ledger::Ledger;

/// Changes are looked at no more often than this.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// The least time between two batches of writes.
const WRITE_INTERVAL: Duration = Duration::from_secs(5);
/// The same while a termination waits for its record.
const AWAITED_WRITE_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(30) };
/// A right that is missing is tried again this often.
const REFUSAL_RECHECK: Duration = Duration::from_mins(1);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(3);
const READS_AT_ONCE: usize = 4;
/// While writes fail, the oldest records beyond these are dropped. The pages could not hold them either.
const MOST_UNSAVED: usize = 20_000;

pub(crate) struct History<'a> {
    services: &'a Services,
    /// The claims that have changed since the last look.
    changed: Mutex<BTreeSet<String>>,
    woken: Notify,
}

/// What is known once the pages have been read.
struct Open {
    ring: Ring,
    ledger: Ledger,
    evictions: Evictions,
    /// By ID, so that only the last version of each is written.
    unsaved: BTreeMap<String, Record>,
    /// The notes that are in `unsaved`, or stored.
    read: Ticket,
}

impl<'a> History<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, changed: Mutex::default(), woken: Notify::new() }
    }

    pub(crate) fn wake(&self, state: &State, changes: &Changes) {
        let claims = || changes.claims.union(&changes.claims_of_nodes);
        let have_pods_changed = !changes.index.nodes.is_empty() || !changes.index.startups.is_empty();
        if state.history.is_on() && (changes.history || have_pods_changed || claims().next().is_some()) {
            lock(&self.changed).extend(claims().cloned());
            self.woken.notify_one();
        }
    }

    /// Records until `stop`, and then writes what is left.
    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let Some(store) = &self.services.settings.history else { return };
        let (pages, mut open) = (Pages::new(&self.services.writer, &store.namespace), None);
        stop.run_until_cancelled(self.keep(store, &pages, &mut open)).await;
        if let Some(open) = &mut open {
            self.look(open);
            _ = timeout(LAST_WRITE_TIMEOUT, save(&pages, open)).await;
        }
        self.services.state.lock().history.turn_off();
    }

    /// Never returns. While the history cannot be kept, nothing waits for it.
    async fn keep(&self, store: &HistoryStore, pages: &Pages, open: &mut Option<Open>) {
        let failing = &self.services.metrics.history_failing;
        let mut told = None;
        loop {
            self.services.state.lock().history.turn_on();
            let Err(error) = async { self.record(pages, open.insert(self.open(store, pages).await?)).await }.await;
            self.services.state.lock().history.turn_off();
            *open = None;
            failing.set(1);
            let error = error_chain(&error);
            if told.replace(error.clone()).is_none_or(|told| told != error) {
                tracing::warn!(namespace = store.namespace, error, "no history is kept; all else works as usual");
            }
            sleep(REFUSAL_RECHECK).await;
        }
    }

    /// Reads the pages, and makes the records that the last leader did not get to.
    async fn open(&self, store: &HistoryStore, pages: &Pages) -> Result<Open, HistoryError> {
        let read = async |place| {
            let page = self.persistently(async || pages.read(place).await).await?;
            let is_usable = !page.as_ref().is_some_and(|page| page.is_of_later_version());
            Ok::<_, HistoryError>(is_usable.then(|| (place, page.map(|page| page.read().0))))
        };
        let found: Vec<_> = stream::iter(0..store.size.pages).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        let found: Vec<_> = found.into_iter().flatten().collect();
        let ring = Ring::new(store.size.page_bytes, found.iter().map(|(place, records)| (*place, records.as_deref())));
        // Once every page is in use, a launch from before the oldest has been dropped, and is not to be recorded again.
        let ends = found.iter().map(|(_, records)| records.iter().flatten().map(|record| record.time).max());
        let horizon = ends.min().flatten();
        let stored = merge(found.into_iter().flat_map(|(_, records)| records).flatten());

        let (services, now) = (self.services, self.services.clock.now());
        let evictions = Evictions::resume(&stored, now);
        let ledger = Ledger::resume(&mut services.state.lock(), &stored, horizon);
        let mut open = Open { ring, ledger, evictions, unsaved: BTreeMap::new(), read: Ticket::default() };
        *lock(&self.changed) = services.state.lock().claims.iter().map(|claim| claim.name().to_owned()).collect();
        self.look(&mut open);
        let vanished = open.ledger.close_vanished(&services.state.lock(), stored, now);
        open.add(vanished);
        Ok(open)
    }

    /// Returns only if the history can no longer be kept.
    async fn record(&self, pages: &Pages, open: &mut Open) -> Result<Infallible, HistoryError> {
        let (services, mut last_write, mut failures) = (self.services, None::<Instant>, 0);
        loop {
            self.look(open);
            let interval = match services.state.lock().history.is_awaited() {
                true => AWAITED_WRITE_INTERVAL,
                false => WRITE_INTERVAL,
            };
            let interval = if failures > 0 { interval.max(RETRY.after(failures)) } else { interval };
            if !open.unsaved.is_empty() && last_write.is_none_or(|at| at.elapsed() >= interval) {
                failures = self.note_outcome(save(pages, open).await)?.map_or(failures + 1, |()| 0);
                last_write = Some(Instant::now());
            }
            if open.unsaved.is_empty() {
                services.state.lock().history.set_stored(open.read);
                services.metrics.history_failing.set(0);
            }
            sleep(LOOK_INTERVAL).await;
            let write = last_write.filter(|_| !open.unsaved.is_empty()).map(|at| at + interval);
            let expiry = open.evictions.next_expiry(services.clock.now()).map(|wait| Instant::now() + wait);
            match write.into_iter().chain(expiry).min() {
                Some(due) => _ = timeout_at(due, self.woken.notified()).await,
                None => self.woken.notified().await,
            }
        }
    }

    /// Turns what has happened since the last look into records.
    fn look(&self, open: &mut Open) {
        let (services, changed) = (self.services, std::mem::take(&mut *lock(&self.changed)));
        let (state, now, mut records) = (&mut *services.state.lock(), services.clock.now(), Vec::new());
        let (notes, read) = state.history.take();
        for note in notes {
            match note {
                Note::Ended { claim, node, removal, end } if services.cloud.serves(&claim.spec.node_class_ref) => {
                    records.extend(open.ledger.end(services, state, (&claim, node), removal, end));
                }
                Note::Ended { .. } => {}
                Note::Evicted(eviction) => open.evictions.add(*eviction),
                Note::Record(record) => records.push(*record),
            }
        }
        for claim in changed.iter().filter_map(|name| state.claims.get(name)) {
            if services.cloud.serves(&claim.spec.node_class_ref) {
                records.extend(open.ledger.observe(services, state, claim));
            }
        }
        records.extend(open.evictions.follow(&state.index, now));
        open.read = read;
        open.add(records);
    }

    /// Tries until the answer comes, or somebody has to act.
    async fn persistently<T>(&self, ask: impl AsyncFn() -> Result<T, HistoryError>) -> Result<T, HistoryError> {
        let mut failures = 0;
        loop {
            if let Some(answer) = self.note_outcome(ask().await)? {
                return Ok(answer);
            }
            failures += 1;
            sleep(RETRY.after(failures)).await;
        }
    }

    /// `None` for a failure that may pass.
    fn note_outcome<T>(&self, outcome: Result<T, HistoryError>) -> Result<Option<T>, HistoryError> {
        match outcome {
            Err(error) if !error.is_lasting() => {
                tracing::warn!(error = error_chain(&error), "the history is behind");
                self.services.metrics.history_failing.set(1);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

impl Open {
    fn add(&mut self, records: Vec<Record>) {
        self.unsaved.extend(records.into_iter().map(|record| (record.id.clone(), record)));
        if self.unsaved.len() > MOST_UNSAVED {
            let oldest_first = merge(std::mem::take(&mut self.unsaved).into_values());
            self.unsaved =
                oldest_first.into_iter().rev().take(MOST_UNSAVED / 2).map(|it| (it.id.clone(), it)).collect();
        }
    }
}

/// Writes the unsaved records, oldest first. It may be given up or repeated at any point.
async fn save(pages: &Pages, open: &mut Open) -> Result<(), HistoryError> {
    let mut records = merge(open.unsaved.values().cloned());
    while !records.is_empty() {
        let stored = pages.store(&mut open.ring, &records).await?;
        records.drain(..stored).for_each(|record| _ = open.unsaved.remove(&record.id));
    }
    Ok(())
}
