//! No template ends the program or keeps it busy: each is refused, with its file and the limit.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::Scene;

const HUGE_WIDTH: &str = "{{ '{:10000000000}'.format('a') }}";
const ENDLESS_COMPARISON: &str = "{% set n = namespace(s=[1], t=[1]) %}{% for i in range(60) %}\
    {% set n.s = [n.s, n.s] %}{% set n.t = [n.t, n.t] %}{% endfor %}{{ n.s == n.t }}";

fn with_template(template: &str) -> Scene {
    let scene = Scene::new("File[f] {path: @/f, template: t.j2}");
    scene.write("m/t.j2", template);
    scene
}

#[track_caller]
fn refused(template: &str, limit: &str) {
    with_template(template).datum("validate m").exits(1).says("m/t.j2").says(limit);
}

fn outline(kind: &str, name: &str, rest: &str) -> String {
    format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\n{rest}\n")
}

fn make_fleet(scene: &Scene, hosts: usize, vars: &str) {
    let hosts: String = (1..=hosts).map(|n| outline("Host", &format!("web{n}"), "")).collect();
    let layer = outline("Layer", "base", &format!("vars: {vars}"));
    scene.write("m/fleet.yaml", outline("Fleet", "f", "") + &layer + &hosts);
}

#[test]
fn a_template_that_takes_too_much_memory_is_refused() {
    refused(HUGE_WIDTH, "512 MiB of memory");
    refused("{{ ('\\n' * 10000) | comment(decoration='x' * 100000) }}", "over the limit");
    refused(
        "{% set n = namespace(s=[1]) %}{% for i in range(40) %}{% set n.s = n.s + n.s %}\
         {% endfor %}{{ n.s | list | length }}",
        "over the limit",
    );
}

#[test]
fn a_template_that_spends_too_long_in_one_step_is_refused() {
    refused(ENDLESS_COMPARISON, "2 seconds of processor time");
}

#[test]
fn a_template_that_overflows_the_stack_is_refused() {
    let elifs = "{% elif false %}".repeat(300_000);
    refused(&format!("{{% if false %}}{elifs}{{% endif %}}"), "32 MiB of stack");
    refused(&format!("{{{{ 1{} }}}}", "+1".repeat(1_000_000)), "32 MiB of stack");
}

#[test]
fn a_chain_of_2500_elifs_renders() {
    let elifs: String = (0..2500).map(|n| format!("{{% elif host == 'h{n}' %}}{n}")).collect();
    let scene = with_template(&format!("{{% if false %}}{elifs}{{% else %}}last{{% endif %}}"));
    scene.converge().is("changed");
    assert_eq!(scene.read("t/f"), "last");
}

#[test]
fn outputs_that_each_fit_are_refused_together_and_always_at_the_same_resource() {
    let scene = with_template("{{ 'x' * 15000000 }}");
    let file = |n| format!("File[f{n}] {{path: @/f{n}, template: t.j2}}\n");
    scene.declare(&String::from_iter((1..=200).map(file)));
    scene.datum("validate m").exits(1).says("256 MiB of generated text").says("name: f18\n");
}

#[test]
fn memory_that_one_template_leaks_is_not_held_against_the_next() {
    let scene = with_template("{% set n = namespace(s='x' * 60000000) %}{% set n.me = n %}");
    let file = |n| format!("File[f{n}] {{path: @/f{n}, template: t.j2}}\n");
    scene.declare(&String::from_iter((1..=24).map(file)));
    scene.datum("validate m").exits(0);
}

#[test]
fn validating_a_fleet_stops_once_several_hosts_are_over_a_limit() {
    let scene = with_template(HUGE_WIDTH);
    make_fleet(&scene, 500, "{}");
    let mut every_host = std::process::Command::new(crate::support::PROGRAM);
    let output = every_host.current_dir(scene.path("")).args(["validate", "m"]).output();
    let run = crate::support::Run::from(output.unwrap());
    run.exits(1).says("512 MiB of memory").says("the rest were not checked");
}

#[test]
fn a_worker_renders_the_same_bytes_as_the_library_alone() {
    let scene = with_template(
        "{{ vars }} {{ labels }} {{ vars.n - 9 }} {{ vars.f * 3 }} {% include 'part.j2' %}\
         {% include 'absent.j2' ignore missing %}{{ vars.deep | to_json }}",
    );
    scene.write("m/part.j2", "{{ host }} é\0\n");
    let deep = format!("{}1{}", "[".repeat(60), "]".repeat(60));
    let vars = format!(
        "{{z: ~, n: -7, f: 0.30000000000000004, whole: 2.0, v: 1.10, on: no, 5: {{b: [], a: {{}}}}, \
         deep: {deep}}}"
    );
    make_fleet(&scene, 1, &vars);
    scene.converge().is("changed");
    let options = datum_manifests::Options::new("web1");
    let manifest = datum_manifests::load(&scene.path("m"), &options).unwrap();
    let mut expected = Vec::new();
    manifest.resources()[0].desired.content().unwrap().write_to(&mut expected).unwrap();
    assert_eq!(scene.read("t/f"), String::from_utf8(expected).unwrap());
}

#[test]
fn a_template_that_only_a_real_secret_takes_over_a_limit_fails_alone_and_quotes_nothing() {
    let scene = with_template("{{ ('{:' ~ secrets.key ~ '}').format('a') }}");
    scene.declare("File[f] {path: @/f, template: t.j2}\nFile[g] {path: @/g, content: fine}");
    scene.write("agent.yaml", format!("secrets: {{path: {}}}", scene.path("secrets").display()));
    scene.write("secrets/key", "98765432109");
    fs::set_permissions(scene.path("secrets/key"), fs::Permissions::from_mode(0o600)).unwrap();
    let run = scene.datum("converge m --json --config agent.yaml");
    run.fails("File[f]", "512 MiB of memory");
    assert!(!format!("{run:?}").contains("9876543"), "{run:?}");
    assert_eq!(scene.read("t/g"), "fine");
}
