use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared};
use crate::diagnostic::nearest;
use crate::values::{Invalid, Target, Want};

/// The host's time zone. A host has only one Timezone, whose `name` is just a label.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Timezone {
    /// Required. A zone name from `timedatectl list-timezones`, such as `Europe/Paris` or `UTC`.
    pub value: String,
}

impl Timezone {
    /// The symlink from which programs take the zone.
    pub const LINK: &str = "/etc/localtime";
    /// The file in which some distributions repeat the zone's name.
    pub const NAME_FILE: &str = "/etc/timezone";

    /// Returns the zone that was probably meant, even if only its city was written.
    pub fn nearest_of<'a>(&self, zones: &'a [String]) -> Option<&'a str> {
        fn city(zone: &str) -> &str {
            zone.rsplit_once('/').map_or(zone, |(_, city)| city)
        }
        let zones = || zones.iter().map(String::as_str);
        let by_city = |typed| zones().find(|zone| city(zone).eq_ignore_ascii_case(typed));
        (zones().find(|zone| zone.eq_ignore_ascii_case(&self.value)))
            .or_else(|| by_city(city(&self.value)))
            .or_else(|| nearest(&self.value, zones()))
            .or_else(|| by_city(nearest(city(&self.value), zones().map(city))?))
    }
}

impl Spec for Timezone {
    const TARGET: &'static str = "the host";
    const CAN_BE_LISTED: bool = true;
    const PROBE: &'static str = r#"{"value": "UTC"}"#;

    /// The value becomes part of a path, so it must not be able to leave the directory of zones.
    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        self.value = self.value.trim().into();
        let allowed = |c: char| c.is_ascii_alphanumeric() || "/_+-".contains(c);
        if !self.value.chars().all(allowed) || self.value.split('/').any(str::is_empty) {
            let help = "write a name such as `America/New_York`, with `_` in place of a space";
            resolver.reject("value", Invalid::new(&self.value, "is not a time zone", help));
        }
    }

    /// Every Timezone has the same target, so two of them conflict.
    fn target(&self, _: &str) -> Target {
        Target::Path(Self::LINK.into())
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target).and([Claim::path(Self::NAME_FILE, Extent::Exact)])
    }

    fn presence(&self) -> Option<Presence> {
        None
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::text("value", Some(&self.value))])
    }
}
