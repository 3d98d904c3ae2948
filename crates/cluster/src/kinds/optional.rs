//! The optional kinds, which are all indexed in one way.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{CapacityBuffer, CapacityQuota, Commitment, NodeOverlay, OptionalKind, ProvisioningRequest};

use super::kind::Kind;
use crate::Cluster;
use crate::convert::FieldErrors;
use crate::optional::{Kept, Objects, Record, Unreadable};
use crate::table::{Key, Listing};

impl<K: Kept> Kind for K {
    const IS_NAMESPACED: bool = <K as OptionalKind>::IS_NAMESPACED;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut K::of_mut(&mut cluster.optional).table
    }

    /// An invalid object is kept too, so that its status can say what is wrong.
    fn put(cluster: &mut Cluster, key: &Key, object: Option<&Self>, errors: &mut FieldErrors) {
        object.and_then(|object| object.validate().err()).into_iter().for_each(|invalid| errors.add(invalid));
        cluster.put_optional(key, object.map(|object| Ok(Arc::new(object.clone()))));
    }

    fn put_unreadable(cluster: &mut Cluster, key: &Key, metadata: &ObjectMeta, cause: &str) {
        let unreadable = Unreadable { metadata: metadata.clone(), cause: cause.into() };
        cluster.put_optional::<K>(key, Some(Err(unreadable.into())));
    }
}

impl Cluster {
    /// The objects of an optional kind.
    pub fn objects<K: Kept>(&self) -> &Objects<K> {
        K::of(&self.optional)
    }

    /// The NodeOverlays.
    pub fn overlays(&self) -> &Objects<NodeOverlay> {
        self.objects()
    }

    /// The Commitments.
    pub fn commitments(&self) -> &Objects<Commitment> {
        self.objects()
    }

    /// The CapacityQuotas.
    pub fn quotas(&self) -> &Objects<CapacityQuota> {
        self.objects()
    }

    /// The CapacityBuffers.
    pub fn buffers(&self) -> &Objects<CapacityBuffer> {
        self.objects()
    }

    /// The ProvisioningRequests.
    pub fn requests(&self) -> &Objects<ProvisioningRequest> {
        self.objects()
    }

    /// Says whether the cluster serves an optional kind and refuses to list it.
    pub fn set_forbidden<K: Kept>(&mut self, is_forbidden: bool) {
        if std::mem::replace(&mut K::of_mut(&mut self.optional).is_forbidden, is_forbidden) != is_forbidden {
            self.optional_changed::<K>();
        }
    }

    fn put_optional<K: Kept>(&mut self, key: &Key, record: Option<Record<K>>) {
        let Some(changed) = K::of_mut(&mut self.optional).table.put(key, record.clone()) else { return };
        self.changes.optional_kinds.insert(K::KIND);
        // The controller's own write of a status must not start a search.
        let means_the_same = match (changed.old, record) {
            (Some(Ok(old)), Some(Ok(new))) => old.means_the_same(&new),
            (Some(Err(old)), Some(Err(new))) => old.metadata.generation == new.metadata.generation,
            _ => false,
        };
        if !means_the_same {
            self.optional_changed::<K>();
        }
    }

    fn optional_changed<K: Kept>(&mut self) {
        K::of_mut(&mut self.optional).revision += 1;
        self.changes.optional_kinds.insert(K::KIND);
        (self.changes.capacity, self.changes.rules) = (true, true);
    }
}
