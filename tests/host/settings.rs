//! Settings in the files that Debian's packages ship.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn only_the_line_of_a_setting_changes_in_the_files_that_debian_ships() {
    let host = Host::boot();
    host.sh("mkdir /x; for name in openssh-server 'postgresql-[0-9][0-9]' 'php8.?-common' postfix redis-server fail2ban cron; do dpkg-deb -x /srv/mirror/${name}_*.deb /x; done; cp /etc/login.defs /x");
    let cases = [
        (
            "usr/share/openssh/sshd_config",
            "format: space, key: permitrootlogin, value: no",
            "> permitrootlogin no",
        ),
        (
            "usr/share/openssh/sshd_config",
            "format: space, key: X11Forwarding, value: no",
            "< X11Forwarding yes\n> X11Forwarding no",
        ),
        (
            "usr/share/postgresql/*/postgresql.conf.sample",
            "key: listen_addresses, value: \"'*'\"",
            "> listen_addresses = '*'",
        ),
        (
            "usr/lib/php/*/php.ini-production",
            "section: PHP, key: memory_limit, value: 1G",
            "< memory_limit = 128M\n> memory_limit = 1G",
        ),
        (
            "usr/share/postfix/main.cf.dist",
            "key: debugger_command, value: x",
            "< debugger_command =\n< \t PATH=/bin:/usr/bin:/usr/local/bin:/usr/X11R6/bin\n< \t ddd $daemon_directory/$process_name $process_id & sleep 5\n> debugger_command = x",
        ),
        (
            "etc/redis/redis.conf",
            "format: space, key: port, value: 7000",
            "< port 6379\n> port 7000",
        ),
        (
            "etc/fail2ban/jail.conf",
            "section: DEFAULT, key: bantime, value: 1h",
            "< bantime  = 10m\n> bantime  = 1h",
        ),
        (
            "login.defs",
            "format: space, key: PASS_MAX_DAYS, value: 90",
            "< PASS_MAX_DAYS\t99999\n> PASS_MAX_DAYS\t90",
        ),
        (
            "etc/default/cron",
            "format: shell, key: READ_ENV, value: 'a $b'",
            "< READ_ENV=\"yes\"\n> READ_ENV=\"a \\$b\"",
        ),
    ];
    let as_saved = ["cat", "sed 's/$/\\r/'", "{ printf '\\xef\\xbb\\xbf# \\xff\\n'; head -c -1; }"];
    for ((file, fields, expected), save) in
        cases.iter().flat_map(|it| as_saved.map(|save| (it, save)))
    {
        host.sh(&format!("{save} </x/{file} | tee /srv/before >/srv/f"));
        host.declare(&format!("Setting[s] {{path: /srv/f, {fields}}}")).converges();
        host.shows(
            "{ diff -a /srv/before /srv/f || true; } | grep -a '^[<>]' | tr -d '\\r'",
            expected,
        );
        if save.contains("sed") {
            host.sh("not grep -v $'\\r$' /srv/f");
        }
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn sshd_reads_a_setting_and_an_include_that_overrides_it_gets_a_warning() {
    let host = Host::boot();
    host.install("openssh-server");
    host.sh("printf 'Match User x\\n  MaxAuthTries 9\\n' >>/etc/ssh/sshd_config");
    let setting = |value| {
        format!(
            "Setting[s] {{path: /etc/ssh/sshd_config, format: space, key: MaxAuthTries, value: {value}, validate: sshd}}"
        )
    };
    host.declare(&setting("2")).converges();
    host.shows(
        "sshd -T | grep maxauth; grep -c 'MaxAuthTries 9' /etc/ssh/sshd_config",
        "maxauthtries 2\n1",
    );
    host.declare(&setting("many")).converge().fails("Setting[s]", "sshd");
    host.write("/etc/ssh/sshd_config.d/a.conf", "MaxAuthTries 5\n");
    host.declare(&setting("2")).converge().says("a.conf");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_setting_is_rolled_back_alone() {
    let host = Host::boot();
    host.write("/srv/f", "a = 1 # why\nb = 1\n");
    host.service(
        "app",
        "ExecStartPre=/bin/sh -c '! grep bad /srv/f'\nExecStart=/bin/sleep infinity",
    );
    host.sh("systemctl start app");
    host.declare(
        "Setting[a] {path: /srv/f, key: a, value: bad}
         Setting[b] {path: /srv/f, key: b, value: 2}
         Service[app] {state: running} ; restartOn: Setting[a] ; onFailure: rollback ; settle: 0s",
    );
    host.converge().has("Setting[a]", "rolledBack", true);
    host.shows("cat /srv/f; systemctl is-active app", "a = 1 # why\nb = 2\nactive");
}
