//! Filters that take paths and URLs apart. They work on the text, and never look at a disk.

use minijinja::Value;

use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{Arguments, Dict, invalid, items, optional, text, tuple};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("basename", |it, rest| Ok(split(text(alone(it, rest)?)?).1.into())),
    ("dirname", |it, rest| {
        let (directory, _) = split(text(alone(it, rest)?)?);
        let trimmed = directory.trim_end_matches('/');
        Ok((if trimmed.is_empty() { directory } else { trimmed }).into())
    }),
    ("splitext", split_extension),
    ("path_join", join),
    ("urlsplit", split_url),
];

/// Splits a path after its last `/`.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |at| at + 1))
}

fn split_extension(subject: &Value, arguments: Arguments) -> Outcome {
    let path = text(alone(subject, arguments)?)?;
    let name = split(path).1.trim_start_matches('.');
    let (stem, extension) =
        path.split_at(path.len() - name.rfind('.').map_or(0, |at| name.len() - at));
    Ok(tuple([stem.into(), extension.into()]))
}

fn join(subject: &Value, arguments: Arguments) -> Outcome {
    if alone(subject, arguments)?.as_str().is_some() {
        return Ok(subject.clone());
    }
    let mut path = std::path::PathBuf::new();
    for part in items(subject)? {
        path.push(text(&part)?);
    }
    Ok(path.to_string_lossy().as_ref().into())
}

/// A URL parser would normalise the parts, and Ansible gives them as they were written.
fn split_url(subject: &Value, arguments: Arguments) -> Outcome {
    let [wanted] = arguments.bind(["query"], 0)?;
    let url = text(subject)?.trim_start();
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = url.split_once(':').filter(|(it, _)| is_scheme(it)).unwrap_or(("", url));
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (location, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (user, address) = location.rsplit_once('@').map_or((None, location), |(a, b)| (Some(a), b));
    let (host, port) = match address.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((host, rest)) => (host, rest.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = Some(port).filter(|it| !it.is_empty()).map(str::parse::<u16>).transpose();
    let parts: [(&str, Value); 9] = [
        ("fragment", fragment.into()),
        ("hostname", Some(host.to_lowercase()).filter(|it| !it.is_empty()).into()),
        ("netloc", location.into()),
        ("password", user.and_then(|it| Some(it.split_once(':')?.1)).into()),
        ("path", path.into()),
        ("port", port.map_err(|_| invalid("the port is not a number up to 65535"))?.into()),
        ("query", query.into()),
        ("scheme", scheme.to_lowercase().into()),
        ("username", user.and_then(|it| it.split(':').next()).into()),
    ];
    match optional(&wanted, text)?.filter(|it| !it.is_empty()) {
        None => Ok(Dict::of(parts.map(|(name, part)| (name.into(), part)))),
        Some(wanted) => (parts.into_iter().find(|(name, _)| *name == wanted))
            .map(|(_, part)| part)
            .ok_or_else(|| invalid("a URL has no part of that name")),
    }
}
