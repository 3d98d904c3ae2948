//! A report's groups for a spreadsheet. There is no row for the total, so a column's sum is the bill.

use std::io::{self, Write};

use tenon_manifests::Printable;

use super::groups::{Group, Kind};
use super::rounding::Unit;

const MONTHS: &str = "january february march april may june july august september october november december";

pub(super) fn write(out: &mut dyn Write, groups: &[Group<'_>]) -> io::Result<()> {
    let (costs, lists) = (groups.iter().map(|group| group.cost), groups.iter().map(|group| group.list));
    let (hour, month) = (Unit::EXACT_HOUR, Unit::MONTH);
    let columns = [hour.column(costs.clone()), month.column(costs), hour.column(lists.clone()), month.column(lists)];
    writeln!(out, "name,kind,pods,costPerHour,costPerMonth,listPerHour,listPerMonth")?;
    for (index, group) in groups.iter().enumerate() {
        let name = if group.kind == Kind::Workloads { as_text(group.name) } else { group.name.into() };
        let figures = columns.each_ref().map(|column| column[index].as_str()).join(",");
        writeln!(out, "{name},{},{},{figures}", <&str>::from(group.kind), group.pods)?;
    }
    Ok(())
}

/// Quotes keep a name in its cell, but only an apostrophe keeps it from being read as a formula, a number or a date.
fn as_text(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let (word, rest) = lower.split_at(lower.find(|c: char| !c.is_alphabetic()).unwrap_or(lower.len()));
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(word));
    let is_date = is_month && rest.contains(|c: char| c.is_ascii_digit());
    let is_converted = word.is_empty() || is_date || ["true", "false"].contains(&&*lower);
    format!("\"{}{}\"", if is_converted { "'" } else { "" }, Printable(name).to_string().replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_a_spreadsheet_would_convert_get_an_apostrophe() {
        for name in ["=1+1", "+1", "-a", "@a", "007", "1e5", "2026-01-02", "mar-1", "Sept2", "TRUE", " =1", ""] {
            assert_eq!(as_text(name), format!("\"'{name}\""));
        }
        for name in ["shop", "marketing-2", "may", "a,b", "idle"] {
            assert_eq!(as_text(name), format!("\"{name}\""));
        }
        assert_eq!(as_text("a\"b\n=1"), "\"a\"\"b\\n=1\"");
    }
}
