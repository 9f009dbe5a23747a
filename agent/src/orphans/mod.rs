//! What the configured source manages, and what it once managed and has left on the host.

mod existence;

use std::collections::HashSet;
use std::fs;

use datum_manifests::{Kind, Manifest, Reference, Resource};
use datum_providers::Failure;
use datum_providers::record::{self, Format};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::existence::{Existence, look_for};
use crate::engine::Selection;
use crate::report::Mode;
use crate::state::ledger::debt_key;
use crate::state::{Locked, StateDirectory};

pub(crate) const NOTICE: &str = "no longer managed; it stays on the host";

const RECORD: &str = "managed.json";
/// This file names the manifest that the record is up to date with, so that a pass over the same
/// manifest need not read the record.
const STAMP: &str = "managed.digest";
const MAX_NOTICES: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    format: Format,
    managed: Vec<Managed>,
    pub(crate) orphans: Vec<Managed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Managed {
    #[serde(rename = "ref")]
    pub(crate) reference: Reference,
    pub(crate) target: String,
    /// This identifies the target, so that renaming a document leaves nothing behind.
    key: String,
    fields: Map<String, Value>,
}

impl Managed {
    fn of(resource: &Resource) -> Self {
        Self {
            reference: resource.reference.clone(),
            target: resource.target.name().into(),
            key: debt_key(&resource.target).into(),
            fields: resource.identifying_fields(),
        }
    }
}

impl Record {
    pub(crate) fn read(
        state: &StateDirectory,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        Ok(state.read(RECORD, set_aside, warnings)?.unwrap_or_default())
    }

    pub(crate) fn save(&self, state: &Locked) -> Result<(), Failure> {
        record::write(&state.path().join(RECORD), self)
    }

    /// Takes in a manifest, and returns how many orphans it adds at the end of the list.
    fn follow(&mut self, manifest: &Manifest, may_change: impl Fn(usize) -> bool) -> usize {
        let resources = manifest.resources();
        let key_of = |resource: &Resource| debt_key(&resource.target).into_owned();
        let declared: HashSet<_> = resources.iter().map(key_of).collect();
        let is_managed = |&at: &usize| may_change(at) && resources[at].leaves_something_behind();
        let managed = (0..resources.len()).filter(is_managed).map(|at| Managed::of(&resources[at]));
        let mut managed = Vec::from_iter(managed);
        // A pass runs no extension to look for an orphan, so it trusts that these get removed.
        let removed = resources.iter().enumerate().filter(|(at, it)| {
            may_change(*at)
                && it.desired.is_absent()
                && matches!(it.reference.kind(), Kind::Custom(_))
        });
        let mut replaced: HashSet<_> = removed.map(|(_, it)| key_of(it)).collect();
        replaced.extend(managed.iter().map(|it| it.key.clone()));

        let is_declared = |it: &Managed| declared.contains(&it.key);
        let (back, orphans): (Vec<_>, Vec<_>) = self.orphans.drain(..).partition(is_declared);
        let (staying, left): (Vec<_>, Vec<_>) = self.managed.drain(..).partition(is_declared);
        // A target that is now only observed, or is yet to be removed, may still be left behind.
        managed.extend(back.into_iter().chain(staying).filter(|it| !replaced.contains(&it.key)));
        let count = left.len();
        (self.managed, self.orphans) = (managed, orphans.into_iter().chain(left).collect());
        count
    }
}

/// The orphans that a pass is the first to miss.
pub(crate) struct Departures {
    record: Record,
    count: usize,
}

impl Departures {
    /// Records what a pass is about to manage. That comes first, so that a kill loses nothing.
    pub(crate) fn record(
        manifest: &Manifest,
        mode: Mode,
        selection: &Selection,
        state: &Locked,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Failure> {
        let path = state.path().join(STAMP);
        let stamp = |mode: Mode| format!("{} {}\n", manifest.digest(), mode.word());
        let found = crate::paths::read(&path).unwrap_or_default();
        if [mode, Mode::Enforce].into_iter().any(|mode| found == stamp(mode).as_bytes()) {
            return Ok(None);
        }
        let mut record = Record::read(state.directory(), true, warnings)?;
        let count = record.follow(manifest, |at| mode == Mode::Enforce && selection.has(at));
        // A stamp that is missing only makes the next pass repeat this work, so errors are ignored.
        let _ = fs::remove_file(&path);
        record.save(state)?;
        let is_whole = (0..manifest.resources().len()).all(|at| selection.has(at));
        let _ = fs::write(path, stamp(if is_whole { mode } else { Mode::Observe }));
        Ok((count > 0).then_some(Self { record, count }))
    }

    /// Names the new orphans that are still there after the pass, which may have purged some.
    pub(crate) fn notices(self, options: &datum_providers::Options, state: &Locked) -> Vec<String> {
        let Self { mut record, count } = self;
        let found = look_for(&record.orphans, None, options);
        let new = record.orphans.iter().zip(&found).skip(found.len().saturating_sub(count));
        let mut staying = new.filter(|(_, found)| **found != Existence::Gone);
        let notice = |(it, _): (&Managed, _)| format!("{} ({}): {NOTICE}", it.reference, it.target);
        let mut notices = Vec::from_iter(staying.by_ref().take(MAX_NOTICES).map(notice));
        let more = staying.count();
        if more > 0 {
            notices.push(format!("{more} more are no longer managed; `datum orphans` lists them"));
        }
        if found.contains(&Existence::Gone) {
            let mut found = found.iter();
            record.orphans.retain(|_| found.next() != Some(&Existence::Gone));
            notices.extend(record.save(state).err().map(|failure| failure.to_string()));
        }
        notices
    }
}
