use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared, inode};
use crate::protection::Protection;
use crate::values::{AbsolutePath, Account, Mode, Target, TargetRef, Value, Want};

/// A directory, without what is in it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Directory {
    /// Required. Its parent must exist.
    pub path: AbsolutePath,
    /// `present`, the default, or `absent`.
    #[serde(default)]
    state: Presence,
    /// A name or a number. Of the directory alone, not of what is in it.
    pub owner: Option<Account>,
    /// A name or a number.
    pub group: Option<Account>,
    /// Octal. A new directory gets `0755`, with the setgid bit if its parent has it.
    pub mode: Option<Mode>,
    /// As for a File, and needed to purge a directory of the system.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_privileged: bool,
    /// Remove the files and symlinks directly inside it that no resource manages.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
}

impl Directory {
    /// Whether the system itself keeps files directly in this directory.
    pub fn is_vital(directory: &Path) -> bool {
        let vital = ["bin", "boot", "dev", "etc", "lib", "lib64", "run", "sbin"];
        let name = directory.strip_prefix("/usr").or_else(|_| directory.strip_prefix("/"));
        name.is_ok_and(|name| vital.iter().any(|it| name == Path::new(it)))
    }
}

impl Spec for Directory {
    const TARGET: &'static str = "`path`";
    const TARGET_FIELD: Option<&'static str> = Some("path");

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        if self.state == Presence::Present {
            inode::check_mode(self.mode, &self.path, self.allow_privileged, resolver);
            if self.purge && !self.allow_privileged && Self::is_vital(self.path.as_path()) {
                let message = format!("purging {} would take files that the host needs", self.path);
                resolver.refuse(
                    "purge",
                    message,
                    "if that is intended, add `allowPrivileged: true`",
                );
            }
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(self.path.to_string())
    }

    fn claims<'a>(&'a self, _: &'a Target) -> Claims<'a> {
        let extent = match self.state {
            Presence::Present => Extent::Directory,
            Presence::Absent => Extent::Exact,
        };
        let path = self.path.as_str();
        Claim::path(path, extent).and(self.purge.then(|| Claim::path(path, Extent::Entries)))
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
            Want::text("mode", self.mode),
            // The provider observes the names that a purge would remove, and none should remain.
            self.purge.then(|| Want::new("purge", Value::Set(BTreeSet::new()))),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        protection.harm_of_access(
            self.path.as_path(),
            self.owner.as_ref(),
            self.group.as_ref(),
            self.mode,
        )
    }
}
