//! Model values from short texts.

use tenon_model::{Effect, Labels, Requirement, Requirements, Resources, Taint, keys};

const SHORT_KEYS: [(&str, &str); 5] = [
    ("zone", keys::ZONE),
    ("host", keys::HOSTNAME),
    ("type", keys::INSTANCE_TYPE),
    ("capacity", keys::CAPACITY_TYPE),
    ("pool", keys::NODE_POOL),
];

pub(crate) fn long_key(key: &str) -> &str {
    SHORT_KEYS.iter().find(|(short, _)| *short == key).map_or(key, |(_, long)| long)
}

pub(crate) fn short_key(key: &str) -> &str {
    SHORT_KEYS.iter().find(|(_, long)| *long == key).map_or(key, |(short, _)| short)
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().map(|pair| pair.split_once('=').expect("key=value"))
}

/// Reads `cpu=2 memory=4Gi`.
pub fn resources(text: &str) -> Resources {
    pairs(text).map(|(name, amount)| (name, amount.parse().expect("a quantity"))).collect()
}

/// Reads `zone=a team=red`.
pub fn labels(text: &str) -> Labels {
    pairs(text).map(|(key, value)| (long_key(key), value)).collect()
}

/// Reads `zone In a b; team Exists`.
pub fn requirements(text: &str) -> Requirements {
    let expression = |text| {
        let mut words = str::split_whitespace(text);
        let key = long_key(words.next()?);
        let operator = words.next().and_then(|word| word.parse().ok()).expect("an operator");
        Some((key, Requirement::new(operator, words).expect("a requirement")))
    };
    text.split(';').filter_map(expression).collect()
}

/// Reads `key:NoSchedule`.
pub fn taint(text: &str) -> Taint {
    let (key, effect) = text.split_once(':').expect("key:effect");
    Taint { key: key.into(), value: "".into(), effect: Effect::parse(effect).expect("an effect") }
}
