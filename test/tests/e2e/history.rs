//! From a real Prometheus's answer to a simulation.

use std::fmt::Write;
use std::fs;

use serde_json::Value;
use tenon_e2e::{
    Process, deployment, free_port, http_get, install_prometheus, pool, program, repository, tenon_binary,
};

/// 2026-01-01, at midnight.
const START: u64 = 1_767_225_600;

/// An hour of kube-state-metrics, in which `web` goes from 2 replicas to 6 and the exporter is restarted.
fn samples() -> String {
    let mut text = String::new();
    for (instance, minutes) in [("a", 0..20), ("b", 20..60)] {
        for minute in minutes {
            let (replicas, time) = (if minute < 30 { 2 } else { 6 }, START + minute * 60);
            let labels = format!("namespace=\"default\",deployment=\"web\",instance=\"{instance}\"");
            writeln!(text, "kube_deployment_spec_replicas{{{labels}}} {replicas} {time}").unwrap();
        }
    }
    text + "# EOF\n"
}

#[test]
fn the_manuals_query_gives_a_history_that_is_played() {
    install_prometheus();
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, text: String| {
        fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name)
    };
    let (data, port) = (directory.path().join("tsdb"), free_port());
    let mut backfill = program("promtool");
    backfill.args(["tsdb", "create-blocks-from", "openmetrics"]).arg(file("samples.txt", samples())).arg(&data);
    assert!(backfill.output().unwrap().status.success());
    let mut server = program("prometheus");
    server.arg("--config.file").arg(file("prometheus.yaml", String::new())).arg("--storage.tsdb.path").arg(&data);
    let _server =
        Process::spawn(server.arg(format!("--web.listen-address=127.0.0.1:{port}")), directory.path().join("log"));

    let manual = fs::read_to_string(repository().join("docs/simulate.md")).unwrap();
    let query = manual.split_once("'query=").unwrap().1.split_once('\'').unwrap().0;
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let simulate = |start: u64| {
        let path = format!("/api/v1/query_range?query={escaped}&start={start}&end={}&step=60", start + 3_540);
        let mut answers = (0..600).filter_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            http_get(port, &path).filter(|answer| answer.contains("success"))
        });
        let manifests = format!("{}\n---\n{}", pool("default"), deployment("web", 1).one_per_node());
        let mut command = program(tenon_binary());
        command.args(["simulate", "-o", "json", "-f"]).arg(file("cluster.yaml", manifests));
        command.arg("--events").arg(file("history.json", answers.next().unwrap())).output().unwrap()
    };

    let output = simulate(START);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!([&report["seconds"], &report["scaleUp"]["nodes"], &report["total"]["launched"]], [3_600, 2, 4]);
    assert!((3.9..=4.0).contains(&report["total"]["meanNodes"].as_f64().unwrap()), "{report}");
    let of_another_day = simulate(START - 86_400);
    assert_eq!(of_another_day.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&of_another_day.stderr).contains("the query has matched no series"));
}
