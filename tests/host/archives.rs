//! Archives as real programs write them, and as nobody should.

use crate::host::Host;

/// Makes `/src/app` with every kind of member that an archive of a release may have.
fn with_tools() -> Host {
    let host = Host::boot();
    host.install("zip xz-utils zstd bzip2 libarchive-tools");
    host.sh(r#"mkdir -p /m /src/app/{bin,empty,"$(printf 'd%.0s' {1..120})"}; cd /src/app
        echo run >bin/run; chmod 750 bin/run; ln -s bin/run link; ln bin/run hard; : >nothing
        echo long >"$(printf 'f%.0s' {1..150})"
        echo odd >'é x%'; echo latin >$'\xe9'; truncate -s 3M sparse; echo end >>sparse"#);
    host
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_tar_bsdtar_zip_and_git_write_is_unpacked_and_repaired() {
    let host = with_tools();
    host.declare("Archive[a] {path: /opt/app, source: a, strip: 1, owner: daemon}");
    for make in [
        "tar cf /m/a app",
        "tar czSf /m/a ./app",
        "tar cJSf /m/a --format=posix app",
        "tar --zstd -cf /m/a --label=x app",
        "tar cjf /m/a app",
        "bsdtar czf /m/a app",
        "bsdtar cf /m/a --format=zip app",
        "zip -qry - app >/m/a",
        "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git archive HEAD >/m/a",
    ] {
        host.sh(&format!("rm -rf /opt/app; cd /src; {make}"));
        host.plan().exits(2);
        host.converges();
        let same = "diff -r --no-dereference -x empty -x 'ddd*' /src/app /opt/app; test -x /opt/app/bin/run -a -z \"$(find /opt/app ! -user daemon)\"";
        host.sh(same);
        host.sh("cd /opt/app; echo RUN >bin/run; rm link sparse; chown root nothing");
        host.run("datum plan /m").exits(2).says("+ sparse");
        host.converges();
        host.sh(same);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_hostile_or_truncated_archive_changes_nothing() {
    let host = with_tools();
    host.write(
        "/hostile.py",
        r#"import io, sys, tarfile
with tarfile.open('/m/a', 'w') as tar:
    for name, kind, link, mode in [('ok', b'0', '', 0o644)] + eval(sys.argv[1]):
        member = tarfile.TarInfo(name)
        member.type, member.linkname, member.mode = kind, link, mode
        tar.addfile(member, io.BytesIO())
"#,
    );
    host.write("/etc/datum/agent.yaml", "source: {maxSourceSize: 10MiB}");
    host.declare("Archive[a] {path: /opt/app, source: a}");
    let hostile = |members: &str| format!("python3 /hostile.py \"[{members}]\"");
    let cases = [
        (hostile("('../x', b'0', '', 0o644)"), "leads out"),
        (hostile("('/etc/x', b'0', '', 0o644)"), "leads out"),
        (hostile("('l', b'2', '/etc', 0), ('l/x', b'0', '', 0o644)"), "below a symlink"),
        (hostile("('a', b'2', '.', 0), ('b', b'2', 'a/..', 0)"), "leads out"),
        (hostile("('h', b'1', '/etc/shadow', 0)"), "hard link"),
        (hostile("('null', b'3', '', 0o666)"), "device"),
        (hostile("('su', b'0', '', 0o4755)"), "setuid"),
        (hostile("('x' * 2**21, b'0', '', 0o644)"), "1 MiB"),
        ("cd /src; truncate -s 1T bomb; tar cSf /m/a bomb; rm bomb".into(), "limit"),
        ("tar cf /m/a -C /src app; truncate -s 2048 /m/a".into(), "truncated"),
        ("tar czf /m/a -C /src app; truncate -s -4 /m/a".into(), "unpack"),
        ("cd /src; zip -qr - app >/m/a; truncate -s -30 /m/a".into(), "truncated"),
        ("echo '<html>' >/m/a".into(), "neither a zip nor a tar"),
    ];
    for before in ["true", "mkdir /opt/app; echo mine >/opt/app/ok"] {
        host.sh(before);
        let look = "find /opt -mindepth 1 -printf '%p %s\\n'";
        let held = host.sh(look);
        for (make, words) in &cases {
            host.sh(make);
            host.refuses("Archive[a]", words);
            host.shows(look, &held);
        }
    }
}

fn release(host: &Host, version: &str, script: &str, more: &str) {
    let digest = host.sh(&format!(
        "mkdir -p /www /v{version}; cd /v{version}; {script}; tar czf /www/{version}.tgz .; sha256sum </www/{version}.tgz | cut -c1-64"
    ));
    host.declare(&format!(
        "Archive[a] {{path: /opt/app, url: 'http://localhost:8000/{version}.tgz', sha256: {digest}, exclude: [logs]}}\n{more}"
    ));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_new_version_takes_only_the_old_files_away_and_a_bad_one_is_rolled_back() {
    let host = Host::boot();
    host.sh("mkdir /www; systemd-run -u www python3 -m http.server -b 127.0.0.1 -d /www");
    host.wait_for("curl -f localhost:8000");
    host.service(
        "app",
        "ExecStartPre=/bin/test ! -e /opt/app/new/bad\nExecStart=/bin/sleep infinity",
    );
    let service =
        "Service[app] {state: running} ; restartOn: Archive[a] ; onFailure: rollback ; settle: 0s";
    let list = "cd /opt/app; find . -mindepth 1 -printf '%P\\n' | sort | xargs";
    release(&host, "1", "mkdir old turns logs; touch both old/f turns/f flips logs/x", service);
    host.run("datum plan /m").exits(2).says("downloaded from");
    host.converges();
    host.sh("touch /opt/app/mine; rm /www/1.tgz /opt/app/both");
    host.converges();
    let first = "both flips mine old old/f turns turns/f";
    host.shows(list, first);

    release(&host, "2", "mkdir new flips; touch new/bad turns flips/f; echo 2 >both", service);
    host.converge().has("Service[app]", "rolledBack", true);
    host.shows(&format!("systemctl -q is-active app; test ! -s /opt/app/both; {list}"), first);

    release(&host, "3", "mkdir new flips; touch new/good turns flips/f; echo 3 >both", service);
    host.converges();
    host.shows(list, "both flips flips/f mine new new/good turns");
    host.declare("Archive[a] {path: /opt/app, state: absent}").converges();
    host.shows(&format!("{list}; ls /var/lib/datum/archives"), "mine");

    let digest = host.sh("sha256sum </www/3.tgz | cut -c1-64");
    let fetch =
        format!("{{url: 'http://localhost:8000/3.tgz', member: both, archiveSha256: {digest}}}");
    host.declare(&format!("File[f] {{path: /srv/f, fetch: {fetch}}}")).converges();
    host.sh("grep -x 3 /srv/f; echo 4 >/srv/f");
    host.converges();
    host.declare(&format!(
        "Archive[a] {{path: /opt/b, url: 'http://localhost:8000/2.tgz', sha256: {digest}}}"
    ));
    host.converge().fails("Archive[a]", "not the declared");
    host.sh("test ! -e /opt/b");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_repairs_a_file_deep_inside_a_tree() {
    let host = Host::boot();
    host.sh("mkdir -p /m/tree/a/b; echo right >/m/tree/a/b/f; tar cf /m/a.tar -C /m/tree .");
    host.declare(
        "Archive[a] {path: /opt/app, source: a.tar}\nDirectory[d] {path: /srv/d, source: tree}",
    );
    host.start_agent("");
    host.wait_until("converged");
    for root in ["/opt/app", "/srv/d"] {
        for drift in ["rm -r a", "echo wrong >a/b/f"] {
            host.wait_for_sleep();
            host.sh(&format!("cd {root}; {drift}"));
            host.wait_for(&format!("grep right {root}/a/b/f"));
        }
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_archive_leaves_the_systems_own_directories_as_they_are() {
    let host = Host::boot();
    host.sh("mkdir -p /m /src/man; touch /src/man/f; tar cf /m/a -C /src .");
    host.declare("Archive[a] {path: /usr/local, source: a}")
        .refuses("Archive[a]", "symlink of the system");
    host.declare("Archive[a] {path: /opt, source: a, owner: daemon}")
        .converge()
        .exits(1)
        .says("/opt itself");
    host.shows("test -L /usr/local/man; stat -c %U /opt", "root");
}
