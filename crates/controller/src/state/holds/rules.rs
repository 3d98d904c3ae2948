//! Decides which pods are steered to which new node, and which nodes must not be held. It is pure.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, LazyLock};

use tenon_cluster::{HOLD_TAINT, Steering};
use tenon_model::{Effect, LabelSource, Node, NodeStage, Plan, Pod, PodShape, ProfileKey, Snapshot, Taint, Text, keys};

/// A toleration can never be taken off a pod.
const MAX_HOLDS: usize = 3;

static ANY_HOLD: LazyLock<Taint> =
    LazyLock::new(|| Taint { key: HOLD_TAINT.into(), value: "".into(), effect: Effect::NoSchedule });

pub(super) fn tolerates_every_hold(shape: &PodShape) -> bool {
    ANY_HOLD.is_tolerated_by(&shape.tolerations)
}

/// A node that is held, or has yet to register and could be.
pub(crate) struct HoldCandidate<'a> {
    pub(crate) node: &'a Node,
    /// Its claim's UID.
    pub(crate) uid: Text,
    /// The kinds of pods that the latest plan gives it more of than it was made for.
    pub(crate) added_pods: &'a [ProfileKey],
}

/// A pod that kube-scheduler has found no node for.
pub(crate) struct PendingPod<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) uid: Text,
    pub(crate) steering: Steering,
    /// Its namespace is backing off.
    pub(crate) is_refused: bool,
}

/// Why a node is not held, or no longer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SkipReason {
    NoPods,
    Refused(Text),
    StartedOpen,
    Cordon,
    Priority(String),
    OtherPods,
    Stalled,
    Deadline,
    NotSteered,
}

impl SkipReason {
    /// For a metric.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::NoPods => "no_pods",
            Self::Refused(_) => "refused",
            Self::StartedOpen => "started_open",
            Self::Cordon => "cordon",
            Self::Priority(_) => "priority",
            Self::OtherPods => "other_pods",
            Self::Stalled => "stalled",
            Self::Deadline => "deadline",
            Self::NotSteered => "swept",
        }
    }

    /// A node that is not ready is in no pod's way, and its competitor may be bound by the time it is.
    pub(crate) fn stands(&self, node_is_ready: bool) -> bool {
        node_is_ready || !matches!(self, Self::Priority(_))
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPods => f.write_str("no steered pod is waiting for it"),
            Self::Refused(namespace) => write!(f, "pods in namespace {namespace} cannot be patched"),
            Self::StartedOpen => write!(f, "it started without the {} taint", keys::UNREGISTERED_TAINT),
            Self::Cordon => f.write_str("somebody else has cordoned or uncordoned it"),
            Self::Priority(pod) => write!(f, "pod {pod} has a higher priority and fits there"),
            Self::OtherPods => f.write_str("a pod that is not steered is waiting for room there"),
            Self::Stalled => f.write_str("kube-scheduler has stopped binding pods to held nodes"),
            Self::Deadline => f.write_str("its deadline has passed"),
            Self::NotSteered => f.write_str("no running controller is steering pods to it"),
        }
    }
}

/// Candidates and pods are named by their places in the input.
pub(crate) struct HoldDecision {
    /// One for each candidate.
    pub(crate) skip_reasons: Vec<Option<SkipReason>>,
    /// For each candidate, the pods that are going there.
    pub(crate) steered: Vec<Vec<usize>>,
    /// For each candidate, whether a pod that is not steered has a place there in the latest plan.
    pub(crate) keeps_pod_out: Vec<bool>,
    /// Each pod that is to be patched, and its candidate, in order.
    pub(crate) patches: Vec<(usize, usize)>,
}

/// Where a pod is going.
#[derive(Clone, Copy)]
struct Assignment {
    candidate: usize,
    is_patched: bool,
}

/// The places that one candidate has for one kind of pod.
#[derive(Clone, Copy)]
struct Places {
    vacant: u32,
    taken: usize,
}

/// `pending_pods` are in the order in which kube-scheduler will try them.
pub(crate) fn decide(candidates: &[HoldCandidate<'_>], pending_pods: &[PendingPod<'_>]) -> HoldDecision {
    let mut key_of = keyer();
    let pod_keys: Vec<_> = pending_pods.iter().map(|pending| key_of(pending.pod)).collect();
    let assignments = assign(candidates, pending_pods, &pod_keys);
    let mut steered = vec![Vec::new(); candidates.len()];
    for (pending, assignment) in assignments.iter().enumerate() {
        assignment.iter().for_each(|assignment| steered[assignment.candidate].push(pending));
    }
    // A node is held only if some pod waits for it, and the hold would harm no pod of a higher priority.
    let competitors = competitors(candidates, pending_pods, &assignments);
    let is_refused =
        |pod: &&usize| pending_pods[**pod].is_refused && assignments[**pod].is_some_and(|it| !it.is_patched);
    let skip_reason_of = |(index, steered): (usize, &Vec<usize>)| {
        let Some(lowest) = steered.iter().map(|pod| pending_pods[*pod].pod.profile.shape.priority).min() else {
            return Some(SkipReason::NoPods);
        };
        if let Some(pod) = steered.iter().find(is_refused) {
            return Some(SkipReason::Refused(pending_pods[*pod].pod.profile.namespace.clone()));
        }
        let mut higher = competitors.iter().take_while(|(pod, _)| pod.profile.shape.priority > lowest);
        let competitor = higher.find(|(pod, target)| *target != Some(index) && fits(pod, candidates[index].node));
        competitor.map(|(pod, _)| SkipReason::Priority(pod.to_string()))
    };
    let skip_reasons: Vec<_> = steered.iter().enumerate().map(skip_reason_of).collect();
    // A toleration cannot be taken back, so none is added for a claim that may yet fail to launch or will not be held.
    let is_due = |assignment: &Assignment| {
        !assignment.is_patched
            && candidates[assignment.candidate].node.stage != NodeStage::Unlaunched
            && !skip_reasons[assignment.candidate].as_ref().is_some_and(|skip_reason| skip_reason.stands(false))
    };
    let patches = assignments
        .iter()
        .enumerate()
        .filter_map(|(pending, assignment)| Some((pending, assignment.filter(is_due)?.candidate)));
    let left_out = (0..pending_pods.len()).filter(|pod| assignments[*pod].is_none());
    let keeps_pod_out = keeps_pod_out(candidates, left_out.map(|pod| (&pending_pods[pod], pod_keys[pod])));
    HoldDecision { patches: patches.collect(), skip_reasons, steered, keeps_pod_out }
}

/// Digests each profile once, however many pods share it.
fn keyer() -> impl FnMut(&Pod) -> ProfileKey {
    let mut digests = HashMap::new();
    move |pod| digests.entry(Arc::as_ptr(&pod.profile)).or_insert_with(|| pod.profile.key()).with_volumes(pod)
}

/// For each claim that awaits planned pods, by name, the kinds that this plan gives it more of than it awaits.
pub(crate) fn added_pods(snapshot: &Snapshot, plan: &Plan) -> BTreeMap<Text, Vec<ProfileKey>> {
    let mut key_of = keyer();
    let added = plan.assignments.iter().filter_map(|assignment| {
        let node = snapshot.nodes.get(assignment.node).filter(|node| node.planned().next().is_some())?;
        let mut counts = BTreeMap::<_, u32>::new();
        for pod in assignment.pods.iter().filter_map(|pod| snapshot.pending.get(*pod)) {
            *counts.entry(key_of(pod)).or_default() += 1;
        }
        counts.retain(|key, count| !node.planned().any(|planned| planned.profile == *key && planned.count >= *count));
        Some((node.claim.clone().filter(|_| !counts.is_empty())?, counts.into_keys().collect()))
    });
    added.collect()
}

/// A pod counts only against the nodes that a plan has it on. If every node that it fitted counted, one small pod would
/// cut short all the holds of a batch.
fn keeps_pod_out<'a>(
    candidates: &[HoldCandidate<'_>],
    left_out: impl Iterator<Item = (&'a PendingPod<'a>, ProfileKey)>,
) -> Vec<bool> {
    let (mut waiting, mut never_steered) = (HashSet::new(), HashSet::new());
    for (pending, key) in left_out.filter(|(pending, _)| !tolerates_every_hold(&pending.pod.profile.shape)) {
        waiting.insert(key);
        never_steered.extend((!can_be_steered(pending)).then_some(key));
    }
    let keeps_out = |candidate: &HoldCandidate<'_>| {
        candidate.added_pods.iter().any(|key| waiting.contains(key))
            || candidate.node.planned().any(|planned| never_steered.contains(&planned.profile))
    };
    candidates.iter().map(keeps_out).collect()
}

/// A pod that tolerates a candidate keeps it. The other planned places go to the first pods that they name.
fn assign(
    candidates: &[HoldCandidate<'_>],
    pending_pods: &[PendingPod<'_>],
    pod_keys: &[ProfileKey],
) -> Vec<Option<Assignment>> {
    let by_uid: HashMap<&Text, usize> =
        candidates.iter().enumerate().map(|(index, candidate)| (&candidate.uid, index)).collect();
    let mut places_by_key: HashMap<ProfileKey, BTreeMap<usize, Places>> = HashMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        for planned in candidate.node.planned() {
            places_by_key.entry(planned.profile).or_default().insert(index, Places { vacant: planned.count, taken: 0 });
        }
    }
    // Pods that have been patched take their places first.
    let (mut assignments, mut free) = (vec![None; pending_pods.len()], HashMap::<_, Vec<_>>::new());
    for (index, pending) in pending_pods.iter().enumerate() {
        let key = pod_keys[index];
        if let Some(&candidate) = pending.steering.holds.iter().find_map(|uid| by_uid.get(uid)) {
            assignments[index] = Some(Assignment { candidate, is_patched: true });
            if let Some(places) = places_by_key.get_mut(&key).and_then(|by_candidate| by_candidate.get_mut(&candidate))
            {
                *places = Places { vacant: places.vacant.saturating_sub(1), taken: places.taken + 1 };
            }
        } else if can_be_steered(pending) {
            free.entry(key).or_default().push(index);
        }
    }
    // The others share what is left for their kind.
    for (key, replicas) in free {
        let places = places_by_key
            .get(&key)
            .map(|by_candidate| in_turn(candidates, by_candidate, replicas.len()))
            .unwrap_or_default();
        for (pending, candidate) in replicas.into_iter().zip(places) {
            assignments[pending] = Some(Assignment { candidate, is_patched: false });
        }
    }
    assignments
}

/// Whether most of these pods will be steered, so that a tight plan for them is safe.
pub(crate) fn will_steer(pending_pods: &[PendingPod<'_>]) -> bool {
    let is_steered = |it: &&PendingPod<'_>| !it.steering.holds.is_empty() || (can_be_steered(it) && !it.is_refused);
    pending_pods.iter().filter(is_steered).count() * 2 >= pending_pods.len()
}

fn can_be_steered(PendingPod { pod, steering, .. }: &PendingPod<'_>) -> bool {
    let shape = &pod.profile.shape;
    steering.is_allowed
        && steering.holds.len() < MAX_HOLDS
        // It would not count the nodes that are held for its replicas.
        && !shape.spreads.iter().any(|spread| spread.honors_taints)
        && !tolerates_every_hold(shape)
}

/// Up to `wanted` vacant places, going round the zones and round each zone's candidates. kube-scheduler refuses each replica
/// that would get its zone too far ahead, and a refusal takes it longer than a bind.
fn in_turn(candidates: &[HoldCandidate<'_>], by_candidate: &BTreeMap<usize, Places>, wanted: usize) -> Vec<usize> {
    let mut zones: BTreeMap<Option<&str>, Vec<(usize, Places)>> = BTreeMap::new();
    for (&candidate, &places) in by_candidate {
        zones.entry(candidates[candidate].node.label(keys::ZONE)).or_default().push((candidate, places));
    }
    let mut places = Vec::new();
    for zone in zones.values() {
        let round =
            |round| zone.iter().filter(move |(_, places)| places.vacant > round).map(|(candidate, _)| *candidate);
        let rounds = zone.iter().map(|(_, places)| places.vacant).max().unwrap_or(0);
        let first_turn: usize = zone.iter().map(|(_, places)| places.taken).sum();
        places.extend((first_turn..).zip((0..rounds).flat_map(round).take(wanted)));
    }
    places.sort_by_key(|(turn, _)| *turn);
    places.into_iter().map(|(_, candidate)| candidate).collect()
}

/// One of each kind of pod that a hold may keep waiting, with its candidate; highest priority first.
fn competitors<'a>(
    candidates: &[HoldCandidate<'_>],
    pending_pods: &[PendingPod<'a>],
    assignments: &[Option<Assignment>],
) -> Vec<(&'a Pod, Option<usize>)> {
    let lowest = pending_pods.iter().map(|pending| pending.pod.profile.shape.priority).min();
    let mut seen = HashSet::new();
    let competes = |(pod, target): &(&'a Pod, Option<usize>)| {
        let shape = &pod.profile.shape;
        Some(shape.priority) > lowest
            && target.is_none_or(|candidate| candidates[candidate].node.stage != NodeStage::Initialized)
            && !tolerates_every_hold(shape)
            && seen.insert((Arc::as_ptr(shape), &pod.volumes, *target))
    };
    let targets = pending_pods
        .iter()
        .zip(assignments)
        .map(|(pending, assignment)| (pending.pod, assignment.map(|assignment| assignment.candidate)));
    let mut competitors: Vec<_> = targets.filter(competes).collect();
    competitors.sort_by_key(|(pod, _)| std::cmp::Reverse(pod.profile.shape.priority));
    competitors
}

/// Whether the pod could have the node, by preemption if need be. Rules between pods are left out, which can only end
/// a hold early.
fn fits(pod: &Pod, node: &Node) -> bool {
    let shape = &pod.profile.shape;
    let mut volumes = pod.volumes.iter().flat_map(|needs| &needs.volumes);
    if !suits(shape, node)
        || !volumes.all(|need| need.terms.is_empty() || need.terms.iter().any(|term| term.allow(node)))
    {
        return false;
    }
    let mut needed = shape.requests.clone();
    let staying = node.pods.iter().map(|other| &other.profile.shape).filter(|other| other.priority >= shape.priority);
    staying.for_each(|other| needed.add(&other.requests));
    needed.first_beyond(&node.allocatable).is_none()
}

pub(super) fn suits(shape: &PodShape, node: &Node) -> bool {
    let is_passable =
        |taint: &Taint| taint.effect == Effect::PreferNoSchedule || taint.is_tolerated_by(&shape.tolerations);
    node.taints.iter().all(is_passable)
        && shape.node_selector.allow(node)
        && (shape.node_terms.is_empty() || shape.node_terms.iter().any(|term| term.allow(node)))
}

#[cfg(test)]
mod tests;
