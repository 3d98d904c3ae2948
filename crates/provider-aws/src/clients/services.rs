//! The clients of one AWS account and region.

use std::sync::Arc;

use aws_config::Region;
use tenon_runtime::Leadership;

use super::connection::Connection;
use super::limiter::CallLimiter;
use crate::metrics::Metrics;
use crate::partition::Partition;

/// A client for each service, and the limiter that all their calls go through.
pub(crate) struct Clients {
    pub(crate) region: String,
    pub(crate) partition: Partition,
    pub(crate) limiter: CallLimiter,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    pub(crate) pricing: aws_sdk_pricing::Client,
    pub(crate) savings_plans: aws_sdk_savingsplans::Client,
    pub(crate) shifts: aws_sdk_arczonalshift::Client,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
}

impl Clients {
    /// An account that is written to only while `leadership` is held, and never without one.
    pub(crate) fn new(connection: Connection, leadership: Option<Leadership>, metrics: Arc<Metrics>) -> Self {
        let Connection { config, region } = connection;
        let partition = Partition::of(&region);
        let pricing = config.to_builder().region(partition.pricing_region.map(Region::new)).build();
        Self {
            limiter: CallLimiter::new(leadership, metrics),
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing: aws_sdk_pricing::Client::new(&pricing),
            savings_plans: aws_sdk_savingsplans::Client::new(&config),
            shifts: aws_sdk_arczonalshift::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            region,
            partition,
        }
    }
}
