//! Follows the pods and nodes of a live run.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::{StreamExt, future};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tenon_e2e::Cluster;
use tenon_model::{Catalog, Price, keys};
use tenon_provider_fake::Kubelets;

use super::kwok;
use crate::Error;

/// Only the pods of Deployments are counted. All are known by UID.
#[derive(Default)]
struct Tally {
    created: HashSet<String>,
    refused: HashSet<String>,
    bound: HashSet<String>,
    /// The pods that there were when the first node came. Any more have replaced evicted ones.
    first_pods: Option<usize>,
    launched: HashSet<String>,
    /// `None` for a node that the catalog has no price for.
    prices: HashMap<String, Option<Price>>,
    changed_at: Option<Instant>,
}

impl Tally {
    fn pod(&mut self, event: &Event<Pod>) {
        let pod = match event {
            // A relist names only what still exists.
            Event::Init => return self.bound.clear(),
            Event::InitDone => return,
            Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod) => pod,
        };
        let Some(uid) = pod.uid().filter(|_| pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet"))
        else {
            return;
        };
        self.created.insert(uid.clone());
        if matches!(event, Event::Delete(_)) || pod.metadata.deletion_timestamp.is_some() {
            self.bound.remove(&uid);
        } else if pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some()) {
            self.bound.insert(uid);
        } else if pod.status.as_ref().is_some_and(|status| status.conditions.is_some()) {
            self.refused.insert(uid);
        }
    }

    fn node(&mut self, event: &Event<Node>, catalog: &Catalog) {
        let has_changed = match event {
            Event::Init => return self.prices.clear(),
            Event::InitDone => return,
            Event::Delete(node) => self.prices.remove(&node.uid().unwrap_or_default()).is_some(),
            Event::Apply(node) | Event::InitApply(node) => {
                self.first_pods.get_or_insert(self.created.len());
                self.prices.insert(node.uid().unwrap_or_default(), price(node, catalog));
                self.launched.insert(node.uid().unwrap_or_default())
            }
        };
        if has_changed {
            self.changed_at = Some(Instant::now());
        }
    }
}

fn price(node: &Node, catalog: &Catalog) -> Option<Price> {
    let label = |key: &str| node.labels().get(key).map(String::as_str);
    let mut offerings = catalog.get(label(keys::INSTANCE_TYPE)?)?.offerings.iter();
    let (zone, capacity_type) = (label(keys::ZONE)?, label(keys::CAPACITY_TYPE)?);
    Some(offerings.find(|one| &*one.zone == zone && one.capacity_type.as_str() == capacity_type)?.price)
}

/// The tally, kept current for as long as the cluster runs.
#[derive(Clone)]
pub(super) struct Watcher {
    tally: Arc<Mutex<Tally>>,
    started: Instant,
}

impl Watcher {
    /// Tenon's fake provider brings its own kubelets, and KWOK's does not.
    pub(super) fn start(cluster: &Cluster, catalog: Arc<Catalog>, plays_kubelets: bool) -> Result<Self, Error> {
        let runtime = cluster.runtime();
        let _context = runtime.enter();
        let client = Client::try_from(cluster.config()).map_err(|error| Error::Run(error.to_string()))?;
        let kubelets = plays_kubelets.then(|| Kubelets::new(cluster.config())).transpose();
        let kubelets = kubelets.map_err(|error| Error::Run(error.to_string()))?.map(Arc::new);
        if let Some(kubelets) = kubelets.clone() {
            runtime.spawn(async move { kubelets.run().await });
        }
        let this = Self { tally: Arc::default(), started: Instant::now() };
        // A watch that fails is resumed, so its errors can be passed over.
        let (pods, for_pods) = (watcher(Api::all(client.clone()), Config::default()), this.clone());
        runtime.spawn(pods.default_backoff().for_each(move |event| {
            event.iter().for_each(|event| for_pods.tally().pod(event));
            future::ready(())
        }));
        let (nodes, for_nodes) = (watcher(Api::all(client), Config::default()), this.clone());
        runtime.spawn(nodes.default_backoff().for_each(move |event| {
            if let Ok(event) = event {
                for_nodes.tally().node(&event, &catalog);
                kubelets.iter().for_each(|kubelets| kwok::tend(kubelets, &event));
            }
            future::ready(())
        }));
        Ok(this)
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The pods that kube-scheduler has ever found no node for.
    pub(super) fn refused(&self) -> u64 {
        self.tally().refused.len() as u64
    }

    pub(super) fn bound(&self) -> u64 {
        self.tally().bound.len() as u64
    }

    /// When a node last came or went.
    pub(super) fn changed_at(&self) -> Instant {
        self.tally().changed_at.unwrap_or(self.started)
    }

    /// Dollars an hour, for every Node that exists.
    pub(super) fn cost(&self) -> Result<f64, Error> {
        let total: Option<Price> = self.tally().prices.values().copied().sum();
        total.map(Price::dollars).ok_or_else(|| Error::Run("a node's labels match no offering of the catalog".into()))
    }

    pub(super) fn bill(&self, wanted: u64) -> Result<Value, Error> {
        let (cost, tally) = (self.cost()?, self.tally());
        Ok(json!({
            "costPerHour": cost,
            "nodes": tally.prices.len(),
            "launched": tally.launched.len(),
            "pending": wanted.saturating_sub(tally.bound.len() as u64),
            "evictions": tally.first_pods.map_or(0, |first| tally.created.len() - first),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::ec2;

    #[test]
    fn the_bill_counts_the_nodes_that_exist_and_the_pods_that_were_replaced() {
        let catalog = ec2().unwrap();
        let pod = |uid: &str, kind: &str| -> Pod {
            let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "a"}]);
            let spec = json!({"containers": [], "nodeName": "a"});
            serde_json::from_value(json!({"metadata": {"uid": uid, "ownerReferences": owners}, "spec": spec})).unwrap()
        };
        let node = |uid: &str| -> Node {
            let labels =
                json!({keys::INSTANCE_TYPE: "m5.large", keys::ZONE: "us-east-1a", keys::CAPACITY_TYPE: "on-demand"});
            serde_json::from_value(json!({"metadata": {"uid": uid, "labels": labels}})).unwrap()
        };
        let mut tally = Tally::default();
        tally.pod(&Event::Apply(pod("first", "ReplicaSet")));
        for event in
            [Event::Apply(node("a")), Event::Apply(node("b")), Event::Apply(node("b")), Event::Delete(node("a"))]
        {
            tally.node(&event, &catalog);
        }
        tally.pod(&Event::Delete(pod("first", "ReplicaSet")));
        tally.pod(&Event::Apply(pod("second", "ReplicaSet")));
        tally.pod(&Event::Apply(pod("daemon", "DaemonSet")));

        let bill = Watcher { tally: Arc::new(tally.into()), started: Instant::now() }.bill(2).unwrap();
        let price = tenon_ec2::built_in().price("m5.large").unwrap().dollars();
        assert_eq!(bill, json!({"costPerHour": price, "nodes": 1, "launched": 2, "pending": 1, "evictions": 1}));
    }
}
