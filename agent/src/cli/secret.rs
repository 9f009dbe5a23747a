//! The `secret` commands.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use datum_manifests::{Catalog, SecretName, printable};
use datum_providers::Identity;
use serde_json::json;

use super::Context;
use super::options::{AssumedFacts, Vars};
use crate::error::{Error, Exit};
use crate::report::first_few;
use crate::secrets::{self, Rekeyed, SecretFiles};
use crate::view;

#[derive(Debug, Subcommand)]
pub(crate) enum Secret {
    /// Create this host's identity (its private key) if it has none, and print the public key
    Keygen {
        /// Create the identity in this file instead, for example for a maintainer or a pool
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Encrypt a secret from standard input, for the maintainers and the hosts that use it
    Set {
        /// The name of the secret in the manifests
        name: SecretName,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Encrypt the secrets again, after hosts or keys have changed
    Rekey {
        #[command(flatten)]
        fleet: Fleet,
        /// The file with a maintainer's private key
        #[arg(long, value_name = "FILE")]
        identity: PathBuf,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Fleet {
    /// The path of the fleet's manifests
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    pub(super) facts: AssumedFacts,
}

impl Fleet {
    fn read(&self, context: &Context) -> Result<(Catalog, SecretFiles), Error> {
        let options = super::origin::load_options(context, &Vars::default())?;
        let catalog = Catalog::read(&self.path, &options)?;
        let files = SecretFiles::of(&self.path, &catalog);
        context.note_samples(&[&catalog]);
        Ok((catalog, files?))
    }
}

pub(super) fn keygen(context: &Context, out: Option<&Path>) -> Result<Exit, Error> {
    let replaces_host_key = out.is_none() && context.settings.decrypts_with_host_key();
    let path = out.unwrap_or(context.settings.own_identity());
    let (key, is_new) = secrets::keygen(path)?;
    let warnings = Vec::from_iter(replaces_host_key.then(|| {
        format!("this host now decrypts with {}, and not with its ssh host key", path.display())
    }));
    let result = json!({
        "format": 1,
        "identity": path.to_string_lossy(),
        "publicKey": key,
        "created": is_new,
        "warnings": warnings,
    });
    context.show(&result, &warnings, || format!("{key}\n"))?;
    Ok(Exit::Done)
}

pub(super) fn set(context: &Context, name: &SecretName, fleet: &Fleet) -> Result<Exit, Error> {
    let (_, files) = fleet.read(context)?;
    let recipients = files.recipients(name)?;
    if std::io::stdin().is_terminal() {
        view::err("Type the value, then Enter and Ctrl-D. It shows on the screen.\n");
    }
    secrets::set(&files, name, &datum_providers::Secret::from_input(std::io::stdin())?)?;

    let (hosts, maintainers) = secrets::holders(&recipients);
    let mut warnings = Vec::new();
    if hosts.is_empty() {
        warnings.push(format!(
            "no host uses {name}; when a host starts to use it, run `datum secret rekey`"
        ));
    }
    if maintainers == 0 {
        warnings.push(format!("the Fleet has no `secretKeys`, so no maintainer can rekey {name}"));
    }
    let path = files.path(name).display().to_string();
    let result = json!({
        "format": 1,
        "file": path,
        "hosts": hosts,
        "maintainers": maintainers,
        "warnings": warnings,
    });
    context.show(&result, &warnings, || {
        let (hosts, maintainers) =
            (view::count(hosts.len(), "host"), view::count(maintainers, "maintainer"));
        format!("encrypted {} to {hosts} and {maintainers}\n", printable(&path))
    })?;
    Ok(Exit::Done)
}

pub(super) fn rekey(context: &Context, fleet: &Fleet, identity: &Path) -> Result<Exit, Error> {
    let (catalog, files) = fleet.read(context)?;
    let rekeyed = secrets::rekey(&catalog, &files, &Identity::read(identity)?)?;
    let warnings = Vec::from_iter(rekeyed.iter().filter_map(exposure));
    let result = json!({"format": 1, "secrets": rekeyed, "warnings": warnings});
    context.show(&result, &warnings, || match &rekeyed[..] {
        [] => "every secret already has the right recipients\n".into(),
        all => all.iter().map(|it| format!("rekeyed {}\n", it.name)).collect(),
    })?;
    Ok(Exit::Done)
}

/// The old file stays in the repository's history, so its readers still know the value.
fn exposure(Rekeyed { name, former_readers, was_recorded }: &Rekeyed) -> Option<String> {
    let readers = Vec::from_iter(former_readers.iter().map(String::as_str));
    if readers.is_empty() {
        return (!was_recorded)
            .then(|| format!("there was no record of who could read {name} before this command"));
    }
    Some(format!(
        "{name} needs a new value, because {} can decrypt the old file; run `datum secret set {name}`",
        first_few(&readers)
    ))
}
