//! The commands that answer from a fleet's repository.

use std::process::Command;

use serde_json::{Value, json};

use crate::Scene;
use crate::support::{PROGRAM, REPOSITORY, Run};

fn sh(scene: &Scene, script: &str) -> Run {
    let prelude = "datum() { \"$0\" \"$@\"; }; commit() { git add -A; git -c user.name=t -c user.email=t@localhost -c commit.gpgsign=false commit -qm x; }";
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("{prelude}\n{script}"), PROGRAM])
        .current_dir(scene.path("t"))
        .output()
        .unwrap()
        .into()
}

/// The example fleet, committed in a directory below the top of a repository.
fn example() -> Scene {
    let scene = Scene::new("");
    sh(
        &scene,
        &format!("git init -q; cp -r '{REPOSITORY}/manifests/examples/fleet' fleet; commit"),
    )
    .exits(0);
    scene
}

#[test]
fn the_example_validates_and_a_host_is_never_guessed() {
    let scene = example();
    sh(&scene, "datum validate --strict .").exits(0).says("valid: 4 hosts");
    sh(&scene, "datum render .").exits(1).says("no host is named");
    sh(&scene, "datum render . --host wb1").exits(1).says("did you mean `web1`");
    let rendered = sh(&scene, "datum render . --host web-staging");
    rendered
        .exits(0)
        .says("# label port: 8080")
        .says("    listen 8080 default_server;")
        .says("monitor:{{ secrets.status-password }}");
    let json = sh(&scene, "datum render . --host web2 --json");
    json.has("Service[nginx]", "desired", json!({"state": "stopped", "enabled": true}));
    json.has("Service[nginx]", "restartOn", json!(["File[site]"]));
}

#[test]
fn explain_says_where_each_field_came_from_and_why() {
    let scene = example();
    let expected = "\
Service[nginx] on web2

matches  web2  precedence 100  datum/host is web2
matches  web   precedence 20   role is web

state      stopped             web2, hosts/web2/override.yaml:15
    overrides state: running (web, roles/web/layer.yaml:45)
enabled    true                web, roles/web/layer.yaml:46
restartOn  File[site]          web, roles/web/layer.yaml:41
reloadOn   File[status-users]  web, roles/web/layer.yaml:43
";
    assert_eq!(
        sh(&scene, "cd fleet; datum explain 'Service[nginx]' . --host web2").stdout,
        expected
    );
    sh(&scene, "datum explain 'Service[nginx]' . --host bastion1")
        .says("role is bastion, but has to be web");
    sh(&scene, "datum explain 'File[mot]' . --host web1").exits(1).says("File[motd]");
}

#[test]
fn affected_lists_the_hosts_whose_digest_differs() {
    let scene = example();
    let affected = |edit: &str, more: &str| {
        let run = sh(
            &scene,
            &format!(
                "cd fleet; {edit}; commit; datum affected --from HEAD~ --to HEAD --json {more}"
            ),
        );
        let json = run.exits(0).json();
        let all =
            json["hosts"].as_array().unwrap().iter().chain(json["resources"].as_array().unwrap());
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Vec::from_iter(
            all.map(|it| {
                format!("{} {}{}", word(&it["change"]), word(&it["host"]), word(&it["ref"]))
            }),
        )
        .join(", ")
    };
    assert_eq!(affected("echo '# note' >>base/layer.yaml; mv roles/web roles/www", ""), "");
    // Staging overrides this content.
    assert_eq!(
        affected("echo more >>base/files/motd", ""),
        "changed bastion1, changed web1, changed web2"
    );
    assert_eq!(
        affected("sed -i s/bastion1/bastion2/ hosts/hosts.yaml", ""),
        "removed bastion1, added bastion2"
    );
    assert_eq!(
        affected(
            "sed -i s/jq/tree/ base/layer.yaml; sed -i s/8080/81/ hosts/hosts.yaml",
            "--host web-staging --show-resources"
        ),
        "changed web-staging, removed Package[jq], added Package[tree], changed File[site]"
    );
    sh(&scene, "sed -i s/81/0/ fleet/hosts/hosts.yaml; commit; datum affected --from HEAD~")
        .exits(1)
        .says("fails  web-staging");
}

#[test]
fn a_revision_is_read_as_it_is_stored_and_not_from_the_work_tree() {
    let scene = example();
    let digest = |script| sh(&scene, script).exits(0).json()["manifest"].clone();
    let before = digest("datum render fleet --host web1 --json");
    sh(
        &scene,
        "echo '* text eol=crlf export-ignore' >.gitattributes; commit; echo '[' >fleet/broken.yaml",
    )
    .exits(0);
    assert_eq!(digest("datum render fleet --host web1 --json --revision HEAD"), before);
    sh(&scene, "commit; datum validate fleet --revision HEAD")
        .exits(1)
        .says("HEAD/fleet/broken.yaml:");
    sh(&scene, "datum validate fleet --revision=--all").exits(1).says("no revision --all");
    sh(&scene, "ln -s /etc fleet/etc; commit; datum validate fleet --revision HEAD")
        .exits(1)
        .says("leads out");
}

#[test]
fn init_writes_a_fleet_that_validates_and_overwrites_nothing() {
    let scene = Scene::new("");
    sh(&scene, "datum init a --name lab; datum validate --strict a; grep 'name: lab' a/fleet.yaml")
        .exits(0);
    sh(&scene, "datum init b --with-examples --host h1; datum validate --strict b; datum render b --host h1").says("h1 is a web server");
    sh(&scene, "mkdir -p c/base; echo mine >c/base/layer.yaml; datum init c")
        .exits(1)
        .says("already exists");
    assert_eq!(sh(&scene, "find c -type f | xargs cat").stdout, "mine\n");
}

#[test]
fn a_host_that_is_not_as_expected_is_not_changed() {
    let scene = Scene::new("File[a] {path: @/a}");
    let outline =
        |kind, rest| format!("---\n{{datum: v1alpha1, type: {kind}, name: web1{rest}}}\n");
    let expect = |what| {
        scene.write(
            "m/fleet.yaml",
            outline("Fleet", "") + &outline("Layer", "") + &outline("Host", what),
        )
    };
    expect(", expect: {arch: vax}");
    scene.datum("plan m").exits(1).says("not vax");
    scene.converge().is("failed").says("not vax");
    assert!(!scene.path("t/a").exists());
    let arch = format!(", expect: {{arch: {}}}", sh(&scene, "uname -m").stdout.trim());
    expect(&arch);
    scene.converge().is("changed");
}

#[test]
fn a_partial_answer_passes_no_gate() {
    use std::io::{BufRead, BufReader, Write};
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let body = r#"{"status":"success","isPartial":true,"data":{"result":[]}}"#;
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        }
    });
    let status = format!("export no_proxy='*'; datum fleet status --prometheus {address}");
    sh(&Scene::new(""), &status).exits(1).says("the answer is partial");
}
