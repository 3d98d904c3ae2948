//! Where a command that changes nothing gets its cluster from.

use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueHint;
use jiff::Timestamp;
use tenon_cluster::{Cluster, Pace};
use tenon_disruption::Fleet;
use tenon_manifests::{Manifests, Source};
use tenon_model::Snapshot;

use crate::output::{self, Failure};

#[derive(Debug, clap::Args)]
pub(crate) struct InputArgs {
    /// Manifests in YAML or JSON: a file, a directory, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    #[arg(required = true, num_args = 1..)]
    sources: Vec<Source>,
    /// The instance types and prices for every NodePool, in place of the built-in catalog
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    catalog: Option<PathBuf>,
}

/// A cluster as it was read.
pub(crate) struct Input {
    pub(crate) snapshot: Snapshot,
    cluster: Cluster,
    now: Timestamp,
}

impl Input {
    /// What goes with the snapshot, leaving aside whatever only decides how soon nodes go.
    pub(crate) fn unpaced_fleet(&self) -> Fleet {
        self.cluster.fleet(&self.snapshot, self.now, Pace::Ignored).0
    }
}

impl InputArgs {
    /// Reads everything, and prints any warnings.
    pub(crate) fn load(&self) -> Result<Input, Failure> {
        if self.sources.iter().filter(|source| **source == Source::Stdin).count() > 1 {
            return Err(Failure::Input("standard input can be read only once, but -f - is given twice".into()));
        }
        let catalog = self.catalog.as_deref().map(tenon_manifests::read_catalog).transpose()?.map(Arc::new);
        let Manifests { mut cluster, node_classes, warnings } = Manifests::read(&self.sources)?;
        warnings.iter().for_each(output::warn);
        if warnings.left_out() > 0 {
            output::warn(format_args!("and {} more", warnings.left_out()));
        }
        let now = Timestamp::now();
        let snapshot = match catalog {
            Some(catalog) => cluster.snapshot(now, |_| Some(catalog.clone())),
            None => crate::catalog::built_in_snapshot(&mut cluster, &node_classes, now)?,
        };
        Ok(Input { snapshot, cluster, now })
    }
}
