//! Configuration that is checked before it goes live, by the real programs.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_broken_sshd_config_never_reaches_its_path() {
    let host = Host::boot();
    let declare = |content: &str| {
        host.declare(&format!("
        Package[openssh-server] {{recommends: false}}
        File[sshd] {{path: /etc/ssh/sshd_config, content: \"{content}\\n\", validate: sshd}} ; requires: Package[openssh-server]
        Service[ssh] {{state: running}} ; restartOn: File[sshd] ; validate: sshd ; settle: 200ms"))
    };
    declare("Port 2222").plan().exits(2);
    host.converges();
    let before = host.sh("systemctl show ssh -P InvocationID");
    let pass = declare("Prot 22").converge();
    pass.fails("File[sshd]", "/etc/ssh/sshd_config: line 1: Bad configuration option: Prot")
        .owes(&[]);
    host.shows("cat /etc/ssh/sshd_config; ls -A /etc/ssh | grep -c datum || true", "Port 2222\n0");
    host.shows("systemctl show ssh -P InvocationID", &before);
    // The directory that `sshd -t` wants goes with the service.
    host.sh("systemctl stop ssh; test ! -e /run/sshd");
    declare("Port 2223").converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_broken_sudoers_file_never_reaches_its_path() {
    let host = Host::boot();
    let declare = |fields: &str| {
        host.declare(&format!(
            "File[it] {{path: /etc/sudoers.d/it, mode: 440, validate: sudoers, {fields}}}"
        ))
    };
    host.sh("mkdir -p /etc/sudoers.d");
    declare("content: \"daemon ALL=(ALL) ALL\\n\"").refuses("File[it]", "needs `visudo`");
    host.install("sudo");
    declare("content: \"daemon ALL=(ALL ALL\\n\"").converge().fails("File[it]", "syntax error");
    let pass = declare("content: \"hunter2 (\\n\", sensitive: true").converge();
    assert!(!pass.fails("File[it]", "rejects").stdout.contains("hunter2"));
    host.shows("ls -A /etc/sudoers.d", "README");
    declare("content: \"daemon ALL=(ALL) ALL\\n\"").converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_bad_nginx_fragment_leaves_the_site_serving() {
    let host = Host::boot();
    host.install("nginx-light");
    let declare = |line: &str, more: &str| {
        host.declare(&format!("
        Directory[conf] {{path: /etc/nginx/conf.d, purge: true}}
        File[site] {{path: /etc/nginx/conf.d/site.conf, content: 'server {{ listen 81; {line} }}'{more}}}
        Service[nginx] {{state: running}} ; restartOn: [\"File[site]\", \"Directory[conf]\"] ; validate: nginx ; settle: 200ms"))
    };
    declare("return 200 one;", "").converges();
    for _ in 0..2 {
        let pass = declare("retrun 200 two;", "").converge();
        pass.fails("Service[nginx]", "unknown directive \"retrun\"")
            .owes(&["restart Service[nginx]"]);
        host.shows("curl -fsS localhost:81", "one");
    }
    declare("return 200 two;", ", validate: nginx")
        .converge()
        .fails("File[site]", "on the Service");
    declare("return 200 two;", "").converges().owes(&[]);
    host.shows("curl -fsS localhost:81", "two");

    host.sh("echo 'server { listen 82; }' >/etc/nginx/conf.d/stray.conf; systemctl restart nginx");
    host.converges().has("Service[nginx]", "operation", "restart");
    host.sh("not curl -s localhost:82");

    host.sh("cp /etc/nginx/nginx.conf /m/main.conf; echo '# ours' >>/m/main.conf");
    host.declare("File[main] {path: /etc/nginx/nginx.conf, source: main.conf, validate: nginx}")
        .converges();
    host.sh("echo 'bogus;' >>/m/main.conf");
    host.converge().fails("File[main]", "unknown directive \"bogus\" in /etc/nginx/nginx.conf");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_unit_is_judged_by_what_systemd_says_of_it_alone() {
    let host = Host::boot();
    host.write("/etc/systemd/system/other.service", "[Service]\nExecStart=/bin/true\nTypo=1\n");
    let declare = |name: &str, content: &str| {
        host.declare(&format!(
        "File[unit] {{path: /etc/systemd/system/{name}, content: \"{content}\\n\", validate: systemd-unit}}"))
    };
    let good = "[Unit]\\nWants=other.service\\n[Service]\\nExecStart=/bin/sleep infinity";
    declare("it.service", &format!("{good}\\nRestrat=always"))
        .converge()
        .fails("File[unit]", "Restrat");
    declare("it.service", "[Service]\\nExecStart=/no/such")
        .converge()
        .fails("File[unit]", "/no/such");
    declare("it@.service", &format!("{good}\\nBogus=1")).converge().fails("File[unit]", "Bogus");
    host.sh("not ls /etc/systemd/system/it*; mkdir /etc/systemd/system/it.service.d");
    declare("it@.service", good).converges();
    declare("it.service", good).converges();
    declare("it.service.d/more.conf", "[Service]\\nNice=high")
        .converge()
        .fails("File[unit]", "more.conf:2");
    declare("it.service.d/more.conf", "[Service]\\nNice=5").converges();
    host.declare("Service[it] {state: running} ; validate: systemd-unit ; settle: 0s").converges();
    host.declare("Service[other] {state: running} ; validate: systemd-unit")
        .converge()
        .fails("Service[other]", "Typo");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_block_that_its_validator_rejects_fails_alone() {
    let host = Host::boot();
    host.sh("printf '[Service]\\nExecStart=/bin/true\\n' >/srv/it.service");
    let block = |n| {
        let line = if n == 3 { "NoSuchKey=1".into() } else { format!("Environment=N{n}=1") };
        format!("Block[b{n}] {{path: /srv/it.service, content: {line}, validate: systemd-unit}}\n")
    };
    host.declare(&String::from_iter((0..8).map(block))).converge().fails("Block[b3]", "NoSuchKey");
    host.shows("grep -c BEGIN /srv/it.service; wc -l </var/lib/datum/backups/index.jsonl", "7\n1");
    host.shows("ls -A /srv | grep -c datum || true", "0");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_validated_block_is_never_written_into_a_file_that_its_validator_rejects() {
    let host = Host::boot();
    host.install("sudo");
    host.write("/srv/s", "# rules\n");
    host.declare(
        "Block[a] {path: /srv/s, content: 'root ALL=(ALL) ALL', validate: sudoers}
         Block[b] {path: /srv/s, content: garbage here}",
    );
    host.converge().fails("Block[b]", "syntax error").has("Block[a]", "state", "converged");
    host.sh("visudo -cf /srv/s");
}
