//! `extension test` checks that extensions keep the contract that the engine relies on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use datum_manifests::{Desired, Manifest, Resource};
use datum_providers::{
    ApplyContext, Change, Displaced, Failure, Observation, Operation, Providers,
};
use serde_json::json;

use super::Context;
use crate::converge::{self, Request};
use crate::engine::{self, PassObserver, Selection};
use crate::error::{Error, Exit};
use crate::report::{Action, Entry, Mode, Report, State, Trigger};
use crate::state::{Locked, StateDirectory};
use crate::view::{self, Check, ProgressPrinter};

#[derive(Debug, Subcommand)]
pub(crate) enum Extension {
    /// Test an extension by creating, checking and removing resources (use a disposable host)
    Test {
        /// Manifests that declare an Extension, and resources of its type that don't exist yet
        path: PathBuf,
    },
}

pub(super) fn test(context: &Context, path: &Path) -> Result<Exit, Error> {
    let manifest = datum_manifests::load(path, &context.settings.load_options()?)?;
    let is_tested = |it: &&Resource| matches!(*it.desired, Desired::Custom(_));
    let tested = Vec::from_iter(manifest.enforced().filter(is_tested));
    if let Some(absent) = tested.iter().find(|resource| resource.desired.is_absent()) {
        let message = format!(
            "{} is declared absent, and the test removes only what it has created",
            absent.reference
        );
        return Err(Failure::new(message)
            .help("declare the resource as present; the test also checks its removal")
            .into());
    }
    if tested.is_empty() {
        let failure = Failure::new(format!("{} has no resource to test", path.display()));
        return Err(failure.help("declare a resource of the extension's type there").into());
    }
    let (progress, directory) =
        (ProgressPrinter::new(), StateDirectory::at(context.settings.state()?));
    let state = super::pass::lock(&directory, &progress, false)?;
    let checks =
        Suite { context, manifest: &manifest, tested, state: &state, progress: &progress }.run()?;
    drop((state, progress));

    let failed = checks.iter().filter(|check| !check.faults.is_empty()).count();
    let error = (failed > 0).then(|| format!("{} failed", view::count(failed, "check")));
    let result = json!({"format": 1, "error": error, "checks": checks});
    context.show(&result, &[], || view::checks(&checks))?;
    Ok(if failed > 0 { Exit::Failed } else { Exit::Done })
}

struct Suite<'a> {
    context: &'a Context,
    manifest: &'a Manifest,
    /// The resources of the extensions, in the order of a pass.
    tested: Vec<&'a Resource>,
    state: &'a Locked,
    progress: &'a ProgressPrinter,
}

impl Suite<'_> {
    /// Removes what the test has created even after a failed check, so that it can be run again.
    fn run(&self) -> Result<Vec<Check>, Error> {
        let options = self.context.settings.provider_options_for(self.manifest)?;
        let providers = Providers::of_this_host(self.manifest, &options);
        let mut checks =
            vec![Check { name: "planning changes nothing", faults: self.plan(&providers)? }];

        let first = self.pass()?;
        let faults = unconverged(&first);
        let has_converged = faults.is_empty();
        checks.push(Check { name: "one pass converges", faults });
        if has_converged {
            checks.push(Check {
                name: "every declared field is reported",
                faults: self.unreported(&providers),
            });
            let second = self.pass()?;
            let changed = second.resources.iter().filter(|it| it.action.is_change());
            let mut faults = unconverged(&second);
            faults.extend(changed.map(|it| {
                format!("{}: it was changed again ({})", it.reference, it.fields.join(", "))
            }));
            checks.push(Check { name: "a second pass does nothing", faults });
        }
        let faults = self.tested.iter().rev().filter_map(|resource| {
            let reference = resource.reference.to_string();
            let entry = first.resources.iter().find(|it| it.reference == reference)?;
            self.remove(resource, entry, &providers).err().map(|why| format!("{reference}: {why}"))
        });
        checks.push(Check { name: "removal works", faults: faults.collect() });
        Ok(checks)
    }

    fn plan(&self, providers: &Providers<'_>) -> Result<Vec<String>, Error> {
        let look = || {
            let seen = observe(&self.tested, providers).into_iter();
            Vec::from_iter(seen.map(|result| result.ok().map(|it| it.fields)))
        };
        let (before, ledger) = (look(), self.state.directory().ledger(&mut Vec::new())?);
        let plan = engine::plan(self.manifest, providers, ledger, Selection::default());
        let refused = plan
            .resources
            .iter()
            .filter_map(|it| Some(format!("{}: {}", it.reference, it.error.as_ref()?)));
        let moved = self.tested.iter().zip(before).zip(look()).filter(|((_, old), new)| old != new);
        let moved = moved.map(|((it, _), _)| {
            format!("{}: `observe` gave another answer after the plan", it.reference)
        });
        Ok(refused.chain(moved).collect())
    }

    fn pass(&self) -> Result<Report, Failure> {
        let request = Request {
            settings: &self.context.settings,
            trigger: Trigger::Manual,
            mode: Mode::Enforce,
            strict: false,
            observer: self.progress,
            source: None,
            previous: self.state.previous_report(&mut Vec::new())?,
            focus: None,
            held: &BTreeSet::new(),
            selection: Selection::default(),
        };
        let mut report = request.run(self.manifest, self.state)?.report;
        converge::save(self.state, &mut report);
        Ok(report)
    }

    fn unreported(&self, providers: &Providers<'_>) -> Vec<String> {
        let fault = |(resource, result): (&&Resource, Result<Observation, Failure>)| {
            let why = match result {
                Ok(observed) => format!("`observe` left out `{}`", observed.unknown.first()?.0),
                Err(failure) => failure.to_string(),
            };
            Some(format!("{}: {why}", resource.reference))
        };
        self.tested.iter().zip(observe(&self.tested, providers)).filter_map(fault).collect()
    }

    /// `entry` is the resource's result in the first pass.
    fn remove(
        &self,
        resource: &Resource,
        entry: &Entry,
        providers: &Providers<'_>,
    ) -> Result<(), Failure> {
        let mut absent = resource.clone();
        if let Desired::Custom(custom) = &*resource.desired {
            absent.desired = Desired::Custom(custom.to_absent()).into();
        }
        let exists = || {
            observe(&[&absent], providers)
                .into_iter()
                .try_fold(false, |_, it| Ok::<_, Failure>(it?.exists))
        };
        match (entry.action, entry.state) {
            // A real pass also observes the resource as absent before it removes it.
            (Action::Create, _) if exists()? => {}
            (Action::Create, State::Converged) => {
                return Err(Failure::new("`observe` no longer finds it with `state: absent`"));
            }
            (_, State::Converged | State::Drifted) => {
                return Err(Failure::new(
                    "it existed before the test, so the test does not remove it",
                )
                .help("test with a resource that doesn't exist yet"));
            }
            _ => return Err(Failure::new("it was not created, so its removal was not tried")),
        }
        let change = Change::new(&absent, Operation::Remove, vec!["state"], None);
        let provider = providers.serving(&absent).map_err(Failure::new)?;
        provider.apply(&[change], self).into_iter().try_for_each(|outcome| outcome.map(drop))?;
        if exists()? { Err(Failure::new("it still exists after `remove`")) } else { Ok(()) }
    }
}

impl ApplyContext for Suite<'_> {
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        Err(Failure::new(format!("a test of an extension can't back up {}", old.path.display())))
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn progress(&self, text: &str) {
        self.progress.progress(text);
    }

    fn is_stopping(&self) -> bool {
        self.progress.is_stopping()
    }
}

/// One provider serves every extension.
fn observe(
    resources: &[&Resource],
    providers: &Providers<'_>,
) -> Vec<Result<Observation, Failure>> {
    let provider = resources.first().and_then(|resource| providers.serving(resource).ok());
    provider.map(|provider| provider.observe(resources)).unwrap_or_default()
}

fn unconverged(report: &Report) -> Vec<String> {
    let fault = |entry: &Entry| {
        let why = entry.error.as_ref().or(entry.reason.as_ref());
        format!("{}: {}", entry.reference, why.map_or("it did not converge", String::as_str))
    };
    let entries = report.resources.iter().filter(|entry| entry.state != State::Converged);
    let faults = Vec::from_iter(entries.map(fault));
    if faults.is_empty() { Vec::from_iter(report.error.clone()) } else { faults }
}
