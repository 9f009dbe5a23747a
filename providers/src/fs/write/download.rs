//! Downloads a File's `fetch` into the staged copy, which goes live only with the right digest.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path};

use bytesize::ByteSize;
use datum_manifests::{Digest, Fetch};

use crate::deadline::{self, Reporting, Worker};
use crate::failure::{Failure, Interruption, listed};
use crate::http;
use crate::options::Options;
use crate::provider::ApplyContext;

/// The transfer has a thread of its own, so that a silent server can't delay a stop.
pub(crate) fn download(
    fetch: &Fetch,
    to: &File,
    options: &Options,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    let failed = |error: io::Error| Failure::io(format!("download {}", fetch.url), error);
    let (own_fetch, to, options) =
        (fetch.clone(), to.try_clone().map_err(failed)?, options.clone());
    let work = move |result: std::sync::mpsc::Sender<_>| {
        let _ = result.send(transfer(&own_fetch, &to, &options));
    };
    let worker = Worker::start(&fetch.url, work).map_err(|error| failed(error.into()))?;
    while !pass.is_stopping() {
        if let Some(result) = worker.next_within(deadline::TICK).map_err(|it| failed(it.into()))? {
            return result;
        }
    }
    Err(Interruption::Stopping.into())
}

fn transfer(fetch: &Fetch, to: &File, options: &Options) -> Result<(), Failure> {
    let url = &fetch.url;
    let failed = |error: io::Error| Failure::io(format!("download {url}"), error);
    let response = http::client(options.action_timeout).get(url).call().map_err(|error| {
        let help = match &error {
            ureq::Error::Timeout(_) => "if it needs longer, raise `reconciliation.actionTimeout`",
            _ => "check the URL, and that this host can reach it and trusts its certificate",
        };
        failed(error.into_io()).help(help)
    })?;
    if !response.status().is_success() {
        return Err(Failure::new(format!(
            "can't download {url}: the server answered {}",
            response.status()
        ))
        .help("check the URL"));
    }
    let (body, limit) = (Reporting(response.into_body().into_reader()), options.largest_download);
    let copy =
        |from: &mut dyn Read| Digest::copy(from.take(limit.saturating_add(1)), to).map_err(failed);
    let (digest, size) = match &fetch.member {
        None => copy(&mut { body })?,
        Some(member) => with_member(body, member, url, copy)?,
    };
    if size > limit {
        return Err(Failure::new(format!(
            "{url} is over the limit of {} for a content file",
            ByteSize(limit)
        ))
        .help("raise `source.maxSourceSize` in agent.yaml"));
    }
    if digest != fetch.sha256 {
        let what = fetch.member.as_ref().map_or(url.clone(), |member| format!("{member} in {url}"));
        return Err(Failure::new(format!(
            "{what} has {digest}, not the declared {}",
            fetch.sha256
        ))
        .help(
            "nothing was changed; `sha256` is that of the installed file, so check it and the URL",
        ));
    }
    Ok(())
}

/// Streams one member of a .tar.gz to `copy`. The archive is never unpacked.
fn with_member<T>(
    body: impl Read,
    member: &str,
    url: &str,
    copy: impl FnOnce(&mut dyn Read) -> Result<T, Failure>,
) -> Result<T, Failure> {
    fn parts(path: &Path) -> impl Iterator<Item = Component<'_>> {
        path.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir))
    }
    let unreadable = |error| Failure::io(format!("read {url} as a .tar.gz"), error);
    let (mut archive, mut others) =
        (tar::Archive::new(flate2::read::MultiGzDecoder::new(body)), Vec::new());
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let path = entry.path().map_err(unreadable)?.into_owned();
        if !entry.header().entry_type().is_file() {
            continue;
        }
        if parts(&path).eq(parts(Path::new(member))) {
            return copy(&mut entry);
        }
        others.extend((others.len() < 1000).then(|| path.display().to_string()));
    }
    Err(Failure::new(format!("{url} has no regular file {member}"))
        .help(format!("it has {}", listed(others))))
}
