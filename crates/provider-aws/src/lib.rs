//! Launches nodes on EC2.
//!
//! ```text
//! watches ─▶ objects ─┬─▶ classes         finds what each EC2NodeClass selects, and writes its status
//!                     ├─▶ claims          tags instances, learns their memory, follows their reservations
//!                     └─▶ interruptions   deletes the claims whose instances are about to go
//! timers ──▶ market ────▶ catalogs ─▶ launch
//! ```
//!
//! A catalog is a function of a class's object and the market. Every call to AWS goes through one gate, which paces it,
//! repeats it and lets only the leader write.

mod account;
mod batch;
mod catalogs;
mod claims;
mod classes;
mod cluster;
mod context;
mod drift;
mod error;
mod instances;
mod interruptions;
mod launch;
mod learnt;
mod machine;
mod market;
mod metrics;
mod objects;
mod provider;
mod settings;
mod tags;

pub use account::{AwsError, Connection};
pub use error::StartError;
pub use market::{LiveCatalog, live_catalog};
pub use provider::{AwsProvider, Parts};
pub use settings::Settings;
