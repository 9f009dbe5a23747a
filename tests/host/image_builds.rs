//! datum in a chroot, where the kernel and the processes are those of the builder.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn in_a_chroot_services_are_skipped() {
    let host = Host::boot();
    host.declare(
        "
        File[conf] {path: /srv/conf}
        Package[hello] {}
        Service[it] {state: running} ; restartOn: File[conf]
        File[after] {path: /srv/after} ; requires: Service[it]",
    );
    host.sh("mkdir /run/image; mount --bind / /run/image; mount --rbind /dev /run/image/dev");
    let pass = host.run("chroot /run/image datum converge /m --json");
    pass.is("changed").has("Service[it]", "state", "skipped").has(
        "File[after]",
        "state",
        "skipped",
    );
    pass.says("systemd is not running").owes(&[]);
    assert_eq!(pass.json()["hostState"], "degraded");
    host.run("chroot /run/image datum converge /m --json --strict").is("failed");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_image_is_prepared_for_its_boot_and_the_builder_is_left_alone() {
    let host = Host::boot();
    host.sh("useradd worker; systemd-run --uid=worker --unit=work sleep 600
             mkdir -p /img/{proc,dev,tmp,run,root,srv,home,var/lib}; cp -a /etc /bin /sbin /lib /lib64 /img
             mkdir /img/usr; mount --bind /usr /img/usr; mount -t proc proc /img/proc; mount --rbind /dev /img/dev
             sysctl net.ipv4.ip_forward=0");
    host.write(
        "/m/unit",
        "[Service]\nExecStart=/bin/sleep 9\n[Install]\nWantedBy=multi-user.target\n",
    );
    host.declare(
        "File[unit] {path: /etc/systemd/system/app.service, source: unit}
         Sysctl[net.ipv4.ip_forward] {value: 1}
         Service[app] {state: running, enabled: true} ; restartOn: File[unit] ; requires: Sysctl[net.ipv4.ip_forward]
         Service[apt-daily.timer] {enabled: false, masked: true}
         Service[nothing] {enabled: false}
         KernelModule[loop] {options: max_loop=12}
         Hostname[it] {value: image}
         User[worker] {state: absent, endProcesses: true}",
    );
    host.sh("cp -r /m /img");
    host.run("chroot /img datum plan /m").exits(2);
    let pass = host.run("chroot /img datum converge /m --json");
    pass.is("changed").owes(&[]).says("nothing is started or stopped");
    host.run("chroot /img datum converge /m --json").is("converged");
    host.sh("cd /img/etc; test -L systemd/system/multi-user.target.wants/app.service
             test $(readlink systemd/system/apt-daily.timer) = /dev/null
             grep 'ip_forward = 1' sysctl.d/70-datum-*; grep -x loop modules-load.d/datum-*; not grep worker passwd
             test $(sysctl -n net.ipv4.ip_forward) = 0 -a $(uname -n) != image; systemctl is-active work");
}
