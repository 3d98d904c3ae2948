//! Measures the controller on busy scenarios, with `tenon simulate`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::scenario::{EVENTS, catalog_beside, title};
use crate::{Error, header, row};

/// What to simulate.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files of manifests, each with a NAME.events.json beside it
    #[arg(required = true, value_name = "FILE")]
    scenarios: Vec<PathBuf>,
    /// The catalog for a FILE with no NAME.catalog.json [default: catalog.json beside it]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// How often the events are played
    #[arg(long, value_name = "N", default_value = "4")]
    rounds: NonZeroU32,
    /// More flags for `tenon simulate`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// Each title, where its figure is in the output, and its decimals.
const COLUMNS: [(&str, &str, usize); 7] = [
    ("$/h", "/total/meanCostPerHour", 2),
    ("Bound", "/lowerBoundPerHour", 2),
    ("Launches", "/total/launched", 0),
    ("Evictions", "/total/evictions", 0),
    ("Of a sole replica", "/total/soleEvictions", 0),
    ("Total wait, s", "/total/waits/total", 0),
    ("First pods bound, s", "/scaleUp/secondsToAllBound", 0),
];

/// Prints a Markdown table, row by row. Nodes take 40 s to boot.
pub fn run(args: &Args, tenon: &Path) -> Result<(), Error> {
    println!("{}", header(&[&["Scenario"][..], &COLUMNS.map(|(title, ..)| title)].concat()));
    for scenario in &args.scenarios {
        let mut command = Command::new(tenon);
        command.args(["simulate", "-o", "json", "--fake-boot-time", "40s", "--rounds", &args.rounds.to_string()]);
        command.arg("-f").arg(scenario).arg("--events").arg(scenario.with_extension(EVENTS));
        command.arg("--catalog").arg(catalog_beside(scenario, args.catalog.as_deref())).args(&args.flags);
        let output = command.stderr(Stdio::inherit()).output().map_err(Error::in_file(tenon))?;
        // With 1, a pod has no place at the end, such as a daemon whose room other pods have taken.
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(Error::Run(format!("tenon simulate ended with {} on {}", output.status, title(scenario))));
        }
        let report: Value = serde_json::from_slice(&output.stdout).map_err(Error::in_file(tenon))?;
        let cell = |(_, path, decimals): (&str, &str, usize)| {
            report
                .pointer(path)
                .and_then(Value::as_f64)
                .map(|figure| format!("{figure:.decimals$}"))
                .unwrap_or_default()
        };
        println!("{}", row([title(scenario)].into_iter().chain(COLUMNS.map(cell))));
    }
    Ok(())
}
