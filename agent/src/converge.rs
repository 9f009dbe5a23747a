//! One pass from start to finish. Both `converge` and the agent run their passes through here.

use std::collections::BTreeSet;
use std::time::Instant;

use datum_manifests::{Manifest, Target};
use datum_providers::{Failure, Providers, check_expectation};

use crate::drift;
use crate::engine::{Coverage, DiskStore, Focus, Pass, PassObserver, PassOptions, Selection};
use crate::orphans::Departures;
use crate::reboot;
use crate::report::{self, Mode, PreviousReport, Report, State, Trigger};
use crate::settings::Settings;
use crate::source::Source;
use crate::state::{Locked, SavedReport, StateDirectory};
use crate::windows::Phase;

/// A pass may change a fact that its manifests use, and is then followed by another round. Manifests
/// that undo their own work would go on for ever, so there are at most this many rounds.
pub(crate) const MAX_ROUNDS: usize = 4;

pub(crate) struct Request<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) trigger: Trigger,
    pub(crate) mode: Mode,
    /// Whether a skip is a failure.
    pub(crate) strict: bool,
    pub(crate) observer: &'a dyn PassObserver,
    /// The configured source of the manifest. A PATH on the command line has none.
    pub(crate) source: Option<&'a Source>,
    pub(crate) previous: PreviousReport,
    pub(crate) focus: Option<Focus<'a>>,
    pub(crate) held: &'a BTreeSet<usize>,
    pub(crate) selection: Selection,
}

/// The result of a pass, before it is saved.
pub(crate) struct FinishedPass {
    pub(crate) report: Report,
    /// The resources whose result is worth a line in the log.
    pub(crate) news: Vec<usize>,
    pub(crate) identities: Vec<(usize, Target)>,
    /// The selected resources, along with the services that their changes restarted.
    pub(crate) selection: Selection,
    pub(crate) coverage: Coverage,
}

impl Request<'_> {
    pub(crate) fn run(
        mut self,
        manifest: &Manifest,
        state: &Locked,
    ) -> Result<FinishedPass, Failure> {
        let (started, mut report) = (Instant::now(), self.begin(manifest.host().into()));
        if let Err(failure) = check_expectation(manifest.expectation()) {
            return Ok(FinishedPass {
                report: self.failed(failure.to_string()),
                news: Vec::new(),
                identities: Vec::new(),
                selection: Selection::default(),
                coverage: Coverage::default(),
            });
        }
        self.settings.record_name(manifest.host(), state)?;
        let mut options = self.settings.provider_options_for(manifest)?;
        options.is_agent = self.trigger != Trigger::Manual;
        let providers = Providers::of_this_host(manifest, &options);
        let deadline = started + self.settings.timeout;
        let heeds_windows = options.is_agent
            && self.settings.mode == Mode::Enforce
            && manifest.resources().iter().any(|it| it.waits_for_maintenance);
        let window =
            if heeds_windows { self.settings.window_phase().0 } else { Phase::Unrestricted };
        let pass_options = PassOptions {
            mode: self.mode,
            deadline,
            observer: self.observer,
            focus: self.focus.take(),
            held: self.held,
            selection: self.selection.clone(),
            is_agent: options.is_agent,
            window,
        };
        let is_full = pass_options.focus.is_none();
        if is_full {
            state.drop_half_written();
        }
        let mut warnings = Vec::new();
        let departures =
            is_full.then(|| self.record_managed(manifest, state, &mut warnings)).flatten();
        let mut findings = Pass::run(manifest, &providers, &DiskStore::new(state), pass_options)?;
        warnings.extend(departures.into_iter().flat_map(|it| it.notices(&options, state)));
        findings.warnings.extend(warnings);
        if is_full {
            let (entries, news) = (&mut findings.entries, &findings.news);
            drift::mark_changes_on_host(entries, news, manifest, &self.previous, state);
        }

        let skipped = findings.entries.iter().enumerate().filter(|(at, it)| {
            self.strict && it.state == State::Skipped && findings.selection.has(*at)
        });
        let skipped: Vec<_> = skipped.map(|(_, entry)| entry.reference.as_str()).collect();
        let strictness = || {
            (!skipped.is_empty())
                .then(|| format!("--strict allows no skips: {}", report::first_few(&skipped)))
        };
        report.error = findings.error.or_else(strictness);
        (report.resources, report.owed, report.warnings) =
            (findings.entries, findings.owed, findings.warnings);
        if heeds_windows && !window.is_closed() && self.settings.maintenance.windows.is_empty() {
            let warning = "`during: maintenance` has no effect, because `maintenance.windows` \
                lists no window";
            report.warnings.push(warning.into());
        }
        report.manifest = Some(manifest.digest().to_string());
        report.revision_applied.clone_from(&report.last_known_good);
        Ok(FinishedPass {
            report: self.finish(report, started),
            news: findings.news,
            identities: findings.identities,
            selection: findings.selection,
            coverage: findings.coverage,
        })
    }

    /// Only the configured source has orphans, and a focused pass never has a new manifest.
    fn record_managed(
        &self,
        manifest: &Manifest,
        state: &Locked,
        warnings: &mut Vec<String>,
    ) -> Option<Departures> {
        self.source?;
        let recorded = Departures::record(manifest, self.mode, &self.selection, state, warnings);
        let warn =
            |failure| warnings.push(format!("`datum orphans` may be out of date: {failure}"));
        recorded.map_err(warn).ok()?
    }

    /// Returns the report of a pass that couldn't begin.
    pub(crate) fn failed(&self, error: String) -> Report {
        let report = self.begin(self.settings.host().unwrap_or_default());
        self.finish(Report { error: Some(error), ..report }, Instant::now())
    }

    fn begin(&self, host: String) -> Report {
        let source = self.source;
        Report {
            mode: Some(self.mode),
            trigger: Some(self.trigger),
            started_at: Some(report::now()),
            revision_attempted: source.and_then(Source::attempted).map(|it| it.id.clone()),
            last_known_good: source.and_then(Source::accepted).map(|it| it.id.clone()),
            source_error: source.and_then(Source::refusal).map(ToString::to_string),
            ..Report::before_any_pass(host)
        }
    }

    fn finish(&self, mut report: Report, started: Instant) -> Report {
        let state = self.settings.state().map(StateDirectory::at);
        match state.and_then(|state| reboot::causes(self.settings, &state)) {
            Ok(causes) => report.reboot_causes = causes.into_keys().collect(),
            // A pass that couldn't begin has most likely met the same fault.
            Err(_) if report.error.is_some() => {}
            Err(failure) => {
                report.warnings.push(format!("can't tell whether a reboot is owed: {failure}"))
            }
        }
        report.finished_at = Some(report::now());
        report.duration_ms = u64::try_from(started.elapsed().as_millis()).ok();
        report.conclude(&self.previous);
        report
    }
}

/// Saves the report. The changes have already been made, so a failure here is only a warning.
pub(crate) fn save(state: &Locked, report: &mut Report) {
    save_after(&mut SavedReport::default(), state, report);
}

/// Like [`save`], for the agent, which knows what it saved last.
pub(crate) fn save_after(last: &mut SavedReport, state: &Locked, report: &mut Report) {
    if let Err(failure) = state.add_to_history(report) {
        report.warnings.push(format!("`datum history` won't show this pass: {failure}"));
    }
    if let Err(failure) = last.replace(state, report) {
        report.warnings.push(format!("`datum status` won't show this pass: {failure}"));
    }
}

/// Returns the facts that a finished round has changed, if it is worth going on with them.
pub(crate) fn facts_changed_by(report: &Report, manifest: &Manifest) -> Vec<&'static str> {
    let has_acted = report.resources.iter().any(|entry| entry.action.is_change());
    let was_stopped = report.error != report.source_error || report.rolled_back;
    if has_acted && !was_stopped { manifest.changed_facts() } else { Vec::new() }
}

pub(crate) fn unsettled(facts: &[&str]) -> String {
    format!(
        "after {MAX_ROUNDS} rounds, the manifests still change the facts that they use: {}; look \
         for a resource that makes its own `when` false",
        facts.join(", ")
    )
}
