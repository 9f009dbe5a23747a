use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Presence, Spec, declared, inode};
use crate::protection::{Edit, Protection};
use crate::values::{AbsolutePath, Account, Target, TargetRef, Want};

/// A symbolic link.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Symlink {
    /// Required. The path of the link. The parent directory must exist, unless `parents` is set.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// Required. The path that the link points to, exactly as written. The target may be relative,
    /// and doesn't have to exist.
    pub target: Option<String>,
    /// The owner of the link itself, as a user name or a uid.
    pub owner: Option<Account>,
    /// The group of the link itself, as a group name or a gid.
    pub group: Option<Account>,
    /// Allow the link to replace a regular file at the same path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    /// Create missing parent directories, with owner root and mode `0755`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parents: bool,
}

impl Spec for Symlink {
    const TARGET: &'static str = "`path`";
    const TARGET_FIELD: Option<&'static str> = Some("path");

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        inode::check_path(&self.path, resolver);
        match &self.target {
            _ if self.state == Presence::Absent => {}
            None => resolver.refuse("target", "`target` is missing", "add the path to link to"),
            Some(to) if to.is_empty() || to.len() >= 4096 || to.contains(char::is_control) => {
                let help = "write a path of under 4096 bytes, without control characters";
                resolver.refuse("target", "a link can't have this target", help);
            }
            Some(_) => {}
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Path(self.path.to_string())
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("target", self.target.as_ref()),
            Want::text("owner", self.owner.as_ref()),
            Want::text("group", self.group.as_ref()),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        inode::uses(&self.path, self.owner.as_ref(), self.group.as_ref(), used);
    }

    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        let target = self.target.as_deref().filter(|_| self.state == Presence::Present);
        let (path, edit) = (self.path.as_path(), target.map_or(Edit::Remove, Edit::Link));
        protection.harm_to_unit(path, edit)
    }
}
