use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared, inode};
use crate::content::{Content, Part};
use crate::protection::{Edit, Protection};
use crate::values::{
    AbsolutePath, Account, AnyMode, Arguments, Check, Fetch, Mode, SecretName, Target, TargetRef,
    Validator, Value, Want, WrittenCheck,
};

/// A regular file.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    /// Required. The path of the file. The parent directory must exist, unless `parents` is set.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The owner, as a user name or a uid.
    pub owner: Option<Account>,
    /// The group, as a group name or a gid.
    pub group: Option<Account>,
    /// An octal mode, or a symbolic mode such as `go-w`. By default, a new file gets `0644`, or
    /// `0600` if it is sensitive or contains a secret.
    #[serde(rename = "mode")]
    pub any_mode: Option<AnyMode>,
    /// The mode, if it is octal.
    #[schemars(skip)]
    #[serde(skip)]
    pub mode: Option<Mode>,
    /// Create missing parent directories, with owner root and mode `0755`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parents: bool,
    /// Manage the owner and mode only if the path exists. Never create the path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_exists: bool,
    /// Allow a setuid or setgid mode. Also allow a world-writable mode under `/etc`, `/usr`,
    /// `/bin`, `/sbin`, `/lib` or `/boot`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_privileged: bool,
    /// Allow the file to replace a symlink at the same path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    /// The text of the file. The text may contain placeholders.
    #[serde(skip_serializing)]
    content: Option<Box<str>>,
    /// A file to copy byte for byte.
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    /// A UTF-8 template file. The file uses placeholders, or Jinja if its name ends in `.j2`.
    #[serde(skip_serializing)]
    template: Option<Box<str>>,
    /// The name of a secret to copy byte for byte.
    #[serde(skip_serializing)]
    secret_ref: Option<SecretName>,
    /// Download the content from `url`, and check the file against `sha256`. To take the file from
    /// an archive, add `member`; you may then give `archiveSha256` instead of `sha256`.
    #[serde(skip_serializing)]
    fetch: Option<Box<Fetch>>,
    /// Never show the content, and never back it up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sensitive: bool,
    /// A validator that checks new content before datum installs it.
    #[serde(rename = "validate", skip_serializing)]
    written_check: Option<Box<WrittenCheck>>,
    /// The validator, if it is given by name.
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    pub validate: Option<Validator>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    validate_command: Option<Arguments>,
    /// This is the content from whichever field gave it, with its placeholders filled.
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    body: Option<Content>,
    /// This copy of `fetch` is serialized, so that a new URL changes the manifest's digest.
    #[schemars(skip)]
    #[serde(skip_deserializing, rename(serialize = "fetch"))]
    download: Option<Box<Fetch>>,
}

impl File {
    pub fn check(&self) -> Option<Check<'_>> {
        Check::of(self.validate, &self.validate_command)
    }

    /// Whether the file's content, old or new, must never be shown or kept.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
            || self.secret_ref.is_some()
            || self.body.as_ref().is_some_and(|it| it.secret_parts().is_some())
    }
}

impl Spec for File {
    const TARGET: &'static str = "`path`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const CAN_BE_LISTED: bool = true;
    const HOLDS_CONFIGURATION: bool = true;
    const CONTENT_FIELDS: &'static [&'static str] =
        &["content", "source", "template", "secretRef", "fetch"];
    const CONTENT_PATHS: &'static [&'static str] = &["source", "template"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        self.mode = self.any_mode.as_ref().and_then(AnyMode::octal);
        WrittenCheck { named: self.validate, command: self.validate_command } =
            inode::file_check(self.written_check.take(), resolver);
        if self.state == Presence::Absent {
            return;
        }
        inode::check_mode(self.any_mode.as_ref(), &self.path, self.allow_privileged, resolver);
        if !resolver.at_most_one(Self::CONTENT_FIELDS) {
            return;
        }
        if self.if_exists {
            resolver.at_most_one(&[&["ifExists"], Self::CONTENT_FIELDS].concat());
        }
        self.body = match (self.content.take(), self.source.take(), self.template.take()) {
            (Some(text), ..) => Some(resolver.text(&text)),
            (_, Some(path), _) => resolver.source(&path),
            (.., Some(path)) => resolver.template(&path),
            _ => self.secret_ref.take().map(|name| Content::of(vec![Part::SecretFile(name)])),
        };
        if let Some(fetch) = self.fetch.take() {
            Fetch::check_url(&fetch.url)
                .unwrap_or_else(|invalid| resolver.reject("fetch", invalid));
            (self.body, self.download) = (Some(Content::download((*fetch).clone())), Some(fetch));
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(self.path.to_string())
    }

    fn claims<'a>(&'a self, _: &'a Target) -> Claims<'a> {
        let extent = match (self.state, &self.body) {
            (Presence::Present, None) => Extent::Metadata,
            _ => Extent::Exact,
        };
        Claim::path(self.path.as_str(), extent).into()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            self.body.as_ref().map(|body| match self.is_sensitive() {
                true => Want::new("content", Value::Sensitive { as_declared: true }),
                false => Want::new("content", Value::Content(body.digest())),
            }),
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
            Want::text("mode", self.any_mode.as_ref()),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn program_field(&self) -> Option<&'static str> {
        self.validate_command.as_ref().map(|_| "validate")
    }

    fn has_sensitive_content(&self) -> bool {
        self.is_sensitive()
    }

    fn content(&self) -> Option<&Content> {
        self.body.as_ref()
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        let (path, text) = (self.path.as_path(), || self.body.as_ref().and_then(Edit::text_of));
        match self.state {
            Presence::Absent => protection.harm_to_unit(path, Edit::Remove),
            Presence::Present => protection.harm_to_unit(path, Edit::Write(&text)).or_else(|| {
                let mode = self.any_mode.as_ref().map(AnyMode::added);
                protection.harm_of_access(path, self.owner.as_ref(), self.group.as_ref(), mode)
            }),
        }
    }
}
