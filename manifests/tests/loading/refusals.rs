//! What is refused before the host is read.

use crate::{doc, load, messages, refused, wants};

#[test]
fn every_error_is_told_at_once_up_to_fifty() {
    let text = doc("File", "a", "\n  path: a\n  mode: 999\n  ownr: root\nrequires: File[c]")
        + &doc("Service", "b", "{}")
        + "---\n[";
    let lines = |text: &str| {
        Vec::from_iter(messages(&load(text).unwrap_err()).iter().map(|it| it[..2].to_owned()))
    };
    assert_eq!(lines(&text), ["6:", "7:", "8:", "14", "16"]);
    // Once every document can be read, a reference to none of them is an error too.
    assert_eq!(lines(text.trim_end_matches('[')), ["6:", "7:", "8:", "9:", "14"]);

    let many: String = (0..70).map(|n| doc("File", &format!("f{n}"), "{path: x}")).collect();
    let errors = load(&many).unwrap_err();
    assert_eq!((errors.shown().len(), errors.total()), (50, 70));
}

#[test]
fn references_must_lead_somewhere_and_never_back() {
    let user = |name, to| doc("User", name, &format!("{{}}\nrequires: User[{to}]"));
    refused(
        load(&(user("alice", "bobb") + &doc("User", "bob", "{}"))),
        &["6: ", "did you mean `User[bob]`"],
    );
    refused(load(&user("a", "a")), &["cycle: User[a] -> User[a]"]);
    let ring = user("tail", "a") + &user("a", "b") + &user("b", "c") + &user("c", "a");
    refused(load(&ring), &["cycle: User[a] -> User[b] -> User[c] -> User[a] ("]);
    refused(load(&doc("User", "a", "{}\nrequires: nginx")), &["`Type[name]`"]);
}

#[test]
fn nothing_is_declared_twice() {
    refused(load(&doc("User", "a", "{}").repeat(2)), &["9: User[a] is declared twice"]);
    refused(
        load(&doc("File", "a", "\n  path: /a\n  path: /b")),
        &["7: the key `path` is given twice"],
    );
    for (first, second) in [
        (doc("File", "a", "{path: /x}"), doc("Directory", "b", "{path: /x/, state: absent}")),
        (doc("Package", "a", "{}"), doc("Package", "b", "{package: a}")),
        (doc("Service", "a", "{enabled: no}"), doc("Service", "a.service", "{enabled: no}")),
    ] {
        refused(load(&(first + &second)), &["both manage"]);
    }
    assert!(load(&(doc("User", "a", "{}") + &doc("Group", "a", "{}"))).is_ok());
}

#[test]
fn the_agent_cannot_be_turned_on_itself() {
    for text in [
        doc("File", "a", "{path: /etc/datum/secrets/key}"),
        doc("Directory", "a", "{path: /etc/datum/secrets}"),
        doc("Directory", "a", "{path: /etc/datum, state: absent}"),
        doc("Symlink", "a", "{path: /etc/datum, target: /tmp}"),
        doc("Service", "datum", "{state: stopped}"),
        doc("Package", "a", "{package: 'datum-agent:amd64', state: absent}"),
    ] {
        refused(load(&text), &["the agent's"]);
    }
    assert!(
        load(
            &(doc("Directory", "a", "{path: /etc/datum}")
                + &doc("File", "b", "{path: /etc/datum/secrets2}"))
        )
        .is_ok()
    );
}

#[test]
fn a_bad_value_is_refused_where_it_stands() {
    for (kind, name, desired, words) in [
        ("File", "a", "{path: /a/../b}", "`..`"),
        ("File", "a", "{path: \"/a\\nb\"}", "control character"),
        ("Directory", "a", "{path: /}", "itself"),
        ("File", "a", "{mode: 644}", "`path` is missing"),
        ("File", "a", "{path: /a, mode: 4755}", "allowPrivileged"),
        ("File", "a", "{path: /a, mode: rw-r--r--}", "octal"),
        ("File", "a", "{path: /a, owner: 'root:root'}", "one name"),
        ("File", "a", "{path: /a, content: a, source: b}", "can't both"),
        ("File", "a b", "{path: /a}", "not a valid name"),
        ("Directory", "a", "{path: /etc/a, mode: 1777}", "allowPrivileged"),
        ("Symlink", "a", "{path: /a}", "`target` is missing"),
        ("Package", "-o", "{}", "starts with `-`"),
        ("Package", "a", "{package: 'a*'}", "not a valid name"),
        ("Package", "a", "{version: latest}", "no `latest`"),
        ("Package", "a", "{version: '1.*'}", "exact version"),
        ("Service", "getty@", "{enabled: true}", "template"),
        ("Service", "a", "{enabled: true}\nsettle: 5", "length of time"),
        ("Service", "a", "{enabled: maybe}", "neither true nor false"),
        ("User", "a", "{groups: [a], memberOf: [b]}", "can't both"),
        ("User", "a", "{groups: 'a,b'}", "list"),
        ("User", "a", "{comment: 'a:b'}", "colon"),
        ("User", "a", "{uid: 4294967295}", "valid id"),
        ("User", "1000", "{}", "number"),
        ("Group", "a", "{}\nrestartOn: Group[a]", "belongs on a Service"),
    ] {
        refused(load(&doc(kind, name, desired)), &[words]);
    }
}

#[test]
fn an_absent_resource_ignores_its_other_fields() {
    let loaded = load(&doc("File", "a", "{path: /a, state: absent, mode: 4755, source: gone}"));
    assert_eq!(wants(&loaded.unwrap()), "state=absent");
}
