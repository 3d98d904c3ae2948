//! The rights that the controller needs, and which of them a ServiceAccount lacks.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tenon_history::{Size, page_name};

use super::args::Args;
use crate::output::Failure;
use crate::switch::{AT_ONCE, cannot};

/// Each as people read it, and as the API server does.
type Rights = Vec<(String, ResourceAttributes)>;

/// A group, its resources, and the verbs on each, in every namespace.
const EVERYWHERE: [(&str, &str, &str); 25] = [
    ("karpenter.sh", "nodepools", "get list watch patch"),
    ("karpenter.sh", "nodeclaims", "get list watch create patch delete"),
    ("karpenter.sh", "nodepools/status nodeclaims/status", "patch"),
    ("karpenter.k8s.aws", "ec2nodeclasses", "get list watch patch"),
    ("karpenter.k8s.aws", "ec2nodeclasses/status", "patch"),
    ("karpenter.sh", "nodeoverlays", "list watch"),
    ("karpenter.sh", "nodeoverlays/status", "patch"),
    ("tenon.sh", "commitments", "list watch"),
    ("tenon.sh", "commitments/status", "patch"),
    ("autoscaling.x-k8s.io", "capacityquotas capacitybuffers", "list watch"),
    ("autoscaling.x-k8s.io", "capacityquotas/status capacitybuffers/status", "patch"),
    ("", "podtemplates resourcequotas limitranges", "list watch"),
    ("apps", "deployments", "list watch"),
    ("node.k8s.io", "runtimeclasses", "list watch"),
    ("scheduling.k8s.io", "priorityclasses", "list watch"),
    ("", "nodes", "get list watch patch delete"),
    ("", "pods", "list watch delete"),
    ("", "pods/eviction events", "create"),
    ("", "namespaces persistentvolumes persistentvolumeclaims services", "list watch"),
    ("apps", "daemonsets", "list watch"),
    ("apps", "replicasets statefulsets", "get list watch"),
    ("batch", "jobs", "get"),
    ("policy", "poddisruptionbudgets", "list watch"),
    ("storage.k8s.io", "storageclasses csidrivers csinodes csistoragecapacities volumeattachments", "list watch"),
    ("resource.k8s.io", "deviceclasses resourceclaims resourceclaimtemplates resourceslices", "list watch"),
];

const FOR_REQUESTS: [(&str, &str, &str); 2] = [
    ("autoscaling.x-k8s.io", "provisioningrequests", "list watch"),
    ("autoscaling.x-k8s.io", "provisioningrequests/status", "patch"),
];

/// Each lacking right, as in `patch nodes`.
pub(super) async fn lacking(client: &Client, args: &Args) -> Result<Vec<String>, Failure> {
    lacking_among(client, args, needed(args)).await
}

/// The same for those without which the controller only keeps no history. The first and the last page stand for all.
pub(super) async fn lacking_for_history(client: &Client, args: &Args) -> Result<Vec<String>, Failure> {
    let names = [0, Size::STANDARD.pages - 1].map(page_name);
    let rules = names.iter().map(|name| (("", "configmaps", "get create patch"), &*args.cluster.namespace, &**name));
    lacking_among(client, args, one_by_one(rules)).await
}

async fn lacking_among(client: &Client, args: &Args, rights: Rights) -> Result<Vec<String>, Failure> {
    let namespace = &args.cluster.namespace;
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let api = Api::<SubjectAccessReview>::all(client.clone());
    let review = async |(right, attributes): (String, ResourceAttributes)| {
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{}", args.service_account)),
            groups: Some(groups.map(String::from).into()),
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let answer = api.create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await;
        let answer = answer.map_err(|error| cannot("ask what the ServiceAccount may do", &error))?;
        Ok::<_, Failure>(answer.status.is_none_or(|status| !status.allowed).then_some(right))
    };
    let answers: Vec<_> = stream::iter(rights).map(review).buffered(AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn needed(args: &Args) -> Rights {
    let own = args.cluster.namespace.as_str();
    let crds = ("apiextensions.k8s.io", "customresourcedefinitions", "get");
    // Each rule has a namespace and an object name, which are empty if it holds everywhere.
    let mut rules = Vec::from(EVERYWHERE.map(|rule| (rule, "", "")));
    rules.extend([
        (crds, "", "nodepools.karpenter.sh"),
        (crds, "", "nodeclaims.karpenter.sh"),
        (("coordination.k8s.io", "leases", "get update"), own, "karpenter-leader-election"),
        (("coordination.k8s.io", "leases", "create"), own, ""),
        (("", "services", "get"), "kube-system", "kube-dns"),
    ]);
    rules.extend(FOR_REQUESTS.into_iter().filter(|_| !args.ignore_provisioning_requests).map(|rule| (rule, "", "")));
    rules.extend(args.hold.then_some((("", "pods", "patch"), "", "")));
    one_by_one(rules)
}

/// An access review takes one verb on one resource.
fn one_by_one<'a>(rules: impl IntoIterator<Item = ((&'a str, &'a str, &'a str), &'a str, &'a str)>) -> Rights {
    let mut rights = Vec::new();
    for ((group, resources, verbs), namespace, name) in rules {
        for (path, verb) in resources.split(' ').flat_map(|path| verbs.split(' ').map(move |verb| (path, verb))) {
            let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
            let attributes = ResourceAttributes {
                group: Some(group.into()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                verb: Some(verb.into()),
                namespace: Some(namespace.into()),
                name: Some(name.into()),
                ..ResourceAttributes::default()
            };
            rights.push((format!("{verb} {path} {name}").trim_end().to_owned(), attributes));
        }
    }
    rights
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Doctor {
        #[command(flatten)]
        args: Args,
    }

    fn checks(flags: &str, right: &str) -> bool {
        let Doctor { args } = Doctor::parse_from(["doctor"].into_iter().chain(flags.split_whitespace()));
        needed(&args).iter().any(|(name, _)| name == right)
    }

    #[test]
    fn the_rights_on_devices_are_checked() {
        for kind in ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"] {
            assert!(checks("", &format!("list {kind}")) && checks("", &format!("watch {kind}")), "{kind}");
        }
    }

    #[test]
    fn the_rights_on_requests_are_checked_unless_requests_are_ignored() {
        for right in ["list provisioningrequests", "patch provisioningrequests/status"] {
            assert!(checks("", right) && !checks("--ignore-provisioning-requests", right), "{right}");
        }
    }
}
