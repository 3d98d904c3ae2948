//! What the whole fleet would pay with a plan, once its commitments have been applied.

use std::collections::BTreeSet;

use serde::Serialize;
use tenon_manifests::Printable;
use tenon_model::disruption::Move;
use tenon_model::{Instance, Plan, Price, Snapshot};
use tenon_pricing::bill::{Bill, CommitmentUse, Fleet};

use crate::input::Input;
use crate::output::{Failure, Palette};
use crate::words::{HOURS_PER_MONTH, money};
use crate::{columns, prices};

/// Scripts rely on these fields. Prices are dollars an hour.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlannedBill {
    /// For the nodes that stay, and the plan's.
    #[serde(flatten)]
    planned: Figures,
    bill_lower_bound_per_hour: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_moves: Option<Figures>,
    /// The bill without the plan's nodes, if there are commitments.
    #[serde(skip)]
    pub(super) before: Option<Price>,
    #[serde(skip)]
    has_several_claims: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    bill_per_hour: f64,
    bill_at_list_prices_per_hour: f64,
    commitments: Vec<Commitment>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Commitment {
    name: String,
    declared_per_hour: f64,
    used_per_hour: f64,
    unused_per_hour: f64,
    /// Sentences on what may be wrong with it.
    warnings: Vec<String>,
}

impl PlannedBill {
    /// Also warns of each commitment that may not be what its owner has in mind. `moves` are there if any were looked for.
    pub(super) fn new(input: &Input, plan: &Plan, bound: Price, moves: Option<&[Move]>) -> Result<Self, Failure> {
        let (commitments, pools) = (input.snapshot.commitments.clone(), prices::pools(input)?);
        let cluster = Snapshot { commitments, pools, ..Snapshot::default() };
        let warnings = prices::tell_of_commitments(input, &cluster.pools);

        let bill = |claims: &[_], moves: &[Move]| {
            let removed: BTreeSet<usize> = moves.iter().flat_map(|found| &found.remove).copied().collect();
            let nodes =
                input.snapshot.nodes.iter().enumerate().filter(|(at, it)| Fleet::keeps(it) && !removed.contains(at));
            let claims = claims.iter().chain(moves.iter().flat_map(|found| &found.launch)).map(Instance::of_claim);
            let instances: Vec<_> =
                nodes.map(|(_, node)| Instance::of_node(node, &cluster.pools)).chain(claims).collect();
            Bill::of_instances(&cluster, &instances)
        };
        Ok(Self {
            planned: Figures::of(bill(&plan.claims, &[]), &warnings),
            bill_lower_bound_per_hour: bound.dollars(),
            after_moves: moves.map(|moves| Figures::of(bill(&plan.claims, moves), &warnings)),
            before: (!cluster.commitments.is_empty()).then(|| bill(&[], &[]).total),
            has_several_claims: plan.claims.len() > 1,
        })
    }

    pub(super) fn table(&self, palette: Palette) -> Vec<String> {
        if self.before.is_none() {
            return Vec::new();
        }
        let headers = ["COMMITMENT", "$/HOUR", "USED", "UNUSED"].into_iter();
        let rows = self.planned.commitments.iter().enumerate().map(|(index, it)| {
            let later = self.after_moves.iter().map(|after| after.commitments[index].unused_per_hour);
            let figures = [it.declared_per_hour, it.used_per_hour, it.unused_per_hour].into_iter().chain(later);
            [Printable(&it.name).to_string()].into_iter().chain(figures.map(|it| money(it, 4))).collect()
        });
        let header = headers.chain(self.after_moves.as_ref().map(|_| "UNUSED AFTER MOVES"));
        columns::lines(header, rows, |column| column > 0, palette)
    }

    /// `None` without commitments, as the prices then say it all.
    pub(super) fn summary(&self) -> Option<String> {
        self.before?;
        let (Figures { bill_per_hour: bill, commitments, .. }, bound) = (&self.planned, self.bill_lower_bound_per_hour);
        let unused: f64 = commitments.iter().map(|it| it.unused_per_hour).sum();
        let gap = (bound > 0.0 && self.has_several_claims).then(|| {
            let percent = (bill / bound - 1.0).max(0.0) * 100.0;
            format!("\nThat bill is {percent:.1}% above the lower bound of ${} an hour.", money(bound, 4))
        });
        Some(format!(
            "With the commitments, the bill for all nodes is ${} an hour, ${} a month, against ${} an hour at list prices.\n\
             Of the commitments, ${} an hour is unused.{}",
            money(*bill, 4),
            money(bill * HOURS_PER_MONTH, 2),
            money(self.planned.bill_at_list_prices_per_hour, 4),
            money(unused, 4),
            gap.unwrap_or_default(),
        ))
    }
}

impl Figures {
    fn of(bill: Bill, warnings: &[Vec<String>]) -> Self {
        let commitment = |(it, warnings): (&CommitmentUse, &Vec<String>)| Commitment {
            name: it.name.to_string(),
            declared_per_hour: it.declared.dollars(),
            used_per_hour: it.used.dollars(),
            unused_per_hour: it.unused.dollars(),
            warnings: warnings.clone(),
        };
        Self {
            bill_per_hour: bill.total.dollars(),
            bill_at_list_prices_per_hour: bill.at_list_prices.dollars(),
            commitments: bill.commitments.iter().zip(warnings).map(commitment).collect(),
        }
    }
}
