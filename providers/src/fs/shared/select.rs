//! Finds the few bad changes among many, so that each of them fails alone.

use std::time::{Duration, Instant};

/// Goes through `items` in order, and keeps each one that `check` allows on top of those that are
/// already kept. `check` is given the kept items followed by some new ones.
/// Returns a verdict for each item, which is that of the check that settled it.
///
/// A check may run a program, so all items are tried at once first. The number that are tried
/// together halves after a refusal and doubles after a success. One bad item among n then costs a
/// few times log n checks, and n bad items cost little more than n. If a check takes as long as
/// `timeout`, the remaining items are tried one by one, so that an item that hangs it does so only
/// once more.
pub(super) fn select<'i, I, T: Clone, E>(
    items: &'i [I],
    timeout: Duration,
    mut check: impl FnMut(&[&'i I]) -> Result<T, E>,
) -> Vec<Result<T, E>> {
    let (mut kept, mut verdicts, mut window) = (Vec::new(), Vec::new(), items.len());
    let mut largest_window = items.len();
    while verdicts.len() < items.len() {
        let count = window.min(largest_window).min(items.len() - verdicts.len());
        kept.extend(&items[verdicts.len()..][..count]);
        let started = Instant::now();
        let result = check(&kept);
        if started.elapsed() >= timeout {
            largest_window = 1;
        }
        match result {
            Ok(verdict) => {
                verdicts.extend(std::iter::repeat_n(verdict, count).map(Ok));
                window = count * 2;
            }
            Err(refusal) => {
                kept.truncate(kept.len() - count);
                verdicts.extend((count == 1).then_some(Err(refusal)));
                window = count.div_ceil(2);
            }
        }
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_bad_items_are_refused_in_few_checks() {
        let items = Vec::from_iter(0..1000);
        let one_bad = items.iter().step_by(37).map(|&bad| (vec![bad], 50));
        for (bad, most_checks) in one_bad.chain([(vec![], 1), (items.clone(), 1010)]) {
            let mut checks = 0;
            let verdicts = select(&items, Duration::MAX, |tried| {
                checks += 1;
                if tried.iter().any(|item| bad.contains(item)) { Err(()) } else { Ok(()) }
            });
            assert_eq!(Vec::from_iter((0..1000).filter(|&at| verdicts[at].is_err())), bad);
            assert!(checks <= most_checks, "{checks} checks for {bad:?}");
        }
    }

    #[test]
    fn an_item_that_runs_into_the_timeout_is_tried_only_twice() {
        let (items, mut timeouts) = (Vec::from_iter(0..100), 0);
        let verdicts = select(&items, Duration::ZERO, |tried| {
            timeouts += usize::from(tried.contains(&&3));
            if tried.contains(&&3) { Err(()) } else { Ok(()) }
        });
        assert_eq!((timeouts, verdicts.iter().flatten().count()), (2, 99));
    }

    #[test]
    fn of_two_items_that_clash_the_later_is_refused() {
        let verdicts = select(&[1, 2, 1, 3], Duration::MAX, |tried| {
            if tried.iter().filter(|&&&item| item == 1).count() > 1 { Err(()) } else { Ok(()) }
        });
        assert_eq!(verdicts, [Ok(()), Ok(()), Err(()), Ok(())]);
    }
}
