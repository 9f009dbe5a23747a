//! A YAML tag is honoured or refused, and never dropped.

use crate::{content, doc, load, load_files, refused, wants};

fn file(content: &str) -> String {
    doc("File", "a", &format!("\n  path: /a\n  content: {content}"))
}

#[test]
fn a_tag_without_a_meaning_here_is_refused_wherever_it_stands() {
    for (value, words) in [
        ("!!binary aGk=", ["`!!binary`", "`source`"]),
        ("!!binary |\n    aGk=", ["`!!binary`", "`source`"]),
        ("&x !!binary aGk=", ["`!!binary`", "`source`"]),
        ("\n    !!binary\n    aGk=", ["`!!binary`", "`source`"]),
        ("!<tag:yaml.org,2002:binary> aGk=", ["`!!binary`", "`source`"]),
        ("!<urn:x> a", ["`!<urn:x>`", "remove the tag"]),
        ("!vault |\n    $ANSIBLE_VAULT;1.1;AES256", ["`!vault`", "secrets.NAME"]),
        ("!!set {a, b}", ["`!!set`", "a list"]),
        ("!!timestamp 2020-01-01", ["`!!timestamp`", "quotes"]),
        ("!!float 1", ["`!!float`", "`1.0`"]),
        ("!!python/object/apply:os.getcwd []", ["`!!python/object/apply:os.getcwd`", "remove"]),
        ("!!str [a]", ["`!!str`", "remove"]),
        ("!!bool maybe", ["a boolean", "remove the tag"]),
        ("!important", ["`!important`", "quotes"]),
        ("! a", ["`!`", "quotes"]),
        ("[a,!!binary aGk=]", ["`!!binary`", "`source`"]),
        ("{\"a\":!!binary aGk=}", ["`!!binary`", "`source`"]),
        ("{!key a: b}", ["`!key`", "quotes"]),
        ("!unsafe [!!binary aGk=]", ["`!!binary`", "`source`"]),
    ] {
        refused(load(&file(value)), &words);
    }
    refused(load(&format!("%TAG !e! tag:e,2000:\n{}", file("!e!x a"))), &["1: `%TAG`"]);
}

#[test]
fn a_tag_that_says_what_a_value_is_keeps_the_digest() {
    for (tagged, plain) in [
        ("!!str 1.10", "'1.10'"),
        ("!!str", "''"),
        ("!!int 5", "5"),
        ("!!float 1.50", "1.50"),
        ("!unsafe 5", "5"),
        ("!unsafe ~", "'~'"),
    ] {
        assert_eq!(load(&file(tagged)).unwrap().digest(), load(&file(plain)).unwrap().digest());
    }
    let tagged = doc("User", "a", "!!map {!!merge <<: {uid: 5}, !!str memberOf: !!seq [b]}");
    let plain = doc("User", "a", "{uid: 5, memberOf: [b]}");
    assert_eq!(wants(&load(&tagged).unwrap()), wants(&load(&plain).unwrap()));
}

#[test]
fn text_that_looks_like_a_tag_stays_text() {
    let manifest = load(&file("|\n    !!binary a\n    - !<b> !vault\n")).unwrap();
    assert_eq!(content(&manifest), "!!binary a\n- !<b> !vault\n");
}

#[test]
fn unsafe_text_is_never_filled_in() {
    assert_eq!(
        content(&load(&file("!unsafe '{{ host }} {{ .Go }}'")).unwrap()),
        "{{ host }} {{ .Go }}"
    );
}

#[test]
fn a_tagged_variable_has_the_type_of_its_tag() {
    let fleet =
        "datum: v1alpha1\ntype: Fleet\nname: f\n---\ndatum: v1alpha1\ntype: Host\nname: web1\n---
datum: v1alpha1\ntype: Layer\nname: l
vars: {a: !!str true, b: !!str 1.5, c: !!bool 'false', d: !!int '7', e: !unsafe ['{{ x }}', 1]}\n";
    let site = fleet.to_owned() + &doc("File", "a", "{path: /a, template: t.j2}");
    let template = "{% if vars.a is string and vars.b is string and not vars.c %}\
                    {{ vars.d + vars.e[1] }} {{ vars.e[0] }}{% endif %}";
    let files = [("site.yaml", site.as_bytes()), ("t.j2", template.as_bytes())];
    assert_eq!(content(&load_files(&files).unwrap()), "8 {{ x }}");
}
