//! Plays events, round after round.

use std::time::Duration;

use serde::Serialize;
use tenon_api::rollout::{self, Rollout};
use tenon_manifests::Events;

use super::bound::Bound;
use super::cluster::{Cluster, SECOND};
use super::input::{Applied, Error, Setup};
use super::meter::{Figures, Point, Tally, Unplaced, Waits, count_pending, list_cost, rounded};
use super::script::Script;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// The most points of the history that is kept for a chart.
const POINTS: u64 = 600;
/// The lower bound is worked out at this many moments.
const BOUND_SAMPLES: u64 = 100;

/// What is to happen.
pub struct Rounds<'a> {
    /// One round.
    pub events: &'a Events,
    /// The files of each of those events that applies some, in order.
    pub applies: Vec<Applied>,
    /// How often it is played.
    pub count: u32,
}

/// From the controller's start until the input's pods were bound.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUp {
    /// `None` if some never were.
    pub seconds_to_all_bound: Option<f64>,
    /// The bill then.
    pub cost_per_hour: f64,
    /// The instances then.
    pub nodes: usize,
    /// Those of the input's pods.
    pub waits: Waits,
}

/// A pool's rollout that is not over.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenRollout {
    /// The pool.
    pub node_pool: String,
    /// `Canary`, `Progressing` or `Paused`.
    pub phase: &'static str,
    /// The old nodes that have gone.
    pub replaced: u32,
    /// Those that are left.
    pub remaining: u32,
    /// Why it is paused, as a clause.
    pub cause: Option<String>,
}

fn open_rollouts(world: &World) -> Vec<OpenRollout> {
    let open = world.store.all(Kind::Pool).filter_map(|pool| {
        let rollout = Rollout::parse(pool.annotation(rollout::STATE)).ok()?;
        let (phase, Rollout { replaced, remaining, pause, .. }) = (rollout.phase(), rollout);
        Some(OpenRollout { node_pool: pool.name().into(), phase, replaced, remaining, cause: pause.map(|it| it.cause) })
    });
    open.collect()
}

/// How the cluster fared.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Before the first round.
    pub scale_up: ScaleUp,
    /// Each round.
    pub rounds: Vec<Figures>,
    /// All of them together.
    pub total: Figures,
    /// The mean of the least that nodes could have cost, in dollars an hour.
    pub lower_bound_per_hour: f64,
    /// The bill when the last round ended.
    pub last_cost_per_hour: f64,
    /// The pods that had no place even some time after that.
    pub unschedulable: Vec<Unplaced>,
    /// Those that were not over when the last round ended.
    pub rollouts: Vec<OpenRollout>,
    /// The cluster over time.
    #[serde(skip)]
    pub history: Vec<Point>,
}

/// `progress` is told the share that is done, and answers whether to go on.
pub fn play_rounds(setup: &Setup, rounds: &Rounds<'_>, progress: &dyn Fn(f64) -> bool) -> Result<Outcome, Error> {
    let mut cluster = Cluster::new(setup)?;
    let mut script =
        cluster.simulation.change(|world| Script::new(world, &setup.input, rounds.events, &rounds.applies))?;
    cluster.start_controller(setup)?;
    let are_bound = cluster.wait_for_pods(setup, &|| progress(0.0))?;
    let seconds = cluster.simulation.read(|world| world.age().as_secs_f64());
    cluster.wait_for_buffers(setup)?;
    let scale_up = cluster.simulation.read(|world| ScaleUp {
        seconds_to_all_bound: are_bound.then(|| (seconds * 10.0).round() / 10.0),
        cost_per_hour: rounded(list_cost(world).dollars()),
        nodes: world.cloud.running().count(),
        waits: cluster.meter().take().figures(0).waits,
    });

    let length = rounds.events.length.as_secs();
    let mut recorder =
        Recorder::new(length * u64::from(rounds.count), Bound::new(&setup.deployment.settings.scheduling));
    let (mut figures, mut total) = (Vec::new(), Tally::default());
    for _ in 0..rounds.count {
        cluster.simulation.change(|world| script.start_round(world));
        for time in (0..length).map(Duration::from_secs) {
            if cluster.simulation.read(|world| script.has_due(world, time)) {
                cluster.simulation.change(|world| script.play_due(world, &mut cluster.applier, time));
            }
            cluster.simulation.read(|world| recorder.add(world, cluster.meter().sample(world)));
            progress(recorder.share()).then_some(()).ok_or(Error::Stopped)?;
            cluster.pass(SECOND)?;
        }
        let (tally, pending) = cluster.simulation.read(|world| (cluster.meter().take(), count_pending(world)));
        let own = tally.figures(pending);
        figures.push(Figures {
            over_bound: rounds.events.mean_bound.map(|it| rounded(own.mean_cost_per_hour / it)),
            ..own
        });
        total.add(&tally);
    }

    let rollouts = cluster.simulation.read(open_rollouts);

    // A pod that waits for a boot, or for a shortage to end, is not without a place.
    let (total, last_cost) = cluster.simulation.read(|world| (total.figures(count_pending(world)), list_cost(world)));
    cluster.simulation.change(|world| script.play_sequels(world, Duration::MAX));
    cluster.wait_for_pods(setup, &|| progress(1.0))?;
    let mut unschedulable = cluster.simulation.read(|world| cluster.meter().unplaced(world));
    cluster.pass(SECOND * 10)?;
    let later = cluster.simulation.read(|world| cluster.meter().unplaced(world));
    unschedulable.retain(|it| later.iter().any(|other| other.key == it.key));
    Ok(Outcome {
        scale_up,
        rounds: figures,
        total,
        lower_bound_per_hour: rounded(recorder.bounds.iter().sum::<f64>() / recorder.bounds.len().max(1) as f64),
        last_cost_per_hour: rounded(last_cost.dollars()),
        unschedulable,
        rollouts,
        history: recorder.points,
    })
}

/// Keeps a history of a bounded size.
struct Recorder {
    seconds: u64,
    second: u64,
    points: Vec<Point>,
    bound: Bound,
    bounds: Vec<f64>,
}

impl Recorder {
    fn new(seconds: u64, bound: Bound) -> Self {
        Self { seconds, second: 0, points: Vec::new(), bound, bounds: Vec::new() }
    }

    fn share(&self) -> f64 {
        self.second as f64 / self.seconds as f64
    }

    /// Takes the next second.
    fn add(&mut self, world: &World, now: Point) {
        let earlier = self.second % self.seconds.div_ceil(POINTS);
        match self.points.last_mut().filter(|_| earlier > 0) {
            Some(point) => {
                let mean = |before: f64, now: f64| before + (now - before) / (earlier + 1) as f64;
                (point.cost_per_hour, point.nodes) =
                    (mean(point.cost_per_hour, now.cost_per_hour), mean(point.nodes, now.nodes));
                point.pending = point.pending.max(now.pending);
            }
            None => self.points.push(Point { second: self.second, ..now }),
        }
        self.second += 1;

        // Each sample has a stretch of its own, and the golden ratio keeps its place there out of step with the rounds.
        let taken = self.bounds.len() as f64;
        let due = (taken + (taken * 0.618_034).fract()) / BOUND_SAMPLES.min(self.seconds) as f64;
        if self.share() > due {
            self.bounds.push(self.bound.of(world).dollars());
        }
    }
}
