//! What the cloud charges for the machines that run, under the cluster's commitments.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tenon_model::{Commitment, Instance, Node, Pool, PriceParts, Snapshot};
use tenon_pricing::bill::Bill;

use super::cloud::Machine;
use super::object::{Object, text};
use super::store::Kind;
use super::world::World;

/// It is asked every second, so it keeps the bill until a machine, a price or a commitment changes.
#[derive(Default)]
pub(crate) struct Billing {
    /// The names and specs of the commitments in force.
    objects: Vec<(String, Value)>,
    /// Those commitments, and a pool for each catalog.
    terms: Snapshot,
    /// By provider ID.
    machines: Vec<(String, Option<PriceParts>)>,
    bill: Bill,
}

impl Billing {
    /// A machine for which `price_of` has no answer costs its list price.
    pub(crate) fn bill(&mut self, world: &World, mut price_of: impl FnMut(&Machine) -> Option<PriceParts>) -> &Bill {
        let has_ended =
            |it: &Value| text(&it["spec"]["end"]).parse().is_ok_and(|end: jiff::Timestamp| end <= world.clock.now());
        let in_force = || world.store.all(Kind::Commitment).filter(|it| !has_ended(it));
        let has_new_terms =
            !in_force().map(|it| (it.name(), &it["spec"])).eq(self.objects.iter().map(|(name, spec)| (&**name, spec)));
        if has_new_terms {
            self.objects = in_force().map(|it| (it.name().into(), it["spec"].clone())).collect();
            self.terms.commitments = in_force().filter_map(read).map(Arc::new).collect();
        }
        let running = || world.cloud.machines.iter().filter(|(_, machine)| machine.is_running());
        let priced: Vec<_> = running().map(|(id, machine)| (&**id, price_of(machine))).collect();
        if has_new_terms || !priced.iter().copied().eq(self.machines.iter().map(|(id, parts)| (&**id, *parts))) {
            let catalogs = world.cloud.classes.values().map(|class| &class.listed).chain([&world.cloud.listed]);
            self.terms.pools = catalogs.map(|it| Arc::new(Pool { catalog: it.clone(), ..Pool::default() })).collect();
            let instances = running().zip(&priced).map(|((_, machine), (_, parts))| self.instance(machine, *parts));
            self.bill = Bill::of_instances(&self.terms, &instances.collect::<Vec<_>>());
            self.machines = priced.into_iter().map(|(id, parts)| (id.into(), parts)).collect();
        }
        &self.bill
    }

    fn instance(&self, machine: &Machine, parts: Option<PriceParts>) -> Option<Instance> {
        let node = Node { labels: machine.instance.labels.clone(), ..Node::default() };
        let listed = Instance::of_node(&node, &self.terms.pools)?;
        let Some(parts) = parts else { return Some(listed) };
        Some(Instance {
            list_price: parts.list,
            price: parts.instance,
            extras: parts.surcharge + parts.disks,
            ..listed
        })
    }
}

fn read(object: &Value) -> Option<Commitment> {
    tenon_api::Commitment::deserialize(object).ok()?.to_commitment().ok()
}
