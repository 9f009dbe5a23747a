//! The agent's loop: sleep until something is due, and decide what kind of pass it calls for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datum_manifests::Target;
use datum_providers::{Cue, Providers, Reach};
use jiff::Timestamp;

use super::agenda::Agenda;
use super::brakes::Brakes;
use super::fetcher::Fetcher;
use super::inbox::Mail;
use super::interests::{Concern, Interests, through_links};
use super::metrics::Tally;
use super::watch::Watches;
use super::{Program, Shared, log};
use crate::bundle;
use crate::error::Exit;
use crate::report::{Paused, Report, State, Trigger};
use crate::settings::{Overrides, Settings, real_path};
use crate::source::{Snapshot, Source};
use crate::state::StateFolder;

/// Only while there is work that someone else's transaction holds up.
const BUSY_RETRY: Duration = Duration::from_millis(250);
/// A prompt that someone left open must not stop full passes, or hide drift, for good.
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const WAITING: &str = "waiting";

pub(super) struct Worker {
    pub(super) shared: Arc<Shared>,
    overrides: Overrides,
    pub(super) settings: Settings,
    pub(super) state: StateFolder,
    pub(super) source: Source,
    /// Our own latest report. A manual pass may have saved another.
    pub(super) report: Option<Report>,
    pub(super) identities: HashMap<usize, Target>,
    pub(super) agenda: Agenda,
    pub(super) brakes: Brakes,
    pub(super) fetcher: Fetcher,
    pub(super) tally: Tally,
    pub(super) paused: Option<Paused>,
    /// Of the agent itself. They stand in every report until their cause has gone.
    pub(super) troubles: BTreeMap<&'static str, String>,
    watches: Watches,
    busy_since: Option<Instant>,
}

impl Worker {
    pub(super) fn new(
        shared: Arc<Shared>,
        overrides: Overrides,
        settings: Settings,
        state: StateFolder,
    ) -> Self {
        Self {
            watches: Watches::new(Arc::clone(&shared.inbox)),
            shared,
            overrides,
            settings,
            state,
            source: Source::default(),
            report: None,
            identities: HashMap::new(),
            agenda: Agenda::new(Instant::now()),
            brakes: Brakes::default(),
            fetcher: Fetcher::default(),
            tally: Tally::default(),
            paused: None,
            troubles: BTreeMap::new(),
            busy_since: None,
        }
    }

    pub(super) fn run(mut self, program: &Program) -> Exit {
        self.schedule();
        self.agenda.full = Some(Trigger::Start);
        self.fetch();
        self.rewatch();
        self.publish();
        loop {
            let now = Instant::now();
            let pause_ends =
                self.paused.as_ref().map(|it| Timestamp::now().duration_until(it.until));
            let pause_ends =
                pause_ends.map(|left| now + Duration::try_from(left).unwrap_or_default());
            let offered = self.fetcher.offer.as_ref().map(|_| self.agenda.not_before);
            let wakes = [offered, pause_ends, self.brakes.next_release(now)].into_iter().flatten();
            let mail = self.shared.inbox.collect(wakes.fold(self.agenda.next(), Instant::min));
            if self.shared.inbox.is_stopping() {
                return Exit::Done;
            }
            self.read_mail(mail.unwrap_or_default());
            self.shared.working(Some(&self.settings));
            let worked = self.work();
            self.shared.working(None);
            if worked && program.was_replaced() && self.busy(&BTreeSet::new()).is_none() {
                tracing::info!("the program has been replaced; restarting");
                return Exit::Replaced;
            }
        }
    }

    fn schedule(&mut self) {
        let offset = self.settings.offset().unwrap_or_default();
        self.agenda.schedule(Instant::now(), self.settings.interval, offset);
    }

    pub(super) fn fetch(&mut self) {
        self.fetcher.start(&self.settings, &self.shared);
    }

    fn read_mail(&mut self, mail: Mail) {
        let now = Instant::now();
        for warning in mail.warnings {
            self.trouble("units", Some(warning));
        }
        mail.source_changed.inspect(|&at| self.agenda.source_changed(at));
        for index in mail.touched {
            // What failed waits out its delay; what is contested is still compared at once.
            let failed = self.state_of(index) == Some(State::Failed);
            self.agenda.touch(index, now, self.brakes.waits_until(index, now).filter(|_| failed));
        }
        if let Some(why) = mail.rescan {
            tracing::warn!("{why}; checking everything");
            self.agenda.full.get_or_insert(Trigger::Drift);
        }
        if mail.reload {
            self.reload();
        }
        let again = mail.fetched.is_some_and(|offer| self.fetcher.finished(offer, &self.settings));
        if mail.reload || again {
            self.fetch();
        }
        if mail.rewatch || mail.rescan.is_some() {
            self.rewatch();
        }
        self.follow_pause();
    }

    pub(super) fn state_of(&self, index: usize) -> Option<State> {
        Some(self.report.as_ref()?.resources.get(index)?.state)
    }

    pub(super) fn follow_pause(&mut self) {
        let mut warnings = Vec::new();
        let paused = self.state.paused(true, &mut warnings).unwrap_or_else(|failure| {
            warnings.push(failure.to_string());
            self.paused.take_if(|it| it.until > Timestamp::now())
        });
        self.trouble("pause", warnings.pop());
        if paused != self.paused {
            log::pause(paused.as_ref());
            if paused.is_none() {
                self.agenda.full.get_or_insert(Trigger::Drift);
            }
            self.paused = paused;
            self.publish();
        }
    }

    /// Takes up the settings that a new bundle has brought.
    pub(super) fn follow_bundled_settings(&mut self) {
        if self.overrides.read().is_ok_and(|new| new.bundled != self.settings.bundled) {
            let was_following = self.settings.package.is_some();
            self.reload();
            match self.settings.package {
                Some(_) if !was_following => self.fetch(),
                None if was_following => tracing::warn!(
                    "no bundle's settings name a `source.package` now, so no upgrade is fetched"
                ),
                _ => {}
            }
        }
        self.trouble("bundle", self.settings.bundled.fault.clone());
    }

    fn reload(&mut self) {
        let fault = match self.overrides.read() {
            Err(errors) => Some(errors.to_string()),
            Ok(settings) if settings.state().ok().as_deref() != Some(self.state.path()) => {
                Some("a new `state` folder needs a restart".into())
            }
            Ok(settings) => {
                tracing::info!("reloaded {}", settings.config.display());
                if std::mem::replace(&mut self.settings, settings) != self.settings {
                    self.source.reset();
                    self.fetcher.offer = None;
                    self.schedule();
                }
                None
            }
        };
        self.troubles.remove("settings");
        self.trouble(
            "settings",
            fault.map(|fault| format!("the old settings stay in force: {fault}")),
        );
        self.agenda.full.get_or_insert(Trigger::Source);
    }

    /// Notes what is wrong in one respect, or that nothing is. It is logged when it begins.
    pub(super) fn trouble(&mut self, respect: &'static str, warning: Option<String>) {
        let old = self.troubles.remove(respect);
        if let Some(warning) = warning {
            if old.as_ref() != Some(&warning) {
                tracing::warn!("{warning}");
            }
            self.troubles.insert(respect, warning);
        }
    }

    /// Does what is due, and says whether that was anything.
    fn work(&mut self) -> bool {
        let now = Instant::now();
        if self.agenda.pass_ticks(now) {
            self.agenda.full.get_or_insert(Trigger::Schedule);
            if self.fetcher.tick() {
                self.fetch();
            }
        }
        let wrong: BTreeSet<_> = self.report.iter().flat_map(not_converged).collect();
        if self.brakes.release(now, |index| !wrong.contains(&index)) {
            self.agenda.full.get_or_insert(Trigger::Drift);
        }
        let concerned = self.agenda.concerned(now);
        let is_whole = self.agenda.full.is_some()
            || self.fetcher.offer.is_some()
            || self.agenda.source_is_quiet(now) == Some(true);
        if now < self.agenda.not_before || (!is_whole && concerned.is_empty()) {
            return false;
        }
        let busy = self.busy(&concerned);
        self.busy_since = busy.as_ref().map(|why| {
            self.busy_since.unwrap_or_else(|| {
                tracing::info!("waiting: {why}");
                now
            })
        });
        if self.busy_since.is_some_and(|since| now < since + PATIENCE) {
            self.agenda.not_before = now + BUSY_RETRY;
            return false;
        }
        // Drift is then reported, and stays on the agenda to be repaired.
        let waits = busy.filter(|_| !is_whole).map(|why| format!("repairs are waiting: {why}"));
        let kept = if waits.is_some() { concerned.clone() } else { BTreeSet::new() };
        self.trouble(WAITING, waits);
        self.pass(concerned, is_whole);
        for index in kept {
            self.agenda.touch(index, now, Some(now + BUSY_RETRY * 8));
        }
        true
    }

    /// A package transaction may touch anything. The rest are asked only if they may have to act.
    fn busy(&self, concerned: &BTreeSet<usize>) -> Option<String> {
        let (manifest, options) = (self.source.manifest()?, self.settings.providing().ok()?);
        let (providers, resources) =
            (Providers::of_this_host(manifest, &options), manifest.resources());
        let reached =
            concerned.iter().filter_map(|&index| resources.get(index)).flat_map(|resource| {
                resource.triggers.iter().map(|(at, _)| &resources[*at]).chain([resource])
            });
        let kinds: BTreeSet<_> = reached.map(|resource| resource.reference.kind()).collect();
        let is_reached =
            |name| kinds.iter().any(|&kind| providers.get(kind).is_ok_and(|it| it.name() == name));
        providers
            .iter()
            .filter(|it| it.reach() == Reach::Host || is_reached(it.name()))
            .find_map(|it| it.busy())
    }

    pub(super) fn watch_source(&mut self) {
        let is_watched = self.settings.watch && self.settings.git.url.is_none();
        let tree = is_watched.then(|| real_path(self.settings.source_folder()));
        let fault = self.watches.renew_source(tree.as_deref(), real_path(self.state.path()));
        self.trouble("source", fault);
    }

    pub(super) fn rewatch(&mut self) {
        let mut interests = Interests::default();
        interests.add(Cue::Path(self.state.pause_path()), Concern::Wake);
        if self.settings.watch {
            // For Git, what can happen here is a reset or a manual pass.
            let source = match self.settings.git.url {
                Some(_) => Snapshot::record_path(&self.state),
                None => self.settings.source_path().into(),
            };
            for path in
                [&source].into_iter().chain(&self.source.links).flat_map(|path| through_links(path))
            {
                interests.add(Cue::Path(path), Concern::Source);
            }
            if self.settings.may_use_a_bundle() {
                interests.add(Cue::Path(bundle::FOLDER.into()), Concern::Source);
                interests.add(Cue::Entries(bundle::FOLDER.into()), Concern::Source);
                for name in bundle::folders() {
                    interests.add(Cue::Path(bundle::index_path(&name)), Concern::Source);
                }
            }
            if let (Some(manifest), Ok(options)) =
                (self.source.manifest(), self.settings.providing())
            {
                let providers = Providers::of_this_host(manifest, &options);
                for (index, resource) in manifest.resources().iter().enumerate() {
                    let real = self.identities.get(&index).unwrap_or(&resource.target);
                    let cues =
                        providers.get(resource.reference.kind()).map(|it| it.cues(resource, real));
                    cues.into_iter()
                        .flatten()
                        .for_each(|cue| interests.add(cue, Concern::Resource(index)));
                }
            }
        }
        let (unseen, fault) = self.watches.renew(interests);
        self.trouble("watches", fault);
        for concern in unseen {
            if let Concern::Resource(index) = concern {
                self.agenda.touch(index, Instant::now(), None);
            }
        }
    }
}

fn not_converged(report: &Report) -> impl Iterator<Item = usize> {
    report
        .resources
        .iter()
        .enumerate()
        .filter(|(_, entry)| entry.state != State::Converged)
        .map(|(index, _)| index)
}
