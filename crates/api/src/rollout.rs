//! The replacement of a NodePool's drifted nodes, as it is recorded on the pool and on its claims.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{NodeClaim, NodePool};

/// The annotation on a pool that holds its [`Rollout`], in JSON.
pub const STATE: &str = "tenon.sh/rollout";
/// The annotation on a pool that holds a [`Request`]. The controller removes it once it has acted.
pub const REQUEST: &str = "tenon.sh/rollout-request";
/// The annotation on a claim whose node has yet to show that it works. It holds the ID of the target.
pub const UNPROVEN: &str = "tenon.sh/unproven";
/// The annotation on a claim that holds the [`Images`] to launch in place of its NodeClass's, in JSON.
pub const IMAGES: &str = "tenon.sh/images";
/// The taint that keeps pods off the new nodes of a paused rollout.
pub const TAINT: &str = "tenon.sh/rollout-paused";
/// The condition that a pool has during a rollout.
pub const CONDITION: &str = "RolloutPaused";
/// Of the format of [`STATE`].
pub const VERSION: u32 = 1;
/// Of either annotation that holds JSON.
const MAX_BYTES: usize = 16 * 1024;

/// The ID of an image for each variant of node, as the cloud provider names those.
pub type Images = BTreeMap<String, String>;

/// The images that a claim is to launch in place of its NodeClass's. An annotation that cannot be read names none.
pub fn images_of(claim: &NodeClaim) -> Images {
    let text = claim.annotations().get(IMAGES).filter(|text| text.len() <= MAX_BYTES);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The replacement of one pool's drifted nodes with nodes of one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// [`VERSION`].
    pub version: u32,
    /// What new nodes are made from.
    pub target: Target,
    /// When it began, or was last resumed.
    pub since: Timestamp,
    /// That of the old nodes' `Drifted` condition. It is empty until one has the condition.
    pub reason: String,
    /// What the old nodes run.
    pub good_images: Images,
    /// The old nodes that have gone.
    pub replaced: u32,
    /// Those that are left.
    pub remaining: u32,
    /// The new nodes that have shown that they work.
    pub proven: u32,
    /// The moves under way, and the other new nodes whose verdict is awaited.
    pub in_flight: u32,
    /// Set while it is paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

/// What a pool's new nodes are made from. Another target is another rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// A hash of the pool's template, its NodeClass's generation and the images.
    pub id: String,
    /// The name of the NodeClass.
    pub node_class: String,
    /// The images that it selects.
    pub images: Vec<String>,
}

impl Target {
    /// That of a pool whose NodeClass has this generation and selects these images.
    pub fn of(pool: &NodePool, class_generation: Option<i64>, mut images: Vec<String>) -> Self {
        images.sort();
        images.dedup();
        let spec = &pool.spec.template.spec;
        let facts = serde_json::json!([pool.template_hash(), spec.requirements, class_generation, images]);
        let id = format!("{:016x}", xxh3_64(facts.to_string().as_bytes()));
        Self { id, node_class: spec.node_class_ref.name.clone(), images }
    }
}

/// Why a rollout is paused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    /// The kind of cause.
    pub reason: PauseReason,
    /// A clause that follows "because".
    pub cause: String,
    /// When it was paused.
    pub since: Timestamp,
    /// The new node on which pods did not become Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_claim: Option<String>,
}

/// The kinds of cause of a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PauseReason {
    /// Pods that were Ready before are not Ready on their new node.
    PodsNotReady,
    /// New nodes did not start.
    NodesNotStarted,
    /// An operator has asked for it.
    Requested,
    /// The pool's [`STATE`] cannot be read.
    StateUnreadable,
}

impl PauseReason {
    /// For a condition or a metric.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PodsNotReady => "PodsNotReady",
            Self::NodesNotStarted => "NodesNotStarted",
            Self::Requested => "Requested",
            Self::StateUnreadable => "StateUnreadable",
        }
    }
}

/// What an operator may ask of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Replace no more nodes.
    Pause,
    /// Go on, with one node first.
    Resume,
}

impl Request {
    /// The value of [`REQUEST`].
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
        }
    }

    /// The one that is written on a pool.
    pub fn of(pool: &NodePool) -> Option<Self> {
        let text = pool.annotations().get(REQUEST)?;
        [Self::Pause, Self::Resume].into_iter().find(|known| known.as_str() == text)
    }
}

/// Why a pool's [`STATE`] cannot be read. It prints as a clause that follows "because".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pool's annotation {STATE} cannot be read ({0})")]
pub struct Unreadable(String);

impl Unreadable {
    /// Such a state may have been a pause, so it counts as one.
    pub fn pause(&self, since: Timestamp) -> Pause {
        Pause { reason: PauseReason::StateUnreadable, cause: self.to_string(), since, node_claim: None }
    }
}

impl Rollout {
    /// One that begins now.
    pub fn new(target: Target, good_images: Images, since: Timestamp) -> Self {
        let (reason, [replaced, remaining, proven, in_flight]) = (String::new(), [0; 4]);
        Self {
            version: VERSION,
            target,
            since,
            reason,
            good_images,
            replaced,
            remaining,
            proven,
            in_flight,
            pause: None,
        }
    }

    /// The one that is recorded on a pool.
    pub fn of(pool: &NodePool) -> Result<Option<Self>, Unreadable> {
        pool.annotations().get(STATE).map(|text| Self::parse(text)).transpose()
    }

    /// From the value of [`STATE`].
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object")]
        struct Header {
            version: u32,
        }
        if text.len() > MAX_BYTES {
            return Err(Unreadable(format!("it is longer than {MAX_BYTES} bytes")));
        }
        let unreadable = |error: serde_json::Error| Unreadable(error.to_string());
        match serde_json::from_str(text).map_err(unreadable)? {
            Header { version: VERSION } => serde_json::from_str(text).map_err(unreadable),
            Header { version } => {
                Err(Unreadable(format!("it has version {version}, and this release reads {VERSION}")))
            }
        }
    }

    /// How many nodes may be in flight. Each proven node makes room for two, so the number doubles with each step.
    pub fn width(&self) -> u32 {
        self.proven.saturating_add(1)
    }

    /// Whether no new node is proven yet.
    pub fn awaits_canary(&self) -> bool {
        self.proven == 0
    }

    /// Whether [`Self::blocker`] holds for consolidation too, which would move pods to nodes that are in doubt or launch
    /// more of those.
    pub fn halts_consolidation(&self) -> bool {
        self.pause.is_some() || self.awaits_canary()
    }

    /// The good images that the target has left behind.
    pub fn fallback(&self) -> Images {
        let left = self.good_images.iter().filter(|(_, image)| !self.target.images.contains(image));
        left.map(|(variant, image)| (variant.clone(), image.clone())).collect()
    }

    /// The IDs of those, each once and with commas between them.
    pub fn fallback_ids(&self) -> String {
        let mut ids: Vec<_> = self.fallback().into_values().collect();
        ids.sort();
        ids.dedup();
        ids.join(", ")
    }

    /// `Canary`, `Progressing` or `Paused`.
    pub fn phase(&self) -> &'static str {
        match self.pause {
            Some(_) => "Paused",
            None if self.awaits_canary() => "Canary",
            None => "Progressing",
        }
    }

    /// Why no further node of the pool is replaced now, as a clause that follows "it stays because".
    pub fn blocker(&self, pool: &str) -> Option<String> {
        let awaited = match &self.pause {
            Some(pause) => return Some(pause.blocker(pool)),
            None if self.in_flight < self.width() => return None,
            None if self.awaits_canary() => "its canary".into(),
            None => format!("the {} nodes of its present step", self.in_flight),
        };
        Some(format!("the rollout of NodePool {pool} is waiting for {awaited} to be proven"))
    }

    /// Where it stands, in whole sentences.
    pub fn summary(&self, pool: &str) -> String {
        let progress = format!("{} of {} nodes replaced", self.replaced, self.replaced.saturating_add(self.remaining));
        let (state, next) = match &self.pause {
            Some(pause) => (
                format!("is paused with {progress}, because {}", pause.cause),
                format!(" To go on, run: tenon rollout resume nodepool/{pool}"),
            ),
            None if self.awaits_canary() => {
                (format!("has {progress}, and goes one at a time until a new node is proven"), String::new())
            }
            None => {
                (format!("has {progress}, and goes up to {} at a time within its budgets", self.width()), String::new())
            }
        };
        let fallback = Some(self.fallback_ids()).filter(|ids| !ids.is_empty() && self.phase() != "Progressing");
        let fallback = fallback.map(|ids| format!(" Other launches use {ids}.")).unwrap_or_default();
        format!("The rollout {state}.{fallback}{next}")
    }
}

impl Pause {
    /// A clause that follows "it stays because".
    pub fn blocker(&self, pool: &str) -> String {
        format!("the rollout of NodePool {pool} is paused, as {}", self.cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Later releases must go on reading it.
    const STORED: &str = r#"{"version":1,"target":{"id":"1","nodeClass":"default","images":["b","c"]},"since":"2027-01-01T00:00:00Z","reason":"AMIDrift","goodImages":{"amd64":"a","arm64":"c"},"replaced":1,"remaining":19,"proven":0,"inFlight":0,"pause":{"reason":"PodsNotReady","cause":"it broke","since":"2027-01-01T00:05:00Z","nodeClaim":"x"}}"#;

    #[test]
    fn a_state_is_written_as_it_is_read_and_falls_back_only_to_images_that_the_target_lacks() {
        let rollout = Rollout::parse(STORED).unwrap();
        assert_eq!(serde_json::to_string(&rollout).unwrap(), STORED);
        assert_eq!(rollout.fallback(), [("amd64".into(), "a".into())].into());
    }

    #[test]
    fn a_state_that_cannot_be_read_says_why() {
        for (text, cause) in [
            ("paused".into(), "expected value"),
            ("7".into(), "expected an object"),
            (STORED.replace(r#""version":1"#, r#""version":2"#), "it has version 2"),
            (STORED.replace("19", "-1"), "-1"),
            (" ".repeat(MAX_BYTES + 1), "longer than"),
        ] {
            let error = Rollout::parse(&text).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(STATE), "{error}");
        }
    }
}
