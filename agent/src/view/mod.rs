//! Prints plans and reports as text or JSON. Plans and reports know nothing about their views.
//!
//! Text is built with its colours, and `anstream` drops them where they aren't wanted. Whatever
//! comes from a manifest or a host goes through `printable` first.

mod authoring;
mod causes;
mod changes;
mod content;
mod errors;
mod facts;
mod fleet;
mod graph;
mod history;
mod observe;
mod orphans;
mod plan;
mod progress;
mod report;
mod review;
mod table;

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use datum_manifests::Diagnostics;
use datum_providers::Failure;
use serde::Serialize;

pub(crate) use self::facts::{facts, sampled_facts};
pub(crate) use authoring::{Check, Served, checks, imported, one_type, types};
pub(crate) use changes::Affected;
pub(crate) use errors::{diagnostics, diagnostics_json, error_line, failure, warn};
pub(crate) use fleet::fleet;
pub(crate) use graph::{GraphFormat, edges, graph};
pub(crate) use history::{backups, history};
pub(crate) use observe::ObservedHost;
pub(crate) use orphans::orphans;
pub(crate) use plan::{Purpose, plan};
pub(crate) use progress::ProgressPrinter;
pub(crate) use report::{counts, pass, past_pass, paused, status, verb, when};
pub(crate) use review::{Difference, explanation, rendering};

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

/// Joins the first names of a group of hosts, and counts the rest.
fn some_names(names: &[String]) -> String {
    const SHOWN: usize = 10;
    match names.split_at(names.len().min(SHOWN)) {
        (first, []) => first.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}

/// Joins the counts that are not zero, each with its words.
fn tally(counts: &[(usize, &str)]) -> String {
    let parts: Vec<_> =
        counts.iter().filter(|it| it.0 > 0).map(|(n, words)| format!("{n} {words}")).collect();
    if parts.is_empty() { "no resources".into() } else { parts.join(", ") }
}

pub(crate) fn valid(hosts: Option<usize>, resources: usize, messages: &Diagnostics) -> String {
    let doubts: String =
        [(messages.total() - messages.notes(), "warning"), (messages.notes(), "note")]
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| format!(", {}", count(number, noun)))
            .collect();
    let hosts = hosts.map(|hosts| format!("{}, ", count(hosts, "host"))).unwrap_or_default();
    format!("{}: {hosts}{}{doubts}\n", paint(GREEN.bold(), "valid"), count(resources, "resource"))
}

/// Ignores a broken pipe, because a reader such as `head` has had all that it wanted.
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
    // If stderr fails, there is nowhere left to report that.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub(crate) fn json(value: &impl Serialize) -> Result<(), Failure> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::io("print the result", error))?;
    // JSON allows these control characters unescaped, but JSON is often shown on a terminal.
    let hazard = |c: char| matches!(c, '\u{7f}'..='\u{9f}');
    let escape = |c: char| if hazard(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let text = if text.contains(hazard) { text.chars().map(escape).collect() } else { text };
    delivered(writeln!(io::stdout().lock(), "{text}"))
}
