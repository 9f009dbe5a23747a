use serde::{Deserialize, Serialize};

use super::{Presence, Spec, declared, inode};
use crate::content::{Content, Part};
use crate::protection::Protection;
use crate::resolve::Resolver;
use crate::values::{
    AbsolutePath, Account, Mode, SecretName, Target, TargetRef, Validator, Value, Want,
};

/// A regular file.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    pub path: AbsolutePath,
    #[serde(default)]
    state: Presence,
    pub owner: Option<Account>,
    pub group: Option<Account>,
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_privileged: bool,
    /// Whether it may take the place of a symlink.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    #[serde(skip_serializing)]
    content: Option<Box<str>>,
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    #[serde(skip_serializing)]
    template: Option<Box<str>>,
    #[serde(skip_serializing)]
    secret_ref: Option<SecretName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sensitive: bool,
    /// The validator that new content has to pass before it goes live.
    pub validate: Option<Validator>,
    /// Whichever of the four was given, read and substituted.
    #[serde(skip_deserializing)]
    body: Option<Content>,
}

impl File {
    /// Whether its content, old or new, must never be shown or kept.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
            || self.secret_ref.is_some()
            || self.body.as_ref().is_some_and(|it| it.secret_parts().is_some())
    }
}

impl Spec for File {
    const UNSUPPORTED: &'static [&'static str] = &["fetch"];
    const CONTENT_FIELDS: &'static [&'static str] = &["content", "source", "template", "secretRef"];
    const CONTENT_PATHS: &'static [&'static str] = &["source", "template"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        self.validate = Validator::given(self.validate);
        if self.state == Presence::Absent {
            return;
        }
        inode::check_mode(self.mode, &self.path, self.allow_privileged, resolver);
        if !resolver.at_most_one(Self::CONTENT_FIELDS) {
            return;
        }
        self.body = match (self.content.take(), self.source.take(), self.template.take()) {
            (Some(text), ..) => Some(resolver.text(&text)),
            (_, Some(path), _) => resolver.source(&path),
            (.., Some(path)) => resolver.template(&path),
            _ => self.secret_ref.take().map(|name| Content::of(vec![Part::SecretFile(name)])),
        };
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(self.path.to_string())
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
            Want::text("mode", self.mode),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn content(&self) -> Option<&Content> {
        self.body.as_ref()
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        protection.harm_at(self.path.as_path(), true)
    }
}
