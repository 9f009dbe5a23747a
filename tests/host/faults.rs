//! The promises under faults. `tests/faults` is the long form of the first two.

use crate::host::Host;

fn declare(host: &Host, content: &str) {
    host.declare(&format!(
        "File[conf] {{path: /srv/target/conf, content: {content}}}
         Service[app] {{state: running}} ; restartOn: File[conf] ; onFailure: rollback ; settle: 0s"
    ));
}

/// The target and the state directory each on a small disk, with a service that runs on `one`.
fn on_small_disks(host: &Host) {
    host.sh("for disk in /srv/target /var/lib/datum; do mkdir $disk; mount -t tmpfs -o size=256k,mode=700 none $disk; done");
    host.service(
        "app",
        "ExecStartPre=/bin/cp /srv/target/conf /run/ran\nExecStart=/bin/sleep infinity",
    );
    declare(host, "one");
    host.converges();
}

#[track_caller]
fn runs_on(host: &Host, content: &str) {
    host.shows(
        "systemctl is-active app; ls -A /srv/target; cat /srv/target/conf /run/ran",
        &format!("active\nconf\n{content}{content}"),
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn kills_at_random_moments_lose_nothing() {
    let host = Host::boot();
    host.sh("faults kills 40");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn power_cuts_lose_nothing() {
    let host = Host::boot();
    host.install("e2fsprogs");
    host.sh("faults cuts 15");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_full_or_read_only_disk_changes_nothing_and_the_next_pass_makes_up_for_it() {
    let host = Host::boot();
    on_small_disks(&host);
    let mut held = "one".to_owned();
    for disk in ["/srv/target", "/var/lib/datum"] {
        for (fault, fix, words) in [
            (
                format!("cat /dev/zero >{disk}/filler || true"),
                format!("rm {disk}/filler"),
                "disk is full",
            ),
            (
                format!("mount -o remount,ro {disk}"),
                format!("mount -o remount,rw {disk}"),
                "read-write",
            ),
        ] {
            let next = format!("{held}x");
            declare(&host, &next);
            host.sh(&format!("({fault}) 2>/dev/null"));
            host.converge().exits(1).says(words);
            host.sh(&fix);
            runs_on(&host, &held);
            host.converges().owes(&[]);
            runs_on(&host, &next);
            held = next;
        }
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn every_corrupt_state_file_is_survived_and_only_the_ledger_costs_anything() {
    let host = Host::boot();
    on_small_disks(&host);
    let files = "report.json owed.json staging.json sensitive.json pause.json source.json history/1.json backups/index.jsonl";
    for (n, damage) in ["printf ''", "printf '{\"format\":1,\"de'", "head -c 4096 /dev/zero"]
        .into_iter()
        .enumerate()
    {
        host.sh(&format!("cd /var/lib/datum; mkdir -p backups; rm -f *.corrupt-*; for file in {files}; do {damage} >$file; done"));
        host.sh("datum status; datum history; datum backup list");
        declare(&host, &format!("v{n}"));
        host.converge().is("changed").says("owed.json is corrupt").says("made by hand");
        runs_on(&host, &format!("v{n}"));
        host.shows("datum backup list --json | grep -c /srv/target/conf", "1");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn two_passes_and_the_agent_take_turns() {
    let host = Host::boot();
    host.sh("mkdir /srv/target");
    // A second start within a first would mean two passes at work.
    host.service("app", "ExecStartPre=/bin/sh -c 'mkdir /run/busy || touch /run/clash; cp /srv/target/conf /run/ran; sleep .3; rmdir /run/busy'\n\
                         ExecStart=/bin/sleep infinity");
    declare(&host, "one");
    host.start_agent("");
    host.wait_until("converged");
    for round in 1..=4 {
        host.sh("echo drift >/srv/target/conf
                 datum converge /m --wait >/run/a & first=$!; datum converge --wait >/run/b; wait $first");
        host.wait_for("datum status");
        runs_on(&host, "one");
        assert_eq!(host.starts("app"), 1 + round);
    }
    host.sh("test ! -e /run/clash");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_user_who_swaps_links_into_their_directory_redirects_nothing() {
    let host = Host::boot();
    host.sh("useradd -m ann; mkdir /root/victim; echo precious | tee /root/victim/{key,stray} >/dev/null; chmod 600 /root/victim/*
             setpriv --reuid=ann sh -c 'cd ~ann; mkdir .ssh; ln -s /root/victim directory; ln -s /root/victim/key file'");
    let look = "find /root/victim -printf '%p %u %m %C@ %s\\n' | sort";
    let before = host.sh(look);
    host.write("/swap.py", "import ctypes, os\nos.chdir('/home/ann')\nexchange = lambda a, b: ctypes.CDLL(None).renameat2(-100, a, -100, b, 2)\n\
                            while True:\n    exchange(b'.ssh', b'directory')\n    exchange(b'profile', b'file')\n");
    let declare = |n: usize| {
        host.declare(&format!(
            "
        Directory[ssh] {{path: /home/ann/.ssh, owner: ann, mode: 7{}0, purge: true}}
        File[key] {{path: /home/ann/.ssh/key, owner: ann, content: v{n}}}
        File[profile] {{path: /home/ann/profile, owner: ann, mode: 6{}4}}",
            n % 2 * 5,
            n % 2 * 4
        ))
    };
    declare(0).sh("cp -r /m /even");
    declare(1).converges();
    host.sh("systemd-run --unit=swap --uid=ann python3 /swap.py
             for n in $(seq 100); do datum converge /even || true; datum converge /m || true; done >/run/passes 2>&1
             systemctl stop swap; grep -q 'another user could have put there' /run/passes; grep -q ^updated /run/passes");
    host.shows(look, &before);
    host.sh("not grep -r precious /var/lib/datum");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn kills_inside_rollbacks_lose_nothing() {
    Host::boot().sh("faults rollbacks 5");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn kills_inside_package_transactions_lose_no_restart() {
    Host::boot().sh("faults packages 6");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn kills_inside_trees_and_archives_lose_nothing() {
    Host::boot().sh("tree-faults 20");
}
