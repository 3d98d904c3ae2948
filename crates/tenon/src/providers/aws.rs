//! The AWS provider's flags, which have Karpenter's names and defaults, and its start.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clap::builder::BoolishValueParser;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tenon_cloudprovider::CloudProvider;

use crate::factory::{Environment, ProviderError, ProviderFactory};
use crate::flags::duration;
use crate::scheduling::FeatureGates;

const LEAST_REFRESH: Duration = Duration::from_secs(60);
const MAX_NAME_LENGTH: usize = 100;

/// An empty value counts as none, since a chart sets every variable.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "AWS")]
pub struct AwsFlags {
    /// The cluster's name, which marks its instances; required
    #[arg(long, env, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: Option<String>,
    /// The URL that nodes join at [default: the EKS cluster's]
    #[arg(long, env, value_name = "URL", value_parser = endpoint)]
    cluster_endpoint: Option<String>,
    /// The certificates that nodes trust [default: those that the controller trusts]
    #[arg(long, env, value_name = "BASE64", value_parser = base64_text, hide_env_values = true)]
    cluster_ca_bundle: Option<String>,
    /// The name of the SQS queue that gets EC2's warnings [default: none]
    #[arg(long, env, value_name = "NAME")]
    interruption_queue: Option<String>,
    /// The share of a type's memory that is taken to be lost until a real node has reported its own
    #[arg(long, env, value_name = "FRACTION", default_value = "0.075", value_parser = fraction)]
    vm_memory_overhead_percent: f64,
    /// How many of a node's interfaces have no addresses for pods
    #[arg(long, env, value_name = "N", default_value = "0")]
    reserved_enis: u32,
    /// The time between searches for images
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = refresh_interval)]
    ami_refresh_interval: Duration,
    /// The time between searches for subnets
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = refresh_interval)]
    subnet_refresh_interval: Duration,
    /// The time between searches for security groups
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = refresh_interval)]
    security_group_refresh_interval: Duration,
    /// Features of the AWS provider to turn on or off, separated by commas
    #[arg(long, env, value_name = "NAME=BOOL", default_value = "NodeClassCEL=false", value_parser = controller_gates)]
    aws_feature_gates: FeatureGates,
    /// How long EC2 may take to show an instance that it has launched
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    ec2_visibility_window: Duration,
    /// Take the Kubernetes version from EKS, not from the API server
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    eks_control_plane: bool,
    /// Do without the Pricing service, and remove no instance profiles
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    isolated_vpc: bool,
    /// Validate classes without asking EC2
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    disable_dry_run: bool,
    /// Stay out of zones that the cluster is shifted away from
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_zonal_shift: bool,
}

fn checked(text: &str, holds: bool, rule: &'static str) -> Result<String, &'static str> {
    (text.is_empty() || holds).then(|| text.into()).ok_or(rule)
}

fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// It goes into filters, where a wildcard would take in other clusters' instances.
fn cluster_name(text: &str) -> Result<String, &'static str> {
    checked(text, text.len() <= MAX_NAME_LENGTH && has_only(text, "-_."), "write at most 100 letters, digits and - _ .")
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    let is_url = text.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some()) && has_only(text, "-./:_[]");
    checked(text, is_url, "write a URL, such as https://api.example.com")
}

fn base64_text(text: &str) -> Result<String, &'static str> {
    checked(text, has_only(text, "+/=") && text.len().is_multiple_of(4), "write the PEM file in base64, on one line")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("write a fraction from 0 to below 1, such as 0.075")
}

fn refresh_interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|interval| *interval >= LEAST_REFRESH).ok_or_else(|| "it must be at least 1m".into())
}

/// Whoever asks for reboots must not get replacements in their place.
fn controller_gates(list: &str) -> Result<FeatureGates, String> {
    let cause = "Tenon cannot reboot a node as a repair; set RebootForRepair=false, and it replaces such nodes instead";
    Some(list.parse::<FeatureGates>()?).filter(|gates| !gates.is_on("RebootForRepair")).ok_or_else(|| cause.into())
}

/// The gates that bear on an EC2NodeClass.
pub(crate) fn class_gates(gates: &FeatureGates) -> tenon_ec2::FeatureGates {
    tenon_ec2::FeatureGates { kubelet_expressions: gates.is_on("NodeClassCEL") }
}

/// Amazon EC2. A build without the feature `aws` has its flags and its CRD, but cannot start it.
pub struct Aws {
    #[cfg(feature = "aws")]
    provider: Arc<tenon_provider_aws::AwsProvider>,
    #[cfg(not(feature = "aws"))]
    provider: Arc<dyn CloudProvider>,
}

#[async_trait(?Send)]
impl ProviderFactory for Aws {
    const NAME: &'static str = "aws";
    const ABOUT: &'static str = "Amazon EC2";
    type Flags = AwsFlags;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![tenon_ec2::crd()]
    }

    #[cfg(not(feature = "aws"))]
    async fn start(_: &AwsFlags, _: &Environment) -> Result<Self, ProviderError> {
        Err("this build has no AWS provider: build with the feature `aws`, or pass --cloud-provider fake".into())
    }

    #[cfg(feature = "aws")]
    async fn start(flags: &AwsFlags, environment: &Environment) -> Result<Self, ProviderError> {
        use tenon_provider_aws::{AwsProvider, Connection, Dependencies};

        if flags.aws_feature_gates.is_on("DRAEFA") {
            tracing::warn!("the AWS feature gate DRAEFA has no effect: EFA devices are not predicted");
        }
        let dependencies = Dependencies {
            settings: flags.settings(&environment.scheduling)?,
            connection: Connection::from_environment().await?,
            api: environment.clients.clone(),
            certificates: environment.config.root_cert.clone().unwrap_or_default(),
            leadership: Some(environment.leadership.clone()),
            events: environment.events.clone(),
            registry: environment.registry.clone(),
            clock: tenon_runtime::Clock::SYSTEM,
        };
        Ok(Self { provider: Arc::new(AwsProvider::start(dependencies).await?) })
    }

    fn cloud(&self) -> Arc<dyn CloudProvider> {
        self.provider.clone()
    }

    #[cfg(feature = "aws")]
    async fn follow(&self) -> ProviderError {
        self.provider.follow().await;
        tenon_runtime::TaskError::Ended("follows EC2").into()
    }

    #[cfg(feature = "aws")]
    async fn lead(&self, metrics: crate::factory::LeaderMetrics) {
        self.provider.lead(metrics.disrupted_claims, metrics.loops).await;
    }
}

#[cfg(feature = "aws")]
impl AwsFlags {
    fn settings(&self, scheduling: &tenon_model::Settings) -> Result<tenon_provider_aws::Settings, ProviderError> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Ok(tenon_provider_aws::Settings {
            cluster_name: given(&self.cluster_name).ok_or("--cloud-provider aws needs --cluster-name")?,
            cluster_endpoint: given(&self.cluster_endpoint),
            cluster_ca_bundle: given(&self.cluster_ca_bundle),
            eks_control_plane: self.eks_control_plane,
            vm_memory_overhead: self.vm_memory_overhead_percent,
            reserved_enis: self.reserved_enis,
            interruption_queue: given(&self.interruption_queue),
            isolated_vpc: self.isolated_vpc,
            dry_run: !self.disable_dry_run,
            zonal_shift: self.enable_zonal_shift,
            reserved_capacity: scheduling.reservations != tenon_model::ReservationMode::Off,
            image_interval: self.ami_refresh_interval,
            subnet_interval: self.subnet_refresh_interval,
            security_group_interval: self.security_group_refresh_interval,
            gates: class_gates(&self.aws_feature_gates),
            max_instance_types: scheduling.max_instance_types,
            visibility_window: self.ec2_visibility_window,
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command};

    use super::*;

    fn command() -> Command {
        AwsFlags::augment_args(Command::new("tenon"))
    }

    #[test]
    fn the_manual_has_every_flag() {
        for flag in command().get_arguments().filter_map(|arg| arg.get_long()) {
            assert!(include_str!("../../../../docs/aws.md").contains(&format!("`--{flag}`")), "--{flag}");
        }
    }

    #[test]
    fn of_the_gates_only_reboots_are_refused() {
        let parse = |list: &str| command().try_get_matches_from(["tenon", "--aws-feature-gates", list]);
        assert!(parse("").is_ok() && parse("NodeClassCEL=true,DRAEFA=true,RebootForRepair=false,Later=true").is_ok());
        assert!(parse("RebootForRepair=true").unwrap_err().to_string().contains("cannot reboot a node"));
    }

    #[test]
    fn a_value_that_would_do_harm_is_refused() {
        let is_taken = |flag| command().try_get_matches_from(["tenon", flag]).is_ok();
        for flag in ["--cluster-name=prod-1", "--cluster-endpoint=", "--cluster-endpoint=https://[::1]:443"] {
            assert!(is_taken(flag), "{flag}");
        }
        for flag in [
            "--cluster-name=prod*",
            "--cluster-endpoint=example.com",
            "--cluster-ca-bundle=-----BEGIN",
            "--vm-memory-overhead-percent=7.5",
            "--reserved-enis=-1",
            "--ami-refresh-interval=5s",
            "--security-group-refresh-interval=59s",
            "--aws-feature-gates=NodeClassCEL",
        ] {
            assert!(!is_taken(flag), "{flag}");
        }
    }
}
