//! The latest report. It is `report.json`, with the changes in `report-changes.json` laid over it.
//!
//! The report of 50,000 resources is 12 MB, which is too much to write after each repair. So on a
//! large host, a focused pass writes only the entries that differ from the last whole report.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use datum_providers::Failure;
use datum_providers::record::{self, Format};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Locked, StateDirectory, UNFINISHED};
use crate::report::{LARGE_HOST, PreviousReport, Report};

const WHOLE: &str = "report.json";
const CHANGES: &str = "report-changes.json";
/// Once more entries than this differ, the whole report is written again.
const MAX_CHANGED_ENTRIES: usize = 256;

#[derive(Serialize, Deserialize)]
struct Changes {
    format: Format,
    /// The start and the end of the pass that wrote the whole report which these changes are to.
    base: [Option<Timestamp>; 2],
    /// The position of each of the report's entries among all the resources.
    positions: Vec<usize>,
    report: Report,
}

/// What the agent knows of the whole report that it saved last.
#[derive(Default)]
pub(crate) struct SavedReport(Option<Base>);

struct Base {
    times: [Option<Timestamp>; 2],
    /// This tells whether a manual pass has replaced the file.
    file: FileStamp,
    /// The positions of the entries that may have changed since.
    changed: BTreeSet<usize>,
}

type FileStamp = (u64, i64, i64);

fn times(report: &Report) -> [Option<Timestamp>; 2] {
    [report.started_at, report.finished_at]
}

impl StateDirectory {
    pub(crate) fn report(&self, warnings: &mut Vec<String>) -> Result<Option<Report>, Failure> {
        self.report_with_changes(false, warnings)
    }

    fn report_with_changes(
        &self,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Report>, Failure> {
        // The changes are read first. If a whole report is written in between, it is the newer.
        let changes = self.read::<Changes>(CHANGES, set_aside, warnings)?;
        let Some(whole) = self.read::<Report>(WHOLE, set_aside, warnings)? else { return Ok(None) };
        let Some(Changes { positions, mut report, .. }) =
            changes.filter(|it| it.base == times(&whole))
        else {
            return Ok(Some(whole));
        };
        let changed = std::mem::replace(&mut report.resources, whole.resources);
        for entry in &mut report.resources {
            entry.carry_over();
            entry.contested = false;
        }
        for (position, entry) in positions.into_iter().zip(changed) {
            if let Some(old) = report.resources.get_mut(position) {
                *old = entry;
            }
        }
        Ok(Some(report))
    }
}

impl Locked {
    pub(crate) fn previous_report(
        &self,
        warnings: &mut Vec<String>,
    ) -> Result<PreviousReport, Failure> {
        if self.path().join(CHANGES).exists() {
            let report = self.directory.report_with_changes(true, warnings)?;
            return Ok(report.as_ref().map(PreviousReport::from).unwrap_or_default());
        }
        Ok(self.directory.read(WHOLE, true, warnings)?.unwrap_or_default())
    }

    /// If the new report can't be written, the old one is removed. Otherwise `status` would show it
    /// as the latest.
    fn save_whole_report(&self, report: &Report) -> Result<(), Failure> {
        let path = self.path().join(WHOLE);
        let saved = record::write(&path, report).or_else(|failure| {
            fs::remove_file(&path).map_err(|_| failure).and_then(|()| record::write(&path, report))
        });
        // Changes that stay are ignored, because they name another report as their base.
        let _ = fs::remove_file(self.path().join(CHANGES));
        saved
    }

    fn stamp_of_whole_report(&self) -> Option<FileStamp> {
        let file = self.path().join(WHOLE).metadata().ok()?;
        Some((file.ino(), file.ctime(), file.ctime_nsec()))
    }
}

impl SavedReport {
    /// Notes the entries that a focused pass has made anew.
    pub(crate) fn note_changed(&mut self, positions: impl Iterator<Item = usize>) {
        if let Some(base) = &mut self.0 {
            base.changed.extend(positions.take(MAX_CHANGED_ENTRIES + 1));
        }
    }

    /// Saves a report. Unless this is new, the report must come from focused passes on the last one.
    pub(crate) fn replace(&mut self, state: &Locked, report: &mut Report) -> Result<(), Failure> {
        let mut saved = Ok(());
        if !self.0.as_mut().is_some_and(|base| base.save_changes(state, report)) {
            saved = state.save_whole_report(report);
            let file = state.stamp_of_whole_report().filter(|_| saved.is_ok());
            self.0 = file.map(|file| Base { times: times(report), file, changed: BTreeSet::new() });
        }
        let _ = fs::remove_file(state.path().join(UNFINISHED));
        saved
    }
}

impl Base {
    /// Returns false if the whole report has to be written.
    fn save_changes(&mut self, state: &Locked, report: &mut Report) -> bool {
        let contested = report.resources.iter().enumerate().filter(|(_, entry)| entry.contested);
        self.changed.extend(contested.map(|(position, _)| position));
        if report.resources.len() < LARGE_HOST
            || self.changed.len() > MAX_CHANGED_ENTRIES
            || state.stamp_of_whole_report() != Some(self.file)
        {
            return false;
        }
        let all = std::mem::take(&mut report.resources);
        let changed = self.changed.iter().filter_map(|&at| Some((at, all.get(at)?.clone())));
        let (positions, resources) = changed.unzip();
        let partial = Report { resources, ..report.clone() };
        report.resources = all;
        let changes = Changes { format: Format, base: self.times, positions, report: partial };
        record::write(&state.path().join(CHANGES), &changes).is_ok()
    }
}
