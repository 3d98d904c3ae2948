//! What each cap allows, and what is used of it.

use std::sync::Arc;

use tenon_model::{Limit, Measure, Quantity};

use crate::metrics::page::{LabelText, Page};

const LIMIT: &str = "tenon_cap_limit";
const USAGE: &str = "tenon_cap_usage";
const UNREADABLE: &str = "tenon_cap_unreadable";

pub(super) fn write(page: &mut Page, usage: &[(Arc<Limit>, Quantity)]) {
    let of_object = |cap: &Limit| {
        let (kind, name) = cap.id.scope.object();
        LabelText::default().with("kind", kind).with("name", name)
    };
    let of_cap = |cap: &Limit| {
        let measure = &cap.id.measure;
        of_object(cap)
            .with("resource_type", if *measure == Measure::Dollars { "dollars_per_hour" } else { measure.name() })
    };
    let (known, unknown): (Vec<_>, Vec<_>) = usage.iter().partition(|(cap, _)| cap.fault.is_none());
    page.begin(LIMIT, "gauge", "A limit of a CapacityQuota, or a cap in dollars an hour.");
    known.iter().for_each(|(cap, _)| page.series(LIMIT, &of_cap(cap), cap.id.measure.number(cap.most)));
    page.begin(USAGE, "gauge", "What counts against the cap.");
    known.iter().for_each(|(cap, used)| page.series(USAGE, &of_cap(cap), cap.id.measure.number(*used)));
    page.begin(UNREADABLE, "gauge", "1 for an object whose caps cannot be read, and so allow no node.");
    unknown.iter().for_each(|(cap, _)| page.series(UNREADABLE, &of_object(cap), 1.0));
}
