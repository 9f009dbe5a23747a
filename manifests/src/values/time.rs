//! Lengths of time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{Invalid, as_text};

/// A year is enough for any setting, and adding it to a clock can't overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// A length of time, such as `30s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match humantime::parse_duration(text) {
            Ok(length) if length <= LONGEST => Ok(Self(length)),
            Ok(_) => Err(Invalid::new(text, "is longer than a year", "write a shorter time")),
            Err(_) => Err(Invalid::new(
                text,
                "is not a length of time",
                "write a number and a unit, such as `500ms`, `2s`, `30m` or `1h`",
            )),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

as_text!(Period);
