//! Follows bound pods, and makes the writes that they are due. Only those whose containers are not ready are kept.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::watcher::{self, Event};
use serde_json::json;
use tokio::time::sleep;

use super::pod_status::{Next, Write};
use crate::api_client::{ApiClient, watch};
use crate::partial_object::PartialObject;

/// Half of the connections, so that a flood of pods holds up no heartbeat or launch.
const AT_ONCE: usize = 8;
/// How often the pods that are kept are looked at again.
const PROBE_PERIOD: Duration = Duration::from_millis(500);

/// `next_step` answers `None` for a pod on whose node no kubelet of ours runs.
pub(super) async fn run(client: &ApiClient, next_step: impl Fn(&PartialObject<Pod>) -> Option<Next>) {
    let events = watch(client.all::<PartialObject<Pod>>(), watcher::Config::default().fields("spec.nodeName!="));
    let probes = stream::repeat(()).then(|()| sleep(PROBE_PERIOD)).map(|()| None);
    let mut starting: HashMap<Option<String>, PartialObject<Pod>> = HashMap::new();
    let due = |event| {
        // A pod that has changed is judged afresh, and a probe judges all that are kept.
        let pods = match event {
            None => starting.extract_if(|_, pod| !matches!(next_step(pod), Some(Next::Probe))).map(|it| it.1).collect(),
            Some(Event::Apply(pod) | Event::InitApply(pod)) => vec![pod],
            Some(Event::Delete(pod)) => {
                starting.remove(&pod.metadata.uid);
                Vec::new()
            }
            Some(Event::Init) => {
                starting.clear();
                Vec::new()
            }
            Some(Event::InitDone) => Vec::new(),
        };
        let mut writes = Vec::new();
        for pod in pods {
            starting.remove(&pod.metadata.uid);
            match next_step(&pod) {
                Some(Next::Write(write)) => writes.push((pod, write)),
                Some(Next::Probe) => drop(starting.insert(pod.metadata.uid.clone(), pod)),
                Some(Next::Nothing) | None => {}
            }
        }
        stream::iter(writes)
    };
    let writes = stream::select(events.map(Some), probes).flat_map(due);
    writes.for_each_concurrent(AT_ONCE, |(pod, write)| send(client, pod, write)).await;
}

async fn send(client: &ApiClient, pod: PartialObject<Pod>, write: Write) {
    let pods = client.within::<PartialObject<Pod>>(pod.metadata.namespace.as_deref().unwrap_or_default());
    match write {
        Write::Status(status) => {
            // If the pod has changed meanwhile, the patch is refused and a later event decides afresh.
            let metadata = json!({"resourceVersion": pod.metadata.resource_version});
            let (params, patch) =
                (PatchParams::default(), Patch::Strategic(json!({"metadata": metadata, "status": status})));
            client.retry("report a pod's status", || pods.patch_status(pod.name(), &params, &patch)).await;
        }
        Write::Finish => {
            let same_pod = Preconditions { uid: pod.metadata.uid.clone(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
            client.retry("finish a pod", || pods.delete(pod.name(), &params)).await;
        }
    }
}
