//! The limits that can hold for a process although its user is root.

use std::fs;

use nix::errno::Errno;

/// The capabilities that datum and its programs use. Each has its number in capabilities(7), and
/// the error that the lack of it causes.
const CAPABILITIES: [(u32, &str, Errno); 9] = [
    (0, "CAP_CHOWN", Errno::EPERM),
    (1, "CAP_DAC_OVERRIDE", Errno::EACCES),
    (3, "CAP_FOWNER", Errno::EPERM),
    (5, "CAP_KILL", Errno::EPERM),
    (6, "CAP_SETGID", Errno::EPERM),
    (7, "CAP_SETUID", Errno::EPERM),
    (12, "CAP_NET_ADMIN", Errno::EPERM),
    (16, "CAP_SYS_MODULE", Errno::EPERM),
    (21, "CAP_SYS_ADMIN", Errno::EPERM),
];

/// Returns each limit on this process that gives `errno`, with what to do about it. `labelled`
/// says which SELinux label the refused path has.
pub(super) fn limits(errno: Errno, labelled: Option<&str>) -> Vec<String> {
    let limits = [
        missing_capabilities(errno),
        user_namespace(),
        apparmor(),
        selinux(labelled),
        seccomp().filter(|_| errno == Errno::EPERM),
    ];
    limits.into_iter().flatten().collect()
}

fn read(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim_end_matches(['\0', '\n']).into())
}

fn status(key: &str) -> Option<String> {
    let status = read("/proc/self/status")?;
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().into()))
}

fn missing_capabilities(errno: Errno) -> Option<String> {
    let held = u64::from_str_radix(&status("CapEff:")?, 16).ok()?;
    let missing = CAPABILITIES.iter().filter(|(bit, _, it)| *it == errno && held >> bit & 1 == 0);
    let names = Vec::from_iter(missing.map(|(_, name, _)| *name)).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "datum runs as root but lacks {names}; grant what it needs in its unit's \
             CapabilityBoundingSet, or where its container is started"
        )
    })
}

fn user_namespace() -> Option<String> {
    let map = read("/proc/self/uid_map")?;
    (!map.split_whitespace().eq(["0", "0", "4294967295"])).then(|| {
        "datum is root only inside a user namespace, which gives no rights over the host's files \
         or kernel; make this change from outside the container, or without PrivateUsers"
            .into()
    })
}

fn apparmor() -> Option<String> {
    let current =
        read("/proc/self/attr/apparmor/current").or_else(|| read("/proc/self/attr/current"))?;
    let profile = current.strip_suffix(" (enforce)")?;
    Some(format!(
        "AppArmor confines datum with the profile {profile}; find the denial with \
         `journalctl -g 'apparmor=.DENIED'`, and allow it in that profile"
    ))
}

fn selinux(labelled: Option<&str>) -> Option<String> {
    read("/sys/fs/selinux/enforce").filter(|it| it == "1")?;
    let own = read("/proc/self/attr/current")?;
    let labelled = labelled.map(|it| format!(", and {it}")).unwrap_or_default();
    Some(format!(
        "SELinux is enforcing: datum runs as {own}{labelled}; find the denial with \
         `ausearch -m avc` or `journalctl -g avc:`, and correct the label or the policy"
    ))
}

fn seccomp() -> Option<String> {
    status("Seccomp:").filter(|mode| mode == "2").map(|_| {
        "a seccomp filter limits datum's system calls; see SystemCallFilter and the Restrict \
         settings in its unit, or its container's profile"
            .into()
    })
}
