//! The agent reboots a real kernel.

use serde_json::json;

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_reboots_once_even_if_the_boot_undoes_the_change() {
    let host = Host::boot_machine();
    host.declare(
        "File[kept] {path: /etc/kept, content: new} ; reboot: true
         File[lost] {path: /run/lost, content: new} ; reboot: true",
    );
    host.sh("datum pause");
    host.start_agent("maintenance: {reboot: automatic}");
    host.reboots_after("systemctl enable datum; datum resume");
    host.wait_for("(datum status 2>&1 || true) | grep 'has already rebooted for this cause'");
    assert_eq!(host.status().json()["rebootCauses"], json!(["File[lost]"]));
    host.shows(
        "journalctl -q -u datum -o cat | grep '^rebooting'",
        "rebooting for File[kept], File[lost]",
    );
}
