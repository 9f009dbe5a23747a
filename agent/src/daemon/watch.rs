//! Turns what the kernel and systemd tell into mail for the worker.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use datum_providers::UnitEvents;
use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::inbox::Inbox;
use super::interests::{Concern, Interests};

const OVERFLOW: &str = "the kernel's queue of file events overflowed";

#[derive(Clone, Default)]
struct Shared(Arc<RwLock<Interests>>);

impl Shared {
    fn read(&self) -> RwLockReadGuard<'_, Interests> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Watches {
    inbox: Arc<Inbox>,
    interests: Shared,
    /// Single folders, on the way to what is managed.
    folders: Option<RecommendedWatcher>,
    /// The whole tree of the source.
    source: Option<RecommendedWatcher>,
    hears_units: bool,
}

fn watcher(
    handler: impl FnMut(notify::Result<Event>) + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    // By default even our own reads would be events.
    RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))
}

fn complaint(what: &Path, error: &notify::Error) -> Option<String> {
    let cause = match &error.kind {
        ErrorKind::PathNotFound => return None,
        ErrorKind::Io(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
        ErrorKind::MaxFilesWatch => {
            "inotify watches have run out (raise fs.inotify.max_user_watches)".into()
        }
        ErrorKind::Io(error) => error.to_string(),
        _ => error.to_string(),
    };
    Some(format!(
        "can't watch {}: {cause}; changes there are found at the next interval",
        what.display()
    ))
}

impl Watches {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self {
            inbox,
            interests: Shared::default(),
            folders: None,
            source: None,
            hears_units: false,
        }
    }

    /// Watches for these and nothing else. Gives what may have changed unseen, and the first fault.
    pub(super) fn renew(&mut self, interests: Interests) -> (Vec<Concern>, Option<String>) {
        if interests.has_units() && !std::mem::replace(&mut self.hears_units, true) {
            self.hear_units();
        }
        *self.interests.0.write().unwrap_or_else(PoisonError::into_inner) = interests;
        let (inbox, shared) = (Arc::clone(&self.inbox), self.interests.clone());
        let made = self
            .folders
            .take()
            .map_or_else(|| watcher(move |event| on_event(event, &shared, &inbox)), Ok);
        let watcher = match made {
            Ok(watcher) => self.folders.insert(watcher),
            Err(error) => return (Vec::new(), complaint(Path::new("/"), &error)),
        };
        // The watcher drops a folder that goes, so its own list is the true one.
        let held = watcher.watched_paths().unwrap_or_default();
        let held: HashSet<PathBuf> = held.into_iter().map(|it| it.path).collect();
        let interests = self.interests.read();
        let wanted = interests.folders();
        for stale in held.iter().filter(|folder| !wanted.contains(folder.as_path())) {
            // It fails only if the watch has gone already.
            let _ = watcher.unwatch(stale);
        }
        let (mut unseen, mut fault) = (Vec::new(), None);
        for folder in wanted.into_iter().filter(|folder| !held.contains(*folder) && folder.is_dir())
        {
            match watcher.watch(folder, RecursiveMode::NonRecursive) {
                Ok(()) => unseen.extend(interests.at_path(folder).0),
                Err(error) => fault = fault.or_else(|| complaint(folder, &error)),
            }
        }
        (unseen, fault)
    }

    /// Watches the tree afresh, since the path may lead to another by now.
    pub(super) fn renew_source(&mut self, tree: Option<&Path>, state: PathBuf) -> Option<String> {
        self.source = None;
        let (inbox, tree) = (Arc::clone(&self.inbox), tree?);
        let handler = move |event: notify::Result<Event>| {
            let ours = |event: &Event| {
                !event.need_rescan() && event.paths.iter().all(|it| it.starts_with(&state))
            };
            if !event.as_ref().is_ok_and(ours) {
                inbox.post(|mail| mail.add(vec![Concern::Source]));
            }
        };
        let watched = watcher(handler)
            .and_then(|it| self.source.insert(it).watch(tree, RecursiveMode::Recursive));
        complaint(tree, &watched.err()?)
    }

    fn hear_units(&self) {
        let (inbox, interests) = (Arc::clone(&self.inbox), self.interests.clone());
        let thread = std::thread::Builder::new().name("units".into());
        if let Err(error) = thread.spawn(move || hear_units(&interests, &inbox)) {
            self.inbox.post(|mail| mail.warnings.push(format!("can't listen to systemd: {error}")));
        }
    }
}

fn on_event(event: notify::Result<Event>, interests: &Shared, inbox: &Inbox) {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        return inbox.post(|mail| mail.rescan = Some(OVERFLOW));
    };
    // Held until the mail is posted, so that no position outlives its manifest.
    let interests = interests.read();
    for (concerns, is_folder) in event.paths.iter().map(|path| interests.at_path(path)) {
        if !concerns.is_empty() {
            inbox.post(|mail| {
                mail.add(concerns);
                mail.rewatch |= is_folder;
            });
        }
    }
}

fn hear_units(interests: &Shared, inbox: &Inbox) {
    let tell = |unit: Option<&str>| {
        let interests = interests.read();
        let concerns = interests.at_unit(unit);
        if !concerns.is_empty() {
            inbox.post(|mail| mail.add(concerns));
        }
    };
    let mut failures = 0_u32;
    while !inbox.is_stopping() {
        match UnitEvents::connect() {
            Ok(mut events) => {
                failures = 0;
                // Whatever happened while we weren't listening.
                tell(None);
                while let Ok(unit) = events.wait() {
                    tell(unit.as_deref());
                }
            }
            Err(failure) => {
                failures += 1;
                // Once or twice is systemd being upgraded.
                if failures == 3 {
                    let warning =
                        format!("changes to units are found only at each interval: {failure}");
                    inbox.post(|mail| mail.warnings.push(warning));
                }
            }
        }
        std::thread::sleep(Duration::from_millis(250 << failures.min(12)));
    }
}
