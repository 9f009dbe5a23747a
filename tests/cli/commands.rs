//! Commands that need no other user and no service.

use crate::Scene;

#[test]
fn a_command_runs_only_while_its_check_fails() {
    let scene = Scene::new(
        "Command[c] {check: [cat, @/f], output: a b;$x, apply: [tee, -a, @/f], stdin: a b;$x}",
    );
    scene.datum("plan m").exits(2).says("~ run").says("runs ");
    scene.datum("plan m --no-checks").exits(0).says("? check");
    scene.converge().is("changed").has("Command[c]", "operation", "run");
    scene.converge().is("converged");
    assert_eq!(scene.read("t/f"), "a b;$x");
}

#[test]
fn a_command_that_does_not_satisfy_its_check_fails_with_both_outputs() {
    let scene = Scene::new("Command[c] {check: [ls, @/missing], apply: [echo, all done]}");
    scene.converge().fails("Command[c]", "all done").fails("Command[c]", "No such file");
}

#[test]
fn a_check_without_an_answer_never_leads_to_apply() {
    for (check, words) in [
        ("[sleep, 60]", "did not finish"),
        ("[no-such-program]", "no executable"),
        ("[sh, -c, kill $$]", "was ended"),
    ] {
        let scene = Scene::new(&format!(
            "Command[c] {{check: {check}, apply: [touch, @/ran], timeout: 1s}}"
        ));
        scene.converge().fails("Command[c]", words);
        assert!(!scene.path("t/ran").exists());
    }
}

#[test]
fn a_run_stays_owed_until_it_succeeds() {
    let scene = Scene::new(
        "File[f] {path: @/f, content: x}
         Command[c] {apply: [cp, @/f, @/out/copy]} ; runOn: File[f]",
    );
    assert_eq!(scene.converge().is("failed").json()["owed"][0]["operation"], "run");
    scene.sh("mkdir t/out");
    scene.converge().is("changed").owes(&[]);
    scene.sh("rm t/out/copy");
    scene.converge().is("converged");
}

#[test]
fn a_check_that_waits_for_a_requirement_is_known_on_apply() {
    let scene = Scene::new(
        "File[tool] {path: @/tool, content: \"#!/bin/sh\\n\", mode: 755}
         Command[c] {check: [@/tool], apply: [@/tool]} ; requires: File[tool]",
    );
    let plan = scene.datum("plan m --json --out plan.json");
    assert_eq!(plan.exits(2).resource("Command[c]")["knownOnApplyFields"][0], "check");
    scene.datum("converge m --json --expect plan.json").is("changed").has(
        "Command[c]",
        "action",
        "none",
    );
}

#[test]
fn a_secret_reaches_a_command_and_nothing_else() {
    let scene = Scene::new(
        "Command[c] {creates: @/f, apply: [printenv, PASS], environment: {PASS: '{{ secrets.s }}'}}",
    );
    scene.sh("mkdir secrets; (umask 77; echo hunter2 >secrets/s); echo \"secrets: {path: $PWD/secrets}\" >agent.yaml");
    let run = scene.datum("converge m --json --config agent.yaml");
    assert!(!run.is("failed").stdout.contains("hunter2"));
    scene.declare("Command[c] {creates: @/f, apply: [echo, '{{ secrets.s }}']}");
    scene.datum("validate m").exits(1).says("secret");
}

#[test]
fn a_host_may_refuse_manifests_that_name_programs() {
    let scene = Scene::new("File[f] {path: @/f, content: bad, validate: [grep, -q, good, '%s']}");
    scene.converge().fails("File[f]", "grep");
    scene.write("agent.yaml", "trust: {commands: false}");
    for line in [
        "File[f] {path: @/f, content: good, validate: [grep, -q, good, '%s']}",
        "Command[c] {creates: @/f, apply: [touch, @/f]}",
    ] {
        scene.declare(line);
        scene.datum("converge m --config agent.yaml").exits(1).says("trust.commands");
    }
    scene.converge().is("changed");
    scene.declare("Command[c] {apply: [date]}");
    scene.datum("validate m").exits(1).says("nothing says when");
}
