//! Users and groups.

use crate::host::Host;

/// An account that NSS knows and /etc/passwd doesn't, as with LDAP.
fn add_directory_account(host: &Host) {
    host.install("libnss-extrausers");
    host.write("/var/lib/extrausers/passwd", "remote:x:7000:7000::/home/remote:/bin/sh\n");
    host.write("/var/lib/extrausers/group", "remote:x:7000:\n");
    host.sh("sed -i -E 's/^(passwd|group):.*/\\1: files extrausers/' /etc/nsswitch.conf");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_account_from_nss_can_own_files_but_is_never_changed() {
    let host = Host::boot();
    add_directory_account(&host);
    host.declare(
        "File[f] {path: /srv/f, owner: remote, group: remote}\nUser[remote] {shell: /bin/sh}",
    )
    .converges();
    host.shows("stat -c %u:%g /srv/f", "7000:7000");
    host.declare("User[remote] {shell: /bin/bash}\nGroup[remote] {state: absent}");
    host.refuses("User[remote]", "not local").fails("Group[remote]", "not local");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_failed_lookup_is_not_absent() {
    let host = Host::boot();
    add_directory_account(&host);
    host.sh("ln -sf passwd /var/lib/extrausers/passwd");
    host.declare("User[remote] {}").refuses("User[remote]", "can't look up");
    host.sh("not grep remote /etc/passwd");
    host.declare("User[remote] {state: absent}").refuses("User[remote]", "can't look up");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_shell_of_a_user_with_processes_can_change() {
    let host = Host::boot();
    host.sh("useradd -m ann; systemd-run -q -p User=ann -p Type=exec sleep infinity");
    host.declare("User[ann] {uid: 1000, home: /home/ann, shell: /bin/bash}").converges();
    host.shows("getent passwd ann | cut -d: -f7", "/bin/bash");
    host.declare("User[ann] {home: /srv/ann}")
        .converge()
        .fails("User[ann]", "stop that user's processes");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_differing_id_is_reported_and_never_changed() {
    let host = Host::boot();
    host.sh("useradd -u 3000 ann");
    host.declare(
        "
        User[ann] {uid: 3001, shell: /bin/bash}
        Group[ann] {gid: 3001}
        File[f] {path: /srv/f} ; requires: User[ann]",
    );
    assert_eq!(
        host.plan().exits(2).resource("Group[ann]")["modifiedFields"][0]["mustRecreate"],
        true
    );
    for _ in 0..2 {
        host.converge().is("drifted").has("User[ann]", "state", "drifted").has(
            "File[f]",
            "state",
            "converged",
        );
    }
    host.shows("getent passwd ann | cut -d: -f3,4,7", "3000:3000:/bin/bash");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn member_of_is_a_minimum_and_groups_is_exact() {
    let host = Host::boot();
    host.sh("useradd -G adm ann");
    host.declare("User[ann] {memberOf: mail}").converges();
    host.shows("id -nG ann", "ann adm mail");
    host.declare("User[ann] {groups: [], locked: false}").converges();
    host.shows("id -nG ann", "ann");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_new_user_gets_the_group_of_its_own_name_and_no_home() {
    let host = Host::boot();
    host.sh("groupadd -g 5000 bob; echo 'CREATE_HOME yes' >>/etc/login.defs");
    host.declare(
        "User[ann] {}\nUser[bob] {}\nUser[svc$] {system: true}\nFile[f] {path: /srv/f, group: ann}",
    );
    host.plan().exits(2).says("with a new group ann");
    host.converges();
    host.shows("id -gn ann; id -g bob; ls /home; test $(id -u 'svc$') -lt 1000", "ann\n5000");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_user_and_its_group_go_in_any_declared_order() {
    let host = Host::boot();
    for (user, group) in [("", ""), (" ; requires: Group[ann]", ""), ("", " ; requires: User[ann]")]
    {
        host.sh("useradd -m ann");
        host.declare(&format!(
            "User[ann] {{state: absent}}{user}\nGroup[ann] {{state: absent}}{group}"
        ));
        host.plan().exits(2);
        host.converges();
        host.sh("not getent passwd ann && not getent group ann && rm -r /home/ann");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_users_own_group_goes_with_it_unless_it_is_declared() {
    let host = Host::boot();
    host.sh("useradd -u 3000 ann; useradd -u 3001 bob");
    host.declare("User[ann] {state: absent}\nUser[bob] {state: absent}\nGroup[bob] {}");
    host.plan().exits(2).says("its group ann goes with it");
    host.converges();
    host.shows("getent group ann bob || true", "bob:x:3001:");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_plan_sees_resources_that_contradict_each_other() {
    let host = Host::boot();
    host.declare("User[a] {uid: 1500}\nUser[b] {uid: 1500}\nGroup[audio] {state: absent}\nUser[c] {memberOf: audio}");
    host.run("datum validate /m").says("User[c] needs Group[audio]");
    host.refuses("User[b]", "User[a] declares").fails("User[c]", "declared absent");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_primary_group_of_a_user_who_stays_is_not_removed() {
    let host = Host::boot();
    host.sh("useradd ann");
    host.declare("Group[ann] {state: absent}").refuses("Group[ann]", "primary group of ann");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_source_that_is_listed_but_not_set_up_has_no_accounts() {
    let host = Host::boot();
    add_directory_account(&host);
    host.sh("rm /var/lib/extrausers/*");
    host.declare("User[ann] {}\nGroup[staffers] {}\nUser[gone] {state: absent}").converges();
    host.sh("id ann; getent group staffers");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_automatic_id_is_never_one_that_is_declared() {
    let host = Host::boot();
    let next = host.sh("useradd -r probe; id -u probe; userdel probe");
    host.declare(&format!(
        "Group[early] {{}}
         User[a-person] {{}}
         User[a-daemon] {{system: true}}
         User[a-numbered] {{uid: 2000}}
         User[a-owner] {{}}
         User[z-person] {{uid: 1000}} ; requires: [\"User[a-*]\"]
         User[z-daemon] {{uid: {next}}} ; requires: [\"User[a-*]\"]
         Group[a-owner] {{gid: 3000}} ; requires: User[a-owner]
         Group[z-first] {{gid: 1000}} ; requires: [\"User[a-*]\", \"Group[early]\"]
         Group[z-second] {{gid: 2000}} ; requires: [\"User[a-*]\"]
         Group[z-third] {{gid: {next}}} ; requires: [\"User[a-*]\"]"
    ))
    .converges();
    host.shows("id -u z-person; id -u z-daemon; id -g a-owner", &format!("1000\n{next}\n3000"));
    host.sh("test $(id -u a-daemon) -lt 1000 -a $(id -u a-person) -gt 1000");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_account_is_locked_on_day_one_in_every_time_zone() {
    let host = Host::boot();
    host.sh("useradd old; ln -sf /usr/share/zoneinfo/Pacific/Auckland /etc/localtime");
    host.declare("User[old] {locked: true}\nUser[new] {locked: true}").converges();
    host.shows("getent shadow old new | cut -d: -f8", "1\n1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_member_after_a_space_is_seen_as_the_c_library_sees_it() {
    let host = Host::boot();
    host.sh("useradd ann; useradd eve; sed -i 's/^sudo:.*/sudo:x:27:ann, eve/' /etc/group");
    host.shows("id -nG eve", "eve sudo");
    let outcome = host.declare("User[eve] {groups: []}").converge().json()["outcome"].clone();
    // Whether usermod can remove such a member depends on its version.
    let expected = if host.sh("id -nG eve") == "eve" { "changed" } else { "failed" };
    assert_eq!(outcome, expected);
}
