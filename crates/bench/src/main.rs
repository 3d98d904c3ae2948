//! The command line of the benchmarks. `make bench` drives it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tenon_bench::scenario::{Name, Scenario};
use tenon_bench::{Error, busy, index, leader, live, plans, report};

/// Generates scenarios, and measures Tenon on them.
#[derive(Parser)]
#[command(max_term_width = 120)]
struct Cli {
    /// The program to measure [default: the tenon beside this one]
    #[arg(long, global = true, value_name = "BINARY")]
    tenon: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write scenarios and their catalogs, and print the paths of the scenarios
    Generate {
        /// Where to write
        directory: PathBuf,
        /// A kind and a size, such as services-3k
        #[arg(required = true)]
        names: Vec<Name>,
        /// Each name gets a file for each of these
        #[arg(long, value_delimiter = ',', default_value = "1")]
        seeds: Vec<u64>,
    },
    /// Print the cost, time and memory of `tenon plan` on some scenarios
    Plans(plans::Args),
    /// Print the bill, the evictions and the waits of the simulated controller on some busy scenarios
    Busy(busy::Args),
    /// Print the times of the controller's index of a large cluster
    Index(index::Args),
    /// Print the memory of a controller that leads such a cluster
    Leader(index::Size),
    /// Run a controller on a real control plane, and print its bill, time and memory as one line of JSON
    Live(live::Args),
    /// Print the results of live runs as a table, and draw them
    Report(report::Args),
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<(), Error> {
    let tenon = cli.tenon.unwrap_or_else(|| std::env::current_exe().unwrap_or_default().with_file_name("tenon"));
    match cli.command {
        Command::Generate { directory, names, seeds } => {
            for (name, seed) in names.iter().flat_map(|name| seeds.iter().map(move |seed| (*name, *seed))) {
                println!("{}", Scenario::generate(name, seed)?.write(&directory)?.display());
            }
            Ok(())
        }
        Command::Plans(args) => plans::run(&args, &tenon),
        Command::Busy(args) => busy::run(&args, &tenon),
        Command::Index(args) => index::run(&args),
        Command::Leader(size) => leader::run(&size),
        Command::Live(args) => live::run(&args, &tenon).map(|result| println!("{result}")),
        Command::Report(args) => report::run(&args),
    }
}
