//! The names by which documents refer to each other.

use std::fmt;
use std::str::FromStr;

use crate::diagnostic::Diagnostic;
use crate::types::{CustomKind, Extensions, Kind};
use crate::values::{Invalid, written_as};
use crate::yaml::{self, Node, SmallString};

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

    /// Parses a reference away from its manifests, as on a command line or in the state directory.
    /// A type that is not built in is taken to be an extension's.
    pub fn of_any_type(text: &str) -> Result<Self, Invalid> {
        Self::parse(text, |kind| {
            kind.parse()
                .or_else(|unknown| CustomKind::named(kind).map(Kind::Custom).or(Err(unknown)))
        })
    }

    pub(crate) fn read(node: &Node, extensions: &Extensions) -> Result<Self, Diagnostic> {
        Self::parse(&yaml::read::<String>(node)?, |kind| extensions.kind(kind))
            .map_err(|invalid| invalid.at(&node.span))
    }

    fn parse(text: &str, kind_of: impl Fn(&str) -> Result<Kind, Invalid>) -> Result<Self, Invalid> {
        let parts = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let Some((kind, name)) = parts.filter(|(_, name)| !name.contains(['[', ']'])) else {
            return Err(Invalid::new(
                text,
                "is not a reference",
                "write `Type[name]`, such as `Package[nginx]`; write several references as a list, \
                 one on each line",
            ));
        };
        Ok(Self { kind: kind_of(kind.trim())?, name: name.trim().into() })
    }
}

impl FromStr for Reference {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text, str::parse)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.kind, self.name)
    }
}

impl<'de> serde::Deserialize<'de> for Reference {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::of_any_type(&String::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}

impl serde::Serialize for Reference {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

written_as! {
    Reference => {"type": "string", "pattern": format!("^({}) *\\[[^\\[\\]]+\\]$", Vec::from_iter(Kind::ALL.iter().map(|it| it.name())).join("|"))},
}
