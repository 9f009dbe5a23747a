//! Extensions, good and bad, over a small program that keeps each resource as a JSON file.

use crate::Scene;

const DECLARATION: &str = "datum: v1alpha1
type: Extension
name: Thing
source: thing
timeout: 20s
claims: [path]
identity: [label]
schema:
  properties:
    size: {type: integer, minimum: 1, description: How large it is.}
    label: {type: string, not: {const: none}}
    mode: {type: string, enum: [on, off]}
    tags: {type: array, items: {type: string}, uniqueItems: true}
    engine: {type: string, readOnly: true}
    password: {type: string, writeOnly: true, minLength: 100}
    path: {type: string}
";

/// `FAULT` runs after the work is done, and may spoil `answers`.
const PROGRAM: &str = r#"#!/usr/bin/python3
import json, os, subprocess, sys, time
verb, request, answers = sys.argv[1], json.load(sys.stdin), []
for item in request["resources"]:
    file, desired, answer = "@/" + item["name"], item["desired"], {"name": item["name"]}
    held = json.load(open(file)) if os.path.exists(file) else None
    if verb == "observe":
        fields = {key: (held or {}).get(key) for key in desired}
        fields["password"] = fields.get("password") == desired.get("password")
        answer.update(exists=held is not None, fields=fields)
    elif item["action"] == "remove":
        os.remove(file)
    else:
        json.dump({**(held or {}), **{key: desired[key] for key in item["changed"]}}, open(file, "w"))
        print(len(request["resources"]), file=open("@/calls", "a"))
    answers.append(answer)
FAULT
json.dump({"resources": answers}, sys.stdout)
"#;

pub(crate) fn scene(lines: &str, fault: &str) -> Scene {
    let scene = Scene::new(lines);
    scene.write("m/thing.yaml", DECLARATION);
    let program = PROGRAM.replace("FAULT", fault);
    scene.write("m/thing", program.replace('@', scene.path("t").to_str().unwrap()));
    scene
}

#[test]
fn a_resource_is_created_compared_repaired_and_removed() {
    let scene = scene(
        "Thing[a] {size: '3', label: 1.10, mode: on, tags: [x, y], engine: disk}
         Thing[b] {}
         Command[after] {apply: [touch, @/ran]} ; runOn: Thing[a]",
        "",
    );
    scene.datum("plan m --json").exits(2).has("Thing[a]", "action", "create");
    scene.datum("plan m --no-checks").exits(0).says("checks are not run");
    scene.converge().is("changed").has("Thing[a]", "provider", "extension");
    assert_eq!(scene.sh("uniq t/calls; rm t/ran"), "2", "one call serves the batch");
    let held =
        r#"{"size": 3, "label": "1.10", "mode": "on", "tags": ["x", "y"], "engine": "disk"}"#;
    assert_eq!(scene.read("t/a"), held);

    scene.write("t/a", held.replace(r#""x", "y""#, r#""y", "x""#).replace('3', "3.0"));
    scene.converge().is("converged");
    scene.write("t/a", held.replace('3', "4").replace("disk", "tape"));
    scene.datum("plan m").says("4 -> 3");
    scene.datum("converge m --only Thing[a] --json").is("drifted").says("never changed");
    assert_eq!(scene.read("t/a"), held.replace("disk", "tape"));
    assert!(scene.path("t/ran").exists());

    scene.declare("Thing[a] {state: absent}");
    scene.converge().is("changed");
    assert!(!scene.path("t/a").exists());
}

#[test]
fn a_run_that_an_extensions_change_calls_for_survives_a_kill() {
    let kill = "if verb == 'apply': os.kill(os.getppid(), 9)";
    let scene =
        scene("Thing[a] {}\nCommand[after] {apply: [touch, @/ran]} ; runOn: Thing[a]", kill);
    scene.converge().exits(-1);
    assert!(!scene.path("t/ran").exists());
    scene.converge().is("changed").has("Command[after]", "operation", "run");
}

#[test]
fn a_bad_extension_fails_its_own_resources_and_no_others() {
    for (fault, words) in [
        ("raise KeyError('oops')", "KeyError: 'oops'"),
        ("os.kill(os.getpid(), 11)", "SIGSEGV"),
        ("while True: print('x' * 99999)", "more than 32 MiB"),
        ("print('hello')", "did not print a valid answer"),
        ("sys.exit(0)", "did not print a valid answer"),
        ("answers.clear()", "gave no answer for Thing[a]"),
        ("answers *= 2", "answered twice"),
        ("answers[0]['name'] = 'z'", "a name that it was not given"),
        ("answers[0]['error'] = 'the server is down'", "the server is down"),
        ("answers[0].pop('exists')", "whether it exists"),
        ("answers[0].update(exists=True, fields={'size': '3'})", "it must be a number"),
        ("if verb == 'apply': os.remove(file)", "missing"),
    ] {
        let lines =
            "Thing[a] {size: 3}\nFile[f] {path: @/f}\nFile[g] {path: @/g} ; requires: Thing[a]";
        let run = scene(lines, fault).converge();
        run.fails("Thing[a]", words).has("File[f]", "state", "converged");
        run.has("File[g]", "state", "blocked");
    }
}

#[test]
fn nothing_is_left_of_an_extension_that_hangs_or_leaves_a_child() {
    let child =
        "print(subprocess.Popen(['sleep', '600']).pid, file=open('@/pids', 'a'), flush=True)";
    for (rest, timeout, words) in
        [("", "20s", "left a process running"), ("; time.sleep(600)", "2s", "did not finish")]
    {
        let scene = scene("Thing[a] {}", &format!("{child}{rest}"));
        scene.write("m/thing.yaml", DECLARATION.replace("20s", timeout));
        scene.converge().fails("Thing[a]", words);
        let alive = "sleep .2; test -s t/pids; for pid in $(cat t/pids); do grep -s '^State:.[RS]' /proc/$pid/status || true; done";
        assert_eq!(scene.sh(alive), "");
    }
}

#[test]
fn a_write_only_value_is_repaired_and_never_shown() {
    let lines = "Thing[a] {password: '{{ secrets.db }}'}\nThing[b] {password: plain-horse-battery}";
    let scene = scene(lines, "if os.path.exists('@/crash'): raise KeyError(request)");
    scene.write("agent.yaml", format!("secrets: {{path: {}}}", scene.path("secrets").display()));
    let datum = |words: &str| scene.datum(&format!("{words} --config agent.yaml"));
    datum("converge m --json").fails("Thing[a]", "does not exist").has(
        "Thing[b]",
        "state",
        "converged",
    );

    scene.sh("install -Dm600 <(echo \"it's-horse-battery\") secrets/db; echo '{}' >t/b");
    let mut runs = Vec::from_iter(
        ["plan m", "converge m", "observe m", "render m", "explain Thing[b] m"].map(datum),
    );
    runs[1].exits(0);
    runs[3].says("{{ secrets.db }}");
    assert_eq!(scene.sh("grep -c horse-battery t/a t/b; touch t/crash"), "t/a:1\nt/b:1");
    runs.push(datum("converge m"));
    runs[5].exits(1).says("Traceback").says("may hold a secret");
    assert!(!format!("{runs:?}").contains("horse"), "{runs:#?}");
    scene.sh("! grep -r horse state");
}

#[test]
fn manifests_are_checked_against_the_schema_without_running_anything() {
    for (lines, words) in [
        ("Thing[a] {size: 0}", "`size` is not valid"),
        ("Thing[a] {size: big}", "not a whole number"),
        ("Thing[a] {sise: 1}", "did you mean `size`?"),
        ("Thing[a] {mode: maybe}", "`mode` is not valid"),
        ("Thing[a] {tags: }", "has no value"),
        ("Thing[a] {}\nThing[b] {label: a, state: absent} ; requires: Thing[a]", "Thing[a]"),
        ("Thing[a] {label: none}", r#"rules out {"const":"none"}"#),
        ("Thnig[a] {}", "did you mean `Thing`?"),
        ("File[f] {path: /f} ; requires: Thing[b]", "is not declared"),
        ("Thing[a] {path: /srv/f}\nFile[f] {path: /srv/f}", "/srv/f"),
        ("File[f] {path: /usr/lib/datum/extensions/x}", "the agent's extensions"),
    ] {
        scene(lines, "").datum("validate m").exits(1).says(words);
    }
    let scene = scene(
        "Thing['{{ item }}'] {size: '{{ item }}'} ; forEach: [1, 2]
         File[f] {path: /f} ; forEach: [2] ; requires: 'Thing[{{ item }}]'",
        "open('@/ran', 'w')",
    );
    scene.datum("validate m").exits(0).says("3 resources");
    scene.datum("types m").exits(0).says("size, label");
    scene.datum("types thing m").exits(0).says("How large it is.");
    scene.datum("schema m").exits(0).says("How large it is.");
    assert!(!scene.path("t/ran").exists());

    let digest = || scene.datum("render m --json").json()["manifest"].as_str().unwrap().to_owned();
    let before = digest();
    scene.sh("echo >>m/thing; echo 'trust: {commands: false}' >agent.yaml");
    assert_ne!(digest(), before);
    scene.datum("validate m --config agent.yaml").exits(1).says("name that in `program`");
}

#[test]
fn a_wrong_declaration_gets_one_clear_error() {
    for (old, new, words) in [
        ("name: Thing", "name: File", "is a built-in type"),
        ("source: thing", "source: thing.yaml", "is not a program"),
        ("source: thing", "source: windows", "Windows line endings"),
        ("source: thing", "program: ../sh", "not a program's name"),
        ("source: thing", "", "either `source` or `program`"),
        ("[path]", "[pth]", "did you mean `path`?"),
        ("type: integer", "type: int", "`type` is not valid"),
        ("type: integer", "$ref: 'file:///etc/passwd'", "can't use `$ref`"),
        ("items: {type: string}", "items: {type: string, writeOnly: true}", "couldn't hide"),
        ("label:", "state:", "a field of every extension"),
        ("{type: string, writeOnly", "{writeOnly", "must be text"),
    ] {
        let scene = scene(
            if new.contains("File") { "" } else { "Thing[a] {password: '{{ secrets.db }}'}" },
            "",
        );
        scene.write("m/windows", "#!/bin/sh\r\n");
        scene.write("m/thing.yaml", DECLARATION.replace(old, new));
        let run = scene.datum("validate m --json");
        assert_eq!(run.exits(1).says(words).json()["diagnostics"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn the_contract_suite_finds_each_broken_promise() {
    let good = scene("Thing[a] {size: 3}\nThing[b] {} ; requires: Thing[a]", "");
    good.datum("extension test m").exits(0).says("removal works");
    assert_eq!(good.sh("ls t"), "calls");
    good.write("t/a", "{}");
    good.datum("extension test m").exits(1).says("existed before the test");
    good.declare("Thing[a] {state: absent}\nThing[b] {}");
    good.datum("extension test m").exits(1).says("declared absent");
    assert!(good.path("t/a").exists());

    for (fault, check) in [
        ("if held is None: open(file, 'w').write('{}')", "planning changes nothing"),
        ("if held: answer.get('fields', {})['size'] = 4", "one pass converges"),
        ("answer.pop('fields', 0)", "every declared field is reported"),
        (
            "if held and desired['state'] == 'absent' and verb == 'observe': sys.exit(1)",
            "removal works",
        ),
        ("if item.get('action') == 'remove': open(file, 'w').write('{}')", "removal works"),
    ] {
        let result = scene("Thing[a] {size: 3}", fault).datum("extension test m --json").json();
        let mut checks = result["checks"].as_array().unwrap().iter();
        let failed = checks.find(|it| !it["faults"].as_array().unwrap().is_empty());
        assert_eq!(failed.unwrap()["name"], check, "{result}");
    }
}

#[test]
fn init_copies_an_extension_and_overwrites_nothing() {
    let scene = Scene::new("PostgresDatabase[a] {}\nMariadbDatabase[a] {}");
    scene.datum("validate m").exits(1).says("--extension postgresql");
    scene.datum("init m --extension postgresql").exits(0);
    scene.datum("init m --extension mariadb").exits(0);
    scene.datum("validate m").exits(0);
    scene.datum("init m --extension mariadb").exits(1).says("already exists");
}
