//! One controller that lives long, in a cluster where no name lasts.

use std::io;
use std::time::Duration;

use tenon_history::Size;
use tenon_model::HoldMode;

use super::{events, setup};
use crate::engine::history::{Counters, Trace};
use crate::engine::object::text;
use crate::engine::replicas::Deployment;
use crate::engine::rng::Rng;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::engine::world::World;
use crate::rules::Violation;
use crate::trial::Trial;

const MINUTE: Duration = Duration::from_secs(60);
/// Besides the DaemonSet, which stays.
const WORKLOADS: usize = 3;
const MINUTES_FOR_A_POOL: usize = 20;
/// Longer than Events and the series of a deleted pool are remembered.
const AFTERMATH: Duration = Duration::from_secs(20 * 60);

/// Hours of churn, each of which ends in the same small cluster.
pub struct Churn {
    pub(crate) trial: Trial,
    rng: Rng,
    names: usize,
}

impl Churn {
    /// A controller with `--hold auto` and deletion costs, in an empty cluster.
    pub fn new(seed: u64) -> io::Result<Self> {
        let trial = Trial::new(seed, Trace::Off)?;
        trial.act(|world| world.workloads.push(Workload::daemon_set("agent")));
        let mut deployment = Deployment::new(HoldMode::Auto);
        deployment.settings.disruption.patience = tenon_disruption::Settings::default().patience;
        deployment.settings.manages_deletion_costs = true;
        deployment.settings.history.iter_mut().for_each(|history| history.size = Size::STANDARD);
        trial.simulation.start_controller(deployment);
        Ok(Self { trial, rng: Rng::new(!seed), names: 0 })
    }

    /// Replaces a workload and its namespace every two minutes, and the pool every twenty. Then waits for rest.
    pub fn hour(&mut self) -> Result<(), Violation> {
        let Self { trial, rng, names } = self;
        trial.act(setup::vary_launches);
        for minute in (0..60).step_by(2) {
            *names += 1;
            trial.act(|world| {
                if minute % MINUTES_FOR_A_POOL == 0 {
                    replace_pool(world, setup::drawn_pool(&format!("pool{names:05}"), rng));
                }
                world.workloads.push(setup::drawn_workload(&format!("app{names:05}"), rng));
                keep_newest(world, WORKLOADS);
                world.cloud.image += usize::from(rng.happens(0.1));
                if rng.happens(0.2) {
                    events::delete(world, Kind::Node, rng);
                }
            });
            trial.pass(MINUTE * 2)?;
        }
        trial.act(|world| keep_newest(world, 0));
        trial.pass(MINUTE * 3)?;
        trial.act(|world| {
            // A launch of a dearer option would be consolidated, and the hours would not end alike.
            world.cloud.any_option_odds = 0.0;
            replace_pool(world, setup::pool(&format!("last{names:05}")));
            world.workloads.push(Workload::new("last", 2, 500));
        });
        trial.pass(AFTERMATH)?;
        trial.settle()?;
        let (pages, Size { pages: most, page_bytes }) = (self.history_pages(), Size::STANDARD);
        let is_within = pages.len() <= most && pages.iter().all(|bytes| *bytes <= page_bytes);
        if is_within { Ok(()) } else { Err(Violation::Stuck("the history".into(), "is over its size")) }
    }

    /// How much has happened so far.
    pub fn counters(&self) -> Counters {
        self.trial.simulation.read(|world| world.counters)
    }

    /// The bytes of records in each ConfigMap of the history.
    pub fn history_pages(&self) -> Vec<usize> {
        let bytes = |map: &serde_json::Value| text(&map["data"]["records"]).len();
        self.trial.simulation.read(|world| world.config_maps.values().map(bytes).collect())
    }

    /// What a scrape gives now, without the values. A histogram counts once.
    pub fn series(&self) -> Vec<String> {
        let page = self.trial.simulation.metrics();
        let series = page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        let is_part = |name: &str| name.contains("_bucket{") || name.contains("_sum{");
        series.map(|(name, _)| name.to_owned()).filter(|name| !is_part(name)).collect()
    }
}

fn keep_newest(world: &mut World, count: usize) {
    let mut apps: Vec<_> =
        world.workloads.iter().filter(|it| it.owner != Owner::DaemonSet).map(Workload::key).collect();
    apps.sort_by_key(|key| std::cmp::Reverse(key.starts_with("app").then(|| key.clone())));
    apps.iter().skip(count).for_each(|key| world.workloads.remove(key));
}

fn replace_pool(world: &mut World, pool: serde_json::Value) {
    world.store.names(Kind::Pool, |_| true).iter().for_each(|name| world.store.remove(Kind::Pool, name));
    world.store.create(Kind::Pool, pool);
}
