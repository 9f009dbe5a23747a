//! A marker secret is found in its targets and nowhere else.

use crate::host::Host;

fn set_secret(host: &Host, name: &str, value: &str) {
    host.write("/root/new", value);
    host.sh(&format!(
        "mkdir -p /etc/datum/secrets; chmod 600 /root/new; mv /root/new /etc/datum/secrets/{name}"
    ));
}

const MANIFESTS: &str = "
    File[conf] {path: /srv/app.conf, content: 'key={{ secrets.key }}'}
    User[ann] {passwordRef: hash, locked: true}
    Service[app] {state: running} ; restartOn: File[conf] ; settle: 0s";

#[test]
#[ignore = "needs root: run tests/run"]
fn a_secret_shows_nowhere_on_success_on_rotation_or_on_failure() {
    let host = Host::boot();
    host.install("strace");
    host.service("app", "ExecStart=/bin/sleep infinity");
    set_secret(&host, "key", "MARKER1\n");
    set_secret(&host, "hash", "$6$salt$MARKER2\n");
    let everything = "for form in --json ''; do for command in plan diff observe render converge; do
                          strace -f -qq -v -s 9999 -e trace=execve -A -o /root/seen datum $command /m $form >>/root/seen 2>&1 || true
                      done; done";
    host.declare(MANIFESTS).sh(everything);
    host.converge().is("converged");
    host.shows(
        "cat /srv/app.conf; getent shadow ann | cut -d: -f2,8",
        "key=MARKER1$6$salt$MARKER2:1",
    );
    // Someone else's lock on the password is no drift.
    host.sh("passwd -l ann; grep chpasswd /root/seen");
    host.converge().is("converged");

    host.start_agent("");
    host.wait_until("converged");
    set_secret(&host, "key", "MARKER3\n");
    set_secret(&host, "hash", "$6$salt$MARKER4\n");
    host.wait_for("grep MARKER3 /srv/app.conf && grep MARKER4 /etc/shadow && test $(wc -l </var/log/app.starts) = 2");

    host.sh("mount --bind -o ro /srv /srv");
    set_secret(&host, "key", "MARKER5\n");
    set_secret(&host, "hash", "MARKER6 is no hash\n");
    host.wait_for_metric("datum_resources{state=\"failed\"} 2");
    host.status().fails("User[ann]", "not a password hash").fails("File[conf]", "Read-only");
    host.sh(&format!("{everything}; (not datum status; journalctl -o export; curl -s localhost:10056/metrics) >>/root/seen"));
    let found = "grep -rls MARKER /etc /home /m /root /run /srv /tmp /var --exclude-dir=mirror -D skip | sort | xargs || true";
    host.shows(
        found,
        "/etc/datum/secrets/hash /etc/datum/secrets/key /etc/shadow /etc/shadow- /srv/app.conf",
    );
}

/// A host on which `eve COMMAND` runs a shell command as an ordinary user.
fn host_with_eve() -> Host {
    let host = Host::boot();
    host.install("acl attr");
    host.write("/usr/local/bin/eve", "#!/bin/sh\nexec runuser -u eve -- sh -ec \"$1\"\n");
    host.sh("chmod +x /usr/local/bin/eve; useradd eve; mkdir -m 1777 /srv/shared");
    set_secret(&host, "key", "MARKER");
    host
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_secret_inherits_nothing_from_a_file_that_another_user_prepared() {
    let host = host_with_eve();
    host.sh("install -d -o eve -g eve -m 2755 /srv/eve; cd /srv/shared
             eve 'setfacl -d -m u:eve:r /srv/eve; umask 027; touch mine acl block; printf MARKER >right
                  setfacl -m u:eve:r acl block right; setfattr -n user.note -v x acl; ln acl link'
             chown root:root right");
    host.declare(
        "File[mine] {path: /srv/shared/mine, secretRef: key}
         File[acl] {path: /srv/shared/acl, secretRef: key, owner: root, mode: 640}
         File[right] {path: /srv/shared/right, secretRef: key, owner: root, group: root, mode: 640}
         Block[block] {path: /srv/shared/block, content: '{{ secrets.key }}'}
         File[default] {path: /srv/eve/default, secretRef: key, group: root, mode: 640}
         File[setgid] {path: /srv/eve/setgid, secretRef: key, mode: 640}",
    );
    let pass = host.refuses("File[mine]", "declare its `owner`");
    pass.fails("Block[block]", "declare its `owner`").fails("File[setgid]", "declare its `group`");
    host.shows("cd /srv; cat shared/acl shared/right eve/default", "MARKERMARKERMARKER");
    host.shows("eve 'grep -rls MARKER /srv/shared /srv/eve || true'", "");
    host.shows("cd /srv; getfattr -m - shared/acl shared/right eve/default", "");

    host.declare(
        "File[block] {path: /srv/shared/block, owner: root, group: root}
         Block[block] {path: /srv/shared/block, content: '{{ secrets.key }}'} ; requires: File[block]",
    );
    host.shows("exec 3</srv/shared/block; datum converge /m >/dev/null; cat <&3", "");
    host.sh("grep MARKER /srv/shared/block; not eve 'cat /srv/shared/block'");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_secret_keeps_the_access_that_root_or_the_manifest_chose() {
    let host = host_with_eve();
    host.sh(
        "install -m 640 -g eve /dev/null /srv/group; install -m 600 -o eve /dev/null /srv/owner
             eve 'umask 027; touch /srv/shared/declared'",
    );
    host.declare(
        "File[group] {path: /srv/group, secretRef: key}
         File[owner] {path: /srv/owner, secretRef: key}
         File[declared] {path: /srv/shared/declared, owner: eve}
         Block[declared] {path: /srv/shared/declared, content: '{{ secrets.key }}'}",
    )
    .converges();
    host.shows(
        "cd /srv; stat -c '%U:%G %a' group owner shared/declared",
        "root:eve 640\neve:root 600\neve:eve 640",
    );
}
