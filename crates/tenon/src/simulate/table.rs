//! A simulation for people.

use std::io::{self, Write};

use anstyle::AnsiColor;
use comfy_table::{CellAlignment, Table, presets};
use tenon_manifests::Printable;

use super::report::Report;
use crate::output::{BOLD, Palette};

pub(super) fn write(out: &mut dyn Write, report: &Report, palette: Palette) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header([String::new()].into_iter().chain(report.all().map(|run| Printable(&run.name).to_string())));
    table.add_rows(report.rows().map(|(title, cells)| [title.to_owned()].into_iter().chain(cells).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index == 0 { CellAlignment::Left } else { CellAlignment::Right });
    }
    for (index, line) in table.lines().enumerate() {
        writeln!(out, "{}", if index == 0 { palette.paint(BOLD, line.trim_end()) } else { line.trim_end().into() })?;
    }
    let unschedulable = report.unschedulable();
    if !unschedulable.is_empty() {
        writeln!(out, "\n{}", palette.paint(AnsiColor::Red.on_default().bold(), "Unschedulable"))?;
        unschedulable.iter().try_for_each(|(pods, reason)| writeln!(out, "  {pods}\n    {}", Printable(reason)))?;
    }
    writeln!(out)?;
    report.conclusions().iter().try_for_each(|line| writeln!(out, "{}", palette.paint(BOLD, Printable(line))))
}
