//! `tenon doctor`: reads a cluster, and says what stands in the way of a switch to Tenon. It changes nothing.

mod facts;
mod findings;
mod rights;

use std::process::ExitCode;

use anstyle::AnsiColor;
use tenon_runtime::printable;

use super::{Installation, LONGEST_MESSAGE, object_name};
use crate::output::{self, Outcome, Palette};
use findings::{Finding, Level};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: Installation,
    /// The name of Tenon's Helm release
    #[arg(long, value_name = "NAME", default_value = "tenon", value_parser = object_name)]
    release: String,
    /// The ServiceAccount that Tenon runs as
    #[arg(long, value_name = "NAME", default_value = "tenon", value_parser = object_name)]
    service_account: String,
    /// Where Tenon will look for a live Karpenter, besides its own namespace
    #[arg(long, value_name = "NAMESPACES", default_value = "kube-system,karpenter", value_delimiter = ',')]
    karpenter_namespaces: Vec<String>,
    /// Also check the right that --hold auto needs
    #[arg(long)]
    hold: bool,
}

/// Exits 1 if there is a problem.
pub(crate) fn run(args: &Args) -> Outcome {
    args.cluster.run(async |client| {
        let findings = findings::examine(&facts::gather(&client, args).await?, args);
        let palette = Palette::of(&std::io::stdout());
        output::print(|out| findings.iter().try_for_each(|finding| writeln!(out, "{}", show(finding, palette))))?;
        Ok(ExitCode::from(u8::from(findings.iter().any(|finding| finding.level == Level::Problem))))
    })
}

fn show(finding: &Finding, palette: Palette) -> String {
    let (word, colour) = match finding.level {
        Level::Fine => ("ok     ", AnsiColor::Green),
        Level::Warning => ("warning", AnsiColor::Yellow),
        Level::Problem => ("problem", AnsiColor::Red),
    };
    let mut text =
        format!("{} {}", palette.paint(colour.on_default(), word), printable(&finding.fact, LONGEST_MESSAGE));
    if !finding.remedy.is_empty() {
        text = format!("{text}\n        {}", printable(&finding.remedy, LONGEST_MESSAGE));
    }
    text
}
