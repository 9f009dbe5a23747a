//! Blocks: some lines of a file, with every byte outside their markers left alone.

use std::io::Read;
use std::ops::Range;

use datum_manifests::{Block, Content, Digest, Resource, Target, Value};
use nix::sys::stat::FileStat;

use super::found::{Found, Sort};
use super::inode::Inode;
use super::job::Task;
use super::walk::Parent;
use super::{Filesystem, apply};
use crate::failure::{Failure, Obstacle, Until, clear};
use crate::provider::{Forecast, Observation, Outcome, Pass};

/// Where a block stands in its file.
#[derive(Debug, PartialEq)]
struct Place {
    /// With its markers.
    whole: Range<usize>,
    body: Range<usize>,
    comment: String,
}

/// The error says what is wrong with the markers. Guessing could take someone else's lines.
fn find(block: &Block, name: &str, file: &[u8]) -> Result<Option<Place>, String> {
    // The block that the line is in, with its number and bytes; and ours, once it has ended.
    let (mut open, mut found, mut at) = (None::<(&str, usize, Range<usize>, &str)>, None, 0);
    for (index, line) in file.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let (bytes, number) = (at..at + line.len(), index + 1);
        at = bytes.end;
        let Some(marker) = block.marker(line) else { continue };
        let is_ours = marker.name == name;
        match open.take() {
            None if is_ours && found.is_some() => {
                return Err(format!("line {number} has a second marker of it"));
            }
            None if marker.begins => open = Some((marker.name, number, bytes, marker.comment)),
            None if is_ours => return Err(format!("line {number} ends it, but no line begins it")),
            Some((begun, _, first, comment)) if begun == marker.name && !marker.begins => {
                let place = || Place {
                    whole: first.start..bytes.end,
                    body: first.end..bytes.start,
                    comment: comment.into(),
                };
                found = is_ours.then(place).or(found);
            }
            Some((begun, since, ..)) if begun == name => {
                return Err(format!(
                    "line {since} begins it, but line {number} has another marker before its end"
                ));
            }
            // Another block's damage is that one's to tell.
            Some(_) if is_ours && (found.is_some() || !marker.begins) => {
                return Err(format!("line {number} has a stray marker of it"));
            }
            _ => open = marker.begins.then_some((marker.name, number, bytes, marker.comment)),
        }
    }
    match open.filter(|(begun, ..)| *begun == name) {
        Some((_, since, ..)) => Err(format!("line {since} begins it, but no line ends it")),
        None => Ok(found),
    }
}

/// The file with the block as `body` has it, or without the block.
fn spliced(
    block: &Block,
    name: &str,
    file: &[u8],
    place: Option<&Place>,
    body: Option<&[u8]>,
) -> Vec<u8> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let first = if file.starts_with(BOM) { BOM.len() } else { 0 };
    let spot = if block.goes_first() { first } else { file.len() };
    let whole = place.map_or(spot..spot, |place| place.whole.start.max(first)..place.whole.end);
    let mut bytes = file[..whole.start].to_vec();
    if let Some(body) = body {
        let marker = |word| format!("{} {word} datum {name}\n", block.comment());
        // A last line that has no end of its own must not run into the marker.
        bytes.extend(bytes[first..].last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        bytes.extend([marker("BEGIN").as_bytes(), body, marker("END").as_bytes()].concat());
    }
    bytes.extend(&file[whole.end..]);
    bytes
}

/// A block's file, as it was read.
struct Reading {
    bytes: Vec<u8>,
    stat: FileStat,
    place: Option<Place>,
}

/// One Block, with the provider that reads and writes its file.
pub(super) struct Part<'a> {
    files: &'a Filesystem<'a>,
    block: &'a Block,
    name: &'a str,
    inode: Inode<'a>,
}

impl<'a> Part<'a> {
    pub(super) fn of(files: &'a Filesystem<'a>, resource: &'a Resource) -> Option<Self> {
        let datum_manifests::Desired::Block(block) = &*resource.desired else { return None };
        Some(Self {
            files,
            block,
            name: resource.reference.name(),
            inode: Inode::of(resource).ok()?,
        })
    }

    /// The file if it is there, its real path, and whether anything in it is sensitive.
    fn read(&self) -> Result<(Option<Reading>, String, bool), Failure> {
        let site = self.inode.locate(&mut self.files.walker(), self.files.options)?;
        let is_sensitive = self.inode.sensitive || self.files.sensitive.holds(&site.real_path);
        let (real, path) = (site.real_path.to_string_lossy().into(), self.inode.path.display());
        let (Parent::Open(folder), Some(_)) = (&site.parent, site.stat) else {
            return Ok((None, real, is_sensitive));
        };
        let failed = |error| self.inode.failed("read", error);
        let (found, mut bytes) =
            (Found::open(folder, self.inode.name(), Sort::File).map_err(failed)?, Vec::new());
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
                "nothing was changed; mend its BEGIN and END lines by hand, or remove the block",
            )
        })?;
        Ok((Some(Reading { bytes, stat: found.stat, place }), real, is_sensitive))
    }

    /// What is to stand between the markers.
    fn body(&self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(content) = self.inode.content else { return Ok(None) };
        let mut bytes = Vec::new();
        match self.inode.secret(self.files.options)? {
            Some(secret) => bytes.extend(secret.bytes()),
            None => content
                .write_to(&mut bytes)
                .map_err(|error| self.inode.failed("make a block for", error))?,
        }
        self.block
            .lines(bytes)
            .map(Some)
            .map_err(|fault| Failure::new(format!("with its secrets, the content {fault}")))
    }

    pub(super) fn observe(&self) -> Result<Observation, Failure> {
        let (wanted, (reading, real, is_sensitive)) = (self.body()?, self.read()?);
        let mut observation = Observation::absent();
        if let Some(Reading { bytes, place: Some(place), .. }) = reading {
            let held = &bytes[place.body];
            let content = match is_sensitive {
                true => Value::Sensitive { as_declared: wanted.as_deref() == Some(held) },
                false => Value::Content(Digest::of(held)),
            };
            observation = Observation::present()
                .with("content", content)
                .with("comment", Value::Text(place.comment));
        }
        observation.identity =
            (*self.inode.path != *real).then(|| Target::Block(format!("{real}#{}", self.name)));
        Ok(observation)
    }

    pub(super) fn content(&self) -> Option<Vec<u8>> {
        let (reading, _, is_sensitive) = self.read().ok()?;
        reading.filter(|_| !is_sensitive).and_then(|it| Some(it.bytes[it.place?.body].to_vec()))
    }

    /// Hands `then` the task of rewriting the whole file.
    fn with_task<T>(&self, then: impl FnOnce(Task<'_>) -> T) -> Result<T, Obstacle> {
        let (body, (reading, real, is_sensitive)) = (self.body()?, self.read()?);
        let path = self.inode.path.display();
        let Reading { bytes, stat, place } = reading.ok_or_else(|| {
            Failure::new(format!("{path} does not exist"))
                .help("a Block makes no file; require the Package that brings it, or a File with no content")
                .until(Until::AnyChanges(vec![Target::Path(path.to_string()), Target::Path(real)]), &[])
        })?;
        if self.inode.sensitive && body.is_some() && stat.st_mode & 0o004 != 0 {
            return Err(Failure::new(format!(
                "everyone can read {path}, and it is to hold a secret"
            ))
            .help("require a File with no content that gives it a `mode`")
            .because_of("unsafe-mode")
            .until(Until::AnyChanges(vec![Target::Path(path.to_string())]), &[]));
        }
        let whole =
            Content::bytes(spliced(self.block, self.name, &bytes, place.as_ref(), body.as_deref()));
        let mut inode = self.inode;
        // Another block's secret is still in there.
        (inode.content, inode.absent, inode.sensitive) = (Some(&whole), false, is_sensitive);
        Ok(then(Task { inode, rewrite: true, based_on: Some(stat) }))
    }

    pub(super) fn forecast(&self) -> Forecast {
        let forecast = |task: Task<'_>| match self.files.planner().job(task) {
            Ok(job) => Forecast { notes: job.foreseen(), ..Forecast::default() },
            Err(obstacles) => Forecast { obstacles, ..Forecast::default() },
        };
        self.with_task(forecast).unwrap_or_else(Forecast::refused)
    }

    pub(super) fn apply(&self, pass: &dyn Pass) -> Outcome {
        let outcomes = self.with_task(|task| apply::apply(&[task], self.files.planner(), pass));
        let outcomes = outcomes.or_else(|obstacle| clear(vec![obstacle]).map(|()| Vec::new()))?;
        Ok(outcomes.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }
}
