//! The agent's loop. It tells the scheduler what has happened, and does what the scheduler decides.

mod false_alarm;
mod inventory;
mod maintenance;
mod pass;
mod reporting;
mod settings;
mod source;
mod watching;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use datum_manifests::{Claim, Extent, Target};
use datum_providers::{Providers, Reach};

use super::backoff::Backoff;
use super::fetcher::Fetcher;
use super::http::Server;
use super::inbox::Mail;
use super::log;
use super::metrics::Totals;
use super::problems::{Problems, Subject};
use super::program::Program;
use super::scheduler::{Admission, Decision, Due, Event, Scheduler};
use super::shared::Shared;
use super::watch::Watches;
use crate::error::Exit;
use crate::report::{Paused, Report, State, Trigger};
use crate::settings::{Overrides, Settings};
use crate::source::Source;
use crate::state::SavedReport;

pub(super) struct Worker {
    shared: Arc<Shared>,
    server: Server,
    overrides: Overrides,
    settings: Settings,
    source: Source,
    scheduler: Scheduler,
    fetcher: Fetcher,
    watches: Watches,
    problems: Problems,
    totals: Totals,
    /// The agent's own latest report. A manual pass may have saved another.
    report: Option<Report>,
    saved_report: SavedReport,
    resources: ResourceMemory,
    /// The pause that is in force, and when it ends.
    pause: Option<(Paused, Instant)>,
    /// Whether the state directory has lost the agent's lock file, and presumably all else.
    state_was_deleted: bool,
    /// The number of passes in a row that have changed facts which the manifests use.
    rounds: usize,
    upkeep: maintenance::Upkeep,
}

/// What the agent remembers of resources by their positions. A new manifest makes it all void.
#[derive(Default)]
struct ResourceMemory {
    backoff: Backoff,
    /// The real names of the targets that have another name than the declared one.
    identities: HashMap<usize, Target>,
    /// A resource's warnings stand until the resource is judged again.
    warnings: Vec<(usize, String)>,
    /// The version of each declared package, if the metrics are to show them.
    packages: std::collections::BTreeMap<String, String>,
}

impl Worker {
    pub(super) fn new(
        shared: Arc<Shared>,
        server: Server,
        overrides: Overrides,
        settings: Settings,
    ) -> Self {
        let offset = settings.offset().unwrap_or_default();
        Self {
            watches: Watches::new(Arc::clone(&shared.inbox)),
            scheduler: Scheduler::new(Instant::now(), settings.interval, offset),
            shared,
            server,
            overrides,
            settings,
            source: Source::default(),
            fetcher: Fetcher::default(),
            problems: Problems::default(),
            totals: Totals::default(),
            report: None,
            saved_report: SavedReport::default(),
            resources: ResourceMemory::default(),
            pause: None,
            state_was_deleted: false,
            rounds: 0,
            upkeep: maintenance::Upkeep::default(),
        }
    }

    pub(super) fn run(mut self, program: &Program) -> Exit {
        self.shared.begin_work(&self.settings);
        self.share_mode();
        self.fetch();
        self.follow_windows();
        self.publish();
        self.renew_watches();
        self.shared.end_work();
        loop {
            let mail = self.shared.inbox.collect(self.next_wake());
            if self.shared.inbox.is_stopping() {
                return Exit::Done;
            }
            self.shared.begin_work(&self.settings);
            self.read_mail(mail.unwrap_or_default());
            self.follow_the_clock();
            self.follow_windows();
            let made_a_pass = self.do_what_is_due();
            self.attend_to_reboots(made_a_pass);
            self.share_warnings();
            self.shared.end_work();
            if made_a_pass && program.was_replaced() && self.transaction(&BTreeSet::new()).is_none()
            {
                tracing::info!("the program has been replaced; restarting");
                return Exit::Replaced;
            }
        }
    }

    fn next_wake(&self) -> Instant {
        let now = Instant::now();
        let Decision::Wait(until) = self.scheduler.decide(now) else { return now };
        let pause_ends = self.pause.as_ref().map(|(_, ends)| *ends);
        let contest_ends = self.resources.backoff.next_release(now);
        let maintenance = self.next_maintenance_wake(now);
        pause_ends.into_iter().chain(contest_ends).chain(maintenance).fold(until, Instant::min)
    }

    fn schedule(&mut self, event: Event) {
        self.scheduler.handle(event, Instant::now());
    }

    fn fetch(&mut self) {
        self.fetcher.start(&self.settings, &self.shared);
    }

    fn read_mail(&mut self, mail: Mail) {
        let now = Instant::now();
        for (subject, warning) in mail.problems {
            self.problems.set(subject, warning);
        }
        if let Some(at) = mail.source_changed {
            self.scheduler.handle(Event::SourceChanged, at);
        }
        for index in mail.touched {
            // A failed resource waits out its delay. A contested one is still compared at once.
            let has_failed = state_of(self.report.as_ref(), index) == Some(State::Failed);
            let event = match self.resources.backoff.waits_until(index, now) {
                Some(until) if has_failed => Event::BackedOff(index, until),
                _ if self.shares_a_file(index) => Event::SharedFileTouched(index),
                _ => Event::Touched(index),
            };
            self.scheduler.handle(event, now);
        }
        mail.closed.into_iter().for_each(|index| self.scheduler.handle(Event::Closed(index), now));
        if mail.events_were_lost {
            tracing::warn!("the kernel's queue of file events overflowed; checking everything");
            self.watches.discard_directory_watches();
            self.schedule(Event::FullPassWanted(Trigger::Drift));
        }
        if mail.reload {
            self.reload_settings();
            self.schedule(Event::SourceWanted);
        }
        let mut wants_a_fetch = mail.reload;
        if let Some(offer) = mail.fetched {
            wants_a_fetch |= self.fetcher.finished(offer, &self.settings);
            self.schedule(Event::SourceWanted);
        }
        if wants_a_fetch {
            self.fetch();
        }
        if mail.rewatch || mail.events_were_lost {
            self.renew_watches();
        }
        if !self.state_was_deleted && self.shared.agent_lock().file_was_deleted() {
            // The pass that restores the directory waits a moment, so that `rm -r` can finish.
            self.state_was_deleted = true;
            self.schedule(Event::SourceChanged);
        }
        self.follow_pause();
    }

    fn shares_a_file(&self, index: usize) -> bool {
        let resource = self.source.manifest().and_then(|it| it.resources().get(index));
        let mut claims = resource.into_iter().flat_map(|it| it.claims());
        claims.any(|claim| matches!(claim, Claim::Path(_, Extent::Part)))
    }

    fn paused(&self) -> Option<&Paused> {
        self.pause.as_ref().map(|(paused, _)| paused)
    }

    fn follow_pause(&mut self) {
        let (mut warnings, before) = (Vec::new(), self.paused().cloned());
        match self.shared.state.pause(true, &mut warnings) {
            Ok(pause) => self.pause = pause.map(|pause| (pause.shown, Instant::now() + pause.left)),
            Err(failure) => {
                // The pause that was last read runs its course.
                warnings.push(failure.to_string());
                self.pause.take_if(|(_, ends)| *ends <= Instant::now());
            }
        }
        self.problems.set(Subject::Pause, warnings.pop());
        if self.paused() == before.as_ref() {
            return;
        }
        log::pause(self.paused());
        if self.pause.is_none() {
            self.schedule(Event::FullPassWanted(Trigger::Drift));
            if self.settings.package.is_some() {
                // The pause may have held back an upgrade of the bundle.
                self.fetch();
            }
        }
        self.publish();
    }

    /// Handles the end of an interval, and the end of a contest.
    fn follow_the_clock(&mut self) {
        let now = Instant::now();
        if self.scheduler.tick(now) && self.fetcher.tick() {
            self.fetch();
        }
        let report = self.report.as_ref();
        let is_right = |index| state_of(report, index).is_none_or(|it| it == State::Converged);
        if self.resources.backoff.release(now, is_right) {
            self.schedule(Event::FullPassWanted(Trigger::Drift));
        }
    }

    /// Says whether a pass was made.
    fn do_what_is_due(&mut self) -> bool {
        let now = Instant::now();
        let due: Due = match self.scheduler.decide(now) {
            Decision::Wait(_) => return false,
            Decision::FocusedPass(due) | Decision::FullPass(due) => due,
        };
        let transaction = self.transaction(&due.resources);
        if let Some(who) = &transaction
            && !self.scheduler.is_waiting_for_a_transaction()
        {
            tracing::info!("waiting: {who}");
        }
        let admission = self.scheduler.admit(&due, transaction.is_some(), now);
        if admission == Admission::Postpone {
            return false;
        }
        let obstacle = transaction.filter(|_| admission == Admission::CompareOnly);
        let warning = obstacle.map(|who| format!("repairs are waiting: {who}"));
        self.problems.set(Subject::WaitingRepairs, warning);
        self.pass(&due, admission);
        true
    }

    /// Describes someone else's transaction that the repair of these resources should wait for.
    /// A package transaction may touch anything. Other providers are asked only if they may act.
    fn transaction(&self, concerned: &BTreeSet<usize>) -> Option<String> {
        let manifest = self.source.manifest()?;
        let options = self.settings.provider_options_for_questions().ok()?;
        let providers = Providers::of_this_host(manifest, &options);
        let resources = manifest.resources();
        let reached =
            concerned.iter().filter_map(|&index| resources.get(index)).flat_map(|resource| {
                resource.triggers.iter().map(|(at, _)| &resources[*at]).chain([resource])
            });
        let kinds: BTreeSet<_> = reached.map(|resource| resource.reference.kind()).collect();
        let is_reached =
            |name| kinds.iter().any(|&kind| providers.get(kind).is_ok_and(|it| it.name() == name));
        providers
            .iter()
            .filter(|provider| provider.reach() == Reach::Host || is_reached(provider.name()))
            .find_map(|provider| provider.busy())
    }
}

fn state_of(report: Option<&Report>, index: usize) -> Option<State> {
    Some(report?.resources.get(index)?.state)
}
