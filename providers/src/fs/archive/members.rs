//! Turns the entries of an archive into the listing of a tree, and refuses what could do harm.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;
use datum_manifests::{Archive, Digest, MAX_TREE_ENTRIES, Mode};

use super::{Entry, EntryKind, damaged, for_each_entry};
use crate::fs::tree::listing::{Body, Exclusions, Listing, Member, ModeRule, Name};

const MAX_LINKS: usize = 40;
const MAX_DEPTH: usize = 100;
/// The names of all members are held in memory.
const MAX_BYTES_OF_NAMES: usize = 64 << 20;

pub(in crate::fs) struct Rules<'a> {
    pub(in crate::fs) archive: &'a Archive,
    pub(in crate::fs) exclusions: &'a Exclusions,
    /// The most that the files may hold together.
    pub(in crate::fs) largest: u64,
}

/// Takes the content of the file at a position in the archive, and returns its digest and size.
type Sink<'a> = dyn FnMut(usize, &mut dyn Read) -> io::Result<(Digest, u64)> + 'a;

/// Reads the whole archive once. `sink` is given the content of every file.
pub(in crate::fs) fn list(
    file: &File,
    rules: &Rules<'_>,
    sink: &mut Sink<'_>,
) -> io::Result<Listing> {
    let mut lister = Lister {
        rules,
        listing: Listing::new(),
        files: HashMap::new(),
        count: 0,
        bytes: 0,
        bytes_of_names: 0,
    };
    for_each_entry(file, &mut |entry, content| {
        lister.count_entry(&entry)?;
        lister.add(entry, content, sink).map(ControlFlow::Continue)
    })?;
    if lister.listing.is_empty() {
        return Err(damaged(
            "it has nothing to unpack, once `strip` and `exclude` have been applied",
        ));
    }
    if !rules.archive.allow_privileged {
        lister.check_links()?;
    }
    Ok(lister.listing)
}

struct Lister<'a> {
    rules: &'a Rules<'a>,
    listing: Listing,
    /// Every file so far by its whole name, even one that is left out. A hard link may name any.
    files: HashMap<PathBuf, Member>,
    count: usize,
    bytes: u64,
    bytes_of_names: usize,
}

fn refuse(name: &Path, fault: &str) -> io::Error {
    damaged(format!("its member {name:.200?} {fault}"))
}

/// Returns a member's name without `.`, or fails if the name leads out of the tree.
fn normal(name: &Path) -> io::Result<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    let is_possible = |part: &OsStr| part.len() <= 255 && !part.as_encoded_bytes().contains(&0);
    let part = |(depth, part)| match part {
        Component::Normal(part) if is_possible(part) && depth < MAX_DEPTH => Ok(part),
        Component::Normal(_) => Err(refuse(name, "has a name that is too long, or that holds NUL")),
        _ => Err(refuse(name, "leads out of the tree")),
    };
    parts.enumerate().map(part).collect()
}

impl Lister<'_> {
    fn count_entry(&mut self, entry: &Entry) -> io::Result<()> {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(entry.size);
        self.bytes_of_names += entry.name.as_os_str().len();
        if self.count.max(self.listing.len()) > MAX_TREE_ENTRIES
            || self.bytes_of_names > MAX_BYTES_OF_NAMES
        {
            return Err(damaged("it is over the limit of 200,000 members, or of 64 MiB of names"));
        }
        if self.bytes > self.rules.largest {
            return Err(damaged(format!(
                "it unpacks to more than the limit of {}, which is four times `source.maxSourceSize`",
                ByteSize(self.rules.largest)
            )));
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry, content: &mut dyn Read, sink: &mut Sink<'_>) -> io::Result<()> {
        let whole_name = normal(&entry.name)?;
        let name = PathBuf::from_iter(whole_name.iter().skip(self.rules.archive.strip()));
        let is_wanted = !name.as_os_str().is_empty() && !self.rules.exclusions.cover(&name);
        let mode = |usual| {
            entry.mode.map_or(ModeRule::AtFirst(usual), |it| ModeRule::Exactly(it & 0o7777))
        };
        let member = match &entry.kind {
            EntryKind::File => {
                let position = self.count - 1;
                let (digest, size) = sink(position, &mut content.take(entry.size + 1))?;
                if size != entry.size {
                    return Err(refuse(&entry.name, "doesn't have the size that it claims"));
                }
                let member =
                    Member { body: Body::File { digest, size, position }, mode: mode(0o644) };
                self.files.insert(whole_name, member.clone());
                member
            }
            _ if !is_wanted => return Ok(()),
            EntryKind::HardLink(other) => self.linked_member(&entry.name, other)?,
            EntryKind::Directory => Member { body: Body::Directory, mode: mode(0o755) },
            EntryKind::Symlink(target) => {
                let is_possible = |it: &&str| (1..4096).contains(&it.len()) && !it.contains('\0');
                let target = target.to_str().filter(is_possible);
                Member::symlink(
                    target.ok_or_else(|| {
                        refuse(&entry.name, "is a symlink without a usable target")
                    })?,
                )
            }
            EntryKind::Other(what) => return Err(refuse(&entry.name, &format!("is {what}"))),
        };
        if is_wanted { self.insert(name, member) } else { Ok(()) }
    }

    fn linked_member(&self, name: &Path, other: &Path) -> io::Result<Member> {
        let other = normal(other).map_err(|_| refuse(name, "is a hard link out of the tree"))?;
        let stripped = PathBuf::from_iter(other.iter().skip(self.rules.archive.strip()));
        let symlink =
            self.listing.get(stripped.as_os_str()).filter(|it| matches!(it.body, Body::Symlink(_)));
        let found = symlink.or(self.files.get(&other)).cloned();
        found.ok_or_else(|| refuse(name, "is a hard link to a file that the archive lacks"))
    }

    /// A later member replaces an earlier one of its name, as it does for tar.
    fn insert(&mut self, name: PathBuf, member: Member) -> io::Result<()> {
        self.check_privilege(&name, &member)?;
        for above in name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
            match self.listing.get(above.as_os_str()) {
                Some(known) if known.is_directory() => break,
                Some(_) => {
                    return Err(refuse(
                        &name,
                        "is below a symlink or a file, and could lead out of the tree",
                    ));
                }
                None => _ = self.listing.insert(Name(above.into()), Member::directory()),
            }
        }
        let is_directory = member.is_directory();
        match self.listing.insert(Name(name.clone().into()), member) {
            Some(earlier) if earlier.is_directory() != is_directory => {
                Err(refuse(&name, "is both a directory and something else"))
            }
            _ => Ok(()),
        }
    }

    fn check_privilege(&self, name: &Path, member: &Member) -> io::Result<()> {
        let archive = self.rules.archive;
        let declared = if member.is_directory() { &archive.mode } else { &archive.file_mode };
        let mode = member.mode_for(None, declared.as_ref());
        // The setgid bit of a directory gives nobody a privilege.
        let mode = if member.is_directory() { mode & !0o6000 } else { mode };
        match Mode::from_bits(mode).privilege(archive.path.as_path()) {
            Some(why) if !archive.allow_privileged => {
                Err(refuse(name, &format!("{why}, which needs `allowPrivileged: true`")))
            }
            _ => Ok(()),
        }
    }

    fn check_links(&self) -> io::Result<()> {
        let links = self.listing.iter().filter(|(_, it)| matches!(it.body, Body::Symlink(_)));
        match links.map(|(name, _)| name.as_path()).find(|link| self.leads_out(link)) {
            Some(link) => Err(refuse(
                link,
                "is a symlink that leads out of the tree, which needs `allowPrivileged: true`",
            )),
            None => Ok(()),
        }
    }

    /// Follows a link through the other links, because `..` after one of those may climb anywhere.
    fn leads_out(&self, link: &Path) -> bool {
        let reversed = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let (mut here, mut pending, mut links) = (PathBuf::new(), reversed(link), 0);
        while let Some(part) = pending.pop().filter(|_| links <= MAX_LINKS) {
            if part == "/" || part == ".." && !here.pop() {
                return true;
            }
            if part == ".." || part == "." {
                continue;
            }
            here.push(part);
            if let Some(Body::Symlink(target)) =
                self.listing.get(here.as_os_str()).map(|it| &it.body)
            {
                here.pop();
                pending.extend(reversed(Path::new(target)));
                links += 1;
            }
        }
        false
    }
}
