//! `tenon crds`.

use std::process::ExitCode;

use crate::output::{self, Outcome};

pub(crate) fn run() -> Outcome {
    let documents = tenon_api::crds().iter().map(output::yaml).collect::<Result<Vec<_>, _>>()?;
    output::print(|out| documents.iter().try_for_each(|document| write!(out, "---\n{document}")))?;
    Ok(ExitCode::SUCCESS)
}
