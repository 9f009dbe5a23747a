//! What dnf knows of a package that rpm doesn't: whether it is held, and why it was installed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::program::{Dnf, HISTORY, is_dnf5};
use crate::failure::Failure;
use crate::options::Options;
use crate::record::{self, Format, Found};

pub(super) const LOCK_LISTS: [&str; 2] =
    ["/etc/dnf/plugins/versionlock.list", "/etc/dnf/versionlock.toml"];
const DNF5_REASONS: &str = "/usr/lib/sysimage/libdnf5/packages.toml";
const RECORD: &str = "dnf-reasons.json";

pub(super) fn require_versionlock() -> Result<(), Failure> {
    if is_dnf5() || Path::new("/etc/dnf/plugins/versionlock.conf").exists() {
        return Ok(());
    }
    Err(Failure::new("`hold` needs dnf's versionlock plugin, which this host lacks")
        .help("declare Package[python3-dnf-plugin-versionlock], and require it"))
}

/// The names that versionlock holds.
pub(super) fn held() -> BTreeSet<String> {
    let text = fs::read_to_string(LOCK_LISTS[usize::from(is_dnf5())]).unwrap_or_default();
    if is_dnf5() { locks_of_dnf5(&text) } else { locks_of_dnf4(&text) }
}

/// Lines of `name-epoch:version-release.*`, or with the epoch first. After `!` one bars a version.
fn locks_of_dnf4(text: &str) -> BTreeSet<String> {
    let locks = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
    let name = |lock: &str| Some(lock.rsplitn(3, '-').nth(2)?.rsplit(':').next()?.into());
    locks.filter_map(name).collect()
}

/// An entry whose comparator is `=` holds a package; `!=` only bars a version.
fn locks_of_dnf5(text: &str) -> BTreeSet<String> {
    let name = |entry: &str| {
        let pairs = entry.lines().filter_map(|line| line.split_once('='));
        let pairs = Vec::from_iter(pairs.map(|(key, value)| (key.trim(), value.split('"').nth(1))));
        let name = pairs.iter().find(|(key, _)| *key == "name")?.1?;
        pairs.contains(&("comparator", Some("="))).then(|| name.into())
    };
    text.split("[[packages]]").filter_map(name).collect()
}

/// The packages that came as dependencies. Starting dnf takes half a second, so its answer is kept
/// for as long as the files that it answers from stay as they are.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Reasons {
    format: Format,
    stamp: Vec<(u64, u64, i64, i64)>,
    pub(super) automatic: BTreeSet<String>,
}

pub(super) fn reason_files() -> impl Iterator<Item = &'static str> {
    HISTORY.into_iter().chain([DNF5_REASONS])
}

impl Reasons {
    fn kept(options: &Options) -> Option<Self> {
        match record::read(&options.state.join(RECORD)) {
            Ok(Found::Record(kept)) => Some(kept),
            _ => None,
        }
    }

    pub(super) fn read(options: &Options) -> Result<Self, Failure> {
        let files = reason_files().filter_map(|path| fs::metadata(path).ok());
        let stamp: Vec<_> =
            files.map(|it| (it.ino(), it.size(), it.mtime(), it.mtime_nsec())).collect();
        if let Some(kept) = Self::kept(options).filter(|kept| kept.stamp == stamp) {
            return Ok(kept);
        }
        let query = ["repoquery", "--installed", "--queryformat", "%{name}\t%{reason}\n"];
        let listing = Dnf::read_only(options.action_timeout)?.ask(&query)?.success()?;
        let rows = listing.lines().filter_map(|line| line.split_once('\t'));
        let automatic =
            rows.filter(|(_, reason)| reason.to_ascii_lowercase().contains("dependency"));
        Ok(Self {
            format: Format,
            stamp,
            automatic: automatic.map(|(name, _)| name.into()).collect(),
        })
    }

    /// Only under the pass's lock. It merely spares time, so a failure is of no account.
    pub(super) fn keep(options: &Options) {
        if let Some(new) =
            Self::read(options).ok().filter(|new| Self::kept(options).as_ref() != Some(new))
        {
            let _ = record::write(&options.state.join(RECORD), &new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barred_version_is_no_hold() {
        let four = "# Added\nmy-lib-0:1.2-3.el9.*\n1:old-style-2-1.*\n!barred-0:1-1.*\n";
        assert_eq!(Vec::from_iter(locks_of_dnf4(four)), ["my-lib", "old-style"]);
        let entry = |name, comparator| {
            format!(
                "[[packages]]\nname = \"{name}\"\n[[packages.conditions]]\nkey = \"evr\"\ncomparator = \"{comparator}\"\n"
            )
        };
        let five = format!("version = \"1.0\"\n{}{}", entry("held", "="), entry("barred", "!="));
        assert_eq!(Vec::from_iter(locks_of_dnf5(&five)), ["held"]);
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "lib-0:1-1.*\n[[packages]]\nname = \"a\"\ncomparator = \"=\"\n";
        crate::fuzz::survives(sample, |text| drop((locks_of_dnf4(text), locks_of_dnf5(text))));
    }
}
