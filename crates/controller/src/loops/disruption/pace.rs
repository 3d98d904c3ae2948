//! When to search for the moves of underused nodes. That is most of a decision's work, and in a cluster that keeps
//! changing, a move that it finds has to wait anyway.

use std::time::Duration;

use tokio::time::Instant;

/// The pause after a search that has started a move, since more may be due.
const AFTER_MOVE: Duration = Duration::from_secs(10);
/// Otherwise it lasts until a move is due, within these bounds.
const SHORTEST: Duration = Duration::from_secs(20);
const LONGEST: Duration = Duration::from_secs(60);
/// A pause adds no more than this share to the longest wait of a move.
const SHARE_OF_WAIT: f64 = 0.05;

#[derive(Default)]
pub(super) struct Pace {
    /// The last search, and the pause that follows it.
    last: Option<(Instant, Duration)>,
    due_at: Option<Instant>,
}

impl Pace {
    pub(super) fn searched(&mut self, due_in: Option<Duration>, has_started_move: bool) {
        let now = Instant::now();
        let pause = if has_started_move { AFTER_MOVE } else { due_in.unwrap_or(LONGEST).clamp(SHORTEST, LONGEST) };
        (self.last, self.due_at) = (Some((now, pause)), due_in.map(|wait| now + wait));
    }

    /// The time until the first move that the last search has left waiting is due.
    pub(super) fn due_in(&self) -> Option<Duration> {
        self.due_at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// What is left of the pause, when moves wait `longest_wait` at most.
    pub(super) fn search_in(&self, longest_wait: Duration) -> Duration {
        let most = longest_wait.mul_f64(SHARE_OF_WAIT);
        self.last.map_or(Duration::ZERO, |(at, pause)| pause.min(most).saturating_sub(at.elapsed()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn searches_pause_only_while_moves_would_wait() {
        let seconds = Duration::from_secs;
        let rules = [(None, false, 7200, 60), (Some(45), false, 7200, 45), (Some(1), false, 7200, 20)];
        for (due_in, has_moved, longest_wait, pause) in
            rules.into_iter().chain([(None, true, 7200, 10), (None, false, 0, 0)])
        {
            let mut pace = Pace::default();
            assert_eq!(pace.search_in(seconds(longest_wait)), Duration::ZERO);
            pace.searched(due_in.map(seconds), has_moved);
            assert_eq!(pace.search_in(seconds(longest_wait)), seconds(pause));
        }
    }
}
