//! Amounts of resources as fixed-width integer vectors.

use std::array;
use std::collections::BTreeMap;

use tenon_model::{Pod, Resources, Text, keys};

/// The width of a vector. The last lane has no room anywhere, and stands for whatever has no lane of its own.
pub(crate) const LANES: usize = 12;
pub(crate) const NOWHERE: usize = LANES - 1;
/// The first lanes are always CPU, memory and pod slots.
pub(crate) const COMMON: usize = 3;
pub(crate) const MEMORY: usize = 1;
/// One whole unit, such as a pod slot. Lanes hold thousandths.
pub(crate) const UNIT: i64 = 1000;

/// The most room. Requests stop one above it, so that nothing overflows and a huge request fits nowhere.
const MOST: i64 = 1 << 61;
/// Stands in for a missing attach limit. A far larger figure would swamp the real ones when lanes are priced.
const MANY_VOLUMES: u32 = 4096;

/// An amount in each lane; never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Vector(pub(crate) [i64; LANES]);

impl Vector {
    /// Has no branch, so that it vectorises.
    #[inline]
    pub(crate) fn fits(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).fold(0, |signs, (size, room)| signs | room.wrapping_sub(*size)) >= 0
    }

    pub(crate) fn times_in(&self, room: &Self) -> u32 {
        let lanes = self.0.iter().zip(&room.0).filter(|(size, _)| **size > 0);
        lanes.map(|(size, room)| u32::try_from(room / size).unwrap_or(u32::MAX)).min().unwrap_or(u32::MAX)
    }

    #[inline]
    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self(array::from_fn(|lane| (self.0[lane] + other.0[lane]).min(MOST + 1)))
    }

    /// Stops at zero.
    #[inline]
    pub(crate) fn minus(&self, other: &Self) -> Self {
        Self(array::from_fn(|lane| (self.0[lane] - other.0[lane]).max(0)))
    }

    #[inline]
    pub(crate) fn times(&self, count: u32) -> Self {
        if count == 1 { *self } else { Self(self.0.map(|size| size.saturating_mul(count.into()).min(MOST + 1))) }
    }

    pub(crate) fn least(&self, other: &Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].min(other.0[lane])))
    }
}

/// What a lane counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Resource(Text),
    /// The volumes of one CSI driver. A volume that pods share counts once for each, which errs on the safe side.
    Attachments(Text),
}

impl Lane {
    pub(crate) fn name(&self) -> Text {
        match self {
            Self::Resource(name) => name.clone(),
            Self::Attachments(driver) => format!("{driver} volumes").into(),
        }
    }

    /// What a pod takes, lane by lane. A lane may come more than once.
    pub(crate) fn taken_by(pod: &Pod) -> impl Iterator<Item = (Self, i64)> {
        let requests = pod.profile.shape.requests.iter().map(|(name, amount)| (name, amount.millis()));
        let drivers = pod.volumes.iter().flat_map(|needs| &needs.volumes).filter_map(|volume| volume.driver.clone());
        (requests.filter(|(_, amount)| *amount > 0).map(|(name, amount)| (Self::Resource(name.clone()), amount)))
            .chain(drivers.map(|driver| (Self::Attachments(driver), UNIT)))
    }
}

/// The meaning of each lane in one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    /// What was asked for after the lanes ran out.
    crowded_out: Vec<Lane>,
}

impl Lanes {
    /// Lanes for what these pods take. `is_stated` says whether any machine has a figure for a lane; a resource without
    /// one cannot be had, and a driver without one has no limit.
    pub(crate) fn new<'a>(pods: impl Iterator<Item = &'a Pod>, is_stated: impl Fn(&Lane) -> bool) -> Self {
        let mut lanes: Vec<_> = [keys::CPU, keys::MEMORY, keys::PODS].map(|name| Lane::Resource(name.into())).into();
        let mut unstated = Vec::new();
        for (lane, _) in pods.flat_map(Lane::taken_by) {
            if !lanes.contains(&lane) && !unstated.contains(&lane) {
                if is_stated(&lane) { &mut lanes } else { &mut unstated }.push(lane);
            }
        }
        let crowded_out = lanes.split_off(lanes.len().min(NOWHERE));
        Self { lanes, crowded_out }
    }

    pub(crate) fn all(&self) -> &[Lane] {
        &self.lanes
    }

    /// Something that the pod needs and that found no lane.
    pub(crate) fn crowded_out(&self, pod: &Pod) -> Option<Lane> {
        Lane::taken_by(pod).map(|(lane, _)| lane).find(|lane| self.crowded_out.contains(lane))
    }

    pub(crate) fn size(&self, pod: &Pod) -> Vector {
        let mut size = Vector::default();
        for (lane, amount) in Lane::taken_by(pod) {
            match self.lanes.iter().position(|known| *known == lane) {
                Some(index) => size.0[index] = size.0[index].saturating_add(amount).min(MOST + 1),
                None if matches!(lane, Lane::Resource(_)) || self.crowded_out.contains(&lane) => size.0[NOWHERE] = 1,
                None => {}
            }
        }
        size
    }

    /// What is in use. Whatever has no lane is left out.
    pub(crate) fn load(&self, resources: &Resources, attached: &BTreeMap<Text, u32>) -> Vector {
        self.vector(resources, |driver| attached.get(driver).copied().unwrap_or(0))
    }

    pub(crate) fn room(&self, allocatable: &Resources, volume_limits: &BTreeMap<Text, u32>) -> Vector {
        self.vector(allocatable, |driver| volume_limits.get(driver).copied().unwrap_or(MANY_VOLUMES))
    }

    fn vector(&self, resources: &Resources, volumes: impl Fn(&Text) -> u32) -> Vector {
        let mut vector = Vector::default();
        for (amount, lane) in vector.0.iter_mut().zip(&self.lanes) {
            *amount = match lane {
                Lane::Resource(name) => resources.get(name).millis().clamp(0, MOST),
                Lane::Attachments(driver) => i64::from(volumes(driver)) * UNIT,
            };
        }
        vector
    }
}
