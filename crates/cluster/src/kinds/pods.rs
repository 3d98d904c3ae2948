//! Pods, and the kinds that make, shape or protect them.

use k8s_openapi::api::apps::v1::{DaemonSet, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Pod, Service};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_model::Requirements;

use super::kind::Kind;
use crate::Cluster;
use crate::convert::{FieldErrors, items};
use crate::demand::{consumed_request, with_claim_templates};
use crate::pods::{Admission, LimitRangeRecord, PdbRecord};
use crate::table::{Key, Listing};

impl Kind for Pod {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.pods.table
    }

    fn put(cluster: &mut Cluster, key: &Key, pod: Option<&Self>, errors: &mut FieldErrors) {
        let record = pod.map(|pod| cluster.pod_reader(errors).pod(key, pod));
        let request = pod.and_then(|pod| consumed_request(&pod.metadata)).map(|name| cluster.interner.text(name));
        cluster.demand.consumers.put(key, request);
        cluster.put_pod(key, record);
    }

    /// A pod that was bound still holds its room. Any other is reported, and gets no node.
    fn put_unreadable(cluster: &mut Cluster, key: &Key, metadata: &ObjectMeta, cause: &str) {
        let known = cluster.pods.table.get(&key.namespace, &key.name).map(|pod| &pod.info);
        if known.is_some_and(|pod| pod.node.is_some() && pod.uid == metadata.uid.as_deref().unwrap_or_default().into())
        {
            cluster.pods.table.keep(key);
        } else {
            let record = cluster.pod_reader(&mut FieldErrors::default()).unreadable(key, metadata, cause);
            cluster.put_pod(key, Some(record));
        }
    }
}

impl Kind for DaemonSet {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.daemons
    }

    fn put(cluster: &mut Cluster, key: &Key, set: Option<&Self>, errors: &mut FieldErrors) {
        let record = set.and_then(|set| cluster.pod_reader(errors).daemon(key, set));
        cluster.storage.note_daemon_set(key, record.is_some());
        if cluster.daemons.put(key, record).is_some() {
            cluster.counting.predictions.forget_silences();
            cluster.changes.capacity = true;
        }
    }
}

impl Kind for PodDisruptionBudget {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.pdbs
    }

    fn put(cluster: &mut Cluster, key: &Key, pdb: Option<&Self>, errors: &mut FieldErrors) {
        let record = pdb.and_then(|pdb| PdbRecord::read(pdb, cluster.source, errors));
        cluster.changes.rules |= cluster.pdbs.put(key, record).is_some();
    }
}

impl Kind for Namespace {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.namespaces
    }

    fn put(cluster: &mut Cluster, key: &Key, namespace: Option<&Self>, _: &mut FieldErrors) {
        let labels = namespace.map(|namespace| cluster.interner.labels(namespace.metadata.labels.as_ref()));
        let labels = labels.map(|labels| labels.with([("kubernetes.io/metadata.name", key.name.clone())]));
        cluster.changes.capacity |= cluster.namespaces.put(key, labels).is_some();
    }
}

impl Kind for LimitRange {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.admission.limit_ranges
    }

    fn put(cluster: &mut Cluster, key: &Key, range: Option<&Self>, errors: &mut FieldErrors) {
        let record = range.map(|range| LimitRangeRecord::read(range, errors));
        cluster.changes.demand |= cluster.admission.limit_ranges.put(key, record).is_some();
    }
}

impl Kind for RuntimeClass {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.admission.runtimes
    }

    fn put(cluster: &mut Cluster, key: &Key, class: Option<&Self>, errors: &mut FieldErrors) {
        cluster.admission.runtimes.put(key, class.map(|class| Admission::read_runtime(class, errors)));
    }
}

impl Kind for PriorityClass {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.admission.priorities
    }

    fn put(cluster: &mut Cluster, key: &Key, class: Option<&Self>, _: &mut FieldErrors) {
        cluster.admission.priorities.put(key, class.map(Admission::read_priority));
    }
}

/// A template's faults are told of its pods.
impl Kind for ReplicaSet {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.controllers.replica_sets
    }

    fn put(cluster: &mut Cluster, key: &Key, set: Option<&Self>, _: &mut FieldErrors) {
        // Most ReplicaSets are a Deployment's history, and make no pod.
        let is_history = |set: &&Self| {
            set.metadata.owner_references.is_some() && set.spec.as_ref().is_some_and(|it| it.replicas == Some(0))
        };
        let current = set.filter(|set| !is_history(set)).and_then(|set| set.spec.as_ref());
        cluster.put_scalable(
            "ReplicaSet",
            key,
            current.and_then(|spec| Some((spec.replicas, spec.template.as_ref()?))),
        );
        let spec = set.and_then(|set| set.spec.as_ref()).filter(|spec| spec.replicas != Some(0));
        let record = spec.and_then(|spec| {
            cluster.pod_reader(&mut FieldErrors::default()).controller(key, &spec.selector, spec.template.as_ref())
        });
        if cluster.controllers.replica_sets.put(key, record).is_some() {
            cluster.changes.capacity |= cluster.default_spreads.note_change(&key.namespace);
        }
    }
}

impl Kind for StatefulSet {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.controllers.stateful_sets
    }

    fn put(cluster: &mut Cluster, key: &Key, set: Option<&Self>, _: &mut FieldErrors) {
        let spec = set.and_then(|set| set.spec.as_ref());
        let whole = spec.map(|it| (it.replicas, with_claim_templates(&it.template, items(&it.volume_claim_templates))));
        cluster.put_scalable("StatefulSet", key, whole.as_ref().map(|(replicas, template)| (*replicas, &**template)));
        let record = spec.and_then(|spec| {
            cluster.pod_reader(&mut FieldErrors::default()).controller(key, &spec.selector, Some(&spec.template))
        });
        if cluster.controllers.stateful_sets.put(key, record).is_some() {
            cluster.changes.capacity |= cluster.default_spreads.note_change(&key.namespace);
        }
    }
}

impl Kind for Service {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.default_spreads.services
    }

    fn put(cluster: &mut Cluster, key: &Key, service: Option<&Self>, _: &mut FieldErrors) {
        let labels = service.and_then(|service| service.spec.as_ref()?.selector.as_ref());
        let selector = labels.map(|labels| Requirements::from_labels(&cluster.interner.labels(Some(labels))));
        if cluster.default_spreads.services.put(key, selector).is_some() {
            cluster.changes.capacity |= cluster.default_spreads.note_change(&key.namespace);
        }
    }
}
