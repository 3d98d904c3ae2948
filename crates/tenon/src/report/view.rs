//! A report in words and rounded figures, as the table and the page both show it.

use tenon_manifests::Printable;
use tenon_model::Price;

use super::figures::Report;
use super::groups::{Group, Kind};
use super::rounding::Unit;
use super::savings::{self, Row};
use crate::columns::by_reason;
use crate::words::{counted, grouped};

/// The groups of pods after these share one row, and so do the savings of one kind.
const MOST_GROUPS: usize = 50;
const MOST_SAVINGS: usize = 12;
const TOTAL: &str = "TOTAL";

/// A table whose cells are ready to print.
pub(super) struct Section {
    pub(super) title: String,
    pub(super) header: Vec<String>,
    /// The columns that hold figures.
    pub(super) figures: std::ops::Range<usize>,
    pub(super) lines: Vec<Line>,
    pub(super) total: Option<Vec<String>>,
}

pub(super) struct Line {
    pub(super) cells: Vec<String>,
    /// What a chart shows of it.
    pub(super) price: Price,
    /// Its colour on the page.
    pub(super) class: &'static str,
}

impl Report<'_> {
    /// Those that have something to show.
    pub(super) fn sections(&self) -> impl Iterator<Item = Section> {
        [self.groups(), self.commitments(), self.savings()].into_iter().filter(|section| !section.lines.is_empty())
    }

    fn groups(&self) -> Section {
        let named = self.groups.partition_point(|group| group.kind == Kind::Workloads);
        let (shown, rest) = self.groups[..named].split_at(named.min(MOST_GROUPS));
        let more = format!("({} more)", grouped(rest.len()));
        let rest = rest.iter().cloned().reduce(|sum, it| Group {
            pods: sum.pods + it.pods,
            cost: sum.cost + it.cost,
            list: sum.list + it.list,
            ..sum
        });
        let rows =
            shown.iter().map(|group| (name_of(group.name), group)).chain(rest.iter().map(|sum| (more.clone(), sum)));
        let rows: Vec<_> = rows.chain(self.groups[named..].iter().map(|group| (group.name.into(), group))).collect();

        let (costs, lists) = (rows.iter().map(|(_, it)| it.cost), rows.iter().map(|(_, it)| it.list));
        let columns = [Unit::HOUR.column(costs.clone()), Unit::MONTH.column(costs), Unit::MONTH.column(lists)];
        let line = |(index, (name, group)): (usize, (String, &Group<'_>))| {
            let pods = if group.kind < Kind::Idle { grouped(group.pods) } else { "-".into() };
            let figures = columns.iter().map(|column| grouped(&column[index]));
            let cells = [name, pods].into_iter().chain(figures).chain([percent(group.cost, self.bill_per_hour)]);
            Line { cells: cells.collect(), price: group.cost, class: group.kind.into() }
        };
        let (bill, pods) = (self.bill_per_hour, self.groups.iter().map(|group| group.pods).sum::<usize>());
        let total = [hourly(bill), monthly(bill), monthly(self.list_per_hour)].map(|it| format!("{}{it}", self.mark()));
        Section {
            title: format!("Cost by {}", self.by.title()),
            header: header(&[&self.by.title().to_uppercase(), "PODS", "$/HOUR", "$/MONTH", "LIST $/MONTH", "SHARE"]),
            figures: 1..6,
            lines: rows.into_iter().enumerate().map(line).collect(),
            total: Some([TOTAL.into(), grouped(pods)].into_iter().chain(total).chain([String::new()]).collect()),
        }
    }

    fn commitments(&self) -> Section {
        let lines = self.commitments.iter().map(|it| {
            let parts = Unit::MONTH.column([it.used_per_hour, it.unused_per_hour]).into_iter().map(grouped);
            let cells = [Printable(it.name).to_string(), monthly(it.declared_per_hour)].into_iter().chain(parts);
            let cells = cells.chain([percent(it.used_per_hour, it.declared_per_hour)]);
            Line { cells: cells.collect(), price: it.unused_per_hour, class: Kind::UnusedCommitments.into() }
        });
        Section {
            title: "Commitments, and what lies unused".into(),
            header: header(&["COMMITMENT", "$/MONTH", "USED", "UNUSED", "IN USE"]),
            figures: 1..5,
            lines: lines.collect(),
            total: None,
        }
    }

    /// The rows of one kind add up to the figure that the conclusions give for it.
    fn savings(&self) -> Section {
        let of_kind = |same: &[Row]| {
            let (kind, (shown, rest)) = (same[0].kind, same.split_at(same.len().min(MOST_SAVINGS)));
            let more = (!rest.is_empty()).then(|| (format!("{} more", grouped(rest.len())), savings::sum(rest, kind)));
            let rows: Vec<_> = shown.iter().map(|row| (row.obstacles(), row.clone())).chain(more).collect();
            let [hours, months] =
                [Unit::HOUR, Unit::MONTH].map(|unit| unit.column(rows.iter().map(|it| it.1.per_hour)));
            let line = move |((obstacles, row), (hour, month)): ((String, Row), (String, String))| {
                let figures = [grouped(row.nodes), grouped(row.evictions), grouped(hour), grouped(month)];
                let cells = [kind.title().into()].into_iter().chain(figures).chain([obstacles]).collect();
                Line { cells, price: row.per_hour, class: class_of(kind) }
            };
            rows.into_iter().zip(hours.into_iter().zip(months)).map(line)
        };
        Section {
            title: "What would come off the bill".into(),
            header: header(&["OFF THE BILL", "NODES", "EVICTIONS", "$/HOUR", "$/MONTH", "IN THE WAY"]),
            figures: 1..5,
            lines: self.savings.chunk_by(|a, b| a.kind == b.kind).flat_map(of_kind).collect(),
            total: None,
        }
    }

    /// Lists of names with a reason each, under their headings.
    pub(super) fn left_out(&self) -> [(&'static str, Vec<(String, String)>); 3] {
        [
            ("Short of room", self.headroom.shortfalls()),
            ("Not priced", self.unpriced()),
            ("Not counted", by_reason(self.not_counted.iter().map(|object| (object.reason.clone(), [object])))),
        ]
    }

    pub(super) fn unpriced(&self) -> Vec<(String, String)> {
        by_reason(self.unpriced_nodes.iter().map(|it| (it.reason.clone(), [it.name])))
    }

    /// The sentences that sum it up.
    pub(super) fn conclusions(&self) -> Vec<String> {
        let (mark, bill, nodes) = (self.mark(), self.bill_per_hour, counted(self.nodes, "node"));
        let mut first =
            format!("The bill is {mark}${} an hour, {mark}${} a month, for {nodes}.", hourly(bill), monthly(bill));
        if self.list_per_hour != bill {
            first += &format!(" At list prices the instances cost {mark}${} a month.", monthly(self.list_per_hour));
        }
        let empty = savings::sum(&self.savings, savings::Kind::EmptyNodes);
        let empty = (empty.nodes > 0).then(|| {
            let (nodes, cost) = (counted(empty.nodes, "empty node"), monthly(empty.per_hour));
            format!("{nodes} could go too, at ${cost} a month. That is not counted as a saving.")
        });
        let guessed = (self.guessed_nodes > 0).then(|| {
            let nodes = counted(self.guessed_nodes, "node");
            format!("No saving is worked out for {nodes} with a guessed price; --catalog gives real ones.")
        });
        let unpriced = (!self.unpriced_nodes.is_empty()).then(|| {
            let (nodes, pods) = (self.unpriced_nodes.len(), self.unpriced_nodes.iter().map(|node| node.pods).sum());
            format!("Not priced, and so not in the bill: {} with {}.", counted(nodes, "node"), counted(pods, "pod"))
        });
        let all = [Some(first), self.saving(), empty, self.pending(), unpriced, guessed];
        all.into_iter().flatten().chain(self.headroom.sentences()).chain(self.price_notes.iter().cloned()).collect()
    }

    fn saving(&self) -> Option<String> {
        let [now, if_allowed] =
            [savings::Kind::Now, savings::Kind::IfAllowed].map(|it| savings::sum(&self.savings, it));
        let moves = |row: &Row| format!("({}, {})", counted(row.nodes, "node"), counted(row.evictions, "eviction"));
        let first = match now.per_hour {
            Price::ZERO => "Tenon would save nothing now".into(),
            saving => format!("Tenon would save ${} a month now {}", monthly(saving), moves(&now)),
        };
        let more = if now.per_hour == Price::ZERO { "" } else { " more" };
        let second = match if_allowed.per_hour {
            Price::ZERO => String::new(),
            saving => format!(", and ${} a month{more} if allowed {}", monthly(saving), moves(&if_allowed)),
        };
        (self.nodes > 0).then(|| format!("{first}{second}."))
    }

    fn pending(&self) -> Option<String> {
        let pending = Some(&self.pending).filter(|it| it.pods > 0)?;
        let mut text = format!("Pending, and so not in the bill: {}.", counted(pending.pods, "pod"));
        if pending.new_nodes > 0 {
            let (nodes, cost) = (counted(pending.new_nodes, "new node"), monthly(pending.bill_per_hour));
            text += &format!(" {nodes} would add ${cost} a month.");
        }
        if pending.unschedulable > 0 {
            text += &format!(" {} would get no node; `tenon plan` says why.", counted(pending.unschedulable, "pod"));
        }
        Some(text)
    }

    /// What goes before a figure that rests on a guess.
    fn mark(&self) -> &'static str {
        if self.guessed_nodes > 0 { "~" } else { "" }
    }
}

pub(super) fn class_of(kind: savings::Kind) -> &'static str {
    match kind {
        savings::Kind::Now => "now",
        savings::Kind::IfAllowed => "ifAllowed",
        savings::Kind::EmptyNodes => "idle",
    }
}

fn monthly(price: Price) -> String {
    grouped(Unit::MONTH.figure(price))
}

fn hourly(price: Price) -> String {
    grouped(Unit::HOUR.figure(price))
}

pub(super) fn percent(part: Price, whole: Price) -> String {
    if whole == Price::ZERO { "-".into() } else { format!("{:.1}%", part.dollars() / whole.dollars() * 100.0) }
}

fn header(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|&title| title.into()).collect()
}

/// A name that could be taken for one of the report's own rows is quoted.
fn name_of(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphanumeric) && name.trim() != TOTAL;
    if is_plain { Printable(name).to_string() } else { format!("\"{}\"", Printable(name)) }
}
