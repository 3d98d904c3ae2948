//! Reads and scales the Deployment of a sole replica. The count is only ever changed from 1 to 2, and back if that 2 is
//! still Tenon's own.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tenon_cluster::{PodInfo, Surge};
use tenon_runtime::{Event, EventType, error_chain, status_code};

use super::Writer;
use crate::error::Error;
use crate::objects::pod_reference;

/// The API server notes who set the count last, which tells Tenon's 2 from anyone else's.
const FIELD_MANAGER: &str = "tenon-surge";
const FORBIDDEN: u16 = 403;
/// The Deployment's controller writes its status meanwhile, and each such write fails a conditional patch.
const ATTEMPTS: usize = 5;
/// A Deployment is read this often while its second replica starts.
pub(crate) const READ_INTERVAL: Duration = Duration::from_secs(5);
/// One that could not be surged is read again this often.
pub(crate) const REFUSAL_RECHECK: Duration = Duration::from_mins(5);

/// Whether a Deployment can be surged.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Eligibility {
    Eligible(Surge),
    /// Its pods have yet to follow a change of its spec.
    Changing,
    /// Why not, as a clause.
    Refused(String),
}

/// What has become of a surged Deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    /// It is as it was recorded.
    Unscaled,
    /// It has Tenon's 2, and no other change.
    Scaled,
    /// It has Tenon's 2, and someone has changed something else.
    Edited,
    /// It has been set back to 1.
    Reset,
    /// Someone else has set the count, or the Deployment is gone.
    Foreign,
}

fn replicas(deployment: &Deployment) -> i32 {
    deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
}

/// For the Deployment of a sole replica.
pub(crate) async fn eligibility(client: &Client, pod: &PodInfo) -> Result<Eligibility, Error> {
    let name = pod.deployment().unwrap_or_default();
    let read = async {
        let Some(deployment) = Api::<Deployment>::namespaced(client.clone(), &pod.namespace).get_opt(name).await?
        else {
            return Ok(Eligibility::Refused(format!("there is no Deployment {name}")));
        };
        let autoscalers = Api::<HorizontalPodAutoscaler>::namespaced(client.clone(), &pod.namespace);
        Ok(judge(pod, &deployment, &autoscalers.list(&ListParams::default()).await?.items))
    };
    read.await.or_else(|error| match status_code(&error) {
        Some(FORBIDDEN) => Ok(Eligibility::Refused("Tenon lacks the rights that settings.surge grants".into())),
        _ => Err(Error::api::<Deployment>("read", name, error)),
    })
}

fn judge(pod: &PodInfo, deployment: &Deployment, autoscalers: &[HorizontalPodAutoscaler]) -> Eligibility {
    let (name, spec) = (deployment.name_any(), deployment.spec.clone().unwrap_or_default());
    let strategy = spec.strategy.unwrap_or_default();
    let has_no_surge = match strategy.rolling_update.and_then(|it| it.max_surge) {
        Some(IntOrString::Int(pods)) => pods == 0,
        Some(IntOrString::String(percent)) => percent.trim_end_matches('%').parse() == Ok(0),
        None => false,
    };
    let scales_it = |autoscaler: &&HorizontalPodAutoscaler| {
        let target = &autoscaler.spec.scale_target_ref;
        target.kind == "Deployment" && target.name == name
    };
    let owner = deployment.owner_references().iter().find(|owner| owner.controller == Some(true));
    let selects_pod = tenon_cluster::selector(Some(&spec.selector)).is_ok_and(|it| it.matches(&pod.profile.labels));
    let refusals = [
        (!selects_pod).then(|| "does not select it".into()),
        (spec.paused == Some(true)).then(|| "is paused".into()),
        (strategy.type_.as_deref() == Some("Recreate")).then(|| "has the strategy Recreate".into()),
        has_no_surge.then(|| "has a maxSurge of 0".into()),
        autoscalers.iter().find(scales_it).map(|it| format!("is scaled by HorizontalPodAutoscaler {}", it.name_any())),
        owner.map(|owner| format!("is controlled by {} {}", owner.kind, owner.name)),
    ];
    if let Some(refusal) = refusals.into_iter().flatten().next() {
        return Eligibility::Refused(format!("Deployment {name} {refusal}"));
    }
    let generation = deployment.metadata.generation.unwrap_or(0);
    let is_behind = deployment.status.as_ref().and_then(|it| it.observed_generation).is_some_and(|it| it < generation);
    if is_behind || replicas(deployment) != 1 {
        return Eligibility::Changing;
    }
    let min_ready_seconds = spec.min_ready_seconds.and_then(|it| it.try_into().ok()).unwrap_or(0);
    let (namespace, uid) = (pod.namespace.to_string(), deployment.uid().unwrap_or_default());
    Eligibility::Eligible(Surge { namespace, name, uid, generation, min_ready_seconds })
}

fn count_of(surge: &Surge, deployment: &Deployment) -> Count {
    let sets_count = |entry: &ManagedFieldsEntry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:replicas").is_some())
    };
    let mut managers = deployment.managed_fields().iter().filter(|entry| sets_count(entry));
    let is_own = managers.all(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    match (replicas(deployment), deployment.metadata.generation.unwrap_or(0).saturating_sub(surge.generation)) {
        _ if deployment.metadata.uid.as_ref() != Some(&surge.uid) => Count::Foreign,
        (1, 0) => Count::Unscaled,
        // One change cannot have been to 2 and back, so it was an edit that came first.
        (1, 1) => Count::Foreign,
        (1, _) => Count::Reset,
        (2, 1) if is_own => Count::Scaled,
        (2, _) if is_own => Count::Edited,
        _ => Count::Foreign,
    }
}

fn reference(surge: &Surge) -> ObjectReference {
    let [namespace, name, uid] = [&surge.namespace, &surge.name, &surge.uid].map(|it| Some(it.clone()));
    let (api_version, kind) = (Some("apps/v1".into()), Some("Deployment".into()));
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}

/// Reads and sets the count of a surge's Deployment.
pub struct SurgeScaler<'a> {
    api: Api<Deployment>,
    surge: &'a Surge,
}

impl<'a> SurgeScaler<'a> {
    /// It makes no request yet.
    pub fn new(client: Client, surge: &'a Surge) -> Self {
        Self { api: Api::namespaced(client, &surge.namespace), surge }
    }

    async fn count(&self) -> kube::Result<Count> {
        Ok(self.api.get_opt(&self.surge.name).await?.map_or(Count::Foreign, |found| count_of(self.surge, &found)))
    }

    /// Whether the Deployment has the second replica that Tenon gave it.
    pub async fn is_scaled(&self) -> kube::Result<bool> {
        Ok(matches!(self.count().await?, Count::Scaled | Count::Edited))
    }

    /// Restores the one replica, unless someone else has set the count since. Says whether it did.
    pub async fn scale_back(&self) -> kube::Result<bool> {
        self.scale(&[Count::Scaled, Count::Edited], 1).await
    }

    async fn scale(&self, from: &[Count], replicas: i32) -> kube::Result<bool> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let (Self { api, surge }, mut attempts) = (self, 0);
        while let Some(found) = api.get_opt(&surge.name).await?.filter(|it| from.contains(&count_of(surge, it))) {
            attempts += 1;
            let patch =
                json!({"metadata": {"resourceVersion": found.resource_version()}, "spec": {"replicas": replicas}});
            match api.patch_scale(&surge.name, &params, &Patch::Merge(patch)).await {
                Err(error) if status_code(&error) == Some(409) && attempts < ATTEMPTS => {}
                answer => return answer.map(|_| true),
            }
        }
        Ok(false)
    }
}

pub(crate) async fn count(writer: &Writer, surge: &Surge) -> Result<Count, Error> {
    SurgeScaler::new(writer.client(), surge)
        .count()
        .await
        .map_err(|error| Error::api::<Deployment>("read", &surge.name, error))
}

/// Gives the Deployment of this pod its second replica, unless it has changed. The inner error is the cause of a refusal
/// by RBAC, a policy or a webhook.
pub(crate) async fn scale_up(
    writer: &Writer,
    surge: &Surge,
    pod: Option<&PodInfo>,
) -> Result<Result<(), String>, Error> {
    match SurgeScaler::new(writer.client(), surge).scale(&[Count::Unscaled], 2).await {
        Ok(false) => {}
        Ok(true) => {
            tracing::info!(deployment = %surge, "scaled a Deployment to two replicas");
            writer.metrics.disruption.surges.inc();
            let message = format!("{surge} has a second replica until this pod has been evicted");
            let event = pod.map(|pod| Event::new(pod_reference(pod), EventType::Normal, "Surging", message));
            event.into_iter().for_each(|event| _ = writer.events.publish(event));
        }
        Err(error) if matches!(status_code(&error), Some(400 | FORBIDDEN | 422)) => {
            return Ok(Err(error_chain(&error)));
        }
        Err(error) => return Err(Error::api::<Deployment>("scale up", &surge.name, error)),
    }
    Ok(Ok(()))
}

/// Tells a pod that has consented why it gets no surge.
pub(crate) fn report_refusal(writer: &Writer, pod: &PodInfo, cause: &str) {
    let message = format!("it can be evicted only without a surge: {cause}");
    writer.events.publish(Event::new(pod_reference(pod), EventType::Warning, "CannotSurge", message));
}

/// Scales back each of these. A right that has been taken away must not keep a claim or a move for ever.
pub(crate) async fn scale_back<'a>(writer: &Writer, surges: impl IntoIterator<Item = &'a Surge>) -> Result<(), Error> {
    let mut outcomes = Vec::new();
    for surge in surges {
        match SurgeScaler::new(writer.client(), surge).scale_back().await {
            Ok(true) => tracing::info!(deployment = %surge, "scaled a Deployment back to one replica"),
            Ok(false) => {}
            Err(error) if status_code(&error) == Some(FORBIDDEN) => {
                tracing::error!(deployment = %surge, error = error_chain(&error), "may not scale a Deployment back");
                let message = "Tenon may no longer scale it, so a surge may have left it with 2 replicas in place of 1";
                writer.events.publish(Event::new(reference(surge), EventType::Warning, "CannotScaleBack", message));
            }
            Err(error) => outcomes.push(Err::<(), _>(Error::api::<Deployment>("scale back", &surge.name, error))),
        }
    }
    crate::error::all(outcomes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_tenons_own_only_if_it_is_2_and_nobody_else_has_set_it() {
        let surge = Surge { uid: "u".into(), generation: 7, ..Surge::default() };
        for (uid, replicas, generation, managers, expected) in [
            ("u", 1, 7, &["helm"][..], Count::Unscaled),
            ("u", 1, 8, &["helm"], Count::Foreign),
            ("u", 2, 8, &[FIELD_MANAGER], Count::Scaled),
            ("u", 2, 8, &[], Count::Scaled),
            ("u", 2, 9, &[FIELD_MANAGER], Count::Edited),
            ("u", 2, 8, &["kubectl"], Count::Foreign),
            ("u", 2, 8, &[FIELD_MANAGER, "flux"], Count::Foreign),
            ("u", 1, 9, &["argocd"], Count::Reset),
            ("u", 3, 9, &["kubectl"], Count::Foreign),
            ("other", 2, 8, &[FIELD_MANAGER], Count::Foreign),
        ] {
            let of_count = managers.iter().map(|it| json!({"manager": it, "fieldsV1": {"f:spec": {"f:replicas": {}}}}));
            let of_status = json!({"manager": "controller", "fieldsV1": {"f:status": {"f:replicas": {}}}});
            let fields: Vec<_> = of_count.chain([of_status]).collect();
            let metadata = json!({"uid": uid, "generation": generation, "managedFields": fields});
            let deployment = serde_json::from_value(json!({"metadata": metadata, "spec": {"replicas": replicas}}));
            assert_eq!(count_of(&surge, &deployment.unwrap()), expected, "{replicas} at {generation} by {managers:?}");
        }
    }
}
