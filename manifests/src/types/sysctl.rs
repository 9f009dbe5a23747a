use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared};
use crate::values::{Invalid, Target, Want, check_name};

/// A kernel parameter, in the running kernel and at boot. The resource's `name` is the key.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sysctl {
    /// `present` (the default) or `absent`. `absent` removes datum's file for the key, and doesn't
    /// change the running value.
    #[serde(default)]
    state: Presence,
    /// Required. The value, written as the kernel prints it. Spaces and tabs between words count as
    /// one space.
    pub value: Option<String>,
    /// Do nothing if the host's kernel doesn't have the key, or doesn't let root set it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

fn swap_separators(key: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    key.chars().map(swap).collect()
}

impl Sysctl {
    /// Returns the dotted form of a key. In sysctl.d(5), the separator is whichever of `.` and `/`
    /// comes first.
    pub fn key(name: &str) -> String {
        match name.matches(['.', '/']).next() {
            Some("/") => swap_separators(name),
            _ => name.into(),
        }
    }

    /// Returns the path under /proc/sys of a dotted key.
    pub fn running_path(key: &str) -> PathBuf {
        format!("/proc/sys/{}", swap_separators(key)).into()
    }

    /// Returns the file that sets a dotted key at boot.
    pub fn file(key: &str) -> String {
        format!("/etc/sysctl.d/70-datum-{}.conf", key.replace('/', "_"))
    }

    /// Returns a value with single spaces between its words, which is how values are compared.
    pub fn tidy(value: &str) -> String {
        Vec::from_iter(value.split_ascii_whitespace()).join(" ")
    }
}

impl Spec for Sysctl {
    const PROBE: &'static str = r#"{"value": ""}"#;

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, "/")?;
        let key = Self::key(name);
        if !key.contains('.') || key.split('.').any(|part| matches!(part, "" | "/" | "//")) {
            let help = "write it as `sysctl -a` does, such as `net.ipv4.ip_forward`";
            return Err(Invalid::new(name, "is not a kernel parameter", help));
        }
        Ok(())
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        match self.value.take() {
            _ if self.state == Presence::Absent => {}
            None => resolver.refuse("value", "`value` is missing", "add the value to set"),
            Some(value) if value.trim_end().contains(|c: char| c.is_control() && c != '\t') => {
                let message = "a value can't contain a line break or another control character";
                resolver.refuse("value", message, "declare one Sysctl for each key");
            }
            Some(value) => self.value = Some(Self::tidy(&value)),
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::Sysctl(Self::key(name))
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target).and([Claim::path(Self::file(target.name()), Extent::Exact)])
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::text("value", self.value.as_ref())])
    }
}
