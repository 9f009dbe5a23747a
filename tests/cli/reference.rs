//! The manual's tables of fields are made from the Rust types. `UPDATE=1` rewrites them.

use std::fs;

use crate::Scene;
use crate::support::REPOSITORY;

#[test]
fn the_manual_has_every_field_as_the_types_describe_it() {
    let path = format!("{REPOSITORY}/docs/types.md");
    let written = fs::read_to_string(&path).unwrap();
    let mut made = written.clone();
    for kind in Scene::new("").datum("types --json").json()["types"].as_array().unwrap() {
        let mut table = "| Field | Meaning |\n|---|---|\n".to_owned();
        for field in kind["fields"].as_array().unwrap() {
            let [name, description] =
                ["name", "description"].map(|key| field[key].as_str().unwrap());
            assert_ne!(description, "", "{name} of {}", kind["type"]);
            table += &format!("| `{name}` | {description} |\n");
        }
        let section = made.find(&format!("\n## {}\n", kind["type"].as_str().unwrap())).unwrap();
        let start = section + made[section..].find("| Field | Meaning |").unwrap();
        made.replace_range(start..=start + made[start..].find("\n\n").unwrap(), &table);
    }
    if std::env::var_os("UPDATE").is_some() {
        return fs::write(path, made).unwrap();
    }
    assert!(made == written, "docs/types.md is stale: run this test with UPDATE=1");
}
