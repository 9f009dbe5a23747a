//! Past passes that changed, failed or found drift: `history/ID.json`, numbered from 1.

use std::fs;

use datum_providers::Failure;
use datum_providers::record;

use super::{Locked, StateDirectory};
use crate::paths::create_private;
use crate::report::{Entry, Outcome, Report, State};

const DIRECTORY: &str = "history";
const MAX_PASSES: usize = 1000;
const MAX_BYTES: u64 = 32 << 20;

fn name(id: u64) -> String {
    format!("{DIRECTORY}/{id}.json")
}

impl StateDirectory {
    /// Returns the ids of the stored passes, newest first.
    pub(crate) fn history_ids(&self) -> Result<Vec<u64>, Failure> {
        let directory = self.path.join(DIRECTORY);
        let entries = match fs::read_dir(&directory) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(|error| Failure::io_at("read", &directory, error))?,
        };
        let id =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
        let mut ids: Vec<u64> = entries.flatten().filter_map(id).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    pub(crate) fn past_pass(
        &self,
        id: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Report>, Failure> {
        self.read(&name(id), false, warnings)
    }
}

impl Locked {
    /// Stores the report and gives it an `id`, unless the pass had nothing to do. Resources that
    /// were already right are only counted, so that a large host keeps as many passes as a small
    /// one.
    pub(crate) fn add_to_history(&self, report: &mut Report) -> Result<(), Failure> {
        if report.outcome == Some(Outcome::Converged) && report.error.is_none() {
            return Ok(());
        }
        create_private(&self.path().join(DIRECTORY))?;
        let ids = self.directory.history_ids()?;
        let id = ids.first().map_or(1, |newest| newest.saturating_add(1));
        let all = std::mem::take(&mut report.resources);
        let is_notable = |it: &&Entry| it.state != State::Converged || it.action.is_change();
        let resources = all.iter().filter(is_notable).cloned().collect();
        let kept = Report { id: Some(id), resources, ..report.clone() };
        report.resources = all;

        record::write(&self.path().join(name(id)), &kept)?;
        report.id = Some(id);
        let mut bytes = 0;
        for (rank, id) in [id].into_iter().chain(ids).enumerate() {
            let path = self.path().join(name(id));
            bytes += path.metadata().map_or(0, |it| it.len());
            if rank > 0 && (rank >= MAX_PASSES || bytes > MAX_BYTES) {
                fs::remove_file(&path).map_err(|it| Failure::io_at("remove", &path, it))?;
            }
        }
        Ok(())
    }
}
