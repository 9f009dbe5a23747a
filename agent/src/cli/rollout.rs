//! `bundle` and `fleet status`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use datum_manifests::{Period, printable};
use datum_providers::Failure;
use serde_json::{Map, json};

use super::Context;
use super::options::{AssumedFacts, Manifests, one_line};
use super::origin::Origin;
use crate::bundle::{self, BundleRequest, Name, PackageFormat, Version};
use crate::engine::PassObserver;
use crate::error::{Error, Exit};
use crate::fleet::{self, Cause, FleetStatus, Health, Prometheus, Selector, Verdict};
use crate::report;
use crate::settings::check_bundled;
use crate::view::{self, ProgressPrinter};

const ASK_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
#[command(
    override_usage = "datum bundle [OPTIONS] <PATH> --name <NAME> --version <VERSION> --format <FORMAT>"
)]
#[command(mut_arg("path", |path| path.required_unless_present("repo").help("A manifest file, a directory of manifests, or a fleet")))]
pub(crate) struct Bundle {
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    pub(crate) facts: AssumedFacts,
    /// The name of the package
    #[arg(long, value_parser = one_line::<Name>)]
    name: Name,
    /// The version of the package, which hosts report as their revision
    #[arg(long, value_parser = one_line::<Version>)]
    version: Version,
    /// The format of the package
    #[arg(long)]
    format: PackageFormat,
    /// The directory to write the package to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Include this settings file in the package, as defaults for each host's agent.yaml
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Fleet {
    /// Show the state and revision of the hosts, using data from Prometheus
    Status(Status),
    /// Show the hosts that hold a slot of the reboot lock, or release a slot
    Lock(super::maintenance::Lock),
}

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// The URL of Prometheus, such as http://prometheus:9090
    #[arg(long, value_name = "URL")]
    prometheus: String,
    /// Include only the Prometheus targets with these labels, such as ring=canary
    #[arg(long, value_name = "LABELS")]
    selector: Vec<Selector>,
    /// Succeed only if every host is converged on this revision
    #[arg(long, value_name = "REV", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    revision: Option<String>,
    /// Wait this long for every host to converge on --revision, but stop if a host fails on it
    #[arg(long, value_name = "TIME", requires = "revision")]
    wait: Option<Period>,
    /// Report a host as stale after this long without a pass [default: twice its interval, plus 5m]
    #[arg(long, value_name = "TIME")]
    stale_after: Option<Period>,
    /// Group the hosts by their problem (always done when the check of --revision fails)
    #[arg(long)]
    why: bool,
}

pub(super) fn bundle(context: &Context, args: &Bundle) -> Result<Exit, Error> {
    let Bundle { name, version, format, out, settings, .. } = args;
    let settings = settings.as_deref();
    let is_followed = settings.map_or(Ok(false), |file| check_bundled(file, name))?;
    let request = BundleRequest { name, version, format: *format, settings, is_followed, out };
    if !args.manifests.vars.overrides.is_empty() {
        let help = "hosts get the files as they are, so set the variable in the manifests";
        return Err(Failure::new("a bundle can't carry `--var`").help(help).into());
    }
    let mut origin = Origin::of(context, &args.manifests)?;
    origin.options.protection.add_bundle(&name.0);
    let catalog = origin.catalog()?;
    let found = catalog.validate(true);
    let sampled = context.note_samples(&[&catalog]);
    let found = found?;
    if found.resources == 0 || found.hosts == Some(0) {
        let message = format!("{} declares no resources for any host", origin.path.display());
        let help = "give the directory that holds the manifests";
        return Err(Failure::new(message).help(help).into());
    }
    let package = bundle::make(&origin.path, &catalog, &origin.options, &request)?;
    let result = json!({
        "format": 1,
        "error": null,
        "file": package.to_string_lossy(),
        "name": name.0,
        "version": version.0,
        "hosts": found.hosts,
        "resources": found.resources,
        "sampledFacts": sampled,
        "diagnostics": view::diagnostics_json(&found.warnings),
    });
    context.show(&result, &[], || {
        view::err(&view::diagnostics(&found.warnings));
        view::err(&view::valid(found.hosts, found.resources, &found.warnings));
        format!("{}\n", printable(&package.to_string_lossy()))
    })?;
    Ok(Exit::Done)
}

/// Waits for a verdict on the revision, and returns the fleet's status at that moment.
fn watch(args: &Status) -> Result<FleetStatus, Error> {
    let (prometheus, selector) =
        (Prometheus::at(&args.prometheus), Selector::all_of(&args.selector));
    let take = || FleetStatus::take(&prometheus, &selector, args.stale_after.map(|it| it.0));
    let (deadline, progress) =
        (Instant::now() + args.wait.map_or(Duration::ZERO, |it| it.0), ProgressPrinter::new());
    let mut latest = Ok(take()?);
    while let Some(revision) = args.revision.as_ref().filter(|_| Instant::now() < deadline) {
        match &latest {
            Ok(fleet) if fleet.verdict(revision) != Verdict::Pending => break,
            Ok(fleet) => {
                let done = fleet.0.iter().filter(|it| it.verdict(revision) == Verdict::Converged);
                progress.progress(&format!(
                    "{} of {} converged on {revision}",
                    done.count(),
                    fleet.0.len()
                ));
            }
            // Prometheus answered before, and its restart says nothing about the rollout.
            Err(failure) => progress.progress(&format!("{failure}")),
        }
        std::thread::sleep(ASK_EVERY.min(deadline.saturating_duration_since(Instant::now())));
        latest = take();
    }
    latest.map_err(|failure: datum_providers::Failure| failure.into())
}

fn complaint(fleet: &FleetStatus, revision: &str, waited: Option<Period>) -> Option<String> {
    let verdict = fleet.verdict(revision);
    let names = fleet.0.iter().filter(|it| it.verdict(revision) == verdict).map(|it| &*it.host);
    let names = report::first_few(&Vec::from_iter(names));
    let after = waited.map(|time| format!(" after {time}")).unwrap_or_default();
    match verdict {
        Verdict::Converged => None,
        Verdict::Failed => Some(format!("revision {revision} failed on {names}")),
        Verdict::Pending => Some(format!("not converged on revision {revision}{after}: {names}")),
    }
}

/// Without `--why`, only the hosts that hold up the gate are explained.
fn causes(fleet: &FleetStatus, args: &Status) -> Result<Vec<Cause>, Failure> {
    let hosts = fleet.0.iter().filter(|host| {
        args.revision.as_ref().is_none_or(|it| args.why || host.verdict(it) != Verdict::Converged)
    });
    let (prometheus, selector) =
        (Prometheus::at(&args.prometheus), Selector::all_of(&args.selector));
    fleet::causes(&prometheus, &selector, &Vec::from_iter(hosts))
}

pub(super) fn status(context: &Context, args: &Status) -> Result<Exit, Error> {
    let (fleet, revision) = (watch(args)?, args.revision.as_deref());
    let error = revision.and_then(|revision| complaint(&fleet, revision, args.wait));
    let (causes, warnings) = match (args.why || error.is_some()).then(|| causes(&fleet, args)) {
        // The gate's verdict matters more than its explanation.
        Some(Err(failure)) if error.is_some() => (Vec::new(), vec![failure.to_string()]),
        found => (found.transpose()?.unwrap_or_default(), Vec::new()),
    };
    let mut counts =
        Map::from_iter(fleet.by_state().map(|(state, n)| (state.to_string(), n.into())));
    counts.insert("total".into(), fleet.0.len().into());
    let revisions = fleet
        .by_revision()
        .into_iter()
        .map(|(id, all)| json!({"revision": id, "hosts": all.len()}));
    let result = json!({
        "format": 1,
        "error": error,
        "revision": revision,
        "verdict": revision.map(|revision| fleet.verdict(revision)),
        "counts": counts,
        "revisions": Vec::from_iter(revisions),
        "hosts": fleet.0,
        "causes": causes,
        "warnings": warnings,
    });
    context.show(&result, &warnings, || view::fleet(&fleet, revision, &causes))?;
    if let Some(error) = error.as_ref().filter(|_| !context.json) {
        view::err(&view::error_line(error));
    }
    Ok(match fleet.0.first().map(|worst| worst.state) {
        _ if error.is_some() => Exit::Failed,
        Some(Health::Failed | Health::Unreachable | Health::Stale) => Exit::Failed,
        Some(Health::Drifted) => Exit::Differs,
        _ => Exit::Done,
    })
}
