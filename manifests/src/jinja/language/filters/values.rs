//! Filters that choose between values, or say what a value is.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{self, Arguments, Number, invalid, is_true, is_undefined};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("default", default),
    ("d", default),
    ("mandatory", mandatory),
    ("ternary", ternary),
    ("bool", to_bool),
    ("string", |it, rest| python::str(alone(it, rest)?).map(Value::from)),
    ("type_debug", type_name),
];

fn default(value: &Value, arguments: Arguments) -> Outcome {
    let has_fallback = arguments.has("default_value", 0);
    let [fallback, also_if_false] = arguments.bind(["default_value", "boolean"], 0)?;
    let is_replaced = is_undefined(value) || (is_true(&also_if_false)? && !value.is_true());
    Ok(match (is_replaced, has_fallback) {
        (false, _) => value.clone(),
        (true, true) => fallback,
        (true, false) => "".into(),
    })
}

fn mandatory(value: &Value, arguments: Arguments) -> Outcome {
    let [message] = arguments.bind(["msg"], 0)?;
    match is_undefined(value) && !message.is_none() {
        true => Err(invalid(python::str(&message)?)),
        // This error is not of the undefined kind, so that no later `default` can hide it.
        false => python::present(value)
            .cloned()
            .map_err(|error| invalid(error.detail().unwrap_or("this is not defined"))),
    }
}

fn ternary(value: &Value, arguments: Arguments) -> Outcome {
    let [if_true, if_false, if_none] = arguments.bind(["true_val", "false_val", "none_val"], 2)?;
    Ok(match is_true(value)? {
        _ if value.is_none() && !if_none.is_none() => if_none,
        true => if_true,
        false => if_false,
    })
}

fn to_bool(value: &Value, arguments: Arguments) -> Outcome {
    Ok(match alone(value, arguments)?.as_str() {
        Some(word) => ["yes", "on", "1", "true"].contains(&&*word.to_lowercase()).into(),
        None if value.is_none() => value.clone(),
        None => Number::of(value).is_some_and(|it| it.to_float() == 1.0).into(),
    })
}

fn type_name(value: &Value, arguments: Arguments) -> Outcome {
    Ok(Value::from(match (alone(value, arguments)?.kind(), Number::of(value)) {
        (ValueKind::None, _) => "NoneType",
        (ValueKind::Bool, _) => "bool",
        (_, Some(Number::Int(_))) => "int",
        (_, Some(Number::Float(_))) => "float",
        (ValueKind::Map, _) => "dict",
        _ if value.is_tuple() => "tuple",
        _ if python::is_list(value) => "list",
        // Ansible has several types of text, and which one it names depends on the text's history.
        _ => return Err(python::unsupported(format!("the type of {}", python::describe(value)))),
    }))
}
