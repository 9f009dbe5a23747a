//! Kernel parameters. Of /proc/sys, only `net` is a test host's own.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_key_that_cannot_be_set_fails_alone_and_is_not_left_for_the_next_boot() {
    let host = Host::boot();
    host.declare(
        "
        Sysctl[net.ipv4.no_such] {value: 1}
        Sysctl[vm.swappiness] {value: 33}
        Sysctl[net.ipv4] {value: 1}
        Sysctl[net.ipv4.ip_default_ttl] {value: 9999}
        Sysctl[net.ipv4.tcp_fin_timeout] {value: 0x10}
        Sysctl[net.ipv4.ip_local_port_range] {value: '20000   30000'}",
    );
    let pass = host.refuses("Sysctl[net.ipv4.no_such]", "has no parameter");
    pass.fails("Sysctl[vm.swappiness]", "read-only")
        .fails("Sysctl[net.ipv4]", "group of parameters");
    pass.fails("Sysctl[net.ipv4.ip_default_ttl]", "Invalid argument")
        .fails("Sysctl[net.ipv4.tcp_fin_timeout]", "as 16");
    host.shows(
        "cd /etc/sysctl.d; ls *datum*; sysctl -n net.ipv4.tcp_fin_timeout",
        "70-datum-net.ipv4.ip_local_port_range.conf\n60",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_key_that_resets_others_still_takes_one_pass() {
    let host = Host::boot();
    host.sh("sysctl net.ipv4.ip_forward=1");
    host.declare("Sysctl[net.ipv4.ip_forward] {value: 0}\nSysctl[net.ipv4.conf.all.accept_redirects] {value: 0}").converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_dot_in_an_interface_and_a_later_file_follow_sysctl_d() {
    let host = Host::boot();
    host.sh("python3 -c \"import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8914, b'lo'.ljust(40, b'\\0')); \
             fcntl.ioctl(socket.socket(), 0x8923, b'lo'.ljust(16, b'\\0') + b'eth0.100'.ljust(24, b'\\0'))\"");
    let running = "cat /proc/sys/net/ipv4/conf/eth0.100/arp_ignore";
    host.declare("Sysctl[net.ipv4.conf.eth0/100.arp_ignore] {value: 2}").converges();
    host.shows(running, "2");
    host.declare("Sysctl[net/ipv4/conf/eth0.100/arp_ignore] {value: 2}").converge().is("converged");
    host.shows(&format!("echo 0 >/proc/sys/net/ipv4/conf/eth0.100/arp_ignore; /lib/systemd/systemd-sysctl --prefix=/net; {running}"), "2");
    host.sh("echo 'net/ipv4/conf/eth0.100/arp_ignore=1' | tee /usr/lib/sysctl.d/90-late.conf >/etc/sysctl.d/10-early.conf");
    assert!(!host.converge().says("90-late.conf sets it too").stdout.contains("early"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_repairs_repositories_sysctls_blocks_and_purged_directories() {
    let host = Host::boot();
    host.sh("mkkey good");
    host.declare(
        "
        Repository[site] {url: 'copy:/srv/local/', signingKey: good.asc}
        Sysctl[net.ipv4.ip_default_ttl] {value: 70}
        Directory[d] {path: /srv/d, purge: true}
        Block[b] {path: /etc/hosts, content: 10.0.0.1 db}",
    );
    host.start_agent("");
    host.wait_until("converged");
    host.sh("echo x >/etc/apt/keyrings/datum-site.asc; rm /etc/sysctl.d/70-datum-*; touch /srv/d/stray; sed -i /db$/d /etc/hosts");
    host.wait_for("cmp /m/good.asc /etc/apt/keyrings/datum-site.asc; ls /etc/sysctl.d/70-datum-*; test ! -e /srv/d/stray; grep db$ /etc/hosts");
    host.wait_for_sleep();
    host.sh("sysctl net.ipv4.ip_default_ttl=5; echo 'reconciliation: {interval: 2s}' >>/etc/datum/agent.yaml; systemctl reload datum");
    for _ in 0..2 {
        host.wait_for("test $(sysctl -n net.ipv4.ip_default_ttl) = 70");
        host.sh("sysctl net.ipv4.ip_default_ttl=5");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_repairs_packages_on_dnf() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm app 1");
    host.declare("Package[app] {}").start_agent("");
    host.wait_until("converged");
    host.sh("rpm -e app");
    host.wait_for("rpm -q app");
    host.wait_for_sleep();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_optional_key_is_set_only_where_it_can_be() {
    let host = Host::boot();
    host.declare(
        "Sysctl[net.no.such] {value: 1, optional: true}
         Sysctl[vm.swappiness] {value: 7, optional: true}
         Sysctl[net.ipv4.ip_default_ttl] {value: 70, optional: true}",
    );
    host.converges();
    host.shows(
        "cat /proc/sys/net/ipv4/ip_default_ttl; grep -hv '^#' /etc/sysctl.d/70-datum*",
        "70\n-net.ipv4.ip_default_ttl = 70",
    );
}
