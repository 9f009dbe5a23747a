//! Encrypted secrets on a real host, checked against Debian's `age` program.

use crate::host::Host;

const SSH_KEY: &str = "/etc/ssh/ssh_host_ed25519_key";

/// A host named web1 with an ssh host key, and a fleet in `/m` that lists that key.
fn web1() -> Host {
    let host = Host::boot();
    host.install("age");
    host.write("/etc/datum/agent.yaml", "host: web1");
    host.sh(&format!(
        "mkdir -p /etc/ssh /m; rm -f {SSH_KEY}; ssh-keygen -q -t ed25519 -N '' -f {SSH_KEY}
         age-keygen -o /root/ops 2>/dev/null"
    ));
    list_key(&host, &host.sh(&format!("cat {SSH_KEY}.pub")));
    host
}

fn list_key(host: &Host, key: &str) {
    let maintainer = host.sh("age-keygen -y /root/ops");
    let fleet = format!(
        "{{datum: v1alpha1, type: Fleet, name: fleet, secretKeys: [{maintainer}]}}\n---\n\
         {{datum: v1alpha1, type: Layer, name: base}}\n---\n\
         {{datum: v1alpha1, type: Host, name: web1, publicKey: '{key}'}}\n"
    );
    host.write("/m/fleet.yaml", &fleet);
}

fn set(host: &Host, name: &str, value: &str) {
    host.sh(&format!("echo '{value}' | datum secret set {name} /m"));
}

/// Checks which files hold a value, of all those that datum could have written.
#[track_caller]
fn is_only_in(host: &Host, files: &str) {
    host.shows(
        "journalctl -o export >/root/journal
         grep -rls MARKER /etc /m /root /run /srv /tmp /usr/share/datum /var --exclude-dir=mirror -D skip | sort | xargs || true",
        files,
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn datum_and_age_read_each_others_files_with_both_kinds_of_key() {
    let host = web1();
    let file = "File[a] {path: /srv/a, secretRef: key}";
    host.declare(file);
    let both_ways = |identity: &str| {
        set(&host, "key", "ours");
        for identity in [identity, "/root/ops"] {
            host.shows(&format!("age -d -i {identity} /m/secrets/key.age"), "ours");
        }
        for form in ["", "--armor"] {
            let write = "-R key.recipients -o key.age";
            host.sh(&format!("cd /m/secrets; echo theirs{form} | age {form} {write}"));
            host.converges();
            host.shows("cat /srv/a", &format!("theirs{form}"));
        }
    };
    both_ways(SSH_KEY);
    // Red Hat's systems give their host keys to this group.
    host.sh(&format!("groupadd ssh_keys; chgrp ssh_keys {SSH_KEY}; chmod 640 {SSH_KEY}"));
    host.converge().is("converged");

    let host_key = format!("File[k] {{path: {SSH_KEY}, mode: 600}}");
    host.declare(&format!("{file}\n{host_key}"));
    host.converge().exits(1).says("change the agent's identity");
    host.run("datum validate /m").exits(1).says("change the agent's identity");
    host.sh("ln -s /etc/ssh /srv/ssh");
    host.declare(&format!("{file}\n{}", host_key.replace("/etc/", "/srv/")));
    host.converge().fails("File[k]", "the agent's identity");
    host.declare(&host_key).converges();

    let key = host.sh("datum secret keygen");
    host.shows("age-keygen -y /etc/datum/identity", &key);
    host.declare(&format!("{file}\n{host_key}")).converge().fails("File[a]", &key);
    list_key(&host, &key);
    host.sh("datum secret rekey /m --identity /root/ops; datum validate /m");
    host.converge().is("converged");
    both_ways("/etc/datum/identity");
}

const EXTENSION: &str = "
datum: v1alpha1
type: Extension
name: Vault
source: vault
schema: {properties: {password: {type: string, writeOnly: true}}}
";

const PROGRAM: &str = r#"#!/usr/bin/python3
import json, pathlib, sys
item, path = json.load(sys.stdin)["resources"][0], pathlib.Path("/srv/vault")
if sys.argv[1] == "apply":
    path.write_text(item["desired"]["password"])
answer = {"name": item["name"]}
if sys.argv[1] == "observe":
    answer["exists"] = path.exists()
    if path.exists():
        answer["fields"] = {"password": path.read_text() == item["desired"]["password"]}
json.dump({"resources": [answer]}, sys.stdout)
"#;

#[test]
#[ignore = "needs root: run tests/run"]
fn every_user_of_secrets_gets_its_value_from_one_decryption() {
    let host = web1();
    host.install("strace");
    host.write("/m/extension.yaml", EXTENSION);
    host.write("/m/vault", PROGRAM);
    host.write("/m/t.j2", "{{ secrets.template | upper }}");
    host.sh("install -m 600 /dev/null /srv/block");
    host.declare(
        "File[file] {path: /srv/file, content: '{{ secrets.file }}'}
         File[again] {path: /srv/again, secretRef: file}
         File[template] {path: /srv/template, template: t.j2}
         Block[block] {path: /srv/block, content: '{{ secrets.block }}'}
         User[ann] {passwordRef: users/ann}
         Command[c] {apply: [sh, -c, '(echo $V; cat) >/srv/command'], creates: /srv/command, environment: {V: '{{ secrets.variable }}'}, stdin: '{{ secrets.input }}'}
         Package[hello] {debconf: {hello/password: {type: password, value: '{{ secrets.answer }}'}}}
         Vault[v] {password: '{{ secrets.vault }}'}",
    );
    for name in ["file", "template", "block", "variable", "input", "answer", "vault"] {
        set(&host, name, &format!("MARKER-{name}"));
    }
    set(&host, "users/ann", "$6$salt$MARKER-ann");
    host.sh("for form in --json ''; do for command in plan diff observe render converge; do
                 datum $command /m $form >>/root/seen 2>&1 || true
             done; done");
    host.converge().is("converged");
    host.shows(
        "cd /srv; grep -ho 'MARKER-[a-zA-Z]*' file again template block command vault /etc/shadow /var/cache/debconf/passwords.dat | cut -d- -f2 | xargs",
        "file file TEMPLATE block variable input vault ann answer",
    );
    is_only_in(
        &host,
        "/etc/shadow /srv/again /srv/block /srv/command /srv/file /srv/template /srv/vault /var/cache/debconf/passwords.dat",
    );

    // The identity is read for each decryption.
    host.declare(
        "File[file] {path: /srv/file, secretRef: file}\nFile[b] {path: /srv/b, secretRef: file}",
    );
    host.sh("strace -f -qq -e trace=openat -o /root/trace datum converge /m");
    host.shows(&format!("grep -c {SSH_KEY} /root/trace"), "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_rollback_keeps_its_copies_encrypted() {
    let host = web1();
    let check = "cp -r /var/lib/datum/rollback/. /root/copies; ! grep -q bad /srv/a /srv/shared";
    host.service(
        "app",
        &format!("ExecStartPre=/bin/sh -c '{check}'\nExecStart=/bin/sleep infinity"),
    );
    let declare = |content: &str| {
        host.declare(&format!(
            "File[a] {{path: /srv/a, content: '{content}'}}
             File[shared] {{path: /srv/shared, mode: 600}}
             Block[b] {{path: /srv/shared, content: '{content}'}} ; requires: File[shared]
             Service[app] {{state: running}} ; restartOn: ['File[a]', 'Block[b]'] ; onFailure: rollback ; settle: 0s"
        ));
    };
    declare("{{ secrets.key }}");
    set(&host, "key", "MARKER-good");
    host.sh("mkdir /root/copies");
    host.converge().is("changed");

    // The secret leaves the manifests, twice, and then comes back with a bad value.
    set(&host, "key", "MARKER-bad");
    for content in ["bad", "also bad", "{{ secrets.key }}"] {
        declare(content);
        host.sh("rm -f /root/copies/*; systemctl reset-failed");
        host.converge().has("File[a]", "rolledBack", true).has("Block[b]", "rolledBack", true);
        host.shows("grep -h MARKER /srv/a /srv/shared", "MARKER-good\nMARKER-good");
        is_only_in(&host, "/srv/a /srv/shared");
        let decrypt =
            format!("for copy in /root/copies/*; do age -d -i {SSH_KEY} $copy; echo; done");
        host.shows(&format!("{decrypt} | grep -c MARKER-good"), "2");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_rotation_is_a_revision_in_a_directory_in_signed_git_and_in_a_bundle() {
    let host = web1();
    host.declare("File[a] {path: /srv/a, secretRef: key}");
    let arrives = |value: &str| host.wait_for(&format!("grep -x {value} /srv/a"));
    set(&host, "key", "MARKER1");
    host.start_agent("host: web1");
    arrives("MARKER1");
    set(&host, "key", "MARKER2");
    arrives("MARKER2");

    host.sh("systemctl stop datum; ssh-keygen -q -t ed25519 -N '' -f /root/signer
             echo \"ops $(cat /root/signer.pub)\" >/etc/datum/allowed-signers
             git init -q -b main /m; cd /m; git config user.name Tests; git config user.email tests@localhost
             git config gpg.format ssh; git config user.signingkey /root/signer");
    let commit = |value| {
        set(&host, "key", value);
        host.sh("cd /m; git add -A; git commit -S -qm rotate; git rev-parse HEAD")
    };
    commit("MARKER3");
    host.start_agent("host: web1\nsource: {url: /m}\nreconciliation: {interval: 1s}");
    arrives("MARKER3");
    let revision = commit("MARKER4");
    host.wait_for_metric(&format!("datum_revision_applied_info{{revision=\"{revision}\""));
    host.shows("cat /srv/a", "MARKER4");
    host.run("datum affected /m --from HEAD~ --host web1 --show-resources").says("File[a]");

    host.sh("systemctl stop datum; echo 'host: web1' >/etc/datum/agent.yaml");
    for version in ["5", "6"] {
        set(&host, "key", &format!("MARKER{version}"));
        host.sh(&format!(
            "dpkg -i --force-depends $(datum bundle /m --name site --version {version} --format deb --out /srv)"
        ));
        let pass = host.run("datum converge --json");
        assert_eq!(pass.is("changed").json()["revisionApplied"], version);
        host.shows("cat /srv/a", &format!("MARKER{version}"));
    }
    is_only_in(&host, "/srv/a");
}
