//! Which overlays are in force. Of two that have one weight and decide the same thing, the earlier name is dropped.

use std::collections::HashMap;
use std::fmt;

use tenon_model::{Catalog, Labels, Overlay, Text};

use super::matching::TypeInPool;

/// What has become of a valid overlay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is in force.
    Applied,
    /// It is in force, but no pool has an offering that it selects.
    MatchesNothing,
    /// None of it is applied, in any pool.
    Dropped(Conflict),
}

/// The first thing that an overlay and another of its weight both decide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The overlay that stays.
    pub other: Text,
    pool: Text,
    instance_type: Text,
    /// Without one, it is a price.
    resource: Option<Text>,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { other, pool, instance_type, resource } = self;
        let what = resource.as_deref().unwrap_or("price");
        write!(
            f,
            "NodeOverlay {other} has the same weight, and also sets the {what} of {instance_type} in NodePool {pool}"
        )
    }
}

/// What an overlay decides of a type.
#[derive(PartialEq, Eq, Hash)]
enum Decision<'a> {
    /// Of the offering at this place.
    Price(usize),
    Resource(&'a Text),
}

/// One for each overlay. They must be in their order, and each pool comes with its name and its labels.
pub(super) fn judge(overlays: &[Overlay], pools: &[(&Text, &Labels, &Catalog)]) -> Vec<Verdict> {
    let types = pools.iter().flat_map(|(pool, labels, catalog)| {
        catalog.instance_types().iter().map(move |listed| (*pool, TypeInPool::new(listed, labels)))
    });
    let types: Vec<_> = types.collect();
    let mut verdicts = Vec::with_capacity(overlays.len());
    for of_one_weight in overlays.chunk_by(|a, b| a.weight == b.weight) {
        // A dropped overlay decides nothing, so it cannot cause a third one to be dropped.
        let mut decided = HashMap::<(usize, Decision<'_>), &Text>::new();
        for overlay in of_one_weight {
            let (mut matches, mut own, mut conflict) = (false, Vec::new(), None);
            let decisions = types.iter().enumerate().flat_map(|(index, (_, in_pool))| {
                let selected = in_pool.selected_by(overlay);
                matches |= !selected.is_empty();
                decisions(overlay, selected).map(move |decision| (index, decision))
            });
            for key in decisions {
                if let Some(other) = decided.get(&key) {
                    conflict = Some(describe(other, &types[key.0], &key.1));
                    break;
                }
                own.push((key, &overlay.name));
            }
            if conflict.is_none() && of_one_weight.len() > 1 {
                decided.extend(own);
            }
            verdicts.push(
                conflict.map_or(if matches { Verdict::Applied } else { Verdict::MatchesNothing }, Verdict::Dropped),
            );
        }
    }
    verdicts
}

fn decisions(overlay: &Overlay, selected: Vec<usize>) -> impl Iterator<Item = Decision<'_>> {
    let matches = !selected.is_empty();
    let resources = overlay.capacity.iter().filter(move |_| matches).map(|(name, _)| Decision::Resource(name));
    selected.into_iter().filter(|_| overlay.price.is_some()).map(Decision::Price).chain(resources)
}

fn describe(other: &Text, (pool, in_pool): &(&Text, TypeInPool<'_>), decision: &Decision<'_>) -> Conflict {
    let resource = match decision {
        Decision::Price(_) => None,
        Decision::Resource(name) => Some(Text::clone(name)),
    };
    Conflict {
        other: other.clone(),
        pool: Text::clone(pool),
        instance_type: in_pool.instance_type.name.clone(),
        resource,
    }
}
