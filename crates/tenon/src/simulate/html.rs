//! A simulation as one page.

use std::io::{self, Write};

use tenon_simulation::rehearsal::Point;

use super::chart::{self, Series};
use super::report::Report;
use crate::page::{self, Escaped};

type Figure = fn(&Point) -> f64;

const CHARTS: [(&str, Figure); 3] = [
    ("Cost, dollars an hour", |point| point.cost_per_hour),
    ("Nodes", |point| point.nodes),
    ("Pending pods", |point| point.pending as f64),
];

pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    page::head(out, "Tenon simulation", include_str!("page.css"))?;
    page::conclusions(out, &report.conclusions())?;
    page::alert(out, "Unschedulable", &report.unschedulable())?;
    write!(out, "<main><table>\n<tr><td></td>")?;
    for (index, run) in report.all().enumerate() {
        write!(out, "<th scope=\"col\" class=\"run{index}\">{}</th>", Escaped(&run.name))?;
    }
    for (title, cells) in report.rows() {
        let class = if title.starts_with(' ') { " class=\"part\"" } else { "" };
        write!(out, "</tr>\n<tr><th scope=\"row\"{class}>{}</th>", title.trim_start())?;
        cells.iter().try_for_each(|cell| write!(out, "<td>{cell}</td>"))?;
    }
    writeln!(out, "</tr>\n</table><div>")?;
    let seconds = report.all().map(|run| report.seconds * run.outcome.rounds.len() as u64).max().unwrap_or(1);
    for (title, figure) in CHARTS {
        let series = report.all().map(|run| Series {
            name: &run.name,
            points: run.outcome.history.iter().map(|point| (point.second, figure(point))).collect(),
        });
        chart::write(out, title, seconds, &series.collect::<Vec<_>>())?;
    }
    writeln!(out, "</div></main>")
}
