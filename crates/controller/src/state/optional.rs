//! Whether each optional kind can be read.

use tenon_cluster::Kept;
use tenon_runtime::Access;

use super::cluster_state::State;

impl State {
    pub(crate) fn set_access<K: Kept>(&mut self, access: Access) {
        if self.access.insert(K::KIND, access) == Some(access) {
            return;
        }
        match access {
            Access::Served(version) => tracing::debug!(kind = K::KIND, version, "a kind is served"),
            Access::Absent => {
                tracing::info!(kind = K::KIND, "a kind has no CRD, and will be read once it has");
                self.index.start_list::<K>();
                self.index.end_list::<K>();
                self.index.set_forbidden::<K>(false);
            }
            Access::Forbidden => {
                tracing::error!(kind = K::KIND, "the controller may not list a kind; add it to the ClusterRole");
                self.index.set_forbidden::<K>(true);
            }
        }
    }

    /// The version in which the kind is served, if it can be read.
    pub(crate) fn served_version<K: Kept>(&self) -> Option<&'static str> {
        if let Some(Access::Served(version)) = self.access.get(K::KIND) { Some(version) } else { None }
    }
}
