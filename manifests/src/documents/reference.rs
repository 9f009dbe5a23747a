//! The names by which documents refer to each other.

use std::fmt;
use std::str::FromStr;

use crate::types::Kind;
use crate::values::{Invalid, as_text, written_as};
use crate::yaml::SmallString;

/// The name by which documents refer to a resource, written `Type[name]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub(crate) kind: Kind,
    pub(crate) name: SmallString,
}

impl Reference {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this stands for every resource whose name matches. No name can hold a `*`.
    pub(crate) fn is_pattern(&self) -> bool {
        self.name.contains('*')
    }
}

impl FromStr for Reference {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let Some((kind, name)) = parts.filter(|(_, name)| !name.contains(['[', ']'])) else {
            return Err(Invalid::new(
                text,
                "is not a reference",
                "write `Type[name]`, such as `Package[nginx]`; several go in a list, one a line",
            ));
        };
        Ok(Self { kind: kind.trim().parse()?, name: name.trim().into() })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.kind, self.name)
    }
}

as_text!(Reference);

written_as! {
    Reference => {"type": "string", "pattern": format!("^({}) *\\[[^\\[\\]]+\\]$", Vec::from_iter(Kind::ALL.iter().map(|it| it.name())).join("|"))},
}
