//! What the cluster's state means for a switch, and what to do about it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tenon_api::names::condition::DRIFTED;
use tenon_api::{NodeClaim, NodePool, UncheckedNodePool};

use super::args::Args;
use super::cluster_state::ClusterState;
use crate::switch::{CLASS, full_name, has_condition, some_of};

const HELM_RELEASE: &str = "meta.helm.sh/release-name";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const APPLY_CRDS: &str = "Run: tenon crds | kubectl apply --server-side --force-conflicts -f -";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Fine,
    /// The switch works, but something changes that the operator should expect.
    Warning,
    /// Tenon would not work, or a later step would lose nodes.
    Problem,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) level: Level,
    pub(super) fact: String,
    pub(super) remedy: String,
}

fn problem(fact: String, remedy: impl Into<String>) -> Finding {
    Finding { level: Level::Problem, fact, remedy: remedy.into() }
}

fn warning(fact: String, remedy: impl Into<String>) -> Finding {
    Finding { level: Level::Warning, fact, remedy: remedy.into() }
}

/// At least one finding for each topic.
pub(super) fn examine(state: &ClusterState, args: &Args) -> Vec<Finding> {
    let topics = [
        (
            state.crds.iter().flat_map(|(name, crd)| of_crd(name, crd.as_ref())).collect(),
            "the CRDs serve v1, and uninstalling no Helm release would delete them",
        ),
        (of_account(state, args), "the ServiceAccount has every right that Tenon needs"),
        (of_karpenter(state, args), "no Karpenter pod is live"),
        (state.pools.iter().filter_map(of_pool).collect(), "Tenon can serve every NodePool"),
        (of_classes(state), "Tenon knows every field of every EC2NodeClass"),
        (of_claims(state), "no NodeClaim has drifted"),
        (of_unseen_edits(state), "no other NodeClaim differs from its NodePool's template"),
        (of_annotations(state), "no annotation of Cluster Autoscaler's keeps a node"),
        (of_features(state), "nothing uses dynamic resource allocation"),
    ];
    let or_fine = |(found, fine): (Vec<Finding>, &str)| {
        if found.is_empty() {
            vec![Finding { level: Level::Fine, fact: fine.into(), remedy: String::new() }]
        } else {
            found
        }
    };
    topics.into_iter().flat_map(or_fine).collect()
}

fn of_crd(name: &str, crd: Option<&CustomResourceDefinition>) -> Vec<Finding> {
    let Some(crd) = crd else {
        return vec![warning(format!("the CRD {name} is missing"), "The first helm install adds it.")];
    };
    let mut found = Vec::new();
    if crd.metadata.deletion_timestamp.is_some() {
        let remedy = "Stop both controllers, and see \"A CRD is deleted\" in docs/configuration.md.";
        found.push(problem(format!("the CRD {name} is being deleted"), remedy));
    }
    // Tenon reads only v1, and converts nothing.
    if !crd.spec.versions.iter().any(|version| version.name == "v1" && version.served && version.storage) {
        found.push(problem(format!("the CRD {name} does not store v1"), "Upgrade Karpenter to v1 first."));
    } else if crd.spec.conversion.as_ref().is_some_and(|conversion| conversion.strategy == "Webhook") {
        let fact = format!("the CRD {name} needs a conversion webhook, which Tenon does not serve");
        found.push(problem(fact, "Upgrade Karpenter and its CRDs to v1.1 or later first."));
    }
    // Whatever deletes the CRD along with Karpenter deletes every node too.
    if let Some(release) = release_that_deletes(crd) {
        let fact = format!("uninstalling the Helm release {release} would delete the CRD {name}, and all its objects");
        let remedy = format!(
            "Run helm upgrade on {release} with --reuse-values and \
             --set 'additionalAnnotations.helm\\.sh/resource-policy=keep'. An annotation made by hand is not enough."
        );
        found.push(problem(fact, remedy));
    }
    if crd.annotations().contains_key("argocd.argoproj.io/tracking-id") {
        let remedy = "Before Karpenter's Application goes, move the CRD to one that stays.";
        found.push(warning(format!("Argo CD tracks the CRD {name}, and may prune it"), remedy));
    }
    found.extend(lacks_status(name, crd));
    found
}

fn lacks_status(name: &str, crd: &CustomResourceDefinition) -> Option<Finding> {
    let version = crd.spec.versions.iter().find(|version| version.name == "v1")?;
    let has_status = version.subresources.as_ref().is_some_and(|subresources| subresources.status.is_some());
    (!has_status).then(|| problem(format!("the CRD {name} has no status subresource"), APPLY_CRDS))
}

/// An uninstall goes by the release's own manifest, so only a policy that Helm itself has written keeps an object.
fn release_that_deletes(object: &impl Resource) -> Option<&String> {
    let field = format!("f:{HELM_POLICY}");
    let by_helm = object.managed_fields().iter().filter(|entry| entry.manager.as_deref().is_some_and(is_helm));
    let mut written = by_helm.filter_map(|entry| entry.fields_v1.as_ref());
    let is_kept = object.annotations().get(HELM_POLICY).is_some_and(|policy| policy == "keep")
        && written.any(|fields| fields.0["f:metadata"]["f:annotations"].get(&field).is_some());
    object.annotations().get(HELM_RELEASE).filter(|_| !is_kept)
}

/// Flux's and Terraform's embeddings of Helm have it in their names too.
fn is_helm(manager: &str) -> bool {
    manager.contains("helm")
}

fn of_account(state: &ClusterState, args: &Args) -> Vec<Finding> {
    let name = format!("{}/{}", args.cluster.namespace, args.service_account);
    let Some(account) = &state.account else {
        let remedy = "The chart makes it. Let it assume the controller's IAM role, and run this again once it exists.";
        return vec![warning(format!("the ServiceAccount {name} does not exist, so its rights are unknown"), remedy)];
    };
    let mut found = Vec::new();
    if let Some(release) = release_that_deletes(account).filter(|release| **release != args.release) {
        let fact = format!("uninstalling the Helm release {release} would delete the ServiceAccount {name}");
        let remedy = format!(
            "Give Tenon its own, or run helm upgrade on {release} with --reuse-values and \
             --set 'serviceAccount.annotations.helm\\.sh/resource-policy=keep'."
        );
        found.push(problem(fact, remedy));
    }
    if !state.lacking_rights.is_empty() {
        let fact = format!("the ServiceAccount {name} may not {}", some_of(&state.lacking_rights));
        found.push(problem(fact, "Install the chart with this ServiceAccount, which binds the rights to it."));
    }
    if !state.lacking_history_rights.is_empty() {
        let rights = some_of(&state.lacking_history_rights);
        let fact = format!("no history is kept, as the ServiceAccount {name} may not {rights}");
        found.push(warning(fact, "Upgrade the chart, whose Role has these rights. All else works without them."));
    }
    found
}

fn of_karpenter(state: &ClusterState, args: &Args) -> Vec<Finding> {
    let namespaces: BTreeSet<String> = state.karpenter_pods.iter().filter_map(ResourceExt::namespace).collect();
    let finding = |namespace: String| {
        let pods = state.karpenter_pods.iter().filter(|pod| pod.metadata.namespace.as_ref() == Some(&namespace));
        let fact = format!("Karpenter is live: {}", some_of(&pods.map(full_name).collect::<Vec<_>>()));
        let (key, value) = tenon_controller::KARPENTER_POD_LABEL;
        let scale = format!("kubectl scale deployment --namespace {namespace} --selector {key}={value} --replicas 0");
        if args.karpenter_namespaces.contains(&namespace) || namespace == args.cluster.namespace {
            warning(fact, format!("Tenon stands by until it stops. To switch, run: {scale}"))
        } else {
            let lists = "settings.karpenterNamespaces and the doctor's --karpenter-namespaces";
            problem(fact, format!("Add {namespace} to {lists}, or both would act. Then run: {scale}"))
        }
    };
    namespaces.into_iter().map(finding).collect()
}

fn read<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, String> {
    serde_json::to_value(object).and_then(serde_json::from_value).map_err(|error| error.to_string())
}

fn read_pool(object: &DynamicObject) -> Result<NodePool, String> {
    read::<UncheckedNodePool>(object)?.check().map_err(|invalid| invalid.to_string())
}

fn of_pool(object: &DynamicObject) -> Option<Finding> {
    let name = object.name_any();
    let unusable = |cause: String| problem(format!("the NodePool {name} would launch nothing: {cause}"), "Correct it.");
    let pool = match read_pool(object) {
        Ok(pool) => pool,
        Err(cause) => return Some(unusable(cause)),
    };
    if let Err(invalid) = pool.validate() {
        return Some(unusable(invalid.to_string()));
    }
    let class = &pool.spec.template.spec.node_class_ref;
    (class.group != CLASS.group || class.kind != CLASS.name).then(|| {
        let fact = format!("the NodePool {name} uses a {}.{}", class.kind, class.group);
        warning(fact, "The AWS provider leaves it and its nodes alone, so it needs a controller of its own.")
    })
}

fn of_classes(state: &ClusterState) -> Vec<Finding> {
    let crd = tenon_ec2::crd();
    let finding = |class: &DynamicObject| {
        let unknown = tenon_api::check_known(&crd, &class.data["spec"]).err()?;
        let fact =
            format!("Tenon's CRD would prune or refuse part of the EC2NodeClass {}: {unknown}", class.name_any());
        Some(problem(fact, "Remove it if you can do without it. Otherwise stay with Karpenter."))
    };
    state.classes.iter().filter_map(finding).collect()
}

/// A controller that takes over stamps every claim with its pool's present hash, so an edit that the last one has not
/// seen drifts nothing.
fn of_unseen_edits(state: &ClusterState) -> Vec<Finding> {
    let pools: BTreeMap<_, _> =
        state.pools.iter().filter_map(|it| Some((it.name_any(), read_pool(it).ok()?))).collect();
    let mut outdated = BTreeMap::<(&String, Vec<String>), Vec<String>>::new();
    let staying =
        state.claims.iter().filter(|it| it.metadata.deletion_timestamp.is_none() && !has_condition(it, DRIFTED));
    for claim in staying.filter_map(|claim| read::<NodeClaim>(claim).ok()) {
        let pool = claim.labels().get(tenon_model::keys::NODE_POOL).and_then(|name| pools.get_key_value(name));
        let changes = pool.map(|(name, pool)| (name, pool.spec.template.changes_since(&claim)));
        if let Some(changes) = changes.filter(|(_, fields)| !fields.is_empty()) {
            outdated.entry(changes).or_default().push(claim.name_any());
        }
    }
    let finding = |((pool, fields), claims): ((&String, Vec<String>), Vec<String>)| {
        let (fields, claims) = (fields.join(", "), some_of(&claims));
        let fact = format!("NodeClaims differ from the NodePool {pool} in {fields}, and have not drifted: {claims}");
        warning(
            fact,
            "If they do not drift soon, the edit was made while no controller led. Delete them one at a time.",
        )
    };
    outdated.into_iter().map(finding).collect()
}

fn of_annotations(state: &ClusterState) -> Vec<Finding> {
    let nodes = &state.annotated_nodes;
    let fact = || format!("safe-to-evict or scale-down-disabled keeps Nodes from consolidation: {}", some_of(nodes));
    let remedy = "Karpenter ignores these annotations. For the same, set settings.ignoreClusterAutoscalerAnnotations.";
    (!nodes.is_empty()).then(|| warning(fact(), remedy)).into_iter().collect()
}

fn of_claims(state: &ClusterState) -> Vec<Finding> {
    let drifted: Vec<_> = state.claims.iter().filter(|claim| has_condition(claim, DRIFTED)).map(full_name).collect();
    let remedy = "They stay drifted after a switch, and are replaced. To avoid that, let Karpenter finish first.";
    let finding = || warning(format!("NodeClaims have drifted: {}", some_of(&drifted)), remedy);
    (!drifted.is_empty()).then(finding).into_iter().collect()
}

fn of_features(state: &ClusterState) -> Vec<Finding> {
    let pods = &state.pods_with_resource_claims;
    let with_claims = (!pods.is_empty()).then(|| {
        let fact = format!("pods use dynamic resource allocation: {}", some_of(pods));
        warning(fact, "Tenon launches nodes for them only with IGNORE_DRA_REQUESTS=false, and only for whole devices.")
    });
    with_claims.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(spec: &str) -> DynamicObject {
        serde_saphyr::from_str(&format!("{{metadata: {{name: odd}}, spec: {spec}}}")).unwrap()
    }

    #[test]
    fn a_field_or_a_value_that_only_a_newer_crd_has_is_named() {
        let classes = ["{role: r, tags: {any: thing}}", "{role: r, metadataOptions: {httpFuture: 1}}"].map(object);
        let found = of_classes(&ClusterState { classes: classes.into(), ..ClusterState::default() });
        assert!(matches!(&found[..], [only] if only.fact.contains("spec.metadataOptions.httpFuture")), "{found:?}");

        let found = of_pool(&object("{disruption: {consolidationPolicy: Future}}")).unwrap();
        assert!(found.fact.contains("spec.disruption.consolidationPolicy"), "{found:?}");
    }
}
