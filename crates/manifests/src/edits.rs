//! Tells the objects that describe a fleet from those that may change it.

use std::collections::HashSet;

use crate::kinds::Kind;
use crate::object::Identity;
use crate::source::File;

/// Ask it only once every file has been read, since a file's Nodes may be its last objects.
pub(crate) struct Edits {
    /// Whether the fleet was known before the first of these files.
    follows_fleet: bool,
    /// The objects that are given again, and whose change may replace a node or a pod.
    repeated: HashSet<Identity>,
}

impl Edits {
    pub(crate) fn new(follows_fleet: bool) -> Self {
        Self { follows_fleet, repeated: HashSet::new() }
    }

    pub(crate) fn note_repeat(&mut self, identity: &Identity) {
        use Kind::*;
        let decides_nodes =
            matches!(identity.kind, CapacityBuffer | CapacityQuota | Commitment | NodeOverlay | ResourceQuota);
        if decides_nodes || (identity.kind.makes_pods() && identity.kind != Pod) {
            self.repeated.insert(identity.clone());
        }
    }

    pub(crate) fn has_repeats(&self) -> bool {
        !self.repeated.is_empty()
    }

    /// Whether the last version of a workload, which is in this file, may differ from what runs.
    pub(crate) fn may_be_edit(&self, workload: &Identity, file: &File) -> bool {
        self.follows_fleet || !file.has_nodes.get() || self.repeated.contains(workload)
    }
}
