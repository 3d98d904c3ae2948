//! What has changed in the state since the loops were last woken.

use std::collections::BTreeSet;

/// Objects and pools are given by name.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Changes {
    /// What the index has noticed.
    pub(crate) index: tenon_cluster::Changes,
    pub(crate) pools: BTreeSet<String>,
    pub(crate) claims: BTreeSet<String>,
    pub(crate) nodes: BTreeSet<String>,
    /// The claims of those Nodes, and the pools of those claims. The objects may be gone by now.
    pub(crate) claims_of_nodes: BTreeSet<String>,
    pub(crate) pools_of_claims: BTreeSet<String>,
    /// The pools that have been edited, or whose NodeClass has changed.
    pub(crate) templates: BTreeSet<String>,
    /// A NodeClass offers something else than before.
    pub(crate) catalog: bool,
    /// The pools of which a claim has registered or timed out.
    pub(crate) registrations: BTreeSet<String>,
    /// The launch tokens that are now on all their claims.
    pub(crate) tokens: BTreeSet<String>,
    /// A launch was sold out, and the catalog has dropped its offerings.
    pub(crate) sold_out: bool,
    /// A held Node has changed, or the holds have been reviewed outside their loop.
    pub(crate) holds: bool,
    /// A plan has nominated nodes.
    pub(crate) nominations: bool,
    /// A plan has made something else of a buffer or a request.
    pub(crate) outcomes: bool,
    pub(crate) move_ended: bool,
    /// A back-off has begun or been lifted.
    pub(crate) backoffs: bool,
    /// The pools whose halts have changed.
    pub(crate) halts: BTreeSet<String>,
    /// There is a note for the history.
    pub(crate) history: bool,
    /// A watch has been established, for the first time or after a failure.
    pub(crate) watch_established: bool,
}
