//! Reboots, and their lock in Debian's etcd. A container can't reboot, so here `systemctl reboot`
//! only leaves a note, and a new boot is a new boot id. `machine/reboot.rs` has a real one.

use serde_json::{Value, json};

use crate::host::Host;
use crate::maintenance::{reload_with, window};

const GRUB: &str = "File[grub] {path: /srv/grub, content: new} ; reboot: true";
const LOCK: &str = "lock: {etcd: ['http://127.0.0.1:2379'], group: web}";
const SYSTEMCTL: &str = r#"#!/bin/sh
[ "$1" = reboot ] || exec /usr/bin/systemctl "$@"
[ ! -e /run/instead ] || exec sh /run/instead
echo >>/var/log/reboots
"#;

pub(crate) fn boot() -> Host {
    let host = Host::boot();
    host.write("/usr/local/sbin/systemctl", SYSTEMCTL);
    host.sh("chmod +x /usr/local/sbin/systemctl; touch /var/log/reboots; mkdir /opt/etcd
             for deb in /srv/mirror/etcd-*.deb; do dpkg-deb -x $deb /opt/etcd; done
             cp -s /opt/etcd/usr/bin/* /usr/local/bin");
    host
}

pub(crate) fn start_etcd(host: &Host, url: &str, options: &str) {
    host.sh(&format!(
        "systemd-run -u etcd --service-type notify etcd --data-dir /run/etcd \
           --listen-client-urls {url} --advertise-client-urls {url} {options}"
    ));
}

fn start_plain_etcd(host: &Host) {
    start_etcd(host, "http://127.0.0.1:2379", "");
}

pub(crate) fn new_boot(host: &Host) {
    host.sh("systemctl stop datum; rm -f /run/reboot-required /run/instead
             id=$(mktemp); cat /proc/sys/kernel/random/uuid >$id; chmod 444 $id
             umount /proc/sys/kernel/random/boot_id
             mount --bind $id /proc/sys/kernel/random/boot_id; systemctl start datum");
}

/// Asks etcd's own client for the hosts that hold a slot.
const HOLDERS: &str = "etcdctl get --prefix --keys-only /datum/reboot/web/ | sed 's,.*/,,' | xargs";

pub(crate) fn has_rebooted(times: usize) -> String {
    format!("test $(wc -l </var/log/reboots) = {times}")
}

#[track_caller]
fn wait_for_status(host: &Host, words: &str) {
    host.wait_for(&format!("(datum status 2>&1 || true) | grep -F -- '{words}'"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn twenty_hosts_want_two_slots_and_only_two_get_one() {
    let host = boot();
    start_plain_etcd(&host);
    let lock = LOCK.replace("web", "web, slots: 2");
    host.write("/etc/datum/agent.yaml", &format!("maintenance: {{reboot: manual, {lock}}}"));
    host.run("datum reboot").exits(0).says("no reboot is owed");
    // A group whose name starts alike takes none of these slots.
    host.sh("touch /run/reboot-required; etcdctl put /datum/reboot/web2/other x");
    for round in 1..=3 {
        let winners = host.sh("for n in $(seq 10 29); do
               datum reboot --host h$n --state /var/lib/h$n >/run/h$n.log 2>&1 && echo h$n &
             done | sort | xargs");
        assert_eq!(winners.split(' ').count(), 2, "{winners}");
        host.shows(HOLDERS, &winners);
        host.sh(&has_rebooted(2 * round));
        host.shows("grep -l 'the reboot lock is held by' /run/h??.log | wc -l", "18");

        // Neither winner ever comes back, so a person frees their slots.
        let listed = host.run("datum fleet lock --json").json();
        for (position, winner) in winners.split(' ').enumerate() {
            assert_eq!(listed["holders"][position]["host"], winner);
            host.run(&format!("datum fleet lock --release {winner}")).exits(0).says("released");
        }
    }
    host.run("datum fleet lock --release h10").exits(1).says("holds no slot");

    // Two machines with one name don't share a slot.
    host.sh("datum reboot --host twin; echo other >/run/id; mount --bind /run/id /etc/machine-id");
    host.run("datum reboot --host twin --state /var/lib/twin").exits(1).says("another machine");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_host_waits_for_etcd_and_keeps_its_slot_until_it_is_back_and_sound() {
    let host = boot();
    host.service(
        "app",
        "ExecStartPre=/bin/test ! -e /run/bad-kernel\nExecStart=/bin/sleep infinity",
    );
    host.declare(&format!("{GRUB}\nService[app] {{state: running}} ; settle: 0s"));
    host.start_agent(&format!(
        "host: web1\nreconciliation: {{interval: 1s}}\nmaintenance: {{reboot: automatic, {LOCK}}}"
    ));
    wait_for_status(&host, "the reboot for File[grub] waits: can");
    host.sh("datum pause");
    start_plain_etcd(&host);
    host.sh("etcdctl put /datum/reboot/web/dead x; datum resume");
    wait_for_status(&host, "the reboot lock is held by dead");
    host.sh(&format!("{}; datum fleet lock --release dead", has_rebooted(0)));
    host.wait_for(&has_rebooted(1));
    host.shows(HOLDERS, "web1");

    host.sh("systemctl stop datum app; touch /run/bad-kernel");
    new_boot(&host);
    host.wait_for_metric("datum_reboot_slot_claimed 1");
    host.wait_for("curl -fsS localhost:10056/metrics | grep 'consecutive_failures [2-9]'");
    host.shows(HOLDERS, "web1");

    host.sh("systemctl stop etcd; rm /run/bad-kernel; systemctl reset-failed");
    wait_for_status(&host, "t give back the slot");
    start_plain_etcd(&host);
    host.wait_for_metric("datum_reboot_slot_claimed 0");
    host.shows(&format!("{}; {HOLDERS}", has_rebooted(1)), "");
    assert_eq!(host.status().json()["rebootRequired"], false);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_lost_answer_a_refusal_and_a_power_cut_leak_no_slot() {
    let host = boot();
    start_plain_etcd(&host);
    host.sh("systemd-run lossy-etcd");
    host.wait_for("curl -fsS -d '{\"key\": \"eA==\"}' localhost:2400/v3/kv/range");
    let settings = |mode: &str| {
        let lock = LOCK.replace("'http", "'http://127.0.0.1:1', 'http").replace("2379", "2400");
        format!("host: web1\nsource: {{path: /m}}\nmaintenance: {{reboot: {mode}, {lock}}}")
    };
    host.write("/etc/datum/agent.yaml", &settings("manual"));
    host.declare(GRUB).run("datum converge").exits(0).says("awaits a reboot");

    // etcd has given the slot, and the host doesn't know. Its next pass gives the slot back.
    host.run("datum reboot").exits(1).says("can't use etcd");
    host.shows(HOLDERS, "web1");
    host.shows(&format!("datum converge >/dev/null; {HOLDERS}"), "");

    // A second try finds the slot. systemd refuses, so the slot is given back.
    host.sh("echo 'echo inhibited >&2; exit 1' >/run/instead");
    host.run("datum reboot").exits(1).says("can't use etcd");
    host.run("datum reboot").exits(1).says("inhibited");
    host.shows(HOLDERS, "");

    // The power is cut when the host has its slot, and has not yet asked systemd.
    host.start_agent(&settings("automatic"));
    wait_for_status(&host, "use etcd");
    host.shows(&format!("systemctl kill -s KILL datum; systemctl stop datum; {HOLDERS}"), "web1");
    new_boot(&host);
    host.wait_for_log("gave back the slot");
    host.shows(&format!("{}; {HOLDERS}", has_rebooted(0)), "");
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_reboots_only_in_a_window_when_all_is_quiet_and_once_for_each_cause() {
    let host = boot();
    host.sh("touch /run/reboot-required");
    host.run("datum reboot").exits(1).says("maintenance.reboot");
    host.declare(GRUB);
    host.start_agent(&format!("maintenance: {{reboot: maintenance, {}}}", window(&host, 2, 3)));
    wait_for_status(&host, "waits: it is due in the maintenance window");
    assert_eq!(host.status().json()["rebootCauses"], json!(["/run/reboot-required", "File[grub]"]));

    host.sh("datum pause");
    reload_with(&host, &format!("reboot: maintenance, {}", window(&host, -1, 1)));
    wait_for_status(&host, "waits: the agent is paused");
    host.sh("systemd-run -u apt --service-type notify -p NotifyAccess=all python3 -c \"if 1:
               import fcntl, os, time
               lock = open('/var/lib/dpkg/lock-frontend', 'w')
               fcntl.lockf(lock, fcntl.LOCK_EX)
               os.system('systemd-notify --ready')
               time.sleep(600)\"");
    host.run("datum reboot").exits(1).says("a reboot has to wait");
    host.sh(&format!("{}; systemctl stop apt; datum resume", has_rebooted(0)));
    host.wait_for(&has_rebooted(1));

    // The boot undoes the change, and something raises the flag again.
    host.sh("systemctl stop datum; rm /srv/grub");
    new_boot(&host);
    host.sh("touch /run/reboot-required; systemctl reload datum");
    wait_for_status(
        &host,
        "/run/reboot-required, File[grub] waits: the host has already rebooted for this",
    );
    host.wait_for_metric("datum_reboot_refused 1");
    host.sh(&has_rebooted(1));

    host.declare(&GRUB.replace("new", "newer"));
    host.wait_for(&has_rebooted(2));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn etcd_may_ask_for_a_certificate_or_a_login() {
    let host = boot();
    host.sh("mkdir -m 700 /tls; cd /tls; umask 077; touch /run/reboot-required
             new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                       -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
             new ca
             for name in etcd web1; do
               new $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                 -addext subjectAltName=IP:127.0.0.1
             done");
    let reboot = |keys: &str| {
        let lock = format!("{{etcd: ['https://127.0.0.1:2379'], {keys}}}");
        let settings = format!("host: web1\nmaintenance: {{reboot: manual, lock: {lock}}}");
        host.write("/etc/datum/agent.yaml", &settings);
        host.run("datum reboot")
    };
    let holder =
        || -> Value { host.run("datum fleet lock --json").json()["holders"][0]["host"].clone() };
    let (url, tls) =
        ("https://127.0.0.1:2379", "--cert-file /tls/etcd.pem --key-file /tls/etcd.key");

    start_etcd(&host, url, &format!("{tls} --client-cert-auth --trusted-ca-file /tls/ca.pem"));
    let own = "certificate: /tls/web1.pem, key: /tls/web1.key";
    reboot(own).exits(1).says("certificate");
    reboot("ca: /tls/ca.pem").exits(1).says("can't use etcd");
    reboot(&own.replace("web1.key", "etcd.key")).exits(1).says("certificate and key can't be used");
    reboot(&format!("ca: /tls/ca.pem, {own}")).exits(0);
    assert_eq!(holder(), "web1");

    host.sh("systemctl stop etcd; rm -r /run/etcd");
    start_etcd(&host, url, &format!("{tls} --bcrypt-cost 4"));
    host.sh("export ETCDCTL_ENDPOINTS=https://127.0.0.1:2379 ETCDCTL_CACERT=/tls/ca.pem
             etcdctl user add root:admin; etcdctl user grant-role root root
             etcdctl role add reboot
             etcdctl role grant-permission reboot --prefix readwrite /datum/reboot/
             etcdctl user add datum:hunter2; etcdctl user grant-role datum reboot
             etcdctl auth enable; umask 077; echo hunter2 >/tls/right; echo wrong >/tls/wrong");
    reboot("ca: /tls/ca.pem").exits(1).says("user name is empty");
    reboot("ca: /tls/ca.pem, user: datum, passwordFile: /tls/wrong")
        .exits(1)
        .says("authentication failed");
    reboot("ca: /tls/ca.pem, user: datum, passwordFile: /tls/right").exits(0);
    assert_eq!(holder(), "web1");
    host.sh(&has_rebooted(2));
}
