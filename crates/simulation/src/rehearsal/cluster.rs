//! A simulation that holds a user's cluster.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tenon_manifests::SIMULATED_PODS;
use tenon_runtime::lock;

use super::apply::{self, Applier};
use super::input::{Edit, Error, Setup};
use super::meter::{Meter, count_pending};
use super::{fleet, running};
use crate::engine::history::Trace;
use crate::engine::object::{Object, text};
use crate::engine::simulation::Simulation;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, PodTimes};
use crate::engine::world::World;

pub(super) const SECOND: Duration = Duration::from_secs(1);
/// When a cluster that has never run starts: midnight on a Monday.
const USUAL_START: Timestamp = Timestamp::constant(1_799_020_800, 0);
/// The year 3000 begins.
const LATEST_START: Timestamp = Timestamp::constant(32_503_680_000, 0);
/// Pods that have waited for a boot and this long again, with nothing else happening, are not going to be bound.
const LONGEST_STANDSTILL: Duration = Duration::from_mins(5);
/// However much else happens, they are not waited for any longer.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(super) struct Cluster {
    pub(super) simulation: Simulation,
    meter: Arc<Mutex<Meter>>,
    pub(super) applier: Applier,
    /// What the input changes about the fleet that it describes.
    pub(super) edits: Vec<Edit>,
}

impl Cluster {
    /// With the input's objects. No time has passed, and there is no controller yet.
    pub(super) fn new(setup: &Setup) -> Result<Self, Error> {
        let mut cluster = Self::unedited(setup)?;
        cluster.edits = cluster.simulation.change(|world| cluster.applier.apply(world, &setup.input));
        Ok(cluster)
    }

    /// The same with only the fleet, as it was launched.
    pub(super) fn unedited(setup: &Setup) -> Result<Self, Error> {
        let Setup { input, timing, .. } = setup;
        let of_kind = |kind| input.objects.stored.iter().map(|it| &it.object).filter(move |it| it["kind"] == kind);
        check_pods(of_kind("Pod").count() as u64)?;
        let created = |it: &Value| text(&it["metadata"]["creationTimestamp"]).parse::<Timestamp>().ok();
        let taken_at =
            setup.taken_at.or_else(|| input.objects.stored.iter().filter_map(|it| created(&it.object)).max());
        let start = setup.starts_at.or(taken_at).unwrap_or(USUAL_START);
        if !(Timestamp::UNIX_EPOCH..LATEST_START).contains(&start) {
            return Err(Error::Start(start));
        }
        let (simulation, meter) =
            (Simulation::starting_at(start, setup.seed, Trace::Off)?, Arc::<Mutex<Meter>>::default());
        lock(&meter).removals = of_kind("Node").map(|node| (node.name().into(), None)).collect();

        let applier = simulation.change(|world| {
            configure(world, setup);
            world.observer = Some(meter.clone());
            apply::set_catalogs(world, input);
            input
                .objects
                .stored
                .iter()
                .for_each(|it| _ = apply::store(world, it.earlier.as_ref().unwrap_or(&it.object)));
            let [nodes, claims] = ["Node", "NodeClaim"].map(|kind| of_kind(kind).collect::<Vec<_>>());
            fleet::install(world, &nodes, &claims, start.duration_since(taken_at.unwrap_or(start)));
            let declared = running::install(world, &input.objects, *timing);
            Applier { timing: *timing, declared, digests: BTreeMap::new() }
        });
        Ok(Self { simulation, meter, applier, edits: Vec::new() })
    }

    pub(super) fn meter(&self) -> MutexGuard<'_, Meter> {
        lock(&self.meter)
    }

    /// Fails if the workloads want too many pods.
    pub(super) fn start_controller(&self, setup: &Setup) -> Result<(), Error> {
        check_pods(self.simulation.read(count_wanted))?;
        let mut deployment = setup.deployment.clone();
        // Plans are small and many, so starting threads for them would cost more than it saves.
        deployment.settings.scheduling.threads = Some(NonZeroUsize::MIN);
        deployment.settings.disruption.scheduling.threads = Some(NonZeroUsize::MIN);
        self.simulation.start_controller(deployment);
        Ok(())
    }

    pub(super) fn pass(&self, time: Duration) -> Result<(), Error> {
        self.simulation.pass(time)?;
        check_pods(self.simulation.read(|world| world.store.count(Kind::Pod) as u64) / 2)
    }

    /// How long nothing has come or gone.
    pub(super) fn quiet_for(&self) -> Duration {
        self.simulation.read(|world| self.meter().last_change.map_or(world.age(), |at| at.elapsed()))
    }

    /// Until the nodes of the input's buffers have had time to start, so that the first burst finds them as later ones do.
    pub(super) fn wait_for_buffers(&self, Setup { deployment, timing, .. }: &Setup) -> Result<(), Error> {
        let has_buffers = self.simulation.read(|world| world.store.count(Kind::Buffer) > 0);
        if has_buffers && deployment.settings.serves_buffers {
            self.pass(timing.boot + deployment.settings.batch_max * 2)?;
        }
        Ok(())
    }

    /// Until no pod is pending, or those that are have had their time. Says which.
    pub(super) fn wait_for_pods(&self, setup: &Setup, goes_on: &dyn Fn() -> bool) -> Result<bool, Error> {
        let (step, mut waited) = (SECOND / 4, Duration::ZERO);
        while waited < SECOND || self.simulation.read(|world| count_pending(world) > 0 || has_pods_to_come(world)) {
            if waited > LONGEST_WAIT + setup.timing.boot
                || self.quiet_for().min(waited) > setup.timing.boot + LONGEST_STANDSTILL
            {
                return Ok(false);
            }
            goes_on().then_some(()).ok_or(Error::Stopped)?;
            self.pass(step)?;
            waited += step;
        }
        Ok(true)
    }
}

/// A StatefulSet makes each pod only once the one before it is ready.
fn has_pods_to_come(world: &World) -> bool {
    let mut sets = world.workloads.iter().filter(|it| it.owner == Owner::StatefulSet && !it.is_refused);
    sets.any(|set| world.store.pods_of(&set.key()).count() < set.replicas)
}

/// The pods that the workloads want, apart from daemons.
pub(super) fn count_wanted(world: &World) -> u64 {
    let own = world.workloads.iter().filter(|it| it.parent.is_none() && it.owner != Owner::DaemonSet);
    own.map(|workload| workload.replicas as u64).sum()
}

fn check_pods(pods: u64) -> Result<(), Error> {
    if pods > SIMULATED_PODS { Err(Error::TooManyPods(pods)) } else { Ok(()) }
}

/// A cluster in good health, and a cloud that does what it is asked at once.
fn configure(world: &mut World, Setup { timing, deployment, .. }: &Setup) {
    let World { cloud, control_plane, .. } = world;
    let boot = timing.boot.as_millis() as u64;
    (cloud.boot_millis, cloud.readiness_percent, cloud.shutdown_seconds) = (boot..=boot, 0, [0; 3]);
    (control_plane.has_other_schedulers, control_plane.lifts_startup_taints) = (true, true);
    control_plane.reaction_millis = 20..=150;
    control_plane.default_spreads.clone_from(&deployment.settings.default_spreads);
    control_plane.pod_times = PodTimes { start: timing.pod_start, stop: Some(timing.pod_stop), run: None };
}
