//! Evicts and deletes pods, and remembers the answers, so that a refusal is retried later and nothing is asked twice.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tenon_cluster::{PodInfo, Protection, Uid};
use tenon_model::Text;
use tenon_runtime::{Backoff, Event, EventType, after, error_chain, status_code};

use super::order::Step;
use crate::objects::pod_reference;
use crate::writer::handle::Writer;

const AT_ONCE: usize = 8;
const RETRY: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(10) };
/// The cause in the API server's answer when a PodDisruptionBudget refuses. Throttling has the same status code.
const BUDGET_CAUSE: &str = "DisruptionBudget";

/// What one drain has asked of each pod, by UID.
#[derive(Default)]
pub(crate) struct Evictor(BTreeMap<Uid, Attempt>);

struct Attempt {
    /// The deadline that the pod was deleted for; `None` for an eviction.
    deadline: Option<Timestamp>,
    refusal: Option<Refusal>,
}

pub(crate) struct Refusal {
    /// How many there have been in a row.
    pub(crate) count: u32,
    pub(crate) retry_at: Timestamp,
    /// One sentence.
    pub(crate) cause: String,
}

/// The labels under which a drain's pods are counted.
#[derive(Clone, Copy)]
pub(crate) struct EvictionLabels<'a> {
    pub(crate) pool: &'a str,
    pub(crate) reason: &'a str,
}

fn deadline_of(step: Step) -> Option<Timestamp> {
    if let Step::Delete { deadline, .. } = step { Some(deadline) } else { None }
}

impl Evictor {
    /// Makes the requests that are due among these steps.
    pub(crate) async fn send(&mut self, writer: &Writer, steps: &[(&PodInfo, Step)], labels: EvictionLabels<'_>) {
        steps.iter().for_each(|&(pod, step)| explain_protection(writer, pod, step));
        // An accepted request is not repeated while the watch catches up, unless a deadline has come or moved.
        let now = writer.clock.now();
        let is_due = |(pod, step): &&(&PodInfo, Step)| {
            let last = self.0.get(&pod.uid).filter(|attempt| attempt.deadline == deadline_of(*step));
            let is_time = |attempt: &Attempt| attempt.refusal.as_ref().is_some_and(|refusal| refusal.retry_at <= now);
            matches!(step, Step::Evict | Step::Delete { .. }) && last.is_none_or(is_time)
        };
        let request = async |&(pod, step)| (pod, step, remove(writer, pod, step, labels).await);
        let answers: Vec<_> = stream::iter(steps.iter().filter(is_due).map(request)).buffered(AT_ONCE).collect().await;
        for (pod, step, answer) in answers {
            let count = self.refusal(&pod.uid).map_or(1, |refusal| refusal.count.saturating_add(1));
            let retry_at = after(writer.clock.now(), RETRY.after(count));
            let refusal = answer.err().map(|cause| Refusal { count, retry_at, cause });
            self.0.insert(pod.uid.clone(), Attempt { deadline: deadline_of(step), refusal });
        }
    }

    /// The answer to the latest request for a pod, if it was refused.
    pub(crate) fn refusal(&self, pod: &Uid) -> Option<&Refusal> {
        self.0.get(pod)?.refusal.as_ref()
    }

    /// Whether the API server has accepted the pod's eviction or deletion.
    pub(crate) fn has_removed(&self, pod: &Uid) -> bool {
        self.0.get(pod).is_some_and(|attempt| attempt.refusal.is_none())
    }
}

/// Evicts or deletes this very pod, or says in a sentence why not.
async fn remove(writer: &Writer, pod: &PodInfo, step: Step, labels: EvictionLabels<'_>) -> Result<(), String> {
    let api = Api::<Pod>::namespaced(writer.client(), &pod.namespace);
    let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
    let params = DeleteParams { preconditions, ..DeleteParams::default() };
    let (answer, reason, verb, remark) = if let Step::Delete { grace, .. } = step {
        let params = params.grace_period(grace.as_secs().try_into().unwrap_or(u32::MAX));
        (
            api.delete(&pod.name, &params).await.map(drop),
            "Disrupted",
            "deleted",
            "; the node is ending and cannot wait for an eviction",
        )
    } else {
        let params = EvictParams { delete_options: Some(params), ..EvictParams::default() };
        let answer = api.evict(&pod.name, &params).await.map(drop);
        let code = answer.as_ref().map_or_else(status_code, |()| Some(200)).map(|code| code.to_string());
        writer.metrics.eviction_requests.with_label_values(&[code.unwrap_or_default()]).inc();
        (answer, "Evicted", "evicted", "")
    };
    match answer {
        Ok(()) => {
            let why = writer.state.lock().note_eviction(pod, writer.clock.now()).why;
            let node = pod.node.as_deref().unwrap_or_default();
            let message = format!("{verb} from node {node}, which is being removed {why}{remark}");
            writer.events.publish(Event::new(pod_reference(pod), EventType::Normal, reason, message));
            let metrics = &writer.metrics.disruption;
            metrics.pods_drained.with_label_values(&[labels.reason]).inc();
            metrics.pods_evicted.with_label_values(&[labels.pool, labels.reason]).inc_by((step == Step::Evict).into());
            Ok(())
        }
        // A conflict is tried again: if another pod has the name by now, the watch is about to say so.
        Err(error) if status_code(&error) == Some(404) => Ok(()),
        Err(error) => {
            let budgets: Vec<Text> = writer.state.lock().index.pdbs_of(pod).into_iter().map(|pdb| pdb.name).collect();
            Err(describe_refusal(pod, if step == Step::Evict { &budgets } else { &[] }, &error))
        }
    }
}

/// `budgets` are those that the index shows over the pod.
fn describe_refusal(pod: &PodInfo, budgets: &[Text], error: &kube::Error) -> String {
    let details = if let kube::Error::Api(status) = error { status.details.as_ref() } else { None };
    let budget_cause = details.iter().flat_map(|details| &details.causes).find(|cause| cause.reason == BUDGET_CAUSE);
    match (budget_cause, budgets) {
        (Some(cause), [budget]) => {
            let (namespace, cause) = (&pod.namespace, &cause.message);
            format!("PodDisruptionBudget {namespace}/{budget} does not allow pod {pod} to be evicted: {cause}")
        }
        (Some(cause), _) => format!("a PodDisruptionBudget does not allow pod {pod} to be evicted: {}", cause.message),
        (None, [_, _, ..]) if status_code(error) == Some(500) => {
            format!("pod {pod} cannot be evicted, as several PodDisruptionBudgets cover it: {}", budgets.join(", "))
        }
        (None, _) => format!("pod {pod} could not be removed: {}", error_chain(error)),
    }
}

fn explain_protection(writer: &Writer, pod: &PodInfo, step: Step) {
    let (kind, reason, message) = match (pod.protection, step) {
        (Protection::Until(end), Step::Protected) => {
            (EventType::Normal, "DoNotDisruptUntil", format!("the pod will not be evicted before {end}"))
        }
        (Protection::Until(end), Step::Evict) => {
            (EventType::Normal, "DoNotDisruptGracePeriodElapsed", format!("the pod's protection ended at {end}"))
        }
        (Protection::Invalid, Step::Evict) => {
            let message =
                format!("{DO_NOT_DISRUPT} is neither \"true\" nor a duration above zero, so it has no effect");
            (EventType::Warning, "InvalidDoNotDisruptAnnotation", message)
        }
        _ => return,
    };
    writer.events.publish(Event::new(pod_reference(pod), kind, reason, message));
}
