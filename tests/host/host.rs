//! A disposable Debian host with systemd as PID 1 and the program installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::support::{PROGRAM, REPOSITORY, Run, manifests};

/// Only a test that is failing waits this long.
const MAX_WAIT: Duration = Duration::from_secs(90);

pub(crate) struct Host {
    name: String,
    form: Form,
}

enum Form {
    /// This machine sees the container's `/` at `root`.
    Container { root: PathBuf },
    /// It has a kernel of its own, and takes about a minute to boot.
    VirtualMachine,
}

fn script(name: &str, args: &[&str], input: impl Into<Stdio>) -> Run {
    let mut command = Command::new(format!("{REPOSITORY}/tests/{name}"));
    command.args(args).stdin(input).output().unwrap().into()
}

fn testhost(args: &[&str]) -> Run {
    script("testhost", args, Stdio::null())
}

fn testvm(args: &[&str]) -> Run {
    script("testvm", args, Stdio::null())
}

fn new_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("t{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Host {
    /// With nothing of ours on it.
    pub(crate) fn bare() -> Self {
        let name = new_name();
        let root = testhost(&["root", &name]).stdout.trim().into();
        let host = Self { name, form: Form::Container { root } };
        testhost(&["up", &host.name]).exits(0);
        host.copy_in("tests/host/tools", "/usr/local/bin");
        host
    }

    pub(crate) fn boot() -> Self {
        let host = Self::bare();
        host.copy_in(PROGRAM, "/usr/local/bin/datum");
        host
    }

    /// Boots a virtual machine with nothing of ours on it. `arguments` go to its kernel.
    pub(crate) fn bare_machine(arguments: &[&str]) -> Self {
        let host = Self { name: new_name(), form: Form::VirtualMachine };
        testvm(&[&["up", &host.name], arguments].concat()).exits(0);
        host
    }

    pub(crate) fn boot_machine() -> Self {
        let host = Self::bare_machine(&[]);
        // An emulated processor would take minutes to receive the debugging information.
        let stripped = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let strip = Command::new("strip").args([PROGRAM, "-o"]).arg(&stripped).output();
        Run::from(strip.unwrap()).exits(0);
        host.copy_in(stripped.to_str().unwrap(), "/usr/local/bin/datum");
        host.sh("chmod +x /usr/local/bin/datum");
        host
    }

    /// Runs `cause`, which must reboot a virtual machine, and waits until it has booted again.
    pub(crate) fn reboots_after(&self, cause: &str) {
        let boot = "cat /proc/sys/kernel/random/boot_id";
        let old = self.sh(boot);
        self.run(cause);
        self.wait_for(&format!("test $({boot}) != {old}"));
        testvm(&["wait", &self.name]).exits(0);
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

    /// Debian 13 has promtool in a package of its own.
    pub(crate) fn unpack_prometheus(&self) {
        self.sh("for it in /srv/mirror/prom*.deb; do dpkg-deb -x $it /opt; done; cp -s /opt/usr/bin/prom* /usr/local/bin");
    }

    /// Starts Debian's Prometheus on loopback, scraping every second.
    pub(crate) fn start_prometheus(&self, settings: &str) {
        self.write("/etc/prometheus.yaml", &format!("global: {{scrape_interval: 1s}}\n{settings}"));
        self.unpack_prometheus();
        self.sh("systemd-run prometheus --config.file=/etc/prometheus.yaml --storage.tsdb.path=/run/tsdb --web.listen-address=127.0.0.1:9090");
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
        let Form::Container { root } = &self.form else { panic!("{path} is on a virtual disk") };
        let path = root.join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Copies a file, or into a container also a directory. `from` may be relative to the repository.
    pub(crate) fn copy_in(&self, from: &str, to: &str) {
        if let Form::VirtualMachine = self.form {
            let file = fs::File::open(Path::new(REPOSITORY).join(from)).unwrap();
            let receive = r#"mkdir -p "$(dirname "$0")"; cat >"$0""#;
            script("testvm", &["run", &self.name, "sh", "-c", receive, to], file).exits(0);
            return;
        }
        let mut cp = Command::new("cp");
        cp.current_dir(REPOSITORY).args(["-rT", from]).arg(self.outside(to));
        Run::from(cp.output().unwrap()).exits(0);
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        match self.form {
            Form::Container { .. } => fs::write(self.outside(path), text).unwrap(),
            Form::VirtualMachine => {
                let file = tempfile::NamedTempFile::new().unwrap();
                fs::write(&file, text).unwrap();
                self.copy_in(file.path().to_str().unwrap(), path);
            }
        }
    }

    /// Runs a shell script as root. It ends at the first command that fails.
    pub(crate) fn run(&self, script: &str) -> Run {
        // With `!` a command's result would not end the script.
        let script = format!("not() {{ ! \"$@\"; }}\n{script}");
        self.control(&["run", &self.name, "bash", "-eo", "pipefail", "-c", &script])
    }

    fn control(&self, args: &[&str]) -> Run {
        match self.form {
            Form::Container { .. } => testhost(args),
            Form::VirtualMachine => testvm(args),
        }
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
            let slowness = if let Form::VirtualMachine = self.form { 12 } else { 1 };
            if start.elapsed() > MAX_WAIT * slowness {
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
        self.control(&["down", &self.name]);
    }
}
