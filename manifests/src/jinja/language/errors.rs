//! Turns MiniJinja's errors into messages that say what to do.

use minijinja::{Error, ErrorKind};

use crate::jinja::job::{RenderError, RenderErrorKind};

/// An error's detail is cut to this length, because it can quote a value of any size.
const MAX_DETAIL_BYTES: usize = 1000;

pub(super) fn describe(mut error: &Error) -> RenderError {
    // An error in an included template is wrapped in an error of the template that included it.
    while let Some(cause) = std::error::Error::source(error).and_then(|it| it.downcast_ref()) {
        error = cause;
    }
    let mistake = |kind, message: &str, help: &str| RenderError {
        summary: error.kind().to_string(),
        kind,
        ..RenderError::new(message, help)
    };
    let detail = error.detail().map(|it| &it[..it.floor_char_boundary(MAX_DETAIL_BYTES)]);
    let described = match error.kind() {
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
            "a template has `host`, `labels.NAME`, `vars.NAME` and `secrets.NAME`; write `vars['a-b']` for a name with `-`, and use `default(...)` for what may be unset",
        ),
        ErrorKind::UnknownFilter => mistake(
            RenderErrorKind::Other,
            detail.unwrap_or("unknown filter"),
            "the filters are MiniJinja's, with to_json, to_nice_yaml, quote and comment",
        ),
        kind => mistake(
            match kind {
                ErrorKind::SyntaxError => RenderErrorKind::Syntax,
                _ => RenderErrorKind::Other,
            },
            &detail.map_or(kind.to_string(), |it| format!("{kind}: {it}")),
            "a template named *.j2 is Jinja; `{% raw %}` keeps text as it is",
        ),
    };
    let template = error.name().map(String::from);
    RenderError { template, line: error.line(), range: error.range(), ..described }
}
