//! The contract, for trees, settings, commands and the types of the system itself.

use super::{Case, converges_and_repairs, keeps_the_contract};
use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn tree() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "mkdir -p /m/tree/sub; echo one >/m/tree/sub/f; tar cf /m/a.tar -C /m/tree .; echo no >/m/bad.tar",
            reference: "Directory[it]",
            present: "{path: /srv/it, source: tree, owner: daemon}",
            holds: "test \"$(cat /srv/it/sub/f) $(stat -c %U /srv/it/sub/f)\" = 'one daemon'",
            drifts: &[
                "touch -r /srv/it/sub/f /run/t; echo two >/srv/it/sub/f; touch -r /run/t /srv/it/sub/f",
                "chown root /srv/it/sub/f",
                "rm -r /srv/it/sub",
                "rm -r /srv/it",
            ],
            absent: "{path: /srv/it, state: absent, recursive: true}",
            gone: "test ! -e /srv/it",
            failing: "{path: /srv/bad, source: tree, owner: nobody-here}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn archive() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "mkdir -p /m/tree/sub; echo one >/m/tree/sub/f; tar cf /m/a.tar -C /m/tree .; echo no >/m/bad.tar",
            reference: "Archive[it]",
            present: "{path: /srv/it, source: a.tar, owner: daemon}",
            holds: "test \"$(cat /srv/it/sub/f) $(stat -c %U /srv/it/sub/f)\" = 'one daemon'",
            drifts: &[
                "touch -r /srv/it/sub/f /run/t; echo two >/srv/it/sub/f; touch -r /run/t /srv/it/sub/f",
                "chown root /srv/it/sub/f",
                "rm -r /srv/it/sub",
                "rm -r /srv/it",
            ],
            absent: "{path: /srv/it, state: absent}",
            gone: "test ! -e /srv/it",
            failing: "{path: /srv/bad, source: bad.tar}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn setting() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "echo theirs=1 >/srv/it",
            reference: "Setting[it]",
            present: "{path: /srv/it, key: ours, value: 2}",
            holds: "test \"$(tr -d ' ' </srv/it | xargs)\" = 'theirs=1 ours=2'",
            drifts: &["sed -i s/2/3/ /srv/it", "echo ours=4 >>/srv/it", "sed -i /ours/d /srv/it"],
            absent: "{path: /srv/it, key: ours, state: absent}",
            gone: "test $(cat /srv/it) = theirs=1",
            failing: "{path: /srv/missing, key: a, value: b}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn command() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Command[it]",
            present: "{check: [test, -d, /srv/it], apply: [mkdir, /srv/it]}",
            holds: "test -d /srv/it",
            drifts: &["rmdir /srv/it"],
            absent: "{check: [test, '!', -d, /srv/it], apply: [rmdir, /srv/it]}",
            gone: "test ! -e /srv/it",
            failing: "{creates: /srv/never, apply: ['true']}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn mount() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Mount[it]",
            present: "{path: /srv/it, device: tmpfs, fstype: tmpfs, options: noexec}",
            holds: "findmnt -O +noexec /srv/it; findmnt -s -O +noexec /srv/it",
            drifts: &[
                "umount /srv/it",
                "mount -o remount,exec /srv/it",
                "sed -i s/noexec/nodev/ /etc/fstab",
                ": >/etc/fstab",
            ],
            absent: "{path: /srv/it, state: absent}",
            gone: "not findmnt /srv/it; not grep /srv/it /etc/fstab",
            failing: "{path: /srv/bad, device: /dev/none}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn hostname() {
    let host = Host::boot();
    converges_and_repairs(
        &host,
        &Case {
            setup: "true",
            reference: "Hostname[it]",
            present: "{value: web1.example.org}",
            holds: "test \"$(uname -n) $(cat /etc/hostname)\" = 'web1.example.org web1.example.org'",
            drifts: &["hostname other", "echo other >/etc/hostname"],
            absent: "{value: last}",
            gone: "test $(uname -n) = last",
            failing: "",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn locale() {
    let host = Host::boot();
    host.install("locales");
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Locale[it]",
            present: "{name: de_DE.UTF-8, default: true}",
            holds: "LC_ALL=de_DE.UTF-8 date -d 2026-03-01 +%B | grep März; grep -x LANG=de_DE.UTF-8 /etc/default/locale; grep ^de_DE /etc/locale.gen",
            drifts: &[
                "rm /usr/lib/locale/locale-archive",
                "update-locale LANG=C.UTF-8",
                "sed -i /^de_DE/d /etc/locale.gen",
            ],
            absent: "{name: de_DE.UTF-8, state: absent}",
            gone: "test -z \"$(locale -a | grep de_DE)\"",
            failing: "{name: xx_XX.UTF-8}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn masked_service() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.sh("mv /etc/systemd/system/app.service /lib/systemd/system; systemctl daemon-reload");
    converges_and_repairs(
        &host,
        &Case {
            setup: "systemctl start app",
            reference: "Service[app]",
            present: "{state: stopped, masked: true}",
            holds: "test $(systemctl is-enabled app || true) = masked; not systemctl is-active app",
            drifts: &["systemctl unmask app"],
            absent: "{state: running, enabled: true, masked: false}",
            gone: "systemctl is-active app; systemctl is-enabled app",
            failing: "",
        },
    );
}
