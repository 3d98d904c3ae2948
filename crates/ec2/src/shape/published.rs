//! The figures that AWS publishes in tables and that EC2's API does not give.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// What the tables say of one type.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Published {
    pub(super) network_bandwidth_mbps: Option<u32>,
    pub(super) branch_interfaces: u32,
}

/// The figures of a type, unless it is newer than the tables.
pub(super) fn published(name: &str) -> Option<Published> {
    static TABLE: LazyLock<HashMap<&str, Published>> =
        LazyLock::new(|| serde_json::from_str(include_str!("../../data/published.json")).unwrap_or_default());
    TABLE.get(name).copied()
}
