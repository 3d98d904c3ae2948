//! The objects themselves, for a simulation. A plan needs only the index, so these are kept on request.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;
use serde_json::Value as Json;
use tenon_api::Schedule;
use tenon_model::Selector;

use crate::error::Problem;
use crate::kinds::Kind;
use crate::object::{Identity, Object};
use crate::tree::{Data, Field, Value};
use crate::trim;

/// What some files hold. Pods and templates are cut down to what a simulation reads.
#[derive(Default)]
pub struct Objects {
    /// All but the workloads of files, in the order of the input.
    pub stored: Vec<Stored>,
    /// The DaemonSets, and the workloads of files.
    pub workloads: Vec<WorkloadManifest>,
    /// Where each object is in one of those.
    places: HashMap<Identity, usize>,
}

/// One object.
pub struct Stored {
    /// Its last version.
    pub object: Json,
    /// Its first, if it is given more than once.
    pub earlier: Option<Json>,
}

/// Like pods that a workload wants.
#[derive(Default)]
pub struct WorkloadManifest {
    /// The kind that keeps the pods. An operator's pods are often kept by a StatefulSet or a Job.
    pub kind: &'static str,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// How many pods it wants at once.
    pub replicas: u64,
    /// Whether it states that number, and no autoscaler may raise it.
    pub has_fixed_replicas: bool,
    /// The ordinal of a StatefulSet's first pod.
    pub first_ordinal: u64,
    /// Its pod, with what admission adds.
    pub template: Json,
    /// Whether a LimitRange refuses that pod.
    pub is_refused: bool,
    /// A StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Vec<Json>,
    /// Its pods, among those that have no owner.
    pub selector: Option<Selector>,
    /// The kinds and names of the owners of its pods in the input. Both are empty for pods that it would adopt.
    pub owners: BTreeSet<[String; 2]>,
    /// What else its controller reads.
    pub settings: WorkloadSettings,
    /// A digest of the template as it is written. An operator's has none, and nor has a snapshot's.
    pub digest: Option<u64>,
    /// That of its first version, if it is given more than once.
    pub earlier_digest: Option<u64>,
    /// The template of a DaemonSet's first version.
    pub earlier_template: Option<Json>,
    /// Whether it may differ from what runs.
    pub may_be_edit: bool,
    /// Whether an API server has stored it.
    pub is_created: bool,
}

/// What a workload says of its rollouts, its runs and the time that its pods take.
#[derive(Default)]
pub struct WorkloadSettings {
    /// `RollingUpdate`, `Recreate` or `OnDelete`, or empty for the default.
    pub update: String,
    /// A count, a percentage or null.
    pub max_surge: Json,
    /// The same.
    pub max_unavailable: Json,
    /// `minReadySeconds`.
    pub min_ready: Duration,
    /// Whether its `podManagementPolicy` is `Parallel`.
    pub is_parallel: bool,
    /// A Job's.
    pub completions: Option<u64>,
    /// A CronJob's.
    pub schedule: Option<Schedule>,
    /// Whether its `concurrencyPolicy` lets runs overlap.
    pub may_overlap: bool,
    /// The longest `initialDelaySeconds` of its startup and readiness probes.
    pub probe_delay: Duration,
    /// The longest sleep of its `preStop` hooks.
    pub pre_stop: Duration,
}

impl Objects {
    pub(crate) fn store(&mut self, identity: &Identity, object: &impl Serialize) {
        let mut object = serde_json::to_value(object).unwrap_or_default();
        if identity.kind == Kind::Pod {
            trim::apply(&trim::SIMULATED_POD, &mut object);
        }
        match self.places.get(identity).and_then(|&place| self.stored.get_mut(place)) {
            Some(known) => _ = known.earlier.get_or_insert(std::mem::replace(&mut known.object, object)),
            None => {
                self.places.insert(identity.clone(), self.stored.len());
                self.stored.push(Stored { object, earlier: None });
            }
        }
    }

    pub(crate) fn note_daemon_set_edit(&mut self, identity: &Identity) {
        if let Some(set) = self.places.get(identity).and_then(|&place| self.workloads.get_mut(place)) {
            set.may_be_edit = true;
        }
    }

    pub(crate) fn store_daemon_set(&mut self, identity: &Identity, mut set: WorkloadManifest) {
        match self.places.get(identity).and_then(|&place| self.workloads.get_mut(place)) {
            Some(known) => {
                set.earlier_digest = known.earlier_digest.or(known.digest);
                set.earlier_template = known.earlier_template.take().or(Some(known.template.take()));
                *known = set;
            }
            None => {
                self.places.insert(identity.clone(), self.workloads.len());
                self.workloads.push(set);
            }
        }
    }
}

impl WorkloadManifest {
    /// With what every kind has in the same way. `root` is the whole of `object`.
    pub(crate) fn read(object: &Object<'_>, root: &Field<'_>, template: &PodTemplateSpec) -> Result<Self, Problem> {
        let mut template = serde_json::to_value(template).unwrap_or_default();
        trim::apply(&trim::SIMULATED_POD, &mut template);
        let is_built_in = !matches!(object.identity.kind, Kind::Operator(_));
        Ok(Self {
            kind: object.identity.kind.name(),
            namespace: object.identity.namespace.clone(),
            name: object.identity.name.clone(),
            template,
            settings: if is_built_in { settings(object.identity.kind, root)? } else { WorkloadSettings::default() },
            digest: template_digest(&object.value).filter(|_| is_built_in),
            is_created: object.is_created(),
            ..Self::default()
        })
    }
}

fn settings(kind: Kind, root: &Field<'_>) -> Result<WorkloadSettings, Problem> {
    let own = root.at("spec");
    let spec = if kind == Kind::CronJob { own.at("jobTemplate.spec") } else { own.clone() };
    let strategy = if kind == Kind::Deployment { spec.at("strategy") } else { spec.at("updateStrategy") };
    let amount = |name| {
        let amount = strategy.at("rollingUpdate").at(name).get::<IntOrString>()?;
        Ok::<_, Problem>(serde_json::to_value(amount).unwrap_or_default())
    };
    let seconds = |field: Field<'_>| Ok::<_, Problem>(Duration::from_secs(field.count()?.unwrap_or(0)));
    let (mut probe_delay, mut pre_stop) = (Duration::ZERO, Duration::ZERO);
    for container in spec.at("template.spec.containers").items()? {
        for probe in ["startupProbe", "readinessProbe"] {
            probe_delay = probe_delay.max(seconds(container.at(probe).at("initialDelaySeconds"))?);
        }
        pre_stop = pre_stop.max(seconds(container.at("lifecycle.preStop.sleep.seconds"))?);
    }
    let schedule = own.at("schedule");
    let parse = |text: String| Schedule::parse(&text).map_err(|cause| schedule.problem(cause));
    Ok(WorkloadSettings {
        update: strategy.at("type").or_default()?,
        max_surge: amount("maxSurge")?,
        max_unavailable: amount("maxUnavailable")?,
        min_ready: seconds(spec.at("minReadySeconds"))?,
        is_parallel: spec.at("podManagementPolicy").or_default::<String>()? == "Parallel",
        completions: spec.at("completions").count()?,
        schedule: schedule.get()?.map(parse).transpose()?,
        may_overlap: ["", "Allow"].contains(&&*own.at("concurrencyPolicy").or_default::<String>()?),
        probe_delay,
        pre_stop,
    })
}

pub(crate) fn template_digest(workload: &Value<'_>) -> Option<u64> {
    let spec = workload.get("spec")?;
    spec.get("template").or(spec.get("jobTemplate")).map(digest)
}

/// Neither quotes, the order of keys nor a null makes a difference.
fn digest(value: &Value<'_>) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    match &value.data {
        Data::Null => 0,
        Data::Bare(text) | Data::Quoted(text) => hasher.hash_one(text),
        Data::List(items) => items.iter().fold(0, |before, item| hasher.hash_one((before, digest(item)))),
        Data::Map(entries) => {
            let stated = entries.iter().filter(|entry| !entry.value.is_null());
            stated.fold(0, |others, entry| others ^ hasher.hash_one((&entry.key, digest(&entry.value))))
        }
    }
}
