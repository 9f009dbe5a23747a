//! The symlinks that enable a unit.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_changed_install_section_gets_its_links_and_loses_none() {
    let host = Host::boot();
    let declare = |install: &str, more: &str| {
        host.write(
            "/m/unit",
            &format!("[Service]\nExecStart=/bin/sleep 600\n[Install]\n{install}\n"),
        );
        host.declare(&format!(
            "File[unit] {{path: /etc/systemd/system/app.service, source: unit}}
             Service[app] {{enabled: true}} ; requires: File[unit]\n{more}"
        ))
    };
    declare("WantedBy=multi-user.target", "").converges();
    let pass = declare("RequiredBy=graphical.target\nAlias=other.service", "").converges();
    pass.says("doesn't ask for /etc/systemd/system/multi-user.target.wants/app.service");
    host.sh("cd /etc/systemd/system; ls graphical.target.requires/app.service other.service multi-user.target.wants/app.service");

    host.sh("rm /etc/systemd/system/other.service");
    host.plan().exits(2).says("without other.service");
    declare(
        "RequiredBy=graphical.target\nAlias=other.service",
        "Symlink[alias] {path: /etc/systemd/system/other.service, state: absent}",
    )
    .plan()
    .exits(0);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_service_of_a_removed_package_can_be_disabled() {
    let host = Host::boot();
    host.install("cron");
    host.declare("Package[cron] {state: absent}\nService[cron] {state: stopped, enabled: false}")
        .converges();
    host.sh("test ! -L /etc/systemd/system/multi-user.target.wants/cron.service; not ls /etc/rc2.d/S*cron");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn unusual_install_sections_are_read_as_systemctl_reads_them_also_offline() {
    for offline in ["", "SYSTEMD_OFFLINE=1"] {
        let host = Host::boot();
        host.sh(r#"cd /etc/systemd/system; unit() { printf '[Service]\nExecStart=/bin/true\n[Install]\n%b\n' "$2" >$1.service; }
                 for it in moved rival lf-x; do unit $it WantedBy=multi-user.target; done; unit holder Alias=shared.service
                 systemctl -q enable moved rival lf-x holder
                 unit moved 'WantedBy=graphical.target getty@tty9.service'; unit rival 'WantedBy=multi-user.target\nAlias=shared.service'
                 mkdir lf-.service.d; printf '[Install]\nWantedBy=timers.target\n' >lf-.service.d/i.conf; systemctl daemon-reload"#);
        host.declare("Service[moved] {enabled: true}\nService[rival] {enabled: true}\nService[lf-x] {enabled: true}");
        let pass = host.run(&format!("{offline} datum converge /m --json"));
        pass.fails("Service[rival]", "shared.service").has("Service[lf-x]", "action", "none");
        host.sh(
            "cd /etc/systemd/system; ls {graphical.target,getty@tty9.service}.wants/moved.service",
        );
    }
}
