//! Which objects count for a plan.

use crate::error::{Problem, quoted};
use crate::suggest;
use crate::tree::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    CapacityBuffer,
    CapacityQuota,
    Commitment,
    CronJob,
    CsiDriver,
    CsiNode,
    CsiStorageCapacity,
    DaemonSet,
    Deployment,
    DeviceClass,
    HorizontalPodAutoscaler,
    Job,
    LimitRange,
    Namespace,
    Node,
    NodeClaim,
    /// By its place among the kinds that the caller has named.
    NodeClass(usize),
    NodeOverlay,
    NodePool,
    Operator(OperatorKind),
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PodTemplate,
    PriorityClass,
    ProvisioningRequest,
    ReplicaSet,
    ReplicationController,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    ResourceQuota,
    RuntimeClass,
    ScaledObject,
    Service,
    StatefulSet,
    StorageClass,
    VolumeAttachment,
}

/// A custom resource that an operator makes pods for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OperatorKind {
    Alertmanager,
    Prometheus,
    PrometheusAgent,
    RayCluster,
    RayJob,
    RayService,
    Rollout,
    ScaledJob,
    ScheduledSparkApplication,
    SparkApplication,
    ThanosRuler,
}

/// Each kind with its name and the one API version that is read.
const KINDS: &[(Kind, &str, &str)] = &[
    (Kind::Commitment, "Commitment", "tenon.sh/v1alpha1"),
    (Kind::CronJob, "CronJob", "batch/v1"),
    (Kind::CsiNode, "CSINode", "storage.k8s.io/v1"),
    (Kind::CsiStorageCapacity, "CSIStorageCapacity", "storage.k8s.io/v1"),
    (Kind::DaemonSet, "DaemonSet", "apps/v1"),
    (Kind::Deployment, "Deployment", "apps/v1"),
    (Kind::DeviceClass, "DeviceClass", "resource.k8s.io/v1"),
    (Kind::Job, "Job", "batch/v1"),
    (Kind::LimitRange, "LimitRange", "v1"),
    (Kind::Namespace, "Namespace", "v1"),
    (Kind::Node, "Node", "v1"),
    (Kind::NodeClaim, "NodeClaim", "karpenter.sh/v1"),
    (Kind::NodeOverlay, "NodeOverlay", "karpenter.sh/v1alpha1"),
    (Kind::NodePool, "NodePool", "karpenter.sh/v1"),
    (Kind::PersistentVolume, "PersistentVolume", "v1"),
    (Kind::PersistentVolumeClaim, "PersistentVolumeClaim", "v1"),
    (Kind::Pod, "Pod", "v1"),
    (Kind::PodDisruptionBudget, "PodDisruptionBudget", "policy/v1"),
    (Kind::PodTemplate, "PodTemplate", "v1"),
    (Kind::PriorityClass, "PriorityClass", "scheduling.k8s.io/v1"),
    (Kind::ReplicaSet, "ReplicaSet", "apps/v1"),
    (Kind::ReplicationController, "ReplicationController", "v1"),
    (Kind::ResourceClaim, "ResourceClaim", "resource.k8s.io/v1"),
    (Kind::ResourceClaimTemplate, "ResourceClaimTemplate", "resource.k8s.io/v1"),
    (Kind::ResourceSlice, "ResourceSlice", "resource.k8s.io/v1"),
    (Kind::ResourceQuota, "ResourceQuota", "v1"),
    (Kind::RuntimeClass, "RuntimeClass", "node.k8s.io/v1"),
    (Kind::StatefulSet, "StatefulSet", "apps/v1"),
    (Kind::StorageClass, "StorageClass", "storage.k8s.io/v1"),
    (Kind::VolumeAttachment, "VolumeAttachment", "storage.k8s.io/v1"),
];

/// Each kind with its name and its group. The few fields that are read of these are the same in every API version.
const KINDS_OF_ANY_VERSION: &[(Kind, &str, &str)] = &[
    (Kind::CapacityBuffer, "CapacityBuffer", "autoscaling.x-k8s.io"),
    (Kind::ProvisioningRequest, "ProvisioningRequest", "autoscaling.x-k8s.io"),
    (Kind::CapacityQuota, "CapacityQuota", "autoscaling.x-k8s.io"),
    (Kind::CsiDriver, "CSIDriver", "storage.k8s.io"),
    (Kind::Service, "Service", ""),
    (Kind::HorizontalPodAutoscaler, "HorizontalPodAutoscaler", "autoscaling"),
    (Kind::ScaledObject, "ScaledObject", "keda.sh"),
    (Kind::Operator(OperatorKind::Alertmanager), "Alertmanager", "monitoring.coreos.com"),
    (Kind::Operator(OperatorKind::Prometheus), "Prometheus", "monitoring.coreos.com"),
    (Kind::Operator(OperatorKind::PrometheusAgent), "PrometheusAgent", "monitoring.coreos.com"),
    (Kind::Operator(OperatorKind::RayCluster), "RayCluster", "ray.io"),
    (Kind::Operator(OperatorKind::RayJob), "RayJob", "ray.io"),
    (Kind::Operator(OperatorKind::RayService), "RayService", "ray.io"),
    (Kind::Operator(OperatorKind::Rollout), "Rollout", "argoproj.io"),
    (Kind::Operator(OperatorKind::ScaledJob), "ScaledJob", "keda.sh"),
    (Kind::Operator(OperatorKind::ScheduledSparkApplication), "ScheduledSparkApplication", "sparkoperator.k8s.io"),
    (Kind::Operator(OperatorKind::SparkApplication), "SparkApplication", "sparkoperator.k8s.io"),
    (Kind::Operator(OperatorKind::ThanosRuler), "ThanosRuler", "monitoring.coreos.com"),
];

/// [`KINDS`], and the kinds of NodeClass.
pub(crate) struct Kinds(Vec<(Kind, &'static str, &'static str)>);

impl Kinds {
    /// Each NodeClass is a name and an API version.
    pub(crate) fn with_node_classes(classes: impl Iterator<Item = (&'static str, &'static str)>) -> Self {
        let classes = classes.enumerate().map(|(index, (name, version))| (Kind::NodeClass(index), name, version));
        Self(KINDS.iter().copied().chain(classes).collect())
    }
}

/// Kinds of Karpenter's alpha API, and what took their place.
const RETIRED: [(&str, &str); 2] = [("Provisioner", "NodePool"), ("Machine", "NodeClaim")];

impl Kind {
    /// The kind that a reference to another object names.
    pub(crate) fn named(name: &str) -> Option<Self> {
        KINDS.iter().chain(KINDS_OF_ANY_VERSION).find(|(_, known, _)| *known == name).map(|(kind, ..)| *kind)
    }

    pub(crate) fn name(self) -> &'static str {
        let listed = KINDS.iter().chain(KINDS_OF_ANY_VERSION).find(|(kind, ..)| *kind == self);
        listed.map_or("NodeClass", |(_, name, _)| name)
    }

    pub(crate) fn is_namespaced(self) -> bool {
        use Kind::*;
        matches!(self, CsiStorageCapacity | LimitRange | PersistentVolumeClaim | PodDisruptionBudget | Service)
            || matches!(self, ResourceClaim | ResourceClaimTemplate)
            || matches!(self, CapacityBuffer | PodTemplate | ProvisioningRequest | ResourceQuota)
            || self.makes_pods()
            || self.is_autoscaler()
    }

    pub(crate) fn makes_pods(self) -> bool {
        use Kind::*;
        matches!(self, CronJob | DaemonSet | Deployment | Job | Operator(_) | Pod)
            || matches!(self, ReplicaSet | ReplicationController | StatefulSet)
    }

    pub(crate) fn is_autoscaler(self) -> bool {
        matches!(self, Self::HorizontalPodAutoscaler | Self::ScaledObject)
    }

    /// Whether pods take values from it when they are created.
    pub(crate) fn gives_defaults(self) -> bool {
        matches!(self, Self::LimitRange | Self::PriorityClass | Self::RuntimeClass)
    }

    /// Whether a text may have an object of such a kind.
    pub(crate) fn may_give_defaults(text: &str) -> bool {
        KINDS.iter().any(|(kind, name, _)| kind.gives_defaults() && text.contains(name))
    }
}

/// What an object says it is.
#[derive(Clone, Copy)]
pub(crate) struct Header<'v> {
    pub(crate) api_version: &'v str,
    pub(crate) kind: &'v str,
}

impl Header<'_> {
    /// Whether it is an object of a custom kind, such as an AccessList, whose name only looks like that of a list.
    pub(crate) fn is_named_like_a_list(self, object: &Value<'_>) -> bool {
        let has_name = || object.get("metadata").is_some_and(|metadata| metadata.get("name").is_some());
        self.kind.ends_with("List")
            && group_of(self.api_version).contains('.')
            && object.get("items").is_none()
            && (has_name() || object.get("spec").is_some())
    }

    /// `None` for a kind that does not matter. An object that was plainly meant to count is never passed over.
    pub(crate) fn recognise(self, object: &Value<'_>, Kinds(kinds): &Kinds) -> Result<Option<Kind>, Problem> {
        let not_a_kind = || object.problem("kind", format_args!("{} is not a kind", quoted(self.kind)));
        let group = group_of(self.api_version);
        // Operators reuse names such as Node and Job, in groups that have a dot.
        let is_anothers = |own_group| group.contains('.') && suggest::closest(group, [own_group]).is_none();
        match KINDS_OF_ANY_VERSION.iter().find(|(_, name, _)| *name == self.kind) {
            Some((kind, _, own_group)) if group == *own_group => return Ok(Some(*kind)),
            Some((_, name, own_group)) if !is_anothers(own_group) => {
                let cause = format_args!("{} is not an API version of {name}", quoted(self.api_version));
                return Err(object.problem("apiVersion", cause).hint(format!("use one that starts with {own_group}/")));
            }
            _ => {}
        }
        // A known name counts, unless its API version shows an old manifest or somebody else's kind.
        if let Some((kind, name, version)) = kinds.iter().find(|(_, name, _)| *name == self.kind) {
            if self.api_version == *version {
                return Ok(Some(*kind));
            }
            // Kubernetes 1.33 serves only older versions of the kinds of devices, and its clusters must still be planned.
            if is_anothers(group_of(version)) || self.api_version.starts_with("resource.k8s.io/v1beta") {
                return Ok(None);
            }
            let cause = match self.api_version {
                "" => "is missing".to_owned(),
                other => format!("{} is not the present API version of {name}", quoted(other)),
            };
            let changes = if *kind == Kind::NodePool && group == tenon_api::names::GROUP { POOL_CHANGES } else { "" };
            return Err(object.problem("apiVersion", cause).hint(format!("use {version}{changes}")));
        }
        if let Some((old, new)) = RETIRED.iter().find(|(old, _)| *old == self.kind && group == tenon_api::names::GROUP)
        {
            let problem = object.problem("kind", format_args!("{old} belongs to an API version that is not served"));
            return Err(problem.hint(format!("rewrite it as a {new} of karpenter.sh/v1")));
        }
        // What is left is passed over, unless it looks like a misspelt list or kind.
        let lower = self.kind.to_ascii_lowercase();
        let stem = lower.strip_suffix("list").or(lower.strip_suffix("lists"));
        let mut stems = kinds.iter().map(|(_, name, _)| *name).chain([""]);
        if let Some(stem) = stem.and_then(|stem| stems.find(|name| name.eq_ignore_ascii_case(stem))) {
            return Err(not_a_kind().hint(format!("did you mean {stem}List?")));
        }
        let of_group = kinds.iter().filter(|(.., version)| group_of(version) == group);
        let of_group = of_group.chain(KINDS_OF_ANY_VERSION.iter().filter(|it| it.2 == group)).map(|(_, name, _)| *name);
        match suggest::did_you_mean(self.kind, of_group) {
            Some(hint) => Err(not_a_kind().hint(hint)),
            None if self.kind.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-') => Err(not_a_kind()),
            None => Ok(None),
        }
    }
}

const POOL_CHANGES: &str = ", where nodeClassRef has group, kind and name, expireAfter is under spec.template.spec, \
    kubelet is in the NodeClass, and WhenUnderutilized is WhenEmptyOrUnderutilized";

pub(crate) fn group_of(api_version: &str) -> &str {
    match api_version.split_once('/') {
        Some((group, _)) => group,
        None if api_version.contains('.') => api_version,
        None => "",
    }
}
