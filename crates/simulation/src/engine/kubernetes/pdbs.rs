//! The controller of PodDisruptionBudgets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::engine::object::{Object, count_of, covers};
use crate::engine::store::{Kind, Store};
use crate::engine::world::World;

#[derive(Default)]
pub(super) struct Pdbs {
    /// Each budget's generation and pods, by key.
    covered: BTreeMap<String, (Value, BTreeSet<String>)>,
    /// The other way round, for every pod that has been matched against the budgets.
    of_pod: BTreeMap<String, Vec<String>>,
    changed: BTreeSet<String>,
}

impl Pdbs {
    pub(super) fn note_pod(&mut self, store: &Store, key: &str) {
        if self.covered.is_empty() {
            return;
        }
        let Some(pod) = store.get(Kind::Pod, key) else {
            for pdb in self.of_pod.remove(key).unwrap_or_default() {
                self.covered.get_mut(&pdb).into_iter().for_each(|(_, pods)| _ = pods.remove(key));
                self.changed.insert(pdb);
            }
            return;
        };
        let matching = || store.all(Kind::Pdb).filter(|pdb| covers(pdb, pod)).map(Object::key).collect();
        for pdb in &*self.of_pod.entry(key.into()).or_insert_with(matching) {
            self.covered.get_mut(pdb).into_iter().for_each(|(_, pods)| _ = pods.insert(key.into()));
            self.changed.insert(pdb.clone());
        }
    }

    pub(super) fn note_pdb(&mut self, store: &Store, key: &str) {
        self.changed.insert(key.into());
        let edition = |pdb: &Value| json!([pdb.uid(), pdb["metadata"]["generation"]]);
        let pdb = store.get(Kind::Pdb, key);
        if pdb.map(edition).as_ref() != self.covered.get(key).map(|(edition, _)| edition) {
            // Which budgets a pod has is worked out again when the pod next changes.
            self.of_pod.clear();
            self.covered.remove(key);
            self.covered.extend(pdb.map(|pdb| {
                let pods = store.all(Kind::Pod).filter(|pod| covers(pdb, pod)).map(Object::key);
                (key.into(), (edition(pdb), pods.collect()))
            }));
        }
    }

    pub(super) fn sync(&mut self, world: &mut World) {
        for key in std::mem::take(&mut self.changed) {
            let Some((pdb, (_, pods))) = world.store.get(Kind::Pdb, &key).zip(self.covered.get(&key)) else { continue };
            let status = status(world, pdb, pods);
            if pdb["status"] != status {
                world.store.update(Kind::Pdb, &key, |pdb| pdb["status"] = status);
            }
        }
    }
}

fn status(world: &World, pdb: &Value, pods: &BTreeSet<String>) -> Value {
    let (spec, pods) = (&pdb["spec"], pods.iter().filter_map(|key| world.store.pod(key)));
    let healthy = pods.clone().filter(|pod| pod.is_healthy()).count();
    // A whole `minAvailable` needs no more than the pods. Anything else counts from the replicas of their workloads.
    let expected = if spec["minAvailable"].is_u64() {
        pods.count()
    } else {
        let owners: BTreeMap<_, _> = pods.map(|pod| (&pod.owner, pod)).collect();
        let workloads = owners.values().filter_map(|pod| world.workloads.top_of(pod));
        workloads.map(|it| (it.key(), it.replicas)).collect::<BTreeMap<_, _>>().values().sum()
    };
    let least = count_of(&spec["maxUnavailable"], expected, true).map_or(0, |most| expected.saturating_sub(most));
    let desired = count_of(&spec["minAvailable"], expected, true).unwrap_or(least);
    json!({
        "observedGeneration": pdb["metadata"]["generation"],
        "disruptionsAllowed": if expected == 0 { 0 } else { healthy.saturating_sub(desired) },
        "expectedPods": expected,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
    })
}
