//! Prometheus's answer to a range query over kube-state-metrics' replica counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::event::{Action, Entry, Event, Events};
use crate::error::{Problem, quoted};
use crate::limits;
use crate::source::File;
use crate::tree::Field;

/// The labels that name a workload, which are its kind in lower case.
const KINDS: [&str; 3] = ["deployment", "statefulset", "replicaset"];

/// One workload's counts, by the second since the epoch.
struct History {
    entry: Arc<Entry>,
    counts: BTreeMap<i64, u64>,
}

/// The series of one answer or of several.
#[derive(Default)]
pub(super) struct Histories {
    by_workload: BTreeMap<Arc<str>, History>,
    /// Prometheus's own, such as of a partial answer.
    warnings: Vec<String>,
}

pub(super) fn read(file: &File, root: &Field<'_>, all: &mut Histories) -> Result<(), Problem> {
    if root.at("status").or_default::<String>()? != "success" {
        let error: String = root.at("error").or_default()?;
        return Err(root.at("status").problem(format_args!("Prometheus has refused the query: {}", quoted(&error))));
    }
    let (kind, result) = (root.at("data.resultType"), root.at("data.result"));
    if kind.or_default::<String>()? != "matrix" {
        let hint = "ask /api/v1/query_range, with start, end and step".to_owned();
        return Err(kind.problem("must be matrix, which is the answer to a range query").hint(hint));
    }
    let mut has_samples = false;
    for series in result.items()? {
        // kube-state-metrics gives a workload a second series when it is itself restarted or replicated.
        let new = || History { entry: Entry::of(file, &series), counts: BTreeMap::new() };
        let history = all.by_workload.entry(workload(&series.at("metric"))?.into()).or_insert_with(new);
        for (time, count) in samples(&series.at("values"))? {
            history.counts.entry(time).and_modify(|known| *known = count.max(*known)).or_insert(count);
            has_samples = true;
        }
    }
    if !has_samples {
        let hint = "check the query's time range, and that Prometheus scrapes kube-state-metrics".to_owned();
        return Err(result.problem("is empty: the query has matched no series").hint(hint));
    }
    all.warnings.extend(root.at("warnings").or_default::<Vec<String>>()?);
    let times = all.times().ok_or_else(|| result.problem("has one sample of each series, and so covers no time"))?;
    let most = limits::SIMULATED_TIME.as_secs();
    if (times.last + times.step).abs_diff(times.first) > most {
        return Err(result.problem(format_args!("covers more than the limit of {} days", most / 86_400)));
    }
    Ok(())
}

/// In seconds since the epoch.
struct Times {
    first: i64,
    last: i64,
    step: i64,
}

impl Histories {
    fn times(&self) -> Option<Times> {
        let series = || self.by_workload.values().map(|history| history.counts.keys().copied());
        let step = series().flat_map(|times| times.clone().zip(times.skip(1)).map(|(a, b)| b - a)).min()?;
        Some(Times { first: series().flatten().min()?, last: series().flatten().max()?, step })
    }

    /// A workload has no pods before its first sample and after its last. In a gap it keeps its count.
    pub(super) fn into_events(self) -> Events {
        let Some(Times { first, last, step }) = self.times() else { return Events::default() };
        let since_first = |time: i64| Duration::from_secs(time.abs_diff(first));
        let (length, starts_at) = (since_first(last + step), Timestamp::from_second(first).ok());
        let mut events = Events { length, starts_at, warnings: self.warnings, ..Events::default() };
        for (name, History { entry, mut counts }) in self.by_workload {
            // Queries that were sent one after another are out of step by some seconds.
            if counts.first_key_value().is_none_or(|(time, _)| *time >= first + step) {
                counts.insert(first, 0);
            }
            let ends = counts.last_key_value().map(|(time, _)| time + step).filter(|end| *end <= last);
            counts.extend(ends.map(|end| (end, 0)));
            let mut known = None;
            for (time, count) in counts.into_iter().filter(|(_, count)| known.replace(*count) != Some(*count)) {
                let event =
                    Event { at: since_first(time), action: Action::Scale(name.clone(), count), entry: entry.clone() };
                if time < first + step { &mut events.before } else { &mut events.during }.push(event);
            }
        }
        events
    }
}

/// As `KIND/NAMESPACE/NAME`.
fn workload(labels: &Field<'_>) -> Result<String, Problem> {
    // A scrape that does not honour labels puts kube-state-metrics' own namespace in the first.
    let namespace = labels.entry("exported_namespace").or(labels.entry("namespace")).get::<String>()?;
    let kind = KINDS.into_iter().find(|kind| labels.entry(kind).is_present());
    let Some((kind, namespace)) = kind.zip(namespace) else {
        let hint = "query max by (namespace, deployment) (kube_deployment_spec_replicas)".to_owned();
        return Err(labels.problem(format_args!("must have namespace, and one of {}", KINDS.join(", "))).hint(hint));
    };
    Ok(format!("{kind}/{namespace}/{}", labels.entry(kind).decode::<String>()?))
}

fn samples(values: &Field<'_>) -> Result<Vec<(i64, u64)>, Problem> {
    let sample = |(index, pair): (usize, Vec<String>)| {
        let refuse = |cause: &str| values.problem(format_args!("sample {index} {cause}"));
        let [time, count] = &pair[..] else { return Err(refuse("must be a time and a value")) };
        let time = time.parse::<f64>().ok().filter(|time| (0.0..1e11).contains(time));
        let count = count.parse::<f64>().ok().filter(|count| (0.0..=limits::SIMULATED_PODS as f64).contains(count));
        let not_a_count = || refuse(&format!("is not a count of replicas from 0 to {}", limits::SIMULATED_PODS));
        Ok((
            time.ok_or_else(|| refuse("has no time in seconds since 1970"))? as i64,
            count.ok_or_else(not_a_count)?.ceil() as u64,
        ))
    };
    values.or_default::<Vec<Vec<String>>>()?.into_iter().enumerate().map(sample).collect()
}
