//! What is often asked of a pod, and the pods by node and by owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tenon_api::names::annotation::{DO_NOT_DISRUPT, POD_DELETION_COST};
use tokio::time::Instant;

use crate::engine::object::{Object, items, owner_key, text};

/// The label in which a StatefulSet's or a DaemonSet's pod names its template.
pub(crate) const REVISION: &str = "controller-revision-hash";

/// Read once for each change.
#[derive(Clone, Debug)]
pub struct PodSummary {
    /// Its key in the store.
    pub(crate) key: String,
    pub(crate) name: String,
    /// Its label `app`, which names its workload in a seed or a story.
    pub(crate) app: String,
    /// The key of the workload that keeps it.
    pub(crate) owner: String,
    /// Empty until it is bound.
    pub(crate) node: String,
    /// The node that a daemon's pod is for, or that kube-scheduler has nominated. It may be empty.
    pub(crate) wanted_node: String,
    pub(crate) revision: String,
    pub(crate) generation: u64,
    pub(crate) deletion_cost: i32,
    pub(crate) is_daemon: bool,
    pub(crate) is_deleting: bool,
    pub(crate) has_started: bool,
    pub(crate) is_ready: bool,
    pub(crate) has_volume: bool,
    pub(crate) has_resource_claim: bool,
    pub(crate) has_do_not_disrupt: bool,
    pub(crate) created_at: Instant,
    pub(crate) bound_at: Option<Instant>,
    pub(crate) started_at: Option<Instant>,
    /// When it first was.
    pub(crate) ready_at: Option<Instant>,
    pub(crate) deleted_at: Option<Instant>,
}

impl PodSummary {
    /// Times are taken from the summary before, where that has them.
    fn of(key: &str, pod: &Value, before: Option<&Self>) -> Self {
        let (now, metadata, spec, status) = (Instant::now(), &pod["metadata"], &pod["spec"], &pod["status"]);
        let controller = items(&metadata["ownerReferences"]).iter().find(|it| it["controller"] == true);
        let (kind, owner) = controller.map_or(("", pod.label("app")), |it| (text(&it["kind"]), text(&it["name"])));
        let wanted_node = if kind == "DaemonSet" {
            let terms = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            &terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        } else {
            &status["nominatedNodeName"]
        };
        let (node, is_deleting) = (pod.node_name(), pod.is_deleting());
        let (has_started, is_ready) = (status["phase"] != "Pending", pod.is("Ready"));
        let since = |time: fn(&Self) -> Option<Instant>, holds: bool| before.and_then(time).or(holds.then_some(now));
        Self {
            key: key.into(),
            name: pod.name().into(),
            app: pod.label("app").into(),
            owner: owner_key(kind, pod.namespace(), owner),
            node: node.into(),
            wanted_node: text(wanted_node).into(),
            revision: pod.label(REVISION).into(),
            generation: metadata["generation"].as_u64().unwrap_or(0),
            deletion_cost: pod.annotation(POD_DELETION_COST).parse().unwrap_or(0),
            is_daemon: kind == "DaemonSet" || kind == "Node",
            is_deleting,
            has_started,
            is_ready,
            has_do_not_disrupt: !pod.annotation(DO_NOT_DISRUPT).is_empty(),
            has_volume: items(&spec["volumes"]).iter().any(|it| !it["persistentVolumeClaim"].is_null()),
            has_resource_claim: !items(&spec["resourceClaims"]).is_empty(),
            created_at: before.map_or(now, |it| it.created_at),
            bound_at: since(|it| it.bound_at, !node.is_empty()),
            started_at: since(|it| it.started_at, has_started),
            ready_at: since(|it| it.ready_at, is_ready),
            deleted_at: since(|it| it.deleted_at, is_deleting),
        }
    }

    pub(crate) fn is_bound(&self) -> bool {
        !self.node.is_empty()
    }

    /// Whether it waits for a node. A daemon's pod has its node, and at most waits for room.
    pub(crate) fn is_pending(&self) -> bool {
        !self.is_bound() && !self.is_daemon
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.is_ready && !self.is_deleting
    }
}

type ByKey = BTreeMap<String, Arc<PodSummary>>;

/// Pods in groups. An empty group is not kept.
#[derive(Default)]
pub(super) struct Groups(BTreeMap<String, ByKey>);

impl Groups {
    pub(super) fn of(&self, group: &str) -> impl Iterator<Item = &PodSummary> + Clone {
        self.0.get(group).into_iter().flat_map(|pods| pods.values().map(AsRef::as_ref))
    }

    fn put(&mut self, key: &str, before: Option<&str>, after: Option<(&str, &Arc<PodSummary>)>) {
        if let Some((group, pods)) = before.and_then(|group| Some((group, self.0.get_mut(group)?))) {
            if let Some((known, (_, pod))) = pods.get_mut(key).zip(after.filter(|(new, _)| *new == group)) {
                return known.clone_from(pod);
            }
            pods.remove(key);
            if pods.is_empty() {
                self.0.remove(group);
            }
        }
        after
            .into_iter()
            .for_each(|(group, pod)| _ = self.0.entry(group.into()).or_default().insert(key.into(), pod.clone()));
    }
}

/// A pod before and after a change. One of the two may be missing.
pub(crate) type PodChange = [Option<Arc<PodSummary>>; 2];

#[derive(Default)]
pub(super) struct Pods {
    pub(super) all: ByKey,
    /// Those that are not bound are under the empty name.
    pub(super) by_node: Groups,
    pub(super) by_owner: Groups,
}

impl Pods {
    pub(super) fn put(&mut self, key: &str, pod: Option<&Value>) -> PodChange {
        let after = pod.map(|pod| Arc::new(PodSummary::of(key, pod, self.all.get(key).map(AsRef::as_ref))));
        let before = match &after {
            Some(after) => self.all.insert(key.into(), after.clone()),
            None => self.all.remove(key),
        };
        self.by_node.put(key, before.as_ref().map(|it| &*it.node), after.as_ref().map(|it| (&*it.node, it)));
        self.by_owner.put(key, before.as_ref().map(|it| &*it.owner), after.as_ref().map(|it| (&*it.owner, it)));
        [before, after]
    }
}
