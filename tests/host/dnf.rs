//! Packages, against real dnf and rpm. Debian 12 and 13 have dnf 4, and sid has dnf 5.

use crate::host::Host;

pub(crate) fn has_dnf5(host: &Host) -> bool {
    host.run("hash dnf5").code == 0
}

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
             rm -f /etc/dnf/plugins/versionlock.conf /usr/lib/python3/dist-packages/dnf-plugins/versionlock.py");
    host.declare("Package[bad] {}\nPackage[good] {}")
        .converge()
        .fails("Package[bad]", "no room")
        .says("%post(good-1-1.noarch) scriptlet failed");
    assert_eq!(installed(&host), "good=1");
    host.declare("Package[good] {hold: true}");
    if has_dnf5(&host) {
        // Its versionlock is built in.
        host.converges();
    } else {
        host.refuses("Package[good]", "versionlock plugin");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dnf_5_needs_no_program_named_dnf() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm app 1; rm /usr/bin/dnf");
    host.declare("Package[app] {hold: true}");
    if has_dnf5(&host) {
        host.converges();
        host.sh("rpm -q app; dnf5 versionlock list | grep app");
    } else {
        host.converge().has("Package[app]", "state", "skipped").says("dnf is not installed");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_package_whose_signature_rpm_rejects_is_still_seen() {
    let host = Host::boot();
    host.sh("be-red-hat; mkkey vendor; mkrpm new 1
             SCRIPTS=$'%config /etc/old.conf\\n%install\\nmkdir %{buildroot}/etc; touch %{buildroot}/etc/old.conf' REPO=/build/out mkrpm old 1
             publish vendor stable /build/out/*/*.rpm; rpm --import /m/vendor.asc; rpm -i /srv/dnf/stable/old*.rpm
             echo edited >/etc/old.conf");
    // Not every rpm rejects SHA-1, but each treats a signature that doesn't match in the same way.
    host.write(
        "/spoil.py",
        "import base64, sqlite3, sys
old, new = sys.argv[1:]
# rpm 6 keeps signatures under a new tag, as text.
good = new.encode() if old == '(none)' else bytes.fromhex(old)
raw = base64.b64decode(good) if old == '(none)' else good
bad = raw[:-1] + bytes([raw[-1] ^ 1])
bad = base64.b64encode(bad) if old == '(none)' else bad
with sqlite3.connect('/var/lib/rpm/rpmdb.sqlite') as db:
    for number, header in db.execute('select hnum, blob from Packages').fetchall():
        header = header.replace(good, bad)
        db.execute('update Packages set blob = ? where hnum = ?', (header, number))
",
    );
    host.sh(
        "python3 /spoil.py $(rpm -q --qf '%{RSAHEADER}' old) \"$(rpm -q --qf '%{OPENPGP}' old)\"
             printf '%s\\n' '%_vsflags_query 0' '%_vsflags_verify 0' >>/etc/rpm/macros",
    );
    host.run("rpm -qa").says("skipping h#");
    host.declare("Package[old] {}\nPackage[new] {}").converges();
    host.sh("rpm -q new; datum import File --out /out; grep -r /etc/old.conf /out");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn moving_a_held_package_keeps_the_hosts_excludes() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm lib 1; mkrpm lib 2; mkrpm lib 3 'Requires: banned'; mkrpm banned 1
             for v in 1 2; do mkrpm tool $v; mkrpm barred $v; done
             dnf -y install lib-1; dnf versionlock add lib; dnf versionlock exclude barred-2
             echo 'excludepkgs=banned,tool-2' >>/etc/dnf/dnf.conf");
    host.declare("Package[lib] {version: 2-1, hold: true}\nPackage[tool] {}\nPackage[barred] {}")
        .converges();
    host.declare("Package[lib] {version: 3-1, hold: true}")
        .converge()
        .fails("Package[lib]", "banned");
    assert_eq!(installed(&host), "barred=1 lib=2 tool=1");
    host.sh("dnf versionlock list | grep lib");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn banners_and_the_hosts_settings_do_not_hide_the_table() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm lib 1; mkrpm lib 2; mkrpm lib-extra 2 'Obsoletes: lib < 2' 'Requires: lib = 2'
             dnf -y install --setopt=obsoletes=0 lib-1
             printf '%s\\n' debuglevel=0 color=always assumeyes=1 >>/etc/dnf/dnf.conf");
    let banner = "printf 'This system is not registered. To register:\\n run the tool\\n'";
    host.write("/usr/local/bin/dnf", &format!("#!/bin/sh\n{banner}\nexec /usr/bin/dnf \"$@\"\n"));
    host.sh("chmod +x /usr/local/bin/dnf");
    host.declare("Package[lib-extra] {}").plan().exits(2);
    assert_eq!(installed(&host), "lib=1");
    host.converges();
    assert_eq!(installed(&host), "lib-extra=2 lib=2");
}
