//! A move as data. It is written on the claims that the move removes, so any leader can take the next step.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use tenon_api::NodeClaim;
use tenon_cluster::{AwaitedSuccessor, DrainSurge, MOVE, MoveRoom, PodInfo, ReadyCount, Surge, Uid, Workload};
use tenon_model::MoveId;
use tenon_model::disruption::DisruptionReason;

use crate::objects::ObjectExt;

/// How far a move has come. It is written before the actions that belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "phase")]
pub(crate) enum MovePhase {
    /// Its sources are being closed to new pods.
    Tainting,
    /// It is checked again, with any pod that was bound meanwhile.
    Validating,
    /// Its replacements are created, and must become ready.
    Launching,
    /// The pods of the source at this index are evicted, a batch at a time.
    Draining { source: usize },
    /// The batch is of sole replicas. Their Deployments are scaled up before they are evicted, and back afterwards.
    Surging { source: usize },
    /// The claim of the source at this index is deleted.
    Deleting { source: usize },
    /// In a move whose sources take turns, the one at this index is next, once the budget has room for it.
    AwaitingBudget { source: usize },
    /// Its sources are opened again.
    Undoing,
}

/// The value of [`MOVE`], in JSON. It is on every source before any is tainted or any replacement is created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MoveState {
    pub(crate) id: String,
    #[serde(serialize_with = "write_reason", deserialize_with = "read_reason")]
    pub(crate) reason: DisruptionReason,
    /// Claims, in the order in which they are drained.
    pub(crate) sources: Vec<String>,
    /// Claims, which may not exist yet.
    pub(crate) replacements: Vec<String>,
    /// The price of the replacements at which it would take nothing off the bill, in dollars an hour.
    pub(crate) price: f64,
    pub(crate) began: Timestamp,
    #[serde(flatten)]
    pub(crate) phase: MovePhase,
    /// When it last got further, which is what its deadlines count from.
    pub(crate) since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) drain: Option<DrainState>,
    /// Whether its source is deleted before any replacement can be launched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) terminates_first: bool,
    /// Whether each source is drained only when the one before it has gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) takes_turns: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repair: Option<RepairState>,
}

/// The policy that a repair goes by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RepairState {
    /// What is wrong with the node, as a clause.
    pub(crate) fault: String,
    /// The `condition` label of the metric.
    pub(crate) condition: String,
    /// The longest that the drain may take. Termination makes a deadline of it, so an undone repair leaves none behind.
    pub(crate) drain_seconds: u64,
}

/// The evictions of a move, over all its sources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DrainState {
    /// A pod that is created on a source after this has come back in place of an evicted one.
    pub(crate) began: Timestamp,
    /// The pods of earlier batches, whose successors have been seen.
    pub(crate) moved: usize,
    /// The pods that are being evicted now.
    pub(crate) batch: Vec<BatchPod>,
    /// Whether the batch's successors found no place, so that nodes are launched for them.
    pub(crate) is_overdue: bool,
    /// The pods of earlier batches whose successors are bound, and have yet to be Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) awaits_ready: Vec<BatchPod>,
}

/// A pod that is being evicted, and what shows that its successor has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BatchPod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) owner: Option<BatchOwner>,
    /// `None` unless it was Ready, and has an owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ready: Option<ReadyBefore>,
    /// Set from before its Deployment is scaled up until that is scaled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) surge: Option<Surge>,
}

/// A Ready pod's owner before the eviction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReadyBefore {
    pub(crate) ready: u32,
    pub(crate) unready: u32,
    /// How long the pod itself took to become Ready.
    pub(crate) start_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deployment: Option<String>,
}

impl ReadyBefore {
    pub(crate) fn count(&self) -> ReadyCount {
        ReadyCount { ready: self.ready, unready: self.unready }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BatchOwner {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    /// How many bound pods it had before the eviction, and so must have again.
    bound: u32,
}

fn write_reason<S: Serializer>(reason: &DisruptionReason, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(reason.as_str())
}

fn read_reason<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DisruptionReason, D::Error> {
    let text = String::deserialize(deserializer)?;
    DisruptionReason::ALL.into_iter().find(|it| it.as_str() == text).ok_or_else(|| de::Error::custom("unknown reason"))
}

impl BatchPod {
    /// `bound` says how many bound pods a workload must have once the successor has come.
    pub(crate) fn of(pod: &PodInfo, bound: impl Fn(&Workload) -> u32) -> Self {
        let owner = pod.workload.as_ref().map(|workload| BatchOwner {
            api_version: workload.api_version.to_string(),
            kind: workload.kind.to_string(),
            name: workload.name.to_string(),
            uid: workload.uid.to_string(),
            bound: bound(workload),
        });
        let (namespace, name, uid) = (pod.namespace.to_string(), pod.name.to_string(), pod.uid.to_string());
        Self { namespace, name, uid, owner, ready: None, surge: None }
    }

    pub(crate) fn uid(&self) -> Uid {
        self.uid.as_str().into()
    }

    /// How long it took to become Ready, if it was.
    pub(crate) fn start_time(&self) -> Duration {
        Duration::from_secs(self.ready.as_ref().map_or(0, |before| before.start_seconds))
    }

    /// `None` for a pod that nothing makes again.
    pub(crate) fn successor(&self) -> Option<AwaitedSuccessor> {
        let BatchOwner { api_version, kind, name, uid, bound } = self.owner.as_ref()?;
        let [api_version, kind, namespace, name] = [api_version, kind, &self.namespace, name].map(|it| (**it).into());
        let workload = Arc::new(Workload { api_version, kind, namespace, name, uid: uid.as_str().into() });
        // A surge has the successor beside the pod.
        Some(AwaitedSuccessor { evicted: self.uid(), workload, bound: bound + u32::from(self.surge.is_some()) })
    }
}

impl MoveState {
    /// The move that is written on a claim. A record that does not name its claim is a copy, and no record.
    pub(crate) fn of(claim: &NodeClaim) -> Option<Self> {
        let mut record: serde_json::Map<String, Value> = serde_json::from_str(claim.annotation(MOVE)?).ok()?;
        // Release 0.1.0 wrote no phase. Only replacements show that it had got past its validation.
        if !record.contains_key("phase") {
            let has_replacements = record.get("replacements")?.as_array().is_some_and(|names| !names.is_empty());
            record.insert("phase".into(), if has_replacements { "Launching" } else { "Tainting" }.into());
            record.insert("since".into(), record.get("began")?.clone());
        }
        let state: Self = serde_json::from_value(record.into()).ok()?;
        state.sources.iter().any(|source| source == claim.name()).then_some(state)
    }

    pub(crate) fn id(&self) -> MoveId {
        MoveId(self.id.as_str().into())
    }

    /// The value of `tenon.sh/replaces` on its replacements.
    pub(crate) fn replaced(&self) -> String {
        self.sources.join(",")
    }

    pub(crate) fn batch(&self) -> &[BatchPod] {
        self.drain.as_ref().map_or(&[], |drain| &drain.batch)
    }

    /// The pods that it has taken, or is taking, and whose successors it has not seen Ready.
    pub(crate) fn taken(&self) -> impl Iterator<Item = &BatchPod> {
        self.drain.iter().flat_map(|drain| drain.batch.iter().chain(&drain.awaits_ready))
    }

    pub(crate) fn surges(&self) -> impl Iterator<Item = &Surge> {
        self.batch().iter().filter_map(|pod| pod.surge.as_ref())
    }

    /// The sources whose turn has yet to come.
    pub(crate) fn waiting(&self) -> &[String] {
        use MovePhase::{AwaitingBudget, Deleting, Draining, Launching, Surging, Tainting, Undoing, Validating};
        let present = match self.phase {
            _ if !self.takes_turns => return &[],
            Undoing => return &[],
            Tainting | Validating | Launching => 0,
            Draining { source } | Surging { source } | Deleting { source } | AwaitingBudget { source } => source,
        };
        self.sources.get(present.saturating_add(1)..).unwrap_or_default()
    }

    pub(crate) fn is_waiting(&self, source: &str) -> bool {
        self.waiting().iter().any(|it| it == source)
    }

    /// Whether the sources whose turn it is may still lack their taint.
    pub(crate) fn is_closing(&self) -> bool {
        matches!(self.phase, MovePhase::Tainting | MovePhase::AwaitingBudget { .. })
    }

    /// Whether it has launched nothing and evicted nothing so far.
    pub(crate) fn is_beginning(&self) -> bool {
        matches!(self.phase, MovePhase::Tainting | MovePhase::Validating)
    }

    /// Whether it deletes its sources with their pods on them, and leaves those to termination. A broken kubelet stops no
    /// pod, and a successor that needs the source's place cannot be waited for.
    pub(crate) fn skips_drain(&self) -> bool {
        self.terminates_first || matches!(self.reason, DisruptionReason::Empty | DisruptionReason::Unhealthy)
    }

    /// Whether a pending pod that fits one of its sources should have that node back. Only consolidation is optional.
    pub(crate) fn gives_way(&self) -> bool {
        match self.reason {
            _ if self.phase == MovePhase::Undoing => true,
            DisruptionReason::Empty => true,
            DisruptionReason::Underutilized => self.is_beginning(),
            DisruptionReason::Drifted | DisruptionReason::Unhealthy => false,
        }
    }

    /// Its part of the account of expected pods.
    pub(crate) fn room(&self) -> MoveRoom {
        let is_draining = matches!(self.phase, MovePhase::Draining { .. } | MovePhase::Surging { .. });
        let awaited = self.drain.iter().filter(|drain| is_draining && !drain.is_overdue).flat_map(|it| &it.batch);
        MoveRoom {
            sources: self.sources.iter().map(|claim| claim.as_str().into()).collect(),
            waiting: self.waiting().iter().map(|claim| claim.as_str().into()).collect(),
            replacements: self.replacements.iter().map(|claim| claim.as_str().into()).collect(),
            gives_way: self.gives_way(),
            needs_more_nodes: is_draining && self.reason == DisruptionReason::Drifted,
            awaited: awaited.filter_map(BatchPod::successor).collect(),
            is_surging: matches!(self.phase, MovePhase::Surging { .. }),
        }
    }
}

/// The surges of the move and of the drain that a claim's annotations record.
pub fn surges_in(annotations: &BTreeMap<String, String>) -> Vec<Surge> {
    let moved = annotations.get(MOVE).and_then(|text| serde_json::from_str::<MoveState>(text).ok());
    let of_drain = DrainSurge::under_way(annotations).into_values().map(|it| it.deployment);
    moved.iter().flat_map(MoveState::surges).cloned().chain(of_drain).collect()
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;

    use super::*;

    const RELEASED: &str = r#"{"id":"1","reason":"Drifted","sources":["a","b"],"replacements":["c"],"price":0.5,"began":"2026-01-01T00:00:00Z"}"#;

    fn read(name: &str, text: &str) -> Option<MoveState> {
        let mut claim = NodeClaim::new(name, Default::default());
        claim.annotations_mut().insert(MOVE.into(), text.into());
        MoveState::of(&claim)
    }

    #[test]
    fn a_record_counts_only_if_it_is_readable_and_names_its_claim() {
        assert!(read("b", RELEASED).is_some());
        for (claim, text) in [("copy", RELEASED), ("b", &RELEASED.replace("Drifted", "Bored")), ("b", "{"), ("b", "7")]
        {
            assert_eq!(read(claim, text), None, "{text}");
        }
    }

    #[test]
    fn a_record_without_a_phase_has_passed_its_second_look_only_if_it_has_replacements() {
        let phases = [RELEASED, &RELEASED.replace(r#"["c"]"#, "[]")].map(|text| read("a", text).unwrap().phase);
        assert_eq!(phases, [MovePhase::Launching, MovePhase::Tainting]);
    }

    #[test]
    fn a_record_in_mid_drain_is_read_as_it_was_written() {
        let [api_version, kind, name, uid] = ["apps/v1", "ReplicaSet", "web", "u"].map(String::from);
        let owner = Some(BatchOwner { api_version, kind, name, uid, bound: 3 });
        let batch = vec![BatchPod { namespace: "shop".into(), name: "web-1".into(), owner, ..BatchPod::default() }];
        let drain = Some(DrainState { moved: 5, batch, ..DrainState::default() });
        let state = MoveState { phase: MovePhase::Draining { source: 1 }, drain, ..read("a", RELEASED).unwrap() };
        let text = serde_json::to_string(&state).unwrap();
        assert!(text.contains(r#""phase":"Draining","source":1"#), "{text}");
        assert_eq!(read("a", &text), Some(state));
    }
}
