//! The parts of a document that have to be evaluated for a host before the layers can merge.

use super::Refresh;
use crate::content::braces;
use crate::yaml::Node;

#[derive(Clone, Debug, Default)]
pub(crate) struct Dynamic {
    pub(crate) for_each: Option<Node>,
    pub(crate) when: Option<Node>,
    /// The name, if it holds placeholders.
    pub(crate) name: Option<Node>,
    /// The dependencies that hold placeholders.
    pub(crate) edges: Vec<(Node, Option<Refresh>)>,
}

/// Whether it takes a host to tell which fields are declared. That has to be known before the
/// merge, so that a lower layer's value applies where a higher layer omits its own.
pub(super) fn has_dynamic_fields(desired: &Node) -> bool {
    let may_omit = |text: &str, _| text.contains("omit") && braces::whole(text).is_some();
    desired.text().is_some_and(|text| text.contains("{{")) || desired.has_scalar(&may_omit)
}
