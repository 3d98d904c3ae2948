//! The scripts that a newcomer runs first.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;
use tenon_e2e::{program, repository, tenon_binary};

fn demo(binary: &Path, scratch: &TempDir) -> Command {
    let mut demo = program(repository().join("hack/demo"));
    demo.arg(binary).env("TMPDIR", scratch.path());
    demo
}

/// Every process of the demo has inherited the name of its scratch directory.
#[track_caller]
fn assert_nothing_is_left(scratch: &TempDir) {
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    let variable = format!("TMPDIR={}\0", scratch.path().display());
    for process in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()) {
        let read = |file: &str| String::from_utf8_lossy(&fs::read(process.join(file)).unwrap_or_default()).into_owned();
        assert!(!read("environ").contains(&variable), "still running: {}", read("cmdline"));
    }
}

#[test]
fn the_demo_scales_up_and_down_to_the_bills_that_were_planned() {
    let scratch = TempDir::new().unwrap();
    // This spares a minute of waiting. With no patience, a move could start before the scale-down is planned.
    let output = demo(&tenon_binary(), &scratch).env("CONSOLIDATION_PATIENCE", "10s").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));

    let prices_after = |words: &str| -> Vec<f64> {
        text.split(words).skip(1).map(|rest| rest.split_once(' ').unwrap().0.parse().unwrap()).collect()
    };
    let [up, down] = prices_after("\nThe bill is $")[..] else { panic!("{text}") };
    assert_eq!(prices_after(" pods: $"), [up], "{text}");
    assert!(down <= prices_after("would cost $")[0] && down < 0.7 * up, "{text}");
    assert!(text.ends_with("the plan promised.\n"), "{text}");
    for shown in ["$ tenon explain node/", "\nCost\n", "$ tenon simulate", "\nWith eager:"] {
        assert!(text.contains(shown), "{shown} is missing from {text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert_nothing_is_left(&scratch);
}

#[test]
fn the_demo_fails_if_the_bill_is_not_that_of_the_plan() {
    let (scratch, bin) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let wrong_planner = bin.path().join("tenon");
    let script = r#"#!/bin/sh
[ "$1" = plan ] || exec "$TENON" "$@"
"$TENON" "$@" | sed 's/pods: [$]/&1/'
"#;
    fs::write(&wrong_planner, script).unwrap();
    fs::set_permissions(&wrong_planner, fs::Permissions::from_mode(0o755)).unwrap();

    let output = demo(&wrong_planner, &scratch).env("TENON", tenon_binary()).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("but the plan promised $1"), "{output:?}");
    assert_nothing_is_left(&scratch);
}

#[test]
fn an_interrupted_demo_leaves_nothing() {
    let scratch = TempDir::new().unwrap();
    let mut running = demo(&tenon_binary(), &scratch).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
    let has_controller = lines.any(|line| line.unwrap().contains("pods running"));
    // The demo treats TERM as it does Ctrl-C, which a test that was started in the background may be made to ignore.
    let kill = Command::new("sh").args(["-c", "kill -s TERM $0", &running.id().to_string()]).status().unwrap();
    assert_eq!((has_controller, kill.success(), running.wait().unwrap().code()), (true, true, Some(130)));
    assert_nothing_is_left(&scratch);
}

/// Serves each program as the text "program", with `$SUM` as its published checksum.
const CURL: &str = r#"#!/bin/sh
while [ "$1" != --output ]; do shift; done
case $3 in *.sha256) echo "$SUM" ;; *) printf program ;; esac >"$2"
"#;

/// Runs `hack/programs` on a machine that has no conda, and lacks only kubectl.
fn install_kubectl(machine: &Path, published_sum: &str) -> Output {
    let bin = machine.join("bin");
    fs::create_dir(&bin).unwrap();
    let link = |name: &str, to: &str| {
        let found = Command::new("sh").args(["-c", "command -v $0", to]).output().unwrap().stdout;
        symlink(String::from_utf8(found).unwrap().trim(), bin.join(name)).unwrap();
    };
    "bash awk chmod cut mkdir mktemp mv rm sha256sum uname".split(' ').for_each(|name| link(name, name));
    "etcd kube-apiserver kube-scheduler kube-controller-manager helm".split(' ').for_each(|name| link(name, "sh"));
    fs::write(bin.join("curl"), CURL).unwrap();
    fs::set_permissions(bin.join("curl"), fs::Permissions::from_mode(0o755)).unwrap();

    let mut programs = Command::new(repository().join("hack/programs"));
    programs.env_clear().env("PATH", bin).env("TENON_TOOLS", machine.join("tools")).env("SUM", published_sum);
    programs.output().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_download_is_installed_only_if_it_has_the_published_checksum() {
    let right = "1310ca2c8932dbd118668bd97442558a3e1f546b5e15c69699dfbd6024f548d8";
    for (sum, is_installed) in [(right, true), (&right.replace('1', "2"), false), ("", false)] {
        let machine = TempDir::new().unwrap();
        let output = install_kubectl(machine.path(), sum);
        assert_eq!(output.status.success(), is_installed, "{output:?}");
        assert_eq!(machine.path().join("tools/bin/kubectl").exists(), is_installed);
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("SHA-256"), !is_installed);
    }
}
