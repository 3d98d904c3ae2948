//! `tenon history`.

mod filter;
mod table;

use std::process::ExitCode;

use clap::ValueHint;
use jiff::Timestamp;
use serde::Serialize;
use tenon_history::{Record, VERSION, merge};
use tenon_manifests::{Files, Printable, SAVED_HISTORY, Source, StoredHistory};

use self::filter::{Moment, Topic};
use crate::live::ClusterArgs;
use crate::output::{self, Failure, Format, Outcome, Output, Palette};
use crate::subject::Subject;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// node/NAME, nodeclaim/NAME, nodepool/NAME, deployment/NAME, statefulset/NAME, job/NAME or pod/NAME [default: all]
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    subject: Vec<String>,

    /// Leave out what is older: a time such as 2026-01-31T03:00:00Z, a date, or an age such as 90m or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,

    /// Leave out what is newer
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,

    /// The workload's namespace. Alone, it picks all workloads there [default: the context's, or default]
    #[arg(short, long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,

    /// How to print the records
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,

    /// Read a snapshot, the history's ConfigMaps or this command's JSON, in place of the cluster. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    files: Vec<Source>,

    /// Read the cluster as well as the files. With no -f it is read anyway
    #[arg(long)]
    from_cluster: bool,

    /// Read only the history in this namespace, which is the controller's [default: any]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    history_namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// What is printed for programs. `-f` reads it again.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    api_version: &'static str,
    kind: &'static str,
    version: u32,
    taken_at: Timestamp,
    /// The time of the oldest record that there is, whatever was asked for.
    oldest: Option<Timestamp>,
    records: Vec<Record>,
}

fn namespace(text: &str) -> Result<String, String> {
    tenon_api::check_object_name(text).map(|()| text.to_owned())
}

pub(crate) fn run(args: &Args) -> Outcome {
    let subject = (!args.subject.is_empty()).then(|| Subject::parse(&args.subject)).transpose()?;
    let (stored, usual_namespace) = args.read()?;
    let taken_at = stored.taken_at.unwrap_or_else(Timestamp::now);
    let [since, until] = [args.since, args.until].map(|moment| moment.map(|moment| moment.time(taken_at)));
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since > until) {
        return Err(Failure::Input(format!("--since is {since:.0}, which is later than --until, {until:.0}")));
    }

    let is_chosen = |found: &String| args.history_namespace.as_ref().is_none_or(|chosen| chosen == found);
    let all = stored.records.into_iter().filter(|(namespace, _)| namespace.as_ref().is_none_or(is_chosen));
    let all = merge(all.map(|(_, record)| record));
    let oldest = all.first().map(|record| record.time);
    let topic = Topic::new(subject, args.namespace.as_deref(), &usual_namespace);
    let mut records = topic.select(all);
    records.retain(|it| since.is_none_or(|since| since <= it.time) && until.is_none_or(|until| it.time <= until));

    let saved = Saved { api_version: "tenon.sh/v1", kind: SAVED_HISTORY, version: VERSION, taken_at, oldest, records };
    match args.output {
        Output::Table => {
            output::print(|out| table::write(out, &saved.records, &topic, oldest, Palette::of(&std::io::stdout())))?
        }
        Output::Json => output::emit(&saved, Format::Json)?,
        Output::Yaml => output::emit(&saved, Format::Yaml)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// The history, and the namespace of a workload that names none. Prints any warnings.
    fn read(&self) -> Result<(StoredHistory, String), Failure> {
        let reads_cluster = self.from_cluster || self.files.is_empty();
        if self.cluster.names_a_cluster() && !reads_cluster {
            return Err(Failure::Input("with -f, --kubeconfig and --context need --from-cluster".into()));
        }
        let live = reads_cluster.then(|| self.cluster.read_history(self.history_namespace.as_deref())).transpose()?;
        let base = live.as_ref().map(|live| Files::of_snapshot(&live.file)).transpose()?;
        let stored = base.unwrap_or_default().with(&self.files)?.history()?;

        stored.warnings.iter().for_each(output::warn);
        if stored.warnings.left_out() > 0 {
            output::warn(format_args!("and {} more", stored.warnings.left_out()));
        }
        if !stored.is_found && !reads_cluster {
            let hint =
                "-f takes the output of `tenon snapshot` or `tenon history -o json`, or the history's ConfigMaps";
            return Err(Failure::Input(format!("the input has no history\n  hint: {hint}")));
        } else if !stored.is_found {
            let place = self.history_namespace.as_ref().map(|name| format!("namespace {}", Printable(name)));
            let place = place.unwrap_or_else(|| "the cluster".into());
            output::note(format_args!(
                "{place} has no history: no node has come or gone yet, or the controller may not write it"
            ));
        }
        // Whoever may create a ConfigMap anywhere can write what looks like a page.
        if stored.namespaces.len() > 1 && self.history_namespace.is_none() {
            let all = stored.namespaces.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            let all = Printable(&all);
            output::warn(format_args!("the histories of {all} are merged; --history-namespace picks the controller's"));
        }
        Ok((stored, live.map_or_else(|| "default".into(), |live| live.namespace)))
    }
}
