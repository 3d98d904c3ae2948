//! Puts documents into the index.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::{apps, core, node, policy, resource, scheduling, storage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_api::{
    CapacityBuffer, CapacityQuota, Commitment, NodeClaim, NodeOverlay, NodePool, ProvisioningRequest, ResourceList,
};
use tenon_cluster::{Indexed, Kept, Source};
use tenon_model::keys;

use crate::edits::Edits;
use crate::error::{Error, Place, Problem, quoted};
use crate::kinds::{Header, Kind, Kinds};
use crate::manifests::{Manifests, WantedPods};
use crate::node_class::NodeClassKind;
use crate::not_counted::NotCounted;
use crate::object::{Identity, Object, title};
use crate::objects::WorkloadManifest;
use crate::options::Options;
use crate::source::File;
use crate::tree::{self, Data, Field, Strictness, Value};
use crate::workloads::ReplicaLabels;
use crate::{admission, snapshot, suggest, workloads};

const MAX_NAME_LENGTH: usize = 253;
/// How the nodes of EKS's managed groups say that they are spot.
const EKS_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

pub(crate) fn read(manifests: Manifests, files: &[&File], options: &Options<'_>) -> Result<Manifests, Error> {
    let mut reader = Reader {
        edits: Edits::new(manifests.cluster.node_count() > 0),
        manifests,
        options,
        kinds: Kinds::with_node_classes(
            options.node_classes.iter().map(|it| (it.listing.kind, it.listing.api_version)),
        ),
        snapshot_offset: None,
        live: HashSet::new(),
        pass: Pass::Everything,
        seen: HashSet::new(),
        workloads: Vec::new(),
        daemon_sets: HashMap::new(),
        hosts: BTreeMap::new(),
        gated: HashMap::new(),
        replica_labels: ReplicaLabels::default(),
        objects: 0,
        live_classes: HashSet::new(),
    };
    if files.iter().any(|file| file.text.contains(Kind::CapacityBuffer.name())) {
        reader.manifests.cluster.keep_workloads();
    }
    // Pods take defaults from classes and LimitRanges, which may come later. A second look at the few files that name
    // one costs less than holding every pod back.
    let gives_defaults = |file: &File| Kind::may_give_defaults(&file.text);
    for file in files.iter().filter(|file| gives_defaults(file)) {
        reader.file(file, Pass::Defaults)?;
    }
    for file in files {
        reader.file(file, if gives_defaults(file) { Pass::AllButDefaults } else { Pass::Everything })?;
    }
    if let (0, Some(last)) = (reader.objects, files.last()) {
        let cause = if files.len() == 1 {
            "has no Kubernetes object"
        } else {
            "has no Kubernetes object, nor has any other file"
        };
        return Err(last.error(None, Problem::new(cause)));
    }
    reader.warn_of_absent_nodes();
    reader.note_daemon_set_edits();
    reader.manifests.not_counted.extend(reader.gated.into_values());
    workloads::expand(reader.workloads, reader.replica_labels, &reader.edits, &mut reader.manifests, options)?;
    let Manifests { may_have_edits, replaced_pools, replaced_node_classes, cluster, .. } = &mut reader.manifests;
    *may_have_edits |= reader.edits.has_repeats() || !replaced_pools.is_empty() || !replaced_node_classes.is_empty();
    *may_have_edits &= cluster.node_count() > 0;
    Ok(reader.manifests)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Defaults,
    AllButDefaults,
    Everything,
}

struct Reader<'t> {
    manifests: Manifests,
    options: &'t Options<'t>,
    kinds: Kinds,
    /// Where the header is of the snapshot that is being read.
    snapshot_offset: Option<u32>,
    edits: Edits,
    /// The objects of a snapshot that no file has replaced.
    live: HashSet<Identity>,
    pass: Pass,
    seen: HashSet<Identity>,
    /// Held with their autoscalers until the end, when it is known which of their pods are in the input.
    workloads: Vec<Object<'t>>,
    /// The DaemonSets that are not a snapshot's, each with its last file, whose Nodes may come after it.
    daemon_sets: HashMap<Identity, &'t File>,
    /// The nodes that pods run on, each with the place of one such pod.
    hosts: BTreeMap<String, Place>,
    /// The Pods that have a scheduling gate, which a later version may lift.
    gated: HashMap<Identity, NotCounted>,
    replica_labels: ReplicaLabels,
    objects: usize,
    /// The NodeClasses whose present version is a snapshot's.
    live_classes: HashSet<Identity>,
}

impl<'t> Reader<'t> {
    fn file(&mut self, file: &'t File, pass: Pass) -> Result<(), Error> {
        self.pass = pass;
        self.replica_labels.start_file(&file.text);
        tree::parse(file, &mut |value| {
            self.document(file, &value, None)?;
            // A list is handed over after its items. What follows that of a snapshot has been joined to it.
            if self.snapshot_offset.is_some_and(|header| value.offset < header) {
                self.set_snapshot(None);
            }
            Ok(())
        })?;
        self.set_snapshot(None);
        Ok(())
    }

    fn set_snapshot(&mut self, offset: Option<u32>) {
        self.snapshot_offset = offset;
        self.manifests.cluster.set_source(if self.is_live() { Source::Live } else { Source::Files });
    }

    /// Whether the objects that are being read are those of a running cluster.
    fn is_live(&self) -> bool {
        self.snapshot_offset.is_some()
    }

    /// `list` is the header that an item gets from its list, as those of a PodList have none of their own.
    fn document(&mut self, file: &'t File, value: &Value<'t>, list: Option<Header<'_>>) -> Result<(), Error> {
        let text = |field| value.get(field).and_then(Value::text);
        let Some(kind) = text("kind").or(list.map(|list| list.kind)).filter(|kind| !kind.is_empty()) else {
            return self.without_kind(file, value);
        };
        let api_version = text("apiVersion").or(list.map(|list| list.api_version)).unwrap_or_default();
        let fail = |problem| file.error(Some(&title(kind, value)), problem);
        value.check_is_one_document().map_err(fail)?;
        self.objects += 1;
        let header = Header { api_version, kind };
        if header.is_named_like_a_list(value) {
            self.manifests.not_counted.extend(NotCounted::of_unknown(header, value));
            return Ok(());
        }
        if let Some(kind) = kind.strip_suffix("List") {
            let items = value.get("items").map(Value::items).unwrap_or_default();
            return items.iter().try_for_each(|item| self.document(file, item, Some(Header { api_version, kind })));
        }
        if snapshot::is_part(api_version, kind) {
            self.set_snapshot(self.snapshot_offset.or(Some(value.offset)));
            return match self.pass {
                Pass::Defaults => Ok(()),
                _ => snapshot::read_part(header, value, &mut self.manifests).map_err(fail),
            };
        }
        match (header.recognise(value, &self.kinds).map_err(fail)?, self.pass) {
            (Some(known), pass) if pass == Pass::Everything || known.gives_defaults() == (pass == Pass::Defaults) => {
                let identity = self.identity(known, value).map_err(fail)?;
                match self.object(Object { file, value: value.clone(), identity, title: title(kind, value) }) {
                    // The cluster runs with it, and whoever reads a snapshot cannot mend it.
                    Err(error) if self.is_live() => self.manifests.warnings.add(|| error),
                    outcome => outcome?,
                }
                Ok(())
            }
            (None, Pass::AllButDefaults | Pass::Everything) => {
                self.manifests.not_counted.extend(NotCounted::of_unknown(header, value));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn without_kind(&mut self, file: &'t File, value: &Value<'t>) -> Result<(), Error> {
        if let Data::List(items) = &value.data {
            return items.iter().try_for_each(|item| self.document(file, item, None));
        }
        if value.get("metadata").is_some() && value.get("apiVersion").or(value.get("spec")).is_some() {
            let keys = value.entries().iter().map(|entry| &*entry.key).filter(|key| *key != "kind");
            let hint = suggest::closest("kind", keys).map(|key| format!("did you mean kind in place of {key}?"));
            return Err(file.error(None, value.problem("kind", "is missing").hint(hint)));
        }
        if !value.is_null() && self.pass != Pass::Defaults {
            let hint = value.get("instanceTypes").map(|_| "a catalog is given with --catalog".to_owned());
            let problem = Problem::new("is not a Kubernetes object, and is passed over").at(value.offset).hint(hint);
            self.manifests.warnings.add(|| file.error(None, problem));
        }
        Ok(())
    }

    /// Names are not held to Kubernetes' syntax, since older versions of `helm template` write `RELEASE-NAME`.
    fn identity(&self, kind: Kind, value: &Value<'_>) -> Result<Identity, Problem> {
        let part = |field: &str| match value.get("metadata").and_then(|metadata| metadata.get(field)?.text()) {
            Some(text) if text.len() > MAX_NAME_LENGTH => {
                Err(value.problem(&format!("metadata.{field}"), format_args!("has over {MAX_NAME_LENGTH} characters")))
            }
            text => Ok(text.filter(|text| !text.is_empty())),
        };
        let usual = self.options.namespace.unwrap_or("default");
        let namespace = if kind.is_namespaced() { part("namespace")?.unwrap_or(usual) } else { "" };
        let named = |name| Identity { kind, namespace: namespace.into(), name };
        match (part("name")?, part("generateName")?) {
            (Some(name), _) => Ok(named(name.into())),
            (None, Some(prefix)) => Ok(named(format!("{prefix}g{}", self.seen.len()))),
            (None, None) => Err(value.problem("metadata.name", "is missing")),
        }
    }

    fn object(&mut self, object: Object<'t>) -> Result<(), Error> {
        let is_created = self.is_live() || object.is_created();
        if let Some(reason) =
            admission::idle_hook(&object.value).filter(|_| object.identity.kind.makes_pods() && !is_created)
        {
            self.manifests.not_counted.insert(NotCounted::new(&object.identity, reason));
            return Ok(());
        }
        // A file is meant to replace a snapshot's object, so only another repeat gets a warning.
        let is_laid_over = self.live.remove(&object.identity);
        if self.is_live() {
            self.live.insert(object.identity.clone());
        }
        if !self.seen.insert(object.identity.clone()) {
            self.edits.note_repeat(&object.identity);
            if !is_laid_over {
                let problem = Problem::new("is given more than once, and the last counts").at(object.value.offset);
                self.manifests.warnings.add(|| object.error(problem));
            }
        }
        if object.identity.kind == Kind::Pod {
            self.note_pod(&object);
        }
        self.replica_labels.note(&object);
        self.note_replicas(&object);
        match object.identity.kind {
            Kind::CapacityBuffer => self.optional::<CapacityBuffer>(&object),
            Kind::ProvisioningRequest => self.optional::<ProvisioningRequest>(&object),
            Kind::PodTemplate => self.built_in::<core::v1::PodTemplate>(&object),
            Kind::ResourceQuota => self.built_in::<core::v1::ResourceQuota>(&object),
            Kind::Deployment if self.is_complete(&object) => self.built_in::<apps::v1::Deployment>(&object),
            Kind::CapacityQuota => self.quota(&object),
            Kind::Commitment => self.optional::<Commitment>(&object),
            Kind::NodeOverlay => self.optional::<NodeOverlay>(&object),
            Kind::CsiDriver => self.built_in::<storage::v1::CSIDriver>(&object),
            Kind::CsiNode => self.built_in::<storage::v1::CSINode>(&object),
            Kind::CsiStorageCapacity => self.built_in::<storage::v1::CSIStorageCapacity>(&object),
            Kind::DaemonSet => self.daemon_set(&object),
            Kind::LimitRange => self.built_in::<core::v1::LimitRange>(&object),
            Kind::NodeClass(index) => self.node_class(&object, self.options.node_classes[index]),
            Kind::Namespace => self.built_in::<core::v1::Namespace>(&object),
            Kind::Node => self.node(&object),
            Kind::NodeClaim => {
                let claim = self.apply(&object, self.own_strictness(), |claim: &mut NodeClaim| &mut claim.metadata)?;
                self.manifests.claims.insert(object.identity.name, claim);
                Ok(())
            }
            Kind::NodePool => self.pool(&object),
            Kind::PersistentVolume => self.built_in::<core::v1::PersistentVolume>(&object),
            Kind::PersistentVolumeClaim => self.built_in::<core::v1::PersistentVolumeClaim>(&object),
            Kind::Pod if is_created => self.built_in::<core::v1::Pod>(&object),
            Kind::Pod => {
                let pod = self.admitted(&object, |pod: &mut core::v1::Pod| pod.spec.as_mut())?;
                pod.map_or(Ok(()), |pod| self.index(&object, &pod))
            }
            Kind::PodDisruptionBudget => self.built_in::<policy::v1::PodDisruptionBudget>(&object),
            Kind::PriorityClass => self.built_in::<scheduling::v1::PriorityClass>(&object),
            Kind::DeviceClass => self.built_in::<resource::v1::DeviceClass>(&object),
            Kind::ResourceClaim => self.built_in::<resource::v1::ResourceClaim>(&object),
            Kind::ResourceClaimTemplate => self.built_in::<resource::v1::ResourceClaimTemplate>(&object),
            Kind::ResourceSlice => self.built_in::<resource::v1::ResourceSlice>(&object),
            Kind::RuntimeClass => self.built_in::<node::v1::RuntimeClass>(&object),
            Kind::StorageClass => self.built_in::<storage::v1::StorageClass>(&object),
            Kind::VolumeAttachment => self.built_in::<storage::v1::VolumeAttachment>(&object),
            Kind::Service => self.service(&object),
            Kind::ReplicaSet => self.controller::<apps::v1::ReplicaSet>(object),
            Kind::StatefulSet => self.controller::<apps::v1::StatefulSet>(object),
            // Their pods may come later in the input, and count against their replicas.
            Kind::CronJob
            | Kind::Deployment
            | Kind::Job
            | Kind::ReplicationController
            | Kind::Operator(_)
            | Kind::HorizontalPodAutoscaler
            | Kind::ScaledObject => {
                self.workloads.push(object);
                Ok(())
            }
        }
    }

    /// Those of any other workload are known once its pods have been counted.
    fn note_replicas(&mut self, object: &Object<'_>) {
        let Identity { kind, namespace, name } = &object.identity;
        if matches!(kind, Kind::Deployment | Kind::StatefulSet) && self.is_complete(object) {
            let count = object.value.get("spec").and_then(|spec| spec.get("replicas")?.text()?.parse().ok());
            let wanted = WantedPods { count: count.unwrap_or(1), made: Vec::new() };
            self.manifests.wanted.insert((kind.name(), namespace.clone(), name.clone()), wanted);
        }
    }

    /// Whether its gate stays, and whether its Node is in the input, are known only at the end.
    fn note_pod(&mut self, pod: &Object<'_>) {
        _ = match admission::gate(&pod.value) {
            Some(reason) => self.gated.insert(pod.identity.clone(), NotCounted::new(&pod.identity, reason)),
            None => self.gated.remove(&pod.identity),
        };
        if let Some(host) = pod.value.get("spec").and_then(|spec| spec.get("nodeName"))
            && let Some(name) = host.text().filter(|name| !name.is_empty())
            // A cluster has such pods for a moment after each node that goes.
            && !self.is_live()
        {
            self.hosts.entry(name.into()).or_insert_with(|| pod.file.place(Some(&pod.title), Some(host.offset)));
        }
    }

    /// Once for all, since a dump of pods without their nodes has thousands.
    fn warn_of_absent_nodes(&mut self) {
        let node = |name: &str| Identity { kind: Kind::Node, namespace: String::new(), name: name.into() };
        let mut absent = self.hosts.iter().filter(|(name, _)| !self.seen.contains(&node(name)));
        if let Some((name, place)) = absent.next() {
            let others = match absent.count() {
                0 => String::new(),
                count => format!(", and so are {count} more"),
            };
            let cause = format_args!("Node {} is missing from the input{others}", quoted(name));
            let hint = "pods on missing nodes take no room and get none; add the Nodes to count them".to_owned();
            self.manifests
                .warnings
                .add(|| place.clone().error(Problem::new(cause).in_field("spec.nodeName").hint(hint)));
        }
    }

    /// For Karpenter's kinds. In a cluster, an unknown field is no slip: its CRD is of a later release.
    fn own_strictness(&self) -> Strictness {
        if self.is_live() { Strictness::Open } else { Strictness::Closed }
    }

    fn pool(&mut self, object: &Object<'_>) -> Result<(), Error> {
        let pool = self.apply(object, self.own_strictness(), |pool: &mut NodePool| &mut pool.metadata)?;
        self.warn_of_misspelt_limits(object, "spec.limits", &pool.spec.limits.clone().unwrap_or_default());
        self.warn_of_misspelt_cap(object, &pool.metadata);
        if pool.spec.template.metadata.annotations.contains_key(keys::MAX_DOLLARS_PER_HOUR) {
            let cause = format!("{} caps nothing here", keys::MAX_DOLLARS_PER_HOUR);
            let problem = object.value.problem("spec.template.metadata.annotations", cause);
            self.manifests.warnings.add(|| object.error(problem.hint("move it to metadata.annotations".to_owned())));
        }
        if let Some(earlier) = self.manifests.pools.insert(object.identity.name.clone(), pool) {
            self.manifests.replaced_pools.entry(object.identity.name.clone()).or_insert(earlier);
        }
        Ok(())
    }

    fn quota(&mut self, object: &Object<'_>) -> Result<(), Error> {
        self.optional::<CapacityQuota>(object)?;
        if let Some(quota) = self.manifests.cluster.quotas().get(&object.identity.name).cloned() {
            self.warn_of_misspelt_limits(object, "spec.limits.resources", &quota.spec.limits.resources);
            self.warn_of_misspelt_cap(object, &quota.metadata);
        }
        Ok(())
    }

    fn warn_of_misspelt_cap(&mut self, object: &Object<'_>, metadata: &ObjectMeta) {
        let names = metadata.annotations.iter().flat_map(BTreeMap::keys);
        for name in names.filter(|name| *name != keys::MAX_DOLLARS_PER_HOUR) {
            let own_prefix = format!("tenon.sh/{}", name.rsplit('/').next().unwrap_or_default());
            if let Some(hint) = suggest::did_you_mean(&own_prefix, [keys::MAX_DOLLARS_PER_HOUR]) {
                let problem = object.value.problem("metadata.annotations", format!("{} caps nothing", quoted(name)));
                self.manifests.warnings.add(|| object.error(problem.hint(hint)));
            }
        }
    }

    fn warn_of_misspelt_limits(&mut self, object: &Object<'_>, field: &str, limits: &ResourceList) {
        let usual = [keys::CPU, keys::MEMORY, keys::NODES, keys::PODS];
        for name in limits.keys().filter(|name| !usual.contains(&name.as_str())) {
            // A ResourceQuota has these prefixes.
            let bare = ["requests.", "limits."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
            if let Some(hint) = suggest::did_you_mean(bare, usual) {
                let problem = object.value.problem(&format!("{field}.{name}"), "is no resource, so it limits nothing");
                self.manifests.warnings.add(|| object.error(problem.hint(hint)));
            }
        }
    }

    /// One that a cluster has and that cannot be read stays in the index as such, as it does in a controller's.
    fn optional<K: Kept>(&mut self, object: &Object<'_>) -> Result<(), Error> {
        let name = &object.identity.name;
        match self.decode::<K>(object, self.own_strictness(), K::meta_mut) {
            Ok(decoded) => self.index(object, &decoded),
            Err(error) => {
                let namespace = Some(object.identity.namespace.clone());
                let metadata = ObjectMeta { name: Some(name.clone()), namespace, ..ObjectMeta::default() };
                self.manifests.cluster.unreadable::<K>(&metadata, &error.to_string());
                Err(error)
            }
        }
    }

    fn node(&mut self, object: &Object<'_>) -> Result<(), Error> {
        object.file.has_nodes.update(|has_nodes| has_nodes || !self.is_live());
        let mut node: core::v1::Node =
            self.apply(object, Strictness::Open, |node: &mut core::v1::Node| &mut node.metadata)?;
        let labels = node.metadata.labels.get_or_insert_default();
        if let Some(zone) = labels.get(keys::ZONE).filter(|zone| !zone.is_empty()) {
            let topology = labels.iter().filter(|(key, _)| key.starts_with("topology."));
            self.manifests
                .zones
                .entry(zone.clone())
                .or_default()
                .extend(topology.map(|(key, value)| (key.clone(), value.clone())));
        }
        let Some(pool) = self.options.adopter.filter(|_| !labels.contains_key(keys::NODE_POOL)) else { return Ok(()) };
        let is_spot = labels.get(EKS_CAPACITY_TYPE).is_some_and(|kind| kind == "SPOT");
        labels.entry(keys::CAPACITY_TYPE.into()).or_insert(if is_spot { "spot" } else { "on-demand" }.into());
        let owned = [(keys::NODE_POOL, pool), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")];
        labels.extend(owned.map(|(key, value)| (key.into(), value.into())));
        self.index(object, &node)
    }

    fn node_class(&mut self, object: &Object<'_>, kind: NodeClassKind) -> Result<(), Error> {
        if !self.is_live() {
            // A snapshot's catalog was shaped by the version that this one replaces.
            self.manifests.catalogs.remove(&Some(object.identity.name.clone()));
            if self.manifests.node_classes.contains_key(&(kind.listing.kind, object.identity.name.clone())) {
                self.manifests.cluster.note_edited_node_class();
            }
        }
        let class = (kind.read)(object, self.own_strictness(), &mut self.manifests.warnings)?;
        let (key, was_live) =
            ((kind.listing.kind, object.identity.name.clone()), self.live_classes.remove(&object.identity));
        if let Some(earlier) = self.manifests.node_classes.insert(key.clone(), class) {
            self.manifests.replaced_node_classes.entry(key).or_insert((earlier, was_live));
        }
        self.live_classes.extend(self.is_live().then(|| object.identity.clone()));
        Ok(())
    }

    fn built_in<K>(&mut self, object: &Object<'_>) -> Result<(), Error>
    where
        K: Indexed + Serialize + DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>,
    {
        self.apply(object, Strictness::Open, K::metadata_mut).map(drop)
    }

    /// Only its selector counts, so no other field of it can fail a plan.
    fn service(&mut self, object: &Object<'_>) -> Result<(), Error> {
        let entries = object.value.get("spec").and_then(|spec| spec.get("selector")).map(Value::entries);
        let labels =
            entries.unwrap_or_default().iter().filter_map(|it| Some((it.key.to_string(), it.value.text()?.into())));
        let Identity { namespace, name, .. } = object.identity.clone();
        let service = core::v1::Service {
            metadata: ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() },
            spec: Some(core::v1::ServiceSpec { selector: Some(labels.collect()), ..Default::default() }),
            status: None,
        };
        self.index(object, &service)
    }

    /// A workload that a snapshot has with its status stands for no further pod, since the snapshot has all that it has made.
    fn is_complete(&self, workload: &Object<'_>) -> bool {
        self.is_live() && workload.value.get("status").is_some()
    }

    /// Its template says what a successor asks for.
    fn controller<K>(&mut self, object: Object<'t>) -> Result<(), Error>
    where
        K: Indexed + Serialize + DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>,
    {
        if self.is_complete(&object) {
            return self.built_in::<K>(&object);
        }
        // Its faults are told when its pods are counted.
        let warnings = std::mem::take(&mut self.manifests.warnings);
        _ = self.built_in::<K>(&object);
        self.manifests.warnings = warnings;
        self.workloads.push(object);
        Ok(())
    }

    fn daemon_set(&mut self, object: &Object<'t>) -> Result<(), Error> {
        let set = self.admitted(object, |set: &mut apps::v1::DaemonSet| set.spec.as_mut()?.template.spec.as_mut())?;
        let Some(set) = set else { return Ok(()) };
        self.manifests.cluster.apply(&set).map_err(|invalid| object.invalid(&invalid))?;
        self.daemon_sets.remove(&object.identity);
        self.daemon_sets.extend((!self.is_live()).then(|| (object.identity.clone(), object.file)));
        if let Some(spec) = set.spec.filter(|_| self.options.keeps_objects) {
            let read = |root: &Field<'_>| WorkloadManifest::read(object, root, &spec.template);
            let mut manifest = object.read(Strictness::Open, &mut self.manifests.warnings, read)?;
            manifest.owners.insert([manifest.kind.into(), manifest.name.clone()]);
            manifest.digest = manifest.digest.filter(|_| !self.is_live());
            self.manifests.objects.store_daemon_set(&object.identity, manifest);
        }
        Ok(())
    }

    fn note_daemon_set_edits(&mut self) {
        for (identity, _) in self.daemon_sets.iter().filter(|(identity, file)| self.edits.may_be_edit(identity, file)) {
            self.manifests.may_have_edits = true;
            self.manifests.objects.note_daemon_set_edit(identity);
        }
    }

    /// For an object that holds the spec of pods that are yet to be created. `None` if those would be refused.
    fn admitted<K>(
        &mut self,
        object: &Object<'_>,
        spec: fn(&mut K) -> Option<&mut core::v1::PodSpec>,
    ) -> Result<Option<K>, Error>
    where
        K: Indexed + Serialize + DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>,
    {
        let mut decoded = self.decode(object, Strictness::Open, K::metadata_mut)?;
        let admit = |spec| admission::admit(&object.identity.namespace, spec, &self.manifests, self.options);
        // In a running cluster, a webhook may mend a pod before the bounds are checked.
        if let Some(Err(refusal)) = spec(&mut decoded).map(admit).filter(|_| !self.is_live()) {
            self.manifests.not_counted.insert(NotCounted::new(&object.identity, refusal));
            return Ok(None);
        }
        Ok(Some(decoded))
    }

    fn index<K: Indexed + Serialize>(&mut self, object: &Object<'_>, decoded: &K) -> Result<(), Error> {
        let outcome = self.manifests.cluster.apply(decoded).map_err(|invalid| object.invalid(&invalid));
        if self.options.keeps_objects {
            self.manifests.objects.store(&object.identity, decoded);
        }
        outcome
    }

    fn apply<K: Indexed + Serialize + DeserializeOwned>(
        &mut self,
        object: &Object<'_>,
        strictness: Strictness,
        metadata: fn(&mut K) -> &mut ObjectMeta,
    ) -> Result<K, Error> {
        let decoded = self.decode(object, strictness, metadata)?;
        self.index(object, &decoded)?;
        Ok(decoded)
    }

    fn decode<K: DeserializeOwned>(
        &mut self,
        object: &Object<'_>,
        strictness: Strictness,
        metadata: fn(&mut K) -> &mut ObjectMeta,
    ) -> Result<K, Error> {
        let mut decoded: K = object.decode(strictness, &mut self.manifests.warnings)?;
        let Identity { namespace, name, .. } = &object.identity;
        // kustomize puts a namespace on every kind that it does not know.
        metadata(&mut decoded).namespace = (!namespace.is_empty()).then(|| namespace.clone());
        metadata(&mut decoded).name = Some(name.clone());
        Ok(decoded)
    }
}
