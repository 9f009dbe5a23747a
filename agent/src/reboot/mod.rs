//! Reboots: what calls for one, whether the agent may make it, and the lock that spaces them out.
//!
//! `decide` and `record` are pure. `procedure` carries their decisions out.

mod decide;
mod etcd;
mod lock;
mod procedure;
mod record;
#[cfg(test)]
mod tests;

use datum_providers::Failure;
use datum_providers::reboot::{self, Signals};

pub(crate) use self::decide::{Decision, Health, Situation, decide};
pub(crate) use self::lock::{Holder, RebootLock};
pub(crate) use self::procedure::{Rebooter, may_hold_a_slot};
pub(crate) use self::record::Record;
use crate::settings::Settings;
use crate::state::{StateDirectory, boot_id};

/// What calls for a reboot, by name. Each cause has a mark, by which it is recognised if it comes
/// back.
pub(crate) type Causes = Signals;

/// Returns the changes and the distribution's signals that call for a reboot.
pub(crate) fn causes(settings: &Settings, state: &StateDirectory) -> Result<Causes, Failure> {
    let mut causes = reboot::signals(settings.action_timeout)?;
    let ledger = state.ledger(&mut Vec::new())?;
    if ledger.mentions_a_reboot() {
        for (cause, mark) in ledger.reboots_owed(&boot_id()) {
            causes.insert(cause.into(), mark.map(|it| it.hex()).unwrap_or_default());
        }
    }
    Ok(causes)
}

pub(crate) fn names(causes: &Causes) -> String {
    crate::report::first_few(&Vec::from_iter(causes.keys().map(String::as_str)))
}
