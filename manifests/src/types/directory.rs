use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared, inode};
use crate::content::SourceTree;
use crate::protection::Protection;
use crate::values::{AbsolutePath, Account, AnyMode, Mode, Target, TargetRef, Value, Want};

/// A directory. With `source`, it is a copy of a whole tree.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Directory {
    /// Required. The path of the directory. The parent directory must exist, unless `parents` is
    /// set.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The owner of the directory, as a user name or a uid. With `source`, the owner of the whole
    /// tree.
    pub owner: Option<Account>,
    /// The group, as a group name or a gid.
    pub group: Option<Account>,
    /// The octal or symbolic mode of the directory, or with `source` of every directory in the
    /// tree. By default, a new directory gets `0755` and inherits its parent's setgid bit.
    #[serde(rename = "mode")]
    pub any_mode: Option<AnyMode>,
    /// The mode, if it is octal.
    #[schemars(skip)]
    #[serde(skip)]
    pub mode: Option<Mode>,
    /// A directory that is stored with the manifests. datum copies its whole tree.
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    /// The mode of every file that is copied from `source`. Without `fileMode`, datum copies only
    /// the executable bit of each file's mode.
    pub file_mode: Option<AnyMode>,
    /// Create missing parent directories, with owner root and mode `0755`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parents: bool,
    /// Manage the owner and mode only if the path exists. Never create the path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_exists: bool,
    /// With `state: absent`, also remove everything in the directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recursive: bool,
    /// Allow the modes for which a File needs `allowPrivileged`. Also allow `purge` in a system
    /// directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_privileged: bool,
    /// Remove unmanaged files and symlinks that are directly inside the directory. With `source`,
    /// remove everything in the tree that is not in the source.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    #[schemars(skip)]
    #[serde(skip_deserializing, rename(serialize = "source"))]
    pub tree: Option<SourceTree>,
}

impl Directory {
    /// Whether the system itself keeps files directly in this directory.
    pub fn is_vital(directory: &Path) -> bool {
        let vital = ["bin", "boot", "dev", "etc", "lib", "lib64", "run", "sbin"];
        let name = directory.strip_prefix("/usr").or_else(|_| directory.strip_prefix("/"));
        name.is_ok_and(|name| vital.iter().any(|it| name == Path::new(it)))
    }

    /// Whether the system needs this directory, or all that is below it.
    pub fn is_of_the_system(directory: &Path) -> bool {
        let is_any = |names: &str, path: &Path| names.split(' ').any(|it| path == Path::new(it));
        let holders = "/ /usr /usr/local";
        let own = "/var/backups /var/cache /var/lib /var/log /var/mail /var/spool /var/tmp /etc/apt \
                   /etc/pam.d /etc/security /etc/ssh /etc/ssl /etc/systemd /etc/systemd/system \
                   /usr/lib/modules /usr/lib/systemd /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu";
        let whole = "/boot /dev /proc /sys /var/lib/dpkg /var/lib/rpm";
        directory.parent().is_none_or(|parent| is_any(holders, parent))
            || is_any(own, directory)
            || directory.ancestors().any(|it| is_any(whole, it))
    }

    fn check_tree_fields(&self, resolver: &mut Resolver<'_>) {
        if self.file_mode.is_some() && self.source.is_none() {
            resolver.refuse(
                "fileMode",
                "`fileMode` is for the files of a `source`",
                "add `source`",
            );
        }
        if self.recursive {
            let help = "to give a whole tree one owner, declare its `source`, or use a Command with `chown -R`";
            resolver.refuse("recursive", "`recursive` goes only with `state: absent`", help);
        }
        if self.if_exists {
            resolver.at_most_one(&["ifExists", "source"]);
        }
        inode::check_mode(self.file_mode.as_ref(), &self.path, self.allow_privileged, resolver);
        if self.source.is_some() && self.purge {
            inode::check_purge_of_tree(&self.path, self.allow_privileged, resolver);
        }
    }
}

impl Spec for Directory {
    const TARGET: &'static str = "`path`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const KEY_FIELDS: &'static [&'static str] = &["recursive"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        self.mode = self.any_mode.as_ref().and_then(AnyMode::octal);
        if self.state == Presence::Absent
            && self.recursive
            && Self::is_of_the_system(self.path.as_path())
        {
            let message = format!("{} is a directory of the system", self.path);
            resolver.refuse("recursive", message, "name a directory inside it");
        }
        if self.state == Presence::Present {
            self.check_tree_fields(resolver);
            self.tree = self.source.take().and_then(|source| resolver.tree(&source));
            inode::check_mode(self.any_mode.as_ref(), &self.path, self.allow_privileged, resolver);
            if self.purge
                && self.tree.is_none()
                && !self.allow_privileged
                && Self::is_vital(self.path.as_path())
            {
                let message =
                    format!("purging {} would remove files that the host needs", self.path);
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
            Presence::Present if self.tree.is_some() => Extent::Tree,
            Presence::Present => Extent::Directory,
            Presence::Absent => Extent::Exact,
        };
        let (path, purges_entries) = (self.path.as_str(), self.purge && self.tree.is_none());
        Claim::path(path, extent).and(purges_entries.then(|| Claim::path(path, Extent::Entries)))
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
            Want::text("mode", self.any_mode.as_ref()),
            self.tree.as_ref().map(|_| Want::whole_tree()),
            // The provider observes the names that a purge would remove, and none should remain.
            (self.purge && self.tree.is_none())
                .then(|| Want::new("purge", Value::Set(BTreeSet::new()))),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn spares_other_entries(&self) -> bool {
        !self.purge
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        if self.recursive {
            return protection.harm_of_replacing_tree(self.path.as_path());
        }
        protection.harm_of_access(
            self.path.as_path(),
            self.owner.as_ref(),
            self.group.as_ref(),
            self.any_mode.as_ref().map(AnyMode::added),
        )
    }
}
