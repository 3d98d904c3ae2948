//! Feeds the builder from YAML.

use granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::builder::{Builder, Collection};
use super::{Data, Value};
use crate::error::{Error, Problem};
use crate::source::File;

fn events(file: &File) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(&file.text, options)
}

pub(super) fn is_well_formed(file: &File) -> bool {
    events(file).all(|event| event.is_ok())
}

pub(super) fn parse<'t>(file: &'t File, builder: &mut Builder<'_, 't>) -> Result<(), Error> {
    let anchor = |id: usize| (id != 0).then_some(id);
    for event in events(file) {
        let (event, span) = event.map_err(|error| file.error(None, syntax(file, &error)))?;
        let offset = offset(&span.start);
        match event {
            Event::Scalar(text, style, id, tag) => {
                let is_bare = match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some(tag) => tag != "str",
                    None => style == ScalarStyle::Plain,
                };
                let data = match &*text {
                    "" | "~" | "null" | "Null" | "NULL" if is_bare => Data::Null,
                    _ if is_bare => Data::Bare(text),
                    _ => Data::Quoted(text),
                };
                builder.scalar(Value { offset, data }, anchor(id))?;
            }
            Event::Alias(id) => builder.alias(id, offset)?,
            Event::SequenceStart(_, id, _) => builder.start(Collection::List, offset, anchor(id))?,
            Event::MappingStart(_, id, _) => builder.start(Collection::Map, offset, anchor(id))?,
            Event::SequenceEnd | Event::MappingEnd => builder.end()?,
            _ => {}
        }
    }
    Ok(())
}

fn offset(marker: &Marker) -> u32 {
    marker.byte_offset().unwrap_or(marker.index()) as u32
}

fn syntax(file: &File, error: &ScanError) -> Problem {
    let marker = error.marker();
    let line_at = |back| file.text.lines().nth(marker.line().saturating_sub(back)).unwrap_or_default();
    let (line, previous) = (line_at(1), line_at(2));
    let indent = &line[..line.len() - line.trim_start().len()];
    let hint = if line.contains("{{") {
        Some("if this is a template with {{ }}, render it first, as with helm template")
    } else if line.starts_with("```") {
        Some("remove the lines of backticks that Markdown puts around code")
    } else if line.contains('\u{a0}') || previous.contains('\u{a0}') {
        Some("this line or the one before has a no-break space, as text from a web page may; use a plain one")
    } else if indent.contains(|c| c != ' ') {
        Some("indent with plain spaces only")
    } else if matches!(error.kind(), ErrorKind::UnknownAnchor) {
        Some("an anchor must come before its aliases, with no --- between them")
    } else {
        None
    };
    Problem::new(format_args!("is not valid YAML at column {}: {}", marker.col() + 1, error.info()))
        .at(offset(marker))
        .hint(hint.map(String::from))
}
