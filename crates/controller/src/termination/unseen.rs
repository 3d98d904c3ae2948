//! The last look before an instance is ended. A watch that has fallen behind shows a node as empty when it is not.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tenon_model::Text;

use crate::context::Context;
use crate::error::Error;
use crate::objects::ObjectExt;

/// The UIDs of the pods that the watch has shown on these Nodes.
pub(super) fn seen(context: &Context, nodes: &[Arc<Node>]) -> BTreeSet<Text> {
    nodes.iter().flat_map(|node| context.state().index.pods_on(node.name())).map(|pod| pod.uid).collect()
}

/// A pod that the API server has on one of the Nodes and that is not among `seen`.
pub(super) async fn find(
    context: &Context,
    nodes: &[Arc<Node>],
    seen: &BTreeSet<Text>,
) -> Result<Option<String>, Error> {
    let api = Api::<Pod>::all(context.client.clone());
    for name in nodes.iter().map(|node| node.name()) {
        let fields = format!("spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed");
        let mut params = ListParams::default().fields(&fields);
        loop {
            let page = api
                .list_metadata(&params)
                .await
                .map_err(|error| Error::api::<Node>("list the pods of", name, error))?;
            if let Some(pod) = page.items.iter().find(|pod| !seen.contains(&*pod.uid().unwrap_or_default())) {
                return Ok(Some(format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(None)
}
