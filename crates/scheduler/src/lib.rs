//! Turns a snapshot of a cluster into a plan. It is pure: equal snapshots give equal plans, on any number of threads.
//!
//! ```text
//! Snapshot ─▶ class      interchangeable pods
//!          ─▶ offerings  every node that could be launched, as bitsets
//!          ─▶ topology   rules between pods, as counters
//!                │
//!                ▼
//!             assign     existing nodes, and a domain for each pod that needs one  ◀─┐
//!                ▼                                                                   │ if limits fall short
//!             pack       the cheapest nodes for the rest ────────────────────────────┘
//!                ▼
//!             parting    moves replicas off a node that has most of them
//!                ▼
//!             claims     each node's options ─▶ Plan ◀─ diagnose   a reason for each pod left
//! ```
//!
//! `pass` holds what the stages share, and `plan` runs them. `demand` makes further passes for buffers and requests.

mod assign;
mod best_single_node;
mod bound;
mod claims;
mod class;
mod collections;
mod demand;
mod diagnose;
mod existing;
mod first_pods;
mod host_skew;
mod limits;
mod node_match;
mod offerings;
mod pack;
mod pack_input;
mod parting;
mod pass;
mod plan;
mod progress;
mod quotas;
mod relaxation;
mod replicas;
mod spare;
mod static_nodes;
mod topology;
mod unplaced;
mod vector;

use std::sync::Arc;

use tenon_model::{HoldMode, Plan, Price, Refusal, Settings, Snapshot, Text};
use tenon_pricing::bill::Fleet;

use existing::ExistingNodes;
use limits::Limits;
use offerings::{CatalogIndex, Launchable, LaunchableSource, Pricing};
pub use pack::in_parallel;
use pass::Pass;
use plan::Purpose;
pub use progress::Progress;
pub use static_nodes::plan_static_nodes;

/// Plans one snapshot after another. It keeps only what it has worked out about catalogs and pools, which never
/// changes a plan.
#[derive(Debug)]
pub struct Scheduler {
    settings: Settings,
    catalog_indexes: Vec<Arc<CatalogIndex>>,
    /// That of a first try at a plan, and that of a try in which more caps bind.
    launchable: [Option<Launchable>; 2],
}

impl Scheduler {
    /// A scheduler that has seen no catalog yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, catalog_indexes: Vec::new(), launchable: [None, None] }
    }

    /// Changes whether the next plans count on a hold.
    pub fn set_hold(&mut self, hold: HoldMode) {
        self.settings.hold = hold;
    }

    /// A place or a reason for every pending pod.
    pub fn plan(&mut self, snapshot: &Snapshot, progress: &Progress) -> Plan {
        self.run(snapshot, None, progress, Purpose::Provisioning)
    }

    /// As [`Self::plan`], but no pod is given to a node of the snapshot. Their pods and their capacity still count.
    /// No care is taken to part replicas or to take zones in turn.
    pub fn plan_new_nodes(&mut self, snapshot: &Snapshot, progress: &Progress) -> Plan {
        self.plan_new_nodes_beside(snapshot, None, progress)
    }

    /// The same, for a snapshot that shows only some of the nodes. `fleet` has all that draw on its commitments.
    pub fn plan_new_nodes_beside(&mut self, snapshot: &Snapshot, fleet: Option<&Fleet>, progress: &Progress) -> Plan {
        self.run(snapshot, fleet, progress, Purpose::Sizing)
    }

    fn run(&mut self, snapshot: &Snapshot, fleet: Option<&Fleet>, progress: &Progress, purpose: Purpose) -> Plan {
        progress.begin(snapshot.pending.len());
        self.index_catalogs(snapshot);
        let (mut limits, mut tries) = (Limits::of(snapshot), 0);
        let plan = loop {
            let nodes = if purpose == Purpose::Sizing { &[] } else { &snapshot.nodes[..] };
            let kept = &mut self.launchable[tries.min(1)];
            let (catalog_indexes, pricing) = (&self.catalog_indexes, Pricing::WithMargins);
            let source = LaunchableSource { catalog_indexes, pricing, limits: &limits, last: kept.take() };
            let mut pass = Pass::new(snapshot, &self.settings, source, ExistingNodes::new(nodes), fleet, progress);
            let outcome = pass.plan(purpose).transpose();
            *kept = Some(pass.into_launchable());
            match outcome {
                Ok(plan) => break plan,
                Err(passed) if tries == 0 => limits.bind(passed),
                // Pods that one cap turns away may pass the next, and so on through all.
                Err(_) => limits = Limits::all_binding(snapshot),
            }
            tries += 1;
        };
        progress.set_queue_depth(0);
        plan.unwrap_or_else(|| first_pods::plan(snapshot, |fewer| self.run(fewer, fleet, progress, purpose)))
    }

    /// No new nodes that hold the pods of the plan's claims can cost less. The best plan may well cost more, most of
    /// all where nodes are few, or where weights or preferences come before price.
    pub fn lower_bound(&mut self, snapshot: &Snapshot, plan: &Plan) -> Price {
        bound::of(self.pass_for_bound(snapshot, &Limits::of(snapshot), &Progress::default()), plan)
    }

    /// The same for the bill under the snapshot's commitments, of its nodes that stay together with any such new ones.
    pub fn lower_bound_of_bill(&mut self, snapshot: &Snapshot, plan: &Plan) -> Price {
        bound::of_bill(self.pass_for_bound(snapshot, &Limits::of(snapshot), &Progress::default()), plan)
    }

    fn pass_for_bound<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        limits: &'a Limits,
        progress: &'a Progress,
    ) -> Pass<'a> {
        self.index_catalogs(snapshot);
        let source =
            LaunchableSource { catalog_indexes: &self.catalog_indexes, pricing: Pricing::Listed, limits, last: None };
        Pass::new(snapshot, &self.settings, source, ExistingNodes::new(&[]), None, progress)
    }

    /// Each pool's name and why it launches no node for a pending pod that the plan leaves out, the nearest pool first.
    /// A pool has no refusal if only rules between pods stand in its way.
    pub fn refusals(&mut self, snapshot: &Snapshot, pod: usize) -> Vec<(Text, Option<Refusal>)> {
        self.index_catalogs(snapshot);
        let (catalog_indexes, limits) = (&self.catalog_indexes, &Limits::all_binding(snapshot));
        let source = LaunchableSource { catalog_indexes, pricing: Pricing::WithMargins, limits, last: None };
        let progress = Progress::default();
        let mut pass =
            Pass::new(snapshot, &self.settings, source, ExistingNodes::new(&snapshot.nodes), None, &progress);
        let quota_left = pass.quota_left();
        diagnose::refusals(&mut pass, pod, &quota_left)
    }

    fn index_catalogs(&mut self, snapshot: &Snapshot) {
        let mut catalog_indexes: Vec<Arc<CatalogIndex>> = Vec::new();
        for catalog in snapshot.pools.iter().map(|pool| &pool.catalog) {
            if !catalog_indexes.iter().any(|catalog_index| Arc::ptr_eq(&catalog_index.catalog, catalog)) {
                catalog_indexes.push(CatalogIndex::of(catalog));
            }
        }
        self.catalog_indexes = catalog_indexes;
    }
}
