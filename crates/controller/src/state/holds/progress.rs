//! Decides how long a held node waits for its daemons and for its pods. It is pure.
//!
//! Each wait lasts while what it waits for is making progress, since a large batch takes Kubernetes minutes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::Text;
use tenon_runtime::after;

use super::rules::SkipReason;

/// Longer than kube-scheduler backs a pod off.
const STALL: Duration = Duration::from_secs(15);
/// The limits of a wait that keeps pods off a node that has room for them: with no progress, and in all.
const SHORT_STALL: Duration = Duration::from_secs(5);
const SHORT_LONGEST: Duration = Duration::from_secs(30);
/// A device plug-in may have to wait for its driver to be installed.
const LONGEST_FOR_SUPPORT: Duration = Duration::from_mins(5);

/// What a review sees of a held Node.
#[derive(Clone, Default)]
pub(crate) struct HeldNode {
    /// Its claim's.
    pub(crate) uid: Text,
    pub(crate) claim_created_at: Timestamp,
    /// Nothing but the hold keeps pods off it.
    pub(crate) is_open: bool,
    pub(crate) is_cordoned: bool,
    /// The number of its pods, daemons apart.
    pub(crate) pods: usize,
    /// The daemons that its taint would bar.
    pub(crate) missing_daemons: Vec<Text>,
    /// No steered pod waits for it, but a daemon that tolerates its taint has no pod there yet.
    pub(crate) awaits_only_daemons: bool,
    /// A steered pod needs a device or a CSI driver that has yet to register there.
    pub(crate) lacks_support: bool,
    /// A pod that is not steered has a place there in the latest plan.
    pub(crate) keeps_pod_out: bool,
}

/// What a held Node waits for, and until when if the wait has begun.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Under a cordon, since its taint would bar them.
    ForBarredDaemons(Option<Timestamp>),
    /// Under its taint, with no steered pod left to come.
    ForTolerantDaemons(Option<Timestamp>),
    ForPods(Option<Timestamp>),
    Over(SkipReason),
}

impl Wait {
    pub(crate) fn end(&self) -> Option<Timestamp> {
        match self {
            Self::ForBarredDaemons(end) | Self::ForTolerantDaemons(end) | Self::ForPods(end) => *end,
            Self::Over(_) => None,
        }
    }

    /// Whether the hold stays although no pod is steered to the node. Pods that wait for other nodes may be ahead of a
    /// daemon's pod in kube-scheduler's queue, and would take its room.
    pub(crate) fn needs_no_pods(&self) -> bool {
        matches!(self, Self::ForBarredDaemons(Some(_)) | Self::ForTolerantDaemons(_))
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    /// By the claim's UID.
    nodes: BTreeMap<Text, NodeProgress>,
    /// The latest bind to a held node, by the creation of its claim.
    binds: BTreeMap<Timestamp, Timestamp>,
    /// When each daemon last got its pod on a held node.
    daemon_binds: BTreeMap<Text, Timestamp>,
}

#[derive(Default)]
struct NodeProgress {
    opened_at: Option<Timestamp>,
    /// Only a new high counts as a bind, or pods that come and go would keep holds for ever.
    most_pods: usize,
    missing_daemons: Vec<Text>,
    /// Since when it has been open and has lacked just these.
    missing_since: Option<Timestamp>,
    has_given_up_on_daemons: bool,
    /// Since when its steered pods could have been bound.
    usable_since: Option<Timestamp>,
    /// Since when it has kept a pod out or waited for daemons alone, for which the short limits apply.
    short_wait_since: Option<Timestamp>,
}

impl Progress {
    /// Takes all the held Nodes as they are now, and answers for each in order.
    pub(crate) fn update(&mut self, held: &[HeldNode], now: Timestamp) -> Vec<Wait> {
        self.binds.retain(|_, bound_at| now < after(*bound_at, STALL));
        self.daemon_binds.retain(|_, bound_at| now < after(*bound_at, SHORT_STALL));
        // All binds are noted first, since one node's progress counts for the others.
        let mut known = std::mem::take(&mut self.nodes);
        let note = |node: &HeldNode| self.note(node, known.remove(&node.uid).unwrap_or_default(), now);
        let noted: Vec<_> = held.iter().map(note).collect();
        let decide = |(node, mut own): (&HeldNode, NodeProgress)| {
            let wait =
                self.wait_for_barred_daemons(&mut own, now).unwrap_or_else(|| self.wait_for_pods(node, &mut own, now));
            self.nodes.insert(node.uid.clone(), own);
            wait
        };
        held.iter().zip(noted).map(decide).collect()
    }

    fn note(&mut self, node: &HeldNode, mut own: NodeProgress, now: Timestamp) -> NodeProgress {
        if node.pods > own.most_pods {
            own.most_pods = node.pods;
            self.binds.insert(node.claim_created_at, now);
        }
        if node.missing_daemons != own.missing_daemons {
            let before = std::mem::replace(&mut own.missing_daemons, node.missing_daemons.clone());
            let arrived = before.into_iter().filter(|daemon| !node.missing_daemons.contains(daemon));
            self.daemon_binds.extend(arrived.map(|daemon| (daemon, now)));
            (own.missing_since, own.has_given_up_on_daemons) = (None, false);
        }
        since(&mut own.opened_at, node.is_open, now);
        since(&mut own.missing_since, node.is_open, now);
        since(&mut own.short_wait_since, node.is_open && (node.keeps_pod_out || node.awaits_only_daemons), now);
        own
    }

    /// A daemon that is getting its pods on other nodes is only slow. One that gets none may never do so.
    fn wait_for_barred_daemons(&self, own: &mut NodeProgress, now: Timestamp) -> Option<Wait> {
        if own.missing_daemons.is_empty() || own.has_given_up_on_daemons {
            return None;
        }
        let end = own.missing_since.map(|began| {
            let binds = own.missing_daemons.iter().filter_map(|daemon| self.daemon_binds.get(daemon).copied());
            after(binds.fold(began, Timestamp::max), SHORT_STALL).min(after(began, SHORT_LONGEST))
        });
        own.has_given_up_on_daemons = end.is_some_and(|end| end <= now);
        own.usable_since = None;
        (!own.has_given_up_on_daemons).then_some(Wait::ForBarredDaemons(end))
    }

    fn wait_for_pods(&self, node: &HeldNode, own: &mut NodeProgress, now: Timestamp) -> Wait {
        // A device or a driver is waited for only if that harms no other pod, and no daemon that may bring it is barred.
        let is_support_awaited = node.lacks_support && node.missing_daemons.is_empty() && !node.keeps_pod_out;
        let pause =
            own.opened_at.map(|at| after(at, LONGEST_FOR_SUPPORT)).filter(|end| is_support_awaited && now < *end);
        since(&mut own.usable_since, node.is_open && !node.is_cordoned && pause.is_none(), now);
        let until = if node.is_open && node.awaits_only_daemons { Wait::ForTolerantDaemons } else { Wait::ForPods };
        let Some((opened_at, usable_since)) = own.opened_at.zip(own.usable_since) else { return until(pause) };

        // kube-scheduler has one queue, so a bind to any held node shows that this one's pods are getting nearer. The pods
        // of a claim that was made after this node opened are behind them in the queue, and show nothing.
        let latest = self.binds.range(..=opened_at).map(|(_, bound_at)| *bound_at).fold(usable_since, Timestamp::max);
        let (end, reason) = match own.short_wait_since {
            Some(began) => (after(latest, SHORT_STALL).min(after(began, SHORT_LONGEST)), SkipReason::OtherPods),
            None => (after(latest, STALL), SkipReason::Stalled),
        };
        if now < end { until(Some(end)) } else { Wait::Over(reason) }
    }
}

/// Keeps the time since which something has been true.
fn since(began: &mut Option<Timestamp>, is_true: bool, now: Timestamp) {
    *began = is_true.then(|| began.unwrap_or(now));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(uid: &str) -> HeldNode {
        HeldNode { uid: uid.into(), is_open: true, ..HeldNode::default() }
    }

    fn lacking(uid: &str, daemon: &str) -> HeldNode {
        HeldNode { is_cordoned: true, missing_daemons: vec![daemon.into()], ..open(uid) }
    }

    /// Reviews once a second, and returns the first second at which the first node's wait is of another kind.
    fn end_of_wait(nodes_at: impl Fn(usize) -> Vec<HeldNode>) -> (usize, Wait) {
        let mut progress = Progress::default();
        let mut wait_at = |second: usize| {
            progress.update(&nodes_at(second), Timestamp::from_second(second as i64).unwrap()).remove(0)
        };
        let first = std::mem::discriminant(&wait_at(0));
        (1..1000).map(|second| (second, wait_at(second))).find(|it| std::mem::discriminant(&it.1) != first).unwrap()
    }

    /// It gets a pod each second for 200 s.
    fn filling(second: usize) -> HeldNode {
        HeldNode { pods: second.min(200), ..open("filling") }
    }

    #[test]
    fn a_hold_lasts_while_pods_that_may_be_ahead_of_its_own_are_being_bound() {
        let stalled_at = |second| (second, Wait::Over(SkipReason::Stalled));
        assert_eq!(end_of_wait(|_| vec![open("a")]), stalled_at(15));
        assert_eq!(end_of_wait(|second| vec![HeldNode { is_open: second >= 90, ..open("a") }]), stalled_at(105));
        assert_eq!(end_of_wait(|second| vec![open("a"), filling(second)]), stalled_at(215));

        let later = |second| HeldNode { claim_created_at: Timestamp::from_second(1).unwrap(), ..filling(second) };
        assert_eq!(end_of_wait(|second| vec![open("a"), later(second)]), stalled_at(15));
        assert_eq!(end_of_wait(|second| vec![HeldNode { pods: second % 2, ..open("a") }]), stalled_at(16));
    }

    #[test]
    fn a_hold_that_keeps_a_pod_out_has_short_limits() {
        let wanted = |second| HeldNode { keeps_pod_out: second >= 2, ..open("a") };
        assert_eq!(end_of_wait(|second| vec![wanted(second)]), (5, Wait::Over(SkipReason::OtherPods)));
        assert_eq!(end_of_wait(|second| vec![wanted(second), filling(second)]).0, 32);
    }

    #[test]
    fn a_device_or_a_driver_is_awaited_for_minutes_unless_a_pod_is_kept_out() {
        let until = |end: usize| move |second| vec![HeldNode { lacks_support: second < end, ..open("a") }];
        assert_eq!([end_of_wait(until(100)).0, end_of_wait(until(900)).0], [115, 315]);
        assert_eq!(end_of_wait(|_| vec![HeldNode { lacks_support: true, keeps_pod_out: true, ..open("a") }]).0, 5);
    }

    #[test]
    fn a_daemon_is_awaited_for_longer_only_while_it_gets_pods_elsewhere() {
        // Each second, one more of 100 other nodes gets its pod.
        let others = |second: usize| {
            let other = move |n: usize| if n < second { open(&n.to_string()) } else { lacking(&n.to_string(), "slow") };
            (0..100).map(other)
        };
        for (daemon, expected) in [("broken", 5), ("slow", 30)] {
            let nodes = |second| [lacking("a", daemon)].into_iter().chain(others(second)).collect();
            assert_eq!(end_of_wait(nodes), (expected, Wait::ForPods(None)), "{daemon}");
        }
    }

    #[test]
    fn an_open_node_that_no_pod_waits_for_stays_held_briefly_for_its_daemons() {
        let tainted = HeldNode { awaits_only_daemons: true, ..open("a") };
        for node in [tainted.clone(), lacking("a", "agent")] {
            let needs_no_pods = |is_open| {
                let waits = Progress::default().update(&[HeldNode { is_open, ..node.clone() }], Timestamp::UNIX_EPOCH);
                waits[0].needs_no_pods()
            };
            assert_eq!([true, false].map(needs_no_pods), [true, false]);
        }
        assert_eq!(end_of_wait(|_| vec![tainted.clone()]), (5, Wait::Over(SkipReason::OtherPods)));
    }

    #[test]
    fn a_daemon_that_selects_a_late_label_gets_a_wait_of_its_own() {
        let (second, wait) = end_of_wait(|second| vec![if second < 9 { open("a") } else { lacking("a", "driver") }]);
        assert_eq!((second, wait), (9, Wait::ForBarredDaemons(Timestamp::from_second(14).ok())));
    }
}
