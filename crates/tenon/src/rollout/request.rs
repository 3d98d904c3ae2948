//! `tenon rollout resume` and `pause`. Each writes one annotation, on which the controller acts.

use std::process::ExitCode;

use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tenon_api::UncheckedNodePool;
use tenon_api::rollout::{REQUEST, Request, Rollout, STATE};
use tenon_manifests::Printable;
use tenon_runtime::error_chain;

use crate::live::ClusterArgs;
use crate::output::{self, Failure, Outcome};

pub(super) fn run(cluster: &ClusterArgs, name: &str, request: Request) -> Outcome {
    let line = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let answer = tokio::time::timeout(cluster.request_timeout, send(cluster, name, request)).await;
        let silence = || format!("the API server gave no answer within {:?}", cluster.request_timeout);
        answer.map_err(|_| Failure::Input(silence()))?
    })?;
    output::print(|out| writeln!(out, "{line}"))?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the line to print.
async fn send(cluster: &ClusterArgs, name: &str, request: Request) -> Result<String, Failure> {
    let verb = request.as_str();
    let cannot =
        |cause: &str| Failure::Input(format!("cannot {verb} the rollout of NodePool {name}: {}", Printable(cause)));
    let failed = |error: kube::Error| cannot(&error_chain(&error));
    let api = Api::<UncheckedNodePool>::all(Client::try_from(cluster.config().await?).map_err(failed)?);
    let pool = api.get_opt(name).await.map_err(failed)?.ok_or_else(|| cannot("there is no such NodePool"))?;
    let state = pool.annotations().get(STATE).ok_or_else(|| cannot("it has none under way"))?;
    let is_paused = !Rollout::parse(state).is_ok_and(|rollout| rollout.pause.is_none());
    if is_paused == (request == Request::Pause) && !pool.annotations().contains_key(REQUEST) {
        return Ok(format!("The rollout of NodePool {name} is {} paused.", if is_paused { "already" } else { "not" }));
    }
    let patch = Patch::Merge(json!({"metadata": {"annotations": {REQUEST: verb}}}));
    api.patch(name, &PatchParams::default(), &patch).await.map_err(failed)?;
    Ok(format!("The controller is asked to {verb} the rollout of NodePool {name}."))
}
