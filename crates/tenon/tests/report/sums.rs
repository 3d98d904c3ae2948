//! The groups add up to the bill as it is printed.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::{Run, commitment, merged, node, owner, pod, pool, tenon, with_metadata};

/// A figure such as `1,234.56`, in units of its last place.
fn exact(figure: &str) -> u128 {
    figure.replace([',', '.'], "").parse().unwrap_or_else(|_| panic!("{figure:?} is no figure"))
}

fn nanos(dollars: &Value) -> u128 {
    (dollars.as_f64().unwrap() * 1e9).round() as u128
}

fn sum(rows: &Value, field: &str) -> u128 {
    rows.as_array().unwrap().iter().map(|row| nanos(&row[field])).sum()
}

/// The cells of the first table.
fn cells_of_table(table: &str) -> Vec<Vec<&str>> {
    let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
    rows.map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect()
}

fn cells_of_page(page: &str) -> Vec<Vec<&str>> {
    let rows = page.split("</table>").next().unwrap().split("<th scope=\"row\">").skip(1);
    rows.map(|row| row.split("<td>").map(|cell| cell.split('<').next().unwrap()).collect()).collect()
}

/// Returns the JSON.
#[track_caller]
fn assert_adds_up(print: impl Fn(&str) -> Run) -> Value {
    let report = print("json").json();
    let (bill, list) = (nanos(&report["billPerHour"]), nanos(&report["billAtListPricesPerHour"]));
    assert_eq!([sum(&report["groups"], "costPerHour"), sum(&report["groups"], "listPerHour")], [bill, list]);
    assert!(nanos(&report["savingPerHour"]) <= sum(&report["savings"], "perHour"), "{report:#}");
    assert!(sum(&report["savings"], "perHour") <= bill, "{report:#}");

    let cents = |nanos: u128| (nanos * 730 + 5_000_000) / 10_000_000;
    let (table, page, csv) = (print("table").stdout, print("html").stdout, print("csv").stdout);
    for mut rows in [cells_of_table(&table), cells_of_page(&page)] {
        let total = rows.pop().unwrap();
        assert_eq!([2, 3, 4].map(|at| exact(total[at])), [(bill + 50_000) / 100_000, cents(bill), cents(list)]);
        for at in 2..5 {
            assert_eq!(rows.iter().map(|row| exact(row[at])).sum::<u128>(), exact(total[at]), "{table}");
        }
    }
    let column = |at: usize| csv.lines().skip(1).map(|line| exact(line.split(',').nth(at).unwrap())).sum::<u128>();
    assert_eq!([3, 4, 5, 6].map(column), [bill, cents(bill), list, cents(list)], "{csv}");
    report
}

/// `released-snapshot.json` is what the first release's `tenon snapshot` wrote of a real control plane, on which its
/// controller had launched the nodes with the fake provider. It is never to be written anew.
#[test]
fn the_groups_add_up_on_a_snapshot_of_the_first_release() {
    let files = [("snapshot.json", include_str!("released-snapshot.json").to_owned())];
    for (by, first) in [("namespace", "ml"), ("nodepool", "gpu"), ("label:team", "research")] {
        let report =
            assert_adds_up(|format| Run::with_files(&format!("report -f snapshot.json --by {by} -o {format}"), &files));
        // That release's own plan gives the same two figures.
        assert_eq!([&report["billPerHour"], &report["savingPerHour"]], [2.364, 0.384]);
        assert_eq!(report["groups"][0]["name"], first);
    }
}

/// It has full, empty, overfull and unpriced nodes, and up to more namespaces than a table shows.
fn random_cluster(seed: u8) -> Vec<Value> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut below = move |bound: u32| random.next_u32() % bound;
    let (mut objects, namespaces) =
        (vec![pool("default"), pool("other")], if seed.is_multiple_of(4) { 500 } else { 2 + below(6) });
    for index in 0..below(40) {
        let (name, kind) = (format!("node-{index}"), ["small", "large", "large", "gpu", "retired"][below(5) as usize]);
        let labels = json!({
            "karpenter.sh/nodepool": ([Some("default"), Some("default"), Some("other"), None][below(4) as usize]),
            "karpenter.sh/capacity-type": (["on-demand", "on-demand", "spot"][below(3) as usize]),
        });
        objects.push(with_metadata(node(&name, kind), "labels", labels));
        for number in 0..below(9) {
            let requests = json!({"cpu": format!("{}m", below(2_500)), "memory": below(4_000_000_000)});
            let requests = merged(requests, json!({"nvidia.com/gpu": (kind == "gpu").then(|| below(2))}));
            let pod = pod(&format!("team-{}/pod-{index}-{number}", below(namespaces)), &name, requests);
            let patch = match below(12) {
                0 => json!({"ownerReferences": owner("DaemonSet")}),
                1 => json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
                2 => json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
                _ => json!({"labels": {"tier": (below(3) > 0).then(|| format!("tier-{}", below(4)))}}),
            };
            objects.push(merged(pod, json!({"metadata": patch})));
        }
    }
    for index in 0..below(3) {
        let spec = match below(2) {
            0 => json!({"type": "ComputeSavingsPlan", "discount": format!("{}%", 10 + below(50))}),
            _ => json!({"type": "ReservedInstances", "instanceType": "large", "count": 1 + below(7)}),
        };
        let dollars = format!("{}.{:03}", 1 + below(6), below(1_000));
        objects.push(commitment(&format!("prepaid-{index}"), merged(spec, json!({"dollarsPerHour": dollars}))));
    }
    objects
}

#[test]
fn the_groups_of_random_clusters_add_up_in_every_format() {
    let mut seen = String::new();
    for seed in 0..24 {
        println!("seed {seed}");
        let (objects, by) =
            (random_cluster(seed), ["namespace", "nodepool", "namespace", "tier"][usize::from(seed % 4)]);
        let report = assert_adds_up(|format| tenon(&format!("report --by {by} -o {format}"), &objects));
        seen += &format!("{report}{}", if report["groups"].as_array().unwrap().len() > 55 { "many" } else { "" });
    }
    crate::assert_has(&seen, &["unusedCommitments", "ungrouped", "ifAllowed", "emptyNodes", "retired", "many"]);
}
