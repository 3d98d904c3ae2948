//! Reading a running cluster, through a client that cannot write.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use http::header::{HeaderValue, USER_AGENT};
use http::{Method, Request};
use jiff::{Timestamp, Unit};
use kube::api::ListParams;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;
use tenon_manifests::{LISTINGS, Listing, Printable, SnapshotFile};
use tenon_runtime::{error_chain, status_code};
use tower::BoxError;

use crate::catalog::NODE_CLASSES;
use crate::output::{self, Failure, StatusLine};

const AGENT: &str = concat!("tenon/", env!("CARGO_PKG_VERSION"));
const PAGE_SIZE: u32 = 500;
/// Where Tenon is often installed.
const USUAL_NAMESPACES: [&str; 3] = ["kube-system", "karpenter", "tenon"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file, in place of those in KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long to wait for each page of objects
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub(crate) request_timeout: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = tenon_api::parse_go_duration(text);
    duration.filter(|duration| !duration.is_zero()).ok_or("must be a time above zero, such as 30s or 2m")
}

/// A cluster's objects, and the namespace of its context.
pub(crate) struct LiveObjects {
    pub(crate) file: SnapshotFile,
    pub(crate) namespace: String,
}

/// Lists objects into a snapshot.
struct Reader {
    client: Client,
    server: String,
    request_timeout: Duration,
    file: SnapshotFile,
}

#[derive(PartialEq, Eq)]
enum Listed {
    All,
    /// The user lacks the right, and a plan can do without the kind.
    Forbidden,
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Option<Vec<serde_json::Value>>,
}

impl ClusterArgs {
    pub(crate) fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// All that a plan needs.
    pub(crate) fn read(&self) -> Result<LiveObjects, Failure> {
        self.read_with(async |reader| reader.objects().await)
    }

    /// The same, and the history.
    pub(crate) fn read_all(&self) -> Result<LiveObjects, Failure> {
        self.read_with(async |reader| {
            reader.objects().await?;
            if reader.history(None).await? == Listed::Forbidden {
                output::warn("you may not list configmaps, so the history is left out");
            }
            Ok(())
        })
    }

    /// The history alone, from one namespace or from wherever it is.
    pub(crate) fn read_history(&self, namespace: Option<&str>) -> Result<LiveObjects, Failure> {
        self.read_with(async |reader| match reader.history(namespace).await? {
            Listed::All => Ok(()),
            Listed::Forbidden => Err(Failure::Input(
                "cannot read the history, as you may not list configmaps where it may be
  hint: pass the controller's \
                 namespace as --history-namespace, and have the right to list configmaps there"
                    .into(),
            )),
        })
    }

    fn read_with(&self, read: impl AsyncFnOnce(&mut Reader) -> Result<(), Failure>) -> Result<LiveObjects, Failure> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut config = self.config().await?;
            config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
            let (server, namespace) = (config.cluster_url.to_string(), config.default_namespace.clone());
            let client = read_only(Client::try_from(config).map_err(|error| failure("cannot make a client", &error))?);
            let now = Timestamp::now();
            let file = SnapshotFile::new(now.round(Unit::Second).unwrap_or(now));
            let mut reader = Reader { client, server, request_timeout: self.request_timeout, file };
            read(&mut reader).await?;
            Ok(LiveObjects { file: reader.file, namespace })
        })
    }

    /// Found as kubectl finds it.
    pub(crate) async fn config(&self) -> Result<Config, Failure> {
        let unusable = |error| failure("cannot use the kubeconfig", &error);
        let file = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => file,
            Err(error) if self.names_a_cluster() || std::env::var_os("KUBECONFIG").is_some() => {
                return Err(unusable(error));
            }
            Err(error) => return Config::incluster().map_err(|_| unusable(error)),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)
    }
}

impl Reader {
    async fn objects(&mut self) -> Result<(), Failure> {
        let mut forbidden = Vec::new();
        for listing in LISTINGS.iter().chain(NODE_CLASSES.iter().map(|kind| &kind.listing)) {
            let listed = self.list(listing, None, ListParams::default()).await?;
            forbidden.extend((listed == Listed::Forbidden).then_some(listing.plural));
        }
        if !forbidden.is_empty() {
            let forbidden = forbidden.join(", ");
            output::warn(format_args!("you may not list {forbidden}, so any that the cluster has are left out"));
        }
        Ok(())
    }

    /// A user who may not look in every namespace may yet have the right in the one that has the history.
    async fn history(&mut self, namespace: Option<&str>) -> Result<Listed, Failure> {
        let params = ListParams::default().labels(tenon_history::LABEL);
        let listed = self.list(&Listing::HISTORY, namespace, params.clone()).await?;
        if listed == Listed::All || namespace.is_some() {
            return Ok(listed);
        }
        let (own, before) = (self.client.default_namespace().to_owned(), self.file.bytes());
        for namespace in BTreeSet::from_iter(USUAL_NAMESPACES.into_iter().chain([&*own])) {
            self.list(&Listing::HISTORY, Some(namespace), params.clone()).await?;
        }
        Ok(if self.file.bytes() > before { Listed::All } else { Listed::Forbidden })
    }

    async fn list(
        &mut self,
        listing: &Listing,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Listed, Failure> {
        let listed = self.list_pages(listing, namespace, params.limit(PAGE_SIZE)).await;
        listed.map_err(|error| failure(&format!("cannot list {} at {}", listing.plural, self.server), &*error))
    }

    async fn list_pages(
        &mut self,
        listing: &Listing,
        namespace: Option<&str>,
        mut params: ListParams,
    ) -> Result<Listed, BoxError> {
        let Self { client, file, .. } = self;
        let root = if listing.api_version.contains('/') { "apis" } else { "api" };
        let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let in_version = |version| kube::core::Request::new(format!("/{root}/{version}{within}/{}", listing.plural));
        let (mut collection, mut older) = (in_version(listing.api_version), listing.older_api_version);
        let (mut count, status) = (0, StatusLine::new());
        // A cluster that has never run Karpenter or Tenon lacks their kinds.
        let may_be_absent = listing.is_optional || listing.api_version.starts_with("karpenter.");
        loop {
            status.show(format_args!("reading {}: {count}", listing.plural));
            let page = tokio::time::timeout(self.request_timeout, client.request::<Page>(collection.list(&params)?));
            let page = match page.await.map_err(|_| format!("no answer within {:?}", self.request_timeout))? {
                Err(error) if status_code(&error) == Some(404) && may_be_absent => {
                    let Some(version) = older.take() else { return Ok(Listed::All) };
                    collection = in_version(version);
                    continue;
                }
                Err(error) if status_code(&error) == Some(403) && listing.is_optional => return Ok(Listed::Forbidden),
                Err(kube::Error::Api(status)) => return Err(status.message.into()),
                page => page?,
            };
            let items = page.items.unwrap_or_default();
            count += items.len();
            file.add(listing, items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Listed::All);
            }
        }
    }
}

fn failure(what: &str, error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::Input(Printable(&format!("{what}: {}", error_chain(error))).to_string())
}

/// A client that sends nothing but GET, whatever rights its user has.
pub(crate) fn read_only(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            if request.method() != Method::GET {
                return Err(BoxError::from("this client only reads"));
            }
            Ok(client.send(request).await?)
        }
    });
    Client::new(service, namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_get_is_sent() {
        let server = tower::service_fn(|_| async { Ok::<_, BoxError>(http::Response::new(Body::empty())) });
        let client = read_only(Client::new(server, "default"));
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let request = Request::builder().method(&method).uri("/api").body(Vec::new()).unwrap();
            assert_eq!(client.request_text(request).await.is_ok(), method == Method::GET, "{method}");
        }
    }
}
