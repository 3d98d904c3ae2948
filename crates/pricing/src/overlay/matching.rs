//! Which offerings of a type an overlay selects in a pool.

use tenon_model::{InstanceType, LabelSource, Labels, Overlay, keys};

/// A type as one pool would launch it.
pub(super) struct TypeInPool<'a> {
    pub(super) instance_type: &'a InstanceType,
    pool_labels: &'a Labels,
    /// The keys on which its offerings may differ.
    offering_keys: Vec<&'a str>,
}

impl<'a> TypeInPool<'a> {
    pub(super) fn new(instance_type: &'a InstanceType, pool_labels: &'a Labels) -> Self {
        let mut offering_keys = vec![keys::ZONE, keys::CAPACITY_TYPE];
        for offering in &instance_type.offerings {
            let reservation = offering.reservation.iter().map(|it| &it.label_key);
            for key in offering.labels.iter().map(|(key, _)| key).chain(reservation) {
                if !offering_keys.contains(&&**key) {
                    offering_keys.push(key);
                }
            }
        }
        Self { instance_type, pool_labels, offering_keys }
    }

    /// The places of the offerings that it selects, sold out or not.
    pub(super) fn selected_by(&self, overlay: &Overlay) -> Vec<usize> {
        // Most overlays are for other types, which is known without a look at any offering.
        let shared = (self.pool_labels, self.instance_type);
        let mut of_type = overlay.requirements.iter().filter(|(key, _)| !self.offering_keys.contains(&&***key));
        if !of_type.all(|(key, requirement)| requirement.allows(shared.label(key))) {
            return Vec::new();
        }
        // Where both the template and the cloud state a label, both values must pass.
        let is_selected = |offering| {
            overlay.requirements.iter().all(|(key, requirement)| {
                let (of_cloud, of_pool) = ((offering, self.instance_type), self.pool_labels.label(key));
                requirement.allows(of_cloud.label(key).or(of_pool))
                    && of_pool.is_none_or(|it| requirement.allows(Some(it)))
            })
        };
        let offerings = self.instance_type.offerings.iter().enumerate();
        offerings.filter(|(_, offering)| is_selected(*offering)).map(|(place, _)| place).collect()
    }
}
