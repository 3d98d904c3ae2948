//! What is known of holds: the marks that keep a new node for the pods that it was planned for, and the tolerations
//! that let those pods in.

pub(crate) mod daemons;
pub(crate) mod marks;
pub(crate) mod patches;
pub(crate) mod progress;
pub(crate) mod rules;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{ProfileKey, Text};

use crate::hold_owner::HoldOwner;
use daemons::Daemons;
use patches::Patches;
use progress::Progress;
use rules::SkipReason;

/// What is to be written on a held Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum HoldEdit {
    /// The cordon in place of the taint.
    Cordon,
    /// The taint in place of the cordon. These DaemonSets have not got their pods there in time.
    Taint {
        late_daemons: Vec<Text>,
    },
    Lift(SkipReason),
}

/// What the latest review found.
#[derive(Default)]
pub(crate) struct Holds {
    /// Whether this replica leads with `--hold auto`, and may patch pods.
    pub(crate) is_on: bool,
    pub(crate) owners: Vec<HoldOwner>,
    /// For each claim that is held or could be, by UID: why it should not be, if it should not.
    pub(crate) skip_reasons: BTreeMap<Text, Option<SkipReason>>,
    /// By the Node's name.
    pub(crate) edits: BTreeMap<String, HoldEdit>,
    pub(crate) patches: Patches,
    /// The Nodes that were held when this replica began to lead.
    pub(crate) inherited: BTreeSet<String>,
    pub(crate) tolerant_daemons: Daemons,
    pub(crate) barred_daemons: Daemons,
    pub(crate) progress: Progress,
    /// For each claim, by name, the kinds of pods that the latest plan gives it more of than it was made for.
    pub(crate) added_pods: BTreeMap<Text, Vec<ProfileKey>>,
    /// The pools whose latest Node started without the unregistered taint, and so could not be held.
    pub(crate) open_pools: BTreeSet<String>,
}
