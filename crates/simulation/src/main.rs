//! Runs many seeds, or one with its trace.

use std::io;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use tenon_simulation::{Churn, Counters, Peaks, Report, Trace};

/// Tenon's reconcilers in a seeded cluster that fails
#[derive(Parser)]
enum Command {
    /// Run many seeds, and name those that break a rule
    Soak {
        /// How many
        seeds: u32,
        /// The first of them
        #[arg(long, default_value = "0")]
        first: u32,
    },
    /// Run one seed, and print each step and the controller's log
    Replay { seed: u64 },
    /// Keep one controller busy, and print the series, the history's size and this process's memory after each hour
    Churn { hours: u32 },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Soak { seeds, first } => soak(first.into(), seeds.into()),
        Command::Replay { seed } => replay(seed),
        Command::Churn { hours } => churn(hours),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn soak(first: u64, seeds: u64) -> io::Result<bool> {
    let began = Instant::now();
    let Report { failures, counters, peaks, time } = tenon_simulation::soak(first..first + seeds)?;
    failures.iter().for_each(|(seed, violation)| println!("seed {seed}: {violation}"));
    let Counters { writes, faults, restarts, launches, evictions, .. } = counters;
    println!("{} of {seeds} seeds failed, in {:.0?}", failures.len(), began.elapsed());
    println!(
        "{} simulated hours, {writes} writes, {faults} faults, {restarts} restarts, {launches} launches, {evictions} evictions",
        time.as_secs() / 3600
    );
    let Peaks { wait_for_a_place, evictions_per_replica, bill_ratio } = peaks;
    println!(
        "at worst: {wait_for_a_place:.1?} for a place, {evictions_per_replica:.2} evictions for a replica, a bill {bill_ratio:.2} times a fresh plan's"
    );
    Ok(failures.is_empty())
}

fn churn(hours: u32) -> io::Result<bool> {
    let mut churn = Churn::new(0)?;
    println!("hour  launches  series  history KiB  resident KiB");
    for hour in 1..=hours {
        churn.hour().map_err(io::Error::other)?;
        let status = std::fs::read_to_string("/proc/self/status")?;
        let resident = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        let (launches, series) = (churn.counters().launches, churn.series().len());
        let history = churn.history_pages().iter().sum::<usize>() >> 10;
        println!("{hour:4}  {launches:8}  {series:6}  {history:11}  {:>12}", resident.unwrap_or("unknown"));
    }
    Ok(true)
}

fn replay(seed: u64) -> io::Result<bool> {
    tracing_subscriber::fmt().without_time().with_ansi(false).log_internal_errors(false).init();
    let verdict = tenon_simulation::run(seed, Trace::Printed)?.verdict;
    eprintln!("seed {seed}: {}", verdict.as_ref().map_or_else(ToString::to_string, |()| "every rule holds".into()));
    Ok(verdict.is_ok())
}
