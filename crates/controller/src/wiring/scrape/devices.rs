//! The devices that drivers have published.

use tenon_cluster::Cluster;

use crate::metrics::page::{LabelText, Page};

const DEVICES: &str = "tenon_devices";

pub(super) fn write(page: &mut Page, index: &Cluster) {
    page.begin(DEVICES, "gauge", "Devices in the ResourceSlices of Nodes, free or taken.");
    for ((pool, driver), count) in index.device_counts() {
        for (state, number) in [("free", count.free), ("taken", count.all - count.free)] {
            let labels = LabelText::default().with("nodepool", &pool).with("driver", &driver).with("state", state);
            page.series(DEVICES, &labels, number as f64);
        }
    }
}
