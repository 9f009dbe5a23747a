//! What `validate` warns of.

use crate::{directory, doc, load, messages, options, refused};

fn warnings(text: &str) -> Vec<String> {
    let directory = directory(&[("a.yaml", text.as_bytes())]);
    messages(
        &datum_manifests::Catalog::read(directory.path(), &options())
            .unwrap()
            .validate(true)
            .unwrap()
            .warnings,
    )
}

#[test]
fn a_probably_missing_edge_is_pointed_out_unless_a_path_leads_there() {
    let service = ("Service", "a", "{state: running}");
    for (first, later) in [
        (("Directory", "a", "{path: /a}"), ("File", "b", "{path: /a/b/c}")),
        (("User", "a", "{}"), ("File", "b", "{path: /b, owner: a}")),
        (("User", "a", "{}"), ("Directory", "b", "{path: /b, group: a}")),
        (("Group", "a", "{}"), ("User", "b", "{memberOf: a}")),
        (("Package", "a", "{}"), service),
        (("File", "a", "{path: /etc/systemd/system/a.service}"), service),
        (
            ("File", "a", "{path: /b/a, state: absent}"),
            ("Directory", "b", "{path: /b, state: absent}"),
        ),
    ] {
        let reference = format!("{}[{}]", first.0, first.1);
        let text = doc(first.0, first.1, first.2) + &doc(later.0, later.1, later.2);
        let found = warnings(&text);
        assert!(found.len() == 1 && found[0].contains(&format!("add `{reference}`")), "{found:?}");
        let between = doc("Group", "between", &format!("{{}}\nrequires: {reference}"));
        assert_eq!(warnings(&format!("{text}requires: Group[between]\n{between}")), [""; 0]);
    }
}

#[test]
fn a_required_file_that_restarts_nothing_is_pointed_out() {
    let text = doc("File", "a", "{path: /a}")
        + &doc("Service", "s", "{state: running}\nrequires: File[a]");
    assert!(warnings(&text)[0].contains("will not be restarted when File[a] changes"));
    assert_eq!(warnings(&format!("{text}reloadOn: File[a]")), [""; 0]);
}

fn codes(files: &[(&str, &str)]) -> Vec<&'static str> {
    let files = Vec::from_iter(files.iter().map(|(name, text)| (*name, text.as_bytes())));
    let catalog = datum_manifests::Catalog::read(directory(&files).path(), &options()).unwrap();
    catalog.validate(true).unwrap().warnings.shown().iter().map(|it| it.code().unwrap()).collect()
}

const MASK: &str = "{path: /etc/systemd/system/s.service, target: /dev/null}";

#[test]
fn allow_silences_only_its_own_code_and_keeps_the_digest() {
    let manual = include_str!("../../../docs/warnings.md");
    let file = doc("File", "a", "{path: /a}");
    let service = |rest: &str| doc("Service", "s", &format!("{{state: running}}\n{rest}"));
    for (code, text) in [
        ("missing-requires", doc("Package", "s", "{}") + &service("")),
        ("missing-restart", file.clone() + &service("requires: File[a]")),
        ("needs-absent", doc("Package", "s", "{state: absent}") + &service("")),
        ("masked-service", doc("Symlink", "m", MASK) + &service("")),
        ("never-restarted", file.clone() + &service("restartOn: File[a]\npolicy: observe")),
        ("nothing-to-roll-back", service("onFailure: rollback")),
    ] {
        assert!(manual.contains(&format!("| `{code}` |")), "{code}");
        assert_eq!(codes(&[("a.yaml", &format!("{text}allow: readable-secret"))]), [code]);
        let allowed = format!("{text}allow: [{code}]");
        assert_eq!(warnings(&allowed), [""; 0]);
        assert_eq!(load(&allowed).unwrap().digest(), load(&text).unwrap().digest());
    }
    refused(load(&service("allow: missing-require")), &["did you mean `missing-requires`"]);
    refused(load(&service("allow: unused-layer")), &["a Service never gets `unused-layer`"]);
}

#[test]
fn a_layer_allows_its_own_warnings_and_the_allowances_of_a_resource_add_up() {
    let header = |kind: &str| format!("---\ndatum: v1alpha1\ntype: {kind}\nname: it\n");
    let fleet = header("Fleet") + &header("Host");
    let idle = header("Layer") + "match: {labels: {datum/host: nobody}}\n";
    let with = |rest: &str| codes(&[("f.yaml", &fleet), ("a/l.yaml", &(idle.clone() + rest))]);
    assert_eq!(with(""), ["unused-layer", "impossible-match"]);
    assert_eq!(with("allow: unused-layer"), ["impossible-match"]);
    assert_eq!(with("allow: [unused-layer, impossible-match]"), [""; 0]);

    let low = header("Layer")
        + &doc("Package", "s", "{}")
        + &doc("Service", "s", "{state: running}\nallow: missing-requires");
    let high = header("Layer")
        + "precedence: 1\n"
        + &doc("Service", "s", "{}\nonFailure: rollback\nallow: nothing-to-roll-back");
    assert_eq!(codes(&[("f.yaml", &fleet), ("a/l.yaml", &low), ("b/l.yaml", &high)]), [""; 0]);
}

#[test]
fn a_mask_and_an_absent_drop_in_do_not_define_a_unit() {
    let drop_in = "{path: /etc/systemd/system/s.service.d/a.conf, state: absent}";
    for (other, state) in [
        (doc("Symlink", "m", MASK), "stopped"),
        (doc("Symlink", "m", &MASK.replace('}', ", state: absent}")), "running"),
        (doc("File", "d", drop_in), "running"),
        (doc("File", "d", drop_in), "stopped"),
    ] {
        assert_eq!(
            warnings(&(other + &doc("Service", "s", &format!("{{state: {state}}}")))),
            [""; 0]
        );
    }
    let one_instance = doc("Symlink", "m", &MASK.replace("s.service", "s@a.service"));
    assert_eq!(warnings(&(one_instance + &doc("Service", "s@b", "{state: running}"))), [""; 0]);
    let unit = doc("File", "u", "{path: /etc/systemd/system/s.service, state: absent}");
    assert_eq!(
        codes(&[("a.yaml", &(unit + &doc("Service", "s", "{state: running}")))]),
        ["needs-absent"]
    );
}
