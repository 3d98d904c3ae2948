//! What a seed stands for: a cluster, its faults, and a few events.

use std::io;
use std::time::Duration;

use tenon_controller::NodeRepair;
use tenon_model::HoldMode;
use tenon_model::disruption::DisruptionReason;

use super::{caps, commitments, demand, events, setup, surges};
use crate::engine::history::{Counters, Trace};
use crate::engine::replicas::Deployment;
use crate::engine::rng::Rng;
use crate::faults;
use crate::rules::{Peaks, Violation};
use crate::trial::Trial;

/// From this seed until the first with repairs, the cluster has commitments.
pub(crate) const FIRST_COMMITMENT_SEED: u64 = 500_000;
/// From this seed on, nodes also turn unhealthy, and the gates for repair and for terminating first are on.
pub(crate) const FIRST_REPAIR_SEED: u64 = 1_000_000;
/// From this seed on, the cluster has caps in place of those.
pub(crate) const FIRST_CAPPED_SEED: u64 = 2_000_000;
/// From this seed on, it has buffers and requests in place of those.
pub(crate) const FIRST_DEMAND_SEED: u64 = 3_000_000;
/// One seed in so many has no patience, so that more of its events meet a move. The others have the default.
const EAGER_EVERY: u64 = 4;
/// One seed in so many has the gate `PodDeletionCostManagement` on.
const DELETION_COSTS_EVERY: u64 = 3;
const FLAW_SHOWS_WITHIN: Duration = Duration::from_mins(12);

/// How a seed went.
#[derive(Debug)]
pub struct Outcome {
    /// The first rule that was broken, if any was.
    pub verdict: Result<(), Violation>,
    /// How much happened.
    pub counters: Counters,
    /// The worst of the figures that have a bound.
    pub peaks: Peaks,
    /// How long that took on the simulated clock.
    pub time: Duration,
    /// A line for each step, with [`Trace::Kept`].
    pub trace: Vec<String>,
}

/// Runs one seed: some minutes of changes and faults, and then the wait for rest.
pub fn run(seed: u64, trace: Trace) -> io::Result<Outcome> {
    let trial = Trial::new(seed, trace)?;
    // Apart from the world's, so that a change to the controller leaves a seed's story as it was.
    let mut rng = Rng::new(!seed);
    let (hold, has_standby) = (rng.among([HoldMode::Off, HoldMode::Auto]), rng.happens(0.3));
    let odds = faults::drawn_odds(&mut rng);
    let has_repairs = (FIRST_REPAIR_SEED..FIRST_CAPPED_SEED).contains(&seed);
    let (has_caps, has_demand) = ((FIRST_CAPPED_SEED..FIRST_DEMAND_SEED).contains(&seed), seed >= FIRST_DEMAND_SEED);
    trial.act(|world| {
        world.note(format_args!("seed {seed}: hold {hold:?}, standby {has_standby}, {odds:?}"));
        setup::furnish(world, &mut rng);
        surges::furnish(world, seed);
        if (FIRST_COMMITMENT_SEED..FIRST_REPAIR_SEED).contains(&seed) {
            commitments::declare(world, &mut rng);
        }
        if has_repairs {
            setup::add_full_static_pool(world, &mut rng);
        }
        if has_caps {
            caps::impose(world, &mut rng);
        }
        if has_demand {
            demand::furnish(world, &mut rng);
        }
    });
    (trial.faults().odds, trial.judge().judges_efficiency) = (odds, !has_caps && !has_demand);
    let mut deployment = Deployment { has_standby, ..Deployment::new(hold) };
    if !seed.is_multiple_of(EAGER_EVERY) {
        deployment.settings.disruption.patience = tenon_disruption::Settings::default().patience;
    }
    deployment.settings.manages_deletion_costs = seed.is_multiple_of(DELETION_COSTS_EVERY);
    deployment.settings.serves_buffers = has_demand;
    if has_repairs {
        deployment.settings.node_repair = NodeRepair::Budgeted;
        deployment.settings.disruption.terminate_first = vec![DisruptionReason::Unhealthy, DisruptionReason::Drifted];
    }
    trial.simulation.start_controller(deployment);
    let story = (0..rng.number(3..=8)).try_for_each(|_| {
        let longest = rng.among([2_000, 30_000, 60_000, 150_000]);
        trial.pass(rng.millis(0..=longest))?;
        if has_repairs && rng.happens(0.4) {
            events::break_node(&trial, &mut Rng::new(rng.seed()));
        }
        if has_demand {
            trial.act(|world| demand::play_one(world, &mut Rng::new(rng.seed())));
        }
        events::play_one(&trial, &mut Rng::new(rng.seed()))
    });
    let verdict = story.and_then(|()| trial.pass(rng.millis(0..=120_000)));
    // A flaw of an image shows only after a timeout.
    let has_flaw = trial.simulation.read(|world| !world.cloud.flaws.is_empty());
    let verdict = verdict.and_then(|()| if has_flaw { trial.pass(FLAW_SHOWS_WITHIN) } else { Ok(()) });
    if has_caps {
        trial.act(caps::lift);
    }
    let verdict = verdict.and_then(|()| trial.settle());
    Ok(trial.simulation.change(|world| Outcome {
        verdict,
        counters: world.counters,
        peaks: trial.judge().peaks,
        time: world.age(),
        trace: std::mem::take(&mut world.lines),
    }))
}
