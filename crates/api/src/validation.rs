//! Whether a pool can be used: the rules of its CRD, for pools that no API server has seen, and those a CRD cannot state.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use tenon_model::{Operator, keys};

use crate::error::quoted;
use crate::schema::{MAX_BUDGETS, MAX_LABELS, MAX_MIN_VALUES, MAX_REQUIREMENTS, MAX_WEIGHT};
use crate::{
    Budget, Disruption, DurationText, FieldError, Invalid, NodeClassRef, NodePool, NodePoolSpec, NodeRequirement,
    TemplateMetadata, TemplateSpec, check_label_key, check_label_value, check_object_name, is_restricted,
};

/// Labels with a closed set of values, of which an `In` must name at least one.
const CLOSED_LABELS: [(&str, &[&str]); 2] = [
    (keys::CAPACITY_TYPE, &["on-demand", "spot", "reserved"]),
    ("karpenter.k8s.aws/instance-tenancy", &["default", "dedicated"]),
];
const SCHEDULE_MACROS: [&str; 7] = ["@annually", "@yearly", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

impl NodePool {
    /// Checks everything that can be checked without a cluster or a catalog.
    pub fn validate(&self) -> Result<(), Invalid> {
        let mut findings = Findings::default();
        let name = self.metadata.name.as_deref().unwrap_or_default();
        // The name becomes a label on every node.
        findings.check("metadata.name", check_object_name(name).and_then(|()| check_label_value(name)));
        findings.size(&self.spec);
        findings.0.extend(self.limits().err());
        findings.0.extend(self.cap().err());
        findings.metadata(&self.spec.template.metadata);
        findings.template(&self.spec.template.spec);
        findings.disruption(&self.spec.disruption);
        findings.finish()
    }
}

/// Gathers what is wrong with an object.
#[derive(Default)]
pub struct Findings(Vec<FieldError>);

impl Findings {
    /// Notes the outcome, if it is an error.
    pub fn check<T>(&mut self, field: impl Display, outcome: Result<T, impl Display>) {
        self.0.extend(outcome.err().map(|cause| FieldError::new(field, cause)));
    }

    /// Notes the cause, unless the condition holds.
    pub fn require(&mut self, field: impl Display, holds: bool, cause: impl Display) {
        self.check(field, if holds { Ok(()) } else { Err(cause) });
    }

    pub(crate) fn add(&mut self, errors: impl IntoIterator<Item = FieldError>) {
        self.0.extend(errors);
    }

    /// The errors, if there are any.
    pub fn finish(self) -> Result<(), Invalid> {
        if self.0.is_empty() { Ok(()) } else { Err(Invalid(self.0)) }
    }

    /// Notes a list or a map that is too long.
    pub fn at_most(&mut self, field: &str, count: usize, most: usize) {
        self.require(field, count <= most, format_args!("has {count} entries, and may have at most {most}"));
    }

    fn size(&mut self, spec: &NodePoolSpec) {
        let in_range = spec.weight.is_none_or(|weight| (1..=MAX_WEIGHT).contains(&weight));
        self.require("spec.weight", in_range, format_args!("must be from 1 to {MAX_WEIGHT}"));
        if let Some(replicas) = spec.replicas {
            self.require("spec.replicas", replicas >= 0, "must not be negative");
            self.require("spec.weight", spec.weight.is_none(), "a pool with replicas cannot have a weight");
            let only_nodes = spec.limits.iter().flatten().all(|(name, _)| name == keys::NODES);
            self.require("spec.limits", only_nodes, "a pool with replicas can limit only nodes");
        }
    }

    fn metadata(&mut self, metadata: &TemplateMetadata) {
        self.at_most("spec.template.metadata.labels", metadata.labels.len(), MAX_LABELS);
        for (key, value) in &metadata.labels {
            let field = format!("spec.template.metadata.labels[{}]", quoted(key));
            self.check(field, check_pool_key(key).and_then(|()| check_label_value(value)));
        }
        for key in metadata.annotations.keys() {
            // Kubernetes ignores case in the keys of annotations.
            self.check("spec.template.metadata.annotations", check_label_key(&key.to_ascii_lowercase()));
        }
    }

    fn template(&mut self, spec: &TemplateSpec) {
        self.node_class(&spec.node_class_ref);
        self.at_most("spec.template.spec.requirements", spec.requirements.len(), MAX_REQUIREMENTS);
        for (index, requirement) in spec.requirements.iter().enumerate() {
            self.requirement(&format!("spec.template.spec.requirements[{index}]"), requirement);
        }
        self.taints(spec);
        self.check("spec.template.spec.expireAfter", spec.expire_after.duration());
        if let Some(period) = &spec.termination_grace_period {
            let field = "spec.template.spec.terminationGracePeriod";
            self.check(field, period.duration());
            self.require(field, period.duration() != Ok(None), "cannot be Never; leave it out to wait for ever");
        }
    }

    fn node_class(&mut self, class: &NodeClassRef) {
        let field = "spec.template.spec.nodeClassRef";
        for (name, text) in [("group", &class.group), ("kind", &class.kind), ("name", &class.name)] {
            self.require(format_args!("{field}.{name}"), !text.is_empty(), "must not be empty");
        }
        // The name becomes a label on every claim.
        self.check(format_args!("{field}.name"), check_label_value(&class.name));
        self.require(format_args!("{field}.group"), !class.group.contains('/'), "must be a group without a version");
    }

    pub(crate) fn requirement_values(&mut self, field: &str, requirement: &NodeRequirement) {
        let (operator, values) = (requirement.operator, requirement.values());
        match operator {
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte => self.require(
                format_args!("{field}.values"),
                matches!(values, [only] if only.parse::<i64>().is_ok_and(|number| number >= 0)),
                format_args!("operator {operator} needs exactly one value, an integer that is not negative"),
            ),
            Operator::In if values.is_empty() => {
                self.0.push(FieldError::new(format_args!("{field}.values"), "operator In needs at least one value"));
            }
            _ => values.iter().enumerate().for_each(|(index, value)| {
                self.check(format_args!("{field}.values[{index}]"), check_label_value(value));
            }),
        }
    }

    fn requirement(&mut self, field: &str, requirement: &NodeRequirement) {
        let (operator, values) = (requirement.operator, requirement.values());
        self.check(format_args!("{field}.key"), check_pool_key(&requirement.key));
        self.requirement_values(field, requirement);
        let least = requirement.min_values.unwrap_or(1);
        let in_range = (1..=MAX_MIN_VALUES).contains(&least);
        self.require(format_args!("{field}.minValues"), in_range, format_args!("must be from 1 to {MAX_MIN_VALUES}"));
        if operator == Operator::In && in_range && !values.is_empty() {
            self.enough_values(field, requirement, least);
        }
    }

    fn enough_values(&mut self, field: &str, requirement: &NodeRequirement, least: i64) {
        let known = CLOSED_LABELS.iter().find(|(key, _)| *key == requirement.key).map(|(_, known)| *known);
        let is_usable = |value: &&String| known.is_none_or(|known| known.contains(&value.as_str()));
        let usable = requirement.values().iter().filter(is_usable).count();
        let among = known.map(|known| format!(" among {}", known.join(", "))).unwrap_or_default();
        if usable == 0 {
            self.0.push(FieldError::new(format_args!("{field}.values"), format_args!("needs a value{among}")));
        } else if i64::try_from(usable).is_ok_and(|usable| usable < least) {
            let cause = format_args!("is {least}, but the number of values{among} is {usable}");
            self.0.push(FieldError::new(format_args!("{field}.minValues"), cause));
        }
    }

    fn taints(&mut self, spec: &TemplateSpec) {
        let mut seen = BTreeSet::new();
        for (list, taints) in [("taints", &spec.taints), ("startupTaints", &spec.startup_taints)] {
            for (index, taint) in taints.iter().flatten().enumerate() {
                let field = format!("spec.template.spec.{list}[{index}]");
                self.check(format_args!("{field}.key"), check_label_key(&taint.key));
                self.check(format_args!("{field}.effect"), crate::taint::effect(taint));
                if let Some(value) = &taint.value {
                    self.require(format_args!("{field}.value"), !value.is_empty(), "must be left out, not empty");
                    self.check(format_args!("{field}.value"), check_label_value(value));
                }
                let is_new = seen.insert((&taint.key, &taint.effect));
                self.require(field, is_new, "has the key and effect of an earlier taint or startup taint");
            }
        }
    }

    fn disruption(&mut self, disruption: &Disruption) {
        self.check("spec.disruption.consolidateAfter", disruption.consolidate_after.duration());
        self.at_most("spec.disruption.budgets", disruption.budgets.len(), MAX_BUDGETS);
        for (index, budget) in disruption.budgets.iter().enumerate() {
            self.budget(&format!("spec.disruption.budgets[{index}]"), budget);
        }
    }

    fn budget(&mut self, field: &str, budget: &Budget) {
        let is_size = match budget.nodes.strip_suffix('%') {
            Some(percent) => percent == "100" || (percent.len() <= 2 && is_digits(percent)),
            None => is_digits(&budget.nodes),
        };
        let cause = format_args!("{} is neither a whole number nor a percentage up to 100%", quoted(&budget.nodes));
        self.require(format_args!("{field}.nodes"), is_size, cause);
        let reasons = budget.reasons.as_deref().unwrap_or_default();
        let is_set = reasons.iter().collect::<HashSet<_>>().len() == reasons.len();
        self.require(format_args!("{field}.reasons"), is_set, "names a reason twice");
        let is_paired = budget.schedule.is_some() == budget.duration.is_some();
        self.require(field, is_paired, "needs both schedule and duration, or neither");
        if let Some(schedule) = &budget.schedule {
            let cause = format_args!("{} is neither five cron fields nor a macro such as @daily", quoted(schedule));
            self.require(format_args!("{field}.schedule"), looks_like_cron(schedule), cause);
        }
        if let Some(duration) = &budget.duration {
            self.check(format_args!("{field}.duration"), check_hours_and_minutes(duration));
        }
    }
}

fn check_pool_key(key: &str) -> Result<(), String> {
    check_label_key(key)?;
    if key == keys::NODE_POOL || key == keys::HOSTNAME {
        Err(format!("{key} is restricted: it is set for each node"))
    } else if is_restricted(key) {
        Err(format!("{key} is restricted: only the well-known labels of that domain can be used"))
    } else {
        Ok(())
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// As loose as the CRD: a schedule that is admitted but does not parse must not stop the pool from launching nodes.
fn looks_like_cron(schedule: &str) -> bool {
    let mut rest = schedule.chars();
    let mut skip_field = || rest.next().is_some() && rest.any(|c| c.is_ascii_whitespace());
    SCHEDULE_MACROS.iter().any(|name| schedule.starts_with(name)) || ((0..4).all(|_| skip_field()) && rest.count() > 0)
}

fn check_hours_and_minutes(duration: &DurationText) -> Result<(), String> {
    let text = duration.as_str();
    let units: String = text.strip_suffix("0s").unwrap_or(text).chars().filter(|c| !c.is_ascii_digit()).collect();
    let ends_well = text.strip_suffix("0s").unwrap_or(text).ends_with(['h', 'm']);
    if !ends_well || !["h", "m", "hm"].contains(&units.as_str()) {
        return Err(format!("{} is not hours and minutes, as in 8h, 30m or 1h30m", quoted(text)));
    }
    duration.duration().map(drop).map_err(|error| error.to_string())
}
