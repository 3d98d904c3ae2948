use tenon_model::{Assignment as PlanAssignment, Expected, Spread};
use tenon_testkit::{Workload, node, spread, workload};

use super::*;

/// Nodes that are booting, and pods that wait.
#[derive(Default)]
struct Scene {
    snapshot: Snapshot,
    /// By pod name, where it differs from that of a pod that may be steered and has not been.
    steering: BTreeMap<&'static str, Steering>,
    refused_namespace: &'static str,
    plan: Plan,
}

fn web() -> Workload {
    workload("web", "cpu=1")
}

fn urgent(requests: &str) -> Workload {
    workload("urgent", requests).with(|shape| shape.priority = 1)
}

fn steered_to(claims: &[&str]) -> Steering {
    Steering { is_allowed: true, holds: claims.iter().map(|uid| Text::from(*uid)).collect(), ..Steering::default() }
}

impl Scene {
    /// Adds pods, and for each of `zones` a node that was planned for an equal share of them. Nodes are named by number.
    fn planned(mut self, pods: Vec<Pod>, zones: &[&str]) -> Self {
        let profile = pods[0].profile.key().with_volumes(&pods[0]);
        for zone in zones {
            let planned = vec![Expected {
                profile,
                count: (pods.len() / zones.len()) as u32,
                source: tenon_model::PodSource::Plan,
            }];
            let node = node(&self.snapshot.nodes.len().to_string(), zone, "cpu=4");
            let node = Node { claim: Some(node.name.clone()), ..node };
            self.snapshot.nodes.push(Arc::new(Node { stage: NodeStage::Booting, expected: planned, ..node }));
        }
        self.snapshot.pending.extend(pods);
        self
    }

    fn of(pods: Vec<Pod>) -> Self {
        Self::default().planned(pods, &["a"])
    }

    fn at_stage(mut self, node: usize, stage: NodeStage) -> Self {
        Arc::make_mut(&mut self.snapshot.nodes[node]).stage = stage;
        self
    }

    fn steering(mut self, pod: &'static str, steering: Steering) -> Self {
        self.steering.insert(pod, steering);
        self
    }

    /// The latest plan has these pods on the node.
    fn assigned(mut self, node: usize, pods: &[usize]) -> Self {
        self.plan.assignments.push(PlanAssignment { node, pods: pods.into() });
        self
    }

    fn decide(&self) -> HoldDecision {
        let added = added_pods(&self.snapshot, &self.plan);
        let candidates = self.snapshot.nodes.iter().map(|node| HoldCandidate {
            node,
            uid: node.name.clone(),
            added_pods: added.get(&node.name).map_or(&[], Vec::as_slice),
        });
        decide(&candidates.collect::<Vec<_>>(), &self.pending_pods())
    }

    fn pending_pods(&self) -> Vec<PendingPod<'_>> {
        let pending_pods = self.snapshot.pending.iter().map(|pod| PendingPod {
            pod,
            uid: pod.name.clone(),
            steering: self.steering.get(&*pod.name).cloned().unwrap_or_else(|| steered_to(&[])),
            is_refused: &*pod.profile.namespace == self.refused_namespace,
        });
        pending_pods.collect()
    }

    fn reasons(&self) -> Vec<&'static str> {
        self.decide()
            .skip_reasons
            .iter()
            .map(|skip_reason| skip_reason.as_ref().map_or("held", SkipReason::reason))
            .collect()
    }
}

#[test]
fn replicas_go_round_the_zones_from_where_the_last_patches_left_off() {
    let scene = Scene::default().planned(web().times(6), &["a", "a", "b"]);
    assert_eq!(scene.decide().patches, [(0, 0), (1, 2), (2, 1), (3, 2), (4, 0), (5, 1)]);
    let resumed = Scene::default().planned(web().times(4), &["a", "b"]).steering("web-0", steered_to(&["0"]));
    assert_eq!(resumed.decide().patches, [(1, 1), (2, 0), (3, 1)]);
}

#[test]
fn a_pod_is_patched_once_for_a_claim_and_not_before_its_launch() {
    let scene = || Scene::default().planned(web().times(2), &["a", "a"]);
    assert_eq!(scene().steering("web-1", steered_to(&["0"])).decide().patches, [(0, 1)]);
    assert_eq!(scene().at_stage(0, NodeStage::Unlaunched).decide().patches, [(1, 1)]);
}

#[test]
fn a_pod_whose_claims_came_to_nothing_is_steered_three_times_at_most() {
    let patches = |earlier| Scene::of(web().times(1)).steering("web-0", steered_to(earlier)).decide().patches.len();
    assert_eq!([patches(&["x", "y"]), patches(&["x", "y", "z"])], [1, 0]);
}

#[test]
fn a_node_is_not_held_for_pods_that_cannot_be_steered() {
    let honoring = web().spreads(Spread { honors_taints: true, ..spread("zone", "web") });
    for scene in [
        Scene::of(honoring.times(1)),
        Scene::of(web().tolerates(HOLD_TAINT).times(1)),
        Scene::of(web().times(1)).steering("web-0", Steering::default()),
    ] {
        assert_eq!((scene.reasons(), scene.decide().patches), (vec!["no_pods"], vec![]));
    }
}

#[test]
fn a_namespace_that_backs_off_costs_only_the_holds_that_still_need_a_patch_in_it() {
    let locked = || web().in_namespace("locked").times(2);
    let scene = Scene { refused_namespace: "locked", ..Scene::default() }.planned(locked(), &["a", "a"]);
    let scene = scene.steering("web-0", steered_to(&["0"])).planned(workload("other", "cpu=1").times(1), &["a"]);
    assert_eq!((scene.reasons(), scene.decide().patches), (vec!["held", "refused", "held"], vec![(2, 2)]));
}

#[test]
fn a_pod_that_is_not_steered_counts_only_against_the_node_that_a_plan_has_it_on() {
    let scene = || Scene::default().planned(web().times(2), &["a", "a"]);
    let late_replica = || scene().planned(web().times(1), &[]);
    for (scene, expected) in [
        (scene().assigned(0, &[0]).assigned(1, &[1]), [false, false]),
        (late_replica(), [false, false]),
        (late_replica().assigned(0, &[0]).assigned(1, &[1, 2]), [false, true]),
        (scene().planned(workload("other", "cpu=1").times(1), &[]).assigned(0, &[0, 2]), [true, false]),
        (scene().planned(web().tolerates(HOLD_TAINT).times(1), &[]).assigned(0, &[0, 2]), [false, false]),
        (
            Scene::of(web().times(1)).planned(urgent("cpu=1").times(1), &["a"]).steering("web-0", Steering::default()),
            [true, false],
        ),
    ] {
        assert_eq!(scene.decide().keeps_pod_out, expected);
    }
}

#[test]
fn only_a_higher_pod_that_fits_and_that_the_hold_keeps_out_is_a_rival() {
    for (pod, expected) in [
        (urgent("cpu=4"), "priority"),
        (urgent("cpu=5"), "held"),
        (urgent("cpu=1").requires("zone In b"), "held"),
        (urgent("cpu=1").mounts(&["zone In b"]), "held"),
        (urgent("cpu=1").tolerates(HOLD_TAINT), "held"),
        (workload("equal", "cpu=1"), "held"),
    ] {
        let scene = Scene::of(web().times(1)).planned(pod.times(1), &[]);
        assert_eq!((scene.reasons(), scene.decide().patches), (vec![expected], vec![(0, 0)]));
    }
}

#[test]
fn a_plan_counts_on_the_hold_unless_most_pods_would_go_without() {
    let one_left_out = || Scene::of(web().times(3)).steering("web-0", Steering::default());
    assert!(will_steer(&one_left_out().pending_pods()));
    assert!(!will_steer(&one_left_out().steering("web-1", Steering::default()).pending_pods()));
}

#[test]
fn a_higher_pod_is_no_rival_once_its_own_node_is_ready() {
    let scene = Scene::of(web().times(1)).planned(urgent("cpu=1").times(1), &["a"]);
    assert_eq!(scene.reasons(), ["priority", "held"]);
    assert_eq!(scene.at_stage(1, NodeStage::Initialized).reasons(), ["held", "held"]);
}
