//! `tenon simulate`.

mod args;
mod chart;
mod html;
mod report;
mod runs;
mod table;

use std::process::ExitCode;

use tenon_manifests::{Action, Events, Printable, SIMULATED_TIME, Source};
use tenon_simulation::engine::replicas::Deployment;
use tenon_simulation::rehearsal::{Rounds, Setup};

pub(crate) use self::args::{Args, with_controller_flags};
use self::args::{Output, Variant};
use self::report::Report;
use self::runs::Run;
use crate::input::{self, Texts};
use crate::output::{self, Failure, Format, Outcome, Palette};
use crate::words::span;

/// `command` is the whole command line, against which each variant's flags are read.
pub(crate) fn run(args: &Args, command: &clap::Command) -> Outcome {
    let variants = args.variants(command)?;
    let events = events(args)?;
    let texts = args.input.texts()?;
    let mut runs = vec![prepare((&args.name, args), &texts, &[], &events)?];
    for Variant { name, args: own } in &variants {
        runs.push(prepare((name, own), &texts, &own.input.sources[args.input.sources.len()..], &events)?);
    }
    let report = Report::new(&events, runs::play_all(&runs)?);
    match args.output {
        Output::Table => output::print(|out| table::write(out, &report, Palette::of(&std::io::stdout())))?,
        Output::Json => output::emit(&report, Format::Json)?,
        Output::Yaml => output::emit(&report, Format::Yaml)?,
        Output::Html => output::print(|out| html::write(out, &report))?,
    }
    Ok(ExitCode::from(u8::from(report.all().any(|it| !it.outcome.unschedulable.is_empty()))))
}

fn events(args: &Args) -> Result<Events, Failure> {
    if args.events.iter().chain(&args.input.sources).filter(|source| **source == Source::Stdin).count() > 1 {
        return Err(Failure::Input("standard input can be read only once, but - is given twice".into()));
    }
    let mut events = Events::read(&args.events)?;
    events.warnings.iter().for_each(|it| output::warn(format_args!("Prometheus says: {}", Printable(it))));
    if args.events.is_empty() {
        events.length = args.duration;
    }
    let time = events.length * args.rounds.get();
    if time > SIMULATED_TIME {
        let (round, most) = (span(events.length.as_secs()), span(SIMULATED_TIME.as_secs()));
        return Err(Failure::Input(format!(
            "--rounds: {} rounds of {round} are past the limit of {most}",
            args.rounds
        )));
    }
    Ok(events)
}

/// Reads all that one run needs, so that no fault in a file shows only after minutes.
fn prepare<'a>(
    (name, args): (&str, &Args),
    texts: &Texts,
    more: &[Source],
    events: &'a Events,
) -> Result<Run<'a>, Failure> {
    let mut parsed = args.input.parse(texts, more, true)?;
    let (taken_at, input, mut applies) = (parsed.manifests.taken_at, parsed.take_objects(), Vec::new());
    for event in &events.during {
        if let Action::Apply(path) = &event.action {
            if !path.exists() {
                return Err(event.error(format_args!("there is no file {}", path.display())).into());
            }
            parsed = args.input.parse_more(parsed, texts, &[Source::Path(path.clone())])?;
            applies.push(parsed.take_objects());
        }
    }
    parsed.note_ignored_objects(&args.controller.settings());
    input::warn_of_not_counted(&parsed.manifests);
    let (rate, steering_rate) = (args.controller.rate(), args.controller.steering_rate());
    let deployment = Deployment { rate, steering_rate, ..Deployment::healthy(args.controller.settings()) };
    let starts_at = args.start.or(events.starts_at);
    let setup = Setup { input, deployment, timing: args.timing(), taken_at, starts_at, seed: args.seed };
    Ok(Run { name: name.into(), setup, rounds: Rounds { events, applies, count: args.rounds.get() } })
}
