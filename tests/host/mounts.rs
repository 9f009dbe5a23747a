//! Mounts that a container can make. `machine/kernel.rs` has disks, swap and a real boot.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_line_that_cannot_be_mounted_never_reaches_fstab() {
    let host = Host::boot();
    let before = "# theirs\ntmpfs\t/srv/kept   tmpfs size=1m\n";
    host.write("/etc/fstab", before);
    host.declare("Mount[kept] {path: /srv/kept}").converges();
    for (fields, words) in [
        ("path: /srv/a, device: /dev/none, fstype: ext4, options: nofail", "no device"),
        ("path: /srv/a, device: tmpfs, fstype: tmpfs, options: nonsense", "left as it was"),
        ("path: /srv/kept, options: nonsense", "mount"),
        ("path: /srv/kept, fstype: ext4", "holds tmpfs"),
        ("path: /srv/a", "has no line"),
        ("path: /srv/kept, device: none, fstype: nonsense", "left as it was"),
        ("path: /srv/a, device: /run/systemd, options: bind", "next boot"),
        (
            "path: /srv/a, device: tmpfs, fstype: tmpfs, options: x-systemd.requires=no.service",
            "next boot",
        ),
        ("path: /var, device: tmpfs, fstype: tmpfs", "agent's state"),
    ] {
        host.declare(&format!("Mount[m] {{{fields}}}")).converge().fails("Mount[m]", words);
        host.shows("cat /etc/fstab; findmnt /srv/kept >/dev/null", before.trim());
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn new_options_remount_and_keep_the_files() {
    let host = Host::boot();
    let declare = |options| {
        host.declare(&format!(
            "Mount[m] {{path: /srv/a b, device: tmpfs, fstype: tmpfs, options: {options}}}"
        ))
    };
    declare("[noexec, noatime]").converges();
    host.sh("touch '/srv/a b/f'");
    declare("nosuid").converges();
    host.shows(
        "ls '/srv/a b'; findmnt -no VFS-OPTIONS '/srv/a b'; findmnt -sno OPTIONS '/srv/a b'",
        "f\nrw,nosuid,relatime\nnosuid",
    );
    host.sh("datum import Mount --out /imported; datum plan /imported");
    host.declare("Mount[m] {path: /srv/bound, device: /srv/a b, fstype: none, options: 'bind,ro'}")
        .converges();
    host.sh("test -e /srv/bound/f; not touch /srv/bound/g");
    host.start_agent("");
    host.wait_until("converged");
    host.sh("umount /srv/bound");
    host.wait_for("test -e /srv/bound/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_hidden_mount_is_neither_converged_nor_lost() {
    let host = Host::boot();
    host.declare("Mount[m] {path: /srv/o/in, device: tmpfs, fstype: tmpfs}").converges();
    host.sh("touch /srv/o/in/f; mount -t tmpfs none /srv/o");
    host.plan().exits(2);
    host.sh("umount /srv/o; mount --bind /opt /srv/o/in");
    host.refuses("Mount[m]", "several filesystems");
    host.sh("umount /srv/o/in; test -e /srv/o/in/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_filesystem_that_is_mounted_again_during_a_pass_counts_as_mounted() {
    let host = Host::boot();
    host.write("/etc/fstab", "LABEL=x /srv/a ext4 noauto\ntmpfs /srv/b tmpfs defaults\n");
    // datum runs findfs while it observes the first mount, after it has read the table.
    host.write(
        "/usr/local/sbin/findfs",
        "#!/bin/sh\nmkdir /srv/c && umount /srv/b && mount -t tmpfs c /srv/c && mount /srv/b\nexit 1\n",
    );
    host.sh("chmod +x /usr/local/sbin/findfs; mkdir /srv/a /srv/b
             mount -t tmpfs a /srv/a; mount /srv/b");
    host.declare("Mount[a] {path: /srv/a}\nMount[b] {path: /srv/b}");
    let observed = host.run("datum observe /m --json").json();
    assert_eq!(observed["resources"][1]["fields"]["mounted"], true, "{observed}");
    host.sh("mountpoint /srv/c");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn two_mounts_that_reach_one_directory_through_a_symlink_unmount_nothing() {
    let host = Host::boot();
    let real = "Mount[real] {path: /srv/real, device: tmpfs, fstype: tmpfs}";
    host.declare(real).converges();
    host.sh("touch /srv/real/f; ln -s real /srv/link");
    host.declare(&format!("{real}\nMount[link] {{path: /srv/link, state: absent}}"));
    host.converge().fails("Mount[link]", "are both");
    host.sh("test -e /srv/real/f");
    host.declare("Mount[link] {path: /srv/link, device: tmpfs, fstype: tmpfs}").converges();
    host.sh("test -e /srv/real/f");
}
