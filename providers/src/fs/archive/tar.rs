//! The members of a tar archive, in the dialects of GNU tar, bsdtar and `git archive`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tar::EntryType;

use super::{Entry, EntryKind, Visitor, damaged};

/// The library holds a member's long name and extended header in memory, whatever their size.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// More than this after the last member is not padding, and is not read.
const MAX_PADDING_BYTES: u64 = 16 << 20;
const BLOCK: usize = 512;
const TYPE_OFFSET: usize = 156;

/// Bounds what the library reads, and tells the end of the input from the end of the archive.
struct Guarded<'a, R> {
    input: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        if read == 0 && !buffer.is_empty() {
            return Err(damaged("it ends too early, so it is truncated"));
        }
        let left = self.allowance.get().checked_sub(read as u64);
        self.allowance.set(left.ok_or_else(|| damaged("a member's header is over 1 MiB"))?);
        Ok(read)
    }
}

/// The library's own words would quote the bytes of whatever this is.
fn not_an_archive(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(_) => error,
        None => damaged(
            "it is truncated or damaged, or is neither a zip nor a tar (plain, gzip, xz, zstd or bzip2)",
        ),
    }
}

pub(super) fn read(mut input: impl Read, visit: &mut Visitor<'_>) -> io::Result<()> {
    // The header of GNU tar's `--label` leaves its size empty, which the library refuses.
    let mut first = Vec::new();
    (&mut input).take(BLOCK as u64).read_to_end(&mut first).map_err(not_an_archive)?;
    first.truncate(if first.get(TYPE_OFFSET) == Some(&b'V') { 0 } else { BLOCK });
    let mut input = first.as_slice().chain(input);
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Guarded { input: &mut input, allowance: &allowance });
    for (position, member) in archive.entries()?.enumerate() {
        let mut member =
            member.map_err(|it| if position == 0 { not_an_archive(it) } else { it })?;
        let Some(mut entry) = describe(&member)? else { continue };
        allowance.set(member.size().saturating_add(MAX_HEADER_BYTES));
        let flow = match sparse_name_and_size(&mut member)? {
            Some(real) => {
                (entry.name, entry.size) = real;
                let mut content = Sparse::new(&mut member, entry.size)?;
                visit(entry, &mut content)?
            }
            None => visit(entry, &mut member)?,
        };
        if flow.is_break() {
            return Ok(());
        }
        io::copy(&mut member, &mut io::sink())?;
        allowance.set(MAX_HEADER_BYTES);
    }
    // A compressor's checksum comes at the very end.
    io::copy(&mut input.take(MAX_PADDING_BYTES), &mut io::sink()).map(drop)
}

/// Returns `None` for a header that describes the archive, and not a member.
fn describe(member: &tar::Entry<'_, impl Read>) -> io::Result<Option<Entry>> {
    let link = || Ok::<_, io::Error>(member.link_name()?.unwrap_or_default().into_owned());
    let kind = match member.header().entry_type() {
        // Old archives mark a directory only by its name.
        EntryType::Regular if member.path_bytes().ends_with(b"/") => EntryKind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => EntryKind::File,
        EntryType::Directory => EntryKind::Directory,
        EntryType::Symlink => EntryKind::Symlink(link()?),
        EntryType::Link => EntryKind::HardLink(link()?),
        EntryType::Char | EntryType::Block => EntryKind::Other("a device"),
        EntryType::Fifo => EntryKind::Other("a named pipe"),
        EntryType::XGlobalHeader => return Ok(None),
        // GNU tar writes this for `--listed-incremental`.
        other if other.as_byte() == b'D' => EntryKind::Directory,
        _ => EntryKind::Other("of an unknown kind"),
    };
    let (name, mode) = (member.path()?.into_owned(), member.header().mode().ok());
    Ok(Some(Entry { name, kind, mode, size: member.size() }))
}

/// The pax form of a sparse file has a made-up name and size in its header.
fn sparse_name_and_size(
    member: &mut tar::Entry<'_, impl Read>,
) -> io::Result<Option<(PathBuf, u64)>> {
    let (mut name, mut size, mut is_sparse) = (None, None, false);
    for extension in member.pax_extensions()?.into_iter().flatten().flatten() {
        is_sparse |= extension.key_bytes().starts_with(b"GNU.sparse.");
        match extension.key_bytes() {
            b"GNU.sparse.name" => name = Some(OsStr::from_bytes(extension.value_bytes()).into()),
            b"GNU.sparse.realsize" => size = extension.value().ok().and_then(|it| it.parse().ok()),
            _ => {}
        }
    }
    match name.zip(size) {
        None if is_sparse => Err(damaged("it has a sparse file in a format older than 1.0")),
        found => Ok(found),
    }
}

/// The content of a sparse file in GNU's format 1.0: a map of offsets and lengths, and then the data.
struct Sparse<R> {
    data: R,
    /// The start and end of each run of data that is still to come.
    runs: VecDeque<(u64, u64)>,
    position: u64,
    size: u64,
}

impl<R: Read> Sparse<R> {
    fn new(mut data: R, size: u64) -> io::Result<Self> {
        let bad_map = || damaged("the map of a sparse file is damaged");
        let (mut numbers, mut digits) = (Vec::<u64>::new(), String::new());
        let is_whole = |numbers: &[u64]| {
            numbers.first().is_some_and(|&count| numbers.len() as u64 > count.saturating_mul(2))
        };
        while !is_whole(&numbers) {
            let mut block = [0; BLOCK];
            data.read_exact(&mut block)?;
            for byte in block {
                match byte {
                    _ if is_whole(&numbers) => break,
                    b'\n' => {
                        numbers.push(std::mem::take(&mut digits).parse().map_err(|_| bad_map())?)
                    }
                    _ if digits.len() < 20 && numbers.len() < 1 << 20 => digits.push(byte.into()),
                    _ => return Err(bad_map()),
                }
            }
        }
        let runs = numbers[1..].chunks_exact(2).map(|run| (run[0], run[0].saturating_add(run[1])));
        Ok(Self { data, runs: runs.collect(), position: 0, size })
    }
}

impl<R: Read> Read for Sparse<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.runs.front().is_some_and(|&(_, end)| end <= self.position) {
            self.runs.pop_front();
        }
        let (start, end) = self.runs.front().copied().unwrap_or((self.size, self.size));
        let is_hole = self.position < start;
        let left = if is_hole { start } else { end }.min(self.size) - self.position;
        let length = buffer.len().min(usize::try_from(left).unwrap_or(usize::MAX));
        if is_hole {
            buffer[..length].fill(0);
        } else {
            self.data.read_exact(&mut buffer[..length])?;
        }
        self.position += length as u64;
        Ok(length)
    }
}
