//! What happens during a simulation: a file of events, or a history of replica counts from Prometheus.

mod event;
mod prometheus;
mod written;

use std::path::Path;

pub use event::{Action, Event, Events, Interrupted, PodBehavior};

use crate::error::{Error, Place, Problem};
use crate::limits;
use crate::source::Source;
use crate::tree::{self, Decoder, Field, Strictness};

impl Events {
    /// Those of all these files, which start together. A round is as long as the longest.
    pub fn read(sources: &[Source]) -> Result<Self, Error> {
        let mut all = Self::default();
        for source in sources {
            let more = read_one(source)?;
            all.length = all.length.max(more.length);
            (all.mean_bound, all.starts_at) = (all.mean_bound.or(more.mean_bound), all.starts_at.or(more.starts_at));
            all.before.extend(more.before);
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

fn read_one(source: &Source) -> Result<Events, Error> {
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
            None if value.get("status").is_some() => prometheus::read(&file, &root),
            None => written::read(&file, &root, directory),
        };
        events = Some(outcome);
        Ok(())
    })?;
    let events = events.unwrap_or_else(|| Err(Problem::new("is empty, and must have seconds and events")));
    events.map_err(|problem| file.error(None, problem))
}
