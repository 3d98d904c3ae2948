//! Gathers the files that are to be read.

use crate::error::{Error, Place, Problem};
use crate::history::StoredHistory;
use crate::limits;
use crate::manifests::Manifests;
use crate::options::Options;
use crate::reader;
use crate::snapshot::SnapshotFile;
use crate::source::{File, Source};

/// The texts of some files, in order. Standard input and a cluster can be read only once, and these as often as needed.
#[derive(Default)]
pub struct Files(Vec<File>);

impl Files {
    /// A cluster's objects, for files to be laid over.
    pub fn of_snapshot(snapshot: &SnapshotFile) -> Result<Self, Error> {
        Ok(Self(vec![snapshot.as_file()?]))
    }

    /// With all of these too.
    pub fn with(mut self, sources: &[Source]) -> Result<Self, Error> {
        let mut bytes = 0;
        for source in sources {
            for source in source.files()? {
                let file = source.read()?;
                bytes += file.text.len() as u64;
                if bytes > limits::FILE_BYTES {
                    let cause = format_args!("brings the input past the limit of {} GiB", limits::FILE_BYTES >> 30);
                    return Err(Place::file(source).error(Problem::new(cause)));
                }
                self.0.push(file);
            }
        }
        Ok(self)
    }

    /// The history that they hold. All other objects are passed over.
    pub fn history(&self) -> Result<StoredHistory, Error> {
        let mut history = StoredHistory::default();
        self.0.iter().try_for_each(|file| history.read(file))?;
        Ok(history)
    }

    /// With one more, which messages call `name`.
    pub fn with_text(mut self, name: &str, content: impl Into<Vec<u8>>) -> Result<Self, Error> {
        self.0.push(File::new(name, content.into())?);
        Ok(self)
    }
}

impl Manifests {
    /// Reads all of these, stopping at the first error.
    pub fn read(sources: &[Source]) -> Result<Self, Error> {
        Self::of(&[&Files::default().with(sources)?], &Options::default())
    }

    /// Reads the content of one file, which messages call `name`.
    pub fn parse(name: &str, content: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::parse_with(name, content, &Options::default())
    }

    /// As [`Self::parse`], with options.
    pub fn parse_with(name: &str, content: impl Into<Vec<u8>>, options: &Options<'_>) -> Result<Self, Error> {
        Self::of(&[&Files::default().with_text(name, content)?], options)
    }

    /// Reads these as one input.
    pub fn of(files: &[&Files], options: &Options<'_>) -> Result<Self, Error> {
        Self::empty().with(files, options)
    }

    /// Reads more files over these. Their workloads know nothing of the earlier ones.
    pub fn with(self, files: &[&Files], options: &Options<'_>) -> Result<Self, Error> {
        reader::read(self, &files.iter().flat_map(|files| &files.0).collect::<Vec<_>>(), options)
    }
}
