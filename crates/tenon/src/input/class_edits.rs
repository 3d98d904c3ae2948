//! Whether an edit of an EC2NodeClass makes its nodes drift.

use std::collections::BTreeMap;

use tenon_ec2::EC2NodeClass;
use tenon_ec2::names::drift;
use tenon_manifests::{EditedNodeClass, Manifests, Printable};

use crate::output;

/// The classes whose nodes drift, each with the reason. Warns of each edit whose effect only AWS could tell.
pub(super) fn drifted(manifests: &Manifests) -> BTreeMap<String, &'static str> {
    let mut drifted = BTreeMap::new();
    for (name, EditedNodeClass { before, after, after_as_in_snapshot }) in
        manifests.edited_node_classes::<EC2NodeClass>()
    {
        let known = after_as_in_snapshot.as_ref().unwrap_or(after);
        let (old, new) = (&before.spec, &known.spec);
        let unknown = |why: &str| {
            output::warn(format_args!("EC2NodeClass {}: {why}, so that is not played out", Printable(name)))
        };
        if before.drift_hash("") != known.drift_hash("") {
            drifted.insert(name.into(), drift::NODE_CLASS);
        } else if old.ami_selector_terms != new.ami_selector_terms {
            drifted.insert(name.into(), drift::AMI);
        } else if old.subnet_selector_terms != new.subnet_selector_terms
            || old.security_group_selector_terms != new.security_group_selector_terms
            || old.capacity_reservation_selector_terms != new.capacity_reservation_selector_terms
        {
            unknown("only AWS can tell whether its new selector terms find other subnets, groups or reservations");
        } else if known.drift_hash("") != after.drift_hash("") {
            unknown("a snapshot keeps no user data, tags or the like, and an edit of those replaces every node");
        }
    }
    drifted
}
