//! The taint that makes a node the last resort of evicted pods: one that is next to go, or a replacement during its
//! move.

use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tenon_model::keys::LAST_RESORT_TAINT;

use super::handle::Writer;
use crate::error::{self, Error};
use crate::objects::{NodeExt, ObjectExt};
use crate::state::Subresource;

const AT_ONCE: usize = 8;

/// Gives the taint to those of `nodes` that should have it, and takes it off the others. A surplus node's says since
/// when it is.
pub(crate) async fn set(
    writer: &Writer,
    mut nodes: Vec<Arc<Node>>,
    surplus_since: Option<Timestamp>,
    is_wanted: impl Fn(&Node) -> bool,
) -> Result<(), Error> {
    nodes.retain(|node| !node.is_deleting() && node.has_taint(LAST_RESORT_TAINT) != is_wanted(node));
    let taint = Taint {
        key: LAST_RESORT_TAINT.into(),
        effect: "PreferNoSchedule".into(),
        time_added: surplus_since.map(Time),
        value: None,
    };
    let change = |node: &mut Node| {
        if is_wanted(node) { node.add_taint(&taint) } else { node.remove_taint(LAST_RESORT_TAINT) }
    };
    let edits = nodes.iter().map(|node| writer.edit(&**node, Subresource::Main, change));
    error::all(stream::iter(edits).buffer_unordered(AT_ONCE).collect().await)
}
