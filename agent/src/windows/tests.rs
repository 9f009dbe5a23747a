use super::*;

/// In 2027, Berlin skips from 02:00 to 03:00 on 28 March, and has that hour twice on 31 October.
const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

fn time(month_to_minute: &str) -> Timestamp {
    format!("2027-{month_to_minute}Z").parse().unwrap()
}

fn phase(zone: &str, windows: &str, now: &str) -> Phase {
    let windows = Vec::from_iter(windows.split_terminator(';').map(|it| it.parse().unwrap()));
    Phase::at(time(now), &windows, &TimeZone::posix(zone).unwrap())
}

/// Each row has the windows, the time in UTC, and how the windows stand.
fn check(zone: &str, rows: &[(&str, &str, &str)]) {
    for (windows, now, expected) in rows {
        let phase = phase(zone, windows, now);
        let found = phase.ends().map_or("unrestricted".into(), |ends| {
            let word = if phase.is_closed() { "opens" } else { "closes" };
            format!("{word} {}", &ends.to_string()[5..16])
        });
        assert_eq!(found, *expected, "{windows} at {now}");
    }
}

#[test]
fn a_window_may_span_midnight_and_the_end_of_the_week() {
    // The fourth of January is a Monday.
    check(
        "UTC0",
        &[
            ("", "01-04T12:00", "unrestricted"),
            ("00:00-24:00", "01-04T12:00", "unrestricted"),
            ("Sun 02:00-04:00", "01-10T01:59:59.9", "opens 01-10T02:00"),
            ("Sun 02:00-04:00", "01-10T02:00", "closes 01-10T04:00"),
            ("Sun 02:00-04:00", "01-10T04:00", "opens 01-17T02:00"),
            ("Mon-Fri 23:30-00:30", "01-04T00:10", "opens 01-04T23:30"),
            ("Mon-Fri 23:30-00:30", "01-04T23:45", "closes 01-05T00:30"),
            ("Mon-Fri 23:30-00:30", "01-09T00:10", "closes 01-09T00:30"),
            ("Mon-Fri 23:30-00:30", "01-09T23:45", "opens 01-11T23:30"),
            ("Sun 23:00-01:00", "01-04T00:10", "closes 01-04T01:00"),
            ("Fri-Mon 00:00-24:00", "01-08T09:00", "closes 01-12T00:00"),
            ("tue, Thu 9:00-10:00", "01-05T11:00", "opens 01-07T09:00"),
            ("Mon 01:00-03:00;Mon 02:00-05:00", "01-04T01:30", "closes 01-04T05:00"),
        ],
    );
}

#[test]
fn a_window_follows_the_local_clock_through_daylight_saving_time() {
    check(
        BERLIN,
        &[
            ("Sun 02:00-04:00", "03-20T12:00", "opens 03-21T01:00"),
            ("Sun 02:00-04:00", "03-29T12:00", "opens 04-04T00:00"),
            // The missing hour shortens a window, or swallows it.
            ("Sun 02:30-04:00", "03-27T12:00", "opens 03-28T01:00"),
            ("Sun 02:30-04:00", "03-28T01:00", "closes 03-28T02:00"),
            ("Sun 01:00-02:30", "03-28T00:30", "closes 03-28T01:00"),
            ("Sun 02:00-03:00", "03-21T02:00", "opens 04-04T00:00"),
            // The doubled hour lengthens a window, or repeats it.
            ("Sun 02:00-04:00", "10-31T00:00", "closes 10-31T03:00"),
            ("Sun 02:00-02:30", "10-31T00:10", "closes 10-31T00:30"),
            ("Sun 02:00-02:30", "10-31T00:40", "opens 10-31T01:00"),
        ],
    );
}

#[test]
fn a_clock_that_jumps_during_a_pass_can_close_a_window_but_opens_none() {
    let at = |now| phase("UTC0", "Sun 02:00-04:00", now);
    let until = |opening| Some(Wait { until: Some(time(opening)) });
    assert_eq!(at("01-10T03:00").wait(time("01-10T03:59")), None);
    assert_eq!(at("01-10T03:00").wait(time("01-10T04:00")), until("01-17T02:00"));
    assert_eq!(at("01-10T01:00").wait(time("01-10T03:00")), until("01-10T02:00"));
}

#[test]
fn a_wrong_window_is_refused() {
    for wrong in [
        "",
        "Sun",
        "Sunday 02:00-04:00",
        "Mon- 02:00-04:00",
        "Sun 02:00",
        "Sun 2-4",
        "Sun 02:60-04:00",
        "Sun 24:00-01:00",
        "Sun 02:00-24:01",
        "Sun 02:00-02:00",
    ] {
        assert!(wrong.parse::<Window>().is_err(), "{wrong}");
    }
}
