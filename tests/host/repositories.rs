//! Repositories, signed with real keys, on apt and on dnf.

use crate::dnf::has_dnf5;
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
    // apt 3 checks signatures with sqv.
    let no_key = if host.run("hash sqv").code == 0 { "Missing key" } else { "NO_PUBKEY" };
    declare(&host, &format!("{APT}, signingKey: wrong.asc"), &["hello"]);
    host.converge().fails("Package[hello]", no_key);
    host.sh("not hash hello; apt-get install -qq tree");
    declare(&host, &format!("{APT}, signingKey: good.gpg"), &["hello"]);
    host.converges().has("Repository[site]", "fields", ["signingKey"].as_slice());
    host.shows("ls /etc/apt/keyrings", "datum-site.gpg");
    // What was fetched under the right key doesn't pass for vouched by the wrong one.
    declare(&host, &format!("{APT}, signingKey: wrong.asc"), &["extra"]);
    host.converge().fails("Package[extra]", no_key);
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
    let words = if has_dnf5(&host) { "Signature verification failed" } else { "GPG check FAILED" };
    host.converge().fails("Package[app]", words);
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
    host.sh("not rpm -q other");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn on_dnf_an_empty_repository_is_not_a_dead_one() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm app 1; mkdir /srv/empty; createrepo_c --quiet /srv/empty");
    declare(&host, "url: 'file:///srv/empty', unsigned: true", &["app"]);
    host.converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_override_counts_on_dnf_5_and_not_on_dnf_4() {
    let host = Host::boot();
    host.sh("be-red-hat");
    declare(&host, &format!("{DNF}, unsigned: true"), &[]);
    host.converges();
    let policy = "/etc/dnf/repos.override.d/50-policy.repo";
    host.write(policy, "[s*]\npriority=5\nenabled=true\n");
    host.converge().is("converged");
    host.write(policy, "[s*]\nenabled=0\n");
    if has_dnf5(&host) {
        host.refuses("Repository[site]", "50-policy.repo overrides `enabled`");
    } else {
        host.converge().is("converged");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_warning_about_a_source_does_not_make_it_unreadable() {
    let host = Host::boot();
    host.sh("mkkey good; mkdeb datum-agent 9; apt-get update -qq; apt-get install -qq datum-agent");
    host.declare("File[a] {path: /srv/a, content: a}");
    let publish = |version: u32| {
        host.sh(&format!(
            "publish good stable $(datum bundle /m --name site --version {version} --format deb --out /srv/out)"
        ))
    };
    publish(1);
    // apt warns of the duplicate, and names the source when it warns of the missing component.
    host.sh("source='deb [signed-by=/m/good.gpg] copy:/srv/apt stable main'
             printf '%s\\n' \"$source\" \"$source nope\" >/etc/apt/sources.list.d/site.list
             apt-get update 2>&1 | grep '^W: .*copy:/srv/apt'; apt-get install -qq site");
    host.write("/etc/datum/agent.yaml", "source: {package: site}");
    publish(2);
    host.run("datum converge").exits(0);
    host.shows("dpkg-query -Wf '${Version}' site; mv /srv/apt /srv/away", "2");
    host.run("datum converge").says("no repository that can be read has site");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_missing_component_fails_only_the_packages_of_its_own_repository() {
    let host = Host::boot();
    host.sh("mkkey good; mkdeb extra 1; rm /etc/apt/sources.list.d/local.list
             publish good stable /srv/local/*.deb; mkdir /srv/empty; cd /srv/empty; touch Packages
             apt-ftparchive release . >/run/Release; mv /run/Release .");
    host.declare(
        "
        Repository[typo] {url: 'copy:/srv/apt', suite: stable, components: mian, signingKey: good.gpg}
        Repository[empty] {url: 'copy:/srv/empty/', unsigned: true}
        Package[tree] {} ; requires: Repository[empty]
        Package[hello] {} ; requires: Repository[typo]",
    );
    host.converge().fails("Package[hello]", "mian").has("Package[tree]", "state", "converged");
}
