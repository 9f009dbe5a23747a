//! Services that are scripts in /etc/init.d.

use crate::host::Host;

fn script(name: &str, branches: &str) -> String {
    format!(
        "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: {name}\n# Required-Start:\n# Required-Stop:\n\
         # Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n\
         case $1 in {branches} esac\n"
    )
}

fn install(host: &Host, name: &str, branches: &str) {
    host.write(&format!("/etc/init.d/{name}"), &script(name, branches));
    host.sh(&format!(
        "chmod +x /etc/init.d/{name}; update-rc.d {name} defaults; systemctl daemon-reload"
    ));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn scripts_and_units_each_get_their_own_enabled_state() {
    let host = Host::boot();
    for name in ["a-old", "z-old"] {
        install(&host, name, "");
    }
    host.service("native", "ExecStart=/bin/sleep infinity");
    let pass = host
        .declare("Service[a-old] {enabled: true}\nService[native] {enabled: true}\nService[z-old] {enabled: false}")
        .converges();
    pass.has("Service[a-old]", "action", "none");
    host.shows(
        "for it in a-old native z-old; do systemctl is-enabled $it || true; done",
        "enabled\nenabled\ndisabled",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_new_script_is_started_and_started_again_when_its_daemon_dies() {
    let host = Host::boot();
    let branches =
        "start) setsid sleep 600 >/dev/null 2>&1 & ;; status) pgrep -x sleep || exit 3 ;;";
    host.write("/m/script", &script("old", branches));
    host.declare(
        "File[script] {path: /etc/init.d/old, source: script, mode: 755}
         Service[old] {state: running} ; requires: File[script] ; settle: 200ms",
    )
    .converges();
    host.sh("kill $(pgrep -x sleep)");
    host.wait_for("test $(systemctl show old -P SubState) = exited");
    host.plan().exits(2);
    host.converges();
    host.sh("pgrep -x sleep");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_script_without_a_process_is_asked_whether_that_is_right() {
    let host = Host::boot();
    install(&host, "dies", "start) setsid false & ;; status) exit 3 ;;");
    install(&host, "rules", "status) exit 0 ;;");
    install(&host, "mute", "start|stop) ;; *) exit 3 ;;");
    let pass = host
        .declare("Service[dies] {state: running}\nService[rules] {state: running}\nService[mute] {state: running}")
        .converge();
    pass.fails("Service[dies]", "`/etc/init.d/dies status` says");
    pass.has("Service[rules]", "state", "converged").has("Service[mute]", "state", "converged");
    pass.says("no process of /etc/init.d/mute is left");
    assert!(!pass.stdout.contains("/etc/init.d/rules"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_plan_knows_that_a_new_script_brings_its_unit() {
    let host = Host::boot();
    host.write("/m/script", &script("legacy", ""));
    host.declare(
        "File[script] {path: /etc/init.d/legacy, source: script, mode: 755}
         Service[legacy] {enabled: true} ; requires: File[script]",
    );
    host.plan().exits(2);
    host.converge().is("changed");
}
