//! Pod templates, cut down on arrival.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{
    Container, EphemeralVolumeSource, PersistentVolumeClaim, PersistentVolumeClaimTemplate, PodTemplateSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_model::Text;

/// Any workload may come to be named by a buffer, and few are. So a template is kept as text, which is a tenth of its
/// size as a value.
#[derive(Debug, PartialEq)]
pub(crate) struct TemplateRecord {
    text: Text,
    pub(crate) generation: Option<i64>,
}

/// A workload that a buffer can follow.
#[derive(Debug, PartialEq)]
pub(crate) struct Scalable {
    pub(crate) replicas: u64,
    pub(crate) template: TemplateRecord,
}

impl TemplateRecord {
    pub(crate) fn read(template: Option<&PodTemplateSpec>, generation: Option<i64>) -> Self {
        let brief = |container: Container| Container {
            name: container.name,
            ports: container.ports,
            resources: container.resources,
            restart_policy: container.restart_policy,
            ..Container::default()
        };
        let PodTemplateSpec { metadata, mut spec } = template.cloned().unwrap_or_default();
        if let Some(spec) = &mut spec {
            spec.containers = spec.containers.drain(..).map(brief).collect();
            spec.init_containers = spec.init_containers.take().map(|list| list.into_iter().map(brief).collect());
            let has_claim = |volume: &Volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some();
            spec.volumes.iter_mut().for_each(|list| list.retain(has_claim));
        }
        let metadata = metadata.map(|metadata| ObjectMeta { labels: metadata.labels, ..ObjectMeta::default() });
        Self { text: serde_json::to_string(&PodTemplateSpec { metadata, spec }).unwrap_or_default().into(), generation }
    }

    pub(crate) fn template(&self) -> PodTemplateSpec {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

/// A StatefulSet's template, with an ephemeral volume for each of its claim templates. Either gives a new pod a new claim.
pub(crate) fn with_claim_templates<'a>(
    template: &'a PodTemplateSpec,
    claims: &[PersistentVolumeClaim],
) -> Cow<'a, PodTemplateSpec> {
    let mut template = Cow::Borrowed(template);
    for PersistentVolumeClaim { metadata, spec, .. } in claims {
        let name = metadata.name.clone().unwrap_or_default();
        let claim =
            PersistentVolumeClaimTemplate { metadata: Some(metadata.clone()), spec: spec.clone().unwrap_or_default() };
        let volumes = template.to_mut().spec.get_or_insert_default().volumes.get_or_insert_default();
        volumes.retain(|volume| volume.name != name);
        let ephemeral = Some(EphemeralVolumeSource { volume_claim_template: Some(claim) });
        volumes.push(Volume { name, ephemeral, ..Volume::default() });
    }
    template
}
