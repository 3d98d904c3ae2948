//! A plan for people.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tenon_manifests::{Autoscaled, Printable};
use tenon_model::{Price, Resources, keys};
use tenon_simulation::rehearsal::NodeFate;

use super::report::{Claim, Report};
use super::{effect, moves};
use crate::columns::{self, by_reason, listed, some};
use crate::output::{BOLD, Palette};
use crate::prices::Cost;
use crate::words::{HOURS_PER_MONTH, counted, grouped, money, share};

const BAR_WIDTH: usize = 8;
const FULL: &str = "█";
const EMPTY: &str = "░";
/// How many existing nodes are named.
const NAMED_NODES: usize = 10;

pub(super) fn write(out: &mut dyn Write, report: &Report<'_>, palette: Palette) -> io::Result<()> {
    let sections = [
        new_nodes(report, palette),
        existing_nodes(report, palette),
        listed("Unschedulable", AnsiColor::Red, &unschedulable(report), palette),
        listed("Buffers and requests", AnsiColor::Cyan, &report.headroom.lines(), palette),
        listed("Edits", AnsiColor::Cyan, &effect::edits(report.edit.as_ref()), palette),
        listed("Would drift", AnsiColor::Yellow, &drifted(report), palette),
        listed("Removed", AnsiColor::Yellow, &by_node(report.edit.iter().flat_map(|it| &it.removed_nodes)), palette),
        listed(effect::KEPT, AnsiColor::Yellow, &kept(report), palette),
        listed(effect::STRANDED, AnsiColor::Red, &effect::stranded(report.edit.as_ref()), palette),
        moves::table(report, palette),
        report.bill.table(palette),
        listed("May grow", AnsiColor::Cyan, &autoscaled(report), palette),
        listed("Not counted", AnsiColor::Yellow, &not_counted(report), palette),
    ];
    columns::write(out, sections, &conclusions(report), palette)
}

/// The sentences that sum the plan up.
pub(super) fn conclusions(report: &Report<'_>) -> Vec<String> {
    let drifted = report.drifted.len();
    let drift = (drifted > 0).then(|| format!("The edit would drift {}.", counted(drifted, "node")));
    // That no pod is waiting yet says nothing of an edit.
    let has_pods = report.node_claims.len() + report.existing_nodes.len() + report.unschedulable.len() > 0;
    let (own, edit) =
        ((has_pods || report.edit.is_none()).then(|| summary(report)), report.edit.as_ref().map(effect::summary));
    let of_plan = [
        own,
        credits(report),
        effective(report),
        report.bill.summary().or_else(|| gap(report)),
        drift,
        edit,
        moves::summary(report),
    ];
    let of_plan = of_plan.iter().flatten().flat_map(|text| text.lines()).map(String::from);
    let left_out = report.kinds_not_counted.as_ref().map(|kinds| format!("Not counted: {kinds}."));
    of_plan.chain(report.headroom.sentences()).chain(report.price_notes.iter().cloned()).chain(left_out).collect()
}

fn credits(report: &Report<'_>) -> Option<String> {
    let hourly = report.cost.parts.surcharge.dollars();
    (hourly > 0.0).then(|| {
        let (hourly, monthly) = (money(hourly, 4), money(hourly * HOURS_PER_MONTH, 2));
        format!("CPU credits add up to ${hourly} an hour, ${monthly} a month, when burstable nodes are fully used.")
    })
}

fn effective(report: &Report<'_>) -> Option<String> {
    let (cost, hourly) = (report.cost, report.cost.total().dollars());
    cost.is_adjusted().then(|| {
        let (mark, hourly, monthly) = (cost.mark(), money(hourly, 4), money(hourly * HOURS_PER_MONTH, 2));
        format!(
            "With {}, the effective price is {mark}${hourly} an hour, {mark}${monthly} a month.",
            cost.adjustments()
        )
    })
}

/// The bound takes nodes to be divisible, so it says nothing of a single one.
fn gap(report: &Report<'_>) -> Option<String> {
    let (cost, bound) = (report.cost.total().dollars(), report.lower_bounds.total.dollars());
    (bound > 0.0 && report.node_claims.len() > 1).then(|| {
        let percent = (cost / bound - 1.0).max(0.0) * 100.0;
        let that = if report.cost.parts.surcharge > Price::ZERO && !report.cost.is_adjusted() {
            "With them, that"
        } else {
            "That"
        };
        format!("{that} is {percent:.1}% above the lower bound of ${} an hour.", money(bound, 4))
    })
}

/// Claims that share a row.
#[derive(Default)]
struct Group<'p> {
    nodes: usize,
    pods: usize,
    zones: BTreeSet<&'p str>,
    /// The nodes whose claims allow one zone only.
    pinned: usize,
    requests: Resources,
    allocatable: Resources,
    cost: Cost,
}

impl<'p> Group<'p> {
    fn add(&mut self, claim: &Claim<'p>) {
        self.nodes += 1;
        self.pods += claim.pods.len();
        self.zones.insert(claim.zone);
        self.pinned += usize::from(claim.zone_options.len() < 2);
        self.requests.add(claim.requests);
        self.allocatable.add(&claim.instance_type.allocatable);
        self.cost = self.cost + claim.cost;
    }

    fn row(&self, names: [&str; 3], has_effective: bool) -> Vec<String> {
        let zones = match self.zones.first() {
            _ if self.pinned == 0 => "any".to_owned(),
            Some(zone) if self.zones.len() == 1 => Printable(zone).to_string(),
            _ => counted(self.zones.len(), "zone"),
        };
        let (mark, hourly) = (self.cost.mark(), self.cost.parts.list.dollars());
        let figures = [
            zones,
            grouped(self.nodes),
            grouped(self.pods),
            self.bar(keys::CPU),
            self.bar(keys::MEMORY),
            format!("{mark}{}", money(hourly, 4)),
            format!("{mark}{}", money(hourly * HOURS_PER_MONTH, 2)),
        ];
        let effective = has_effective.then(|| format!("{mark}{}", money(self.cost.total().dollars(), 4)));
        names.iter().map(|name| Printable(name).to_string()).chain(figures).chain(effective).collect()
    }

    fn bar(&self, resource: &str) -> String {
        let share = share(&self.requests, &self.allocatable, resource);
        let full = (share * BAR_WIDTH as f64).round() as usize;
        format!("{}{} {:3.0}%", FULL.repeat(full), EMPTY.repeat(BAR_WIDTH - full), share * 100.0)
    }
}

fn new_nodes(report: &Report<'_>, palette: Palette) -> Vec<String> {
    let mut total = Group::default();
    let mut groups = BTreeMap::<[&str; 3], Group<'_>>::new();
    for claim in &report.node_claims {
        total.add(claim);
        groups.entry([claim.node_pool, &claim.instance_type.name, claim.capacity_type]).or_default().add(claim);
    }
    if groups.is_empty() {
        return Vec::new();
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|([pool, ..], group)| (*pool, Reverse(group.cost.parts.list)));

    let has_effective = groups.iter().any(|(_, group)| group.cost.is_adjusted());
    let headers = ["POOL", "TYPE", "CAPACITY", "ZONE", "NODES", "PODS", "CPU", "MEMORY", "$/HOUR", "$/MONTH"];
    let header = headers.into_iter().chain(has_effective.then_some("EFFECTIVE $/HOUR"));
    let total = (groups.len() > 1).then(|| total.row(["TOTAL", "", ""], has_effective));
    let rows = groups.iter().map(|(names, group)| group.row(*names, has_effective)).chain(total);
    let lines = columns::lines(header, rows, |column| matches!(column, 4 | 5 | 8..), palette);
    let (full, empty) =
        (palette.paint(AnsiColor::Green.on_default(), FULL), palette.paint(Style::new().dimmed(), EMPTY));
    let paint = |(index, line): (usize, String)| {
        if index > groups.len() { palette.paint(BOLD, line) } else { line.replace(FULL, &full).replace(EMPTY, &empty) }
    };
    lines.into_iter().enumerate().map(paint).collect()
}

fn existing_nodes(report: &Report<'_>, palette: Palette) -> Vec<String> {
    let nodes = &report.existing_nodes;
    let heading = (!nodes.is_empty()).then(|| palette.paint(BOLD, "On existing nodes"));
    let named = nodes.iter().take(NAMED_NODES).map(|node| format!("  {}: {}", Printable(node.name), some(&node.pods)));
    let rest =
        (nodes.len() > NAMED_NODES).then(|| format!("  and {}", counted(nodes.len() - NAMED_NODES, "more node")));
    heading.into_iter().chain(named).chain(rest).collect()
}

/// Some pods' names, and the reason that they share.
pub(super) fn unschedulable(report: &Report<'_>) -> Vec<(String, String)> {
    let runs = report.unschedulable.chunk_by(|a, b| a.reason == b.reason);
    by_reason(runs.map(|run| (run[0].reason.to_string(), run.iter().map(|entry| entry.pod))))
}

pub(super) fn drifted(report: &Report<'_>) -> Vec<(String, String)> {
    by_reason(
        report.drifted.iter().map(|drift| (format!("NodePool {}: {}", drift.node_pool, drift.cause), [drift.node])),
    )
}

pub(super) fn kept(report: &Report<'_>) -> Vec<(String, String)> {
    by_node(report.edit.iter().flat_map(|effect| &effect.kept_nodes))
}

fn by_node<'a>(nodes: impl Iterator<Item = &'a NodeFate>) -> Vec<(String, String)> {
    by_reason(nodes.map(|it| (it.reason.clone(), [&it.node])))
}

pub(super) fn not_counted(report: &Report<'_>) -> Vec<(String, String)> {
    by_reason(report.not_counted.iter().map(|object| (object.reason.clone(), [object])))
}

pub(super) fn autoscaled(report: &Report<'_>) -> Vec<(String, String)> {
    by_reason(report.autoscaled.iter().map(|Autoscaled { kind, namespace, name, pods, max_pods }| {
        let most = max_pods.map_or("without limit".into(), |most| format!("to {}", grouped(most)));
        (
            format!("its autoscaler may raise its {} {most}", counted(*pods as usize, "pod")),
            [format!("{kind} {namespace}/{name}")],
        )
    }))
}

fn summary(report: &Report<'_>) -> String {
    let on_new: usize = report.node_claims.iter().map(|claim| claim.pods.len()).sum();
    let on_existing: usize = report.existing_nodes.iter().map(|node| node.pods.len()).sum();
    let left_out = report.unschedulable.len();
    let (mark, hourly) = (report.cost.mark(), report.cost.parts.list.dollars());
    let mut text = match report.node_claims.len() {
        0 if on_existing + left_out == 0 => "No pod is waiting for a node.".to_owned(),
        0 => "No new nodes.".to_owned(),
        nodes => format!(
            "{} for {}: {mark}${} an hour, {mark}${} a month.",
            counted(nodes, "new node"),
            match (on_new, report.headroom.has_new_nodes()) {
                (0, true) => "buffers and requests".into(),
                (_, true) => format!("{} and for buffers and requests", counted(on_new, "pod")),
                (_, false) => counted(on_new, "pod"),
            },
            money(hourly, 4),
            money(hourly * HOURS_PER_MONTH, 2),
        ),
    };
    for (pods, change) in [(on_existing, "placed on existing nodes"), (left_out, "left unschedulable")] {
        if pods > 0 {
            text += &format!(" {} {change}.", counted(pods, "pod"));
        }
    }
    text
}
