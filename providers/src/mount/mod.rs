//! Mounts and swap. A line goes into /etc/fstab only after it has been seen to mount, because a line
//! that fails stops the next boot.

mod fstab;
mod live;

use std::path::Path;

use datum_manifests::{Desired, Directory, Kind, Mount, Resource, Target, Value, Want};

use self::fstab::Line;
use crate::command;
use crate::failure::{Failure, Obstacle, Until};
use crate::fs::Filesystem;
use crate::import::Draft;
use crate::mount_table::Entry;
use crate::mounts::Mounts;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching, one_by_one,
};
use crate::support::is_in_a_chroot;

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    if is_in_a_chroot() {
        return Err("datum can't test an fstab line here, as in a chroot or an image build".into());
    }
    Ok(Box::new(Fstab { files, options }))
}

struct Fstab<'a> {
    files: Filesystem<'a>,
    options: &'a Options,
}

fn declared(resource: &Resource) -> Result<&Mount, Failure> {
    match &*resource.desired {
        Desired::Mount(declared) => Ok(declared),
        _ => Err(Failure::new(format!("{} is not a mount", resource.reference))),
    }
}

fn has_entries(directory: &Path) -> bool {
    Mounts::current().ask(directory, |path| Ok(path.read_dir()?.next().is_some())).unwrap_or(false)
}

/// A mount point that systemd mounts on first use counts as mounted while it waits for that.
fn is_mounted_as(entry: &Entry, line: &Line) -> bool {
    entry.filesystem_type == "autofs" && line.has_option("x-systemd.automount")
        || live::has_device(entry, line)
}

/// Two Mounts that reach one directory would unmount and mount it in turn, which empties a tmpfs.
fn identity(mount: &Mount) -> Option<Target> {
    let path = mount.mount_point()?;
    let real = Mounts::current().resolve_locally(path);
    (real != path).then(|| Target::Named("Mount", real.to_string_lossy().into()))
}

fn observe_one(
    resource: &Resource,
    fstab: &fstab::Table,
    live: &live::Table,
) -> Result<Observation, Failure> {
    let mount = declared(resource)?;
    let (lines, entry) =
        (fstab.lines_of(mount), mount.mount_point().and_then(|path| live.at(path)));
    let wanted = Line::declared(mount, lines.first().copied());
    let is_swapping =
        wanted.as_ref().is_some_and(|it| it.is_swap() && live::is_swapping(&it.device));
    if lines.is_empty() && entry.is_none() && !is_swapping {
        return Ok(Observation { identity: identity(mount), ..Observation::absent() });
    }
    let mut observation = Observation { identity: identity(mount), ..Observation::present() };
    if let Some(Line { device, fstype, options, dump, pass, .. }) = lines.first() {
        let fields = [
            ("device", device),
            ("fstype", fstype),
            ("options", options),
            ("dump", dump),
            ("pass", pass),
        ];
        observation.fields.extend(fields.map(|(field, text)| (field, Value::text(text))));
    }
    let mounted =
        entry.as_ref().zip(wanted.as_ref()).filter(|(entry, line)| is_mounted_as(entry, line));
    observation.fields.push(("mounted", Value::Flag(is_swapping || mounted.is_some())));
    if resource.desired.is_absent() {
        return Ok(observation);
    }
    observation.fields.push(("linesInFstab", Value::text(lines.len())));
    observation.implied.push(Want::new("linesInFstab", Value::text(1)));
    if let Some((entry, line)) = mounted.filter(|(entry, _)| entry.filesystem_type != "autofs") {
        let [held, wanted] = live::flags(entry, line);
        observation.fields.push(("liveFlags", Value::Text(held)));
        observation.implied.push(Want::new("liveFlags", Value::Text(wanted)));
    }
    Ok(observation)
}

impl Fstab<'_> {
    fn run(&self, program: &str, arguments: &[&str]) -> Result<(), Failure> {
        command::run(command::program(program).args(arguments), self.options.action_timeout)?
            .success()
            .map(drop)
    }

    fn table(&self) -> Result<fstab::Table, Failure> {
        Ok(fstab::Table::parse(&self.files.read_own(Mount::TABLE)?.unwrap_or_default()))
    }

    fn wanted(&self, mount: &Mount) -> Result<Line, Failure> {
        Line::declared(mount, self.table()?.lines_of(mount).first().copied()).ok_or_else(|| {
            Failure::new(format!("{} has no line for it", Mount::TABLE))
                .help("declare its `device` and `fstype`")
        })
    }

    fn check(&self, change: &Change<'_>) -> Result<Vec<String>, Obstacle> {
        let mount = declared(change.resource)?;
        let path = mount.mount_point();
        if change.resource.desired.is_absent() {
            let entry = path.and_then(live::at);
            entry.as_ref().map_or(Ok(()), |it| self.check_hiding(&it.mount_point))?;
            return Ok(Vec::from_iter(
                entry
                    .filter(live::is_in_memory)
                    .map(|_| "this filesystem is in memory, so its files will be lost".into()),
            ));
        }
        let line = self.wanted(mount)?;
        self.check_boot(&line)?;
        let entry = path.and_then(live::at);
        match &entry {
            Some(entry) if is_mounted_as(entry, &line) => {
                if entry.filesystem_type != "autofs" && !live::has_type(entry, &line) {
                    let message = format!(
                        "{} holds {}, not {}",
                        line.device, entry.filesystem_type, line.fstype
                    );
                    return Err(Failure::new(message).help("correct `fstype`").always());
                }
                let note = "a remount may not apply every option; the remaining options apply at \
                    the next mount";
                return Ok(Vec::from_iter(change.sets("options").then(|| note.into())));
            }
            Some(entry) if live::Table::read().all_at(&entry.mount_point).len() > 1 => {
                let message = format!("several filesystems are mounted at {}", line.path);
                return Err(Failure::new(message).help("unmount them by hand").always());
            }
            Some(entry) if live::is_in_memory(entry) && has_entries(&entry.mount_point) => {
                let message = format!(
                    "{} holds files in memory, which would be lost if it were mounted again",
                    line.path
                );
                return Err(Failure::new(message)
                    .help("move them away, or unmount it by hand")
                    .always());
            }
            _ => {}
        }
        if live::is_local(&line.device) && live::resolve(&line.device).is_none() {
            return Err(Failure::new(format!("there is no device {}", line.device))
                .help(
                    "check the name with `lsblk -f`, and add the resource that creates the device \
                     to `requires`",
                )
                .until(Until::AnyChanges(vec![Target::Path(line.device.clone())]), &[]));
        }
        let Some(path) = path else { return Ok(Vec::new()) };
        self.check_hiding(&Mounts::current().resolve_locally(path))?;
        Ok(Vec::from_iter(match entry {
            Some(old) => Some(format!("it takes the place of {}", old.device)),
            None => has_entries(path)
                .then(|| "the mount will hide the files that are in this directory now".into()),
        }))
    }

    /// Refuses a line that would mount now, but is known to fail at boot.
    fn check_boot(&self, line: &Line) -> Result<(), Obstacle> {
        if line.has_option("nofail") || line.has_option("noauto") {
            return Ok(());
        }
        let refuse = |why: String, makers| {
            let failure = Failure::new(format!("this line would stop the next boot: {why}"));
            Err(failure.help("correct it, or add the option `nofail`").until(makers, &[]))
        };
        if ["/run", "/dev/shm"].iter().any(|it| Path::new(&line.device).starts_with(it)) {
            return refuse(format!("{} is gone by then", line.device), Until::Never);
        }
        let units = line.options.split(',').filter_map(|it| it.strip_prefix("x-systemd.requires="));
        for unit in units.filter(|it| !it.starts_with('/')) {
            let mut show = command::program("systemctl");
            show.args(["show", "--value", "--property=LoadState", "--", unit]);
            if command::run(&mut show, self.options.action_timeout)
                .is_ok_and(|it| it.stdout.trim() == "not-found")
            {
                return refuse(
                    format!("there is no unit {unit}"),
                    Until::AnyChanges(vec![Target::unit_definition(unit)]),
                );
            }
        }
        Ok(())
    }

    /// Refuses to mount over, or to unmount, what the agent or the system runs from.
    fn check_hiding(&self, real_path: &Path) -> Result<(), Failure> {
        let vital = Directory::is_vital(real_path)
            || ["/usr", "/proc", "/sys"].iter().any(|it| real_path == Path::new(it));
        let harm = self.options.protection.harm_of_replacing_tree(real_path);
        match harm.or(vital.then(|| "hide files that the host needs".into())) {
            None => Ok(()),
            Some(harm) => Err(Failure::new(format!(
                "another filesystem at {} would {harm}",
                real_path.display()
            ))
            .help(
                "move the data and mount the filesystem by hand; datum then manages its fstab line",
            )
            .because_of("trust-anchor")),
        }
    }

    fn set(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Result<(), Failure> {
        crate::require_root("change mounts")?;
        let (mount, is_absent) = (declared(change.resource)?, change.resource.desired.is_absent());
        let line = (!is_absent).then(|| self.wanted(mount)).transpose()?;
        match (mount.mount_point(), &line) {
            (Some(path), Some(line)) => self.bring_up(path, line, change, context)?,
            (Some(path), None) => self.unmount(path)?,
            (None, _) => {
                self.switch_swap(mount.device.as_deref().unwrap_or_default(), line.as_ref())?
            }
        }
        self.files.edit_own(
            Mount::TABLE,
            |old| fstab::with_line(old, mount, line.as_ref()),
            context,
        )
    }

    fn switch_swap(&self, device: &str, line: Option<&Line>) -> Result<(), Failure> {
        match (live::is_swapping(device), line) {
            (true, None) => self.run("swapoff", &["--", device]),
            (false, Some(line)) => {
                // swapon takes a list that follows as a word of its own for another device.
                self.run("swapon", &[&format!("--options={}", line.options), "--", device])?;
                let failure = || Failure::new(format!("swapon left {device} unused"));
                live::is_swapping(device).then_some(()).ok_or_else(failure)
            }
            _ => Ok(()),
        }
    }

    /// Several mounts may lie on top of each other.
    fn unmount(&self, path: &Path) -> Result<(), Failure> {
        for _ in (0..16).take_while(|_| live::at(path).is_some()) {
            self.run("umount", &["--", &path.to_string_lossy()])
                .map_err(|it| it.help("`fuser -m` lists what uses it"))?;
        }
        Ok(())
    }

    fn bring_up(
        &self,
        path: &Path,
        line: &Line,
        change: &Change<'_>,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let old = match live::at(path) {
            Some(entry) if is_mounted_as(&entry, line) => {
                let is_due =
                    ["options", "liveFlags", "linesInFstab"].iter().any(|it| change.sets(it));
                let options = live::remount_options(&entry, line);
                let remount = || {
                    self.run(
                        "mount",
                        &["--options", &options, "--source", &line.device, "--target", &line.path],
                    )
                };
                return if is_due && entry.filesystem_type != "autofs" {
                    remount()
                } else {
                    Ok(())
                };
            }
            old => old,
        };
        // The new filesystem is tried on top of the old one, so that a failure leaves the old one.
        if old.is_some() {
            self.mount(path, line, context)?;
            self.unmount(path)?;
        }
        self.mount(path, line, context)
    }

    fn mount(&self, path: &Path, line: &Line, context: &dyn ApplyContext) -> Result<(), Failure> {
        let is_of_a_file = line.is_bind() && Path::new(&line.device).is_file();
        if !is_of_a_file {
            self.files.make_own_directory(path, context)?;
        }
        let Line { device, fstype, options, .. } = line;
        let result = self.run(
            "mount",
            &["--types", fstype, "--options", options, "--source", device, "--target", &line.path],
        );
        // With `nofail`, mount succeeds without having mounted anything.
        let missing = || Failure::new(format!("{device} is not mounted at {}", line.path));
        let result = result.and_then(|()| {
            live::at(path).filter(|it| live::has_device(it, line)).ok_or_else(missing)
        });
        result.map(drop).map_err(|it| it.help(format!("{} was left as it was", Mount::TABLE)))
    }
}

impl Provider for Fstab<'_> {
    fn name(&self) -> &'static str {
        "mount"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let live = live::Table::read();
        match self.table() {
            Ok(fstab) => resources.iter().map(|it| observe_one(it, &fstab, &live)).collect(),
            Err(failure) => vec![Err(failure); resources.len()],
        }
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        one_by_one::forecast(changes, |it| self.check(it))
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        one_by_one::apply(changes, context, |it| self.check(it), |it| self.set(it, context))
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Fstab<'_> {
    /// The agent reports a change to the table of mounts as a change to the mount point.
    fn watches(&self, resource: &Resource, _: &Target) -> Vec<Watch> {
        let path = declared(resource).ok().and_then(|it| it.mount_point());
        Vec::from_iter(path.map(|it| Watch::Path(it.into())))
    }
}

impl Importing for Fstab<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        let lines = fstab::parse(&self.files.read_own(Mount::TABLE)?.unwrap_or_default());
        Ok(lines
            .into_iter()
            .filter(|it| !it.is_swap() && !it.has_option("noauto"))
            .map(|it| it.path)
            .collect())
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        draft.leave_out_if("dump", Value::text(0));
        draft.leave_out_if("pass", Value::text(0));
        draft
            .get("device")
            .map(drop)
            .ok_or_else(|| Failure::new(format!("{} has no line for it", Mount::TABLE)))
    }
}
