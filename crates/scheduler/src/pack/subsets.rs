//! The subsets of a few units, for the searches that try every packing.

/// The most subsets, and the most pairs of a subset and a subset of that. Ten distinct pods are within both.
const MOST_SUBSETS: usize = 1024;
const MOST_PAIRS: usize = 120_000;

/// A subset goes by a number whose digits are its counts.
pub(super) struct Subsets {
    pub(super) count: usize,
    /// For each entry, the weight of its digit and the number of values that this takes.
    digits: Vec<(usize, usize)>,
}

impl Subsets {
    /// For entries with so many units each. `None` if they are too many.
    pub(super) fn of(counts: impl Iterator<Item = u32>) -> Option<Self> {
        let (mut subsets, mut pairs) = (Self { count: 1, digits: Vec::new() }, 1_usize);
        for values in counts.map(|count| count as usize + 1) {
            subsets.digits.push((subsets.count, values));
            subsets.count = subsets.count.checked_mul(values).filter(|count| *count <= MOST_SUBSETS)?;
            pairs = Some(pairs * values * (values + 1) / 2).filter(|pairs| *pairs <= MOST_PAIRS)?;
        }
        Some(subsets)
    }

    pub(super) fn counts(&self, subset: usize) -> impl Iterator<Item = u32> {
        self.digits.iter().map(move |(stride, values)| (subset / stride % values) as u32)
    }

    /// The first entry of which it has a unit.
    pub(super) fn first_entry(&self, subset: usize) -> Option<usize> {
        self.counts(subset).position(|count| count > 0)
    }

    /// The subsets of `subset` that have a unit of its first entry. Some node must, and it may as well be the first.
    pub(super) fn first_nodes(&self, subset: usize) -> Vec<usize> {
        let mut first_nodes = vec![0];
        let present = self.digits.iter().zip(self.counts(subset)).filter(|(_, count)| *count > 0);
        for (rank, (&(stride, _), count)) in present.enumerate() {
            let known = std::mem::take(&mut first_nodes);
            for taken in usize::from(rank == 0)..=count as usize {
                first_nodes.extend(known.iter().map(|first_node| first_node + taken * stride));
            }
        }
        first_nodes
    }
}
