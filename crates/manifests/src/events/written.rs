//! A file of events.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::event::{Action, Entry, Event, Events, ImageFlaw, Interrupted, PodBehavior};
use crate::error::{Problem, quoted};
use crate::limits;
use crate::source::File;
use crate::tree::Field;

/// Each kind of event, with the fields that it may have besides `at`.
const KINDS: [(&str, &[&str]); 10] = [
    ("scale", &["replicas"]),
    ("restart", &[]),
    ("job", &["replicas", "seconds"]),
    ("pods", &["startSeconds", "stopSeconds", "ready"]),
    ("apply", &[]),
    ("delete", &[]),
    ("interrupt", &[]),
    ("soldOut", &["seconds"]),
    ("loseZone", &["seconds"]),
    ("newImage", &[]),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    seconds: f64,
    mean_bound: Option<f64>,
    #[serde(rename = "events")]
    _events: Option<IgnoredAny>,
}

/// Files to apply are found from `directory`.
pub(super) fn read(file: &File, root: &Field<'_>, directory: &Path) -> Result<Events, Problem> {
    let Header { seconds, mean_bound, .. } = root.decode()?;
    let most = limits::SIMULATED_TIME.as_secs();
    if !(1.0..=most as f64).contains(&seconds) {
        return Err(root
            .at("seconds")
            .problem(format_args!("must be from 1 to {most}, which is {} days", most / 86_400)));
    }
    if mean_bound.is_some_and(|bound| !(bound > 0.0 && bound.is_finite())) {
        return Err(root.at("meanBound").problem("must be a number of dollars an hour, above zero"));
    }
    let length = Duration::from_secs(seconds.ceil() as u64);
    let event = |entry: Field<'_>| {
        let (at, written) = (entry.at("at").decode::<f64>()?, entry.at("at"));
        if !(0.0..length.as_secs_f64()).contains(&at) {
            return Err(written
                .problem(format_args!("{at} is not within the round, which runs from 0 to under {seconds} seconds")));
        }
        let at = Duration::from_secs((at.ceil() as u64).min(length.as_secs() - 1));
        Ok(Event { at, action: action(&entry, length - at, directory)?, entry: Entry::of(file, &entry) })
    };
    let during = root.at("events").items()?.into_iter().map(event).collect::<Result<_, _>>()?;
    Ok(Events { length, mean_bound, during, ..Events::default() })
}

/// `rest` is what is left of the round, and the time of a shortage that states none.
fn action(entry: &Field<'_>, rest: Duration, directory: &Path) -> Result<Action, Problem> {
    let kind = kind(entry)?;
    let subject: String = entry.at(kind).decode()?;
    let time = |name| {
        let (field, most) = (entry.at(name), limits::SIMULATED_TIME);
        let time = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= most);
        let refuse = || field.problem(format_args!("must be from 0 to {} seconds", most.as_secs()));
        field.get::<f64>()?.map(|seconds| time(seconds).ok_or_else(refuse)).transpose()
    };
    let replicas = entry.at("replicas");
    let count = replicas.count()?;
    if count.is_some_and(|count| count > limits::SIMULATED_PODS) {
        return Err(replicas.problem(format_args!("is past the limit of {} pods", limits::SIMULATED_PODS)));
    }
    Ok(match kind {
        "scale" => Action::Scale(subject.into(), count.ok_or_else(|| replicas.problem("is missing"))?),
        "restart" => Action::Restart(subject),
        "job" => Action::Job { workload: subject, pods: count, run_time: time("seconds")? },
        "pods" => {
            let (start_time, stop_time) = (time("startSeconds")?, time("stopSeconds")?);
            Action::Pods(subject, PodBehavior { start_time, stop_time, becomes_ready: entry.at("ready").get()? })
        }
        "apply" => Action::Apply(directory.join(subject)),
        "delete" => Action::Delete(subject),
        "interrupt" => {
            let percent = subject.strip_suffix('%').and_then(|it| it.parse().ok()).filter(|percent| *percent <= 100);
            let interrupted = percent.map(Interrupted::Percent).or(subject.parse().ok().map(Interrupted::Count));
            let cause = format_args!("{} is neither a count of instances nor a percentage", quoted(&subject));
            Action::Interrupt(interrupted.ok_or_else(|| entry.at(kind).problem(cause))?)
        }
        "newImage" => Action::NewImage(match &*subject {
            "good" => None,
            "nodesNeverReady" => Some(ImageFlaw::NodesNeverReady),
            "podsNeverReady" => Some(ImageFlaw::PodsNeverReady),
            _ => {
                let cause = format_args!("{} is none of good, nodesNeverReady and podsNeverReady", quoted(&subject));
                return Err(entry.at(kind).problem(cause));
            }
        }),
        "soldOut" => Action::SoldOut(subject, time("seconds")?.unwrap_or(rest)),
        _ => Action::LoseZone(subject, time("seconds")?.unwrap_or(rest)),
    })
}

/// The one kind that the entry names. It may have no field of another's.
fn kind(entry: &Field<'_>) -> Result<&'static str, Problem> {
    let (keys, all) = (entry.keys(), KINDS.map(|(kind, _)| kind));
    let Some((kind, fields)) = KINDS.into_iter().find(|(kind, _)| keys.iter().any(|key| key == kind)) else {
        let hint = keys.iter().find_map(|key| crate::suggest::did_you_mean(key, all));
        return Err(entry.problem(format_args!("must have one of {}", all.join(", "))).hint(hint));
    };
    match keys.iter().find(|key| !["at", kind].contains(&key.as_str()) && !fields.contains(&key.as_str())) {
        Some(key) => {
            let hint = crate::suggest::did_you_mean(key, fields.iter().copied());
            Err(entry.problem(format_args!("{} is not a field of an event that has {kind}", quoted(key))).hint(hint))
        }
        None => Ok(kind),
    }
}
