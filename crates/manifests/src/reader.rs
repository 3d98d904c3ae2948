//! Puts documents into the index.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::{apps, core, node, policy, scheduling, storage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use tenon_api::{NodeClaim, NodePool};
use tenon_cluster::{Cluster, Indexed};
use tenon_ec2::EC2NodeClass;

use crate::Manifests;
use crate::error::{Error, Place, Problem, Warnings, quoted};
use crate::kinds::{Header, Kind};
use crate::object::{Identity, Object, title};
use crate::source::File;
use crate::tree::{self, Data, Strictness, Value};
use crate::{suggest, workloads};

const MAX_NAME_LENGTH: usize = 253;

pub(crate) fn read(files: &[File]) -> Result<Manifests, Error> {
    let mut reader = Reader {
        manifests: Manifests {
            cluster: Cluster::new(tenon_cluster::Source::Files),
            node_classes: BTreeMap::new(),
            warnings: Warnings::default(),
        },
        pass: Pass::Everything,
        seen: HashSet::new(),
        workloads: Vec::new(),
        hosts: BTreeMap::new(),
        objects: 0,
    };
    // Pods take their priority and overhead from classes, which may come later. A second look at the few files that
    // name one costs less than holding every pod back.
    let names_a_class = |file: &File| ["PriorityClass", "RuntimeClass"].iter().any(|kind| file.text.contains(kind));
    for file in files.iter().filter(|file| names_a_class(file)) {
        reader.file(file, Pass::Classes)?;
    }
    for file in files {
        reader.file(file, if names_a_class(file) { Pass::AllButClasses } else { Pass::Everything })?;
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
    workloads::expand(reader.workloads, &mut reader.manifests)?;
    Ok(reader.manifests)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Classes,
    AllButClasses,
    Everything,
}

struct Reader<'t> {
    manifests: Manifests,
    pass: Pass,
    seen: HashSet<Identity>,
    /// Held until the end, when it is known which of their pods are in the input.
    workloads: Vec<Object<'t>>,
    /// The nodes that pods run on, each with the place of one such pod.
    hosts: BTreeMap<String, Place>,
    objects: usize,
}

impl<'t> Reader<'t> {
    fn file(&mut self, file: &'t File, pass: Pass) -> Result<(), Error> {
        self.pass = pass;
        tree::parse(file, &mut |value| self.document(file, &value, None))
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
        if let Some(kind) = kind.strip_suffix("List") {
            let items = value.get("items").map(Value::items).unwrap_or_default();
            return items.iter().try_for_each(|item| self.document(file, item, Some(Header { api_version, kind })));
        }
        match (Header { api_version, kind }.recognise(value).map_err(fail)?, self.pass) {
            (Some(known), pass) if pass == Pass::Everything || known.is_class() == (pass == Pass::Classes) => {
                let identity = self.identity(known, value).map_err(fail)?;
                self.object(Object { file, value: value.clone(), identity, title: title(kind, value) })
            }
            (None, Pass::AllButClasses | Pass::Everything) if has_pod_template(value) => {
                let problem = Problem::new("is passed over, so its pods are not in the plan").at(value.offset);
                self.manifests.warnings.add(|| fail(problem));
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
        if !value.is_null() && self.pass != Pass::Classes {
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
        let namespace = if kind.is_namespaced() { part("namespace")?.unwrap_or("default") } else { "" };
        let named = |name| Identity { kind, namespace: namespace.into(), name };
        match (part("name")?, part("generateName")?) {
            (Some(name), _) => Ok(named(name.into())),
            (None, Some(prefix)) => Ok(named(format!("{prefix}g{}", self.seen.len()))),
            (None, None) => Err(value.problem("metadata.name", "is missing")),
        }
    }

    fn object(&mut self, object: Object<'t>) -> Result<(), Error> {
        if !self.seen.insert(object.identity.clone()) {
            let problem = Problem::new("is given more than once, and the last counts").at(object.value.offset);
            self.manifests.warnings.add(|| object.error(problem));
        }
        let host = object.value.get("spec").and_then(|spec| spec.get("nodeName"));
        if let (Kind::Pod, Some(host)) = (object.identity.kind, host)
            && let Some(name) = host.text().filter(|name| !name.is_empty())
        {
            self.hosts.entry(name.into()).or_insert_with(|| object.file.place(Some(&object.title), Some(host.offset)));
        }
        match object.identity.kind {
            Kind::CsiNode => self.built_in::<storage::v1::CSINode>(&object),
            Kind::DaemonSet => self.built_in::<apps::v1::DaemonSet>(&object),
            Kind::Ec2NodeClass => self.node_class(&object),
            Kind::Namespace => self.built_in::<core::v1::Namespace>(&object),
            Kind::Node => self.built_in::<core::v1::Node>(&object),
            Kind::NodeClaim => self.apply(&object, Strictness::Closed, |claim: &mut NodeClaim| &mut claim.metadata),
            Kind::NodePool => self.apply(&object, Strictness::Closed, |pool: &mut NodePool| &mut pool.metadata),
            Kind::PersistentVolume => self.built_in::<core::v1::PersistentVolume>(&object),
            Kind::PersistentVolumeClaim => self.built_in::<core::v1::PersistentVolumeClaim>(&object),
            Kind::Pod => self.built_in::<core::v1::Pod>(&object),
            Kind::PodDisruptionBudget => self.built_in::<policy::v1::PodDisruptionBudget>(&object),
            Kind::PriorityClass => self.built_in::<scheduling::v1::PriorityClass>(&object),
            Kind::RuntimeClass => self.built_in::<node::v1::RuntimeClass>(&object),
            Kind::StorageClass => self.built_in::<storage::v1::StorageClass>(&object),
            Kind::CronJob | Kind::Deployment | Kind::Job | Kind::ReplicaSet | Kind::StatefulSet => {
                self.workloads.push(object);
                Ok(())
            }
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

    fn node_class(&mut self, object: &Object<'_>) -> Result<(), Error> {
        let mut class: EC2NodeClass = object.decode(Strictness::Closed, &mut self.manifests.warnings)?;
        class.metadata.name = Some(object.identity.name.clone());
        class.validate().map_err(|invalid| object.invalid(&invalid))?;
        self.manifests.node_classes.insert(object.identity.name.clone(), class);
        Ok(())
    }

    fn built_in<K>(&mut self, object: &Object<'_>) -> Result<(), Error>
    where
        K: Indexed + DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>,
    {
        self.apply(object, Strictness::Open, K::metadata_mut)
    }

    fn apply<K: Indexed + DeserializeOwned>(
        &mut self,
        object: &Object<'_>,
        strictness: Strictness,
        metadata: fn(&mut K) -> &mut ObjectMeta,
    ) -> Result<(), Error> {
        let mut decoded: K = object.decode(strictness, &mut self.manifests.warnings)?;
        let Identity { namespace, name, .. } = &object.identity;
        // kustomize puts a namespace on every kind that it does not know.
        metadata(&mut decoded).namespace = (!namespace.is_empty()).then(|| namespace.clone());
        metadata(&mut decoded).name = Some(name.clone());
        self.manifests.cluster.apply(&decoded).map_err(|invalid| object.invalid(&invalid))
    }
}

fn has_pod_template(value: &Value<'_>) -> bool {
    ["spec", "template", "spec", "containers"].into_iter().try_fold(value, Value::get).is_some()
}
