//! The scripts that a newcomer runs first.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;
use tenon_e2e::{program, repository, tenon_binary};

#[test]
fn the_demo_runs_every_pod_prints_the_bill_and_leaves_nothing() {
    let scratch = TempDir::new().unwrap();
    let mut demo = program(repository().join("hack/demo"));
    let output = demo.arg(tenon_binary()).env("TMPDIR", scratch.path()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    assert!(text.contains("pods run on") && text.contains("an hour") && text.contains("gpu-8"), "{text}");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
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
