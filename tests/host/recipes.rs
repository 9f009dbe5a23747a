//! Every recipe of docs/recipes.md, as it is written. Recipes share hosts, to save time.

use crate::host::Host;
use crate::support::Run;
use crate::support::manual::{self, Step};

const PAGE: &str = "docs/recipes.md";

/// A heading of the page, and its test. A test may rely on those before it in the same list.
type Case = (&'static str, fn(&Recipe));

const SYSTEM: &[Case] = &[
    ("Add people and their ssh keys", people),
    ("Let a group use sudo", sudo),
    ("Run a command only once", command),
    ("Harden sshd", sshd),
    ("Remove a person who has left", former_person),
    ("Install and remove packages", packages),
    ("Run a job every night", timer),
    ("Put a password in a file", password),
    ("Change one line of a file", setting),
    ("Add lines to /etc/hosts", block),
    ("Set a kernel parameter", sysctl),
    ("Port an Ansible role", ansible_role),
];

const WEB: &[Case] = &[
    ("Serve several web sites", sites),
    ("Trust your own certificate authority", authority),
    ("Install a certificate and reload the server", certificate),
    ("Install from a vendor's repository", repository),
    ("Hold a package at one version", held_version),
    ("Install a release from a tarball", tarball),
    ("Run a program as a service", service),
    ("Remove a service", former_service),
    ("Set a firewall's rules", firewall),
    ("Create a database and its user", database),
];

/// One section of the page, with a directory of its own on the host.
struct Recipe<'a> {
    host: &'a Host,
    heading: &'a str,
    directory: String,
}

impl Recipe<'_> {
    fn run(&self, script: &str) -> Run {
        self.host.run(&format!("mkdir -p {0}; cd {0}\n{script}", self.directory))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim().into()
    }

    #[track_caller]
    fn shows(&self, script: &str, expected: &str) {
        assert_eq!(self.sh(script), expected, "{script}");
    }

    /// Saves the section's files and runs its commands.
    fn follow(&self) {
        for step in manual::steps(PAGE, self.heading) {
            match step {
                Step::Save { path, text } => {
                    self.host.write(&format!("{}/{path}", self.directory), &text);
                }
                Step::Run { script, .. } => drop(self.sh(&script)),
            }
        }
    }

    fn converge(&self) -> Run {
        self.run("datum converge . --json")
    }

    /// The commands at the top of the page make the changes, and a second pass finds nothing to do.
    #[track_caller]
    fn converges(&self) {
        let commands = manual::block(PAGE, "datum validate --strict .");
        for command in commands.lines() {
            self.run(command).exits(if command.starts_with("datum plan") { 2 } else { 0 });
        }
        self.converge().is("converged");
    }

    #[track_caller]
    fn apply(&self) {
        self.follow();
        self.converges();
    }
}

#[allow(clippy::print_stderr, reason = "a failure has to name its recipe")]
fn check(cases: &[Case]) {
    let host = Host::boot();
    for (number, (heading, test)) in cases.iter().enumerate() {
        eprintln!("recipe: {heading}");
        test(&Recipe { host: &host, heading, directory: format!("/root/recipe-{number}") });
    }
}

#[test]
#[ignore = "goes with the host tests: run tests/run"]
fn every_recipe_has_a_test() {
    let mut written = manual::headings(PAGE);
    let mut tested = Vec::from_iter(SYSTEM.iter().chain(WEB).map(|it| it.0));
    written.sort();
    tested.sort_unstable();
    assert_eq!(written, tested, "list each heading of {PAGE} in SYSTEM or WEB, with a test");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_recipes_for_people_and_the_system_work() {
    check(SYSTEM);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_recipes_for_a_web_server_work() {
    check(WEB);
}

fn people(it: &Recipe) {
    it.apply();
    it.sh("ssh-keygen -lf ~bob/.ssh/authorized_keys | grep bob@laptop");
    it.sh("cat ~bob/.ssh/authorized_keys >>~ann/.ssh/authorized_keys");
    it.converges();
    it.shows("ssh-keygen -lf ~ann/.ssh/authorized_keys | cut -d' ' -f3", "ann@laptop");
}

fn sudo(it: &Recipe) {
    it.apply();
    // The section's advice for a reader who also has people.yaml.
    it.sh(r#"mkdir /root/both
        perl -0pe 's/datum: v1alpha1\ntype: User.*?---\n//s' sudo.yaml >/root/both/sudo.yaml
        sed -e '/name: ann/a\    groups: [admins]' -e '/type: User/a requires: Group[admins]' \
            -e '/shell:/a\  memberOf: "{{ item.groups | default(omit) }}"' \
            /root/recipe-0/people.yaml >/root/both/people.yaml
        gpasswd -d ann admins; datum validate --strict /root/both; datum converge /root/both"#);
    it.sh("sed -i s/NOPASSWD:/NOPASSWORD:/ sudo.yaml");
    it.converge().fails("File[sudo-admins]", "syntax error");
    it.shows("runuser -u ann -- sudo -n whoami; not runuser -u bob -- sudo -n true", "root");
}

fn command(it: &Recipe) {
    it.apply();
    it.sh("ssh-keygen -yf /root/backup-key | grep ssh-ed25519");
}

fn sshd(it: &Recipe) {
    it.sh("for home in ~root ~ann; do mkdir -p $home/.ssh; cat /root/backup-key.pub >>$home/.ssh/authorized_keys; done");
    // Cloud images have such a file.
    it.host.write("/etc/ssh/sshd_config.d/50-cloud-init.conf", "PasswordAuthentication yes\n");
    it.apply();
    let ssh = "ssh -i /root/backup-key -o BatchMode=yes -o StrictHostKeyChecking=accept-new";
    it.run(&format!("{ssh} root@localhost true")).exits(255).says("Permission denied (publickey).");
    it.sh("sed -i s/X11Forwarding/X11Forwards/ sshd.yaml");
    it.converge().has("File[sshd-hardening]", "rolledBack", true);
    it.shows(&format!("sshd -t; {ssh} ann@localhost sudo -n whoami"), "root");
}

fn former_person(it: &Recipe) {
    it.sh("echo notes >~bob/notes; systemd-run --unit bobs --service-type exec --uid bob sleep infinity");
    it.apply();
    it.sh("not id bob; not test -e /home/bob; not systemctl is-active bobs");
    it.shows("datum backup cat /home/bob/notes", "notes");
}

fn packages(it: &Recipe) {
    it.sh("mkdeb telnet 1; rm /etc/apt/sources.list.d/local.list; dpkg -i /srv/local/telnet_1.deb");
    it.apply();
    it.sh("jq --version; tree --version; not dpkg -s telnet");
}

fn timer(it: &Recipe) {
    it.apply();
    it.sh("systemctl is-enabled etc-backup.timer; systemctl list-timers etc-backup.timer | grep 03:30:00
           systemctl start etc-backup.service; tar -tf /var/backups/etc.tar.gz etc/passwd");
    it.shows("stat -c %a /var/backups/etc.tar.gz", "600");
}

fn password(it: &Recipe) {
    it.follow();
    let value = it.sh("cat /etc/datum/secrets/api-password");
    assert!(!it.run("datum plan .").exits(2).stdout.contains(&value));
    it.converges();
    it.shows("stat -c %a /etc/app.env; cat /etc/app.env", &format!("600\nAPI_PASSWORD={value}"));
}

fn setting(it: &Recipe) {
    it.apply();
    it.sh("journalctl --flush; journalctl -u systemd-journald | grep 'max 200'");
}

fn block(it: &Recipe) {
    it.apply();
    it.shows("getent hosts db2 | xargs; grep -c localhost /etc/hosts", "10.0.0.6 db2\n1");
}

fn sysctl(it: &Recipe) {
    it.apply();
    it.shows("sysctl -n net.core.somaxconn", "8192");
    it.sh("sysctl -w net.core.somaxconn=128; /lib/systemd/systemd-sysctl --prefix /net/core");
    it.shows("sysctl -n net.core.somaxconn", "8192");
}

/// The hosts have no Ansible, so the test leaves the host as the role's tasks would.
fn ansible_role(it: &Recipe) {
    let pasted = manual::block(PAGE, "datum: v1alpha1\ntype: Layer").replace("\n  ", "\n");
    assert!(pasted.ends_with(&manual::block(PAGE, "redis_port:")), "the defaults differ");
    it.host.install("redis-server");
    it.host.write(
        "/etc/redis/redis.conf",
        "bind 127.0.0.1\nport 6379\ndir /var/lib/redis\nmaxmemory 64mb\nmaxmemory-policy allkeys-lru\n",
    );
    it.sh("systemctl restart redis-server");
    // The section's `datum plan` exits 0 only if there is nothing to change.
    it.follow();
    it.sh("not dpkg -s strace; sed -i 's/mb: 64/mb: 1/; s/debug: false/debug: true/' redis/layer.yaml");
    it.run("datum converge redis --json").is("changed");
    it.run("datum converge redis --json").is("converged");
    it.shows("hash strace; redis-cli config get maxmemory", "maxmemory\n1048576");
}

fn sites(it: &Recipe) {
    it.sh("echo 127.0.0.1 {blog,wiki,www,packages,downloads}.example.com >>/etc/hosts
           for it in blog wiki; do mkdir -p sites/$it; echo $it | tee sites/$it/{index,old}.html; done");
    it.apply();
    it.shows("curl -fsS blog.example.com wiki.example.com/old.html", "blog\nwiki");
    it.sh("rm sites/wiki/old.html");
    it.converges();
    it.run("curl -fsS wiki.example.com/old.html").says("404");
}

const NEW_CERTIFICATE: &str =
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// Has the test's authority sign a new key for the names below example.com.
fn issue(it: &Recipe, key: &str, certificate: &str) {
    it.sh(&format!(
        "{NEW_CERTIFICATE} -keyout {key} -out {certificate} -subj /CN=example.com -CA /srv/ca.crt -CAkey /srv/ca.key \
         -addext 'subjectAltName=DNS:*.example.com' -addext basicConstraints=CA:false"
    ));
}

/// Also starts the vendor's server, for the recipes that download.
fn authority(it: &Recipe) {
    it.sh(&format!(
        "{NEW_CERTIFICATE} -keyout /srv/ca.key -out /srv/ca.crt -subj /CN=authority
         install -D /srv/ca.crt files/company-ca.crt; echo vendor >/srv/index.html"
    ));
    issue(it, "/srv/vendor.key", "/srv/vendor.crt");
    it.host.write(
        "/etc/nginx/conf.d/vendor.conf",
        "server { listen 443 ssl; ssl_certificate /srv/vendor.crt; ssl_certificate_key /srv/vendor.key; root /srv; }",
    );
    it.sh("systemctl restart nginx");
    it.run("curl -fsS https://downloads.example.com").exits(60);
    it.apply();
    it.shows("curl -fsS https://downloads.example.com", "vendor");
}

fn certificate(it: &Recipe) {
    let is_served = |file: &str| {
        it.sh(&format!(
            "openssl s_client -verify_return_error -connect www.example.com:443 </dev/null | openssl x509 | cmp - {file}"
        ))
    };
    let process = it.sh("mkdir files; systemctl show nginx -P MainPID");
    for _ in ["first", "renewed"] {
        issue(it, "/root/www.key", "files/www.crt");
        it.apply();
        is_served("files/www.crt");
    }
    it.sh("cp files/www.crt /root/good.crt");
    issue(it, "/root/another.key", "files/www.crt");
    it.converge().has("File[tls-certificate]", "rolledBack", true);
    is_served("/root/good.crt");
    it.shows("nginx -t; systemctl show nginx -P MainPID", &process);
}

const TOOL_VERSION: &str = "dpkg-query -Wf '${Version}' vendor-tool";

fn repository(it: &Recipe) {
    it.sh("mkkey vendor; install -D /m/vendor.asc files/vendor.asc
           mkdeb vendor-tool 2.4.1-1; mkdeb vendor-tool 2.5.0-1; rm /etc/apt/sources.list.d/local.list
           publish vendor stable /srv/local/*.deb");
    it.apply();
    it.shows(TOOL_VERSION, "2.5.0-1");
}

fn held_version(it: &Recipe) {
    it.apply();
    it.shows(&format!("apt-get upgrade -qq >&2; {TOOL_VERSION}"), "2.4.1-1");
}

fn tarball(it: &Recipe) {
    it.host.write(
        "/build/app-1.4/bin/app",
        "#!/bin/sh\n[ \"$1\" != serve ] || exec sleep infinity\necho app 1.4\n",
    );
    it.sh("chmod +x /build/app-1.4/bin/app; tar -czf /srv/app-1.4.tar.gz -C /build app-1.4");
    it.follow();
    it.sh(r#"sed -i "s/sha256: .*/sha256: $(sha256sum </srv/app-1.4.tar.gz | cut -c-64)/" release.yaml"#);
    it.converges();
    it.shows("app", "app 1.4");
}

fn service(it: &Recipe) {
    it.apply();
    it.shows(
        "systemctl is-enabled app; ps -o user= $(systemctl show app -P MainPID)",
        "enabled\napp",
    );
}

fn former_service(it: &Recipe) {
    it.apply();
    it.shows("not pgrep -u app; systemctl show app -P LoadState", "not-found");
    it.shows("find /etc/systemd -name app.service", "");
}

fn firewall(it: &Recipe) {
    let visitor = Host::bare();
    visitor.join(it.host, 1);
    it.host.write("/etc/nginx/conf.d/private.conf", "server { listen 8080; return 200; }");
    it.sh("systemctl restart nginx");
    let visit = |port: u16| visitor.run(&format!("curl -fsS --connect-timeout 1 10.0.1.1:{port}"));
    visit(8080).exits(0);
    it.apply();
    visit(80).exits(0);
    visit(8080).exits(28);
    it.sh("curl -fsS localhost:8080; sed -i 's/443 }/443, 8080 }/' firewall.yaml");
    it.converges();
    visit(8080).exits(0);
}

fn database(it: &Recipe) {
    it.apply();
    let psql = "psql -h localhost -U shop -qAtc 'create table orders (); select current_user' shop";
    it.run(&format!("PGPASSWORD=wrong {psql}")).says("authentication failed");
    it.shows(&format!("PGPASSWORD=$(cat /etc/datum/secrets/shop-db) {psql}"), "shop");
}
