//! `tenon rollout status`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::AnsiColor;
use jiff::Timestamp;
use serde::Serialize;
use tenon_api::NodePool;
use tenon_api::rollout::{Images, PauseReason, Request, Rollout};
use tenon_manifests::Printable;

use crate::columns;
use crate::input::InputArgs;
use crate::output::{self, Failure, Format, Outcome, Output, Palette};

#[derive(Debug, clap::Args)]
#[group(id = "status")]
pub(super) struct Args {
    /// How to print the status
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Serialize)]
struct Report {
    rollouts: Vec<Status>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    node_pool: String,
    phase: &'static str,
    reason: Option<String>,
    since: Option<Timestamp>,
    replaced: u32,
    remaining: u32,
    proven: u32,
    in_flight: u32,
    /// The images that the NodeClass selects.
    images: Vec<String>,
    good_images: Images,
    pause_reason: Option<&'static str>,
    paused_since: Option<Timestamp>,
    /// The new node that has failed.
    node_claim: Option<String>,
    /// One that the controller has yet to act on.
    request: Option<&'static str>,
    message: String,
}

impl Status {
    fn of(name: &str, pool: &NodePool) -> Self {
        let bare = Self { node_pool: name.into(), request: Request::of(pool).map(Request::as_str), ..Self::default() };
        match Rollout::of(pool) {
            Ok(None) => Self { phase: "None", message: "No rollout is under way.".into(), ..bare },
            Ok(Some(rollout)) => Self {
                phase: rollout.phase(),
                message: rollout.summary(name),
                good_images: rollout.fallback(),
                reason: Some(rollout.reason).filter(|reason| !reason.is_empty()),
                since: Some(rollout.since),
                replaced: rollout.replaced,
                remaining: rollout.remaining,
                proven: rollout.proven,
                in_flight: rollout.in_flight,
                images: rollout.target.images,
                pause_reason: rollout.pause.as_ref().map(|pause| pause.reason.as_str()),
                paused_since: rollout.pause.as_ref().map(|pause| pause.since),
                node_claim: rollout.pause.and_then(|pause| pause.node_claim),
                ..bare
            },
            Err(unreadable) => Self {
                phase: "Paused",
                pause_reason: Some(PauseReason::StateUnreadable.as_str()),
                message: format!(
                    "The rollout is paused, because {unreadable}. To begin anew, run: tenon rollout resume nodepool/{name}"
                ),
                ..bare
            },
        }
    }

    fn row(&self) -> Vec<String> {
        let old: Vec<_> = BTreeSet::from_iter(self.good_images.values()).into_iter().collect();
        let images = (!old.is_empty()).then(|| format!("{} -> {}", columns::some(&old), columns::some(&self.images)));
        let total = self.replaced.saturating_add(self.remaining);
        let figures = [format!("{} of {total}", self.replaced), self.proven.to_string(), self.in_flight.to_string()];
        let words = [&*self.node_pool, self.phase, self.reason.as_deref().unwrap_or_default()];
        let figures = figures.map(|figure| if self.since.is_some() { figure } else { String::new() });
        words.iter().map(|word| Printable(word).to_string()).chain(figures).chain(images).collect()
    }
}

/// Exits with 1 if a rollout is paused, so that a pipeline can stop on that.
pub(super) fn run(args: &Args, pool: Option<&str>) -> Outcome {
    let manifests = args.input.objects()?;
    let pools = manifests.pools.iter().filter(|(name, _)| pool.is_none_or(|wanted| wanted == *name));
    let report = Report { rollouts: pools.map(|(name, pool)| Status::of(name, pool)).collect() };
    if report.rollouts.is_empty() {
        let missing =
            pool.map_or("the input has no NodePool".into(), |it| format!("NodePool {it} is not in the input"));
        return Err(Failure::Input(missing));
    }
    match args.output {
        Output::Table => output::print(|out| write(out, &report, Palette::of(&io::stdout()))),
        Output::Json => output::emit(&report, Format::Json),
        Output::Yaml => output::emit(&report, Format::Yaml),
    }?;
    Ok(u8::from(report.rollouts.iter().any(|status| status.pause_reason.is_some())).into())
}

fn write(out: &mut dyn Write, Report { rollouts }: &Report, palette: Palette) -> io::Result<()> {
    let header = ["POOL", "PHASE", "DRIFT", "REPLACED", "PROVEN", "IN FLIGHT", "IMAGES"];
    let told = |is_paused: bool| -> Vec<_> {
        let picked = rollouts.iter().filter(|it| it.phase != "None" && it.pause_reason.is_some() == is_paused);
        let entry = |it: &Status| {
            let since = it.paused_since.or(it.since).map(|time| format!(", since {time:.0}")).unwrap_or_default();
            let request = it.request.map(|verb| format!(", with a request to {verb}")).unwrap_or_default();
            (format!("{}{since}{request}", Printable(&it.node_pool)), it.message.clone())
        };
        picked.map(entry).collect()
    };
    let (paused, going) = (told(true), told(false));
    let conclusion = match (paused.len(), going.len()) {
        (0, 0) => "No rollout is under way.".into(),
        (paused, going) => format!("{paused} paused, {going} under way."),
    };
    let sections = [
        columns::lines(header, rollouts.iter().map(Status::row), |column| (3..6).contains(&column), palette),
        columns::listed("Under way", AnsiColor::Cyan, &going, palette),
        columns::listed("Paused", AnsiColor::Red, &paused, palette),
    ];
    columns::write(out, sections, &[conclusion], palette)
}
