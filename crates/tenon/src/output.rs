//! What a command prints, and how it ends.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Mutex;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use tenon_manifests::Printable;
use tenon_runtime::lock;
use tenon_simulation::rehearsal;

pub(crate) const BOLD: Style = Style::new().bold();

/// The exit code of a command that ran to its end, or why it did not.
pub(crate) type Outcome = Result<ExitCode, Failure>;

/// Why a command gives no result. Users' text in it must be escaped already.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    File(#[from] tenon_manifests::Error),
    #[error("{0}")]
    Input(String),
    #[error("cannot write the output: {0}")]
    Write(#[from] io::Error),
    #[error("{0}\n  This is a bug in Tenon. Please report it, with the input if you can.")]
    Bug(String),
}

impl From<rehearsal::Error> for Failure {
    fn from(error: rehearsal::Error) -> Self {
        match error {
            rehearsal::Error::Event(error) => Self::File(error),
            rehearsal::Error::Failed(_) => Self::Bug(Printable(&error.to_string()).to_string()),
            _ => Self::Input(error.to_string()),
        }
    }
}

/// Tells of a failure, and gives the process's exit code.
pub(crate) fn finish(outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|failure| {
        tell("error", AnsiColor::Red, &failure);
        ExitCode::from(if matches!(failure, Failure::Bug(_)) { 3 } else { 2 })
    })
}

pub(crate) fn warn(message: impl Display) {
    tell("warning", AnsiColor::Yellow, message);
}

pub(crate) fn note(message: impl Display) {
    tell("note", AnsiColor::Cyan, message);
}

/// Says each thing once, since an input may be read more than once.
fn tell(level: &str, colour: AnsiColor, message: impl Display) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !lock(&TOLD).insert(message.to_string()) {
        return;
    }
    let level = Palette::of(&io::stderr()).paint(colour.on_default().bold(), level);
    // If standard error is gone there is nobody left to tell.
    let _ = io::stderr().write_all(format!("{level}: {message}\n").as_bytes());
}

/// Says on a terminal what is taking time, on a line that is wiped when this is dropped.
pub(crate) struct StatusLine {
    is_shown: bool,
}

impl StatusLine {
    pub(crate) fn new() -> Self {
        Self { is_shown: io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") }
    }

    pub(crate) fn is_shown(&self) -> bool {
        self.is_shown
    }

    pub(crate) fn show(&self, activity: impl Display) {
        if self.is_shown {
            let _ = io::stderr().write_all(format!("\r\x1b[K{activity}").as_bytes());
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.show("");
    }
}

/// Writes to standard output. A reader that leaves early, as `head` does, is no failure.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A format for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

/// The `-o` of a command that prints a table, or the same as data.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Output {
    Table,
    Json,
    Yaml,
}

pub(crate) fn emit(value: &impl Serialize, format: Format) -> Result<(), Failure> {
    match format {
        Format::Json => print(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            out.write_all(b"\n")
        }),
        Format::Yaml => {
            let text = yaml(value)?;
            print(|out| out.write_all(text.as_bytes()))
        }
    }
}

pub(crate) fn yaml(value: &impl Serialize) -> Result<String, Failure> {
    serde_saphyr::to_string(value).map_err(|error| Failure::Bug(format!("cannot put the output in YAML: {error}")))
}

/// Whether a stream takes colour.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Palette {
    coloured: bool,
}

impl Palette {
    pub(crate) fn of(stream: &impl IsTerminal) -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self { coloured: stream.is_terminal() && !declined }
    }

    pub(crate) fn paint(self, style: Style, text: impl Display) -> String {
        if self.coloured { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}
