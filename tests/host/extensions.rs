//! The manual's extension, and the ways in which an extension reaches a host.

use crate::host::Host;
use crate::support::manual;

const PAGE: &str = "docs/extensions.md";
const BRANCH: &str = "git config --system init.defaultBranch";

fn write_example(host: &Host) {
    host.write("/root/site/git.yaml", &manual::block(PAGE, "datum: v1alpha1"));
    host.write("/root/site/extensions/git-setting", &manual::block(PAGE, "#!/usr/bin/python3"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_manuals_extension_works_from_a_directory_and_as_an_installed_program() {
    let host = Host::boot();
    write_example(&host);
    let output = host.sh(&format!("cd /root\n{}", manual::block(PAGE, "datum validate site")));
    assert!(output.contains(&manual::block(PAGE, "passed")), "{output}");
    host.shows(BRANCH, "main");

    host.sh("cd /root; mkdir /etc/datum; echo 'trust: {commands: false}' >/etc/datum/agent.yaml
             sed -i 's,source: extensions/,program: ,; s/main/trunk/' site/git.yaml");
    let converge = || host.run("datum converge /root/site --json");
    converge().fails("GitSetting[init.defaultBranch]", "git-setting does not exist");
    host.sh("install -Dm757 -t /usr/lib/datum/extensions /root/site/extensions/git-setting");
    converge().fails("GitSetting[init.defaultBranch]", "another user can write");
    host.sh("chmod 755 /usr/lib/datum/extensions/git-setting");
    converge().is("changed");
    host.shows(BRANCH, "trunk");

    host.sh("sed -i 's/^request = /open(\"\\/etc\\/written\", \"w\"); &/' /usr/lib/datum/extensions/git-setting");
    converge().fails("GitSetting[init.defaultBranch]", "Read-only file system");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_extension_travels_in_a_bundle_and_in_signed_git() {
    let host = Host::boot();
    write_example(&host);
    host.sh("datum bundle /root/site --name site --version 1 --format deb --out /srv
             dpkg-deb -x /srv/site_1_all.deb /; datum converge");
    host.shows(BRANCH, "main");

    host.sh("cd /root/site; ssh-keygen -qt ed25519 -N '' -f /root/key; mkdir -p /etc/datum
             echo \"ops $(cat /root/key.pub)\" >/etc/datum/allowed-signers; sed -i s/main/trunk/ git.yaml
             git init -q -b main; git add -A; rm -r /usr/share/datum
             git -c user.name=Tests -c user.email=tests@localhost -c gpg.format=ssh -c user.signingkey=/root/key commit -S -qm site");
    host.start_agent("source: {url: /root/site}\nreconciliation: {interval: 1s}");
    host.wait_for(&format!("test $({BRANCH}) = trunk"));
    // The agent's copy of the last good revision holds the program too.
    host.sh(&format!("rm -r /root/site; systemctl restart datum; {BRANCH} edited"));
    host.wait_for(&format!("test $({BRANCH}) = trunk"));
}
