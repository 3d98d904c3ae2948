//! What the overlays in force make of one pool's types.

use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::{Catalog, InstanceType, Labels, Overlay, PriceParts, Quantity, Text, keys};

use super::matching::TypeInPool;

const HUGE_PAGES: &str = "hugepages-";

/// The overlays that are in force, as they bear on one pool. By default there are none. Cloning copies pointers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolOverlays {
    /// Those that go first have their way.
    pub(super) overlays: Arc<[Overlay]>,
    /// Only those that some overlay asks about, so that pools which differ in no others are equal.
    pub(super) pool_labels: Labels,
}

/// The heaviest first, and of equal weights the later name.
pub(super) fn in_order(overlays: impl IntoIterator<Item = Overlay>) -> Arc<[Overlay]> {
    let mut overlays: Vec<_> = overlays.into_iter().collect();
    overlays.sort_by_cached_key(|overlay| Reverse((overlay.weight, overlay.name.clone())));
    overlays.into()
}

impl PoolOverlays {
    /// For a pool whose nodes have these labels, its name among them. No conflict is looked for.
    pub fn new(overlays: impl IntoIterator<Item = Overlay>, pool_labels: &Labels) -> Self {
        Self::of_ordered(in_order(overlays), pool_labels)
    }

    pub(super) fn of_ordered(overlays: Arc<[Overlay]>, pool_labels: &Labels) -> Self {
        let is_asked = |key: &str| overlays.iter().any(|overlay| overlay.requirements.get(key).is_some());
        let asked = pool_labels.iter().filter(|(key, _)| is_asked(key));
        Self { pool_labels: asked.map(|(key, value)| (key.clone(), value.clone())).collect(), overlays }
    }

    /// The provider's catalog with the overlays applied. It is the same allocation if none matches.
    pub fn apply(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        let types: Vec<_> = catalog.instance_types().iter().map(|listed| self.apply_to_type(listed)).collect();
        let is_same = types.iter().zip(catalog.instance_types()).all(|(a, b)| Arc::ptr_eq(a, b));
        if is_same { catalog.clone() } else { Arc::new(catalog.with_types(types)) }
    }

    /// The same for one of its types. Its offerings keep their order.
    pub fn apply_to_type(&self, listed: &Arc<InstanceType>) -> Arc<InstanceType> {
        let mut result = listed.clone();
        if self.overlays.is_empty() {
            return result;
        }
        // The last goes first and each starts from the list price, so the first has the last word and nothing stacks.
        let in_pool = TypeInPool::new(listed, &self.pool_labels);
        for overlay in self.overlays.iter().rev() {
            let selected = in_pool.selected_by(overlay);
            if selected.is_empty() {
                continue;
            }
            if let Some(change) = overlay.price {
                let changed = Arc::make_mut(&mut result);
                changed.overlaid.price = true;
                for place in selected {
                    let parts = listed.offerings[place].parts();
                    changed.offerings[place].set_parts(PriceParts { instance: change.apply(parts.list), ..parts });
                }
            }
            for (name, amount) in overlay.capacity.iter() {
                set_resource(Arc::make_mut(&mut result), listed, name, amount);
            }
        }
        result
    }
}

fn set_resource(changed: &mut InstanceType, listed: &InstanceType, name: &Text, amount: Quantity) {
    changed.overlaid.capacity = true;
    changed.capacity.set(name.clone(), amount);
    changed.allocatable.set(name.clone(), amount);
    // A kubelet takes huge pages off the memory that pods may use.
    if name.starts_with(HUGE_PAGES) {
        let pages = |of: &InstanceType| {
            let sizes = of.capacity.iter().filter(|(name, _)| name.starts_with(HUGE_PAGES));
            sizes.fold(Quantity::ZERO, |sum, (_, amount)| sum + amount)
        };
        let memory = listed.allocatable.get(keys::MEMORY) + pages(listed) - pages(changed);
        changed.allocatable.set(keys::MEMORY, memory.max(Quantity::ZERO));
    }
}
