//! The objects of the optional kinds. They are few and small, so they are kept whole.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{CapacityBuffer, CapacityQuota, Commitment, NodeOverlay, OptionalKind, ProvisioningRequest};
use tenon_model::Text;

use crate::table::Table;

/// An object that does not fit its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// What is wrong with the rest.
    pub cause: String,
}

pub(crate) type Record<K> = Result<Arc<K>, Box<Unreadable>>;

/// The objects of one optional kind, valid or not.
#[derive(Debug)]
pub struct Objects<K> {
    pub(crate) table: Table<Record<K>>,
    pub(crate) is_forbidden: bool,
    pub(crate) revision: u64,
}

impl<K> Default for Objects<K> {
    fn default() -> Self {
        Self { table: Table::default(), is_forbidden: false, revision: 0 }
    }
}

impl<K> Objects<K> {
    /// Those that fit their type, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<K>> {
        self.table.iter().filter_map(|(_, record)| record.as_ref().ok())
    }

    /// The cluster-scoped one with this name, if it fits its type.
    pub fn get(&self, name: &str) -> Option<&Arc<K>> {
        self.table.named(name)?.as_ref().ok()
    }

    /// The same in a namespace.
    pub fn get_in(&self, namespace: &str, name: &str) -> Option<&Arc<K>> {
        self.table.get(namespace, name)?.as_ref().ok()
    }

    /// Those that do not, each with its name.
    pub fn unreadable(&self) -> impl Iterator<Item = (&Text, &Unreadable)> {
        self.table.iter().filter_map(|(name, record)| Some((name, &**record.as_ref().err()?)))
    }

    /// Whether there is none of either sort.
    pub fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    /// Whether the cluster serves the kind and refuses to list it. The objects are then those that were last seen.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }

    /// Grows whenever more than a status changes, so that what is derived from the objects can be kept until then.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

/// A field for each optional kind.
#[derive(Debug, Default)]
pub struct OptionalObjects {
    overlays: Objects<NodeOverlay>,
    commitments: Objects<Commitment>,
    quotas: Objects<CapacityQuota>,
    buffers: Objects<CapacityBuffer>,
    requests: Objects<ProvisioningRequest>,
}

/// An optional kind that the index keeps.
pub trait Kept: OptionalKind {
    #[doc(hidden)]
    fn of(all: &OptionalObjects) -> &Objects<Self>;

    #[doc(hidden)]
    fn of_mut(all: &mut OptionalObjects) -> &mut Objects<Self>;
}

macro_rules! kept_in {
    ($($field:ident: $kind:ty),*) => {$(
        impl Kept for $kind {
            fn of(all: &OptionalObjects) -> &Objects<Self> {
                &all.$field
            }

            fn of_mut(all: &mut OptionalObjects) -> &mut Objects<Self> {
                &mut all.$field
            }
        }
    )*};
}

kept_in!(overlays: NodeOverlay, commitments: Commitment, quotas: CapacityQuota, buffers: CapacityBuffer, requests: ProvisioningRequest);
