//! The command line.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::factory::{self, Provider};
use crate::input::reading_the_cluster;
use crate::{
    catalog, commitments, controller, crds, explain, history, output, plan, plugin, report, rollout, simulate,
    snapshot, switch,
};

const CONTROLLER: &str = "controller";

/// Launches the cheapest nodes that fit a Kubernetes cluster's pending pods.
#[derive(Parser)]
#[command(name = "tenon", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the autoscaler
    Controller(Box<controller::Args>),
    /// Print the nodes that would be launched for some manifests or a cluster, and their price
    Plan(plan::Args),
    /// Print what the nodes cost, who uses them, and what Tenon would save
    Report(report::Args),
    /// Run the autoscaler in a simulated copy of a cluster, and print its bill, waits and evictions
    Simulate(Box<simulate::Args>),
    /// Say why a pod is pending or a node is still there, or how a workload or a NodePool stands
    Explain(explain::Args),
    /// Print what was launched, evicted and removed, and why
    History(history::Args),
    /// Show, pause or resume the replacement of drifted nodes
    Rollout(rollout::Args),
    /// Print what the planner needs from a cluster, as one file for plan -f
    Snapshot(snapshot::Args),
    /// Print EC2's instance types and prices as a catalog file
    Catalog(catalog::Args),
    /// Print the AWS account's Savings Plans and Reserved Instances as Commitment objects
    Commitments(commitments::Args),
    /// Check a cluster before a switch from Karpenter
    Doctor(switch::doctor::Args),
    /// Take Tenon's marks off a fleet, for a switch back to Karpenter
    Handback(switch::handback::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command in the process's arguments. `--cloud-provider` chooses among `providers`, and defaults to the first.
pub fn run(providers: &[Provider]) -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let matches = match plugin::is_called(&arguments) {
        true => plugin::adapt(command(providers)).get_matches_from(plugin::command_first(arguments)),
        false => command(providers).get_matches_from(arguments),
    };
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match cli.command {
        Command::Controller(args) => {
            controller::run(&args, providers, matches.subcommand_matches(CONTROLLER).unwrap_or(&matches))
        }
        Command::Plan(args) => output::finish(plan::run(&args)),
        Command::Report(args) => output::finish(report::run(&args)),
        Command::Simulate(args) => output::finish(simulate::run(&args, &command(providers))),
        Command::Explain(args) => output::finish(explain::run(&args)),
        Command::History(args) => output::finish(history::run(&args)),
        Command::Rollout(args) => output::finish(rollout::run(&args)),
        Command::Snapshot(args) => output::finish(snapshot::run(&args)),
        Command::Catalog(args) => output::finish(catalog::run(&args)),
        Command::Commitments(args) => output::finish(commitments::run(&args)),
        Command::Doctor(args) => output::finish(switch::doctor::run(&args)),
        Command::Handback(args) => output::finish(switch::handback::run(&args)),
        Command::Crds => output::finish(crds::run(providers)),
        Command::Completions { shell } => output::finish(completions(shell, providers)),
    }
}

fn command(providers: &[Provider]) -> clap::Command {
    let command = Cli::command().mut_subcommand(CONTROLLER, |controller| factory::add_flags(controller, providers));
    // These answer questions about a cluster, as `history` does.
    let command = command.mut_subcommand("explain", reading_the_cluster).mut_subcommand("rollout", reading_the_cluster);
    let controller = command.find_subcommand(CONTROLLER).cloned().unwrap_or_default();
    command.mut_subcommand("simulate", |simulate| simulate::with_controller_flags(simulate, &controller))
}

fn completions(shell: clap_complete::Shell, providers: &[Provider]) -> output::Outcome {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(providers), "tenon", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::{Aws, Fake};

    fn built_in() -> clap::Command {
        command(&[Provider::of::<Aws>(), Provider::of::<Fake>()])
    }

    #[test]
    fn no_two_flags_clash() {
        built_in().debug_assert();
        plugin::adapt(built_in()).debug_assert();
    }

    #[test]
    fn the_manual_has_every_flag_of_the_controller() {
        let manual = [include_str!("../../../docs/configuration.md"), include_str!("../../../docs/compatibility.md")];
        let command = built_in();
        let is_general = |arg: &&clap::Arg| arg.get_help_heading().is_none_or(|heading| !heading.contains("AWS"));
        let flags = command.find_subcommand(CONTROLLER).unwrap().get_arguments().filter(is_general);
        for flag in flags.filter_map(|arg| arg.get_long()) {
            assert!(manual.iter().any(|page| page.contains(&format!("`--{flag}`"))), "--{flag}");
        }
    }

    #[test]
    fn the_first_provider_is_the_default_and_refuses_the_flags_that_need_another() {
        let providers = [Provider::of::<Aws>(), Provider::of::<Fake>()];
        let chosen = |flags: &str| {
            let matches =
                built_in().try_get_matches_from(["tenon", CONTROLLER].into_iter().chain(flags.split_whitespace()));
            let matches = matches.map_err(|error| error.kind().to_string())?;
            let provider = factory::choose(&providers, matches.subcommand_matches(CONTROLLER).unwrap());
            provider.map(|provider| provider.name).map_err(|error| error.to_string())
        };
        assert_eq!([chosen(""), chosen("--cloud-provider fake --cluster-name a")], [Ok("aws"), Ok("fake")]);
        assert!(chosen("--fake-boot-time 1s").unwrap_err().contains("need --cloud-provider fake"));
        assert!(chosen("--cloud-provider other").is_err());
    }
}
