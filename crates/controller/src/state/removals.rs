//! Works out why a claim goes, and tells the history of its evictions and its end.

use jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_cluster::{DrainSurge, PodInfo};
use tenon_history::{EvictedPod, Record, Workloads};

use super::cluster_state::State;
use super::history::{ClaimEnd, Eviction, Note};
use super::move_state::{MovePhase, MoveState};
use super::removal::Removal;
use crate::objects::{ObjectExt, workload_of};

impl State {
    /// For a claim that has been deleted: what this leader knows, or else what the claim shows.
    pub(crate) fn removal_of(&self, claim: &NodeClaim) -> Removal {
        let deleted_at = claim.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let is_valid = |removal: &Removal| deleted_at.is_none_or(|time| removal.explains(time));
        let known = self.removals.get(claim.name()).cloned().or_else(|| Removal::stated_on(claim)).filter(is_valid);
        known.unwrap_or_else(|| self.infer_removal(claim, deleted_at.unwrap_or_default()))
    }

    fn infer_removal(&self, claim: &NodeClaim, at: Timestamp) -> Removal {
        let deletes_it = |moved: &MoveState| match moved.phase {
            MovePhase::Deleting { source } => moved.sources.get(source).is_some_and(|it| it == claim.name()),
            _ => false,
        };
        let pool = claim.pool();
        let has_pool =
            self.pools.get(pool).is_some_and(|it| !it.is_deleting()) || self.unusable_pools.contains_key(pool);
        if let Some(moved) = MoveState::of(claim).filter(deletes_it) {
            Removal::of_move(&moved, claim, at)
        } else if !has_pool && !pool.is_empty() && !claim.owner_references().is_empty() {
            Removal::new("node_pool_deleted", &format!("as NodePool {pool} was deleted"), at)
        } else if claim.annotation(DRAIN_NOW) == Some("true") {
            let why = format!("as it was deleted and marked {DRAIN_NOW}, as when the cloud takes an instance back");
            Removal::new("interrupted", &why, at)
        } else {
            Removal::new("node_claim_deleted", "as a user or another controller deleted its NodeClaim", at)
        }
    }

    /// The name that a claim's Node has or had.
    pub(crate) fn node_name_of(&self, claim: &NodeClaim) -> Option<String> {
        let stated = claim.status.as_ref().and_then(|status| status.node_name.clone()).filter(|it| !it.is_empty());
        stated.or_else(|| self.index.nodes_of_claim(claim.name()).first().map(ToString::to_string))
    }

    /// The workloads that have pods on the Nodes of these claims, daemons apart.
    pub(crate) fn workloads_on<'a>(&self, claims: impl IntoIterator<Item = &'a str>) -> Workloads {
        let nodes = claims.into_iter().flat_map(|claim| self.index.nodes_of_claim(claim));
        let mut workloads = Workloads::new();
        for pod in nodes.flat_map(|node| self.index.pods_on(&node)) {
            if !pod.finished && !pod.owner.is_tied_to_node() {
                *workloads.entry(workload_of(&pod)).or_default() += 1;
            }
        }
        workloads
    }

    pub(crate) fn note_end(&mut self, claim: &NodeClaim, end: ClaimEnd) {
        if self.history.is_on() {
            let (node, removal) = (self.node_name_of(claim), self.removal_of(claim));
            self.changes.history |=
                self.history.add(|| Note::Ended { claim: claim.clone().into(), node, removal, end });
        }
    }

    pub(crate) fn note_record(&mut self, record: Record) {
        self.changes.history |= self.history.add(|| Note::Record(record.into()));
    }

    /// Returns why the pod's node is being removed.
    pub(crate) fn note_eviction(&mut self, pod: &PodInfo, now: Timestamp) -> Removal {
        let node = pod.node.as_deref().unwrap_or_default();
        let claim = self.index.claim_of_node(node).and_then(|name| self.claims.get(&name).cloned());
        let is_source = |moved: &&MoveState| claim.iter().any(|it| moved.sources.iter().any(|name| name == it.name()));
        let moved = self.moves.values().map(|live| &*live.state).find(is_source);
        let removal = match (&claim, moved) {
            (Some(claim), Some(moved)) if !claim.is_deleting() => Removal::of_move(moved, claim, now),
            (Some(claim), _) => self.removal_of(claim),
            (None, _) => Removal::of_orphan(now),
        };
        let has_surged = |moved: &&MoveState| moved.batch().iter().any(|it| it.surge.is_some() && it.uid() == pod.uid);
        let of_drain = || DrainSurge::under_way(claim.as_ref()?.annotations()).remove(&pod.uid.to_string());
        let eviction = || Eviction {
            pod: EvictedPod {
                name: pod.name.to_string(),
                workload: workload_of(pod),
                evicted_at: now,
                ..Default::default()
            },
            node: node.into(),
            claim: claim.as_ref().map(|claim| claim.name_any()),
            pool: claim.as_ref().map(|claim| claim.pool().to_owned()).filter(|pool| !pool.is_empty()),
            removal: removal.clone(),
            surged_since: moved.filter(has_surged).map(|moved| moved.began).or_else(|| Some(of_drain()?.began)),
        };
        // A daemon has no successor elsewhere.
        self.changes.history |= !pod.owner.is_tied_to_node() && self.history.add(|| Note::Evicted(eviction().into()));
        removal
    }
}
