//! What a claim is launched for. It is on the claim from its creation, so any leader can record the launch.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tenon_api::NodeClaim;
use tenon_cluster::{PLANNED_PODS, REPLACES, planned_pods};
use tenon_history::{Workloads, describe_workloads};

use crate::objects::ObjectExt;

/// On a claim: a [`Purpose`] in JSON.
pub(crate) const ANNOTATION: &str = "tenon.sh/launched-for";
/// More than a node has pods, and at most 85 kB of the 256 kB that annotations may have.
const MOST_WORKLOADS: usize = 256;

pub(crate) const PENDING_PODS: &str = "PendingPods";
const STATIC_POOL: &str = "StaticPool";
const INHERITED: &str = "Inherited";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Purpose {
    /// One word: [`PENDING_PODS`], the kind of a buffer or a request, or the reason of a move.
    pub(crate) cause: String,
    #[serde(rename = "move", skip_serializing_if = "Option::is_none")]
    pub(crate) move_id: Option<String>,
    pub(crate) workloads: Workloads,
}

impl Purpose {
    pub(crate) fn write_on(mut self, draft: &mut NodeClaim) {
        self.workloads = self.workloads.into_iter().take(MOST_WORKLOADS).collect();
        draft.annotations_mut().extend(serde_json::to_string(&self).ok().map(|text| (ANNOTATION.into(), text)));
    }

    /// A static pool's claim states none, and nor does one of an earlier release or of another controller.
    pub(crate) fn of(claim: &NodeClaim) -> Self {
        let stated = claim.annotation(ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        stated.unwrap_or_else(|| {
            let cause = match claim.annotation(PLANNED_PODS) {
                None => INHERITED,
                Some(_) if claim.annotation(REPLACES).is_some() => "Replacement",
                Some(pods) if pods == planned_pods([]) => STATIC_POOL,
                Some(_) => PENDING_PODS,
            };
            Self { cause: cause.into(), ..Self::default() }
        })
    }

    /// What follows "launched".
    pub(crate) fn describe(&self, claim: &NodeClaim) -> String {
        match (claim.annotation(REPLACES).map(|claims| claims.replace(',', ", ")), &self.move_id) {
            (Some(replaced), Some(id)) => format!("to replace {replaced} as {} in move {id}", self.cause),
            (Some(replaced), None) => format!("to replace {replaced}"),
            _ if !self.workloads.is_empty() => format!("for {}", describe_workloads(&self.workloads)),
            _ if self.cause == STATIC_POOL => format!("for the replicas of static NodePool {}", claim.pool()),
            _ if self.cause == INHERITED => "for a NodeClaim that a user or another controller made".into(),
            _ => "for pending pods".into(),
        }
    }
}
