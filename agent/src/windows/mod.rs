//! Maintenance windows. A window is open exactly while the local clock shows a time within it.
//!
//! Nothing here reads the clock, so every case can be tested by table.

mod parse;
#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::path::Path;

use datum_providers::Failure;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const DAY: i64 = 24 * 60 * 60;
const WEEK: i64 = 7 * DAY;

/// A time of the day on some days of the week, such as `Mon-Fri 23:30-00:30`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) written: String,
    /// Each opening, in seconds after Monday 00:00.
    starts: Vec<i64>,
    length: i64,
}

/// How the windows stand at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// There is no window, or the windows cover the whole week.
    #[default]
    Unrestricted,
    Open {
        closes: Timestamp,
        reopens: Option<Timestamp>,
    },
    /// The next opening is unknown if the time zone, or a bundle's settings, can't be read.
    Closed {
        opens: Option<Timestamp>,
    },
}

/// A wait for the next window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub(crate) until: Option<Timestamp>,
}

impl Phase {
    pub(crate) fn at(now: Timestamp, windows: &[Window], zone: &TimeZone) -> Self {
        let calendar = Calendar { windows, zone };
        match (calendar.is_open(now), calendar.next_change(now)) {
            _ if windows.is_empty() => Self::Unrestricted,
            (true, None) => Self::Unrestricted,
            (true, Some(closes)) => Self::Open { closes, reopens: calendar.next_change(closes) },
            (false, opens) => Self::Closed { opens },
        }
    }

    /// Says whether a change has to wait at `now`, which may be later than the phase was found.
    /// A window may have closed since then. One that has opened counts only for the next pass,
    /// because this pass has left out what other resources may depend on.
    pub(crate) fn wait(self, now: Timestamp) -> Option<Wait> {
        match self {
            Self::Unrestricted => None,
            Self::Open { closes, reopens } => (now >= closes).then_some(Wait { until: reopens }),
            Self::Closed { opens } => Some(Wait { until: opens }),
        }
    }

    pub(crate) fn ends(self) -> Option<Timestamp> {
        match self {
            Self::Unrestricted => None,
            Self::Open { closes, .. } => Some(closes),
            Self::Closed { opens } => opens,
        }
    }

    pub(crate) fn is_closed(self) -> bool {
        matches!(self, Self::Closed { .. })
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.until {
            Some(until) => write!(f, "the maintenance window at {until:.0}"),
            None => f.write_str("a maintenance window, whose time is unknown"),
        }
    }
}

struct Calendar<'a> {
    windows: &'a [Window],
    zone: &'a TimeZone,
}

impl Calendar<'_> {
    /// Returns the seconds after Monday 00:00 that the local clock shows.
    fn place_in_week(&self, time: Timestamp) -> i64 {
        let local = time.as_second() + i64::from(self.zone.to_offset(time).seconds());
        // The first of January 1970 was a Thursday.
        (local + 3 * DAY).rem_euclid(WEEK)
    }

    fn spans(&self) -> impl Iterator<Item = (i64, i64)> {
        self.windows.iter().flat_map(|it| it.starts.iter().map(|&start| (start, it.length)))
    }

    fn is_open(&self, time: Timestamp) -> bool {
        let place = self.place_in_week(time);
        self.spans().any(|(start, length)| (place - start).rem_euclid(WEEK) < length)
    }

    /// Steps to each edge of a window and each change of the zone's offset, until the answer of
    /// [`Self::is_open`] changes. Daylight saving time may swallow a window, so a week is too short.
    fn next_change(&self, from: Timestamp) -> Option<Timestamp> {
        let was_open = self.is_open(from);
        let mut time = Timestamp::from_second(from.as_second()).ok()?;
        while time.as_second() < from.as_second() + 3 * WEEK {
            let place = self.place_in_week(time);
            let edges = self.spans().flat_map(|(start, length)| [start, start + length]);
            let step = edges.map(|edge| (edge - place - 1).rem_euclid(WEEK) + 1).min()?;
            let edge = time.checked_add(SignedDuration::from_secs(step)).ok()?;
            time = self.zone.following(time).next().map_or(edge, |it| it.timestamp().min(edge));
            if self.is_open(time) != was_open {
                return Some(time);
            }
        }
        None
    }
}

/// Reads a zone's rules from the host. Without a name, it reads the host's own zone.
pub(crate) fn read_zone(name: Option<&str>) -> Result<TimeZone, Failure> {
    let path = name.map_or("/etc/localtime".into(), |it| Path::new("/usr/share/zoneinfo").join(it));
    let help = "check `maintenance.timezone`, and that the package tzdata is installed";
    let failed = |error| Failure::io_at("read the time zone", &path, error).help(help);
    match std::fs::read(&path) {
        Ok(rules) => TimeZone::tzif(name.unwrap_or("localtime"), &rules)
            .map_err(|error| failed(std::io::Error::other(error.to_string()))),
        // A host without /etc/localtime runs on UTC.
        Err(error) if error.kind() == ErrorKind::NotFound && name.is_none_or(|it| it == "UTC") => {
            Ok(TimeZone::UTC)
        }
        Err(error) => Err(failed(error)),
    }
}
