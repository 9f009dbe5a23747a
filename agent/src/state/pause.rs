//! The record of a pause. It is written without the lock, so that a pause never waits for a pass.

use std::path::PathBuf;
use std::time::Duration;

use datum_providers::Failure;
use datum_providers::record::{self, Format};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StateDirectory;
use super::clock::BootTime;
use crate::report::{self, Paused};

const PAUSE: &str = "pause.json";

#[derive(Serialize, Deserialize)]
struct Record {
    format: Format,
    paused: Option<Paused>,
    /// The end on the clock that nobody can set. After a reboot, and in the records of earlier
    /// versions, only the end on the wall clock is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ends: Option<BootTime>,
}

/// A pause that is in force.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Pause {
    pub(crate) shown: Paused,
    pub(crate) left: Duration,
}

impl Record {
    fn in_force(self, wall_clock: Timestamp, boot_clock: Option<&BootTime>) -> Option<Pause> {
        let mut shown = self.paused?;
        let by_wall_clock = wall_clock.duration_until(shown.until);
        let left = match self.ends.zip(boot_clock).and_then(|(ends, now)| ends.since(now)) {
            Some(left) => left,
            None => Duration::try_from(by_wall_clock).ok()?,
        };
        // The end is shown as the wall clock will have it. It moves by whole seconds only, so
        // that it stays the same from one reading to the next.
        let clock_was_set_by = (left.as_secs_f64() - by_wall_clock.as_secs_f64()).round() as i64;
        let shift = jiff::SignedDuration::from_secs(clock_was_set_by);
        shown.until = shown.until.checked_add(shift).unwrap_or(shown.until);
        (!left.is_zero()).then_some(Pause { shown, left })
    }
}

impl StateDirectory {
    pub(crate) fn pause_path(&self) -> PathBuf {
        self.path.join(PAUSE)
    }

    /// Returns the pause that is in force, if any.
    pub(crate) fn pause(
        &self,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Pause>, Failure> {
        let record: Option<Record> = self.read(PAUSE, set_aside, warnings)?;
        let record = record.filter(|record| record.paused.is_some());
        Ok(record.and_then(|record| record.in_force(Timestamp::now(), BootTime::now().as_ref())))
    }

    /// Returns the pause that is in force, as a report shows it.
    pub(crate) fn paused(
        &self,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Paused>, Failure> {
        Ok(self.pause(set_aside, warnings)?.map(|pause| pause.shown))
    }

    pub(crate) fn begin_pause(&self, length: Duration, reason: String) -> Result<Paused, Failure> {
        let until = report::now().checked_add(length).map_err(Failure::new)?;
        let paused = Paused { reason, until };
        let ends = BootTime::now().map(|now| now.plus(length));
        self.write_pause(&Record { format: Format, paused: Some(paused.clone()), ends })?;
        Ok(paused)
    }

    pub(crate) fn end_pause(&self) -> Result<(), Failure> {
        self.write_pause(&Record { format: Format, paused: None, ends: None })
    }

    fn write_pause(&self, record: &Record) -> Result<(), Failure> {
        self.create()?;
        record::write(&self.pause_path(), record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_lasts_its_length_however_the_clock_is_set() {
        let wall = |second| Timestamp::from_second(second).unwrap();
        let boot =
            |id: &str, second: u64| BootTime { boot_id: id.into(), uptime_ms: second * 1000 };
        // The pause began at 10,000 on the wall clock and 100 s after boot "a", and lasts 600 s.
        let ends = Some(boot("a", 700));
        let cases = [
            ("the clock was left alone", &ends, 10_200, boot("a", 300), Some((400, 10_600))),
            ("the clock was set forward", &ends, 50_200, boot("a", 300), Some((400, 50_600))),
            ("the clock was set back", &ends, 200, boot("a", 300), Some((400, 600))),
            ("it ran out after the clock was set back", &ends, 600, boot("a", 700), None),
            ("the host was rebooted", &ends, 10_500, boot("b", 9_000), Some((100, 10_600))),
            ("it ran out during a reboot", &ends, 10_601, boot("b", 5), None),
            ("an earlier version wrote it", &None, 10_500, boot("a", 900), Some((100, 10_600))),
            ("an earlier version's has run out", &None, 10_600, boot("a", 300), None),
        ];
        for (case, ends, wall_clock, boot_clock, expected) in cases {
            let paused = Some(Paused { reason: String::new(), until: wall(10_600) });
            let record = Record { format: Format, paused, ends: ends.clone() };
            let pause = record.in_force(wall(wall_clock), Some(&boot_clock));
            let found = pause.map(|pause| (pause.left.as_secs(), pause.shown.until.as_second()));
            assert_eq!(found, expected, "{case}");
        }
    }
}
