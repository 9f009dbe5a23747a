//! docs/week.md from end to end. The reboots are simulated as in `reboots.rs`.

use crate::host::Host;
use crate::maintenance::window;
use crate::reboots::{boot, has_rebooted, new_boot, start_etcd};
use crate::support::{Run, manifests, manual};

fn step(start: &str) -> String {
    manual::block("docs/week.md", start).replace("15m", "80s")
}

fn run(ops: &Host, start: &str) -> Run {
    ops.run(&format!("cd /root/fleet\n{}\n{}", step("roll_out()"), step(start)))
}

/// The manual's settings, with a window that starts this many hours from now.
fn settings(host: &Host, name: &str, hours: i32) -> String {
    let windows = window(host, hours, hours + 2).replace(", ", "\n  ");
    let own = if name == "web-7" { "hostFrom: hostname".into() } else { format!("host: {name}") };
    step("source:").replace("5m", "2s").replace(r#"windows: ["Sun 02:00-04:00"]"#, &windows) + &own
}

fn start_host(ops: &Host, number: u8, name: &str, identity: &str) -> Host {
    let host = boot();
    host.join(ops, number);
    for (from, to) in [("key", "deploy-key"), (identity, "identity")] {
        host.write(&format!("/etc/datum/{to}"), &(ops.sh(&format!("cat /root/{from}")) + "\n"));
    }
    host.sh(&format!(
        "chmod 600 /etc/datum/*; echo 10.0.{number}.1 ops.example.com >>/etc/hosts; hostname {name}
         echo \"ops $(ssh-keygen -yf /etc/datum/deploy-key)\" >/etc/datum/allowed-signers
         ssh-keyscan ops.example.com >/etc/ssh/ssh_known_hosts; mkdeb linux-image-amd64 6.1.158-1"
    ));
    host.start_agent(&settings(&host, name, 2));
    ops.sh(&format!(
        "echo 10.0.{number}.2 {name} >>/etc/hosts; echo '[{{targets: [\"{name}:10056\"]}}]' >/srv/{name}.yml"
    ));
    ops.wait_for(&format!(
        "(datum fleet status --prometheus localhost:9090 --json || true) | grep {name}:"
    ));
    host
}

fn start_ops() -> Host {
    let ops = boot();
    ops.install("openssh-server");
    ops.sh("cd /root; ssh-keygen -qt ed25519 -N '' -f key; useradd -mp '*' git; echo 127.0.0.1 ops.example.com >>/etc/hosts
            install -Do git key.pub ~git/.ssh/authorized_keys; runuser -u git -- git -C ~git init -q --bare -b main fleet.git
            ssh-keyscan ops.example.com >/etc/ssh/ssh_known_hosts; git init -q -b main fleet; cd fleet
            git remote add origin git@ops.example.com:fleet.git; git config core.sshCommand 'ssh -i /root/key'
            git config user.name Tests; git config user.email tests@localhost
            git config gpg.format ssh; git config user.signingkey /root/key");
    let key = |name| {
        let made = ops.run(&format!("datum secret keygen --out /root/{name} --json"));
        made.json()["publicKey"].to_string()
    };
    let document = |rest: String| format!("--- {{datum: v1alpha1, {rest}}}\n");
    let fleet = [
        format!("type: Fleet, name: site, secretKeys: [{}]", key("own")),
        format!("type: Host, name: web1, publicKey: {}", key("web1")),
        format!("type: Host, name: web2, publicKey: {}", key("web2")),
        format!("type: Host, name: pool, pattern: 'web-*', publicKey: {}", key("pool")),
    ];
    ops.write("/root/fleet/fleet.yaml", &fleet.map(document).concat());
    let token = manifests("File[token] {path: /etc/token, secretRef: api-token}");
    ops.write(
        "/root/fleet/base/base.yaml",
        &(document("type: Layer, name: base, precedence: 0".into()) + &token),
    );
    ops.write("/root/agent.yaml", &step("source:"));
    ops.sh("cd /root/fleet; echo first | datum secret set api-token; git add -A; git commit -S -qm Start; git push -q origin main");
    ops.start_prometheus(
        "scrape_configs: [{job_name: datum, file_sd_configs: [{files: [/srv/*.yml]}]}]",
    );
    start_etcd(&ops, "http://0.0.0.0:2379", "");
    ops
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_manuals_week_goes_as_it_is_told() {
    let ops = start_ops();
    let (web1, web2) = (start_host(&ops, 1, "web1", "web1"), start_host(&ops, 2, "web2", "web2"));
    web1.sh("mkdir /srv/shop");

    run(&ops, "cat >base/banner").exits(0).says("3 hosts: pool, web1, web2").says("+Free delivery");
    run(&ops, "git add -A").exits(1).says("web2");
    run(&ops, "datum fleet status").exits(1).says("File[banner]").says("/srv/shop").says("on web2");
    run(&ops, "echo '  parents").exits(0);
    web2.shows("cat /srv/shop/banner.txt /etc/token", "Free delivery this week\nfirst");

    run(&ops, "openssl").exits(0);
    let token = web1.sh("cat /etc/token");
    assert_eq!((token.len(), web2.sh("cat /etc/token")), (40, token.clone()));

    let member = start_host(&ops, 3, "web-7", "pool");
    run(&ops, "datum render").exits(0).says("3 hosts");
    member.shows("cat /etc/token", &token);

    run(&ops, "cat >base/kernel").exits(0);
    let mut waiting = vec![(web1, "web1"), (web2, "web2"), (member, "web-7")];
    for (host, _) in &waiting {
        host.wait_for_metric("datum_resources_waiting 1");
        host.sh("not dpkg -s linux-image-amd64");
    }
    for (host, name) in &waiting {
        host.write("/etc/datum/agent.yaml", &settings(host, name, -1));
        host.sh("systemctl reload datum");
    }
    let mut back = Vec::new();
    while !waiting.is_empty() {
        let holder = "etcdctl get --prefix --keys-only /datum/reboot/web/ | sed 's,.*/,,' | xargs";
        let any = Vec::from_iter(waiting.iter().map(|it| it.1)).join("|");
        ops.wait_for(&format!("{holder} | grep -xE '{any}'"));
        let name = ops.sh(holder);
        let (host, _) = waiting.remove(waiting.iter().position(|it| it.1 == name).unwrap());
        host.wait_for(&has_rebooted(1));
        waiting.iter().for_each(|(other, _)| drop(other.sh(&has_rebooted(0))));
        new_boot(&host);
        host.wait_until("converged");
        host.sh("dpkg -s linux-image-amd64");
        back.push(host);
    }
    ops.wait_for("test -z \"$(etcdctl get --prefix /datum/)\" && datum fleet status --prometheus localhost:9090 | grep '3 converged'");
    run(&ops, "datum fleet lock").exits(0).says("3 converged");
}
