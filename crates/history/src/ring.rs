//! Which page is written next, and what it then holds.

use std::collections::{HashMap, VecDeque};

use crate::record::Record;

/// No writer gets this far, so a higher serial is an edit. Counting on from it could overflow.
const HIGHEST_SERIAL: u64 = 1 << 53;
const LINE_START: &str = "{\"id\":\"";

/// The bound of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// How many pages there are.
    pub pages: usize,
    /// The most text in one.
    pub page_bytes: usize,
}

impl Size {
    /// The chart's Role names each page. A write sends a whole page to etcd, so they are well under a ConfigMap's 1 MiB.
    pub const STANDARD: Self = Self { pages: 32, page_bytes: 256 << 10 };
}

/// The new text of the current page.
#[derive(Debug, PartialEq, Eq)]
pub struct PageWrite {
    /// All of it.
    pub text: String,
    /// How many of the records that were offered it has taken, from the first on.
    pub taken: usize,
}

/// The pages that may be written, in the order in which they will be.
#[derive(Debug)]
pub struct Ring {
    /// The current page, and then the others from the oldest on.
    places: VecDeque<usize>,
    /// Whether the current page still has the text of the last round.
    is_outdated: bool,
    serial: u64,
    page_bytes: usize,
}

impl Ring {
    /// From the place of each page that may be written, and its records if it exists. The records give the order, so
    /// a page that is damaged or deleted misleads about no other.
    pub fn new<'a>(page_bytes: usize, pages: impl IntoIterator<Item = (usize, Option<&'a [Record]>)>) -> Self {
        let newest = |records: &[Record]| {
            records.iter().map(|record| record.serial).filter(|serial| *serial < HIGHEST_SERIAL).max().unwrap_or(0)
        };
        let mut ranked: Vec<_> = pages.into_iter().map(|(place, records)| (records.map(newest), place)).collect();
        ranked.sort_unstable();
        let serial = ranked.last().and_then(|(serial, _)| *serial);
        let mut places: VecDeque<_> = ranked.into_iter().map(|(_, place)| place).collect();
        places.rotate_right(serial.is_some().into());
        Self { places, is_outdated: false, serial: serial.unwrap_or(0), page_bytes }
    }

    /// The place of the page to write. `None` if no page can be.
    pub fn current(&self) -> Option<usize> {
        self.places.front().copied()
    }

    /// What the current page holds once it has as many of `records` as fit. `None` if it is full. Lines that are not
    /// records stay as they are.
    pub fn fill<'a>(&mut self, text: &str, records: impl IntoIterator<Item = &'a Record>) -> Option<PageWrite> {
        let text = if self.is_outdated { "" } else { text };
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let mut places: HashMap<&str, usize> =
            text.lines().enumerate().filter_map(|(place, line)| Some((id_of(line)?, place))).collect();
        let (mut bytes, mut taken) = (lines.iter().map(|line| line.len() + 1).sum::<usize>(), 0);
        for record in records {
            let (line, earlier) = (self.line(record), places.get(&*record.id).copied());
            bytes = bytes + line.len() + 1 - earlier.map_or(0, |place| lines[place].len() + 1);
            if bytes > self.page_bytes {
                break;
            }
            match earlier {
                Some(place) => lines[place] = line,
                None => {
                    places.insert(&record.id, lines.len());
                    lines.push(line);
                }
            }
            taken += 1;
        }
        (taken > 0).then(|| PageWrite { text: lines.join("\n") + "\n", taken })
    }

    /// A record that no page could hold loses its lists, and if need be is left out.
    fn line(&mut self, record: &Record) -> String {
        self.serial += 1;
        let whole = Record { serial: self.serial, ..record.clone() };
        let fitting = |it: &Record| serde_json::to_string(it).ok().filter(|line| line.len() < self.page_bytes);
        let brief = || Record { workloads: Default::default(), pods: Vec::new(), ..whole.clone() };
        fitting(&whole).or_else(|| fitting(&brief())).unwrap_or_default()
    }

    /// Notes that the API server has the last [`PageWrite`].
    pub fn written(&mut self) {
        self.is_outdated = false;
    }

    /// Goes on to the oldest page, whose records the next write replaces.
    pub fn turn(&mut self) {
        self.places.rotate_left(self.places.len().min(1));
        self.is_outdated = true;
    }

    /// The same, and never comes back to the current one.
    pub fn drop_current(&mut self) {
        self.places.pop_front();
        self.is_outdated = true;
    }
}

fn id_of(line: &str) -> Option<&str> {
    Some(line.strip_prefix(LINE_START)?.split_once('"')?.0)
}
