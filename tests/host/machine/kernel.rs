//! Kernel modules, mounts, swap and the host's name, on a real kernel and across a real boot.

use crate::contract::{Case, keeps_the_contract};
use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_module_keeps_the_contract_and_is_repaired_on_events() {
    let host = Host::boot_machine();
    keeps_the_contract(
        &host,
        &Case {
            setup: "true",
            reference: "KernelModule[it]",
            present: "{name: loop, options: max_loop=12}",
            holds: "grep -x 12 /sys/module/loop/parameters/max_loop
                    grep -x loop /etc/modules-load.d/*; grep max_loop=12 /etc/modprobe.d/*",
            drifts: &[
                "modprobe -r loop",
                "rm /etc/modules-load.d/datum-loop.conf",
                "sed -i s/12/8/ /etc/modprobe.d/datum-loop.conf",
            ],
            absent: "{name: loop, state: absent}",
            gone: "test ! -e /sys/module/loop; not ls /etc/mod*.d/datum-*",
            failing: "{name: no_such_module}",
        },
    );

    host.declare("KernelModule[loop] {options: max_loop=12}").start_agent("");
    let holds = "grep -x loop /etc/modules-load.d/*; grep max_loop=12 /etc/modprobe.d/*";
    host.wait_for_log("converged");
    for drift in ["rm /etc/modules-load.d/datum-*", "sed -i s/12/8/ /etc/modprobe.d/datum-*"] {
        host.sh(drift);
        host.wait_for(holds);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn mounts_swap_modules_and_the_name_outlast_a_boot() {
    let host = Host::boot_machine();
    host.sh(
        "mkfs.ext4 -qL data /dev/vdb; modprobe veth
             dd if=/dev/zero of=/swap bs=1M count=16 status=none; chmod 600 /swap; mkswap -q /swap",
    );
    let server =
        "Mount[data] {path: /data, device: LABEL=data, fstype: ext4, options: noatime, pass: 2}
                  Mount[swap] {device: /swap, fstype: swap}
                  Mount[root] {path: /, options: noatime}
                  KernelModule[loop] {options: max_loop=12}
                  KernelModule[veth] {state: blocked}
                  Hostname[system] {value: web1.example.org}";
    host.declare(server).converges();
    let fstab = host.sh("touch /data/kept; cat /etc/fstab");

    for bad in [
        "path: /data, options: nonsense",
        "path: /data, fstype: xfs",
        "path: /data, device: /swap",
        "path: /other, device: LABEL=none, options: nofail",
        "device: /etc/hostname, fstype: swap",
    ] {
        host.declare(&format!("Mount[bad] {{{bad}}}")).converge().exits(1);
        host.shows("test -e /data/kept; cat /etc/fstab", &fstab);
    }

    host.reboots_after("systemctl reboot");
    host.sh("test -e /data/kept; findmnt -O +noatime /data; findmnt -O +noatime /; grep /swap /proc/swaps
             grep -x 12 /sys/module/loop/parameters/max_loop; uname -n | grep -x web1.example.org
             modprobe veth || true; test ! -e /sys/module/veth");
    host.declare(server).plan().exits(0);

    host.declare(
        "Mount[data] {path: /data, state: absent}
         Mount[swap] {device: /swap, fstype: swap, state: absent}
         KernelModule[loop] {state: absent}
         KernelModule[veth] {state: absent}",
    )
    .converges();
    host.sh("test ! -e /data/kept -a ! -e /sys/module/loop; not grep /swap /proc/swaps /etc/fstab");
}
