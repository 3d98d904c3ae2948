//! Buffers and requests.

use std::sync::Arc;

use tenon_model::{Demand, DemandId, DemandKind, DemandRule, PlaceholderSet, Pod};

/// A buffer or a request, by its rule, for room for pods like these, which must all be alike.
pub fn demand(name: &str, rule: DemandRule, pods: &[Pod]) -> Demand {
    let mut profile = pods[0].profile.clone();
    let own = Arc::make_mut(&mut profile);
    own.labels = own.labels.with([("tenon.sh/placeholder", name)]);
    let shape = Arc::make_mut(&mut own.shape);
    (shape.priority, shape.preferred_affinities, shape.preferred_anti_affinities) = (i32::MIN, Vec::new(), Vec::new());
    shape.spreads.retain(|spread| spread.required);

    let kind = if rule == DemandRule::AsManyAsFit { DemandKind::Buffer } else { DemandKind::Request };
    let id = DemandId { kind, namespace: profile.namespace.clone(), name: name.into(), uid: "".into() };
    let pod = Pod { name: name.into(), profile, volumes: None };
    let set = PlaceholderSet {
        pod,
        own_claims: Vec::new(),
        count: pods.len() as u32,
        template_generation: None,
        places: Vec::new(),
        is_planned: false,
    };
    Demand {
        id,
        generation: None,
        rule,
        sets: vec![set],
        consumers: Vec::new(),
        fault: None,
        back_off: None,
        limited_by: None,
    }
}
