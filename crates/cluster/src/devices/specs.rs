//! What a ResourceClaim or its template asks for.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use k8s_openapi::api::resource::v1::{
    DeviceConstraint, DeviceRequest, DeviceSelector, DeviceSubRequest, ResourceClaimSpec,
};
use tenon_api::toolkit::quoted;
use tenon_devices::{Count, MOST_IN_A_CLAIM, Selector};
use tenon_model::Text;

use crate::convert::{items, stated};

/// Kubernetes' limits.
const MOST_ENTRIES: usize = 32;
const MOST_ALTERNATIVES: usize = 8;

pub(super) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// One parsed selector for each text.
#[derive(Debug, Default)]
pub(crate) struct Selectors(HashMap<Text, Arc<Selector>>);

impl Selectors {
    /// An error reads after the name of the object.
    pub(super) fn read(&mut self, list: &Option<Vec<DeviceSelector>>) -> Result<Vec<Arc<Selector>>, String> {
        let read = |entry: &DeviceSelector| {
            let selector = self.get(&entry.cel.as_ref().ok_or("has a selector without cel")?.expression);
            selector.defect().map_or(Ok(selector.clone()), |defect| Err(format!("has a selector that {defect}")))
        };
        at_most(items(list), MOST_ENTRIES, "selectors")?.iter().map(read).collect()
    }

    fn get(&mut self, text: &str) -> Arc<Selector> {
        if let Some(known) = self.0.get(text) {
            return known.clone();
        }
        // Those that nothing uses make way before the table grows.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, selector| Arc::strong_count(selector) > 1);
        }
        self.0.entry(text.into()).or_insert_with_key(|text| Arc::new(Selector::new(text.clone()))).clone()
    }
}

fn at_most<'a, T>(list: &'a [T], most: usize, what: &str) -> Result<&'a [T], String> {
    if list.len() > most { Err(format!("has {} {what}, and may have {most}", list.len())) } else { Ok(list) }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ClaimSpec {
    /// Equal for specs that ask for the same.
    pub(super) digest: u64,
    /// The alternatives of each request.
    pub(super) requests: Vec<Vec<AlternativeSpec>>,
    /// The attribute of each constraint.
    pub(super) matched_attributes: Vec<Text>,
    /// Why no node can be planned for it. It reads after the name of the object.
    pub(super) defect: Option<Text>,
}

#[derive(Debug, PartialEq)]
pub(super) struct AlternativeSpec {
    pub(super) class: Text,
    pub(super) selectors: Vec<Arc<Selector>>,
    pub(super) count: Count,
    /// Indexes into the claim's constraints.
    pub(super) constraints: Vec<usize>,
}

impl ClaimSpec {
    /// What is wrong with a spec is told to its pods, and harms no other.
    pub(crate) fn read(spec: &ResourceClaimSpec, selectors: &mut Selectors) -> Arc<Self> {
        let lists = spec.devices.as_ref().map(|devices| (items(&devices.requests), items(&devices.constraints)));
        let (requests, constraints) = lists.unwrap_or_default();
        let digest = digest(format!("{requests:?}{constraints:?}"));
        let read = Self::of(requests, constraints, selectors);
        Arc::new(Self { digest, ..read.unwrap_or_else(|cause| Self { defect: Some(cause.into()), ..Self::default() }) })
    }

    fn of(requests: &[DeviceRequest], constraints: &[DeviceConstraint], known: &mut Selectors) -> Result<Self, String> {
        let mut spec = Self::default();
        for constraint in at_most(constraints, MOST_ENTRIES, "constraints")? {
            let attribute = stated(&constraint.match_attribute).filter(|_| constraint.distinct_attribute.is_none());
            let attribute =
                attribute.ok_or("has a constraint other than matchAttribute, which Tenon does not model")?;
            if !attribute.contains('/') {
                return Err(format!("has the matchAttribute {}, which lacks its domain", quoted(attribute)));
            }
            spec.matched_attributes.push(attribute.into());
        }
        for request in at_most(requests, MOST_ENTRIES, "requests")? {
            let read = |stated: &DeviceSubRequest| {
                let full_name = format!("{}/{}", request.name, stated.name);
                let covers = |constraint: &&DeviceConstraint| match items(&constraint.requests) {
                    [] => true,
                    names => names.contains(&request.name) || names.contains(&full_name),
                };
                let own = constraints.iter().enumerate().filter(|(_, constraint)| covers(constraint));
                Ok(AlternativeSpec {
                    class: stated.device_class_name.as_str().into(),
                    selectors: known.read(&stated.selectors)?,
                    count: count(stated)?,
                    constraints: own.map(|(index, _)| index).collect(),
                })
            };
            spec.requests.push(alternatives(request)?.iter().map(read).collect::<Result<_, String>>()?);
        }
        let least = |it: &AlternativeSpec| if let Count::Exactly(count) = it.count { count } else { 1 };
        match spec.requests.iter().filter_map(|own| own.iter().map(least).min()).fold(0, usize::saturating_add) {
            ..=MOST_IN_A_CLAIM => Ok(spec),
            count => Err(format!("asks for {count} devices, and a claim may have at most {MOST_IN_A_CLAIM}")),
        }
    }
}

/// A request with `exactly` is taken as one with a single alternative.
fn alternatives(request: &DeviceRequest) -> Result<Vec<DeviceSubRequest>, String> {
    match (request.exactly.clone(), items(&request.first_available)) {
        (Some(exact), []) if exact.admin_access == Some(true) => {
            Err("asks for adminAccess, which Tenon does not model".into())
        }
        (Some(exact), []) => Ok(vec![DeviceSubRequest {
            name: String::new(),
            allocation_mode: exact.allocation_mode,
            capacity: exact.capacity,
            count: exact.count,
            device_class_name: exact.device_class_name,
            selectors: exact.selectors,
            tolerations: exact.tolerations,
        }]),
        (None, listed @ [_, ..]) => Ok(at_most(listed, MOST_ALTERNATIVES, "alternatives in one request")?.to_vec()),
        _ => Err(format!("has a request {} that needs either exactly or firstAvailable", quoted(&request.name))),
    }
}

fn count(request: &DeviceSubRequest) -> Result<Count, String> {
    if request.capacity.as_ref().is_some_and(|it| it.requests.as_ref().is_some_and(|amounts| !amounts.is_empty())) {
        return Err("asks for a share of a device's capacity, which Tenon does not model".into());
    }
    // The API server takes a count of 0 for one that is left out.
    let count = request.count.filter(|count| *count != 0).unwrap_or(1);
    match stated(&request.allocation_mode).unwrap_or("ExactCount") {
        "All" => Ok(Count::All),
        "ExactCount" => count.try_into().map(Count::Exactly).map_err(|_| format!("has a count of {count}, below zero")),
        other => Err(format!("has the allocationMode {}, which is neither ExactCount nor All", quoted(other))),
    }
}
