//! Gathers questions about single instances into one call.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use prometheus::Histogram;
use tenon_runtime::lock;
use tokio::sync::oneshot;
use tokio::time::Instant;

const GATHERING: Duration = Duration::from_millis(50);
/// The most values that a filter may have.
const MAX_BATCH: usize = 200;

/// Answers for each ID, in order.
type Run<V> = Box<dyn Fn(Vec<String>) -> BoxFuture<'static, Vec<V>> + Send + Sync>;
type Line<V> = Vec<(Instant, String, oneshot::Sender<V>)>;

/// Batches by zone, since a zone that is down fails every call that names one of its instances. A zone has one call
/// under way at a time, so batches grow when AWS is slow.
pub(crate) struct Batcher<V> {
    run: Run<V>,
    /// How long the first question of each batch waited.
    waits: Histogram,
    /// A zone is here for as long as a task serves it.
    lines: Mutex<BTreeMap<String, Line<V>>>,
}

impl<V: Send + 'static> Batcher<V> {
    pub(crate) fn new(run: Run<V>, waits: Histogram) -> Arc<Self> {
        Arc::new(Self { run, waits, lines: Mutex::default() })
    }

    /// The answer for `id`; `None` only while the process shuts down.
    pub(crate) async fn ask(self: &Arc<Self>, zone: &str, id: &str) -> Option<V> {
        let (sender, answer) = oneshot::channel();
        let open = || {
            tokio::spawn(self.clone().serve(zone.to_owned()));
            Line::new()
        };
        lock(&self.lines).entry(zone.to_owned()).or_insert_with(open).push((Instant::now(), id.to_owned(), sender));
        answer.await.ok()
    }

    async fn serve(self: Arc<Self>, zone: String) {
        tokio::time::sleep(GATHERING).await;
        while let Some(batch) = self.next_batch(&zone) {
            let (ids, senders): (Vec<_>, Vec<_>) = batch.into_iter().map(|(_, id, sender)| (id, sender)).unzip();
            for (sender, answer) in senders.into_iter().zip((self.run)(ids).await) {
                sender.send(answer).ok();
            }
        }
    }

    fn next_batch(&self, zone: &str) -> Option<Line<V>> {
        let mut lines = lock(&self.lines);
        let line = lines.get_mut(zone)?;
        line.retain(|(.., sender)| !sender.is_closed());
        let Some((asked, ..)) = line.first() else {
            lines.remove(zone);
            return None;
        };
        self.waits.observe(asked.elapsed().as_secs_f64());
        Some(line.drain(..line.len().min(MAX_BATCH)).collect())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{join_all, ready};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn questions_share_calls_within_a_zone_and_each_gets_its_own_answer() {
        let answer = |ids: Vec<String>| ready(ids.iter().map(|id| (id.clone(), ids.len())).collect()).boxed();
        let waits = Histogram::with_opts(prometheus::HistogramOpts::new("waits", "Waits.")).unwrap();
        let batcher = Batcher::new(Box::new(answer), waits.clone());
        let ids: Vec<String> = (0..260).map(|number| number.to_string()).collect();
        let zone = |index| if index < 250 { "a" } else { "b" };
        let answers = join_all(ids.iter().enumerate().map(|(index, id)| batcher.ask(zone(index), id))).await;
        let (answered, mut sizes): (Vec<_>, Vec<_>) = answers.into_iter().flatten().unzip();
        sizes.dedup();
        assert_eq!((answered, sizes), (ids, vec![200, 50, 10]));
        assert_eq!(waits.get_sample_count(), 3);
    }
}
