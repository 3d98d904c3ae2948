//! The smallest change to a manifest that gives a constraint up.

use serde::Serialize;
use serde_json::{Value, json};
use tenon_model::{LabelSource, Limit, Measure, Operator, PodAffinityTerm, Price, Quantity, Requirement, Requirements};
use tenon_model::{Spread, Taint, Text, Toleration, keys};

use crate::constraint::{self, Constraint, NODE_AFFINITY, Object, POOL_LABELS, POOL_REQUIREMENTS, REQUIRED};
use crate::limit;
use crate::trial_cluster::{TrialCluster, reshaped};
use crate::trial_planner::Placed;

/// A change to one field of one object.
#[derive(Debug, Serialize)]
pub struct Edit {
    /// The object to change.
    pub object: Object,
    /// `[*]` stands for each item of a list.
    field: String,
    #[serde(flatten)]
    change: Change,
    /// The change in words.
    pub text: String,
}

#[derive(Debug, Serialize)]
#[serde(tag = "op", rename_all = "camelCase")]
enum Change {
    /// Sets keys of a mapping, and removes those that are null.
    Merge {
        value: Value,
    },
    /// The same, for each item of a list that has the keys and values of `matching`.
    Update {
        matching: Value,
        value: Value,
    },
    Remove {
        matching: Value,
    },
    Add {
        value: Value,
    },
}

/// Plans a cluster, and fails if the pod gets no node.
type PlacePod<'a> = &'a mut dyn FnMut(&TrialCluster) -> Option<Placed>;

/// No edit moves a volume or ends a shortage, and none can be named for a limit that is not known.
pub(crate) fn is_editable(constraint: &Constraint) -> bool {
    match constraint {
        Constraint::Limit(limit) => limit.fault.is_none(),
        Constraint::Request(name) => !keys::counts_claimed_devices(name),
        _ => !matches!(constraint, Constraint::Volume(_) | Constraint::Availability(_)),
    }
}

/// The edit and the cluster after it, if giving the constraint up gets the pod a node.
pub(crate) fn smallest(
    constraint: &Constraint,
    cluster: &TrialCluster,
    place: PlacePod<'_>,
) -> Option<(TrialCluster, Edit)> {
    // If removing the constraint wholly does not help, no smaller edit will.
    let relaxed = changed(cluster, |cluster| constraint.remove_from(cluster));
    let placed = is_editable(constraint).then(|| place(&relaxed))??;
    let pod = Object::pod(cluster.pod());
    let removal = |edit| Some((relaxed.clone(), edit));
    match constraint {
        // These can be loosened by degrees, or in one narrow way.
        Constraint::PoolLabel(key) => Some(widen(cluster, key, placed.node.label(key))),
        Constraint::Taint(taint) => Some(tolerate(cluster, taint)),
        Constraint::MinValues(key) => lower_min_values(cluster, key, place),
        Constraint::Limit(limit) => raise_limit(cluster, limit, &placed, place),
        Constraint::Request(name) => lower_request(cluster, name, place).or_else(|| removal(drop_request(pod, name)?)),
        Constraint::Spread(spread) => Some(relax_spread(cluster, spread, place)),
        Constraint::Daemon(name) => exclude_pool_from_daemon(cluster, name),
        // These can only be removed.
        Constraint::Selector(key) => {
            let change = Change::Merge { value: json!({&**key: null}) };
            removal(edit(pod, "spec.nodeSelector", change, format!("remove {key} from spec.nodeSelector")))
        }
        Constraint::NodeTerms(_) if relaxed.shape().node_terms.is_empty() => {
            let change = Change::Merge { value: json!({REQUIRED: null}) };
            removal(edit(pod, NODE_AFFINITY, change, format!("remove {REQUIRED} from {NODE_AFFINITY}")))
        }
        Constraint::NodeTerms(key) => {
            let (list, key) =
                key.strip_prefix("field:").map_or(("matchExpressions", &**key), |key| ("matchFields", key));
            let field = format!("{NODE_AFFINITY}.{REQUIRED}.nodeSelectorTerms[*].{list}");
            let text = format!("remove {key} from the required terms of {NODE_AFFINITY}");
            removal(edit(pod, &field, Change::Remove { matching: json!({"key": key}) }, text))
        }
        Constraint::Affinity(term) => removal(drop_term(pod, "podAffinity", term)),
        Constraint::AntiAffinity(term) => removal(drop_term(pod, "podAntiAffinity", term)),
        Constraint::OthersAntiAffinity(term, by) => removal(drop_term(Object::pod(by), "podAntiAffinity", term)),
        Constraint::Port(port) => {
            let change = Change::Update { matching: json!({"hostPort": port.port}), value: json!({"hostPort": null}) };
            let text = format!("remove hostPort {} from its container's ports", port.port);
            removal(edit(pod, "spec.containers[*].ports", change, text))
        }
        Constraint::Volume(_) | Constraint::Availability(_) => None,
    }
}

fn edit(object: Object, field: &str, change: Change, text: String) -> Edit {
    Edit { object, field: field.into(), change, text }
}

fn changed(cluster: &TrialCluster, change: impl FnOnce(&mut TrialCluster)) -> TrialCluster {
    let mut cluster = cluster.clone();
    change(&mut cluster);
    cluster
}

/// The value nearest to `bad` that `works`, looking no further than `far`.
fn nearest(bad: i64, far: i64, mut works: impl FnMut(i64) -> bool) -> Option<i64> {
    let (mut bad, mut stride) = (bad, (far - bad).signum());
    let mut good = loop {
        let next = if stride.abs() < (far - bad).abs() { bad + stride } else { far };
        if next == bad {
            return None;
        } else if works(next) {
            break next;
        }
        (bad, stride) = (next, stride.saturating_mul(2));
    };
    while (good - bad).abs() > 1 {
        let middle = good.midpoint(bad);
        if works(middle) { good = middle } else { bad = middle }
    }
    Some(good)
}

fn is_bytes(resource: &str) -> bool {
    [keys::MEMORY, keys::EPHEMERAL_STORAGE].contains(&resource) || resource.starts_with("hugepages-")
}

/// Lets the pool have the value that the pod's node would.
fn widen(cluster: &TrialCluster, key: &Text, value: Option<&str>) -> (TrialCluster, Edit) {
    let (pool, matching) = (cluster.pool(), json!({"key": key}));
    let (is_label, stated) = (pool.labels.get(key).is_some(), pool.requirements.get(key));
    let (mut wanted, mut label) = (stated.cloned(), pool.labels.get(key).cloned());
    let (field, change, text) = match (stated.map(Requirement::listed), value) {
        _ if is_label || stated.is_none() => {
            label = value.map(Text::from);
            let text = match value {
                Some(value) => format!("set {key}: {value:?} in {POOL_LABELS}, which drifts the pool's nodes"),
                None => format!("remove {key} from {POOL_LABELS}, which drifts the pool's nodes"),
            };
            (POOL_LABELS, Change::Merge { value: json!({&**key: value}) }, text)
        }
        (Some(Some(listed)), Some(value)) if !listed.is_empty() => {
            let values: Vec<Text> = listed.iter().cloned().chain([value.into()]).collect();
            let change = Change::Update { matching, value: json!({"operator": "In", "values": values}) };
            wanted = Some(Requirement::one_of(values));
            (POOL_REQUIREMENTS, change, format!("add {value} to the values of {key} in {POOL_REQUIREMENTS}"))
        }
        _ => {
            wanted = None;
            (POOL_REQUIREMENTS, Change::Remove { matching }, format!("remove {key} from {POOL_REQUIREMENTS}"))
        }
    };
    let edited = changed(cluster, |cluster| constraint::set_pool_label(cluster.pool_mut(), key, wanted, label));
    (edited, edit(Object::pool(pool), field, change, text))
}

fn tolerate(cluster: &TrialCluster, Taint { key, value, effect }: &Taint) -> (TrialCluster, Edit) {
    let toleration =
        Toleration { key: Some(key.clone()), value: Some(value.clone()), effect: Some(*effect), comparison: None };
    let (effect, edited) = (effect.as_str(), changed(cluster, |it| it.reshape(|it| it.tolerations.push(toleration))));
    let text = format!("add {{key: {key}, value: {value:?}, effect: {effect}}} to spec.tolerations");
    let change = Change::Add { value: json!({"key": key, "value": value, "effect": effect}) };
    (edited, edit(Object::pod(cluster.pod()), "spec.tolerations", change, text))
}

fn lower_min_values(cluster: &TrialCluster, key: &Text, place: PlacePod<'_>) -> Option<(TrialCluster, Edit)> {
    let with = |count: i64| {
        changed(cluster, |cluster| {
            let minimums = cluster.pool_mut().min_values.iter_mut().filter(|minimum| minimum.key == *key);
            minimums.for_each(|minimum| minimum.count = count as usize);
        })
    };
    let count = nearest(constraint::min_values(cluster.pool(), key) as i64, 1, |count| place(&with(count)).is_some())?;
    let change = Change::Update { matching: json!({"key": key}), value: json!({"minValues": count}) };
    let text = format!("lower minValues on {key} to {count} in {POOL_REQUIREMENTS}");
    Some((with(count), edit(Object::pool(cluster.pool()), POOL_REQUIREMENTS, change, text)))
}

/// A limit that leaves some pods out may place this one where a higher limit does not. So the edit is to a limit that
/// holds all that the `unlimited` plan does.
fn raise_limit(
    cluster: &TrialCluster,
    own: &Limit,
    unlimited: &Placed,
    place: PlacePod<'_>,
) -> Option<(TrialCluster, Edit)> {
    const MOST_STEPS: i64 = 1 << 24;
    const PACKED_EXACTLY: usize = 10;
    const CENT: Price = Price::from_nanos(10_000_000);
    let (measure, name, field) = (&own.id.measure, own.id.measure.name(), limit::field(&own.id));
    let step = match measure {
        Measure::Dollars => Measure::dollars(CENT).units(),
        _ if is_bytes(name) => 1 << 30,
        _ => 1,
    };
    let amount = |steps: i64| Quantity::from_units(steps.saturating_mul(step));
    let with = |steps: i64| changed(cluster, |cluster| limit::set(cluster, &own.id, Some(amount(steps))));
    let (now, used) = ((own.most.units() / step).min(MOST_STEPS), limit::used(cluster, &own.id));
    let needed = unlimited.plan.claims.iter().fold(used, |sum, claim| sum + limit::taken_by(claim, own));
    // The packer needs some slack to be sure of fitting everything, and with that the first try holds as a rule. A
    // claim that must list larger types for `minValues` counts for more.
    let is_exact = cluster.snapshot.pending.len() <= PACKED_EXACTLY;
    let slack = if is_exact { 0 } else { (needed - used).units() / 16 };
    let too_low = ((needed.units().saturating_add(slack) - 1) / step).clamp(now, MOST_STEPS);
    let holds_all = |steps| place(&with(steps)).is_some_and(|placed| placed.unplaced() <= unlimited.unplaced());
    let steps = nearest(too_low, MOST_STEPS, holds_all)?;
    let most = measure.text(amount(steps));
    let (change, text) =
        (Change::Merge { value: json!({name: most}) }, format!("raise {name} to at least {most} in {field}"));
    Some((with(steps), edit(Object::stating(&own.id), field, change, text)))
}

const RESOURCES: &str = "spec.containers[*].resources";

fn lower_request(cluster: &TrialCluster, name: &Text, place: PlacePod<'_>) -> Option<(TrialCluster, Edit)> {
    let step: i64 = match &**name {
        keys::CPU => 100,
        name if is_bytes(name) => 1000 * (64 << 20),
        _ => 1000,
    };
    let amount = |steps: i64| Quantity::from_millis(steps.saturating_mul(step));
    let with =
        |steps| changed(cluster, |cluster| cluster.reshape(|shape| shape.requests.set(name.clone(), amount(steps))));
    let now = (cluster.shape().requests.get(name).millis() - 1) / step + 1;
    let steps = nearest(now, 1, |steps| place(&with(steps)).is_some())?;
    let change = Change::Merge { value: json!({"requests": {&**name: amount(steps).to_string()}}) };
    let text = format!("lower its containers' requests of {name} to {} in all", amount(steps));
    Some((with(steps), edit(Object::pod(cluster.pod()), RESOURCES, change, text)))
}

/// A pod that asks for no CPU or memory still uses them, so that is no fix.
fn drop_request(pod: Object, name: &Text) -> Option<Edit> {
    let change = Change::Merge { value: json!({"requests": {&**name: null}, "limits": {&**name: null}}) };
    let text = format!("remove {name} from its containers' requests and limits");
    (![keys::CPU, keys::MEMORY].contains(&&**name)).then(|| edit(pod, RESOURCES, change, text))
}

fn relax_spread(cluster: &TrialCluster, spread: &Spread, place: PlacePod<'_>) -> (TrialCluster, Edit) {
    const FIELD: &str = "spec.topologySpreadConstraints";
    let with = |new: Spread| {
        let replace = |old: &mut Spread| *old = if old == spread { new.clone() } else { old.clone() };
        changed(cluster, |cluster| cluster.reshape(|shape| shape.spreads.iter_mut().for_each(replace)))
    };
    let fewer = |domains: i64| with(Spread { min_domains: domains as u32, ..spread.clone() });
    let (edited, value, words) = match nearest(spread.min_domains.into(), 1, |count| place(&fewer(count)).is_some()) {
        Some(count) => (fewer(count), json!({"minDomains": count}), format!("lower minDomains to {count}")),
        None => (
            with(Spread { required: false, min_domains: 1, ..spread.clone() }),
            json!({"whenUnsatisfiable": "ScheduleAnyway", "minDomains": null}),
            "set whenUnsatisfiable: ScheduleAnyway".into(),
        ),
    };
    let change = Change::Update { matching: json!({"topologyKey": spread.topology_key}), value };
    (edited, edit(Object::pod(cluster.pod()), FIELD, change, format!("{words} for {} in {FIELD}", spread.topology_key)))
}

fn drop_term(pod: Object, list: &str, term: &PodAffinityTerm) -> Edit {
    let text = format!("remove the required term over {} from spec.affinity.{list}", term.topology_key);
    let change = Change::Remove { matching: json!({"topologyKey": term.topology_key}) };
    edit(pod, &format!("spec.affinity.{list}.{REQUIRED}"), change, text)
}

fn exclude_pool_from_daemon(cluster: &TrialCluster, name: &(Text, Text)) -> Option<(TrialCluster, Edit)> {
    let (pool, mut edited) = (&cluster.pool().name, cluster.clone());
    let elsewhere =
        Requirements::from_iter([(keys::NODE_POOL, Requirement::new(Operator::NotIn, [pool.clone()]).ok()?)]);
    let daemon = edited.snapshot.daemons.iter_mut().find(|daemon| TrialCluster::is_daemon(daemon, name))?;
    let terms = format!("spec.template.{NODE_AFFINITY}.{REQUIRED}.nodeSelectorTerms");
    let expression = json!({"key": keys::NODE_POOL, "operator": "NotIn", "values": [pool]});
    let (field, value) = match daemon.profile.shape.node_terms[..] {
        [] => (terms, json!({"matchExpressions": [expression]})),
        _ => (format!("{terms}[*].matchExpressions"), expression),
    };
    daemon.profile = reshaped(&daemon.profile, |shape| shape.node_selector = shape.node_selector.intersect(&elsewhere));
    let text =
        format!("if these nodes can do without it, require {} NotIn [{pool}] in its node affinity", keys::NODE_POOL);
    Some((edited, edit(Object::namespaced("DaemonSet", &name.0, &name.1), &field, Change::Add { value }, text)))
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn the_search_finds_the_boundary_in_either_direction() {
        assert!((1..=100).all(|edge| nearest(0, 100, |value| value >= edge) == Some(edge)));
        assert!((1..100).all(|edge| nearest(100, 1, |value| value <= edge) == Some(edge)));
        assert_eq!([nearest(0, 100, |_| false), nearest(1, 1, |_| true)], [None, None]);
    }
}
