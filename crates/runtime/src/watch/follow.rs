//! Lists one kind and follows it.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::api::{ListParams, ObjectList, ObjectMeta, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio::task::consume_budget;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::parsed::{Malformed, Parsed};
use crate::{Backoff, error_chain, status_code};

/// Short, so that CRDs installed after the start are found soon.
pub(super) const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(4) };
/// A page is held twice over, as text and as objects, and sets the peak of memory.
const PAGE_SIZE: u32 = 250;
pub(super) const LOG_EVERY: u32 = 16;
/// Unlike the client's timeout, this includes the wait for the rate limit.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The API server is asked to end each watch after this long.
const WATCH_SECONDS: u32 = 290;
/// A watch that is silent for longer than it was to last has lost its connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

/// A kind that can be watched.
pub trait Watched: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static {}

impl<K: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static> Watched for K {}

/// What a watch reports.
#[derive(Debug)]
pub enum Change<K> {
    /// A listing starts. It reflects every write that has been answered by now.
    ListStarted,
    /// An object, listed or changed.
    Applied(K),
    /// The same, but it cannot be read.
    Unreadable(Box<Malformed>),
    /// An object is gone.
    Deleted(Box<ObjectMeta>),
    /// The listing is whole: what it did not name is gone.
    ListEnded,
    /// The API server has accepted a watch request, be it the first, a renewal or a retry. What has changed since the
    /// last report follows at once.
    Established,
    /// A request or a stream failed or hung, with this HTTP status if there was one. Changes go unseen until the next
    /// [`Change::Established`].
    Failed(Option<u16>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WatchError {
    #[error(transparent)]
    Request(#[from] kube::Error),
    #[error("the API server has been silent for {0:?}")]
    Silent(Duration),
    #[error("the stream broke")]
    Broken(#[from] std::io::Error),
    #[error("an event cannot be read")]
    BadEvent(#[from] serde_json::Error),
    #[error("an answer has no resource version")]
    NoVersion,
}

impl WatchError {
    pub(super) fn code(&self) -> Option<u16> {
        if let Self::Request(error) = self { status_code(error) } else { None }
    }

    /// Whether a watch from the last version could miss changes, or would only fail in the same way.
    fn needs_listing(&self) -> bool {
        match self {
            // After a 404 the CRD may have been deleted, and its objects with it.
            Self::Request(_) => matches!(self.code(), Some(404 | 410)),
            Self::Silent(_) | Self::Broken(_) => false,
            Self::BadEvent(error) => !error.is_eof(),
            Self::NoVersion => true,
        }
    }

    /// Whether the server has refused the request for what it is, so that repeating it cannot help.
    fn is_final(&self) -> bool {
        matches!(self, Self::NoVersion) || matches!(self.code(), Some(400..=428 | 430..=499))
    }
}

/// Lists a kind in pages and follows it for ever, in all namespaces.
pub async fn watch<K: Watched>(client: Client, mut on_change: impl FnMut(Change<K>)) {
    follow(client, Request::new(K::url_path(&(), None)), &mut on_change, &[]).await;
}

/// Returns, with no report, when a request is answered with one of `last_codes`.
pub(super) async fn follow<K: Watched>(
    client: Client,
    requests: Request,
    on_change: &mut impl FnMut(Change<K>),
    last_codes: &[u16],
) {
    let mut position = Position { client, requests, version: None, next_page: None, failures: 0 };
    loop {
        let began = Instant::now();
        let Err(error) = position.advance(on_change).await else {
            // A proxy that ends each watch at once must not cause a busy loop.
            sleep_until(began + RETRY.first).await;
            continue;
        };
        let (kind, code) = (K::kind(&()), error.code());
        if code.is_some_and(|code| last_codes.contains(&code)) {
            return;
        }
        if position.failures.is_multiple_of(LOG_EVERY) && code != Some(410) {
            let hint = if code == Some(404) { "; is its CRD installed?" } else { "" };
            tracing::warn!(%kind, error = error_chain(&error), "cannot watch a kind, and will keep trying{hint}");
        }
        on_change(Change::Failed(code));
        position.version.take_if(|_| error.needs_listing());
        position.next_page.take_if(|_| error.is_final());
        position.failures = position.failures.saturating_add(1);
        sleep(RETRY.after(position.failures)).await;
    }
}

/// How far one kind has been followed.
struct Position {
    client: Client,
    requests: Request,
    /// Everything up to this resource version has been reported. Without one, a listing is due.
    version: Option<String>,
    /// Where an unfinished listing goes on. It outlasts a failure, or a large kind would need hundreds of good answers in
    /// a row.
    next_page: Option<String>,
    /// Failures since a watch last delivered an event or ended normally. A listing or an accepted request is no sign of
    /// recovery, since the watch may fail right after each.
    failures: u32,
}

impl Position {
    /// Lists if that is due, and then follows one watch to its end.
    async fn advance<K: Watched>(&mut self, on_change: &mut impl FnMut(Change<K>)) -> Result<(), WatchError> {
        let version = match self.version.take() {
            Some(version) => version,
            None => self.list(on_change).await?,
        };
        let request = self.requests.watch(&WatchParams::default().timeout(WATCH_SECONDS), self.version.insert(version));
        let body = within(ANSWER_TIMEOUT, self.client.request_stream(request.map_err(kube::Error::BuildRequest)?));
        let mut lines = pin!(body.await?.lines());
        on_change(Change::Established);
        while let Some(line) = within(IDLE_TIMEOUT, lines.try_next()).await? {
            let (version, change) = read_event(&line)?;
            change.into_iter().for_each(&mut *on_change);
            self.version = Some(version.filter(|version| !version.is_empty()).ok_or(WatchError::NoVersion)?);
            self.failures = 0;
            // Events that have arrived together must not starve the runtime's other tasks.
            consume_budget().await;
        }
        self.failures = 0;
        Ok(())
    }

    /// Reports every object, and returns the resource version of the listing.
    async fn list<K: Watched>(&mut self, on_change: &mut impl FnMut(Change<K>)) -> Result<String, WatchError> {
        if self.next_page.is_none() {
            on_change(Change::ListStarted);
        }
        loop {
            let params =
                ListParams { continue_token: self.next_page.clone(), ..ListParams::default().limit(PAGE_SIZE) };
            let request = self.requests.list(&params).map_err(kube::Error::BuildRequest)?;
            let page: ObjectList<Parsed<K>> = within(ANSWER_TIMEOUT, self.client.request(request)).await?;
            for object in page.items {
                on_change(applied(object));
                // A page is handed out without waiting, and must not starve the runtime's other tasks.
                consume_budget().await;
            }
            self.next_page = page.metadata.continue_.filter(|token| !token.is_empty());
            if self.next_page.is_none() {
                let version = page.metadata.resource_version.filter(|version| !version.is_empty());
                return version.ok_or(WatchError::NoVersion).inspect(|_| on_change(Change::ListEnded));
            }
        }
    }
}

pub(super) async fn within<T, E>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, WatchError>
where
    WatchError: From<E>,
{
    Ok(timeout(limit, work).await.map_err(|_| WatchError::Silent(limit))??)
}

/// The resource version of one line of a watch, and the change that it reports unless it is a bookmark.
fn read_event<K: Watched>(line: &str) -> Result<(Option<String>, Option<Change<K>>), WatchError> {
    match serde_json::from_str::<WatchEvent<Parsed<K>>>(line)? {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => {
            let metadata = object.0.as_ref().map_or_else(|malformed| &malformed.metadata, K::meta);
            Ok((metadata.resource_version.clone(), Some(applied(object))))
        }
        WatchEvent::Deleted(Parsed(object)) => {
            let metadata = object.map_or_else(|malformed| malformed.metadata, |mut it| std::mem::take(it.meta_mut()));
            Ok((metadata.resource_version.clone(), Some(Change::Deleted(Box::new(metadata)))))
        }
        WatchEvent::Bookmark(bookmark) => Ok((Some(bookmark.metadata.resource_version), None)),
        WatchEvent::Error(status) => Err(kube::Error::Api(status).into()),
    }
}

fn applied<K: Watched>(Parsed(object): Parsed<K>) -> Change<K> {
    match object {
        Ok(object) => Change::Applied(object),
        Err(malformed) => {
            let (kind, ObjectMeta { namespace, name, .. }) = (K::kind(&()), &malformed.metadata);
            tracing::error!(%kind, namespace, name, error = malformed.cause, "an object cannot be read");
            Change::Unreadable(malformed)
        }
    }
}
