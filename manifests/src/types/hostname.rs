use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Presence, Resolver, Spec, declared};
use crate::values::{Invalid, Target, Want};

/// The hostname in the kernel. A host has only one Hostname, whose `name` is just a label.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hostname {
    /// Required. The hostname: at most 64 letters, digits, hyphens and dots, where a dot separates
    /// two parts.
    pub value: String,
}

impl Hostname {
    pub const FILE: &str = "/etc/hostname";
}

impl Spec for Hostname {
    const TARGET: &'static str = "the host";
    const CAN_BE_LISTED: bool = true;
    const PROBE: &'static str = r#"{"value": "localhost"}"#;

    /// systemd would use another name at boot than one that breaks these rules of hostname(5).
    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        self.value = self.value.trim().into();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if self.value.len() > 64 || !self.value.split('.').all(is_label) {
            let help = "write at most 64 letters, digits, `-` and `.`, such as `web1.example.org`";
            resolver.reject("value", Invalid::new(&self.value, "is not a host name", help));
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(Self::FILE.into())
    }

    fn presence(&self) -> Option<Presence> {
        None
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::text("value", Some(&self.value))])
    }
}
