//! Guesses at what was meant.

use tenon_model::Quantity;

/// The known word that `found` is a slip for: it differs in case, or by a letter or two.
pub(crate) fn closest<'k>(found: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let slips = |word: &str| if word.len() < 8 { 1 } else { 2 };
    known
        .into_iter()
        .filter(|word| word.len().abs_diff(found.len()) <= slips(word))
        .map(|word| (strsim::osa_distance(&word.to_ascii_lowercase(), &found.to_ascii_lowercase()), word))
        .filter(|(distance, word)| *distance <= slips(word))
        .min()
        .map(|(_, word)| word)
}

pub(crate) fn did_you_mean<'k>(found: &str, known: impl IntoIterator<Item = &'k str>) -> Option<String> {
    closest(found, known).map(|word| format!("did you mean {word}?"))
}

/// A spelling that Kubernetes accepts, for a text that is not a quantity.
pub(crate) fn quantity(text: &str) -> Option<String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    if unit.starts_with(',') {
        return Some("write the number without commas, and with a point before its fraction".into());
    }
    number.parse::<Quantity>().ok()?;
    let unit = unit.trim().to_ascii_uppercase();
    let spelling = match unit.as_bytes() {
        b"" | b"B" | b"CPU" | b"CPUS" | b"VCPU" | b"CORE" | b"CORES" => number.into(),
        [size @ (b'K' | b'M' | b'G' | b'T' | b'P'), rest @ ..] => {
            let size = char::from(*size);
            match rest {
                b"I" | b"IB" => format!("{number}{size}i"),
                b"" if size == 'M' => format!("{number}m or {number}Mi"),
                b"" | b"B" => format!("{number}{size}i or {number}{}", if size == 'K' { 'k' } else { size }),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(format!("did you mean {spelling}?"))
}
