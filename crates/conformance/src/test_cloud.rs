//! What the rules need of the cloud behind a provider.

use std::sync::Arc;

use async_trait::async_trait;
use tenon_api::NodeClassRef;
use tenon_cloudprovider::CloudProvider;

/// A cloud that a test can look into and steer, without going through the provider.
#[async_trait(?Send)]
pub trait TestCloud {
    /// A NodeClass that is or becomes ready, and has a type that is sold on demand in two zones.
    fn node_class(&self) -> NodeClassRef;

    /// Stops the provider if one is running, and starts another that leads. Only the cloud's own state is kept.
    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider>;

    /// How many instances the cloud itself has.
    fn instance_count(&self) -> usize;

    /// From the next start on, the NodeClass selects another image for every type, and the cloud still has the earlier
    /// ones. The change may take a moment to show. A provider that names no images need do nothing.
    fn publish_image(&mut self) {}

    /// From the next start on, nothing can be had in this zone.
    fn sell_out(&mut self, zone: &str);

    /// Makes the next listing fail part of the way, as when one page or one record cannot be read.
    fn break_listing(&mut self);
}
