//! PodDisruptionBudgets.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tenon_api::FieldError;
use tenon_api::toolkit::quoted;
use tenon_model::{Selector, Text};

use super::{PodInfo, Pods};
use crate::Source;
use crate::convert::{FieldErrors, fault, selector, stated};

/// A PodDisruptionBudget that covers some pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PdbInfo {
    /// Its name, in the pod's namespace.
    pub name: Text,
    /// How many more evictions it allows now.
    pub allowed: u32,
    /// Whether it allows none however many pods it has.
    pub never_allows: bool,
    /// Whether it needs every pod that it has, and so allows none until there are more.
    pub needs_all: bool,
    /// Whether a pod that is not ready may be evicted now, whatever is allowed.
    pub evicts_unready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Share {
    Pods(usize),
    Percent(usize),
}

impl Share {
    fn read(share: Option<&IntOrString>) -> Result<Option<Self>, FieldError> {
        let read = |share: &IntOrString| match share {
            IntOrString::Int(pods) => {
                usize::try_from(*pods).map(Self::Pods).map_err(|_| fault("", format!("{pods} is below zero")))
            }
            IntOrString::String(text) => (text.strip_suffix('%').and_then(|number| number.parse().ok()))
                .filter(|percent| *percent <= 100)
                .map(Self::Percent)
                .ok_or_else(|| fault("", format!("{} is not a percentage from 0% to 100%", quoted(text)))),
        };
        share.map(read).transpose()
    }

    /// Kubernetes rounds up, whichever way the budget is put.
    fn of(self, pods: usize) -> usize {
        match self {
            Self::Pods(count) => count,
            Self::Percent(percent) => (pods * percent).div_ceil(100),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct PdbRecord {
    selector: Selector,
    min_available: Option<Share>,
    max_unavailable: Option<Share>,
    always_evicts_unready: bool,
    /// `None` where it has to be worked out from the pods.
    status: Option<PdbStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct PdbStatus {
    allowed: u32,
    healthy: usize,
    expected: usize,
    /// Whether as many pods are healthy as it needs, and it needs some. The API server then evicts an unready pod.
    is_met: bool,
}

impl PdbStatus {
    fn new([healthy, expected]: [usize; 2], needed: usize, allowed: usize) -> Self {
        let allowed = u32::try_from(allowed).unwrap_or(u32::MAX);
        Self { allowed, healthy, expected, is_met: needed > 0 && healthy >= needed }
    }
}

impl PdbRecord {
    pub(crate) fn read(pdb: &PodDisruptionBudget, source: Source, errors: &mut FieldErrors) -> Option<Self> {
        let spec = pdb.spec.as_ref()?;
        let status = pdb.status.as_ref();
        let status = match source {
            // The API server refuses evictions until the status has caught up with the spec.
            Source::Live => status.filter(|status| status.observed_generation >= pdb.metadata.generation),
            // Generators print a status of zeros that no controller wrote.
            Source::Files => status.filter(|status| status.expected_pods.max(status.disruptions_allowed) > Some(0)),
        };
        let status = status.map(|it| {
            let count = |pods: Option<i32>| usize::try_from(pods.unwrap_or(0)).unwrap_or(0);
            PdbStatus::new(
                [it.current_healthy, it.expected_pods].map(count),
                count(it.desired_healthy),
                count(it.disruptions_allowed),
            )
        });
        Some(Self {
            selector: errors
                .salvage("spec.selector", selector(spec.selector.as_ref()).map(Some))
                .unwrap_or(Selector::Nothing),
            min_available: errors.salvage("spec.minAvailable", Share::read(spec.min_available.as_ref())),
            max_unavailable: errors.salvage("spec.maxUnavailable", Share::read(spec.max_unavailable.as_ref())),
            always_evicts_unready: stated(&spec.unhealthy_pod_eviction_policy) == Some("AlwaysAllow"),
            status: status.or((source == Source::Live).then(PdbStatus::default)),
        })
    }

    pub(crate) fn covers(&self, pod: &PodInfo) -> bool {
        self.selector.matches(&pod.profile.labels)
    }

    pub(crate) fn info(&self, namespace: &str, name: &Text, pods: &Pods) -> PdbInfo {
        let status = self.status.unwrap_or_else(|| self.status_by_spec(namespace, pods));
        PdbInfo {
            name: name.clone(),
            allowed: status.allowed,
            never_allows: matches!(self.max_unavailable, Some(Share::Pods(0) | Share::Percent(0)))
                || self.min_available == Some(Share::Percent(100)),
            needs_all: status.expected > 0 && self.needed(status.expected) >= Some(status.expected),
            evicts_unready: self.always_evicts_unready || status.is_met,
        }
    }

    /// Whether it would allow an eviction if it had one more pod, and that were healthy.
    pub(crate) fn allows_with_one_more(&self, namespace: &str, pods: &Pods) -> bool {
        let status = self.status.unwrap_or_else(|| self.status_by_spec(namespace, pods));
        self.needed(status.expected + 1).is_some_and(|needed| status.healthy + 1 > needed)
    }

    fn status_by_spec(&self, namespace: &str, pods: &Pods) -> PdbStatus {
        let tally = pods.tally(namespace, &self.selector);
        self.needed(tally.unfinished).map_or_else(PdbStatus::default, |needed| {
            PdbStatus::new([tally.healthy, tally.unfinished], needed, tally.healthy.saturating_sub(needed))
        })
    }

    /// How many of so many pods must be healthy. With neither figure the disruption controller allows nothing.
    fn needed(&self, pods: usize) -> Option<usize> {
        let least = self.max_unavailable.map(|share| pods.saturating_sub(share.of(pods)));
        least.or(self.min_available.map(|share| share.of(pods)))
    }
}
