//! The search for devices. Like kube-scheduler's, it takes requests, alternatives and devices in order, and backtracks.

use std::sync::Arc;

use tenon_model::{Attribute, Device, Text};

use crate::selector::{Selector, SelectorError};

/// Kubernetes' limit on the devices of one claim.
pub const MOST_IN_A_CLAIM: usize = 32;
const MOST_STEPS: u32 = 20_000;

/// How many devices a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// So many.
    Exactly(usize),
    /// Every one on the node that passes the selectors. There must be one, and all must be free.
    All,
}

/// One way to meet a request.
#[derive(Clone, Debug)]
pub struct Alternative {
    /// The number of its claim among the pod's.
    pub claim: usize,
    /// The number of its request within the claim.
    pub request: usize,
    /// Those of its class, and then its own.
    pub selectors: Vec<Arc<Selector>>,
    /// See [`Count`].
    pub count: Count,
    /// The constraints on its devices, as indexes into [`DeviceRequests::matched_attributes`].
    pub constraints: Vec<usize>,
}

/// All that one pod's claims ask for.
#[derive(Clone, Debug, Default)]
pub struct DeviceRequests {
    /// In order of claim, request and preference.
    pub alternatives: Vec<Alternative>,
    /// For each constraint, the attribute in which its devices must be equal.
    pub matched_attributes: Vec<Text>,
}

/// One allocated device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    /// An index into [`DeviceRequests::alternatives`].
    pub alternative: usize,
    /// An index into the node's devices.
    pub device: usize,
}

/// Why it cannot be said whether a node has the devices. It reads after the name of a claim.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllocationError {
    /// kube-scheduler gives the pod up on every node in that case.
    #[error("has a selector that {0}")]
    Selector(#[from] SelectorError),
    /// Only whole devices are modelled.
    #[error("selects a device that is shared or partitioned, which Tenon does not model")]
    Divided,
    /// The search was stopped.
    #[error("has requests and constraints that take more than {MOST_STEPS} steps to allocate")]
    TooManySteps,
}

impl Alternative {
    /// Whether the device passes all the selectors. Those after the first that it does not pass are not evaluated.
    pub fn matches(&self, device: &Device) -> Result<bool, AllocationError> {
        for selector in &self.selectors {
            if !selector.matches(device)? {
                return Ok(false);
            }
        }
        if device.is_divided { Err(AllocationError::Divided) } else { Ok(true) }
    }
}

impl DeviceRequests {
    /// The devices that the pod would get, if any. `taken` says of each device whether it is in use.
    pub fn allocate(&self, devices: &[Arc<Device>], taken: &[bool]) -> Result<Option<Vec<Pick>>, AllocationError> {
        let mut kinds: Vec<Kind<'_>> = Vec::new();
        let kind_of = devices.iter().map(|device| {
            let kind = Kind {
                verdicts: self.alternatives.iter().map(|alternative| alternative.matches(device)).collect(),
                values: self.matched_attributes.iter().map(|name| device.attribute(name)).collect(),
            };
            kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
                kinds.push(kind);
                kinds.len() - 1
            })
        });
        let (kind_of, alternatives) = (kind_of.collect(), &self.alternatives[..]);
        let mut search = Search { alternatives, kinds, kind_of, taken: taken.into(), picks: Vec::new(), steps: 0 };
        Ok(search.requests_from(0)?.then_some(search.picks))
    }
}

/// All that the search can tell of a device. Those of one kind can take each other's places.
#[derive(PartialEq)]
struct Kind<'a> {
    /// For each alternative.
    verdicts: Vec<Result<bool, AllocationError>>,
    /// For each constraint.
    values: Vec<Option<&'a Attribute>>,
}

struct Search<'a> {
    alternatives: &'a [Alternative],
    kinds: Vec<Kind<'a>>,
    kind_of: Vec<usize>,
    taken: Vec<bool>,
    picks: Vec<Pick>,
    steps: u32,
}

impl Search<'_> {
    /// Meets the request whose first alternative this is, and all later ones.
    fn requests_from(&mut self, first: usize) -> Result<bool, AllocationError> {
        let mut requests = self.alternatives[first..].chunk_by(|a, b| (a.claim, a.request) == (b.claim, b.request));
        let Some(next) = requests.next().map(|own| first + own.len()) else { return Ok(true) };
        for alternative in first..next {
            let is_met = match self.alternatives[alternative].count {
                Count::All => self.all(alternative, next)?,
                Count::Exactly(count) => {
                    self.is_within_limit(alternative, count) && self.some(alternative, count, Vec::new(), next)?
                }
            };
            if is_met {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_within_limit(&self, alternative: usize, more: usize) -> bool {
        let claim = self.alternatives[alternative].claim;
        let own = self.picks.iter().filter(|pick| self.alternatives[pick.alternative].claim == claim);
        own.count().saturating_add(more) <= MOST_IN_A_CLAIM
    }

    /// A kind that has led nowhere is in `tried`. It would do no better as a later pick for this alternative.
    fn some(
        &mut self,
        alternative: usize,
        count: usize,
        mut tried: Vec<usize>,
        next: usize,
    ) -> Result<bool, AllocationError> {
        if count == 0 {
            return self.requests_from(next);
        }
        for device in 0..self.kind_of.len() {
            let kind = self.kind_of[device];
            if self.taken[device] || tried.contains(&kind) {
                continue;
            }
            if self.kinds[kind].verdicts[alternative].clone()? && self.take(Pick { alternative, device })? {
                if self.some(alternative, count - 1, tried.clone(), next)? {
                    return Ok(true);
                }
                self.give_back(self.picks.len() - 1);
            }
            tried.push(kind);
        }
        Ok(false)
    }

    fn all(&mut self, alternative: usize, next: usize) -> Result<bool, AllocationError> {
        let mut matching = Vec::new();
        for (device, &kind) in self.kind_of.iter().enumerate() {
            matching.extend(self.kinds[kind].verdicts[alternative].clone()?.then_some(device));
        }
        let before = self.picks.len();
        let mut is_met = !matching.is_empty() && self.is_within_limit(alternative, matching.len());
        for device in matching {
            is_met = is_met && !self.taken[device] && self.take(Pick { alternative, device })?;
        }
        if is_met && self.requests_from(next)? {
            return Ok(true);
        }
        self.give_back(before);
        Ok(false)
    }

    /// Takes the device unless a constraint forbids it.
    fn take(&mut self, pick: Pick) -> Result<bool, AllocationError> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(AllocationError::TooManySteps);
        }
        let holds = |constraint: &usize| {
            let value = |pick: &Pick| self.kinds[self.kind_of[pick.device]].values[*constraint];
            let first = self.picks.iter().find(|it| self.alternatives[it.alternative].constraints.contains(constraint));
            value(&pick).is_some() && first.is_none_or(|first| value(first) == value(&pick))
        };
        let is_allowed = self.alternatives[pick.alternative].constraints.iter().all(holds);
        if is_allowed {
            self.taken[pick.device] = true;
            self.picks.push(pick);
        }
        Ok(is_allowed)
    }

    /// Undoes all picks but the first so many.
    fn give_back(&mut self, kept: usize) {
        self.picks.drain(kept..).for_each(|pick| self.taken[pick.device] = false);
    }
}
