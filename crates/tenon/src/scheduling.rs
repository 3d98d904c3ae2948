//! The flags that shape a plan, shared by `plan` and `controller`. Those that Karpenter has keep its names and values.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use tenon_model::disruption::DisruptionReason;
use tenon_model::{HoldMode, MinValuesPolicy, PreferencePolicy, Price, ReservationMode, Settings};

use crate::flags::duration;
use crate::scheduler_config::SchedulerConfigArgs;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Scheduling")]
pub(crate) struct SchedulingArgs {
    /// The most instance types that one NodeClaim lists
    #[arg(long, env = "MAX_INSTANCE_TYPES", value_name = "N", default_value = "60")]
    max_instance_types: NonZeroUsize,
    /// Whether a NodePool's minValues may be lowered when they cannot be met
    #[arg(long, env = "MIN_VALUES_POLICY", value_name = "POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValues,
    /// Whether preferred affinities and ScheduleAnyway spreads shape the plan
    #[arg(long, env = "PREFERENCE_POLICY", value_name = "POLICY", default_value = "Respect", ignore_case = true)]
    preference_policy: Preferences,
    /// Whether pods are steered to the nodes planned for them, which allows tighter packing
    #[arg(long, env = "HOLD", value_name = "MODE", default_value = "auto", ignore_case = true)]
    hold: Holding,
    /// What each node costs an hour beyond its instance and its EBS volumes, such as an agent. Steers the packing only
    #[arg(long, env = "NODE_FEE", value_name = "DOLLARS", default_value = "0", value_parser = price)]
    node_fee: Price,
    /// How much more a plan may cost for having nodes of moderate size
    #[arg(long, env = "SHAPE_TOLERANCE", value_name = "PERCENT", default_value = "1", value_parser = basis_points)]
    shape_tolerance: u32,
    /// What a consolidating move must save an hour for each pod that it evicts [default: 0.003]
    #[arg(long, env = "EVICTION_COST", value_name = "DOLLARS", value_parser = price)]
    eviction_cost: Option<Price>,
    /// How long a consolidating move waits that saves what its evicted pods cost; a larger saving waits less [default: 5m]
    #[arg(long, env = "CONSOLIDATION_PATIENCE", value_name = "DURATION", value_parser = duration)]
    consolidation_patience: Option<Duration>,
    /// Consolidate nodes in spite of safe-to-evict: "false" or on-completion, and of scale-down-disabled
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_cluster_autoscaler_annotations: bool,
    /// Launch no node for a pod with resource claims. Set it to false to plan for their devices
    #[arg(long, env, value_name = "BOOL", default_value = "true", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_dra_requests: bool,
    /// Leave all ProvisioningRequests to another controller, such as Cluster Autoscaler
    #[arg(long, env, value_name = "BOOL", default_value = "false", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_provisioning_requests: bool,
    /// Features to turn on or off, separated by commas
    #[arg(long, env = "FEATURE_GATES", value_name = "NAME=BOOL", default_value = "ReservedCapacity=true")]
    pub(crate) feature_gates: FeatureGates,
    #[command(flatten)]
    pub(crate) scheduler_config: SchedulerConfigArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum MinValues {
    Strict,
    BestEffort,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum Preferences {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Holding {
    Off,
    Auto,
}

fn price(text: &str) -> Result<Price, String> {
    let price = text.parse().ok().and_then(Price::from_dollars);
    price.ok_or_else(|| format!("must be a number of dollars from 0 to {}, such as 0.002", Price::MAX_DOLLARS))
}

fn basis_points(text: &str) -> Result<u32, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent: f64| (percent * 100.0).round() as u32).ok_or("must be a percentage from 0 to 100")
}

impl SchedulingArgs {
    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings {
            max_instance_types: self.max_instance_types.get(),
            min_values: match self.min_values_policy {
                MinValues::Strict => MinValuesPolicy::Strict,
                MinValues::BestEffort => MinValuesPolicy::BestEffort,
            },
            preferences: match self.preference_policy {
                Preferences::Respect => PreferencePolicy::Respect,
                Preferences::Ignore => PreferencePolicy::Ignore,
            },
            hold: match self.hold {
                Holding::Off => HoldMode::Off,
                Holding::Auto => HoldMode::Auto,
            },
            node_fee: self.node_fee,
            shape_tolerance: self.shape_tolerance,
            ..Settings::default()
        };
        if !self.feature_gates.is_on(RESERVED_CAPACITY) {
            settings.reservations = ReservationMode::Off;
        }
        settings
    }

    pub(crate) fn applies_overlays(&self) -> bool {
        self.feature_gates.is_on("NodeOverlay")
    }

    pub(crate) fn plans_devices(&self) -> bool {
        !self.ignore_dra_requests
    }

    pub(crate) fn serves_buffers(&self) -> bool {
        self.feature_gates.is_on("CapacityBuffer")
    }

    pub(crate) fn serves_requests(&self) -> bool {
        !self.ignore_provisioning_requests
    }

    pub(crate) fn disruption(&self) -> tenon_disruption::Settings {
        let mut settings = tenon_disruption::Settings { scheduling: self.settings(), ..Default::default() };
        settings.eviction_cost = self.eviction_cost.unwrap_or(settings.eviction_cost);
        settings.patience = self.consolidation_patience.unwrap_or(settings.patience);
        settings.spot_to_spot = self.feature_gates.is_on("SpotToSpotConsolidation");
        settings.heeds_autoscaler_annotations = !self.ignore_cluster_autoscaler_annotations;
        let gates =
            [("TerminateFirstDrift", DisruptionReason::Drifted), ("TerminateFirstRepair", DisruptionReason::Unhealthy)];
        let open = gates.into_iter().filter(|(gate, _)| self.feature_gates.is_on(gate));
        settings.terminate_first = open.map(|(_, reason)| reason).collect();
        settings
    }
}

/// The one gate that is on unless it is turned off.
const RESERVED_CAPACITY: &str = "ReservedCapacity";

/// Unknown names are accepted, so that a list written for any release of Karpenter works.
#[derive(Clone, Debug)]
pub(crate) struct FeatureGates(BTreeMap<String, bool>);

impl FeatureGates {
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.0.get(name).copied().unwrap_or(name == RESERVED_CAPACITY)
    }

    /// Whether the list itself says so, whatever the default is.
    pub(crate) fn is_turned_off(&self, name: &str) -> bool {
        self.0.get(name) == Some(&false)
    }
}

impl FromStr for FeatureGates {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let gate = |entry: &str| {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            match value.trim().to_ascii_lowercase().as_str() {
                "true" | "t" | "1" => Ok((name.trim().into(), true)),
                "false" | "f" | "0" => Ok((name.trim().into(), false)),
                _ => Err(format!("{entry:?} must be NAME=true or NAME=false")),
            }
        };
        list.split(',').filter(|entry| !entry.trim().is_empty()).map(gate).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn settings(flags: &str) -> Result<Settings, clap::Error> {
        let command = SchedulingArgs::augment_args(Command::new("tenon")).mut_args(|arg| arg.env(None));
        let matches = command.no_binary_name(true).try_get_matches_from(flags.split_whitespace())?;
        Ok(SchedulingArgs::from_arg_matches(&matches)?.settings())
    }

    #[test]
    fn the_defaults_are_those_of_the_controller() {
        assert_eq!(settings("").unwrap(), tenon_controller::Settings::default().scheduling);
    }

    #[test]
    fn each_flag_reaches_its_setting() {
        let flags = "--max-instance-types 5 --min-values-policy BestEffort --preference-policy ignore --hold off \
            --node-fee 0.002 --shape-tolerance 2.5% --feature-gates Unknown=true,ReservedCapacity=false";
        let expected = Settings {
            max_instance_types: 5,
            min_values: MinValuesPolicy::BestEffort,
            preferences: PreferencePolicy::Ignore,
            reservations: ReservationMode::Off,
            hold: HoldMode::Off,
            node_fee: Price::from_nanos(2_000_000),
            shape_tolerance: 250,
            ..Settings::default()
        };
        assert_eq!(settings(flags).unwrap(), expected);
    }

    #[test]
    fn values_that_make_no_sense_are_refused() {
        for flag in ["--max-instance-types=0", "--node-fee=-1", "--shape-tolerance=NaN", "--feature-gates=NodeRepair"] {
            assert_eq!(settings(flag).unwrap_err().kind(), clap::error::ErrorKind::ValueValidation, "{flag}");
        }
    }
}
