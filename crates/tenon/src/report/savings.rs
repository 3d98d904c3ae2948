//! What consolidation would take off the bill, by what it needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use tenon_disruption::{Need, Rule, Saving};
use tenon_model::Price;

use crate::columns::some;
use crate::prices::dollars;

/// In the order in which rows are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Now,
    IfAllowed,
    EmptyNodes,
}

impl Kind {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Now => "now",
            Self::IfAllowed => "if allowed",
            Self::EmptyNodes => "empty nodes",
        }
    }
}

/// The moves that have the same in their way.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Row {
    pub(super) kind: Kind,
    #[serde(serialize_with = "needs")]
    pub(super) needs: BTreeSet<Need>,
    #[serde(rename = "perHour", serialize_with = "dollars")]
    pub(super) per_hour: Price,
    pub(super) nodes: usize,
    pub(super) evictions: usize,
}

impl Row {
    pub(super) fn new(kind: Kind) -> Self {
        Self { kind, needs: BTreeSet::new(), per_hour: Price::ZERO, nodes: 0, evictions: 0 }
    }

    pub(super) fn with(mut self, other: &Self) -> Self {
        self.add(other);
        self
    }

    fn add(&mut self, other: &Self) {
        self.needs.extend(other.needs.iter().cloned());
        self.per_hour = self.per_hour + other.per_hour;
        (self.nodes, self.evictions) = (self.nodes + other.nodes, self.evictions + other.evictions);
    }

    /// What is in the way, for people.
    pub(super) fn obstacles(&self) -> String {
        let needs: Vec<&Need> = self.needs.iter().collect();
        let of_rule = |same: &[&Need]| {
            let (rule, objects) = (same[0].rule, Vec::from_iter(same.iter().flat_map(|need| &need.object)));
            let (name, kind, objects) = (rule.as_str(), rule.kind().unwrap_or_default(), some(&objects));
            match rule {
                Rule::SpotToSpotGate | Rule::ReservedCapacityGate => format!("{name}=false"),
                Rule::ReplaceInherited => format!("no {name}"),
                Rule::Budget | Rule::ConsolidateAfter | Rule::Policy | Rule::QuotaLimit => {
                    format!("{name} of {kind} {objects}")
                }
                Rule::Pdb => format!("{kind} {objects}"),
                Rule::UnownedPod => format!("no owner of {kind} {objects}"),
                _ => format!("{name} on {kind} {objects}"),
            }
        };
        let each: Vec<String> = needs.chunk_by(|a, b| a.rule == b.rule).map(of_rule).collect();
        if each.is_empty() { "-".into() } else { each.join("; ") }
    }
}

/// Each saving goes to one row. A pool or a PodDisruptionBudget has rows of its own, since one edit frees all its nodes.
/// Pods and Nodes share a row by their annotation.
pub(super) fn rows(savings: Vec<Saving>) -> Vec<Row> {
    let mut rows = BTreeMap::new();
    for Saving { is_of_empty_nodes, needs, per_hour, nodes, evictions } in savings {
        let kind = match needs.is_empty() {
            _ if is_of_empty_nodes => Kind::EmptyNodes,
            true => Kind::Now,
            false => Kind::IfAllowed,
        };
        let shared = |Need { rule, object }: &Need| {
            (*rule, object.clone().filter(|_| !matches!(rule.kind(), Some("Pod" | "Node"))))
        };
        let key = (kind, needs.iter().map(shared).collect::<BTreeSet<_>>());
        rows.entry(key).or_insert_with(|| Row::new(kind)).add(&Row { kind, needs, per_hour, nodes, evictions });
    }
    let mut rows: Vec<Row> = rows.into_values().collect();
    rows.sort_by_key(|row| (row.kind, Reverse(row.per_hour)));
    rows
}

/// Of all the rows of one kind.
pub(super) fn sum(rows: &[Row], kind: Kind) -> Row {
    rows.iter().filter(|row| row.kind == kind).fold(Row::new(kind), Row::with)
}

fn needs<S: Serializer>(needs: &BTreeSet<Need>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Named<'n> {
        setting: &'static str,
        kind: Option<&'static str>,
        name: Option<&'n str>,
    }
    let named =
        needs.iter().map(|it| Named { setting: it.rule.as_str(), kind: it.rule.kind(), name: it.object.as_deref() });
    serializer.collect_seq(named)
}
