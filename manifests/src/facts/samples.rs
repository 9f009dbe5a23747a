//! The facts of a small Debian 12 server, which stand in for facts that nobody has given.

use serde_json::json;

use crate::yaml::Data;

/// Looks up a fact that has been given, if it is text.
type Known<'a> = dyn Fn(&str) -> Option<&'a str> + 'a;

/// Each release has its `os`, `family`, `version` and `codename`. Earlier ones are preferred.
const RELEASES: [[&str; 4]; 12] = [
    ["debian", "debian", "12", "bookworm"],
    ["debian", "debian", "13", "trixie"],
    ["debian", "debian", "11", "bullseye"],
    ["ubuntu", "debian", "24.04", "noble"],
    ["ubuntu", "debian", "22.04", "jammy"],
    ["ubuntu", "debian", "26.04", "resolute"],
    ["rhel", "redhat", "9.4", "Plow"],
    ["rocky", "redhat", "9.4", "Blue Onyx"],
    ["almalinux", "redhat", "9.4", "Seafoam Ocelot"],
    ["centos", "redhat", "9", ""],
    ["ol", "redhat", "9.4", ""],
    ["fedora", "redhat", "41", ""],
];
const OF_A_RELEASE: [&str; 4] = ["os", "family", "version", "codename"];

/// Whether every value in a fact is text on a real host.
pub(super) fn is_text(name: &str) -> bool {
    OF_A_RELEASE.contains(&name)
        || ["arch", "hostname", "fqdn", "kernel", "packages"].contains(&name)
}

/// Returns a fact that follows for certain from the given ones.
pub(super) fn implied(name: &str, known: &Known<'_>) -> Option<&'static str> {
    let os = known("os").filter(|_| name == "family")?;
    RELEASES.iter().find(|release| release[0] == os).map(|release| release[1])
}

pub(super) fn sample(name: &str, host: &str, known: &Known<'_>) -> Data {
    if let Some(position) = OF_A_RELEASE.iter().position(|it| *it == name) {
        // The release that agrees with the given facts wins, and its `os` counts most.
        let disagreements = |release: &&[&str; 4]| {
            [0, 1, 2, 3].map(|at| known(OF_A_RELEASE[at]).is_some_and(|it| it != release[at]))
        };
        return Data::text(RELEASES.iter().min_by_key(disagreements).map_or("", |it| it[position]));
    }
    let hostname = known("hostname").unwrap_or(host);
    let (ipv4, ipv6) =
        (known("ipv4").unwrap_or("192.0.2.10"), known("ipv6").unwrap_or("2001:db8::10"));
    Data::from(&match name {
        "arch" => json!("x86_64"),
        "hostname" => json!(hostname),
        "fqdn" if hostname.contains('.') => json!(hostname),
        "fqdn" => json!(format!("{hostname}.example.com")),
        "kernel" => json!("6.1.0-25-amd64"),
        "virtualization" => json!("kvm"),
        "cpus" => json!(2),
        "memoryMiB" => json!(4096),
        "ipv4" => json!(ipv4),
        "ipv6" => json!(ipv6),
        "interfaces" => json!({
            "eth0": {"ipv4": [ipv4], "ipv6": [ipv6]},
            "lo": {"ipv4": ["127.0.0.1"], "ipv6": ["::1"]},
        }),
        "users" => json!({
            "nobody": {"uid": 65534, "gid": 65534, "home": "/nonexistent", "shell": "/usr/sbin/nologin"},
            "root": {"uid": 0, "gid": 0, "home": "/root", "shell": "/bin/bash"},
        }),
        "mounts" => json!({"/": {"device": "/dev/vda1", "type": "ext4", "options": "rw,relatime"}}),
        "packages" => json!({"bash": "5.2.15-2", "systemd": "252.30-1"}),
        "fips" => json!(false),
        _ => json!({}),
    })
}
