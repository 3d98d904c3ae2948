//! Measures the whole `tenon plan` command.

use std::io::BufReader;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;
use wait4::Wait4;

use crate::scenario::{catalog_beside, title};
use crate::{Error, header, median, row};

/// What to run `tenon plan` on.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files of manifests, each of which gets a row
    #[arg(required = true, value_name = "FILE")]
    scenarios: Vec<PathBuf>,
    /// The catalog for a FILE with no NAME.catalog.json [default: catalog.json beside it]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// How many runs each median is taken over
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// More flags for `tenon plan`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// A child's peak of memory starts at its parent's, so the lists of a plan are counted and not kept.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    node_claims: Vec<IgnoredAny>,
    unschedulable: Vec<IgnoredAny>,
    moves: Vec<Move>,
    cost_per_hour: f64,
    lower_bound_per_hour: f64,
    bill_per_hour: f64,
    bill_lower_bound_per_hour: f64,
    commitments: Vec<Commitment>,
    solve_seconds: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Move {
    saving_per_hour: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commitment {
    declared_per_hour: f64,
    used_per_hour: f64,
}

impl Plan {
    /// With its bound. Under commitments, list prices say little.
    fn cost(&self) -> (f64, f64) {
        match self.commitments.is_empty() {
            true => (self.cost_per_hour, self.lower_bound_per_hour),
            false => (self.bill_per_hour, self.bill_lower_bound_per_hour),
        }
    }

    fn share_used(&self) -> Option<f64> {
        let declared: f64 = self.commitments.iter().map(|it| it.declared_per_hour).sum();
        (declared > 0.0).then(|| self.commitments.iter().map(|it| it.used_per_hour).sum::<f64>() / declared)
    }
}

struct Run {
    plan: Plan,
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
}

/// Prints a Markdown table, row by row.
pub fn run(args: &Args, tenon: &Path) -> Result<(), Error> {
    let prices = ["Scenario", "New nodes", "Unplaced", "$/h", "Bound", "Gap", "Commitments used", "Saved $/h"];
    println!("{}", header(&[&prices[..], &["Solve ms", "Command ms", "CPU ms", "Peak MiB"]].concat()));
    for scenario in &args.scenarios {
        let runs = (0..args.runs.get()).map(|_| once(args, tenon, scenario)).collect::<Result<Vec<_>, _>>()?;
        let (cost, bound) = runs[0].plan.cost();
        let (plan, middle) = (&runs[0].plan, |figure: fn(&Run) -> f64| median(runs.iter().map(figure)));
        let saved = plan.moves.iter().map(|one| one.saving_per_hour).reduce(|sum, saving| sum + saving);
        let cells = [
            title(scenario),
            plan.node_claims.len().to_string(),
            plan.unschedulable.len().to_string(),
            format!("{cost:.3}"),
            format!("{bound:.3}"),
            if bound > 0.0 { format!("{:.1}%", (cost / bound - 1.0) * 100.0) } else { String::new() },
            plan.share_used().map(|share| format!("{:.1}%", share * 100.0)).unwrap_or_default(),
            saved.map(|saved| format!("{saved:.3}")).unwrap_or_default(),
            format!("{:.1}", middle(|run| run.plan.solve_seconds) * 1e3),
            format!("{:.0}", middle(|run| run.seconds) * 1e3),
            format!("{:.0}", middle(|run| run.cpu_seconds) * 1e3),
            format!("{:.0}", middle(|run| run.peak_mib)),
        ];
        println!("{}", row(cells));
    }
    Ok(())
}

fn once(args: &Args, tenon: &Path, scenario: &Path) -> Result<Run, Error> {
    let mut command = Command::new(tenon);
    command.args(["plan", "--output", "json", "--filename"]).arg(scenario);
    command.arg("--catalog").arg(catalog_beside(scenario, args.catalog.as_deref())).args(&args.flags);
    let started = Instant::now();
    // Variables would change its settings unseen.
    command.env_clear().env("IGNORE_DRA_REQUESTS", "false");
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(Error::in_file(tenon))?;
    let plan = child.stdout.take().map(|output| serde_json::from_reader(BufReader::with_capacity(1 << 16, output)));
    let ended = child.wait4().map_err(Error::in_file(tenon))?;
    match (ended.status.code(), plan) {
        (Some(0 | 1), Some(Ok(plan))) => Ok(Run {
            plan,
            seconds: started.elapsed().as_secs_f64(),
            cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
            peak_mib: ended.rusage.maxrss as f64 / f64::from(1 << 20),
        }),
        _ => Err(Error::Run(format!("tenon gave no plan for {} ({})", scenario.display(), ended.status))),
    }
}
