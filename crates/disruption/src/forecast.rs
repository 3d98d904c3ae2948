//! What consolidation would save now, and what more if gates were opened and protections lifted.
//!
//! All the figures of one forecast belong to one series of moves, so they add up and count no dollar twice.

use std::collections::BTreeSet;

use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Settings};
use tenon_model::{CapacityType, Price, ReservationMode, Snapshot};

use crate::candidates::Candidates;
use crate::needs::{self, Need, Rule};
use crate::parallel;
use crate::savings::is_spot_swap;
use crate::search::SearchResult;

/// The feature gates that can keep a move from being made.
pub const GATES: [Rule; 2] = [Rule::SpotToSpotGate, Rule::ReservedCapacityGate];

/// A cluster whose savings are asked for.
#[derive(Clone, Copy)]
pub struct Forecast<'a> {
    /// The cluster.
    pub snapshot: &'a Snapshot,
    /// Its rules, less those that only decide how soon nodes go. Searches go by this.
    pub untimed: &'a DisruptionInput,
    /// Its rules as a controller would see them now.
    pub present: &'a DisruptionInput,
    /// The controller's.
    pub settings: &'a Settings,
}

/// What some moves take off the bill, and what they need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Saving {
    /// Whether their nodes are empty. Such nodes come and go with the pods, so what they cost is kept out of every sum
    /// that is called a saving.
    pub is_of_empty_nodes: bool,
    /// Nothing, if a controller would make the moves now.
    pub needs: BTreeSet<Need>,
    /// What they take off the bill.
    pub per_hour: Price,
    /// The nodes that they remove.
    pub nodes: usize,
    /// The pods that they evict.
    pub evictions: usize,
}

/// The cheapest cluster that has been found so far.
struct Best {
    search: SearchResult,
    settings: Settings,
}

impl Forecast<'_> {
    /// For a move of [`crate::consolidate`].
    pub fn of_move(&self, found: &Move) -> Saving {
        Saving {
            is_of_empty_nodes: found.reason == DisruptionReason::Empty,
            needs: needs::of_timers(self.snapshot, self.present, found),
            per_hour: found.saving,
            nodes: found.remove.len(),
            evictions: found.evictions,
        }
    }

    /// For each of [`GATES`] that is off and would help, how much more the search would save with it and those before it.
    pub fn with_gates(&self, search: &SearchResult) -> Vec<(Rule, Saving)> {
        self.open_gates(search).0
    }

    /// That of each of the search's moves, then of each gate, and then of each move that a protection or a full
    /// cap keeps.
    pub fn all(&self, search: &SearchResult) -> Vec<Saving> {
        let (of_gates, best) = self.open_gates(search);
        let of_moves = search.moves.iter().map(|found| self.of_move(found));
        of_moves.chain(of_gates.into_iter().map(|(_, saving)| saving)).chain(self.lift_protections(&best)).collect()
    }

    /// A gate changes which move is the best for a node, so the whole search is run again.
    fn open_gates(&self, search: &SearchResult) -> (Vec<(Rule, Saving)>, Best) {
        let (mut savings, mut best) = (Vec::new(), Best { search: search.clone(), settings: self.settings.clone() });
        for gate in GATES {
            let Some(settings) = self.opened(gate, &best) else { continue };
            let search = crate::consolidate(self.snapshot, self.untimed, &settings);
            if let Some(saving) = self.gain(gate, &best.search.moves, &search.moves) {
                savings.push((gate, saving));
                best = Best { search, settings };
            }
        }
        (savings, best)
    }

    /// The settings with the gate on. `None` if that could change no move.
    fn opened(&self, gate: Rule, Best { search, settings }: &Best) -> Option<Settings> {
        let mut opened = settings.clone();
        if gate == Rule::SpotToSpotGate {
            opened.spot_to_spot |= search.has_met_spot_gate;
        } else if settings.scheduling.reservations == ReservationMode::Off
            && self.snapshot.pools.iter().any(|pool| pool.catalog.reservation_key().is_some())
        {
            opened.scheduling.reservations = ReservationMode::default();
        }
        (opened != *settings).then_some(opened)
    }

    /// What the moves `after` do beyond those `before`. A search may also do better by chance, which is not the gate's doing.
    fn gain(&self, gate: Rule, before: &[Move], after: &[Move]) -> Option<Saving> {
        let total = |moves: &[Move]| moves.iter().map(|found| found.saving).sum::<Price>().nanos();
        let more = total(after).checked_sub(total(before)).filter(|more| *more > 0)?;
        let gated = after.iter().filter(|found| self.passes(gate, found));
        let of_move =
            |found| needs::of_timers(self.snapshot, self.present, found).into_iter().chain([gate.of_controller()]);
        let needs: BTreeSet<Need> = gated.flat_map(of_move).collect();
        let gone: BTreeSet<&usize> = before.iter().flat_map(|found| &found.remove).collect();
        let others = || after.iter().flat_map(|found| &found.remove).filter(|node| !gone.contains(node));
        (!needs.is_empty()).then(|| Saving {
            is_of_empty_nodes: false,
            needs,
            per_hour: Price::from_nanos(more),
            nodes: others().count(),
            evictions: others().map(|&node| self.untimed.nodes[node].reschedulable_pods.len()).sum(),
        })
    }

    /// Whether the move can be made only with the gate on.
    fn passes(&self, gate: Rule, found: &Move) -> bool {
        if gate == Rule::SpotToSpotGate {
            let has_spot = found.launch.iter().any(|claim| claim.offering.capacity_type == CapacityType::Spot);
            return has_spot && is_spot_swap(self.snapshot, &found.remove, found.launch.len());
        }
        found.launch.iter().any(|claim| claim.offering.reservation.is_some())
    }

    /// Goes on from the cluster that the best moves leave, with the nodes that they were not allowed to touch.
    fn lift_protections(&self, Best { search, settings }: &Best) -> Vec<Saving> {
        let (mut lifted, refusing) = (self.untimed.clone(), search.rejected.iter().map(|score| &score.pool).collect());
        let protections = needs::lift(self.snapshot, &mut lifted, settings, &refusing);
        let gone: BTreeSet<usize> = search.moves.iter().flat_map(|found| &found.remove).copied().collect();
        // A cap may have kept any node.
        let has_tight_cap = needs::has_tight_cap(self.snapshot);
        let may_be_kept = |node: &usize| !gone.contains(node) && (has_tight_cap || !protections[*node].is_empty());
        let mut nodes: Vec<usize> = (0..protections.len()).filter(may_be_kept).collect();
        if nodes.is_empty() {
            return Vec::new();
        }
        // No search has yet told whether these nodes need a gate as well.
        let mut open = Settings { spot_to_spot: true, ..settings.clone() };
        open.scheduling.reservations = ReservationMode::default();
        let uncapped = Snapshot { caps: Vec::new(), ..self.snapshot.clone() };
        let candidates = Candidates::new(&uncapped, &lifted, &open);
        // Earlier moves may have put pods on an empty node, so it is searched as any other is.
        let reason = |node: usize| needs::reason_of(&self.snapshot.nodes[node], &lifted.nodes[node]);
        nodes.retain(|&node| candidates.check_eligible(node, reason(node), &lifted.pdbs).is_ok());
        let is_off = |gate: &Rule| match gate {
            Rule::SpotToSpotGate => !self.settings.spot_to_spot,
            _ => self.settings.scheduling.reservations == ReservationMode::Off,
        };
        let saving = |mut found: Move| {
            if found.remove.iter().all(|&node| reason(node) == DisruptionReason::Empty) {
                found.reason = DisruptionReason::Empty;
            }
            let mut in_the_way = needs::of_caps(self.snapshot, &found);
            in_the_way.extend(found.remove.iter().flat_map(|&node| protections[node].clone()));
            // A second search may find a move by chance, which a controller would not.
            let mut saving = (!in_the_way.is_empty()).then(|| self.of_move(&found))?;
            saving.needs.extend(in_the_way);
            let gates = GATES.into_iter().filter(is_off).filter(|&gate| self.passes(gate, &found));
            saving.needs.extend(gates.map(Rule::of_controller));
            Some(saving)
        };
        parallel::consolidate(&candidates, &search.moves, &nodes).moves.into_iter().filter_map(saving).collect()
    }
}
