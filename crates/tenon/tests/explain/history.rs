//! `tenon history`, from files.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../../docs/example/history.yaml");

/// The exit code, the output and the messages.
fn history(arguments: &str, file: &str) -> (i32, String, String) {
    let saved = tempfile::NamedTempFile::new().unwrap();
    fs::write(&saved, file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().arg("history").args(arguments.split_whitespace()).arg("-f").arg(saved.path());
    let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn records(arguments: &str, file: &str) -> Vec<Value> {
    let (_, output, errors) = history(&format!("{arguments} -o json"), file);
    serde_json::from_str::<Value>(&output).expect(&errors)["records"].as_array().unwrap().clone()
}

fn page(namespace: &str, version: &str, lines: &str) -> Value {
    let metadata = json!({"name": "tenon-history-3", "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version, "records": lines}})
}

#[test]
fn each_question_gets_its_records_oldest_first() {
    let life = "Launched Evicted Removed";
    for (question, expected) in [
        ("", "Launched Launched Evicted Removed NotLaunched"),
        ("node/ip-10-0-3-7", life),
        ("nodeclaim default-x7k2p", life),
        ("node/other", ""),
        ("nodepool/gpu", "NotLaunched"),
        ("deploy api -n shop", "Launched Launched Evicted Removed"),
        ("deployment/api", ""),
        ("job/ml/train", "NotLaunched"),
        ("-n ml", "NotLaunched"),
        ("pod/shop/api-7d4b9-2xkqz", "Evicted Removed"),
        ("--since 2026-01-05T03:11:00Z --until 2026-01-05T04:12:40+01:00", "Launched Evicted Removed"),
        ("--since 2026-01-06", ""),
    ] {
        let actions: Vec<_> =
            records(question, EXAMPLE).iter().map(|it| it["action"].as_str().unwrap().to_owned()).collect();
        assert_eq!(actions.join(" "), expected, "{question}");
    }
}

#[test]
fn its_own_output_is_read_again_and_an_age_counts_from_when_that_was_taken() {
    for format in ["json", "yaml"] {
        assert_eq!(records("", &history(&format!("-o {format}"), EXAMPLE).1), records("", EXAMPLE), "{format}");
    }
    let saved = json!({"kind": "History", "takenAt": "2026-01-05T09:30:00Z", "records": records("", EXAMPLE)});
    assert_eq!(records("--since 1h", &saved.to_string()).len(), 1);
}

#[test]
fn what_cannot_be_read_is_left_out_with_a_warning_and_no_text_steers_the_terminal() {
    let line = r#"{"id":"a","time":"2026-01-01T00:00:00Z","action":"Paused","reason":"\u001b[2J","node":"a\nb"}"#;
    let items = [page("a", "1", &format!("{line}\n{{\n[]\n")), page("b", "2", "?")];
    let file = json!({"kind": "List", "items": items}).to_string();
    let (code, output, errors) = history("", &file);
    assert!(code == 0 && output.contains(r"Paused  a\nb") && !output.contains('\u{1b}'), "{output}");
    for part in
        ["a/tenon-history-3: data.records: 2 of its records", "this release reads 1", "histories of a, b are merged"]
    {
        assert!(errors.contains(part), "{part:?} is not in:\n{errors}");
    }
    assert_eq!(records("--history-namespace b", &file).len(), 0);
}

#[test]
fn bad_input_gives_exit_code_2() {
    for (arguments, file, message) in [
        ("", "kind: Pod", "the input has no history"),
        ("--since 03:12", EXAMPLE, "write a time with its offset"),
        ("--since 1h --until 2h", EXAMPLE, "later than --until"),
        ("web", EXAMPLE, "must be KIND/NAME"),
        ("--context a", EXAMPLE, "need --from-cluster"),
    ] {
        let (code, output, errors) = history(arguments, file);
        assert!(code == 2 && output.is_empty() && errors.contains(message), "{errors}");
    }
}
