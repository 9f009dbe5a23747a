//! The manual's examples of loops and of `hosts`, as they are written there.

use crate::host::Host;
use crate::support::{manifests, manual};

#[test]
#[ignore = "needs root: run tests/run"]
fn twenty_five_people_and_their_groups_come_from_one_list() {
    let host = Host::boot();
    let example = manual::block("docs/loops.md", "# The people");
    assert!(example.lines().count() < 30);
    let more = (0..23).map(|n| format!("    - {{name: user{n}, groups: [dev, team{}]}}\n", n % 3));
    let list = format!("  people:\n{}", String::from_iter(more));
    host.write("/m/site.yaml", &example.replace("  people:\n", &list));
    host.run("datum validate --strict /m").exits(0);
    host.converges();
    host.shows("getent group dev | cut -d: -f4 | tr , '\\n' | wc -l", "25");
    host.shows(
        "id -u ann; id -nG ann; id -nG user4; not id cy",
        "2001\nann sudo dev\nuser4 dev team1",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn three_sites_come_from_one_map_with_one_reload() {
    let host = Host::boot();
    host.write("/m/site.yaml", &manual::block("docs/loops.md", "# Three sites"));
    host.run("datum validate --strict /m").exits(0);
    host.converges();
    let fetch = |first: u16| {
        let pages = format!("curl -fsS localhost:{{{first}..{}}} | xargs", first + 2);
        host.wait_for(&format!("test \"$({pages})\" = 'shop blog wiki'"));
    };
    fetch(8081);
    let reloads = "journalctl --sync; journalctl -u nginx -o cat | grep -c ^Reloaded || true";
    let earlier: usize = host.sh(reloads).parse().unwrap();
    host.sh("sed -i s/808/909/ /m/site.yaml");
    host.converges().has("Service[nginx]", "operation", "reload");
    fetch(9091);
    host.shows(reloads, &(earlier + 1).to_string());
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_load_balancer_gets_its_backends_from_the_fleets_hosts() {
    let host = Host::boot();
    let add_host = |name: &str, role: &str, port: u16| {
        let keys = format!("labels: {{role: {role}}}\nvars: {{address: '127.0.0.1:{port}'}}");
        let document = format!("datum: v1alpha1\ntype: Host\nname: {name}\n{keys}\n");
        host.write(&format!("/m/hosts/{name}.yaml"), &document);
    };
    host.install("nginx git");
    host.sh("datum init /m --host lb");
    [("lb", "lb", 80), ("web1", "web", 8001)].iter().for_each(|it| add_host(it.0, it.1, it.2));
    let layer = "datum: v1alpha1\ntype: Layer\nname: lb\nmatch: {labels: {role: lb}}\n";
    let resources = "File[pool] {path: /etc/nginx/conf.d/pool.conf, template: pool.j2}
                     Service[nginx] {state: running} ; reloadOn: File[pool]";
    host.write("/m/lb/layer.yaml", &(layer.to_owned() + &manifests(resources)));
    host.write("/m/lb/pool.j2", &manual::block("docs/variables.md", "upstream app"));
    host.write(
        "/etc/nginx/conf.d/others.conf",
        "server { listen 8000; location / { proxy_pass http://app; } }
         server { listen 8001; listen 8002; return 200 \"$server_port\\n\"; }",
    );
    let answers = "$(for _ in {1..20}; do curl -fsS localhost:8000; done | sort -u | xargs)";
    host.run("datum converge /m --host lb --json").is("changed");
    host.wait_for(&format!("test \"{answers}\" = 8001"));

    let commit = "git add -A; git -c user.name=t -c user.email=t@localhost commit -qm x";
    host.sh(&format!("cd /m; git init -q; {commit}"));
    add_host("web2", "web", 8002);
    let affected = host.run(&format!("cd /m; {commit}; datum affected --from HEAD~ --json")).json();
    let names = affected["hosts"].as_array().unwrap().iter().map(|it| it["host"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names), ["lb", "web2"]);
    host.run("datum converge /m --host lb --json").is("changed");
    host.wait_for(&format!("test \"{answers}\" = '8001 8002'"));
}
