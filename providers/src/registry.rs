//! Finds the provider that serves each type on this host.

use std::collections::HashMap;

use datum_manifests::{Kind, Manifest, Resource};

use crate::fs::{Filesystem, with_labels};
use crate::options::Options;
use crate::provider::Provider;

/// Defines `add_built_in` from a list that has one line for each provider.
///
/// A line gives a module, the arguments of that module's `provider` function, and the types that it
/// serves. With `mod`, the line also declares the module. With `use`, the module is declared
/// separately, which lets `cargo fmt` find the files of a whole directory.
macro_rules! built_in_providers {
    (@mod $module:ident) => { mod $module; };
    (@use $module:ident) => {};
    (
        |$manifest:ident, $options:ident, $files:ident|
        $($keyword:tt $module:ident($($argument:expr),*) for $($kind:ident),+;)*
    ) => {
        $($crate::registry::built_in_providers!(@$keyword $module);)*

        fn add_built_in<'a>(
            providers: &mut Providers<'a>,
            $manifest: &'a datum_manifests::Manifest,
            $options: &'a Options,
            $files: &fs::Filesystem<'a>,
        ) {
            $(providers.add(&[$(datum_manifests::Kind::$kind),+], $module::provider($($argument),*));)*
        }
    };
}
pub(crate) use built_in_providers;

/// The providers of one pass.
#[derive(Default)]
pub struct Providers<'a> {
    all: Vec<Box<dyn Provider + 'a>>,
    by_kind: HashMap<Kind, Result<usize, String>>,
}

impl<'a> Providers<'a> {
    /// Returns the built-in providers, which lib.rs lists, and the provider of the extensions.
    pub fn of_this_host(manifest: &'a Manifest, options: &'a Options) -> Self {
        crate::deadline::limit_short_wait(options.action_timeout);
        let mut providers = Self::default();
        let files = Filesystem::new(manifest, options);
        crate::add_built_in(&mut providers, manifest, options, &files);
        providers.add(&crate::extension::kinds(manifest), crate::extension::provider(options));
        providers.all = providers.all.into_iter().map(|it| with_labels(it, &files)).collect();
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

    /// Returns the provider of a type, or the reason why there is none.
    pub fn get(&self, kind: Kind) -> Result<&dyn Provider, &str> {
        match self.by_kind.get(&kind) {
            Some(Ok(index)) => Ok(&*self.all[*index]),
            Some(Err(reason)) => Err(reason),
            None => Err("this type has no provider"),
        }
    }

    /// Returns the provider of a resource, or the reason why there is none.
    pub fn serving(&self, resource: &Resource) -> Result<&dyn Provider, &str> {
        let provider = self.get(resource.reference.kind())?;
        provider.declines(resource).map_or(Ok(provider), Err)
    }

    /// Returns the provider that has this name in the state directory's records.
    pub fn named(&self, name: &str) -> Option<&dyn Provider> {
        self.iter().find(|provider| provider.name() == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Provider> {
        self.all.iter().map(|provider| &**provider as &dyn Provider)
    }
}
