//! What this process knows of each launch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_runtime::lock;
use tokio::time::Instant;

use super::Order;
use super::stamp::Stamp;
use crate::machine::Machine;

/// Far longer than a claim may go without an instance. After that, the tags tell.
const KEPT_FOR: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub(super) struct Ledger {
    /// The next round. EC2 has answered all those before it, and their instances are dealt.
    pub(super) round: u32,
    /// The instance of each place.
    pub(super) dealt: BTreeMap<usize, Machine>,
    /// The round's request, if it may have been carried out. Sending the very same one gets its answer.
    pub(super) open: Option<Arc<Order>>,
    /// Whether EC2 has carried this round out with another request, so that only a listing tells what came of it.
    pub(super) is_spent: bool,
    /// When this process last sent the round's request and heard nothing.
    pub(super) unanswered: Option<Instant>,
    /// The latest that another process may have sent a request of any round.
    pub(super) inherited: Option<Instant>,
}

/// What a listing says of a round whose answer is lost.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Recovery {
    /// The round is over, and the next may start.
    Advanced,
    /// No request of it was ever carried out.
    Unused,
    /// It may have instances that do not show yet.
    TooEarly,
}

impl Ledger {
    pub(super) fn last_doubt(&self) -> Option<Instant> {
        self.unanswered.max(self.inherited)
    }

    /// Ends the round. Places and instances pair up in order, so any process that knows them all deals alike.
    pub(super) fn deal(&mut self, places: &BTreeSet<usize>, mut machines: Vec<Machine>) {
        machines.sort_by(|a, b| a.id.cmp(&b.id));
        for (place, machine) in places.iter().zip(machines) {
            self.dealt.entry(*place).or_insert(machine);
        }
        (self.round, self.open, self.is_spent, self.unanswered) = (self.round.saturating_add(1), None, false, None);
    }

    /// A listing that lacks one instance shifts the later pairs, and so may deal one that another claim has already.
    pub(super) fn take_back(&mut self, is_anothers: impl Fn(usize, &Machine) -> bool) {
        self.dealt.retain(|place, machine| !is_anothers(*place, machine));
    }

    /// `listed` has the token's instances; `is_whole` says that none can be missing for being too new.
    pub(super) fn recover(&mut self, listed: &[Machine], is_whole: bool) -> Recovery {
        let round_of = |machine: &Machine| machine.stamp.as_ref().map(|stamp| stamp.round);
        let own: Vec<Machine> = listed.iter().filter(|it| round_of(it) == Some(self.round)).cloned().collect();
        let places = own.iter().find_map(|it| it.stamp.as_ref()).map(|stamp: &Stamp| stamp.places.clone());
        let was_used = self.is_spent || listed.iter().any(|it| round_of(it) >= Some(self.round));
        if places.as_ref().is_some_and(|places| own.len() >= places.len()) || (is_whole && was_used) {
            self.deal(&places.unwrap_or_default(), own);
            return Recovery::Advanced;
        }
        if is_whole { Recovery::Unused } else { Recovery::TooEarly }
    }
}

type Shared = Arc<tokio::sync::Mutex<Ledger>>;

#[derive(Default)]
pub(crate) struct Ledgers {
    by_token: Mutex<BTreeMap<String, (Instant, Shared)>>,
    /// When this process took the lead, and the claims that had no instance then.
    inheritance: OnceLock<(Instant, BTreeSet<String>)>,
}

impl Ledgers {
    pub(crate) fn inherit(&self, claims: BTreeSet<String>) {
        self.inheritance.get_or_init(|| (Instant::now(), claims));
    }

    pub(crate) fn leading_for(&self) -> Duration {
        self.inheritance.get().map(|(since, _)| since.elapsed()).unwrap_or_default()
    }

    pub(super) fn of(&self, token: &str, claims: &[Arc<NodeClaim>]) -> Shared {
        let inherited = match self.inheritance.get() {
            Some((since, names)) => claims.iter().any(|claim| names.contains(&claim.name_any())).then_some(*since),
            None => Some(Instant::now()),
        };
        let new = || (Instant::now(), Arc::new(Ledger { inherited, ..Ledger::default() }.into()));
        let mut by_token = lock(&self.by_token);
        let (used, ledger) = by_token.entry(token.into()).or_insert_with(new);
        *used = Instant::now();
        ledger.clone()
    }

    pub(super) fn sweep(&self) {
        lock(&self.by_token).retain(|_, (used, _)| used.elapsed() < KEPT_FOR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(id: &str, stamp: &str) -> Machine {
        Machine { stamp: Stamp::parse(stamp), ..Machine::plain(id) }
    }

    fn dealt(ledger: &Ledger) -> Vec<(usize, &str)> {
        ledger.dealt.iter().map(|(place, machine)| (*place, &*machine.id)).collect()
    }

    #[test]
    fn a_round_is_dealt_once_all_of_it_shows() {
        let (mut ledger, listed) = (Ledger::default(), [machine("i-b", "t/0/a/1"), machine("i-a", "t/0/a/1")]);
        assert_eq!(ledger.recover(&listed[..1], false), Recovery::TooEarly);
        assert_eq!(ledger.recover(&listed, false), Recovery::Advanced);
        assert_eq!((ledger.round, dealt(&ledger)), (1, vec![(1, "i-a"), (3, "i-b")]));
    }

    #[test]
    fn a_place_that_is_dealt_the_instance_of_another_waits_again() {
        let (mut ledger, listed) = (Ledger::default(), [machine("i-b", "t/0/7/1"), machine("i-c", "t/0/7/1")]);
        assert_eq!(ledger.recover(&listed, true), Recovery::Advanced);
        assert_eq!(dealt(&ledger), [(0, "i-b"), (1, "i-c")]);
        ledger.take_back(|place, machine| machine.id == "i-c" && place != 2);
        assert_eq!(dealt(&ledger), [(0, "i-b")]);
    }

    #[test]
    fn a_short_or_empty_round_is_believed_only_once_no_more_can_show() {
        let (mut ledger, listed) = (Ledger::default(), [machine("i-a", "t/1/7/1")]);
        assert_eq!(ledger.recover(&listed, false), Recovery::TooEarly);
        let steps = [(); 3].map(|()| ledger.recover(&listed, true));
        assert_eq!(steps, [Recovery::Advanced, Recovery::Advanced, Recovery::Unused]);
        assert_eq!((ledger.round, dealt(&ledger)), (2, vec![(0, "i-a")]));
        ledger.is_spent = true;
        assert_eq!(ledger.recover(&listed, true), Recovery::Advanced);
    }
}
