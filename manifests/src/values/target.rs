//! The things on a host that resources manage.

use std::fmt;

/// A thing on a host. No two resources may have the same target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    Path(String),
    Package(String),
    Unit(String),
    User(String),
    Group(String),
    Repository(String),
    Sysctl(String),
    /// A part of a shared file. A block is named `PATH#NAME`, and a setting `PATH#=KEY`.
    Block(String),
    /// A type's name, and a thing that only that type manages. Any type without a variant of its
    /// own uses this one, as every type that is declared at run time does.
    Named(&'static str, String),
}

/// A [`Target`] that borrows its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TargetRef<'a> {
    Path(&'a str),
    Package(&'a str),
    Unit(&'a str),
    User(&'a str),
    Group(&'a str),
    Repository(&'a str),
    Sysctl(&'a str),
    Block(&'a str),
    Named(&'static str, &'a str),
}

impl<'a> TargetRef<'a> {
    pub(crate) fn name(self) -> &'a str {
        match self {
            Self::Path(name)
            | Self::Package(name)
            | Self::Unit(name)
            | Self::User(name)
            | Self::Group(name)
            | Self::Repository(name)
            | Self::Sysctl(name)
            | Self::Block(name)
            | Self::Named(_, name) => name,
        }
    }

    pub(crate) fn is_path(self) -> bool {
        matches!(self, Self::Path(_))
    }
}

/// systemd loads system units from these directories, according to systemd.unit(5).
const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system/",
    "/run/systemd/system/",
    "/usr/local/lib/systemd/system/",
    "/usr/lib/systemd/system/",
    "/lib/systemd/system/",
];

impl Target {
    pub fn name(&self) -> &str {
        self.borrowed().name()
    }

    pub(crate) fn borrowed(&self) -> TargetRef<'_> {
        match self {
            Self::Path(name) => TargetRef::Path(name),
            Self::Package(name) => TargetRef::Package(name),
            Self::Unit(name) => TargetRef::Unit(name),
            Self::User(name) => TargetRef::User(name),
            Self::Group(name) => TargetRef::Group(name),
            Self::Repository(name) => TargetRef::Repository(name),
            Self::Sysctl(name) => TargetRef::Sysctl(name),
            Self::Block(name) => TargetRef::Block(name),
            Self::Named(kind, name) => TargetRef::Named(kind, name),
        }
    }

    /// Returns the target for a unit's definition. An instance (`getty@tty1.service`) is defined by
    /// its template.
    pub fn unit_definition(unit: &str) -> Self {
        match (unit.split_once('@'), unit.rsplit_once('.')) {
            (Some((template, _)), Some((_, suffix))) => Self::Unit(format!("{template}@.{suffix}")),
            _ => Self::Unit(unit.into()),
        }
    }

    /// Returns the unit that this path defines, if the path is a unit file or a drop-in.
    pub fn defined_unit(&self) -> Option<Self> {
        let Self::Path(path) = self else { return None };
        let inside = UNIT_DIRECTORIES.iter().find_map(|directory| path.strip_prefix(directory))?;
        let entry = inside.split('/').next()?;
        Some(Self::unit_definition(entry.strip_suffix(".d").unwrap_or(entry)))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
