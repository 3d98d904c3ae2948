//! Whether a device passes a selector.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

use cel::objects::Key;
use cel::{Context, ExecutionError, Value};
use tenon_model::{Attribute, Device, Text};

use crate::functions::{self, Cost};
use crate::tree::{ENVIRONMENT, Tree};

/// Kubernetes' limit.
const MOST_BYTES: usize = 10 << 10;
/// The library recurses, and takes far more stack than a caller's thread has. Only what it uses is allocated.
const STACK_BYTES: usize = 256 << 20;
const MOST_VERDICTS: usize = 1 << 16;
const LONGEST_CAUSE: usize = 200;

/// Why a selector gives no answer. It reads after "a selector that".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    /// It gives none for any device.
    #[error("is not valid: {0}")]
    Invalid(Text),
    /// It was stopped.
    #[error("costs too much to evaluate")]
    TooCostly,
    /// It gives none for this device.
    #[error("fails: {0}")]
    Failed(Text),
}

/// An expression in CEL about one device. Each kind of device is evaluated once.
#[derive(Debug)]
pub struct Selector {
    text: Text,
    tree: Result<Tree, SelectorError>,
    /// Set once it has cost too much, so that it is not run again.
    stopped: OnceLock<()>,
    /// By a digest of what it can read of a device.
    verdicts: Mutex<HashMap<u64, Result<bool, SelectorError>>>,
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Selector {
    /// One that is not valid fails on every device.
    pub fn new(text: Text) -> Self {
        let tree = match text.len() {
            ..=MOST_BYTES => with_large_stack(|| Tree::parse(&text)).flatten(),
            bytes => Err(format!("it has {bytes} bytes, and may have at most {MOST_BYTES}")),
        };
        let tree = tree.map_err(|cause| SelectorError::Invalid(shortened(&cause)));
        Self { text, tree, stopped: OnceLock::new(), verdicts: Mutex::default() }
    }

    /// What is wrong with its text.
    pub fn defect(&self) -> Option<&SelectorError> {
        self.tree.as_ref().err()
    }

    /// Whether the device passes.
    pub fn matches(&self, device: &Device) -> Result<bool, SelectorError> {
        let tree = self.tree.as_ref().map_err(SelectorError::clone)?;
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        if verdicts.len() > MOST_VERDICTS {
            verdicts.clear();
        }
        let verdict = verdicts.entry(digest(tree, device)).or_insert_with(|| match self.stopped.get() {
            Some(()) => Err(SelectorError::TooCostly),
            None => with_large_stack(|| evaluate(tree, device)).unwrap_or_else(|cause| Err(failed(cause))),
        });
        if *verdict == Err(SelectorError::TooCostly) {
            _ = self.stopped.set(());
        }
        verdict.clone()
    }
}

/// Real devices all differ in their IDs, which few selectors read.
fn digest(tree: &Tree, device: &Device) -> u64 {
    let (mut hasher, is_read) = (DefaultHasher::new(), |name: &str| tree.may_read(device.split(name).1));
    (&device.driver, device.is_divided, device.attributes.len()).hash(&mut hasher);
    for (name, value) in &device.attributes {
        (name, *value == Attribute::Unknown, is_read(name).then_some(value)).hash(&mut hasher);
    }
    device.capacity.iter().for_each(|(name, amount)| (name, is_read(name).then_some(amount)).hash(&mut hasher));
    hasher.finish()
}

fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        worker.map_err(|error| error.to_string())?.join().map_err(|_| "the CEL library has failed on it".into())
    })
}

fn evaluate(tree: &Tree, device: &Device) -> Result<bool, SelectorError> {
    // Each round of a loop is charged as if it ran the whole selector.
    let cost = Arc::<Cost>::default();
    let is_over = || cost.add(tree.size);
    let mut context = Context::with_env(ENVIRONMENT.clone());
    context.set_interrupt(&is_over);
    context.add_variable_from_value("device", variable(device));
    functions::add_to(&mut context, &cost).map_err(failed)?;
    match context.resolve(&tree.root) {
        _ if cost.add(0) => Err(SelectorError::TooCostly),
        Ok(Value::Bool(verdict)) => Ok(verdict),
        Ok(_) => Err(failed("its result is not a bool")),
        Err(ExecutionError::NoSuchKey(name)) => Err(failed(format!("the device has no value for {name}"))),
        Err(ExecutionError::UndeclaredReference(name)) => Err(failed(format!("Tenon does not know the name {name}"))),
        Err(error) => Err(failed(error)),
    }
}

fn variable(device: &Device) -> Value {
    let string = |text: &str| Value::String(Arc::new(text.into()));
    let attributes = device.attributes.iter().filter_map(|(name, value)| {
        let value = match value {
            Attribute::Bool(value) => Value::Bool(*value),
            Attribute::Int(value) => Value::Int(*value),
            Attribute::String(text) => string(text),
            Attribute::Version(text) => functions::version(text)?,
            Attribute::Unknown => return None,
        };
        Some((device.split(name), value))
    });
    let capacity = device.capacity.iter().map(|(name, amount)| (device.split(name), functions::quantity(*amount)));
    functions::map(HashMap::from([
        (key("driver"), string(&device.driver)),
        (key("attributes"), by_domain(attributes)),
        (key("capacity"), by_domain(capacity)),
        (key("allowMultipleAllocations"), Value::Bool(device.is_divided)),
    ]))
}

fn by_domain<'a>(values: impl Iterator<Item = ((&'a str, &'a str), Value)>) -> Value {
    let mut domains = HashMap::<&str, HashMap<Key, Value>>::new();
    values.for_each(|((domain, name), value)| _ = domains.entry(domain).or_default().insert(key(name), value));
    functions::map(domains.into_iter().map(|(domain, values)| (key(domain), functions::map(values))).collect())
}

fn key(name: &str) -> Key {
    Key::String(Arc::new(name.into()))
}

fn failed(cause: impl ToString) -> SelectorError {
    SelectorError::Failed(shortened(&cause.to_string()))
}

/// A cause may quote the user's text, and goes into Events and onto terminals.
fn shortened(cause: &str) -> Text {
    cause.chars().take(LONGEST_CAUSE).map(|c| if c.is_control() { ' ' } else { c }).collect::<String>().into()
}
