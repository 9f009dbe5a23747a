//! Turns what the kernel and systemd tell into mail for the worker.
//!
//! Whenever a watch may have missed something, the resources behind it are looked at again.
//! Whenever a watch can't be set up, the worker is given a warning.

mod directories;
mod interests;
mod mounts;
mod units;

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use self::directories::{DirectoryWatches, new_watcher, warning};
use self::interests::Dispatcher;
pub(super) use self::interests::{Concern, Interests, through_links};
use super::inbox::Inbox;
use super::problems::{Problems, Subject};
use crate::paths::real_path;
use crate::settings::Settings;

/// The deadline for setting a watch on every directory of the source.
const WHOLE_TREE: Duration = Duration::from_secs(10);

pub(super) struct Watches {
    dispatcher: Dispatcher,
    /// Watches the single directories on the way to everything that is managed.
    directories: DirectoryWatches,
    /// Watches the whole tree of the source.
    source: Option<RecommendedWatcher>,
    unit_listener: Option<JoinHandle<()>>,
    mount_listener: Option<JoinHandle<()>>,
}

impl Watches {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        let dispatcher = Dispatcher { inbox, interests: Arc::new(RwLock::default()) };
        let directories = DirectoryWatches::new(dispatcher.clone());
        Self { dispatcher, directories, source: None, unit_listener: None, mount_listener: None }
    }

    /// Watches for these interests and nothing else. Returns what may have changed unseen.
    pub(super) fn renew(&mut self, interests: Interests, problems: &mut Problems) -> Vec<Concern> {
        let (has_units, wanted) = (interests.has_units(), interests.directories());
        *self.dispatcher.interests.write().unwrap_or_else(PoisonError::into_inner) = interests;
        let mut listen =
            |listener: &mut Option<JoinHandle<()>>, subject, name: &str, run: fn(&_)| {
                if listener.as_ref().is_some_and(|thread| !thread.is_finished()) {
                    return;
                }
                let dispatcher = self.dispatcher.clone();
                match thread::Builder::new().name(name.into()).spawn(move || run(&dispatcher)) {
                    Ok(thread) => *listener = Some(thread),
                    Err(error) => problems.set(
                        subject,
                        Some(format!("changes to {name} are found only at each interval: {error}")),
                    ),
                }
            };
        listen(&mut self.mount_listener, Subject::MountEvents, "mounts", mounts::listen);
        if has_units {
            listen(&mut self.unit_listener, Subject::UnitEvents, "units", units::listen);
        }
        let renewal = self.directories.renew(wanted);
        problems.set(Subject::DirectoryWatches, renewal.warning);
        let interests = self.dispatcher.interests();
        // A directory's concerns include those of the directories below it, which follow it.
        let mut topmost = renewal.newly_watched;
        topmost.dedup_by(|below, above| below.starts_with(above));
        topmost.iter().flat_map(|directory| interests.at_path(directory).concerns).collect()
    }

    /// After events were lost, a watch may be on a directory that has since been replaced.
    pub(super) fn discard_directory_watches(&mut self) {
        self.directories.discard();
    }

    /// Watches the source afresh, since its path may lead to another tree by now. Returns a
    /// warning if that fails.
    pub(super) fn renew_source(&mut self, settings: &Settings, state: &Path) -> Option<String> {
        self.source.take().into_iter().for_each(directories::close);
        if !settings.watch || settings.git.url.is_some() {
            return None;
        }
        let (inbox, state) = (Arc::clone(&self.dispatcher.inbox), real_path(state));
        let handler = move |event: notify::Result<Event>| {
            let is_our_own = |event: &Event| {
                !event.need_rescan() && event.paths.iter().all(|path| path.starts_with(&state))
            };
            if !event.as_ref().is_ok_and(is_our_own) {
                inbox.post(|mail| Concern::Source.add_to(mail));
            }
        };
        let subject = format!("the tree of {}", settings.source_path().display());
        let (path, settings) = (settings.source_path(), settings.clone());
        let watched =
            datum_providers::mounts::with_deadline(path, &subject, WHOLE_TREE, move || {
                let tree = real_path(settings.source_directory());
                match new_watcher(EventKindMask::CORE, handler) {
                    // The watcher is kept after an error, since it may cover a part of the tree.
                    Ok(mut watcher) => {
                        let error = watcher.watch(&tree, RecursiveMode::Recursive).err();
                        (Some(watcher), error.and_then(|error| warning(&tree, &error)))
                    }
                    Err(error) => (None, warning(&tree, &error)),
                }
            });
        let (watcher, warning) = watched
            .unwrap_or_else(|silence| (None, Some(format!("can't watch the source: {silence}"))));
        self.source = watcher;
        warning
    }
}
