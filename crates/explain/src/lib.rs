//! Finds what keeps a pod from a node, and the edit that would fix it. It is pure.
//!
//! ```text
//! constraint   each thing that a pod, its nearest pool or another pod requires, and the cluster without it
//! search       the fewest that clash and the fewest to give up, found by planning again
//! edit         the smallest change to a manifest that gives one up
//! ```

mod constraint;
mod edit;
mod limit;
mod search;
mod trial_cluster;
mod trial_planner;

use tenon_model::{Pod, Reason, Refusal, Snapshot, Text};

pub use constraint::{Object, Origin};
pub use edit::Edit;
use trial_cluster::TrialCluster;
pub use trial_planner::TrialPlanner;

/// Why one pod gets no node.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each pool and why it launches nothing for the pod, the nearest first. The rest is about that one. A pool has no
    /// refusal if only rules between pods stand in its way.
    pub refusals: Vec<(Text, Option<Refusal>)>,
    /// They cannot all hold, and any fewer can.
    pub clash: Vec<Origin>,
    /// Each list of edits gets the pod a node.
    pub fixes: Vec<Vec<Edit>>,
}

impl Findings {
    /// For a pending pod that a plan has left out for this reason. `None` if the planner runs out of work.
    pub fn of(planner: &mut TrialPlanner, snapshot: &Snapshot, pod: usize, reason: &Reason) -> Option<Self> {
        snapshot.pending.get(pod)?;
        // No edit of one pod places a whole request.
        if matches!(reason, Reason::Request { .. }) {
            return Some(Self::default());
        }
        let mut refusals = planner.refusals(snapshot, pod)?;
        let named = match reason {
            Reason::Refused { nearest: it, .. } | Reason::PartnerAtLimit { refusal: it, .. } => Some(&it.pool),
            _ => None,
        };
        refusals.sort_by_key(|(pool, _)| Some(pool) != named);
        let nearest = refusals.first().and_then(|(name, _)| snapshot.pools.iter().position(|pool| pool.name == *name));
        let Some(pool) = nearest else { return Some(Self::default()) };
        let cluster = TrialCluster::new(snapshot.clone(), pod, pool);
        let (clash, fixes) = search::search(planner, &cluster, reason);
        let clash = clash.iter().map(|constraint| constraint.origin(&cluster)).collect();
        (!planner.is_spent()).then_some(Self { refusals, clash, fixes })
    }

    /// The reason, the first fix and the clash in one line, for an Event. It holds for the pod's replicas too, and the
    /// clash comes last because an Event is cut to size.
    pub fn message(&self, pod: &Pod, reason: &Reason) -> String {
        let own = Object::pod(pod);
        let name = |object: &Object| if *object == own { "the pod".into() } else { object.to_string() };
        let edits = self.fixes.first().into_iter().flatten().map(|it| format!("in {}, {}", name(&it.object), it.text));
        let clash = self.clash.iter().map(|it| format!("{} of {} ({})", it.field, name(&it.object), it.says));
        let sentence = |opening: &str, parts: Vec<String>| match parts[..] {
            [] => String::new(),
            _ => format!(". {opening}: {}", parts.join("; ")),
        };
        format!("{reason}{}{}", sentence("To fix it", edits.collect()), sentence("In the way", clash.collect()))
    }
}
