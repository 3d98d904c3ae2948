//! Runs `tenon plan` on the cases in `rules/`, each of which shows one rule.
//!
//! A case is written in the shorthand of [`input::Input`], which becomes ordinary manifests and a catalog file, and is
//! judged by [`expect::Expect`]. `$zone`, `$host`, `$type`, `$capacity` and `$pool` stand for the well-known label keys.
//! `TENON_CASE=WORDS` runs only the cases whose rule contains those words. The files of a failing case are kept.

#![cfg(test)]

mod expect;
mod input;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;
use tenon_model::keys;

const SHORT_KEYS: [(&str, &str); 5] = [
    ("$zone", keys::ZONE),
    ("$host", keys::HOSTNAME),
    ("$type", keys::INSTANCE_TYPE),
    ("$capacity", keys::CAPACITY_TYPE),
    ("$pool", keys::NODE_POOL),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    rule: String,
    /// More arguments for `tenon plan`.
    #[serde(default)]
    args: Vec<String>,
    given: input::Input,
    expect: expect::Expect,
}

fn run(case: &Case, folder: &Path) -> Result<(), String> {
    let documents: String = case.given.manifests().iter().map(|object| format!("---\n{object:#}\n")).collect();
    fs::write(folder.join("input.yaml"), documents).unwrap();
    fs::write(folder.join("catalog.json"), format!("{:#}\n", case.given.catalog())).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tenon"))
        .args(["plan", "-f", "input.yaml", "--catalog", "catalog.json", "-o", "json"])
        .args(&case.args)
        .current_dir(folder)
        .env_clear()
        .output()
        .unwrap();
    let plan = serde_json::from_slice(&output.stdout)
        .map_err(|error| format!("no plan ({error}): {}", String::from_utf8_lossy(&output.stderr)))?;
    case.expect.judge(&plan, output.status.code())
}

fn run_file(path: &Path, wanted: &str) -> Vec<Result<(), String>> {
    let text = SHORT_KEYS.iter().fold(fs::read_to_string(path).unwrap(), |text, (short, key)| text.replace(short, key));
    let cases: Vec<Case> = serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let outcome = |case: &Case| {
        let folder = tempfile::tempdir().unwrap();
        run(case, folder.path()).map_err(|why| format!("{}\n  {why}\n  files: {}", case.rule, folder.keep().display()))
    };
    cases.iter().filter(|case| case.rule.contains(wanted)).map(outcome).collect()
}

#[test]
fn every_case_gives_the_plan_that_it_expects() {
    let wanted = env::var("TENON_CASE").unwrap_or_default();
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/rules")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let outcomes: Vec<_> = files.iter().flat_map(|path| run_file(path, &wanted)).collect();
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    assert!(!outcomes.is_empty(), "no case was run");
    assert!(failures.is_empty(), "{} of {} cases fail:\n\n{}", failures.len(), outcomes.len(), failures.join("\n\n"));
}
