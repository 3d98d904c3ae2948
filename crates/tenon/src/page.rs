//! What every HTML page has. None has a script, or anything to fetch.

use std::fmt;
use std::io::{self, Write};

use tenon_manifests::Printable;

/// Begins a page. `style` is what it has besides the common style.
pub(crate) fn head(out: &mut dyn Write, title: &str, style: &str) -> io::Result<()> {
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>")?;
    writeln!(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(
        out,
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    )?;
    writeln!(out, "<style>\n{}{style}</style>\n<h1>{title}</h1>", include_str!("page.css"))
}

/// The sentences that sum the page up.
pub(crate) fn conclusions(out: &mut dyn Write, lines: &[String]) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(out, "<p class=\"sum\">{}</p>", Escaped(line)))
}

/// A box of names, each with a sentence. With none, there is no box.
pub(crate) fn alert(out: &mut dyn Write, heading: &str, entries: &[(String, String)]) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    writeln!(out, "<section class=\"alert\"><h2>{}</h2><dl>", Escaped(heading))?;
    entries
        .iter()
        .try_for_each(|(names, text)| writeln!(out, "<dt>{}</dt><dd>{}</dd>", Escaped(names), Escaped(text)))?;
    writeln!(out, "</dl></section>")
}

/// Users' text, in an element or a quoted attribute.
pub(crate) struct Escaped<'a>(pub(crate) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(self.0).to_string().chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => write!(f, "{c}"),
        })
    }
}
