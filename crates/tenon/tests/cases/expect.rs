//! What a case expects of the plan. Whatever it leaves out must be empty in the plan.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    /// The claims, in any order.
    launch: Vec<Wanted>,
    /// For each node that is given pods, the workload of each, in alphabetical order.
    existing: BTreeMap<String, Vec<String>>,
    /// The workload of each pod that is left out, in alphabetical order.
    unplaced: Vec<String>,
    /// Text that the reason of each of those pods contains.
    because: String,
    /// The nodes that moves remove, in alphabetical order.
    remove: Vec<String>,
    /// The claims that moves launch.
    replace: Vec<Wanted>,
}

/// A claim. A field that is left out may have any value.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// How many such claims there are; one unless given.
    times: Option<usize>,
    pool: Option<String>,
    r#type: Option<String>,
    zone: Option<String>,
    capacity: Option<String>,
    options: Option<Vec<String>>,
    pods: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    node_claims: Vec<Claim>,
    existing_nodes: Vec<Existing>,
    unschedulable: Vec<LeftOut>,
    #[serde(default)]
    moves: Vec<Move>,
    cost_per_hour: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    node_pool: String,
    instance_type: String,
    zone: String,
    capacity_type: String,
    price_per_hour: f64,
    instance_type_options: Vec<String>,
    pods: Vec<String>,
}

#[derive(Deserialize)]
struct Existing {
    name: String,
    pods: Vec<String>,
}

#[derive(Debug, Deserialize)]
struct LeftOut {
    pod: String,
    reason: String,
}

#[derive(Deserialize)]
struct Move {
    remove: Vec<String>,
    launch: Vec<Claim>,
}

impl Wanted {
    fn allows(&self, claim: &Claim) -> bool {
        let texts = [
            (&self.pool, &claim.node_pool),
            (&self.r#type, &claim.instance_type),
            (&self.zone, &claim.zone),
            (&self.capacity, &claim.capacity_type),
        ];
        texts.into_iter().all(|(wanted, found)| wanted.as_ref().is_none_or(|wanted| wanted == found))
            && self.options.as_ref().is_none_or(|options| *options == claim.instance_type_options)
            && self.pods.is_none_or(|count| count == claim.pods.len())
    }
}

fn pair_off(wanted: &[&Wanted], claims: &[Claim]) -> bool {
    let Some((first, rest)) = wanted.split_first() else { return claims.is_empty() };
    (0..claims.len())
        .any(|index| first.allows(&claims[index]) && pair_off(rest, &[&claims[..index], &claims[index + 1..]].concat()))
}

fn matches(wanted: &[Wanted], claims: &[Claim]) -> bool {
    let each: Vec<_> = wanted.iter().flat_map(|wanted| vec![wanted; wanted.times.unwrap_or(1)]).collect();
    each.len() == claims.len() && pair_off(&each, claims)
}

fn sorted<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut texts: Vec<_> = texts.map(String::from).collect();
    texts.sort();
    texts
}

/// `web`, for the pod `default/web-3`.
fn workload(pod: &str) -> &str {
    let name = pod.split_once('/').map_or(pod, |(_, name)| name);
    name.rsplit_once('-').map_or(name, |(workload, _)| workload)
}

impl Expect {
    pub(crate) fn judge(&self, plan: &Plan, status: Option<i32>) -> Result<(), String> {
        assert_eq!(self.unplaced.is_empty(), self.because.is_empty(), "`unplaced` and `because` go together");
        let (claims, left_out) = (&plan.node_claims, &plan.unschedulable);
        let existing: BTreeMap<_, _> = (plan.existing_nodes.iter())
            .map(|node| (node.name.clone(), sorted(node.pods.iter().map(|pod| workload(pod)))))
            .collect();
        let left_out_as_expected = self.unplaced == sorted(left_out.iter().map(|left| workload(&left.pod)))
            && left_out.iter().all(|left| left.reason.contains(&self.because));
        let removed = sorted(plan.moves.iter().flat_map(|step| &step.remove).map(String::as_str));
        let replacements: Vec<_> = plan.moves.iter().flat_map(|step| step.launch.clone()).collect();
        let cost: f64 = claims.iter().map(|claim| claim.price_per_hour).sum();
        let findings = [
            (matches(&self.launch, claims), format!("it launches {claims:?}")),
            (self.existing == existing, format!("it gives nodes {existing:?}")),
            (left_out_as_expected, format!("it leaves out {left_out:?}")),
            (self.remove == removed, format!("it removes {removed:?}")),
            (matches(&self.replace, &replacements), format!("its moves launch {replacements:?}")),
            ((cost - plan.cost_per_hour).abs() < 1e-6, format!("it costs {}, not {cost}", plan.cost_per_hour)),
            (status == Some(i32::from(!left_out.is_empty())), format!("it exits with {status:?}")),
        ];
        let wrong: Vec<_> = findings.into_iter().filter_map(|(holds, found)| (!holds).then_some(found)).collect();
        if wrong.is_empty() { Ok(()) } else { Err(wrong.join("\n  ")) }
    }
}
