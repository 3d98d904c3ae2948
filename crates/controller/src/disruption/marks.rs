//! The taint that keeps evicted pods off the nodes that are next to go.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Taint};
use tenon_cluster::LEAVING_SOON_TAINT;
use tenon_model::Text;
use tenon_runtime::chain;

use super::LONGEST_WAIT;
use crate::context::Context;
use crate::error;
use crate::objects::{NodeExt, ObjectExt};
use crate::writes::Part;

const AT_ONCE: usize = 8;

/// Marks these Nodes and no others. A mark only saves evictions, so a failure stops nothing.
pub(super) async fn keep(context: &Context, wanted: &BTreeSet<Text>) {
    let is_wrong =
        |node: &Node| !node.is_deleting() && node.has_taint(LEAVING_SOON_TAINT) != wanted.contains(node.name());
    let wrong: Vec<_> = context.state().nodes.iter().filter(|node| is_wrong(node)).cloned().collect();
    let mark = Taint { key: LEAVING_SOON_TAINT.into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
    let change = |node: &mut Node| {
        if wanted.contains(node.name()) { node.add_taint(&mark) } else { node.remove_taint(LEAVING_SOON_TAINT) }
    };
    let edits = wrong.iter().map(|node| context.edit(&**node, Part::Main, change));
    if let Err(error) = error::all(stream::iter(edits).buffer_unordered(AT_ONCE).collect().await) {
        tracing::error!(error = chain(&error), "cannot mark the nodes that are next to go");
        context.queues.decisions.again_after(LONGEST_WAIT);
    }
}
