use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared, inode};
use crate::values::{
    AbsolutePath, Arguments, Check, Target, TargetRef, Validator, Want, WrittenCheck,
};
use crate::yaml::Data;

/// One key in another program's file. The rest of the file stays unchanged.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Setting {
    /// Required. The path of the file. The file must already exist.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The format of the file: `ini` (the default), `space`, `shell`, `json` or `line`.
    #[serde(default)]
    format: SettingFormat,
    /// `ini` format only. The section's name without brackets, or `""` for the lines before the
    /// first section.
    section: Option<String>,
    /// Required, except in the `line` format. The key to set, which in `json` is a path with dots
    /// between its parts.
    key: Option<String>,
    /// Required in the `line` format. A regular expression that finds the line.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// Required. The value of the key, which is any YAML value in `json`, and the whole line in
    /// `line`. A list becomes one line for each item, except in `shell` and `json`.
    value: Option<Json>,
    /// A validator that checks the whole new file before datum installs it.
    #[serde(rename = "validate", skip_serializing)]
    written_check: Option<Box<WrittenCheck>>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    validate: Option<Validator>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    validate_command: Option<Arguments>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SettingFormat {
    #[default]
    Ini,
    Space,
    Shell,
    Json,
    Line,
}

/// Where a setting stands in its file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct SettingKey {
    pub format: SettingFormat,
    pub section: Option<String>,
    /// For the format `line`, this is the regular expression.
    pub key: String,
}

impl SettingKey {
    /// Returns the target for this key in the file at `path`. Two spellings of a key have one target.
    pub fn target_in(&self, path: &str) -> Target {
        let key = match (self.format, self.section.as_deref()) {
            (SettingFormat::Space, _) => self.key.to_lowercase(),
            (_, None | Some("")) => self.key.clone(),
            (_, Some(section)) => format!("[{section}] {}", self.key),
        };
        // The path has to be what comes before the last `#`.
        Target::Block(format!("{path}#={}", key.replace('#', "%23")))
    }

    /// Splits a dotted path of the format `json`. A `\.` is a dot inside a key.
    pub fn json_path(&self) -> Vec<String> {
        self.key.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect()
    }

    /// Says what is wrong with the key.
    fn fault(&self) -> Option<String> {
        let key = &*self.key;
        let is_valid = match self.format {
            _ if key.is_empty() || key.contains(|c: char| c.is_control() && c != '\t') => false,
            SettingFormat::Ini => {
                key.trim() == key && !key.contains('=') && !key.starts_with(['#', ';', '['])
            }
            SettingFormat::Space => {
                !key.contains([' ', '\t', '='])
                    && !key.starts_with('#')
                    && !key.eq_ignore_ascii_case("match")
            }
            SettingFormat::Shell => {
                !key.starts_with(|c: char| c.is_ascii_digit())
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            }
            SettingFormat::Json => {
                self.json_path().len() <= 32 && !self.json_path().contains(&String::new())
            }
            SettingFormat::Line => {
                return regex_lite::Regex::new(key)
                    .err()
                    .map(|why| format!("this is not a regular expression: {why}"));
            }
        };
        (!is_valid).then(|| "a file of this format can't have this key".into())
    }
}

impl Setting {
    pub fn key(&self) -> SettingKey {
        let key = self.key.clone().or_else(|| self.pattern.clone()).unwrap_or_default();
        SettingKey { format: self.format, section: self.section.clone(), key }
    }

    pub fn check(&self) -> Option<Check<'_>> {
        Check::of(self.validate, &self.validate_command)
    }

    /// Returns the value as JSON text for `json`, and otherwise with each item on a line of its own.
    /// An absent setting has no value.
    pub fn value(&self) -> Option<String> {
        Some(match (self.format, self.value.as_ref()?) {
            (SettingFormat::Json, value) => value.to_string(),
            (_, Json::Array(items)) => {
                Vec::from_iter(items.iter().filter_map(Json::as_str)).join("\n")
            }
            (_, value) => value.as_str()?.into(),
        })
    }

    /// Writes a value of the form that [`Setting::value`] gives on one line, for a report.
    pub fn shown(value: &str) -> String {
        match value.contains('\n') {
            true => format!("[{}]", value.replace('\n', ", ")),
            false => value.into(),
        }
    }

    /// Returns the format that the file's name gives away, if it isn't `ini`.
    fn evident_format(&self) -> Option<&'static str> {
        let (path, value) = (self.path.as_str(), self.value.as_ref().and_then(Json::as_str));
        let needs_quotes = value.is_some_and(|it| it.contains(' ') && !it.starts_with(['"', '\'']));
        match path.rsplit('/').next()? {
            name if name.ends_with(".json") => Some("json"),
            "login.defs" | "redis.conf" => Some("space"),
            _ => (needs_quotes && path.starts_with("/etc/default/")).then_some("shell"),
        }
    }

    fn check_key(&self, resolver: &mut Resolver<'_>) {
        let (wanted, given, other) = match self.format {
            SettingFormat::Line => ("match", &self.pattern, self.key.as_ref().map(|_| "key")),
            _ => ("key", &self.key, self.pattern.as_ref().map(|_| "match")),
        };
        let section = self.section.as_deref();
        if let Some(field) =
            other.or(section.filter(|_| self.format != SettingFormat::Ini).map(|_| "section"))
        {
            resolver.refuse(
                field,
                format!("this `format` has no `{field}`"),
                "remove it, or change `format`",
            );
        } else if section
            .is_some_and(|it| it.trim() != it || it.contains(['[', ']', '\n', '\r', '\0']))
        {
            resolver.refuse(
                "section",
                "this is not a section's name",
                "write it without its brackets",
            );
        } else if given.is_none() {
            resolver.refuse(
                wanted,
                format!("`{wanted}` is missing"),
                "add this field, so that datum can find the line",
            );
        } else if let Some(fault) = self.key().fault() {
            resolver.refuse(wanted, fault, "check it, and `format`");
        }
    }

    /// Says what is wrong with a value that is written as lines, and what to do about it.
    fn fault_of_lines(&self, value: &Json) -> Option<(&'static str, &'static str)> {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let is_word = matches!(self.format, SettingFormat::Ini | SettingFormat::Space);
        let fault = |item: &Json| match item.as_str() {
            None => Some(("a value is text, or a list of texts", "use `format: json` for a map")),
            Some(text) if text.contains(['\n', '\r', '\0']) => Some((
                "a value can't contain a line break",
                "use a list for several lines, or a Block",
            )),
            Some(text) if is_word && (text.trim() != text || text.ends_with('\\')) => Some((
                "a value can't start or end with a space, or end with `\\`",
                "put quotes inside it",
            )),
            Some("") if self.format == SettingFormat::Line => {
                Some(("the line is empty", "use `state: absent`"))
            }
            Some(_) => None,
        };
        match items.len() {
            0 => Some(("the list is empty", "use `state: absent` to remove the key")),
            2.. if self.format == SettingFormat::Shell => {
                Some(("a variable has one value", "join the items"))
            }
            _ => items.iter().find_map(fault),
        }
    }
}

impl Spec for Setting {
    const TARGET: &'static str = "`path`, `section` and `key`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const KEY_FIELDS: &'static [&'static str] = &["format", "section", "key", "match", "validate"];
    const HOLDS_CONFIGURATION: bool = true;

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        WrittenCheck { named: self.validate, command: self.validate_command } =
            inode::file_check(self.written_check.take(), resolver);
        self.check_key(resolver);
        if let Some(format) =
            self.evident_format().filter(|_| resolver.desired.get("format").is_none())
        {
            let message = format!("the default format, `ini`, would damage {}", self.path);
            resolver.refuse("path", message, &format!("add `format: {format}`"));
        }
        match self.value.take().zip(resolver.desired.get("value")) {
            _ if self.state == Presence::Absent => {}
            None => resolver.refuse("value", "`value` is missing", "add the value to set"),
            // Only JSON tells a number from text. The other formats take a value as it was typed.
            Some((_, node)) if self.format == SettingFormat::Json => {
                self.value = Some(Data::from(node).to_json())
            }
            Some((value, _)) => match self.fault_of_lines(&value) {
                Some((fault, help)) => resolver.refuse("value", fault, help),
                None => self.value = Some(value),
            },
        }
    }

    fn target(&self, _: &str) -> Target {
        self.key().target_in(self.path.as_str())
    }

    fn claims<'a>(&'a self, _: &'a Target) -> Claims<'a> {
        Claim::path(self.path.as_str(), Extent::Part).into()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::text("value", self.value().as_deref().map(Self::shown))])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        used(TargetRef::Path(self.path.as_str()));
    }

    fn program_field(&self) -> Option<&'static str> {
        self.validate_command.as_ref().map(|_| "validate")
    }
}
