//! Parses the kernel's table of mounts, which proc(5) describes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The file that lists the mounts which this process sees.
pub const TABLE: &str = "/proc/self/mountinfo";

/// One line of the table. Two mounts that follow each other at one path are not equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub mount_point: PathBuf,
    pub(crate) id: String,
    pub(crate) filesystem_type: String,
    pub(crate) device: String,
    pub(crate) options: String,
    /// The options of the filesystem itself, which all its mounts share.
    filesystem_options: String,
    /// The kernel reuses ids, so the parent's id, the device and the root are compared as well.
    origin: Vec<u8>,
}

/// Returns the entries in the text of [`TABLE`], and skips any line that is incomplete.
pub fn parse(table: &[u8]) -> impl Iterator<Item = Entry> {
    table.split(|&byte| byte == b'\n').filter_map(parse_line)
}

/// Reads the table. Without /proc, as in an image build, it is empty.
pub(crate) fn read() -> Vec<Entry> {
    parse(&std::fs::read(TABLE).unwrap_or_default()).collect()
}

pub(crate) fn mount_points() -> std::collections::HashSet<PathBuf> {
    read().into_iter().map(|entry| entry.mount_point).collect()
}

/// The mount that shows a path without symlinks. A mount hides the earlier ones at or below it.
pub(crate) fn holding<'t>(table: &'t [Entry], path: &Path) -> Option<&'t Entry> {
    let above = Vec::from_iter(table.iter().filter(|it| path.starts_with(&it.mount_point)));
    let is_on = |upper: &Entry, lower: &Entry| {
        upper.id != lower.id && upper.origin.starts_with(format!("{} ", lower.id).as_bytes())
    };
    let depth = |entry: &&Entry| entry.mount_point.as_os_str().len();
    // The table's order says nothing, because a mount can be moved. So the walk goes from each
    // mount to the first one on it that the path meets.
    let lowest = above.iter().copied().filter(|it| !above.iter().any(|lower| is_on(it, lower)));
    let next =
        |lower: &&'t Entry| above.iter().copied().filter(|it| is_on(it, lower)).min_by_key(depth);
    std::iter::successors(lowest.min_by_key(depth), next).take(above.len()).last()
}

fn has_option(options: &str, name: &str) -> bool {
    options.split(',').any(|option| option == name || option.split('=').next() == Some(name))
}

impl Entry {
    pub(crate) fn has(&self, option: &str) -> bool {
        has_option(&self.options, option)
    }

    pub(crate) fn filesystem_has(&self, option: &str) -> bool {
        has_option(&self.filesystem_options, option)
    }

    /// Whether systemd has covered the mount point with one of its entries that nobody may use.
    pub(crate) fn is_made_inaccessible(&self) -> bool {
        String::from_utf8_lossy(&self.origin).contains("/systemd/inaccessible/")
    }

    /// Whether it shows only a directory of its filesystem, as a bind mount may.
    pub(crate) fn is_partial(&self) -> bool {
        !self.origin.ends_with(b" /")
    }
}

fn parse_line(line: &[u8]) -> Option<Entry> {
    let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
    let ([id, origin @ .., mount_point, options], rest) = fields.split_first_chunk::<6>()?;
    // Any number of optional fields come before the separator.
    let mut last = rest.iter().skip_while(|field| **field != b"-").skip(1);
    let (filesystem_type, device) = (last.next()?, last.next()?);
    Some(Entry {
        mount_point: unescape(mount_point),
        id: String::from_utf8_lossy(id).into(),
        filesystem_type: String::from_utf8_lossy(filesystem_type).into(),
        origin: origin.join(&b' '),
        device: unescape(device).to_string_lossy().into(),
        options: String::from_utf8_lossy(options).into(),
        filesystem_options: String::from_utf8_lossy(last.next().unwrap_or(&&[][..])).into(),
    })
}

/// The kernel writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
pub(crate) fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8).ok());
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_is_unescaped_and_a_short_line_is_skipped() {
        let table = Vec::from_iter(parse(
            b"36 35 98:0 / /mnt/my\\040disk\\134 ro,noatime - ext4 /dev/a rw\n1 2\n",
        ));
        let found: Vec<_> = table.iter().map(|it| (&*it.mount_point, &*it.options)).collect();
        assert_eq!(found, [(Path::new("/mnt/my disk\\"), "ro,noatime")]);
    }

    #[test]
    fn a_path_is_held_by_the_mount_that_no_other_hides() {
        let table = Vec::from_iter(parse(
            b"2 1 0:2 / /sys rw - sysfs a rw\n1 0 0:1 / / rw - ext4 b rw\n3 1 0:3 / /a/b rw - xfs c rw\n\
              4 1 0:4 / /a rw - xfs d rw\n5 4 0:5 / /a rw - xfs e rw\n",
        ));
        for (path, device) in [("/sys/x", "a"), ("/ab", "b"), ("/a/b/c", "e")] {
            assert_eq!(holding(&table, Path::new(path)).unwrap().device, device);
        }
    }
}
