//! What nodes and claims count against a CapacityQuota.

use tenon_api::CapacityQuota;

use crate::claims::{LAUNCHED, claim};
use crate::{World, named, node};

const IN_ZONE_A: &str = "labels: {topology.kubernetes.io/zone: a}";

fn quota(cores: u32) -> CapacityQuota {
    let selector = "selector: {matchLabels: {topology.kubernetes.io/zone: a}}";
    named("zone-a", &format!("spec: {{{selector}, limits: {{resources: {{cpu: {cores}}}}}}}"))
}

fn cores_used(world: &mut World) -> i64 {
    let snapshot = world.snapshot();
    snapshot.usage.against(&snapshot.caps[0].id, &[]).units()
}

#[test]
fn a_claim_counts_at_its_largest_option_until_it_is_launched_and_once_with_its_node() {
    let (mut world, labels) = (World::live(), format!("metadata: {{{IN_ZONE_A}}}"));
    assert_eq!(cores_used(world.add(quota(99)).add(claim(&[]))), 8);
    let elsewhere = "spec: {requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}";
    assert_eq!(cores_used(world.add(claim(&[elsewhere]))), 0);
    assert_eq!(cores_used(world.add(claim(&[LAUNCHED, &labels]))), 5);
    assert_eq!(cores_used(world.add(node(&labels))), 4);
}

#[test]
fn a_quota_that_comes_later_counts_the_nodes_that_were_there() {
    let mut world = World::live();
    world.add(node(&format!("metadata: {{{IN_ZONE_A}}}"))).snapshot();
    assert_eq!(cores_used(world.add(quota(99))), 4);
}

#[test]
fn an_edit_of_a_quota_calls_for_a_new_plan_and_its_status_does_not() {
    let mut world = World::live();
    world.add(quota(1)).0.take_changes();
    let changes = world.add(CapacityQuota { status: Some(Default::default()), ..quota(1) }).0.take_changes();
    assert!(!changes.capacity && !changes.rules && changes.optional_kinds.contains("CapacityQuota"));
    let changes = world.add(quota(2)).0.take_changes();
    assert!(changes.capacity && changes.rules);
}
