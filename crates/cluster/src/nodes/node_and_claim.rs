//! A Node, a claim, or the two together, as one node of the model. The claim stands in for what the Node does not say yet.

use std::time::Duration;

use jiff::Timestamp;
use tenon_model::{Catalog, InstanceType, Labels, Node, NodeStage, Offering, Quantity, Resources, Taint, Text, keys};

use super::records::{add_taint, has_taint};
use super::unlaunched::options;
use super::{ClaimRecord, ExpectedNodes, NodeRecord};

/// How long after its initialization a node's daemons may still be adding labels, volumes and pods.
const SETTLING: Duration = Duration::from_mins(2);

/// How long a node may take to start. After that, no pod waits for it.
#[derive(Clone, Copy, Debug)]
pub struct StartTimeouts {
    /// From the creation of its claim to its registration.
    pub registration: Duration,
    /// From there to its initialization.
    pub initialization: Duration,
}

impl Default for StartTimeouts {
    fn default() -> Self {
        Self { registration: Duration::from_mins(15), initialization: Duration::from_mins(30) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NodeAndClaim<'a> {
    pub(crate) name: &'a Text,
    pub(crate) node: Option<&'a NodeRecord>,
    pub(crate) claim: Option<&'a ClaimRecord>,
}

impl<'a> NodeAndClaim<'a> {
    pub(super) fn of_node(node: &'a NodeRecord, claim: Option<&'a ClaimRecord>) -> Self {
        Self { name: &node.name, node: Some(node), claim }
    }

    pub(super) fn of_claim(claim: &'a ClaimRecord) -> Self {
        Self { name: &claim.name, node: None, claim: Some(claim) }
    }

    pub(crate) fn pool(self) -> Option<&'a Text> {
        self.claim.and_then(|claim| claim.pool.as_ref()).or(self.node.and_then(|node| node.pool.as_ref()))
    }

    pub(crate) fn stage(self) -> NodeStage {
        match self.stand_in() {
            _ if self.is_leaving() => NodeStage::Leaving,
            None => NodeStage::Initialized,
            Some(claim) if claim.provider_id.is_none() => NodeStage::Unlaunched,
            Some(_) => NodeStage::Booting,
        }
    }

    /// Whether it is ready for pods, if perhaps only for those that it is held for.
    pub(crate) fn is_open(self) -> bool {
        self.stage() == NodeStage::Initialized
    }

    /// Whether it has ever been ready for pods, leaving or not.
    pub(crate) fn is_initialized(self) -> bool {
        self.stand_in().is_none()
    }

    /// When a node that is starting will have taken too long.
    pub(crate) fn overdue_at(self, timeouts: StartTimeouts) -> Option<Timestamp> {
        let claim = self.stand_in()?;
        let registered_by = claim.registered_at.or(claim.created_at?.checked_add(timeouts.registration).ok())?;
        let has_registered = claim.registered_at.is_some() || self.unregistered().is_none();
        registered_by.checked_add(if has_registered { timeouts.initialization } else { Duration::ZERO }).ok()
    }

    /// When an initialized node stops being new. One whose claim does not say has been there for long.
    pub(crate) fn settled_at(self) -> Option<Timestamp> {
        self.claim?.initialized_at?.checked_add(SETTLING).ok()
    }

    /// Takes from a description what only the claim promises, since the node has taken too long to start.
    pub(crate) fn stop_counting_on(self, node: &mut Node) {
        node.labels = self.node.map_or_else(|| node.labels.clone(), |it| it.labels.clone());
        node.taints = self.node.map(|node| node.taints.clone()).unwrap_or_default();
        node.allocatable = self.node.map(|node| node.allocatable.clone()).unwrap_or_default();
    }

    fn is_leaving(self) -> bool {
        let Some(node) = self.node else { return self.claim.is_some_and(|claim| claim.is_deleting || claim.had_node) };
        // Nobody drains a node that is not ours, whatever its taints say.
        let is_ours = self.claim.is_some() || node.pool.is_some();
        // A move has seen to room for its pods, and may yet be undone.
        let is_ours = is_ours && !self.claim.is_some_and(|claim| claim.flags.is_in_move);
        node.is_deleting
            || self.claim.is_some_and(|claim| claim.is_deleting)
            || (is_ours && node.taints.iter().any(|taint| &*taint.key == keys::DISRUPTED_TAINT))
    }

    /// The claim, until the Node is initialized.
    fn stand_in(self) -> Option<&'a ClaimRecord> {
        let is_initialized = |claim: &ClaimRecord| {
            self.node.is_some_and(|node| node.is_labelled(keys::INITIALIZED) || claim.initialized_at.is_some())
        };
        self.claim.filter(|claim| !is_initialized(claim))
    }

    /// The claim, until its labels and taints have been copied to the Node.
    fn unregistered(self) -> Option<&'a ClaimRecord> {
        self.stand_in().filter(|_| !self.node.is_some_and(|node| node.is_labelled(keys::REGISTERED)))
    }

    /// Empty before launch.
    pub(crate) fn capacity(self) -> Resources {
        filled(self.node.map(|node| &node.capacity), self.stand_in().map(|claim| &claim.capacity))
    }

    /// What the cloud may yet choose from. `None` once it has chosen.
    pub(crate) fn launch_options(self, catalog: Option<&Catalog>) -> Option<Vec<(&InstanceType, &Offering)>> {
        let launch_request = self.claim?.launch_request.as_ref()?;
        let by_type = catalog.into_iter().flat_map(|catalog| options(launch_request, catalog));
        Some(by_type.flat_map(|(kind, offerings)| offerings.into_iter().map(move |it| (kind, it))).collect())
    }

    /// The node without its pods. `catalog` is that of the claim's pool or NodeClass.
    pub(crate) fn describe(self, catalog: Option<&Catalog>, expected_nodes: &mut ExpectedNodes<'a>) -> Node {
        let mut node = Node {
            name: self.name.clone(),
            claim: self.claim.map(|claim| claim.name.clone()),
            pool: self.pool().cloned(),
            stage: self.stage(),
            in_move: self.claim.is_some_and(|claim| claim.flags.is_in_move) && !self.is_leaving(),
            labels: self.labels(),
            taints: self.taints(),
            capacity: self.capacity(),
            allocatable: filled(
                self.node.map(|node| &node.allocatable),
                self.stand_in().map(|claim| &claim.allocatable),
            ),
            ..Node::default()
        };
        if let Some(launch_request) = self.claim.and_then(|claim| claim.launch_request.as_ref()) {
            let expected = expected_nodes.of(launch_request, catalog);
            node.labels = overlaid(&expected.labels, &node.labels);
            node.likely_labels = expected.likely_labels.clone();
            node.capacity = expected.capacity.clone();
            node.allocatable = expected.allocatable.clone();
            node.volume_limits = expected.volume_limits.clone();
            let reservation = catalog.and_then(Catalog::reservation_key).and_then(|key| node.labels.get(key));
            node.pending_reservation = reservation.filter(|_| !self.is_leaving()).cloned();
        } else if let Some(known) = node.labels.get(keys::INSTANCE_TYPE).and_then(|name| catalog?.get(name)) {
            // A CSI driver states its limit only once it runs, which may be after the node is initialized.
            node.volume_limits = known.volume_limits.clone();
        }
        node
    }

    fn labels(self) -> Labels {
        let mut labels = self.node.map(|node| node.labels.clone()).unwrap_or_default();
        if let Some(claim) = self.unregistered() {
            // Any name of its own will do to keep the node a domain of its own.
            let unnamed: Labels = [(keys::HOSTNAME, self.name.clone())].into_iter().collect();
            labels = overlaid(&overlaid(&unnamed, &labels), &claim.labels);
        }
        if self.stand_in().is_some() {
            labels = labels.with([(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]);
        }
        labels
    }

    fn taints(self) -> Vec<Taint> {
        let mut taints = self.node.map(|node| node.taints.clone()).unwrap_or_default();
        if let Some(claim) = self.stand_in() {
            taints.retain(|taint| !taint.is_ephemeral() && !has_taint(&claim.startup_taints, taint));
        }
        self.unregistered().iter().flat_map(|claim| &claim.taints).for_each(|taint| add_taint(&mut taints, taint));
        taints
    }
}

fn overlaid(under: &Labels, over: &Labels) -> Labels {
    under.with(over.iter().map(|(key, value)| (key.clone(), value.clone())))
}

/// What the Node reports, and the claim's figure wherever that is nothing, as it is until a device plug-in runs.
fn filled(reported: Option<&Resources>, expected: Option<&Resources>) -> Resources {
    let mut resources = reported.cloned().unwrap_or_default();
    for (name, amount) in expected.into_iter().flat_map(Resources::iter) {
        if resources.get(name) == Quantity::ZERO {
            resources.set(name.clone(), amount);
        }
    }
    resources
}
