//! Blocks: some lines of a file, with every byte outside their markers left alone.

use std::io::Read;
use std::path::Path;

use datum_manifests::{Account, Block, Content, Digest, Mode, Resource, Target, Value};

use super::path::entry::{FileType, OpenEntry};
use super::path::metadata;
use super::path::metadata::Inherit;
use super::path::walk::Parent;
use super::spec::PathSpec;
use super::splice::{Place, find, restored, spliced};
use super::write::action::{Purpose, Request};
use super::{Filesystem, write};
use crate::failure::{Failure, Obstacle, Until, clear};
use crate::provider::{Forecast, Observation, Outcome, Pass};

/// A block's file, as it was read.
struct Reading {
    bytes: Vec<u8>,
    found: OpenEntry,
    place: Option<Place>,
}

/// A block's file, as it was before a change that is being rolled back.
pub(super) struct Earlier {
    pub(super) bytes: Vec<u8>,
    /// Who had access to the file, if it was sensitive.
    pub(super) private: Option<Access>,
}

pub(super) struct Access {
    pub(super) owner: Account,
    pub(super) group: Account,
    pub(super) mode: Mode,
    pub(super) acl: Option<Vec<u8>>,
}

/// One Block, with the provider that reads and writes its file.
pub(super) struct Part<'a> {
    files: &'a Filesystem<'a>,
    block: &'a Block,
    name: &'a str,
    spec: PathSpec<'a>,
}

impl<'a> Part<'a> {
    pub(super) fn of(files: &'a Filesystem<'a>, resource: &'a Resource) -> Option<Self> {
        let datum_manifests::Desired::Block(block) = &*resource.desired else { return None };
        Some(Self {
            files,
            block,
            name: resource.reference.name(),
            spec: PathSpec::of(resource).ok()?,
        })
    }

    /// A block that a checkpoint names. The manifest may no longer declare it.
    pub(super) fn undeclared(files: &'a Filesystem<'a>, block: &'a Block, name: &'a str) -> Self {
        Self { files, block, name, spec: PathSpec::plain(block.path.as_path(), FileType::File) }
    }

    /// Whether this block has put a secret into the file at `real_path`.
    pub(super) fn has_secret_in(&self, real_path: &Path) -> bool {
        self.spec.sensitive
            && self.spec.path.file_name() == real_path.file_name()
            && self.read().is_ok_and(|(reading, real, _)| {
                *real_path == *real && reading.is_some_and(|reading| reading.place.is_some())
            })
    }

    /// Puts this block back as the `earlier` file had it, and leaves every other line as it is now.
    pub(super) fn restore(&self, earlier: &Earlier, pass: &dyn Pass) -> Result<(), Failure> {
        // A Block makes no file, so a file that someone has removed stays removed.
        let (Some(now), _, is_sensitive) = self.read()? else { return Ok(()) };
        let path = self.spec.path.display();
        let bytes = restored(self.block, self.name, &earlier.bytes, &now.bytes).map_err(|why| {
            Failure::new(format!(
                "the kept copy of the block {} in {path} is damaged: {why}",
                self.name
            ))
        })?;
        if bytes == now.bytes {
            return Ok(());
        }
        let (content, mut spec) = (Content::bytes(bytes), self.spec);
        let had_block = matches!(find(self.block, self.name, &earlier.bytes), Ok(Some(_)));
        let private = earlier.private.as_ref().filter(|_| had_block);
        (spec.content, spec.sensitive) = (Some(&content), is_sensitive || private.is_some());
        let (mut inherit, mut acl) = (Inherit::Everything, None);
        // The old lines may hold a secret, so they return under the access that they had.
        if let Some(access) = private {
            (spec.owner, spec.group) = (Some(&access.owner), Some(&access.group));
            (spec.mode, acl) = (Some(access.mode), access.acl.as_deref());
            inherit = Inherit::SecurityLabel;
        }
        let (based_on, purpose) = (Some(now.found.stat), Purpose::Rollback { acl });
        let request = Request { based_on, inherit, purpose, ..Request::write(spec) };
        write::apply(&[request], self.files.planner(), pass)
            .into_iter()
            .try_for_each(|it| it.map(drop))
    }

    /// The file if it is there, its real path, and whether anything in it is sensitive.
    fn read(&self) -> Result<(Option<Reading>, String, bool), Failure> {
        let location = self.spec.locate(&mut self.files.walker(), self.files.options)?;
        let is_sensitive = self.spec.sensitive || self.files.sensitive.holds(&location.real_path);
        let (real, path) = (location.real_path.to_string_lossy().into(), self.spec.path.display());
        let (Parent::Open(directory), Some(_)) = (&location.parent, location.stat) else {
            return Ok((None, real, is_sensitive));
        };
        let failed = |error| self.spec.failed("read", error);
        let (found, mut bytes) = (
            OpenEntry::open(directory, self.spec.name(), FileType::File).map_err(failed)?,
            Vec::new(),
        );
        if (&found.file).take(Block::LARGEST + 1).read_to_end(&mut bytes).map_err(failed)? as u64
            > Block::LARGEST
        {
            return Err(Failure::new(format!(
                "{path} is over the limit of 16 MiB for a file with a block"
            )));
        }
        if bytes.contains(&0) {
            return Err(Failure::new(format!("{path} is not text that lines can be added to"))
                .help("it is binary, or UTF-16"));
        }
        let place = find(self.block, self.name, &bytes).map_err(|why| {
            Failure::new(format!("the block {} in {path} is damaged: {why}", self.name)).help(
                "nothing was changed; fix its BEGIN and END lines by hand, or remove the block",
            )
        })?;
        Ok((Some(Reading { bytes, found, place }), real, is_sensitive))
    }

    /// What is to stand between the markers.
    fn body(&self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(content) = self.spec.content else { return Ok(None) };
        let mut bytes = Vec::new();
        match self.spec.secret(self.files.options)? {
            Some(secret) => bytes.extend(secret.bytes()),
            None => content
                .write_to(&mut bytes)
                .map_err(|error| self.spec.failed("make a block for", error))?,
        }
        self.block
            .lines(bytes)
            .map(Some)
            .map_err(|fault| Failure::new(format!("with its secrets, the content {fault}")))
    }

    pub(super) fn observe(&self) -> Result<Observation, Failure> {
        let (wanted, (reading, real, is_sensitive)) = (self.body()?, self.read()?);
        let mut observation = Observation::absent();
        if let Some(Reading { bytes, found, place: Some(place) }) = reading {
            let held = &bytes[place.body];
            let content = match is_sensitive {
                true => Value::Sensitive { as_declared: wanted.as_deref() == Some(held) },
                false => Value::Content(Digest::of(held)),
            };
            observation = Observation::present()
                .with("content", content)
                .with("comment", Value::Text(place.comment));
            if self.spec.sensitive {
                metadata::observe_acl(&found.file, &mut observation);
            }
        }
        observation.identity =
            (*self.spec.path != *real).then(|| Target::Block(format!("{real}#{}", self.name)));
        Ok(observation)
    }

    pub(super) fn content(&self) -> Option<Vec<u8>> {
        let (reading, _, is_sensitive) = self.read().ok()?;
        reading.filter(|_| !is_sensitive).and_then(|it| Some(it.bytes[it.place?.body].to_vec()))
    }

    /// Hands `then` the task of rewriting the whole file.
    fn with_task<T>(&self, then: impl FnOnce(Request<'_>) -> T) -> Result<T, Obstacle> {
        let (body, (reading, real, is_sensitive)) = (self.body()?, self.read()?);
        let path = self.spec.path.display();
        let Reading { bytes, found: OpenEntry { stat, .. }, place } = reading.ok_or_else(|| {
            Failure::new(format!("{path} does not exist"))
                .help("a Block makes no file; require the Package that brings it, or a File with no content")
                .until(Until::AnyChanges(vec![Target::Path(path.to_string()), Target::Path(real)]), &[])
        })?;
        if self.spec.sensitive && body.is_some() && stat.st_mode & 0o004 != 0 {
            return Err(Failure::new(format!(
                "everyone can read {path}, and it is to hold a secret"
            ))
            .help("require a File with no content that gives it a `mode`")
            .because_of("unsafe-mode")
            .until(Until::AnyChanges(vec![Target::Path(path.to_string())]), &[]));
        }
        let whole =
            Content::bytes(spliced(self.block, self.name, &bytes, place.as_ref(), body.as_deref()));
        let mut spec = self.spec;
        // Another block's secret is still in there.
        (spec.content, spec.absent, spec.sensitive) = (Some(&whole), false, is_sensitive);
        // Only a block that brings a secret can show it to someone new.
        let inherit =
            if self.spec.sensitive { Inherit::SecurityLabel } else { Inherit::Everything };
        Ok(then(Request { based_on: Some(stat), inherit, ..Request::write(spec) }))
    }

    pub(super) fn forecast(&self) -> Forecast {
        let forecast = |request: Request<'_>| match self.files.planner().plan(request) {
            Ok(action) => Forecast { notes: action.forecast_notes(), ..Forecast::default() },
            Err(obstacles) => Forecast { obstacles, ..Forecast::default() },
        };
        self.with_task(forecast).unwrap_or_else(Forecast::refused)
    }

    pub(super) fn apply(&self, pass: &dyn Pass) -> Outcome {
        let outcomes =
            self.with_task(|request| write::apply(&[request], self.files.planner(), pass));
        let outcomes = outcomes.or_else(|obstacle| clear(vec![obstacle]).map(|()| Vec::new()))?;
        Ok(outcomes.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }
}
