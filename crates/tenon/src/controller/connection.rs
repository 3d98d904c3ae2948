//! The way to the API server.

use http::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tenon_controller::HistoryStore;
use tenon_runtime::{Clock, Election};

use super::args::ElectionArgs;
use super::error::Error;

/// The API server also takes the field manager's name from this.
const AGENT: &str = concat!("tenon/", env!("CARGO_PKG_VERSION"));

pub(super) struct Connection {
    pub(super) config: Config,
    pub(super) is_in_pod: bool,
}

impl Connection {
    /// The cluster that KUBECONFIG names, or else the pod's own. Whatever kubectl last pointed at is never guessed.
    pub(super) async fn find() -> Result<Self, Error> {
        Ok(match Kubeconfig::from_env()? {
            Some(file) => {
                let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
                Self { config, is_in_pod: false }
            }
            None => Self { config: Config::incluster()?, is_in_pod: true },
        })
    }

    /// A client with connections of its own, which never repeats a request by itself.
    pub(super) fn client(&self) -> Result<Client, Error> {
        let mut config = self.config.clone();
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        Client::try_from(config).map_err(|error| Error::Client(Box::new(error)))
    }

    /// That of the Lease and of the history: the flag's, or else the pod's or that of the kubeconfig's context.
    fn namespace<'a>(&'a self, args: &'a ElectionArgs) -> &'a str {
        let namespace = args.leader_election_namespace.as_ref().filter(|namespace| !namespace.is_empty());
        namespace.unwrap_or(&self.config.default_namespace)
    }

    /// Beside the Lease, so that every replica that may lead writes to the same one.
    pub(super) fn history_store(&self, args: &ElectionArgs) -> HistoryStore {
        HistoryStore { namespace: self.namespace(args).into(), size: tenon_history::Size::STANDARD }
    }

    /// The Lease has its own client, so that no burst of launches can delay a renewal.
    pub(super) fn election(&self, args: &ElectionArgs, clock: Clock, nonce: u64) -> Result<Option<Election>, Error> {
        if args.disable_leader_election {
            return Ok(None);
        }
        let leases = Api::namespaced(self.client()?, self.namespace(args));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tenon".into());
        Ok(Some(Election::new(leases, args.leader_election_name.clone(), format!("{host}_{nonce:016x}"), clock)))
    }
}
