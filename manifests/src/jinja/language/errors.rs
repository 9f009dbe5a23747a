//! Turns MiniJinja's errors into messages that say what to do.

use std::collections::BTreeSet;
use std::error::Error as _;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};

use super::python::{self, Unknown};
use super::{KNOWN_NAMES, filters, predicates};
use crate::diagnostic::nearest;
use crate::fleet::Dialect;
use crate::jinja::job::{RenderError, RenderErrorKind};

/// An error's detail is cut to this length, because it can quote a value of any size.
const MAX_DETAIL_BYTES: usize = 1000;

pub(super) const EMPTY: &str = "this is empty, and would be written as `None`";

/// What a failing template could see.
pub(super) struct Scene<'a> {
    pub(super) dialect: Dialect,
    pub(super) root: &'a Value,
    pub(super) locals: &'a BTreeSet<String>,
}

/// An error in an included template is wrapped in an error of the template that included it.
pub(super) fn innermost(mut error: &Error) -> &Error {
    while let Some(cause) = error.source().and_then(|it| it.downcast_ref()) {
        error = cause;
    }
    error
}

/// Describes an error. The caller adds its place.
pub(super) fn describe(error: &Error, scene: &Scene<'_>) -> RenderError {
    let mistake = |kind, message: &str, help: &str| RenderError {
        summary: error.kind().to_string(),
        kind,
        ..RenderError::new(message, help)
    };
    let detail = error.detail().map(|it| &it[..it.floor_char_boundary(MAX_DETAIL_BYTES)]);
    let unknown = |what: &str, known: Vec<&str>| {
        let name = detail.and_then(|it| it.split(' ').nth(1)).unwrap_or_default();
        let help = nearest(name, known).map(|near| format!("did you mean `{near}`?"));
        let help = help.unwrap_or(format!("the manual's page on Jinja lists every {what}"));
        mistake(RenderErrorKind::Other, &format!("the {what} `{name}` is not supported"), &help)
    };
    match error.kind() {
        ErrorKind::OutOfFuel => RenderError::stopped(
            "this template is over the limit of 2 million steps",
            "look for a loop that is too long",
        ),
        ErrorKind::WriteFailure => RenderError::stopped(
            "this template's output is over the limit of 16 MiB",
            "look for a loop that is too long, or use `source`",
        ),
        ErrorKind::UndefinedError => mistake(
            RenderErrorKind::Undefined,
            detail.unwrap_or("this is not defined"),
            &help_for_undefined(error, scene),
        ),
        ErrorKind::UnknownFilter => unknown("filter", filters::names().collect()),
        ErrorKind::UnknownTest => unknown("test", predicates::names().collect()),
        ErrorKind::SyntaxError | ErrorKind::BadEscape => mistake(
            RenderErrorKind::Syntax,
            &detail.map_or(error.kind().to_string(), |it| format!("syntax error: {it}")),
            "a template named *.j2 is Jinja; `{% raw %}` keeps text as it is",
        ),
        ErrorKind::TooManyArguments => mistake(
            RenderErrorKind::Other,
            detail.unwrap_or("there are too many arguments"),
            "a macro has to name every argument; `varargs` and `kwargs` are not supported",
        ),
        _ if detail.is_some_and(|it| it.starts_with("Ansible's ")) => mistake(
            RenderErrorKind::Other,
            detail.unwrap_or_default(),
            "use `facts`, `hosts` or `labels`, or set a variable of that name",
        ),
        _ if detail == Some(EMPTY) => mistake(
            RenderErrorKind::Other,
            EMPTY,
            "set the variable to `''`, or write `| default('', true)` here",
        ),
        kind => mistake(
            RenderErrorKind::Other,
            &detail.map_or(kind.to_string(), String::from),
            "`datum explain` shows the variables that the resource uses",
        ),
    }
}

fn help_for_undefined(error: &Error, scene: &Scene<'_>) -> String {
    let unknown = error.source().and_then(|it| it.downcast_ref::<Unknown>()).cloned();
    let unknown = unknown.or_else(|| first_unknown(error.detail()?.split('`').nth(1)?, scene.root));
    let near = unknown.and_then(|Unknown { name, parent }| {
        let locals = scene.locals.iter().filter(|_| parent.is_none()).cloned();
        let known = names_in(parent.as_ref().unwrap_or(scene.root)).into_iter().chain(locals);
        let (name, known) = (name.as_str()?, Vec::from_iter(known));
        if parent.is_none() && scene.dialect == Dialect::Datum {
            let is_variable =
                names_in(&scene.root.get_attr("vars").ok()?).iter().any(|it| it == name);
            if is_variable {
                return Some(format!("write `vars.{name}`, or add `jinja: ansible` to the Fleet"));
            }
        }
        let others = known.iter().map(String::as_str).filter(|it| *it != name);
        nearest(name, others).map(|near| format!("did you mean `{near}`?"))
    });
    near.unwrap_or_else(|| {
        match scene.dialect {
            Dialect::Datum => {
                "a template has `host`, `labels.NAME`, `vars.NAME`, `facts.NAME` and \
                 `secrets.NAME`; write `vars['a-b']` for a name with `-`, and use `default(...)` \
                 for a value that may be unset"
            }
            Dialect::Ansible => {
                "set it under `vars` or `computed`, or use `default(...)` for a value that may be \
                 unset"
            }
        }
        .into()
    })
}

/// Follows a dotted name, as MiniJinja's own errors give it, to the part that is missing.
fn first_unknown(path: &str, root: &Value) -> Option<Unknown> {
    let mut parent = None;
    for name in path.split('.').map(Value::from) {
        match python::item(parent.as_ref().unwrap_or(root), &name) {
            Some(found) => parent = Some(found),
            None => return Some(Unknown { name, parent }),
        }
    }
    None
}

fn names_in(map: &Value) -> Vec<String> {
    let listed = python::item(map, &KNOWN_NAMES.into());
    let names = listed.as_ref().or(Some(map).filter(|it| it.kind() == ValueKind::Map));
    let names = names.and_then(|it| python::items(it).ok()).unwrap_or_default();
    names.iter().filter_map(|name| name.as_str().map(String::from)).collect()
}
