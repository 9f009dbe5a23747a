//! What dnf knows of a package that rpm doesn't: whether it is held, and why it was installed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use datum_manifests::Resource;
use serde::{Deserialize, Serialize};

use super::locks::Locks;
use super::program::{Client, HISTORY, is_dnf5};
use super::rpm::{Builds, split};
use crate::failure::Failure;
use crate::options::Options;
use crate::package::batch::{Batch, Outcomes};
use crate::package::package;
use crate::provider::Change;
use crate::record::{self, Format, Found};

const DNF5_REASONS: &str = "/usr/lib/sysimage/libdnf5/packages.toml";
const RECORD: &str = "dnf-reasons.json";

pub(super) fn require_versionlock() -> Result<(), Failure> {
    if is_dnf5() || Path::new("/etc/dnf/plugins/versionlock.conf").exists() {
        return Ok(());
    }
    Err(Failure::new("`hold` needs dnf's versionlock plugin, which this host lacks")
        .help("declare Package[python3-dnf-plugin-versionlock], and require it"))
}

pub(super) fn wants_a_hold(resource: &Resource) -> bool {
    package(resource).is_ok_and(|it| it.hold == Some(true)) && !resource.desired.is_absent()
}

/// Sets holds, and marks declared packages as installed by the user.
pub(super) fn set(
    changes: &[Change<'_>],
    batch: &Batch<'_>,
    outcomes: &mut Outcomes,
) -> Result<(), Failure> {
    let dnf = Client::applying(batch.options.action_timeout);
    let (installed, held) = (Builds::installed(batch.options.action_timeout)?, Locks::read().held);
    let automatic = Reasons::read(batch.options)?.automatic;
    let (mut manual, mut unhold, mut hold) = (Vec::new(), Vec::new(), Vec::new());
    for (index, change) in changes.iter().enumerate() {
        let (name, is_installed) =
            (split(change.resource.target.name()).0, installed.has(change.resource.target.name()));
        let stays = is_installed && !change.resource.desired.is_absent();
        let manages_hold = package(change.resource)?.hold.is_some() && outcomes.is_ok(index);
        // A lock names one version, so a new version needs a new lock.
        let is_moved = change.sets("version") || change.sets("state");
        let holds = stays && wants_a_hold(change.resource);
        manual.extend((stays && automatic.contains(name)).then_some((index, name)));
        unhold.extend(
            (manages_hold && held.contains(name) && (is_moved || !holds)).then_some((index, name)),
        );
        hold.extend(
            (manages_hold && holds && (is_moved || !held.contains(name))).then_some((index, name)),
        );
    }
    let by_user = if is_dnf5() { "user" } else { "install" };
    let all = [
        (["mark", by_user], manual),
        (["versionlock", "delete"], unhold),
        (["versionlock", "add"], hold),
    ];
    for (words, due) in all.into_iter().filter(|(_, due)| !due.is_empty()) {
        let (members, names): (Vec<_>, Vec<_>) = due.into_iter().unzip();
        let able = if words[0] == "mark" { Ok(()) } else { require_versionlock() };
        let marked = able.and_then(|()| {
            batch.may_begin()?;
            dnf.ask(&[&words[..], &["--assumeyes"], &names].concat())?.success()
        });
        if let Err(failure) = marked {
            outcomes.fail(members, &failure);
        }
    }
    Ok(())
}

/// The packages that came as dependencies. Starting dnf takes half a second, so its answer is saved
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
    fn saved(options: &Options) -> Option<Self> {
        match record::read(&options.state.join(RECORD)) {
            Ok(Found::Record(saved)) => Some(saved),
            _ => None,
        }
    }

    pub(super) fn read(options: &Options) -> Result<Self, Failure> {
        let files = reason_files().filter_map(|path| fs::metadata(path).ok());
        let stamp: Vec<_> =
            files.map(|it| (it.ino(), it.size(), it.mtime(), it.mtime_nsec())).collect();
        if let Some(saved) = Self::saved(options).filter(|saved| saved.stamp == stamp) {
            return Ok(saved);
        }
        let query = ["repoquery", "--installed", "--queryformat", "%{name}\t%{reason}\n"];
        let listing = Client::read_only(options.action_timeout)?.ask(&query)?.success()?;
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
    pub(super) fn save(options: &Options) {
        if let Some(new) =
            Self::read(options).ok().filter(|new| Self::saved(options).as_ref() != Some(new))
        {
            let _ = record::write(&options.state.join(RECORD), &new);
        }
    }
}
