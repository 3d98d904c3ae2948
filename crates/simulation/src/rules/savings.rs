//! Under commitments, consolidation never raises the bill. Moves that overlap in time are judged as one.

use std::collections::BTreeSet;

use serde_json::Value;
use tenon_cluster::{MOVE, REPLACES};
use tenon_pricing::bill::Bill;
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::record::MoveRecord;
use super::violation::Violation;
use crate::engine::billing::Billing;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

#[derive(Default)]
pub(super) struct Savings {
    billing: Billing,
    /// When no node was last coming or going, and the bill then. `None` if more than consolidation has happened since.
    before: Option<(Instant, Bill)>,
    /// The claims that consolidation has set out to remove since.
    sources: BTreeSet<String>,
}

impl Savings {
    pub(super) fn judge(
        &mut self,
        world: &World,
        step: Step<'_>,
        disturbances: &Disturbances,
    ) -> Result<(), Violation> {
        match step {
            _ if world.store.count(Kind::Commitment) == 0 => self.before = None,
            Step::Create(Kind::Claim, claim) if claim.annotation(REPLACES).is_empty() => self.before = None,
            Step::Patch(Kind::Claim, _, claim) => match MoveRecord::of(claim) {
                Some(record) if record.is_consolidation() => _ = self.sources.insert(claim.name().into()),
                Some(_) => self.before = None,
                None => {}
            },
            Step::Tick if world.store.all(Kind::Claim).all(is_steady) => return self.compare(world, disturbances),
            _ => {}
        }
        Ok(())
    }

    fn compare(&mut self, world: &World, disturbances: &Disturbances) -> Result<(), Violation> {
        let (now, sources) = (self.billing.bill(world, |_| None).clone(), std::mem::take(&mut self.sources));
        let Some((since, before)) = self.before.replace((Instant::now(), now.clone())) else { return Ok(()) };
        // A move that is undone leaves its replacement behind, and a commitment that ends changes every price.
        let is_judged = !sources.is_empty()
            && sources.iter().all(|name| world.store.get(Kind::Claim, name).is_none())
            && before.commitments.len() == now.commitments.len()
            && disturbances.is_calm_since(since);
        if is_judged && now.total > before.total { Err(Violation::BillRaised(before.total, now.total)) } else { Ok(()) }
    }
}

fn is_steady(claim: &Value) -> bool {
    claim.annotation(MOVE).is_empty() && !claim.is_deleting() && !claim.provider_id().is_empty()
}
