//! The annotation that ties a claim to the ProvisioningRequests that it was launched for. With it, a new leader can
//! still give the claim back.

use tenon_api::NodeClaim;
use tenon_api::names::annotation::REQUESTS;
use tenon_model::{DemandId, DemandKind};

use crate::objects::ObjectExt;

/// `NAMESPACE/NAME/UID` for each, between commas.
pub(crate) fn value<'a>(requests: impl IntoIterator<Item = &'a DemandId>) -> String {
    let each = requests.into_iter().map(|id| format!("{}/{}/{}", id.namespace, id.name, id.uid));
    each.collect::<Vec<_>>().join(",")
}

/// An entry that is malformed names no request.
pub(crate) fn read(claim: &NodeClaim) -> Vec<DemandId> {
    let entry = |text: &str| {
        let [namespace, name, uid] = <[&str; 3]>::try_from(text.split('/').collect::<Vec<_>>()).ok()?.map(Into::into);
        Some(DemandId { kind: DemandKind::Request, namespace, name, uid })
    };
    claim.annotation(REQUESTS).into_iter().flat_map(|list| list.split(',')).filter_map(entry).collect()
}
