//! What is wrong with the agent itself. Each warning stands until its cause has gone.

use std::collections::BTreeMap;

/// The part of the agent that a warning is about. Each part has at most one warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Settings,
    BundledSettings,
    AgentLock,
    Pause,
    WaitingRepairs,
    WaitingBundle,
    Facts,
    Windows,
    Reboot,
    SourceWatch,
    DirectoryWatches,
    MountEvents,
    UnitEvents,
    MetricsPort,
    MetricsFile,
}

#[derive(Default)]
pub(super) struct Problems {
    warnings: BTreeMap<Subject, String>,
    /// Whether the warnings have changed since a report last took them.
    has_changed: bool,
}

impl Problems {
    /// Notes what is wrong with one subject, or that nothing is. A new warning is logged.
    pub(super) fn set(&mut self, subject: Subject, warning: Option<String>) {
        if self.warnings.get(&subject) == warning.as_ref() {
            return;
        }
        self.has_changed = true;
        self.warnings.remove(&subject);
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
            self.warnings.insert(subject, warning);
        }
    }

    pub(super) fn get(&self, subject: Subject) -> Option<&String> {
        self.warnings.get(&subject)
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.values()
    }

    pub(super) fn differ_from_the_last_report(&self) -> bool {
        self.has_changed
    }

    pub(super) fn copy_for_a_report(&mut self) -> Vec<String> {
        self.has_changed = false;
        // A reboot stops waiting without any pass, so a report would go on saying that it waits.
        let lasting = self.warnings.iter().filter(|(subject, _)| **subject != Subject::Reboot);
        lasting.map(|(_, warning)| warning.clone()).collect()
    }
}
