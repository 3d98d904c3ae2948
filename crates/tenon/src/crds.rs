//! `tenon crds`.

use std::process::ExitCode;

use crate::output::{self, Outcome};

pub(crate) fn run() -> Outcome {
    let crds = tenon_api::crds().into_iter().chain([tenon_ec2::crd()]);
    let documents = crds.map(|crd| output::yaml(&crd)).collect::<Result<Vec<_>, _>>()?;
    output::print(|out| documents.iter().try_for_each(|document| write!(out, "---\n{document}")))?;
    Ok(ExitCode::SUCCESS)
}
