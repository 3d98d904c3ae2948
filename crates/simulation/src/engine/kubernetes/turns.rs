//! Gives each stand-in its turn, and tells it what has changed.

use std::collections::BTreeSet;
use std::mem::take;

use tenon_runtime::lock;
use tokio::time::{sleep, timeout_at};

use super::alarm::{Alarms, Subject};
use super::daemon_sets::DaemonSets;
use super::pdbs::Pdbs;
use super::scheduler::Scheduler;
use super::view::View;
use super::{devices, garbage, kubelets, volumes, workloads};
use crate::engine::history::Step;
use crate::engine::store::{Change, Kind, PodChange};
use crate::engine::workload::Owner;
use crate::engine::world::{Shared, World};

/// Never returns.
pub(crate) async fn run(world: Shared) {
    let woken = lock(&world).store.wake_controllers.clone();
    let mut stand_ins = StandIns::default();
    loop {
        let pause = {
            let world = &mut *lock(&world);
            stand_ins.take_turns(world);
            world.publish(Step::Tick);
            world.rng.millis(world.control_plane.reaction_millis.clone())
        };
        match stand_ins.alarms.soonest() {
            Some(next) => drop(timeout_at(next, woken.notified()).await),
            None => woken.notified().await,
        }
        sleep(pause).await;
    }
}

#[derive(Default)]
struct StandIns {
    alarms: Alarms,
    view: View,
    scheduler: Scheduler,
    daemon_sets: DaemonSets,
    pdbs: Pdbs,
    /// The keys of what is to be looked at in the next turn.
    nodes: BTreeSet<String>,
    pods: BTreeSet<String>,
    workloads: BTreeSet<String>,
    owned: BTreeSet<(Kind, String)>,
}

impl StandIns {
    fn take_turns(&mut self, world: &mut World) {
        while let Some(subject) = self.alarms.next_due() {
            match subject {
                Subject::Machine(name) => _ = self.nodes.insert(name),
                Subject::Pod(key) => _ = self.pods.insert(key),
                Subject::Workload(key) => _ = self.workloads.insert(key),
                Subject::Anything => {}
            }
        }
        self.nodes.append(&mut world.cloud.changed);
        self.note_changes(world);
        for name in take(&mut self.nodes) {
            kubelets::sync_node(world, &name, &mut self.alarms);
            devices::publish(world, &name, &mut self.alarms);
        }
        self.note_changes(world);
        take(&mut self.pods).iter().for_each(|key| kubelets::sync_pod(world, key, &mut self.alarms));
        take(&mut self.owned).iter().for_each(|(kind, key)| garbage::collect(&mut world.store, *kind, key));
        self.note_changes(world);

        // A Deployment or a CronJob edits its children, which act on that in the same turn.
        self.note_edits(world);
        while let Some(key) = self.workloads.pop_first() {
            workloads::sync(world, &key, &mut self.alarms);
            self.note_edits(world);
        }
        self.daemon_sets.sync(world, &mut self.view, &mut self.alarms);
        self.note_changes(world);
        if !world.control_plane.is_scheduler_paused {
            self.scheduler.work(world, &mut self.view, &mut self.alarms);
            self.note_changes(world);
        }
        if !world.control_plane.is_pdb_controller_paused {
            self.pdbs.sync(world);
        }
        volumes::sync(world, &mut self.alarms);
        if !self.pods.is_empty() {
            world.store.wake_controllers.notify_one();
        }
    }

    fn note_edits(&mut self, world: &mut World) {
        for workload in take(&mut world.workloads.removed) {
            workloads::delete_objects(world, &workload);
            self.daemon_sets.note_edit(&workload);
        }
        for key in take(&mut world.workloads.edited) {
            let Some(workload) = world.workloads.by_key.get(&key) else { continue };
            workloads::write_objects(&mut world.store, workload);
            self.daemon_sets.note_edit(workload);
            // The edit may let pods start that could not, and a budget counts from the replicas.
            let pods = world.store.pods_of(&key);
            self.pods.extend(pods.clone().filter(|pod| pod.is_bound() && !pod.is_ready).map(|pod| pod.key.clone()));
            pods.take(1).for_each(|pod| self.pdbs.note_pod(&world.store, &pod.key));
            self.workloads.insert(key);
        }
    }

    fn note_changes(&mut self, world: &mut World) {
        for change in take(&mut world.store.changes) {
            match change {
                Change::Pod(change) => self.note_pod(world, &change),
                Change::Other(kind, key) => self.note_object(world, kind, key),
            }
        }
    }

    fn note_pod(&mut self, world: &World, change: &PodChange) {
        let [before, after] = change.each_ref().map(Option::as_deref);
        let Some(pod) = after.or(before) else { return };
        world.publish(Step::Pod(before, after));
        self.view.note_pod(before, after);
        if pod.has_resource_claim && pod.is_bound() {
            self.view.devices.note_pod(&world.store, &pod.key, &pod.node);
        }
        self.scheduler.note_pod(before, after);
        self.pdbs.note_pod(&world.store, &pod.key);
        if after.is_some_and(|pod| pod.is_bound()) {
            self.pods.insert(pod.key.clone());
        }
        match world.workloads.by_key.get(&pod.owner) {
            Some(set) if set.owner == Owner::DaemonSet => self.daemon_sets.note_pod(pod, after.is_some()),
            // Neither a refusal nor a binding changes what an owner does.
            _ if before
                .zip(after)
                .is_some_and(|(old, new)| old.is_healthy() == new.is_healthy() && !new.is_deleting) => {}
            Some(own) => self.workloads.extend(own.parent.iter().chain([&pod.owner]).cloned()),
            None => {}
        }
    }

    fn note_object(&mut self, world: &World, kind: Kind, key: String) {
        if self.view.note_object(world, kind, &key) {
            self.scheduler.retry_all();
            if kind == Kind::Node {
                self.daemon_sets.note_node(&key);
                let waiting = world.store.pods_on(&key).filter(|pod| !pod.has_started || pod.is_deleting);
                self.pods.extend(waiting.map(|pod| pod.key.clone()));
            }
        }
        match kind {
            Kind::Pdb => self.pdbs.note_pdb(&world.store, &key),
            Kind::Node => {
                self.nodes.insert(key.clone());
                self.owned.insert((kind, key));
            }
            Kind::DeviceClass => self.nodes.extend(world.store.names(Kind::Node, |_| true)),
            Kind::Claim | Kind::Pool => _ = self.owned.insert((kind, key)),
            _ => {}
        }
    }
}
