//! `tenon explain`, and what else shows a decision before it is made.
#![cfg(test)]

mod history;
mod manual;
mod nodes;
mod objects;
mod pods;
mod pools;
mod rehearsal;
mod rollouts;
mod workloads;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

fn here(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/explain").join(file)
}

fn cases(file: &str) -> Vec<Value> {
    serde_saphyr::from_str(&std::fs::read_to_string(here(file)).unwrap()).unwrap()
}

fn run(arguments: &str, objects: &[Value]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().args(arguments.split_whitespace()).args(["-f", "-", "--catalog"]).arg(here("catalog.yaml"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&serde_json::to_vec(objects).unwrap()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn text(arguments: &str, objects: &[Value]) -> String {
    let output = run(arguments, objects);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(arguments: &str, objects: &[Value]) -> Value {
    serde_json::from_str(&text(&format!("{arguments} -o json"), objects)).unwrap()
}

/// Compares what each case prints with a file, which `TENON_BLESS=1` rewrites.
fn assert_pinned(file: &str, cases: &[Value], print: impl Fn(&Value) -> String) {
    let found: Vec<_> =
        cases.iter().map(|case| format!("# {}\n{}\n", case["name"].as_str().unwrap(), print(case))).collect();
    if std::env::var_os("TENON_BLESS").is_some() {
        std::fs::write(here(file), found.concat()).unwrap();
    }
    let pinned = std::fs::read_to_string(here(file)).unwrap();
    found.iter().for_each(|text| assert!(pinned.contains(text), "{file} does not have:\n{text}"));
    assert_eq!(found.concat(), pinned);
}
