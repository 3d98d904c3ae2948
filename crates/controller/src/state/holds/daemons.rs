//! Finds the daemons that a held node has yet to get, so that no other pod takes their room. It is pure.
//!
//! Every DaemonSet tolerates a cordon, and its pod stays when a `NoSchedule` taint comes later. So a node is cordoned
//! for those that the hold's taint would bar. For the others the taint stays until they have their pods.

use tenon_model::{Daemon, Node, Text};

use super::rules::{suits, tolerates_every_hold};

#[derive(Default)]
pub(crate) struct Daemons(Vec<Daemon>);

impl Daemons {
    /// Those that tolerate a hold, and those that it bars.
    pub(crate) fn by_toleration(daemons: &[Daemon]) -> (Self, Self) {
        let (tolerant, barred) = daemons.iter().cloned().partition(|it| tolerates_every_hold(&it.profile.shape));
        (Self(tolerant), Self(barred))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that belong on the node and have no pod there, as `namespace/name`. One that cannot fit is not coming.
    pub(crate) fn missing_from(&self, node: &Node) -> Vec<Text> {
        let is_missing = |Daemon { name, profile }: &&Daemon| {
            let mut present = node.pods.iter().map(|pod| &pod.profile);
            suits(&profile.shape, node)
                && profile.shape.requests.first_beyond(&node.allocatable).is_none()
                && !present.any(|it| it.daemon_set.as_ref() == Some(name) && it.namespace == profile.namespace)
        };
        self.0.iter().filter(is_missing).map(|it| format!("{}/{}", it.profile.namespace, it.name).into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use tenon_cluster::HOLD_TAINT;
    use tenon_model::Pod;
    use tenon_testkit::{node, workload};

    use super::*;

    #[test]
    fn a_daemon_is_awaited_if_the_taint_bars_it_and_its_pod_is_yet_to_come() {
        let agent = |requests| workload("agent", requests);
        for (daemon, is_bound, expected) in [
            (agent("cpu=1"), false, 1),
            (agent("cpu=1"), true, 0),
            (agent("cpu=1").tolerates(HOLD_TAINT), false, 0),
            (agent("cpu=1").requires("zone In b"), false, 0),
            (agent("cpu=5"), false, 0),
        ] {
            let daemon = daemon.daemon();
            let pod = is_bound.then(|| Pod { name: "pod".into(), profile: daemon.profile.clone(), volumes: None });
            let node = Node { pods: pod.into_iter().collect(), ..node("n", "a", "cpu=4") };
            assert_eq!(Daemons::by_toleration(&[daemon]).1.missing_from(&node).len(), expected);
        }
    }
}
