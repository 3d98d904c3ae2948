//! The user data that joins a node to its cluster, merged with the class's own.
//!
//! Labels and taints pass through up to three layers of quoting on the node, the inner ones in scripts that are not
//! ours. So they are held to Kubernetes' syntax, which has no character that any of those layers reads.

mod bottlerocket;
mod mime;
mod nodeadm;
mod scripts;

use std::collections::BTreeMap;
use std::net::IpAddr;

use tenon_api::names::DO_NOT_SYNC_TAINTS_LABEL;
use tenon_api::toolkit::Findings;
use tenon_api::{Invalid, check_label_key, check_label_value};
use tenon_model::{Effect, Labels, Taint, keys};

use crate::names::reason;
use crate::{AmiFamily, EC2NodeClassSpec, Kubelet};

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16_384;
/// Comments in TOML are dropped, so a longer text can still fit; one past this is not even read.
const MAX_OWN_BYTES: usize = 8 * MAX_BYTES;

/// The cluster that a node joins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// Its name.
    pub name: String,
    /// The URL of its API server.
    pub endpoint: String,
    /// The certificates that sign the API server's, in base64.
    pub ca_bundle: String,
    /// The range of its Services' addresses, which AL2023 needs.
    pub service_cidr: Option<String>,
    /// The address of the kube-dns Service, if there is one.
    pub dns_ip: Option<IpAddr>,
}

/// What sets a node apart from others of its class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bootstrap {
    /// The claim's labels and its capacity type. Those that a kubelet may not set are left out.
    pub labels: Labels,
    /// The claim's taints and startup taints.
    pub taints: Vec<Taint>,
    /// The instance type's capacity for pods.
    pub max_pods: u32,
    /// The name of the image, which may tell Bottlerocket's version.
    pub image_name: Option<String>,
}

/// Why there is no user data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UserDataError {
    /// EC2 would refuse it.
    #[error("the user data comes to {bytes} bytes, and EC2 takes at most {MAX_BYTES}")]
    TooLarge {
        /// Its size before base64.
        bytes: usize,
    },
    /// [`Cluster::service_cidr`] is not set.
    #[error("AL2023 needs the cluster's service CIDR, which is not known")]
    NoServiceCidr,
    /// The class, a label or a taint is not valid.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// It could not be put in the family's format.
    #[error("the user data cannot be written: {0}")]
    Unwritable(String),
}

impl UserDataError {
    /// The reason for a class's condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::TooLarge { .. } => reason::USER_DATA_SIZE_LIMIT_EXCEEDED,
            Self::NoServiceCidr => reason::CLUSTER_CIDR_RESOLUTION_FAILED,
            Self::Invalid(_) | Self::Unwritable(_) => reason::SPEC_NOT_USABLE,
        }
    }
}

/// The user data of a node, before base64. The same inputs give the same bytes.
pub fn user_data(class: &EC2NodeClassSpec, cluster: &Cluster, bootstrap: &Bootstrap) -> Result<String, UserDataError> {
    let own = class.user_data.as_deref().unwrap_or_default();
    if own.len() > MAX_OWN_BYTES {
        return Err(UserDataError::TooLarge { bytes: own.len() });
    }
    let node = Node::new(class, cluster, bootstrap)?;
    let text = match class.family() {
        AmiFamily::Al2023 => {
            nodeadm::user_data(&node, own, cluster.service_cidr.as_ref().ok_or(UserDataError::NoServiceCidr)?)
        }
        AmiFamily::Al2 => scripts::bash(&node, own),
        AmiFamily::Bottlerocket => bottlerocket::user_data(&node, own),
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => Ok(scripts::powershell(&node, own)),
        AmiFamily::Custom => Ok(own.into()),
    };
    let text = text.map_err(UserDataError::Unwritable)?;
    if text.len() > MAX_BYTES { Err(UserDataError::TooLarge { bytes: text.len() }) } else { Ok(text) }
}

/// Says why the class's own user data cannot be merged, if it cannot.
pub(crate) fn check(class: &EC2NodeClassSpec) -> Result<(), String> {
    let Some(own) = class.user_data.as_deref().filter(|own| own.len() <= MAX_OWN_BYTES) else { return Ok(()) };
    match class.family() {
        AmiFamily::Al2 | AmiFamily::Al2023 => mime::parts(own).map(drop),
        AmiFamily::Bottlerocket => bottlerocket::check(own),
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => scripts::check_powershell(own),
        AmiFamily::Custom => Ok(()),
    }
}

/// All that a node is told, checked.
struct Node<'a> {
    class: &'a EC2NodeClassSpec,
    cluster: &'a Cluster,
    image_name: Option<&'a str>,
    labels: BTreeMap<&'a str, &'a str>,
    taints: Vec<Taint>,
    /// The class's settings, with the pod limit and the DNS servers filled in.
    kubelet: Kubelet,
}

impl<'a> Node<'a> {
    fn new(class: &'a EC2NodeClassSpec, cluster: &'a Cluster, bootstrap: &'a Bootstrap) -> Result<Self, Invalid> {
        let labels = bootstrap.labels.iter().map(|(key, value)| (&**key, &**value));
        let labels: BTreeMap<_, _> =
            labels.filter(|(key, _)| !is_kubernetes_own(key)).chain([(DO_NOT_SYNC_TAINTS_LABEL, "true")]).collect();
        let unregistered = Taint { key: keys::UNREGISTERED_TAINT.into(), value: "".into(), effect: Effect::NoExecute };
        let mut taints = bootstrap.taints.clone();
        // A kubelet with the same key and effect twice cannot register.
        taints.retain(|taint| (&taint.key, taint.effect) != (&unregistered.key, unregistered.effect));
        taints.push(unregistered);

        let mut findings = Findings::default();
        class.inspect(&mut findings);
        let pairs = labels.iter().map(|(key, value)| ("labels", *key, *value));
        for (field, key, value) in pairs.chain(taints.iter().map(|taint| ("taints", &*taint.key, &*taint.value))) {
            findings.check(field, check_label_key(key).and_then(|()| check_label_value(value)));
        }
        let Cluster { name, endpoint, ca_bundle, .. } = cluster;
        for (field, text) in [("cluster name", name), ("cluster endpoint", endpoint), ("cluster CA bundle", ca_bundle)]
        {
            let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "+-./:=_[]".contains(c));
            findings.require(field, is_plain, "may have only letters, digits and + - . / : = _ [ ]");
        }
        findings.finish()?;

        let mut kubelet = class.kubelet.clone().unwrap_or_default();
        kubelet.max_pods = Some(bootstrap.max_pods.try_into().unwrap_or(i32::MAX));
        if kubelet.cluster_dns.is_empty() {
            kubelet.cluster_dns.extend(cluster.dns_ip.map(|address| address.to_string()));
        }
        Ok(Self { class, cluster, image_name: bootstrap.image_name.as_deref(), labels, taints, kubelet })
    }

    fn labels_flag(&self) -> String {
        list_flag("node-labels", self.labels.iter().map(|(key, value)| format!("{key}={value}")))
    }
}

/// A kubelet refuses to start with most labels of these domains. The controller sets them when the node registers.
fn is_kubernetes_own(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    is_within("kubernetes.io") || is_within("k8s.io")
}

fn list_flag(name: &str, entries: impl Iterator<Item = String>) -> String {
    format!("--{name}=\"{}\"", entries.collect::<Vec<_>>().join(","))
}
