//! Numbers and booleans as kubectl reads them, which is by YAML 1.1: `0644` is octal and `yes` is true.

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is_among(["true", "yes", "on", "y"]).then_some(true).or(is_among(["false", "no", "off", "n"]).then_some(false))
}

pub(super) fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let unsigned = unsigned.replace('_', "");
    let (digits, radix) = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))
        .unwrap_or((&unsigned, if unsigned.starts_with('0') { 8 } else { 10 }));
    let magnitude = i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']))?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

pub(super) fn float(text: &str) -> Option<f64> {
    let is_numeric = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    is_numeric.then(|| text.replace('_', "").parse().ok()).flatten().filter(|number: &f64| number.is_finite())
}

/// A float that is exactly an integer, as `3.0` and `1e3` are.
pub(super) fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < 2_f64.powi(53)).then_some(number as i64)
}
