//! The filters of Jinja and of ansible-core. Each gives Ansible's result, or an error.

mod arithmetic;
mod encodings;
mod json;
mod lists;
mod maps;
mod original;
mod paths;
mod random;
mod regex;
mod select;
mod sets;
mod sizes;
mod text;
mod values;
mod yaml;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

pub(super) use self::regex::Pattern;
use super::operations::{charged, refuse_undefined};
use super::python::{self, Arguments};

type Outcome = Result<Value, Error>;
type Filter = fn(&Value, Arguments) -> Outcome;
/// A filter that calls other filters or tests.
type HigherFilter = fn(&mut State<'_, '_>, &Value, Arguments) -> Outcome;

const GROUPS: [&[(&str, Filter)]; 13] = [
    arithmetic::ALL,
    encodings::ALL,
    json::ALL,
    lists::ALL,
    maps::ALL,
    paths::ALL,
    random::ALL,
    regex::ALL,
    sets::ALL,
    sizes::ALL,
    text::ALL,
    values::ALL,
    yaml::ALL,
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let plain = GROUPS.into_iter().flatten().map(|(name, _)| *name);
    plain.chain(select::ALL.iter().map(|(name, _)| *name))
}

pub(super) fn add_ansibles(environment: &mut Environment<'_>) {
    add_all(environment, |_| None);
}

/// Adds Ansible's filters behind those that the default dialect has always had. An older filter
/// keeps every result that it gives, and Ansible's is asked only where the older one fails.
pub(super) fn add_datums(environment: &mut Environment<'_>) {
    add_all(environment, original::named);
}

fn add_all(environment: &mut Environment<'_>, older: fn(&str) -> Option<Value>) {
    for &(name, filter) in GROUPS.into_iter().flatten() {
        add(environment, name, older(name), move |_, subject, rest| filter(subject, rest));
    }
    for &(name, filter) in select::ALL {
        add(environment, name, older(name), filter);
    }
}

fn add(
    environment: &mut Environment<'_>,
    name: &'static str,
    older: Option<Value>,
    filter: impl Fn(&mut State<'_, '_>, &Value, Arguments) -> Outcome + Send + Sync + 'static,
) {
    environment.add_filter(name, move |state: &mut State<'_, '_>, values: Rest<ValueOrKwargs>| {
        let values = values.into_values();
        // Ansible's `int` would turn any text into zero, where the older filter gives an error.
        let stays_strict = matches!(name, "int" | "float") && values.len() == 1;
        match older.as_ref().map(|older| older.call(state, &values)) {
            Some(Err(error)) if !is_final(&error) && !stays_strict => {}
            Some(result) => return result.or_else(|error| name_the_cause(state, error, &values)),
            None => {}
        }
        let (subject, rest) = values.split_first().ok_or(ErrorKind::MissingArgument)?;
        python::Unavailable::refuse(subject)?;
        state.consume_fuel(subject.as_object().and(subject.len()).unwrap_or(0) as u64 / 2)?;
        let result = filter(state, subject, Arguments::from_values(rest)?);
        let result = result.and_then(|it| python::unrolled(&it));
        charged(state, result).or_else(|error| match error.kind() {
            ErrorKind::InvalidOperation => {
                Err(python::invalid(format!("`{name}`: {}", error.detail().unwrap_or_default())))
            }
            _ => name_the_cause(state, error, &values),
        })
    });
}

fn is_final(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::UndefinedError)
}

fn name_the_cause(state: &mut State<'_, '_>, error: Error, values: &[Value]) -> Outcome {
    if error.kind() == ErrorKind::UndefinedError && error.detail().is_none() {
        refuse_undefined(state, values)?;
    }
    Err(error)
}

/// Returns the subject of a filter that takes no arguments.
fn alone(subject: &Value, arguments: Arguments) -> Result<&Value, Error> {
    arguments.bind([], 0).and_then(|[]| python::present(subject))
}

/// Reads a flag that is true unless it is given.
fn is_true_or_unset(flag: &Value) -> Result<bool, Error> {
    Ok(flag.is_none() || python::is_true(flag)?)
}
