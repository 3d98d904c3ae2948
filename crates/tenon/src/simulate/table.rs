//! A simulation for people.

use std::io::{self, Write};

use anstyle::AnsiColor;
use tenon_manifests::Printable;

use super::report::Report;
use crate::columns;
use crate::output::Palette;

pub(super) fn write(out: &mut dyn Write, report: &Report, palette: Palette) -> io::Result<()> {
    let header = [String::new()].into_iter().chain(report.all().map(|run| Printable(&run.name).to_string()));
    let rows = report.rows().map(|(title, cells)| [title.to_owned()].into_iter().chain(cells).collect());
    let sections = [
        columns::lines(header, rows, |column| column > 0, palette),
        columns::listed("Unschedulable", AnsiColor::Red, &report.unschedulable(), palette),
    ];
    columns::write(out, sections, &report.conclusions(), palette)
}
