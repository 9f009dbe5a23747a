//! Damaged manifests and templates. Loading has to end, in a manifest or in errors that can be shown.
//! `PROPTEST_CASES` sets how many are tried.

use datum_manifests::{Catalog, Reference};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{content, directory, doc, load_files, messages, options};

const FLEET: &str = r#"{datum: v1alpha1, type: Fleet, name: f, exclude: ['*.md'], inputs: {role: {default: web, pattern: '[a-z]+'}}}
---
{datum: v1alpha1, type: Host, name: web1, labels: {n: 1.10}, expect: {os: debian}}
---
{datum: v1alpha1, type: Layer, name: l, precedence: 5, match: {oneOf: {role: [web, db]}}}
---
datum: v1alpha1
type: File
name: f
policy: observe
desired:
  <<: &own {owner: root, mode: 0640}
  path: /etc/é/{{ labels.role }}
  content: |
    {{ host }} {{ secrets.s }} {{ "{{" }}
---
datum: v1alpha1
type: Service
name: getty@tty1
restartOn: ["File[f]"]
requires:
  - Sysctl[a/b.c/d]
settle: 1s
desired: {state: running}
---
{datum: v1alpha1, type: Sysctl, name: a/b.c/d, desired: {value: 1 2}}
---
{datum: v1alpha1, type: Repository, name: r, desired: {url: 'https://u@x/', unsigned: yes, priority: 5}}
---
{datum: v1alpha1, type: User, name: u, desired: {uid: 5, groups: [a, 7], shell: /bin/sh}}
"#;

fn scraps() -> impl Strategy<Value = String> {
    prop_oneof![
        Just(String::new()),
        r#"[ \t\r\n:,&*!|>#%'"{}\[\]\\?-]{1,4}"#,
        "\\PC{1,4}",
        "[0-9]{22}",
        "(\\{\\{|\\}\\}|---\n|\\*own|\u{feff})"
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_fleet_loads_or_says_why_not(edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, scraps()), 0..4)) {
        let mut text = FLEET.to_owned();
        for (at, length, scrap) in &edits {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), scrap);
        }
        let directory = directory(&[("site.yaml", text.as_bytes())]);
        let catalog = Catalog::read(directory.path(), &options()).unwrap();
        let _ = catalog.explain(&"File[f]".parse().unwrap());
        match catalog.validate(true).and_then(|found| Ok((found, catalog.manifest()?))) {
            Ok((found, manifest)) => prop_assert_eq!((manifest.render().len(), messages(&found.warnings).len()), (manifest.resources().len(), found.warnings.total())),
            Err(errors) => prop_assert!(!edits.is_empty() && !messages(&errors).is_empty(), "{errors}"),
        }
    }

    #[test]
    fn a_template_with_its_braces_escaped_comes_out_as_it_went_in(parts in prop::collection::vec(scraps(), 0..12)) {
        let (text, document) = (parts.concat(), doc("File", "f", "{path: /f, template: t}"));
        let load = |template: &str| load_files(&[("site.yaml", document.as_bytes()), ("t", template.as_bytes())]);
        let _ = load(&text).map_err(|errors| messages(&errors));
        prop_assert_eq!(content(&load(&text.replace("{{", "{{ \"{{\" }}")).unwrap()), text);
    }

    #[test]
    fn a_reference_that_parses_prints_as_itself(text in "(File|\\PC{0,3}) ?[\\[\\]]{0,2}\\PC{0,5}[\\[\\]]{0,2}") {
        if let Ok(reference) = text.parse::<Reference>() {
            prop_assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
        }
    }
}
