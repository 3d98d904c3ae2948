//! What every loop is given. None of it is any loop's memory or queue.

use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_cluster::Replaying;
use tenon_model::disruption::offering_of;
use tenon_model::{Offering, PriceParts, Snapshot};
use tenon_runtime::{BlockingPool, Clock, Random, Recorder};

use crate::cloud::Cloud;
use crate::metrics::Metrics;
use crate::objects::{ClaimExt, ObjectExt};
use crate::settings::Settings;
use crate::state::decision_input::{DecisionInput, static_pool};
use crate::state::{SharedState, State};
use crate::writer::Writer;

pub(crate) struct Services {
    pub(crate) state: Arc<SharedState>,
    pub(crate) writer: Writer,
    pub(crate) cloud: Arc<Cloud>,
    pub(crate) events: Arc<Recorder>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
    pub(crate) random: Random,
    pub(crate) blocking_pool: BlockingPool,
    pub(crate) settings: Settings,
}

impl Services {
    /// A snapshot for a bill, and for no plan: its pools include the static ones, whose nodes need prices too.
    pub(crate) fn priced_cluster(&self, state: &mut State, now: Timestamp) -> Snapshot {
        let mut cluster = state.index.snapshot(now, |class| self.cloud.catalog(class));
        let fixed = state.pools.iter().filter_map(|it| static_pool(&mut state.index, &self.cloud, &self.settings, it));
        cluster.pools.extend(fixed.map(|fixed| Arc::new(fixed.pool)));
        cluster
    }

    /// What a launched claim costs by the catalog of the moment, with its pool's overlays.
    pub(crate) fn price(&self, state: &State, claim: &NodeClaim) -> Option<PriceParts> {
        claim.provider_id()?;
        let listed = self.cloud.catalog(&claim.spec.node_class_ref)?;
        let catalog = state.index.overlaid_catalogs().catalog(claim.pool(), listed);
        offering_of(&claim.model_labels(), &catalog).map(Offering::parts)
    }

    pub(crate) fn decision_input(&self, replaying: Replaying<'_>) -> DecisionInput {
        DecisionInput::take(&mut self.state.lock(), &self.cloud, &self.settings, replaying, self.clock.now())
    }
}
