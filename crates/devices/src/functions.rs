//! The functions that Kubernetes adds to CEL, and those that a prepared tree calls.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cel::extractors::Arguments;
use cel::objects::{Key, Map, Opaque, OptionalValue};
use cel::{Context, DeclarationError, ExecutionError, Value};
use regex_lite::RegexBuilder;
use tenon_model::Quantity;

/// Each gives its operand back, and charges for its size.
pub(crate) const CHARGE: &str = "@charge";
pub(crate) const CHARGE_OPERAND: &str = "@charge_operand";
/// Looks a domain up, and gives an empty map for one that the device lacks.
pub(crate) const DOMAIN: &str = "@domain";

/// The same figure as Kubernetes' limit, though the units differ.
const MOST_COST: u64 = 1_000_000;
const MOST_PATTERN_BYTES: usize = 64 << 10;
/// Compiling a pattern and searching with it, beyond the size of the text.
const PATTERN_COST: u64 = 500;

/// `None` if the operands are of the wrong types, or the result is not defined.
type Function = fn(&[Value]) -> Option<Value>;

/// A selector calls each without the `@`. A receiver is the first operand.
pub(crate) const OWN: [(&str, Function); 17] = [
    ("@add", |operands| arithmetic(operands, |a, b| a + b)),
    ("@asApproximateFloat", |operands| Some(Value::Float(only::<Amount>(operands)?.0.as_f64()))),
    ("@asInteger", |operands| only::<Amount>(operands)?.integer().map(Value::Int)),
    ("@compareTo", |operands| Some(Value::Int(compare(operands)? as i64))),
    ("@isGreaterThan", |operands| Some(Value::Bool(compare(operands)?.is_gt()))),
    ("@isInteger", |operands| Some(Value::Bool(only::<Amount>(operands)?.integer().is_some()))),
    ("@isLessThan", |operands| Some(Value::Bool(compare(operands)?.is_lt()))),
    ("@isQuantity", |operands| Some(Value::Bool(text(operands)?.parse::<Quantity>().is_ok()))),
    ("@isSemver", |operands| Some(Value::Bool(version(&version_text(operands)?).is_some()))),
    ("@major", |operands| only::<Version>(operands)?.0.major.try_into().ok().map(Value::Int)),
    ("@matches", matches),
    ("@minor", |operands| only::<Version>(operands)?.0.minor.try_into().ok().map(Value::Int)),
    ("@patch", |operands| only::<Version>(operands)?.0.patch.try_into().ok().map(Value::Int)),
    ("@quantity", |operands| text(operands)?.parse().ok().map(quantity)),
    ("@semver", |operands| version(&version_text(operands)?)),
    ("@sign", |operands| Some(Value::Int(only::<Amount>(operands)?.0.cmp(&Quantity::ZERO) as i64))),
    ("@sub", |operands| arithmetic(operands, |a, b| a - b)),
];

/// What one evaluation has cost so far.
#[derive(Debug, Default)]
pub(crate) struct Cost(AtomicU64);

impl Cost {
    /// Says whether the limit has been passed.
    pub(crate) fn add(&self, amount: u64) -> bool {
        self.0.fetch_add(amount.min(MOST_COST + 1), Relaxed).saturating_add(amount) > MOST_COST
    }
}

pub(crate) fn add_to(context: &mut Context<'_, '_>, cost: &Arc<Cost>) -> Result<(), DeclarationError> {
    for (name, function) in OWN {
        let (cost, price) = (cost.clone(), if name == "@matches" { PATTERN_COST } else { 1 });
        context.add_function(name, move |Arguments(operands): Arguments| {
            let result = (!cost.add(price)).then(|| function(&operands)).flatten();
            result.ok_or_else(|| ExecutionError::function_error(&name[1..], format!("it cannot take {operands:?}")))
        })?;
    }
    // An operand is charged as if the function's work grew with its square, so that none starts on two large ones.
    for (name, is_squared) in [(CHARGE, false), (CHARGE_OPERAND, true)] {
        let cost = cost.clone();
        context.add_function(name, move |value: Value| {
            let size = size(&value);
            let is_over = cost.add(if is_squared { size + size.saturating_mul(size) / 256 } else { size });
            if is_over { Err(ExecutionError::Interrupted) } else { Ok(value) }
        })?;
    }
    context.add_function(DOMAIN, |Arguments(operands): Arguments| match &operands[..] {
        [Value::Map(domains), Value::String(name)] => {
            Ok(domains.map.get(&Key::String(name.clone())).cloned().unwrap_or_else(|| map(HashMap::new())))
        }
        _ => Err(ExecutionError::function_error("[]", "a domain must be a string")),
    })
}

/// Roughly in bytes.
fn size(value: &Value) -> u64 {
    let of_key = |key: &Key| if let Key::String(text) = key { text.len() as u64 } else { 0 };
    8 + match value {
        Value::String(text) => text.len() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(entries) => entries.map.iter().map(|(key, value)| of_key(key) + size(value)).sum(),
        other => opaque::<OptionalValue>(other).and_then(OptionalValue::value).map_or(0, size),
    }
}

pub(crate) fn map(entries: HashMap<Key, Value>) -> Value {
    Value::Map(Map { map: Arc::new(entries) })
}

#[derive(Debug, PartialEq, Eq)]
struct Amount(Quantity);

impl Amount {
    fn integer(&self) -> Option<i64> {
        Some(self.0.units()).filter(|units| Quantity::from_units(*units) == self.0)
    }
}

impl Opaque for Amount {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

pub(crate) fn quantity(amount: Quantity) -> Value {
    Value::Opaque(Arc::new(Amount(amount)))
}

/// Without its build metadata, which no comparison heeds.
#[derive(Debug, PartialEq, Eq)]
struct Version(semver::Version);

impl Opaque for Version {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

pub(crate) fn version(text: &str) -> Option<Value> {
    let version = semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? };
    Some(Value::Opaque(Arc::new(Version(version))))
}

/// A second operand of `true` asks that a text such as `v1.02` be read as `1.2.0`.
fn version_text(operands: &[Value]) -> Option<String> {
    let [Value::String(text), Value::Bool(true)] = operands else {
        return text(operands.strip_suffix(&[Value::Bool(false)]).unwrap_or(operands)).map(Into::into);
    };
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if !part.is_empty() && !rest.starts_with(|c: char| c.is_ascii_digit()) => format!("0{rest}"),
        rest => rest.into(),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".into());
    Some(parts.join("."))
}

fn opaque<T: 'static>(value: &Value) -> Option<&T> {
    if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None }
}

fn only<T: 'static>(operands: &[Value]) -> Option<&T> {
    if let [only] = operands { opaque(only) } else { None }
}

fn text(operands: &[Value]) -> Option<&str> {
    if let [Value::String(text)] = operands { Some(text) } else { None }
}

fn compare(operands: &[Value]) -> Option<Ordering> {
    let [a, b] = operands else { return None };
    let of_amounts = opaque::<Amount>(a).zip(opaque::<Amount>(b)).map(|(a, b)| a.0.cmp(&b.0));
    of_amounts.or_else(|| Some(opaque::<Version>(a)?.0.cmp(&opaque::<Version>(b)?.0)))
}

fn arithmetic(operands: &[Value], operation: fn(Quantity, Quantity) -> Quantity) -> Option<Value> {
    let [a, b] = operands else { return None };
    let b = if let Value::Int(units) = b { Quantity::from_units(*units) } else { opaque::<Amount>(b)?.0 };
    Some(quantity(operation(opaque::<Amount>(a)?.0, b)))
}

/// The library's own function puts no bound on the size of a pattern.
fn matches(operands: &[Value]) -> Option<Value> {
    let [Value::String(text), Value::String(pattern)] = operands else { return None };
    Some(Value::Bool(RegexBuilder::new(pattern).size_limit(MOST_PATTERN_BYTES).build().ok()?.is_match(text)))
}
