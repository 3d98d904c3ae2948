//! What the fake cloud gets wrong on purpose.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use tenon_api::{check_label_key, check_label_value};
use tenon_model::{CapacityType, Offering};

/// What instances boot unless a fault says otherwise.
pub(crate) const FIRST_IMAGE: &str = "fake-image-1";
const MAX_BYTES: usize = 16 * 1024;
const MAX_DELAY: Duration = Duration::from_secs(3600);
const DELAY_FORM: &str = "a duration of at most 1h, such as 5s";

/// Faults to inject, parsed from `NAME=VALUE` entries with commas or white space between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Faults {
    sold_out: Vec<OfferingPattern>,
    /// The reason for each claim, by its name.
    pub(crate) drifted: BTreeMap<String, String>,
    /// For each claim, by its name, the time from the warning to the end of its instance.
    pub(crate) interrupted: BTreeMap<String, Duration>,
    image: Option<String>,
    pub(crate) images_with_unready_nodes: BTreeSet<String>,
    pub(crate) images_with_unready_pods: BTreeSet<String>,
    pub(crate) pods: PodFaults,
    pub(crate) launch_delay: Duration,
    pub(crate) failed_launches: Times,
    pub(crate) lost_replies: Times,
    pub(crate) unregistered_nodes: Times,
    pub(crate) unready_nodes: Times,
    pub(crate) unready_pods_on_new_nodes: Times,
    pub(crate) failed_listings: Times,
    pub(crate) failed_terminations: Times,
}

/// What keeps the containers of a pod from being ready.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodFaults {
    pub(crate) start_time: Duration,
    unready: Vec<PodSelector>,
}

impl PodFaults {
    pub(crate) fn keeps_unready(&self, labels: &BTreeMap<String, String>) -> bool {
        let has = |(key, wanted): &(String, Option<String>)| {
            labels.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        };
        self.unready.iter().any(|selector| selector.0.iter().all(has))
    }
}

/// Why a text is not a list of faults.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FaultsError {
    /// The text is over the limit.
    #[error("the list of faults is longer than {MAX_BYTES} bytes")]
    TooLong,
    /// An entry is wrong.
    #[error("fault {entry:?}: expected {expected}")]
    BadEntry {
        /// The entry.
        entry: String,
        /// What would be right.
        expected: &'static str,
    },
}

impl Faults {
    /// The one that every NodeClass selects.
    pub(crate) fn image(&self) -> &str {
        self.image.as_deref().unwrap_or(FIRST_IMAGE)
    }

    pub(crate) fn is_sold_out(&self, instance_type: &str, offering: &Offering) -> bool {
        self.sold_out.iter().any(|pattern| {
            pattern.instance_type.as_deref().is_none_or(|name| name == instance_type)
                && pattern.zone.as_deref().is_none_or(|zone| zone == &*offering.zone)
                && pattern.capacity_type.is_none_or(|wanted| wanted == offering.capacity_type)
        })
    }

    fn add(&mut self, entry: &str) -> Result<(), &'static str> {
        let (name, value) = entry.split_once('=').ok_or("NAME=VALUE")?;
        match name {
            "sold-out" => self.sold_out.push(value.parse()?),
            "drifted" => self.drifted.extend([parse_drift(value).ok_or("CLAIM/REASON, the reason in letters")?]),
            "interrupt" => {
                self.interrupted.extend([parse_interruption(value).ok_or("CLAIM/DURATION, of at most 1h")?]);
            }
            "pod-start-time" => self.pods.start_time = parse_delay(value).ok_or(DELAY_FORM)?,
            "unready-pods" => self.pods.unready.push(value.parse()?),
            "unready-pods-on-new-nodes" => self.unready_pods_on_new_nodes = value.parse()?,
            "image" => self.image = Some(parse_image(value)?),
            "unready-nodes-on-image" => self.images_with_unready_nodes.extend([parse_image(value)?]),
            "unready-pods-on-image" => self.images_with_unready_pods.extend([parse_image(value)?]),
            "launch-delay" => self.launch_delay = parse_delay(value).ok_or(DELAY_FORM)?,
            "failed-launches" => self.failed_launches = value.parse()?,
            "lost-replies" => self.lost_replies = value.parse()?,
            "unregistered-nodes" => self.unregistered_nodes = value.parse()?,
            "unready-nodes" => self.unready_nodes = value.parse()?,
            "failed-listings" => self.failed_listings = value.parse()?,
            "failed-terminations" => self.failed_terminations = value.parse()?,
            _ => {
                return Err("one of sold-out, drifted, interrupt, launch-delay, failed-launches, lost-replies, \
                     unregistered-nodes, unready-nodes, pod-start-time, unready-pods, unready-pods-on-new-nodes, \
                     image, unready-nodes-on-image, unready-pods-on-image, failed-listings and failed-terminations");
            }
        }
        Ok(())
    }
}

impl FromStr for Faults {
    type Err = FaultsError;

    fn from_str(text: &str) -> Result<Self, FaultsError> {
        if text.len() > MAX_BYTES {
            return Err(FaultsError::TooLong);
        }
        let mut faults = Self::default();
        for entry in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty()) {
            faults.add(entry).map_err(|expected| FaultsError::BadEntry { entry: entry.into(), expected })?;
        }
        Ok(faults)
    }
}

fn parse_image(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && check_label_value(text).is_ok();
    is_name.then(|| text.into()).ok_or("a name of at most 63 letters, digits, dots and dashes")
}

fn parse_drift(text: &str) -> Option<(String, String)> {
    let (claim, reason) = text.split_once('/')?;
    let is_word = !reason.is_empty() && reason.bytes().all(|byte| byte.is_ascii_alphabetic());
    (is_word && !claim.is_empty()).then(|| (claim.into(), reason.into()))
}

fn parse_interruption(text: &str) -> Option<(String, Duration)> {
    let (claim, notice) = text.split_once('/').filter(|(claim, _)| !claim.is_empty())?;
    Some((claim.into(), parse_delay(notice)?))
}

fn parse_delay(text: &str) -> Option<Duration> {
    tenon_api::parse_go_duration(text).filter(|delay| *delay <= MAX_DELAY)
}

/// How many more times a fault happens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Times(u64);

impl Times {
    /// Whether it happens this time.
    pub(crate) fn happens(&mut self) -> bool {
        let happens = self.0 > 0;
        self.0 = self.0.saturating_sub(1);
        happens
    }
}

impl FromStr for Times {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "all" { Ok(Self(u64::MAX)) } else { text.parse().map(Self).map_err(|_| "a count, or all") }
    }
}

/// The labels that a pod must have, each with its value unless any will do.
#[derive(Clone, Debug, PartialEq, Eq)]
struct PodSelector(Vec<(String, Option<String>)>);

impl FromStr for PodSelector {
    type Err = &'static str;

    /// Kubernetes' comma is not free, since it ends an entry.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let label = |term: &str| {
            let (key, value) = term.split_once('=').map_or((term, None), |(key, value)| (key, Some(value)));
            let is_valid = check_label_key(key).is_ok() && value.is_none_or(|value| check_label_value(value).is_ok());
            is_valid.then(|| (key.to_owned(), value.map(str::to_owned)))
        };
        let labels: Option<_> = text.split('&').map(label).collect();
        labels.map(Self).ok_or("a label as KEY=VALUE or KEY, or several with & between them")
    }
}

/// `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
struct OfferingPattern {
    instance_type: Option<String>,
    zone: Option<String>,
    capacity_type: Option<CapacityType>,
}

impl FromStr for OfferingPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "TYPE/ZONE/CAPACITY-TYPE, each part a whole name or *";
        let parts: Vec<&str> = text.split('/').collect();
        let [instance_type, zone, capacity_type] = parts[..] else { return Err(FORM) };
        if parts.iter().any(|part| part.is_empty() || (part.contains('*') && *part != "*")) {
            return Err(FORM);
        }
        let named = |part: &str| (part != "*").then(|| part.to_owned());
        let capacity_type = named(capacity_type)
            .map(|name| CapacityType::parse(&name).ok_or("the capacity type on-demand, spot, reserved or *"))
            .transpose()?;
        Ok(Self { instance_type: named(instance_type), zone: named(zone), capacity_type })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counted_fault_strikes_that_many_times() {
        let mut faults: Faults = "failed-launches=2,\n lost-replies=all launch-delay=1m30s".parse().unwrap();
        assert_eq!([(); 3].map(|()| faults.failed_launches.happens()), [true, true, false]);
        assert_eq!([(); 3].map(|()| faults.lost_replies.happens()), [true; 3]);
        assert!(!faults.failed_listings.happens());
        assert_eq!(faults.launch_delay, Duration::from_secs(90));
    }

    #[test]
    fn a_pod_stays_unready_if_it_has_all_the_labels_of_any_selector() {
        let faults: Faults = "unready-pods=app=web&canary,unready-pods=app=api".parse().unwrap();
        for (labels, expected) in [
            (&[("app", "web"), ("canary", "1")][..], true),
            (&[("app", "web")], false),
            (&[("app", "api")], true),
            (&[("app", "db"), ("canary", "1")], false),
        ] {
            let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            assert_eq!(faults.pods.keeps_unready(&labels), expected, "{labels:?}");
        }
    }

    #[test]
    fn a_bad_entry_is_named_in_the_error() {
        let entries = [
            "oops",
            "oops=1",
            "failed-launches=-1",
            "launch-delay=-1s",
            "launch-delay=2h",
            "image=",
            "unready-pods-on-image=a/b",
            "drifted=claim",
            "drifted=claim/two-words",
            "interrupt=claim",
            "interrupt=/2m",
            "interrupt=claim/2h",
            "pod-start-time=soon",
            "unready-pods=",
            "unready-pods=app!=web",
            "unready-pods=app=web&",
            "sold-out=a/b",
            "sold-out=general*/*/*",
            "sold-out=*/*/cheap",
        ];
        for entry in entries {
            let error = format!("lost-replies=1,{entry}").parse::<Faults>().unwrap_err();
            assert!(error.to_string().starts_with(&format!("fault {entry:?}: expected")), "{error}");
        }
        assert_eq!(",".repeat(MAX_BYTES + 1).parse::<Faults>(), Err(FaultsError::TooLong));
    }
}
