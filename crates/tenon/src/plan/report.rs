//! A plan with its pods and nodes named. Scripts rely on these fields: add to them, and change none.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use tenon_disruption::{Forecast, Rule, SearchResult};
use tenon_manifests::{Autoscaled, NotCounted};
use tenon_model::disruption::DisruptionReason;
use tenon_model::{InstanceType, LabelSource, Plan, PlannedClaim, Pod, Price, Reason, Resources, Snapshot, keys};
use tenon_simulation::rehearsal::Effect;

use super::bill::PlannedBill;
use super::drift::Drift;
use crate::headroom::Headroom;
use crate::input::{self, Input};
use crate::prices::{self, Cost, dollars};
use crate::words::counted;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'p> {
    pub(super) node_claims: Vec<Claim<'p>>,
    pub(super) existing_nodes: Vec<ExistingNode<'p>>,
    pub(super) unschedulable: Vec<Unschedulable<'p>>,
    #[serde(flatten)]
    pub(super) headroom: Headroom,
    pub(super) moves: Vec<Move<'p>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) saving_per_hour: Option<Savings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gated_savings: Option<Vec<GatedSaving>>,
    pub(super) drifted: Vec<Drift<'p>>,
    /// If the input edits its fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) edit: Option<Effect>,
    /// With `--consolidate`, the nodes that no move may remove since their prices are guesses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) nodes_with_guessed_prices: Option<Vec<&'p str>>,
    pub(super) not_counted: &'p BTreeSet<NotCounted>,
    #[serde(skip)]
    pub(super) kinds_not_counted: Option<String>,
    pub(super) autoscaled: &'p [Autoscaled],
    /// What the pools' nodes in the input cost, as far as that is known, if moves were looked for.
    #[serde(skip)]
    pub(super) fleet_cost: Option<Cost>,
    #[serde(flatten, serialize_with = "cost_of_plan")]
    pub(super) cost: Cost,
    #[serde(flatten)]
    pub(super) lower_bounds: LowerBounds,
    #[serde(flatten)]
    pub(super) bill: PlannedBill,
    /// Sentences on the prices that are guessed or borrowed.
    pub(super) price_notes: Vec<String>,
    solve_seconds: f64,
}

#[derive(Serialize)]
pub(super) struct LowerBounds {
    #[serde(rename = "lowerBoundPerHour", serialize_with = "dollars")]
    pub(super) instances: Price,
    #[serde(rename = "lowerBoundWithSurchargePerHour", serialize_with = "dollars")]
    pub(super) total: Price,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim<'p> {
    pub(super) node_pool: &'p str,
    #[serde(serialize_with = "name")]
    pub(super) instance_type: &'p InstanceType,
    pub(super) zone: &'p str,
    pub(super) capacity_type: &'static str,
    #[serde(rename = "reservationID")]
    reservation_id: Option<&'p str>,
    #[serde(flatten, serialize_with = "price_of_claim")]
    pub(super) cost: Cost,
    #[serde(serialize_with = "amounts")]
    pub(super) requests: &'p Resources,
    instance_type_options: Vec<&'p str>,
    pub(super) zone_options: Vec<&'p str>,
    pub(super) pods: Vec<PodName<'p>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Move<'p> {
    pub(super) reason: &'static str,
    pub(super) remove: Vec<&'p str>,
    pub(super) launch: Vec<Claim<'p>>,
    #[serde(serialize_with = "dollars")]
    pub(super) saving_per_hour: Price,
    /// Whether a node that goes has no price, so that it counts for nothing in the saving.
    pub(super) saving_is_unknown: bool,
    /// The part of the saving that is in surcharges. Below zero if they rise.
    pub(super) surcharge_saving_per_hour: f64,
    /// What it takes off the list prices of the instances. Below zero if they rise.
    pub(super) list_saving_per_hour: f64,
    pub(super) evictions: usize,
    #[serde(serialize_with = "settings")]
    pub(super) needs: BTreeSet<Rule>,
    /// Whether it removes an empty node.
    #[serde(skip)]
    pub(super) is_empty: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Savings {
    /// Of the moves that need nothing.
    #[serde(serialize_with = "dollars")]
    pub(super) now: Price,
    /// Of the others.
    #[serde(serialize_with = "dollars")]
    pub(super) if_allowed: Price,
    /// Of the moves of empty nodes, which the other two leave out.
    #[serde(serialize_with = "dollars")]
    pub(super) empty_nodes: Price,
}

/// What more would be saved with a feature gate that is off.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GatedSaving {
    pub(super) gate: &'static str,
    #[serde(serialize_with = "dollars")]
    pub(super) saving_per_hour: Price,
    nodes: usize,
    evictions: usize,
}

#[derive(Serialize)]
pub(super) struct ExistingNode<'p> {
    pub(super) name: &'p str,
    pub(super) pods: Vec<PodName<'p>>,
}

#[derive(Serialize)]
pub(super) struct Unschedulable<'p> {
    pub(super) pod: PodName<'p>,
    #[serde(serialize_with = "text")]
    pub(super) reason: &'p Reason,
}

/// Prints `namespace/name`.
#[derive(Clone, Copy)]
pub(super) struct PodName<'p> {
    namespace: &'p str,
    name: &'p str,
}

impl<'p> Report<'p> {
    /// The plan must have passed the check, which vouches for its indexes.
    pub(super) fn new(input: &'p Input, plan: &'p Plan, lower_bounds: LowerBounds, solve_time: Duration) -> Self {
        let Input { snapshot, manifests, .. } = input;
        let unplaced = plan.unplaced.iter().flat_map(|group| {
            names(snapshot, &group.pods).into_iter().map(|pod| Unschedulable { pod, reason: &group.reason })
        });
        let ignored = snapshot.ignored.iter().map(|ignored| Unschedulable {
            pod: PodName { namespace: &ignored.namespace, name: &ignored.name },
            reason: &ignored.reason,
        });
        let existing = plan.assignments.iter().map(|assignment| ExistingNode {
            name: &snapshot.nodes[assignment.node].name,
            pods: names(snapshot, &assignment.pods),
        });
        Self {
            node_claims: plan.claims.iter().map(|claim| Claim::new(snapshot, claim)).collect(),
            existing_nodes: existing.collect(),
            unschedulable: unplaced.chain(ignored).collect(),
            headroom: Headroom::default(),
            moves: Vec::new(),
            saving_per_hour: None,
            gated_savings: None,
            drifted: Vec::new(),
            edit: None,
            nodes_with_guessed_prices: None,
            not_counted: &manifests.not_counted,
            kinds_not_counted: input::kinds_not_counted(manifests),
            autoscaled: &manifests.autoscaled,
            fleet_cost: None,
            cost: plan.claims.iter().map(Cost::of_claim).sum(),
            lower_bounds,
            bill: PlannedBill::default(),
            price_notes: Vec::new(),
            solve_seconds: solve_time.as_micros() as f64 / 1e6,
        }
    }

    pub(super) fn add_moves(&mut self, input: &'p Input, search: &'p SearchResult, forecast: Forecast<'_>) {
        let snapshot = &input.snapshot;
        let nodes = snapshot.nodes.iter().filter(|node| input.has_node(node));
        let (known, guessed): (Vec<_>, Vec<_>) =
            nodes.partition(|node| prices::guesses_of_node(input, node).is_empty());
        self.fleet_cost = Some(known.into_iter().filter_map(|node| Cost::of_node(input, node)).sum());
        self.nodes_with_guessed_prices = Some(guessed.into_iter().map(|node| &*node.name).collect());
        let saved = |found, part: fn(Cost) -> Price| {
            let (before, after) = Cost::of_move(input, found);
            (part(before).nanos() as f64 - part(after).nanos() as f64) / 1e9
        };
        self.moves.extend(search.moves.iter().map(|found| Move {
            reason: found.reason.as_str(),
            remove: found.remove.iter().map(|&node| &*snapshot.nodes[node].name).collect(),
            launch: found.launch.iter().map(|claim| Claim::new(snapshot, claim)).collect(),
            saving_per_hour: found.saving,
            saving_is_unknown: found.remove.iter().any(|&node| Cost::of_node(input, &snapshot.nodes[node]).is_none()),
            surcharge_saving_per_hour: saved(found, |cost| cost.parts.surcharge),
            list_saving_per_hour: saved(found, |cost| cost.parts.list),
            evictions: found.evictions,
            needs: forecast.of_move(found).needs.iter().map(|need| need.rule).collect(),
            is_empty: found.reason == DisruptionReason::Empty,
        }));
        let sum = |is_picked: fn(&&Move<'_>) -> bool| {
            self.moves.iter().filter(is_picked).map(|one| one.saving_per_hour).sum()
        };
        self.saving_per_hour = Some(Savings {
            now: sum(|one| !one.is_empty && one.needs.is_empty()),
            if_allowed: sum(|one| !one.is_empty && !one.needs.is_empty()),
            empty_nodes: sum(|one| one.is_empty),
        });
        let gated = forecast.with_gates(search).into_iter().map(|(gate, it)| GatedSaving {
            gate: gate.as_str(),
            saving_per_hour: it.per_hour,
            nodes: it.nodes,
            evictions: it.evictions,
        });
        self.gated_savings = Some(gated.collect());
    }

    /// For the new nodes, and for those of the input that have a price.
    pub(super) fn add_price_notes(&mut self, input: &Input, plan: &Plan) {
        let has_price = |node: &&tenon_model::Node| self.fleet_cost.is_some() && Cost::of_node(input, node).is_some();
        let nodes: Vec<_> = input.snapshot.nodes.iter().map(|node| &**node).filter(has_price).collect();
        let of_nodes = nodes.iter().flat_map(|node| prices::guesses_of_node(input, node));
        let guesses: BTreeSet<_> = plan.claims.iter().flat_map(prices::guesses_of_claim).chain(of_nodes).collect();
        let zones = plan.claims.iter().map(|claim| &*claim.offering.zone);
        let zones = zones.chain(nodes.iter().filter_map(|node| node.label(keys::ZONE)));
        let guesses = guesses.into_iter().map(|reason| format!("Guessed prices (~): {reason}."));
        let may_be_spot = plan.claims.iter().filter(|claim| prices::hides_spot(claim)).count();
        let spot = (may_be_spot > 0).then(|| {
            let nodes = counted(may_be_spot, "node");
            format!("{nodes} shown as on-demand may be spot, which usually costs far less; --catalog gives its prices.")
        });
        let has_disks = self.cost.parts.disks + self.fleet_cost.unwrap_or_default().parts.disks > Price::ZERO;
        let disks = has_disks.then(|| format!("Disks are counted at {}.", tenon_ec2::DISK_PRICES));
        self.price_notes = guesses.chain(spot).chain(prices::region_note(input, zones)).chain(disks).collect();
    }
}

impl<'p> Claim<'p> {
    fn new(snapshot: &'p Snapshot, claim: &'p PlannedClaim) -> Self {
        Self {
            node_pool: &claim.pool.name,
            instance_type: &claim.instance_types[0],
            zone: &claim.offering.zone,
            capacity_type: claim.offering.capacity_type.as_str(),
            reservation_id: claim.offering.reservation.as_ref().map(|reservation| &*reservation.id),
            cost: Cost::of_claim(claim),
            requests: &claim.requests,
            instance_type_options: claim.instance_types.iter().map(|instance_type| &*instance_type.name).collect(),
            zone_options: claim.zones.iter().map(|zone| &**zone).collect(),
            pods: names(snapshot, &claim.pods),
        }
    }
}

/// In the order of the snapshot.
fn names<'p>(snapshot: &'p Snapshot, pods: &[usize]) -> Vec<PodName<'p>> {
    let mut pods = pods.to_vec();
    pods.sort_unstable();
    let name = |pod: &'p Pod| PodName { namespace: &pod.profile.namespace, name: &pod.name };
    pods.into_iter().map(|index| name(&snapshot.pending[index])).collect()
}

impl std::fmt::Display for PodName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Serialize for PodName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn text<S: Serializer>(reason: &Reason, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(reason)
}

fn name<S: Serializer>(instance_type: &InstanceType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&instance_type.name)
}

fn settings<S: Serializer>(rules: &BTreeSet<Rule>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rules.iter().map(|rule| rule.as_str()))
}

fn price_of_claim<S: Serializer>(cost: &Cost, serializer: S) -> Result<S::Ok, S::Error> {
    cost_fields(cost, ["pricePerHour", "effectivePricePerHour", "priceIsGuessed"], serializer)
}

fn cost_of_plan<S: Serializer>(cost: &Cost, serializer: S) -> Result<S::Ok, S::Error> {
    cost_fields(cost, ["costPerHour", "effectiveCostPerHour", "costIsGuessed"], serializer)
}

fn cost_fields<S: Serializer>(
    cost: &Cost,
    [price, effective, is_guessed]: [&str; 3],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry(price, &cost.parts.list.dollars())?;
    fields.serialize_entry("surchargePerHour", &cost.parts.surcharge.dollars())?;
    fields.serialize_entry("disksPerHour", &cost.parts.disks.dollars())?;
    fields.serialize_entry(effective, &cost.total().dollars())?;
    fields.serialize_entry(is_guessed, &cost.is_guessed)?;
    fields.end()
}

fn amounts<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(resources.iter().map(|(name, amount)| (name, amount.to_string())))
}
