//! Packages, against real dnf 4 and rpm.

use crate::host::Host;

fn installed(host: &Host) -> String {
    host.sh("rpm -qa --qf '%{NAME}=%{VERSION}\\n' | grep -v ^base= | sort | xargs")
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dnf_removes_nothing_undeclared() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm lib 1; mkrpm app 1 'Requires: lib'; mkrpm rival 1 'Conflicts: app'; mkrpm fine 1
             dnf -y install app; mkrpm heir 1 'Obsoletes: app < 2'; dnf makecache --refresh");
    host.declare(
        "Package[lib] {state: absent}\nPackage[rival] {}\nPackage[heir] {}\nPackage[fine] {}",
    );
    let pass = host.refuses("Package[lib]", "also remove app");
    pass.fails("Package[rival]", "also remove app").fails("Package[heir]", "also remove app");
    assert_eq!(installed(&host), "app=1 fine=1 lib=1");
    // Left to itself, dnf would settle the conflict by putting `heir` in the place of `app`.
    host.declare("Package[app] {state: absent}\nPackage[heir] {state: absent}\nPackage[rival] {}")
        .converges();
    assert_eq!(installed(&host), "fine=1 lib=1 rival=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dnf_acts_only_on_the_exact_name_in_one_transaction() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm old 1; mkrpm heir 1 'Obsoletes: old < 2' 'Provides: virtual'; mkrpm a.io 1; ARCH=$(uname -m) mkrpm c++ 1");
    host.declare(
        "
        Package[old] {}
        Package[old-1] {}
        Package[virtual] {}
        Package[a.io.noarch] {}
        Package[c++] {}",
    );
    host.converge()
        .fails("Package[old-1]", "no package named")
        .fails("Package[virtual]", "you want: heir");
    assert_eq!(installed(&host), "a.io=1 c++=1 old=1");
    host.shows("dnf history list | grep -c install", "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dnf_reaches_a_pin_from_either_side_and_keeps_it() {
    let host = Host::boot();
    host.sh(
        "be-red-hat; mkrpm lib 1; mkrpm lib 2; mkrpm lib 1:0.5; mkrpm app 1 'Requires: lib >= 2'",
    );
    let pin =
        |version: &str| host.declare(&format!("Package[lib] {{version: '{version}', hold: true}}"));
    pin("0.5-1").converge().fails("Package[lib]", "\"1:0.5-1\"");
    pin("2").converge().fails("Package[lib]", "\"2-1\"");
    for (version, expected) in [("2-1", "lib=2"), ("1:0.5-1", "lib=0.5"), ("0:1-1", "lib=1")] {
        pin(version).converge().is("changed");
        host.sh("dnf -y upgrade lib");
        assert_eq!(installed(&host), expected);
    }
    host.declare("Package[lib] {version: 2-1}").refuses("Package[lib]", "on hold");
    host.declare("Package[lib] {version: 1-1, hold: false}").converges();
    host.declare("Package[lib] {version: 1-1}\nPackage[app] {}")
        .converge()
        .fails("Package[app]", "conflicts with Package[lib]");
    assert_eq!(installed(&host), "lib=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dnf_refreshes_a_stale_index_and_survives_a_dead_repository() {
    let host = Host::boot();
    host.sh("be-red-hat; dnf makecache; mkrpm late 1 'Recommends: weak'; mkrpm weak 1
             printf '[dead]\\nname=d\\nbaseurl=file:///gone\\nskip_if_unavailable=0\\n' >/etc/yum.repos.d/dead.repo");
    host.declare("Package[late] {recommends: false}").plan().exits(2).says("unless a refresh");
    host.converges();
    assert_eq!(installed(&host), "late=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pin_is_met_by_any_kernel_and_none_is_removed() {
    let host = Host::boot();
    host.sh(
        "be-red-hat; for v in 1 2 3 4; do mkrpm kernel $v 'Provides: installonlypkg(kernel)'; done
             dnf -y install kernel-1 kernel-2 kernel-3",
    );
    host.declare("Package[kernel] {version: 2-1}").converge().is("converged");
    host.declare("Package[kernel] {version: 4-1}").converges();
    assert_eq!(installed(&host), "kernel=1 kernel=2 kernel=3 kernel=4");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn on_dnf_a_failing_script_fails_alone_and_hold_says_what_is_lacking() {
    let host = Host::boot();
    host.sh("be-red-hat; SCRIPTS=$'%pre\\necho no room >&2; exit 1' mkrpm bad 1; SCRIPTS=$'%post\\nexit 3' mkrpm good 1
             rm /etc/dnf/plugins/versionlock.conf /usr/lib/python3/dist-packages/dnf-plugins/versionlock.py");
    host.declare("Package[bad] {}\nPackage[good] {}")
        .converge()
        .fails("Package[bad]", "no room")
        .says("%post(good-1-1.noarch) scriptlet failed");
    assert_eq!(installed(&host), "good=1");
    host.declare("Package[good] {hold: true}").refuses("Package[good]", "versionlock plugin");
}
