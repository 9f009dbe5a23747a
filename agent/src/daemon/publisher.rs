//! Holds the metrics and systemd's status line, so that they can be served and corrected while
//! the worker is busy or stuck.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use datum_providers::{Failure, deadline};
use hyper::body::Bytes;

use super::progress::Delay;
use super::{metrics, notify};
use crate::report::HostState;
use crate::sync::locked;

/// The last metrics that the worker published.
pub(super) struct Publication {
    /// The metrics that don't depend on whether a pass is overdue.
    pub(super) metrics: String,
    pub(super) host_state: HostState,
    pub(super) status_line: String,
    pub(super) textfile: Option<PathBuf>,
}

#[derive(Default)]
struct Content {
    publication: Option<Publication>,
    delay: Delay,
    overruns: u64,
}

#[derive(Default)]
pub(super) struct Publisher {
    content: Mutex<Content>,
    /// The page has a lock of its own, so that a request never waits for a disk.
    page: Mutex<Bytes>,
}

impl Publisher {
    pub(super) fn page(&self) -> Bytes {
        locked(&self.page).clone()
    }

    /// It fails only if the textfile can't be written.
    pub(super) fn publish(&self, publication: Publication) -> Result<(), Failure> {
        let mut content = locked(&self.content);
        notify::say(&publication.status_line);
        content.publication = Some(publication);
        self.render(&content)
    }

    /// Returns the delay that was published before.
    pub(super) fn set_delay(&self, delay: Delay) -> Delay {
        let mut content = locked(&self.content);
        let before = std::mem::replace(&mut content.delay, delay);
        if before != delay {
            content.overruns += u64::from(delay == Delay::Overrun);
            if let (Delay::None, Some(publication)) = (delay, &content.publication) {
                notify::say(&publication.status_line);
            }
            // The worker meets the same fault when it next publishes, and reports it then.
            let _ = self.render(&content);
        }
        before
    }

    fn render(&self, content: &Content) -> Result<(), Failure> {
        let Some(publication) = &content.publication else { return Ok(()) };
        let host_state = content.delay.host_state(publication.host_state);
        let is_overrunning = content.delay == Delay::Overrun;
        let state = metrics::render_state(host_state, is_overrunning, content.overruns);
        let page = Bytes::from(publication.metrics.clone() + &state);
        *locked(&self.page) = page.clone();
        let Some(path) = &publication.textfile else { return Ok(()) };
        let (subject, target) = (path.display().to_string(), path.clone());
        let write = move || write_textfile(&target, &page);
        datum_providers::mounts::with_deadline(path, &subject, deadline::short_wait(), write)
            .unwrap_or_else(|silence| Err(silence.into()))
            .map_err(|error| Failure::io_at("write the metrics to", path, error))
    }
}

/// The file is renamed into place, since a collector may read it at any moment.
fn write_textfile(path: &Path, text: &[u8]) -> std::io::Result<()> {
    let staged = path.with_added_extension("new");
    // The directory is often the collector's own, so nothing that is already there is trusted.
    let _ = fs::remove_file(&staged);
    let create = || fs::OpenOptions::new().write(true).create_new(true).mode(0o644).open(&staged);
    let mut file = datum_providers::selinux::creating_file(path, create)?;
    file.write_all(text)?;
    fs::rename(&staged, path)
}
