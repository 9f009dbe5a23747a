//! Downloads a File's `fetch`, or an Archive. Nothing is used unless it has the declared digest.

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;
use datum_manifests::{Digest, Fetch};

use crate::deadline::{self, Reporting, Worker};
use crate::failure::{Failure, Interruption, listed};
use crate::fs::archive::{self, EntryKind};
use crate::http;
use crate::options::Options;
use crate::provider::ApplyContext;

/// Writes the content of a `fetch` into the staged copy of its File.
pub(crate) fn file(
    fetch: &Fetch,
    to: &File,
    options: &Options,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    let Some(member) = fetch.member.clone() else {
        return whole(&fetch.url, fetch.sha256, to, options, Some(pass));
    };
    let own_fetch = fetch.clone();
    in_a_worker(&fetch.url, to, options, Some(pass), move |to, options| {
        let (fetch, url) = (&own_fetch, &own_fetch.url);
        let archive = tempfile::tempfile_in(&options.state).map_err(|error| failed(url, error))?;
        let found = transfer(url, &archive, options.largest_unpacked(), options)?;
        fetch.archive_sha256.map_or(Ok(()), |declared| check_digest(url, found, declared))?;
        let found = take_member(&archive, &member, url, to, options)?;
        match fetch.archive_sha256 {
            Some(_) => remember_member(fetch, found, options),
            None => check_digest(&format!("{member} in {url}"), found, fetch.sha256),
        }
    })
}

pub(crate) fn whole(
    url: &str,
    declared: Digest,
    to: &File,
    options: &Options,
    pass: Option<&dyn ApplyContext>,
) -> Result<(), Failure> {
    let own_url = url.to_owned();
    in_a_worker(url, to, options, pass, move |to, options| {
        check_digest(&own_url, transfer(&own_url, to, options.largest_download, options)?, declared)
    })
}

/// With `archiveSha256`, only the state directory knows the digest of the installed file.
fn member_record(fetch: &Fetch, options: &Options) -> PathBuf {
    options.state.join(format!("member-{}.txt", fetch.sha256.hex()))
}

fn remember_member(fetch: &Fetch, digest: Digest, options: &Options) -> Result<(), Failure> {
    use std::io::Write;
    // Several Files may take the same member at once.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    crate::record::replace(&member_record(fetch, options), |file| write!(file, "{digest}"))
}

/// Returns the declared digest if `held` is that of the member which the `fetch` has installed.
pub(crate) fn as_declared(fetch: &Fetch, held: Digest, options: &Options) -> Digest {
    let recorded = || std::fs::read_to_string(member_record(fetch, options)).ok()?.parse().ok();
    if fetch.archive_sha256.is_some() && recorded() == Some(held) { fetch.sha256 } else { held }
}

fn failed(url: &str, error: io::Error) -> Failure {
    Failure::io(format!("download {url}"), error)
}

/// The transfer has a thread of its own, so that a silent server can't delay a stop.
fn in_a_worker(
    url: &str,
    to: &File,
    options: &Options,
    pass: Option<&dyn ApplyContext>,
    work: impl FnOnce(&File, &Options) -> Result<(), Failure> + Send + 'static,
) -> Result<(), Failure> {
    let (to, options) = (to.try_clone().map_err(|error| failed(url, error))?, options.clone());
    let work = move |result: std::sync::mpsc::Sender<_>| _ = result.send(work(&to, &options));
    let worker = Worker::start(url, work).map_err(|error| failed(url, error.into()))?;
    while !pass.is_some_and(|pass| pass.is_stopping()) {
        deadline::report_progress().map_err(|error| failed(url, error))?;
        if let Some(result) =
            worker.next_within(deadline::TICK).map_err(|it| failed(url, it.into()))?
        {
            return result;
        }
    }
    Err(Interruption::Stopping.into())
}

fn transfer(url: &str, to: &File, limit: u64, options: &Options) -> Result<Digest, Failure> {
    let response = http::get(url, options.action_timeout).map_err(|error| {
        let help = match &error {
            ureq::Error::Timeout(_) => "if it needs longer, raise `reconciliation.actionTimeout`",
            _ => "check the URL, and that this host can reach it and trusts its certificate",
        };
        failed(url, error.into_io()).help(help)
    })?;
    if !response.status().is_success() {
        let message = format!("can't download {url}: the server answered {}", response.status());
        return Err(Failure::new(message).help("check the URL"));
    }
    let body = Reporting(response.into_body().into_reader()).take(limit.saturating_add(1));
    match Digest::copy(body, to).map_err(|error| failed(url, error))? {
        (_, size) if size > limit => Err(too_large(url, limit)),
        (digest, _) => Ok(digest),
    }
}

fn too_large(url: &str, limit: u64) -> Failure {
    Failure::new(format!("{url} is over the limit of {} for a content file", ByteSize(limit)))
        .help("raise `source.maxSourceSize` in agent.yaml")
}

fn check_digest(what: &str, found: Digest, declared: Digest) -> Result<(), Failure> {
    if found == declared {
        return Ok(());
    }
    Err(Failure::new(format!("{what} has {found}, not the declared {declared}")).help(
        "nothing was changed; check the digest and the URL. With `member`, `sha256` is that of the installed file",
    ))
}

/// Copies one member of an archive, and returns its digest. The other members are never unpacked.
fn take_member(
    file: &File,
    member: &str,
    url: &str,
    to: &File,
    options: &Options,
) -> Result<Digest, Failure> {
    fn parts(path: &Path) -> impl Iterator<Item = Component<'_>> {
        path.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir))
    }
    let (limit, mut copied, mut others) = (options.largest_download, None, Vec::new());
    let mut skipped: u64 = 0;
    let mut visit = |entry: archive::Entry, content: &mut dyn Read| {
        deadline::report_progress()?;
        let is_file = matches!(entry.kind, EntryKind::File);
        if is_file && parts(&entry.name).eq(parts(Path::new(member))) {
            copied = Some(Digest::copy(Reporting(content).take(limit.saturating_add(1)), to)?);
            return Ok(ControlFlow::Break(()));
        }
        skipped = skipped.saturating_add(entry.size);
        if skipped > options.largest_unpacked() {
            return Err(io::Error::other(
                "it unpacks to more than four times `source.maxSourceSize`",
            ));
        }
        others.extend((is_file && others.len() < 1000).then(|| entry.name.display().to_string()));
        Ok(ControlFlow::Continue(()))
    };
    let read = archive::for_each_entry(file, &mut visit);
    read.map_err(|error| Failure::io(format!("read {url} as an archive"), error))?;
    match copied {
        Some((_, size)) if size > limit => Err(too_large(url, limit)),
        Some((digest, _)) => Ok(digest),
        None => Err(Failure::new(format!("{url} has no regular file {member}"))
            .help(format!("it has {}", listed(others)))),
    }
}
