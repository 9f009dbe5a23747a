use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared};
use crate::values::{Invalid, Target, Want, check_name};

/// A locale that programs can use. Its `name` is the locale, such as `en_US.UTF-8`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Locale {
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The name of the locale. The default is the resource's name.
    name: Option<String>,
    /// Set the host's `LANG` to this locale. Only one Locale may be the default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default: bool,
}

impl Locale {
    /// The file in which Debian lists the locales to generate.
    pub const LIST: &str = "/etc/locale.gen";

    /// Returns a name as `locale -a` prints it, in which `UTF-8` is `utf8`.
    pub fn normal(name: &str) -> String {
        let Some((language, rest)) = name.split_once('.') else { return name.into() };
        let (codeset, modifier) = rest.split_at(rest.find('@').unwrap_or(rest.len()));
        format!("{language}.{}{modifier}", codeset.to_lowercase().replace('-', ""))
    }

    /// Returns the locale as it was written, given the name of its resource.
    pub fn written<'a>(&'a self, resource_name: &'a str) -> &'a str {
        self.name.as_deref().unwrap_or(resource_name)
    }
}

impl Spec for Locale {
    const CAN_BE_LISTED: bool = true;
    const KEY_FIELDS: &'static [&'static str] = &["name"];

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, "@")
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if let Some(Err(invalid)) = self.name.as_deref().map(Self::check_name) {
            resolver.reject("name", invalid);
        }
        self.default &= self.state == Presence::Present;
    }

    fn target(&self, name: &str) -> Target {
        Target::Named("Locale", Self::normal(self.written(name)))
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        let default = self.default.then(|| Target::Named("Locale", "the default locale".into()));
        let default = default.map(|it| Claim::Named(std::borrow::Cow::Owned(it)));
        Claim::target(target)
            .and(default.into_iter().chain([Claim::path(Self::LIST, Extent::Part)]))
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::flag("default", self.default.then_some(true))])
    }
}
