//! Generates manifests and a catalog from a name, such as `services-3k`, and a seed.

mod busy;
mod catalog;
pub(crate) mod fleet;
mod labels;
pub(crate) mod objects;
pub(crate) mod workloads;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use clap::ValueEnum;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde_json::Value;
use tenon_manifests::Manifests;
use tenon_model::{Catalog, Snapshot};

use crate::Error;
pub(crate) use catalog::ec2;
use fleet::Fleet;
use workloads::Workload;

/// The catalog of the scenarios in a directory that have none of their own.
const COMMON_CATALOG: &str = "catalog.json";
/// Takes the place of `yaml` in the name of a scenario that has its own.
const OWN_CATALOG: &str = "catalog.json";
/// The same for the events of a busy scenario.
pub(crate) const EVENTS: &str = "events.json";
const TEAMS: usize = 10;
const BUSY_TEAMS: usize = 3;

/// A sort of workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// One Deployment.
    Uniform,
    /// No two pods alike.
    Unique,
    /// Many small Deployments and a few large, half of them with a rule on where they run.
    Services,
    /// Services of teams that each have a tainted NodePool.
    Tenants,
    /// Services, with reservations for about a third of them.
    Reserved,
    /// Services that may use spot, with commitments of every kind for about half of them.
    Committed,
    /// Spread, affinity and anti-affinity that reach across Deployments.
    Diverse,
    /// Training and inference jobs with up to eight GPUs.
    Gpu,
    /// The same jobs, which claim their GPUs as devices.
    GpuClaims,
    /// Running nodes that are about half used, and no pending pod. The size counts nodes.
    HalfEmpty,
    /// Services that scale and roll beside batches: a day's changes in half an hour.
    Busy,
    /// The same on spot nodes, which are interrupted.
    BusySpot,
    /// The same for three teams, each with a tainted NodePool.
    BusyTeams,
    /// The same with pods that start and stop slowly.
    BusySlow,
    /// The same with a DaemonSet that tolerates no taint.
    BusyDaemon,
    /// A day's changes in a day.
    BusyDay,
}

/// A kind and a size, written like `services-3k` or `half-empty-200`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// The sort of workload.
    pub kind: Kind,
    /// The number of pending pods, or of nodes.
    pub size: usize,
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, size) = text.rsplit_once('-').unwrap_or((text, ""));
        let kind = Kind::from_str(kind, false).map_err(|_| {
            let kinds: Vec<_> = Kind::value_variants().iter().map(Kind::to_string).collect();
            format!("must be KIND-SIZE, where KIND is one of {}", kinds.join(", "))
        })?;
        let (digits, unit) = size.strip_suffix('k').map_or((size, 1), |digits| (digits, 1000));
        let most = if kind == Kind::HalfEmpty { 20_000 } else { 1_000_000 };
        let size = digits.parse().ok().and_then(|count: usize| count.checked_mul(unit));
        let size = size.filter(|size| (1..=most).contains(size));
        Ok(Self { kind, size: size.ok_or_else(|| format!("must end in a size from 1 to {most}, such as 200 or 3k"))? })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size % 1000 {
            0 => write!(f, "{}-{}k", self.kind, self.size / 1000),
            _ => write!(f, "{}-{}", self.kind, self.size),
        }
    }
}

/// All that `tenon plan` needs.
#[derive(Debug, PartialEq, Eq)]
pub struct Scenario {
    name: Name,
    seed: u64,
    /// DaemonSets, NodePools, Deployments and any Nodes and Pods, in YAML.
    pub manifests: String,
    /// What every pool can launch.
    pub catalog: Arc<Catalog>,
    /// What happens, if it is busy.
    pub events: Option<Value>,
}

impl Scenario {
    /// The same name and seed give the same scenario.
    pub fn generate(name: Name, seed: u64) -> Result<Self, Error> {
        let random = &mut SmallRng::seed_from_u64(seed);
        let mut scenario = Self { name, seed, manifests: String::new(), catalog: Arc::new(ec2()?), events: None };
        let categories: &[_] = if matches!(name.kind, Kind::Gpu | Kind::GpuClaims) {
            &["c", "m", "r", "g", "p"]
        } else {
            &objects::CATEGORIES
        };
        let mut pool = objects::pool(categories);
        if matches!(name.kind, Kind::BusySpot | Kind::Committed) {
            objects::allow_spot(&mut pool);
            scenario.catalog = Arc::new(catalog::with_spot(random, &scenario.catalog));
        }
        scenario.add(objects::daemon_sets().chain([pool]))?;
        let workloads = match name.kind {
            Kind::Uniform => workloads::uniform(random, name.size),
            Kind::Unique => workloads::unique(random, name.size),
            Kind::Services | Kind::Reserved | Kind::Committed => workloads::services(random, name.size),
            Kind::Diverse => workloads::diverse(random, name.size),
            Kind::Gpu => workloads::gpu(random, name.size),
            Kind::GpuClaims => {
                scenario.add(objects::gpu_claims())?;
                workloads::gpu(random, name.size).into_iter().map(|it| Workload { claims_gpus: true, ..it }).collect()
            }
            Kind::Tenants => {
                scenario.add((0..TEAMS).map(objects::team_pool))?;
                workloads::tenants(random, name.size, TEAMS)
            }
            Kind::Busy | Kind::BusySpot | Kind::BusyTeams | Kind::BusySlow | Kind::BusyDaemon | Kind::BusyDay => {
                scenario.add_busy(random)?
            }
            Kind::HalfEmpty => {
                let fleet = Fleet::generate(random, &scenario.catalog, name.size, 4..=20, 1.3)?;
                scenario.add(fleet.objects())?;
                fleet.services.into_iter().map(|(workload, _)| workload).collect()
            }
        };
        let millicores: i64 = workloads.iter().map(|workload| workload.millicores * workload.replicas as i64).sum();
        if name.kind == Kind::Reserved {
            scenario.catalog = Arc::new(catalog::reserve(random, &scenario.catalog, millicores / 3));
        } else if name.kind == Kind::Committed {
            scenario.add(objects::commitments(millicores / 2))?;
        }
        scenario.add(workloads.iter().map(Workload::deployment))?;
        Ok(scenario)
    }

    /// Sets the events, adds all but the services, and returns those.
    fn add_busy(&mut self, random: &mut SmallRng) -> Result<Vec<Workload>, Error> {
        let Name { kind, size } = self.name;
        let teams = if kind == Kind::BusyTeams { BUSY_TEAMS } else { 0 };
        let services =
            if teams > 0 { workloads::tenants(random, size, teams) } else { workloads::services(random, size) };
        let pace = if kind == Kind::BusyDay { busy::Pace::REAL } else { busy::Pace::COMPRESSED };
        let more = match kind {
            Kind::BusySpot => busy::interruptions(pace),
            Kind::BusySlow => busy::slow_pods(random, &services),
            _ => Vec::new(),
        };
        self.events = Some(busy::events(random, &services, pace, more));
        let daemon =
            (kind == Kind::BusyDaemon).then(|| Workload::new("scanner".into(), 0, (150, 256)).controller("DaemonSet"));
        self.add((0..teams).map(objects::team_pool).chain(busy::jobs()).chain(daemon))?;
        Ok(services)
    }

    fn add(&mut self, objects: impl IntoIterator<Item = Value>) -> Result<(), Error> {
        for object in objects {
            self.manifests += "---\n";
            self.manifests += &serde_saphyr::to_string(&object).map_err(Error::generated)?;
        }
        Ok(())
    }

    /// Reads the manifests as `tenon plan` does.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        let mut read = Manifests::parse(&self.name.to_string(), &*self.manifests).map_err(Error::generated)?;
        if let Some(warning) = read.warnings.iter().next() {
            return Err(Error::generated(warning));
        }
        read.cluster.enable_devices();
        Ok(read.cluster.snapshot(jiff::Timestamp::UNIX_EPOCH, |_| Some(self.catalog.clone())))
    }

    /// Writes the manifests, whose path it returns, and the catalog where [`catalog_beside`] finds it.
    pub fn write(&self, directory: &Path) -> Result<PathBuf, Error> {
        fs::create_dir_all(directory).map_err(Error::in_file(directory))?;
        let path = directory.join(format!("{}-seed{}.yaml", self.name, self.seed));
        fs::write(&path, &self.manifests).map_err(Error::in_file(&path))?;
        if let Some(events) = &self.events {
            fs::write(path.with_extension(EVENTS), events.to_string()).map_err(Error::in_file(&path))?;
        }
        let catalog = match self.name.kind {
            Kind::Reserved | Kind::Committed | Kind::BusySpot => path.with_extension(OWN_CATALOG),
            _ => directory.join(COMMON_CATALOG),
        };
        let text = serde_json::to_vec(&tenon_manifests::catalog_file(&self.catalog)).map_err(Error::generated)?;
        fs::write(&catalog, text).map_err(Error::in_file(&catalog))?;
        Ok(path)
    }
}

/// The catalog for `NAME.yaml`: `NAME.catalog.json` if there is one, or else `common`, or else `catalog.json`.
pub fn catalog_beside(manifests: &Path, common: Option<&Path>) -> PathBuf {
    let own = Some(manifests.with_extension(OWN_CATALOG)).filter(|path| path.exists());
    own.or(common.map(Path::to_owned)).unwrap_or_else(|| manifests.with_file_name(COMMON_CATALOG))
}

/// What results call the scenario in this file.
pub(crate) fn title(manifests: &Path) -> String {
    manifests.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
