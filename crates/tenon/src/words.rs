//! Numbers as people read them.

use tenon_model::Resources;

/// A twelfth of a year, as cloud bills reckon it.
pub(crate) const HOURS_PER_MONTH: f64 = 730.0;

/// The part of `room` that is requested, from 0 to 1.
pub(crate) fn share(requests: &Resources, room: &Resources, resource: &str) -> f64 {
    let room = room.get(resource).as_f64();
    if room > 0.0 { (requests.get(resource).as_f64() / room).clamp(0.0, 1.0) } else { 0.0 }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// In its two largest units, as in `4m10s` or `2d3h`.
pub(crate) fn span(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3_600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest = parts.iter().skip_while(|(count, unit)| *count == 0 && *unit != 's').take(2);
    largest.filter(|(count, _)| *count > 0 || seconds == 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

pub(crate) fn money(dollars: f64, decimals: usize) -> String {
    grouped(format!("{dollars:.decimals$}"))
}

/// With a comma between thousands.
pub(crate) fn grouped(number: impl ToString) -> String {
    let mut digits = number.to_string();
    for position in (1..digits.find('.').unwrap_or(digits.len())).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_two_units_at_most() {
        assert_eq!([0, 59, 250, 3_600, 3_725, 183_600].map(span), ["0s", "59s", "4m10s", "1h", "1h2m", "2d3h"]);
    }

    #[test]
    fn thousands_are_grouped_after_rounding() {
        assert_eq!([grouped(0), grouped(999), grouped(1000), grouped(1_234_567)], ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([money(0.0864, 4), money(999.999, 2)], ["0.0864", "1,000.00"]);
    }
}
