//! The dates and ages of /etc/shadow, which counts in days.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;

use super::{Invalid, as_text};

const EPOCH: Date = Date::constant(1970, 1, 1);

/// The day on which an account expires, counted from 1970, or never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry(pub Option<u32>);

/// A number of days, or no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days(pub Option<u32>);

impl FromStr for Expiry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| *date > EPOCH);
        match date.and_then(|date| u32::try_from(date.since(EPOCH).ok()?.get_days()).ok()) {
            None if text != "never" => Err(Invalid::new(
                text,
                "is not a date",
                "write a date such as `2030-01-31`, or `never`",
            )),
            day => Ok(Self(day)),
        }
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(day) = self.0 else { return f.write_str("never") };
        match jiff::Span::new().try_days(day).and_then(|span| EPOCH.checked_add(span)) {
            Ok(date) => date.fmt(f),
            Err(_) => write!(f, "day {day}"),
        }
    }
}

impl FromStr for Days {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse() {
            Ok(days @ ..=99_999) => Ok(Self(Some(days))),
            _ if matches!(text, "never" | "-1") => Ok(Self(None)),
            _ => Err(Invalid::new(
                text,
                "is not a number of days",
                "write a number up to 99999, or `never`",
            )),
        }
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(days) => days.fmt(f),
            None => f.write_str("never"),
        }
    }
}

as_text!(Expiry);
as_text!(Days);
