//! What Fleet, Host and Layer documents have in common.

use super::vars;
use crate::diagnostic::{Diagnostic, Span};
use crate::header;
use crate::values::check_name;
use crate::yaml::{self, Node};

pub(crate) const TYPES: [&str; 3] = ["Fleet", "Host", "Layer"];

/// A Fleet, Host or Layer whose own keys haven't been read yet.
#[derive(Clone, Debug)]
pub(crate) struct FleetDocument {
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    /// The place of the name.
    pub(crate) span: Span,
    pub(super) node: Node,
}

impl FleetDocument {
    /// Returns the type of a document, if it is Fleet, Host or Layer.
    pub(crate) fn kind_of(node: &Node) -> Option<&'static str> {
        let kind = node.get("type")?.text()?;
        TYPES.into_iter().find(|known| *known == kind)
    }

    pub(crate) fn read(
        kind: &'static str,
        node: Node,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        header::check_version(&node).map_err(|error| errors.push(error)).ok()?;
        let (name, span) = header::required(&node, "name", errors)?;
        errors.extend(check_name(&name, "").err().map(|invalid| invalid.at(&span)));
        Some(Self { kind, name, span, node })
    }

    pub(super) fn fields<T: serde::de::DeserializeOwned>(
        &self,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        let read_elsewhere = ["datum", "type", "name", "vars", "computed", "facts"];
        yaml::read_fields(
            &self.node,
            if self.kind == "Fleet" { &read_elsewhere[..3] } else { &read_elsewhere },
            errors,
        )
    }

    pub(crate) fn pattern(&self) -> Option<&str> {
        self.node.get("pattern").filter(|node| !node.is_null())?.text()
    }

    /// Whether this Host stands for any number of machines.
    pub(crate) fn is_pool(&self) -> bool {
        self.pattern().is_some()
    }

    /// Whether this Host has a `pattern` that matches the name.
    pub(crate) fn stands_for(&self, name: &str) -> bool {
        self.pattern().is_some_and(|it| glob::Pattern::new(it).is_ok_and(|it| it.matches(name)))
    }

    pub(crate) fn own_vars(&self) -> Option<&Node> {
        self.node.get("vars")
    }

    /// Returns the place of a nested key's value, or of the deepest key on the way that exists.
    pub(super) fn span_of(&self, keys: &[&str]) -> &Span {
        let found =
            keys.iter().scan(&self.node, |node, key| node.get(key).inspect(|next| *node = next));
        found.last().map_or(&self.span, |node| &node.span)
    }

    pub(super) fn read_facts(&self, errors: &mut Vec<Diagnostic>) -> Option<Node> {
        crate::facts::declared_in(&self.node, errors)
    }

    /// Returns the `vars` and `computed` of this document as one map.
    pub(super) fn read_vars(&self, errors: &mut Vec<Diagnostic>) -> Option<Node> {
        vars::of_document(&self.node, errors)
    }
}
