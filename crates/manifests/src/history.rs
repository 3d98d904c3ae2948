//! Finds the history in a snapshot, in a dump of its ConfigMaps, or in what `tenon history` has printed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value as Json;
use tenon_history::{Page, RECORDS_KEY, Record, VERSION, VERSION_KEY, is_page_name};

use crate::error::{Error, Problem, Warnings, quoted};
use crate::object::title;
use crate::source::File;
use crate::tree::{self, Data, Value};

/// The kind of the output of `tenon history`.
pub const SAVED_HISTORY: &str = "History";

/// All the history in some files.
#[derive(Default)]
pub struct StoredHistory {
    /// Each record in each of its versions, with the namespace of its page. A saved one has none.
    pub records: Vec<(Option<String>, Record)>,
    /// The namespaces that have pages.
    pub namespaces: BTreeSet<String>,
    /// Whether there is a page or a saved history, be it empty.
    pub is_found: bool,
    /// When it was read from its cluster, if a file says so.
    pub taken_at: Option<Timestamp>,
    /// What has been left out.
    pub warnings: Warnings,
}

impl StoredHistory {
    pub(crate) fn read(&mut self, file: &File) -> Result<(), Error> {
        tree::parse(file, &mut |value| {
            self.document(file, &value);
            Ok(())
        })
    }

    fn document(&mut self, file: &File, value: &Value<'_>) {
        let text = |field| value.get(field).and_then(Value::text);
        let metadata = |field| value.get("metadata")?.get(field)?.text();
        match text("kind") {
            // The items of a ConfigMapList have no kind.
            Some("ConfigMap") | None if metadata("name").is_some_and(is_page_name) => {
                self.page(file, value, metadata("namespace").unwrap_or("default"));
            }
            Some(SAVED_HISTORY) => self.saved(file, value),
            _ => value.get("items").unwrap_or(value).items().iter().for_each(|item| self.document(file, item)),
        }
        self.taken_at = self.taken_at.max(text("takenAt").and_then(|time| time.parse().ok()));
    }

    fn page(&mut self, file: &File, value: &Value<'_>, namespace: &str) {
        let data = |key| value.get("data").and_then(|data| data.get(key)?.text()).unwrap_or_default().to_owned();
        let page = Page { version: data(VERSION_KEY), text: data(RECORDS_KEY) };
        let error = |problem| file.error(Some(&title("ConfigMap", value)), problem);
        self.is_found = true;
        self.namespaces.insert(namespace.into());
        if page.is_of_later_version() {
            return self.warnings.add(|| error(too_new(value, "data.version", &page.version)));
        }
        let (records, damaged) = page.read();
        if damaged > 0 {
            self.warnings.add(|| error(left_out(value, "data.records", damaged)));
        }
        self.records.extend(records.into_iter().map(|record| (Some(namespace.to_owned()), record)));
    }

    fn saved(&mut self, file: &File, value: &Value<'_>) {
        let version = value.get(VERSION_KEY).and_then(Value::text).unwrap_or_default();
        self.is_found = true;
        if (Page { version: version.into(), ..Page::default() }).is_of_later_version() {
            return self.warnings.add(|| file.error(None, too_new(value, VERSION_KEY, version)));
        }
        let (items, before) = (value.get(RECORDS_KEY).map(Value::items).unwrap_or_default(), self.records.len());
        self.records.extend(items.iter().filter_map(|item| Some((None, serde_json::from_value(json(item)).ok()?))));
        let damaged = before + items.len() - self.records.len();
        if damaged > 0 {
            self.warnings.add(|| file.error(None, left_out(value, RECORDS_KEY, damaged)));
        }
    }
}

fn too_new(value: &Value<'_>, field: &str, version: &str) -> Problem {
    let cause = format!("is {}, and this release reads {VERSION}, so its records are left out", quoted(version));
    value.problem(field, cause).hint("use the release that wrote it".to_owned())
}

fn left_out(value: &Value<'_>, field: &str, count: usize) -> Problem {
    value.problem(field, format!("{count} of its records cannot be read, and are left out"))
}

fn json(value: &Value<'_>) -> Json {
    match &value.data {
        Data::Null => Json::Null,
        Data::Bare(text) => serde_json::from_str(text).unwrap_or_else(|_| Json::from(&**text)),
        Data::Quoted(text) => Json::from(&**text),
        Data::List(items) => items.iter().map(json).collect(),
        Data::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), json(&entry.value))).collect(),
    }
}
