//! Validators check a configuration with the program that will read it.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use datum_manifests::{Arguments, Check, Validator};

use crate::command::{self, Output};
use crate::failure::{ConfigFault, Failure, Obstacle, Until};

/// What a validator looks at.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// A copy that is about to take the place of `path`.
    Staged { copy: &'a Path, path: &'a Path, is_sensitive: bool },
    /// All that the unit would read if it started now.
    Installed { unit: &'a str },
}

fn program_of(validator: Check<'_>) -> &str {
    match validator {
        Check::Named(Validator::Sshd) => "sshd",
        Check::Named(Validator::Sudoers) => "visudo",
        Check::Named(Validator::Nginx) => "nginx",
        Check::Named(_) => "systemd-analyze",
        Check::Command(arguments) => arguments.program(),
    }
}

/// Fails if the validator's program is missing. A package earlier in the pass may still install it.
pub(crate) fn require(validator: Check<'_>) -> Result<(), Obstacle> {
    let program = program_of(validator);
    command::locate(program).map(drop).ok_or_else(|| {
        Failure::new(format!("the {validator} validator needs `{program}`, which is not installed"))
            .help("add the Package that installs the program to `requires`")
            .until(Until::AnyChanges(Vec::new()), &[])
    })
}

pub(crate) fn check(
    validator: Check<'_>,
    subject: Subject<'_>,
    timeout: Duration,
) -> Result<(), Failure> {
    require(validator).map_err(|obstacle| obstacle.failure)?;
    let mut command = command::program(program_of(validator));
    let mut run = |check: &str, file_option: &str| {
        command.arg(check);
        if let Subject::Staged { copy, .. } = subject {
            command.arg(file_option).arg(copy);
        }
        command::run(&mut command, timeout).map(complaints)
    };
    let complaints = match validator {
        Check::Named(Validator::Sshd) => {
            // `sshd -t` needs this directory, which systemd removes while sshd is stopped. If it
            // can't be created, sshd reports that itself.
            let _ = crate::selinux::create_directories(Path::new("/run/sshd"), 0o755);
            run("-t", "-f")?.filter(|words| !only_lacks_first_keys(words))
        }
        Check::Named(Validator::Sudoers) => run("-c", "-f")?,
        Check::Named(Validator::Nginx) => run("-t", "-c")?,
        Check::Named(_) => verify_unit(command, subject, timeout)?,
        Check::Command(arguments) => {
            complaints(command::run(command.args(words_for(arguments, subject)), timeout)?)
        }
    };
    complaints.map_or(Ok(()), |words| {
        Err(rejection(validator, subject, &words).with_config_fault(ConfigFault::Rejected))
    })
}

fn words_for(arguments: &Arguments, subject: Subject<'_>) -> Vec<String> {
    let fill = |word: &String| match subject {
        Subject::Staged { copy, .. } => word.replace(Check::FILE, &copy.to_string_lossy()),
        Subject::Installed { .. } => word.clone(),
    };
    arguments.rest().iter().map(fill).collect()
}

fn complaints(output: Output) -> Option<String> {
    (!output.status.success()).then(|| format!("{}\n{}", output.stderr, output.stdout))
}

/// Some distributions create the host keys only when sshd first starts. sshd looks for the keys
/// after it has read all its configuration, so this complaint means that the configuration is good.
fn only_lacks_first_keys(words: &str) -> bool {
    let mut entries = fs::read_dir("/etc/ssh").into_iter().flatten().flatten();
    words.contains("no hostkeys available")
        && !entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"ssh_host_"))
}

/// `systemd-analyze verify` goes by a file's name, exits 0 on an unknown key, and also complains of
/// other units. So it gets a rightly named copy, and what it says of this unit is the verdict.
fn verify_unit(
    mut command: Command,
    subject: Subject<'_>,
    timeout: Duration,
) -> Result<Option<String>, Failure> {
    let failed = |error| Failure::io("make a copy of the unit to verify", error);
    // The unit may hold a secret, and a temporary directory is readable by everyone by default.
    let only_us = fs::Permissions::from_mode(0o700);
    let private = tempfile::Builder::new().permissions(only_us).tempdir().map_err(failed)?;
    let unit = match subject {
        Subject::Installed { unit } => unit.to_owned(),
        Subject::Staged { copy, path, .. } => {
            // The final colon makes systemd search its usual directories after this one.
            command.env("SYSTEMD_UNIT_PATH", format!("{}:", private.path().display()));
            place_unit(copy, path, private.path()).map_err(failed)?
        }
    };
    let output = command::run(command.args(["verify", "--man=no", "--", &unit]), timeout)?;
    let template = datum_manifests::Target::unit_definition(&unit);
    let is_about_it = |line: &&str| {
        [&unit, template.name()].iter().any(|name| {
            line.starts_with(&format!("{name}:"))
                || line.contains(&format!("Unit {name} "))
                || [":", ".d/"].iter().any(|after| line.contains(&format!("/{name}{after}")))
        })
    };
    let about_it = Vec::from_iter(output.stderr.lines().filter(is_about_it)).join("\n");
    let about_it = about_it.replace(&format!("{}/", private.path().display()), "");
    Ok(if about_it.is_empty() { complaints(output) } else { Some(about_it) })
}

/// Copies a unit file or a drop-in into `directory`, and names a unit that reads it.
fn place_unit(copy: &Path, path: &Path, directory: &Path) -> io::Result<String> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (name, parent) = (name_of(path), name_of(path.parent().unwrap_or(path)));
    let (unit, directory) = match parent.strip_suffix(".d").filter(|_| name.ends_with(".conf")) {
        Some(unit) => (unit, directory.join(&parent)),
        None => (&*name, directory.to_owned()),
    };
    fs::create_dir_all(&directory)?;
    // Whoever owns the unit's directory could have put a named pipe in place of the staged copy.
    fs::write(directory.join(&name), crate::mounts::read(copy)?)?;
    Ok(unit.replace("@.", "@instance."))
}

fn rejection(validator: Check<'_>, subject: Subject<'_>, words: &str) -> Failure {
    let (copy, path, is_sensitive) = match subject {
        Subject::Staged { copy, path, is_sensitive } => (copy, path, is_sensitive),
        Subject::Installed { unit } => {
            let message = format!("the {validator} validator rejects the configuration of {unit}");
            return Failure::new(message)
                .quote_and_explain(&command::last_lines(words))
                .help("the service was left as it was; fix its configuration, and run again");
        }
    };
    let shown = path.to_string_lossy();
    let failure = Failure::new(format!("the {validator} validator rejects the new {shown}"));
    let words = match is_sensitive {
        true => "(the validator's output may quote sensitive content, and is not shown)".into(),
        false => command::last_lines(&words.replace(&*copy.to_string_lossy(), &shown)),
    };
    failure.quote_and_explain(&words).help(match validator {
        Check::Named(Validator::Nginx) if !path.ends_with("nginx.conf") => {
            "nothing was changed; only nginx's main file can be checked alone, so for a fragment \
             put `validate: nginx` on the Service"
        }
        _ => "nothing was changed; fix the content",
    })
}
