//! What has been found in an account, and what could not be.

use tenon_api::{Commitment, CommitmentSpec, OptionalKind};
use tenon_model::Price;
use tenon_runtime::printable;

use crate::clients::AwsError;

const MAX_LINE_BYTES: usize = 300;

/// An object for the whole of one purchase.
#[derive(Debug)]
pub struct Suggestion {
    /// It is valid.
    pub object: Commitment,
    /// What it stands for, in one line.
    pub source: String,
}

/// What an account has. No text in it has a control character.
#[derive(Debug, Default)]
pub struct Suggestions {
    /// In the order of their names.
    pub commitments: Vec<Suggestion>,
    /// A sentence for each purchase that no Commitment can stand for.
    pub left_out: Vec<String>,
    /// A sentence for each call that has failed, which names the right if one is missing.
    pub failures: Vec<String>,
}

impl Suggestions {
    /// `spec` is why there is none, if it is an error.
    pub(super) fn add(&mut self, source: &str, name: &str, spec: Result<CommitmentSpec, String>) {
        let object = spec.map(|spec| Commitment::new(&name.to_ascii_lowercase(), spec)).and_then(|object| {
            tenon_api::check_object_name(object.metadata.name.as_deref().unwrap_or_default())?;
            object.validate().map(|()| object).map_err(|invalid| invalid.to_string())
        });
        match object {
            Ok(object) => self.commitments.push(Suggestion { object, source: printable(source, MAX_LINE_BYTES) }),
            Err(why) => self.left_out.push(printable(&format!("{source} is left out: {why}"), MAX_LINE_BYTES)),
        }
    }

    /// `service` is as IAM names it.
    pub(super) fn fail(&mut self, missing: &str, service: &str, error: &AwsError) {
        let right = error.is_unauthorized().then(|| format!("; it needs the right {service}:{}", error.action));
        self.failures.push(format!(
            "{} cannot be read: {error}{}",
            printable(missing, MAX_LINE_BYTES),
            right.unwrap_or_default()
        ));
    }
}

/// An amount as a Commitment spells it. `None` unless it is above zero.
pub(super) fn decimal(dollars: f64) -> Option<String> {
    // A rate of AWS's has at most seven places, and a float of 32 bits adds noise to the later ones.
    let rounded = Price::from_dollars((dollars * 1e7).round() / 1e7).filter(|price| *price > Price::ZERO)?;
    Some(rounded.dollars().to_string())
}
