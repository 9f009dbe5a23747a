//! The resource types. A new one is a file here and its name in the list below.

mod directory;
mod file;
mod group;
mod inode;
mod package;
mod repository;
mod service;
mod symlink;
mod sysctl;
mod user;

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use directory::Directory;
pub use file::File;
pub use group::Group;
pub use package::Package;
pub use repository::{Repository, RepositoryFiles};
pub use service::Service;
pub use symlink::Symlink;
pub use sysctl::Sysctl;
pub use user::User;

use crate::content::Content;
use crate::diagnostic::suggest;
use crate::protection::Protection;
use crate::resolve::Resolver;
use crate::values::{Invalid, Target, TargetRef, Value, Want, check_name};

/// What the loader and the engine need to know of a type.
pub(crate) trait Spec: DeserializeOwned + Serialize {
    /// Fields of the format that this version doesn't have. They are refused, never ignored.
    const UNSUPPORTED: &'static [&'static str] = &[];
    /// Fields that name a content file.
    const CONTENT_PATHS: &'static [&'static str] = &[];
    /// Fields that give content. Layers merge them as one.
    const CONTENT_FIELDS: &'static [&'static str] = &[];
    /// Keys that this type alone has beside `desired`.
    const ENVELOPE: &'static [&'static str] = &[];

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, "")
    }

    /// Checks the fields against one another and reads their content.
    fn finish(&mut self, resolver: &mut Resolver<'_>);

    fn target(&self, name: &str) -> Target;

    /// Nothing for a type that is never created or removed.
    fn presence(&self) -> Option<Presence>;

    /// The declared fields that can be read back from a host, but for a `state` of presence.
    fn wants(&self) -> Vec<Want>;

    /// The fields that the host chooses at creation.
    fn computed(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Names what probably has to be there first.
    fn uses(&self, _target: &Target, _used: &mut dyn FnMut(TargetRef<'_>)) {}

    /// What comes into being along with the target.
    fn supplies(&self, target: &Target) -> Option<Target> {
        target.defined_unit()
    }

    /// The files in which the host keeps the target, on one distribution or another.
    fn own_files(&self, _target: &Target) -> Vec<String> {
        Vec::new()
    }

    fn content(&self) -> Option<&Content> {
        None
    }

    /// Whether it is declared to be running, or declared not to be.
    fn runs(&self) -> Option<bool> {
        None
    }

    /// Whether a failure to take up its triggers undoes them.
    fn rolls_back(&self) -> bool {
        false
    }

    /// How this would harm the agent itself.
    fn harm(&self, _target: &Target, _protection: &Protection) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Presence {
    #[default]
    Present,
    Absent,
}

macro_rules! resource_types {
    ($($type:ident),*) => {
        /// A resource's type. Among resources that are ready together, earlier types go first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind { $($type),* }

        /// The fields of a resource.
        #[derive(Clone, Debug, Serialize)]
        #[non_exhaustive]
        pub enum Desired { $($type($type)),* }

        impl Kind {
            pub(crate) const ALL: &'static [Self] = &[$(Self::$type),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$type => stringify!($type)),* }
            }

            pub(crate) fn check_name(self, name: &str) -> Result<(), Invalid> {
                match self { $(Self::$type => $type::check_name(name)),* }
            }

            pub(crate) fn content_paths(self) -> &'static [&'static str] {
                match self { $(Self::$type => $type::CONTENT_PATHS),* }
            }

            pub(crate) fn content_fields(self) -> &'static [&'static str] {
                match self { $(Self::$type => $type::CONTENT_FIELDS),* }
            }

            pub(crate) fn envelope(self) -> &'static [&'static str] {
                match self { $(Self::$type => $type::ENVELOPE),* }
            }

            pub(crate) fn read(self, resolver: &mut Resolver<'_>) -> Option<Desired> {
                match self { $(Self::$type => resolver.read().map(Desired::$type)),* }
            }
        }

        macro_rules! for_any {
            ($desired:expr, $spec:ident => $body:expr) => {
                match $desired { $(Desired::$type($spec) => $body),* }
            };
        }
    };
}

resource_types!(Repository, Package, Group, User, Directory, File, Symlink, Sysctl, Service);

/// Types of the format that this version doesn't have.
const UNSUPPORTED: [&str; 1] = ["Block"];

impl FromStr for Kind {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Some(kind) = Self::ALL.iter().find(|kind| kind.name() == text) {
            return Ok(*kind);
        }
        let names: Vec<_> =
            Self::ALL.iter().map(|kind| kind.name()).chain(crate::fleet::TYPES).collect();
        Err(if UNSUPPORTED.contains(&text) {
            let help = format!("the types are: {}", names.join(", "));
            Invalid::new(text, "is not supported by this version of datum", help)
        } else {
            Invalid::new(text, "is not a type", suggest(text, &names))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Desired {
    /// Whether the target is declared not to exist.
    pub fn is_absent(&self) -> bool {
        self.presence() == Some(Presence::Absent)
    }

    /// The declared fields, to compare with those observed.
    pub fn wants(&self) -> Vec<Want> {
        let state = |word| Want::new("state", Value::text(word));
        match self.presence() {
            Some(Presence::Absent) => vec![state("absent")],
            Some(Presence::Present) => {
                [state("present")].into_iter().chain(for_any!(self, spec => spec.wants())).collect()
            }
            None => for_any!(self, spec => spec.wants()),
        }
    }

    /// The fields that the host chooses at creation.
    pub fn computed(&self) -> Vec<&'static str> {
        for_any!(self, spec => spec.computed())
    }

    pub fn content(&self) -> Option<&Content> {
        for_any!(self, spec => spec.content())
    }

    /// Whether it is declared to be running, or declared not to be.
    pub fn runs(&self) -> Option<bool> {
        for_any!(self, spec => spec.runs())
    }

    /// Whether a failure to take up its triggers undoes them.
    pub fn rolls_back(&self) -> bool {
        for_any!(self, spec => spec.rolls_back())
    }

    /// Those that are unset are left out, so that a new field changes no digest.
    pub(crate) fn fields(&self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(mut fields) = for_any!(self, spec => serde_json::json!(spec))
        else {
            return serde_json::Map::new();
        };
        fields.retain(|_, value| !value.is_null());
        fields
    }

    fn presence(&self) -> Option<Presence> {
        for_any!(self, spec => spec.presence())
    }

    pub(crate) fn target(&self, name: &str) -> Target {
        for_any!(self, spec => spec.target(name))
    }

    pub(crate) fn uses(&self, target: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        for_any!(self, spec => spec.uses(target, used));
    }

    pub(crate) fn supplies(&self, target: &Target) -> Option<Target> {
        for_any!(self, spec => spec.supplies(target))
    }

    pub(crate) fn own_files(&self, target: &Target) -> Vec<String> {
        for_any!(self, spec => spec.own_files(target))
    }

    pub(crate) fn harm(&self, target: &Target, protection: &Protection) -> Option<String> {
        for_any!(self, spec => spec.harm(target, protection))
    }
}

/// The fields that were declared, of those that could have been.
fn declared(wants: impl IntoIterator<Item = Option<Want>>) -> Vec<Want> {
    wants.into_iter().flatten().collect()
}
