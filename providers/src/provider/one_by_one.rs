//! `forecast` and `apply` for a provider that checks each change and then makes it on its own.
//! Both take the same check, so that a plan refuses what a pass would refuse.

use super::{ApplyContext, Change, Forecast, Outcome};
use crate::failure::{Failure, Obstacle};

/// `check` returns the notes about a change that may go ahead.
pub(crate) fn forecast(
    changes: &[Change<'_>],
    check: impl Fn(&Change<'_>) -> Result<Vec<String>, Obstacle>,
) -> Vec<Forecast> {
    let forecast = |change| match check(change) {
        Ok(notes) => Forecast { notes, ..Forecast::default() },
        Err(obstacle) => Forecast::refused(obstacle),
    };
    changes.iter().map(forecast).collect()
}

pub(crate) fn apply(
    changes: &[Change<'_>],
    context: &dyn ApplyContext,
    check: impl Fn(&Change<'_>) -> Result<Vec<String>, Obstacle>,
    set: impl Fn(&Change<'_>) -> Result<(), Failure>,
) -> Vec<Outcome> {
    let apply = |change| {
        context.may_begin()?;
        let notes = check(change).map_err(|obstacle| obstacle.failure)?;
        set(change).map(|()| notes)
    };
    changes.iter().map(apply).collect()
}
