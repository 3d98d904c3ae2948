//! Reads and writes the ConfigMaps of the history.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tenon_history::{LABEL, Page, RECORDS_KEY, Record, Ring, VERSION, VERSION_KEY, page_name};
use tenon_runtime::{Priority, status_code};

use super::handle::Writer;

/// Its own, so that creating a page takes no field from the writes that fill it.
const CREATOR: &str = "tenon-history";

#[derive(Debug, thiserror::Error)]
pub(crate) enum HistoryError {
    #[error("cannot read or write ConfigMap {name}")]
    Api { name: String, source: Box<kube::Error> },
    #[error("every page is immutable, too large, or of a later release")]
    NoPage,
}

impl HistoryError {
    /// Whether somebody has to act.
    pub(crate) fn is_lasting(&self) -> bool {
        self.code() == Some(403) || matches!(self, Self::NoPage)
    }

    fn code(&self) -> Option<u16> {
        if let Self::Api { source, .. } = self { status_code(source) } else { None }
    }
}

pub(crate) struct Pages {
    api: Api<ConfigMap>,
}

fn page_in(map: ConfigMap) -> Page {
    let mut data = map.data.unwrap_or_default();
    let [version, text] = [VERSION_KEY, RECORDS_KEY].map(|key| data.remove(key).unwrap_or_default());
    Page { version, text }
}

fn failure(name: &str) -> impl Fn(kube::Error) -> HistoryError {
    move |error| HistoryError::Api { name: name.into(), source: Box::new(error) }
}

impl Pages {
    pub(crate) fn new(writer: &Writer, namespace: &str) -> Self {
        // At the lowest priority, a burst of launches or Events would keep terminations waiting for their records.
        Self { api: Api::namespaced(writer.clients.get(Priority::Urgent), namespace) }
    }

    /// `None` if it does not exist.
    pub(crate) async fn read(&self, place: usize) -> Result<Option<Page>, HistoryError> {
        let name = page_name(place);
        Ok(self.api.get_opt(&name).await.map_err(failure(&name))?.map(page_in))
    }

    /// Stores the first of `records`, and says how many. That is none if it has only gone on to another page.
    pub(crate) async fn store(&self, ring: &mut Ring, records: &[Record]) -> Result<usize, HistoryError> {
        let name = page_name(ring.current().ok_or(HistoryError::NoPage)?);
        // It is read each time, so an edit is kept and no page stays in memory.
        let map = match self.api.get_opt(&name).await.map_err(failure(&name))? {
            Some(map) => map,
            None => self.create(&name).await?,
        };
        let (version, page) = (map.resource_version(), page_in(map));
        if page.is_of_later_version() {
            ring.drop_current();
            return Ok(0);
        }
        let Some(write) = ring.fill(&page.text, records) else {
            ring.turn();
            return Ok(0);
        };
        let patch = json!({
            "metadata": {"resourceVersion": version, "labels": {LABEL: "true"}},
            "data": {VERSION_KEY: VERSION.to_string(), RECORDS_KEY: write.text},
        });
        match self
            .api
            .patch_metadata(&name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map_err(failure(&name))
        {
            Ok(_) => ring.written(),
            Err(error) if matches!(error.code(), Some(413 | 422)) => {
                tracing::warn!(name, "a page of the history cannot be written, and is passed over");
                ring.drop_current();
                return Ok(0);
            }
            Err(error) => return Err(error),
        }
        Ok(write.taken)
    }

    /// By server-side apply, the one way to create an object that RBAC can limit to a name.
    async fn create(&self, name: &str) -> Result<ConfigMap, HistoryError> {
        let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        self.api.patch(name, &PatchParams::apply(CREATOR), &Patch::Apply(empty)).await.map_err(failure(name))
    }
}
