//! Installing, switching, surviving and watching.

mod availability;
mod chart;
mod history;
pub(crate) mod monitoring;
mod switching;

use std::process::Command;

use tenon_e2e::Tenon;

/// A program's exit code, and all that it printed.
fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn leads(tenon: &Tenon) -> bool {
    tenon.metric("tenon_leader") == Some(1.0)
}
