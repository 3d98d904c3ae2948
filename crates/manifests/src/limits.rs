//! How much input is read. Each limit is far above real use and bounds time or memory.

/// Bytes in one file, and in all of them. Positions are kept in 32 bits.
pub(crate) const FILE_BYTES: u64 = 1 << 30;
/// Levels of lists and mappings. The deepest real objects, CRDs, have about 40.
pub(crate) const DEPTH: usize = 100;
/// Values held at once: those of one object, or of one catalog.
pub(crate) const VALUES: usize = 5_000_000;
/// Values that the aliases of one file stand for.
pub(crate) const ALIASED_VALUES: usize = 5_000_000;
/// Pods that workloads stand for, alone or together. Kubernetes supports 150,000 in a cluster.
pub(crate) const PODS: u64 = 1_000_000;
/// Volumes of those pods.
pub(crate) const VOLUMES: u64 = 1_000_000;
/// Shards of one Prometheus.
pub(crate) const SHARDS: u64 = 1_000;
/// Levels of directories.
pub(crate) const DIRECTORY_DEPTH: usize = 32;
/// Warnings that are kept; the rest are counted.
pub(crate) const WARNINGS: usize = 20;
/// The pods of StatefulSets that get labels of their own. Each is planned apart from its replicas.
pub(crate) const LABELLED_REPLICAS: u64 = 2_000;
/// Events of one simulation's round.
pub(crate) const EVENTS: usize = 500_000;
/// Those of them that apply files.
pub(crate) const APPLIES: usize = 200;
/// The pods of a simulation at one time. Each takes about 10 KiB.
pub const SIMULATED_PODS: u64 = 50_000;
/// All the rounds of a simulation.
pub const SIMULATED_TIME: std::time::Duration = std::time::Duration::from_hours(62 * 24);
