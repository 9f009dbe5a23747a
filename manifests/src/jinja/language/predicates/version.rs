//! The test `version`. A version becomes a list, and the lists are compared as Python compares them.

use minijinja::{Error, Value};

use crate::jinja::language::operations::satisfies;
use crate::jinja::language::python::{self, Arguments, invalid, is_true, optional, text};

pub(super) fn holds(value: &Value, arguments: Arguments) -> Result<bool, Error> {
    let [other, operator, is_strict, scheme] =
        arguments.bind(["version", "operator", "strict", "version_type"], 1)?;
    let symbol = match optional(&operator, text)?.unwrap_or("eq") {
        "eq" | "=" | "==" => "==",
        "ne" | "<>" | "!=" => "!=",
        "lt" | "<" => "<",
        "le" | "<=" => "<=",
        "gt" | ">" => ">",
        "ge" | ">=" => ">=",
        _ => return Err(invalid("the operators of `version` are <, <=, ==, !=, >= and >")),
    };
    let usual = if is_true(&is_strict)? { "strict" } else { "loose" };
    let read: fn(&str) -> Option<Value> = match optional(&scheme, text)?.unwrap_or(usual) {
        "loose" => |version| Some(loose(version).into()),
        "strict" => strict,
        "semver" | "semantic" => semantic,
        other => return Err(python::unsupported(format!("the version type `{other}`"))),
    };
    let parts = |version: &Value| {
        let written = if is_true(version)? { read(&python::str(version)?) } else { None };
        written.ok_or_else(|| invalid("a version is empty, or is not of the given type"))
    };
    let order = python::compare(&parts(value)?, &parts(&other)?).map_err(|_| {
        invalid("the versions can't be compared: one has a number where the other has a word")
    });
    Ok(satisfies(order?, symbol))
}

fn number_or_text(part: &str) -> Value {
    part.parse::<u128>().map_or_else(|_| part.into(), Value::from)
}

/// Splits a version into its runs of digits, of small letters and of other characters.
fn loose(version: &str) -> Vec<Value> {
    let class = |c: &char| (c.is_ascii_digit(), c.is_ascii_lowercase());
    let runs = |part: &str| {
        let characters = Vec::from_iter(part.chars());
        let runs = characters.chunk_by(|a, b| class(a) == class(b));
        Vec::from_iter(runs.map(|run| number_or_text(&String::from_iter(run))))
    };
    version.split('.').flat_map(runs).collect()
}

/// Reads two or three numbers. A trial such as `1.2b3` goes before its release.
fn strict(version: &str) -> Option<Value> {
    let (release, trial) = version.split_at(version.find(['a', 'b']).unwrap_or(version.len()));
    let (mut parts, trial) = (numbers(release)?, loose(trial));
    parts.extend((parts.len() == 2).then(|| 0.into()));
    let is_valid = parts.len() == 3 && matches!(trial.len(), 0 | 2);
    parts.extend([trial.is_empty().into(), trial.into()]);
    is_valid.then(|| parts.into())
}

fn semantic(version: &str) -> Option<Value> {
    let version = version.split('+').next()?;
    let (release, trial) = version.split_once('-').map_or((version, None), |(a, b)| (a, Some(b)));
    let mut parts = numbers(release).filter(|parts| parts.len() == 3)?;
    parts.push(trial.is_none().into());
    // A number goes before any word.
    let identifier = |it: Value| Value::from(vec![it.as_str().is_some().into(), it]);
    parts.extend(trial.iter().flat_map(|it| it.split('.')).map(number_or_text).map(identifier));
    Some(parts.into())
}

fn numbers(release: &str) -> Option<Vec<Value>> {
    release.split('.').map(|part| part.parse::<u128>().ok().map(Value::from)).collect()
}
