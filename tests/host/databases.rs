//! What the tests of the PostgreSQL and MariaDB extensions share.

use crate::host::Host;

/// Each of these means something to SQL, to a client or to a connection string.
const AWKWARD: [&str; 9] = [
    "o'neil",
    "a\"b`c",
    "back\\",
    "two\n\\q\n\r\nlines",
    "é日本",
    "port=1",
    ":a $$;--",
    "100%_",
    "Ⅸ\u{a0}\u{ad}x",
];

/// Boots a host that has the extension in `/m`, and no server.
pub(crate) fn host_with(extension: &str) -> Host {
    let host = Host::boot();
    for file in [extension, &format!("{extension}.yaml")] {
        host.copy_in(&format!("manifests/extensions/{file}"), &format!("/m/extensions/{file}"));
    }
    host
}

pub(crate) fn set_password(host: &Host, password: &str) {
    host.sh(&format!("install -D -m 600 <(echo {password}) /etc/datum/secrets/db"));
}

/// Repeats `lines` for each awkward name, with NAME as the resource's name and TEXT as the awkward one.
pub(crate) fn for_awkward_names(lines: &str) -> String {
    let one = |(number, text): (usize, &str)| {
        let quoted = serde_json::to_string(text).unwrap();
        format!("{lines}\n").replace("NAME", &format!("n{number}")).replace("TEXT", &quoted)
    };
    AWKWARD.into_iter().enumerate().map(one).collect()
}

/// Checks that `script` prints each awkward name, when `$name` is that name.
#[track_caller]
pub(crate) fn echoes_awkward_names(host: &Host, script: &str) {
    for name in AWKWARD {
        host.write("/root/name", name);
        host.shows(&format!("name=$(cat /root/name); {script}"), name);
    }
}

/// Runs every command that reads the manifests. Their output, and the arguments and environment of
/// each program that they start, go to `/root/seen`.
pub(crate) fn record_every_command(host: &Host) {
    host.sh("for form in --json ''; do for command in plan diff observe render converge; do
                 strace -f -qq -v -s 9999 -e trace=execve -A -o /root/seen datum $command /m $form >>/root/seen 2>&1 || true
             done; done");
}

#[track_caller]
pub(crate) fn only_the_secret_holds(host: &Host, marker: &str) {
    host.sh("journalctl -o export >>/root/seen");
    let search = format!("grep -rls {marker} /etc /m /root /run /tmp /var -D skip || true");
    host.shows(&search, "/etc/datum/secrets/db");
}

/// Returns how many times a pass with nothing to do starts `client`.
pub(crate) fn client_calls(host: &Host, client: &str) -> usize {
    host.converges();
    host.sh("strace -f -qq -z -e trace=execve -o /root/calls datum converge /m");
    host.sh(&format!("grep -cF 'execve(\"/usr/bin/{client}\"' /root/calls")).parse().unwrap()
}

/// Repeats `lines` with NAME as `n0`, `n1` and so on.
pub(crate) fn repeated(lines: &str, count: usize) -> String {
    (0..count).map(|number| lines.replace("NAME", &format!("n{number}")) + "\n").collect()
}
