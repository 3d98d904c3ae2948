//! Closes the loop: when the node made for a pod does not help it, launches for it and its replicas back off.
//!
//! Without this, a node that comes up with a taint or without a label that nobody expected would be launched again and
//! again. kube-scheduler's scattering also strands pods, and those need their next node at once. So a pod is held back
//! straight away only if the node plainly cannot take it, and otherwise when the same happens a third time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tenon_model::{Effect, Node, NodeStage, Plan, Pod, PodShape, ProfileKey, Resources, Snapshot, Text};
use tenon_runtime::Backoff;
use tokio::time::Instant;

use super::passed_over::{PodName, pod_name};
use super::solved::Placement;

const BACKOFF: Backoff = Backoff { first: Duration::from_secs(30), most: Duration::from_secs(30 * 60) };
const UNCLEAR_FAILURES_ALLOWED: u32 = 2;
/// A record ends this long after its back-off does. It is longer than a node takes to come up and fail again.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(20 * 60);

#[derive(Default)]
pub(super) struct LaunchBackoff {
    /// The claim that was created for each pod that is still pending.
    made_for: HashMap<PodName, Text>,
    records: BTreeMap<ProfileKey, Record>,
}

struct Record {
    unclear_failures: u32,
    failures: u32,
    until: Instant,
    cause: String,
}

/// Why a claim did not help.
struct Failure {
    is_certain: bool,
    cause: String,
}

fn pods<'a>(snapshot: &'a Snapshot, indexes: &'a [usize]) -> impl Iterator<Item = &'a Pod> {
    indexes.iter().filter_map(|pod| snapshot.pending.get(*pod))
}

/// Digests each profile once, however many pods share it.
fn keyer() -> impl FnMut(&Pod) -> ProfileKey {
    let mut known = HashMap::new();
    move |pod| *known.entry(Arc::as_ptr(&pod.profile)).or_insert_with(|| pod.profile.key())
}

/// The ready nodes by claim, and what each will have been asked for once the plan's pods are on it.
fn ready_nodes<'a>(snapshot: &'a Snapshot, plan: &Plan) -> HashMap<&'a Text, (&'a Node, Resources)> {
    let ready = snapshot.nodes.iter().filter(|node| node.stage == NodeStage::Initialized);
    let mut ready: HashMap<_, _> =
        ready.filter_map(|node| Some((node.claim.as_ref()?, (&**node, node.requested.clone())))).collect();
    for assignment in &plan.assignments {
        let claim = snapshot.nodes.get(assignment.node).and_then(|node| node.claim.as_ref());
        if let Some((_, used)) = claim.and_then(|claim| ready.get_mut(claim)) {
            pods(snapshot, &assignment.pods).for_each(|pod| used.add(&pod.profile.shape.requests));
        }
    }
    ready
}

impl LaunchBackoff {
    /// No pod is pending, so whatever was in doubt has turned out well.
    pub(super) fn forget_pods(&mut self) {
        self.records.retain(|_, record| record.failures > 0);
        self.made_for = HashMap::new();
    }

    /// Takes the pods whose launches are backing off out of the snapshot, and says why of each.
    pub(super) fn withhold(&mut self, snapshot: &mut Snapshot) -> Vec<(Pod, String)> {
        let (now, mut key, mut withheld) = (Instant::now(), keyer(), Vec::new());
        self.records.retain(|_, record| now < record.until + FORGOTTEN_AFTER);
        if self.records.values().any(|record| now < record.until) {
            snapshot.pending.retain(|pod| {
                let Some(record) = self.records.get(&key(pod)).filter(|record| now < record.until) else { return true };
                let wait = BACKOFF.after(record.failures);
                withheld.push((
                    pod.clone(),
                    format!("launches for this pod are backing off for {wait:?}: {}", record.cause),
                ));
                false
            });
        }
        withheld
    }

    /// Looks at the pods that the plan would launch for a second time, and says whether any must now be withheld.
    pub(super) fn judge(
        &mut self,
        snapshot: &Snapshot,
        plan: &Plan,
        failed_launches: &BTreeMap<String, String>,
    ) -> bool {
        if self.made_for.is_empty() || plan.claims.is_empty() {
            return false;
        }
        // Replicas fail together, so one pass counts once for each kind of pod.
        let (ready, mut key, mut failures) = (ready_nodes(snapshot, plan), keyer(), BTreeMap::new());
        for pod in plan.claims.iter().flat_map(|claim| pods(snapshot, &claim.pods)) {
            let Some(claim) = self.made_for.remove(&pod_name(pod)) else { continue };
            let found = match failed_launches.get(&*claim) {
                Some(cause) => Some(Failure { is_certain: false, cause: cause.clone() }),
                None => ready.get(&claim).and_then(|(node, used)| failure_of(&pod.profile.shape, node, used)),
            };
            failures.extend(found.map(|failure_of| (key(pod), failure_of)));
        }
        // kube-scheduler's scattering looks like an unclear failure, so the first few of those are let pass.
        let (now, mut any) = (Instant::now(), false);
        for (profile, Failure { is_certain, cause }) in failures {
            let clean = Record { unclear_failures: 0, failures: 0, until: now, cause: String::new() };
            let record = self.records.entry(profile).or_insert(clean);
            record.unclear_failures += 1;
            if is_certain || record.unclear_failures > UNCLEAR_FAILURES_ALLOWED {
                record.failures += 1;
                (record.until, record.cause, any) = (now + BACKOFF.after(record.failures), cause, true);
            }
        }
        any
    }

    /// Notes which claim was made for which pod, and forgets the pods that no longer wait.
    pub(super) fn record(&mut self, snapshot: &Snapshot, launched: &[Placement<'_>]) {
        let mut before = std::mem::take(&mut self.made_for);
        if !before.is_empty() {
            self.made_for.extend(snapshot.pending.iter().filter_map(|pod| before.remove_entry(&pod_name(pod))));
        }
        for placement in launched {
            let made = || placement.claim.clone();
            self.made_for.extend(pods(snapshot, placement.pods).filter_map(|pod| Some((pod_name(pod), made()?))));
        }
    }

    /// Whether a node was launched for the pod.
    pub(super) fn has_launched_for(&self, pod: &Pod) -> bool {
        self.made_for.contains_key(&pod_name(pod))
    }
}

/// What is wrong with a ready node that was made for a pod and is not given it. Being full of other pods is not wrong.
fn failure_of(pod: &PodShape, node: &Node, used: &Resources) -> Option<Failure> {
    let because = |is_certain, problem: String| {
        Some(Failure { is_certain, cause: format!("node {}, which was made for it, {problem}", node.name) })
    };
    let mut needed = used.clone();
    needed.add(&pod.requests);
    if let Some((resource, _)) = pod.requests.iter().find(|(name, _)| needed.get(name) > node.allocatable.get(name)) {
        let is_empty = *used == node.requested && node.pods.iter().all(|pod| pod.profile.daemon_set.is_some());
        return is_empty.then(|| because(true, format!("has too little {resource} although it is empty")))?;
    }
    let mut taints = node.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule);
    if let Some(taint) = taints.find(|taint| !taint.is_tolerated_by(&pod.tolerations)) {
        return because(true, format!("has the taint {taint}, which the pod does not tolerate"));
    }
    let no_term_holds = !pod.node_terms.iter().any(|term| term.allow(node));
    let terms = pod.node_terms.first().filter(|_| no_term_holds);
    match std::iter::once(&pod.node_selector).chain(terms).find_map(|required| required.first_unmet(node)) {
        Some((key, requirement)) => because(true, format!("does not meet {key} {requirement}")),
        None => because(false, "is ready and has room for it, but its topology, ports or volumes keep it off".into()),
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::{CapacityType, Offering, PlannedClaim, PodProfile, Price, Quantity, Taint};
    use tokio::time::advance;

    use super::*;

    fn cores(count: i64) -> Resources {
        Resources::from_iter([("cpu", Quantity::from_units(count))])
    }

    fn pod(name: &str) -> Pod {
        let shape = Arc::new(PodShape { requests: cores(1), ..PodShape::default() });
        Pod { name: name.into(), profile: Arc::new(PodProfile { shape, ..PodProfile::default() }), volumes: None }
    }

    fn node(allocatable: i64) -> Node {
        Node { name: "n".into(), claim: Some("c".into()), allocatable: cores(allocatable), ..Node::default() }
    }

    fn tainted() -> Node {
        Node { taints: vec![Taint { key: "odd".into(), value: "".into(), effect: Effect::NoSchedule }], ..node(2) }
    }

    fn launched_for(launch_backoff: &mut LaunchBackoff, node: Node) -> Snapshot {
        let snapshot = Snapshot { pending: vec![pod("p")], nodes: vec![Arc::new(node)], ..Snapshot::default() };
        launch_backoff.record(&snapshot, &[Placement { claim: Some("c".into()), node: None, pods: &[0] }]);
        snapshot
    }

    /// A node was made for the pod and came up as `node`, and the next plan wants another. Why is that refused, if it is?
    fn round(launch_backoff: &mut LaunchBackoff, node: Node) -> Option<String> {
        let mut snapshot = launched_for(launch_backoff, node);
        let offering = Offering {
            zone: "z".into(),
            capacity_type: CapacityType::OnDemand,
            price: Price::ZERO,
            adjustments: Default::default(),
            available: true,
            reservation: None,
            labels: Default::default(),
        };
        let claim = PlannedClaim {
            pool: Arc::default(),
            labels: Default::default(),
            instance_types: Vec::new(),
            zones: Vec::new(),
            capacity_types: Vec::new(),
            offering,
            requests: cores(1),
            min_values_relaxed: false,
            pods: vec![0],
        };
        launch_backoff.judge(&snapshot, &Plan { claims: vec![claim], ..Plan::default() }, &BTreeMap::new());
        launch_backoff.withhold(&mut snapshot).pop().map(|(_, why)| why)
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_cannot_take_its_pod_holds_launches_back_for_longer_each_time() {
        let mut launch_backoff = LaunchBackoff::default();
        assert!(
            round(&mut launch_backoff, tainted())
                .unwrap()
                .contains("30s: node n, which was made for it, has the taint odd")
        );
        advance(BACKOFF.first).await;
        assert!(launch_backoff.withhold(&mut launched_for(&mut LaunchBackoff::default(), tainted())).is_empty());
        assert!(
            round(&mut launch_backoff, node(0))
                .unwrap()
                .contains("60s: node n, which was made for it, has too little cpu")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_is_booting_or_full_of_other_pods_holds_nothing_back() {
        let full = Node { pods: vec![pod("other")], requested: cores(2), ..node(2) };
        for node in [full, Node { stage: NodeStage::Booting, ..tainted() }] {
            let mut launch_backoff = LaunchBackoff::default();
            assert!((0..10).all(|_| round(&mut launch_backoff, node.clone()).is_none()));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_unclear_cause_holds_launches_back_the_third_time() {
        let mut launch_backoff = LaunchBackoff::default();
        assert_eq!([(); 3].map(|()| round(&mut launch_backoff, node(2)).is_some()), [false, false, true]);
    }
}
