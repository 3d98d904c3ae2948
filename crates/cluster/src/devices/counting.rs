//! Counts the devices of types and nodes as resources, and labels them for each need that pods have now.
//!
//! | A resource counts | If |
//! |---|---|
//! | The devices of a driver | Always |
//! | The devices that pass some selectors | Those tell apart the devices of one driver on some node |
//! | The pods that find a group of devices | A `matchAttribute` does so |
//! | The GPUs that are either claimed or requested | Pods ask for them in both ways |

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use tenon_api::aws_labels::is_accelerator;
use tenon_devices::Alternative;
use tenon_model::{
    Catalog, Device, InstanceType, Labels, Node, NodeStage, Pod, PodProfile, PodShape, Pool, Quantity, Resources, Text,
    keys,
};

use super::inventory::Inventory;
use super::need::{FAILS, Need, Offer, resource, units};
use super::predictions::Predictions;
use super::resolve::{Claims, Resolver, with_needs};
use super::specs::digest;
use crate::intern::Interner;
use crate::nodes::StartTimeouts;
use crate::pods::PodRecord;

/// The drivers whose GPUs a device plug-in can offer too, each with that plug-in's resource.
const PLUGINS: [(&str, &str); 2] = [("gpu.amd.com", "amd.com/gpu"), ("gpu.nvidia.com", "nvidia.com/gpu")];

/// A pool with an empty catalog, and its catalog.
pub(crate) type PoolAndCatalog<'a> = (&'a Pool, &'a Arc<Catalog>);

/// By the address of a pod's own profile and what is added to it: that profile, and the one with the sum.
type Profiles = HashMap<(usize, Resources), [Arc<PodProfile>; 2]>;

#[derive(Debug, Default)]
pub(crate) struct Counting {
    pub(crate) predictions: Predictions,
    /// Digests of all that the rest was made from, and of all that decides a count or a label. Both are `None` while
    /// nothing is counted.
    inputs: Option<u64>,
    rules: Option<u64>,
    pub(super) needs: BTreeMap<u64, Need>,
    /// Each with an alternative that has its selectors.
    subsets: BTreeMap<Text, Alternative>,
    /// Those of [`PLUGINS`] whose resource some pod requests.
    plugins: Vec<(&'static str, &'static str)>,
    /// By pool, its catalog before and after.
    catalogs: BTreeMap<Text, [Arc<Catalog>; 2]>,
    profiles: Mutex<Profiles>,
}

/// A type of a pool that is expected to have devices.
struct Predicted<'a> {
    pool: PoolAndCatalog<'a>,
    listed: &'a Arc<InstanceType>,
    inventory: Inventory,
}

fn either(plugin_resource: &str) -> Text {
    resource(format_args!("either:{plugin_resource}"))
}

impl Counting {
    /// Follows the pods, the placeholders, the slices and the catalogs. Says whether the nodes that were counted before are out of date.
    pub(crate) fn update(
        &mut self,
        (resolver, interner, placeholders): (Resolver<'_>, &Interner, &[&PodRecord]),
        pools: &[PoolAndCatalog<'_>],
        timeouts: StartTimeouts,
        now: Timestamp,
    ) -> bool {
        let devices = resolver.devices;
        let has_extended = || devices.classes.iter().any(|(_, class)| class.extended_resource.is_some());
        let of_demand = || placeholders.iter().copied().filter(|it| !it.resource_claims.is_empty());
        let with_claims = || resolver.pods.with_claims().chain(of_demand());
        if !devices.is_on() || (with_claims().next().is_none() && !has_extended()) {
            let was_counting = self.rules.is_some();
            if was_counting {
                *self = Self { predictions: std::mem::take(&mut self.predictions), ..Self::default() };
            }
            return was_counting;
        }
        self.predictions.update(resolver, timeouts, now);
        let profiles = self.profiles.get_mut().unwrap_or_else(PoisonError::into_inner);
        profiles.retain(|_, [_, with_devices]| Arc::strong_count(with_devices) > 1);

        let movable = with_claims().filter(|pod| !pod.info.owner.is_tied_to_node());
        let claims = movable.filter_map(|pod| resolver.claims(pod).ok());
        let claims: BTreeMap<_, _> = claims.filter_map(|claims| Some((claims.digest()?, claims))).collect();
        self.plugins = PLUGINS.into_iter().filter(|(_, it)| !claims.is_empty() && interner.is_requested(it)).collect();
        let asked = (claims.keys().collect::<Vec<_>>(), &self.plugins, devices.revision, self.predictions.revision);
        let sold = pools.iter().map(|(pool, catalog)| (&pool.name, &pool.requirements, Arc::as_ptr(catalog)));
        let (asked, sold) = (digest(asked), sold.collect::<Vec<_>>());
        let inputs = Some(digest((asked, sold, devices.slices.revision)));
        if std::mem::replace(&mut self.inputs, inputs) == inputs {
            return false;
        }

        // Whether a count is needed depends on every inventory that a pod could meet.
        let predicted = self.predict(pools);
        let published = resolver.nodes.records.iter().map(|(name, _)| devices.slices.devices_on(name));
        let published: Vec<_> = published.filter(|it| !it.is_empty()).map(Inventory::all_free).collect();
        let inventories: Vec<_> = predicted.iter().map(|it| &it.inventory).chain(&published).collect();
        let need = |(&digest, claims): (&u64, &Claims<'_>)| {
            let mut need = Need::new(digest, resolver.requests(claims.open.iter().map(|it| it.1)), &inventories);
            predicted.iter().for_each(|predicted| self.add_offer(&mut need, predicted));
            (digest, need)
        };
        self.needs = claims.iter().map(need).collect();
        self.find_subsets(&inventories);

        let of_needs = self.needs.values().map(|need| (&need.subsets, &need.groups, need.launchable()));
        let rules = Some(digest((asked, of_needs.collect::<Vec<_>>())));
        let has_changed = std::mem::replace(&mut self.rules, rules) != rules;
        self.count_catalogs(resolver, pools, has_changed);
        has_changed
    }

    fn predict<'a>(&self, pools: &[PoolAndCatalog<'a>]) -> Vec<Predicted<'a>> {
        let types = pools.iter().flat_map(|&pool| pool.1.instance_types().iter().map(move |listed| (pool, listed)));
        let all = types.map(|(pool, listed)| Predicted {
            pool,
            listed,
            inventory: Inventory::all_free(self.predictions.of(&pool.0.name, listed)),
        });
        all.filter(|predicted| !predicted.inventory.devices.is_empty()).collect()
    }

    fn add_offer(&self, need: &mut Need, Predicted { pool: (pool, catalog), listed, inventory }: &Predicted<'_>) {
        let variant = match need.variant_on(inventory) {
            Ok(Some(variant)) => variant,
            Ok(None) => return,
            Err(error) => {
                need.obstacle.get_or_insert_with(|| format!("on instance type {} it {error}", listed.name).into());
                return;
            }
        };
        let silent =
            |(_, driver): &(usize, Text)| Some((driver.clone(), self.predictions.silent_node(&pool.name, driver)?));
        if let Some((driver, node)) = variant.0.keys().find_map(silent) {
            let cause =
                format!("driver {driver} has published no ResourceSlice on node {node} of NodePool {}", pool.name);
            need.obstacle = Some(cause.into());
            return;
        }
        let decided = catalog.decided(&pool.requirements);
        let is_allowed = listed.offerings.iter().any(|offering| decided.allow(&(offering, &***listed)));
        need.offers.push(Offer { variant, pool: pool.name.clone(), instance_type: Arc::clone(listed), is_allowed });
    }

    fn find_subsets(&mut self, inventories: &[&Inventory]) {
        let alternatives = self.needs.values().flat_map(|need| &need.requests.alternatives);
        let name = |it: &Alternative| resource(format_args!("selected:{:016x}", digest(&it.selectors)));
        self.subsets = alternatives.map(|alternative| (name(alternative), alternative.clone())).collect();
        self.subsets.retain(|name, subset| {
            let passes = |device: &Device| subset.matches(device) == Ok(true);
            let split = inventories.iter().filter(|inventory| inventory.is_split_by(passes));
            let (inside, outside): (Vec<_>, Vec<_>) = split.flat_map(|it| &it.devices).partition(|it| passes(it));
            for need in self.needs.values_mut() {
                for alternative in 0..need.subsets.len() {
                    let has_any = |devices: &[&Arc<Device>]| devices.iter().any(|it| need.passes(alternative, it));
                    if has_any(&inside) && !has_any(&outside) {
                        need.subsets[alternative].push(name.clone());
                    }
                }
            }
            !inside.is_empty()
        });
    }

    /// A catalog stays one allocation while it can, and pools share equal ones, since the scheduler indexes each.
    fn count_catalogs(&mut self, resolver: Resolver<'_>, pools: &[PoolAndCatalog<'_>], have_rules_changed: bool) {
        let before = std::mem::take(&mut self.catalogs);
        for (pool, listed) in pools {
            let known = before.get(&pool.name).filter(|[from, _]| !have_rules_changed && Arc::ptr_eq(from, listed));
            let counted = known.map(|[_, counted]| counted.clone()).unwrap_or_else(|| {
                let types: Vec<_> =
                    listed.instance_types().iter().map(|it| self.count_type(resolver, pool, it)).collect();
                let alike = self.catalogs.values().chain(before.values()).filter(|[from, _]| Arc::ptr_eq(from, listed));
                let mut candidates = alike.map(|[_, counted]| counted).chain([*listed]);
                let equal = candidates.find(|catalog| catalog.instance_types() == types).cloned();
                equal.unwrap_or_else(|| Arc::new(listed.with_types(types)))
            });
            self.catalogs.insert(pool.name.clone(), [Arc::clone(listed), counted]);
        }
    }

    /// The pool's catalog with its devices counted, if any pod needs that.
    pub(crate) fn catalog(&self, pool: &str) -> Option<Arc<Catalog>> {
        self.catalogs.get(pool).map(|[_, counted]| counted.clone())
    }

    fn count_type(&self, resolver: Resolver<'_>, pool: &Pool, listed: &Arc<InstanceType>) -> Arc<InstanceType> {
        let devices = self.predictions.of(&pool.name, listed);
        if devices.is_empty() && self.plugins.iter().all(|(_, name)| listed.allocatable.stated(name).is_none()) {
            return listed.clone();
        }
        let is_heard = |device: &&Arc<Device>| self.predictions.silent_node(&pool.name, &device.driver).is_none();
        let inventory = Inventory::all_free(devices.iter().filter(is_heard).cloned().collect());
        let (labels, capacity, allocatable) =
            (listed.labels.clone(), listed.capacity.clone(), listed.allocatable.clone());
        let mut node = Node { labels, capacity, allocatable, ..Node::default() };
        self.count(resolver, &mut node, &inventory);

        // A type that was not known to have a GPU is launched only for pods that need one from now on.
        let has_gained = listed.devices.is_empty() && devices.iter().any(|device| is_accelerator(&device.driver));
        let (Node { labels, capacity, allocatable, .. }, is_accelerated) = (node, listed.is_accelerated || has_gained);
        Arc::new(InstanceType { labels, capacity, allocatable, devices, is_accelerated, ..InstanceType::clone(listed) })
    }

    /// For a node that has its bound pods. One that is new is expected to publish what its type in `catalog` has.
    pub(crate) fn count_node(&self, resolver: Resolver<'_>, node: &mut Node, catalog: Option<&Catalog>) {
        let name = node.labels.get(keys::INSTANCE_TYPE);
        // A claim with several types has the counts and labels that all of those share.
        if self.rules.is_some() && (name.is_some() || node.stage != NodeStage::Unlaunched) {
            let instance_type = name.and_then(|name| catalog?.get(name)).filter(|_| node.is_new);
            let inventory = resolver.inventory(&node.name, instance_type.map_or(&[], |it| &it.devices));
            self.count(resolver, node, &inventory);
        }
    }

    fn count(&self, resolver: Resolver<'_>, node: &mut Node, inventory: &Inventory) {
        let (mut free, labels) = if inventory.devices.is_empty() { Default::default() } else { self.free(inventory) };
        if labels.iter().next().is_some() {
            node.labels = node.labels.with(labels.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
        // Whatever its pods are counted as taking, what is left is what is free.
        let claimed = node.requested.iter().filter(|(name, _)| keys::counts_claimed_devices(name));
        free.add(&claimed.map(|(name, amount)| (name.clone(), amount)).collect());
        free.iter().for_each(|(name, amount)| node.allocatable.set(name.clone(), amount));

        for (_, class) in resolver.devices.classes.iter() {
            let Some(name) = class.extended_resource.as_ref() else { continue };
            let (all, free) = (units(inventory.count(|it| class.has(it))), inventory.count_free(|it| class.has(it)));
            if all > Quantity::ZERO && node.allocatable.get(name) == Quantity::ZERO {
                node.allocatable.set(name.clone(), all.min(units(free) + node.requested.get(name)));
            }
        }
        for plugin @ (driver, name) in PLUGINS {
            let gpus = units(inventory.count(|device| *device.driver == *driver));
            // A limit on the plug-in's resource is meant for the GPUs, however they are offered.
            if gpus > node.capacity.get(name) {
                node.capacity.set(name, gpus);
            }
            let most = gpus.max(node.allocatable.get(name));
            if most > Quantity::ZERO && self.plugins.contains(&plugin) {
                node.allocatable.set(either(name), most);
            }
        }
    }

    /// How much is free of each count, and the label of each need.
    fn free(&self, inventory: &Inventory) -> (Resources, Labels) {
        let (mut free, mut labels) = (Resources::default(), Vec::new());
        for (device, is_taken) in inventory.devices.iter().zip(&inventory.taken) {
            free.add(&[(resource(&device.driver), units(usize::from(!is_taken)))].into_iter().collect());
        }
        for (name, subset) in &self.subsets {
            let passes = |device: &Device| subset.matches(device) == Ok(true);
            // Where the selectors tell no devices apart, the count of the driver's decides alone.
            let is_split = inventory.is_split_by(passes);
            free.set(name.clone(), units(inventory.count_free(|device| !is_split || passes(device))));
        }
        for need in self.needs.values() {
            match need.variant_on(inventory) {
                Ok(Some(variant)) => {
                    need.groups
                        .iter()
                        .for_each(|name| free.set(name.clone(), units(need.pods_on(inventory, &variant))));
                    labels.push((need.label.clone(), variant.to_string()));
                }
                Ok(None) => {}
                Err(_) => labels.push((need.label.clone(), FAILS.into())),
            }
        }
        (free, labels.into_iter().collect())
    }

    /// A pod that is on this node or nominated to it, with its devices. Its successor keeps to the same variant, so
    /// that no move trades a preferred device for a cheaper one, unless no pool offers that variant any more.
    pub(crate) fn placed(&self, resolver: Resolver<'_>, record: &PodRecord, pod: Pod, node: &str) -> Pod {
        if record.resource_claims.is_empty() {
            return self.with_amounts(pod, Resources::default());
        }
        let mut claims =
            resolver.claims(record).ok().filter(|_| !record.info.owner.is_tied_to_node()).unwrap_or_default();
        let mut amounts = Resources::default();
        if let Some(need) = claims.digest().and_then(|digest| self.needs.get(&digest)) {
            let own = need.variant_on(&Inventory::all_free(resolver.devices.slices.devices_on(node))).ok().flatten();
            let launchable = need.launchable();
            let variant = own.as_ref().filter(|own| launchable.contains(own)).or(launchable.first().copied());
            let variant = variant.or(own.as_ref());
            amounts = variant.map(|variant| need.amounts(variant, |_| true)).unwrap_or_default();
            claims.allocated.insert(0, (claims.open[0].0, vec![need.term(variant)]));
        }
        with_needs(self.with_amounts(pod, amounts), record, &claims.allocated)
    }

    /// The pod with these requests too. Replicas still share one profile.
    pub(super) fn with_amounts(&self, mut pod: Pod, mut amounts: Resources) -> Pod {
        for (driver, name) in &self.plugins {
            let gpus = pod.profile.shape.requests.get(name) + amounts.get(&resource(driver));
            if gpus > Quantity::ZERO {
                amounts.set(either(name), gpus);
            }
        }
        if !amounts.is_empty() {
            let mut profiles = self.profiles.lock().unwrap_or_else(PoisonError::into_inner);
            let entry = profiles.entry((Arc::as_ptr(&pod.profile).addr(), amounts));
            let [_, with_devices] = entry.or_insert_with_key(|(_, amounts)| {
                let mut shape = PodShape::clone(&pod.profile.shape);
                shape.requests.add(amounts);
                [
                    pod.profile.clone(),
                    Arc::new(PodProfile { shape: Arc::new(shape), ..PodProfile::clone(&pod.profile) }),
                ]
            });
            pod.profile = with_devices.clone();
        }
        pod
    }
}
