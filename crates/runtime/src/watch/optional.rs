//! Watches a kind that the cluster may not serve, or may not let this client list.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use tokio::time::sleep;

use super::follow::{ANSWER_TIMEOUT, Change, LOG_EVERY, RETRY, WatchError, Watched, follow, within};
use crate::error_chain;

/// How soon a CRD or a right that comes later is found.
const ASK_EVERY: Duration = Duration::from_secs(5);

/// Whether a kind can be watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It can, in this version.
    Served(&'static str),
    /// It has no CRD, and so no objects.
    Absent,
    /// It has a CRD, and this client may not list or watch it.
    Forbidden,
}

/// Follows a kind for ever, in the first of `versions` that is served. `on_access` is called whenever that has been
/// asked anew. No change is reported while the kind is absent or forbidden.
pub async fn watch_optional<K: Watched>(
    client: Client,
    versions: &[&'static str],
    mut on_access: impl FnMut(Access),
    mut on_change: impl FnMut(Change<K>),
) {
    let mut failures: u32 = 0;
    loop {
        match access::<K>(&client, versions).await {
            Ok(access) => {
                failures = 0;
                on_access(access);
                if let Access::Served(version) = access {
                    follow(client.clone(), requests::<K>(version), &mut on_change, &[403, 404]).await;
                }
                sleep(if matches!(access, Access::Served(_)) { RETRY.first } else { ASK_EVERY }).await;
            }
            Err(error) => {
                if failures.is_multiple_of(LOG_EVERY) {
                    let (kind, error) = (K::kind(&()), error_chain(&error));
                    tracing::warn!(%kind, error, "cannot tell whether a kind is served, and will keep trying");
                }
                on_change(Change::Failed(error.code()));
                failures = failures.saturating_add(1);
                sleep(RETRY.after(failures)).await;
            }
        }
    }
}

fn requests<K: Watched>(version: &str) -> Request {
    let root = if K::group(&()).is_empty() { "api".into() } else { format!("apis/{}", K::group(&())) };
    Request::new(format!("/{root}/{version}/{}", K::plural(&())))
}

async fn access<K: Watched>(client: &Client, versions: &[&'static str]) -> Result<Access, WatchError> {
    for version in versions {
        let request = requests::<K>(version).list(&ListParams::default().limit(1));
        let request = request.map_err(kube::Error::BuildRequest)?;
        match within(ANSWER_TIMEOUT, client.request_text(request)).await {
            Ok(_) => return Ok(Access::Served(version)),
            Err(error) if error.code() == Some(404) => {}
            // Rights are checked before the path is looked up, so this says nothing of the CRD.
            Err(error) if error.code() == Some(403) => {
                if K::group(&()).is_empty() || is_served::<K>(client, version).await? {
                    return Ok(Access::Forbidden);
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Access::Absent)
}

/// By discovery, which every account may read.
async fn is_served<K: Watched>(client: &Client, version: &str) -> Result<bool, WatchError> {
    let api_version = format!("{}/{version}", K::group(&()));
    match within(ANSWER_TIMEOUT, client.list_api_group_resources(&api_version)).await {
        Ok(list) => Ok(list.resources.iter().any(|resource| resource.name == K::plural(&()))),
        Err(error) if error.code() == Some(404) => Ok(false),
        Err(error) => Err(error),
    }
}
