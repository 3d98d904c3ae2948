//! Applies the NodeOverlays to the providers' catalogs, before anything else in the index reads those.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::{Invalid, NodeClassRef, NodeOverlay, NodePool};
use tenon_model::{Catalog, Labels, Text, keys};
use tenon_pricing::overlay::{OverlaidCatalogs, PoolCatalog, Verdict};

#[derive(Debug, Default)]
pub(crate) struct Overlays {
    pub(crate) is_enabled: bool,
    /// The NodeClass and the labels of each valid pool, static ones too.
    pools: BTreeMap<Text, (NodeClassRef, Labels)>,
    /// That of the objects which `catalogs` has.
    revision: Option<u64>,
    pub(crate) catalogs: OverlaidCatalogs,
}

/// Why a NodeOverlay is not applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IgnoredOverlay {
    /// The feature gate is off.
    GateOff,
    /// It breaks a rule.
    Invalid(Invalid),
    /// Another one of its weight decides the same thing.
    Conflict(tenon_pricing::overlay::Conflict),
}

impl std::fmt::Display for IgnoredOverlay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::GateOff => {
                f.write_str("the feature gate NodeOverlay is off; --feature-gates NodeOverlay=true turns it on")
            }
            Self::Invalid(invalid) => invalid.fmt(f),
            Self::Conflict(conflict) => conflict.fmt(f),
        }
    }
}

impl Overlays {
    pub(crate) fn put_pool(&mut self, name: &Text, object: Option<&NodePool>) {
        let read = |object: &NodePool| {
            let labels = object.to_pool(Arc::default()).ok()?.labels.with([(keys::NODE_POOL, name.clone())]);
            Some((object.spec.template.spec.node_class_ref.clone(), labels))
        };
        match object.and_then(read) {
            Some(pool) => self.pools.insert(name.clone(), pool),
            None => self.pools.remove(name),
        };
    }

    /// `objects` is read only if its `revision` is new.
    pub(crate) fn update<'a>(
        &mut self,
        (revision, objects): (u64, impl Iterator<Item = &'a Arc<NodeOverlay>>),
        mut catalog: impl FnMut(&NodeClassRef) -> Option<Arc<Catalog>>,
    ) {
        if self.is_enabled && self.revision.replace(revision) != Some(revision) {
            self.catalogs.set_overlays(objects.filter_map(|object| object.to_overlay().ok()));
        }
        self.catalogs.update(self.pools.iter().map(|(pool, (class, labels))| PoolCatalog {
            pool: pool.clone(),
            labels: labels.clone(),
            catalog: catalog(class),
        }));
    }

    /// What a pool makes of a NodeClass's catalog. That of a class which the pool no longer has stays as it is.
    pub(crate) fn catalog(&self, pool: &str, class: &NodeClassRef, listed: Arc<Catalog>) -> Arc<Catalog> {
        if self.pools.get(pool).is_some_and(|(own, _)| own == class) {
            self.catalogs.catalog(pool, listed)
        } else {
            listed
        }
    }

    pub(crate) fn why_ignored(&self, object: &NodeOverlay) -> Option<IgnoredOverlay> {
        match object.to_overlay() {
            Err(invalid) => Some(IgnoredOverlay::Invalid(invalid)),
            Ok(_) if !self.is_enabled => Some(IgnoredOverlay::GateOff),
            Ok(overlay) => match self.catalogs.verdict(&overlay.name)? {
                Verdict::Dropped(conflict) => Some(IgnoredOverlay::Conflict(conflict.clone())),
                Verdict::Applied | Verdict::MatchesNothing => None,
            },
        }
    }
}
