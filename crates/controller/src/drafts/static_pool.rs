//! A pool that has a fixed number of nodes, and its claims.

use std::sync::Arc;

use tenon_api::{NodeClaim, NodePool, ResourceList, claim_requirements};
use tenon_model::UsageKind::{InMove, Launching, Leaving, Staying};
use tenon_model::{InstanceType, Overlaid, Plan, PlannedClaim, Requirements, Snapshot, disruption, keys};
use tenon_runtime::Random;
use tenon_scheduler::plan_static_nodes;

use super::planned::{blank, mark_overlays, min_values, name};
use crate::services::Services;
use crate::state::decision_input::static_pool;

pub(crate) struct StaticPool<'a> {
    services: &'a Services,
    object: &'a NodePool,
    fixed: disruption::StaticPool,
}

impl<'a> StaticPool<'a> {
    /// `None` unless the pool is static and can launch.
    pub(crate) fn of(services: &'a Services, object: &'a NodePool) -> Option<Self> {
        let fixed = static_pool(&mut services.state.lock().index, &services.cloud, &services.settings, object)?;
        Some(Self { services, object, fixed })
    }

    pub(crate) fn replicas(&self) -> usize {
        self.fixed.replicas
    }

    /// How many more claims `limits.nodes` allows. Those that are leaving count, as they are still paid for. They also
    /// keep their reserved slots, and a launch that is refused for want of those would only back off.
    pub(crate) fn room(&self) -> usize {
        let usage = self.services.state.lock().index.pool_usage(&self.fixed.pool.name);
        let slots = (usage.total(&[Leaving]).nodes > 0).then(|| self.fixed.reserved_slots()).flatten();
        let under_limit = self.fixed.limit().saturating_sub(usage.total(&[Staying, Launching, InMove, Leaving]).nodes);
        slots.map_or(under_limit, |slots| under_limit.min(slots.values().sum()))
    }

    /// Up to `count` claims whose every option is within the caps. `None` if no cap concerns the pool.
    pub(crate) fn plan_within_caps(&self, count: usize, cluster: &Snapshot) -> Option<Plan> {
        let (pool, settings) = (&self.fixed.pool, &self.services.settings.scheduling);
        cluster.may_cap(pool).then(|| plan_static_nodes(&Arc::new(pool.clone()), count, cluster, settings))
    }

    /// The cloud chooses among all that the pool allows, or that a plan within the caps does.
    pub(crate) fn draft(
        &self,
        planned: Option<&PlannedClaim>,
        random: &Random,
        is_taken: impl Fn(&str) -> bool,
    ) -> NodeClaim {
        let Self { services, object, fixed: disruption::StaticPool { pool, .. } } = self;
        let name = name(&services.state, object, random, is_taken);
        let spec = |requirements| object.spec.template.spec.claim_spec(requirements, ResourceList::new());
        if let Some(planned) = planned {
            let requirements = claim_requirements(&planned.requirements(), &min_values(planned));
            let mut claim = blank(name, object, &planned.labels, spec(requirements));
            mark_overlays(&mut claim, planned.instance_types.iter());
            return claim;
        }
        let is_custom = |key: &str| !pool.catalog.decides(key) && pool.labels.get(key).is_none();
        let custom = pool.requirements.iter().filter(|(key, requirement)| is_custom(key) && !requirement.allows(None));
        let chosen = custom.filter_map(|(key, requirement)| Some((key.clone(), requirement.example()?)));
        let labels = pool.labels.with(chosen).with([(keys::NODE_POOL, pool.name.clone())]);
        let requirements =
            claim_requirements(&pool.requirements.intersect(&Requirements::from_labels(&labels)), &pool.min_values);
        let mut claim = blank(name, object, &labels, spec(requirements));
        let is_allowed = |listed: &&Arc<InstanceType>| {
            listed.offerings.iter().any(|offering| pool.requirements.allow(&((offering, &***listed), &labels)))
        };
        let overlaid = pool.catalog.instance_types().iter().filter(|listed| listed.overlaid != Overlaid::default());
        mark_overlays(&mut claim, overlaid.filter(is_allowed));
        claim
    }
}
