//! `tenon snapshot`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use tenon_manifests::{Files, Manifests, Options};

use crate::catalog::NODE_CLASSES;
use crate::input::{self, CatalogChoice, Catalogs};
use crate::live::ClusterArgs;
use crate::output::{self, Outcome};

#[derive(Debug, clap::Args)]
#[command(after_help = "The file goes to standard output. It has no environment values, commands, images or secrets.")]
pub(crate) struct Args {
    /// The instance types and prices to record, in place of the built-in catalog
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let catalog = args.catalog.as_deref().map(tenon_manifests::read_catalog).transpose()?;
    let mut file = args.cluster.read_all()?.file;
    let options = Options { node_classes: &NODE_CLASSES, ..Options::default() };
    let mut manifests = Manifests::of(&[&Files::of_snapshot(&file)?], &options)?;
    input::print_warnings(&manifests);
    // Which gates the cluster's controller has is not known here, and is no reason to record nothing.
    Catalogs::choose(&mut manifests, CatalogChoice { file: catalog, zones: &[], gates: tenon_ec2::FeatureGates::ALL })?;
    manifests.catalogs.iter().for_each(|(class, catalog)| file.add_catalog(class.as_deref(), catalog));
    output::print(|out| file.write(out))?;
    Ok(ExitCode::SUCCESS)
}
