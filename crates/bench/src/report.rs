//! Turns the results of live runs into a table and a chart.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Error, header, row};

/// Where the results are, and where the chart goes.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The lines that `live` has printed
    #[arg(value_name = "RESULTS")]
    results: PathBuf,
    /// Also draw them, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// A title, a place in a result, and whether the chart shows it too. Less is better in each.
type Measure = (&'static str, &'static str, bool);

const MEASURES: [Measure; 10] = [
    ("First $/h", "/scaleUp/costPerHour", true),
    ("Mean $/h", "/settled/meanCostPerHour", true),
    ("Settled $/h", "/settled/costPerHour", true),
    ("Halved, mean $/h", "/halved/meanCostPerHour", false),
    ("Halved $/h", "/halved/costPerHour", false),
    ("Evictions", "/evictions", false),
    ("All bound, s", "/secondsToAllBound", true),
    ("Solving, s", "/solveSeconds", true),
    ("CPU, s", "/cpuSeconds", true),
    ("Peak MiB", "/peakMiB", true),
];

/// Of Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 4] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"];
const LABEL_WIDTH: usize = 160;
const COLUMN_WIDTH: usize = 120;
const LONGEST_BAR: f64 = 70.0;
const LINE_HEIGHT: usize = 22;

/// Prints a Markdown table, and writes the chart.
pub fn run(args: &Args) -> Result<(), Error> {
    let results = read(&args.results)?;
    println!("{}", table(&results));
    args.chart.as_ref().map_or(Ok(()), |path| fs::write(path, chart(&results)).map_err(Error::in_file(path)))
}

fn read(path: &Path) -> Result<Vec<Value>, Error> {
    parse(&fs::read_to_string(path).map_err(Error::in_file(path))?).map_err(Error::in_file(path))
}

/// By scenario, and otherwise in the order of the file.
fn parse(lines: &str) -> Result<Vec<Value>, String> {
    let results = serde_json::Deserializer::from_str(lines).into_iter().collect::<Result<Vec<Value>, _>>();
    let mut results = results.map_err(|error| error.to_string())?;
    for (index, result) in results.iter_mut().enumerate() {
        if let Some(field) = ["scenario", "controller"].into_iter().find(|field| !result[field].is_string()) {
            return Err(format!("result {} has no {field}", index + 1));
        }
        // Each phase gives the total so far.
        let evictions = ["halved", "settled"].into_iter().find_map(|phase| result[phase].get("evictions"));
        result["evictions"] = evictions.cloned().unwrap_or_default();
    }
    results.sort_by(|a, b| text(a, "scenario").cmp(text(b, "scenario")));
    if results.is_empty() { Err("has no results".into()) } else { Ok(results) }
}

fn text<'r>(result: &'r Value, field: &str) -> &'r str {
    result[field].as_str().unwrap_or_default()
}

fn figure(result: &Value, (_, place, _): &Measure) -> Option<f64> {
    result.pointer(place)?.as_f64()
}

/// Those that some result has.
fn measures(results: &[Value]) -> impl Iterator<Item = &'static Measure> {
    MEASURES.iter().filter(|measure| results.iter().any(|result| figure(result, measure).is_some()))
}

/// Three significant digits, and one more from 100 on, where bills differ by less than 1%.
fn rounded(figure: f64) -> String {
    let decimals = match figure {
        _ if figure.fract() == 0.0 => 0,
        ..1.0 => 3,
        ..10.0 => 2,
        ..1000.0 => 1,
        _ => 0,
    };
    format!("{figure:.decimals$}")
}

fn table(results: &[Value]) -> String {
    let titles: Vec<_> = ["Scenario", "Controller"].into_iter().chain(measures(results).map(|one| one.0)).collect();
    results.iter().fold(header(&titles), |table, result| {
        let names = ["scenario", "controller"].map(|field| format!("`{}`", text(result, field).replace('|', "\\|")));
        let figures = measures(results).map(|measure| figure(result, measure).map(rounded).unwrap_or_default());
        format!("{table}\n{}", row(names.into_iter().chain(figures)))
    })
}

/// A column for each measure and a bar for each result. Bars start at zero, and are to scale within a scenario.
fn chart(results: &[Value]) -> String {
    let columns: Vec<_> = (LABEL_WIDTH..).step_by(COLUMN_WIDTH).zip(measures(results).filter(|one| one.2)).collect();
    let label = |x: usize, y: usize, weight: &str, text: &str| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        format!("<text x=\"{x}\" y=\"{y}\" font-weight=\"{weight}\">{text}</text>\n")
    };
    let (mut body, mut y, mut controllers) = (String::new(), 0, Vec::new());
    for group in results.chunk_by(|a, b| a["scenario"] == b["scenario"]) {
        y += LINE_HEIGHT * 3 / 2;
        body += &label(10, y, "bold", text(&group[0], "scenario"));
        body.extend(columns.iter().map(|(x, measure)| label(*x, y, "bold", measure.0)));
        for result in group {
            y += LINE_HEIGHT;
            let controller = text(result, "controller");
            let known = controllers.iter().position(|known| *known == controller);
            let colour = COLOURS[known.unwrap_or(controllers.len()) % COLOURS.len()];
            controllers.extend(known.is_none().then_some(controller));
            body += &label(10, y, "normal", controller);
            for (x, measure) in &columns {
                let Some(value) = figure(result, measure) else { continue };
                let most = group.iter().filter_map(|other| figure(other, measure)).fold(f64::MIN_POSITIVE, f64::max);
                let (top, width) = (y - 12, (value / most * LONGEST_BAR).max(0.5));
                body +=
                    &format!("<rect x=\"{x}\" y=\"{top}\" width=\"{width:.1}\" height=\"15\" fill=\"{colour}\"/>\n");
                body += &label(x + width as usize + 5, y, "normal", &rounded(value));
            }
        }
    }
    let (width, height) = (LABEL_WIDTH + COLUMN_WIDTH * columns.len(), y + LINE_HEIGHT);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n<title>Live runs; shorter bars are better</title>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESULTS: &str = r#"{"scenario": "a", "controller": "x<y", "cpuSeconds": 2.5}
        {"scenario": "b", "controller": "z", "cpuSeconds": 500}
        {"scenario": "a", "controller": "z", "cpuSeconds": 10, "settled": {"evictions": 3}, "halved": {"evictions": 7}}"#;

    #[test]
    fn the_table_has_the_measures_that_were_taken_and_groups_runs_by_scenario() {
        let expected = "| Scenario | Controller | Evictions | CPU, s |\n|---|---|---|---|\n\
            | `a` | `x<y` |  | 2.50 |\n| `a` | `z` | 7 | 10 |\n| `b` | `z` |  | 500 |";
        assert_eq!(table(&parse(RESULTS).unwrap()), expected);
    }

    #[test]
    fn bars_are_to_scale_within_a_scenario_and_names_stay_text() {
        let chart = chart(&parse(RESULTS).unwrap());
        let bars = chart.lines().filter(|line| line.starts_with("<rect x"));
        assert_eq!(bars.filter_map(|bar| bar.split('"').nth(5)).collect::<Vec<_>>(), ["17.5", "70.0", "70.0"]);
        assert!(chart.contains(">x&lt;y<"));
    }

    #[test]
    fn a_result_must_name_its_controller() {
        assert_eq!(parse(r#"{"scenario": "a"}"#).unwrap_err(), "result 1 has no controller");
    }
}
