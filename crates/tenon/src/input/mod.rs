//! Where a command that changes nothing gets its cluster from.

mod auto_mode;
mod catalogs;
mod class_edits;
mod demand;
mod overlays;
mod static_pools;
mod zones;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueHint;
use jiff::Timestamp;
use tenon_cluster::Timers;
use tenon_manifests::{Files, Manifests, Options, Printable, Source};
use tenon_model::disruption::DisruptionInput;
use tenon_model::{Catalog, Node, Pool, Snapshot};
use tenon_simulation::rehearsal::Applied;

pub(crate) use self::catalogs::{CatalogChoice, Catalogs};
use self::static_pools::StaticPools;
use self::zones::Zone;
use crate::catalog::NODE_CLASSES;
use crate::live::ClusterArgs;
use crate::output::{self, Failure, StatusLine};
use crate::providers::class_gates;
use crate::scheduling::{FeatureGates, SchedulingArgs};
use crate::words::grouped;

/// The ID of the group of `-f` and `--from-cluster`.
const INPUT: &str = "input";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new(INPUT).args(["sources", "from_cluster"]).required(true).multiple(true))]
pub(crate) struct InputArgs {
    /// Manifests in YAML or JSON, or a snapshot: a file, a directory, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    #[arg(num_args = 1..)]
    pub(crate) sources: Vec<Source>,
    /// Read the cluster that kubectl would, and lay any files over its objects. Nothing is written to it
    #[arg(long)]
    from_cluster: bool,
    /// The namespace of whatever names none [default: the context's, or default]
    #[arg(short, long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// The instance types and prices for every NodePool, in place of a snapshot's or the built-in ones
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    catalog: Option<PathBuf>,
    /// The zones of the built-in catalog, each as NAME or NAME=ID and separated by commas. Its prices stay [default: the Nodes', or those of us-east-1]
    #[arg(long, value_name = "ZONES", value_delimiter = ',', conflicts_with = "catalog")]
    zones: Vec<Zone>,
    /// The controller's AWS feature gates. An EC2NodeClass with kubelet expressions needs NodeClassCEL=true
    #[arg(long, env, value_name = "NAME=BOOL", default_value = "NodeClassCEL=false")]
    aws_feature_gates: FeatureGates,
    /// Take the nodes that have no NodePool as this one's, to see what consolidating them would save
    #[arg(long, value_name = "NODEPOOL")]
    adopt: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// For a pod that the assumed pool cannot take.
pub(crate) const SUPPLY_A_POOL: &str = "NodePool assumed only stands in for yours, and has no arm64, GPU, Windows or spot \
    nodes and no labels of its own. Add your NodePools to the input with -f.";

/// A cluster as it was read.
pub(crate) struct Input {
    pub(crate) snapshot: Snapshot,
    pub(crate) manifests: Manifests,
    pub(crate) catalogs: Catalogs,
    pub(crate) static_pools: StaticPools,
    /// Whether the only pool is one that stands in for the user's.
    pub(crate) has_assumed_pool: bool,
    pub(crate) now: Timestamp,
    /// For names that have none.
    pub(crate) namespace: String,
    /// Kept if they may hold an edit, which is played out from them.
    pub(crate) texts: Option<Texts>,
}

/// The input before it is parsed.
pub(crate) struct Texts {
    files: Files,
    /// For names that have none.
    namespace: String,
}

impl Input {
    pub(crate) fn disruption_input(&self, timers: Timers) -> DisruptionInput {
        self.manifests.cluster.disruption_input(&self.snapshot, self.now, timers).0
    }

    /// The pool that owns the node, static or not.
    pub(crate) fn pool_of(&self, node: &Node) -> Option<&Pool> {
        let mut pools = self.snapshot.pools.iter().chain(&self.static_pools.pools);
        pools.find(|pool| node.pool.as_ref() == Some(&pool.name)).map(AsRef::as_ref)
    }

    /// Whether the node is in the input, as opposed to one that a static pool would launch.
    pub(crate) fn has_node(&self, node: &Node) -> bool {
        !self.static_pools.launches.contains_key(&node.name)
    }
}

pub(crate) fn print_warnings(manifests: &Manifests) {
    manifests.warnings.iter().for_each(output::warn);
    if manifests.warnings.left_out() > 0 {
        output::warn(format_args!("and {} more", manifests.warnings.left_out()));
    }
}

/// How many objects of each kind were left out, as in "1 NodeOverlay, 2 Pod". `None` if none were.
pub(crate) fn kinds_not_counted(manifests: &Manifests) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    manifests.not_counted.iter().for_each(|object| *counts.entry(&object.kind).or_default() += 1);
    let each: Vec<_> = counts.iter().map(|(kind, count)| format!("{} {}", grouped(count), Printable(kind))).collect();
    (!each.is_empty()).then(|| each.join(", "))
}

/// So that workloads alone can be priced.
fn assume_a_pool(manifests: Manifests, options: &Options<'_>) -> Result<Manifests, Failure> {
    output::note(
        "the input has no NodePool, so one for on-demand amd64 nodes of the c, m and r families, from the fifth \
         generation on, stands in",
    );
    let pool = Files::default().with_text("the assumed NodePool", include_str!("assumed-pool.yaml"))?;
    Ok(manifests.with(&[&pool], options)?)
}

/// So that a chart with storage can be priced. Returns the cluster with the pods that this lets in.
fn assume_provisioning(manifests: &mut Manifests, catalogs: &Catalogs, before: &Snapshot, now: Timestamp) -> Snapshot {
    manifests.cluster.assume_provisioning();
    let after = manifests.cluster.snapshot(now, |class| catalogs.of(class));
    if after.ignored.len() < before.ignored.len() {
        output::note(if manifests.cluster.has_storage_class() {
            "claims of a StorageClass that binds at once are taken to get their volumes where their pods go"
        } else {
            "the input has no StorageClass, so one for EBS with WaitForFirstConsumer stands in for each that a claim asks for"
        });
    }
    after
}

/// The input once it is parsed.
pub(crate) struct Parsed {
    pub(crate) manifests: Manifests,
    pub(crate) catalogs: Catalogs,
    /// Whether it describes no cluster, and no catalog either.
    is_only_manifests: bool,
    has_assumed_pool: bool,
}

impl Parsed {
    /// For a simulation, whose own controller applies them.
    pub(crate) fn note_ignored_objects(&mut self, settings: &tenon_controller::Settings) {
        overlays::apply(&mut self.manifests, &self.catalogs, settings.applies_overlays);
        demand::apply_buffers(&mut self.manifests, settings.serves_buffers);
        demand::apply_requests(&mut self.manifests, settings.serves_requests);
    }

    /// For a simulation, the objects that have been read since the last call.
    pub(crate) fn take_objects(&mut self) -> Applied {
        let drifted_classes = class_edits::drifted(&self.manifests);
        self.manifests.forget_edits();
        Applied { objects: std::mem::take(&mut self.manifests.objects), catalogs: self.catalogs.all(), drifted_classes }
    }
}

/// Lets a command, and those below it, read the cluster when they are given no input.
pub(crate) fn reading_the_cluster(command: clap::Command) -> clap::Command {
    let command = command.mut_subcommands(reading_the_cluster);
    let has_input = command.get_groups().any(|group| group.get_id() == INPUT);
    if has_input { command.mut_group(INPUT, |group| group.required(false)) } else { command }
}

impl InputArgs {
    /// Reads everything, and prints any warnings.
    pub(crate) fn load(&self, scheduling: &SchedulingArgs) -> Result<Input, Failure> {
        let texts = self.texts()?;
        let Parsed { mut manifests, catalogs, is_only_manifests, has_assumed_pool } = self.parse(&texts, &[], false)?;
        let (namespace, texts) = (texts.namespace.clone(), manifests.may_have_edits.then_some(texts));
        manifests.cluster.set_default_spreads(scheduling.scheduler_config.default_spreads());
        if scheduling.plans_devices() {
            manifests.cluster.enable_devices();
        }
        let now = manifests.taken_at.unwrap_or_else(Timestamp::now);
        overlays::apply(&mut manifests, &catalogs, scheduling.applies_overlays());
        demand::apply_buffers(&mut manifests, scheduling.serves_buffers());
        demand::apply_requests(&mut manifests, scheduling.serves_requests());
        let static_pools = StaticPools::launch(&mut manifests, &catalogs, scheduling, now)?;
        warn_of_not_counted(&manifests);
        let mut snapshot = manifests.cluster.snapshot(now, |class| catalogs.of(class));
        if is_only_manifests && !snapshot.ignored.is_empty() {
            snapshot = assume_provisioning(&mut manifests, &catalogs, &snapshot, now);
        }
        if !snapshot.demand.is_empty() {
            demand::keep_places(&mut manifests.cluster, &snapshot, scheduling.settings());
            snapshot = manifests.cluster.snapshot(now, |class| catalogs.of(class));
        }
        Ok(Input { snapshot, manifests, catalogs, static_pools, has_assumed_pool, now, namespace, texts })
    }

    pub(crate) fn texts(&self) -> Result<Texts, Failure> {
        if self.sources.iter().filter(|source| **source == Source::Stdin).count() > 1 {
            return Err(Failure::Input("standard input can be read only once, but -f - is given twice".into()));
        }
        let reads_cluster = self.from_cluster || self.sources.is_empty();
        if self.cluster.names_a_cluster() && !reads_cluster {
            return Err(Failure::Input("--kubeconfig and --context need --from-cluster".into()));
        }
        zones::check_one_region(&self.zones)?;
        let live = reads_cluster.then(|| self.cluster.read()).transpose()?;
        let namespace = self.namespace.as_ref().or(live.as_ref().map(|live| &live.namespace));
        let base = live.as_ref().map(|live| Files::of_snapshot(&live.file)).transpose()?;
        let namespace = namespace.map_or("default", String::as_str).into();
        Ok(Texts { files: base.unwrap_or_default().with(&self.sources)?, namespace })
    }

    /// Only the objects, for a command that needs no prices. Prints any warnings.
    pub(crate) fn objects(&self) -> Result<Manifests, Failure> {
        let texts = self.texts()?;
        let manifests = Manifests::of(&[&texts.files], &self.options(&texts, None, false))?;
        print_warnings(&manifests);
        Ok(manifests)
    }

    /// With `more` laid over the texts. Prints any warnings.
    pub(crate) fn parse(&self, texts: &Texts, more: &[Source], keeps_objects: bool) -> Result<Parsed, Failure> {
        let catalog = self.catalog.as_deref().map(tenon_manifests::read_catalog).transpose()?;
        let (status, options) = (StatusLine::new(), self.options(texts, catalog.as_ref(), keeps_objects));
        status.show("reading the input");
        let mut manifests = Manifests::of(&[&texts.files, &Files::default().with(more)?], &options)?;
        drop(status);
        // Where the input describes a cluster, its lack of a pool or a class is the answer.
        let is_snapshot = manifests.taken_at.is_some() || !manifests.catalogs.is_empty();
        let is_only_manifests = catalog.is_none() && !is_snapshot && manifests.cluster.node_count() == 0;
        let has_assumed_pool = is_only_manifests && manifests.pools.is_empty();
        if has_assumed_pool {
            manifests = assume_a_pool(manifests, &options)?;
        }
        if let Some(pool) = self.adopt.as_ref().filter(|pool| !manifests.pools.contains_key(*pool)) {
            return Err(Failure::Input(format!("--adopt: NodePool {} is not in the input", Printable(pool))));
        }
        print_warnings(&manifests);
        let choice = CatalogChoice { file: catalog, zones: &self.zones, gates: class_gates(&self.aws_feature_gates) };
        let catalogs = Catalogs::choose(&mut manifests, choice)?;
        Ok(Parsed { manifests, catalogs, is_only_manifests, has_assumed_pool })
    }

    /// Lays more over what has been parsed for a simulation. The catalogs of classes that it leaves alone stay.
    pub(crate) fn parse_more(&self, parsed: Parsed, texts: &Texts, more: &[Source]) -> Result<Parsed, Failure> {
        let options = self.options(texts, None, true);
        let mut manifests = parsed.manifests.with(&[&Files::default().with(more)?], &options)?;
        print_warnings(&manifests);
        let catalogs = parsed.catalogs.updated(&mut manifests, &self.zones, class_gates(&self.aws_feature_gates))?;
        Ok(Parsed { manifests, catalogs, ..parsed })
    }

    fn options<'a>(&'a self, texts: &'a Texts, catalog: Option<&'a Catalog>, keeps_objects: bool) -> Options<'a> {
        let (namespace, adopter) = (Some(&*texts.namespace), self.adopt.as_deref());
        Options { namespace, adopter, node_classes: &NODE_CLASSES, catalog, keeps_objects }
    }
}

pub(crate) fn warn_of_not_counted(manifests: &Manifests) {
    kinds_not_counted(manifests).into_iter().for_each(|kinds| output::warn(format_args!("not counted: {kinds}")));
}
