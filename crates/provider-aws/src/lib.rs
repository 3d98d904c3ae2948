//! Launches nodes on EC2.
//!
//! The modules are layers, and each imports only from those above it:
//!
//! ```text
//! clients, objects, cluster   calls to AWS; watches and writes; what a node needs to join
//! market                      instance types, prices, and what is sold out
//! catalogs                    what each EC2NodeClass can launch
//! commitments                 the account's Savings Plans and Reserved Instances, for `tenon commitments`
//! instances, launch           finding and ending instances; launching them
//! reconcilers                 the status of classes; tags and reservations of claims; interruptions
//! provider, cloud             puts them together; answers the controller
//! ```
//!
//! Every call to AWS goes through one limiter, which paces it, repeats it and lets only the leader write.

mod catalogs;
mod clients;
mod cloud;
mod cluster;
mod commitments;
mod error;
mod fingerprint;
mod instances;
mod launch;
mod launch_tag;
mod market;
mod metrics;
mod objects;
mod partition;
mod periodic;
mod provider;
mod provider_id;
mod reconcilers;
mod settings;
mod tags;

pub use catalogs::{LiveCatalog, live_catalog};
pub use clients::{AwsError, Connection, ConnectionError};
pub use commitments::{Suggestion, Suggestions, suggest_commitments};
pub use error::StartError;
pub use provider::{AwsProvider, Dependencies};
pub use settings::Settings;
