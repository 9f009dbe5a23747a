//! Repositories, signed with real keys, on apt and on dnf.

use crate::host::Host;

const APT: &str = "url: 'copy:/srv/apt', suite: stable, components: main";
const DNF: &str = "url: 'file:///srv/dnf/stable'";

fn declare(host: &Host, fields: &str, packages: &[&str]) {
    let package = |name: &&str| format!("\nPackage[{name}] {{}} ; requires: Repository[site]");
    let packages: String = packages.iter().map(package).collect();
    host.declare(&format!("Repository[site] {{{fields}}}{packages}"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_repository_and_its_packages_take_one_pass_and_one_refresh() {
    let host = Host::boot();
    // Debian's own index has an older `hello`, so no missing name calls for the refresh.
    host.sh("mkkey good; mkdeb hello 99; mkdeb extra 1; rm /etc/apt/sources.list.d/local.list
             publish good stable /srv/local/*.deb
             echo 'APT::Update::Pre-Invoke {\"echo >>/run/refreshes\";};' >/etc/apt/apt.conf.d/count");
    declare(&host, &format!("{APT}, signingKey: good.gpg"), &["hello"]);
    host.unchanged_by(|| _ = host.plan().exits(2));
    host.converges();
    host.shows("dpkg-query -Wf '${Version}' hello; wc -l </run/refreshes", "991");
    declare(&host, &format!("{APT}, signingKey: good.gpg"), &["hello", "extra"]);
    host.converges();
    host.shows("wc -l </run/refreshes", "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_wrong_key_fails_the_install_and_leaves_apt_usable() {
    let host = Host::boot();
    host.sh("mkkey good; mkkey wrong; mkdeb hello 99; mkdeb extra 1; rm /etc/apt/sources.list.d/local.list
             publish good stable /srv/local/*.deb");
    declare(&host, &format!("{APT}, signingKey: wrong.asc"), &["hello"]);
    host.converge().fails("Package[hello]", "NO_PUBKEY");
    host.sh("not hash hello; apt-get install -qq tree");
    declare(&host, &format!("{APT}, signingKey: good.gpg"), &["hello"]);
    host.converges().has("Repository[site]", "fields", ["signingKey"].as_slice());
    host.shows("ls /etc/apt/keyrings", "datum-site.gpg");
    // What was fetched under the right key doesn't pass for vouched by the wrong one.
    declare(&host, &format!("{APT}, signingKey: wrong.asc"), &["extra"]);
    host.converge().fails("Package[extra]", "NO_PUBKEY");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_source_that_would_break_apt_is_refused() {
    let host = Host::boot();
    host.sh("mkkey good; echo 'deb [signed-by=/m/good.gpg] copy:/srv/apt stable main' >/etc/apt/sources.list.d/old.list");
    declare(&host, &format!("{APT}, signingKey: good.asc"), &[]);
    host.refuses("Repository[site]", "Conflicting values").says("old.list");
    host.sh("apt-get install -qq hello; test ! -e /etc/apt/sources.list.d/site.sources");
    declare(&host, &format!("{APT}, unsigned: true, priority: 5"), &[]);
    host.refuses("Repository[site]", "apt has no `priority`");
    declare(&host, "url: 'copy:/srv/flat', unsigned: true", &[]);
    host.refuses("Repository[site]", "needs a `suite`");

    host.write(
        "/etc/apt/sources.list.d/site.sources",
        "Types: deb\nURIs: copy:/a\nSuites: ./\n\nTypes: deb\nURIs: copy:/b\nSuites: ./\n",
    );
    declare(&host, "state: absent", &[]);
    host.refuses("Repository[site]", "other repositories too");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_flat_repository_works_and_a_dead_one_fails_only_its_own_packages() {
    let host = Host::boot();
    host.sh("mkdeb extra 1; rm /etc/apt/sources.list.d/local.list");
    host.declare(
        "
        Repository[flat] {url: 'copy:/srv/local/', unsigned: true}
        Repository[dead] {url: 'copy:/srv/gone/', unsigned: true}
        Package[extra] {} ; requires: Repository[flat]
        Package[hello] {} ; requires: Repository[dead]",
    );
    host.converge().fails("Package[hello]", "/srv/gone").has(
        "Package[extra]",
        "state",
        "converged",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn on_dnf_a_wrong_key_fails_the_install_and_the_right_one_fixes_it() {
    let host = Host::boot();
    host.sh("be-red-hat; mkkey good; mkkey wrong; REPO=/build/out mkrpm app 1; mkrpm other 1
             publish good stable /build/out/*/*.rpm");
    declare(&host, &format!("{DNF}, signingKey: wrong.asc"), &["app"]);
    host.converge().fails("Package[app]", "GPG check FAILED");
    host.sh("not rpm -q app; dnf -y install other");
    declare(&host, &format!("{DNF}, signingKey: good.asc, priority: 10"), &["app"]);
    host.converges();
    host.sh("rpm -q app");

    declare(&host, &format!("{DNF}, signingKey: good.gpg"), &[]);
    host.refuses("Repository[site]", "binary key");
    declare(&host, &format!("{DNF}, unsigned: true, suite: stable"), &[]);
    host.refuses("Repository[site]", "dnf has no `suite`");
    host.sh("mv /etc/yum.repos.d/{local,vendor}.repo; rpm -e other");
    host.declare("Repository[local] {url: 'file:///x', unsigned: true}")
        .refuses("Repository[local]", "vendor.repo");
    host.declare("Repository[local] {state: absent}").refuses("Repository[local]", "vendor.repo");
    declare(&host, "url: 'file:///srv/gone', unsigned: true", &["other"]);
    host.converge().fails("Package[other]", "/srv/gone");
}
