//! What a Node and its claim say about whether the node may go.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use tenon_api::NodeClaim;
use tenon_api::names::annotation::{
    DISKS_COUNTED, DO_NOT_DISRUPT, DO_NOT_REPAIR, DRAIN_NOW, SCALE_DOWN_DISABLED, TERMINATION_TIMESTAMP,
};
use tenon_api::names::condition;
use tenon_model::Text;
use tenon_model::disruption::DisruptionReason;
use tenon_model::keys::LAST_RESORT_TAINT;

use super::{DrainSurge, PLANNED_PODS};
use crate::convert::{annotation, items};
use crate::intern::Interner;
use crate::uid::Uid;

/// The annotation on a NodeClaim that a move is about to remove.
pub const MOVE: &str = "tenon.sh/move";
/// The `NoSchedule` taint on a Node that a move will drain once others have gone. It uses no budget until then.
pub const AWAITING_TURN: &str = "tenon.sh/awaiting-turn";
/// The annotation on a NodeClaim that a move launched.
pub const REPLACES: &str = "tenon.sh/replaces";

#[derive(Debug, PartialEq)]
pub(crate) struct NodeFlags {
    pub(crate) do_not_disrupt: bool,
    pub(crate) do_not_repair: bool,
    pub(crate) is_scale_down_disabled: bool,
    pub(crate) has_last_resort_taint: bool,
    /// When that taint was added, if it says so.
    pub(crate) surplus_since: Option<Timestamp>,
    pub(crate) is_ready: bool,
    pub(crate) conditions: Vec<ConditionRecord>,
}

/// What a repair policy reads of a Node's condition. A heartbeat changes none of it.
#[derive(Debug, PartialEq)]
pub(crate) struct ConditionRecord {
    pub(crate) kind: Text,
    pub(crate) status: Text,
    pub(crate) reason: Text,
    /// Its last transition, or else the Node's creation.
    pub(crate) since: Option<Timestamp>,
}

impl NodeFlags {
    pub(super) fn read(node: &Node, interner: &mut Interner) -> Self {
        let taints = node.spec.as_ref().map_or(&[][..], |spec| items(&spec.taints));
        let conditions = node.status.as_ref().map_or(&[][..], |status| items(&status.conditions));
        let last_resort = taints.iter().find(|taint| taint.key == LAST_RESORT_TAINT);
        let is_annotated = |key| annotation(&node.metadata, key) == Some("true");
        let record = |it: &NodeCondition| ConditionRecord {
            kind: interner.text(&it.type_),
            status: interner.text(&it.status),
            reason: interner.text(it.reason.as_deref().unwrap_or_default()),
            since: it.last_transition_time.as_ref().or(node.metadata.creation_timestamp.as_ref()).map(|time| time.0),
        };
        Self {
            do_not_disrupt: is_annotated(DO_NOT_DISRUPT),
            do_not_repair: is_annotated(DO_NOT_REPAIR),
            is_scale_down_disabled: is_annotated(SCALE_DOWN_DISABLED),
            conditions: conditions.iter().map(record).collect(),
            has_last_resort_taint: last_resort.is_some(),
            surplus_since: last_resort.and_then(|taint| Some(taint.time_added.as_ref()?.0)),
            is_ready: conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ClaimFlags {
    pub(crate) is_in_move: bool,
    pub(crate) is_inherited: bool,
    pub(crate) is_planned_without_disks: bool,
    pub(crate) do_not_repair: bool,
    /// Whether it was chosen as unhealthy, so that its drain has a deadline of minutes.
    pub(crate) is_under_repair: bool,
    /// Whether its instance will end soon after its deletion whatever its pods say, as by a deadline or an interruption.
    pub(crate) has_deadline: bool,
    pub(crate) is_rebooting: bool,
    /// When a move launched it, if one did.
    pub(crate) replaced_at: Option<Timestamp>,
    pub(crate) drifted_since: Option<Timestamp>,
    pub(crate) has_termination_grace_period: bool,
    /// The later of its initialization and the last pod event that is recorded on it.
    pub(crate) last_pod_event: Option<Timestamp>,
    pub(crate) is_terminating: bool,
    /// Whether its drain would have the time for a surge.
    pub(crate) may_surge: bool,
    /// Those that its drain has under way.
    pub(crate) surges: Vec<SurgedPod>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct SurgedPod {
    pub(crate) pod: Uid,
    pub(crate) replica_set: Uid,
}

impl ClaimFlags {
    pub(super) fn read(claim: &NodeClaim) -> Self {
        let (metadata, status) = (&claim.metadata, claim.status.as_ref());
        let if_true = |kind: &str| status?.conditions.iter().find(|it| it.type_ == kind && it.status == "True");
        let true_since = |kind: &str| Some(if_true(kind)?.last_transition_time.0);
        let surged = |(pod, surge): (String, DrainSurge)| SurgedPod {
            pod: (*pod).into(),
            replica_set: (*surge.replica_set).into(),
        };
        let pod_event = status.and_then(|status| status.last_pod_event_time.as_ref()).map(|time| time.0);
        Self {
            is_in_move: annotation(metadata, MOVE).is_some(),
            is_inherited: annotation(metadata, PLANNED_PODS).is_none(),
            is_planned_without_disks: annotation(metadata, DISKS_COUNTED).is_none(),
            do_not_repair: annotation(metadata, DO_NOT_REPAIR) == Some("true"),
            is_under_repair: if_true(condition::DISRUPTION_REASON)
                .is_some_and(|chosen| chosen.reason == DisruptionReason::Unhealthy.as_str()),
            has_deadline: claim.spec.termination_grace_period.is_some()
                || [DRAIN_NOW, TERMINATION_TIMESTAMP].iter().any(|key| annotation(metadata, key).is_some()),
            is_rebooting: if_true(condition::REBOOTING).is_some(),
            replaced_at: annotation(metadata, REPLACES).and(metadata.creation_timestamp.as_ref()).map(|time| time.0),
            drifted_since: true_since(condition::DRIFTED),
            has_termination_grace_period: claim.spec.termination_grace_period.is_some(),
            last_pod_event: true_since(condition::INITIALIZED).max(pod_event),
            is_terminating: true_since(condition::INSTANCE_TERMINATING).is_some(),
            may_surge: annotation(metadata, DRAIN_NOW) != Some("true"),
            surges: metadata.annotations.iter().flat_map(DrainSurge::under_way).map(surged).collect(),
        }
    }
}
