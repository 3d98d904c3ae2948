//! ResourceClaims and DeviceClasses, cut down on arrival.

use std::sync::Arc;

use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim};
use tenon_devices::Selector;
use tenon_model::{Device, Requirements, Text};

use super::slices::PoolId;
use super::specs::{ClaimSpec, Selectors};
use crate::convert::{self, FieldErrors, items, stated};
use crate::intern::Interner;

#[derive(Debug, PartialEq)]
pub(crate) struct DeviceClassRecord {
    /// An error reads after the name of the class.
    pub(super) selectors: Result<Vec<Arc<Selector>>, String>,
    /// The resource that pods can request to get one of its devices with no claim of their own.
    pub(crate) extended_resource: Option<Text>,
}

impl DeviceClassRecord {
    pub(crate) fn read(class: &DeviceClass, selectors: &mut Selectors) -> Self {
        let extended_resource = stated(&class.spec.extended_resource_name).map(Text::from);
        Self { selectors: selectors.read(&class.spec.selectors), extended_resource }
    }

    pub(crate) fn has(&self, device: &Device) -> bool {
        self.selectors.as_ref().is_ok_and(|all| all.iter().all(|selector| selector.matches(device) == Ok(true)))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ResourceClaimRecord {
    pub(super) spec: Arc<ClaimSpec>,
    pub(super) allocation: Option<Allocation>,
    pub(super) is_deleting: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Allocation {
    /// The devices that no other claim can have, each by its pool and its name.
    pub(super) devices: Vec<(PoolId, Text)>,
    /// Where they can be used. One term must hold; none means anywhere.
    pub(super) terms: Vec<Requirements>,
}

impl ResourceClaimRecord {
    pub(crate) fn read(
        claim: &ResourceClaim,
        selectors: &mut Selectors,
        interner: &mut Interner,
        errors: &mut FieldErrors,
    ) -> Self {
        let allocation = claim.status.as_ref().and_then(|status| status.allocation.as_ref()).map(|allocation| {
            let results = allocation.devices.iter().flat_map(|devices| items(&devices.results));
            let exclusive = results.filter(|result| result.admin_access != Some(true));
            let names = exclusive.map(|it| [&it.driver, &it.pool, &it.device].map(|name| interner.text(name)));
            let terms = convert::node_terms(allocation.node_selector.as_ref());
            Allocation {
                devices: names.map(|[driver, name, device]| (PoolId { driver, name }, device)).collect(),
                terms: errors.salvage("status.allocation.nodeSelector", terms),
            }
        });
        let is_deleting = claim.metadata.deletion_timestamp.is_some();
        Self { spec: ClaimSpec::read(&claim.spec, selectors), allocation, is_deleting }
    }
}
