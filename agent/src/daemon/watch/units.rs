//! Follows systemd's units, and connects again whenever systemd hangs up.

use std::time::Duration;

use datum_providers::UnitEvents;

use super::interests::Dispatcher;
use crate::daemon::problems::Subject;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// One or two failures only mean that systemd is being upgraded.
const FAILURES_BEFORE_A_WARNING: u32 = 3;

pub(super) fn listen(dispatcher: &Dispatcher) {
    let mut failures = 0_u32;
    while !dispatcher.inbox.is_stopping() {
        match UnitEvents::connect() {
            Ok(mut events) => {
                failures = 0;
                dispatcher.set_problem(Subject::UnitEvents, None);
                // Any unit may have changed while nobody was listening.
                dispatcher.unit_changed(None);
                while let Ok(unit) = events.wait() {
                    dispatcher.unit_changed(unit.as_deref());
                }
            }
            Err(failure) => {
                failures = failures.saturating_add(1);
                if failures >= FAILURES_BEFORE_A_WARNING {
                    let warning = format!("changes to units may be found late: {failure}");
                    dispatcher.set_problem(Subject::UnitEvents, Some(warning));
                    // Without events, looking is the only way to find a change.
                    dispatcher.unit_changed(None);
                }
            }
        }
        let retry = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures));
        std::thread::sleep(retry.min(LONGEST_RETRY));
    }
}
