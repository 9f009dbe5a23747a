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

on_a_host! {
    fn a_secret_shows_nowhere_on_success_on_rotation_or_on_failure(host) {
        host.install("strace");
        host.service("app", "ExecStart=/bin/sleep infinity");
        set_secret(&host, "key", "MARKER1\n");
        set_secret(&host, "hash", "$6$salt$MARKER2\n");
        let everything = "for form in --json ''; do for command in plan diff observe render converge; do
                              strace -f -qq -v -s 9999 -e trace=execve -A -o /root/seen datum $command /m $form >>/root/seen 2>&1 || true
                          done; done";
        host.declare(MANIFESTS).sh(everything);
        host.converge().is("converged");
        host.shows("cat /srv/app.conf; getent shadow ann | cut -d: -f2,8", "key=MARKER1$6$salt$MARKER2:1");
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
        host.shows(found, "/etc/datum/secrets/hash /etc/datum/secrets/key /etc/shadow /etc/shadow- /srv/app.conf");
    }
}
