//! Kernel modules: what is loaded now, and the files that decide it at boot.

use std::path::{Path, PathBuf};

use datum_manifests::{Content, Desired, KernelModule, ModuleState, Resource, Target, Value, Want};

use crate::failure::{Failure, Obstacle, Until};
use crate::fs::{Filesystem, OwnFile};
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Observation, Outcome, Provider, Reach, one_by_one,
};
use crate::support::{IN_A_CHROOT, is_in_a_chroot};
use crate::{command, mounts};

const HEADER: &str = "# Managed by datum; an edit here is undone.\n";

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    if !is_in_a_chroot()
        && (!Path::new("/proc/modules").exists() || Path::new("/run/systemd/container").exists())
    {
        return Err("no modules can be loaded here, as in a container".into());
    }
    Ok(Box::new(Modprobe { files, options }))
}

struct Modprobe<'a> {
    files: Filesystem<'a>,
    options: &'a Options,
}

fn declared(resource: &Resource) -> Result<&KernelModule, Failure> {
    match &*resource.desired {
        Desired::KernelModule(declared) => Ok(declared),
        _ => Err(Failure::new(format!("{} is not a kernel module", resource.reference))),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Live {
    Loaded,
    BuiltIn,
    Unloaded,
    /// In an image build, the running kernel is another host's.
    OutOfReach,
}

fn live(module: &str) -> Live {
    if is_in_a_chroot() {
        return Live::OutOfReach;
    }
    if Path::new("/sys/module").join(module).join("initstate").exists() {
        return Live::Loaded;
    }
    let release = mounts::read_text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let list = mounts::read_text(format!("/lib/modules/{}/modules.builtin", release.trim()))
        .unwrap_or_default();
    let mut names = list.lines().filter_map(|line| line.rsplit('/').next()?.strip_suffix(".ko"));
    if names.any(|name| name.replace('-', "_") == module) { Live::BuiltIn } else { Live::Unloaded }
}

/// The options come before the list, so that no boot loads the module without them.
fn files(module: &str, declared: &KernelModule) -> [OwnFile; 2] {
    let settings = match (declared.state, declared.options()) {
        // `blacklist` alone would stop only the loading by an alias.
        (ModuleState::Blocked, _) => {
            Some(format!("blacklist {module}\ninstall {module} /bin/false\n"))
        }
        (_, Some(options)) if !options.is_empty() => Some(format!("options {module} {options}\n")),
        _ => None,
    };
    let listed = (declared.state == ModuleState::Present).then(|| format!("{module}\n"));
    let [list_path, settings_path] = KernelModule::files(module);
    [(settings_path, settings), (list_path, listed)].map(|(path, text)| match text {
        Some(text) => OwnFile::holding(path, Content::bytes((HEADER.to_owned() + &text).into())),
        None => OwnFile::gone(path),
    })
}

/// Says which declared parameters the loaded module has other values for.
fn stale_parameters(module: &str, options: &str) -> Vec<String> {
    let is_same = |held: &str, wanted: &str| {
        held.eq_ignore_ascii_case(wanted)
            || matches!((held, wanted), ("Y", "1") | ("N", "0"))
            || wanted.starts_with("0x")
    };
    let stale = |(name, wanted): (&str, &str)| {
        let held = mounts::read_text(format!("/sys/module/{module}/parameters/{name}")).ok()?;
        (!is_same(held.trim(), wanted))
            .then(|| format!("it runs with {name}={} until it is loaded again", held.trim()))
    };
    options.split(' ').filter_map(|it| it.split_once('=')).filter_map(stale).collect()
}

/// Finds another file that loads the module at boot.
fn other_list(module: &str) -> Option<PathBuf> {
    let directories = ["/etc/modules-load.d", "/usr/lib/modules-load.d"].map(std::fs::read_dir);
    let mut lists = directories.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    lists.find(|path| {
        let names_it =
            |text: String| text.lines().any(|line| line.trim().replace('-', "_") == module);
        *path != Path::new(&KernelModule::files(module)[0])
            && mounts::read_text(path).is_ok_and(names_it)
    })
}

impl Modprobe<'_> {
    fn run(&self, arguments: &[&str]) -> Result<(), Failure> {
        command::run(command::program("modprobe").args(arguments), self.options.action_timeout)?
            .success()
            .map(drop)
    }

    fn observe_one(&self, resource: &Resource) -> Result<Observation, Failure> {
        let (module, declared) = (resource.target.name(), declared(resource)?);
        let [settings, list] = files(module, declared);
        let held = [self.files.read_own(&settings.path)?, self.files.read_own(&list.path)?];
        let is_persisted = held.iter().zip([&settings, &list]).all(|(held, file)| {
            held.clone().map(|it| Content::bytes(it).digest())
                == file.content().map(Content::digest)
        });
        let mut observation = match (live(module), declared.state) {
            (Live::Unloaded | Live::OutOfReach, ModuleState::Blocked) if is_persisted => {
                Observation::present().with("state", Value::text("blocked"))
            }
            (Live::Unloaded | Live::OutOfReach, ModuleState::Absent) if !is_persisted => {
                Observation::present().with("state", Value::text("configured"))
            }
            (Live::OutOfReach, ModuleState::Present) if is_persisted => Observation::present(),
            (Live::Unloaded | Live::OutOfReach, _) => Observation::absent(),
            _ => Observation::present(),
        };
        match declared.state {
            ModuleState::Present => {
                let text = String::from_utf8_lossy(held[0].as_deref().unwrap_or_default());
                let options =
                    text.lines().find_map(|line| line.strip_prefix(&format!("options {module} ")));
                observation.fields.extend(
                    options
                        .or(declared.options().and(Some("")))
                        .map(|it| ("options", Value::text(it))),
                );
                observation.fields.push(("persisted", Value::Flag(is_persisted)));
                observation.implied.push(Want::new("persisted", Value::Flag(true)));
                observation.warnings = match live(module) {
                    Live::OutOfReach => vec![IN_A_CHROOT.into()],
                    _ => stale_parameters(module, declared.options().unwrap_or_default()),
                };
            }
            ModuleState::Absent => observation
                .warnings
                .extend(other_list(module).map(|it| format!("{} loads it at boot", it.display()))),
            ModuleState::Blocked => {}
        }
        Ok(observation)
    }

    fn check(&self, change: &Change<'_>) -> Result<Vec<String>, Obstacle> {
        let (module, declared) = (change.resource.target.name(), declared(change.resource)?);
        self.files.check_own(&files(module, declared)).into_iter().next().map_or(Ok(()), Err)?;
        let later = |failure: Failure| {
            failure.until(Until::AnyChanges(vec![Target::Package("kmod".into())]), &[])
        };
        match (live(module), declared.state) {
            (Live::Unloaded, ModuleState::Present) => {
                let help = "check the name, and add kmod or the Package that installs the module \
                    to `requires`";
                self.run(&["--dry-run", "--ignore-install", "--", module])
                    .map_err(|it| later(it.help(help)))?;
            }
            (Live::BuiltIn, _)
                if declared.state != ModuleState::Present || declared.options().is_some() =>
            {
                return Err(Failure::new(format!("{module} is built into this kernel"))
                    .help("it can't be unloaded, and takes its options from the kernel's command line")
                    .always());
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    /// A module is listed for boot only once it has loaded, and is blocked even if it is in use.
    fn set(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Result<(), Failure> {
        let (module, declared) = (change.resource.target.name(), declared(change.resource)?);
        let files = files(module, declared);
        if declared.state == ModuleState::Present && live(module) == Live::Unloaded {
            self.files.write_own(&files[..1], context)?;
            self.run(&["--", module])?;
        }
        self.files.write_own(&files, context)?;
        if declared.state != ModuleState::Present && live(module) == Live::Loaded {
            self.run(&["--remove", "--", module])
                .map_err(|it| it.help("stop the programs or modules that use it, or reboot"))?;
        }
        Ok(())
    }
}

impl Provider for Modprobe<'_> {
    fn name(&self) -> &'static str {
        "modprobe"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        resources.iter().map(|resource| self.observe_one(resource)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        one_by_one::forecast(changes, |it| self.check(it))
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        one_by_one::apply(changes, context, |it| self.check(it), |it| self.set(it, context))
    }
}
