//! Why a pod is pending.

use serde::Serialize;
use tenon_cluster::PodInfo;
use tenon_explain::{Edit, Findings, Object, Origin, TrialPlanner};
use tenon_manifests::NotCounted;
use tenon_model::{Plan, Pod, Reason, Refusal, Settings, Text};
use tenon_scheduler::{Progress, Scheduler};

use super::text::{TextExplanation, not_found};
use crate::input::{Input, SUPPLY_A_POOL};
use crate::output::{Failure, StatusLine};
use crate::prices::Cost;
use crate::words::{counted, money};
use crate::zones::ForeignZones;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    pod: String,
    /// `Unschedulable`, `Planned`, `Bound`, `NotWaiting` or `NotCounted`.
    state: &'static str,
    reason: String,
    /// For an unschedulable pod, the message of its FailedScheduling Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    clash: Vec<Origin>,
    fixes: Vec<Vec<Edit>>,
    /// What to do where no edit can be tried.
    advice: Vec<String>,
    other_pools: Vec<OtherPool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OtherPool {
    node_pool: Text,
    reason: String,
}

const UNSCHEDULABLE: &str = "Unschedulable";
const NOT_COUNTED: &str = "NotCounted";

/// The work that trying edits may take, which is about half a minute's.
const ALLOWANCE: u64 = 30_000_000;

pub(super) fn explain(input: &Input, settings: &Settings, namespace: &str, name: &str) -> Result<Explanation, Failure> {
    let (snapshot, full_name) = (&input.snapshot, format!("{namespace}/{name}"));
    let short = |state, reason| Explanation { pod: full_name.clone(), state, reason, ..Explanation::default() };
    let Some(info) = input.manifests.cluster.pod(namespace, name) else {
        if let Some(object) = left_out(input, namespace, name) {
            return Ok(short(NOT_COUNTED, format!("{object} is left out, since {}", object.reason)));
        }
        let ignored = snapshot.ignored.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name));
        return Err(not_found("pod", &full_name, snapshot.pending.iter().map(Pod::to_string).chain(ignored)));
    };
    // A pod that is ignored, or is not pending, needs no plan to explain it.
    if let Some(ignored) = snapshot.ignored.iter().find(|pod| (&*pod.namespace, &*pod.name) == (namespace, name)) {
        let (clash, advice) = obstacle(&ignored.reason, &info);
        let reason = ignored.reason.to_string();
        return Ok(Explanation { clash, advice, event: Some(reason.clone()), ..short(UNSCHEDULABLE, reason) });
    }
    let Some(pod) = snapshot.pending.iter().position(|pod| (&*pod.profile.namespace, &*pod.name) == (namespace, name))
    else {
        return Ok(short(if info.node.is_some() { "Bound" } else { "NotWaiting" }, not_waiting(&info)));
    };
    let status = StatusLine::new();
    status.show("planning");
    // All pending pods are planned, since the others may be what takes its room.
    let plan = Scheduler::new(settings.clone()).plan_with_demand(snapshot, &Progress::default());
    let Some(unplaced) = plan.unplaced.iter().find(|unplaced| unplaced.pods.contains(&pod)) else {
        return Ok(short("Planned", place(input, &plan, pod)));
    };
    let reason = &unplaced.reason;
    if matches!(reason, Reason::Request { .. }) {
        let advice =
            vec!["Make room for the whole request, or delete it: the pod then gets a node like any other.".into()];
        return Ok(Explanation { advice, event: Some(reason.to_string()), ..short(UNSCHEDULABLE, reason.to_string()) });
    }
    status.show("trying edits");
    let Some(mut findings) = Findings::of(&mut TrialPlanner::new(settings.clone(), ALLOWANCE), snapshot, pod, reason)
    else {
        let advice = vec!["Too many pods are pending to try edits. Explain it with fewer of the others.".into()];
        return Ok(Explanation { advice, event: Some(reason.to_string()), ..short(UNSCHEDULABLE, reason.to_string()) });
    };
    let nearest = findings.refusals.first().and_then(|(name, _)| snapshot.pools.iter().find(|pool| pool.name == *name));
    let foreign = nearest
        .and_then(|pool| ForeignZones::of_pool(input, pool))
        .or_else(|| ForeignZones::of_pod(input, &snapshot.pending[pod]));
    if let Some(foreign) = &foreign {
        // Such an edit would only move the pod to where the catalog is from.
        findings.fixes.retain(|edits| !edits.iter().any(|edit| edit.text.contains(foreign.key)));
    }
    if input.has_assumed_pool {
        // The user has no such pool to edit.
        findings.fixes.retain(|edits| edits.iter().all(|edit| edit.object.kind != "NodePool"));
    }
    let advice = match (&findings.refusals[..], &findings.fixes[..]) {
        _ if let Some(foreign) = foreign => vec![format!("Plan for the right region: {foreign}.")],
        _ if input.has_assumed_pool => vec![SUPPLY_A_POOL.into()],
        ([], _) => vec!["Add a NodePool, or a node that suits the pod.".into()],
        (_, []) => vec!["No edit of the pod or of the nearest NodePool was found that places it.".into()],
        _ => Vec::new(),
    };
    Ok(Explanation {
        event: Some(findings.message(&snapshot.pending[pod], reason)),
        other_pools: other_pools(input, findings.refusals.get(1..).unwrap_or_default()),
        clash: findings.clash,
        fixes: findings.fixes,
        advice,
        ..short(UNSCHEDULABLE, reason.to_string())
    })
}

/// The object that would have made a pod of this name, had it been counted.
fn left_out<'a>(input: &'a Input, namespace: &str, pod: &str) -> Option<&'a NotCounted> {
    let stem = pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u64>().is_ok()).map(|(stem, _)| stem);
    let is_its_maker = |NotCounted { kind, name, .. }: &&NotCounted| match (&**kind, stem) {
        ("Pod", _) => name == pod,
        (
            "HorizontalPodAutoscaler"
            | "ScaledObject"
            | "NodePool"
            | "NodeOverlay"
            | "CapacityBuffer"
            | "ProvisioningRequest",
            _,
        )
        | (_, None) => false,
        ("CronJob" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet", Some(stem)) => {
            name == stem
        }
        // Operators put words of their own before and after the name.
        (_, Some(stem)) => format!("-{stem}-").contains(&format!("-{name}-")),
    };
    let near = input.manifests.not_counted.iter().filter(|it| it.namespace.as_ref().is_none_or(|it| it == namespace));
    near.filter(is_its_maker).max_by_key(|object| object.name.len())
}

pub(super) fn not_waiting(pod: &PodInfo) -> String {
    match &pod.node {
        _ if pod.finished => "it has finished".into(),
        Some(node) => format!("it is bound to node {node}"),
        None if pod.deleted_at.is_some() => "it is being deleted".into(),
        None => {
            "it is not waiting for a new node: it has a scheduling gate, belongs to one node, is preempting others, \
                 or has not been tried by its scheduler yet"
                .into()
        }
    }
}

fn place(input: &Input, plan: &Plan, pod: usize) -> String {
    let existing = plan.assignments.iter().filter(|assignment| assignment.pods.contains(&pod));
    let existing = existing.map(|assignment| {
        let node = &input.snapshot.nodes[assignment.node].name;
        match input.static_pools.launches.get(node) {
            Some(claim) => format!("it fits on a node that static NodePool {} would launch", claim.pool.name),
            None => format!("it fits on node {node}"),
        }
    });
    let new = plan.claims.iter().filter(|claim| claim.pods.contains(&pod)).filter_map(|claim| {
        let cost = Cost::of_claim(claim);
        Some(format!(
            "NodePool {} would launch a node for it{}: {}, {}, in {}, at {}${} an hour{}",
            claim.pool.name,
            if claim.pods.len() > 1 {
                format!(" and {}", counted(claim.pods.len() - 1, "other pod"))
            } else {
                String::new()
            },
            claim.instance_types.first()?.name,
            claim.offering.capacity_type,
            claim.offering.zone,
            cost.mark(),
            money(cost.parts.list.dollars(), 4),
            cost.effective_clause(),
        ))
    });
    existing.chain(new).collect()
}

fn other_pools(input: &Input, refusals: &[(Text, Option<Refusal>)]) -> Vec<OtherPool> {
    const ABLE: &str = "has nodes that suit the pod, but none where the rules between pods allow it";
    let tried = refusals.iter().map(|(pool, refusal)| OtherPool {
        node_pool: pool.clone(),
        reason: refusal.as_ref().map_or(ABLE.into(), Refusal::to_string),
    });
    let is_idle = |name: &str| input.snapshot.pools.iter().all(|pool| &*pool.name != name);
    let idle = input.manifests.pools.iter().filter(|(name, _)| is_idle(name)).map(|(name, pool)| OtherPool {
        node_pool: name.as_str().into(),
        reason: match pool.spec.replicas {
            Some(_) => "has spec.replicas, so it launches nothing for pods".into(),
            None => "is being deleted".into(),
        },
    });
    tried.chain(idle).collect()
}

/// For a pod that is left out of planning.
fn obstacle(reason: &Reason, pod: &PodInfo) -> (Vec<Origin>, Vec<String>) {
    let (field, says, advice) = match reason {
        Reason::Invalid { field, cause } => (&**field, cause.to_string(), "Correct the field.".to_owned()),
        Reason::BrokenVolume { claim, cause } => {
            ("spec.volumes", format!("mounts PersistentVolumeClaim {claim}"), volume_advice(claim, cause))
        }
        Reason::ResourceClaim(claim) => (
            "spec.resourceClaims",
            format!("uses {claim}"),
            "Pass --ignore-dra-requests=false, here and to the controller.".to_owned(),
        ),
        Reason::Devices { claim, cause } => {
            ("spec.resourceClaims", format!("uses {claim}"), device_advice(cause).to_owned())
        }
        _ => (
            "spec.affinity.nodeAffinity",
            "karpenter.sh/nodepool DoesNotExist".to_owned(),
            "Remove that expression, or add a node that no NodePool owns.".to_owned(),
        ),
    };
    let object = Object::namespaced("Pod", &pod.namespace, &pod.name);
    (vec![Origin { object, field: field.into(), says }], vec![advice])
}

fn device_advice(cause: &str) -> &'static str {
    if cause.ends_with("does not exist") {
        "If the cluster has that object, add it to the input. If not, create it."
    } else {
        "Change the claim, allow an instance type that has such devices, or keep nodes for the pod in a static NodePool."
    }
}

fn volume_advice(claim: &str, cause: &str) -> String {
    if cause.contains("no default StorageClass")
        || (cause.contains("StorageClass") && cause.ends_with("does not exist"))
    {
        "If the cluster has that StorageClass, add it to the input: `kubectl get storageclass -o yaml` prints it. If \
         not, create it."
            .into()
    } else if claim.contains("OnDemand") {
        "Spark makes such a claim only if sparkConf gives the volume's options.storageClass and options.sizeLimit."
            .into()
    } else {
        format!("Bind {claim} to a volume, or create it with a StorageClass that has WaitForFirstConsumer.")
    }
}

impl TextExplanation for Explanation {
    fn headline(&self) -> String {
        let state = match self.state {
            UNSCHEDULABLE => "gets no node",
            NOT_COUNTED => "is not counted",
            _ => "is not stuck",
        };
        format!("Pod {} {state}: {}.", self.pod, self.reason)
    }

    fn sections(&self) -> Vec<(String, Vec<String>)> {
        let width =
            |text: fn(&Origin) -> String| self.clash.iter().map(|it| text(it).chars().count()).max().unwrap_or(0);
        let (objects, fields) = (width(|origin| origin.object.to_string()), width(|origin| origin.field.clone()));
        let clash = self
            .clash
            .iter()
            .map(|Origin { object, field, says }| format!("{:objects$}  {field:fields$}  {says}", object.to_string()));
        let heading = if self.clash.len() == 1 { "No node can meet this" } else { "No node can meet these together" };
        let fixes = self.fixes.iter().enumerate().map(|(index, edits)| {
            let heading = match (index, edits.len()) {
                (0, 1) => "To fix it",
                (0, _) => "To fix it, make all of these edits",
                _ => "Or",
            };
            let lines = edits.iter().map(|edit| format!("{}: {}", edit.object, edit.text));
            (heading.into(), lines.collect())
        });
        let others = self.other_pools.iter().map(|pool| format!("{} {}", pool.node_pool, pool.reason));
        let last = [("What to do".into(), self.advice.clone()), ("Other NodePools".into(), others.collect())];
        [(heading.into(), clash.collect())].into_iter().chain(fixes).chain(last).collect()
    }
}
