//! Why nodes go, and how many of them a pool's budgets allow.

/// Why a node goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DisruptionReason {
    /// It has shown a fault for too long.
    Unhealthy,
    /// It has no pod that counts.
    Empty,
    /// It no longer matches its pool or class.
    Drifted,
    /// Its pods cost less elsewhere.
    Underutilized,
}

impl DisruptionReason {
    /// All of them, in the order in which they are acted on.
    pub const ALL: [Self; 4] = [Self::Unhealthy, Self::Empty, Self::Drifted, Self::Underutilized];

    /// The name that budgets and conditions use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unhealthy => "Unhealthy",
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
            Self::Underutilized => "Underutilized",
        }
    }

    /// Whether the node goes to save money. Any other must go, whatever its replacement costs.
    pub fn is_consolidation(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    /// Whether nodes that are not Ready use up its budget. An empty node serves no pod, so it may go however many
    /// others are not Ready. A node that is not Ready must not hold up its own repair.
    pub fn counts_unready_nodes(self) -> bool {
        matches!(self, Self::Drifted | Self::Underutilized)
    }
}

/// How many of a pool's nodes may be going at once. By default, any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllowedDisruptions {
    /// For each reason.
    sizes: [usize; 4],
    /// The nodes that are going, for any reason.
    going: usize,
    /// The other nodes that are not Ready.
    unready: usize,
}

impl Default for AllowedDisruptions {
    fn default() -> Self {
        Self { sizes: [usize::MAX; 4], going: 0, unready: 0 }
    }
}

impl AllowedDisruptions {
    /// Nothing for any reason, as for a pool whose budgets cannot be read.
    pub const NONE: Self = Self { sizes: [0; 4], going: 0, unready: 0 };

    /// No limit yet. `unready` counts the nodes that are not Ready and not among those `going`.
    pub fn unlimited(going: usize, unready: usize) -> Self {
        Self { going, unready, ..Self::default() }
    }

    /// The same with at most `size` nodes for one reason.
    pub fn capped(mut self, reason: DisruptionReason, size: usize) -> Self {
        self.sizes[reason as usize] = size.min(self.sizes[reason as usize]);
        self
    }

    /// How many nodes use up the budget for this reason.
    pub fn used(&self, reason: DisruptionReason) -> usize {
        self.going + if reason.counts_unready_nodes() { self.unready } else { 0 }
    }

    /// How many more nodes may start to go now.
    pub fn free(&self, reason: DisruptionReason) -> usize {
        self.size(reason).saturating_sub(self.used(reason))
    }

    /// How many more are going than may.
    pub fn excess(&self, reason: DisruptionReason) -> usize {
        self.used(reason).saturating_sub(self.size(reason))
    }

    /// How many may be going at once.
    pub fn size(&self, reason: DisruptionReason) -> usize {
        self.sizes[reason as usize]
    }

    /// Counts more nodes as going.
    pub fn take(&mut self, nodes: usize) {
        self.going += nodes;
    }
}
