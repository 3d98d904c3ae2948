//! Reads manifests and catalog files as people have them.
//!
//! ```text
//! source (bytes to text) -> tree (YAML or JSON to values) -> reader (kinds, lists) -> workloads (replicas) -> Cluster
//! ```
//!
//! What cannot be read is an [`Error`] with its file, line and field. What is passed over and might matter is a warning.

mod catalog;
mod error;
mod kinds;
mod limits;
mod object;
mod reader;
mod source;
mod suggest;
mod tree;
mod workloads;

pub use catalog::{catalog_file, read_catalog};
pub use error::{Error, Printable, Warnings};
pub use source::Source;

use error::{Place, Problem};

/// The objects of some files, as if they had been applied to an empty cluster in order.
pub struct Manifests {
    /// The objects, with each workload's pods.
    pub cluster: tenon_cluster::Cluster,
    /// The EC2NodeClasses by name, all valid.
    pub node_classes: std::collections::BTreeMap<String, tenon_ec2::EC2NodeClass>,
    /// What was passed over or looks wrong.
    pub warnings: Warnings,
}

impl Manifests {
    /// Reads all of these, stopping at the first error.
    pub fn read(sources: &[Source]) -> Result<Self, Error> {
        let mut files = Vec::new();
        let mut bytes = 0;
        for source in sources {
            for source in source.files()? {
                let file = source.read()?;
                bytes += file.text.len() as u64;
                if bytes > limits::FILE_BYTES {
                    let cause = format_args!("brings the input past the limit of {} GiB", limits::FILE_BYTES >> 30);
                    return Err(Place::file(source).error(Problem::new(cause)));
                }
                files.push(file);
            }
        }
        reader::read(&files)
    }

    /// Reads the content of one file, which messages call `name`.
    pub fn parse(name: &str, content: impl Into<Vec<u8>>) -> Result<Self, Error> {
        reader::read(&[source::File::new(name, content.into())?])
    }
}
