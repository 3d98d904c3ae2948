//! Runs the variants side by side, and shows how far they are.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use tenon_simulation::rehearsal::{Error, Outcome, Rounds, Setup, play_rounds};

use crate::output::{self, Failure, StatusLine};

/// Progress is kept in these parts of the whole.
const PARTS: f64 = 10_000.0;
const REDRAW: Duration = Duration::from_millis(200);
/// Where there is no terminal, as in a pipeline's log, a line is printed this often.
const LOG_EVERY: Duration = Duration::from_secs(15);
/// The controller's loops are large futures.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Run<'a> {
    pub(super) name: String,
    pub(super) setup: Setup,
    pub(super) rounds: Rounds<'a>,
}

/// The name and the outcome of each, in order. The first failure ends them all.
pub(super) fn play_all(runs: &[Run<'_>]) -> Result<Vec<(String, Outcome)>, Failure> {
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let done: Vec<_> = runs.iter().map(|_| AtomicU32::new(0)).collect();
    let (sender, receiver) = channel();
    let work = |sender: std::sync::mpsc::Sender<_>| {
        for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| *index < runs.len()) {
            let progress = |share: f64| {
                done[index].store((share * PARTS) as u32, Relaxed);
                !has_failed.load(Relaxed)
            };
            let outcome = play_rounds(&runs[index].setup, &runs[index].rounds, &progress);
            has_failed.fetch_or(outcome.is_err(), Relaxed);
            _ = sender.send((index, outcome));
        }
    };
    let mut outcomes = thread::scope(|scope| {
        for sender in
            std::iter::repeat_n(sender, thread::available_parallelism().map_or(1, usize::from).min(runs.len()))
        {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work(sender))?;
        }
        let (status, mut logged, mut outcomes) = (StatusLine::new(), Instant::now(), Vec::new());
        loop {
            match receiver.recv_timeout(REDRAW) {
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Disconnected) => return Ok::<_, Error>(outcomes),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let share = done.iter().map(|it| f64::from(it.load(Relaxed))).sum::<f64>() / PARTS / runs.len() as f64;
            let activity = format!("simulating: {:.0}%", share * 100.0);
            status.show(&activity);
            if !status.is_shown() && logged.elapsed() >= LOG_EVERY {
                output::note(activity);
                logged = Instant::now();
            }
        }
    })?;
    outcomes.retain(|(_, outcome)| !matches!(outcome, Err(Error::Stopped)));
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(index, outcome)| Ok((runs[index].name.clone(), outcome?))).collect()
}
