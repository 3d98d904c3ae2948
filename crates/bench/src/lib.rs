//! Seeded scenarios, and the benchmarks that run them. `docs/performance.md` gives the method.

pub mod busy;
pub mod index;
pub mod leader;
pub mod live;
pub mod plans;
pub mod report;
pub mod scenario;
mod usage;

use std::fmt::Display;
use std::path::Path;

/// Why a benchmark could not be run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written, or does not hold what it should.
    #[error("{path}: {cause}")]
    File {
        /// The file.
        path: String,
        /// What is wrong.
        cause: String,
    },
    /// What is being measured misbehaved, so no figure would mean anything.
    #[error("{0}")]
    Run(String),
    /// The generator made an object that does not fit its type.
    #[error("a generated object is malformed: {0}")]
    Generated(String),
}

impl Error {
    fn in_file<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::File { path: path.display().to_string(), cause: cause.to_string() }
    }

    fn generated(cause: impl Display) -> Self {
        Self::Generated(cause.to_string())
    }
}

/// The upper of the two middle values, if their number is even.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// One line of a Markdown table.
fn row<T: Display>(cells: impl IntoIterator<Item = T>) -> String {
    cells.into_iter().fold("|".to_owned(), |line, cell| format!("{line} {cell} |"))
}

/// The two lines that head a Markdown table.
fn header(titles: &[&str]) -> String {
    format!("{}\n|{}", row(titles), "---|".repeat(titles.len()))
}
