//! The volumes in a pod's spec that bear on where it runs.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Volume};
use tenon_model::Text;

use super::claims::ClaimRequest;
use super::drivers::{AZURE_DISK_DRIVER, EBS_DRIVER, GCE_DRIVER};
use crate::intern::Interner;

/// Nothing here depends on the pod's name, so replicas share one list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mounts(Option<Arc<[Mount]>>);

#[derive(Debug, PartialEq)]
pub(super) enum Mount {
    /// A claim, by name.
    Claim(Text),
    /// A claim that is made for the pod and goes with it.
    Ephemeral { volume: Text, request: ClaimRequest },
    /// A claim that a StatefulSet makes for the pod unless it is there.
    PerReplica { template: Text, request: ClaimRequest },
    /// An in-tree disk that the pod names itself.
    Disk { id: Text, driver: Text },
}

impl Mounts {
    pub(crate) fn read(volumes: &[Volume], templates: &[PersistentVolumeClaim], interner: &mut Interner) -> Self {
        // A claim template takes the place of a volume with its name.
        let is_replaced =
            |volume: &Volume| templates.iter().any(|claim| claim.metadata.name.as_ref() == Some(&volume.name));
        let mut mounts: Vec<Mount> = volumes
            .iter()
            .filter(|volume| !is_replaced(volume))
            .filter_map(|volume| Mount::read(volume, interner))
            .collect();
        mounts.extend(templates.iter().map(|claim| Mount::PerReplica {
            template: claim.metadata.name.as_deref().unwrap_or_default().into(),
            request: ClaimRequest::of(claim, interner),
        }));
        Self((!mounts.is_empty()).then(|| mounts.into()))
    }

    /// The claims of the pod with this name.
    pub(crate) fn claim_names(&self, pod: &str) -> impl Iterator<Item = Text> {
        self.as_slice().iter().map(move |mount| mount.claim_name(pod))
    }

    /// Those of them that are made for it.
    pub(crate) fn ephemeral_claims(&self, pod: &str) -> impl Iterator<Item = Text> {
        let own = self.as_slice().iter().filter(|mount| matches!(mount, Mount::Ephemeral { .. }));
        own.map(move |mount| mount.claim_name(pod))
    }

    pub(crate) fn has_ephemeral(&self) -> bool {
        self.as_slice().iter().any(|mount| matches!(mount, Mount::Ephemeral { .. }))
    }

    pub(super) fn as_slice(&self) -> &[Mount] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Mount {
    fn read(volume: &Volume, interner: &mut Interner) -> Option<Self> {
        if let Some(source) = &volume.persistent_volume_claim {
            return Some(Self::Claim(source.claim_name.as_str().into()));
        }
        if let Some(template) = volume.ephemeral.as_ref().and_then(|source| source.volume_claim_template.as_ref()) {
            let request = ClaimRequest::read(template.metadata.as_ref(), &template.spec, interner);
            return Some(Self::Ephemeral { volume: interner.text(&volume.name), request });
        }
        let (id, driver) = (volume.aws_elastic_block_store.as_ref().map(|disk| (&disk.volume_id, EBS_DRIVER)))
            .or(volume.gce_persistent_disk.as_ref().map(|disk| (&disk.pd_name, GCE_DRIVER)))
            .or(volume.azure_disk.as_ref().map(|disk| (&disk.disk_uri, AZURE_DISK_DRIVER)))?;
        Some(Self::Disk { id: id.as_str().into(), driver: interner.text(driver) })
    }

    /// The name of the claim that the pod with this name mounts.
    pub(super) fn claim_name(&self, pod: &str) -> Text {
        match self {
            Self::Claim(name) | Self::Disk { id: name, .. } => name.clone(),
            Self::Ephemeral { volume, .. } => format!("{pod}-{volume}").into(),
            Self::PerReplica { template, .. } => format!("{template}-{pod}").into(),
        }
    }
}
