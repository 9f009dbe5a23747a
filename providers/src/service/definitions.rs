//! Which changes alter what systemd has loaded, and so call for `daemon-reload`.

use std::path::Path;

use datum_manifests::{Desired, Resource, Target};

/// The directories that systemd.unit(5) lists for system units.
const UNIT_DIRECTORIES: [&str; 13] = [
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/etc/systemd/system.control",
    "/run/systemd/generator",
    "/run/systemd/generator.early",
    "/run/systemd/generator.late",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// The directories that hold the defaults of all units, and the programs that generate units.
const MANAGER_DIRECTORIES: [&str; 5] =
    ["/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"];
const MANAGER_ENTRIES: [&str; 3] = ["system.conf", "system.conf.d", "system-generators"];

/// systemd's own generators make units from these.
const GENERATOR_INPUTS: [&str; 3] = ["/etc/fstab", "/etc/crypttab", "/etc/init.d"];

/// `target` is the resource's own target, or its real name.
pub(super) fn are_altered_by(resource: &Resource, target: &Target) -> bool {
    if let Desired::Directory(directory) = &*resource.desired
        && !directory.purge
        && directory.tree.is_none()
        && !resource.desired.is_absent()
    {
        return false;
    }
    let mut paths = Vec::from_iter(resource.paths());
    if let Target::Path(path) = target
        && !paths.iter().any(|it| it == path)
    {
        paths.push(path.into());
    }
    paths.iter().any(|path| is_read_on_reload(Path::new(&**path)))
}

fn is_read_on_reload(path: &Path) -> bool {
    let is_managers = |directory: &&str| {
        let inside = path.strip_prefix(directory);
        inside.is_ok_and(|inside| MANAGER_ENTRIES.iter().any(|entry| inside.starts_with(entry)))
    };
    UNIT_DIRECTORIES.iter().chain(&GENERATOR_INPUTS).any(|it| path.starts_with(it))
        || MANAGER_DIRECTORIES.iter().any(is_managers)
        || is_linked_unit(path)
        || is_linked_drop_in(path)
}

/// A unit file that lives elsewhere, as `systemctl link` arranges.
fn is_linked_unit(path: &Path) -> bool {
    let types =
        ["service", "socket", "timer", "path", "mount", "automount", "swap", "target", "slice"];
    let is_unit = path.extension().is_some_and(|end| types.iter().any(|it| end == *it));
    let Some(name) = path.file_name().filter(|_| is_unit) else { return false };
    UNIT_DIRECTORIES.iter().map(|directory| Path::new(directory).join(name)).any(|link| {
        link.read_link().is_ok_and(|it| it == path)
            || link.canonicalize().is_ok_and(|it| it == path)
    })
}

/// A drop-in that lives elsewhere, because it or its directory is a link in /etc/systemd/system.
fn is_linked_drop_in(path: &Path) -> bool {
    let has_extension = |path: &Path, wanted| path.extension().is_some_and(|it| it == wanted);
    let entries = |directory: &Path| {
        directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let leads_to = |link: &Path, target: &Path| {
        link.read_link()
            .is_ok_and(|it| it == target || link.canonicalize().is_ok_and(|it| it == target))
    };
    let Some(parent) = path.parent().filter(|_| has_extension(path, "conf")) else { return false };
    entries(Path::new("/etc/systemd/system")).filter(|it| has_extension(it, "d")).any(|directory| {
        leads_to(&directory, parent) || entries(&directory).any(|link| leads_to(&link, path))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_reload_reads_calls_for_one() {
        for (path, expected) in [
            ("/etc/systemd/system", true),
            ("/etc/systemd/system/app.service.d", true),
            ("/etc/systemd/system.control/app.service.d/50-CPUQuota.conf", true),
            ("/etc/systemd/system.conf.d/limits.conf", true),
            ("/usr/lib/systemd/system-generators/mine", true),
            ("/etc/fstab", true),
            ("/etc/fstab.old", false),
            ("/etc/systemd", false),
            ("/etc/systemd/journald.conf", false),
            ("/opt/app/never-linked.service", false),
        ] {
            assert_eq!(is_read_on_reload(Path::new(path)), expected, "{path}");
        }
    }
}
