//! Why a node stays.

use tenon_model::{NodeStage, Price, Reason, Text};

use crate::survey::Survey;
use crate::{Cause, Policy, Score};

/// Why a node stays. Each prints as a clause that follows "it stays because".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Keep {
    /// No pool that can launch nodes owns it.
    #[error("no NodePool that is ready to launch nodes owns it")]
    Unowned,
    /// It is not ready for pods yet.
    #[error("it has not finished starting")]
    Starting,
    /// It is going already.
    #[error("it is already on its way out")]
    Leaving,
    /// The Node is annotated.
    #[error("it has the annotation karpenter.sh/do-not-disrupt")]
    Protected,
    /// A pod is annotated.
    #[error("pod {0} has the annotation karpenter.sh/do-not-disrupt")]
    ProtectedPod(Text),
    /// A PodDisruptionBudget is used up.
    #[error("PodDisruptionBudget {guard} allows no eviction of pod {pod} now")]
    Guarded {
        /// The budget, as `namespace/name`.
        guard: Text,
        /// The pod, as `namespace/name`.
        pod: Text,
    },
    /// The Eviction API refuses a pod under several budgets.
    #[error("pod {0} is under more than one PodDisruptionBudget, so it cannot be evicted")]
    GuardedTwice(Text),
    /// Pods are on their way to it.
    #[error("pending pods are expected on it")]
    Expected,
    /// Consolidation is off.
    #[error("NodePool {0} has consolidateAfter: Never")]
    Never(Text),
    /// `consolidateAfter` has not passed.
    #[error("a pod came or went less than its NodePool's consolidateAfter ago")]
    Restless,
    /// Only empty nodes go.
    #[error("it has pods, and NodePool {0} consolidates only WhenEmpty")]
    NotEmpty(Text),
    /// The pool's budgets are used up or closed.
    #[error("the disruption budgets of NodePool {pool} allow no more {} nodes to go now", cause.as_str())]
    Budget {
        /// The pool.
        pool: Text,
        /// Why it would go.
        cause: Cause,
    },
    /// It cannot be compared with anything.
    #[error("its instance type has no price in the catalog")]
    Unpriced,
    /// It may only be deleted.
    #[error("another controller launched it, and Tenon has not been told to replace such nodes")]
    Inherited,
    /// A pod has nowhere to go.
    #[error("pod {pod} would have nowhere to go: {reason}")]
    Homeless {
        /// The pod, as `namespace/name`.
        pod: Text,
        /// Why.
        reason: Box<Reason>,
    },
    /// kube-scheduler would not find the places that there are.
    #[error("kube-scheduler would be likely to leave pod {0} pending")]
    Stranded(Text),
    /// It is as cheap as can be.
    #[error("its pods fit nowhere cheaper: new nodes for them would cost ${:.4} an hour", .0.dollars())]
    NoCheaperFit(Price),
    /// The move is not worth it.
    #[error("moving its pods would save ${:.4} an hour, and their evictions call for ${:.4}", saving.dollars(), needed.dollars())]
    SmallSaving {
        /// What the move would save.
        saving: Price,
        /// What it would have to.
        needed: Price,
    },
    /// `Balanced` refuses the move.
    #[error("its move {0}")]
    Unbalanced(Score),
    /// Spot stays spot.
    #[error("it would be swapped for other spot nodes, and the SpotToSpotConsolidation feature gate is off")]
    SpotGate,
    /// The replacement would have too few options.
    #[error("too few instance types are cheaper to leave its replacement enough choice")]
    LittleChoice,
}

impl Survey<'_> {
    /// What keeps the node whatever its pods could do. `allowed` is what is left of each PodDisruptionBudget.
    pub(crate) fn bar(&self, index: usize, cause: Cause, allowed: &[u32]) -> Result<(), Keep> {
        let (node, tenure) = (&self.snapshot.nodes[index], &self.fleet.nodes[index]);
        let (pool, rules) = self.pool_of(index).ok_or(Keep::Unowned)?;
        let refuse = |holds: bool, keep: &dyn Fn() -> Keep| if holds { Err(keep()) } else { Ok(()) };
        refuse(node.stage == NodeStage::Leaving, &|| Keep::Leaving)?;
        refuse(node.stage != NodeStage::Initialized, &|| Keep::Starting)?;
        refuse(tenure.is_protected, &|| Keep::Protected)?;
        refuse(tenure.is_nominated || tenure.is_busy, &|| Keep::Expected)?;
        if let Some((pod, reason)) = tenure.immovable_pod.clone() {
            return Err(Keep::Homeless { pod, reason: Box::new(reason) });
        }
        if !(cause == Cause::Drifted && tenure.has_deadline) {
            tenure.protected_pod.clone().map_or(Ok(()), |pod| Err(Keep::ProtectedPod(pod)))?;
            for guarded in &tenure.guarded {
                let pod = || guarded.pod.clone();
                refuse(guarded.guards.len() > 1, &|| Keep::GuardedTwice(pod()))?;
                for &guard in guarded.guards.iter().filter(|&&guard| guard < allowed.len()) {
                    refuse(allowed[guard] == 0, &|| Keep::Guarded {
                        guard: self.fleet.guards[guard].name.clone(),
                        pod: pod(),
                    })?;
                }
            }
        }
        let name = || pool.name.clone();
        if cause != Cause::Drifted {
            refuse(rules.policy == Policy::Never, &|| Keep::Never(name()))?;
            refuse(cause == Cause::Underutilized && rules.policy == Policy::WhenEmpty, &|| Keep::NotEmpty(name()))?;
            refuse(tenure.is_restless, &|| Keep::Restless)?;
        }
        refuse(cause == Cause::Underutilized && self.nodes[index].price.is_none(), &|| Keep::Unpriced)?;
        refuse(rules.allowance.size(cause) == 0, &|| Keep::Budget { pool: name(), cause })
    }
}
