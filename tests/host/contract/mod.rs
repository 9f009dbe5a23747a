//! The one contract that every provider keeps, for every type.

mod server;

use crate::host::Host;

pub(crate) struct Case {
    pub(crate) setup: &'static str,
    pub(crate) reference: &'static str,
    pub(crate) present: &'static str,
    /// Succeeds only if the host is as `present` says, by the host's own tools.
    pub(crate) holds: &'static str,
    pub(crate) drifts: &'static [&'static str],
    pub(crate) absent: &'static str,
    pub(crate) gone: &'static str,
    /// A resource of the same type that can't be converged.
    pub(crate) failing: &'static str,
}

pub(crate) fn keeps_the_contract(host: &Host, case: &Case) {
    converges_and_repairs(host, case);
    fails_alone(host, case);
}

fn converges_and_repairs(host: &Host, case: &Case) {
    let Case { reference, .. } = case;
    host.sh(case.setup);
    host.declare(&format!("{reference} {}", case.present));

    host.unchanged_by(|| {
        host.plan().exits(2);
        host.run("datum diff /m").exits(2).says(reference);
        host.run("datum observe /m && datum validate /m && datum status").exits(0);
    });
    host.run("datum converge /m --mode observe --json").is("drifted");
    assert_ne!(host.run(case.holds).code, 0);

    host.converge().is("changed");
    host.sh(case.holds);
    host.converge().is("converged").has(reference, "action", "none");
    host.plan().exits(0);

    for drift in case.drifts {
        host.sh(drift);
        assert_ne!(host.run(case.holds).code, 0, "{drift}");
        host.plan().exits(2);
        host.converges();
        host.sh(case.holds);
    }

    host.declare(&format!("{reference} {}", case.absent)).converges();
    host.sh(case.gone);
}

fn fails_alone(host: &Host, case: &Case) {
    let Case { reference, .. } = case;
    let bad = reference.replace("[it]", "[bad]").replace("_ttl]", "_bad]");
    host.declare(&format!(
        "{reference} {}\n{bad} {}\nFile[after] {{path: /srv/after}} ; requires: {bad}",
        case.present, case.failing
    ));
    let pass = host.converge();
    pass.is("failed").has(&bad, "state", "failed").has("File[after]", "state", "blocked");
    pass.has(reference, "state", "converged");
    host.sh(case.holds);
    host.sh("test ! -e /srv/after");
    host.status().is("failed");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn file() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "File[it]",
            present: "{path: /srv/it, content: one, owner: daemon, group: 8, mode: 640}",
            holds: "test \"$(cat /srv/it) $(stat -c '%U %g %a' /srv/it)\" = 'one daemon 8 640'",
            drifts: &[
                // The same size and time: only reading it shows the edit.
                "touch -r /srv/it /run/t; printf two >/srv/it; touch -r /run/t /srv/it",
                "chmod 600 /srv/it",
                "chown root:root /srv/it",
                "rm /srv/it",
            ],
            absent: "{path: /srv/it, state: absent}",
            gone: "test ! -e /srv/it",
            failing: "{path: /srv/bad, owner: nobody-here}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn directory() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Directory[it]",
            present: "{path: /srv/it, owner: daemon, mode: 750}",
            holds: "test \"$(stat -c '%F %U %a' /srv/it)\" = 'directory daemon 750'",
            drifts: &["chmod 777 /srv/it", "chown root /srv/it", "rmdir /srv/it"],
            absent: "{path: /srv/it, state: absent}",
            gone: "test ! -e /srv/it",
            failing: "{path: /srv/mirror, state: absent}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn block() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "echo theirs >/srv/it",
            reference: "Block[it]",
            present: "{path: /srv/it, content: ours}",
            holds: "test \"$(xargs </srv/it)\" = 'theirs # BEGIN datum it ours # END datum it'",
            drifts: &[
                "sed -i s/^ours/edited/ /srv/it",
                "sed -i /^ours/d /srv/it",
                "echo theirs >/srv/it",
            ],
            absent: "{path: /srv/it, state: absent}",
            gone: "test $(cat /srv/it) = theirs",
            failing: "{path: /srv/missing, content: x}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn symlink() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Symlink[it]",
            present: "{path: /srv/it, target: ../nowhere//x/, owner: daemon}",
            holds: "test \"$(readlink /srv/it) $(stat -c %U /srv/it)\" = '../nowhere//x/ daemon'",
            drifts: &["ln -sfn /etc /srv/it", "chown -h root /srv/it", "rm /srv/it"],
            absent: "{path: /srv/it, state: absent}",
            gone: "test ! -L /srv/it",
            failing: "{path: /etc/passwd, target: x}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn package() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Package[it]",
            present: "{package: hello, hold: true}",
            holds: "hello; test \"$(apt-mark showhold) $(apt-mark showmanual hello)\" = 'hello hello'",
            drifts: &["apt-mark unhold hello", "apt-mark auto hello", "dpkg --force-hold -r hello"],
            absent: "{package: hello, hold: false, state: absent}",
            gone: "test ! -e /usr/bin/hello",
            failing: "{package: no-such-package}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn package_on_dnf() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "be-red-hat; mkrpm hello 1; dnf makecache",
            reference: "Package[it]",
            present: "{package: hello, hold: true}",
            holds: "dnf -q versionlock list | grep hello; dnf -q repoquery --installed --qf '%{reason}' hello | grep -ix user",
            drifts: &[
                "dnf versionlock clear",
                "if hash dnf5; then dnf -y mark dependency hello; else dnf mark remove hello; fi",
                "rpm -e hello",
            ],
            absent: "{package: hello, hold: false, state: absent}",
            gone: "not rpm -q hello; dnf -q versionlock list >/run/locks; not grep hello /run/locks",
            failing: "{package: no-such-package}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn repository() {
    let host = Host::boot();
    keeps_the_contract(&host, &Case {
        setup: "mkkey one; mkkey two; mkdeb app 1; rm /etc/apt/sources.list.d/local.list; publish one stable /srv/local/*.deb",
        reference: "Repository[it]",
        present: "{url: 'copy:/srv/apt', suite: stable, components: [main], signingKey: one.asc}",
        holds: "rm -f /var/lib/apt/lists/*_srv_apt_*; apt-get update -qq --error-on=any; apt-cache show app
                not grep Trusted /etc/apt/sources.list.d/it.sources",
        drifts: &[
            "cp /m/two.asc /etc/apt/keyrings/datum-it.asc",
            "echo 'Trusted: yes' >>/etc/apt/sources.list.d/it.sources",
            "echo 'Architectures: s390x' >>/etc/apt/sources.list.d/it.sources",
            "echo nonsense >/etc/apt/sources.list.d/it.sources",
            "rm /etc/apt/sources.list.d/it.sources",
        ],
        absent: "{state: absent}",
        gone: "not ls /etc/apt/sources.list.d/it.*; not ls /etc/apt/keyrings/*; not apt-cache show app",
        failing: "{url: 'copy:/srv/bad/', unsigned: true, priority: 1}",
    });
}

#[test]
#[ignore = "needs root: run tests/run"]
fn repository_on_dnf() {
    let host = Host::boot();
    keeps_the_contract(&host, &Case {
        setup: "be-red-hat; mkkey one; mkkey two",
        reference: "Repository[it]",
        present: "{url: 'file:///srv/rpms', signingKey: one.asc, priority: 5}",
        holds: "if hash dnf5; then dnf --dump-repo-config=it; else dnf config-manager --dump it; fi >/run/dump
                test $(grep -cxE 'enabled = 1|gpgcheck = 1|priority = 5' /run/dump) = 3
                cmp /m/one.asc $(sed -n 's|^gpgkey = file://||p' /run/dump)",
        drifts: &[
            "cp /m/two.asc /etc/pki/rpm-gpg/*it",
            "if hash dnf5; then dnf config-manager setopt --create-missing-dir it.enabled=0; else dnf config-manager --set-disabled it; fi",
            "rm /etc/yum.repos.d/it.repo",
        ],
        absent: "{state: absent}",
        gone: "not ls /etc/yum.repos.d/it.*; not ls /etc/pki/rpm-gpg/*",
        failing: "{url: 'file:///srv/bad', unsigned: true, suite: a}",
    });
}

#[test]
#[ignore = "needs root: run tests/run"]
fn sysctl() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Sysctl[net.ipv4.ip_default_ttl]",
            present: "{value: 70}",
            holds: "test $(sysctl -n net.ipv4.ip_default_ttl) = 70; grep -x 'net.ipv4.ip_default_ttl = 70' /etc/sysctl.d/70-datum-*",
            drifts: &[
                "sysctl net.ipv4.ip_default_ttl=5",
                "sed -i s/70/71/ /etc/sysctl.d/70-datum-*",
                "rm /etc/sysctl.d/70-datum-*",
            ],
            absent: "{state: absent}",
            gone: "not ls /etc/sysctl.d/70-datum-*; test $(sysctl -n net.ipv4.ip_default_ttl) = 70",
            failing: "{value: 1}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn service() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.service("bad", "ExecStart=/bin/false");
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Service[it]",
            present: "{state: running, enabled: true} ; settle: 200ms",
            holds: "systemctl is-active it; test -L /etc/systemd/system/multi-user.target.wants/it.service",
            drifts: &[
                "systemctl stop it",
                "systemctl kill -s KILL it; while systemctl -q is-active it; do :; done",
                // systemd's own record of this stays as it was.
                "rm /etc/systemd/system/multi-user.target.wants/it.service",
            ],
            absent: "{state: stopped, enabled: false}",
            gone: "test \"$(systemctl is-active it) $(systemctl is-enabled it)\" = 'inactive disabled'",
            failing: "{state: running}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn user() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "User[it]",
            present: "{uid: 4000, primaryGroup: users, groups: [adm, 8], home: /srv/it, shell: /bin/sh, \
                  comment: \"-It, $(id)\", locked: true}",
            holds: "test \"$(getent passwd it)\" = 'it:x:4000:100:-It, $(id):/srv/it:/bin/sh'; \
                test \"$(id -nG it) $(getent shadow it | cut -d: -f8)\" = 'users adm mail 1'; \
                test ! -e /srv/it",
            drifts: &[
                "usermod -s /bin/bash -c x -d /x -g adm it",
                "usermod -aG sudo it",
                "usermod -e '' it",
            ],
            absent: "{state: absent}",
            gone: "not id it",
            failing: "{primaryGroup: nobody-here}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn group() {
    let host = Host::boot();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "Group[it]",
            present: "{gid: 4000}",
            holds: "test \"$(getent group it)\" = it:x:4000:",
            drifts: &["groupdel it"],
            absent: "{state: absent}",
            gone: "not getent group it",
            failing: "{gid: 8}",
        },
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn timezone() {
    let host = Host::boot();
    let case = Case {
        // Debian 13 has this file only after an upgrade from an older release.
        setup: "echo Etc/UTC >/etc/timezone",
        reference: "Timezone[it]",
        present: "{value: Asia/Tokyo}",
        holds: "test \"$(date +%z) $(cat /etc/timezone) $(timedatectl show --value -p Timezone)\" = '+0900 Asia/Tokyo Asia/Tokyo'",
        drifts: &[
            "timedatectl set-timezone Europe/Paris",
            "echo Europe/Paris >/etc/timezone",
            "rm /etc/localtime",
            "cp --remove-destination /usr/share/zoneinfo/Europe/Paris /etc/localtime",
        ],
        // A host always has a zone, so this case changes it in place of removing it.
        absent: "{value: UTC}",
        gone: "test \"$(date +%z) $(timedatectl show --value -p Timezone)\" = '+0000 UTC'",
        failing: "{value: Asia/Tokio}",
    };
    converges_and_repairs(&host, &case);

    // A second Timezone would be a conflict, so the failing one stands alone.
    host.declare(&format!(
        "Timezone[it] {}\nFile[after] {{path: /srv/after}} ; requires: Timezone[it]",
        case.failing
    ));
    host.refuses("Timezone[it]", "did you mean `Asia/Tokyo`?").has(
        "File[after]",
        "state",
        "blocked",
    );
    host.sh(case.gone);
}
