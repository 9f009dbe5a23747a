//! Decides which backed-up versions stay. Nothing here touches the disk.

use std::collections::HashSet;

/// How many bytes of content stay. Content that several versions share counts once.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// For the newest versions, of whatever path.
    pub(super) newest: u64,
    /// For older versions that are the first of their path: what the host had before datum.
    pub(super) first_versions: u64,
}

/// One version, reduced to hashes so that a million of them fit in 32 MB.
pub(super) struct Entry {
    pub(super) object: u64,
    pub(super) path: u64,
    /// Covers the path, content, owner and mode: everything but the time.
    pub(super) state: u64,
    pub(super) size: u64,
}

/// The start of an object's name. If two objects share it, one of them only stays longer.
pub(super) fn object_key(name: &str) -> Option<u64> {
    u64::from_str_radix(name.get(..16)?, 16).ok()
}

/// Says for each entry, oldest first, whether it stays. The last `spared` entries always do.
pub(super) fn select(entries: &[Entry], spared: usize, budget: Budget) -> Vec<bool> {
    let (mut stays, mut objects) = (vec![false; entries.len()], HashSet::new());
    let mut spent: u64 = 0;
    // The version that crosses the limit stays too, because part of it is within the limit.
    for (age, (entry, stays)) in entries.iter().zip(&mut stays).rev().enumerate() {
        if age >= spared && spent >= budget.newest {
            break;
        }
        if objects.insert(entry.object) {
            spent = spent.saturating_add(entry.size);
        }
        *stays = true;
    }
    let mut left = budget.first_versions;
    for (index, is_first) in firsts(entries).into_iter().enumerate().rev() {
        let entry = &entries[index];
        let cost = if objects.contains(&entry.object) { 0 } else { entry.size };
        if is_first && !stays[index] && cost <= left {
            left -= cost;
            objects.insert(entry.object);
            stays[index] = true;
        }
    }
    stays
}

/// Drops each entry that a later one repeats, unless it is the first of its path. Repeats cost no
/// content, so without this a file that keeps drifting would grow the index for ever.
pub(super) fn drop_repeats(entries: &[Entry], stays: &mut [bool]) {
    let mut later = HashSet::new();
    for ((entry, stays), is_first) in entries.iter().zip(stays).zip(firsts(entries)).rev() {
        *stays = *stays && (later.insert(entry.state) || is_first);
    }
}

/// Counts the paths of which no version stays.
pub(super) fn paths_lost(entries: &[Entry], stays: &[bool]) -> usize {
    let paths = |wanted: bool| {
        let matching = entries.iter().zip(stays).filter(move |(_, stays)| **stays == wanted);
        matching.map(|(entry, _)| entry.path)
    };
    let mut lost: HashSet<_> = paths(false).collect();
    paths(true).for_each(|path| _ = lost.remove(&path));
    lost.len()
}

fn firsts(entries: &[Entry]) -> Vec<bool> {
    let mut seen = HashSet::new();
    entries.iter().map(|entry| seen.insert(entry.path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Budget = Budget { newest: 100, first_versions: 100 };

    fn entry(path: u64, object: u64, size: u64) -> Entry {
        Entry { object, path, state: path * 1000 + object, size }
    }

    #[test]
    fn first_versions_never_crowd_out_the_newest() {
        let entries = [entry(1, 1, 100), entry(2, 2, 100), entry(2, 3, 60), entry(2, 4, 40)];
        let stays = select(&entries, 1, BUDGET);
        assert_eq!(stays, [false, true, true, true]);
        assert_eq!(paths_lost(&entries, &stays), 1);
    }

    #[test]
    fn shared_content_counts_once() {
        let entries = [entry(1, 1, 9), entry(1, 2, 9), entry(2, 3, 90), entry(3, 3, 90)];
        assert_eq!(select(&entries, 1, BUDGET), [true; 4]);
    }
}
