//! Between pods and the packer: merges like lots into goods, and deals their pods out to the nodes that come back.

use crate::FxIndexMap;
use crate::assign::Lot;
use crate::pack::{Crate, Goods};
use crate::shop::Region;
use crate::vector::Vector;

#[derive(Debug)]
pub(crate) struct Cargo {
    /// Each with its number of units.
    pub(crate) goods: Vec<(Goods, u32)>,
    /// The pods of each, unit after unit.
    pods: Vec<Vec<usize>>,
}

/// A node to buy, with its pods.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) bought: Crate,
    /// The distinct regions of its pods.
    pub(crate) regions: Vec<Region>,
    pub(crate) load: Vector,
    pub(crate) pods: Vec<usize>,
}

impl Cargo {
    pub(crate) fn new(lots: Vec<Lot>) -> Self {
        let mut merged: FxIndexMap<Goods, Vec<Vec<usize>>> = FxIndexMap::default();
        lots.into_iter().for_each(|Lot { goods, pods }| merged.entry(goods).or_default().push(pods));
        let (goods, pods) = merged
            .into_iter()
            .map(|(goods, lots)| {
                let pods = interleaved(&lots, goods.pods_each as usize);
                let units = pods.len() as u32 / goods.pods_each;
                ((goods, units), pods)
            })
            .unzip();
        Self { goods, pods }
    }

    pub(crate) fn pods(&self) -> usize {
        self.pods.iter().map(Vec::len).sum()
    }

    /// The first pod of each unit that has several.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = usize> {
        let bundled = self.goods.iter().zip(&self.pods).filter(|((goods, _), _)| goods.pods_each > 1);
        bundled.flat_map(|((goods, _), pods)| pods.iter().copied().step_by(goods.pods_each as usize))
    }

    pub(crate) fn load(&self, crates: Vec<Crate>) -> Vec<Loaded> {
        let mut waiting: Vec<_> = self.pods.iter().map(|pods| pods.iter().copied()).collect();
        let load = |bought: Crate| {
            let (mut regions, mut load, mut pods) = (Vec::new(), Vector::default(), Vec::new());
            for &(index, count) in &bought.contents {
                let (goods, _) = &self.goods[index];
                regions.extend((!regions.contains(&goods.region)).then_some(goods.region));
                load = load.plus(&goods.size.times(count));
                pods.extend(waiting[index].by_ref().take((count * goods.pods_each) as usize));
            }
            pods.sort_unstable();
            Loaded { bought, regions, load, pods }
        };
        crates.into_iter().map(load).collect()
    }
}

/// Spaces each lot's units evenly through the whole, so that replicas do not end on one node together.
fn interleaved(lots: &[Vec<usize>], pods_each: usize) -> Vec<usize> {
    let mut units: Vec<(f32, &[usize])> = Vec::new();
    for lot in lots {
        let count = (lot.len() / pods_each) as f32;
        units.extend(lot.chunks(pods_each).enumerate().map(|(index, unit)| ((index as f32 + 0.5) / count, unit)));
    }
    units.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    units.into_iter().flat_map(|(_, unit)| unit).copied().collect()
}
