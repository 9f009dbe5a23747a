//! Errors and warnings, which go to stderr.

use anstyle::Style;
use datum_manifests::{Diagnostic, Diagnostics, printable};
use serde_json::{Value, json};

use super::table::detail_line;
use super::{PLAIN, RED, YELLOW, count, err, paint};
use crate::error::Error;

fn labelled(style: Style, label: &str, text: &str) -> String {
    let mut lines = text.lines();
    let first = format!(
        "{}: {}\n",
        paint(style.bold(), label),
        printable(lines.next().unwrap_or_default())
    );
    lines.fold(first, |all, line| format!("{all}  {}\n", detail_line(PLAIN, line)))
}

pub(crate) fn error_line(text: &str) -> String {
    labelled(RED, "error", text)
}

pub(crate) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| err(&labelled(YELLOW, "warning", warning)));
}

pub(crate) fn diagnostics(all: &Diagnostics) -> String {
    let mut text: String =
        all.shown().iter().map(|diagnostic| diagnostic.render() + "\n\n").collect();
    if all.total() > all.shown().len() {
        text += &format!("Only the first {} are shown.\n", all.shown().len());
    }
    text
}

pub(crate) fn diagnostics_json(all: &Diagnostics) -> Vec<Value> {
    let one = |diagnostic: &Diagnostic| {
        let position = diagnostic.position();
        json!({
            "file": position.map(|it| it.file),
            "line": position.and_then(|it| it.line),
            "column": position.and_then(|it| it.column),
            "severity": diagnostic.severity(),
            "code": diagnostic.code(),
            "hosts": diagnostic.hosts(),
            "message": diagnostic.message(),
            "help": diagnostic.help(),
        })
    };
    all.shown().iter().map(one).collect()
}

/// Prints why a command ended without a result.
pub(crate) fn failure(error: &Error, as_json: bool) {
    if as_json {
        let diagnostics = match error {
            Error::Invalid(all) => diagnostics_json(all),
            _ => Vec::new(),
        };
        if super::json(
            &json!({"format": 1, "error": error.to_string(), "diagnostics": diagnostics}),
        )
        .is_ok()
        {
            return;
        }
    }
    match error {
        Error::Invalid(all) if all.total() == 1 => {
            err(&format!("{}\n", diagnostics(all).trim_end()))
        }
        Error::Invalid(all) => {
            err(&(diagnostics(all)
                + &error_line(&format!("{} in all", count(all.total(), "error")))))
        }
        _ => err(&error_line(&error.to_string())),
    }
}
