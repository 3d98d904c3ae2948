//! The doctor's flags.

use crate::switch::{Installation, object_name};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) cluster: Installation,
    /// The name of Tenon's Helm release
    #[arg(long, value_name = "NAME", default_value = "tenon", value_parser = object_name)]
    pub(super) release: String,
    /// The ServiceAccount that Tenon runs as
    #[arg(long, value_name = "NAME", default_value = "tenon", value_parser = object_name)]
    pub(super) service_account: String,
    /// Where Tenon will look for a live Karpenter, besides its own namespace
    #[arg(long, value_name = "NAMESPACES", default_value = "kube-system,karpenter", value_delimiter = ',')]
    pub(super) karpenter_namespaces: Vec<String>,
    /// Also check the right to patch pods, without which no node is held
    #[arg(long)]
    pub(super) hold: bool,
    /// Do not check the rights on ProvisioningRequests, since the controller has this flag too
    #[arg(long)]
    pub(super) ignore_provisioning_requests: bool,
}
