//! The Git source, with real git, real ssh signatures, sshd and an HTTPS server.

use crate::host::Host;
use crate::support::manifests;

/// A bare remote, a work tree in `/checkout`, and two keys, of which the host trusts `good`.
fn remote(host: &Host) {
    host.sh("for key in good evil; do ssh-keygen -q -t ed25519 -N '' -f /root/$key; done
             mkdir -p /etc/datum; echo \"ops $(cat /root/good.pub)\" >/etc/datum/allowed-signers
             git init -q --bare -b main /srv/remote.git; git init -q -b main /checkout; cd /checkout
             git remote add origin /srv/remote.git; git config user.name Tests; git config user.email tests@localhost
             git config gpg.format ssh; git config user.signingkey /root/good");
}

const SIGNED: &str = "commit -S";
const UNSIGNED: &str = "commit";
const STRANGER: &str = "-c user.signingkey=/root/evil commit -S";

/// Pushes a commit that puts `content` in `/srv/f`, and gives its id.
fn push(host: &Host, content: &str, how: &str) -> String {
    host.write(
        "/checkout/site.yaml",
        &manifests(&format!("File[f] {{path: /srv/f, content: {content}}}")),
    );
    host.sh(&format!("cd /checkout; git add -A; git {how} -qm change; git push -qf origin HEAD:main; git rev-parse HEAD"))
}

fn configure(host: &Host, source: &str, rest: &str) {
    host.write("/etc/datum/agent.yaml", &format!("source: {{{source}}}\n{rest}"));
}

fn follow(host: &Host, rest: &str) {
    host.start_agent(&format!(
        "source: {{url: /srv/remote.git}}\nreconciliation: {{interval: 1s}}\n{rest}"
    ));
}

#[track_caller]
fn enforces(host: &Host, content: &str) {
    host.wait_for(&format!("test \"$(cat /srv/f)\" = {content}"));
    host.wait_until("converged");
}

/// The cause is in the metrics, the status and the journal, and the last good revision is still enforced.
#[track_caller]
fn refuses(host: &Host, reason: &str, words: &str, kept: &str) {
    host.wait_for_metric(&format!("datum_source_error{{reason=\"{reason}\"}} 1"));
    host.wait_for_log(words);
    host.sh("datum pause; echo edit >/srv/f; datum resume");
    host.wait_for(&format!(
        "test \"$(cat /srv/f)\" = {kept} && datum status | grep -F ': degraded'"
    ));
    host.run("datum status").says(words);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn each_kind_of_bad_commit_is_refused_and_the_next_good_one_is_taken() {
    let host = Host::boot();
    remote(&host);
    let first = push(&host, "v1", SIGNED);
    follow(&host, "");
    enforces(&host, "v1");
    let key = host.sh("ssh-keygen -lf /root/good.pub | cut -d' ' -f2");
    host.wait_for_metric(&format!("datum_trust_signer_info{{keyid=\"{key}\"}} 1"));
    host.wait_for_metric(&format!("datum_last_known_good_info{{revision=\"{first}\"}} 1"));
    host.run("datum revision").says(&first).says(&key);

    let mut kept = "v1".to_owned();
    for (bad, how, reason, words) in [
        ("x, mdoe: 644", SIGNED, "invalid", "site.yaml:5: unknown key"),
        ("x", UNSIGNED, "unsigned", "is not signed"),
        ("x", STRANGER, "untrusted-signer", "no valid signature"),
    ] {
        let refused = push(&host, bad, how);
        refuses(&host, reason, words, &kept);
        host.wait_for_metric(&format!("datum_revisions_refused_total{{reason=\"{reason}\"}} 1"));
        assert_eq!(host.status().json()["revisionAttempted"], refused);
        kept = reason.into();
        push(&host, &kept, SIGNED);
        enforces(&host, &kept);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn rewritten_history_needs_a_reset() {
    let host = Host::boot();
    remote(&host);
    push(&host, "v1", SIGNED);
    follow(&host, "");
    enforces(&host, "v1");
    push(&host, "v2", "commit --amend -S");
    refuses(&host, "not-descendant", "datum revision reset", "v1");
    // Neither a later commit, a restart, nor the loss of the clone gets round it.
    push(&host, "v3", SIGNED);
    host.sh("systemctl stop datum; rm -r /var/lib/datum/git; systemctl start datum");
    refuses(&host, "not-descendant", "datum revision reset", "v1");
    host.sh("datum revision reset");
    enforces(&host, "v3");
    host.wait_for_metric("datum_trust_baseline_present 1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_reset_waits_for_another_revision_and_no_revision_may_cut_the_agent_off() {
    let host = Host::boot();
    remote(&host);
    push(&host, "v1", SIGNED);
    configure(&host, "url: /srv/remote.git", "");
    host.sh("datum converge; datum revision reset; datum converge");
    push(&host, "v2", "commit --amend -S");
    host.run("datum converge --json").is("changed");
    for fatal in ["Package[git] {state: absent}", "File[g] {path: /etc/gitconfig, content: x}"] {
        host.write("/checkout/fatal.yaml", &manifests(fatal));
        push(&host, "v3", SIGNED);
        host.run("datum converge").exits(1).says("the agent's");
    }
    host.shows("cat /srv/f", "v2");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_lost_remote_a_deleted_branch_and_a_damaged_clone_need_no_help() {
    let host = Host::boot();
    remote(&host);
    push(&host, "v1", SIGNED);
    follow(&host, "");
    enforces(&host, "v1");
    host.sh("mv /srv/remote.git /srv/away; systemctl restart datum");
    refuses(&host, "unreachable", "can't fetch main", "v1");
    host.run("datum converge --json").exits(1).says("can't fetch").has(
        "File[f]",
        "state",
        "converged",
    );
    host.sh("mv /srv/away /srv/remote.git; git -C /srv/remote.git update-ref -d refs/heads/main");
    host.wait_for_log("couldn't find remote ref");
    host.run("datum converge --wait").exits(1).says("`source.branch`");
    for (content, damage) in [
        ("v2", "touch refs/datum/branch.lock packed-refs.lock"),
        ("v3", "echo junk | tee HEAD $(find objects -type f)"),
    ] {
        host.sh(&format!("systemctl stop datum; cd /var/lib/datum/git; {damage}"));
        push(&host, content, SIGNED);
        host.sh("systemctl start datum");
        enforces(&host, content);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_remote_that_hangs_holds_up_no_repair_and_meets_the_time_limit() {
    let host = Host::boot();
    remote(&host);
    push(&host, "v1", SIGNED);
    configure(&host, "url: /srv/remote.git", "");
    host.sh("datum converge; systemd-run -q --socket-property ListenStream=127.0.0.1:9418 sleep infinity");
    host.start_agent("source: {url: 'git://127.0.0.1/remote.git', fetchTimeout: 1h}");
    host.sh("echo edit >/srv/f");
    enforces(&host, "v1");
    host.sh("pgrep -x git; systemctl stop datum");
    configure(&host, "url: 'git://127.0.0.1/remote.git', fetchTimeout: 1s", "");
    host.run("datum converge").exits(1).says("source.fetchTimeout");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_repository_over_the_size_limit_is_refused() {
    let host = Host::boot();
    remote(&host);
    configure(&host, "url: /srv/remote.git, maxRepositorySize: 1MiB", "");
    push(&host, "v1", SIGNED);
    host.sh("datum converge");
    // One is large only once unpacked, the other as it is fetched.
    for source in ["zero", "urandom"] {
        host.sh(&format!("head -c 3M /dev/{source} >/checkout/big"));
        push(&host, source, SIGNED);
        host.run("datum converge").exits(1).says("maxRepositorySize");
    }
    host.shows("cat /srv/f; test $(du -sk /var/lib/datum | cut -f1) -lt 1024", "v1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn signed_tags_choose_the_revision() {
    let host = Host::boot();
    remote(&host);
    let tag = |how: &str| {
        host.sh(&format!(
            "cd /checkout; git {how} -m release; git push -qf --tags origin HEAD:main"
        ))
    };
    push(&host, "v1", UNSIGNED);
    tag("tag -s prod-1");
    push(&host, "v2", UNSIGNED);
    tag("tag -s test-2");
    follow(&host, "trust: {require: signed-tag, tagPattern: 'prod-*'}");
    enforces(&host, "v1");
    host.sh("git -C /checkout push -q origin refs/tags/test-2:refs/tags/prod-2");
    refuses(&host, "unsigned", "the tag prod-2", "v1");
    push(&host, "v3", UNSIGNED);
    tag("-c user.signingkey=/root/evil tag -s prod-3");
    refuses(&host, "untrusted-signer", "the tag prod-3", "v1");
    push(&host, "v4", UNSIGNED);
    tag("tag -s prod-4");
    enforces(&host, "v4");

    host.sh("cd /checkout; for side in a b; do git checkout -qb $side prod-4; git commit -q --allow-empty -m $side; git tag -s prod-$side -m $side; done
             git merge -q a -m both; git push -q --atomic --tags origin HEAD:main");
    refuses(&host, "ambiguous-tag", "descends from all", "v4");
    push(&host, "v5", UNSIGNED);
    tag("tag -s prod-5");
    enforces(&host, "v5");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn with_no_trust_required_a_fault_of_another_host_stops_only_that_one() {
    let host = Host::boot();
    remote(&host);
    let outline =
        |kind, name, rest| format!("---\n{{datum: v1alpha1, type: {kind}, name: {name}{rest}}}\n");
    let hosts = outline("Host", "a", ", labels: {word: one}") + &outline("Host", "b", "");
    host.write(
        "/checkout/fleet.yaml",
        &(outline("Fleet", "f", "") + &outline("Layer", "all", "") + &hosts),
    );
    host.write("/checkout/.gitattributes", "* filter=evil\n");
    host.sh("git config --system filter.evil.smudge 'touch /run/ran'; git config --system core.hooksPath /hooks
             mkdir /hooks; printf '#!/bin/sh\\n[ $PWD != /var/lib/datum/git ] || touch /run/ran\\n' >/hooks/reference-transaction; chmod +x /hooks/*");
    push(&host, "'{{ labels.word }}'", UNSIGNED);
    configure(&host, "url: /srv/remote.git", "trust: {require: none}");
    host.run("datum converge").exits(1).says("no host is named");
    host.run("datum converge --host b").exits(1).says("`labels.word` is not defined");
    host.run("datum converge --host a --json").is("changed");
    host.shows("cat /srv/f; test ! -e /run/ran", "one");

    push(&host, "two", UNSIGNED);
    host.unchanged_by(|| _ = host.run("datum plan --host a").exits(0));
    host.sh("sed -i s/v1alpha1/v2/ /checkout/fleet.yaml");
    push(&host, "three", UNSIGNED);
    follow(&host, "host: a\ntrust: {require: none}");
    refuses(&host, "unsupported-schema", "unknown format version", "one");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_ssh_identity_reaches_a_remote_behind_sshd() {
    let host = Host::boot();
    host.install("openssh-server");
    remote(&host);
    push(&host, "v1", SIGNED);
    host.sh("ssh-keygen -q -t ed25519 -N '' -f '/etc/datum/deploy $(key)'; mkdir -p /root/.ssh
             cp /etc/datum/*.pub /root/.ssh/authorized_keys");
    configure(
        &host,
        "url: 'root@127.0.0.1:/srv/remote.git', credential: '/etc/datum/deploy $(key)'",
        "",
    );
    host.run("datum converge").exits(1).says("Host key verification failed");
    host.sh("ssh-keyscan 127.0.0.1 >/etc/ssh/ssh_known_hosts");
    host.run("datum converge --json").is("changed");
    configure(&host, "url: 'ssh://root@127.0.0.1/srv/remote.git', credential: /root/evil", "");
    host.run("datum converge").exits(1).says("Permission denied");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_https_token_reaches_the_server_and_nothing_else() {
    let host = Host::boot();
    host.install("nginx-light fcgiwrap strace");
    remote(&host);
    push(&host, "v1", SIGNED);
    host.write("/etc/nginx/sites-enabled/git", "server {
        listen 127.0.0.1:443 ssl; ssl_certificate /usr/local/share/ca-certificates/git.crt; ssl_certificate_key /root/git.key;
        auth_basic git; auth_basic_user_file /etc/nginx/users;
        location / { include fastcgi_params; fastcgi_pass unix:/run/fcgiwrap.socket; fastcgi_param PATH_INFO $uri;
            fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
            fastcgi_param GIT_PROJECT_ROOT /srv; fastcgi_param GIT_HTTP_EXPORT_ALL 1; } }");
    host.sh("openssl req -x509 -newkey ed25519 -nodes -subj /CN=git -addext subjectAltName=IP:127.0.0.1 \
                 -keyout /root/git.key -out /usr/local/share/ca-certificates/git.crt
             echo \"x-access-token:$(openssl passwd -6 MARKER-right)\" >/etc/nginx/users
             chown -R www-data /srv/remote.git; systemctl restart nginx; umask 077; echo MARKER-right >/etc/datum/token");
    configure(&host, "url: 'https://127.0.0.1/remote.git', credential: /etc/datum/token", "");
    let traced = "strace -f -qq -s 9999 -e trace=execve -A -o /root/seen datum converge 2>&1 | tee -a /root/seen";
    host.run(traced).exits(1).says("certificate");
    host.sh("update-ca-certificates");
    host.run(traced).exits(0).says("created");
    host.sh("echo MARKER-wrong >/etc/datum/token");
    host.run(traced).exits(1).says("can't fetch");
    // The second word starts the Base64 of `x-access-token:`.
    host.sh("grep git-remote-https /root/seen; not grep -rE 'MARKER|eC1hY2Nlc3MtdG9rZW46' /root/seen /var/lib/datum");

    configure(&host, "url: 'https://user:MARKER@127.0.0.1/remote.git'", "");
    assert!(
        !host.run("datum converge").exits(1).says("source.credential").stderr.contains("MARKER")
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_refusal_ends_when_a_manual_pass_accepts_a_later_commit() {
    let host = Host::boot();
    remote(&host);
    push(&host, "v1", SIGNED);
    host.start_agent("source: {url: /srv/remote.git}\nreconciliation: {interval: 1d}");
    enforces(&host, "v1");
    push(&host, "v2", UNSIGNED);
    host.sh("systemctl reload datum");
    host.wait_until("degraded");
    push(&host, "v3", SIGNED);
    host.sh("datum converge --wait");
    enforces(&host, "v3");
}
