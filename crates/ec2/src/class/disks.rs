//! A node's EBS volumes.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_model::Quantity;

use super::{AmiFamily, EC2NodeClassSpec, VolumeType, schema};

const GIB: i64 = 1 << 30;
/// What a Custom image's disk is taken to hold when the class does not say.
const ASSUMED_GIB: i64 = 20;

/// A volume, and where it is attached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceMapping {
    /// The device, such as /dev/xvda.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    /// Whether the kubelet keeps its data here, so that this volume's size is the node's ephemeral storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_volume: Option<bool>,
    /// The volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ebs: Option<Ebs>,
}

/// An EBS volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::ebs)]
pub struct Ebs {
    /// The size, in Gi, G, Ti or T. It is rounded up to whole GiB. Without this, the snapshot's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(schema::VOLUME_SIZE))]
    pub volume_size: Option<String>,
    /// The kind of volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_type: Option<VolumeType>,
    /// Operations a second, for gp3, io1 and io2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iops: Option<i64>,
    /// MiB a second, for gp3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput: Option<i64>,
    /// Whether it is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    /// The ID, alias or ARN of the KMS key that encrypts it.
    #[serde(rename = "kmsKeyID", skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
    /// The snapshot that it starts from.
    #[serde(rename = "snapshotID", skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// Whether it is deleted with the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_on_termination: Option<bool>,
    /// MiB a second at which the snapshot is copied in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
}

impl Ebs {
    /// The size as EC2 takes it, rounded up.
    pub fn size_gib(&self) -> Option<i32> {
        u64::try_from(self.size()?.units()).ok()?.div_ceil(GIB.unsigned_abs()).try_into().ok()
    }

    pub(super) fn size(&self) -> Option<Quantity> {
        self.volume_size.as_ref()?.parse().ok()
    }
}

impl AmiFamily {
    /// The devices of the family's images and their default sizes in GiB. The last holds the pods' data.
    fn disks(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::Al2 | Self::Al2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
            Self::Windows2019 | Self::Windows2022 | Self::Windows2025 => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}

impl EC2NodeClassSpec {
    /// The volumes to launch with: the class's, or else its family's. With none, the image decides.
    pub fn block_devices(&self) -> Vec<BlockDeviceMapping> {
        if !self.block_device_mappings.is_empty() {
            return self.block_device_mappings.clone();
        }
        let mapping = |&(device, gib): &(&str, i64)| BlockDeviceMapping {
            device_name: Some(device.into()),
            root_volume: None,
            ebs: Some(Ebs {
                volume_size: Some(format!("{gib}Gi")),
                volume_type: Some(VolumeType::Gp3),
                encrypted: Some(true),
                ..Ebs::default()
            }),
        };
        self.family().disks().iter().map(mapping).collect()
    }

    /// The size of the volume that holds the pods' data.
    pub(crate) fn data_volume_size(&self) -> Quantity {
        let mappings = &self.block_device_mappings;
        let size = |mapping: Option<&BlockDeviceMapping>| mapping?.ebs.as_ref()?.size();
        let (usual, gib) = match self.family().disks().last() {
            Some(&(device, gib)) => (mappings.iter().find(|one| one.device_name.as_deref() == Some(device)), gib),
            None => (mappings.last(), ASSUMED_GIB),
        };
        let marked = mappings.iter().find(|one| one.root_volume == Some(true));
        size(marked).or(size(usual)).unwrap_or(Quantity::from_units(gib * GIB))
    }

    /// How many volumes a node boots with. An image's own are attached whether or not the class lists them.
    pub(crate) fn boot_volumes(&self) -> usize {
        let listed = self.block_device_mappings.iter().filter_map(|one| one.device_name.as_deref());
        listed.chain(self.family().disks().iter().map(|(device, _)| *device)).collect::<BTreeSet<_>>().len().max(1)
    }
}
