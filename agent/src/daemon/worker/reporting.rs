//! Tells of a pass: in the state directory, in the log, in the metrics and to systemd.

use super::Worker;
use crate::daemon::metrics::{self, Facts};
use crate::daemon::problems::Subject;
use crate::daemon::publisher::Publication;
use crate::report::Report;
use crate::state::Locked;
use crate::{converge, view};

impl Worker {
    pub(super) fn record(&mut self, state: Option<&Locked>, mut report: Report, news: &[usize]) {
        report.resources.iter_mut().for_each(|entry| entry.contested = false);
        for index in self.resources.backoff.contested() {
            if let Some(entry) = report.resources.get_mut(index) {
                entry.contested = true;
            }
        }
        report.paused = self.paused().cloned();
        self.listen();
        report.warnings.extend(self.problems.copy_for_a_report());
        if let Some(state) = state {
            converge::save_after(&mut self.saved_report, state, &mut report);
        }
        let old_warnings = self.report.iter().flat_map(|old| &old.warnings);
        let already_logged = old_warnings.chain(self.problems.warnings()).collect();
        self.shared.log().pass(&report, news, &already_logged);
        self.totals.count(&report, news);
        self.report = Some(report);
        self.publish();
    }

    fn listen(&mut self) {
        let failure = self.server.listen(self.settings.listen).err();
        self.problems.set(Subject::MetricsPort, failure.map(|failure| failure.to_string()));
    }

    /// Brings the metrics and systemd's status line up to date.
    pub(super) fn publish(&mut self) {
        self.listen();
        let before_any_pass = Report::before_any_pass(self.settings.host().unwrap_or_default());
        let report = self.report.as_ref().unwrap_or(&before_any_pass);
        let facts = Facts {
            report,
            settings: &self.settings,
            source: &self.source,
            totals: &self.totals,
            packages: &self.resources.packages,
            is_paused: self.pause.is_some(),
            maintenance: self.upkeep.facts,
            is_source_unconfirmed: self.fetcher.unconfirmed,
        };
        let published = self.shared.publisher.publish(Publication {
            metrics: metrics::render(&facts),
            host_state: report.host_state,
            status_line: self.status_line(),
            textfile: self.settings.textfile.clone(),
        });
        self.problems.set(Subject::MetricsFile, published.err().map(|failure| failure.to_string()));
    }

    /// Lets `datum status` show the agent's warnings, without waiting for the next report.
    pub(super) fn share_warnings(&self) {
        let warnings = self.problems.warnings().cloned().collect();
        self.shared.agent_lock().update_notice(|notice| notice.warnings = warnings);
    }

    /// Returns the line that `systemctl status datum` shows.
    fn status_line(&self) -> String {
        let report = self.report.as_ref();
        let mut parts = vec![match report {
            Some(report) => format!("{}: {}", report.host_state.word(), view::counts(report)),
            None => format!("idle: waiting for manifests in {}", self.settings.source_name()),
        }];
        let entries = report.iter().flat_map(|report| &report.resources);
        let contested = entries.filter(|entry| entry.contested).count();
        parts.extend((contested > 0).then(|| format!("{contested} contested")));
        parts.extend(self.paused().map(|paused| format!("paused {}", view::paused(paused))));
        let error = report.and_then(|report| report.error.as_ref());
        let messages = error.into_iter().chain(self.problems.warnings());
        parts.extend(messages.filter_map(|message| message.lines().next()).map(String::from));
        parts.join("; ")
    }
}
