//! The provider of Commands. A check is the observation, and `apply` is the change.

mod invocation;
pub(crate) mod read_only;
pub(crate) mod running;

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::PoisonError;

use datum_manifests::{Command, Desired, Resource, Target, Value};

use self::invocation::{Invocation, Role};
use crate::command::Output;
use crate::failure::Failure;
use crate::mounts::Mounts;
use crate::options::Options;
use crate::provider::{
    Activity, ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach,
    Watch, Watching,
};

/// This many checks run at the same time. Each holds a few descriptors.
const MAX_CHECKS_AT_ONCE: usize = 64;
/// An observed `output` is cut to this length, because it is shown and stored.
const MAX_SHOWN_BYTES: usize = 500;

pub(crate) fn provider(options: &Options) -> Result<Box<dyn Provider + '_>, String> {
    Ok(Box::new(Commands { options }))
}

struct Commands<'a> {
    options: &'a Options,
}

/// What a check has found, and what it has printed.
struct Checked {
    observation: Observation,
    output: Option<Output>,
}

fn declared(resource: &Resource) -> Result<&Command, Failure> {
    match &*resource.desired {
        Desired::Command(command) => Ok(command),
        _ => Err(Failure::new(format!("{} is not a command", resource.reference))),
    }
}

fn exists(path: &Path) -> Result<bool, Failure> {
    match Mounts::current().ask(path, Path::symlink_metadata) {
        Ok(_) => Ok(true),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(false)
        }
        Err(error) => Err(Failure::io_at("look at", path, error)),
    }
}

impl Commands<'_> {
    /// Runs the checks side by side. All stop once `is_stopped` is true.
    fn check_all(
        &self,
        commands: &[&Resource],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Vec<Result<Checked, Failure>> {
        let (queue, results) = (Mutex::new(commands.iter().enumerate()), Mutex::new(Vec::new()));
        let work = || {
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            while let Some((position, resource)) = next() {
                let result = declared(resource).and_then(|command| self.check(command, is_stopped));
                results.lock().unwrap_or_else(PoisonError::into_inner).push((position, result));
            }
        };
        let has_a_program = |it: &&&Resource| declared(it).is_ok_and(|it| it.check.is_some());
        let programs = commands.iter().filter(has_a_program).count();
        if programs == 0 || !self.options.runs_checks {
            work();
        } else if let Err(failure) = read_only::on_threads(programs.min(MAX_CHECKS_AT_ONCE), &work)
        {
            return commands.iter().map(|_| Err(failure.clone())).collect();
        }
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(position, _)| *position);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn check(&self, command: &Command, is_stopped: &dyn Fn() -> bool) -> Result<Checked, Failure> {
        // Nothing shows afterwards that `apply` has run. With an activity that never changes, a run
        // stays owed until the engine has seen it succeed.
        let activity = Activity::Running("unchanging".into());
        let mut observation = Observation { exists: true, activity, ..Observation::default() };
        if let Some(path) = &command.creates {
            let word = if exists(path.as_path())? { Command::EXISTS } else { "missing" };
            observation.fields.push(("creates", Value::text(word)));
        }
        if command.check.is_some() && !self.options.runs_checks {
            observation
                .unknown
                .extend(["check", "output"].map(|it| (it, "checks are not run".into())));
        }
        let Some(check) = command.check.as_ref().filter(|_| self.options.runs_checks) else {
            return Ok(Checked { observation, output: None });
        };
        let invocation = Invocation::new(command, check, self.options).map_err(|it| it.failure)?;
        let output = invocation.run(Role::Check, is_stopped)?;
        let verdict = match output.status.code() {
            Some(0) => Command::PASSES.into(),
            Some(code) => format!("failing (exit {code})"),
            // A check that crashed or was killed has said nothing about the host.
            None => {
                return Err(Failure::new(format!(
                    "the check {check} was ended ({})",
                    output.status
                )));
            }
        };
        observation.fields.push(("check", Value::Text(verdict)));
        if let Some(wanted) = command.output() {
            let printed = output.stdout.trim();
            observation.fields.push((
                "output",
                match printed == wanted {
                    as_declared if command.is_sensitive() => Value::Sensitive { as_declared },
                    false if printed.len() > MAX_SHOWN_BYTES => Value::text(format!(
                        "{}...",
                        &printed[..printed.floor_char_boundary(MAX_SHOWN_BYTES)]
                    )),
                    _ => Value::text(printed),
                },
            ));
        }
        Ok(Checked { observation, output: Some(output) })
    }

    fn run(&self, resource: &Resource, context: &dyn ApplyContext) -> Outcome {
        context.may_begin()?;
        running::refuse_beside_orphan(self.options)?;
        let command = declared(resource)?;
        let invocation =
            Invocation::new(command, &command.apply, self.options).map_err(|it| it.failure)?;
        let applied = invocation.run(Role::Apply, &|| context.is_stopping())?;
        if !applied.status.success() {
            let failure = Failure::new(format!("{} failed ({})", command.apply, applied.status));
            return Err(invocation.quote(Role::Apply, failure, &applied));
        }
        if let Some(path) = &command.creates
            && !exists(path.as_path())?
        {
            let failure =
                Failure::new(format!("{} succeeded, but there is no {path}", command.apply));
            return Err(invocation.quote(Role::Apply, failure, &applied).help("no shell is used, so `*`, `>` and `$` are plain text; for a script, run `[sh, -c, ...]`"));
        }
        let checked = self.check_all(&[resource], &|| context.is_stopping()).pop();
        let Some(Checked { observation, output: Some(output) }) = checked.transpose()? else {
            return Ok(Vec::new());
        };
        let wants = resource.desired.wants();
        if wants.iter().all(|want| observation.get(want.field).is_some_and(|it| want.is_met_by(it)))
        {
            return Ok(Vec::new());
        }
        let of_apply =
            Failure::new(format!("{} succeeded, but the check still fails", command.apply));
        let both = Failure::new(format!(
            "{}\nthe check ended with {}",
            invocation.quote(Role::Apply, of_apply, &applied),
            output.status
        ));
        let failure = invocation.quote(Role::Check, both, &output);
        Err(match command.output() {
            Some(wanted) if output.status.success() => {
                failure.help(format!("`output` requires the check to print exactly {wanted:?}"))
            }
            _ => failure,
        })
    }
}

impl Provider for Commands<'_> {
    fn name(&self) -> &'static str {
        "command"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        self.observe_while(resources, &|| true)
    }

    fn observe_while(
        &self,
        resources: &[&Resource],
        may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        let checked =
            read_only::relaying(may_wait, |is_stopped| self.check_all(resources, is_stopped));
        checked.into_iter().map(|result| result.map(|it| it.observation)).collect()
    }

    fn observes_through_requirements(&self) -> bool {
        true
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let forecast = |change: &Change<'_>| {
            let command = match declared(change.resource) {
                Ok(command) => command,
                Err(failure) => return Forecast::refused(failure),
            };
            let obstacles =
                Vec::from_iter(Invocation::new(command, &command.apply, self.options).err());
            Forecast {
                obstacles,
                notes: vec![format!("runs {}", command.apply)],
                ..Forecast::default()
            }
        };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        changes.iter().map(|change| self.run(change.resource, context)).collect()
    }

    fn recover(&self, context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        running::wait_for_orphan(self.options, context)
    }

    fn busy(&self) -> Option<String> {
        running::orphan(self.options)
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Commands<'_> {
    fn watches(&self, resource: &Resource, _: &Target) -> Vec<Watch> {
        let Ok(command) = declared(resource) else { return Vec::new() };
        let mut watches =
            crate::secret::watches_of_all(&self.options.secrets, command.environment.values());
        watches.extend(command.creates.as_ref().map(|it| Watch::Path(it.as_path().into())));
        watches
    }
}

impl Importing for Commands<'_> {
    fn import(&self, _: &Resource, _: &mut crate::import::Draft, _: bool) -> Result<(), Failure> {
        Err(Failure::new("a Command can't be imported; write its document by hand"))
    }
}
