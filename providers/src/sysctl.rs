//! Kernel parameters: the running value in /proc/sys, and a file that sets it at boot.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use datum_manifests::{Content, Desired, Manifest, Resource, Sysctl, Value, Want};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::failure::{Failure, Obstacle, Until, clear};
use crate::fs::{Filesystem, OwnFile};
use crate::provider::{ApplyContext, Change, Forecast, Observation, Outcome, Provider, Reach};
use crate::support::{IN_A_CHROOT, is_in_a_chroot};

/// As sysctl.d(5) says, a file in an earlier directory hides files of the same name in later ones.
const DIRECTORIES: [&str; 5] = [
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
];

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    files: Filesystem<'a>,
) -> Result<Box<dyn Provider + 'a>, String> {
    match is_in_a_chroot() || Path::new("/proc/sys").is_dir() {
        true => Ok(Box::new(Kernel { manifest, files, is_of_the_builder: is_in_a_chroot() })),
        false => Err("/proc/sys is not mounted".into()),
    }
}

struct Kernel<'a> {
    manifest: &'a Manifest,
    files: Filesystem<'a>,
    /// In an image build, the running kernel is another host's, so only the files are written.
    is_of_the_builder: bool,
}

/// Returns the declared value, or `None` if the resource is declared absent.
fn value(resource: &Resource) -> Option<&str> {
    match &*resource.desired {
        Desired::Sysctl(sysctl) => sysctl.value.as_deref(),
        _ => None,
    }
}

fn is_optional(resource: &Resource) -> bool {
    matches!(&*resource.desired, Desired::Sysctl(sysctl) if sysctl.optional)
}

/// Whether the kernel has the key, and lets root write to it.
fn can_be_set(key: &str) -> bool {
    let path = Sysctl::running_path(key);
    statvfs(&path).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_RDONLY))
        && (!geteuid().is_root() || access(&path, AccessFlags::W_OK).is_ok())
}

fn file(resource: &Resource) -> OwnFile {
    // As sysctl.d(5) says, a `-` keeps a key that can't be set from being an error at boot.
    let (key, mark) = (resource.target.name(), if is_optional(resource) { "-" } else { "" });
    let text =
        |value| format!("# Managed by datum; an edit here is undone.\n{mark}{key} = {value}\n");
    match value(resource) {
        Some(value) => OwnFile::holding(Sysctl::file(key), Content::bytes(text(value).into())),
        None => OwnFile::gone(Sysctl::file(key)),
    }
}

fn running(key: &str) -> Result<Option<String>, Failure> {
    let path = Sysctl::running_path(key);
    match fs::read(&path) {
        Ok(bytes) => Ok(Some(Sysctl::tidy(&String::from_utf8_lossy(&bytes)))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            Err(Failure::new(format!("{key} is a group of parameters"))
                .help(format!("choose one of the parameters that `sysctl {key}` lists")))
        }
        Err(error) => Err(Failure::io(format!("read {}", path.display()), error)),
    }
}

fn write(key: &str, value: &str) -> std::io::Result<()> {
    let mut parameter = OpenOptions::new().write(true).open(Sysctl::running_path(key))?;
    parameter.write_all(format!("{value}\n").as_bytes())
}

fn has_declared_value(resource: &Resource) -> bool {
    value(resource).is_some_and(|value| {
        running(resource.target.name()).is_ok_and(|it| it.as_deref() == Some(value))
    })
}

/// Returns, for each key, the file that sets it last at boot and the value that it sets.
fn last_settings() -> HashMap<String, (PathBuf, String)> {
    let mut files = BTreeMap::new();
    for entry in
        DIRECTORIES.iter().filter_map(|directory| fs::read_dir(directory).ok()).flatten().flatten()
    {
        if entry.path().extension().is_some_and(|ending| ending == "conf") {
            files.entry(entry.file_name()).or_insert(entry.path());
        }
    }
    let mut settings = HashMap::new();
    // `sysctl --system` reads /etc/sysctl.conf after all the other files.
    for path in files.into_values().chain(["/etc/sysctl.conf".into()]) {
        let bytes = crate::mounts::read(&path).unwrap_or_default();
        for (key, value) in
            String::from_utf8_lossy(&bytes).lines().filter_map(|it| it.split_once('='))
        {
            // A commented-out line needs no special case, because no resource has a key that starts
            // with `#`.
            let key = Sysctl::key(key.trim().trim_start_matches('-'));
            settings.insert(key, (path.clone(), Sysctl::tidy(value)));
        }
    }
    settings
}

impl Kernel<'_> {
    fn describe(
        &self,
        resource: &Resource,
        settings: &HashMap<String, (PathBuf, String)>,
    ) -> Result<Observation, Failure> {
        let (key, file) = (resource.target.name(), file(resource));
        let on_disk = self.files.read_own(&file.path)?.map(|bytes| Content::bytes(bytes).digest());
        let Some(wanted) = file.content() else {
            return Ok(if on_disk.is_some() {
                Observation::present()
            } else {
                Observation::absent()
            });
        };
        if !self.is_of_the_builder && is_optional(resource) && !can_be_set(key) {
            return Ok(Observation { is_exempt: true, ..Observation::absent() });
        }
        let mut observation = Observation::present();
        if self.is_of_the_builder {
            observation.unknown.push(("value", IN_A_CHROOT.into()));
        } else {
            let set = |value| observation.clone().with("value", Value::Text(value));
            observation = running(key)?.map_or_else(Observation::absent, set);
        }
        observation.fields.push(("persisted", Value::Flag(on_disk == Some(wanted.digest()))));
        observation.implied.push(Want::new("persisted", Value::Flag(true)));
        let is_later = |path: &Path| {
            path.file_name() > file.path.file_name() || path == Path::new("/etc/sysctl.conf")
        };
        if let Some((path, value)) = settings.get(key).filter(|(path, _)| is_later(path)) {
            let path = path.display();
            observation.warnings.push(format!("{path} sets it too, to {value}, and wins at boot"));
        }
        Ok(observation)
    }

    fn obstacles(&self, change: &Change<'_>) -> Vec<Obstacle> {
        let key = change.resource.target.name();
        let mut obstacles = self.files.check_own(&[file(change.resource)]);
        match statvfs(&Sysctl::running_path(key)) {
            _ if !change.sets("value") => {}
            Err(_) => obstacles.push(
                Failure::new(format!("this kernel has no parameter {key}"))
                    .help(
                        "check the name, and add the resource that loads its module or creates its \
                         interface to `requires`",
                    )
                    .until(Until::AnyChanges(Vec::new()), &["value"]),
            ),
            Ok(mount) if mount.flags().contains(FsFlags::ST_RDONLY) => obstacles.push(
                Failure::new(format!("{key} can't be set: this part of /proc/sys is read-only"))
                    .help("in a container, set it on the machine that runs the container")
                    .always(),
            ),
            Ok(_) => {}
        }
        obstacles
    }

    /// Sets the running value before the file, so that a value the kernel refuses isn't saved for
    /// boot.
    fn set(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        pass.may_begin()?;
        clear(self.obstacles(change))?;
        let key = change.resource.target.name();
        if let Some(value) = value(change.resource).filter(|_| change.sets("value")) {
            let (before, written, after) = (running(key)?, write(key, value), running(key)?);
            if after.as_deref() != Some(value) {
                // The kernel may have taken a part of the value or rounded it, so the old value is
                // put back. If that fails too, the first failure is still the one to report.
                let _ = before
                    .filter(|before| Some(before) != after.as_ref())
                    .map(|it| write(key, &it));
                let help = "see the kernel's documentation for the valid values; for on or off, \
                    write 1 or 0";
                written.map_err(|error| {
                    Failure::io(format!("set {key} to {value}"), error).help(help)
                })?;
                let after = after.unwrap_or_default();
                return Err(Failure::new(format!("the kernel reads {value} for {key} as {after}"))
                    .help(
                        "the old value was put back; declare the value as the kernel prints it",
                    ));
            }
        }
        let note = value(change.resource)
            .is_none()
            .then(|| "the running value stays until the next boot".into());
        self.files.write_own(&[file(change.resource)], pass).map(|()| Vec::from_iter(note))
    }
}

impl Provider for Kernel<'_> {
    fn name(&self) -> &'static str {
        "sysctl"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let settings = last_settings();
        resources.iter().map(|resource| self.describe(resource, &settings)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let forecast =
            |change| Forecast { obstacles: self.obstacles(change), ..Forecast::default() };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn ApplyContext) -> Vec<Outcome> {
        if self.is_of_the_builder {
            return changes.iter().map(|change| self.set(change, pass)).collect();
        }
        let mut correct =
            Vec::from_iter(self.manifest.enforced().filter(|it| has_declared_value(it)));
        let outcomes: Vec<_> = changes.iter().map(|change| self.set(change, pass)).collect();
        correct.extend(
            changes.iter().zip(&outcomes).filter(|it| it.1.is_ok()).map(|it| it.0.resource),
        );
        // Setting one key may reset others, as `ip_forward` does, so those are set again. The
        // engine's verification reports any that this doesn't fix.
        for resource in correct.into_iter().filter(|it| !has_declared_value(it)) {
            let _ = value(resource).map(|value| write(resource.target.name(), value));
        }
        outcomes
    }
}
