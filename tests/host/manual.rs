//! The schema, the graph and the manual's examples, judged by other people's programs.

use serde_json::Value;

use crate::host::Host;
use crate::support::{REPOSITORY, manifests, manual};

/// Prints how many errors python-jsonschema finds in each file.
const VALIDATE: &str = "import json, sys, yaml, jsonschema
schema = json.load(open('/fleet/datum.schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
for path in sys.argv[1:]:
    errors = [e for it in yaml.safe_load_all(open(path)) for e in jsonschema.Draft7Validator(schema).iter_errors(it)]
    print(path, 'wrong' if errors else 'right', [e.message for e in errors][:1])
";

fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(format!("{REPOSITORY}/docs")).unwrap();
    docs.map(|it| format!("docs/{}", it.unwrap().file_name().display()))
        .chain(["README.md".into()])
        .collect()
}

/// Writes each whole manifest of the manual to /manual/N/site.yaml.
fn copy_examples(host: &Host) -> usize {
    let blocks = pages().into_iter().flat_map(|page| manual::blocks(&page));
    let examples: Vec<_> = blocks
        .filter(|(language, text)| language == "yaml" && text.contains("datum: v1alpha1"))
        .collect();
    assert!(examples.len() > 5, "found only {} examples in the manual", examples.len());
    for (number, (_, text)) in examples.iter().enumerate() {
        host.write(&format!("/manual/{number}/site.yaml"), text);
    }
    examples.len()
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_schema_takes_the_examples_and_refuses_wrong_documents() {
    let host = Host::boot();
    host.install("python3-jsonschema python3-yaml");
    host.write("/validate.py", VALIDATE);
    host.copy_in("manifests/examples", "/examples");
    host.sh("datum init /fleet --with-examples; datum schema | cmp - /fleet/datum.schema.json
             cd /fleet/roles/web; test -f $(sed -n 's/^# yaml-language-server: $schema=//p' layer.yaml)");
    copy_examples(&host);
    host.write("/examples/typed.yaml", &manifests("
        File[a] {path: '{{ vars.path }}', mode: 0640, owner: 0, sensitive: 'Yes', content: 5} ; requires: Package[p]
        Package[p] {version: 1.10, names: git}
        Service[getty@tty1] {enabled: on} ; settle: 0 ; restartOn:"));
    let judge = |directories: &str| {
        host.sh(&format!("find {directories} -name '*.yaml' | xargs python3 /validate.py"))
    };
    // The examples use the types of these extensions.
    host.write("/all/git.yaml", &manual::block("docs/extensions.md", "datum: v1alpha1"));
    host.write("/all/extensions/git-setting", "#!/bin/sh");
    host.sh("datum init /all --extension postgresql; datum init /all --extension mariadb
             datum schema /all >/fleet/datum.schema.json");
    let verdicts = judge("/examples /fleet /manual /all");
    assert!(!verdicts.contains(" wrong "), "{verdicts}");

    for (number, wrong) in [
        "File[a] {path: relative}",
        "File[a] {path: /a, mode: rwx}",
        "File[a] {path: /a, onwer: root}",
        "File[a] {path: /a, state: gone}",
        "File[a] {path: /a, validate: anything}",
        "File[a] {path: /a, fetch: {url: x, sha256: abc}}",
        "File[a] {path: /a} ; restartOn: File[b]",
        "File[a] {path: /a} ; requires: [nginx]",
        "Service[a] {enabled: maybe}",
        "User[a] {uid: -1}",
        "Fiel[a] {}",
        "Layer[a] {}",
    ]
    .into_iter()
    .enumerate()
    {
        host.write(&format!("/wrong/{number}.yaml"), &manifests(wrong));
        host.run(&format!("datum validate /wrong/{number}.yaml")).exits(1);
    }
    let verdicts = judge("/wrong");
    assert!(!verdicts.contains(" right "), "{verdicts}");
}

/// An example may refer to what it doesn't show, and must be faultless otherwise.
#[test]
#[ignore = "needs root: run tests/run"]
fn the_manuals_manifests_load() {
    let host = Host::boot();
    for number in 0..copy_examples(&host) {
        host.sh(&format!(
            "for it in postgresql mariadb; do datum init /manual/{number} --extension $it; done"
        ));
        let result = host.run(&format!("datum validate /manual/{number} --json")).json();
        let is_left_out = |it: &&Value| {
            [
                "is not declared",
                "does not exist",
                "no Fleet here",
                "is not defined",
                "belongs to no Layer",
            ]
            .iter()
            .any(|words| it["message"].as_str().unwrap().contains(words))
        };
        let mut errors =
            result["diagnostics"].as_array().unwrap().iter().filter(|it| it["severity"] == "error");
        assert_eq!(
            errors.find(|it| !is_left_out(it)),
            None,
            "{}",
            host.sh(&format!("cat /manual/{number}/site.yaml"))
        );
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_readme_shows_a_real_plan_and_the_manuals_commands_run() {
    let host = Host::boot();
    host.copy_in("manifests/examples/nginx", "/root/manifests");
    host.sh("cd /root; mkdir /etc/datum; echo host: web1 >/etc/datum/agent.yaml; datum converge manifests; sed -i s/80/81/ manifests/files/site.conf");
    assert_eq!(
        host.run("datum plan /root/manifests").exits(2).stdout,
        manual::block("README.md", "~ update")
    );
    let step = |start| format!("cd /root\n{}", manual::block("docs/pass.md", start));
    host.sh(&format!("set +e\n{}", step("datum plan manifests --out")));
    host.sh("curl -fsS localhost:81");
    host.declare("File[motd] {path: /etc/motd, content: ours}").converges();
    host.run(&step("datum history")).exits(0).says("Debian GNU/Linux");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn graphviz_draws_the_graph_with_restarts_apart_from_order() {
    let host = Host::boot();
    host.install("graphviz");
    host.declare(
        "
        Package[p] {}
        File[a] {path: /a} ; requires: Package[p]
        Service[mnt-a\\x2db.mount] {state: running} ; restartOn: File[a] ; reloadOn: Package[p]",
    );
    let edges = "datum graph /m | dot -Tplain | awk '/^edge/ {print $2, $3, $NF}' | sort";
    let service = "\"Service[mnt-a\\\\x2db.mount]\" red";
    host.shows(
        edges,
        &format!(
            "\"File[a]\" {service}\n\"Package[p]\" \"File[a]\" black\n\"Package[p]\" {service}"
        ),
    );
    host.shows("datum graph /m | dot -Tsvg | grep -cE '>(restart|reload|Service.mnt.*;a.x2db.mount.)</text>'", "3");
    host.shows(
        "datum graph /m --format mermaid | grep '>' | xargs",
        "n0 --> n1 n0 ==>|reload| n2 n1 ==>|restart| n2",
    );
}
