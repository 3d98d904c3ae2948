//! How a node's price is divided among its pods.

use tenon_api::aws_labels::is_accelerator;
use tenon_model::{Node, Pod, Price, Text, keys};

/// A core costs as much as this many bytes of memory, which is about the ratio between EC2's families.
const BYTES_PER_CORE: f64 = 10.0 * (1_u64 << 30) as f64;
/// The part of an accelerated node's price that is for its accelerators. The same cores and memory without them
/// typically cost the rest.
const ACCELERATORS: f64 = 0.7;
/// How the resources begin that are slices of an NVIDIA card.
const MIG_SLICES: &str = "nvidia.com/mig-";

/// For each pod that holds room on a node, where its part of the node's price begins and ends, from 0 to 1.
pub(crate) struct Split<'n>(Vec<(&'n Pod, [f64; 2])>);

impl<'n> Split<'n> {
    /// Each resource has a part of the price, and a pod pays for the share of it that it requests.
    pub(crate) fn of(node: &'n Node) -> Self {
        let pods = || node.pods.iter().chain(&node.terminating);
        let requested = |name: &str| pods().map(|pod| pod.profile.shape.requests.get(name).as_f64()).sum::<f64>();
        // Where pods request more than there is, they share the resource's part and pay no more.
        let per_unit = |(name, part): (&'n str, f64)| {
            let all = node.allocatable.get(name).as_f64().max(requested(name));
            (all > 0.0).then(|| (name, part / all))
        };
        let rates: Vec<_> = parts(node, requested).into_iter().filter_map(per_unit).collect();
        let mut end = 0.0;
        let span = |pod: &'n Pod| {
            let (start, requests) = (end, &pod.profile.shape.requests);
            let own: f64 = rates.iter().map(|(name, rate)| rate * requests.get(name).as_f64()).sum();
            end = (start + own).clamp(start, 1.0);
            (pod, [start, end])
        };
        Self(pods().map(span).collect())
    }

    /// What each pod pays of a price. Only the bounds between pods are rounded, so no error adds up.
    pub(crate) fn of_pods(&self, price: Price) -> impl Iterator<Item = (&'n Pod, Price)> {
        self.0.iter().map(move |&(pod, [start, end])| (pod, Price::from_nanos(up_to(end, price) - up_to(start, price))))
    }

    /// What they leave of it.
    pub(crate) fn idle(&self, price: Price) -> Price {
        Price::from_nanos(price.nanos() - self.0.last().map_or(0, |(_, [_, end])| up_to(*end, price)))
    }
}

fn up_to(share: f64, price: Price) -> u64 {
    price.nanos().min((share * price.nanos() as f64).round() as u64)
}

/// Each resource with its part of the node's price. What they leave of 1 is for accelerators that no pod requests.
fn parts(node: &Node, requested: impl Fn(&str) -> f64) -> Vec<(&str, f64)> {
    let is_card = |name: &str| is_accelerator(name) || name.starts_with(MIG_SLICES);
    let there = node.allocatable.iter().filter(|(name, amount)| is_card(name) && amount.millis() > 0);
    let mut accelerators: Vec<&Text> = there.map(|(name, _)| name).collect();
    let rest = if accelerators.is_empty() { 1.0 } else { 1.0 - ACCELERATORS };
    // One card may be on offer under several names, as a whole and by its cores.
    accelerators.retain(|name| requested(name) > 0.0);

    let cores = node.allocatable.get(keys::CPU).as_f64();
    let whole = cores + node.allocatable.get(keys::MEMORY).as_f64() / BYTES_PER_CORE;
    let cpu = if whole > 0.0 { cores / whole } else { 0.5 };
    let each = ACCELERATORS / accelerators.len().max(1) as f64;
    let of_accelerators = accelerators.into_iter().map(|name| (&**name, each));
    [(keys::CPU, rest * cpu), (keys::MEMORY, rest * (1.0 - cpu))].into_iter().chain(of_accelerators).collect()
}
