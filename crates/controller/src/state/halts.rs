//! What halts each pool's moves, as of the last decision. The pool's status shows it, so that `tenon explain` can.

use std::collections::BTreeMap;

use tenon_model::Text;
use tenon_model::disruption::DisruptionReason;

/// For each pool that has a halt: the reasons, each with a clause that follows "it stays because".
pub(crate) type Halts = BTreeMap<Text, BTreeMap<DisruptionReason, Text>>;

/// The type of the condition that a NodePool has while it starts no move for this reason. Its message says why.
pub fn halt_condition(reason: DisruptionReason) -> String {
    format!("{}MovesHalted", reason.as_str())
}
