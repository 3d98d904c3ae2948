//! A copy of the cluster to try changes on.

use std::sync::Arc;

use tenon_model::{Node, Plan, Pod, PodShape, Pool, Profile, Snapshot, Text};
use tenon_scheduler::{Progress, Scheduler};

#[derive(Clone)]
pub(super) struct World {
    pub(super) snapshot: Snapshot,
    /// The pod in question, among the pending ones.
    pub(super) pod: usize,
    /// The pool that comes nearest to taking it.
    pub(super) pool: usize,
    /// Whether the pod may have only a new node, so that spare room does not hide what the pool refuses.
    is_alone: bool,
}

impl World {
    pub(super) fn new(snapshot: Snapshot, pod: usize, pool: usize) -> Self {
        Self { snapshot, pod, pool, is_alone: false }
    }

    /// With no other pod pending, and no other pool.
    pub(super) fn alone(&self) -> Self {
        let (pending, pools) = (vec![self.pod().clone()], vec![self.snapshot.pools[self.pool].clone()]);
        Self { snapshot: Snapshot { pending, pools, ..self.snapshot.clone() }, pod: 0, pool: 0, is_alone: true }
    }

    pub(super) fn pod(&self) -> &Pod {
        &self.snapshot.pending[self.pod]
    }

    pub(super) fn shape(&self) -> &PodShape {
        &self.pod().profile.shape
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.snapshot.pools[self.pool]
    }

    pub(super) fn pool_mut(&mut self) -> &mut Pool {
        Arc::make_mut(&mut self.snapshot.pools[self.pool])
    }

    /// Changes the pod and its pending replicas, as an edit of their template would.
    pub(super) fn reshape(&mut self, change: impl FnOnce(&mut PodShape)) {
        let old = self.pod().profile.clone();
        let new = reshaped(&old, change);
        self.snapshot.pending.iter_mut().filter(|pod| pod.profile == old).for_each(|pod| pod.profile = new.clone());
    }

    pub(super) fn is_daemon(daemon: &tenon_model::Daemon, name: &(Text, Text)) -> bool {
        (&daemon.profile.namespace, &daemon.name) == (&name.0, &name.1)
    }

    /// The node that a plan gives the pod.
    pub(super) fn place(&self, scheduler: &mut Scheduler) -> Option<Node> {
        let plan = if self.is_alone { Scheduler::plan_new_nodes } else { Scheduler::plan };
        let Plan { claims, assignments, .. } = plan(scheduler, &self.snapshot, &Progress::default());
        let existing = assignments.iter().find(|assignment| assignment.pods.contains(&self.pod));
        let existing = existing.map(|assignment| Node::clone(&self.snapshot.nodes[assignment.node]));
        existing.or_else(|| Some(claims.iter().find(|claim| claim.pods.contains(&self.pod))?.launched()))
    }
}

pub(super) fn reshaped(profile: &Profile, change: impl FnOnce(&mut PodShape)) -> Arc<Profile> {
    let mut profile = profile.clone();
    change(Arc::make_mut(&mut profile.shape));
    Arc::new(profile)
}
