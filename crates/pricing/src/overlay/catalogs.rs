//! Every pool's overlaid catalog, worked out again only when something has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, Labels, Overlay, Text};

use super::pool_overlays::{PoolOverlays, in_order};
use super::verdicts::{self, Verdict};

/// What overlays are matched against in one pool.
#[derive(Clone, Debug)]
pub struct PoolCatalog {
    /// The pool's name.
    pub pool: Text,
    /// Its template's labels, and the one with its name.
    pub labels: Labels,
    /// The provider's. `None` while its NodeClass is not ready.
    pub catalog: Option<Arc<Catalog>>,
}

#[derive(Debug)]
struct Entry {
    labels: Labels,
    listed: Arc<Catalog>,
    overlays: PoolOverlays,
    overlaid: Arc<Catalog>,
}

/// The overlays' effect on all pools.
#[derive(Debug, Default)]
pub struct OverlaidCatalogs {
    /// In their order, the dropped ones too.
    overlays: Arc<[Overlay]>,
    verdicts: BTreeMap<Text, Verdict>,
    pools: BTreeMap<Text, Entry>,
    is_stale: bool,
}

impl OverlaidCatalogs {
    /// Says which overlays there are. The next update applies them.
    pub fn set_overlays(&mut self, overlays: impl IntoIterator<Item = Overlay>) {
        let overlays = in_order(overlays);
        self.is_stale |= overlays != self.overlays;
        self.overlays = overlays;
    }

    /// Takes all the pools there are, in the order of their names. Without overlays it does not look at them.
    pub fn update(&mut self, pools: impl Iterator<Item = PoolCatalog>) {
        if self.overlays.is_empty() {
            *self = Self::default();
            return;
        }
        // A NodeClass that is not ready keeps its last catalog, or a conflict in its pool would come and go with it.
        let with_catalog = |PoolCatalog { pool, labels, catalog }| {
            let listed = catalog.or_else(|| Some(self.pools.get(&pool)?.listed.clone()))?;
            Some((pool, labels, listed))
        };
        let pools: Vec<_> = pools.filter_map(with_catalog).collect();
        let is_known = |(pool, labels, listed): &(Text, Labels, Arc<Catalog>)| {
            self.pools.get(pool).is_some_and(|known| known.labels == *labels && Arc::ptr_eq(&known.listed, listed))
        };
        if std::mem::take(&mut self.is_stale) || pools.len() != self.pools.len() || !pools.iter().all(is_known) {
            self.judge(&pools);
            self.apply(pools);
        }
    }

    fn judge(&mut self, pools: &[(Text, Labels, Arc<Catalog>)]) {
        // Pools that no overlay tells apart have the same conflicts.
        let mut distinct = Vec::<(&Text, Labels, &Catalog)>::new();
        for (pool, labels, listed) in pools {
            let asked = PoolOverlays::of_ordered(self.overlays.clone(), labels).pool_labels;
            if !distinct.iter().any(|(_, labels, catalog)| *labels == asked && std::ptr::eq(*catalog, &**listed)) {
                distinct.push((pool, asked, listed));
            }
        }
        let distinct: Vec<_> = distinct.iter().map(|(pool, labels, catalog)| (*pool, labels, *catalog)).collect();
        let names = self.overlays.iter().map(|overlay| overlay.name.clone());
        self.verdicts = names.zip(verdicts::judge(&self.overlays, &distinct)).collect();
    }

    fn apply(&mut self, pools: Vec<(Text, Labels, Arc<Catalog>)>) {
        let is_in_force = |overlay: &&Overlay| !matches!(self.verdicts.get(&overlay.name), Some(Verdict::Dropped(_)));
        let in_force: Arc<[Overlay]> = self.overlays.iter().filter(is_in_force).cloned().collect();
        let before = std::mem::take(&mut self.pools);
        for (pool, labels, listed) in pools {
            // The scheduler indexes each allocation once, so equal catalogs are one, across pools and across edits.
            let overlays = PoolOverlays::of_ordered(in_force.clone(), &labels);
            let mut alike = self.pools.values().chain(before.values()).filter(|it| Arc::ptr_eq(&it.listed, &listed));
            let overlaid = match alike.clone().find(|known| known.overlays == overlays) {
                Some(known) => known.overlaid.clone(),
                None => {
                    let new = overlays.apply(&listed);
                    alike.find(|known| known.overlaid == new).map_or(new, |known| known.overlaid.clone())
                }
            };
            self.pools.insert(pool, Entry { labels, listed, overlays, overlaid });
        }
    }

    /// What a pool makes of `listed`, the provider's catalog. It is worked out anew if the last update had another.
    pub fn catalog(&self, pool: &str, listed: Arc<Catalog>) -> Arc<Catalog> {
        match self.pools.get(pool) {
            Some(known) if Arc::ptr_eq(&known.listed, &listed) => known.overlaid.clone(),
            Some(known) => known.overlays.apply(&listed),
            None => listed,
        }
    }

    /// The overlays that a launch in this pool must heed.
    pub fn of_pool(&self, pool: &str) -> PoolOverlays {
        self.pools.get(pool).map(|known| known.overlays.clone()).unwrap_or_default()
    }

    /// What has become of an overlay.
    pub fn verdict(&self, overlay: &str) -> Option<&Verdict> {
        self.verdicts.get(overlay)
    }
}
