//! How long pods take to start, and nodes to end.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use prometheus::{HistogramOpts, HistogramVec, Registry, exponential_buckets};
use tenon_api::NodeClaim;
use tenon_api::names::condition::INSTANCE_TERMINATING;
use tenon_runtime::{between, conditions, lock};

use super::page::{LabelText, Page};
use super::summary::Summary;
use crate::objects::{ClaimExt, ObjectExt};

const POD_STARTUP: &str = "karpenter_pods_startup_duration_seconds";
const NODE_TERMINATION: &str = "karpenter_nodes_termination_duration_seconds";
const INSTANCE_TERMINATION: &str = "karpenter_nodeclaims_instance_termination_duration_seconds";

pub(crate) struct Lives {
    pod_startup: Summary,
    /// By pool.
    node_termination: Mutex<BTreeMap<String, Summary>>,
    instance_termination: HistogramVec,
}

impl Lives {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let options = HistogramOpts::new(INSTANCE_TERMINATION, "The time that the cloud took to end an instance.");
        let instance_termination =
            HistogramVec::new(options.buckets(exponential_buckets(1.0, 2.0, 11)?), &["nodepool"])?;
        registry.register(Box::new(instance_termination.clone()))?;
        Ok(Self { pod_startup: Summary::default(), node_termination: Mutex::default(), instance_termination })
    }

    pub(crate) fn pods_started(&self, startups: &[Duration]) {
        startups.iter().for_each(|took| self.pod_startup.observe(*took));
    }

    /// Notes that the cloud has ended the instance of these Nodes.
    pub(crate) fn ended(&self, claim: Option<&NodeClaim>, nodes: &[Arc<Node>], now: Timestamp) {
        for node in nodes {
            let took = between(node.metadata.deletion_timestamp.as_ref().map_or(now, |time| time.0), now);
            lock(&self.node_termination).entry(node.pool().into()).or_default().observe(took);
        }
        if let Some(claim) = claim {
            // Without the condition, the cloud ended the instance at the first asking.
            let asked = conditions::find(claim.conditions(), INSTANCE_TERMINATING);
            let took = between(asked.map_or(now, |condition| condition.last_transition_time.0), now);
            self.instance_termination.with_label_values(&[claim.pool()]).observe(took.as_secs_f64());
        }
    }

    pub(super) fn write(&self, page: &mut Page) {
        page.begin(POD_STARTUP, "summary", "The time from a pod's creation until it is first ready.");
        self.pod_startup.write(page, POD_STARTUP, &LabelText::default());
        page.begin(NODE_TERMINATION, "summary", "The time from a Node's deletion to its end.");
        for (pool, summary) in &*lock(&self.node_termination) {
            summary.write(page, NODE_TERMINATION, &LabelText::default().with("nodepool", pool));
        }
    }
}
