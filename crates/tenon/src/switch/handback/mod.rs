//! `tenon handback`: takes Tenon's marks off a fleet, so that Karpenter can have it. It is safe to repeat.

mod edits;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tenon_api::names::condition::{DRIFTED, LAUNCHED};
use tenon_api::rollout::{self, Rollout};
use tenon_controller::{SurgeScaler, TENON_POD_LABEL, surges_in};
use tenon_runtime::{printable, status_code};

use super::{
    AT_ONCE, CLAIM, CLASS, Installation, Kind, LONGEST_MESSAGE, NODE, POOL, cannot, full_name, has_condition,
    karpenter_pods, live_pods, object_name, some_of,
};
use crate::output::{self, Failure, Outcome};
use edits::{Claims, Edit, clear_conditions, clear_drifted, edit};

/// A kind of object, and one of the changes to it.
type EditPass = (Kind, fn(Kind, &DynamicObject, &Claims) -> Option<Edit>);

/// A Node is written by its kubelet too, so a conflict is no failure yet.
const ATTEMPTS: usize = 5;
/// A leader renews its Lease every 2 s, and stops acting after 10 s without a renewal.
const LEASE_WATCH: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: Installation,
    /// The Lease that shows whether Tenon still leads
    #[arg(long, value_name = "NAME", default_value = "karpenter-leader-election", value_parser = object_name)]
    leader_election_name: String,
    /// Print the changes, and make none
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: &Args) -> Outcome {
    args.cluster.run(async |client| {
        if !args.dry_run {
            ensure_stopped(&client, args).await?;
        }
        let claims = CLAIM.list(&client).await?;
        let (facts, mut changed) = (Claims::of(&claims), BTreeSet::new());
        changed.extend(scale_back(&client, &claims, args.dry_run).await?);
        let pools = POOL.list(&client).await?;
        let is_paused = |text: &String| !Rollout::parse(text).is_ok_and(|rollout| rollout.pause.is_none());
        let paused = pools.iter().filter(|pool| pool.annotations().get(rollout::STATE).is_some_and(is_paused));
        if let paused @ [_, ..] = &paused.map(full_name).collect::<Vec<_>>()[..] {
            output::warn(format_args!(
                "Karpenter will go on with the paused rollouts of NodePools: {}",
                some_of(paused)
            ));
        }
        // The claims go last: their marks say what is left to do to the others.
        let sweeps: [EditPass; 6] = [
            (NODE, edit),
            (POOL, edit),
            (POOL, clear_conditions),
            (CLASS, edit),
            (CLAIM, clear_drifted),
            (CLAIM, edit),
        ];
        for sweep in sweeps {
            let cleaning = stream::iter(sweep.0.list(&client).await?);
            let cleaning = cleaning.map(|object| clean(&client, sweep, object, &facts, args.dry_run));
            let mut lines = cleaning.buffered(AT_ONCE);
            while let Some(line) = lines.try_next().await? {
                if let Some((name, summary)) = line {
                    let line = format!("{name}: {summary}");
                    changed.insert(name);
                    output::print(|out| writeln!(out, "{}", printable(&line, LONGEST_MESSAGE)))?;
                }
            }
        }
        warn_of(&claims, &facts);
        let ending = if args.dry_run { "Objects that would change" } else { "Karpenter can start. Objects changed" };
        output::print(|out| writeln!(out, "{ending}: {}", changed.len()))?;
        Ok(ExitCode::SUCCESS)
    })
}

/// Ends the surges that the claims record, before those records go. Names the Deployments.
async fn scale_back(client: &Client, claims: &[DynamicObject], dry_run: bool) -> Result<BTreeSet<String>, Failure> {
    let mut changed = BTreeSet::new();
    for surge in claims.iter().flat_map(|claim| surges_in(claim.annotations())) {
        let scaler = SurgeScaler::new(client.clone(), &surge);
        let is_changed = if dry_run { scaler.is_scaled().await } else { scaler.scale_back().await };
        let name = printable(&surge.to_string(), LONGEST_MESSAGE).to_string();
        if is_changed.map_err(|error| cannot(format_args!("scale back {name}"), &error))?
            && changed.insert(name.clone())
        {
            output::print(|out| writeln!(out, "{name}: scaled back to 1 replica"))?;
        }
    }
    Ok(changed)
}

/// A running Tenon would put its marks back, and one that lost a launch's token would launch twice.
async fn ensure_stopped(client: &Client, args: &Args) -> Result<(), Failure> {
    let refuse =
        |fact| Err(Failure::Input(format!("{fact}\n  Stop Tenon, wait for its pods to go, and run this again.")));
    let pods: Vec<_> = live_pods(client, TENON_POD_LABEL).await?.iter().map(full_name).collect();
    if !pods.is_empty() {
        return refuse(format!("Tenon is running: {}", some_of(&pods)));
    }
    // A controller that runs outside the cluster keeps its Lease in the namespace of its context.
    for namespace in BTreeSet::from([&*args.cluster.namespace, client.default_namespace()]) {
        let name = &args.leader_election_name;
        if is_renewed(client, namespace, name).await? {
            return refuse(format!("a controller is renewing the Lease {namespace}/{name}"));
        }
    }
    Ok(())
}

/// Whether a controller other than Karpenter keeps the Lease alive.
async fn is_renewed(client: &Client, namespace: &str, name: &str) -> Result<bool, Failure> {
    let leases = Api::<Lease>::namespaced(client.clone(), namespace);
    let held = async || {
        let lease = leases.get_opt(name).await.map_err(|error| cannot("read the Lease", &error))?;
        let spec = lease.and_then(|lease| lease.spec);
        Ok::<_, Failure>(spec.filter(|spec| spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())))
    };
    // Clocks are not compared: only a change shows that the holder lives.
    let Some(before) = held().await? else { return Ok(false) };
    if karpenter_pods(client).await?.is_empty() {
        for _ in 0..LEASE_WATCH.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if held().await?.is_some_and(|now| now != before) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Names the object and what was done to it, if anything.
async fn clean(
    client: &Client,
    (kind, edit): EditPass,
    mut object: DynamicObject,
    claims: &Claims,
    dry_run: bool,
) -> Result<Option<(String, String)>, Failure> {
    let (api, name) = (kind.api(client, "v1"), object.name_any());
    let failed = |error| cannot(format_args!("patch the {} {name}", kind.name), &error);
    let mut attempts = 0;
    while let Some(edit) = edit(kind, &object, claims) {
        attempts += 1;
        let (options, patch) = (PatchParams::default(), Patch::Merge(&edit.patch));
        let refusal = match edit.patch.get("status") {
            _ if dry_run => None,
            Some(_) => api.patch_status(&name, &options, &patch).await.err(),
            None => api.patch(&name, &options, &patch).await.err(),
        };
        match refusal {
            None => return Ok(Some((format!("{} {name}", kind.name), edit.summary))),
            Some(error) if matches!(status_code(&error), Some(404 | 409)) && attempts < ATTEMPTS => {
                let Some(newer) = api.get_opt(&name).await.map_err(failed)? else { break };
                object = newer;
            }
            Some(error) => return Err(failed(error)),
        }
    }
    Ok(None)
}

fn warn_of(claims: &[DynamicObject], facts: &Claims) {
    let warn = |message: &str, applies: &dyn Fn(&DynamicObject) -> bool| {
        let staying = claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none());
        let names: Vec<_> = staying.filter(|claim| applies(claim)).map(full_name).collect();
        if !names.is_empty() {
            output::warn(format_args!("{message}: {}", some_of(&names)));
        }
    };
    warn("Karpenter will replace the NodeClaims that had drifted", &|claim| {
        has_condition(claim, DRIFTED) && clear_drifted(CLAIM, claim, facts).is_none()
    });
    warn(
        &format!(
            "Karpenter will launch the NodeClaims that are not {LAUNCHED}, and collect any instance that they had"
        ),
        &|claim| claim.data["status"]["providerID"].as_str().is_none_or(str::is_empty),
    );
}
