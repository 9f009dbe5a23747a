//! Debian's sshd, with its ports in a socket unit in the way that Ubuntu 24.04 arranges it.

use crate::host::Host;

const GENERATOR: &str = r#"#!/bin/sh
mkdir -p "$1/ssh.socket.d"
{ printf '[Socket]\nListenStream=\n'; sed -n 's/^Port /ListenStream=/p' /etc/ssh/sshd_config; } >"$1/ssh.socket.d/addresses.conf"
"#;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_new_port_takes_effect_and_a_bad_one_is_rolled_back() {
    let host = Host::boot();
    host.install("openssh-server");
    host.write("/usr/lib/systemd/system-generators/sshd-socket-generator", GENERATOR);
    host.sh("chmod +x /usr/lib/systemd/system-generators/sshd-socket-generator
             sed -i 's/^#Port 22/Port 22/' /etc/ssh/sshd_config
             systemctl disable --now ssh.service; systemctl enable --now ssh.socket");
    let declare = |port: u16, service: &str| {
        host.declare(&format!(
            "Setting[port] {{path: /etc/ssh/sshd_config, format: space, key: Port, value: {port}}}
             Service[ssh] {service}: Setting[port] ; settle: 200ms ; onFailure: rollback"
        ))
    };
    let answers_on = |port: u16| host.sh(&format!("ssh-keyscan -p {port} 127.0.0.1 | grep ssh-"));

    // The service is down at first, and then it runs without requiring its socket.
    declare(2201, "{enabled: false} ; restartOn").converges();
    answers_on(2201);
    declare(2202, "{state: running} ; reloadOn").converges();
    answers_on(2202);
    host.sh("systemctl add-requires ssh.service ssh.socket");
    declare(2203, "{state: running} ; restartOn").converges();
    answers_on(2203);
    host.sh("not ssh-keyscan -p 2202 127.0.0.1");

    host.sh("systemd-run --socket-property=ListenStream=2204 sleep 600");
    declare(2204, "{state: running} ; restartOn").converge().exits(1);
    answers_on(2203);

    host.declare(
        "Setting[bad] {path: /etc/ssh/sshd_config, format: space, key: NoSuchOption, value: x}
         Service[ssh] {state: running} ; reloadOn: Setting[bad]",
    );
    host.converge().fails("Service[ssh]", "NoSuchOption");
    answers_on(2203);
}
