//! Users and groups: observed through NSS, changed with the shadow tools.

mod group;
mod home;
mod ids;
mod local;
mod password;
mod processes;
mod user;

use std::path::Path;
use std::process::Command;

use datum_manifests::{Desired, Kind, Manifest, Resource, Target, User, Value};

use self::ids::Snapshot;
use self::local::Local;
use crate::command;
use crate::failure::{Failure, Obstacle, Until, clear};
use crate::fs::Filesystem;
use crate::import::Draft;
use crate::names::{self, Names, Table, nss};
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching,
};
use crate::secret;

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    match command::locate("useradd") {
        Some(_) => Ok(Box::new(Shadow { manifest, files, options })),
        None => Err("useradd is not installed".into()),
    }
}

struct Shadow<'a> {
    files: Filesystem<'a>,
    manifest: &'a Manifest,
    options: &'a Options,
}

/// The commands that make one change, with what a plan should say of them.
#[derive(Default)]
struct Job {
    commands: Vec<Command>,
    forecast: Forecast,
}

impl Job {
    /// The name goes last, after `--`.
    fn run(&mut self, program: &str, options: Vec<String>, name: &str) {
        let mut command = command::program(program);
        command.args(options).args(["--", name]);
        self.commands.push(command);
    }

    fn refuse(&mut self, obstacle: Obstacle) {
        self.forecast.obstacles.push(obstacle);
    }

    fn require_local(&mut self, local: &Local, table: Table, name: &str) -> Result<(), Failure> {
        if !local.has(table, name)? {
            let noun = table.noun();
            self.refuse(
                Failure::new(format!(
                    "the {noun} {name} is not local: it comes from LDAP or another NSS source"
                ))
                .help(format!(
                    "change the {noun} in that source; you don't have to declare a {noun} to use \
                     it for files"
                ))
                .always(),
            );
        }
        Ok(())
    }

    fn require_free_id(&mut self, table: Table, id: u32, change: &Change<'_>, now: &Snapshot<'_>) {
        let first = now.declaring(table, id).iter().find(|it| !it.desired.is_absent());
        if let Some(first) = first.filter(|it| it.target != change.resource.target) {
            let failure = Failure::new(format!("{} declares the id {id} too", first.reference));
            return self.refuse(failure.help("give each account a different id").always());
        }
        let holder = table.name_of(id).unwrap_or_else(|failure| {
            self.refuse(failure.always());
            None
        });
        if let Some(holder) = holder {
            self.refuse(
                Failure::new(format!(
                    "the id {id} already belongs to the {} {holder}",
                    table.noun()
                ))
                .help("choose another id, or leave the id out so that the host chooses one")
                .until(Until::AllGone(vec![table.target(&holder)]), &[]),
            );
        }
    }
}

fn declared<'a>(manifest: &'a Manifest, target: &Target) -> Option<&'a Desired> {
    manifest.find(target).map(|it| &*it.desired)
}

fn is_directory(path: &Path) -> bool {
    crate::mounts::Mounts::current().ask(path, Path::metadata).is_ok_and(|it| it.is_dir())
}

fn not_an_account(resource: &Resource) -> Failure {
    Failure::new(format!("{} is not a user or a group", resource.reference))
}

impl Shadow<'_> {
    fn job(&self, change: &Change<'_>, now: &Snapshot<'_>) -> Result<Job, Failure> {
        match &*change.resource.desired {
            Desired::User(desired) => {
                let mut job = user::job(change, desired, now, self.options)?;
                match leaving(change)? {
                    Some((user, _)) => self.check_leaving(&mut job, &user, desired)?,
                    None => self.check_home(&mut job, change, desired)?,
                }
                Ok(job)
            }
            Desired::Group(desired) => group::job(change, desired, now),
            _ => Err(not_an_account(change.resource)),
        }
    }

    fn check_leaving(
        &self,
        job: &mut Job,
        user: &nix::unistd::User,
        desired: &User,
    ) -> Result<(), Failure> {
        if desired.end_processes {
            processes::check_ending(user)?;
        }
        if !desired.remove_home {
            return Ok(());
        }
        job.forecast.notes.extend(self.check_removal_of_home(user)?);
        // userdel refuses this too, but by then the home would be gone.
        if !desired.end_processes && !processes::of(user.uid).is_empty() {
            let failure = Failure::new(format!("{} has processes", user.name));
            let help = "stop the user's processes first, or add `endProcesses: true`";
            job.refuse(failure.help(help).until(Until::AnyChanges(Vec::new()), &[]));
        }
        Ok(())
    }

    fn carry_out(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Outcome {
        let mut job = self.job(change, &Snapshot::new(self.manifest))?;
        clear(job.forecast.obstacles)?;
        crate::require_root("change accounts")?;
        if let Some((user, desired)) = leaving(change)? {
            if desired.end_processes {
                processes::end(&user, context)?;
            }
            self.vacate(&user, desired, context)?;
        }
        for mut command in job.commands {
            let output = command::run(&mut command, self.options.action_timeout)?;
            // The exit status of usermod and userdel for a user who has processes.
            let in_use =
                output.status.code() == Some(8) && change.resource.reference.kind() == Kind::User;
            output.success().map_err(|failure| match in_use {
                true => failure.help(
                    "stop that user's processes first, or with `absent` add `endProcesses: true`; \
                     while they run, datum can't change the user's home or remove the user",
                ),
                false => failure,
            })?;
        }
        if let Desired::User(desired) = &*change.resource.desired
            && !change.resource.desired.is_absent()
        {
            job.forecast.notes.extend(self.furnish(
                change.resource.target.name(),
                desired,
                context,
            )?);
        }
        Ok(job.forecast.notes)
    }
}

/// Returns the account and its fields, if the change removes a user.
fn leaving<'c>(change: &Change<'c>) -> Result<Option<(nix::unistd::User, &'c User)>, Failure> {
    match &*change.resource.desired {
        Desired::User(desired) if change.resource.desired.is_absent() => {
            Ok(names::user(change.resource.target.name())?.map(|user| (user, desired)))
        }
        _ => Ok(None),
    }
}

impl Provider for Shadow<'_> {
    fn name(&self) -> &'static str {
        "shadow"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let (names, local) = (Names::default(), Local::default());
        let observe = |resource: &&Resource| match &*resource.desired {
            Desired::User(desired) => {
                let name = resource.target.name();
                let mut observation = user::observe(name, desired, &names, &local, self.options)?;
                if !resource.desired.is_absent() {
                    self.observe_home(name, desired, &names, &mut observation)?;
                }
                Ok(observation)
            }
            Desired::Group(_) => group::observe(resource.target.name(), &names),
            _ => Err(not_an_account(resource)),
        };
        resources.iter().map(observe).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let now = Snapshot::new(self.manifest);
        changes
            .iter()
            .map(|it| {
                self.check_furnishing(it)
                    .and_then(|()| self.job(it, &now))
                    .map_or_else(Forecast::refused, |job| job.forecast)
            })
            .collect()
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let apply = |change: &Change<'_>| {
            // The commands of one account belong together: a new user must get its password.
            context.may_begin()?;
            context.progress(&change.resource.reference.to_string());
            self.carry_out(change, context)
        };
        changes.iter().map(apply).collect()
    }

    fn remember(&self) -> Result<Option<String>, Failure> {
        self.remember_key_holders().map(|()| None)
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Shadow<'_> {
    fn watches(&self, resource: &Resource, _: &Target) -> Vec<Watch> {
        let mut watches = Vec::from(
            ["/etc/passwd", "/etc/group", "/etc/shadow"].map(|path| Watch::Path(path.into())),
        );
        if let Desired::User(user) = &*resource.desired {
            if (user.create_home || user.authorized_keys.is_some())
                && let Ok(home) = Self::future_home(resource.target.name(), user)
            {
                let keys = [".ssh", ".ssh/authorized_keys"].map(|it| home.join(it));
                watches.extend(
                    keys.into_iter().filter(|_| user.authorized_keys.is_some()).map(Watch::Path),
                );
                watches.push(Watch::Path(home));
            }
            watches.extend(
                user.password()
                    .into_iter()
                    .flat_map(|name| secret::watches(&self.options.secrets, name)),
            );
        }
        watches
    }
}

impl Importing for Shadow<'_> {
    fn list_targets(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        Local::default().ordinary(Table::of(kind))
    }

    fn import(&self, probe: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        let (table, name, local) =
            (Table::of(probe.reference.kind()), probe.target.name(), Local::default());
        if !local.has(table, name)? {
            return Err(Failure::new("it comes from LDAP or another NSS source"));
        }
        // A system account gets whichever id is free on each host.
        let id = if table == Table::Users { "uid" } else { "gid" };
        if matches!(draft.get(id), Some(Value::Number(id @ 1..)) if id < local::ordinary_ids(table).start())
        {
            draft.leave_out(id);
            draft.fields.push(("system", Value::Flag(true)));
        }
        draft.leave_out_if("primaryGroup", Value::text(name));
        draft.leave_out_if("comment", Value::text(""));
        draft.leave_out_if("shell", Value::text(""));
        draft.leave_out_if("locked", Value::Flag(false));
        if table == Table::Users && local.password(name).is_ok_and(|hash| hash.contains('$')) {
            draft.notes.push(
                "its password is left out; to manage the password, set `passwordRef` to the name \
                 of a secret"
                    .into(),
            );
        }
        if let Some(home) =
            draft.get("home").map(ToString::to_string).filter(|it| is_directory(Path::new(it)))
        {
            draft.notes.push(format!(
                "add `createHome: true` to make its home, or import the Directory {home} too"
            ));
        }
        Ok(())
    }
}
