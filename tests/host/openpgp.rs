//! Revisions that are signed with real gpg and checked with real gpgv, and a provisioned baseline.

use crate::host::Host;
use crate::support::manifests;

/// The host follows `/repo` and trusts the OpenPGP key `good`, which signs with a subkey.
fn host_with_keys(trust: &str) -> Host {
    let host = Host::boot();
    // Debian 13's apt no longer depends on it.
    host.install("gpgv");
    host.write("/repo/site.yaml", &manifests("File[f] {path: /srv/f, content: x}"));
    let settings = format!("source: {{url: /repo}}\ntrust: {{keyring: /etc/datum/keys{trust}}}");
    host.write("/etc/datum/agent.yaml", &settings);
    host.sh("gpg='gpg -q --batch --passphrase= --pinentry-mode loopback'
             for key in good evil; do $gpg --quick-generate-key $key ed25519 sign never; done
             $gpg --quick-add-key $(gpg -K --with-colons =good | awk -F: '/^fpr/ {print $10}') ed25519 sign
             gpg --export =good >/etc/datum/keys
             cd /repo; git init -q -b main; git config user.name Tests; git config user.email tests@localhost; git add -A");
    host
}

fn fingerprint(host: &Host, key: &str) -> String {
    host.sh(&format!("gpg -k --with-colons ={key} | awk -F: '/^fpr/ && !n++ {{print $10}}'"))
}

fn commit(host: &Host, how: &str) -> String {
    host.sh(&format!("cd /repo; git commit -q --allow-empty -m change {how}; git rev-parse HEAD"))
}

#[test]
#[ignore = "needs root: run tests/run"]
fn only_a_valid_signature_by_a_key_in_the_keyring_counts() {
    let host = host_with_keys("");
    let refuses = |words| {
        host.run("datum converge").exits(1).says(words);
    };
    let good = fingerprint(&host, "good");
    host.sh(r"cd /repo; printf 'caf\xe9\n\n gpgsig x\n' | git -c i18n.commitEncoding=latin1 commit -q -S=good -F -");
    host.run("datum converge; datum revision").exits(0).says(&format!("signed by {good}"));
    commit(&host, "");
    refuses("is not signed");
    commit(&host, "-S=evil");
    refuses("no valid signature");
    commit(&host, "-S=good");
    host.sh("cd /repo; git reset -q $(git cat-file commit HEAD | sed s/^change/other/ | git hash-object -t commit -w --stdin)");
    refuses("no valid signature");

    // During a rotation, the keyring has two keys, here in ASCII armour, beside an ssh key.
    host.sh("gpg -a --export =evil >/etc/datum/keys; gpg -a --export =good >>/etc/datum/keys
             ssh-keygen -q -t ed25519 -N '' -f /root/ssh; echo \"ops namespaces=\\\"git\\\" $(cat /root/ssh.pub)\" >/etc/datum/allowed-signers");
    commit(&host, "-S=evil");
    host.start_agent(&host.sh("cat /etc/datum/agent.yaml"));
    host.wait_until("converged");
    let ssh = host.sh("ssh-keygen -lf /root/ssh.pub | cut -d' ' -f2");
    for key in [&good, &fingerprint(&host, "evil"), &ssh] {
        host.wait_for_metric(&format!("datum_trust_key_info{{keyid=\"{key}\"}} 1"));
    }
    host.sh("systemctl stop datum; cd /repo; git -c gpg.format=ssh commit -q --allow-empty -m x -S/root/ssh; datum converge");

    host.write("/repo/keys.yaml", &manifests("File[keys] {path: /etc/datum/keys, content: x}"));
    host.sh("git -C /repo add -A");
    commit(&host, "-S=good");
    refuses("the agent's keyring");
    host.sh("git -C /repo rm -q keys.yaml");
    commit(&host, "-S=good");
    host.sh("chmod 666 /etc/datum/keys");
    refuses("other users can write to the keyring");
    host.sh(&format!("chmod 644 /etc/datum/keys; sed s/^:-/-/ /root/.gnupg/openpgp-revocs.d/{good}.rev | gpg -q --import; gpg --export =good >/etc/datum/keys"));
    refuses("no valid signature");
    host.sh("echo nonsense >/etc/datum/keys");
    refuses("not a file of OpenPGP public keys");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_new_host_takes_no_signed_tag_from_before_its_provisioned_revision() {
    let host = host_with_keys(", require: signed-tag");
    commit(&host, "");
    host.sh("git -C /repo tag -u =good -m old v1");
    let baseline = commit(&host, "");
    host.sh("mkdir -m 700 /var/lib/datum; echo main >/var/lib/datum/accepted-revision");
    host.run("datum converge").exits(1).says("does not hold a commit's id");
    host.sh(&format!("echo {baseline} >/var/lib/datum/accepted-revision"));
    host.run("datum converge").exits(1).says("does not descend");
    host.run("datum revision; test ! -e /srv/f").exits(0).says(&baseline);
    host.sh("git -C /repo tag -u =good -m new v2; datum converge; test -e /srv/f");
    host.sh("git -C /repo tag -d v2; not datum converge; datum revision reset; datum converge");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_revocation_that_is_appended_to_the_keyring_is_not_passed_over() {
    let host = host_with_keys("");
    let good = fingerprint(&host, "good");
    commit(&host, "-S=good");
    host.sh(&format!(
        "sed s/^:-/-/ ~/.gnupg/openpgp-revocs.d/{good}.rev | gpg -q --import; gpg --export =good >>/etc/datum/keys"
    ));
    host.run("datum converge").exits(1).says("twice");
    host.sh("gpg --export =good =evil >/etc/datum/keys");
    host.start_agent("source: {url: /repo}\ntrust: {keyring: /etc/datum/keys}");
    host.wait_for_metric(&fingerprint(&host, "evil"));
    host.sh(&format!("test ! -e /srv/f; curl -fsS localhost:10056/metrics | not grep {good}"));
}
