//! What happens to a pod between its manifest and its creation.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use tenon_cluster::RefusedPod;
use tenon_model::{Catalog, keys};

use crate::error::quoted;
use crate::manifests::Manifests;
use crate::options::Options;
use crate::tree::Value;

/// EKS makes each Windows pod request one of these, and a node has only those of one network interface.
const WINDOWS_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
/// Each annotation that makes an object a hook, what that is called, and the events of an install.
const HOOKS: [(&str, &str, &[&str]); 2] = [
    ("helm.sh/hook", "a Helm hook", &["pre-install", "post-install"]),
    ("argocd.argoproj.io/hook", "an Argo CD hook", &["PreSync", "Sync", "PostSync"]),
];

/// Why an object is a hook that installing it does not run, such as a test.
pub(crate) fn idle_hook(object: &Value<'_>) -> Option<String> {
    let annotations = object.get("metadata")?.get("annotations")?;
    HOOKS.iter().find_map(|(key, hook, of_install)| {
        let events = annotations.get(key)?.text()?;
        let is_install = |event: &str| of_install.iter().any(|it| it.eq_ignore_ascii_case(event.trim()));
        let reason = || format!("it is {hook} for {}, which an install does not run", quoted(events));
        (!events.split(',').any(is_install)).then(reason)
    })
}

/// Why kube-scheduler does not try a Pod yet.
pub(crate) fn gate(pod: &Value<'_>) -> Option<String> {
    let name = pod.get("spec")?.get("schedulingGates")?.items().first()?.get("name")?.text()?;
    Some(format!("it waits for the scheduling gate {}", quoted(name)))
}

/// Adds the requests that a new pod gets. It has them even if it is refused.
pub(crate) fn admit(
    namespace: &str,
    spec: &mut PodSpec,
    manifests: &Manifests,
    options: &Options<'_>,
) -> Result<(), RefusedPod> {
    let outcome = manifests.cluster.apply_limit_ranges(namespace, spec);
    if options.keeps_objects {
        manifests.cluster.apply_classes(spec);
    }
    // With no catalog from the user, the nodes are EC2's.
    let catalog = options.catalog.or(manifests.catalogs.get(&None).map(AsRef::as_ref));
    if needs_windows_address(spec)
        && catalog.is_none_or(has_windows_addresses)
        && let Some(first) = spec.containers.first_mut()
    {
        let requests = first.resources.get_or_insert_default().requests.get_or_insert_default();
        requests.insert(WINDOWS_ADDRESS.into(), Quantity("1".into()));
    }
    outcome
}

/// EKS's webhook goes by the node selector alone, and not by node affinity.
fn needs_windows_address(spec: &PodSpec) -> bool {
    let mut selector = spec.node_selector.iter().flatten();
    spec.host_network != Some(true)
        && selector.any(|(key, value)| keys::canonical(key) == keys::OS && value == "windows")
}

fn has_windows_addresses(catalog: &Catalog) -> bool {
    catalog.instance_types().iter().any(|it| it.allocatable.stated(WINDOWS_ADDRESS).is_some())
}
