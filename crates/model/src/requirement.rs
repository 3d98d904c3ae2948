//! Conditions on label values. One shape covers all eight operators and any intersection of them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::labels::{LabelSource, Labels};
use crate::text::Text;

/// How an expression compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is missing or has none of the values.
    NotIn,
    /// The label is there.
    Exists,
    /// The label is missing.
    DoesNotExist,
    /// The label is an integer above the value.
    Gt,
    /// The label is an integer below the value.
    Lt,
    /// The label is an integer that is not below the value.
    Gte,
    /// The label is an integer that is not above the value.
    Lte,
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, RequirementError> {
        Ok(match text {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            "Gte" => Self::Gte,
            "Lte" => Self::Lte,
            _ => return Err(RequirementError::UnknownOperator(text.into())),
        })
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why an expression is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    /// The operator is none of the eight.
    #[error("operator {0:?} is not one of In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte and Lte")]
    UnknownOperator(String),
    /// A comparison lacks its number.
    #[error("operator {0} needs exactly one value, an integer")]
    NotOneInteger(Operator),
}

/// An operator and its values, as a manifest spells them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression {
    /// The comparison.
    pub operator: Operator,
    /// What the label is compared with.
    pub values: Vec<Text>,
}

/// The values that one label may have, and whether it may be missing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The only values allowed or, with `all_but`, the only ones refused.
    values: BTreeSet<Text>,
    all_but: bool,
    /// Inclusive. Set only with `all_but`, since a list is simply filtered.
    bounds: Option<(i64, i64)>,
    may_be_missing: bool,
}

impl Requirement {
    /// The requirement that an expression states.
    pub fn new<V: Into<Text>>(
        operator: Operator,
        values: impl IntoIterator<Item = V>,
    ) -> Result<Self, RequirementError> {
        let values: Vec<Text> = values.into_iter().map(Into::into).collect();
        let number = match values.as_slice() {
            [only] => only.parse::<i64>().ok(),
            _ => None,
        };
        let number = || number.ok_or(RequirementError::NotOneInteger(operator));
        let exists = Self { values: BTreeSet::new(), all_but: true, bounds: None, may_be_missing: false };
        let between = |low: Option<i64>, high: Option<i64>| match low.zip(high) {
            Some(bounds) => Self { bounds: Some(bounds), ..exists.clone() },
            None => Self { all_but: false, ..exists.clone() },
        };
        Ok(match operator {
            Operator::In => Self::one_of(values),
            Operator::NotIn => Self::none_of(values),
            Operator::Exists => exists,
            Operator::DoesNotExist => Self { all_but: false, may_be_missing: true, ..exists },
            Operator::Gt => between(number()?.checked_add(1), Some(i64::MAX)),
            Operator::Gte => between(Some(number()?), Some(i64::MAX)),
            Operator::Lt => between(Some(i64::MIN), number()?.checked_sub(1)),
            Operator::Lte => between(Some(i64::MIN), Some(number()?)),
        })
    }

    /// The label has one of these values.
    pub fn one_of<V: Into<Text>>(values: impl IntoIterator<Item = V>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Self { values, all_but: false, bounds: None, may_be_missing: false }
    }

    /// The label is missing, or has none of these values.
    pub fn none_of<V: Into<Text>>(values: impl IntoIterator<Item = V>) -> Self {
        Self { all_but: true, may_be_missing: true, ..Self::one_of(values) }
    }

    /// Whether a label with this value, or a missing one, meets the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let Some(value) = value else { return self.may_be_missing };
        self.values.contains(value) != self.all_but
            && self.bounds.is_none_or(|(low, high)| value.parse().is_ok_and(|number| (low..=high).contains(&number)))
    }

    /// What meets both requirements.
    pub fn intersect(&self, other: &Self) -> Self {
        let may_be_missing = self.may_be_missing && other.may_be_missing;
        let (list, filter) = match (self.all_but, other.all_but) {
            (false, _) => (self, other),
            (true, false) => (other, self),
            (true, true) => {
                let bounds = match (self.bounds, other.bounds) {
                    (Some(a), Some(b)) => Some((a.0.max(b.0), a.1.min(b.1))),
                    (a, b) => a.or(b),
                };
                return Self { values: &self.values | &other.values, all_but: true, bounds, may_be_missing };
            }
        };
        Self { may_be_missing, ..Self::one_of(list.values.iter().filter(|value| filter.allows(Some(value))).cloned()) }
    }

    /// The values allowed, in order, if they are a list.
    pub fn listed(&self) -> Option<&BTreeSet<Text>> {
        (!self.all_but).then_some(&self.values)
    }

    /// The value that it names, if it names just one and refuses that; and what it requires besides.
    pub fn sole_refusal(&self) -> Option<(&Text, Self)> {
        let value = self.values.first().filter(|_| self.all_but && self.values.len() == 1)?;
        Some((value, Self { values: BTreeSet::new(), ..*self }))
    }

    /// Some value that is allowed, if any is: the first listed, or else the lowest integer from zero up.
    pub fn example(&self) -> Option<Text> {
        if let Some(values) = self.listed() {
            return values.first().cloned();
        }
        let (low, high) = self.bounds.unwrap_or((0, i64::MAX));
        // A label value cannot start with a minus sign.
        (low.max(0)..=high).map(|number| Text::from(number.to_string())).find(|value| !self.values.contains(value))
    }

    /// Expressions that together say the same.
    pub fn expressions(&self) -> Vec<Expression> {
        let listing = |operator| Expression { operator, values: self.values.iter().cloned().collect() };
        let bound = |operator, number: i64| Expression { operator, values: vec![number.to_string().into()] };
        if !self.all_but {
            return vec![listing(if self.may_be_missing { Operator::DoesNotExist } else { Operator::In })];
        }
        let (low, high) = self.bounds.unwrap_or((i64::MIN, i64::MAX));
        let mut expressions = Vec::new();
        if self.bounds.is_some() && (low > i64::MIN || high == i64::MAX) {
            expressions.push(bound(Operator::Gte, low));
        }
        if high < i64::MAX {
            expressions.push(bound(Operator::Lte, high));
        }
        if expressions.is_empty() && !self.may_be_missing {
            expressions.push(Expression { operator: Operator::Exists, values: Vec::new() });
        }
        if !self.values.is_empty() || expressions.is_empty() {
            expressions.push(listing(Operator::NotIn));
        }
        expressions
    }
}

/// Reads after the label's key, as in `In [a, b]`. Long lists are cut.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        for (index, Expression { operator, values }) in self.expressions().into_iter().enumerate() {
            write!(f, "{}{operator}", if index == 0 { "" } else { " and " })?;
            match operator {
                Operator::Exists | Operator::DoesNotExist => {}
                Operator::In | Operator::NotIn if values.len() > SHOWN => {
                    write!(f, " [{} and {} more]", values[..SHOWN].join(", "), values.len() - SHOWN)?;
                }
                Operator::In | Operator::NotIn => write!(f, " [{}]", values.join(", "))?,
                _ => write!(f, " {}", values.join(", "))?,
            }
        }
        Ok(())
    }
}

/// Requirements on several labels, all of which must hold. In key order, one for each key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements(Vec<(Text, Requirement)>);

impl Requirements {
    /// Met only by a node that is new, or yet to be launched.
    pub fn of_new_nodes() -> Self {
        [(crate::keys::NEW_NODE_FIELD, Requirement::one_of(["true"]))].into_iter().collect()
    }

    /// Requires exactly these labels.
    pub fn from_labels(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| (key.clone(), Requirement::one_of([value.clone()]))).collect()
    }

    /// Adds a requirement, intersecting it with any that the key already has.
    pub fn add(&mut self, key: impl Into<Text>, requirement: Requirement) {
        let key = key.into();
        match self.0.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(index) => self.0[index].1 = self.0[index].1.intersect(&requirement),
            Err(index) => self.0.insert(index, (key, requirement)),
        }
    }

    /// What meets both.
    pub fn intersect(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    /// The requirement on `key`.
    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.iter().find(|(known, _)| &**known == key).map(|(_, requirement)| requirement)
    }

    /// Keys and their requirements, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Requirement)> {
        self.0.iter().map(|(key, requirement)| (key, requirement))
    }

    /// Whether nothing is required.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether something with these labels meets every requirement.
    pub fn allow(&self, labels: &impl LabelSource) -> bool {
        self.first_unmet(labels).is_none()
    }

    /// The first requirement that these labels do not meet.
    pub fn first_unmet(&self, labels: &impl LabelSource) -> Option<(&Text, &Requirement)> {
        self.iter().find(|(key, requirement)| !requirement.allows(labels.label(key)))
    }
}

impl<K: Into<Text>> FromIterator<(K, Requirement)> for Requirements {
    fn from_iter<I: IntoIterator<Item = (K, Requirement)>>(entries: I) -> Self {
        let mut requirements = Self::default();
        entries.into_iter().for_each(|(key, requirement)| requirements.add(key, requirement));
        requirements
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    const PROBES: [Option<&str>; 6] = [None, Some("a"), Some("1"), Some("2"), Some("3"), Some("4")];

    fn new(operator: Operator, values: &[&str]) -> Requirement {
        Requirement::new(operator, values.iter().copied()).unwrap()
    }

    fn one_of_each() -> Vec<(Requirement, [u8; 6])> {
        vec![
            (new(In, &["a", "2"]), [0, 1, 0, 1, 0, 0]),
            (new(NotIn, &["a", "2"]), [1, 0, 1, 0, 1, 1]),
            (new(Exists, &[]), [0, 1, 1, 1, 1, 1]),
            (new(DoesNotExist, &[]), [1, 0, 0, 0, 0, 0]),
            (new(Gt, &["2"]), [0, 0, 0, 0, 1, 1]),
            (new(Gte, &["2"]), [0, 0, 0, 1, 1, 1]),
            (new(Lt, &["3"]), [0, 0, 1, 1, 0, 0]),
            (new(Lte, &["3"]), [0, 0, 1, 1, 1, 0]),
            (new(Gt, &["9223372036854775807"]), [0; 6]),
        ]
    }

    #[test]
    fn each_operator_allows_what_it_says() {
        for (requirement, expected) in one_of_each() {
            assert_eq!(PROBES.map(|probe| u8::from(requirement.allows(probe))), expected, "{requirement}");
        }
    }

    #[test]
    fn an_intersection_allows_what_both_do_and_survives_being_spelt_out() {
        for (a, _) in one_of_each() {
            for (b, _) in one_of_each() {
                let both = a.intersect(&b);
                let spelt: Vec<_> =
                    both.expressions().into_iter().map(|e| Requirement::new(e.operator, e.values).unwrap()).collect();
                for probe in PROBES {
                    assert_eq!(both.allows(probe), a.allows(probe) && b.allows(probe), "{a} with {b}");
                    assert_eq!(both.allows(probe), spelt.iter().all(|part| part.allows(probe)), "{both}");
                }
                assert!(both.example().is_none_or(|value| both.allows(Some(&value))), "{both}");
            }
        }
    }

    #[test]
    fn a_comparison_needs_one_integer() {
        for values in [&[][..], &["1", "2"], &["1.5"]] {
            assert_eq!(Requirement::new(Gt, values.iter().copied()), Err(RequirementError::NotOneInteger(Gt)));
        }
    }
}
