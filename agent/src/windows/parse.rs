//! Reads a window as the settings spell it.

use std::str::FromStr;

use super::{DAY, Window};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (days, times) = text.trim().rsplit_once(' ').unwrap_or(("Mon-Sun", text.trim()));
        let days = days_of(days).ok_or(
            "doesn't start with days of the week\nwrite days and times, such as `Sun 02:00-04:00`, `Mon-Fri 23:30-00:30` or `Sat,Sun 10:00-12:00`",
        )?;
        let (start, end) = (times.split_once('-'))
            .and_then(|(start, end)| seconds(start).filter(|&it| it < DAY).zip(seconds(end)))
            .ok_or("doesn't end with two times of the day\nwrite them as in `Sun 02:00-04:00`")?;
        if start == end {
            return Err("ends when it starts\nfor a whole day, write `00:00-24:00`");
        }
        Ok(Self {
            written: text.into(),
            starts: days.into_iter().map(|day| day * DAY + start).collect(),
            length: if end > start { end - start } else { end + DAY - start },
        })
    }
}

/// Monday is 0. A range may run over the end of the week, as `Fri-Mon` does.
fn days_of(list: &str) -> Option<Vec<i64>> {
    let day = |name: &str| (0..).zip(DAYS).find(|it| it.1.eq_ignore_ascii_case(name.trim()));
    let mut days = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (i64, i64) = (day(first)?.0, day(last)?.0);
        days.extend((0..=(last - first).rem_euclid(7)).map(|later| (first + later) % 7));
    }
    Some(days)
}

fn seconds(time: &str) -> Option<i64> {
    let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
    let seconds = (i64::from(hour) * 60 + i64::from(minute)) * 60;
    (minute < 60 && seconds <= DAY).then_some(seconds)
}
