//! The simulation's own connection to the API server.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future};
use http::header::{HeaderValue, USER_AGENT};
use kube::api::ListParams;
use kube::core::NamespaceResourceScope;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tenon_runtime::status_code;
use tokio::sync::Semaphore;

use crate::FakeError;

/// The API server takes it from the user agent.
pub(crate) const FIELD_MANAGER: &str = "tenon-fake";
const AGENT: &str = concat!("tenon-fake/", env!("CARGO_PKG_VERSION"));
/// There is no rate limit, but each call in flight needs a TLS connection of its own.
const CONNECTIONS: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// A page is held whole while it is parsed.
const PAGE: u32 = 250;

/// A kind of object that can be listed and watched.
pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind for K {}

#[derive(Clone)]
pub(crate) struct ApiClient {
    client: Client,
    connections: Arc<Semaphore>,
}

impl ApiClient {
    pub(crate) fn new(mut config: kube::Config) -> Result<Self, FakeError> {
        config.headers.retain(|(name, _)| name != USER_AGENT);
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        let client = Client::try_from(config).map_err(FakeError::api("make a client"))?;
        Ok(Self { client, connections: Arc::new(Semaphore::new(CONNECTIONS)) })
    }

    pub(crate) fn all<K: Kind>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub(crate) fn within<K: Kind<Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Makes one call, under a deadline.
    pub(crate) async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let _connection = self.connections.acquire().await;
        tokio::time::timeout(TIMEOUT, call).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
    }

    /// Repeats a call until the API server gives an answer that repeating would not change. `None` means that the
    /// object is missing, is there already or has changed.
    pub(crate) async fn retry<T, F>(&self, action: &str, call: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let mut pause = FIRST_RETRY;
        loop {
            // Boxed, so that a task does not carry the room for a call while it sleeps.
            match self.call(Box::pin(call())).await {
                Ok(answer) => return Some(answer),
                Err(error) if matches!(status_code(&error), Some(404 | 409)) => return None,
                Err(error) => {
                    tracing::warn!(%error, "a simulated kubelet cannot {action}");
                    if matches!(status_code(&error), Some(400 | 422)) {
                        return None;
                    }
                }
            }
            tokio::time::sleep(pause).await;
            pause = LAST_RETRY.min(pause * 2);
        }
    }

    /// A consistent listing, read page by page.
    pub(crate) async fn list<K: Kind>(&self, api: &Api<K>, params: ListParams) -> kube::Result<Vec<K>> {
        let (mut params, mut objects) = (params.limit(PAGE), Vec::new());
        loop {
            let page = self.call(api.list(&params)).await?;
            objects.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }
}

/// A watch that never ends: it logs its errors and starts again.
pub(crate) fn watch<K: Kind>(
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Event<K>> + Send + Unpin {
    let keep = |event: watcher::Result<_>| {
        let log = |error: &_| tracing::warn!(kind = %K::kind(&()), %error, "a watch of the fake provider failed");
        future::ready(event.inspect_err(log).ok())
    };
    watcher(api, config.page_size(PAGE)).default_backoff().filter_map(keep).boxed()
}

/// Each object that a watch lists, or sees added or changed.
pub(crate) fn watch_applied<K: Kind>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = K> + Send + Unpin {
    watch(api, config).filter_map(|event| {
        future::ready(match event {
            watcher::Event::Apply(object) | watcher::Event::InitApply(object) => Some(object),
            _ => None,
        })
    })
}
