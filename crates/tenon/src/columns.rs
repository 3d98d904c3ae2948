//! Tables and lists for a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::AnsiColor;
use comfy_table::{CellAlignment, Row, Table, presets};
use tenon_manifests::Printable;

use crate::output::{BOLD, Palette};
use crate::words::grouped;

/// How many names of one list are spelt out.
const NAMED: usize = 3;

/// Each section that has lines, with a blank one after it, and then the sentences that sum them up.
pub(crate) fn write(
    out: &mut dyn Write,
    sections: impl IntoIterator<Item = Vec<String>>,
    conclusions: &[String],
    palette: Palette,
) -> io::Result<()> {
    for lines in sections.into_iter().filter(|lines| !lines.is_empty()) {
        writeln!(out, "{}\n", lines.join("\n"))?;
    }
    conclusions.iter().try_for_each(|line| writeln!(out, "{}", palette.paint(BOLD, Printable(line))))
}

/// The header in bold, and then a line for each row. The columns of figures line up on the right.
pub(crate) fn lines(
    header: impl Into<Row>,
    rows: impl IntoIterator<Item = Vec<String>>,
    has_figures: impl Fn(usize) -> bool,
    palette: Palette,
) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if has_figures(index) { CellAlignment::Right } else { CellAlignment::Left });
    }
    // Colour goes on last, so that it plays no part in the widths.
    let paint = |(index, line): (usize, String)| match index {
        0 => palette.paint(BOLD, line.trim_end()),
        _ => line.trim_end().into(),
    };
    table.lines().enumerate().map(paint).collect()
}

/// Some names, and the reason that they share. The largest group comes first.
pub(crate) fn by_reason<N: ToString>(
    runs: impl Iterator<Item = (String, impl IntoIterator<Item = N>)>,
) -> Vec<(String, String)> {
    let mut groups = BTreeMap::<String, Vec<N>>::new();
    runs.for_each(|(reason, names)| groups.entry(reason).or_default().extend(names));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, names)| Reverse(names.len()));
    groups.into_iter().map(|(reason, names)| (some(&names), reason)).collect()
}

/// Such groups under a heading. With none, there is no line.
pub(crate) fn listed(heading: &str, colour: AnsiColor, groups: &[(String, String)], palette: Palette) -> Vec<String> {
    let heading = (!groups.is_empty()).then(|| palette.paint(colour.on_default().bold(), heading));
    let lines = groups.iter().map(|(names, reason)| format!("  {names}\n    {}", Printable(reason)));
    heading.into_iter().chain(lines).collect()
}

/// The first few names, and how many more there are.
pub(crate) fn some(names: &[impl ToString]) -> String {
    let named: Vec<String> = names.iter().take(NAMED).map(ToString::to_string).collect();
    let named = Printable(&named.join(", ")).to_string();
    if names.len() > NAMED { format!("{named} and {} more", grouped(names.len() - NAMED)) } else { named }
}
