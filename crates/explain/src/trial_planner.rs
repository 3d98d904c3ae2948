//! Asks the scheduler, within an allowance of work.

use tenon_model::{Node, Plan, PoolRefusal, Reason, Refusal, Settings, Snapshot, Text};
use tenon_scheduler::{Progress, Scheduler};

use crate::trial_cluster::TrialCluster;

/// What a plan costs, roughly in microseconds: whatever its size, for each pending pod, and for each running one.
const WORK_PER_PLAN: u64 = 5000;
const WORK_PER_PENDING_POD: u64 = 20;
const RUNNING_PODS_PER_WORK: u64 = 4;
/// A plan that a limit cuts short packs its pods many times over.
const WORK_PER_POD_UNDER_LIMIT: u64 = 150;

/// A plan that gives the pod in question a node.
pub(crate) struct Placed {
    pub(crate) node: Node,
    pub(crate) plan: Plan,
}

impl Placed {
    /// The other pods that it leaves out.
    pub(crate) fn unplaced(&self) -> usize {
        self.plan.unplaced.iter().map(|unplaced| unplaced.pods.len()).sum()
    }
}

/// Plans the clusters that an explanation tries. Work is counted, not timed, so equal questions get equal answers.
#[derive(Debug)]
pub struct TrialPlanner {
    scheduler: Scheduler,
    allowance: u64,
    work: u64,
}

impl TrialPlanner {
    /// A planner that does about this many microseconds of work, and then answers no more.
    pub fn new(settings: Settings, allowance: u64) -> Self {
        Self { scheduler: Scheduler::new(settings), allowance, work: 0 }
    }

    /// The work done so far.
    pub fn work(&self) -> u64 {
        self.work.min(self.allowance)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.work > self.allowance
    }

    fn scheduler_within_allowance(&mut self, snapshot: &Snapshot) -> Option<&mut Scheduler> {
        let running: u64 = snapshot.nodes.iter().map(|node| node.pods.len() as u64).sum();
        let pending = snapshot.pending.len() as u64;
        let cost = WORK_PER_PLAN + pending * WORK_PER_PENDING_POD + running / RUNNING_PODS_PER_WORK;
        self.work = self.work.saturating_add(cost);
        (!self.is_spent()).then_some(&mut self.scheduler)
    }

    pub(crate) fn refusals(&mut self, snapshot: &Snapshot, pod: usize) -> Option<Vec<(Text, Option<Refusal>)>> {
        Some(self.scheduler_within_allowance(snapshot)?.refusals(snapshot, pod))
    }

    pub(crate) fn place(&mut self, TrialCluster { snapshot, pod, is_alone, .. }: &TrialCluster) -> Option<Placed> {
        let plan = if *is_alone { Scheduler::plan_new_nodes } else { Scheduler::plan };
        let plan = plan(self.scheduler_within_allowance(snapshot)?, snapshot, &Progress::default());
        if plan.unplaced.iter().any(|unplaced| is_at_limit(&unplaced.reason)) {
            self.work = self.work.saturating_add(snapshot.pending.len() as u64 * WORK_PER_POD_UNDER_LIMIT);
        }
        let existing = plan.assignments.iter().find(|assignment| assignment.pods.contains(pod));
        let existing = existing.map(|assignment| Node::clone(&snapshot.nodes[assignment.node]));
        let node = existing.or_else(|| Some(plan.claims.iter().find(|claim| claim.pods.contains(pod))?.launched()))?;
        Some(Placed { node, plan })
    }
}

fn is_at_limit(reason: &Reason) -> bool {
    matches!(reason, Reason::Refused { nearest: PoolRefusal { refusal: Refusal::Limit(_), .. }, .. })
}
