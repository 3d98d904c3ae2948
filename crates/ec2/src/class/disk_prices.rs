//! What a node's EBS volumes cost, at AWS's list prices in us-east-1.

use tenon_model::Price;

use super::EC2NodeClassSpec;
use super::block_devices::ASSUMED_GIB;
use super::disks::Ebs;
use crate::choices::VolumeType;

/// Whose prices these are, for a sentence.
pub const DISK_PRICES: &str = "EBS's list prices in us-east-1";
const HOURS_PER_MONTH: f64 = 730.0;

impl EC2NodeClassSpec {
    /// The price of the volumes that a node is launched with. `dollar` is what a dollar is in the prices' currency.
    pub fn disks_price(&self, dollar: f64) -> Price {
        // An image's own volumes are attached whether or not the class lists them.
        let of_image = self.family().disks();
        let usual_gib = |device: Option<&str>| of_image.iter().find(|(name, _)| Some(*name) == device).map(|it| it.1);
        let listed =
            self.block_device_mappings.iter().filter_map(|it| Some((it.device_name.as_deref(), it.ebs.as_ref()?)));
        let unlisted = of_image.iter().filter(|(name, _)| listed.clone().all(|(device, _)| device != Some(name)));

        // A size that is left to a snapshot is not known here.
        let gp3 = Ebs { volume_type: Some(VolumeType::Gp3), ..Ebs::default() };
        let size = |device, ebs: &Ebs| ebs.size_gib().map(i64::from).or(usual_gib(device)).unwrap_or(ASSUMED_GIB);
        let volumes = listed.clone().map(|(device, ebs)| (ebs, size(device, ebs)));
        let volumes = volumes.chain(unlisted.map(|(_, gib)| (&gp3, *gib)));
        let monthly = volumes.map(|(ebs, gib)| monthly_price(ebs, gib)).reduce(|a, b| a + b);
        let hourly = monthly.unwrap_or_else(|| monthly_price(&gp3, ASSUMED_GIB)) / HOURS_PER_MONTH * dollar;
        Price::from_dollars(hourly.min(Price::MAX_DOLLARS)).unwrap_or_default()
    }
}

/// In dollars. What is billed by use, such as the requests to a magnetic volume, is left out.
fn monthly_price(ebs: &Ebs, gib: i64) -> f64 {
    let beyond = |amount: Option<i64>, free: i64| amount.unwrap_or(0).saturating_sub(free).max(0) as f64;
    let (gib, iops) = (gib as f64, |free| beyond(ebs.iops, free));
    match ebs.volume_type.unwrap_or(VolumeType::Gp2) {
        VolumeType::Gp3 => 0.08 * gib + 0.005 * iops(3_000) + 0.04 * beyond(ebs.throughput, 125),
        VolumeType::Gp2 => 0.10 * gib,
        VolumeType::Io1 => 0.125 * gib + 0.065 * iops(0),
        VolumeType::Io2 => {
            let (all, second, third) = (iops(0), iops(32_000), iops(64_000));
            0.125 * gib + 0.065 * (all - second) + 0.046 * (second - third) + 0.032 * third
        }
        VolumeType::St1 => 0.045 * gib,
        VolumeType::Sc1 => 0.015 * gib,
        VolumeType::Standard => 0.05 * gib,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn monthly(family: &str, volumes: &[(&str, Value)]) -> f64 {
        let mappings: Vec<_> = volumes.iter().map(|(device, ebs)| json!({"deviceName": device, "ebs": ebs})).collect();
        let mut spec = json!(EC2NodeClassSpec::plain());
        (spec["amiSelectorTerms"], spec["amiFamily"]) = (json!([{"id": "ami-1"}]), family.into());
        spec["blockDeviceMappings"] = mappings.into();
        let spec: EC2NodeClassSpec = serde_json::from_value(spec).unwrap();
        (spec.disks_price(1.0).dollars() * HOURS_PER_MONTH * 100.0).round() / 100.0
    }

    #[test]
    fn a_volume_costs_its_size_and_what_is_provisioned_beyond_the_free_amounts() {
        for (ebs, expected) in [
            (json!({"volumeSize": "100Gi", "volumeType": "gp3", "iops": 3000, "throughput": 125}), 8.0),
            (json!({"volumeSize": "100Gi", "volumeType": "gp3", "iops": 5000, "throughput": 225}), 22.0),
            (json!({"volumeSize": "100Gi"}), 10.0),
            (json!({"volumeSize": "100Gi", "volumeType": "io1", "iops": 1000}), 77.5),
            (json!({"volumeSize": "100Gi", "volumeType": "io2", "iops": 65000}), 12.5 + 2080.0 + 1472.0 + 32.0),
            (json!({"volumeSize": "1Ti", "volumeType": "st1"}), 46.08),
            (json!({"snapshotID": "snap-1", "volumeType": "gp3", "iops": i64::MIN}), 1.6),
        ] {
            assert_eq!(monthly("AL2023", &[("/dev/xvda", ebs.clone())]), expected, "{ebs}");
        }
    }

    #[test]
    fn an_images_own_volumes_count_unless_the_class_replaces_them() {
        let defaults = ["AL2023", "Bottlerocket", "Windows2022", "Custom"].map(|family| monthly(family, &[]));
        assert_eq!(defaults, [1.6, 2.08, 4.0, 1.6]);
        let data = [("/dev/xvdb", json!({"volumeSize": "100Gi", "volumeType": "gp3"}))];
        assert_eq!(["AL2023", "Bottlerocket", "Custom"].map(|family| monthly(family, &data)), [9.6, 8.48, 8.0]);
    }
}
