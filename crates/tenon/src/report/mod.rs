//! `tenon report`.

mod csv;
mod figures;
mod fleet;
mod groups;
mod html;
mod rounding;
mod savings;
mod table;
mod view;

use std::collections::HashMap;
use std::process::ExitCode;

use tenon_manifests::Printable;
use tenon_model::{Host, Plan, Price, Snapshot};
use tenon_scheduler::{Progress, Scheduler};

use self::figures::{Commitment, Pending, Report};
use self::fleet::Fleet;
use self::groups::{By, Kind};
use crate::consolidation::{self, Consolidation};
use crate::headroom::Headroom;
use crate::input::{Input, InputArgs};
use crate::output::{self, Failure, Format, Outcome, Palette, StatusLine};
use crate::scheduling::SchedulingArgs;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 0 if all is well, 1 if some pending pods would get no node, and 2 on bad input.")]
pub(crate) struct Args {
    /// What to group the cost by: namespace, nodepool, or a label as in label:team
    #[arg(long, value_name = "WHAT", default_value = "namespace")]
    by: By,
    /// How to print the report. CSV has only the groups
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    scheduling: SchedulingArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Yaml,
    Csv,
    Html,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let input = args.input.load(&args.scheduling)?;
    let fleet = Fleet::of(&input)?;
    let unused = (!fleet.bill.commitments.is_empty()).then(|| fleet.bill.unused());
    let groups = groups::of(&input.snapshot, &fleet.priced, unused, &args.by);
    // The search takes most of the time, and CSV shows nothing of it.
    let (saving_per_hour, savings) =
        if args.output == Output::Csv { Default::default() } else { savings_of(&input, &args.scheduling)? };
    let commitments = fleet.bill.commitments.iter().map(|it| Commitment {
        name: &it.name,
        declared_per_hour: it.declared,
        used_per_hour: it.used,
        unused_per_hour: it.unused,
    });
    let snapshot = &input.snapshot;
    let plan = match snapshot.pending.is_empty() && snapshot.demand.is_empty() {
        true => Plan::default(),
        false => Scheduler::new(args.scheduling.settings()).plan_with_demand(snapshot, &Progress::default()),
    };
    let report = Report {
        bill_per_hour: fleet.bill.total,
        list_per_hour: fleet.bill.at_list_prices,
        saving_per_hour,
        nodes: fleet.priced.len(),
        guessed_nodes: fleet.guessed,
        by: &args.by,
        groups,
        commitments: commitments.collect(),
        savings,
        unpriced_nodes: &fleet.unpriced,
        pending: pending(&input, &fleet, &plan),
        headroom: headroom(snapshot, &fleet, &plan),
        price_notes: fleet.price_notes(&input),
        not_counted: &input.manifests.not_counted,
    };
    warn_of_gaps(&report, args);
    let source = input.catalogs.have_todays_list_prices.then(crate::catalog::source);
    match args.output {
        Output::Table => output::print(|out| table::write(out, &report, Palette::of(&std::io::stdout())))?,
        Output::Json => output::emit(&report, Format::Json)?,
        Output::Yaml => output::emit(&report, Format::Yaml)?,
        Output::Csv => output::print(|out| csv::write(out, &report.groups))?,
        Output::Html => output::print(|out| html::write(out, &report, source.as_deref()))?,
    }
    Ok(ExitCode::from(u8::from(report.pending.unschedulable > 0)))
}

/// What the moves of `plan --consolidate` take off the bill, and the rows for those and all further ones.
fn savings_of(input: &Input, scheduling: &SchedulingArgs) -> Result<(Price, Vec<savings::Row>), Failure> {
    let status = StatusLine::new();
    status.show("looking for savings");
    let consolidation = Consolidation::of(input, scheduling);
    let search = consolidation.search();
    if let Some(fault) = consolidation.check(&search).first() {
        return Err(Failure::Bug(format!("a move fails Tenon's own check: {}", Printable(&fault.to_string()))));
    }
    let rows = savings::rows(consolidation.forecast().all(&search));
    drop(status);
    consolidation::tell_of_reach(input, &search);
    Ok((search.moves.iter().map(|found| found.saving).sum(), rows))
}

/// What is paid now, so room on nodes that are yet to be launched is left out.
fn headroom(snapshot: &Snapshot, fleet: &Fleet<'_>, plan: &Plan) -> Headroom {
    let costs: HashMap<_, _> = fleet.priced.iter().map(|it| (&it.node.name, it.cost)).collect();
    Headroom::of(snapshot, plan, |host| match host {
        Host::Node(node) => Some(costs.get(&snapshot.nodes[node].name).copied().unwrap_or_default()),
        Host::Claim(_) => None,
    })
}

fn pending(input: &Input, fleet: &Fleet<'_>, plan: &Plan) -> Pending {
    let snapshot = &input.snapshot;
    let pods = snapshot.pending.len() + snapshot.ignored.len();
    if pods == 0 {
        return Pending::default();
    }
    // Pods may be planned onto the nodes that static pools lack.
    let claims: Vec<_> =
        plan.claims.iter().filter(|claim| !claim.pods.is_empty()).chain(input.static_pools.launches.values()).collect();
    Pending {
        pods,
        unschedulable: snapshot.ignored.len() + plan.unplaced.iter().map(|group| group.pods.len()).sum::<usize>(),
        new_nodes: claims.len(),
        bill_per_hour: fleet.added_by(&claims, snapshot),
    }
}

fn warn_of_gaps(report: &Report<'_>, args: &Args) {
    let has = |kind: Kind| report.groups.iter().any(|group| group.kind == kind);
    if let By::Label(key) = &args.by
        && has(Kind::Ungrouped)
        && !has(Kind::Workloads)
    {
        output::warn(format_args!("no pod has the label {key}, nor has its namespace or its node"));
    }
    // The other formats say this themselves.
    if args.output == Output::Csv {
        for (names, reason) in report.unpriced() {
            output::warn(format_args!("not priced: {names}: {}", Printable(&reason)));
        }
        report.price_notes.iter().for_each(|note| output::note(Printable(note)));
    }
}
