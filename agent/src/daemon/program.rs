//! The file that the agent was started from, which an upgrade may replace.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone)]
pub(super) struct Program {
    path: PathBuf,
    inode: (u64, u64),
}

impl Program {
    pub(super) fn this() -> io::Result<Self> {
        let path = std::env::current_exe()?;
        path.metadata().map(|file| Self { inode: (file.dev(), file.ino()), path })
    }

    pub(super) fn was_replaced(&self) -> bool {
        self.path.metadata().is_ok_and(|file| (file.dev(), file.ino()) != self.inode)
    }

    /// Replaces this process with the program that is at the path now. It returns only on failure.
    pub(super) fn start_anew(&self) -> io::Error {
        Command::new(&self.path).args(std::env::args_os().skip(1)).exec()
    }
}
