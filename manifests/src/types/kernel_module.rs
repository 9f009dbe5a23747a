use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared};
use crate::values::{Invalid, Target, Want, check_name};

/// A kernel module, in the running kernel and at boot. The resource's `name` is the module's name.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KernelModule {
    /// `present` (the default), `absent` or `blocked`. `blocked` is like `absent`, and also
    /// prevents anything from loading the module.
    #[serde(default)]
    pub state: ModuleState,
    /// The name of the module. The default is the resource's name.
    name: Option<String>,
    /// The module's parameters, as a map or as text such as `max_loop=64`. They take effect when
    /// the module is loaded.
    #[schemars(with = "Option<WrittenOptions>")]
    options: Option<serde_json::Value>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "it only describes the schema")]
enum WrittenOptions {
    Text(String),
    Map(std::collections::BTreeMap<String, serde_json::Value>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModuleState {
    #[default]
    Present,
    Absent,
    Blocked,
}

impl KernelModule {
    /// The file that loads a module at boot, and the file with its options or its block.
    pub fn files(module: &str) -> [String; 2] {
        ["modules-load.d", "modprobe.d"].map(|it| format!("/etc/{it}/datum-{module}.conf"))
    }

    /// Returns the parameters, with one space between them.
    pub fn options(&self) -> Option<&str> {
        self.options.as_ref()?.as_str()
    }
}

impl Spec for KernelModule {
    const KEY_FIELDS: &'static [&'static str] = &["name"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if let Some(Err(invalid)) = self.name.as_deref().map(|it| check_name(it, "")) {
            resolver.reject("name", invalid);
        }
        let written = self.options.take().filter(|_| self.state == ModuleState::Present);
        let Some(node) = written.and(resolver.desired.get("options")) else { return };
        let pairs = node
            .entries()
            .iter()
            .map(|it| format!("{}={}", it.key, it.value.text().unwrap_or("\0")));
        let text =
            node.text().map_or_else(|| Vec::from_iter(pairs).join(" "), |it| it.trim().into());
        let is_parameter =
            |word: &str| word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let is_list = node.text().is_none()
            && node.entries().is_empty()
            && node.items().first().is_some_and(|it| it.text().is_some());
        if is_list
            || text.contains(|c: char| c.is_control() || c == '\\')
            || !text.split_whitespace().all(is_parameter)
        {
            let help = "write them on one line, such as `max_loop=64 max_part=8`";
            resolver.reject("options", Invalid::new(&text, "are not a module's parameters", help));
        }
        self.options = Some(Vec::from_iter(text.split_whitespace()).join(" ").into());
    }

    /// The kernel takes `-` and `_` for the same.
    fn target(&self, name: &str) -> Target {
        Target::Named("KernelModule", self.name.as_deref().unwrap_or(name).replace('-', "_"))
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target)
            .and(Self::files(target.name()).map(|it| Claim::path(it, Extent::Exact)))
    }

    fn presence(&self) -> Option<Presence> {
        match self.state {
            ModuleState::Present => Some(Presence::Present),
            ModuleState::Absent => Some(Presence::Absent),
            ModuleState::Blocked => None,
        }
    }

    fn wants(&self) -> Vec<Want> {
        let blocked = (self.state == ModuleState::Blocked).then_some("blocked");
        declared([Want::text("state", blocked), Want::text("options", self.options())])
    }
}
