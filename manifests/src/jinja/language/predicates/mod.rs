//! The tests of Jinja and of ansible-core, as in `port is number`.

mod version;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Value};

use super::filters::Pattern;
use super::operations::holds;
use super::python::{
    self, Arguments, Number, Operator, contains, is_true, is_undefined, items, optional, text,
};

type Outcome = Result<bool, Error>;
type Test = fn(&Value, Arguments) -> Outcome;

/// MiniJinja has these tests too, and the default dialect keeps MiniJinja's.
pub(super) const OF_MINIJINJA: &str = "defined undefined none boolean true false odd even \
    divisibleby number integer float string sequence iterable mapping lower upper sameas eq equalto \
    == ne != lt lessthan < le <= gt greaterthan > ge >= in";

const ALL: &[(&str, Test)] = &[
    ("defined", |it, _| Ok(!is_undefined(it))),
    ("undefined", |it, _| Ok(is_undefined(it))),
    ("none", |it, _| Ok(it.is_none())),
    ("boolean", |it, _| Ok(it.kind() == ValueKind::Bool)),
    ("true", |it, _| Ok(it.kind() == ValueKind::Bool && it.is_true())),
    ("false", |it, _| Ok(it.kind() == ValueKind::Bool && !it.is_true())),
    ("number", |it, _| Ok(Number::of(it).is_some())),
    ("integer", |it, _| {
        Ok(it.kind() != ValueKind::Bool && matches!(Number::of(it), Some(Number::Int(_))))
    }),
    ("float", |it, _| Ok(matches!(Number::of(it), Some(Number::Float(_))))),
    ("nan", is_nan),
    ("isnan", is_nan),
    ("string", |it, _| Ok(it.kind() == ValueKind::String)),
    ("mapping", |it, _| Ok(it.kind() == ValueKind::Map)),
    ("iterable", |it, _| Ok(items(python::present(it)?).is_ok())),
    ("sequence", |it, _| {
        let is_view = python::is::<python::View>(it) && !python::is_range(it);
        Ok(!is_view && items(it).is_ok())
    }),
    ("odd", |it, _| has_remainder(it, &2.into(), 1)),
    ("even", |it, _| has_remainder(it, &2.into(), 0)),
    ("divisibleby", |it, rest| has_remainder(it, &other(rest)?, 0)),
    ("lower", |it, rest| {
        Ok(python::call_method(&python::str(it)?.into(), "islower", rest)?.is_true())
    }),
    ("upper", |it, rest| {
        Ok(python::call_method(&python::str(it)?.into(), "isupper", rest)?.is_true())
    }),
    ("sameas", same_as),
    ("in", |it, rest| contains(&other(rest)?, it)),
    ("contains", |it, rest| contains(it, &other(rest)?)),
    ("subset", |it, rest| is_subset(it, &other(rest)?)),
    ("issubset", |it, rest| is_subset(it, &other(rest)?)),
    ("superset", |it, rest| is_subset(&other(rest)?, it)),
    ("issuperset", |it, rest| is_subset(&other(rest)?, it)),
    ("any", |it, _| items(it)?.iter().try_fold(false, |any, it| Ok(any || is_true(it)?))),
    ("all", |it, _| items(it)?.iter().try_fold(true, |all, it| Ok(all && is_true(it)?))),
    ("truthy", is_truthy),
    ("falsy", |it, rest| Ok(!is_truthy(it, rest)?)),
    ("match", |it, rest| matches(it, rest, "match")),
    ("search", |it, rest| matches(it, rest, "search")),
    ("regex", |it, rest| matches(it, rest, "search")),
    ("version", version::holds),
    ("version_compare", version::holds),
    ("abs", is_absolute_path),
    ("is_abs", is_absolute_path),
];

/// Each comparison has its symbol as a name too.
const COMPARISONS: [&[&str]; 6] = [
    &["==", "eq", "equalto"],
    &["!=", "ne"],
    &["<", "lt", "lessthan"],
    &["<=", "le"],
    &[">", "gt", "greaterthan"],
    &[">=", "ge"],
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|(name, _)| *name).chain(COMPARISONS.into_iter().flatten().copied())
}

/// Adds every test whose name is not among the words of `kept`.
pub(super) fn add_to(environment: &mut Environment<'_>, kept: &str) {
    let is_new = |name: &str| !kept.split(' ').any(|it| it == name);
    for &(name, test) in ALL.iter().filter(|(name, _)| is_new(name)) {
        environment.add_test(name, move |values: Rest<ValueOrKwargs>| {
            let values = values.into_values();
            let (subject, rest) = values.split_first().ok_or(ErrorKind::MissingArgument)?;
            test(python::Unavailable::refuse(subject)?, Arguments::from_values(rest)?)
        });
    }
    for names in COMPARISONS {
        for &name in names.iter().filter(|name| is_new(name)) {
            environment.add_test(name, move |a: &Value, b: &Value| holds(a, names[0], b));
        }
    }
}

fn other(arguments: Arguments) -> Result<Value, Error> {
    arguments.bind(["other"], 1).map(|[other]| other)
}

fn is_nan(value: &Value, _: Arguments) -> Outcome {
    Ok(Number::of(python::present(value)?).is_some_and(|it| it.to_float().is_nan()))
}

fn is_absolute_path(value: &Value, _: Arguments) -> Outcome {
    Ok(text(value)?.starts_with('/'))
}

fn has_remainder(value: &Value, divisor: &Value, expected: i64) -> Outcome {
    python::equal(&Operator::Remainder.apply(value, divisor)?, &expected.into())
}

fn same_as(value: &Value, arguments: Arguments) -> Outcome {
    let other = other(arguments)?;
    let is_unique = |it: &Value| matches!(it.kind(), ValueKind::None | ValueKind::Bool);
    match is_unique(value) || is_unique(&other) {
        true => Ok(value.kind() == other.kind() && *value == other),
        false => Err(python::unsupported("`sameas` with anything but true, false or none")),
    }
}

fn is_subset(part: &Value, whole: &Value) -> Outcome {
    let whole = Value::from(items(whole)?);
    items(part)?.iter().try_fold(true, |all, item| Ok(all && contains(&whole, item)?))
}

fn is_truthy(value: &Value, arguments: Arguments) -> Outcome {
    let reads_words = is_true(&arguments.bind(["convert_bool"], 0)?[0])?;
    let word = value.as_str().filter(|_| reads_words).map(|it| it.trim().to_lowercase());
    let is_a_no = word.is_some_and(|it| ["n", "no", "off", "0", "false", "f"].contains(&&*it));
    Ok(!is_a_no && is_true(value)?)
}

fn matches(value: &Value, arguments: Arguments, usual_kind: &str) -> Outcome {
    let [pattern, ignores_case, is_multiline, kind] =
        arguments.bind(["pattern", "ignorecase", "multiline", "match_type"], 0)?;
    let pattern = optional(&pattern, text)?.unwrap_or("");
    let pattern = match optional(&kind, text)?.unwrap_or(usual_kind) {
        "search" => pattern.to_owned(),
        "match" => format!(r"\A(?:{pattern})"),
        "fullmatch" => format!(r"\A(?:{pattern})\Z"),
        _ => return Err(python::invalid("`match_type` is search, match or fullmatch")),
    };
    Ok(Pattern::new(&pattern, &ignores_case, &is_multiline)?.find(&python::str(value)?)?.is_some())
}
