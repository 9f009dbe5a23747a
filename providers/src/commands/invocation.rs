//! Starts one program of a Command, as its user and with its environment.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use datum_manifests::{Arguments, Command, Content};
use nix::unistd::{User, geteuid};

use super::running;
use crate::command::{self, Output};
use crate::failure::{Failure, Obstacle, Until};
use crate::mounts::Mounts;
use crate::options::Options;
use crate::secret::Secret;

/// The standard library can't give a child the user's supplementary groups, and this program can.
const SWITCH_USER: &str = "setpriv";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Check,
    Apply,
}

/// A program that has everything that it needs in order to start.
pub(super) struct Invocation<'a> {
    command: &'a Command,
    arguments: &'a Arguments,
    options: &'a Options,
    program: PathBuf,
    user: Option<User>,
    environment: Vec<(&'a str, Secret)>,
    stdin: Option<Secret>,
}

impl<'a> Invocation<'a> {
    pub(super) fn new(
        command: &'a Command,
        arguments: &'a Arguments,
        options: &'a Options,
    ) -> Result<Self, Obstacle> {
        let lacking = |what: String| {
            Failure::new(what)
                .help("check the name, and add the resource that creates it to `requires`")
                .until(Until::AnyChanges(Vec::new()), &[])
        };
        let read = |content: &Content| Secret::of_any(&options.secret_store(), content);
        let environment =
            command.environment.iter().map(|(name, it)| Ok((name.as_str(), read(it)?)));
        let environment = environment.collect::<Result<Vec<_>, Failure>>()?;
        let own_path = environment.iter().find(|(name, _)| *name == "PATH");
        let directories =
            own_path.map_or(command::PATH.as_ref(), |(_, it)| OsStr::from_bytes(it.bytes()));
        let metadata = |path: &Path| Mounts::current().ask(path, Path::metadata);
        let is_program = |path: &PathBuf| {
            path.is_absolute()
                && metadata(path)
                    .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        let name = arguments.program();
        let program = std::env::split_paths(directories)
            .map(|directory| directory.join(name))
            .find(is_program);
        let program =
            program.ok_or_else(|| lacking(format!("there is no executable program {name}")))?;
        if let Some(path) = command
            .directory
            .as_ref()
            .filter(|it| !metadata(it.as_path()).is_ok_and(|it| it.is_dir()))
        {
            return Err(lacking(format!("there is no directory {path}")));
        }
        let look_up = |account| {
            crate::names::find_user(account)?
                .ok_or_else(|| lacking(format!("there is no user {account}")))
        };
        let user = command.user.as_ref().map(look_up).transpose()?;
        let stdin = command.stdin.as_ref().map(read).transpose()?;
        Ok(Self { command, arguments, options, program, user, environment, stdin })
    }

    /// Runs the program to its end. At the timeout, or once `is_stopped`, its process group is killed.
    pub(super) fn run(&self, role: Role, is_stopped: &dyn Fn() -> bool) -> Result<Output, Failure> {
        let mut process = self.process();
        if let Some(text) = self.stdin.as_ref().filter(|_| role == Role::Apply) {
            process.stdin(
                command::input(text.bytes())
                    .map_err(|error| Failure::io("prepare `stdin`", error))?,
            );
        }
        // Only a check's standard output is read whole. Of all other output, the end is enough.
        let (reader, writer) = io::pipe().map_err(|error| Failure::io("make a pipe", error))?;
        match role {
            Role::Check => process.stdout(Stdio::piped()),
            Role::Apply => process
                .stdout(writer.try_clone().map_err(|error| Failure::io("make a pipe", error))?),
        };
        let mut child = command::spawn(process.stderr(writer))?;
        drop(process);
        child.stderr = Some(std::os::fd::OwnedFd::from(reader).into());
        let record = (role == Role::Apply).then(|| running::Record::of(&child, self.options));
        let timeout = self.command.timeout().unwrap_or(self.options.action_timeout);
        let veto = || is_stopped().then(|| "datum was told to stop".to_owned());
        let output =
            command::finish(child, self.arguments.program().into(), timeout, "timeout", &veto);
        drop(record);
        let output = output
            .map_err(|it| if self.command.is_sensitive() { it.without_quotes() } else { it })?;
        if !output.status.success() && output.stderr.starts_with(&format!("{SWITCH_USER}: ")) {
            let failure =
                Failure::new(format!("can't start {} as its user", self.arguments.program()));
            return Err(failure.quote(output.stderr.lines().next().unwrap_or_default()));
        }
        Ok(output)
    }

    fn process(&self) -> std::process::Command {
        let mut process = match self.user.as_ref().filter(|user| user.uid != geteuid()) {
            None => command::program(&self.program.to_string_lossy()),
            Some(User { uid, gid, .. }) => {
                let mut process = command::program(SWITCH_USER);
                process.args([format!("--reuid={uid}"), format!("--regid={gid}")]);
                process.args(["--init-groups", "--"]).arg(&self.program);
                process
            }
        };
        process.args(self.arguments.rest());
        if let Some(User { name, dir, .. }) = &self.user {
            process.env("HOME", dir).env("USER", name).env("LOGNAME", name);
        }
        process.envs(
            self.environment.iter().map(|(name, value)| (name, OsStr::from_bytes(value.bytes()))),
        );
        self.command.directory.iter().for_each(|path| _ = process.current_dir(path.as_path()));
        process
    }

    /// Adds the end of a program's output to a failure, unless it could hold a secret.
    pub(super) fn quote(&self, role: Role, failure: Failure, output: &Output) -> Failure {
        let words = command::last_lines(&format!("{}\n{}", output.stdout, output.stderr));
        match self.command.is_sensitive() {
            true => failure.quote("(its output may hold a secret, and is not shown)"),
            // datum itself is why a check can't write.
            false if role == Role::Check => failure.quote(&words),
            false if self.user.as_ref().is_some_and(|it| it.uid != geteuid()) => {
                failure.quote(&words)
            }
            false => failure.quote_and_explain(&words),
        }
    }
}
