//! docs/rollouts.md from end to end, on hosts joined by a network of their own.

use crate::host::Host;
use crate::support::{Run, manifests, manual};

fn step(start: &str) -> String {
    manual::block("docs/rollouts.md", start)
}

/// The operator's machine: repository, Prometheus and `site/`.
struct Ops(Host);

impl Ops {
    fn run(&self, script: &str) -> Run {
        self.0.run(&format!("cd /root\n{}\n{script}", step("publish_deb()")))
    }

    fn roll_out(&self, version: u32, lines: &str, steps: std::ops::Range<usize>) -> Run {
        self.0.write("/root/site/site.yaml", &manifests(lines));
        let script = step("bundle \"$V\"").replace("15m", "80s");
        self.run(&format!("V={version}\n{}", Vec::from_iter(script.lines())[steps].join("\n")))
    }

    fn gate(&self, words: &str) -> Run {
        self.run(&format!("datum fleet status --prometheus localhost:9090 --json {words}"))
    }
}

fn motd(text: &str) -> String {
    format!("File[motd] {{path: /etc/motd, content: {text}}}")
}

fn set_up() -> (Ops, [Host; 4]) {
    let ops = Ops(Host::boot());
    ops.0.copy_in("target/test-dist", "/root/agent");
    ops.0.write("/root/site/site.yaml", &manifests(&motd("one")));
    ops.0.sh(
        "mkkey ops@example.com; mkdir /srv/www; systemd-run python3 -m http.server -d /srv/www 80",
    );
    ops.run(&step("cat >settings.yaml").replace("5m", "3s")).exits(0);
    ops.run(&step("bundle 1")).exits(0);
    let hosts = [1, 2, 3, 4].map(|number| {
        let host = Host::bare();
        host.join(&ops.0, number);
        host.sh(&format!("echo 10.0.{number}.1 repo.example.com >>/etc/hosts"));
        ops.0.sh(&format!("echo 10.0.{number}.2 web{number} >>/etc/hosts"));
        host
    });
    for (host, ring) in hosts.iter().zip(["canary", "stable", "stable"]) {
        host.sh(&format!("RING={ring}\n{}", step("curl -fsS")));
    }
    hosts[3].copy_in("target/test-dist", "/dist");
    hosts[3].sh(&format!(
        "be-red-hat; provide-for /dist/*.rpm; RING=stable\n{}",
        step("cat >/etc/yum.repos.d")
    ));
    ops.0.start_prometheus(&step("scrape_configs"));
    (ops, hosts)
}

#[test]
#[ignore = "needs root: run tests/run"]
fn on_apt_and_dnf_a_version_goes_to_the_canary_then_to_the_fleet_and_a_bad_one_stops_at_the_gate() {
    let (ops, hosts) = set_up();
    let motds = || hosts.each_ref().map(|host| host.sh("cat /etc/motd")).join(" ");
    ops.0.wait_for(
        "datum fleet status --prometheus localhost:9090 --revision 1 | grep '4 hosts: 4 converged'",
    );
    ops.run(&step("datum fleet status")).exits(0).says("revision 1: 4 converged");
    assert_eq!(motds(), "one one one one");

    ops.roll_out(2, &motd("two"), 0..3).exits(0);
    // Long enough for every host to have looked at its own ring again.
    assert_eq!(ops.gate("--revision 2 --wait 5s").exits(1).json()["verdict"], "pending");
    assert_eq!(motds(), "two one one one");
    ops.roll_out(2, &motd("two"), 3..5).exits(0);
    assert_eq!(motds(), "two two two two");

    let bad = format!("{}\nPackage[no-such] {{}}", motd("three"));
    ops.roll_out(3, &bad, 0..5).exits(1).says("revision 3 failed on").says("web1:10056");
    assert_eq!(motds(), "three two two two");

    // The old content under a new version rolls back, and a pin in it upgrades the agents.
    ops.roll_out(4, &motd("two"), 0..5).exits(0);
    assert_eq!(motds(), "two two two two");
    ops.run("mkdir -p /build; dpkg-deb -R agent/*.deb /build/datum-agent; mkdeb datum-agent 2; publish_deb canary /srv/local/*.deb").exits(0);
    ops.roll_out(5, "Package[datum-agent] {version: 2}", 0..3).exits(0);
    hosts[0].wait_for_log("the program has been replaced");
    hosts[0].shows("dpkg --audit; dpkg-query -Wf '${Version}' datum-agent", "2");

    // A version that cuts its hosts off from the next doesn't pass, though its pass succeeds.
    let cuts_off = "File[source] {path: /etc/apt/sources.list.d/site.sources, state: absent}";
    ops.roll_out(6, cuts_off, 0..2).exits(0);
    ops.gate("--selector ring=canary --revision 6 --wait 10s").exits(1);
    hosts[0].wait_for_metric("datum_source_error{reason=\"unreachable\"} 1");
    ops.roll_out(6, &motd("forgot the version"), 0..1).exits(1).says("with other content");

    ops.0.sh("mv /srv/www /srv/away");
    for host in &hosts[2..] {
        host.wait_for_metric("datum_source_error{reason=\"unreachable\"} 1");
        host.run("datum status").says("degraded").says("repo.example.com");
    }
    hosts[1].sh("systemctl stop datum");
    ops.0.wait_for("not datum fleet status --prometheus localhost:9090 >/run/out; grep 'unreachable.*web2:10056' /run/out");
}
