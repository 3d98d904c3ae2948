//! Suggests Commitments from an account's Reserved Instances and Savings Plans. The controller never calls it.

mod reserved_instances;
mod savings_plans;
mod suggestion;

use std::sync::Arc;

use prometheus::Registry;

pub use self::suggestion::{Suggestion, Suggestions};
use crate::clients::{Clients, Connection};
use crate::error::StartError;
use crate::metrics::Metrics;

/// Reads what is active and can cover nodes in the connection's region. A service that fails stops no other.
pub async fn suggest_commitments(connection: Connection) -> Result<Suggestions, StartError> {
    let clients = Clients::new(connection, None, Arc::new(Metrics::new(&Registry::new())?));
    let mut all = Suggestions::default();
    reserved_instances::read(&clients, &mut all).await;
    savings_plans::read(&clients, &mut all).await;
    all.commitments.sort_by(|a, b| a.object.metadata.name.cmp(&b.object.metadata.name));
    Ok(all)
}
