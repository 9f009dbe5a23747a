//! Finds out whether the source answers, before a pass commits itself to reading it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use datum_providers::{Failure, deadline};
use walkdir::{DirEntry, WalkDir};

/// Lists every visible directory of the source, and opens every visible file. Only a call that
/// never returns is a failure here, since the loader describes every other fault better.
pub(super) fn check_that_it_answers(path: &Path) -> Result<(), Failure> {
    let walk = WalkDir::new(path).follow_links(true);
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let subject = format!("the source {}", path.display());
    let look_at_everything = move || {
        for entry in walk.into_iter().filter_entry(is_visible).flatten() {
            // A listing may come from a cache, but NFS and FUSE ask their server to open a file.
            if entry.file_type().is_file() {
                let mut options = File::options();
                let _ = options.read(true).custom_flags(nix::libc::O_NONBLOCK).open(entry.path());
            }
            if deadline::report_progress().is_err() {
                break;
            }
        }
    };
    datum_providers::mounts::with_deadline(
        path,
        &subject,
        deadline::short_wait(),
        look_at_everything,
    )
    .map_err(|silence| {
        Failure::new(silence).help("look for a network mount whose server does not answer")
    })
}
