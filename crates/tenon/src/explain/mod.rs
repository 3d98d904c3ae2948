//! `tenon explain`.

mod node;
mod pod;
mod pool;
mod rollout;
mod standing;
mod text;
mod verdict;
mod waiting;
mod workload;

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::Style;
use tenon_manifests::Printable;

use self::text::TextExplanation;
use crate::input::InputArgs;
use crate::output::{self, Failure, Format, Outcome, Palette};
use crate::scheduling::SchedulingArgs;
use crate::subject::{Kind, Subject};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// pod/NAME, node/NAME, nodeclaim/NAME, nodepool/NAME, deployment/NAME, statefulset/NAME or job/NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    subject: Vec<String>,
    /// How to print the explanation
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    scheduling: SchedulingArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let Subject { kind, namespace, name } = Subject::parse(&args.subject)?;
    let mut input = args.input.load(&args.scheduling)?;
    if args.scheduling.feature_gates.is_on("NodeRepair") {
        input.manifests.cluster.set_repair_policies(&tenon_ec2::REPAIR_POLICIES);
    }
    let (namespace, scheduling) = (namespace.as_ref().unwrap_or(&input.namespace), &args.scheduling);
    match kind {
        Kind::Pod => print(&pod::explain(&input, &scheduling.settings(), namespace, &name)?, args.output),
        Kind::Node => print(&node::explain(&input, &scheduling.disruption(), &name)?, args.output),
        Kind::NodePool => print(&pool::explain(&input, scheduling, &name)?, args.output),
        Kind::Workload(kind) => print(&workload::explain(&input, scheduling, kind, [namespace, &name])?, args.output),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn print(explanation: &impl TextExplanation, format: Output) -> Result<(), Failure> {
    match format {
        Output::Text => output::print(|out| write(out, explanation, Palette::of(&io::stdout()))),
        Output::Json => output::emit(explanation, Format::Json),
        Output::Yaml => output::emit(explanation, Format::Yaml),
    }
}

fn write(out: &mut dyn Write, explanation: &impl TextExplanation, palette: Palette) -> io::Result<()> {
    writeln!(out, "{}", Printable(&explanation.headline()))?;
    for (heading, lines) in explanation.sections().iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "\n{}", palette.paint(Style::new().bold(), Printable(heading)))?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", Printable(line)))?;
    }
    Ok(())
}
