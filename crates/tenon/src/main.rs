//! A Kubernetes node autoscaler.

mod catalog;
mod controller;
mod crds;
mod explain;
mod input;
mod live;
mod output;
mod plan;
mod scheduling;
mod snapshot;
mod switch;
mod words;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Say why a pod is pending, or why a node is still there
    Explain(explain::Args),
    /// Print what the planner needs from a cluster, as one file for plan -f
    Snapshot(snapshot::Args),
    /// Print EC2's instance types and prices as a catalog file
    Catalog(catalog::Args),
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

fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Controller(args) => controller::run(*args),
        Command::Plan(args) => output::finish(plan::run(&args)),
        Command::Explain(args) => output::finish(explain::run(&args)),
        Command::Snapshot(args) => output::finish(snapshot::run(&args)),
        Command::Catalog(args) => output::finish(catalog::run(&args)),
        Command::Doctor(args) => output::finish(switch::doctor::run(&args)),
        Command::Handback(args) => output::finish(switch::handback::run(&args)),
        Command::Crds => output::finish(crds::run()),
        Command::Completions { shell } => output::finish(completions(shell)),
    }
}

fn completions(shell: clap_complete::Shell) -> output::Outcome {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenon", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
