//! The multipart envelope that cloud-init and nodeadm read.

use mail_builder::headers::content_type::ContentType;
use mail_builder::headers::raw::Raw;
use mail_builder::mime::MimePart;
use mailparse::{MailHeader, MailParseError, parse_headers, parse_mail};

pub(super) const SHELL_SCRIPT: &str = r#"text/x-shellscript; charset="us-ascii""#;

/// One part of the envelope. It is written as it is, since nodeadm does not decode every transfer encoding.
pub(super) struct Part {
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: String,
}

impl Part {
    pub(super) fn new(content_type: &str, body: impl Into<String>) -> Self {
        Self { headers: vec![("Content-Type".into(), content_type.into())], body: body.into() }
    }

    fn read(raw: &[u8]) -> Result<Self, MailParseError> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (headers, body) = parse_headers(raw)?;
        let header = |header: &MailHeader<'_>| (header.get_key(), text(header.get_value_raw()));
        Ok(Self { headers: headers.iter().map(header).collect(), body: text(raw.get(body..).unwrap_or_default()) })
    }

    /// A carriage return would become part of a script's first line.
    fn text(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        format!("{headers}\n{}", self.body).replace('\r', "")
    }
}

/// The parts of a user's text, or `None` if it is not MIME.
pub(super) fn parts(own: &str) -> Result<Option<Vec<Part>>, String> {
    let own = own.trim_start();
    let starts_with = |header: &str| own.get(..header.len()).is_some_and(|start| start.eq_ignore_ascii_case(header));
    if !starts_with("MIME-Version:") && !starts_with("Content-Type:") {
        return Ok(None);
    }
    let unreadable = |error: MailParseError| format!("is not valid MIME: {error}");
    let message = parse_mail(own.as_bytes()).map_err(unreadable)?;
    if !message.ctype.mimetype.starts_with("multipart/") {
        return Ok(Some(vec![Part::read(message.raw_bytes).map_err(unreadable)?]));
    }
    let Some(boundary) = message.ctype.params.get("boundary") else {
        return Err("is multipart MIME, but its Content-Type has no boundary".into());
    };
    if !own.lines().any(|line| line.strip_prefix("--").is_some_and(|rest| rest.starts_with(boundary))) {
        return Err("is multipart MIME, but no line has its boundary".into());
    }
    // Many envelopes end with a boundary that lacks its closing dashes, which opens an empty part.
    let parts = message.subparts.iter().filter(|part| !part.raw_bytes.trim_ascii().is_empty());
    let parts: Vec<Part> =
        parts.map(|part| Part::read(part.raw_bytes)).collect::<Result<_, _>>().map_err(unreadable)?;
    let is_typed = |part: &Part| part.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("Content-Type"));
    match parts.iter().position(|part| !is_typed(part) && !part.body.starts_with('#')) {
        Some(index) => Err(format!("MIME part {} has no Content-Type, so it would not be run", index + 1)),
        None => Ok(Some(parts)),
    }
}

/// The envelope around these parts.
pub(super) fn envelope(parts: &[Part]) -> String {
    let texts: Vec<String> = parts.iter().map(Part::text).collect();
    let (mut boundary, mut attempt) = (String::from("//"), 0_u32);
    while texts.iter().any(|text| text.contains(&format!("--{boundary}"))) {
        attempt += 1;
        boundary = format!("part-{attempt}-end");
    }
    let mut bytes = Vec::new();
    MimePart::raw(texts.into_iter().map(MimePart::raw).collect::<Vec<_>>())
        .header("MIME-Version", Raw::new("1.0"))
        .header("Content-Type", ContentType::new("multipart/mixed").attribute("boundary", boundary))
        .write_part(&mut bytes);
    String::from_utf8_lossy(&bytes).replace('\r', "")
}
