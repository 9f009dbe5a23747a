//! The main job, from a bare host to a page that is served.

use serde_json::json;

use crate::host::Host;
use crate::support::{REPOSITORY, manifests};

fn invocation(host: &Host) -> String {
    host.sh("systemctl show nginx -P InvocationID")
}

fn starts(host: &Host) -> usize {
    host.sh("journalctl --sync; journalctl -u nginx -o cat | grep -c ^Started").parse().unwrap()
}

#[test]
#[ignore = "needs root: run tests/run"]
fn one_pass_makes_a_bare_host_serve_the_page() {
    let host = Host::boot();
    host.copy_in("manifests/examples/nginx", "/m");
    host.run("datum validate --strict /m").exits(0);
    host.unchanged_by(|| {
        let plan = host.plan();
        plan.exits(2).has("Package[nginx]", "computedFields", json!(["version"]));
        plan.has("Directory[public]", "knownOnApplyFields", json!(["owner", "group"]));
        plan.has("Symlink[default-site]", "knownOnApplyFields", json!(["state"]));
        plan.has("Service[nginx]", "action", "update").says("triggers a restart");
        host.run("datum plan /m").exits(2).says("+    root /srv/site/public;");
    });

    host.converge().is("changed").owes(&[]);
    assert!(host.sh("curl -fsS localhost").contains(&format!("Served by {}", host.name())));
    let first = invocation(&host);
    host.converge().is("converged");
    assert_eq!(invocation(&host), first);

    let earlier = starts(&host);
    host.sh("sed -i 's/80 default/81 default/' /m/files/site.conf");
    host.plan().exits(2).has("Service[nginx]", "operation", "restart");
    host.converges().has("Service[nginx]", "operation", "restart");
    host.sh("curl -fsS localhost:81");
    assert_eq!(starts(&host), earlier + 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_kill_between_the_write_and_the_restart_loses_nothing() {
    let host = Host::boot();
    host.copy_in("manifests/examples/nginx", "/m");
    host.converge().is("changed");
    let earlier = starts(&host);
    // A systemctl that kills its caller instead of restarting.
    host.write(
        "/usr/local/bin/systemctl",
        "#!/bin/sh\n[ \"$1\" = restart ] && exec kill -KILL $PPID\nexec /usr/bin/systemctl \"$@\"\n",
    );
    host.sh(
        "chmod +x /usr/local/bin/systemctl; sed -i 's/80 default/81 default/' /m/files/site.conf",
    );
    assert_ne!(host.converge().code, 0);
    host.sh("rm /usr/local/bin/systemctl; grep 81 /etc/nginx/sites-available/site; curl -fsS localhost:80");

    host.status().exits(2).owes(&["restart Service[nginx]"]);
    host.plan().exits(2).has("Service[nginx]", "operation", "restart");
    host.converges().owes(&[]);
    host.sh("curl -fsS localhost:81");
    assert_eq!(starts(&host), earlier + 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pass_with_nothing_to_do_starts_at_most_two_programs_a_provider() {
    let host = Host::boot();
    let directory = tempfile::tempdir().unwrap();
    let mut workload = std::process::Command::new(format!("{}/tests/workload", REPOSITORY));
    assert!(workload.arg("datum").arg(directory.path()).status().unwrap().success());
    host.copy_in(directory.path().to_str().unwrap(), "/m");
    host.install("strace");
    assert_eq!(host.converge().is("changed").json()["counts"]["converged"], 1101);
    host.run("strace -f -qq -e trace=execve -o /run/trace datum converge /m --json")
        .is("converged");
    let programs = "grep -o 'execve(\"[^\"]*' /run/trace | sed 's|.*/||' | sort | xargs";
    host.shows(programs, "datum dpkg-query");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_callers_environment_makes_no_difference() {
    let host = Host::boot();
    host.copy_in("manifests/examples/nginx", "/m");
    host.write(
        "/m/more.yaml",
        &manifests("File[plain] {path: /srv/plain}\nDirectory[plain] {path: /srv/directory}"),
    );
    let odd = "umask 077; env PATH=/nowhere LANGUAGE=de LANG=de_DE.UTF-8 /usr/local/bin/datum converge /m --json";
    host.run(odd).is("changed");
    host.run(odd).is("converged");
    host.shows(
        "stat -c %a /srv/plain /srv/directory /var/lib/datum /var/www/html/index* | xargs",
        "644 755 700 644",
    );
    host.sh("curl -fsS localhost");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn any_user_can_run_the_hello_example() {
    let host = Host::boot();
    host.copy_in("manifests/examples/hello", "/m");
    host.sh("useradd -m ann");
    let pass = "runuser -u ann -- datum converge /m --json";
    host.run(pass).is("changed");
    host.run(pass).is("converged");
    host.shows("cat /tmp/datum-hello/latest", &format!("Hello from {}.", host.name()));
    host.sh("test -f /home/ann/.local/state/datum/report.json; test ! -e /var/lib/datum");

    host.declare(
        "Package[hello] {}\nUser[bob] {}\nService[dbus] {enabled: true}\nFile[x] {path: /etc/x}",
    );
    let refused = host.run(pass);
    for reference in ["Package[hello]", "User[bob]", "File[x]"] {
        refused.fails(reference, "run datum as root");
    }
}
