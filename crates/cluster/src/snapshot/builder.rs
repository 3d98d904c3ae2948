//! Builds a snapshot from the records, reusing the nodes and pools that have not changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::NodeClassRef;
use tenon_model::disruption::ConsolidationPolicy;
use tenon_model::{
    CapCharges, Catalog, Demand, DemandKind, Ignored, Limit, Node, NodeStage, Pod, PodSource, Pool, Reason, Snapshot,
    Text, Usage, VolumeNeeds,
};

use super::demand::Wanted;
use super::moves::{MovesOverlay, Replaying, add_expected};
use crate::cache::{Cache, CachedNode, CatalogUse};
use crate::caps::{self, Charging};
use crate::cluster::Cluster;
use crate::devices::{Chooser, Counting};
use crate::learnt::{Learnt, Sources};
use crate::nodes::{ExpectedNodes, NodeAndClaim, outstanding};
use crate::optional::Kept;
use crate::pods::PodRecord;
use crate::storage::Purpose;
use crate::workload::Workload;

impl Cluster {
    /// The cluster as the planners see it at `now`.
    ///
    /// `catalog` is asked at most once for each NodeClass, and answers `None` for one that is not ready or is another
    /// provider's. Pools without a catalog are left out, as are those that are invalid, static or being deleted. A node
    /// or pool that has not changed, and that no move counts on, is the same allocation as in the last snapshot.
    pub fn snapshot(&mut self, now: Timestamp, catalog: impl FnMut(&NodeClassRef) -> Option<Arc<Catalog>>) -> Snapshot {
        self.snapshot_replaying(Replaying::Nothing, now, catalog)
    }

    /// The same, for a replay of some of the moves under way.
    pub fn snapshot_replaying(
        &mut self,
        replaying: Replaying<'_>,
        now: Timestamp,
        mut catalog: impl FnMut(&NodeClassRef) -> Option<Arc<Catalog>>,
    ) -> Snapshot {
        // The overlays and the pools must see one catalog for a class, though the provider may change it meanwhile.
        let mut known = HashMap::<NodeClassRef, Option<Arc<Catalog>>>::new();
        let mut catalog = |class: &NodeClassRef| match known.get(class) {
            Some(answer) => answer.clone(),
            None => known.entry(class.clone()).or_insert(catalog(class)).clone(),
        };
        self.update_overlays(&mut catalog);
        self.update_default_spreads();
        let daemons = self.daemons.iter().map(|(name, set)| set.daemon(name, &self.pods, &mut self.interner));
        let mut daemons: Vec<_> = daemons.collect();
        let wanted = self.wanted();
        let (mut cache, mut learnt) = (std::mem::take(&mut self.cache), std::mem::take(&mut self.learnt));
        cache.forget_users_of_changed_volumes();
        learnt.update(Sources { nodes: &self.nodes, pods: &self.pods, storage: &self.storage }, now);
        let mut counting = std::mem::take(&mut self.counting);
        let mut builder = Builder {
            learnt: &mut learnt,
            counting: &mut counting,
            pool_catalogs: HashMap::new(),
            cluster: self,
            wanted: &wanted,
            now,
            ask: &mut catalog,
            expected_nodes: ExpectedNodes::default(),
            successors: Vec::new(),
            charging: Charging::default(),
        };
        let pools = builder.pools(&mut cache);
        let caps = builder.caps(&mut cache);
        let mut nodes = builder.nodes(&mut cache);
        let (mut pending, ignored, demand) = builder.pending(&pools, &nodes);
        daemons.iter_mut().for_each(|daemon| learnt.extend_to_new_nodes(daemon, &mut self.interner));
        daemons.extend(learnt.static_pods());
        (self.cache, self.learnt, self.counting) = (cache, learnt, counting);
        MovesOverlay::apply(self, &mut nodes, &mut pending, replaying);
        let commitments = self.valid_commitments.in_force(Kept::of(&self.optional), now);
        let namespaces = self.namespaces.iter().map(|(name, labels)| (name.clone(), labels.clone())).collect();
        let (usage, demand, awaited) = (Usage::of(&nodes), self.with_places(demand), Vec::new());
        let has_buffers = demand.last().is_some_and(|it| it.id.kind == DemandKind::Buffer);
        let never_consolidated = if has_buffers { self.never_consolidated() } else { Vec::new() };
        Snapshot {
            usage,
            pools,
            caps,
            nodes,
            pending,
            ignored,
            demand,
            awaited,
            never_consolidated,
            daemons,
            namespaces,
            commitments,
        }
    }

    fn never_consolidated(&self) -> Vec<usize> {
        let stays = |pair: NodeAndClaim<'_>| {
            let rules = pair.pool().and_then(|pool| self.pool_disruption.named(pool));
            pair.node.is_some_and(|node| node.flags.do_not_disrupt)
                || rules.is_some_and(|rules| rules.policy == ConsolidationPolicy::Never)
        };
        self.nodes.pairs().enumerate().filter_map(|(index, pair)| stays(pair).then_some(index)).collect()
    }
}

struct Builder<'a> {
    cluster: &'a Cluster,
    wanted: &'a [Wanted],
    now: Timestamp,
    ask: &'a mut dyn FnMut(&NodeClassRef) -> Option<Arc<Catalog>>,
    learnt: &'a mut Learnt,
    counting: &'a mut Counting,
    /// For each pool, its NodeClass and its own catalog.
    pool_catalogs: HashMap<&'a Text, (&'a NodeClassRef, Arc<Catalog>)>,
    expected_nodes: ExpectedNodes<'a>,
    /// The pods of leaving nodes, each with the pod that will take its place.
    successors: Vec<(&'a PodRecord, Pod)>,
    charging: Charging,
}

impl<'a> Builder<'a> {
    /// The provider's, with the pool's overlays.
    fn catalog(&mut self, pool: &str, class: &NodeClassRef) -> Option<Arc<Catalog>> {
        Some(self.cluster.overlaid.catalog(pool, class, (self.ask)(class)?))
    }

    fn catalog_of(&mut self, pair: NodeAndClaim<'a>) -> Option<Arc<Catalog>> {
        let class = &pair.claim?.class;
        match pair.pool().and_then(|pool| self.pool_catalogs.get(pool)) {
            Some((of_pool, catalog)) if *of_pool == class => Some(catalog.clone()),
            _ => self.catalog(pair.pool().map_or("", |pool| pool), class),
        }
    }

    fn pools(&mut self, cache: &mut Cache) -> Vec<Arc<Pool>> {
        let (cluster, known) = (self.cluster, std::mem::take(&mut cache.pools));
        let ready = cluster.pools.iter().filter_map(|(name, record)| {
            let providers = self.catalog(name, &record.class)?;
            let (catalog, has_learnt) = self.learnt.catalog(&record.pool, &providers, self.now);
            if has_learnt {
                cache.forget_new_nodes_of(name);
            }
            Some((name, record, catalog, providers))
        });
        let ready: Vec<_> = ready.collect();

        // How devices are counted depends on those of all pools.
        let catalogs: Vec<_> = ready.iter().map(|(_, record, catalog, _)| (&record.pool, catalog)).collect();
        let placeholders: Vec<_> = self.wanted.iter().flat_map(|wanted| &wanted.records).collect();
        let claimants = (cluster.resolver(), &cluster.interner, &placeholders[..]);
        if self.counting.update(claimants, &catalogs, cluster.start_timeouts, self.now) {
            cache.forget_nodes();
        }
        let pools = ready.into_iter().map(|(name, record, catalog, providers)| {
            let catalog = self.counting.catalog(name).unwrap_or(catalog);
            self.pool_catalogs.insert(name, (&record.class, catalog.clone()));
            let current = known.get(name).filter(|pool| Arc::ptr_eq(&pool.catalog, &catalog)).cloned();
            let pool = current.unwrap_or_else(|| Arc::new(record.with_catalog(catalog, providers)));
            cache.pools.insert(name.clone(), pool.clone());
            pool
        });
        let pools = pools.collect();
        self.learnt.keep_catalogs_of(|name| self.pool_catalogs.contains_key(name));
        pools
    }

    fn caps(&mut self, cache: &mut Cache) -> Vec<Arc<Limit>> {
        let cluster = self.cluster;
        let caps = caps::in_force(&cluster.pool_caps, cluster.quotas());
        let charging = Charging::new(caps, cluster.pool_caps.iter().filter_map(|(_, pool)| (self.ask)(&pool.class)));
        cache.charge_by(&charging);
        self.charging = charging;
        self.charging.caps.clone()
    }

    fn cap_charges(&self, pair: NodeAndClaim<'_>, node: &Node, catalog: Option<&Catalog>) -> CapCharges {
        if self.charging.caps.is_empty() {
            return CapCharges::new();
        }
        match pair.launch_options(catalog) {
            Some(options) => self.charging.of_unlaunched(node, &options),
            None => self.charging.of_launched(node, catalog),
        }
    }

    /// Every Node by name, and then every claim that has none.
    fn nodes(&mut self, cache: &mut Cache) -> Vec<Arc<Node>> {
        let index = &self.cluster.nodes;
        let mut nodes = Vec::with_capacity(index.records.len());
        let present = index.records.iter().map(|(name, node)| (name, || index.pair(node)));
        self.add_nodes(present, cache.nodes(true), &mut nodes);
        self.add_nodes(index.bare_claims().map(|claim| (claim.name, move || claim)), cache.nodes(false), &mut nodes);
        nodes
    }

    /// `pairs` and `known` are both in the order of names, so a node that has not changed costs no look-up.
    fn add_nodes(
        &mut self,
        pairs: impl Iterator<Item = (&'a Text, impl Fn() -> NodeAndClaim<'a>)>,
        known: &mut BTreeMap<Text, CachedNode>,
        nodes: &mut Vec<Arc<Node>>,
    ) {
        let (mut cached, mut built) = (known.iter().peekable(), Vec::new());
        for (name, pair) in pairs {
            while cached.next_if(|(other, _)| !Arc::ptr_eq(other, name) && *other < name).is_some() {}
            let last = cached.next_if(|(other, _)| *other == name).map(|(_, last)| last);
            match last.filter(|last| last.is_current(self.now, || self.catalog_of(pair()))) {
                Some(last) => nodes.push(last.node.clone()),
                None => {
                    let new = self.build(pair());
                    nodes.push(new.node.clone());
                    // Which pods a leaving node gives up depends on budgets and on the time.
                    built.extend((new.node.stage != NodeStage::Leaving).then(|| (name.clone(), new)));
                }
            }
        }
        known.extend(built);
    }

    fn build(&mut self, pair: NodeAndClaim<'a>) -> CachedNode {
        let cluster = self.cluster;
        let catalog = self.catalog_of(pair);
        let mut node = pair.describe(catalog.as_deref(), &mut self.expected_nodes);
        let bound = pair.node.into_iter().flat_map(|node| cluster.pods.on(&node.name));
        let mut volumes = self.add_pods(bound.filter(|pod| !pod.info.finished), &mut node);

        // A node that is starting is taken at its claim's word until it has had its time, and is new for a little longer.
        let new_until = if pair.is_initialized() { pair.settled_at() } else { pair.overdue_at(cluster.start_timeouts) };
        let is_overdue = !pair.is_initialized() && new_until.is_some_and(|end| end <= self.now);
        node.is_new = new_until.map_or(!pair.is_initialized(), |end| self.now < end);
        if node.is_new {
            self.learnt.complete(&mut node, pair.node.is_none());
        }
        self.counting.count_node(cluster.resolver(), &mut node, catalog.as_deref());
        node.cap_charges = self.cap_charges(pair, &node, catalog.as_deref());
        if is_overdue {
            pair.stop_counting_on(&mut node);
        }

        // A nominated pod has used up its place in the plan, as a bound one has.
        let is_open = pair.node.is_some() && node.stage != NodeStage::Leaving;
        for record in cluster.pods_coming_to(pair.name).into_iter().filter(|_| is_open) {
            let resolved = record.volumes(&cluster.storage, Purpose::Itself(cluster.source));
            volumes.extend(resolved.names());
            let pod = self.counting.placed(cluster.resolver(), record, pod(record, resolved.needs), pair.name);
            add_expected(&mut node, pod, PodSource::Nomination);
        }
        let (planned, planned_until) = cluster.scheduler_progress.planned(pair, self.now);
        node.expected.extend(outstanding(if is_overdue { &[] } else { planned }, &node.pods));

        let csi_node = pair.node.and_then(|node| cluster.storage.csi_nodes.named(&node.name));
        node.volume_limits.extend(csi_node.into_iter().flat_map(|csi_node| csi_node.attach_limits()));
        // Prices and availability make new catalogs all day, and change nothing about an instance that exists.
        let is_final = pair.claim.is_none() || (catalog.is_some() && node.stage != NodeStage::Unlaunched);
        let catalog = if is_final { CatalogUse::Settled } else { CatalogUse::MadeWith(catalog) };
        let valid_until = planned_until.into_iter().chain(new_until.filter(|_| node.is_new)).min();
        CachedNode { node: Arc::new(node), volumes, catalog, valid_until }
    }

    /// Puts the pods on the node, or their successors among the pending pods if it is leaving. Returns the names of the
    /// volumes that were looked up.
    fn add_pods(&mut self, pods: impl Iterator<Item = &'a PodRecord>, node: &mut Node) -> Vec<Text> {
        let (mut names, mut attached, mut in_use) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for record in pods {
            if node.stage == NodeStage::Leaving
                && let Some(successor) = self.cluster.successor(record, self.now)
            {
                self.successors.push((record, successor));
                continue;
            }
            let resolved = record.volumes(&self.cluster.storage, Purpose::Itself(self.cluster.source));
            names.extend(resolved.names());
            for need in resolved.needs.iter().flat_map(|needs| &needs.volumes) {
                attached.extend(need.driver.clone().map(|driver| (driver, &record.info.namespace, need.claim.clone())));
            }
            let pod = self.counting.placed(self.cluster.resolver(), record, pod(record, resolved.needs), &node.name);
            node.requested.add(&pod.profile.shape.requests);
            if record.info.is_active() { &mut node.pods } else { &mut node.terminating }.push(pod);
            in_use.extend(resolved.volumes);
        }
        node.pods.shrink_to_fit();
        attached.into_iter().for_each(|(driver, ..)| *node.attached.entry(driver).or_default() += 1);

        // A volume that is slow to detach keeps its place after its pod has gone.
        let storage = &self.cluster.storage;
        for attachment in storage.attachments_on(&node.name).filter(|it| !in_use.contains(&it.volume)) {
            names.push(attachment.volume.clone());
            storage
                .driver_of(&attachment.volume)
                .into_iter()
                .for_each(|it| *node.attached.entry(it.clone()).or_default() += 1);
        }
        names
    }

    /// The unbound pods and the successors, oldest first. Placeholders have their pick of the devices after those.
    fn pending(self, pools: &[Arc<Pool>], nodes: &[Arc<Node>]) -> (Vec<Pod>, Vec<Ignored>, Vec<Demand>) {
        let Self { cluster, wanted, counting, mut successors, .. } = self;
        let mut chooser = Chooser::new(counting, cluster.resolver(), pools, nodes);
        successors.sort_by_key(|(record, _)| record.age);
        let mut pending = Vec::with_capacity(cluster.pods.waiting().len() + successors.len());
        let (mut successors, mut ignored) = (successors.into_iter().peekable(), Vec::new());
        let mut add = |record: &'a PodRecord, pod: Result<Pod, Box<Reason>>| {
            let (namespace, name) = (&record.info.namespace, &record.info.name);
            match pod.and_then(|pod| chooser.pending(record, pod)) {
                Ok(pod) => pending.push(pod),
                Err(reason) => {
                    ignored.push(Ignored { namespace: namespace.clone(), name: name.clone(), reason: *reason })
                }
            }
        };
        let ending = cluster.ending_surges();
        let is_spare = |set: &Workload| ending.contains(&set.uid) && cluster.bound_pods(set) > 0;
        let waiting = cluster.pods.waiting().filter(|record| !record.info.workload.as_deref().is_some_and(is_spare));
        for record in waiting.chain(cluster.nominated_in_vain()) {
            while let Some((older, pod)) = successors.next_if(|(other, _)| other.age < record.age) {
                add(older, Ok(pod));
            }
            let resolved = record.volumes(&cluster.storage, Purpose::Itself(cluster.source));
            let reason = record.ignored_reason.as_deref().cloned().or(resolved.ignored_reason);
            add(record, reason.map(Box::new).map_or_else(|| Ok(pod(record, resolved.needs)), Err));
        }
        successors.for_each(|(record, pod)| add(record, Ok(pod)));
        for record in cluster.pods.stalled().filter(|_| cluster.devices.is_on()) {
            cluster.resolver().reason_for_stall(record).into_iter().for_each(|reason| add(record, Err(reason.into())));
        }
        (pending, ignored, wanted.iter().map(|wanted| wanted.with_devices(&mut chooser)).collect())
    }
}

fn pod(record: &PodRecord, volumes: Option<Arc<VolumeNeeds>>) -> Pod {
    Pod { name: record.info.name.clone(), profile: record.info.profile.clone(), volumes }
}
