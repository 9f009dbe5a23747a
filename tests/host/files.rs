//! Paths, where it takes root or a mount to set the scene.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_users_symlink_redirects_nothing_and_roots_own_are_followed() {
    let host = Host::boot();
    host.sh("useradd -m ann; mkdir /root/vault; runuser -u ann -- ln -s /root/vault /home/ann/.ssh
             mkdir /home/ann/roots; ln -s /root/vault /home/ann/roots/link; ln -s /root/vault /tmp/link");
    host.declare(
        "
        File[keys] {path: /home/ann/.ssh/authorized_keys, content: key, owner: ann}
        File[moved] {path: /home/ann/roots/link/a}
        File[shared] {path: /tmp/link/b}
        File[lib] {path: /lib/datum-test}
        File[run] {path: /var/run/datum-test}",
    );
    let pass = host.refuses("File[keys]", "symlink /home/ann/.ssh");
    pass.fails("File[moved]", "they can write to /home/ann")
        .fails("File[shared]", "they can write to /tmp");
    host.shows("ls -A /root/vault", "");
    host.sh("test -f /usr/lib/datum-test -a -f /run/datum-test");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_path_checks_are_made_again_after_symlinks() {
    let host = Host::boot();
    host.sh("mkdir -p /etc/datum; ln -s /etc/datum /srv/conf; ln -s /etc /srv/etc");
    host.declare(
        "
        File[own] {path: /srv/conf/agent.yaml, content: x}
        File[open] {path: /srv/etc/open, mode: 666}
        File[one] {path: /lib/twice, content: one}
        File[two] {path: /usr/lib/twice, content: two}",
    );
    let pass = host.refuses("File[own]", "the agent's configuration");
    pass.fails("File[open]", "allowPrivileged")
        .fails("File[one]", "File[two]")
        .fails("File[two]", "File[one]");
    host.sh("test ! -e /etc/datum/agent.yaml -a ! -e /etc/open -a ! -e /lib/twice");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_full_disk_leaves_the_old_content_and_no_stray_file() {
    let host = Host::boot();
    host.sh(
        "mkdir /srv/small /m; mount -t tmpfs -o size=64k none /srv/small; echo old >/srv/small/f
             head -c 200000 /dev/zero >/m/big",
    );
    host.declare("File[f] {path: /srv/small/f, source: big}")
        .converge()
        .fails("File[f]", "disk is full");
    host.shows("cat /srv/small/f; ls -A /srv/small", "old\nf");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_read_only_mount_is_foreseen() {
    let host = Host::boot();
    host.sh("mkdir /srv/ro; mount -t tmpfs -o ro none /srv/ro");
    host.declare("File[f] {path: /srv/ro/f}").refuses("File[f]", "Read-only");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_unrelated_package_hides_no_doubt_from_the_plan() {
    let host = Host::boot();
    host.declare("Package[hello] {}\nFile[f] {path: /etc/nope/f}");
    host.run("datum plan /m").exits(2).says("/etc/nope does not exist").says("1 may fail");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_is_not_declared_survives_a_change_of_content() {
    let host = Host::boot();
    host.install("acl attr");
    host.sh(
        "cd /srv; echo old | tee f plain; chown daemon:mail f; chmod 2750 f; setfacl -m u:games:r f
             setfattr -n user.note -v kept f; setfacl -d -m u:news:rw .",
    );
    let attributes = "cd /srv; getfacl f plain; getfattr -d f; stat -c '%U %G %a' f";
    let before = host.sh(attributes);
    host.declare(
        "File[f] {path: /srv/f, content: new}\nFile[plain] {path: /srv/plain, content: new}",
    )
    .converges();
    host.shows(attributes, &before);
    host.shows("cat /srv/f", "new");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn privileges_are_neither_dropped_nor_passed_on_in_silence() {
    let host = Host::boot();
    host.install("libcap2-bin");
    host.sh("cd /srv; cp /bin/true a; cp a b; cp a c; setcap cap_net_raw+p a cap_net_raw+p b
             chown daemon c; chmod 4755 c");
    host.declare(
        "
        File[a] {path: /srv/a, content: new}
        File[b] {path: /srv/b, owner: daemon}
        File[c] {path: /srv/c, owner: root}",
    );
    host.refuses("File[a]", "capabilities")
        .fails("File[b]", "capabilities")
        .fails("File[c]", "setuid");
    host.shows("getcap /srv/a /srv/b | wc -l; stat -c %U /srv/c", "2\ndaemon");
    host.declare("File[c] {path: /srv/c, owner: root, mode: 4750, allowPrivileged: true}")
        .converges();
    host.shows("stat -c '%U %a' /srv/c", "root 4750");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_mount_point_is_written_in_place_after_a_backup() {
    let host = Host::boot();
    host.sh("echo a longer old text >/srv/real; touch /srv/f; mount --bind /srv/real /srv/f");
    host.declare("File[f] {path: /srv/f, content: new, mode: 600}")
        .converges()
        .says("written in place");
    host.shows(
        "cat /srv/real /var/lib/datum/backups/objects/*; ls -A /srv",
        "newa longer old text\nf\nmirror\nreal",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn large_content_is_streamed_and_named_if_it_is_too_large_to_keep() {
    let host = Host::boot();
    host.sh("mkdir /m; truncate -s 500M /m/big; truncate -s 300M /srv/big");
    host.declare("File[big] {path: /srv/big, source: big}");
    host.run("datum plan /m").exits(2).says("too large to show").says("too large to keep");
    host.run("/usr/bin/time -f %M -o /run/peak datum converge /m --json").is("changed");
    assert!(host.sh("cat /run/peak").parse::<u32>().unwrap() < 50 * 1024);
    host.sh("cmp /m/big /srv/big");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_a_kill_leaves_staged_is_hidden_and_the_next_pass_removes_it() {
    let host = Host::boot();
    host.install("strace");
    host.sh("mkdir /srv/enabled; echo old >/srv/enabled/site.conf");
    host.declare("File[site] {path: /srv/enabled/site.conf, content: new}");
    // The first fchmod is that of the staged file.
    host.run("strace -f -qq -o /dev/null -e inject=fchmod:signal=KILL datum converge /m");
    host.shows("cd /srv/enabled; cat *; ls -A | wc -l", "old\n2");
    host.declare("File[other] {path: /srv/other}")
        .converge()
        .is("changed")
        .says("interrupted pass");
    host.shows("ls -A /srv/enabled", "site.conf");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn content_is_synced_and_kept_before_the_rename_and_the_directory_after_it() {
    let host = Host::boot();
    host.install("strace");
    host.sh("echo old >/srv/f");
    host.declare("File[f] {path: /srv/f, content: new}");
    host.sh("strace -f -qq -y -e trace=fsync,renameat,renameat2 -o /run/trace datum converge /m");
    let trace = host.sh("cat /run/trace");
    let at = |call: &str, path: &str| {
        trace.lines().position(|it| it.contains(call) && it.contains(path)).unwrap()
    };
    let rename = at("renameat", "\"f\"");
    for earlier in ["</srv/.datum-", "/backups/incoming/", "/backups/index.jsonl>"] {
        assert!(at("fsync", earlier) < rename, "{earlier}: {trace}");
    }
    assert!(at("fsync", "</srv>") > rename, "{trace}");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn nothing_is_overwritten_when_the_state_directory_cannot_keep_it() {
    let host = Host::boot();
    host.sh("mkdir /var/lib/datum; mount -t tmpfs -o size=64k,mode=700 none /var/lib/datum
             head -c 200000 /dev/zero >/srv/f");
    host.declare("File[f] {path: /srv/f, content: new}").converge().fails("File[f]", "keep a copy");
    host.shows("stat -c %s /srv/f; ls -A /srv", "200000\nf\nmirror");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_write_that_finds_no_space_makes_no_backup_that_could_push_others_out() {
    let host = Host::boot();
    host.sh("mkdir /srv/full; mount -t tmpfs -o size=1m,mode=755 none /srv/full; cd /srv/full
             head -c 500000 /dev/zero >large; echo a >a; echo b >b; not cp /dev/zero rest");
    for declarations in [
        "File[large] {path: /srv/full/large, content: new}",
        "File[a] {path: /srv/full/a, content: new}\nFile[b] {path: /srv/full/b, content: new}",
    ] {
        host.declare(declarations).converge().exits(1).says("No space left");
        assert_eq!(host.run("datum backup list --json").json()["backups"], serde_json::json!([]));
    }
}
