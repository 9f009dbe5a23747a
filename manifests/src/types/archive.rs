use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared, inode};
use crate::content::Content;
use crate::protection::Protection;
use crate::values::{
    AbsolutePath, Account, AnyMode, Count, Digest, Fetch, Invalid, Target, TargetRef, Want,
};

/// A directory that holds an unpacked tar or zip archive.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Archive {
    /// Required. The directory to unpack the archive into. datum creates the directory if it is
    /// missing.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`. `absent` removes the unpacked files.
    #[serde(default)]
    state: Presence,
    /// The `https://` or `http://` address of the archive. Give either `url` or `source`.
    pub url: Option<String>,
    /// An archive file that is stored with the manifests.
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    /// The SHA-256 digest of the archive file. Required with `url`.
    pub sha256: Option<Digest>,
    /// The number of leading directories to remove from each path in the archive.
    #[serde(default)]
    strip: Count,
    /// Glob patterns for paths below `path`. datum doesn't unpack or purge the paths that match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// The owner of the whole tree, as a user name or a uid. datum never uses the owners that are
    /// stored in the archive.
    pub owner: Option<Account>,
    /// The group of the whole tree, as a group name or a gid.
    pub group: Option<Account>,
    /// The mode of every directory. The default is the mode in the archive.
    pub mode: Option<AnyMode>,
    /// The mode of every file. The default is the mode in the archive.
    pub file_mode: Option<AnyMode>,
    /// Remove everything below `path` that is not in the archive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    /// Create missing parent directories, with owner root and mode `0755`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parents: bool,
    /// Allow symlinks that point outside the tree, and `purge` in a system directory. Also allow
    /// the modes for which a File needs `allowPrivileged`, such as setuid.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_privileged: bool,
    /// The archive that `source` names.
    #[schemars(skip)]
    #[serde(skip)]
    pub file: Option<Content>,
}

impl Archive {
    pub fn strip(&self) -> usize {
        self.strip.0.into()
    }

    fn check_origin(&mut self, resolver: &mut Resolver<'_>) {
        match (&self.url, self.source.take()) {
            _ if !resolver.at_most_one(&["url", "source"]) => {}
            (None, None) => resolver.refuse("url", "`url` is missing", "add `url` or `source`"),
            (Some(_), _) if self.sha256.is_none() => {
                let help = "add the digest that the vendor publishes, or that `sha256sum` prints";
                resolver.refuse("url", "`sha256` is missing", help);
            }
            (Some(url), _) => Fetch::check_url(url).unwrap_or_else(|it| resolver.reject("url", it)),
            (None, Some(source)) => {
                self.file = resolver.source(&source);
                let found = self.file.as_ref().map(Content::digest);
                if let Some(found) = found.filter(|it| self.sha256.is_some_and(|own| own != *it)) {
                    let message = format!("{source} has {found}, not the declared digest");
                    resolver.refuse("sha256", message, "check the file, or leave `sha256` out");
                }
                self.sha256 = found;
            }
        }
    }
}

impl Spec for Archive {
    const TARGET: &'static str = "`path`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const HOLDS_CONFIGURATION: bool = true;
    const CONTENT_FIELDS: &'static [&'static str] = &["url", "source"];
    const CONTENT_PATHS: &'static [&'static str] = &["source"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        if self.state == Presence::Absent {
            (self.url, self.sha256, self.purge) = (None, None, false);
            return;
        }
        self.check_origin(resolver);
        for mode in [&self.mode, &self.file_mode] {
            inode::check_mode(mode.as_ref(), &self.path, self.allow_privileged, resolver);
        }
        let sets_access = self.owner.is_some() || self.group.is_some() || self.mode.is_some();
        if sets_access
            && !self.allow_privileged
            && super::Directory::is_of_the_system(self.path.as_path())
        {
            let message =
                format!("`owner`, `group` and `mode` would also change {} itself", self.path);
            resolver.refuse(
                "path",
                message,
                "unpack into a separate directory; add `strip: 1` if the archive has a single \
                 top-level directory",
            );
        }
        if self.purge {
            inode::check_purge_of_tree(&self.path, self.allow_privileged, resolver);
        }
        for pattern in &mut self.exclude {
            *pattern = pattern.trim_start_matches("./").trim_end_matches('/').into();
            if pattern.starts_with('/') || glob::Pattern::new(pattern).is_err() {
                let help = "write a path below `path`, such as `logs` or `conf/*.local`";
                resolver.reject("exclude", Invalid::new(pattern, "is not a relative glob", help));
            }
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(self.path.to_string())
    }

    fn claims<'a>(&'a self, _: &'a Target) -> Claims<'a> {
        Claim::path(self.path.as_str(), Extent::Tree).into()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("sha256", self.sha256),
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
            Want::text("mode", self.mode.as_ref()),
            Some(Want::whole_tree()),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn spares_other_entries(&self) -> bool {
        !self.purge
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        let mode = self.mode.as_ref().map(AnyMode::added);
        protection.harm_of_access(
            self.path.as_path(),
            self.owner.as_ref(),
            self.group.as_ref(),
            mode,
        )
    }
}
