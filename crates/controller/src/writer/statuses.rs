//! Writes the status of an optional kind's object. Only the watch shows the answer.

use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};
use tenon_cluster::Kept;
use tenon_runtime::{Priority, status_code};

use super::handle::Writer;
use super::objects::difference;
use crate::error::Error;

impl Writer {
    /// Applies `change` to the status of this version of the object, and writes it if it differs. If there is a newer
    /// version nothing is written, and the watch will report that one in `optional_kinds`.
    pub(crate) async fn edit_status<K: Kept>(
        &self,
        object: &K,
        change: impl FnOnce(&mut K::Status),
    ) -> Result<(), Error> {
        let before = object.status().cloned().unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        match difference(&serde_json::to_value(before)?, serde_json::to_value(after)?) {
            Some(status) => self.patch_status::<K>(object.meta(), status).await,
            None => Ok(()),
        }
    }

    /// Merges `status` into that of this version of an object, which need not fit its type.
    pub(crate) async fn patch_status<K: Kept>(&self, metadata: &ObjectMeta, status: Value) -> Result<(), Error> {
        let Some(version) = self.state.lock().served_version::<K>() else { return Ok(()) };
        let name = metadata.name.as_deref().unwrap_or_default();
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": metadata.resource_version}, "status": status}));
        let within =
            metadata.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let request = Request::new(format!("/apis/{}/{version}{within}/{}", K::group(&()), K::plural(&())))
            .patch_subresource("status", name, &PatchParams::default(), &patch)
            .map_err(|error| Error::api::<K>("patch", name, kube::Error::BuildRequest(error)))?;
        match self.clients.get(Priority::Report).request_text(request).await {
            Err(error) if !matches!(status_code(&error), Some(404 | 409)) => Err(Error::api::<K>("patch", name, error)),
            _ => Ok(()),
        }
    }
}
