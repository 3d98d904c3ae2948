//! All that outlives a controller: the API server's objects, the cloud, and the record of what has happened.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tenon_model::Spread;
use tenon_runtime::{Clock, lock};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::cloud::Cloud;
use super::history::{Counters, Failure, Request, Step, Trace};
use super::injector::{Fault, Injector, Interception};
use super::rng::Rng;
use super::store::{Kind, Store};
use super::workload::{PodTimes, Workloads};

pub(crate) type Shared = Arc<Mutex<World>>;

/// Follows a simulation, and changes nothing in it.
pub trait Observer: Send {
    /// Called at each step, with the world as it is then.
    fn observe(&mut self, world: &World, step: Step<'_>);
}

/// How Kubernetes' own controllers behave.
#[derive(Clone, Debug)]
pub struct ControlPlane {
    /// The milliseconds from a change until they act on it.
    pub reaction_millis: RangeInclusive<u64>,
    /// Whether a pod that names another scheduler is bound as any other is.
    pub has_other_schedulers: bool,
    /// Whether agents lift all of a claim's startup taints once its Node is Ready.
    pub lifts_startup_taints: bool,
    /// The constraints that kube-scheduler is configured to give to pods that state none.
    pub default_spreads: Vec<Spread>,
    /// How long the pods take that no workload keeps.
    pub pod_times: PodTimes,
    /// Whether a controller that asks is told that it may not patch pods.
    pub forbids_pod_patches: bool,
    /// kube-scheduler neither binds nor refuses a pod.
    pub is_scheduler_paused: bool,
    /// The status of each PodDisruptionBudget stays as it is.
    pub is_pdb_controller_paused: bool,
    /// Binding copies the node's zone and region labels to the pod, as from Kubernetes 1.35.
    pub copies_topology_labels: bool,
    /// No cloud controller manager deletes the Node of an instance that has ended.
    pub keeps_dead_nodes: bool,
    /// The CSI driver registers this long after its Node is Ready. `None` means that there is no driver.
    pub csi_driver_delay: Option<Duration>,
    /// Drivers publish their devices this long after a Node is Ready, if there is a DeviceClass. `None` means never.
    pub device_driver_delay: Option<Duration>,
}

impl Default for ControlPlane {
    fn default() -> Self {
        Self {
            reaction_millis: 20..=700,
            has_other_schedulers: false,
            lifts_startup_taints: false,
            default_spreads: Vec::new(),
            pod_times: PodTimes::default(),
            forbids_pod_patches: false,
            is_scheduler_paused: false,
            is_pdb_controller_paused: false,
            copies_topology_labels: false,
            keeps_dead_nodes: false,
            csi_driver_delay: None,
            device_driver_delay: Some(Duration::from_secs(5)),
        }
    }
}

/// The truth, as opposed to any controller's view of it.
pub struct World {
    /// The API server's objects.
    pub store: Store,
    /// Its ConfigMaps, by name.
    pub config_maps: BTreeMap<String, Value>,
    /// The instances, and what is for sale.
    pub cloud: Cloud,
    /// What makes pods.
    pub workloads: Workloads,
    /// How the rest of Kubernetes behaves.
    pub control_plane: ControlPlane,
    /// How much has happened.
    pub counters: Counters,
    /// With [`Trace::Kept`].
    pub requests: Vec<Request>,
    /// The same.
    pub lines: Vec<String>,
    /// Without one, nothing goes wrong.
    pub injector: Option<Arc<Mutex<dyn Injector>>>,
    /// Who is told of each step.
    pub observer: Option<Arc<Mutex<dyn Observer>>>,
    pub(crate) rng: Rng,
    pub(crate) clock: Clock,
    pub(crate) trace: Trace,
    /// The first.
    pub(crate) failure: Option<Failure>,
    /// For each kind, notified to end its open watches.
    pub(crate) end_watches: [Arc<Notify>; Kind::Crd as usize + 1],
    began: Instant,
}

impl World {
    pub(crate) fn new(seed: u64, trace: Trace, clock: Clock) -> Self {
        let mut store = Store::new(clock);
        for name in ["nodepools.karpenter.sh", "nodeclaims.karpenter.sh"] {
            let crd =
                json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": name}});
            store.create(Kind::Crd, crd);
        }
        Self {
            store,
            config_maps: BTreeMap::new(),
            cloud: Cloud::new(),
            workloads: Workloads::default(),
            control_plane: ControlPlane::default(),
            counters: Counters::default(),
            requests: Vec::new(),
            lines: Vec::new(),
            injector: None,
            observer: None,
            rng: Rng::new(seed),
            clock,
            trace,
            failure: None,
            end_watches: std::array::from_fn(|_| Arc::default()),
            began: Instant::now(),
        }
    }

    /// The simulated time so far.
    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn note(&mut self, what: fmt::Arguments<'_>) {
        let line = || format!("{:9.3} {what}", self.began.elapsed().as_secs_f64());
        match self.trace {
            Trace::Off => {}
            Trace::Kept => self.lines.push(line()),
            // The reader may be `head`.
            Trace::Printed => _ = writeln!(io::stdout(), "{}", line()),
        }
    }

    pub(crate) fn publish(&self, step: Step<'_>) {
        self.observer.iter().flat_map(|it| it.lock()).for_each(|mut observer| observer.observe(self, step));
    }

    /// Whether a fault strikes now.
    pub(crate) fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.injector.iter().flat_map(|it| it.lock()).any(|mut it| it.strikes(fault, &mut self.rng));
        if strikes {
            self.counters.faults += 1;
            self.publish(Step::Fault(fault));
        }
        strikes
    }

    pub(crate) fn intercept(&self, call: &Call) -> Option<Interception> {
        self.injector.as_ref()?.lock().ok()?.intercept(call, &self.store)
    }

    pub(crate) fn stalled_until(&self, kind: Kind) -> Option<Instant> {
        self.injector.as_ref()?.lock().ok()?.stalled_until(kind)
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        self.note(format_args!("FAILURE: {failure}"));
        self.failure.get_or_insert(failure);
    }

    /// Follows each write of a controller's, whose process ends with `life`.
    pub(crate) fn wrote(&mut self, life: &CancellationToken) {
        self.counters.writes += 1;
        self.publish(Step::Wrote);
        if self.strikes(Fault::Crash) {
            self.note(format_args!("fault: the controller crashes"));
            life.cancel();
        }
    }
}

/// The time of one way, to the API server or the cloud.
pub(crate) fn latency(world: &Shared) -> Duration {
    let world = &mut *lock(world);
    let longest = if world.strikes(Fault::SlowRequest) { LONGEST_LATENCY_MILLIS } else { 10 };
    world.rng.millis(1..=longest)
}

const LONGEST_LATENCY_MILLIS: u64 = 2_000;
/// A request has taken effect within this long, even if it is repeated, or it never does.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_millis(2 * LONGEST_LATENCY_MILLIS);
