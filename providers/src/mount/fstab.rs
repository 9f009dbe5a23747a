//! The lines of /etc/fstab, as fstab(5) describes them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use datum_manifests::Mount;

use crate::mount_table::unescape;
use crate::support::lines;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Line {
    pub(super) device: String,
    pub(super) path: String,
    pub(super) fstype: String,
    pub(super) options: String,
    pub(super) dump: String,
    pub(super) pass: String,
}

impl Line {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split_ascii_whitespace().take_while(|it| !it.starts_with('#'));
        let mut next =
            || fields.next().map(|it| unescape(it.as_bytes()).to_string_lossy().into_owned());
        let (device, path) = (next()?, next()?);
        let [fstype, options, dump, pass] =
            ["auto", "defaults", "0", "0"].map(|usual| next().unwrap_or(usual.into()));
        Some(Self { device, path, fstype, options, dump, pass })
    }

    /// Returns the declared line. Its other fields come from the line that is there.
    pub(super) fn declared(mount: &Mount, old: Option<&Self>) -> Option<Self> {
        let path = mount.mount_point().and_then(Path::to_str).unwrap_or("none");
        let mut line = old.cloned().or_else(|| {
            Some(Self { device: mount.device.clone()?, path: path.into(), ..Self::parse("- -")? })
        })?;
        for (field, declared) in [
            (&mut line.device, mount.device.clone()),
            (&mut line.fstype, mount.fstype.clone()),
            (&mut line.options, mount.options().map(String::from)),
            (&mut line.dump, mount.dump().map(|it| it.to_string())),
            (&mut line.pass, mount.pass().map(|it| it.to_string())),
        ] {
            declared.into_iter().for_each(|it| *field = it);
        }
        Some(line)
    }

    pub(super) fn is_swap(&self) -> bool {
        self.fstype == "swap"
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        self.options.split(',').any(|it| it == option)
    }

    pub(super) fn is_bind(&self) -> bool {
        self.has_option("bind") || self.has_option("rbind")
    }

    fn belongs_to(&self, mount: &Mount) -> bool {
        match (mount.mount_point(), &mount.device) {
            (Some(path), _) => !self.is_swap() && Path::new(&self.path) == path,
            (None, device) => {
                self.is_swap()
                    && device
                        .as_ref()
                        .is_some_and(|it| super::live::is_same_device(it, &self.device))
            }
        }
    }

    fn text(&self) -> String {
        let Self { device, path, fstype, options, dump, pass } = self;
        let escape = |field: &String| {
            field.replace('\\', "\\134").replace(' ', "\\040").replace('\t', "\\011")
        };
        [device, path, fstype, options, dump, pass].map(escape).join(" ")
    }
}

pub(super) fn parse(bytes: &[u8]) -> Vec<Line> {
    String::from_utf8_lossy(bytes).lines().filter_map(Line::parse).collect()
}

/// The lines by mount point. Swap has none.
pub(super) struct Table(HashMap<Option<PathBuf>, Vec<Line>>);

impl Table {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let mut table = HashMap::<_, Vec<_>>::new();
        for line in parse(bytes) {
            let mount_point = (!line.is_swap()).then(|| PathBuf::from(&line.path));
            table.entry(mount_point).or_default().push(line);
        }
        Self(table)
    }

    pub(super) fn lines_of(&self, mount: &Mount) -> Vec<&Line> {
        let lines = self.0.get(&mount.mount_point().map(PathBuf::from));
        lines.into_iter().flatten().filter(|line| line.belongs_to(mount)).collect()
    }
}

/// A line that is right already keeps its spacing.
pub(super) fn with_line(bytes: &[u8], mount: &Mount, new: Option<&Line>) -> Vec<u8> {
    if Table::parse(bytes).lines_of(mount).into_iter().eq(new) {
        return bytes.into();
    }
    let is_it = |text: &str| Line::parse(text).is_some_and(|line| line.belongs_to(mount));
    lines::replace(bytes, is_it, new.map(Line::text).as_deref())
}
