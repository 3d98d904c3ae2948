//! Labels and allocatable, against those that Karpenter's documentation publishes.

use std::collections::BTreeMap;

use serde::Deserialize;
use tenon_ec2::names::{label, resource};
use tenon_ec2::{ShapeSettings, Shaper, built_in};
use tenon_model::{Quantity, keys};

use crate::{class, reference};

/// The first two are taken from the same tables, so their agreement shows nothing. The documentation leaves out the rest.
const NOT_COMPARED: [&str; 4] =
    ["karpenter.k8s.aws/instance-network-bandwidth", resource::POD_ENI, keys::REGION, label::TENANCY];

/// It is EC2's own figure in other units. The two sources give different figures for a few whole families, so
/// it is counted by itself.
const CLOCK_SPEED: &str = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    instance_types: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    labels: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
}

#[test]
fn nearly_every_type_has_the_published_labels_and_allocatable() {
    let Some(path) = reference("ec2-expected.json") else { return };
    let table: Table = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let shaper = Shaper::new(&class("{}").spec, &ShapeSettings::in_region("us-east-1")).unwrap();
    let specs: BTreeMap<_, _> = built_in().specs().map(|spec| (&spec.name, spec)).collect();
    let (mut compared, mut differing, mut only_in_clock_speed) = (0, 0, 0);
    for entry in &table.instance_types {
        let Some(spec) = specs.get(&entry.name) else { continue };
        let ours = shaper.instance_type(spec, None, Vec::new());
        let mut sides = BTreeMap::<&str, [Option<String>; 2]>::new();
        let mut note = |side: usize, key, value: String| sides.entry(key).or_default()[side] = Some(value);
        ours.labels.iter().for_each(|(key, value)| note(0, &**key, value.to_string()));
        ours.allocatable.iter().for_each(|(key, amount)| note(0, &**key, amount.to_string()));
        entry.labels.iter().for_each(|(key, value)| note(1, key, value.clone()));
        entry.allocatable.iter().for_each(|(key, text)| note(1, key, text.parse::<Quantity>().unwrap().to_string()));
        sides.retain(|key, [ours, theirs]| ours != theirs && !NOT_COMPARED.contains(key));
        compared += 1;
        if !sides.is_empty() {
            *(if sides.keys().eq([&CLOCK_SPEED]) { &mut only_in_clock_speed } else { &mut differing }) += 1;
            println!("{}, ours and published: {sides:?}", entry.name);
        }
    }
    let agreeing = compared - differing - only_in_clock_speed;
    println!("{agreeing} of {compared} types agree, and {only_in_clock_speed} more in all but the clock speed");
    assert!(compared > 1000, "only {compared} types are in both");
    assert!(differing * 200 <= compared, "{differing} of {compared} types differ, which is over 0.5%");
    assert!(only_in_clock_speed * 20 <= compared, "{only_in_clock_speed} of {compared} clock speeds differ");
}
