//! The volumes that a node gets: its class's, or else its family's defaults.

use std::collections::BTreeSet;

use tenon_model::Quantity;

use super::EC2NodeClassSpec;
use super::disks::{BlockDeviceMapping, Ebs, GIB};
use crate::choices::{AmiFamily, VolumeType};

/// What a Custom image's disk is taken to hold when the class does not say.
pub(super) const ASSUMED_GIB: i64 = 20;

impl AmiFamily {
    /// The devices of the family's images and their default sizes in GiB. It boots from the first, and the last holds
    /// the pods' data.
    pub(crate) fn disks(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::Al2 | Self::Al2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 6), ("/dev/xvdb", 20)],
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
