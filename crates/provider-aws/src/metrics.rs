//! The provider's metrics. Those that Karpenter has keep its names and labels.

use std::sync::{Arc, Weak};
use std::time::Duration;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, exponential_buckets};
use tenon_model::keys;
use tenon_runtime::DURATION_BUCKETS;

use crate::context::Context;

pub(crate) struct Metrics {
    requests: IntCounterVec,
    request_duration: HistogramVec,
    pub(crate) launch_failures: IntCounterVec,
    pub(crate) termination_failures: IntCounterVec,
    pub(crate) batch_size: HistogramVec,
    pub(crate) batch_time: HistogramVec,
    pub(crate) received_messages: IntCounterVec,
    pub(crate) deleted_messages: IntCounterVec,
    pub(crate) message_age: HistogramVec,
    pub(crate) unhealthy_instances: IntCounterVec,
    pub(crate) user_data_bytes: GaugeVec,
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counters = |name, help, labels: &[&str]| add(registry, IntCounterVec::new(Opts::new(name, help), labels));
        let histograms = |name, help, least, labels: &[&str]| {
            let options = HistogramOpts::new(name, help).buckets(exponential_buckets(least, 2.0, 12)?);
            add(registry, HistogramVec::new(options, labels))
        };
        let durations = |name, help, labels: &[&str]| {
            add(registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(DURATION_BUCKETS.into()), labels))
        };
        let user_data = Opts::new("karpenter_ec2nodeclasses_userdata_bytes", "The size of a node's user data.");
        Ok(Self {
            requests: counters("tenon_aws_requests_total", "Attempts to call AWS.", &["action", "code"])?,
            request_duration: histograms("tenon_aws_request_duration_seconds", "Their time.", 0.025, &["action"])?,
            launch_failures: counters(
                "karpenter_cloudprovider_instance_launch_failures_total",
                "Errors in the answers of CreateFleet.",
                &["zone", "zone_id", "capacity_type", "reason"],
            )?,
            termination_failures: counters(
                "karpenter_cloudprovider_instance_termination_failures_total",
                "Instances that could not be terminated.",
                &["zone", "zone_id"],
            )?,
            batch_size: histograms(
                "karpenter_cloudprovider_batcher_batch_size",
                "Instances a call.",
                1.0,
                &["batcher"],
            )?,
            batch_time: durations(
                "karpenter_cloudprovider_batcher_batch_time_seconds",
                "The time that a batch took to gather.",
                &["batcher"],
            )?,
            received_messages: counters(
                "karpenter_interruption_received_messages_total",
                "Messages from the interruption queue.",
                &["message_type"],
            )?,
            deleted_messages: counters("karpenter_interruption_deleted_messages_total", "Messages dealt with.", &[])?,
            message_age: durations(
                "karpenter_interruption_message_queue_duration_seconds",
                "The time from an event to its message being read.",
                &[],
            )?,
            unhealthy_instances: counters(
                "karpenter_interruption_instance_status_unhealthy_total",
                "Instances that EC2 reports a failed check or a scheduled event for.",
                &["category"],
            )?,
            user_data_bytes: add(registry, GaugeVec::new(user_data, &["nodeclass"]))?,
        })
    }

    pub(crate) fn request(&self, action: &str, code: &str, duration: Duration) {
        self.requests.with_label_values(&[action, code]).inc();
        self.request_duration.with_label_values(&[action]).observe(duration.as_secs_f64());
    }
}

/// The gauges of instance types and offerings. There are tens of thousands, so they exist only during a scrape.
pub(crate) struct CatalogGauges {
    context: Weak<Context>,
    gauges: [GaugeVec; 4],
}

impl CatalogGauges {
    pub(crate) fn register(context: &Arc<Context>, registry: &Registry) -> prometheus::Result<()> {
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
        registry.register(Box::new(Self { context: Arc::downgrade(context), gauges }))
    }
}

impl Collector for CatalogGauges {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let [cpu, memory, available, price] = &self.gauges;
        let catalogs = self.context.upgrade().map(|context| context.catalogs.all()).unwrap_or_default();
        for instance_type in catalogs.iter().flat_map(|catalog| catalog.instance_types()) {
            let name = &*instance_type.name;
            cpu.with_label_values(&[name]).set(instance_type.capacity.get(keys::CPU).as_f64());
            memory.with_label_values(&[name]).set(instance_type.capacity.get(keys::MEMORY).as_f64());
            for offering in &instance_type.offerings {
                let labels = [name, offering.capacity_type.as_str(), &offering.zone];
                let is_available = available.with_label_values(&labels);
                is_available.set(is_available.get().max(offering.available.into()));
                price.with_label_values(&labels).set(offering.price.dollars());
            }
        }
        let families = self.gauges.iter().flat_map(Collector::collect).collect();
        self.gauges.iter().for_each(GaugeVec::reset);
        families
    }
}
