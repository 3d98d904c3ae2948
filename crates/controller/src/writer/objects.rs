//! Every write to a pool, a claim or a Node. None is made without a change, and each answer enters the state at once.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Map, Value, json};
use tenon_api::names::{TERMINATION_FINALIZER, condition};
use tenon_api::{NodeClaim, UncheckedNodePool};
use tenon_runtime::conditions::ConditionEditor;
use tenon_runtime::{Priority, Store, status_code};

use super::handle::Writer;
use crate::error::Error;
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::{Subresource, WrittenKind};

/// A new Node is written by the kubelet and several controllers at once, so a conflict is no failure yet.
const ATTEMPTS: usize = 5;

impl Writer {
    pub(crate) async fn create<K: WrittenKind>(&self, object: &K) -> kube::Result<()> {
        self.remember(Api::all(self.clients.get(Priority::Launch)).create(&PostParams::default(), object).await?);
        Ok(())
    }

    /// Applies `change` to the newest version of `object`, and returns the result unless the object is gone.
    pub(crate) async fn edit<K: WrittenKind>(
        &self,
        object: &K,
        subresource: Subresource,
        change: impl Fn(&mut K),
    ) -> Result<Option<Arc<K>>, Error> {
        let (api, name, params) =
            (Api::<K>::all(self.clients.get(object.priority(subresource))), object.name(), PatchParams::default());
        let mut attempts = 0;
        while let Some(before) = self.newest(object) {
            let Some(patch) = patch_for(&*before, &change)? else { return Ok(Some(before)) };
            let answer = match subresource {
                Subresource::Main => api.patch(name, &params, &patch).await,
                Subresource::Status => api.patch_status(name, &params, &patch).await,
            };
            attempts += 1;
            match answer {
                Ok(after) => {
                    self.remember(after);
                    return Ok(self.newest(object));
                }
                Err(error) if status_code(&error) == Some(409) && attempts < ATTEMPTS => self.refresh(object).await?,
                // A missing subresource gives this too, so the object itself is asked.
                Err(error) if status_code(&error) == Some(404) && attempts < ATTEMPTS => self.refresh(object).await?,
                Err(error) => return Err(Error::api::<K>("patch", name, error)),
            }
        }
        Ok(None)
    }

    /// For a pool that is not in the store. Only the watch shows the answer.
    pub(crate) async fn set_unusable(&self, pool: &UncheckedNodePool, conditions: &[Condition]) -> Result<(), Error> {
        let patch =
            json!({"metadata": {"resourceVersion": pool.resource_version()}, "status": {"conditions": conditions}});
        let api = Api::<UncheckedNodePool>::all(self.clients.get(Priority::Report));
        let answer = api.patch_status(pool.name(), &PatchParams::default(), &Patch::Merge(patch)).await;
        answer.map(drop).map_err(|error| Error::api::<UncheckedNodePool>("patch", pool.name(), error))
    }

    /// Edits a claim's conditions, and keeps `Ready` in step.
    pub(crate) async fn set_conditions(
        &self,
        claim: &NodeClaim,
        change: impl Fn(&mut ConditionEditor<'_>),
    ) -> Result<Option<Arc<NodeClaim>>, Error> {
        self.edit(claim, Subresource::Status, |claim| self.edit_conditions(claim, &change)).await
    }

    pub(crate) async fn remove_condition(&self, claim: &NodeClaim, kind: &str) -> Result<(), Error> {
        let change = |claim: &mut NodeClaim| {
            claim.status.iter_mut().for_each(|status| status.conditions.retain(|known| known.type_ != kind));
        };
        // Most calls are for a condition that is not there, and need not copy the claim.
        if self.newest(claim).is_some_and(|claim| claim.conditions().iter().any(|known| known.type_ == kind)) {
            self.edit(claim, Subresource::Status, change).await?;
        }
        Ok(())
    }

    pub(crate) fn edit_conditions(&self, claim: &mut NodeClaim, change: impl Fn(&mut ConditionEditor<'_>)) {
        let conditions = &mut claim.status.get_or_insert_default().conditions;
        let mut editor = ConditionEditor { conditions, generation: claim.metadata.generation, now: self.clock.now() };
        change(&mut editor);
        editor.summarize(&[condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED]);
    }

    /// Deletes this very object, never a later one of its name, and says whether this call was the one to do so.
    pub(crate) async fn delete<K: WrittenKind>(&self, object: &K) -> Result<bool, Error> {
        if self.newest(object).is_none_or(|object| object.is_deleting()) {
            return Ok(false);
        }
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        match self.api::<K>().delete(object.name(), &params).await.map(|answer| answer.left()) {
            Ok(Some(held)) if held.is_deleting() => self.remember(held),
            Ok(_) => self.forget(object),
            Err(error) if matches!(status_code(&error), Some(404 | 409)) => {
                self.forget(object);
                return Ok(false);
            }
            Err(error) => return Err(Error::api::<K>("delete", object.name(), error)),
        }
        Ok(true)
    }

    /// Removes the finalizer.
    pub(crate) async fn remove_finalizer<K: WrittenKind>(&self, object: &K) -> Result<(), Error> {
        let change = |object: &mut K| {
            if object.has_finalizer() {
                object.finalizers_mut().retain(|finalizer| finalizer != TERMINATION_FINALIZER);
            }
        };
        self.edit(object, Subresource::Main, change).await.map(drop)
    }

    /// Reads an object from the API server into the state.
    pub(crate) async fn refresh<K: WrittenKind>(&self, object: &K) -> Result<(), Error> {
        let found = self.fetch::<K>(object.name()).await?;
        if found.as_ref().is_none_or(|found| found.meta().uid != object.meta().uid) {
            self.forget(object);
        }
        // A version that is known is no change. It would wake the loop that has asked, which would ask again.
        let known = self.newest(object).and_then(|known| known.resource_version());
        found.into_iter().filter(|found| found.resource_version() != known).for_each(|found| self.remember(found));
        Ok(())
    }

    pub(crate) async fn fetch<K: WrittenKind>(&self, name: &str) -> Result<Option<K>, Error> {
        self.api::<K>().get_opt(name).await.map_err(|error| Error::api::<K>("read", name, error))
    }

    pub(crate) fn newest<K: WrittenKind>(&self, object: &K) -> Option<Arc<K>> {
        K::store(&mut self.state.lock())
            .get(object.name())
            .filter(|known| known.meta().uid == object.meta().uid)
            .cloned()
    }

    pub(crate) fn remember<K: WrittenKind>(&self, object: K) {
        if object.is_deleting() && object.finalizers().is_empty() {
            return self.forget(&object);
        }
        let mut state = self.state.lock();
        state.index.set_time(self.clock.now());
        state.offer(object, Store::written);
    }

    fn forget<K: WrittenKind>(&self, object: &K) {
        let mut state = self.state.lock();
        if let Some(object) = K::store(&mut state).found_gone(object.meta()) {
            state.removed(&*object);
        }
    }

    fn api<K: WrittenKind>(&self) -> Api<K> {
        Api::all(self.clients.get(Priority::Urgent))
    }
}

/// The merge patch that makes `change`, if it changes anything. It holds only for this version of the object.
fn patch_for<K: WrittenKind>(before: &K, change: impl Fn(&mut K)) -> serde_json::Result<Option<Patch<Value>>> {
    let mut after = before.clone();
    change(&mut after);
    if after == *before {
        return Ok(None);
    }
    Ok(difference(&serde_json::to_value(before)?, serde_json::to_value(after)?).map(|mut patch| {
        patch["metadata"]["resourceVersion"] = before.resource_version().into();
        Patch::Merge(patch)
    }))
}

pub(super) fn difference(before: &Value, after: Value) -> Option<Value> {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let dropped = before.keys().filter(|key| !after.contains_key(*key));
            let mut patch: Map<_, _> = dropped.map(|key| (key.clone(), Value::Null)).collect();
            for (key, value) in after {
                let changed = difference(before.get(&key).unwrap_or(&Value::Null), value);
                patch.extend(changed.map(|value| (key, value)));
            }
            (!patch.is_empty()).then_some(Value::Object(patch))
        }
        (before, after) => (*before != after).then_some(after),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn patch(change: impl Fn(&mut Node)) -> Option<Patch<Value>> {
        let metadata = json!({"name": "n", "resourceVersion": "7", "labels": {"kept": "1", "dropped": "2"}});
        patch_for(&serde_json::from_value(json!({"metadata": metadata})).unwrap(), change).unwrap()
    }

    #[test]
    fn no_change_is_no_write() {
        assert!(patch(|node| drop(node.labels_mut().insert("kept".into(), "1".into()))).is_none());
    }

    #[test]
    fn a_patch_holds_the_differences_and_the_version_they_apply_to() {
        let made = patch(|node| {
            node.labels_mut().remove("dropped");
            node.add_finalizer();
        });
        let metadata =
            json!({"resourceVersion": "7", "labels": {"dropped": null}, "finalizers": [TERMINATION_FINALIZER]});
        assert_eq!(made, Some(Patch::Merge(json!({"metadata": metadata}))));
    }
}
