//! One instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tenon_cloudprovider::Instance;
use tenon_model::{Device, InstanceType, Offering, Price, PriceParts, Text};
use tokio::time::Instant;

pub(crate) struct Machine {
    pub(crate) instance: Instance,
    /// Empty for a machine that is not the autoscaler's, such as one of a managed node group.
    pub(crate) claim_uid: String,
    /// Its place in its token's batch.
    pub(crate) place: usize,
    /// Its list price.
    pub(crate) price: Price,
    /// Its type with only the offering that it was sold as, at that offering's price before any overlay.
    pub(crate) sold_as: Option<Arc<InstanceType>>,
    /// The capacity reservation that it takes a slot of.
    pub(crate) reservation: Option<Text>,
    pub(crate) volume_limits: BTreeMap<Text, u32>,
    /// What its drivers have yet to publish.
    pub(crate) unpublished: Vec<Arc<Device>>,
    /// The labels, taints and startup taints of its claim, as user data would carry them.
    pub(crate) user_data: Value,
    /// Before this it is in no listing.
    pub(crate) listed_at: Instant,
    /// When its kubelet registers, if it has yet to and ever will.
    pub(crate) registers_at: Option<Instant>,
    /// `None` if its kubelet does not work, or no longer does.
    pub(crate) ready_at: Option<Instant>,
    /// Set once it is shutting down.
    pub(crate) gone_at: Option<Instant>,
}

impl Machine {
    /// One that has registered and is ready. It costs nothing unless it is known what it was sold as.
    pub(crate) fn running(instance: Instance, claim_uid: &str, sold_as: Option<(&InstanceType, &Offering)>) -> Self {
        Self {
            instance,
            claim_uid: claim_uid.into(),
            place: 0,
            price: sold_as.map_or(Price::ZERO, |(_, offering)| offering.list_price()),
            sold_as: sold_as.map(|(kind, offering)| {
                let (mut offering, parts) = (offering.clone(), offering.parts());
                offering.set_parts(PriceParts { instance: parts.list, ..parts });
                Arc::new(InstanceType { offerings: vec![offering], ..kind.clone() })
            }),
            reservation: sold_as.and_then(|(_, offering)| Some(offering.reservation.as_ref()?.id.clone())),
            volume_limits: sold_as.map(|(kind, _)| kind.volume_limits.clone()).unwrap_or_default(),
            unpublished: sold_as.map(|(kind, _)| kind.devices.clone()).unwrap_or_default(),
            user_data: Value::Null,
            listed_at: Instant::now(),
            registers_at: None,
            ready_at: Some(Instant::now()),
            gone_at: None,
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.gone_at.is_none()
    }

    pub(crate) fn exists(&self) -> bool {
        self.gone_at.is_none_or(|end| Instant::now() < end)
    }

    pub(crate) fn has_claim(&self) -> bool {
        !self.claim_uid.is_empty()
    }

    pub(crate) fn describe(&self) -> Instance {
        Instance { terminating: !self.is_running(), ..self.instance.clone() }
    }
}
