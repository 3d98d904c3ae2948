//! Files, directories and standard input, as text.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Place, Problem};
use crate::limits;

/// Where manifests come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file, or a directory with the YAML and JSON files in it and below it.
    Path(PathBuf),
    /// Standard input.
    Stdin,
}

/// As on a command line, where `-` is standard input.
impl From<OsString> for Source {
    fn from(argument: OsString) -> Self {
        if argument == "-" { Self::Stdin } else { Self::Path(argument.into()) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Stdin => f.write_str("standard input"),
        }
    }
}

impl Source {
    /// The single files that this stands for, in name order.
    pub(crate) fn files(&self) -> Result<Vec<Self>, Error> {
        let directory = match self {
            Self::Path(path) if path.is_dir() => path,
            _ => return Ok(vec![self.clone()]),
        };
        let mut files = Vec::new();
        walk(directory, 0, &mut BTreeSet::new(), &mut files)?;
        if files.is_empty() {
            return Err(Place::file(self).error(Problem::new("has no .yaml, .yml or .json file")));
        }
        Ok(files)
    }

    pub(crate) fn read(&self) -> Result<File, Error> {
        let bytes = match self {
            Self::Path(path) => read_path(path),
            Self::Stdin => read_limited(io::stdin().lock(), 0),
        };
        File::new(self, bytes.map_err(|problem| Place::file(self).error(problem))?)
    }
}

/// Links are followed, so `seen` keeps a loop of them from being walked twice.
fn walk(directory: &Path, depth: usize, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<Source>) -> Result<(), Error> {
    let fail = |problem: Problem| Place::file(directory.display()).error(problem);
    if depth > limits::DIRECTORY_DEPTH {
        return Err(fail(Problem::new(format_args!("is more than {} directories deep", limits::DIRECTORY_DEPTH))));
    }
    if !seen.insert(directory.canonicalize().map_err(|error| fail(error.into()))?) {
        return Ok(());
    }
    let listing = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: BTreeSet<PathBuf> = listing.map_err(|error| fail(error.into()))?;
    let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    for path in paths.into_iter().filter(|path| !is_hidden(path)) {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            walk(&path, depth + 1, seen, files)?;
        } else if ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            files.push(Source::Path(path));
        }
    }
    Ok(())
}

fn read_path(path: &Path) -> Result<Vec<u8>, Problem> {
    let file = fs::File::open(path)?;
    let size = file.metadata()?.len();
    read_limited(file, size)
}

fn read_limited(reader: impl Read, expected: u64) -> Result<Vec<u8>, Problem> {
    let too_large = || Problem::new(format_args!("is larger than the limit of {} GiB", limits::FILE_BYTES >> 30));
    if expected > limits::FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(expected as usize);
    reader.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// The text of one file.
pub(crate) struct File {
    name: String,
    pub(crate) text: String,
    /// The last byte asked about and its line, since questions come in the order of the file.
    cursor: Cell<(usize, usize)>,
    has_lines: bool,
    /// Whether it has a Node that is not a snapshot's. Such a file describes a cluster.
    pub(crate) has_nodes: Cell<bool>,
}

impl File {
    pub(crate) fn new(name: impl fmt::Display, bytes: Vec<u8>) -> Result<Self, Error> {
        let mut text = decode(bytes).map_err(|problem| Place::file(&name).error(problem))?;
        // Some DOS tools end a file with Ctrl-Z.
        text.truncate(text.trim_end_matches('\u{1a}').len());
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // Joining files leaves their marks at the starts of lines.
        if text.contains("\n\u{feff}") {
            text = text.replace("\n\u{feff}", "\n");
        }
        if text.contains('\r') && !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let file = Self {
            name: name.to_string(),
            text,
            cursor: Cell::new((0, 1)),
            has_lines: true,
            has_nodes: Cell::new(false),
        };
        match file.text.find('\0') {
            Some(offset) => Err(file.error(None, Problem::new("has a NUL byte, so it is not text").at(offset as u32))),
            None => Ok(file),
        }
    }

    /// For text that nobody can open, so that messages give no line.
    pub(crate) fn without_lines(self) -> Self {
        Self { has_lines: false, ..self }
    }

    pub(crate) fn place(&self, object: Option<&str>, offset: Option<u32>) -> Place {
        let offset = offset.filter(|_| self.has_lines);
        Place { file: self.name.clone(), line: offset.map(|offset| self.line(offset)), object: object.map(Into::into) }
    }

    pub(crate) fn error(&self, object: Option<&str>, problem: Problem) -> Error {
        self.place(object, problem.offset()).error(problem)
    }

    fn line(&self, offset: u32) -> usize {
        let offset = self.text.len().min(offset as usize);
        let (known, line) = self.cursor.get();
        let between = &self.text.as_bytes()[known.min(offset)..known.max(offset)];
        let breaks = between.iter().filter(|byte| **byte == b'\n').count();
        let line = if offset < known { line - breaks } else { line + breaks };
        self.cursor.set((offset, line));
        line
    }
}

/// Tells the encoding by its byte-order mark or, as YAML does, by the zero bytes of a first ASCII character.
fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            Err(Problem::new("is in UTF-32").hint("save it as UTF-8".to_owned()))
        }
        [0x1f, 0x8b, ..] => Err(Problem::new("is compressed").hint("pipe it through gunzip into -f -".to_owned())),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        // Whatever counts for a plan is ASCII, so a comment in a legacy code page does no harm.
        _ => Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| Problem::new("starts as UTF-16 but is not valid UTF-16"))
}
