//! What Tenon asks of a cloud.
//!
//! The controller decides and records; a provider only turns claims into instances and back. Any call may be repeated
//! or be the process's last.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use tenon_api::{NodeClaim, NodeClassRef};
pub use tenon_model::disruption::RepairPolicy;
use tenon_model::{Catalog, Labels, Resources};
pub use tenon_pricing::overlay::PoolOverlays;

/// A cloud that sells nodes.
#[async_trait]
pub trait CloudProvider: Send + Sync + 'static {
    /// A short name for logs and metrics.
    fn name(&self) -> &'static str;

    /// Whether pools and claims with this NodeClass are this provider's. The others are left alone.
    fn serves(&self, class: &NodeClassRef) -> bool;

    /// What a NodeClass can launch now. It answers from memory, as it is asked before every pass.
    fn node_class(&self, class: &NodeClassRef) -> NodeClassState;

    /// Launches an instance for each claim, and answers for each in order.
    ///
    /// The claims are alike but for their names, and `token` is recorded on all of them before the call. Repeating a
    /// call gives the same instances and launches no more, even if some of the claims have gone meanwhile or have
    /// already been given their instance's labels. Offerings that are sold out are passed over for the claim's others,
    /// and show as unavailable in later catalogs.
    ///
    /// The claims were planned with `overlays` applied to the catalog. The launch applies them too, so that it chooses
    /// by the same prices, and its instances have the same resources.
    ///
    /// If [`tenon_api::rollout::images_of`] a claim has an image for the [variant](Self::image_variant) of its instance,
    /// the instance boots that image. Only if the cloud no longer has it does the NodeClass's take its place.
    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>>;

    /// The instance with this provider ID, or `None` if it is gone.
    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError>;

    /// Every instance of this cluster. A listing that may be incomplete is an error.
    async fn instances(&self) -> Result<Vec<Instance>, CloudError>;

    /// Starts or goes on ending an instance.
    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError>;

    /// How a launched claim no longer matches its NodeClass. The claim comes without its requirements, capacity and
    /// allocatable.
    async fn drift(&self, _claim: &NodeClaim) -> Result<Option<Drift>, CloudError> {
        Ok(None)
    }

    /// The kind that [`drift`](Self::drift) gives with this reason. A claim stores only the reason, which an earlier
    /// process or Karpenter may have written.
    fn drift_kind(&self, _reason: &str) -> DriftKind {
        DriftKind::Other
    }

    /// The IDs of the images that a NodeClass selects now, as [`Instance::image_id`] has them. It answers from memory.
    /// With none, a rollout has no image to fall back to.
    fn images(&self, _class: &NodeClassRef) -> Vec<String> {
        Vec::new()
    }

    /// A name for the nodes that could boot the image of this launched claim, such as its architecture. `None` if its
    /// NodeClass has changed so that the image may no longer work. It answers from memory.
    fn image_variant(&self, _claim: &NodeClaim) -> Option<String> {
        None
    }

    /// The Node conditions that call for a node's repair. The first policy that matches a condition counts.
    fn repair_policies(&self) -> &'static [RepairPolicy] {
        &RepairPolicy::NOT_READY
    }

    /// The keys of this cloud's node labels that the metrics of a Node carry. One that ends in `-` or `/` is a prefix.
    fn metric_label_keys(&self) -> &'static [&'static str] {
        &[]
    }
}

/// How an instance differs from what its NodeClass would launch now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drift {
    /// The reason of the claim's `Drifted` condition, such as `ImageDrift`.
    pub reason: String,
    /// What caused it.
    pub kind: DriftKind,
}

/// What caused a drift, which decides how far it is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftKind {
    /// Somebody edited the NodeClass or the NodePool. Inherited nodes are replaced too.
    Edit,
    /// The NodeClass selects a newer image. That is meant to reach every node, so it does not trip the breaker.
    Image,
    /// Anything else. An incomplete answer of the cloud could cause it, so too much of it trips the breaker.
    Other,
}

/// Counts a claim that a provider has deleted on its own account, and its pods. The text is the metrics' `reason`.
pub type CountDisruption = Arc<dyn Fn(&NodeClaim, &str) + Send + Sync>;

/// Makes a launch safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LaunchToken {
    /// Unique to one batch of claims; at most 40 letters, digits and dashes.
    pub id: String,
    /// How many claims the batch had when the token was made.
    pub size: usize,
    /// The place in that batch of each claim that is being launched now, in the order of the claims.
    pub places: Vec<usize>,
}

impl LaunchToken {
    /// The annotation that holds a claim's token. No launch has been asked for a claim without it.
    pub const ANNOTATION: &str = "tenon.sh/launch-token";
}

/// What is known of a NodeClass.
#[derive(Clone, Debug)]
pub enum NodeClassState {
    /// It can launch nodes.
    Ready {
        /// What it can launch: the same allocation for as long as nothing changes.
        catalog: Arc<Catalog>,
        /// The NodeClass's generation, if it has one.
        generation: Option<i64>,
    },
    /// It cannot.
    NotReady {
        /// For a condition, such as `NodeClassNotFound`.
        reason: String,
        /// One sentence.
        message: String,
    },
    /// The provider has not found out yet.
    Unknown,
}

/// A machine in the cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// What its Node has as `spec.providerID`.
    pub provider_id: String,
    /// The claim that it was launched for, if the cloud has recorded one.
    pub claim: Option<String>,
    /// The ID of the token that it was launched with, if the cloud has recorded one.
    pub token: Option<String>,
    /// The image that it boots.
    pub image_id: String,
    /// The labels that follow from its type and offering.
    pub labels: Labels,
    /// Annotations for its claim.
    pub annotations: BTreeMap<String, String>,
    /// What its Node is expected to have.
    pub capacity: Resources,
    /// What pods are expected to be able to use.
    pub allocatable: Resources,
    /// When it was launched.
    pub launched_at: Timestamp,
    /// Whether it is shutting down.
    pub terminating: bool,
}

/// How far a termination has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// Ask again later.
    InProgress,
    /// The instance no longer exists.
    Gone,
}

/// Why a claim got no instance.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    /// None of the claim's offerings can be had. Nothing was launched; plan again.
    #[error("insufficient capacity: {0}")]
    InsufficientCapacity(String),
    /// The NodeClass is missing or not ready. Nothing was launched.
    #[error("the NodeClass is not ready: {0}")]
    NodeClassNotReady(String),
    /// The outcome is unknown, or the fault may pass. Repeat the call with the same token.
    #[error(transparent)]
    Cloud(#[from] CloudError),
}

/// A call to the cloud failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// The provider ID is another provider's, so nothing is known of the instance; least of all that it is gone.
    #[error("provider ID {0:?} belongs to another cloud provider")]
    ForeignProviderId(String),
    /// Anything else.
    #[error("{message}")]
    Failed {
        /// For a condition or a metric, such as `RequestLimitExceeded`.
        reason: String,
        /// One sentence that names the call and the cause.
        message: String,
    },
}
