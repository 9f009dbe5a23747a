//! What `validate` warns of.

use crate::{directory, doc, messages, options};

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
