//! Figures over time, as SVG.

use std::io::{self, Write};

use crate::page::Escaped;
use crate::words::{money, span};

/// The plot's size, and the room that is left of it for labels.
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 160.0;
const MARGIN: f64 = 56.0;
/// The times, in seconds, at which the axis may have its marks.
const TIME_STEPS: [u64; 14] = [1, 5, 15, 30, 60, 120, 300, 900, 1_800, 3_600, 10_800, 43_200, 86_400, 604_800];

pub(super) struct Series<'a> {
    pub(super) name: &'a str,
    /// Each figure holds from its second until the next one's.
    pub(super) points: Vec<(u64, f64)>,
}

/// The axis of figures starts at zero, so that a difference looks as large as it is.
pub(super) fn write(out: &mut dyn Write, title: &str, seconds: u64, all: &[Series<'_>]) -> io::Result<()> {
    let most = all.iter().flat_map(|series| &series.points).map(|(_, figure)| *figure).fold(0.0, f64::max);
    let step = round_step(if most > 0.0 { most / 4.0 } else { 1.0 });
    let marks = (most / step).ceil().max(1.0);
    let (x, y) =
        (|second: u64| second as f64 / seconds as f64 * WIDTH, |figure: f64| HEIGHT * (1.0 - figure / (marks * step)));
    let (width, height) = (WIDTH + MARGIN + 24.0, HEIGHT + 34.0);
    writeln!(
        out,
        "<h2>{title}</h2>\n<svg role=\"img\" aria-label=\"{title}\" viewBox=\"-{MARGIN} -10 {width} {height}\">"
    )?;
    let decimals = (-step.log10()).ceil().max(0.0) as usize;
    for figure in (0..=marks as u32).map(|mark| f64::from(mark) * step) {
        let (level, label) = (y(figure), money(figure, decimals));
        writeln!(
            out,
            "<path class=\"grid\" d=\"M0 {level:.1}H{WIDTH}\"/><text class=\"figure\" x=\"-8\" y=\"{level:.1}\">{label}</text>"
        )?;
    }
    let time_step = TIME_STEPS.into_iter().find(|step| seconds / step <= 10).unwrap_or(seconds);
    for second in (0..=seconds / time_step).map(|mark| mark * time_step) {
        writeln!(out, "<text class=\"time\" x=\"{:.1}\" y=\"{}\">{}</text>", x(second), HEIGHT + 18.0, span(second))?;
    }
    for (index, Series { name, points }) in all.iter().enumerate() {
        write!(
            out,
            "<path class=\"line run{index}\" d=\"M0 {:.1}",
            y(points.first().map_or(0.0, |(_, figure)| *figure))
        )?;
        for pair in points.windows(2).filter(|pair| pair[0].1 != pair[1].1) {
            write!(out, "H{:.1}V{:.1}", x(pair[1].0), y(pair[1].1))?;
        }
        writeln!(out, "H{WIDTH}\"><title>{}</title></path>", Escaped(name))?;
    }
    writeln!(out, "</svg>")
}

/// The least of 1, 2 or 5 times a power of ten that is no less.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| *step >= least).unwrap_or(10.0 * power)
}
