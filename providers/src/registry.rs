//! Which provider serves each type on this host.

use std::collections::HashMap;

use datum_manifests::{Kind, Manifest};

use crate::fs::{Filesystem, GuardedFilesystem};
use crate::options::Options;
use crate::provider::Provider;
use crate::{account, package, repository, service, sysctl};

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
            Ok(Box::new(GuardedFilesystem::new(files.clone(), package::edited_config_files))),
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
