//! The kinds that a cluster need not have a CRD for.

use std::fmt::Debug;

use kube::Resource;
use kube::core::ObjectMeta;
use kube::core::object::{HasSpec, HasStatus};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Invalid;

/// A custom resource with a spec and a status. A cluster that lacks its CRD has no object of the kind.
pub trait OptionalKind:
    Resource<DynamicType = ()>
    + HasSpec<Spec: PartialEq>
    + HasStatus<Status: Clone + Default + PartialEq + Serialize>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Its kind.
    const KIND: &'static str;
    /// The versions that a server may serve it in, the preferred one first. All have the same fields.
    const VERSIONS: &'static [&'static str];
    /// Whether its objects live in namespaces.
    const IS_NAMESPACED: bool = false;

    /// Checks everything that can be checked without a cluster or a catalog.
    fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }

    /// Whether the two differ in nothing that bears on a decision. A status does not.
    fn means_the_same(&self, other: &Self) -> bool {
        let annotations = |metadata: &'_ ObjectMeta| metadata.annotations.clone().unwrap_or_default();
        self.spec() == other.spec() && annotations(self.meta()) == annotations(other.meta())
    }
}
