use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Claims, Extent, Presence, Resolver, Spec, declared};
use crate::values::{AbsolutePath, Count, Invalid, Target, Want};

/// A filesystem or a swap area: its line in `/etc/fstab`, and the live mount.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mount {
    /// Required, except for swap. The mount point, which datum creates if it is missing.
    #[serde(rename = "path")]
    written_path: Option<String>,
    /// `present` (the default) or `absent`. `absent` unmounts the filesystem and removes its line
    /// from fstab.
    #[serde(default)]
    state: Presence,
    /// The device as written in fstab, such as `/dev/sdb1` or `UUID=...`. Optional if fstab already
    /// has a line for this mount.
    pub device: Option<String>,
    /// The filesystem type, or `swap`. The default for a new fstab line is `auto`.
    pub fstype: Option<String>,
    /// The mount options, as a list or separated by commas. The default for a new fstab line is
    /// `defaults`.
    #[schemars(with = "Option<WrittenOptions>")]
    options: Option<serde_json::Value>,
    /// The fifth field of the fstab line. The default for a new line is 0.
    dump: Option<Count>,
    /// The order in which fsck checks the filesystem at boot. The default for a new fstab line is
    /// 0, which means no check.
    pass: Option<Count>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "it only describes the schema")]
enum WrittenOptions {
    Text(String),
    List(Vec<String>),
}

impl Mount {
    pub const TABLE: &str = "/etc/fstab";

    /// Returns `None` for swap.
    pub fn mount_point(&self) -> Option<&std::path::Path> {
        self.written_path.as_deref().map(std::path::Path::new)
    }

    pub fn options(&self) -> Option<&str> {
        self.options.as_ref()?.as_str()
    }

    pub fn dump(&self) -> Option<u8> {
        self.dump.map(|it| it.0)
    }

    pub fn pass(&self) -> Option<u8> {
        self.pass.map(|it| it.0)
    }

    fn read_path(&mut self, resolver: &mut Resolver<'_>) {
        let is_swap = self.fstype.as_deref() == Some("swap");
        match self.written_path.take().as_deref() {
            None | Some("none" | "swap") if is_swap && self.device.is_some() => {}
            _ if is_swap => resolver.refuse(
                "path",
                "swap has a `device`, and no `path`",
                "name its partition or file as `device`",
            ),
            None => resolver.refuse(
                "path",
                "`path` is missing",
                "add the mount point, or `fstype: swap`",
            ),
            Some(path) => match path.parse::<AbsolutePath>() {
                Ok(path) => self.written_path = Some(path.to_string()),
                Err(invalid) => resolver.reject("path", invalid),
            },
        }
    }
}

impl Spec for Mount {
    const TARGET: &'static str = "`path`, or for swap `device`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const KEY_FIELDS: &'static [&'static str] = &["device", "fstype"];
    const CAN_BE_LISTED: bool = true;

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        self.read_path(resolver);
        if let Some(node) = self.options.take().and(resolver.desired.get("options")) {
            let options = node.items().iter().map(|it| it.text().unwrap_or_default());
            self.options = Some(Vec::from_iter(options).join(",").into());
        }
        for (field, text) in [
            ("device", self.device.as_deref()),
            ("fstype", self.fstype.as_deref()),
            ("options", self.options()),
        ] {
            let is_forbidden = |c: char| c.is_control() || c == ' ' && field != "device";
            if let Some(text) = text.filter(|it| {
                it.is_empty() || it.starts_with(['#', '-']) || it.contains(is_forbidden)
            }) {
                resolver.reject(
                    field,
                    Invalid::new(
                        text,
                        "can't be a field of fstab",
                        "write it as fstab(5) says, without spaces",
                    ),
                );
            }
        }
        if self
            .options()
            .is_some_and(|all| all.split(',').any(|it| matches!(it, "remount" | "move")))
        {
            resolver.refuse(
                "options",
                "`remount` and `move` would fail at boot",
                "remove that option; datum remounts the filesystem when its options change",
            );
        }
        let path = self.written_path.as_deref().unwrap_or_default();
        if self.state == Presence::Absent
            && ["/", "/boot", "/dev", "/proc", "/run", "/sys", "/usr", "/var"].contains(&path)
        {
            resolver.refuse("state", format!("the host needs {path}"), "do that by hand");
        }
    }

    fn target(&self, _: &str) -> Target {
        Target::Named(
            "Mount",
            self.written_path.clone().or(self.device.clone()).unwrap_or_default(),
        )
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target).and([Claim::path(Self::TABLE, Extent::Part)])
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("device", self.device.as_ref()),
            Want::text("fstype", self.fstype.as_ref()),
            Want::text("options", self.options()),
            Want::text("dump", self.dump()),
            Want::text("pass", self.pass()),
            Want::flag("mounted", Some(true)),
        ])
    }

    fn supplies(&self, _: &Target) -> Option<Target> {
        self.written_path.clone().filter(|_| self.state == Presence::Present).map(Target::Path)
    }
}
