//! Evaluates `when`.

use crate::content::Scope;
use crate::diagnostic::{Diagnostic, quoted};
use crate::documents::Dynamic;
use crate::yaml::{Data, Node};

/// Whether the document applies to the scope's item. In a list of conditions, all have to hold, and
/// none is evaluated after the first that doesn't.
pub(super) fn hold(dynamic: &Dynamic, scope: &Scope<'_>) -> Result<bool, Diagnostic> {
    let Some(when) = &dynamic.when else { return Ok(true) };
    if when.is_null() {
        return Err(not_a_condition(when));
    }
    for condition in when.items() {
        if !holds(condition, scope)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn holds(condition: &Node, scope: &Scope<'_>) -> Result<bool, Diagnostic> {
    let expression =
        condition.text().filter(|text| !condition.is_null() && !text.trim().is_empty());
    let expression = expression.ok_or_else(|| not_a_condition(condition))?;
    if let Some(flag) = Data::Bare(expression.into()).as_flag() {
        return Ok(flag);
    }
    let value = scope.value_of(expression).map_err(|failure| failure.at(&condition.span))?;
    value.as_flag().ok_or_else(|| {
        let (what, help) = match (value.describe(), value.as_text()) {
            ("text", Some(text)) => (
                format!("the text {}", quoted(text)),
                "add `| bool` to read the text as true or false, or `| length > 0` to ask if it is empty",
            ),
            (what @ ("a list" | "a map"), _) => (what.into(), "add `| length > 0`"),
            (what, _) => (what.into(), "compare it with a value, or add `is truthy`"),
        };
        let message = format!("`when` has to be true or false, but this is {what}");
        condition.span.error(message).with_help(help)
    })
}

/// A comparison with Ansible's spelling of a system would be false on every host.
pub(crate) fn ansible_spelling(condition: &Node) -> Option<Diagnostic> {
    let expression = condition.text()?;
    let uses_a_fact = expression.contains("facts.family") || expression.contains("facts.os");
    let mut words = expression.split(['"', '\'']).skip(1).step_by(2).filter(|_| uses_a_fact);
    let word = words.find(|it| ["Debian", "RedHat", "Ubuntu", "Rocky", "Fedora"].contains(it))?;
    let note = condition.span.error(format!("`facts.family` and `facts.os` are never {word:?}"));
    Some(note.with_help("these facts are in lower case; `datum facts` prints them").into_note())
}

fn not_a_condition(node: &Node) -> Diagnostic {
    let help = "write an expression, such as `facts.family == 'debian'`, and put it in quotes if \
                it starts with `{{` or holds `: `";
    node.span.error("this is not a condition").with_help(help)
}
