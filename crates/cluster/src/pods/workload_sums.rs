//! What the pods of each workload add up to. Finished and terminating pods are left out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tenon_model::{PodShape, Resources, Text};

use super::PodRecord;
use super::record::Age;
use crate::workload::Workload;

/// A workload's pods, by whether they are Ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadyCount {
    /// Those that are.
    pub ready: u32,
    /// The others, bound or not.
    pub unready: u32,
}

impl ReadyCount {
    /// Whether pods that were Ready `before` have given way to pods that are not. A scale-down leaves no more unready
    /// pods, and a scale-up no fewer Ready ones, so neither counts.
    pub fn is_short_of(self, before: Self) -> bool {
        self.ready < before.ready && self.unready > before.unready
    }

    /// What must be reached again if both must.
    pub fn stricter(self, other: Self) -> Self {
        Self { ready: self.ready.max(other.ready), unready: self.unready.min(other.unready) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct WorkloadSums {
    by_workload: HashMap<Arc<Workload>, Sums>,
    /// The ReplicaSets that have pods, by the namespace and the name of their Deployment.
    revisions: HashMap<(Text, Text), Vec<Arc<Workload>>>,
}

#[derive(Debug, Default)]
struct Sums {
    deployment: Option<(Text, Text)>,
    bound: u32,
    count: ReadyCount,
    /// The names of the pods that are bound and not Ready.
    starting: BTreeMap<Age, Text>,
    /// A pod for each distinct set of requests, and how many have it. Only a resize or a rollout makes a second.
    requests: Vec<(Arc<PodShape>, u32)>,
}

impl Sums {
    fn position(&self, shape: &Arc<PodShape>) -> Option<usize> {
        self.requests.iter().position(|(known, _)| Arc::ptr_eq(known, shape) || known.requests == shape.requests)
    }
}

impl WorkloadSums {
    pub(super) fn add(&mut self, PodRecord { info: pod, age, .. }: &PodRecord) {
        let Some(workload) = pod.workload.as_ref().filter(|_| pod.is_active()) else { return };
        let sums = self.by_workload.entry(workload.clone()).or_insert_with(|| {
            let deployment = pod.deployment().map(|name| (pod.namespace.clone(), Text::from(name)));
            deployment.iter().for_each(|key| self.revisions.entry(key.clone()).or_default().push(workload.clone()));
            Sums { deployment, ..Sums::default() }
        });
        sums.bound += u32::from(pod.node.is_some());
        *(if pod.ready { &mut sums.count.ready } else { &mut sums.count.unready }) += 1;
        if pod.node.is_some() && !pod.ready {
            sums.starting.insert(*age, pod.name.clone());
        }
        match sums.position(&pod.profile.shape) {
            Some(known) => sums.requests[known].1 += 1,
            None => sums.requests.push((pod.profile.shape.clone(), 1)),
        }
    }

    pub(super) fn remove(&mut self, PodRecord { info: pod, age, .. }: &PodRecord) {
        let Some(workload) = pod.workload.as_ref().filter(|_| pod.is_active()) else { return };
        let Some(sums) = self.by_workload.get_mut(workload) else { return };
        sums.bound -= u32::from(pod.node.is_some());
        *(if pod.ready { &mut sums.count.ready } else { &mut sums.count.unready }) -= 1;
        sums.starting.remove(age);
        if let Some(known) = sums.position(&pod.profile.shape) {
            sums.requests[known].1 -= 1;
        }
        sums.requests.retain(|(_, pods)| *pods > 0);
        if sums.requests.is_empty()
            && let Some(key) = self.by_workload.remove(workload).and_then(|sums| sums.deployment)
            && let Some(revisions) = self.revisions.get_mut(&key)
        {
            revisions.retain(|other| other != workload);
            if revisions.is_empty() {
                self.revisions.remove(&key);
            }
        }
    }

    pub(crate) fn bound(&self, workload: &Workload) -> u32 {
        self.by_workload.get(workload).map_or(0, |sums| sums.bound)
    }

    pub(crate) fn count(&self, workload: &Workload) -> ReadyCount {
        self.by_workload.get(workload).map(|sums| sums.count).unwrap_or_default()
    }

    /// The same with the other ReplicaSets of its Deployment.
    pub(crate) fn count_of_all_revisions(&self, workload: &Workload) -> ReadyCount {
        let Some(sums) = self.by_workload.get(workload) else { return ReadyCount::default() };
        let Some(revisions) = sums.deployment.as_ref().and_then(|key| self.revisions.get(key)) else {
            return sums.count;
        };
        revisions.iter().map(|set| self.count(set)).fold(ReadyCount::default(), |sum, own| ReadyCount {
            ready: sum.ready + own.ready,
            unready: sum.unready + own.unready,
        })
    }

    /// The name of the newest pod that is bound and not Ready.
    pub(crate) fn newest_starting(&self, workload: &Workload) -> Option<&Text> {
        self.by_workload.get(workload)?.starting.values().next_back()
    }

    /// The most that any of the workload's pods asks for of each resource, unless they all ask for the same.
    pub(crate) fn largest_requests(&self, workload: &Workload) -> Option<Resources> {
        let distinct = &self.by_workload.get(workload).filter(|sums| sums.requests.len() > 1)?.requests;
        let mut largest = Resources::default();
        distinct.iter().for_each(|(shape, _)| largest.raise_to(&shape.requests));
        Some(largest)
    }
}
