//! The options and value parsers that several commands share.

use std::path::PathBuf;

use clap::Args;
use datum_manifests::Reference;

use crate::settings::HostName;

#[derive(Debug, Args)]
pub(crate) struct Manifests {
    /// A manifest file, or a directory of manifests [default: the source in the settings]
    path: Option<PathBuf>,
    /// Another way to specify PATH
    #[arg(long, value_name = "PATH", conflicts_with = "path")]
    repo: Option<PathBuf>,
    /// Read PATH from this Git revision, without checking signatures
    #[arg(long, value_name = "REV")]
    pub(crate) revision: Option<String>,
    #[command(flatten)]
    pub(crate) vars: Vars,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Vars {
    /// Override a variable of the manifests at PATH (can be repeated)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = one_variable)]
    pub(crate) overrides: Vec<(String, String)>,
}

#[derive(Debug, Args)]
pub(crate) struct AssumedFacts {
    /// Use the facts in this file, from `datum facts --json` [default: the Host's `facts`, or else
    /// sample values]
    #[arg(long = "facts", value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
}

/// The options of the commands that look at the host and change nothing.
#[derive(Debug, Args)]
pub(crate) struct Inspection {
    #[command(flatten)]
    pub(crate) manifests: Manifests,
    /// Don't run extensions or the checks of Commands, and report their resources as unknown
    /// [default with --revision]
    #[arg(long)]
    no_checks: bool,
    /// Run extensions and the checks of Commands, even with --revision
    #[arg(long, conflicts_with = "no_checks")]
    checks: bool,
}

impl Inspection {
    /// Nobody has checked the signature of a revision, so its programs run only on request.
    pub(crate) fn runs_checks(&self) -> bool {
        self.checks || !self.no_checks && self.manifests.revision.is_none()
    }
}

impl Manifests {
    pub(crate) fn path(&self) -> Option<&PathBuf> {
        self.path.as_ref().or(self.repo.as_ref())
    }
}

#[derive(Debug, Args)]
pub(crate) struct Only {
    /// Change only this resource, its dependencies and the services it restarts (can be repeated)
    #[arg(long = "only", value_name = "REF", value_parser = one_reference)]
    pub(crate) references: Vec<Reference>,
}

/// Parses a value, and puts the help of its error on the same line.
pub(super) fn one_line<T: std::str::FromStr<Err = &'static str>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: &str| format!("it {}", why.replace('\n', "; ")))
}

fn one_variable(text: &str) -> Result<(String, String), &'static str> {
    let is_name =
        |name: &str| name.split('.').all(|it| !it.is_empty() && !it.contains(char::is_whitespace));
    let (name, value) =
        text.split_once('=').filter(|(name, _)| is_name(name)).ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn one_reference(text: &str) -> Result<Reference, String> {
    let help = "write `Type[name]` in quotes; to select several resources, repeat the option";
    Reference::of_any_type(text)
        .map_err(|why| format!("{}; {help}", why.to_string().lines().next().unwrap_or_default()))
}

pub(super) fn host_name(text: &str) -> Result<String, String> {
    one_line(text).map(|HostName(name)| name)
}
