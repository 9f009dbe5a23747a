//! docs/adopting.md from end to end, and what else `import` finds.

use crate::host::Host;
use crate::support::manual;

const BY_HAND: &str = r#"
    groupadd --system deployers; useradd -m -s /bin/bash -G deployers ann; useradd -m -s /bin/bash -c 'Bob B' bob; echo bob:letmein | chpasswd
    ssh-keygen -qN '' -t ed25519 -f /root/key; install -d -o ann -g ann -m 700 ~ann/.ssh; install -o ann -g ann -m 600 /root/key.pub ~ann/.ssh/authorized_keys
    echo 'Port 2222' >>/etc/ssh/sshd_config
    sed -i 's/# server_tokens off/server_tokens off/; $a # edited' /etc/nginx/nginx.conf
    mkdir /srv/site; echo hello >/srv/site/index.html
    echo 'server { listen 80; root /srv/site; }' >/etc/nginx/sites-available/site
    cd /etc/nginx/sites-enabled; rm default; ln -s ../sites-available/site .
    echo '* * * * * bob touch /home/bob/ran' >/etc/cron.d/report
    systemctl restart nginx ssh"#;

const WORKS: &str = "curl -fsS localhost; curl -sI localhost | grep -i ^server | tr -d '\\r'
    ssh -qi /root/key -p 2222 -oStrictHostKeyChecking=no ann@localhost id -Gn
    getent passwd bob; systemctl is-active cron; stat -c '%U %a' /etc/cron.d/report ~bob; cat /etc/cron.d/report";

#[test]
#[ignore = "needs root: run tests/run"]
fn a_hand_built_server_is_imported_and_a_bare_one_becomes_the_same() {
    let first = Host::boot();
    let step = |start| format!("cd /root\n{}", manual::block("docs/adopting.md", start));
    first.install("nginx-light openssh-server cron");
    first.sh(BY_HAND);
    let working = first.sh(WORKS);
    first
        .run(&step("datum import File  "))
        .exits(0)
        .says("/etc/ssh/sshd_config")
        .says("/etc/nginx/nginx.conf");
    first.run(&step("for type in")).exits(0).says("password is left out");
    first.sh(&step("datum validate"));
    first.sh("not grep -rF \"$(getent shadow bob | cut -d: -f2)\" /root/site; not datum import File /etc/shadow");

    let second = Host::boot();
    second.copy_in(&first.path("/root"), "/root");
    let pass = second.run(&format!("{} --json", step("datum converge site").trim()));
    pass.is("changed");
    second.shows(WORKS, &working);
    second.sh("datum plan /root/site");

    first.copy_in("systemd/datum.service", "/etc/systemd/system/datum.service");
    first.sh(
        "mkdir -p /etc/datum/manifests; ln -s /usr/local/bin/datum /usr/bin; systemctl start datum",
    );
    first.sh(&step("echo 'reconciliation"));
    first.wait_until("converged");
    first.sh("echo edited >/srv/site/index.html");
    first.wait_until("drifted");
    first.shows("cat /srv/site/index.html", "edited");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn repositories_and_unreadable_files_on_apt() {
    let host = Host::boot();
    host.sh("mkkey key; mv /m/key.gpg /usr/share/keyrings; cd /etc/apt/sources.list.d
             echo 'deb [arch=amd64 signed-by=/usr/share/keyrings/key.gpg] copy:/srv/apt stable main' >old.list
             printf 'Types: deb\\nURIs: copy:/srv/flat/\\nSuites: ./\\nTrusted: yes\\n' >flat.sources
             echo 'deb copy:/srv/other stable main' >global.list
             echo '# edited' | tee -a /etc/issue >>/etc/issue.net; chmod 600 /etc/issue.net");
    host.run("datum import Repository --out /out")
        .exits(0)
        .says("wrote 2 resources")
        .says("global.list names no key file");
    host.run("datum import File --out /out")
        .exits(0)
        .says("File[etc-issue]")
        .says("other users can't read it");
    host.sh("test ! -e /out/files/etc/issue.net; datum import File /etc/issue.net --out /out; datum plan /out");
    host.service("own", "ExecStart=/bin/true");
    host.run("datum import Service own")
        .exits(0)
        .says("no package brings /etc/systemd/system/own.service");
    host.run("datum import File /srv/mirror/Packages --out /other")
        .exits(0)
        .says("may lack the directory /srv/mirror");
    host.shows("stat -c %a /out/files/etc/issue.net", "600");
    host.sh("sed -i s/stable/testing/ /out/repository.yaml; datum converge /out; apt-cache policy");
    host.shows("ls /etc/apt/sources.list.d | xargs", "flat.sources global.list old.sources");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn packages_repositories_and_edited_files_on_dnf() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm lib 1
             SCRIPTS=$'%config /etc/app.conf\\n%config /etc/stock.conf\\n%install\\nmkdir %{buildroot}/etc; cd %{buildroot}/etc; touch app.conf stock.conf' mkrpm app 1 'Requires: lib'
             dnf -y install app; echo edited >/etc/app.conf
             for type in Repository Package File; do datum import $type --out /out; done; datum plan /out");
    host.shows(
        "datum graph /out --format mermaid | grep -o '\".*\"' | xargs",
        "Repository[local] Package[app] Package[base] File[etc-app.conf]",
    );
}
