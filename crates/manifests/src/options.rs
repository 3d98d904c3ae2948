//! How files are read.

use tenon_model::Catalog;

use crate::node_class::NodeClassKind;

/// How files are read.
#[derive(Default)]
pub struct Options<'a> {
    /// The namespace of objects that name none, in place of `default`.
    pub namespace: Option<&'a str>,
    /// The NodePool to which Nodes that have none are taken to belong.
    pub adopter: Option<&'a str>,
    /// The kinds of NodeClass to read. Any other is passed over.
    pub node_classes: &'a [NodeClassKind],
    /// The catalog that will serve every pool, if the user gives one. It tells whether the cluster is on EKS.
    pub catalog: Option<&'a Catalog>,
    /// Whether to keep the objects for a simulation. The index then gets none of the workloads' pods.
    pub keeps_objects: bool,
}
