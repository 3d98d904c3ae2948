//! The controller's flags and variables. Where Karpenter has one, the name and the default are its own.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::value_parser;
use tenon_controller::{HoldOwner, NodeRepair, Settings};
use tenon_runtime::Rate;

use super::logging::LoggingArgs;
use crate::flags::{duration, positive_duration};
use crate::scheduling::SchedulingArgs;

#[derive(Debug, clap::Args)]
#[group(id = "controller")]
pub(crate) struct Args {
    /// The address of both ports [default: every address in a pod, 127.0.0.1 elsewhere]
    #[arg(long, env, value_name = "IP")]
    pub(super) bind_address: Option<IpAddr>,
    /// The port of /metrics; 0 takes any free one
    #[arg(long, env, value_name = "PORT", default_value = "8080")]
    pub(super) metrics_port: u16,
    /// The port of /healthz and /readyz; 0 takes any free one
    #[arg(long, env, value_name = "PORT", default_value = "8081")]
    pub(super) health_probe_port: u16,
    /// Leave the series of each Node and each pod out of /metrics
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) disable_cluster_state_observability: bool,
    /// Change nothing, and report what would be launched and saved
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) shadow: bool,
    /// The most requests a second to the API server
    #[arg(long, env, value_name = "N", default_value = "200")]
    kube_client_qps: NonZeroU32,
    /// The most requests at once after a quiet time
    #[arg(long, env, value_name = "N", default_value = "300")]
    kube_client_burst: NonZeroU32,
    /// The most patches of pods a second with --hold auto, on top of the other requests
    #[arg(long, env, value_name = "N", default_value = "1000")]
    hold_qps: NonZeroU32,
    /// Also steer the pods of these owners, such as Workflow.argoproj.io; none stands for pods with no owner
    #[arg(long, env, value_name = "KINDS", value_delimiter = ',')]
    hold_owners: Vec<HoldOwner>,
    #[command(flatten)]
    pub(crate) scheduling: SchedulingArgs,
    #[command(flatten)]
    timing: TimingArgs,
    #[command(flatten)]
    disruption: DisruptionArgs,
    #[command(flatten)]
    pub(super) election: ElectionArgs,
    #[command(flatten)]
    pub(super) logging: LoggingArgs,
    #[command(flatten)]
    unused: UnusedArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Timing")]
struct TimingArgs {
    /// A batch of pending pods closes after this long without a new one
    #[arg(long, env, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    batch_idle_duration: Duration,
    /// A batch closes after this long in any case
    #[arg(long, env, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    batch_max_duration: Duration,
    /// The age at which a NodeClaim that has no instance is deleted
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    launch_timeout: Duration,
    /// The age at which a NodeClaim that has no Node is deleted
    #[arg(long, env, value_name = "DURATION", default_value = "15m", value_parser = positive_duration)]
    registration_timeout: Duration,
    /// The time from its Node's registration at which a NodeClaim that is not initialized is deleted
    #[arg(long, env, value_name = "DURATION", default_value = "30m", value_parser = positive_duration)]
    initialization_timeout: Duration,
    /// How long the room of a ProvisioningRequest is kept for its pods once it is provisioned
    #[arg(long, env, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    booking_time: Duration,
    /// The time between searches for instances without a NodeClaim, and the other way round
    #[arg(long, env, value_name = "DURATION", default_value = "2m", value_parser = positive_duration)]
    orphan_interval: Duration,
    /// Nothing younger than this is an orphan
    #[arg(long, env, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    orphan_grace_period: Duration,
    /// If more than 3 orphans make up more than this share of the fleet, none is collected
    #[arg(long, env, value_name = "PERCENT", default_value = "20", value_parser = value_parser!(u8).range(..=100))]
    orphan_limit_percent: u8,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Disruption")]
struct DisruptionArgs {
    /// A move is undone after waiting this long for its replacements, or for one eviction
    #[arg(long, env, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    move_timeout: Duration,
    /// Let consolidation replace the nodes that another controller launched, and not only delete them
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    replace_inherited_nodes: bool,
    /// If more than 3 nodes and more than this share of a pool drift with no edit to explain it, none is replaced
    #[arg(long, env, value_name = "PERCENT", default_value = "50", value_parser = value_parser!(u8).range(..=100))]
    drift_limit_percent: u8,
    /// With the gate NodeRepair, delete an unhealthy node at once: outside budgets, and before its replacement
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    legacy_node_repair: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Leader election")]
pub(super) struct ElectionArgs {
    /// Lead without a Lease; only one replica may run
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) disable_leader_election: bool,
    /// The Lease's name
    #[arg(long, env, value_name = "NAME", default_value = "karpenter-leader-election")]
    pub(super) leader_election_name: String,
    /// The namespace of the Lease and of the history [default: the pod's, or that of the kubeconfig's context]
    #[arg(long, env, value_name = "NAMESPACE")]
    pub(super) leader_election_namespace: Option<String>,
    /// Stand by while a Karpenter pod is live in one of these
    #[arg(long, env, value_name = "NAMESPACES", default_value = "kube-system,karpenter", value_delimiter = ',')]
    pub(super) karpenter_namespaces: Vec<String>,
}

/// Accepted so that a Deployment written for Karpenter starts.
#[derive(Debug, clap::Args)]
struct UnusedArgs {
    #[arg(long, env, hide = true, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_profiling: Option<bool>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    disable_controller_warmup: Option<Option<String>>,
    #[arg(long, hide = true, allow_negative_numbers = true)]
    memory_limit: Option<String>,
    #[arg(long, hide = true, allow_negative_numbers = true)]
    cpu_requests: Option<String>,
    #[arg(long, hide = true)]
    karpenter_service: Option<String>,
    #[arg(long, hide = true)]
    log_error_output_paths: Option<String>,
}

impl Args {
    pub(crate) fn rate(&self) -> Rate {
        Rate { per_second: self.kube_client_qps.get(), burst: self.kube_client_burst.get() }
    }

    pub(crate) fn steering_rate(&self) -> Rate {
        Rate { per_second: self.hold_qps.get(), burst: self.hold_qps.get() }
    }

    pub(crate) fn settings(&self) -> Settings {
        let timing = &self.timing;
        Settings {
            scheduling: self.scheduling.settings(),
            default_spreads: self.scheduling.scheduler_config.default_spreads(),
            hold_owners: self.hold_owners.clone(),
            batch_idle: timing.batch_idle_duration,
            batch_max: timing.batch_max_duration,
            launch_timeout: timing.launch_timeout,
            registration_timeout: timing.registration_timeout,
            orphan_interval: timing.orphan_interval,
            orphan_grace_period: timing.orphan_grace_period,
            orphan_limit_percent: timing.orphan_limit_percent,
            disruption: self.scheduling.disruption(),
            move_timeout: self.disruption.move_timeout,
            initialization_timeout: timing.initialization_timeout,
            replace_inherited: self.disruption.replace_inherited_nodes,
            drift_limit_percent: self.disruption.drift_limit_percent,
            node_repair: match (self.scheduling.feature_gates.is_on("NodeRepair"), self.disruption.legacy_node_repair) {
                (false, _) => NodeRepair::Off,
                (true, false) => NodeRepair::Budgeted,
                (true, true) => NodeRepair::Legacy,
            },
            static_capacity: self.scheduling.feature_gates.is_on("StaticCapacity"),
            plans_devices: self.scheduling.plans_devices(),
            applies_overlays: self.scheduling.applies_overlays(),
            serves_buffers: self.scheduling.serves_buffers(),
            serves_requests: self.scheduling.serves_requests(),
            booking_time: timing.booking_time,
            manages_deletion_costs: self.scheduling.feature_gates.is_on("PodDeletionCostManagement"),
            history: None,
        }
    }

    /// Whoever has turned a feature on should not be left to find out that it does nothing.
    pub(super) fn warn_of_unsupported(&self) {
        let terminates_first = self.scheduling.feature_gates.is_on("TerminateFirstRepair");
        let settings = [
            ("TerminateFirstRepair with --legacy-node-repair", terminates_first && self.disruption.legacy_node_repair),
            ("--enable-profiling", self.unused.enable_profiling == Some(true)),
        ];
        for (setting, _) in settings.into_iter().filter(|(_, is_on)| *is_on) {
            tracing::warn!(setting, "the controller does not support this setting yet, so it has no effect");
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn parse(line: &str) -> Result<Args, clap::Error> {
        Line::try_parse_from(["tenon"].into_iter().chain(line.split_whitespace())).map(|line| line.args)
    }

    #[test]
    fn a_boolean_flag_takes_nothing_or_a_value() {
        for (value, expected) in [("", true), ("=true", true), ("=false", false)] {
            let args = parse(&format!(
                "--disable-leader-election{value} --memory-limit -1 --disable-controller-warmup{value}"
            ));
            assert_eq!(args.unwrap().election.disable_leader_election, expected);
        }
    }

    #[test]
    fn the_gate_turns_repair_on_and_the_flag_chooses_its_kind() {
        let gate = "--feature-gates NodeRepair=true";
        let lines = ["--legacy-node-repair", gate, &format!("{gate} --legacy-node-repair")];
        let kinds = lines.map(|line| parse(line).unwrap().settings().node_repair);
        assert_eq!(kinds, [NodeRepair::Off, NodeRepair::Budgeted, NodeRepair::Legacy]);
    }

    #[test]
    fn the_flags_default_to_the_librarys_settings() {
        assert_eq!(format!("{:#?}", parse("").unwrap().settings()), format!("{:#?}", Settings::default()));
    }
}
