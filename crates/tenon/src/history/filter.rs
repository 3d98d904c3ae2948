//! Which records answer a question.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tenon_history::{Action, EvictedPod, Record, workload_name};

use crate::subject::{Kind, Subject};

/// The value of `--since` or `--until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Moment {
    At(Timestamp),
    Ago(Duration),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A time of day without an offset is refused, since its zone would be a guess.
        let date = || {
            Some(
                text.parse::<Date>()
                    .ok()
                    .filter(|it| it.to_string() == text)?
                    .to_zoned(TimeZone::UTC)
                    .ok()?
                    .timestamp(),
            )
        };
        let with_days = || {
            let (days, rest) = text.split_once('d')?;
            let rest = if rest.is_empty() { Duration::ZERO } else { tenon_api::parse_go_duration(rest)? };
            Duration::from_hours(24).checked_mul(days.parse().ok()?)?.checked_add(rest)
        };
        let age = || tenon_api::parse_go_duration(text).or_else(with_days).map(Self::Ago);
        let moment = text.parse().ok().or_else(date).map(Self::At).or_else(age);
        moment.ok_or("write a time with its offset, as in 2026-01-31T03:00:00Z, a date, or an age such as 90m or 7d")
    }
}

impl Moment {
    pub(super) fn time(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(age) => now.checked_sub(age).unwrap_or(Timestamp::MIN),
        }
    }
}

pub(super) enum Topic {
    Everything,
    /// By the name of its Node or of its claim.
    Node(String),
    Pool(String),
    Workload(String),
    /// All the workloads of one.
    Namespace(String),
    Pod {
        namespace: String,
        name: String,
    },
}

impl Topic {
    /// `chosen` is the namespace of `-n`, and `usual` that of the context.
    pub(super) fn new(subject: Option<Subject>, chosen: Option<&str>, usual: &str) -> Self {
        let Some(Subject { kind, namespace, name }) = subject else {
            return chosen.map_or(Self::Everything, |namespace| Self::Namespace(namespace.into()));
        };
        let namespace = namespace.unwrap_or_else(|| chosen.unwrap_or(usual).into());
        match kind {
            Kind::Node => Self::Node(name),
            Kind::NodePool => Self::Pool(name),
            Kind::Workload(kind) => Self::Workload(workload_name(kind, &namespace, &name)),
            Kind::Pod => Self::Pod { namespace, name },
        }
    }

    fn is_about(&self, record: &Record) -> bool {
        let (instance, mut workloads) = (&record.instance, record.workloads.keys());
        match self {
            Self::Everything => true,
            Self::Node(name) => [&instance.node, &instance.node_claim].into_iter().flatten().any(|it| it == name),
            Self::Pool(name) => instance.node_pool.as_ref() == Some(name),
            Self::Workload(name) => record.workloads.contains_key(name),
            Self::Namespace(name) => workloads.any(|workload| workload.split('/').nth(1) == Some(name)),
            Self::Pod { namespace, name } => {
                record.pods.iter().any(|pod| self.picks(pod))
                    || record.workloads.contains_key(&workload_name("Pod", namespace, name))
            }
        }
    }

    pub(super) fn select(&self, mut records: Vec<Record>) -> Vec<Record> {
        // A launch may have been recorded without its Node's name. And a move has evicted a node's pods before it deletes
        // the node, so the removal does not name their workloads.
        let is_node = matches!(self, Self::Node(_));
        let leads = records.iter().filter(|it| self.is_about(it) && (is_node || it.action == Action::Evicted));
        let claims: BTreeSet<String> = leads.filter_map(|record| record.instance.node_claim.clone()).collect();
        records.retain(|record| {
            let follows = is_node || matches!(record.action, Action::Removing | Action::Removed);
            self.is_about(record)
                || (follows && record.instance.node_claim.as_ref().is_some_and(|it| claims.contains(it)))
        });
        records
    }

    /// The pods of an eviction that the question is about. A question about many nodes is about no single pod.
    pub(super) fn picks(&self, pod: &EvictedPod) -> bool {
        match self {
            Self::Everything | Self::Pool(_) | Self::Namespace(_) => false,
            Self::Node(_) => true,
            Self::Workload(name) => pod.workload == *name,
            Self::Pod { namespace, name } => {
                pod.namespace() == namespace && (pod.name == *name || pod.successor.as_ref() == Some(name))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_a_date_or_an_age() {
        let now: Timestamp = "2026-01-31T12:00:00Z".parse().unwrap();
        let time = |text: &str| text.parse::<Moment>().ok().map(|moment| moment.time(now).to_string());
        for text in ["2026-01-30T01:00:00+01:00", "2026-01-30", "36h", "1d12h"] {
            assert_eq!(time(text).as_deref(), Some("2026-01-30T00:00:00Z"), "{text}");
        }
        assert_eq!(time("4000000000d"), Some(Timestamp::MIN.to_string()));
        for text in ["", "7", "d", "-1h", "03:12", "2026-01-30T03:12:00", "1.5d", "yesterday"] {
            assert_eq!(time(text), None, "{text}");
        }
    }
}
