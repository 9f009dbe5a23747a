//! The note that holds the agent back. It is written without the lock, so that it can always be.

use std::path::PathBuf;

use datum_providers::Failure;
use datum_providers::record::{self, Format};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StateFolder;
use crate::report::Paused;

const PAUSE: &str = "pause.json";

#[derive(Serialize, Deserialize)]
struct Record {
    format: Format,
    paused: Option<Paused>,
}

impl StateFolder {
    pub(crate) fn pause_path(&self) -> PathBuf {
        self.path.join(PAUSE)
    }

    /// The pause that is in force, if any.
    pub(crate) fn paused(
        &self,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Paused>, Failure> {
        let record: Option<Record> = self.read(PAUSE, set_aside, warnings)?;
        Ok(record.and_then(|it| it.paused).filter(|it| it.until > Timestamp::now()))
    }

    pub(crate) fn set_paused(&self, paused: Option<Paused>) -> Result<(), Failure> {
        self.create()?;
        record::write(&self.pause_path(), &Record { format: Format, paused })
    }
}
