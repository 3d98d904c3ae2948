//! The parts of the CRDs' schemas that a derive cannot state: patterns, list types and CEL rules.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use tenon_model::keys;

use crate::aws_labels::{DOMAIN as AWS_DOMAIN, NODE_CLASS, WELL_KNOWN};

pub(crate) const MAX_BUDGETS: usize = 50;
pub(crate) const MAX_KEY_LENGTH: usize = 316;
pub(crate) const MAX_LABELS: usize = 100;
pub(crate) const MAX_MIN_VALUES: i64 = 50;
pub(crate) const MAX_OVERLAY_WEIGHT: i32 = 10_000;
pub(crate) const MAX_QUOTA_RESOURCES: usize = 20;
pub(crate) const MAX_REASONS: usize = 50;
pub(crate) const MAX_REQUIREMENTS: usize = 100;
pub(crate) const MAX_VALUE_LENGTH: usize = 63;
pub(crate) const MAX_WEIGHT: i32 = 100;

pub(crate) const DURATION: &str = "^([0-9]+(s|m|h))+$";
pub(crate) const DURATION_OR_NEVER: &str = "^(([0-9]+(s|m|h))+|Never)$";
pub(crate) const OVERLAY_PRICE: &str = r"^[0-9]+(\.[0-9]+)?$";
pub(crate) const PRICE_ADJUSTMENT: &str = r"^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$";
/// What every instance type has of its own.
pub(crate) const OWN_RESOURCES: [&str; 4] = [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE, keys::PODS];
pub(crate) const QUALIFIED_NAME: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$";
/// The pattern of a quantity.
pub const QUANTITY: &str = concat!(
    r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))",
    r"(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$",
);
pub(crate) const SCHEDULE: &str =
    r"^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$";
const CONDITION_TYPE: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
const LABEL_VALUE: &str = "^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$";

const RULES: &str = "x-kubernetes-validations";
const LIST_TYPE: &str = "x-kubernetes-list-type";

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

fn set(schema: &mut Schema, keyword: &str, value: impl Into<Value>) {
    schema.insert(keyword.into(), value.into());
}

pub(crate) fn not_empty(schema: &mut Schema) {
    set(schema, RULES, [rule("self != ''", "must not be empty")]);
}

pub(crate) fn immutable(schema: &mut Schema) {
    set(schema, RULES, [rule("self == oldSelf", "a NodeClaim's spec cannot be changed")]);
}

pub(crate) fn fixed_group_and_kind(schema: &mut Schema) {
    let fixed = |field| rule(&format!("self.{field} == oldSelf.{field}"), &format!("{field} cannot be changed"));
    set(schema, RULES, ["group", "kind"].map(fixed));
}

pub(crate) fn static_pool_rules(schema: &mut Schema) {
    let only_nodes =
        "!has(self.limits) || size(self.limits) == 0 || (size(self.limits) == 1 && 'nodes' in self.limits)";
    let rules = [
        rule("has(self.replicas) == has(oldSelf.replicas)", "replicas cannot be added or removed; create a new pool"),
        rule(&format!("!has(self.replicas) || ({only_nodes})"), "a pool with replicas can limit only nodes"),
        rule("!has(self.replicas) || !has(self.weight)", "a pool with replicas cannot have a weight"),
    ];
    set(schema, RULES, rules);
}

pub(crate) fn buffer_rules(schema: &mut Schema) {
    let rules = [
        rule(
            "!has(self.podTemplateRef) || !has(self.scalableRef)",
            "podTemplateRef and scalableRef exclude each other",
        ),
        rule(
            "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)",
            "podTemplateRef needs replicas or limits beside it",
        ),
    ];
    set(schema, RULES, rules);
}

pub(crate) fn request_rules(schema: &mut Schema) {
    set(schema, RULES, [rule("self == oldSelf", "a ProvisioningRequest's spec cannot be changed")]);
}

pub(crate) fn budgets(schema: &mut Schema) {
    set(schema, "maxItems", MAX_BUDGETS);
    set(schema, LIST_TYPE, "atomic");
    let paired = "self.all(x, has(x.schedule) == has(x.duration))";
    set(schema, RULES, [rule(paired, "a budget needs both schedule and duration, or neither")]);
    if let Some(Value::Object(budget)) = schema.get_mut("items") {
        budget.insert("required".into(), json!(["nodes"]));
    }
}

/// CEL conditions on the label key in `variable`, each with its message.
fn key_conditions(variable: &str, in_pool: bool) -> Vec<(String, String)> {
    let domain = |domain: &str, known: Vec<String>| {
        let known = known.iter().map(|key| format!("{key:?}")).collect::<Vec<_>>().join(", ");
        (
            format!(r#"{variable} in [{known}] || !{variable}.find("^([^/]+)").endsWith("{domain}")"#),
            format!("only the well-known labels under {domain} can be used"),
        )
    };
    let not = |key: &str| (format!("{variable} != {key:?}"), format!("{key} is set for each node and cannot be used"));
    let aws = WELL_KNOWN.iter().map(|name| format!("{AWS_DOMAIN}/{name}")).chain([NODE_CLASS.into()]);
    let mut conditions = vec![domain(crate::names::GROUP, vec![keys::CAPACITY_TYPE.into(), keys::NODE_POOL.into()])];
    conditions.extend(in_pool.then(|| not(keys::NODE_POOL)));
    conditions.extend([not(keys::HOSTNAME), domain(AWS_DOMAIN, aws.collect())]);
    conditions
}

pub(crate) fn template_labels(_: &mut SchemaGenerator) -> Schema {
    let for_each_key = |(condition, message): (String, String)| rule(&format!("self.all(x, {condition})"), &message);
    json_schema!({
        "type": "object",
        "additionalProperties": {"type": "string", "maxLength": MAX_VALUE_LENGTH, "pattern": LABEL_VALUE},
        "maxProperties": MAX_LABELS,
        "x-kubernetes-map-type": "atomic",
        RULES: key_conditions("x", true).into_iter().map(for_each_key).collect::<Value>(),
    })
}

pub(crate) fn pool_requirements(schema: &mut Schema) {
    requirements(schema, true, min_values_rule());
}

pub(crate) fn claim_requirements(schema: &mut Schema) {
    requirements(schema, false, min_values_rule());
}

pub(crate) fn overlay_requirements(schema: &mut Schema) {
    let own_rule = for_each("x.operator == 'NotIn'", "x.values.size() != 0", "operator NotIn needs at least one value");
    requirements(schema, false, own_rule);
    if let Some(Value::Object(fields)) = schema.pointer_mut("/items/properties") {
        fields.remove("minValues");
    }
}

pub(crate) fn overlay_capacity(schema: &mut Schema) {
    let message = format!("{} come from the instance type", OWN_RESOURCES.join(", "));
    set(schema, RULES, [rule(&format!("self.all(x, !(x in {OWN_RESOURCES:?}))"), &message)]);
}

pub(crate) fn one_price_rule(schema: &mut Schema) {
    set(
        schema,
        RULES,
        [rule("!(has(self.price) && has(self.priceAdjustment))", "cannot have both price and priceAdjustment")],
    );
}

fn for_each(when: &str, then: &str, message: &str) -> Value {
    rule(&format!("self.all(x, {when} ? {then} : true)"), message)
}

fn min_values_rule() -> Value {
    for_each(
        "(x.operator == 'In' && has(x.minValues))",
        "x.values.size() >= x.minValues",
        "minValues cannot be more than the number of values",
    )
}

fn requirements(schema: &mut Schema, in_pool: bool, own_rule: Value) {
    let rules = [
        for_each("x.operator == 'In'", "x.values.size() != 0", "operator In needs at least one value"),
        for_each(
            "(x.operator == 'Gt' || x.operator == 'Lt' || x.operator == 'Gte' || x.operator == 'Lte')",
            "(x.values.size() == 1 && int(x.values[0]) >= 0)",
            "operators Gt, Lt, Gte and Lte need exactly one value, an integer that is not negative",
        ),
        own_rule,
    ];
    set(schema, "maxItems", MAX_REQUIREMENTS);
    set(schema, LIST_TYPE, "atomic");
    set(schema, RULES, rules);
    if let Some(Value::Object(key)) = schema.pointer_mut("/items/properties/key") {
        let conditions = key_conditions("self", in_pool);
        key.insert(RULES.into(), conditions.iter().map(|(condition, message)| rule(condition, message)).collect());
    }
}

pub(crate) fn operator(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]})
}

/// Karpenter's CRDs put the length and the pattern on the list, where they bind nothing. Moving them to its items would
/// refuse objects that clusters already hold, so the values are checked after admission.
pub(crate) fn requirement_values(schema: &mut Schema) {
    set(schema, LIST_TYPE, "atomic");
    set(schema, "maxLength", MAX_VALUE_LENGTH);
    set(schema, "pattern", LABEL_VALUE);
}

pub(crate) fn min_values(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "integer", "minimum": 1, "maximum": MAX_MIN_VALUES})
}

pub(crate) fn taints(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        LIST_TYPE: "atomic",
        "items": {
            "description": "A mark that keeps away pods that do not tolerate it.",
            "type": "object",
            "required": ["effect", "key"],
            "properties": {
                "key": {"description": "The key.", "type": "string", "minLength": 1, "pattern": QUALIFIED_NAME},
                "value": {"description": "The value, if any.", "type": "string", "pattern": QUALIFIED_NAME},
                "effect": {
                    "description": "What happens to pods that do not tolerate the taint.",
                    "type": "string",
                    "enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"],
                },
                "timeAdded": {"description": "When the taint was added.", "type": "string", "format": "date-time"},
            },
        },
    })
}

pub(crate) fn quota_resources(schema: &mut Schema) {
    let is_whole = "type(self[x]) == int ? self[x] >= 0 : (!self[x].startsWith('-') && quantity(self[x]).isInteger())";
    let rules = [
        rule(&format!("self.all(x, size(x) <= {MAX_VALUE_LENGTH})"), "a resource's name is too long"),
        rule(&format!("self.all(x, {is_whole})"), "each limit must be a whole number that is not negative"),
    ];
    set(schema, "maxProperties", MAX_QUOTA_RESOURCES);
    set(schema, RULES, rules);
}

pub(crate) fn label_selector(_: &mut SchemaGenerator) -> Schema {
    let expression = json!({
        "description": "A condition on one label.",
        "type": "object",
        "required": ["key", "operator"],
        "properties": {
            "key": {"description": "The label's key.", "type": "string"},
            "operator": {
                "description": "How the label is compared with the values.",
                "type": "string",
                "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
            },
            "values": {
                "description": "A list for In and NotIn, and otherwise nothing.",
                "type": "array",
                LIST_TYPE: "atomic",
                "items": {"type": "string"},
            },
        },
    });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": {
                "description": "Labels that must have these values.",
                "type": "object",
                "additionalProperties": {"type": "string"},
            },
            "matchExpressions": {
                "description": "Conditions that must all hold.",
                "type": "array",
                LIST_TYPE: "atomic",
                "items": expression,
            },
        },
    })
}

/// The schema of a pool's conditions.
pub fn pool_conditions(_: &mut SchemaGenerator) -> Schema {
    let reason = json!({"minLength": 1, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"});
    conditions(&["lastTransitionTime", "message", "reason", "status", "type"], reason)
}

pub(crate) fn claim_conditions(_: &mut SchemaGenerator) -> Schema {
    let reason = json!({"pattern": "^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$"});
    conditions(&["lastTransitionTime", "status", "type"], reason)
}

fn conditions(required: &[&str], mut reason: Value) -> Schema {
    // The caller gives the reason's pattern, in which the kinds differ.
    reason["description"] = "Why, as one word that programs can match.".into();
    reason["type"] = "string".into();
    reason["maxLength"] = 1024.into();
    json_schema!({
        "type": "array",
        LIST_TYPE: "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "description": "One thing that is true, false or not yet known of the object.",
            "type": "object",
            "required": required,
            "properties": {
                "type": {
                    "description": "What is stated, such as Ready.",
                    "type": "string",
                    "maxLength": MAX_KEY_LENGTH,
                    "pattern": CONDITION_TYPE,
                },
                "status": {"description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": reason,
                "message": {"description": "Why, for people.", "type": "string", "maxLength": 32768},
                "lastTransitionTime": {
                    "description": "When the status last changed.",
                    "type": "string",
                    "format": "date-time",
                },
                "observedGeneration": {
                    "description": "The generation of the object that was judged.",
                    "type": "integer",
                    "format": "int64",
                    "minimum": 0,
                },
            },
        },
    })
}
