//! What happens during a simulation: a file of events, or a history of replica counts from Prometheus.

mod event;
mod prometheus;
mod written;

use std::path::Path;

pub use event::{Action, Event, Events, ImageFlaw, Interrupted, PodBehavior};

use self::prometheus::Histories;
use crate::error::{Error, Place, Problem};
use crate::limits;
use crate::source::Source;
use crate::tree::{self, Decoder, Field, Strictness};

impl Events {
    /// Those of all these files. Histories keep their own times, and files of events start with the earliest of them. A
    /// round is as long as the longest.
    pub fn read(sources: &[Source]) -> Result<Self, Error> {
        let (mut files, mut histories) = (Vec::new(), Histories::default());
        for source in sources {
            files.push((source, read_one(source, &mut histories)?));
        }
        let mut all = histories.into_events();
        for (source, more) in files {
            (all.length, all.mean_bound) = (all.length.max(more.length), all.mean_bound.or(more.mean_bound));
            all.during.extend(more.during);
            let applies = all.during.iter().filter(|event| matches!(event.action, Action::Apply(_))).count();
            for (count, limit, what) in
                [(all.during.len(), limits::EVENTS, "events"), (applies, limits::APPLIES, "applies")]
            {
                if count > limit {
                    let cause = format_args!("brings the {what} to {count}, past the limit of {limit}");
                    return Err(Place::file(source).error(Problem::new(cause)));
                }
            }
        }
        all.during.sort_by_key(|event| event.at);
        Ok(all)
    }
}

/// A history is added to `histories`, and has no events of its own.
fn read_one(source: &Source, histories: &mut Histories) -> Result<Events, Error> {
    let (file, mut events) = (source.read()?, None);
    let directory = match source {
        Source::Path(path) => path.parent().unwrap_or(Path::new("")),
        Source::Stdin => Path::new(""),
    };
    tree::parse(&file, &mut |value| {
        let decoder = Decoder::new(Strictness::Closed);
        let root = Field::root(&value, &decoder);
        let refuse = |cause: &str, hint: &str| Err(Problem::new(cause).at(value.offset).hint(hint.to_owned()));
        let outcome = match &events {
            _ if value.is_null() => return Ok(()),
            // The first fault stands, unless the parser goes on to find its cause.
            Some(Err(_)) => return Ok(()),
            _ if value.get("kind").is_some() => {
                refuse("is a Kubernetes object, not events", "manifests are given with -f")
            }
            _ if value.entries().is_empty() || value.get("at").is_some() => {
                refuse("must be a mapping with seconds and events", r#"such as {"seconds": 900, "events": []}"#)
            }
            Some(_) => refuse("holds more than one document", "give --events once for each file"),
            None if value.get("status").is_some() => {
                prometheus::read(&file, &root, histories).map(|()| Events::default())
            }
            None => written::read(&file, &root, directory),
        };
        events = Some(outcome);
        Ok(())
    })?;
    let events = events.unwrap_or_else(|| Err(Problem::new("is empty, and must have seconds and events")));
    events.map_err(|problem| file.error(None, problem))
}
