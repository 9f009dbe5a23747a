//! Takes up new settings, from the settings file or from a bundle.

use std::sync::atomic::Ordering;
use std::time::Instant;

use datum_providers::deadline;

use super::Worker;
use crate::daemon::problems::Subject;
use crate::daemon::scheduler::Event;
use crate::report::{Mode, Trigger};
use crate::settings::Settings;

impl Worker {
    fn read_settings(&self) -> Result<Settings, String> {
        let (overrides, file) = (self.overrides.clone(), self.settings.config.display());
        let read = move || overrides.read().map_err(|errors| errors.to_string());
        deadline::within(&format!("the settings file {file}"), deadline::short_wait(), read)
            .map_err(|silence| silence.to_string())?
    }

    pub(super) fn reload_settings(&mut self) {
        let fault = match self.read_settings() {
            Err(fault) => Some(fault),
            Ok(new) if new.state().ok().as_deref() != Some(self.shared.state.path()) => {
                Some("restart the agent to use the new `state` directory".into())
            }
            Ok(new) => {
                tracing::info!("reloaded {}", new.config.display());
                if new != self.settings {
                    self.switch_settings(new);
                }
                None
            }
        };
        // Whoever reloads is looking at the log, so even the same fault is logged again.
        self.problems.set(Subject::Settings, None);
        let warning = fault.map(|fault| format!("the old settings stay in force: {fault}"));
        self.problems.set(Subject::Settings, warning);
        self.schedule(Event::FullPassWanted(Trigger::Source));
    }

    fn switch_settings(&mut self, new: Settings) {
        self.settings = new;
        self.share_mode();
        self.source.reset();
        self.fetcher.offer = None;
        self.follow_offset();
    }

    pub(super) fn follow_offset(&mut self) {
        let offset = self.settings.offset().unwrap_or_default();
        self.scheduler.set_interval(Instant::now(), self.settings.interval, offset);
    }

    pub(super) fn share_mode(&self) {
        self.shared.is_observing.store(self.settings.mode == Mode::Observe, Ordering::SeqCst);
    }

    /// Takes up the settings that a new bundle has brought.
    pub(super) fn follow_bundled_settings(&mut self) {
        if self.read_settings().is_ok_and(|new| new.bundled != self.settings.bundled) {
            let was_following = self.settings.package.is_some();
            self.reload_settings();
            match self.settings.package {
                Some(_) if !was_following => self.fetch(),
                None if was_following => tracing::warn!(
                    "no bundle's settings have a `source.package` any more, so the agent will not \
                     fetch upgrades"
                ),
                _ => {}
            }
        }
        self.problems.set(Subject::BundledSettings, self.settings.bundled.fault.clone());
    }
}
