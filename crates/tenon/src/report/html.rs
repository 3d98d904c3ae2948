//! A report as one page.

use std::io::{self, Write};

use tenon_model::Price;

use super::figures::Report;
use super::groups::Kind;
use super::rounding::Unit;
use super::savings;
use super::view::{self, Section};
use crate::page::{self, Escaped};
use crate::words::grouped;

/// A piece of a stacked bar: its title, its class and its price.
type Piece = (&'static str, &'static str, Price);

pub(super) fn write(out: &mut dyn Write, report: &Report<'_>, source: Option<&str>) -> io::Result<()> {
    page::head(out, "Tenon report", include_str!("page.css"))?;
    page::conclusions(out, &report.conclusions())?;
    source.iter().try_for_each(|source| writeln!(out, "<p class=\"dim\">These are {}.</p>", Escaped(source)))?;
    report.left_out().iter().try_for_each(|(heading, groups)| page::alert(out, heading, groups))?;
    if report.bill_per_hour > Price::ZERO {
        writeln!(out, "<div class=\"charts\">")?;
        stacked(out, "What the bill pays for", &uses(report))?;
        stacked(out, "What would be left of it", &futures(report))?;
        writeln!(out, "</div>")?;
    }
    report.sections().try_for_each(|section| table(out, &section))?;
    writeln!(
        out,
        "<p class=\"dim\">A pod pays for the share of its node's CPU, memory and accelerators that it requests. What no pod \
         requests is idle. A month is 730 hours.</p>\n</html>"
    )
}

fn uses(report: &Report<'_>) -> Vec<Piece> {
    let piece = |title, kinds: &[Kind]| -> Piece {
        let own = report.groups.iter().filter(|group| kinds.contains(&group.kind));
        (title, kinds[0].into(), own.map(|group| group.cost).sum())
    };
    vec![
        piece("Workloads", &[Kind::Workloads, Kind::Ungrouped]),
        piece("Daemons", &[Kind::Daemons]),
        piece("Idle room", &[Kind::Idle]),
        piece("Unused commitments", &[Kind::UnusedCommitments]),
    ]
}

fn futures(report: &Report<'_>) -> Vec<Piece> {
    let titles = [
        ("Saved now", savings::Kind::Now),
        ("Saved if allowed", savings::Kind::IfAllowed),
        ("Empty nodes", savings::Kind::EmptyNodes),
    ];
    let off = titles.map(|(title, kind)| (title, view::class_of(kind), savings::sum(&report.savings, kind).per_hour));
    let left = report.bill_per_hour.saturating_sub(off.iter().map(|piece| piece.2).sum());
    [("Left", "workloads", left)].into_iter().chain(off).collect()
}

/// One bar for the whole bill, and a legend with the figures.
fn stacked(out: &mut dyn Write, title: &str, pieces: &[Piece]) -> io::Result<()> {
    let pieces: Vec<&Piece> = pieces.iter().filter(|piece| piece.2 > Price::ZERO).collect();
    let whole: Price = pieces.iter().map(|piece| piece.2).sum();
    write!(out, "<section><h2>{title}</h2><div class=\"stack\" aria-hidden=\"true\">")?;
    pieces.iter().try_for_each(|(_, class, price)| bar(out, class, *price, whole))?;
    write!(out, "</div><ul>")?;
    for ((title, class, price), month) in pieces.iter().zip(Unit::MONTH.column(pieces.iter().map(|piece| piece.2))) {
        let (month, share) = (grouped(month), view::percent(*price, whole));
        write!(out, "<li class=\"{class}\">{title}<b>${month} a month</b><span>{share}</span></li>")?;
    }
    writeln!(out, "</ul></section>")
}

/// Each row's first cell has a bar, and the longest is as wide as the cell. A text after the figures gets a line of its
/// own, which a narrow screen has room for.
fn table(out: &mut dyn Write, section: &Section) -> io::Result<()> {
    let (figures, columns) = (section.figures.clone(), section.figures.end);
    let cells = |out: &mut dyn Write, cells: &[String]| {
        cells[figures.clone()].iter().try_for_each(|cell| write!(out, "<td>{}</td>", Escaped(cell)))
    };
    write!(out, "<section><h2>{}</h2><div class=\"scroll\"><table>\n<thead><tr>", Escaped(&section.title))?;
    section.header[..columns].iter().try_for_each(|title| write!(out, "<th scope=\"col\">{}</th>", Escaped(title)))?;
    writeln!(out, "</tr></thead>")?;
    let most = section.lines.iter().map(|line| line.price).max().unwrap_or_default();
    for line in &section.lines {
        write!(out, "<tr><th scope=\"row\">{}", Escaped(&line.cells[0]))?;
        bar(out, line.class, line.price, most)?;
        write!(out, "</th>")?;
        cells(out, &line.cells)?;
        writeln!(out, "</tr>")?;
        for (title, text) in section.header.iter().zip(&line.cells).skip(columns).filter(|(_, text)| *text != "-") {
            writeln!(
                out,
                "<tr><td class=\"text\" colspan=\"{columns}\"><small>{title}</small> {}</td></tr>",
                Escaped(text)
            )?;
        }
    }
    if let Some(total) = &section.total {
        write!(out, "<tfoot><tr><th scope=\"row\">{}</th>", Escaped(&total[0]))?;
        cells(out, total)?;
        writeln!(out, "</tr></tfoot>")?;
    }
    writeln!(out, "</table></div></section>")
}

fn bar(out: &mut dyn Write, class: &str, price: Price, whole: Price) -> io::Result<()> {
    let width = price.dollars() / whole.dollars().max(f64::MIN_POSITIVE) * 100.0;
    write!(out, "<i class=\"{class}\" style=\"width:{width:.2}%\"></i>")
}
