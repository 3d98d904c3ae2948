//! Runs side by side, and the forms in which they are printed.

use serde_json::{Value, json};

use crate::{Run, assert_has, deployment, pool, pool_of, simulate_with};

fn compare(flags: &str) -> Run {
    let events: Vec<_> =
        (0..20).map(|step| json!({"at": step * 30, "scale": "web", "replicas": 3 + step * 7 % 11})).collect();
    let objects = [pool(), deployment("web", 4, 0.7), deployment("api", 6, 1.1)];
    simulate_with(
        flags,
        &objects,
        &json!({"seconds": 600, "events": events}),
        &[("spot.json", pool_of("spot").to_string())],
    )
}

#[test]
fn the_same_input_and_seed_give_the_same_output() {
    let [first, again, other] = ["1", "1", "2"].map(|seed| compare(&format!("-o json --seed {seed}")).stdout);
    assert!(first == again && first != other, "{first}{other}");
}

#[test]
fn a_variant_gives_what_its_flags_and_files_give_alone() {
    let all = compare("-o json --variant 'spot=-f spot.json' --variant 'slow=--fake-boot-time 2m --hold off'").json();
    let alone =
        ["", "-f spot.json", "--fake-boot-time 2m --hold off"].map(|flags| compare(&format!("-o json {flags}")).json());
    let totals = |runs: [&Value; 3]| runs.map(|run| run["total"].clone());
    assert_eq!(totals([&all, &all["variants"][0], &all["variants"][1]]), totals(alone.each_ref()));
    assert!(alone[1]["total"]["meanCostPerHour"].as_f64() < alone[0]["total"]["meanCostPerHour"].as_f64());
    assert!(alone[2]["scaleUp"]["secondsToAllBound"].as_f64() > Some(120.0));
}

#[test]
fn a_controllers_own_command_line_is_taken() {
    let run = compare(
        "--cloud-provider fake --disable-leader-election --metrics-port 0 --log-level debug --batch-idle-duration 5s",
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
}

#[test]
fn the_page_has_a_line_for_each_run_in_each_chart_and_keeps_a_name_as_text() {
    let page = compare("-o html --variant '<b>\"x=-f spot.json'").stdout;
    assert_eq!((page.matches("<svg").count(), page.matches("class=\"line ").count()), (3, 6));
    assert_has(&page, &["&#60;b&#62;&#34;x", "Pending pods"]);
    assert!(!["<b>", "<script", "src=", "href=", "url(", "NaN"].iter().any(|text| page.contains(text)));
}
