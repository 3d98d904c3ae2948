//! The reference to a cloud's own settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

/// Names the object that holds the cloud's own settings for a node, such as its image and network.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// The object's API group, without a version.
    #[schemars(pattern("^[^/]*$"), transform = schema::not_empty)]
    pub group: String,
    /// The object's kind.
    #[schemars(transform = schema::not_empty)]
    pub kind: String,
    /// The object's name.
    #[schemars(transform = schema::not_empty)]
    pub name: String,
}

impl NodeClassRef {
    /// The key of the label that holds the NodeClass's name on claims and Nodes.
    pub fn label_key(&self) -> String {
        format!("{}/{}", self.group, self.kind.to_lowercase())
    }
}
