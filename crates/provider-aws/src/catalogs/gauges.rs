//! The metrics of what the catalogs hold.

use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};
use tenon_model::keys;

use super::cache::Catalogs;

/// The gauges of instance types and offerings. There are tens of thousands, so they exist only during a scrape.
pub(crate) struct CatalogGauges {
    catalogs: Arc<Catalogs>,
    gauges: [GaugeVec; 4],
}

impl CatalogGauges {
    pub(crate) fn register(catalogs: Arc<Catalogs>, registry: &Registry) -> prometheus::Result<()> {
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            GaugeVec::new(Opts::new(format!("karpenter_cloudprovider_instance_type_{name}"), help), labels)
        };
        let offering = ["instance_type", "capacity_type", "zone"];
        let gauges = [
            gauge("cpu_cores", "The type's vCPUs.", &["instance_type"])?,
            gauge("memory_bytes", "The type's memory capacity.", &["instance_type"])?,
            gauge("offering_available", "Whether a launch is expected to succeed.", &offering)?,
            gauge("offering_price_estimate", "The price of an hour.", &offering)?,
        ];
        registry.register(Box::new(Self { catalogs, gauges }))
    }
}

impl Collector for CatalogGauges {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let [cpu, memory, available, price] = &self.gauges;
        let catalogs = self.catalogs.all();
        for instance_type in catalogs.iter().flat_map(|catalog| catalog.instance_types()) {
            let name = &*instance_type.name;
            cpu.with_label_values(&[name]).set(instance_type.capacity.get(keys::CPU).as_f64());
            memory.with_label_values(&[name]).set(instance_type.capacity.get(keys::MEMORY).as_f64());
            for offering in &instance_type.offerings {
                let labels = [name, offering.capacity_type.as_str(), &offering.zone];
                let is_available = available.with_label_values(&labels);
                is_available.set(is_available.get().max(offering.available.into()));
                price.with_label_values(&labels).set(offering.list_price().dollars());
            }
        }
        let families = self.gauges.iter().flat_map(Collector::collect).collect();
        self.gauges.iter().for_each(GaugeVec::reset);
        families
    }
}
