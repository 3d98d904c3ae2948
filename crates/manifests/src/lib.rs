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
mod snapshot;
mod source;
mod suggest;
mod tree;
mod trim;
mod workloads;

pub use catalog::{catalog_file, read_catalog};
pub use error::{Error, Printable, Warnings};
pub use snapshot::{LISTINGS, Listing, SnapshotFile};
pub use source::Source;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::{NodeClaim, NodePool};

use error::{Place, Problem};

/// The objects of some files, as if they had been applied to an empty cluster in order.
pub struct Manifests {
    /// The objects, with each workload's pods.
    pub cluster: tenon_cluster::Cluster,
    /// The EC2NodeClasses by name, all valid.
    pub node_classes: BTreeMap<String, tenon_ec2::EC2NodeClass>,
    /// The NodePools by name.
    pub pools: BTreeMap<String, NodePool>,
    /// The first version of each NodePool that is given again.
    pub replaced_pools: BTreeMap<String, NodePool>,
    /// The NodeClaims by name.
    pub claims: BTreeMap<String, NodeClaim>,
    /// When the snapshot was taken, if there is one.
    pub taken_at: Option<jiff::Timestamp>,
    /// A snapshot's catalogs, by the name of their NodeClass. One without a name serves every pool.
    pub catalogs: BTreeMap<Option<String>, Arc<tenon_model::Catalog>>,
    /// What was passed over or looks wrong.
    pub warnings: Warnings,
}

/// How files are read.
#[derive(Default)]
pub struct Options<'a> {
    /// What the files are laid over.
    pub base: Option<&'a SnapshotFile>,
    /// The namespace of objects that name none, in place of `default`.
    pub namespace: Option<&'a str>,
    /// The NodePool to which Nodes that have none are taken to belong.
    pub adopter: Option<&'a str>,
}

impl Manifests {
    /// Reads all of these, stopping at the first error.
    pub fn read(sources: &[Source]) -> Result<Self, Error> {
        Self::read_with(sources, &Options::default())
    }

    /// As [`Self::read`], with options.
    pub fn read_with(sources: &[Source], options: &Options<'_>) -> Result<Self, Error> {
        let mut files = Vec::from_iter(options.base.map(SnapshotFile::as_file).transpose()?);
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
        reader::read(&files, options)
    }

    /// Reads the content of one file, which messages call `name`.
    pub fn parse(name: &str, content: impl Into<Vec<u8>>) -> Result<Self, Error> {
        reader::read(&[source::File::new(name, content.into())?], &Options::default())
    }
}
