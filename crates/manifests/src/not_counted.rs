//! The pods and nodes that the input may stand for, and that a plan does not have.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::error::shortened;
use crate::kinds::{Header, group_of};
use crate::object::Identity;
use crate::tree::Value;

/// Kinds that describe pod templates, or keep old ones, and never make a pod.
const INERT: [(&str, &str); 2] = [("apiextensions.k8s.io", "CustomResourceDefinition"), ("apps", "ControllerRevision")];
/// By group, the kinds that install other manifests.
const INSTALLERS: &[(&str, &[&str])] = &[
    ("argoproj.io", &["Application", "ApplicationSet"]),
    ("helm.cattle.io", &["HelmChart"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
];
/// By group, well-known kinds that get pods though they may state neither requests nor a template.
const POD_MAKERS: &[(&str, &[&str])] = &[
    ("acid.zalan.do", &["postgresql"]),
    ("agent.k8s.elastic.co", &["Agent"]),
    ("apm.k8s.elastic.co", &["ApmServer"]),
    ("argoproj.io", &["CronWorkflow", "Workflow"]),
    ("beat.k8s.elastic.co", &["Beat"]),
    ("clickhouse.altinity.com", &["ClickHouseInstallation"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("flink.apache.org", &["FlinkDeployment"]),
    ("grafana.integreatly.org", &["Grafana"]),
    ("k8s.keycloak.org", &["Keycloak"]),
    ("k8s.mariadb.com", &["MariaDB"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaBridge", "KafkaConnect", "KafkaMirrorMaker2", "KafkaNodePool"]),
    ("kibana.k8s.elastic.co", &["Kibana"]),
    ("kubevirt.io", &["VirtualMachine", "VirtualMachineInstance"]),
    ("logstash.k8s.elastic.co", &["Logstash"]),
    ("mongodbcommunity.mongodb.com", &["MongoDBCommunity"]),
    ("opentelemetry.io", &["OpenTelemetryCollector"]),
    ("operator.victoriametrics.com", &["VMAgent", "VMAlert", "VMAlertmanager", "VMCluster", "VMSingle"]),
    ("postgres-operator.crunchydata.com", &["PostgresCluster"]),
    ("postgresql.cnpg.io", &["Cluster", "Pooler"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("ray.io", &["RayCronJob"]),
    ("serving.kserve.io", &["InferenceService"]),
    ("spark.apache.org", &["SparkApplication", "SparkCluster"]),
    ("sparkoperator.k8s.io", &["SparkConnect"]),
    ("tekton.dev", &["PipelineRun", "TaskRun"]),
];

/// An object that may stand for pods or nodes, and was left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotCounted {
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it is known to have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Why, as a clause.
    pub reason: String,
}

impl NotCounted {
    pub(crate) fn new(Identity { kind, namespace, name }: &Identity, reason: impl Display) -> Self {
        let namespace = (!namespace.is_empty()).then(|| namespace.clone());
        Self { kind: kind.name().into(), namespace, name: name.clone(), reason: reason.to_string() }
    }

    /// For an object whose kind is not read. `None` unless it may stand for pods or nodes.
    pub(crate) fn of_unknown(header: Header<'_>, object: &Value<'_>) -> Option<Self> {
        let kind = (group_of(header.api_version), header.kind);
        let mut own_fields = object.entries().iter().filter(|entry| !["metadata", "status"].contains(&&*entry.key));
        let is_among =
            |kinds: &[(&str, &[&str])]| kinds.iter().any(|(group, names)| *group == kind.0 && names.contains(&kind.1));
        let reason = if is_among(INSTALLERS) {
            "what it installs is not read, unless that is rendered and added to the input"
        } else if is_among(POD_MAKERS) {
            "its operator makes pods for it, and Tenon does not know which"
        } else if !INERT.contains(&kind) && own_fields.any(|entry| describes_pods(&entry.key, &entry.value)) {
            "it has resource requests or a pod template, and Tenon does not know its kind"
        } else {
            return None;
        };
        let part = |field| object.get("metadata")?.get(field)?.text().filter(|text| !text.is_empty()).map(shortened);
        let name = part("name").or_else(|| part("generateName")).unwrap_or_default();
        Some(Self { kind: shortened(header.kind), namespace: part("namespace"), name, reason: reason.into() })
    }
}

/// Prints `Kind namespace/name`.
impl Display for NotCounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.name)
    }
}

/// Operators spell these fields in many ways and at any depth, so the search goes by their last keys.
fn describes_pods(key: &str, value: &Value<'_>) -> bool {
    let has_any = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let ends_with_any = |ends: [&str; 4]| ends.iter().any(|end| key.ends_with(end));
    let has_amount =
        || has_any(&["cpu", "memory"]) || value.entries().iter().any(|it| is_extended_resource(&it.key, &it.value));
    let is_it = match key {
        "containers" => value.items().iter().any(|container| !container.entries().is_empty()),
        "container" => has_any(&["image"]),
        "podTemplate" => !value.entries().is_empty(),
        _ if ends_with_any(["resource", "resources", "Resource", "Resources"]) => {
            has_amount() || has_any(&["requests", "limits"])
        }
        _ if ends_with_any(["requests", "limits", "Requests", "Limits"]) => has_amount(),
        _ => false,
    };
    is_it
        || value.entries().iter().any(|entry| describes_pods(&entry.key, &entry.value))
        || value.items().iter().any(|item| describes_pods("", item))
}

/// As in `nvidia.com/gpu: 1`.
fn is_extended_resource(name: &str, amount: &Value<'_>) -> bool {
    name.split_once('/').is_some_and(|(domain, _)| domain.contains('.'))
        && amount.text().is_some_and(|text| text.parse::<tenon_model::Quantity>().is_ok())
}

/// A workload that an autoscaler may give more pods than a plan has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaled {
    /// Its kind.
    pub kind: &'static str,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The pods that the plan has, running ones included.
    pub pods: u64,
    /// The most that it may get; `None` if nothing bounds that.
    pub max_pods: Option<u64>,
}
