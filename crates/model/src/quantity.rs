//! Kubernetes quantities as exact integers.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

/// An amount of a resource, in thousandths of its unit. Finer amounts round up, as in kube-scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// Why a text is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// There is no number.
    #[error("{0:?} is not a quantity: it must start with a number, as in 500m, 2 or 1.5Gi")]
    Number(String),
    /// The number is followed by something unknown.
    #[error("{0:?} is not a quantity: the suffix must be one of m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi and Ei")]
    Suffix(String),
    /// The amount does not fit in 64 bits.
    #[error("{0:?} is too large: a quantity must be below 8Ei")]
    TooLarge(String),
    /// The text is too long to be meant.
    #[error("a quantity may have at most {MAX_LENGTH} characters")]
    TooLong,
}

const MAX_LENGTH: usize = 64;
/// Leaves room in 128 bits for the largest binary suffix.
const MAX_DIGITS: usize = 19;
const MAX_MILLIS: i128 = i64::MAX as i128 * 1000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// A number of whole units: cores, bytes or devices.
    pub const fn from_units(units: i64) -> Self {
        Self(units as i128 * 1000)
    }

    /// A number of thousandths.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis as i128)
    }

    /// Thousandths, held to what 64 bits can say.
    pub fn millis(self) -> i64 {
        saturate(self.0)
    }

    /// Whole units, rounded up and held to what 64 bits can say.
    pub fn units(self) -> i64 {
        saturate(self.0.saturating_add(999).div_euclid(1000))
    }

    /// How often `each` goes into it. `None` unless `each` is above zero.
    pub fn times_holding(self, each: Self) -> Option<u64> {
        (each.0 > 0).then(|| (self.0.max(0) / each.0).try_into().unwrap_or(u64::MAX))
    }

    /// Units as a float, for metrics and display only.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}

/// The powers of two and of ten that a suffix multiplies by.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    let tens = match suffix {
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "" => 0,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?),
    };
    Some((0, tens))
}

/// A decimal number as digits and a power of ten. Digits past [`MAX_DIGITS`] round it up.
fn mantissa(whole: &str, fraction: &str) -> (i128, i32) {
    let digits = whole.bytes().chain(fraction.bytes()).skip_while(|digit| *digit == b'0');
    let (mut value, mut tens, mut inexact) = (0, -(fraction.len() as i32), false);
    for (position, digit) in digits.enumerate() {
        if position < MAX_DIGITS {
            value = value * 10 + i128::from(digit - b'0');
        } else {
            tens += 1;
            inexact |= digit != b'0';
        }
    }
    (value + i128::from(inexact), tens)
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > MAX_LENGTH {
            return Err(QuantityError::TooLong);
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(QuantityError::Number(text.into()));
        }
        let (twos, suffix_tens) = scale(suffix).ok_or_else(|| QuantityError::Suffix(text.into()))?;
        let (digits, number_tens) = mantissa(whole, fraction);
        let (value, tens) = (digits << twos, number_tens + suffix_tens + 3);
        let power = 10_i128.checked_pow(tens.unsigned_abs());
        let millis = match power {
            _ if value == 0 => Some(0),
            _ if tens >= 0 => power.and_then(|power| value.checked_mul(power)),
            Some(power) => Some(value / power + i128::from(value % power != 0)),
            None => Some(1),
        };
        let millis =
            millis.filter(|millis| *millis <= MAX_MILLIS).ok_or_else(|| QuantityError::TooLarge(text.into()))?;
        Ok(Self(if text.starts_with('-') { -millis } else { millis }))
    }
}

/// Prints the exact amount in a form that Kubernetes reads back.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let (mut units, mut suffix) = (self.0 / 1000, "");
        // Below this, a multiple of 1024 is more likely cores or pods than bytes.
        if units.unsigned_abs() >= 1 << 20 {
            for next in BINARY_SUFFIXES {
                if units % 1024 != 0 {
                    break;
                }
                (units, suffix) = (units / 1024, next);
            }
        }
        write!(f, "{units}{suffix}")
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u32> for Quantity {
    type Output = Self;
    fn mul(self, times: u32) -> Self {
        Self(self.0.saturating_mul(times.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> i128 {
        text.parse::<Quantity>().unwrap().0
    }

    #[test]
    fn every_spelling_is_read_exactly() {
        for (text, expected) in [
            ("0", 0),
            ("500m", 500),
            ("+.5", 500),
            ("2.", 2000),
            ("-1", -1000),
            ("1.5Gi", 1_610_612_736_000),
            ("129e6", 129_000_000_000),
            ("1E3", 1_000_000),
            ("1E", 1_000_000_000_000_000_000_000),
            ("12e-1", 1200),
            ("0e999", 0),
            ("9223372036854775807", MAX_MILLIS),
        ] {
            assert_eq!(millis(text), expected, "{text}");
        }
    }

    #[test]
    fn amounts_below_a_thousandth_round_up() {
        assert_eq!(
            [millis("1n"), millis("1500u"), millis("1e-999"), millis("1.00000000000000000000001")],
            [1, 2, 1, 1001]
        );
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "Gi", ".", "1.2.3", "1 Gi", "1gi", "1K", "1GB", "--1", "1e", "8Ei", "1e99", "1e99999", "٣"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn printing_loses_nothing() {
        for text in ["0", "1500m", "2048", "3Mi", "1025Mi", "7Ei", "1000000000", "-2Gi"] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), text);
        }
    }
}
