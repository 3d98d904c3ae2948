//! The ways to feed the index.

use k8s_openapi::api::core::v1::{self as core, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::Invalid;
use tenon_model::{Pod, Reason, Text};

use crate::cluster::Cluster;
use crate::convert::{FieldErrors, fault, stated};
use crate::demand::consumed_request;
use crate::kinds::Indexed;
use crate::pods::{RefusedPod, Replicas};
use crate::storage::Purpose;
use crate::table::Key;

const DEFAULT_NAMESPACE: &str = "default";

impl Cluster {
    /// Adds or replaces an object. As in a cluster, a RuntimeClass or PriorityClass affects only the pods after it.
    ///
    /// A malformed object is an error, and is still indexed as safely as it can be: a pending pod is ignored, a bound
    /// one holds its room, a pool launches nothing, and a node or claim counts but takes no pods.
    pub fn apply<K: Indexed>(&mut self, object: &K) -> Result<(), Invalid> {
        let key = self.key::<K>(object.meta());
        if key.name.is_empty() {
            return Err(fault("metadata.name", "it is missing").into());
        }
        let mut errors = FieldErrors::default();
        K::put(self, &key, Some(object), &mut errors);
        self.interner.note_change();
        errors.into_result()
    }

    /// Takes an object that exists but does not fit its type. A pool launches nothing, a pod that was not bound is
    /// reported with `cause`, an optional kind's object is kept as unreadable, and anything else stays as it was.
    pub fn unreadable<K: Indexed>(&mut self, metadata: &ObjectMeta, cause: &str) {
        let key = self.key::<K>(metadata);
        K::put_unreadable(self, &key, metadata, cause);
        self.interner.note_change();
    }

    /// Removes an object, if it is there.
    pub fn delete<K: Indexed>(&mut self, metadata: &ObjectMeta) {
        let key = self.key::<K>(metadata);
        K::put(self, &key, None, &mut FieldErrors::default());
        self.interner.note_change();
    }

    /// Starts a listing of a kind, or starts it again. Nothing is lost until it ends.
    pub fn start_list<K: Indexed>(&mut self) {
        K::table(self).start();
    }

    /// Removes the objects of a kind that have not been applied since [`Self::start_list`].
    pub fn end_list<K: Indexed>(&mut self) {
        for key in K::table(self).unseen() {
            K::put(self, &key, None, &mut FieldErrors::default());
        }
        self.interner.sweep();
    }

    /// Gives a pod that is yet to be created the defaults of its namespace's LimitRanges, and holds it to their bounds.
    pub fn apply_limit_ranges(&self, namespace: &str, spec: &mut PodSpec) -> Result<(), RefusedPod> {
        self.admission.apply_limit_ranges(namespace, spec)
    }

    /// Gives such a pod what its PriorityClass and its RuntimeClass add, as the API server does.
    pub fn apply_classes(&self, spec: &mut PodSpec) {
        self.admission.apply_classes(spec);
    }

    /// A pod as the planners would see it, and what is wrong with its volumes. It is not added.
    pub fn read_pod(&mut self, pod: &core::Pod) -> (Pod, Option<Reason>) {
        let key = self.key::<core::Pod>(&pod.metadata);
        let record = self.pod_reader(&mut FieldErrors::default()).pod(&key, pod);
        let profile = self.default_spreads.profile_of(&record, &self.controllers, &mut self.interner);
        let resolved = record.volumes(&self.storage, Purpose::Itself(self.source));
        self.interner.note_change();
        let profile = profile.unwrap_or(record.info.profile);
        (Pod { name: key.name, profile, volumes: resolved.needs }, resolved.ignored_reason)
    }

    /// Adds a pod for each name, converting the template once. An error's field is relative to the template.
    pub fn add_replicas(
        &mut self,
        replicas: Replicas,
        names: impl IntoIterator<Item = impl Into<Text>>,
    ) -> Result<(), Invalid> {
        let namespace = if replicas.namespace.is_empty() { DEFAULT_NAMESPACE } else { replicas.namespace };
        let mut key = Key { namespace: self.interner.text(namespace), name: Text::default() };
        let mut errors = FieldErrors::default();
        let mut record = self.pod_reader(&mut errors).replica(&key, &replicas);
        let request = replicas.template.metadata.as_ref().and_then(consumed_request).map(Text::from);
        for name in names {
            key.name = name.into();
            record.info.name = key.name.clone();
            self.demand.consumers.put(&key, request.clone());
            self.put_pod(&key, Some(record.clone()));
        }
        errors.into_result()
    }

    pub(crate) fn key<K: Indexed>(&mut self, metadata: &ObjectMeta) -> Key {
        let namespace = if K::IS_NAMESPACED { stated(&metadata.namespace).unwrap_or(DEFAULT_NAMESPACE) } else { "" };
        Key { namespace: self.interner.text(namespace), name: metadata.name.as_deref().unwrap_or_default().into() }
    }
}
