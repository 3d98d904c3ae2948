//! The metrics, the alerts and the dashboard, as promtool and a real Prometheus see them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};

use serde_json::{Value, json};
use tenon_e2e::{
    Cluster, Process, Tenon, chart, daemon_set, deployment, free_port, http_get, install_prometheus, pool, program,
    repository,
};

use super::outcome;

fn alerts() -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&fs::read_to_string(chart().join("files/alerts.yaml")).unwrap()).unwrap();
    file["groups"][0]["rules"].as_array().unwrap().clone()
}

fn manual() -> String {
    fs::read_to_string(repository().join("docs/metrics.md")).unwrap()
}

#[test]
fn each_alert_fires_when_it_should_and_is_in_the_manual() {
    install_prometheus();
    let cases = repository().join("test/tests/e2e/production/alerts.yaml");
    let (code, report) = outcome(program("promtool").args(["test", "rules"]).arg(&cases));
    assert_eq!(code, 0, "{report}");
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(fs::read_to_string(&cases).unwrap().contains(name) && manual().contains(name), "{name}");
    }
}

struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    fn scraping(cluster: &Cluster, tenon: &Tenon) -> Self {
        let targets = json!([{"targets": [format!("127.0.0.1:{}", tenon.metrics_port())]}]);
        let job = json!({"job_name": "karpenter", "scrape_interval": "1s", "static_configs": targets});
        let (port, mut command) = (free_port(), program("prometheus"));
        command.arg("--config.file").arg(cluster.file("prometheus.yaml", json!({"scrape_configs": [job]})));
        command.arg("--storage.tsdb.path").arg(cluster.directory().join("tsdb"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        Self { port, _process: cluster.spawn("prometheus", &mut command) }
    }

    fn has_data(&self, query: &str) -> bool {
        let query = query.replace("$__rate_interval", "10m").replace("$controller", "provisioner");
        let any = ["$nodepool", "$arch", "$capacity_type", "$instance_type", "$zone"];
        let query = any.iter().fold(query.replace("$distribution_filter", "zone"), |query, it| query.replace(it, ".+"));
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = http_get(self.port, &format!("/api/v1/query?query={escaped}")).unwrap_or("null".into());
        let answer: Value = serde_json::from_str(&answer).unwrap();
        answer["data"]["result"].as_array().into_iter().flatten().any(|series| series["value"][1] != "NaN")
    }
}

fn queries(dashboard: &Value) -> Vec<&str> {
    let parts = ["panels", "targets"].into_iter().filter_map(|key| dashboard[key].as_array()).flatten();
    parts.flat_map(queries).chain(dashboard["expr"].as_str()).collect()
}

/// Launches under a commitment, fails a launch, evicts and consolidates.
fn live_a_little(cluster: &Cluster) {
    let pool = pool("default").spec("{limits: {cpu: 100, memory: 1Ti}, disruption: {consolidateAfter: 0s}}");
    let daemon = daemon_set("agent").container("resources: {limits: {cpu: 1}}");
    cluster.apply(format!("{pool}{daemon}{}", deployment("web", 3).one_per_node()));
    cluster.apply(
        "{apiVersion: tenon.sh/v1alpha1, kind: Commitment, metadata: {name: prepaid}, \
          spec: {type: ReservedInstances, instanceType: memory-8, count: 1, dollarsPerHour: '0.3'}}",
    );
    cluster.wait_for_running("web", 3);
    cluster.apply(deployment("web", 2).one_per_node());
    cluster.wait_until("the empty node is gone", || cluster.claims().len() == 2);
}

/// The type and the label names of each metric that has a series.
fn families(scrape: &str) -> BTreeMap<&str, (&str, BTreeSet<&str>)> {
    let (mut families, mut current) = (BTreeMap::new(), ("", ""));
    for line in scrape.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            current = declaration.split_once(' ').unwrap();
        } else if !line.starts_with('#') {
            let pairs = line.split_once('{').into_iter().flat_map(|(_, labels)| labels.split("\","));
            let names =
                pairs.filter_map(|pair| Some(pair.split_once('=')?.0)).filter(|it| !["le", "quantile"].contains(it));
            families.entry(current.0).or_insert((current.1, BTreeSet::new())).1.extend(names);
        }
    }
    families
}

fn assert_is_as_the_manual_says(scrape: &str) {
    let manual = manual() + &fs::read_to_string(repository().join("docs/aws.md")).unwrap();
    for (name, (kind, labels)) in families(scrape) {
        let mut rows = manual.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
        let row = rows.find(|cells| cells.len() > 4 && cells[1].contains(&format!("`{name}`"))).expect(name);
        assert_eq!(row[2], kind, "{name}");
        let stated: BTreeSet<&str> = row[3].split('`').skip(1).step_by(2).collect();
        if row[3].starts_with("a Node's") {
            assert!(labels.is_superset(&stated) && labels.contains("node_name"), "{name}: {labels:?}");
        } else {
            // This build may know no commit.
            assert!(
                stated.difference(&labels).all(|it| *it == "commit") && labels.is_subset(&stated),
                "{name}: {labels:?}"
            );
        }
    }
}

#[test]
fn a_run_gives_every_panel_data_and_a_scrape_that_promtool_and_the_manual_agree_with() {
    install_prometheus();
    let cluster = Cluster::start();
    cluster.set_faults("failed-launches=1");
    let tenon = cluster.tenon().start();
    let prometheus = Prometheus::scraping(&cluster, &tenon);
    cluster.wait_until("Prometheus scrapes the controller", || prometheus.has_data("up == 1"));
    live_a_little(&cluster);

    let karpenters = fs::read_dir(repository().join("../shared/data/upstream/dashboards")).into_iter().flatten();
    for path in karpenters.map(|entry| entry.unwrap().path()).chain([chart().join("files/dashboard.json")]) {
        let dashboard: Value = serde_json::from_reader(File::open(path).unwrap()).unwrap();
        let queries = queries(&dashboard);
        assert!(queries.len() > 5);
        // One of Karpenter's is for the node exporter.
        for query in queries.into_iter().filter(|query| !query.contains("node_boot_time_seconds")) {
            cluster.wait_until(&format!("{query} gives data"), || prometheus.has_data(query));
        }
    }
    assert!(prometheus.has_data("count(karpenter_nodes_allocatable{resource_type='cpu'}) >= 2"));
    assert!(prometheus.has_data("karpenter_nodes_total_daemon_limits{resource_type='cpu', managed='true'} == 1"));
    assert!(prometheus.has_data("karpenter_pods_state{owner=~'/apis/apps/v1/namespaces/default/replicasets/web-.+'}"));
    assert!(prometheus.has_data("karpenter_nodepools_cost_total > 0"));

    assert_promtool_and_the_manual_agree(&cluster, &tenon);
}

pub(crate) fn assert_promtool_and_the_manual_agree(cluster: &Cluster, tenon: &Tenon) {
    install_prometheus();
    let scrape = tenon.metrics();
    assert_is_as_the_manual_says(&scrape);
    let input = File::open(cluster.file("scrape.txt", &scrape)).unwrap();
    let (_, report) = outcome(program("promtool").args(["check", "metrics"]).stdin(input));
    let is_forced = |line: &&str| line.starts_with("karpenter_") && line.contains("suffix");
    assert_eq!(report.lines().filter(|line| !is_forced(line)).collect::<Vec<_>>(), [""; 0]);
}
