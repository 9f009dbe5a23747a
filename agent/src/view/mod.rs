//! Text and JSON: views of plans and reports, which know nothing of them.
//!
//! Text is built with its colours, and `anstream` drops them where they aren't wanted. Whatever
//! comes from a manifest or a host goes through `printable` first.

mod adopt;
mod census;
mod content;
mod errors;
mod fleet;
mod graph;
mod holdings;
mod past;
mod plan;
mod progress;
mod report;
mod table;

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use datum_providers::Failure;
use serde::Serialize;

pub(crate) use adopt::{Served, imported, one_type, types};
pub(crate) use census::census;
pub(crate) use errors::{diagnostics, diagnostics_json, error_line, failure, warn};
pub(crate) use fleet::{Difference, affected, explanation, rendering};
pub(crate) use graph::{GraphFormat, edges, graph};
pub(crate) use holdings::Holdings;
pub(crate) use past::{backups, history};
pub(crate) use plan::{Purpose, plan};
pub(crate) use progress::Progress;
pub(crate) use report::{counts, pass, past_pass, paused, status, verb};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The counts that aren't nought, each with its words.
fn tally(counts: &[(usize, &str)]) -> String {
    let parts: Vec<_> =
        counts.iter().filter(|it| it.0 > 0).map(|(n, words)| format!("{n} {words}")).collect();
    if parts.is_empty() { "no resources".into() } else { parts.join(", ") }
}

pub(crate) fn valid(hosts: Option<usize>, resources: usize, warnings: usize) -> String {
    let doubts =
        if warnings == 0 { String::new() } else { format!(", {}", count(warnings, "warning")) };
    let hosts = hosts.map(|hosts| format!("{}, ", count(hosts, "host"))).unwrap_or_default();
    format!("{}: {hosts}{}{doubts}\n", paint(GREEN.bold(), "valid"), count(resources, "resource"))
}

/// A reader that has gone, like `head`, has had what it wanted.
pub(crate) fn delivered(result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::io("print the result", error))
        }
        _ => Ok(()),
    }
}

pub(crate) fn out(text: &str) -> Result<(), Failure> {
    let mut stdout = anstream::stdout().lock();
    delivered(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

pub(crate) fn err(text: &str) {
    // There is nowhere left to tell of a failure here.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub(crate) fn json(value: &impl Serialize) -> Result<(), Failure> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::io("print the result", error))?;
    // JSON may leave these raw, and it is often read on a terminal too.
    let hazard = |c: char| matches!(c, '\u{7f}'..='\u{9f}');
    let escape = |c: char| if hazard(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let text = if text.contains(hazard) { text.chars().map(escape).collect() } else { text };
    delivered(writeln!(io::stdout().lock(), "{text}"))
}
