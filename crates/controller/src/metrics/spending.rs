//! The bill, its lower bound, and what it has added up to.

use std::sync::Mutex;

use tenon_model::Price;
use tenon_pricing::bill::{Bill, CommitmentUse};
use tenon_runtime::lock;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::page::{LabelText, Page};

const SPENT: &str = "tenon_spent_dollars_total";

#[derive(Default)]
pub(crate) struct SpendingMetrics {
    /// `None` until this replica leads.
    last: Mutex<Option<Reading>>,
    bound: Mutex<Option<Price>>,
    scraped: Notify,
}

/// The bill since some moment.
struct Reading {
    since: Instant,
    spent_before: f64,
    bill: Price,
    unpriced: usize,
    commitments: Vec<CommitmentUse>,
}

impl Reading {
    fn spent(&self, now: Instant) -> f64 {
        self.spent_before + self.bill.dollars() * (now - self.since).as_secs_f64() / 3_600.0
    }
}

impl SpendingMetrics {
    /// It holds from now until the next.
    pub(crate) fn set_bill(&self, bill: Bill) {
        let (mut last, since) = (lock(&self.last), Instant::now());
        let spent_before = last.as_ref().map_or(0.0, |last| last.spent(since));
        let unpriced = bill.shares.iter().filter(|share| share.is_none()).count();
        *last = Some(Reading { since, spent_before, bill: bill.total, unpriced, commitments: bill.commitments });
    }

    pub(crate) fn set_bound(&self, bound: Price) {
        *lock(&self.bound) = Some(bound);
    }

    /// Returns at once if there has been a scrape since it last did.
    pub(crate) async fn until_scraped(&self) {
        self.scraped.notified().await;
    }

    pub(crate) fn write(&self, page: &mut Page) {
        self.scraped.notify_one();
        let (last, none) = (lock(&self.last), LabelText::default());
        let Some(last) = last.as_ref() else { return };
        page.begin(SPENT, "counter", "What the bill has added up to while this replica has led.");
        page.series(SPENT, &none, last.spent(Instant::now()));
        page.gauge("tenon_bill_dollars_per_hour", "What the nodes and commitments cost.", &none, last.bill.dollars());
        page.gauge("tenon_nodes_unpriced", "Nodes that the bill leaves out.", &none, last.unpriced as f64);
        // The bound is the older of the two, and the fleet that runs shows that its own bill can be reached.
        if let Some(bound) = lock(&self.bound).map(|bound| bound.min(last.bill).dollars()) {
            page.gauge("tenon_bill_lower_bound_dollars_per_hour", "The least that the bill could be.", &none, bound);
        }
        let mut of_commitments = |name: &str, help: &str, part: fn(&CommitmentUse) -> Price| {
            page.begin(name, "gauge", help);
            for commitment in &last.commitments {
                page.series(name, &none.clone().with("commitment", &commitment.name), part(commitment).dollars());
            }
        };
        of_commitments("tenon_commitment_declared_dollars_per_hour", "What the commitment costs.", |it| it.declared);
        of_commitments("tenon_commitment_used_dollars_per_hour", "The part of it that covers nodes.", |it| it.used);
    }
}
