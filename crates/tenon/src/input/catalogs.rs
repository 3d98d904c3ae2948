//! Which catalog each NodeClass of the input gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_api::{NodeClassRef, NodePool};
use tenon_ec2::names::label::TENANCY;
use tenon_ec2::{EC2NodeClass, EC2NodeClassSpec, EC2NodeClassStatus, FeatureGates, Subnet, Tenancies};
use tenon_manifests::{Manifests, Printable};
use tenon_model::{Catalog, Labels, PriceGuess, PriceParts};

use super::auto_mode;
use super::zones::{self, Zone};
use crate::catalog;
use crate::output::{self, Failure};

/// What the command line says of catalogs.
pub(crate) struct CatalogChoice<'a> {
    /// For every pool.
    pub(crate) file: Option<Catalog>,
    /// The zones of the built-in catalog, in place of its own.
    pub(crate) zones: &'a [Zone],
    pub(crate) gates: FeatureGates,
}

pub(crate) struct Catalogs {
    by_class: BTreeMap<NodeClassRef, Arc<Catalog>>,
    /// Whether they are the built-in one, be it from a snapshot.
    pub(crate) are_built_in: bool,
    /// Whether any was made now, so that its prices are of this release's date.
    pub(crate) have_todays_list_prices: bool,
}

impl Catalogs {
    /// Leaves in `manifests.catalogs` those that a snapshot must store to give the same plan. Prints any warnings.
    pub(crate) fn choose(manifests: &mut Manifests, choice: CatalogChoice<'_>) -> Result<Self, Failure> {
        if let Some(catalog) = choice.file {
            if !manifests.node_classes::<EC2NodeClass>().is_empty() {
                output::warn("--catalog gives the nodes' shapes, so the EC2NodeClasses do not");
            }
            manifests.catalogs = [(None, catalog.into())].into();
        } else if !choice.zones.is_empty() {
            manifests.catalogs.clear();
        }
        let of_pools = manifests.pools.values().map(|pool| &pool.spec.template.spec.node_class_ref);
        let of_claims = manifests.claims.values().map(|claim| &claim.spec.node_class_ref);
        let classes: BTreeSet<NodeClassRef> = of_pools.chain(of_claims).cloned().collect();

        let (mut by_class, mut have_todays_list_prices) = (BTreeMap::new(), false);
        let given = manifests.catalogs.get(&None).cloned();
        if let Some(given) = &given {
            by_class.extend(classes.into_iter().map(|class| (class, given.clone())));
        } else {
            let mut built_in = BuiltInCatalogs::new(manifests, choice.zones, choice.gates);
            for class in &classes {
                by_class.insert(class.clone(), built_in.of(class)?);
            }
            have_todays_list_prices = !built_in.shaped.is_empty();
            if built_in.has_used_zones_of_nodes {
                let names: Vec<_> = built_in.zones_of_nodes.iter().map(|zone| &*zone.name).collect();
                output::note(format_args!(
                    "new nodes go in {}, to match the Nodes of the input; --zones gives other zones",
                    Printable(&names.join(", "))
                ));
            }
            // A snapshot knows a class only by its name, so an EC2NodeClass goes last and has the name to itself.
            let (own, others): (Vec<_>, Vec<_>) = by_class.iter().partition(|(class, _)| tenon_ec2::serves(class));
            manifests
                .catalogs
                .extend(others.into_iter().chain(own).map(|(class, it)| (Some(class.name.clone()), it.clone())));
        }
        if have_todays_list_prices {
            catalog::tell_source();
        }
        fit_other_kinds(&mut by_class, given.is_none());
        count_disks(&mut by_class, manifests);
        Ok(Self { by_class, are_built_in: given.is_none(), have_todays_list_prices })
    }

    /// After more files. A class whose catalog the manifests still store keeps the one that it has.
    pub(crate) fn updated(
        mut self,
        manifests: &mut Manifests,
        zones: &[Zone],
        gates: FeatureGates,
    ) -> Result<Self, Failure> {
        let is_stored = |name: Option<String>| manifests.catalogs.contains_key(&name);
        self.by_class.retain(|class, _| is_stored(None) || is_stored(Some(class.name.clone())));
        if manifests.pools.values().any(|pool| !self.by_class.contains_key(&pool.spec.template.spec.node_class_ref)) {
            let mut all = Self::choose(manifests, CatalogChoice { file: None, zones, gates })?.by_class;
            all.append(&mut self.by_class);
            self.by_class = all;
        }
        count_disks(&mut self.by_class, manifests);
        Ok(self)
    }

    pub(crate) fn all(&self) -> BTreeMap<NodeClassRef, Arc<Catalog>> {
        self.by_class.clone()
    }

    pub(crate) fn of(&self, class: &NodeClassRef) -> Option<Arc<Catalog>> {
        self.by_class.get(class).cloned()
    }
}

/// The built-in catalog as each class shapes it, or as a plain AL2023 class would.
struct BuiltInCatalogs<'a> {
    stored: &'a BTreeMap<Option<String>, Arc<Catalog>>,
    classes: BTreeMap<&'a str, &'a EC2NodeClass>,
    tenancies: Tenancies,
    gates: FeatureGates,
    zones: &'a [Zone],
    /// For a class whose zones neither the command line nor its status gives.
    zones_of_nodes: Vec<Zone>,
    has_used_zones_of_nodes: bool,
    /// By the shape of a class. A catalog takes megabytes, and classes mostly differ only in what it does not show.
    shaped: Vec<(Option<EC2NodeClass>, Arc<Catalog>)>,
}

impl<'a> BuiltInCatalogs<'a> {
    fn new(manifests: &'a Manifests, zones: &'a [Zone], gates: FeatureGates) -> Self {
        let names_tenancy = |pool: &NodePool| {
            let template = &pool.spec.template;
            template.metadata.labels.contains_key(TENANCY)
                || template.spec.requirements.iter().any(|it| it.key == TENANCY)
        };
        let tenancies = Tenancies::for_pools(manifests.pools.values().any(names_tenancy));
        Self {
            stored: &manifests.catalogs,
            classes: manifests.node_classes(),
            tenancies,
            gates,
            zones,
            zones_of_nodes: zones::of_nodes(manifests),
            has_used_zones_of_nodes: false,
            shaped: Vec::new(),
        }
    }

    fn of(&mut self, reference: &NodeClassRef) -> Result<Arc<Catalog>, Failure> {
        let (is_ec2, named) = (tenon_ec2::serves(reference), self.classes.get_key_value(&*reference.name));
        if let Some(stored) = self.stored.get(&Some(reference.name.clone())).filter(|_| is_ec2 || named.is_none()) {
            // A snapshot need not say which of the built-in prices are guesses.
            let marked =
                || Arc::new(stored.with_types(stored.instance_types().to_vec()).with_guesses(catalog::guesses()));
            return Ok(if stored.guesses().is_empty() { marked() } else { stored.clone() });
        }
        if is_ec2 && named.is_none() && !self.classes.is_empty() {
            let name = Printable(&reference.name);
            output::warn(format_args!(
                "EC2NodeClass {name} is not in the input, so AL2023 with default settings stands in"
            ));
        }
        let class = named.filter(|_| is_ec2).map(|(_, class)| *class);
        let has_subnets = class.and_then(|it| it.status.as_ref()).is_some_and(|it| !it.subnets.is_empty());
        let follows_nodes = self.zones.is_empty() && !has_subnets && !self.zones_of_nodes.is_empty();
        self.has_used_zones_of_nodes |= follows_nodes;
        let zones = if follows_nodes { &self.zones_of_nodes } else { self.zones };
        let moved = (!zones.is_empty()).then(|| in_zones(class, zones));
        let class = moved.as_ref().or(class);

        let shape = class.map(shape_of);
        if let Some((_, catalog)) = self.shaped.iter().find(|(known, _)| *known == shape) {
            return Ok(catalog.clone());
        }
        let catalog = Arc::new(catalog::shaped_by(class, self.tenancies, self.gates)?);
        self.shaped.push((shape, catalog.clone()));
        Ok(catalog)
    }
}

/// The class without its name, its identity and its networks, none of which changes a catalog.
fn shape_of(class: &EC2NodeClass) -> EC2NodeClass {
    let spec = EC2NodeClassSpec {
        role: None,
        instance_profile: None,
        tags: BTreeMap::new(),
        user_data: None,
        subnet_selector_terms: Vec::new(),
        security_group_selector_terms: Vec::new(),
        ..class.spec.clone()
    };
    let zone = |it: &Subnet| Subnet { zone: it.zone.clone(), zone_id: it.zone_id.clone(), ..Subnet::default() };
    let status = class.status.as_ref().map(|status| EC2NodeClassStatus {
        subnets: status.subnets.iter().map(zone).collect(),
        amis: status.amis.clone(),
        ..EC2NodeClassStatus::default()
    });
    EC2NodeClass { status, ..EC2NodeClass::new("", spec) }
}

/// The class, as if it had found a subnet in each of these zones and in no other.
fn in_zones(class: Option<&EC2NodeClass>, zones: &[Zone]) -> EC2NodeClass {
    let mut class = class.cloned().unwrap_or_else(|| EC2NodeClass::new("default", EC2NodeClassSpec::plain()));
    let known = &mut class.status.get_or_insert_default().subnets;
    let subnet = |Zone { name, id }: &Zone| {
        let found = known.iter().find(|subnet| subnet.zone == *name).cloned().unwrap_or_default();
        Subnet { zone: name.clone(), zone_id: id.clone().or(found.zone_id), ..found }
    };
    *known = zones.iter().map(subnet).collect();
    class
}

/// No catalog in a file has disks, so they come from the classes of the input, wherever its types come from.
fn count_disks(by_class: &mut BTreeMap<NodeClassRef, Arc<Catalog>>, manifests: &Manifests) {
    let (classes, mut priced) = (manifests.node_classes::<EC2NodeClass>(), BTreeMap::new());
    for (reference, catalog) in by_class.iter_mut().filter(|(reference, _)| tenon_ec2::serves(reference)) {
        let Some(disks) = classes.get(&*reference.name).map(|class| class.spec.disks_price(1.0)) else { continue };
        let with_disks = || {
            let types = catalog.instance_types().iter();
            let types = types.map(|it| it.repriced(|parts| PriceParts { disks, ..parts }).map_or(it.clone(), Arc::new));
            let copy = catalog.with_types(types);
            // The original is kept so that no other catalog gets its address.
            (if copy == **catalog { catalog.clone() } else { Arc::new(copy) }, catalog.clone())
        };
        *catalog = priced.entry((Arc::as_ptr(catalog), disks)).or_insert_with(with_disks).0.clone();
    }
}

/// Does what can be done for the classes that are not EC2NodeClasses, and says what cannot.
fn fit_other_kinds(by_class: &mut BTreeMap<NodeClassRef, Arc<Catalog>>, are_built_in: bool) {
    let mut fitted = BTreeMap::new();
    for (class, catalog) in by_class.iter_mut().filter(|(class, _)| !tenon_ec2::serves(class)) {
        let (kind, name, is_auto_mode) = (Printable(&class.kind), Printable(&class.name), auto_mode::serves(class));
        let reason = match (is_auto_mode, are_built_in) {
            (true, true) => Some(auto_mode::FEE.to_owned()),
            (false, true) => Some(format!("EC2's types and prices stand in for those of a {}", class.kind)),
            (_, false) => None,
        };
        if let Some(reason) = &reason {
            output::warn(format_args!(
                "{kind} {name} is not an EC2NodeClass: {}; --catalog gives other prices",
                Printable(reason)
            ));
        }
        if is_auto_mode || reason.is_some() {
            let fit = || {
                let types = catalog.instance_types().to_vec();
                let copy = if is_auto_mode { auto_mode::catalog(catalog) } else { catalog.with_types(types) };
                let guess = reason.as_deref().map(|it| PriceGuess { labels: Labels::default(), reason: it.into() });
                // The original is kept so that no other catalog gets its address.
                (Arc::new(copy.with_guesses(guess)), catalog.clone())
            };
            *catalog = fitted.entry((Arc::as_ptr(catalog), is_auto_mode, reason.clone())).or_insert_with(fit).0.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_have_one_shape_unless_their_nodes_would_differ() {
        let plain = EC2NodeClassSpec::plain;
        let shape = |name, spec| shape_of(&EC2NodeClass::new(name, spec));
        assert_eq!(shape("a", plain()), shape("b", EC2NodeClassSpec { role: Some("other".into()), ..plain() }));
        assert_ne!(shape("a", plain()), shape("a", EC2NodeClassSpec { ip_prefix_count: Some(2), ..plain() }));
    }
}
