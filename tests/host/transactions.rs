//! What a package transaction brings along, and what happens when datum doesn't see it end.
//! Each story is told on apt and on dnf.

use crate::host::Host;

#[derive(Clone, Copy)]
enum Manager {
    Apt,
    Dnf,
}

const APP: &str = "Service[app] {state: running} ; restartOn: Package[lib] ; settle: 0s";

impl Manager {
    /// Boots a host that offers these packages, each as the arguments of `mkdeb`.
    fn host(self, packages: &[&str]) -> Host {
        let host = Host::boot();
        let all =
            |maker: &str| String::from_iter(packages.iter().map(|it| format!("{maker} {it}\n")));
        host.sh(&match self {
            Self::Apt => all("mkdeb") + "apt-get update -qq",
            Self::Dnf => {
                let make = all("mkrpm").replace("Depends: lib (>= 2)", "Requires: lib >= 2");
                let make = make
                    .replace("Depends", "Requires")
                    .replace("mailer | other", "(mailer or other)");
                format!("be-red-hat\n{make}dnf makecache")
            }
        });
        host
    }

    /// A command that lists the installed packages of these stories.
    fn listing(self) -> String {
        let all = match self {
            Self::Apt => "dpkg-query -W -f \"\\${Package}=\\${Version}\\n\"",
            Self::Dnf => "rpm -qa --qf \"%{NAME}=%{VERSION}\\n\"",
        };
        format!("{all} | grep -E \"^(lib|tool|mailer|other|plugin|needy)=\" | sort | xargs")
    }

    /// Installs version 1 of `lib`, and starts a service that notes what it started on.
    fn run_app_on_lib_1(self, host: &Host) {
        host.write("/note", &format!("{} >/run/ran", self.listing()));
        host.service("app", "ExecStartPre=/bin/sh /note\nExecStart=/bin/sleep infinity");
        host.sh(match self {
            Self::Apt => "apt-get install -qq lib=1; systemctl start app",
            Self::Dnf => "dnf -y install lib-1; systemctl start app",
        });
    }

    /// Has each real transaction wait for `/run/release`, before it has taken any lock.
    fn stall_transactions(self, host: &Host) {
        let (program, flag) = match self {
            Self::Apt => ("apt-get", "--yes"),
            Self::Dnf => ("dnf", "--assumeyes"),
        };
        let stall = "echo >>/run/begun; until [ -e /run/release ]; do sleep .1; done";
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in install*{flag}*) {stall};; esac\nexec /usr/bin/{program} \"$@\"\n"
        );
        host.write(&format!("/usr/local/bin/{program}"), &script);
        host.sh(&format!("chmod +x /usr/local/bin/{program}"));
    }

    fn pin_lib_2(self) -> &'static str {
        match self {
            Self::Apt => "Package[lib] {version: 2}",
            Self::Dnf => "Package[lib] {version: 2-1}",
        }
    }
}

macro_rules! on_apt_and_dnf {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            #[test]
            #[ignore = "needs root: run tests/run"]
            fn on_apt() {
                super::$story(super::Manager::Apt);
            }

            #[test]
            #[ignore = "needs root: run tests/run"]
            fn on_dnf() {
                super::$story(super::Manager::Dnf);
            }
        }
    )*};
}

on_apt_and_dnf! {
    a_transaction_left_running_ends_its_batch_and_still_restarts,
    the_pass_after_a_kill_waits_for_a_transaction_that_holds_no_lock,
    a_trigger_upgraded_as_a_dependency_restarts,
    a_declared_package_is_never_taken_as_a_recommendation,
    a_blocked_package_fails_the_package_that_needs_it,
    a_pause_holds_between_transactions,
}

fn a_transaction_left_running_ends_its_batch_and_still_restarts(manager: Manager) {
    let host = manager.host(&["lib 1", "lib 2", "tool 1"]);
    manager.run_app_on_lib_1(&host);
    manager.stall_transactions(&host);
    host.declare(&format!("{}\nPackage[tool] {{recommends: true}}\n{APP}", manager.pin_lib_2()));
    host.write("/hasty.yaml", "reconciliation: {actionTimeout: 10s}");
    let pass = host.run("datum converge /m --json --config /hasty.yaml");
    pass.fails("Package[lib]", "left to finish").fails("Package[tool]", "not begun");
    pass.owes(&["restart Service[app]"]);
    host.shows("wc -l </run/begun; touch /run/release", "1");
    host.converges().owes(&[]);
    host.shows("cat /run/ran", "lib=2 tool=1");
}

fn the_pass_after_a_kill_waits_for_a_transaction_that_holds_no_lock(manager: Manager) {
    let host = manager.host(&["lib 1", "lib 2"]);
    manager.run_app_on_lib_1(&host);
    manager.stall_transactions(&host);
    host.declare(&format!("{}\n{APP}", manager.pin_lib_2()));
    host.kill_pass_when("test -e /run/begun");
    host.sh("datum converge /m --wait >/run/out 2>&1 &");
    host.wait_for("grep 'waiting: a package transaction that datum started' /run/out");
    host.sh("touch /run/release");
    host.wait_for("grep '^changed' /run/out");
    host.shows("wc -l </run/begun; cat /run/ran", "1\nlib=2");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_dpkg_that_outlives_its_apt_get_still_restarts() {
    let host = Manager::Apt.host(&["lib 1", "lib 2"]);
    Manager::Apt.run_app_on_lib_1(&host);
    let dpkg = "until [ -e /run/release ]; do sleep .1; done; dpkg -i /srv/local/lib_2.deb";
    let killed = format!("({dpkg}; touch /run/ended) & kill -9 $$");
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in install*--yes*) {killed};; esac\nexec /usr/bin/apt-get \"$@\"\n"
    );
    host.write("/usr/local/bin/apt-get", &script);
    host.sh("chmod +x /usr/local/bin/apt-get");
    host.declare(&format!("{}\n{APP}", Manager::Apt.pin_lib_2()));
    host.converge().fails("Package[lib]", "killed by signal 9").owes(&["restart Service[app]"]);
    host.sh("touch /run/release");
    host.wait_for("test -e /run/ended");
    host.converges().owes(&[]);
    host.shows("cat /run/ran", "lib=2");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn needrestart_restarts_nothing_after_a_transaction() {
    let host = Manager::Apt.host(&["lib 1", "tool 1"]);
    host.install("needrestart");
    // As on Ubuntu 24.04, it restarts without asking.
    let settings = "$nrconf{restart} = 'a'; $nrconf{kernelhints} = 0; $nrconf{ucodehints} = 0;";
    host.write("/etc/needrestart/conf.d/automatic.conf", settings);
    host.sh("cp /bin/sleep /usr/local/bin/sleep");
    host.service("app", "Type=exec\nExecStart=/usr/local/bin/sleep infinity");
    host.sh("systemctl start app; cp --remove-destination /bin/sleep /usr/local/bin/sleep");
    host.declare("Package[lib] {}").converges();
    assert_eq!(host.starts("app"), 1);
    host.install("tool");
    assert_eq!(host.starts("app"), 2);
}

fn a_trigger_upgraded_as_a_dependency_restarts(manager: Manager) {
    let host = manager.host(&["lib 1", "lib 2", "tool 1 'Depends: lib (>= 2)'"]);
    manager.run_app_on_lib_1(&host);
    host.declare(&format!("Package[lib] {{}}\nPackage[tool] {{}}\n{APP}"));
    host.plan().exits(2).says("also upgrades Package[lib]");
    host.converges().owes(&[]);
    host.shows("cat /run/ran", "lib=2 tool=1");
}

const BLOCKED: &str = "File[answers] {path: /etc/answers} ; policy: observe
                       Package[mailer] {} ; requires: File[answers]";

fn a_declared_package_is_never_taken_as_a_recommendation(manager: Manager) {
    let tool = "tool 1 'Depends: lib' 'Recommends: mailer | other, plugin, needy'";
    let host = manager.host(&[tool, "lib 1", "mailer 1", "other 1", "plugin 1", "needy 1"]);
    host.declare(&format!(
        "Package[tool] {{recommends: true}}
         Package[lib] {{}} ; requires: Package[tool]
         Package[plugin] {{}} ; policy: observe\n{BLOCKED}"
    ));
    host.converge().has("Package[tool]", "state", "converged");
    host.shows(&manager.listing(), "lib=1 needy=1 tool=1");
}

fn a_blocked_package_fails_the_package_that_needs_it(manager: Manager) {
    let host = manager.host(&["mailer 1", "needy 1 'Depends: mailer'", "other 1"]);
    host.declare(&format!("Package[needy] {{}}\nPackage[other] {{}}\n{BLOCKED}"));
    host.refuses("Package[needy]", "also install Package[mailer], which is blocked");
    host.shows(&manager.listing(), "other=1");
    host.sh("touch /etc/answers");
    host.converge().has("Package[needy]", "state", "converged");
}

fn a_pause_holds_between_transactions(manager: Manager) {
    let host = manager.host(&["lib 1", "tool 1"]);
    manager.stall_transactions(&host);
    host.declare("Package[lib] {}\nPackage[tool] {recommends: true}").start_agent("");
    host.wait_for("test -e /run/begun");
    host.sh(
        "datum pause --for 10m; touch /run/release; datum converge --wait --mode observe || true",
    );
    host.shows(&manager.listing(), "lib=1");
    host.sh("datum resume");
    host.wait_until("converged");
    host.shows(&manager.listing(), "lib=1 tool=1");
}
