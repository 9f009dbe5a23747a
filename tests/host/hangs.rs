//! Nothing on a host can hold a pass, and a pass that is told to stop begins no further action.

use crate::host::Host;

/// Mounts a FUSE filesystem at /mnt/dead. Its server greets the kernel, and then takes every
/// request and answers none, as sshfs does when its network has gone.
const DEAD_MOUNT: &str = r#"
    mkdir -p /mnt/dead
    test -e /dev/fuse || mknod /dev/fuse c 10 229
    exec 3<>/dev/fuse
    mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead /mnt/dead
    exec perl -e 'open(my $fuse, "+<&=", 3) or die;
        while (sysread($fuse, my $request, 1 << 21)) {
            my (undef, $opcode, $id) = unpack("LLQ", $request);
            syswrite($fuse, pack("LlQ LLLLSSL", 40, 0, $id, 7, 22, 0, 0, 1, 1, 4096)) if $opcode == 26;
        }'
"#;

fn mount_dead_filesystem(host: &Host) {
    host.write("/root/dead-mount", DEAD_MOUNT);
    host.sh("systemd-run --unit dead-mount bash -e /root/dead-mount");
    host.wait_for("grep /mnt/dead /proc/self/mountinfo");
}

/// A pass that hangs is killed, and then its report is missing.
fn converge(host: &Host) -> crate::support::Run {
    host.run("timeout -s KILL 120 datum converge /m --json")
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_huge_sparse_file_is_replaced_without_being_read() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.declare(
        "File[plain] {path: /etc/plain, content: good}
         File[private] {path: /etc/private, content: good, sensitive: true}
         File[conf] {path: /etc/conf, content: good}
         Service[app] {state: running} ; restartOn: ['File[conf]'] ; onFailure: rollback",
    );
    host.converges();
    host.sh("truncate -s 1T /etc/plain /etc/private /etc/conf");
    host.run("timeout -s KILL 120 datum plan /m").says("too large to keep");
    converge(&host).fails("File[conf]", "too large to copy for a rollback");
    host.shows("head -qc 9 /etc/plain /etc/private", "goodgood");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_limit_of_a_rollback_counts_all_that_it_would_copy_and_nothing_else() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.sh("mkdir /srv/conf; truncate -s 600M /srv/conf/{a,b}; truncate -s 1T /srv/database");
    let app = "Service[app] {state: running} ; onFailure: rollback ; settle: 0s";
    host.declare(&format!(
        "Directory[conf] {{path: /srv/conf, purge: true}}
         {app} ; restartOn: Directory[conf]"
    ));
    converge(&host).fails("Directory[conf]", "too large to copy for a rollback");
    host.shows("ls /srv/conf", "a\nb");
    host.declare(&format!(
        "File[database] {{path: /srv/database, mode: 600}}
         {app} ; restartOn: File[database]"
    ));
    converge(&host).is("changed");
    host.shows("stat -c %a /srv/database", "600");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_secrets_directory_on_a_dead_mount_fails_only_what_needs_a_secret() {
    let host = Host::boot();
    mount_dead_filesystem(&host);
    host.write("/etc/datum/agent.yaml", "secrets: {path: /mnt/dead/secrets}");
    host.declare(
        "File[key] {path: /etc/key, secretRef: key}
         File[local] {path: /etc/local, content: good}",
    );
    host.sh("systemd-run --unit pass -p StandardOutput=file:/run/out datum converge /m");
    host.wait_for("grep good /etc/local && grep 'the fuse filesystem at /mnt/dead' /run/out");
    host.sh("systemctl stop dead-mount");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_named_pipe_in_place_of_the_settings_is_refused() {
    let host = Host::boot();
    host.sh("mkdir -p /etc/datum; mkfifo /etc/datum/agent.yaml");
    host.run("timeout -s KILL 60 datum config check").exits(1).says("not a regular file");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_dead_mount_fails_only_what_is_on_it() {
    let host = Host::boot();
    mount_dead_filesystem(&host);
    host.sh("ln -s /mnt/dead /srv/link; touch /mnt/stray; mkdir -p /etc/datum/secrets
             ln -s /mnt/dead/key /etc/datum/secrets/key");
    // One wait for each of these would take far longer than the pass is given.
    let many = (0..1000).map(|n| format!("File[f{n}] {{path: /mnt/dead/d{n}/f, content: x}}\n"));
    host.declare(
        &(many.collect::<String>()
            + "File[linked] {path: /srv/link/linked, content: x, sensitive: true}
               File[key] {path: /etc/key, secretRef: key}
               Directory[mnt] {path: /mnt, purge: true}
               File[local] {path: /etc/local, content: good}"),
    );
    let pass = converge(&host);
    for reference in ["File[f0]", "File[f999]", "File[linked]", "File[key]"] {
        pass.fails(reference, "the fuse filesystem at /mnt/dead");
    }
    host.shows("test ! -e /mnt/stray; cat /etc/local", "good");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_outlives_a_dead_mount_and_still_stops() {
    let host = Host::boot();
    mount_dead_filesystem(&host);
    host.declare(
        "File[remote] {path: /mnt/dead/file, content: x}
         File[local] {path: /etc/local, content: good}",
    );
    host.start_agent("");
    for _ in 0..3 {
        host.wait_for("grep good /etc/local");
        host.sh("echo bad >/etc/local; systemctl reload datum");
    }
    host.wait_for("grep good /etc/local");
    host.shows("pgrep -cx stat", "1");
    let agent = host.sh("systemctl show datum -P MainPID");
    host.sh(&format!("kill -TERM {agent}"));
    host.wait_for(&format!("test ! -e /proc/{agent}"));
    host.sh("systemctl stop dead-mount");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn files_below_a_remote_mount_that_answers_are_changed_and_backed_up() {
    let host = Host::boot();
    // All that is below a remote mount point counts as remote, so a tmpfs stands in for the server.
    mount_dead_filesystem(&host);
    host.sh("systemctl stop dead-mount; mount --no-canonicalize -t tmpfs live /mnt/dead
             cd /mnt/dead; echo old >file; mkdir purged; touch purged/stray");
    host.declare(
        "File[file] {path: /mnt/dead/file, content: new}
         File[local] {path: /etc/local, content: here}
         File[kept] {path: /mnt/dead/purged/kept, content: x}
         Directory[purged] {path: /mnt/dead/purged, purge: true}",
    );
    host.run("datum plan /m").says("old");
    host.converges();
    host.shows("cat /mnt/dead/file /etc/local; ls -A /mnt/dead/purged", "newherekept");
    host.run("datum backup list /mnt/dead/file").says("/mnt/dead/file");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_silent_name_service_fails_only_the_accounts_that_are_not_local() {
    let host = Host::boot();
    host.install("libnss-extrausers");
    host.sh("cd /var/lib/extrausers; rm -f passwd group; mkfifo passwd group
             sed -i -E 's/^(passwd|group):.*/\\1: files extrausers/' /etc/nsswitch.conf");
    let many = (0..100).map(|n| format!("File[f{n}] {{path: /etc/f{n}, owner: remote{n}}}\n"));
    host.declare(
        &(many.collect::<String>()
            + "User[ann] {}
               File[local] {path: /etc/local, content: good, owner: daemon}"),
    );
    let pass = converge(&host);
    for reference in ["File[f0]", "File[f99]", "User[ann]"] {
        pass.fails(reference, "the name service did not answer");
    }
    host.shows("stat -c %u /etc/local", "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_named_pipe_or_a_lease_fails_only_its_own_resource() {
    let host = Host::boot();
    host.sh("mkdir -p /etc/datum/secrets /etc/sysctl.d; touch /etc/leased
             mkfifo /etc/pipe /etc/datum/secrets/key /etc/sysctl.d/pipe.conf");
    // 1024 is F_SETLEASE, and 1 is F_WRLCK.
    host.write(
        "/root/lease",
        r#"$SIG{IO} = "IGNORE"; open(F, "+<", "/etc/leased"); fcntl(F, 1024, 1) or die;
           mkdir "/run/leased"; sleep"#,
    );
    host.sh("systemd-run perl /root/lease");
    host.wait_for("test -e /run/leased");
    host.declare(
        "File[pipe] {path: /etc/pipe, content: x}
         File[key] {path: /etc/key, secretRef: key}
         File[leased] {path: /etc/leased, content: x}
         Sysctl[net.ipv4.ip_forward] {value: '1'}
         File[local] {path: /etc/local, content: good}",
    );
    converge(&host)
        .fails("File[pipe]", "named pipe")
        .fails("File[key]", "not a regular file")
        .fails("File[leased]", "holds a lease");
    host.shows("cat /etc/local", "good");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_directory_with_too_many_entries_is_not_purged() {
    let host = Host::boot();
    host.sh("mkdir /srv/spool; mount -t tmpfs -o nr_inodes=0 spool /srv/spool
             cd /srv/spool; seq 100001 | xargs touch");
    host.declare("Directory[spool] {path: /srv/spool, purge: true}");
    host.refuses("Directory[spool]", "more than 100000 unmanaged entries");
    host.shows("ls -f /srv/spool | grep -c '[0-9]'", "100001");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn no_account_is_made_after_sigterm() {
    let host = Host::boot();
    // The first useradd tells datum to stop, and leaves it time to notice.
    host.write(
        "/usr/local/sbin/useradd",
        "#!/bin/sh\nkill -TERM $PPID; sleep 2; exec /usr/sbin/useradd \"$@\"\n",
    );
    host.sh("chmod +x /usr/local/sbin/useradd");
    host.declare(&(0..20).map(|n| format!("User[member{n}] {{}}\n")).collect::<String>());
    host.start_agent("");
    host.wait_for("grep ^member /etc/passwd && test $(systemctl show datum -P MainPID) = 0");
    host.shows("grep -c ^member /etc/passwd", "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn sigterm_ends_a_download_from_a_silent_server_and_leaves_nothing_staged() {
    let host = Host::boot();
    host.write(
        "/root/server",
        r#"use IO::Socket::INET;
           my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8099", Listen => 1) or die;
           mkdir "/run/listening"; my $client = $server->accept; mkdir "/run/asked"; sleep"#,
    );
    host.sh("mkdir /srv/app; systemd-run perl /root/server");
    host.wait_for("test -e /run/listening");
    let digest = "0".repeat(64);
    host.declare(&format!(
        "File[app] {{path: /srv/app/app, fetch: {{url: 'http://127.0.0.1:8099/app', sha256: '{digest}'}}}}"
    ));
    host.start_agent("");
    host.wait_for("test -e /run/asked");
    host.sh("systemctl stop --no-block datum");
    host.wait_for("test $(systemctl show datum -P MainPID) = 0");
    host.shows("ls -A /srv/app", "");
}
