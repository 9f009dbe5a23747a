//! `forEach`, `when`, and patterns in references.

use datum_manifests::{Catalog, Diagnostics, Manifest};

use crate::{content, directory, doc, load, load_files, options, outline, refused, wants};

const VARS: &str = "vars:
  people: [{name: ann, uid: 2001}, {name: bob}, {name: cy, active: false}]
  ports: {http: 80, https: 443}
  word: 'false'";

fn site(resources: &str) -> Result<Manifest, Diagnostics> {
    load(&(resources.to_owned() + &outline("Layer", "site", VARS)))
}

fn users(keys: &str) -> String {
    doc(
        "User",
        "'{{ item.name }}'",
        &format!("{{uid: '{{{{ item.uid | default(omit) }}}}'}}\n{keys}"),
    )
}

/// Each resource, with the resources that it depends on.
fn graph(manifest: &Manifest) -> Vec<String> {
    let all = manifest.resources();
    let line = |it: &datum_manifests::Resource| {
        let edges = it.requires.iter().map(|&at| format!(" {}", all[at].reference));
        format!("{}{}", it.reference, String::from_iter(edges))
    };
    all.iter().map(line).collect()
}

#[test]
fn a_loop_gives_the_digest_of_the_same_documents_written_out() {
    let looped = site(&users("forEach: people\nwhen: item.active | default(true)")).unwrap();
    let written = load(&(doc("User", "ann", "{uid: 2001}") + &doc("User", "bob", "{}"))).unwrap();
    assert_eq!(looped.digest(), written.digest());
}

#[test]
fn items_come_from_an_expression_a_list_or_a_map() {
    for (name, items, expected) in [
        ("item", "[a, '{{ word }}', '{{ omit }}']", "Group[a] Group[false]"),
        ("item.name", "'{{ people[:1] }}'", "Group[ann]"),
        ("item.key ~ item.value", "ports", "Group[http80] Group[https443]"),
        ("item.0 ~ item.1", "ports | product('x')", "Group[httpsx] Group[httpx]"),
        ("item", "[]", ""),
    ] {
        let group =
            doc("Group", &format!("'{{{{ {name} }}}}'"), &format!("{{}}\nforEach: {items}"));
        assert_eq!(graph(&site(&group).unwrap()).join(" "), expected);
    }
    refused(site(&users("forEach: word")), &["needs a list or a map"]);
    refused(site(&users("forEach: peple")), &["not defined", "`people`"]);
    assert!(
        site(&users("forEach: nobody\nwhen: nobody is defined")).unwrap().resources().is_empty()
    );
}

#[test]
fn a_template_sees_the_item() {
    let file = doc("File", "'{{ item }}'", "{path: '/{{ item }}', template: t.j2}\nforEach: [a]");
    let files = [("site.yaml", file.as_bytes()), ("t.j2", b"{{ item | upper }}")];
    assert_eq!(content(&load_files(&files).unwrap()), "A");
}

#[test]
fn a_condition_has_to_be_a_boolean() {
    let group = |when: &str| site(&doc("Group", "g", &format!("{{}}\nwhen: {when}")));
    refused(group("word"), &["the text `false`", "| bool"]);
    refused(group("people"), &["a list", "length"]);
    refused(group(""), &["not a condition"]);
    for (when, count) in [("word | bool", 0), ("ports.http == 80", 1), ("[true, no, missing]", 0)] {
        assert_eq!(group(when).unwrap().resources().len(), count, "{when}");
    }
}

#[test]
fn an_error_names_its_item() {
    let user = doc("User", "'{{ item.name }}'", "{uid: '{{ item.uid }}'}\nforEach: people[:2]");
    refused(site(&user), &["5: ", "`item.uid` is not defined", "item `bob`"]);
    refused(site(&doc("Group", "g", "{}\nforEach: [a, b]")), &["declared twice", "item `b`"]);
}

#[test]
fn a_pattern_means_every_match_but_the_resource_itself() {
    let with = |requires: &str| {
        let looped = doc("Group", "g-{{ item }}", "{}\nforEach: [a, b]\nwhen: item == 'a'");
        let empty = doc("Group", "none-{{ item }}", "{}\nforEach: []");
        site(&(looped + &empty + &doc("Group", "g-last", &format!("{{}}\nrequires: {requires}"))))
    };
    assert_eq!(graph(&with("Group[g-*]").unwrap())[1], "Group[g-last] Group[g-a]");
    for dropped in ["Group[none-*]", "Group[g-b]"] {
        assert_eq!(graph(&with(dropped).unwrap())[1], "Group[g-last]");
    }
    refused(with("Group[gg-*]"), &["gg-*"]);
    refused(with("Group[g-c]"), &["not declared"]);
}

#[test]
fn a_higher_layer_overrides_one_item_and_a_false_condition_drops_one_document() {
    let top = outline("Fleet", "f", "") + &outline("Host", "web1", "");
    let base = outline("Layer", "base", VARS) + &users("forEach: people[:2]");
    let role = outline("Layer", "role", "precedence: 1")
        + &doc("User", "ann", "{shell: /bin/sh}")
        + &doc("User", "bob", "{state: absent}\nwhen: false");
    let files = [("f.yaml", &top), ("base/l.yaml", &base), ("role/l.yaml", &role)];
    let root = directory(&files.map(|(name, text)| (name, text.as_bytes())));
    let catalog = Catalog::read(root.path(), &options()).unwrap();
    let manifest = catalog.manifest().unwrap();
    assert_eq!(wants(&manifest), "state=present uid=2001 shell=/bin/sh");
    let written = doc("User", "ann", "{uid: 2001, shell: /bin/sh}") + &doc("User", "bob", "{}");
    assert_eq!(manifest.digest(), load(&written).unwrap().digest());

    let fields = catalog.explain(&"User[bob]".parse().unwrap()).unwrap().fields;
    let result = |key| fields.iter().find(|it| it.field == key).unwrap().resolved.as_deref();
    assert_eq!((result("forEach"), result("when")), (Some("{name: bob}"), Some("false")));
}

#[test]
fn a_loop_that_runs_away_is_refused() {
    let groups =
        |items: &str| site(&doc("Group", "g{{ item }}", &format!("{{}}\nforEach: {items}")));
    refused(groups("range(200001)"), &["200,000 resources"]);
    refused(groups("range(10 ** 12)"), &["too large"]);
    refused(groups("range(9999) | product(range(9999))"), &["too large"]);
}
