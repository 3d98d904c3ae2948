//! A hold as it is written on a Node.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use tenon_cluster::{CORDON_TAINT, HOLD_CORDON, HOLD_TAINT};
use tenon_model::keys;
use tenon_runtime::{after, between};

use crate::objects::{NodeExt, ObjectExt};

const DEADLINE: &str = "tenon.sh/hold-deadline";
/// At its default limit on requests, kube-scheduler binds 45,000 pods in this time.
const LONGEST: Duration = Duration::from_mins(15);
/// The hold may itself be why a node does not become ready, through a pod that is not known to be needed.
const LONGEST_UNREADY: Duration = Duration::from_mins(10);

/// What keeps other pods off a held Node. It has one or the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// It admits every daemon.
    Cordon,
    /// It admits the steered pods.
    Taint,
}

/// The UID of the claim whose hold the Node has, if it has one.
pub(crate) fn holder(node: &Node) -> Option<&str> {
    let taint = node.taints().iter().find(|taint| taint.key == HOLD_TAINT);
    taint.map(|taint| taint.value.as_deref().unwrap_or_default()).or(node.annotation(HOLD_CORDON))
}

pub(crate) fn has_own_cordon(node: &Node) -> bool {
    node.annotation(HOLD_CORDON).is_some()
}

/// Whether somebody else has cordoned the Node, or has lifted the hold's cordon.
pub(crate) fn has_others_cordon_edit(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)) != has_own_cordon(node)
}

/// Gives the Node this mark in place of any other. Somebody else's cordon never becomes the hold's.
pub(crate) fn place(node: &mut Node, claim_uid: &str, mark: Mark) {
    if has_others_cordon_edit(node) {
        return;
    }
    remove_marks(node);
    let taint = |key: &str, value| Taint { key: key.into(), value, effect: "NoSchedule".into(), time_added: None };
    match mark {
        Mark::Taint => node.add_taint(&taint(HOLD_TAINT, Some(claim_uid.into()))),
        Mark::Cordon => {
            // The node controller would add the taint, and might do so after the cordon has gone.
            node.add_taint(&taint(CORDON_TAINT, None));
            node.spec.get_or_insert_default().unschedulable = Some(true);
            node.annotations_mut().insert(HOLD_CORDON.into(), claim_uid.into());
        }
    }
}

/// The same, unless the hold has been lifted meanwhile.
pub(crate) fn swap(node: &mut Node, mark: Mark) {
    if let Some(claim_uid) = holder(node).map(str::to_owned) {
        place(node, &claim_uid, mark);
    }
}

pub(crate) fn lift(node: &mut Node) {
    remove_marks(node);
    node.metadata.annotations.iter_mut().for_each(|annotations| drop(annotations.remove(DEADLINE)));
}

fn remove_marks(node: &mut Node) {
    node.remove_taint(HOLD_TAINT);
    if has_own_cordon(node) {
        // No pod should have to wait for the node controller to remove the taint.
        node.remove_taint(CORDON_TAINT);
        node.spec.get_or_insert_default().unschedulable = None;
        node.annotations_mut().remove(HOLD_CORDON);
    }
}

/// Gives a hold its deadline, once nothing else keeps pods off the Node.
pub(crate) fn start_clock(node: &mut Node, now: Timestamp) {
    if holder(node).is_some() {
        node.annotations_mut().entry(DEADLINE.into()).or_insert_with(|| format!("{:.0}", after(now, LONGEST)));
    }
}

/// Whether nothing but its hold keeps pods off the Node.
pub(crate) fn is_open(node: &Node) -> bool {
    node.label(keys::INITIALIZED) == "true" || node.annotation(DEADLINE).is_some()
}

/// When a held Node's time is up, whatever else happens. A deadline that Tenon cannot have written has passed.
pub(crate) fn deadline(node: &Node, now: Timestamp) -> Timestamp {
    if !is_open(node) {
        return after(node.created_at(), LONGEST_UNREADY);
    }
    let written = node.annotation(DEADLINE).and_then(|text| text.parse().ok());
    written.filter(|deadline| between(now, *deadline) <= LONGEST).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn held(mark: Mark) -> Node {
        let mut node = Node::default();
        node.metadata.creation_timestamp = Some(Time(at(0)));
        place(&mut node, "uid", mark);
        node
    }

    fn ready_at(second: i64, mark: Mark) -> Node {
        let mut node = held(mark);
        node.labels_mut().insert(keys::INITIALIZED.into(), "true".into());
        start_clock(&mut node, at(second));
        node
    }

    /// Its taints, and whether it is cordoned.
    fn marks(node: &Node) -> (Vec<&str>, bool) {
        (node.taints().iter().map(|it| &*it.key).collect(), node.spec.as_ref().unwrap().unschedulable == Some(true))
    }

    #[test]
    fn the_clock_starts_when_the_node_is_ready() {
        assert_eq!(deadline(&held(Mark::Taint), at(100)), at(600));
        assert_eq!(deadline(&ready_at(100, Mark::Cordon), at(150)), at(1000));
    }

    #[test]
    fn a_damaged_or_distant_deadline_has_passed() {
        for text in ["", "soon", "2999-01-01T00:00:00Z"] {
            let mut node = ready_at(100, Mark::Taint);
            node.annotations_mut().insert(DEADLINE.into(), text.into());
            assert_eq!(deadline(&node, at(100)), at(100), "{text}");
        }
    }

    #[test]
    fn a_node_has_one_mark_at_a_time_and_none_once_it_is_lifted() {
        for (first, second, expected) in [
            (Mark::Cordon, Mark::Taint, (vec![HOLD_TAINT], false)),
            (Mark::Taint, Mark::Cordon, (vec![CORDON_TAINT], true)),
        ] {
            let mut node = ready_at(0, first);
            swap(&mut node, second);
            assert_eq!((holder(&node), marks(&node)), (Some("uid"), expected));
            lift(&mut node);
            swap(&mut node, first);
            assert_eq!((marks(&node), node.annotations().len()), ((vec![], false), 0));
        }
    }

    #[test]
    fn somebody_elses_cordon_is_neither_taken_over_nor_lifted() {
        let mut node = held(Mark::Taint);
        node.spec.get_or_insert_default().unschedulable = Some(true);
        swap(&mut node, Mark::Cordon);
        lift(&mut node);
        assert_eq!(marks(&node), (vec![], true));
    }
}
