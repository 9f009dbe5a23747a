use serde::{Deserialize, Serialize};

use super::{Presence, Spec, declared, inode};
use crate::content::Content;
use crate::protection::Protection;
use crate::resolve::Resolver;
use crate::values::{AbsolutePath, Account, Mode, Target, Value, Want};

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
    #[serde(default)]
    pub allow_privileged: bool,
    /// Whether it may take the place of a symlink.
    #[serde(default)]
    pub replace: bool,
    #[serde(skip_serializing)]
    content: Option<Box<str>>,
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    #[serde(skip_serializing)]
    template: Option<Box<str>>,
    /// Whichever of the three was given, read and substituted.
    #[serde(skip_deserializing)]
    body: Option<Content>,
}

impl Spec for File {
    const UNSUPPORTED: &'static [&'static str] = &["secretRef", "sensitive", "validate", "fetch"];
    const CONTENT_PATHS: &'static [&'static str] = &["source", "template"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        if self.state == Presence::Absent {
            return;
        }
        inode::check_mode(self.mode, &self.path, self.allow_privileged, resolver);
        if !resolver.at_most_one(&["content", "source", "template"]) {
            return;
        }
        self.body = match (self.content.take(), self.source.take(), self.template.take()) {
            (Some(text), ..) => Some(Content::inline(text.into())),
            (_, Some(path), _) => resolver.source(&path),
            (.., Some(path)) => resolver.template(&path),
            _ => None,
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
            self.body.as_ref().map(|body| Want::new("content", Value::Content(body.digest()))),
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
            Want::text("mode", self.mode),
        ])
    }

    fn uses(&self, _: &Target) -> Vec<Target> {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref())
    }

    fn content(&self) -> Option<&Content> {
        self.body.as_ref()
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        protection.harm_at(self.path.as_path(), true)
    }
}
