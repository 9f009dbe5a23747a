//! docs/tutorial.md as it is written, with the output that it shows.

use std::time::{Duration, Instant};

use regex_lite::Regex;

use crate::host::Host;
use crate::support::manual::{self, Step};

const PAGE: &str = "docs/tutorial.md";
/// The page tells its reader to wait for the agent before these commands.
const AFTER_A_WAIT: [&str; 2] = ["datum status", "curl"];
const MAX_WAIT: Duration = Duration::from_secs(90);

/// The parts of the output that the page says will differ.
const VARYING: [&str; 5] = [
    r"\d{4}[-/]\d\d[-/]\d\d[T ][\d:]+Z?",
    r"[\d.]+ m?s\b",
    r"\b[0-9a-f]{12,}\b",
    r"\d+#\d+",
    "also installs or upgrades .*",
];

fn lasting_part(output: &str) -> String {
    Regex::new(&VARYING.join("|")).unwrap().replace_all(output, "*").into()
}

fn follow(host: &Host, step: Step) {
    let (script, expected) = match step {
        Step::Save { path, text } => return host.write(&format!("/root/{path}"), &text),
        Step::Run { script, output } => (script, output),
    };
    let in_root = format!("cd /root\n{script}");
    let Some(expected) = expected else { return drop(host.sh(&in_root)) };
    let (start, may_wait) = (Instant::now(), AFTER_A_WAIT.iter().any(|it| script.contains(it)));
    loop {
        let shown = host.run(&in_root).stdout;
        if lasting_part(&shown) == lasting_part(&expected) {
            return;
        }
        assert!(may_wait && start.elapsed() < MAX_WAIT, "{script}has printed:\n{shown}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Gives the two hosts their names, and lets root on the first log in to the second.
fn two_hosts() -> (Host, Host) {
    let (web1, web2) = (Host::bare(), Host::bare());
    web2.join(&web1, 1);
    web2.install("openssh-server");
    let key =
        web1.sh("ssh-keygen -qt ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/*.pub");
    web2.write("/root/.ssh/authorized_keys", &key);
    for (host, name) in [(&web1, "web1"), (&web2, "web2")] {
        host.sh(&format!(
            "hostname {name}; printf '127.0.0.1 localhost\\n10.0.1.1 web1\\n10.0.1.2 web2\\n' >/etc/hosts
             echo 'Welcome to Debian.' >/etc/motd"
        ));
    }
    web1.wait_for("ssh-keyscan web2 >/root/.ssh/known_hosts; ssh web2 true");
    (web1, web2)
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_tutorial_works_and_shows_real_output() {
    let (web1, _web2) = two_hosts();
    let mut steps = manual::headings(PAGE).into_iter().flat_map(|it| manual::steps(PAGE, &it));
    // `tests/run` has already built the package, as the first step does.
    let build = steps.next();
    assert!(
        matches!(build, Some(Step::Run { script, .. }) if script.starts_with("packaging/build"))
    );
    web1.copy_in("target/test-dist/datum-agent_1-1_amd64.deb", "/root/datum-agent_1-1_amd64.deb");
    steps.for_each(|step| follow(&web1, step));
}
