use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Desired, Presence, Spec, declared};
use crate::diagnostic::quoted;
use crate::protection::Protection;
use crate::values::{Invalid, Target, Want, check_name};

/// A package of the host's package manager.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Package {
    /// `present`, the default, or `absent`.
    #[serde(default)]
    state: Presence,
    /// Exact, with its epoch and on dnf its release, and reached by upgrade or downgrade. There is
    /// no `latest`; without this, any will do.
    pub version: Option<String>,
    /// The real name, if it isn't the resource's.
    package: Option<String>,
    /// Whether it is held at its version. On dnf 4 that needs the versionlock plugin.
    pub hold: Option<bool>,
    /// Whether recommended packages come along at install. The default is the host's.
    pub recommends: Option<bool>,
    /// Makes this one Package for each of these names. A reference to the document means all.
    names: Option<Vec<String>>,
}

impl Package {
    pub(crate) fn pinned(version: &str) -> Self {
        let version = Some(version.into());
        Self {
            state: Presence::Present,
            version,
            package: None,
            hold: None,
            recommends: None,
            names: None,
        }
    }
}

impl Spec for Package {
    const TARGET: &'static str = "`package`, else `name`";
    const TARGET_FIELD: Option<&'static str> = Some("package");
    const KEY_FIELDS: &'static [&'static str] = &["names"];
    const CAN_BE_LISTED: bool = true;

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, ":")
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if let Some(Err(invalid)) = self.package.as_deref().map(Self::check_name) {
            resolver.reject("package", invalid);
        }
        for invalid in self.names.iter().flatten().filter_map(|name| Self::check_name(name).err()) {
            resolver.reject("names", invalid);
        }
        resolver.at_most_one(&["names", "package"]);
        if self.state == Presence::Absent {
            // `hold` is kept, because declaring it allows datum to lift a hold before removal.
            (self.version, self.recommends) = (None, None);
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || ".+~:_^-".contains(c);
        match self.version.as_deref() {
            Some("latest") => resolver.refuse(
                "version",
                "there is no `latest`: it would mean something else every day",
                "give an exact version, or leave `version` out to accept any",
            ),
            Some(version) if version.is_empty() || !version.chars().all(allowed) => resolver
                .refuse(
                    "version",
                    format!("{} is not an exact version", quoted(version)),
                    "write it as the package manager does, such as `1.22.1-9`",
                ),
            _ => {}
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::Package(self.package.as_deref().unwrap_or(name).into())
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::text("version", self.version.as_ref()), Want::flag("hold", self.hold)])
    }

    fn for_each_name(&self) -> Option<Desired> {
        self.names.as_ref().map(|_| Desired::Package(Self { names: None, ..self.clone() }))
    }

    fn computed(&self) -> Vec<&'static str> {
        Vec::from_iter(self.version.is_none().then_some("version"))
    }

    fn supplies(&self, target: &Target) -> Option<Target> {
        Some(Target::Unit(format!("{target}.service")))
    }

    fn harm(&self, target: &Target, protection: &Protection) -> Option<String> {
        match self.state {
            Presence::Absent => protection.harm_of_removing(target.name()),
            _ if self.version.is_some() || self.hold == Some(true) => {
                protection.harm_of_pinning(target.name())
            }
            _ => None,
        }
    }
}
