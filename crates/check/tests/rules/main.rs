//! Each rule of the checker, shown on a plan that keeps it and on one that breaks it.

#![cfg(test)]

mod budget;
mod claim;
mod fit;
mod rooms;
mod topology;
mod volumes;

use tenon_check::{Subject, check};
use tenon_model::{Assignment, Node, Plan, PlannedClaim, Pool, Reason, Settings, Snapshot, Unplaced};
use tenon_testkit::{claim, instance_type, node, pool, snapshot, workload};

/// A pool of `small`, with 2 cores, and `large`, with 8.
fn usual_pool() -> Pool {
    pool("main", [instance_type("small", "cpu=2", 10), instance_type("large", "cpu=8", 40)])
}

fn launching(claims: impl IntoIterator<Item = PlannedClaim>) -> Plan {
    Plan { claims: claims.into_iter().collect(), ..Plan::default() }
}

/// A plan that gives pending pod `i` to node `nodes[i]`.
fn assigning(nodes: &[usize]) -> Plan {
    let assignments = nodes.iter().enumerate().map(|(pod, &node)| Assignment { node, pods: vec![pod] });
    Plan { assignments: assignments.collect(), ..Plan::default() }
}

/// A plan with a small node for pending pod `i` in the zones `zones[i]`.
fn one_each(snapshot: &Snapshot, zones: &[&str]) -> Plan {
    launching(zones.iter().enumerate().map(|(pod, zones)| claim(&snapshot.pools[0], "small", zones, [pod])))
}

/// The names of the violations, in order and with spaces between them.
fn broken_under(settings: &Settings, snapshot: &Snapshot, plan: &Plan) -> String {
    let name = |text: String| text.chars().take_while(char::is_ascii_alphabetic).collect::<String>();
    let faults = check(snapshot, settings, plan);
    faults.iter().map(|fault| name(format!("{:?}", fault.violation))).collect::<Vec<_>>().join(" ")
}

fn broken(snapshot: &Snapshot, plan: &Plan) -> String {
    broken_under(&Settings::default(), snapshot, plan)
}

#[test]
fn every_pending_pod_has_one_place_or_one_reason() {
    let cluster = snapshot([usual_pool()], [node("n", "a", "cpu=4")], workload("web", "cpu=1").times(2));
    let leaving_out = |pods| Plan { unplaced: vec![Unplaced { pods, reason: Reason::NoPools }], ..assigning(&[0]) };
    assert_eq!(broken(&cluster, &leaving_out(vec![1])), "");
    assert_eq!(broken(&cluster, &leaving_out(vec![])), "ForgottenPod");
    assert_eq!(broken(&cluster, &leaving_out(vec![0, 1])), "RepeatedPod");
    assert_eq!(broken(&cluster, &leaving_out(vec![1, 2])), "UnknownPod");
    assert_eq!(broken(&cluster, &assigning(&[0, 1])), "UnknownNode ForgottenPod");
}

#[test]
fn a_fault_names_its_claim_or_node_on_one_line() {
    let cluster = snapshot(
        [usual_pool()],
        [Node { name: "two\nlines".into(), ..node("n", "a", "cpu=1") }],
        workload("web", "cpu=3").times(3),
    );
    let claims = vec![claim(&cluster.pools[0], "large", "a", [1]), claim(&cluster.pools[0], "small", "a", [2])];
    let faults = check(&cluster, &Settings::default(), &Plan { claims, ..assigning(&[0]) });
    assert_eq!(faults.len(), 2);
    assert_eq!(faults[0].claim(), Some(1));
    assert_eq!(faults[0].to_string(), "claim 1: small has too little cpu for the pods and daemons");
    assert_eq!(faults[1].subject, Subject::Node("two\nlines".into()));
    assert!(faults[1].to_string().starts_with(r"node two\nlines: "));
}
