//! A disposable Debian host with systemd as PID 1 and the program installed.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::support::{PROGRAM, REPOSITORY, Run, manifests};

/// Only a test that is failing waits this long.
const MAX_WAIT: Duration = Duration::from_secs(90);

pub(crate) struct Host {
    name: String,
    root: PathBuf,
}

fn testhost(args: &[&str]) -> Run {
    let mut command = Command::new(format!("{REPOSITORY}/tests/testhost"));
    command.args(args).stdin(Stdio::null()).output().unwrap().into()
}

impl Host {
    /// With nothing of ours on it.
    pub(crate) fn bare() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("t{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let host = Self { root: testhost(&["root", &name]).stdout.trim().into(), name };
        testhost(&["up", &host.name]).exits(0);
        host.copy_in("tests/host/tools", "/usr/local/bin");
        host
    }

    pub(crate) fn boot() -> Self {
        let host = Self::bare();
        host.copy_in(PROGRAM, "/usr/local/bin/datum");
        host
    }

    /// Starts the agent as its package would, on the manifests in `/m` and with these other settings.
    pub(crate) fn start_agent(&self, settings: &str) {
        self.copy_in("systemd/datum.service", "/etc/systemd/system/datum.service");
        let source = if settings.contains("source:") { "" } else { "source: {path: /m}\n" };
        self.write("/etc/datum/agent.yaml", &format!("{source}{settings}"));
        self.sh("mkdir -p /m; ln -sf /usr/local/bin/datum /usr/bin; systemctl daemon-reload; systemctl start datum");
    }

    /// Gives this host the address 10.0.N.2, on a link of its own to `hub` at 10.0.N.1.
    pub(crate) fn join(&self, hub: &Self, n: u8) {
        testhost(&["join", &self.name, &hub.name, &n.to_string()]).exits(0);
    }

    /// Starts Debian's Prometheus on loopback, scraping every second.
    pub(crate) fn start_prometheus(&self, settings: &str) {
        self.write("/etc/prometheus.yaml", &format!("global: {{scrape_interval: 1s}}\n{settings}"));
        self.sh("dpkg-deb -x /srv/mirror/prometheus_*.deb /opt; cp -s /opt/usr/bin/prom* /usr/local/bin
                 systemd-run prometheus --config.file=/etc/prometheus.yaml --storage.tsdb.path=/run/tsdb --web.listen-address=127.0.0.1:9090");
    }

    /// Waits for a line of the agent's metrics.
    #[track_caller]
    pub(crate) fn wait_for_metric(&self, line: &str) {
        self.wait_for(&format!("curl -fsS localhost:10056/metrics | grep -F -- '{line}'"));
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, host_state: &str) {
        self.wait_for_metric(&format!("datum_host_state{{state=\"{host_state}\"}} 1"));
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, words: &str) {
        self.wait_for(&format!("journalctl -u datum -o cat | grep -F -- \"{words}\""));
    }

    /// The agent gets no processor time for two seconds together.
    #[track_caller]
    pub(crate) fn wait_for_sleep(&self) {
        let spent = "cat /proc/$(systemctl show datum -P MainPID)/task/*/schedstat";
        self.wait_for(&format!("before=$({spent}); sleep 2; test \"$before\" = \"$({spent})\""));
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Where this machine sees a path of the host's.
    pub(crate) fn path(&self, path: &str) -> String {
        self.outside(path).display().to_string()
    }

    fn outside(&self, path: &str) -> PathBuf {
        let path = self.root.join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Copies a file or a directory; `from` may be relative to the repository.
    pub(crate) fn copy_in(&self, from: &str, to: &str) {
        let mut cp = Command::new("cp");
        cp.current_dir(REPOSITORY).args(["-rT", from]).arg(self.outside(to));
        Run::from(cp.output().unwrap()).exits(0);
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::write(self.outside(path), text).unwrap();
    }

    /// Runs a shell script as root. It ends at the first command that fails.
    pub(crate) fn run(&self, script: &str) -> Run {
        // With `!` a command's result would not end the script.
        let script = format!("not() {{ ! \"$@\"; }}\n{script}");
        testhost(&["run", &self.name, "bash", "-eo", "pipefail", "-c", &script])
    }

    /// The trimmed output of a script that has to succeed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim().into()
    }

    #[track_caller]
    pub(crate) fn shows(&self, script: &str, expected: &str) {
        assert_eq!(self.sh(script), expected, "{script}");
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, script: &str) {
        let start = Instant::now();
        while let last @ Run { code: ..=-1 | 1.., .. } = self.run(script) {
            if start.elapsed() > MAX_WAIT {
                let journal =
                    self.run("journalctl -u datum -n 20 --no-pager; datum status; cat /run/out");
                panic!("never true: {script}\n{}{}", last.stderr, journal.stdout);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub(crate) fn install(&self, packages: &str) {
        self.sh(&format!(
            "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends {packages}"
        ));
    }

    /// Replaces the manifests in `/m`; see [`manifests`] for the form.
    pub(crate) fn declare(&self, lines: &str) -> &Self {
        self.write("/m/site.yaml", &manifests(lines));
        self
    }

    pub(crate) fn converge(&self) -> Run {
        self.run("datum converge /m --json")
    }

    pub(crate) fn plan(&self) -> Run {
        self.run("datum plan /m --json")
    }

    pub(crate) fn status(&self) -> Run {
        self.run("datum status --json")
    }

    /// One pass makes the changes, and a second finds nothing to do.
    #[track_caller]
    pub(crate) fn converges(&self) -> Run {
        let first = self.converge();
        first.is("changed");
        self.converge().is("converged");
        first
    }

    /// The plan and the pass both refuse, in the same words.
    #[track_caller]
    pub(crate) fn refuses(&self, reference: &str, words: &str) -> Run {
        self.plan().fails(reference, words);
        let pass = self.converge();
        pass.fails(reference, words);
        pass
    }

    /// Starts a pass in the background, and kills it once `moment` holds.
    pub(crate) fn kill_pass_when(&self, moment: &str) {
        self.sh("datum converge /m >/run/killed.log 2>&1 & echo $! >/run/pass.pid");
        self.wait_for(moment);
        self.sh("kill -KILL $(cat /run/pass.pid)");
    }

    /// Runs `look`, which must write nothing to the root filesystem. Even a query of rpm's touches
    /// the side files of its database, and dnf notes a local package's checksum in an attribute.
    pub(crate) fn unchanged_by(&self, look: impl FnOnce()) {
        let list = "find /etc /home /opt /root /srv /usr /var -path /var/log/journal -prune -o ! -name 'rpmdb.sqlite-*' ! -name '*.rpm' -printf '%p %C@ %s\\n' | sort";
        self.sh(&format!("{list} >/run/before"));
        look();
        self.sh(&format!("{list} | diff /run/before -"));
    }

    /// Writes a service that adds a line to `/var/log/NAME.starts` each time that it starts.
    pub(crate) fn service(&self, name: &str, lines: &str) {
        let unit = format!(
            "[Service]\nExecStartPre=/bin/sh -c 'echo >>/var/log/{name}.starts'\n{lines}\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        self.write(&format!("/etc/systemd/system/{name}.service"), &unit);
        self.sh("systemctl daemon-reload");
    }

    pub(crate) fn starts(&self, name: &str) -> usize {
        self.sh(&format!("cat /var/log/{name}.starts 2>/dev/null | wc -l || true")).parse().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        testhost(&["down", &self.name]);
    }
}
