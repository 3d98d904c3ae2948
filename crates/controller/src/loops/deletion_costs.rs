//! Gives the pods of surplus nodes a low deletion cost, so that scale-downs empty those nodes and no move has to.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tenon_api::names::annotation::POD_DELETION_COST;
use tenon_cluster::{CostMark, PodInfo};
use tenon_model::keys::LAST_RESORT_TAINT;
use tenon_runtime::{Queue, Requeue, error_chain, lock, status_code};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::{self, Error};
use crate::objects::{NodeExt, ObjectExt};
use crate::services::Services;
use crate::state::State;

/// A node loses its taint for a moment before its move begins, and when the leader changes. That is worth no write.
const GATHERING: Duration = Duration::from_secs(5);
/// A pass is for one node, and patches at most this many of its pods.
const MOST_PATCHES: usize = 25;
/// The next pass waits this long for each of them.
const PAUSE_PER_PATCH: Duration = Duration::from_millis(20);
/// How long a namespace is left alone once a patch has been refused in it.
const REFUSED_FOR: Duration = Duration::from_mins(30);
const NODES_AT_ONCE_ON_STOP: usize = 4;

pub(crate) struct DeletionCosts<'a> {
    services: &'a Services,
    client: Client,
    /// Nodes, by name.
    queue: Queue<String>,
    /// When a patch was last refused, by namespace.
    refusals: Mutex<BTreeMap<String, Instant>>,
}

impl<'a> DeletionCosts<'a> {
    pub(crate) fn new(services: &'a Services, client: Client) -> Self {
        Self { services, client, queue: queue(services, "deletion_costs", 1, RETRY), refusals: Mutex::default() }
    }

    /// The Node or a pod on it has changed.
    pub(crate) fn wake(&self, node: &str) {
        if self.services.settings.manages_deletion_costs {
            self.queue.add_after(node.into(), GATHERING);
        }
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        if !self.services.settings.manages_deletion_costs {
            return;
        }
        // The taints are about to go, and the watch may not show the last patches yet.
        let marked_nodes = async {
            stop.cancelled().await;
            let state = self.services.state.lock();
            let has_marks = |node: &Node| state.index.pods_on(node.name()).iter().any(|pod| pod.cost_mark.is_set());
            let nodes = state.nodes.iter().filter(|node| is_surplus(node) || has_marks(node));
            nodes.map(|node| node.name().to_owned()).collect::<Vec<_>>()
        };
        let (nodes, ()) = tokio::join!(biased; marked_nodes, self.queue.run(stop, |node| self.pass(node)));
        stream::iter(nodes).for_each_concurrent(NODES_AT_ONCE_ON_STOP, |node| self.clear(node)).await;
    }

    async fn pass(&self, node: String) -> Result<Requeue, Error> {
        lock(&self.refusals).retain(|_, at| at.elapsed() < REFUSED_FOR);
        // Pods that are about to be evicted stay as they are. The end of a move that is undone wakes no node.
        if is_in_move(&self.services.state.lock(), &node) {
            return Ok(Requeue::After(GATHERING));
        }
        let Some(is_surplus) = self.outdated(&self.services.state.lock(), &node) else { return Ok(Requeue::Never) };
        let pods = self.list_outdated(&node, is_surplus).await?;
        let (now, later) = pods.split_at(pods.len().min(MOST_PATCHES));
        let outcome = self.flip_all(now).await;
        sleep(PAUSE_PER_PATCH * now.len() as u32).await;
        outcome.map(|()| if later.is_empty() { Requeue::Never } else { Requeue::NOW })
    }

    /// Whether the Node is surplus, if the costs of its pods disagree.
    fn outdated(&self, state: &State, name: &str) -> Option<bool> {
        let is_surplus = is_surplus(state.nodes.get(name).filter(|node| !node.is_deleting())?);
        let is_outdated =
            |pod: &PodInfo| !pod.finished && pod.cost_mark.is_outdated(is_surplus) && !self.is_refused(&pod.namespace);
        state.index.pods_on(name).iter().any(is_outdated).then_some(is_surplus)
    }

    fn is_refused(&self, namespace: &str) -> bool {
        lock(&self.refusals).contains_key(namespace)
    }

    /// From the API server's cache, since a patch needs the pod's resource version and the index keeps none.
    async fn list_outdated(&self, node: &str, is_surplus: bool) -> Result<Vec<ObjectMeta>, Error> {
        let fields = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
        let (api, params) = (Api::<Pod>::all(self.client.clone()), ListParams::default().fields(&fields).match_any());
        let pods = api.list_metadata(&params).await.map_err(|it| Error::api::<Node>("list the pods of", node, it))?;
        let is_outdated = |pod: &ObjectMeta| {
            CostMark::of(pod).is_outdated(is_surplus) && !self.is_refused(pod.namespace.as_deref().unwrap_or_default())
        };
        Ok(pods.into_iter().map(|pod| pod.metadata).filter(is_outdated).collect())
    }

    async fn flip_all(&self, pods: &[ObjectMeta]) -> Result<(), Error> {
        error::all(join_all(pods.iter().map(|pod| self.flip(pod))).await)
    }

    /// Writes the cost or removes it. The patch holds only for this version, so a value that a user has just set stays.
    async fn flip(&self, pod: &ObjectMeta) -> Result<(), Error> {
        let [namespace, name] = [&pod.namespace, &pod.name].map(|it| it.as_deref().unwrap_or_default());
        let cost = (!CostMark::of(pod).is_set()).then_some(CostMark::VALUE);
        let metadata = json!({"resourceVersion": pod.resource_version, "annotations": {POD_DELETION_COST: cost}});
        let (api, patch) = (Api::<Pod>::namespaced(self.client.clone(), namespace), json!({"metadata": metadata}));
        let Err(error) = api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await else {
            return Ok(());
        };
        match status_code(&error) {
            // A pod that has changed wakes its node again.
            Some(404 | 409) => Ok(()),
            Some(400 | 403 | 422) => {
                if lock(&self.refusals).insert(namespace.into(), Instant::now()).is_none() {
                    let error = error_chain(&error);
                    tracing::warn!(namespace, error, wait = ?REFUSED_FOR, "a pod's deletion cost was refused");
                }
                Ok(())
            }
            _ => Err(Error::api::<Pod>("patch", &format!("{namespace}/{name}"), error)),
        }
    }

    /// One try, since the process is ending. The next leader removes what is left.
    async fn clear(&self, node: String) {
        let cleared = async {
            for pods in self.list_outdated(&node, false).await?.chunks(MOST_PATCHES) {
                self.flip_all(pods).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = cleared.await {
            tracing::warn!(node, error = error_chain(&error), "deletion costs are left on the pods of a node");
        }
    }
}

/// A move's replacement has the taint too, but with no time.
fn is_surplus(node: &Node) -> bool {
    node.taints().iter().any(|taint| taint.key == LAST_RESORT_TAINT && taint.time_added.is_some())
}

fn is_in_move(state: &State, node: &str) -> bool {
    state.index.claim_of_node(node).is_some_and(|claim| state.index.is_move_source(&claim))
}
