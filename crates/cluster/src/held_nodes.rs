//! What a hold asks about its Node, where a snapshot would answer with what the node is expected to become.

use tenon_model::{Node, Pod};

use crate::cluster::Cluster;
use crate::nodes::ExpectedNodes;

impl Cluster {
    /// A Node as the DaemonSet controller sees it once it has registered and shed its startup taints, and so without the
    /// labels that it is only expected to gain. Its pods are those of its daemons, in any phase.
    pub fn node_for_daemons(&self, name: &str) -> Option<Node> {
        let node = self.nodes.pair(self.nodes.records.named(name)?).describe(None, &mut ExpectedNodes::default());
        let daemons = self.pods.on(name).map(|pod| &pod.info).filter(|pod| pod.profile.daemon_set.is_some());
        let pods = daemons.map(|pod| Pod { name: pod.name.clone(), profile: pod.profile.clone(), volumes: None });
        Some(Node { pods: pods.collect(), ..node })
    }

    /// Whether a CSI driver has registered on a Node.
    pub fn has_csi_driver(&self, node: &str, driver: &str) -> bool {
        self.storage.has_driver(node, driver)
    }
}
