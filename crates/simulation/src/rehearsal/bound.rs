//! The least that nodes could cost for the pods that the workloads want.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate};
use serde::Deserialize;
use tenon_api::NodePool;
use tenon_cluster::{Cluster, OwnerKind, Replicas, Source};
use tenon_model::{Catalog, HoldMode, PreferencePolicy, Price, PriceParts, Settings, keys};
use tenon_scheduler::{Progress, Scheduler};

use crate::engine::cloud::Machine;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::engine::world::World;

pub(super) struct Bound {
    scheduler: Scheduler,
    /// Each catalog that has been listed, and the same at its list prices.
    catalogs: Vec<[Arc<Catalog>; 2]>,
}

impl Bound {
    pub(super) fn new(settings: &Settings) -> Self {
        // The plan only tells which pods some pool can take, so it need not be a good one.
        let (hold, preferences, threads) = (HoldMode::Auto, PreferencePolicy::Ignore, Some(NonZeroUsize::MIN));
        let settings = Settings { effort: 0, hold, preferences, threads, ..settings.clone() };
        Self { scheduler: Scheduler::new(settings), catalogs: Vec::new() }
    }

    /// The nodes that no plan would launch or remove count at their price, with the pods that they have.
    pub(super) fn of(&mut self, world: &World) -> Price {
        let is_static = |machine: &Machine| {
            let node = world.store.get(Kind::Node, &machine.instance.provider_id);
            let pool = node.and_then(|node| world.store.get(Kind::Pool, node.label(keys::NODE_POOL)));
            pool.is_some_and(|pool| !pool["spec"]["replicas"].is_null())
        };
        let was_reserved = |machine: &Machine| machine.reservation.is_some() && machine.instance.token.is_none();
        let fixed = world
            .cloud
            .machines
            .values()
            .filter(|it| it.is_running() && (!it.has_claim() || is_static(it) || was_reserved(it)));
        let mut housed = BTreeMap::<String, usize>::new();
        for pod in fixed.clone().flat_map(|machine| world.store.pods_on(&machine.instance.provider_id)) {
            let own =
                world.workloads.get(&pod.owner).filter(|it| it.owner == Owner::Job).or(world.workloads.top_of(pod));
            own.into_iter().for_each(|workload| *housed.entry(workload.key()).or_default() += 1);
        }

        let mut index = Cluster::new(Source::Files);
        world.store.all(Kind::Pool).flat_map(NodePool::deserialize).for_each(|pool| _ = index.apply(&pool));
        world.store.all(Kind::DaemonSet).flat_map(DaemonSet::deserialize).for_each(|set| _ = index.apply(&set));
        index.enable_devices();
        world.store.all(Kind::DeviceClass).flat_map(DeviceClass::deserialize).for_each(|it| _ = index.apply(&it));
        world.store.all(Kind::ResourceClaim).flat_map(ResourceClaim::deserialize).for_each(|it| _ = index.apply(&it));
        let templates = world.store.all(Kind::ClaimTemplate).flat_map(ResourceClaimTemplate::deserialize);
        templates.for_each(|it| _ = index.apply(&it));
        for (number, workload) in world.workloads.iter().enumerate() {
            let count = wanted(workload).saturating_sub(housed.get(&workload.key()).copied().unwrap_or(0));
            let Some(mut template) =
                (count > 0).then(|| PodTemplateSpec::deserialize(&workload.template).ok()).flatten()
            else {
                continue;
            };
            template.spec.get_or_insert_default().volumes = None;
            let replicas = Replicas {
                namespace: workload.namespace(),
                owner: OwnerKind::ReplicaSet,
                template: &template,
                claim_templates: &[],
            };
            _ = index.add_replicas(replicas, (0..count).map(|ordinal| format!("{number}-{ordinal}")));
        }
        let snapshot =
            index.snapshot(world.clock.now(), |class| Some(self.at_list_prices(world.cloud.listed_for(class))));
        let plan = self.scheduler.plan(&snapshot, &Progress::default());
        self.scheduler.lower_bound(&snapshot, &plan) + fixed.map(|machine| machine.price).sum()
    }

    fn at_list_prices(&mut self, listed: &Arc<Catalog>) -> Arc<Catalog> {
        let known = self.catalogs.iter().find(|[other, _]| Arc::ptr_eq(other, listed)).map(|[_, plain]| plain.clone());
        known.unwrap_or_else(|| {
            let types = listed
                .instance_types()
                .iter()
                .map(|it| it.repriced(PriceParts::only_listed).map_or_else(|| it.clone(), Arc::new));
            let plain = Arc::new(listed.with_types(types));
            self.catalogs.push([listed.clone(), plain.clone()]);
            plain
        })
    }
}

/// A rollout's surge is no demand of the workload's.
fn wanted(workload: &Workload) -> usize {
    match workload.owner {
        Owner::Deployment => workload.replicas,
        Owner::ReplicaSet if workload.parent.is_some() => 0,
        _ => workload.wanted(),
    }
}
