//! A note on a preference that multiplies the bill. Preferences come before price, which their authors seldom expect.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use tenon_manifests::Printable;
use tenon_model::{Plan, Pod, PodProfile, PodShape, PreferencePolicy, Price, Settings, Snapshot, Text};
use tenon_scheduler::{Progress, Scheduler};

use crate::output;
use crate::words::{counted, money};

/// A preference gets a note if it multiplies the bill by this much.
const DEAR: f64 = 1.5;
/// Each preference takes a plan, so only this many are priced: those of the most pods.
const MOST_PRICED: usize = 4;

/// A kind of preference, with its topology key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Preference<'a> {
    Spread(&'a Text),
    AntiAffinity(&'a Text),
    Affinity(&'a Text),
    NodeAffinity,
}

impl<'a> Preference<'a> {
    fn of(shape: &'a PodShape) -> Vec<Self> {
        let spreads = shape.spreads.iter().filter(|spread| !spread.required);
        let mut all: Vec<Self> = (spreads.map(|spread| Self::Spread(&spread.topology_key)))
            .chain(shape.preferred_anti_affinities.iter().map(|it| Self::AntiAffinity(&it.term.topology_key)))
            .chain(shape.preferred_affinities.iter().map(|it| Self::Affinity(&it.term.topology_key)))
            .chain(shape.preferred_node_terms.iter().map(|_| Self::NodeAffinity))
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl fmt::Display for Preference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spread(key) => write!(f, "ScheduleAnyway spread over {}", Printable(key)),
            Self::AntiAffinity(key) => write!(f, "preferred pod anti-affinity over {}", Printable(key)),
            Self::Affinity(key) => write!(f, "preferred pod affinity over {}", Printable(key)),
            Self::NodeAffinity => f.write_str("preferred node affinity"),
        }
    }
}

/// `bound` is the plan's lower bound.
pub(super) fn tell_of_dear_ones(snapshot: &Snapshot, settings: &Settings, plan: &Plan, bound: Price) {
    let is_dear = |cost: Price, least: Price| cost > least && cost.dollars() >= DEAR * least.dollars();
    // The bound leaves preferences out, so a plan that is near it pays little for them.
    if settings.preferences == PreferencePolicy::Ignore || !is_dear(plan.cost(), bound) {
        return;
    }
    let mut owners = BTreeMap::<Preference<'_>, Vec<&Pod>>::new();
    for pod in plan.claims.iter().flat_map(|claim| &claim.pods).map(|&pod| &snapshot.pending[pod]) {
        Preference::of(&pod.profile.shape).into_iter().for_each(|kind| owners.entry(kind).or_default().push(pod));
    }
    let mut owners: Vec<_> = owners.into_iter().collect();
    owners.sort_by_key(|(_, pods)| std::cmp::Reverse(pods.len()));

    // Either of two preferences may be enough to cost the same, so each is priced alone.
    let mut scheduler = Scheduler::new(settings.clone());
    let mut cost_with = |kept| scheduler.plan(&keeping_only(snapshot, kept), &Progress::default()).cost();
    let Some(without) = (!owners.is_empty()).then(|| cost_with(None)).filter(|&it| is_dear(plan.cost(), it)) else {
        return;
    };
    for (preference, pods) in owners.iter().take(MOST_PRICED) {
        let with = if owners.len() == 1 { plan.cost() } else { cost_with(Some(*preference)) };
        if is_dear(with, without) {
            let [with, without] = [with, without].map(|price| money(price.dollars(), 4));
            output::note(format_args!(
                "the {preference} of {}, such as {}, raises the bill from ${without} to ${with} an hour; remove it, or \
                 pass --preference-policy Ignore",
                counted(pods.len(), "pod"),
                Printable(&pods[0].to_string()),
            ));
        }
    }
}

/// The cluster in which the pending pods have no other preference.
fn keeping_only(snapshot: &Snapshot, kept: Option<Preference<'_>>) -> Snapshot {
    let is_kept = |preference: Preference<'_>| kept == Some(preference);
    let (mut snapshot_after, mut profiles) = (snapshot.clone(), HashMap::new());
    for (pod, before) in snapshot_after.pending.iter_mut().zip(&snapshot.pending) {
        let stripped = profiles.entry(Arc::as_ptr(&before.profile)).or_insert_with(|| {
            let mut profile = PodProfile::clone(&before.profile);
            let shape = Arc::make_mut(&mut profile.shape);
            shape.spreads.retain(|spread| spread.required || is_kept(Preference::Spread(&spread.topology_key)));
            shape.preferred_anti_affinities.retain(|it| is_kept(Preference::AntiAffinity(&it.term.topology_key)));
            shape.preferred_affinities.retain(|it| is_kept(Preference::Affinity(&it.term.topology_key)));
            shape.preferred_node_terms.retain(|_| is_kept(Preference::NodeAffinity));
            Arc::new(profile)
        });
        pod.profile = stripped.clone();
    }
    snapshot_after
}
