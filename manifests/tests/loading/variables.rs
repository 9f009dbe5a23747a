//! Expressions in fields, computed variables, and overrides from the command line.

use datum_manifests::{Catalog, Diagnostics, Manifest};

use crate::{content, directory, doc, load, load_files, messages, options, outline, refused};

fn file(text: &str) -> String {
    doc("File", "f", &format!("{{path: /f, content: {}}}", serde_json::json!(text)))
}

fn filled(text: &str, variables: &str) -> Result<Manifest, Diagnostics> {
    load(&(file(text) + &outline("Layer", "site", variables)))
}

#[test]
fn a_field_holds_any_expression_and_older_placeholders_keep_their_meaning() {
    let variables = "vars: {db-port: 1, db: 5, port: 2, host: mine, share: 0.50, tls: no}";
    for (text, expected) in [
        ("{{ vars.db-port }} {{ db - port }}", "1 3"),
        ("{{ host }} {{ vars.host }}", "web1 mine"),
        ("{{ share }} {{ share * 4096 }} {{ tls }} {{ not tls }}", "0.50 2048.0 no True"),
        ("{% if x %}{{ '}}' ~ {'a': {'b': 1}}.a.b }}{# x #}", "{% if x %}}}1{# x #}"),
        (r"{{ 'ab' | regex_replace('(a)(b)', '\2\1') }}{{ '\n' }}", "ba\n"),
    ] {
        assert_eq!(content(&filled(text, variables).unwrap()), expected);
    }
    refused(filled("{{ prot + 1 }}", variables), &["`prot` is undefined", "`port`"]);
    refused(filled("a {{ [port] }}", variables), &["a list, not text", "join"]);
    refused(filled("a {{ omit }}", variables), &["whole value"]);
}

#[test]
fn a_secret_stays_out_of_every_field_but_content() {
    for rest in [
        "{path: '/{{ secrets.a | lower }}'}",
        "{path: '/{{ hidden }}'}",
        "{path: /f}\nwhen: secrets.a == '1'",
        "{path: /f}\nforEach: hidden.split()",
    ] {
        let layer = outline("Layer", "site", "computed: {hidden: '{{ secrets.a }}'}");
        refused(load(&(doc("File", "f", rest) + &layer)), &["a secret can be used only"]);
    }
}

#[test]
fn computed_variables_follow_the_merge_and_the_command_line() {
    let computed = "vars: {version: '1.4', db: {port: 1}}
computed: {directory: '/opt/{{ version }}', db: {url: 'db:{{ db.port + 1 }}'}, unused: '{{ 1 / 0 }}'}";
    let site = outline("Fleet", "f", "")
        + &outline("Host", "web1", "vars: {version: '2.0'}")
        + &outline("Layer", "base", computed)
        + &file("{{ directory }} {{ db.url }}");
    let (root, mut options) = (directory(&[("site.yaml", site.as_bytes())]), options());
    assert_eq!(content(&datum_manifests::load(root.path(), &options).unwrap()), "/opt/2.0 db:2");
    options.vars = vec![("version".into(), "1.10".into()), ("db.port".into(), "7".into())];
    assert_eq!(content(&datum_manifests::load(root.path(), &options).unwrap()), "/opt/1.10 db:8");
}

#[test]
fn a_cycle_names_its_members() {
    let cycle = "computed: {a: '{{ b }}', b: '{{ c | default(1) }}', c: 'x{{ a }}'}";
    refused(filled("{{ a }}", cycle), &["a -> b -> c -> a"]);
}

#[test]
fn braces_in_literal_variables_and_hidden_bare_names_get_notes() {
    let site = doc("File", "f", "{path: /f, template: t.j2}")
        + &outline("Layer", "site", "vars: {port: 1, url: 'x:{{ port }}', other: '{{ .Go }}'}");
    let root = directory(&[("site.yaml", site.as_bytes()), ("t.j2", b"{{ port | default(2) }}")]);
    let notes = Catalog::read(root.path(), &options()).unwrap().validate(true).unwrap().warnings;
    let text = messages(&notes).join("\n");
    assert!(text.contains("under `computed`") && text.contains("jinja: ansible"), "{text}");
    assert_eq!((notes.total(), notes.notes()), (2, 2));
}

#[test]
fn a_secret_or_a_fact_under_vars_gets_a_note() {
    for name in ["secrets.password", "facts.cpus", "inventory_hostname", "ansible_hostname"] {
        let site = outline("Layer", "site", &format!("vars: {{it: '{{{{ {name} }}}}'}}"));
        let root = directory(&[("site.yaml", site.as_bytes())]);
        let found = Catalog::read(root.path(), &options()).unwrap().validate(true).unwrap();
        assert!(messages(&found.warnings).join("\n").contains("under `computed`"), "{name}");
    }
}

#[test]
fn an_error_in_a_template_gives_its_line_and_the_near_name() {
    let site = doc("File", "f", "{path: /f, template: t.j2}")
        + &outline(
            "Layer",
            "l",
            "jinja: ansible\nvars: {db: {port: 1}}\ncomputed: {bad: '{{ 1 / 0 }}'}",
        );
    let render =
        |text: &str| load_files(&[("site.yaml", site.as_bytes()), ("t.j2", text.as_bytes())]);
    refused(render("a\n\n{{ db.prot }}"), &["3: `db.prot` is undefined", "`port`"]);
    refused(render("#jinja2: trim_blocks: False\n{{ dbs }}"), &["2: `dbs` is undefined", "`db`"]);
    refused(render("a\n{{ ansible_selinux.mode }}"), &["2: ", "`selinux` is not supported"]);
    refused(render("a\n{{ bad }}"), &["2: ", "divides by zero"]);
}

#[test]
fn what_an_ansible_user_would_write_in_vain_gets_a_note() {
    let site = file("{% if true %}x{% endif %}")
        + &doc("Group", "g", "{}\nwhen: facts.family == 'Debian'");
    let root = directory(&[("site.yaml", site.as_bytes())]);
    let notes = Catalog::read(root.path(), &options()).unwrap().validate(true).unwrap().warnings;
    let text = messages(&notes).join("\n");
    assert!(text.contains("written out as it is") && text.contains("lower case"), "{text}");
    refused(load(&doc("Group", "g", "{}\nnotify: x")), &["restartOn"]);
    refused(load(&doc("Group", "g", "{when: x}")), &["beside `desired`"]);
}

#[test]
fn merged_keys_under_computed_come_in_ansibles_order() {
    let variables = "computed: {a: &a {x: 1, y: 2}, b: {own: 0, <<: [*a, {z: 3}], x: 9}}";
    let manifest = filled("{{ b | join(' ') }} {{ b.x }}", variables).unwrap();
    assert_eq!(content(&manifest), "z x y own 9");
}

#[test]
fn two_mistakes_of_a_beginner_are_named() {
    let joined = "datum: v1alpha1\ntype: File\nname: f\ndesired:\n  path:/f\n  content: x\n";
    refused(load(joined), &["put a space after `path:`"]);
    let greeting = doc("File", "f", "{path: /f, content: '{{ hostname }}'}");
    refused(load(&greeting), &["did you mean `host`?"]);
}
