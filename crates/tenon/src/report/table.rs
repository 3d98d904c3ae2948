//! A report for a terminal.

use std::io::{self, Write};

use anstyle::AnsiColor;

use super::figures::Report;
use super::view::Section;
use crate::columns;
use crate::output::{BOLD, Palette};

pub(super) fn write(out: &mut dyn Write, report: &Report<'_>, palette: Palette) -> io::Result<()> {
    let table = |Section { header, figures, lines, total, .. }| {
        let has_total = total.is_some();
        let rows = lines.into_iter().map(|line| line.cells).chain(total);
        let mut lines = columns::lines(header, rows, |column| figures.contains(&column), palette);
        lines.last_mut().filter(|_| has_total).into_iter().for_each(|last| *last = palette.paint(BOLD, &last));
        lines
    };
    let lists =
        report.left_out().map(|(heading, groups)| columns::listed(heading, AnsiColor::Yellow, &groups, palette));
    columns::write(out, report.sections().map(table).chain(lists), &report.conclusions(), palette)
}
