//! The moves of `plan --consolidate`, for people.

use std::collections::{BTreeMap, BTreeSet};

use tenon_disruption::Rule;
use tenon_manifests::Printable;
use tenon_model::Price;

use super::report::{Move, Report, Savings};
use crate::columns;
use crate::output::Palette;
use crate::prices::Cost;
use crate::words::{HOURS_PER_MONTH, counted, grouped, money};

/// The moves after these share one row.
const SHOWN: usize = 40;

pub(super) fn table(report: &Report<'_>, palette: Palette) -> Vec<String> {
    if report.moves.is_empty() {
        return Vec::new();
    }
    let (shown, rest) = report.moves.split_at(report.moves.len().min(SHOWN));
    // The last column is there only if it has something to say.
    let has_needs = report.moves.iter().any(|one| !one.needs.is_empty());
    let headers = ["REASON", "REMOVE", "LAUNCH", "EVICTIONS", "SAVES $/HOUR", "$/MONTH"];
    let row = |names: [String; 3], sum: &Sum| {
        let saving = sum.saving.dollars();
        let figure = |dollars, places| match (sum.unknown, sum.saving) {
            (0, _) => money(dollars, places),
            (_, Price::ZERO) => "unknown".into(),
            _ => format!("over {}", money(dollars, places)),
        };
        let figures = [grouped(sum.evictions), figure(saving, 4), figure(saving * HOURS_PER_MONTH, 2)];
        names.into_iter().chain(figures).chain(has_needs.then(|| listed(&sum.needs))).collect::<Vec<_>>()
    };
    let shown = shown.iter().map(|one| {
        let removed = Printable(&one.remove.join(", ")).to_string();
        row([one.reason.into(), removed, launches(one)], &Sum::of(std::slice::from_ref(one)))
    });
    let rest = (!rest.is_empty()).then(|| {
        let sum = Sum::of(rest);
        let launched = if sum.launched == 0 { "-".into() } else { counted(sum.launched, "node") };
        row([format!("{} more", grouped(rest.len())), counted(sum.removed, "node"), launched], &sum)
    });
    let header = headers.into_iter().chain(has_needs.then_some("NEEDS"));
    columns::lines(header, shown.chain(rest), |column| (3..headers.len()).contains(&column), palette)
}

/// `None` unless moves were looked for.
pub(super) fn summary(report: &Report<'_>) -> Option<String> {
    let fleet = report.fleet_cost?;
    let guessed = report.nodes_with_guessed_prices.as_ref().map_or(0, Vec::len);
    let left_out = (guessed > 0).then(|| {
        format!(
            "The search for moves leaves out {} with a guessed price; --catalog gives real ones.",
            counted(guessed, "node")
        )
    });
    // Both sides of a saving have their credits, or a move to a burstable type would look better than it is.
    let before = fleet.parts.surcharge.dollars();
    let after = (before - report.moves.iter().map(|one| one.surcharge_saving_per_hour).sum::<f64>()).max(0.0);
    let credits = match [before, after].map(|dollars| money(dollars, 4)) {
        _ if before + after == 0.0 => None,
        [before, _] if report.moves.is_empty() => {
            Some(format!("That includes up to ${before} an hour for CPU credits."))
        }
        [before, after] => {
            Some(format!("Those figures include CPU credits: up to ${after} an hour in place of ${before}."))
        }
    };
    let gated = report.gated_savings.iter().flatten().map(|it| {
        let more = money(it.saving_per_hour.dollars() * HOURS_PER_MONTH, 2);
        format!("Tenon would save ${more} a month more with {}=true.", it.gate)
    });
    let bill = report.bill.before.unwrap_or(fleet.total()).dollars();
    let lines = [Some(savings(report, bill)), credits, list_prices(report, fleet)].into_iter().flatten();
    Some(lines.chain(gated).chain(left_out).collect::<Vec<_>>().join("\n"))
}

/// Where overlays or disks set them apart from the effective prices.
fn list_prices(report: &Report<'_>, fleet: Cost) -> Option<String> {
    let mut launched = report.moves.iter().flat_map(|one| &one.launch);
    (fleet.is_adjusted() || launched.any(|claim| claim.cost.is_adjusted())).then(|| {
        let before = fleet.parts.list.dollars();
        let after = before - report.moves.iter().map(|one| one.list_saving_per_hour).sum::<f64>();
        let [before, after] = [before, after.max(0.0)].map(|dollars| money(dollars, 4));
        match report.moves.len() {
            0 => format!("At list prices, their instances cost ${before} an hour."),
            _ => format!("At list prices, their instances would cost ${after} an hour in place of ${before}."),
        }
    })
}

fn savings(report: &Report<'_>, bill: f64) -> String {
    let sum = Sum::of(&report.moves);
    if report.moves.is_empty() && bill == 0.0 {
        return "No node has a known price, so no move can save anything.".into();
    }
    if report.moves.is_empty() {
        return format!("No move would make the nodes cheaper than ${} an hour.", money(bill, 4));
    }
    let saving = sum.saving.dollars();
    let Savings { now, if_allowed, empty_nodes } = report.saving_per_hour.unwrap_or_default();
    let monthly = |price: Price| money(price.dollars() * HOURS_PER_MONTH, 2);
    let needs: BTreeSet<Rule> =
        report.moves.iter().filter(|one| !one.is_empty).flat_map(|one| &one.needs).copied().collect();
    let split = (!needs.is_empty()).then(|| {
        let (now, if_allowed, needs) = (monthly(now), monthly(if_allowed), listed(&needs));
        format!(
            "
A controller would save ${now} of that now, and ${if_allowed} if allowed by {needs}."
        )
    });
    let parts = match (monthly(empty_nodes), monthly(now + if_allowed)) {
        (_, saved) if empty_nodes == Price::ZERO => format!(", which saves ${saved} a month"),
        (empty, _) if now + if_allowed == Price::ZERO => format!(", without the ${empty} a month of empty nodes"),
        (empty, saved) => format!(". Besides the ${empty} of empty nodes, that saves ${saved} a month"),
    };
    let moves = format!(
        "{} would remove {}, launch {} and evict {}.",
        counted(report.moves.len(), "move"),
        counted(sum.removed, "node"),
        grouped(sum.launched),
        counted(sum.evictions, "pod"),
    );
    if sum.unknown > 0 && sum.saving == Price::ZERO {
        return format!("{moves}\nThe saving is unknown, since the catalog has no price for what would go.");
    }
    let unknown = if sum.unknown > 0 { "\nNodes with no known price would go too, and save more." } else { "" };
    format!(
        "{moves}\nThe nodes would cost ${} an hour in place of ${}{parts}.{}{unknown}",
        money((bill - saving).max(0.0), 4),
        money(bill, 4),
        split.unwrap_or_default(),
    )
}

struct Sum {
    removed: usize,
    launched: usize,
    evictions: usize,
    saving: Price,
    /// The moves whose savings are unknown.
    unknown: usize,
    needs: BTreeSet<Rule>,
}

impl Sum {
    fn of(moves: &[Move<'_>]) -> Self {
        Self {
            removed: moves.iter().map(|one| one.remove.len()).sum(),
            launched: moves.iter().map(|one| one.launch.len()).sum(),
            evictions: moves.iter().map(|one| one.evictions).sum(),
            saving: moves.iter().map(|one| one.saving_per_hour).sum(),
            unknown: moves.iter().filter(|one| one.saving_is_unknown).count(),
            needs: moves.iter().flat_map(|one| &one.needs).copied().collect(),
        }
    }
}

fn listed(needs: &BTreeSet<Rule>) -> String {
    if needs.is_empty() { "-".into() } else { needs.iter().map(|need| need.as_str()).collect::<Vec<_>>().join(", ") }
}

fn launches(one: &Move<'_>) -> String {
    let mut counts = BTreeMap::<(&str, &str), usize>::new();
    one.launch
        .iter()
        .for_each(|claim| *counts.entry((&claim.instance_type.name, claim.capacity_type)).or_default() += 1);
    let kinds = counts.iter().map(|((name, capacity), count)| format!("{count} × {} ({capacity})", Printable(name)));
    if counts.is_empty() { "-".into() } else { kinds.collect::<Vec<_>>().join(", ") }
}
