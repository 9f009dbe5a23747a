//! Sets holds and manual marks with `apt-mark`.

use super::dpkg::Database;
use super::index::EXACT;
use crate::command;
use crate::failure::Failure;
use crate::package::batch::{Batch, Outcomes};
use crate::package::package;
use crate::provider::Change;

pub(super) fn set(
    changes: &[Change<'_>],
    batch: &Batch<'_>,
    outcomes: &mut Outcomes,
) -> Result<(), Failure> {
    let timeout = batch.options.action_timeout;
    let database = Database::read(timeout)?;
    for verb in ["manual", "hold", "unhold"] {
        let due = |(_, change): &(usize, &Change<'_>)| is_due(verb, change, &database);
        let (members, names): (Vec<_>, Vec<_>) = changes
            .iter()
            .enumerate()
            .filter(due)
            .map(|(index, it)| (index, it.resource.target.name()))
            .unzip();
        if names.is_empty() {
            continue;
        }
        let mut mark = command::program("apt-mark");
        mark.args([verb, EXACT[0], "--"]).args(names);
        // If all these changes have failed, a wait may have timed out and would do so again.
        let ready = if members.iter().any(|&index| outcomes.is_ok(index)) {
            batch.wait()
        } else if batch.has_left_one_running() {
            continue;
        } else {
            batch.may_begin()
        };
        if let Err(failure) = ready.and_then(|()| command::run(&mut mark, timeout)?.success()) {
            outcomes.fail(members, &failure);
        }
    }
    Ok(())
}

fn is_due(verb: &str, change: &Change<'_>, database: &Database) -> bool {
    let name = change.resource.target.name();
    let hold = package(change.resource).ok().and_then(|desired| desired.hold);
    let due = match verb {
        "manual" => database.is_automatic(name),
        "hold" => hold == Some(true) && !database.is_held(name),
        _ => hold == Some(false) && database.is_held(name),
    };
    due && database.get(name).is_some() && !change.resource.desired.is_absent()
}
