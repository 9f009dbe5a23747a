//! The members of a zip archive.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStringExt;

use super::{Entry, EntryKind, Visitor, damaged};

const TYPE_BITS: u32 = 0o170_000;
const REGULAR: u32 = 0o100_000;
const MAX_LINK_BYTES: u64 = 4096;

pub(super) fn read(input: impl Read + Seek, visit: &mut Visitor<'_>) -> io::Result<()> {
    let unreadable = |error| damaged(format!("it is truncated or damaged ({error})"));
    let mut archive = zip::ZipArchive::new(input).map_err(unreadable)?;
    for position in 0..archive.len() {
        let mut member = archive.by_index(position).map_err(|error| damaged(error.to_string()))?;
        let mut name = member.name_raw().to_vec();
        // Some programs on Windows write their own separator.
        if !name.contains(&b'/') {
            name.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
        }
        let mode = member.unix_mode();
        let kind = match mode.map_or(0, |mode| mode & TYPE_BITS) {
            _ if member.is_dir() => EntryKind::Directory,
            _ if member.is_symlink() => {
                let mut target = Vec::new();
                (&mut member).take(MAX_LINK_BYTES).read_to_end(&mut target)?;
                EntryKind::Symlink(OsString::from_vec(target).into())
            }
            0 | REGULAR => EntryKind::File,
            _ => EntryKind::Other("a device or a named pipe"),
        };
        let (name, mode) = (OsString::from_vec(name).into(), mode.filter(|it| it & 0o777 != 0));
        if visit(Entry { name, kind, mode, size: member.size() }, &mut member)?.is_break() {
            break;
        }
    }
    Ok(())
}
