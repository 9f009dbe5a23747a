//! Reads tar and zip archives. Nothing here writes to a managed path.

mod members;
mod tar;
mod zip;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::path::PathBuf;

pub(super) use self::members::{Rules, list};

/// xz needs as much memory as the archive asks for. `xz -9` asks for 65 MiB.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

/// One member, as the archive describes it.
pub(super) struct Entry {
    pub(super) name: PathBuf,
    pub(super) kind: EntryKind,
    pub(super) mode: Option<u32>,
    pub(super) size: u64,
}

pub(super) enum EntryKind {
    Directory,
    File,
    Symlink(PathBuf),
    /// The name of an earlier member.
    HardLink(PathBuf),
    Other(&'static str),
}

/// Is given each member with its content, and says whether to go on.
pub(super) type Visitor<'a> = dyn FnMut(Entry, &mut dyn Read) -> io::Result<ControlFlow<()>> + 'a;

/// Streams the members in their order. The format is told from the first bytes, and not the name.
pub(super) fn for_each_entry(mut file: &File, visit: &mut Visitor<'_>) -> io::Result<()> {
    file.rewind()?;
    let mut input = BufReader::with_capacity(1 << 16, file);
    let start = input.fill_buf()?;
    let is_tar = start.get(257..262) == Some(b"ustar");
    let stream: Box<dyn Read> = match start {
        _ if is_tar => Box::new(input),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return zip::read(input, visit),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_MEMORY_KIB))
        }
        // The second form is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input)?)
        }
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        _ => Box::new(input),
    };
    tar::read(BufReader::with_capacity(1 << 16, stream), visit)
}

fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::other(why.into())
}
