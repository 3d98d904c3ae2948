//! What disruption decides.

use std::fmt;

use super::budget::DisruptionReason;
use crate::plan::PlannedClaim;
use crate::pod::Pod;
use crate::price::Price;
use crate::text::Text;

/// Some nodes go, and others may come for their pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// Why.
    pub reason: DisruptionReason,
    /// How its pods get their room.
    pub strategy: Strategy,
    /// Indexes into the snapshot's nodes, in the order in which they are drained.
    pub remove: Vec<usize>,
    /// The nodes to launch first. They list no pods, since kube-scheduler decides who goes where. A consolidation
    /// pays whichever of their options are launched.
    pub launch: Vec<PlannedClaim>,
    /// What it takes off the bill at the cheapest options, after the moves before it; zero if it costs more.
    pub saving: Price,
    /// What those options add to the bill. It is less than their prices where commitments cover them.
    pub launch_cost: Price,
    /// The pods that it evicts, daemons apart.
    pub evictions: usize,
    /// One for each `Balanced` pool that it consolidates.
    pub scores: Vec<Score>,
    /// Where the replay puts each evicted pod. Only a move that is to start now has them, and not that of an empty
    /// node, whose pods are not waited for.
    pub targets: Vec<Target>,
}

/// How the pods of a move get their room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// [`Move::launch`] comes first, if they need any new node.
    LaunchFirst,
    /// The same for more sources than their pool's budget allows at once. Each is drained only when the one before it has
    /// gone, so the move uses the budget of one node.
    InTurn,
    /// The source's static pool launches one node first, whatever they need.
    Static,
    /// The source is deleted first, as it has the only place that its replacement could take.
    TerminateFirst(TerminateFirst),
}

/// Why no replacement can come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminateFirst {
    /// It needs the source's slot of a reservation.
    NoReservedCapacity,
    /// The source's static pool is at `limits.nodes`.
    StaticAtLimit,
}

impl TerminateFirst {
    /// The name that metrics use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoReservedCapacity => "no-reserved-capacity",
            Self::StaticAtLimit => "static-at-limit",
        }
    }
}

/// Where an evicted pod's successor is expected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The node that it is evicted from, as an index into the snapshot's nodes.
    pub source: usize,
    /// The successor, under the evicted pod's name.
    pub pod: Pod,
    /// `None` if it has no place.
    pub to: Option<Destination>,
}

/// A node that takes a successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// An index into the snapshot's nodes.
    Node(usize),
    /// An index into [`Move::launch`].
    Launch(usize),
}

/// What a move is worth to a `Balanced` pool: the share of its price that is saved, over the share of its pods that
/// move.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// The pool.
    pub pool: Text,
    /// The ratio.
    pub value: f64,
}

impl Score {
    /// The least score that `Balanced` accepts.
    pub const LEAST: f64 = 0.5;
}

/// Prints a clause that follows "the move".
impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scores {:.2} in NodePool {}, where Balanced asks for {}", self.value, self.pool, Self::LEAST)
    }
}
