//! `tenon plan`.

mod bill;
mod doubts;
mod drift;
mod effect;
mod html;
mod moves;
mod picture;
mod preferences;
mod report;
mod static_nodes;
mod table;

use std::process::ExitCode;
use std::time::Instant;

use tenon_check::Fault;
use tenon_manifests::Printable;
use tenon_model::{Host, Plan, Price, Snapshot};
use tenon_pricing::bill::Fleet;
use tenon_scheduler::{Progress, Scheduler};

use crate::consolidation::Consolidation;
use crate::headroom::Headroom;
use crate::input::{Input, InputArgs};
use crate::output::{self, Failure, Format, Outcome, Palette, StatusLine};
use crate::prices::{self, Cost};
use crate::scheduling::SchedulingArgs;
use bill::PlannedBill;
use report::{LowerBounds, Report};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exits with 0 if every pod is placed, 1 if some are not or an edit leaves one with no place, and 2 on bad input."
)]
pub(crate) struct Args {
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    /// Also print the moves that would make the nodes in the input cheaper
    #[arg(long)]
    consolidate: bool,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    scheduling: SchedulingArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Yaml,
    Html,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let input = args.input.load(&args.scheduling)?;
    let (snapshot, settings) = (&input.snapshot, args.scheduling.settings());
    let status = StatusLine::new();
    status.show("planning");
    let consolidation = args.consolidate.then(|| Consolidation::of(&input, &args.scheduling));
    // Only the solving is timed, and not the reading or the check.
    let started = Instant::now();
    let mut scheduler = Scheduler::new(settings.clone());
    let plan = scheduler.plan_with_demand(snapshot, &Progress::default());
    let search = consolidation.as_ref().map(|consolidation| (consolidation, consolidation.search()));
    let solve_time = started.elapsed();
    drop(status);

    // A plan that fails the check is never printed, just as the controller would never launch it.
    let mut faults = tenon_check::check(snapshot, &settings, &plan);
    faults.extend(search.iter().flat_map(|(consolidation, search)| consolidation.check(search)));
    if !faults.is_empty() {
        return Err(Failure::Bug(describe(&faults, snapshot, &plan)));
    }
    doubts::tell_of_plan(&input, &plan);
    // The claims are bought for placeholders too, so the bounds must count those.
    let with_placeholders = (!plan.rooms.is_empty()).then(|| snapshot.with_placeholders(&plan));
    let (whole, whole_plan) = with_placeholders.as_ref().map_or((snapshot, &plan), |(whole, plan)| (whole, plan));
    let bound = scheduler.lower_bound(whole, whole_plan);
    preferences::tell_of_dear_ones(whole, &settings, whole_plan, bound);
    let bounds = lower_bounds(&input, (whole, whole_plan), bound, &mut scheduler);
    let least_bill = match snapshot.commitments.is_empty() {
        true => Fleet::staying(snapshot).settle().total() + bound,
        false => scheduler.lower_bound_of_bill(whole, whole_plan),
    };
    let bill = PlannedBill::new(&input, &plan, least_bill, search.as_ref().map(|(_, search)| &search.moves[..]))?;
    let headroom = headroom(&input, &plan);
    let plan = static_nodes::as_claims(&input, plan);
    let mut report = Report::new(&input, &plan, bounds, solve_time);
    (report.bill, report.headroom) = (bill, headroom);
    if let Some((consolidation, search)) = &search {
        doubts::tell_of_search(&input, search);
        report.add_moves(&input, search, consolidation.forecast());
    }
    report.drifted = drift::of_edits(&input);
    report.edit = effect::play(&args.input, &args.scheduling, &input)?;
    report.add_price_notes(&input, &plan);
    // Only the page draws the nodes, so only it pays for replaying the pods.
    match args.output {
        Output::Table => output::print(|out| table::write(out, &report, Palette::of(&std::io::stdout())))?,
        Output::Json => output::emit(&report, Format::Json)?,
        Output::Yaml => output::emit(&report, Format::Yaml)?,
        Output::Html => {
            let moves = search.as_ref().map_or(&[][..], |(_, search)| &search.moves);
            let sides = picture::before_and_after(&input, &settings, &plan, moves);
            output::print(|out| html::write(out, &report, &sides, input.catalogs.have_todays_list_prices))?;
        }
    }
    let strands = report.edit.as_ref().is_some_and(|effect| !effect.stranded.is_empty());
    Ok(ExitCode::from(u8::from(strands || !report.unschedulable.is_empty())))
}

/// At effective prices. A node without one counts for nothing.
fn headroom(input: &Input, plan: &Plan) -> Headroom {
    Headroom::of(&input.snapshot, plan, |host| match host {
        Host::Node(node) => Some(Cost::of_node(input, &input.snapshot.nodes[node]).unwrap_or_default().total()),
        Host::Claim(claim) => Some(Cost::of_claim(&plan.claims[claim]).total()),
    })
}

/// Every plan has the nodes of the static pools, so each bound has them too.
fn lower_bounds(
    input: &Input,
    (snapshot, plan): (&Snapshot, &Plan),
    total: Price,
    scheduler: &mut Scheduler,
) -> LowerBounds {
    let fixed: Cost = input.static_pools.launches.values().map(Cost::of_claim).sum();
    let instances = prices::at_list_prices(snapshot).map_or(total, |it| scheduler.lower_bound(&it, plan));
    LowerBounds { instances: instances + fixed.parts.list, total: total + fixed.total() }
}

/// A faulty plan is not printed, so each fault comes with enough of its claim to find it by.
fn describe(faults: &[Fault], snapshot: &Snapshot, plan: &Plan) -> String {
    const SHOWN: usize = 10;
    let lines = faults.iter().take(SHOWN).map(|fault| {
        let claim = fault.claim().and_then(|index| plan.claims.get(index)).and_then(|claim| {
            let (kind, pod) = (claim.instance_types.first()?, snapshot.pending.get(*claim.pods.first()?)?);
            Some(format!(" ({} in {}, with {pod})", kind.name, claim.offering.zone))
        });
        format!("\n  {}", Printable(&format!("{fault}{}", claim.unwrap_or_default())))
    });
    format!("the plan fails {} of Tenon's own checks:{}", faults.len(), lines.collect::<String>())
}
