//! Reads manifests and catalog files as people have them.
//!
//! ```text
//! source (bytes to text) -> tree (YAML or JSON to values) -> reader (kinds, lists) -> workloads (replicas) -> Cluster
//! ```
//!
//! What cannot be read is an [`Error`] with its file, line and field. What looks wrong is a warning.
//! What may stand for pods or nodes and is left out is [`NotCounted`].

mod admission;
mod catalog;
mod edits;
mod error;
mod events;
mod files;
mod history;
mod kinds;
mod limits;
mod manifests;
mod node_class;
mod not_counted;
mod object;
mod objects;
mod options;
mod reader;
mod snapshot;
mod source;
mod suggest;
mod tree;
mod trim;
mod workloads;

pub use catalog::{catalog_file, read_catalog};
pub use error::{Error, Printable, Warnings};
pub use events::{Action, Event, Events, ImageFlaw, Interrupted, PodBehavior};
pub use files::Files;
pub use history::{SAVED_HISTORY, StoredHistory};
pub use limits::{SIMULATED_PODS, SIMULATED_TIME};
pub use manifests::{EditedNodeClass, Manifests, WantedPods};
pub use node_class::NodeClassKind;
pub use not_counted::{Autoscaled, NotCounted};
pub use objects::{Objects, Stored, WorkloadManifest, WorkloadSettings};
pub use options::Options;
pub use snapshot::{LISTINGS, Listing, SnapshotFile};
pub use source::Source;
