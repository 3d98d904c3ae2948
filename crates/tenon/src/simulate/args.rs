//! The flags of `tenon simulate`, and those of its variants.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::time::Duration;

use clap::{Command, FromArgMatches, ValueHint};
use jiff::Timestamp;
use tenon_manifests::{Printable, SIMULATED_TIME, Source};
use tenon_simulation::rehearsal::Timing;

use crate::controller;
use crate::flags::{duration, positive_duration};
use crate::input::InputArgs;
use crate::output::Failure;

const MOST_VARIANTS: usize = 7;
/// The flags that say what is compared and how it is shown, and so are the same for all variants.
const SHARED: [&str; 11] = [
    "events",
    "duration",
    "rounds",
    "output",
    "variant",
    "name",
    "from_cluster",
    "kubeconfig",
    "context",
    "namespace",
    "start",
];
/// The headings of the controller's flags that make no difference here.
const IDLE_HEADINGS: [Option<&str>; 3] = [None, Some("Leader election"), Some("Logging")];

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
#[command(
    after_help = "It takes every flag of the controller. Exits with 0 if every pod has a place in the end, 1 if \
    some have none, and 2 on bad input."
)]
pub(crate) struct Args {
    /// What happens: a file of events, or Prometheus's answer to a range query over replica counts. May be repeated
    #[arg(long, value_name = "FILE|-", value_hint = ValueHint::FilePath)]
    pub(super) events: Vec<Source>,
    /// How long a round lasts that has no events
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = length, conflicts_with = "events")]
    pub(super) duration: Duration,
    /// How often the events are played
    #[arg(long, value_name = "N", default_value = "1")]
    pub(super) rounds: NonZeroU32,
    /// Also run with these flags and files added, and print that beside, as in 'patient=-f pool.yaml'. May be repeated
    #[arg(long, value_name = "NAME=FLAGS", allow_hyphen_values = true)]
    variant: Vec<String>,
    /// What the run without a variant is called
    #[arg(long, value_name = "NAME", default_value = "base")]
    pub(super) name: String,
    /// Decides all that is a matter of chance
    #[arg(long, value_name = "N", default_value = "0")]
    pub(super) seed: u64,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub(super) output: Output,
    /// What the clock says at first, for budgets' and CronJobs' schedules, as in 2026-01-05T09:00:00Z [default: the history's or the snapshot's time, or a Monday at midnight]
    #[arg(long, value_name = "TIME")]
    pub(super) start: Option<Timestamp>,
    /// How long a node takes to boot
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    fake_boot_time: Duration,
    /// How long a pod takes to become ready, besides the initial delay of its probes
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    pod_start_time: Duration,
    /// How long a pod takes to stop, besides the sleep of a preStop hook
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    pod_stop_time: Duration,
    /// How long a Job's pod runs, unless an event says so
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    job_run_time: Duration,
    #[command(flatten)]
    pub(super) input: InputArgs,
    #[command(flatten, next_help_heading = None)]
    pub(super) controller: controller::Args,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Output {
    Table,
    Json,
    Yaml,
    Html,
}

fn length(text: &str) -> Result<Duration, String> {
    let length = tenon_api::parse_go_duration(text).filter(|it| (Duration::from_secs(1)..=SIMULATED_TIME).contains(it));
    length.ok_or_else(|| format!("write a duration from 1s to {}h, as in 30m or 24h", SIMULATED_TIME.as_secs() / 3_600))
}

/// Lets a controller's command line be pasted whole. The flags that make no difference are left out of the help.
pub(crate) fn with_controller_flags(simulate: Command, controller: &Command) -> Command {
    let is_idle = |arg: &clap::Arg| {
        let own = controller.get_arguments().find(|it| it.get_id() == arg.get_id());
        let is_used = ["catalog", "fake_boot_time", "aws_feature_gates"].contains(&arg.get_id().as_str());
        own.is_some_and(|it| IDLE_HEADINGS.contains(&it.get_help_heading()) && !is_used)
    };
    let is_missing = |arg: &&clap::Arg| simulate.get_arguments().all(|own| own.get_long() != arg.get_long());
    let of_providers: Vec<_> =
        controller.get_arguments().filter(is_missing).map(|arg| arg.clone().hide(true)).collect();
    simulate.mut_args(|arg| if is_idle(&arg) { arg.hide(true) } else { arg }).args(of_providers)
}

/// The command line with more flags.
pub(super) struct Variant {
    pub(super) name: String,
    pub(super) args: Args,
}

impl Args {
    pub(super) fn timing(&self) -> Timing {
        let job_run = Some(self.job_run_time);
        Timing { boot: self.fake_boot_time, pod_start: self.pod_start_time, pod_stop: self.pod_stop_time, job_run }
    }

    pub(super) fn variants(&self, command: &Command) -> Result<Vec<Variant>, Failure> {
        if self.variant.len() > MOST_VARIANTS {
            return Err(Failure::Input(format!("--variant is given more than the limit of {MOST_VARIANTS} times")));
        }
        let mut variants = Vec::<Variant>::new();
        for written in &self.variant {
            let refuse =
                |cause: &str| Failure::Input(Printable(&format!("--variant {written:?}: {cause}")).to_string());
            let variant = variant(written, command).map_err(|cause| refuse(&cause))?;
            if variant.name == self.name || variants.iter().any(|other| other.name == variant.name) {
                return Err(refuse("another run has that name"));
            }
            if variant.args.input.sources[self.input.sources.len()..].contains(&Source::Stdin) {
                return Err(refuse("a variant cannot read standard input"));
            }
            variants.push(variant);
        }
        Ok(variants)
    }
}

fn variant(written: &str, command: &Command) -> Result<Variant, String> {
    let named = written.split_once('=').filter(|(name, _)| !name.trim().is_empty() && !name.starts_with('-'));
    let (name, flags) = named.ok_or("write NAME=FLAGS, as in 'patient=-f pool.yaml'")?;
    let words = shlex::split(flags).ok_or("a quote is not closed")?;
    if words.first().is_some_and(|word| !word.starts_with('-')) {
        return Err("its flags must begin with one, such as -f before a file".into());
    }
    let parse = |more: &[String]| {
        let matches = command.clone().try_get_matches_from(std::env::args_os().chain(more.iter().map(OsString::from)));
        let first_line =
            |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        matches.map_err(first_line)?.remove_subcommand().map(|(_, matches)| matches).ok_or_else(String::new)
    };
    let (base, own) = (parse(&[])?, parse(&words)?);
    let values = |matches: &clap::ArgMatches, id| {
        matches.get_raw(id).into_iter().flatten().map(OsString::from).collect::<Vec<_>>()
    };
    if let Some(id) = SHARED.into_iter().find(|id| values(&base, id) != values(&own, id)) {
        return Err(format!("--{} is the same for all runs", id.replace('_', "-")));
    }
    Ok(Variant { name: name.trim().into(), args: Args::from_arg_matches(&own).map_err(|error| error.to_string())? })
}
