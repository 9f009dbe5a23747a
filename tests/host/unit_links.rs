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

#[test]
#[ignore = "needs root: run tests/run"]
fn every_unit_is_observed_as_systemctl_sees_it() {
    let host = Host::boot();
    host.install("cron nginx-light");
    host.sh(r#"cd /etc/systemd/system
               unit() { printf '[Service]\nExecStart=/bin/sleep 600\n[Install]\n%b\n' "$2" >$1.service; }
               for it in off running wanted runtime vendor aliased cleared shadowed elsewhere; do
                 unit $it WantedBy=multi-user.target; done
               unit static ''; unit also Also=off.service; unit reset 'WantedBy=a.target\nWantedBy='
               unit continued 'WantedBy=a.target\nWantedBy=\\\n'; unit return 'WantedBy=a.target\rWantedBy='
               unit indented '\fWantedBy=a.target'
               systemctl enable -q wanted; systemctl enable -q --runtime runtime; systemctl disable -q --now cron
               ln -s /etc/systemd/system/vendor.service /lib/systemd/system/multi-user.target.wants
               ln -s aliased.service nickname.service
               mkdir cleared.service.d; printf '[Install]\nWantedBy=\n' >cleared.service.d/a.conf
               mv shadowed.service /lib/systemd/system; touch shadowed.service
               mv elsewhere.service /opt; ln -s /opt/elsewhere.service .
               systemctl daemon-reload; systemctl start running"#);
    let listing = host.sh("systemctl list-unit-files -t service,socket,timer --no-legend | grep -v 'alias$\\|alias \\|@'");
    let rows = Vec::from_iter(listing.lines().map(|row| Vec::from_iter(row.split_whitespace())));
    let declarations = rows.iter().map(|row| format!("Service[{}] {{enabled: false}}\n", row[0]));
    host.declare(&String::from_iter(declarations));
    let observed = host.run("datum observe /m --json").json();
    let observed = observed["resources"].as_array().unwrap();
    for row in &rows {
        let fields = &observed.iter().find(|it| it["target"] == row[0]).unwrap()["fields"];
        let enabled = match row[1] {
            "enabled" => Some(true),
            "static" | "indirect" | "generated" | "transient" => None,
            _ => Some(false),
        };
        assert_eq!(fields["enabled"].as_bool(), enabled, "{row:?}");
    }
    let state_of = |unit: &str| {
        observed.iter().find(|it| it["target"] == unit).unwrap()["fields"]["state"].clone()
    };
    assert_eq!([state_of("off.service"), state_of("running.service")], ["stopped", "running"]);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn systemd_is_not_asked_to_search_for_the_links_of_a_plainly_disabled_unit() {
    let host = Host::boot();
    host.install("strace");
    host.service("off", "ExecStart=/bin/sleep 600");
    host.declare("Service[off] {state: stopped, enabled: false}");
    host.sh("strace -f -qq -s 4096 -e trace=execve,sendto,write -o /run/trace datum plan /m");
    host.sh("grep -q ListUnitsByNames /run/trace; not grep 'is-enabled\\|GetAll' /run/trace");
}
