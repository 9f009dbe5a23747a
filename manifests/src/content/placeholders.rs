//! Fills placeholders such as `{{ host }}`, in one pass over the text. There are no expressions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::Part;
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Span, nearest, quoted};
use crate::fleet::Host;
use crate::jinja::Variables;
use crate::limits::Cost;
use crate::values::SecretName;
use crate::yaml::{Node, Shape};

const ESCAPE_HELP: &str = "write {{ \"{{\" }} for the braces themselves, \
                           or use `source`, which copies a file as it is";

/// The placeholders of one resource may add this many bytes to it.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// A value that a resource read from its host. Hosts with the same values can share the result.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// The resource used the host's name or a Jinja template, so no other host can share the
    /// result.
    WholeHost,
    Label(String, Option<String>),
    Var(String, Option<String>),
}

impl Lookup {
    fn var(host: &Host, path: &str) -> Self {
        let value = host.vars.as_ref().and_then(|vars| vars.at(path));
        Self::Var(path.into(), value.map(|it| format!("{} {}", it.describe(), it.one_line())))
    }

    pub(crate) fn holds_for(&self, host: &Host) -> bool {
        match self {
            Self::WholeHost => false,
            Self::Label(label, value) => host.labels.get(label) == value.as_ref(),
            Self::Var(path, _) => *self == Self::var(host, path),
        }
    }

    pub(crate) fn is_unique(&self) -> bool {
        matches!(self, Self::WholeHost)
            || matches!(self, Self::Label(label, _) if label == "datum/host")
    }
}

/// A host, and the data that all its resources share while they are resolved.
pub(crate) struct HostContext<'a> {
    pub(crate) host: &'a Host,
    /// These are built when the first Jinja template needs them.
    jinja_variables: OnceLock<Arc<Variables>>,
}

impl<'a> HostContext<'a> {
    pub(crate) fn new(host: &'a Host) -> Self {
        Self { host, jinja_variables: OnceLock::new() }
    }
}

/// Fills the placeholders of one resource, and records the values that they read and their cost.
pub(crate) struct Scope<'a> {
    host: &'a Host,
    jinja_variables: &'a OnceLock<Arc<Variables>>,
    lookups: RefCell<Vec<Lookup>>,
    /// The kind and name of each entry in `lookups`, so that a repeat is found without a search.
    recorded: RefCell<BTreeSet<(&'static str, String)>>,
    filled_bytes: Cell<usize>,
    cost: Cell<Cost>,
}

enum Meaning<'a> {
    Text(&'a str),
    Secret(SecretName),
}

pub(crate) fn has_placeholder(node: &Node) -> bool {
    match &node.shape {
        Shape::Scalar(text, _) => text.contains("{{"),
        Shape::List(items) => items.iter().any(has_placeholder),
        Shape::Map(entries) => entries.iter().any(|entry| has_placeholder(&entry.value)),
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn new(context: &'a HostContext<'_>) -> Self {
        Self {
            host: context.host,
            jinja_variables: &context.jinja_variables,
            lookups: RefCell::default(),
            recorded: RefCell::default(),
            filled_bytes: Cell::new(0),
            cost: Cell::default(),
        }
    }

    pub(crate) fn cost(&self) -> Cost {
        self.cost.get()
    }

    pub(crate) fn charge(&self, more: Cost) {
        let mut cost = self.cost.get();
        cost += more;
        self.cost.set(cost);
    }

    /// Counts the bytes that a placeholder at `span` is about to add, and says whether they fit.
    fn has_room_for(&self, bytes: usize, span: &Span, errors: &mut Vec<Diagnostic>) -> bool {
        self.filled_bytes.set(self.filled_bytes.get() + bytes);
        let fits = self.filled_bytes.get() <= MAX_FILLED_BYTES;
        if fits {
            self.charge(Cost { generated_bytes: bytes, ..Cost::default() });
        } else if !self.cost().was_cut_short {
            self.charge(Cost { was_cut_short: true, ..Cost::default() });
            errors.push(
                (span.error("placeholders expand this resource past the limit of 64 MiB"))
                    .with_help("put large content in a file and name it with `source`"),
            );
        }
        fits
    }

    pub(crate) fn into_lookups(self) -> Vec<Lookup> {
        self.lookups.into_inner()
    }

    /// Fills the placeholders in any field other than `content`. Secrets are refused here.
    pub(crate) fn fill_field(&self, node: &mut Node, errors: &mut Vec<Diagnostic>) {
        if self.cost().was_cut_short {
            return;
        }
        // A placeholder that is the whole value may stand for a list.
        let whole = node
            .text()
            .and_then(|it| it.strip_prefix("{{")?.strip_suffix("}}")?.trim().strip_prefix("vars."));
        if let Some(list) = whole.and_then(|path| self.var(path)).filter(|it| it.text().is_none()) {
            if self.has_room_for(list.size_in_memory(), &node.span, errors) {
                *node = list.clone();
            }
            return;
        }
        match &mut node.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| self.fill_field(item, errors)),
            Shape::Scalar(text, _) => match &self.fill(text, &node.span, errors)[..] {
                [Part::Text(filled)] => *text = filled.as_str().into(),
                _ => errors.push(
                    (node.span.error("a secret can stand only in `content` or in a template"))
                        .with_help("other fields show in plans and logs"),
                ),
            },
            Shape::Map(entries) => {
                entries.iter_mut().for_each(|entry| self.fill_field(&mut entry.value, errors))
            }
        }
    }

    /// Fills a text that starts at or after `span`. Each secret becomes a part for the host to
    /// fill.
    pub(crate) fn fill(&self, text: &str, span: &Span, errors: &mut Vec<Diagnostic>) -> Vec<Part> {
        self.charge(Cost { generated_bytes: text.len(), ..Cost::default() });
        let (mut parts, mut filled, mut rest) =
            (Vec::new(), String::with_capacity(text.len()), text);
        while let Some(open) = rest.find("{{").filter(|_| errors.len() <= MAX_SHOWN_ERRORS) {
            filled.push_str(&rest[..open]);
            rest = &rest[open..];
            let Some(close) = rest.find("}}") else {
                let line = rest.lines().next().unwrap_or_default();
                errors.push(
                    span.find(line).error("this `{{` is never closed").with_help(ESCAPE_HELP),
                );
                break;
            };
            let (placeholder, after) = rest.split_at(close + 2);
            match self.look_up(placeholder[2..close].trim()) {
                Ok(Meaning::Text(value)) => {
                    if !self.has_room_for(value.len(), span, errors) {
                        break;
                    }
                    filled.push_str(value);
                }
                Ok(Meaning::Secret(name)) => {
                    if !self.has_room_for(2 * size_of::<Part>(), span, errors) {
                        break;
                    }
                    parts.extend([Part::Text(std::mem::take(&mut filled)), Part::Secret(name)])
                }
                Err((message, help)) => {
                    errors.push(span.find(placeholder).error(message).with_help(help))
                }
            }
            rest = after;
        }
        parts.push(Part::Text(filled + rest));
        parts
    }

    /// Records a lookup once. `lookup` runs only the first time, since it copies the whole value.
    fn record(&self, kind: &'static str, name: &str, lookup: impl FnOnce() -> Lookup) {
        if self.recorded.borrow_mut().insert((kind, name.into())) {
            self.lookups.borrow_mut().push(lookup());
        }
    }

    fn look_up(&self, name: &str) -> Result<Meaning<'a>, (String, String)> {
        match (name, name.split_once('.')) {
            ("host", _) => {
                self.record("host", "", || Lookup::WholeHost);
                Ok(Meaning::Text(&self.host.name))
            }
            ("\"{{\"" | "'{{'", _) => Ok(Meaning::Text("{{")),
            (_, Some(("labels", label))) => {
                let value = self.host.labels.get(label);
                self.record("labels", label, || Lookup::Label(label.into(), value.cloned()));
                value.map(|it| Meaning::Text(it)).ok_or_else(|| {
                    (format!("{} is not defined", quoted(name)), self.label_help(label))
                })
            }
            (_, Some(("secrets", secret))) => {
                secret.parse().map(Meaning::Secret).map_err(crate::values::Invalid::into_parts)
            }
            (_, Some(("vars", path))) => match self.var(path) {
                Some(node) => {
                    node.text().filter(|_| !node.is_null()).map(Meaning::Text).ok_or_else(|| {
                        let what = if node.is_null() { "empty" } else { node.describe() };
                        (
                            format!("{} is {what}, not text", quoted(name)),
                            "give it one value; a list or a map takes a Jinja template, named *.j2"
                                .into(),
                        )
                    })
                }
                None => Err((format!("{} is not defined", quoted(name)), self.var_help(path))),
            },
            _ => Err((
                format!("{} is not a placeholder", quoted(name)),
                format!(
                    "there are `host`, `labels.NAME`, `vars.NAME` and `secrets.NAME`, and a template named *.j2 is Jinja; {ESCAPE_HELP}"
                ),
            )),
        }
    }

    fn var(&self, path: &str) -> Option<&'a Node> {
        self.record("vars", path, || Lookup::var(self.host, path));
        self.host.vars.as_ref()?.at(path)
    }

    /// Returns the variables for Jinja. A template may use any of them, so the result counts as
    /// unique to this host.
    pub(crate) fn jinja_variables(&self) -> &'a Arc<Variables> {
        self.record("host", "", || Lookup::WholeHost);
        self.jinja_variables.get_or_init(|| Variables::of(self.host).into())
    }

    pub(crate) fn record_vars(&self, names: impl IntoIterator<Item = String>) {
        for name in names {
            self.charge(Cost { generated_bytes: name.len(), ..Cost::default() });
            self.record("vars", &name, || Lookup::Var(name.clone(), None));
        }
    }

    fn var_help(&self, path: &str) -> String {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        let vars = self
            .host
            .vars
            .as_ref()
            .and_then(|vars| if parent.is_empty() { Some(vars) } else { vars.at(parent) });
        match nearest(name, vars.iter().flat_map(|it| it.entries()).map(|entry| &*entry.key)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "set it under `vars` in a fleet's Layer or Host".into(),
        }
    }

    fn label_help(&self, label: &str) -> String {
        match nearest(label, self.host.labels.keys().map(String::as_str)) {
            Some(near) => format!("did you mean `labels.{near}`?"),
            None if self.host.labels.is_empty() => "only the hosts of a fleet have labels".into(),
            None => {
                "give the Host that label, or give it a `default` in the Fleet's `inputs`".into()
            }
        }
    }
}
