//! Reads the text of a YAML file.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use nix::fcntl::OFlag;

use crate::diagnostic::{Diagnostic, Source, Span};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Opens a file that can be read to its end. A named pipe or a device could block for ever.
fn open(path: &Path) -> io::Result<fs::File> {
    let file =
        fs::OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_file() || kind.is_dir() || path == Path::new("/dev/null") {
        Ok(file)
    } else if kind.is_fifo() && path.canonicalize().is_err() {
        // A pipe that has no name comes from the caller's shell, as /dev/stdin or <(...) does.
        nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETFL(OFlag::empty()))?;
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads a YAML file as text. The encoding is UTF-8, unless a byte order mark says otherwise.
pub(crate) fn read_source(path: &Path, name: String) -> Result<Arc<Source>, Diagnostic> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::in_file(&name, format!("can't read this file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Diagnostic::in_file(&name, "this file is over the limit of 16 MiB for YAML")
            .with_help("split it, or move long content to files named by `source`"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let source = Arc::new(Source { name, text: text.into_owned() });
    if malformed {
        return Err(Span::new(&source, 0, 0)
            .find("\u{fffd}")
            .error("this file is not valid UTF-8")
            .with_help("save it as UTF-8"));
    }
    Ok(source)
}
