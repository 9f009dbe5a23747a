//! Which provider serves each type on this host.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::{Kind, Manifest, Protection};

use crate::fs::{Filesystem, GuardedFilesystem};
use crate::provider::Provider;
use crate::{account, package, repository, service, sysctl};

/// The settings that providers follow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where a provider keeps what it needs to recover from a kill.
    pub state: PathBuf,
    /// How long one program, or one wait for a lock, may take.
    pub action_timeout: Duration,
    /// Whether to refuse every path through a directory that others can write.
    pub strict_paths: bool,
    /// The largest content that is kept before it is overwritten or removed.
    pub largest_kept: u64,
    /// The largest file that a `fetch` may bring.
    pub largest_download: u64,
    pub protection: Protection,
    /// The directory of secrets.
    pub secrets: PathBuf,
    /// Whether this is the agent, which has to end a pass before it can be restarted.
    pub is_agent: bool,
}

impl Options {
    pub fn new(state: PathBuf) -> Self {
        Self {
            state,
            action_timeout: Duration::from_secs(5 * 60),
            strict_paths: false,
            largest_kept: 256 << 20,
            largest_download: 1 << 30,
            protection: Protection::default(),
            secrets: "/etc/datum/secrets".into(),
            is_agent: false,
        }
    }
}

/// The providers of one pass.
#[derive(Default)]
pub struct Providers<'a> {
    all: Vec<Box<dyn Provider + 'a>>,
    by_kind: HashMap<Kind, Result<usize, String>>,
}

impl<'a> Providers<'a> {
    pub fn of_this_host(manifest: &'a Manifest, options: &'a Options) -> Self {
        crate::deadline::limit_short_wait(options.action_timeout);
        let mut providers = Self::default();
        let files = Filesystem::new(manifest, options);
        providers.add(
            &[Kind::Directory, Kind::File, Kind::Block, Kind::Symlink],
            Ok(Box::new(GuardedFilesystem::new(files.clone()))),
        );
        providers.add(&[Kind::Repository], repository::provider(files.clone(), options));
        providers.add(&[Kind::Sysctl], sysctl::provider(manifest, files));
        providers.add(&[Kind::Package], package::provider(manifest, options));
        providers.add(&[Kind::Group, Kind::User], account::provider(manifest, options));
        providers.add(&[Kind::Service], service::provider(manifest, options));
        providers
    }

    /// Registers a provider, or the reason why this host has none.
    pub fn add(&mut self, kinds: &[Kind], provider: Result<Box<dyn Provider + 'a>, String>) {
        let entry = provider.map(|provider| {
            self.all.push(provider);
            self.all.len() - 1
        });
        self.by_kind.extend(kinds.iter().map(|&kind| (kind, entry.clone())));
    }

    /// The provider of a type, or why there is none.
    pub fn get(&self, kind: Kind) -> Result<&dyn Provider, &str> {
        match self.by_kind.get(&kind) {
            Some(Ok(index)) => Ok(&*self.all[*index]),
            Some(Err(reason)) => Err(reason),
            None => Err("this type has no provider"),
        }
    }

    /// The provider that has this name in the state directory's records.
    pub fn named(&self, name: &str) -> Option<&dyn Provider> {
        self.iter().find(|provider| provider.name() == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Provider> {
        self.all.iter().map(|provider| &**provider as &dyn Provider)
    }
}
