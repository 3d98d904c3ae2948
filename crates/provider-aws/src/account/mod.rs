//! The clients of one AWS account and region.

mod action;
mod error;
mod gate;

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{Filter, Tag};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{self, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use jiff::Timestamp;
use tenon_runtime::Leadership;

pub(crate) use self::action::Action;
pub use self::error::AwsError;
pub(crate) use self::error::{except, is_unauthorized};
use self::gate::Gate;
use crate::StartError;
use crate::metrics::Metrics;

/// Where AWS is, and who Tenon is there.
pub struct Connection {
    config: SdkConfig,
    region: String,
}

impl Connection {
    /// Takes the region, the credentials and any proxy or endpoints from where the AWS tools do.
    pub async fn from_environment() -> Result<Self, StartError> {
        let proxy = ProxyConfig::from_env();
        // The SDK's own client would bring a second cryptography library, in C.
        let http = Builder::new().build_with_connector_fn(move |settings, components| {
            let mut connector = Connector::builder().proxy_config(proxy.clone());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.tls_provider(tls::Provider::Rustls(CryptoMode::Ring)).build()
        });
        let config = aws_config::defaults(BehaviorVersion::latest()).http_client(http).load().await;
        let region = config.region().ok_or(StartError::NoRegion)?.to_string();
        // The gate retries, since the SDK would hide that an earlier attempt may have been carried out.
        Ok(Self { config: config.into_builder().retry_config(RetryConfig::disabled()).build(), region })
    }
}

/// A client for each service, and the gate that all their calls go through.
pub(crate) struct Account {
    pub(crate) region: String,
    pub(crate) gate: Gate,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    pub(crate) pricing: aws_sdk_pricing::Client,
    pub(crate) shifts: aws_sdk_arczonalshift::Client,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
}

impl Account {
    /// An account that is written to only while `leadership` is held, and never without one.
    pub(crate) fn new(connection: Connection, leadership: Option<Leadership>, metrics: Arc<Metrics>) -> Self {
        let Connection { config, region } = connection;
        let pricing = config.to_builder().region(Region::new(pricing_region(&region))).build();
        Self {
            gate: Gate::new(leadership, metrics),
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing: aws_sdk_pricing::Client::new(&pricing),
            shifts: aws_sdk_arczonalshift::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            region,
        }
    }
}

/// The Pricing service runs in only a few regions.
fn pricing_region(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("ap") => "ap-south-1",
        Some("eu") => "eu-central-1",
        Some("cn") => "cn-northwest-1",
        _ => "us-east-1",
    }
}

/// Matches what has any of `values`.
pub(crate) fn filter<V: Into<String>>(name: impl Into<String>, values: impl IntoIterator<Item = V>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

pub(crate) fn ec2_tags(tags: &BTreeMap<String, String>) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

pub(crate) fn timestamp(time: &DateTime) -> Timestamp {
    Timestamp::from_second(time.secs()).unwrap_or_default()
}

/// One of the API's counts, of which a missing or negative one is zero.
pub(crate) fn count(number: Option<i32>) -> u32 {
    number.and_then(|number| u32::try_from(number).ok()).unwrap_or(0)
}
