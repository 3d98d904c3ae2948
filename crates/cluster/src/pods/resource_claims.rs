//! The resource claims that a pod lists.

use k8s_openapi::api::core::v1::{PodSpec, PodStatus};
use tenon_model::{Access, Text, VolumeNeed};

use crate::convert::{items, stated};
use crate::intern::Interner;

/// One entry of `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodClaim {
    /// Its name within the pod.
    pub(crate) name: Text,
    /// The kind and the name of the object that it refers to.
    pub(crate) title: Text,
    /// The ResourceClaim, if one is named or has been made for the pod.
    pub(crate) claim: Option<Text>,
    pub(crate) template: Option<Text>,
}

impl PodClaim {
    /// Without those for which the status says that no claim is needed.
    pub(super) fn all(spec: Option<&PodSpec>, status: Option<&PodStatus>, interner: &mut Interner) -> Box<[Self]> {
        let statuses = status.map_or(&[][..], |status| items(&status.resource_claim_statuses));
        let claims = spec.into_iter().flat_map(|spec| items(&spec.resource_claims)).filter_map(|entry| {
            let (named, template) = (stated(&entry.resource_claim_name), stated(&entry.resource_claim_template_name));
            let template = template.filter(|_| named.is_none());
            let claim = match statuses.iter().find(|status| template.is_some() && status.name == entry.name) {
                Some(status) => Some(stated(&status.resource_claim_name)?),
                None => named,
            };
            let title = match template {
                Some(template) => format!("ResourceClaimTemplate {template}"),
                None => format!("ResourceClaim {}", named.unwrap_or(&entry.name)),
            };
            Some(Self {
                name: interner.text(&entry.name),
                title: interner.text(&title),
                claim: claim.map(Text::from),
                template: template.map(|name| interner.text(name)),
            })
        });
        claims.collect()
    }

    /// The ResourceClaim, if other pods can name it too.
    pub(crate) fn shareable(&self) -> Option<&Text> {
        self.claim.as_ref().filter(|_| self.template.is_none())
    }

    /// What it asks of a node, before anything is known of its devices.
    pub(crate) fn need(&self) -> VolumeNeed {
        let access = if self.shareable().is_some() { Access::OneNode } else { Access::ManyNodes };
        VolumeNeed { claim: self.title.clone(), access, ..VolumeNeed::default() }
    }
}

/// Why kube-scheduler has neither bound a pod with resource claims nor found it unschedulable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stall {
    /// It has not tried the pod, which it does only once the claims exist.
    Untried,
    /// It has met an error, with this message.
    Failed(Text),
}
