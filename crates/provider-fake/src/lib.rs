//! A simulated cloud, and simulated kubelets that are also usable on their own.
//!
//! [`FakeProvider`] keeps its instances in the API server, so they outlive the process. [`Kubelets`] turn machines into
//! Nodes that stay Ready and run pods. Both write as the user agent and field manager `tenon-fake`.

mod api_client;
mod catalog;
mod faults;
mod guard;
mod instance;
mod interruption;
mod kubelets;
mod market;
mod partial_object;
mod provider;
mod store;

pub use catalog::built_in_catalog;
pub use kubelets::{Kubelets, Machine};
pub use provider::{FakeProvider, FakeSettings};

/// Why the fake provider cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum FakeError {
    /// The cluster has machines of a real cloud, which the fake provider would take for lost.
    #[error(
        "{kind} {name:?} has the provider ID {provider_id:?}, which belongs to another cloud provider; \
         the fake provider runs only in a cluster of its own"
    )]
    ForeignProviderId {
        /// `Node` or `NodeClaim`.
        kind: String,
        /// The object's name.
        name: String,
        /// Its provider ID.
        provider_id: String,
    },
    /// A call to the API server failed.
    #[error("the fake provider cannot {action}")]
    Api {
        /// What it tried.
        action: &'static str,
        /// Why that failed.
        source: Box<kube::Error>,
    },
    /// A simulated kubelet has died.
    #[error(transparent)]
    Kubelet(#[from] tenon_runtime::TaskError),
    /// A stored instance is damaged, or of a later version.
    #[error("ConfigMap {name:?} in kube-system is not a fake instance that this version can read: {cause}")]
    UnreadableInstance {
        /// The ConfigMap's name.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl FakeError {
    fn api(action: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Api { action, source: Box::new(source) }
    }
}
