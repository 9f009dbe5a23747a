//! Walks a path one descriptor at a time, so that no one can redirect it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, FileStat, Mode, SFlag};

use super::entry::{FileType, HANDLE, OpenDirectory};
use crate::failure::Failure;
use crate::mounts::Mounts;

/// The kernel follows this many symlinks in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(crate) enum Parent {
    Open(Arc<OpenDirectory>),
    /// The directory, which would be at `path`, isn't there. Something else may be in its way.
    Missing {
        path: PathBuf,
        in_the_way: Option<(PathBuf, FileType)>,
    },
}

impl Parent {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Open(directory) => &directory.path,
            Self::Missing { path, .. } => path,
        }
    }
}

/// Opens directories. It remembers the last one, because resources come sorted by path.
pub(crate) struct Walker {
    strict: bool,
    last: Option<(PathBuf, Arc<OpenDirectory>)>,
}

impl Walker {
    pub(crate) fn new(strict: bool) -> Self {
        Self { strict, last: None }
    }

    pub(crate) fn open(&mut self, directory: &Path) -> Result<Parent, Failure> {
        if let Some((_, open)) =
            self.last.as_ref().filter(|(path, _)| path.as_os_str() == directory.as_os_str())
        {
            return Ok(Parent::Open(Arc::clone(open)));
        }
        let parent = walk(directory, self.strict)?;
        if let Parent::Open(open) = &parent {
            self.last = Some((directory.into(), Arc::clone(open)));
        }
        Ok(parent)
    }
}

/// One of the directories that a walk has passed through.
struct Level {
    directory: OpenDirectory,
    stat: FileStat,
    /// The first directory of the walk in which another user could have arranged everything below.
    exposed_at: Option<PathBuf>,
}

fn is_ours(stat: &FileStat) -> bool {
    stat.st_uid == 0 || stat.st_uid == nix::unistd::geteuid().as_raw()
}

/// An ACL that lets anyone write shows in the group bits too.
fn others_can_write(stat: &FileStat) -> bool {
    !is_ours(stat) || stat.st_mode & 0o022 != 0
}

impl Level {
    /// Returns the directory through which another user could have put `entry` here, if any.
    fn exposure_of(&self, entry: &FileStat) -> Option<PathBuf> {
        // Under the sticky bit others can't move our entries, and they can't bring in a directory
        // that they can't write. They can bring in a link, whoever owns it.
        let sheltered = is_ours(&self.stat)
            && self.stat.st_mode & Mode::S_ISVTX.bits() != 0
            && entry.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits()
            && !others_can_write(entry);
        let here = others_can_write(&self.stat) && !sheltered;
        self.exposed_at.clone().or_else(|| here.then(|| self.directory.path.clone()))
    }
}

fn steps(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| part.as_os_str().to_owned())
}

fn walk(wanted: &Path, strict: bool) -> Result<Parent, Failure> {
    let fail = |path: &Path, errno| Failure::io_at("open", path, errno);
    let open_root = || {
        let fd = fcntl::open("/", HANDLE, Mode::empty())?;
        Ok(Level {
            stat: stat::fstat(&fd)?,
            directory: OpenDirectory { fd, path: "/".into() },
            exposed_at: None,
        })
    };
    let mut here = open_root().map_err(|errno| fail(Path::new("/"), errno))?;
    let mut above: Vec<Level> = Vec::new();
    let mut ahead: VecDeque<_> = steps(wanted).collect();
    let mut links = 0;
    let mounts = Mounts::current();
    loop {
        if strict && others_can_write(&here.stat) {
            return Err(Failure::new(format!(
                "others can write to {}",
                here.directory.path.display()
            ))
            .help("`trust.strictPaths` refuses every path through such a directory")
            .because_of("untrusted-path"));
        }
        let Some(name) = ahead.pop_front() else {
            return Ok(Parent::Open(Arc::new(here.directory)));
        };
        if name == "/" || name == ".." {
            above.truncate(if name == "/" { 1 } else { usize::MAX });
            here = above.pop().unwrap_or(here);
            continue;
        }
        let path = here.directory.path.join(&name);
        if let Some(mount) = mounts.covering(&path) {
            mount.probe().map_err(|error| Failure::io_at("open", &path, error))?;
        }
        let missing = |in_the_way| {
            Ok(Parent::Missing {
                path: ahead.iter().fold(path.clone(), |path, it| path.join(it)),
                in_the_way,
            })
        };
        // An automount point is mounted only if it is opened as a directory, so that is tried
        // first.
        let open = |flags| fcntl::openat(&here.directory.fd, &*name, HANDLE | flags, Mode::empty());
        let fd = match open(OFlag::O_DIRECTORY).or_else(|_| open(OFlag::empty())) {
            Err(Errno::ENOENT) => return missing(None),
            other => other.map_err(|errno| fail(&path, errno))?,
        };
        let stat = stat::fstat(&fd).map_err(|errno| fail(&path, errno))?;
        let exposed_at = here.exposure_of(&stat);
        match (FileType::of(&stat), exposed_at) {
            (FileType::Directory, exposed_at) => {
                above.push(std::mem::replace(
                    &mut here,
                    Level { directory: OpenDirectory { fd, path }, stat, exposed_at },
                ));
            }
            (FileType::Symlink, Some(directory)) => return Err(untrusted(&path, &directory)),
            (FileType::Symlink, None) if links == MAX_LINKS => {
                return Err(fail(wanted, Errno::ELOOP));
            }
            (FileType::Symlink, None) => {
                links += 1;
                let target = fcntl::readlinkat(&fd, "").map_err(|errno| fail(&path, errno))?;
                steps(Path::new(&target)).rev().for_each(|step| ahead.push_front(step));
            }
            (other, _) => return missing(Some((path.clone(), other))),
        }
    }
}

fn untrusted(link: &Path, directory: &Path) -> Failure {
    Failure::new(format!(
        "the path goes through the symlink {}, which another user could have put there: \
         they can write to {}",
        link.display(),
        directory.display()
    ))
    .help("if the link is meant to be there, declare the path that it leads to")
    .because_of("untrusted-path")
}
