//! Homes, ssh keys, and the removal of a whole account.

use crate::host::Host;

fn key(host: &Host, name: &str) -> String {
    host.sh(&format!(
        "ssh-keygen -q -t ed25519 -N '' -C {name} -f /root/{name}; cat /root/{name}.pub"
    ))
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_user_logs_in_with_exactly_the_declared_keys() {
    let host = Host::boot();
    host.install("openssh-server");
    // From version 9.8 on, sshd shuts out an address after a few failed logins in quick succession.
    host.sh("echo 'PerSourcePenalties no' >/etc/ssh/sshd_config.d/test.conf
             sshd -t 2>/dev/null || rm /etc/ssh/sshd_config.d/test.conf; systemctl restart ssh");
    let (one, two) = (key(&host, "one"), key(&host, "two"));
    let login = |name| {
        host.run(&format!(
            "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -i /root/{name} ann@localhost true"
        ))
        .code
    };
    let declare = |key: &str| {
        host.declare(&format!("User[ann] {{createHome: true, authorizedKeys: ['{key}'], expires: 2099-01-31, passwordMaxDays: 90}}"))
    };
    declare(&format!("from=\"127.0.0.1,::1\" {one}")).converges();
    assert_eq!((login("one"), login("two")), (0, 255));
    host.shows(
        "stat -c '%U %a' ~ann/{.bashrc,.ssh,.ssh/*}; chage -il ann | grep -Ec '2099-01-31|: 90'",
        "ann 644\nann 700\nann 600\n2",
    );
    declare(&two).converges();
    assert_eq!((login("one"), login("two")), (255, 0));
    for drift in [
        "cat /root/one.pub >>~ann/.ssh/authorized_keys",
        "chmod 777 ~ann/.ssh",
        "rm -r ~ann",
        "ln -sf /etc/shadow ~ann/.ssh/authorized_keys",
        "chage -E 5 ann",
    ] {
        host.sh(drift);
        host.converges();
        assert_eq!((login("one"), login("two")), (255, 0), "{drift}");
    }
    host.sh("rm -r ~ann/.ssh; ln -s /root/.ssh ~ann/.ssh");
    host.refuses("User[ann]", "symlink");
    host.declare("User[ann] {authorizedKeys: [], locked: true}").refuses("User[ann]", "symlink");
    host.sh("chage -il ann | grep 1970-01-02; test ! -e /root/.ssh/authorized_keys; rm ~ann/.ssh");
    declare(&two);
    host.converges();
    host.declare("User[ann] {state: absent, endProcesses: true}").converges();
    host.sh("test -e /home/ann/.bashrc -a ! -e /home/ann/.ssh/authorized_keys");
    declare(&two[..40]).run("datum validate /m").exits(1).says("not an ssh public key");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_home_is_removed_only_if_it_is_the_users_own_and_all_backed_up() {
    let host = Host::boot();
    host.sh("useradd -m ann; mkdir /srv/victim; echo precious >/srv/victim/f; echo diary >~ann/diary; ln -s /srv/victim ~ann/link");
    host.declare("User[ann] {state: absent, removeHome: true}");
    for (arrange, words, undo) in [
        ("useradd -d /home/ann bob", "shared", "userdel bob"),
        ("chown root ~ann", "belongs to uid 0", "chown ann ~ann"),
        ("truncate -s 1G ~ann/huge", "too large", "rm ~ann/huge"),
        ("mkdir ~ann/m; mount --bind /srv/victim ~ann/m", "mount point", "umount ~ann/m"),
        (
            "systemd-run -p Type=exec --uid=ann sh -c 'trap \"\" TERM; sleep 600'",
            "has processes",
            "true",
        ),
    ] {
        host.sh(arrange);
        host.refuses("User[ann]", words);
        host.sh(&format!("id ann; test -f ~ann/diary; {undo}"));
    }
    host.declare("User[ann] {state: absent, removeHome: true, endProcesses: true}").converges();
    host.shows(
        "not id ann; test ! -e /home/ann; cat /srv/victim/f; datum backup cat /home/ann/diary",
        "precious\ndiary",
    );
}
