//! A ConfigMap of records, and how pages are read as one history.

use std::collections::HashMap;

use crate::record::Record;

/// The label that every page has.
pub const LABEL: &str = "tenon.sh/history";
/// The format that this release writes and reads.
pub const VERSION: u32 = 1;
/// The key of a page's format version.
pub const VERSION_KEY: &str = "version";
/// The key of its lines.
pub const RECORDS_KEY: &str = "records";
const NAME_PREFIX: &str = "tenon-history-";

/// The name of the ConfigMap at this place in the ring.
pub fn page_name(place: usize) -> String {
    format!("{NAME_PREFIX}{place}")
}

/// Whether a ConfigMap's name is that of a page.
pub fn is_page_name(name: &str) -> bool {
    name.strip_prefix(NAME_PREFIX).is_some_and(|place| place.parse::<usize>().is_ok())
}

/// A ConfigMap's data, as it was found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Under [`VERSION_KEY`].
    pub version: String,
    /// Under [`RECORDS_KEY`].
    pub text: String,
}

impl Page {
    /// Such a page is neither read nor written over. A version that is no number is taken for damage.
    pub fn is_of_later_version(&self) -> bool {
        self.version.trim().parse::<u64>().is_ok_and(|version| version > VERSION.into())
    }

    /// Its records, and the number of lines that are none.
    pub fn read(&self) -> (Vec<Record>, usize) {
        let lines = || self.text.lines().filter(|line| !line.trim().is_empty());
        let records: Vec<Record> = lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let damaged = lines().count() - records.len();
        (records, damaged)
    }
}

/// The last version of each record, oldest first.
pub fn merge(records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    let mut last = HashMap::<String, Record>::new();
    for record in records {
        if last.get(&record.id).is_none_or(|known| known.serial <= record.serial) {
            last.insert(record.id.clone(), record);
        }
    }
    let mut records: Vec<_> = last.into_values().collect();
    records.sort_by(|a, b| (a.time, &a.action, &a.id).cmp(&(b.time, &b.action, &b.id)));
    records
}
