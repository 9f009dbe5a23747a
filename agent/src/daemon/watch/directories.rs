//! The inotify watches on single directories.
//!
//! Looking up a directory on a dead mount never returns. So the watches are set on a thread that
//! can be abandoned, and that mount is left out until the abandoned lookup has returned.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};

use datum_providers::deadline;
use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::interests::Dispatcher;
use super::mounts;
use crate::sync::locked;

/// `events` must leave out opens and reads, or our own would be events.
pub(super) fn new_watcher(
    events: EventKindMask,
    handler: impl FnMut(notify::Result<Event>) + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    RecommendedWatcher::new(handler, Config::default().with_event_kinds(events))
}

/// Dropping a watcher panics if the watcher's thread has ended. Asking that thread whether it is
/// alive could hang, so the drop is left to tell.
pub(super) fn close(watcher: RecommendedWatcher) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(watcher)));
}

/// Returns nothing for a directory that has gone, since the watch on its parent covers that.
pub(super) fn warning(directory: &Path, error: &notify::Error) -> Option<String> {
    let cause = match &error.kind {
        ErrorKind::PathNotFound => return None,
        ErrorKind::Io(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
        ErrorKind::MaxFilesWatch => {
            "inotify watches have run out (raise fs.inotify.max_user_watches)".into()
        }
        ErrorKind::Io(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            let cause =
                error.raw_os_error().map_or(error.kind().into(), std::io::Error::from_raw_os_error);
            let failure = datum_providers::Failure::io_at("watch", directory, cause);
            return Some(
                failure
                    .help("until this is fixed, datum finds changes there only at each interval")
                    .to_string(),
            );
        }
        ErrorKind::Io(error) => error.to_string(),
        _ => error.to_string(),
    };
    Some(cannot_watch(directory, &cause))
}

fn cannot_watch(directory: &Path, cause: &str) -> String {
    let directory = directory.display();
    format!("can't watch {directory}: {cause}; changes there are found at the next interval")
}

#[derive(Default)]
pub(super) struct Renewal {
    /// The directories that were not watched before, in order.
    pub(super) newly_watched: Vec<PathBuf>,
    pub(super) warning: Option<String>,
}

/// A watcher, with the device and inode that each of its paths led to when it was added.
struct WatchSet {
    watcher: RecommendedWatcher,
    inodes: HashMap<PathBuf, (u64, u64)>,
}

/// Where the thread that sets the watches has got to.
#[derive(Default)]
struct Position {
    /// This is empty before the first directory and after the last.
    directory: Option<PathBuf>,
    is_abandoned: bool,
}

pub(super) struct DirectoryWatches {
    dispatcher: Dispatcher,
    set: Option<WatchSet>,
    /// The trees that don't answer, each with the thread that is still waiting for it.
    unresponsive: Vec<(PathBuf, Arc<Mutex<Position>>)>,
}

impl DirectoryWatches {
    pub(super) fn new(dispatcher: Dispatcher) -> Self {
        Self { dispatcher, set: None, unresponsive: Vec::new() }
    }

    pub(super) fn discard(&mut self) {
        self.set.take().into_iter().for_each(|set| close(set.watcher));
    }

    pub(super) fn renew(&mut self, mut wanted: BTreeSet<PathBuf>) -> Renewal {
        self.unresponsive.retain(|(_, position)| locked(position).directory.is_some());
        loop {
            wanted.retain(|path| !self.unresponsive.iter().any(|(tree, _)| path.starts_with(tree)));
            let Some(mut renewal) = self.try_to_renew(wanted.clone()) else { continue };
            if let Some((tree, _)) = self.unresponsive.first() {
                renewal.warning = Some(cannot_watch(tree, "its filesystem does not answer"));
            }
            return renewal;
        }
    }

    /// Returns nothing if a directory did not answer. Its tree is then listed as unresponsive.
    fn try_to_renew(&mut self, wanted: BTreeSet<PathBuf>) -> Option<Renewal> {
        let failed = |cause: &str| {
            let warning = Some(cannot_watch(Path::new("/"), cause));
            Some(Renewal { warning, ..Renewal::default() })
        };
        let position = Arc::<Mutex<Position>>::default();
        let (sender, receiver) = mpsc::channel();
        let (set, dispatcher, own_position) =
            (self.set.take(), self.dispatcher.clone(), Arc::clone(&position));
        let spawned = std::thread::Builder::new().name("watches".into()).spawn(move || {
            let outcome = WatchSet::renew(set, &dispatcher, &wanted, &own_position);
            let mut position = locked(&own_position);
            position.directory = None;
            if position.is_abandoned {
                dispatcher.inbox.post(|mail| mail.rewatch = true);
            }
            let _ = sender.send(outcome);
        });
        if let Err(error) = spawned {
            return failed(&error.to_string());
        }
        // The deadline is for each directory, so that any number of them can be watched.
        let mut last_seen = None;
        loop {
            match receiver.recv_timeout(deadline::short_wait() / 2) {
                Ok(Ok((set, renewal))) => {
                    self.set = Some(set);
                    return Some(renewal);
                }
                Ok(Err(error)) => {
                    let warning = warning(Path::new("/"), &error);
                    return Some(Renewal { warning, ..Renewal::default() });
                }
                Err(RecvTimeoutError::Disconnected) => return failed("the thread has crashed"),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let mut now = locked(&position);
            if let Some(directory) = now.directory.clone().filter(|_| now.directory == last_seen) {
                now.is_abandoned = true;
                let tree = mounts::mount_point_of(&directory).unwrap_or(directory);
                self.unresponsive.push((tree, Arc::clone(&position)));
                return None;
            }
            last_seen.clone_from(&now.directory);
        }
    }
}

impl WatchSet {
    fn renew(
        old: Option<Self>,
        dispatcher: &Dispatcher,
        wanted: &BTreeSet<PathBuf>,
        position: &Mutex<Position>,
    ) -> notify::Result<(Self, Renewal)> {
        let mut set = match old.and_then(|old| old.keep_only(wanted)) {
            Some(set) => set,
            None => {
                let dispatcher = dispatcher.clone();
                let events = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
                let watcher = new_watcher(events, move |event| dispatch(event, &dispatcher))?;
                Self { watcher, inodes: HashMap::new() }
            }
        };
        let mut renewal = Renewal::default();
        for directory in wanted {
            {
                let mut position = locked(position);
                if position.is_abandoned {
                    break;
                }
                position.directory = Some(directory.clone());
            }
            if let Err(silence) = datum_providers::mounts::check_answers(directory) {
                renewal
                    .warning
                    .get_or_insert_with(|| cannot_watch(directory, &silence.to_string()));
                continue;
            }
            match set.watch(directory) {
                Ok(true) => renewal.newly_watched.push(directory.clone()),
                Ok(false) => {}
                Err(error) => {
                    renewal.warning = renewal.warning.or_else(|| warning(directory, &error));
                }
            }
        }
        Ok((set, renewal))
    }

    /// Returns nothing if the watcher's thread has ended.
    fn keep_only(mut self, wanted: &BTreeSet<PathBuf>) -> Option<Self> {
        // The watcher drops a directory that goes, so its own list is the true one.
        let Ok(watched) = self.watcher.watched_paths() else {
            close(self.watcher);
            return None;
        };
        let watched: HashSet<PathBuf> = watched.into_iter().map(|watch| watch.path).collect();
        for unwanted in watched.iter().filter(|path| !wanted.contains(*path)) {
            // This fails only if the watch has gone already.
            let _ = self.watcher.unwatch(unwanted);
        }
        self.inodes.retain(|path, _| watched.contains(path) && wanted.contains(path));
        Some(self)
    }

    /// Says whether a new watch was needed. A mount can put another directory at a watched path.
    fn watch(&mut self, directory: &Path) -> notify::Result<bool> {
        let metadata = directory.metadata().ok().filter(|metadata| metadata.is_dir());
        let inode = metadata.map(|metadata| (metadata.dev(), metadata.ino()));
        if self.inodes.get(directory) == inode.as_ref() {
            return Ok(false);
        }
        if self.inodes.remove(directory).is_some() {
            let _ = self.watcher.unwatch(directory);
        }
        let Some(inode) = inode else { return Ok(false) };
        self.watcher.watch(directory, RecursiveMode::NonRecursive)?;
        self.inodes.insert(directory.into(), inode);
        Ok(true)
    }
}

fn dispatch(event: notify::Result<Event>, dispatcher: &Dispatcher) {
    match event {
        Ok(event) if event.kind.is_access() => {
            event.paths.iter().for_each(|path| dispatcher.writer_closed(path));
        }
        Ok(event) if !event.need_rescan() => {
            event.paths.iter().for_each(|path| dispatcher.path_changed(path));
        }
        _ => dispatcher.inbox.post(|mail| mail.events_were_lost = true),
    }
}
